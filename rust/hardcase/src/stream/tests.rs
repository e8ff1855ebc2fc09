//! Streamed trees against the tree grown in memory.

use ndarray::{Array2, s};

use super::*;
use crate::tree::{Criterion, MaxFeatures, Training, Tree, TreeParams};
use crate::{Context, Result, Stream};

#[derive(Clone)]
struct Rows {
    x: Array2<f64>,
    y: Vec<u32>,
    weights: Vec<f64>,
    categories: Vec<u32>,
    batch_size: usize,
}

impl Rows {
    /// Columns of every awkward kind, and classes that depend on the first few, sharply or with much noise.
    fn random(stream: &mut Stream) -> Self {
        let (n_rows, width, n_classes) =
            (300 + stream.below(4000), 1 + stream.below(5), [2, 3, 4, 90][stream.below(4)]);
        let (mut x, mut categories, mut signal) = (Array2::zeros((n_rows, width)), vec![0; width], vec![0; n_rows]);
        let is_single = stream.below(2) == 0;
        for (column, mut values) in x.columns_mut().into_iter().enumerate() {
            let (kind, blanks) = (stream.below(7), [0.0, 0.0, 0.1][stream.below(3)]);
            categories[column] = [0, 0, 0, 0, 0, 4, 14][kind];
            for (value, signal) in values.iter_mut().zip(&mut signal) {
                let z = stream.normal();
                let whole = |scale: f64, count: f64| (scale * z + count / 2.0).floor().clamp(0.0, count - 1.0);
                *value =
                    [z, (9.0 * z).exp(), z.max(0.0), z.round(), 1e9 + z * 1e3, whole(1.0, 4.0), whole(3.0, 14.0)][kind];
                *value = if is_single { f64::from(*value as f32) } else { *value };
                *value = if stream.unit() < blanks { f64::NAN } else { *value };
                *signal = if *signal == column && column < 3 { *signal + usize::from(z > -0.4) } else { *signal };
            }
        }
        let (noise, weighing) = ([0.02, 0.3, 0.9][stream.below(3)], stream.below(3));
        let class =
            |&signal: &usize| if stream.unit() < noise { stream.below(n_classes) } else { signal % n_classes } as u32;
        let y = signal.iter().map(class).collect();
        let weights = (0..n_rows).map(|_| [1.0, stream.below(3) as f64, stream.unit()][weighing]).collect();
        Self { x, y, weights, categories, batch_size: [7, 500, 100_000][stream.below(3)] }
    }

    fn n_classes(&self) -> usize {
        *self.y.iter().max().unwrap() as usize + 1
    }

    fn batch(&self, first: usize) -> Batch<'_> {
        let rows = first..self.y.len().min(first + self.batch_size);
        let batch = Batch::new(self.x.slice(s![rows.clone(), ..]), &self.y[rows.clone()]);
        batch.weights(&self.weights[rows]).categories(&self.categories)
    }

    fn in_memory(&self, params: &TreeParams, costs: &[f64]) -> Tree {
        let training = Training::classes(&self.x, &self.y).weights(&self.weights).categories(&self.categories);
        params.fit(&training.costs(costs), &Context::with_threads(1)).unwrap()
    }
}

impl Source for Rows {
    fn scan(&mut self, visit: &mut (dyn FnMut(Batch<'_>) -> Result<()> + Send)) -> Result<()> {
        (0..self.y.len()).step_by(self.batch_size).try_for_each(|first| visit(self.batch(first)))
    }
}

impl Workers for Rows {
    fn ask(&mut self, question: &[u8]) -> Result<Vec<u8>> {
        self.batch_size = self.batch_size.max(500);
        let firsts = (0..self.y.len()).step_by(self.batch_size).enumerate().rev();
        let answers = firsts.map(|(part, first)| answer(question, part, &mut self.batch(first), &Context::default()));
        answers.reduce(|first, second| merge(question, &first?, &second?)).unwrap()
    }
}

fn random_params(stream: &mut Stream, n_classes: usize) -> (TreeParams, Vec<f64>) {
    let mut sometimes = || stream.below(4) == 0;
    let params = TreeParams {
        criterion: if sometimes() { Criterion::Entropy } else { Criterion::Variance },
        max_depth: if sometimes() { Some(2) } else { sometimes().then_some(7) },
        min_samples_split: if sometimes() { 40 } else { 2 },
        min_samples_leaf: if sometimes() { 25 } else { 1 },
        min_weight_fraction_leaf: if sometimes() { 0.03 } else { 0.0 },
        max_leaf_nodes: (sometimes() && sometimes()).then_some(12),
        min_impurity_decrease: if sometimes() { 5e-4 } else { 0.0 },
        ccp_alpha: if sometimes() { 1e-3 } else { 0.0 },
        max_features: if sometimes() { MaxFeatures::Sqrt } else { MaxFeatures::All },
        features_per_projection: 1,
        seed: stream.bits(),
    };
    (params, [[1.0; 4], [0.3, 1.0, 7.1, 0.0]][stream.below(2)].repeat(n_classes.div_ceil(4)))
}

#[test]
fn every_method_and_limit_gives_the_tree_in_memory() {
    let (ctx, mut n_verified, mut n_rebuilt, mut n_spilled) = (Context::with_threads(1), 0, 0, 0);
    for case in 0..300 {
        let mut stream = Stream::new(1, case);
        let mut rows = Rows::random(&mut stream);
        let (tree, costs) = random_params(&mut stream, rows.n_classes());
        let expected = rows.in_memory(&tree, &costs);
        let memory_limit = [12_000, 40_000, 250_000, 1 << 30][stream.below(4)].max(500 * costs.len());
        let params = StreamParams { memory_limit, ..StreamParams::default() };
        let read = params.fit(&tree, Some(&costs), Origin::Source(&mut rows), &ctx).unwrap();
        assert!(read.tree == expected, "RainForest differs in case {case}");
        let boat = StreamParams { method: Method::Boat { sample_size: [20, 1000][case % 2] }, ..params.clone() };
        let guessed = boat.fit(&tree, Some(&costs), Origin::Source(&mut rows), &ctx).unwrap();
        assert!(guessed.tree == expected && guessed.n_scans <= 3, "BOAT differs in case {case}");
        let params = StreamParams { memory_limit: memory_limit.max(250_000), ..params };
        let asked = params.fit(&tree, Some(&costs), Origin::Workers(&mut rows), &ctx).unwrap();
        assert!(asked.tree == expected && asked.n_spilled == 0, "workers differ in case {case}");
        (n_verified, n_rebuilt) = (n_verified + guessed.n_verified, n_rebuilt + guessed.n_rebuilt);
        n_spilled += read.n_spilled;
    }
    assert!(n_verified > 10 && n_rebuilt > 10 && n_spilled > 0, "{n_verified} {n_rebuilt} {n_spilled}");
}

#[test]
fn binned_trees_do_not_depend_on_limits_order_or_workers() {
    let ctx = Context::default();
    for case in 0..40 {
        let mut stream = Stream::new(2, case);
        let mut rows = Rows::random(&mut stream);
        let (tree, costs) = random_params(&mut stream, rows.n_classes());
        let method = Method::RainForest { max_bins: Some([3, 20, 300][case % 3]) };
        let fit = |memory_limit, origin: Origin<'_>| {
            StreamParams { method, memory_limit, ..StreamParams::default() }
                .fit(&tree, Some(&costs), origin, &ctx)
                .unwrap()
        };
        let expected = fit(1 << 30, Origin::Source(&mut rows)).tree;
        rows.x.invert_axis(ndarray::Axis(0));
        rows.y.reverse();
        rows.weights.reverse();
        let spilled = fit(60_000 + 6000 * costs.len(), Origin::Source(&mut rows));
        assert!(spilled.tree == expected && spilled.n_scans == 2, "case {case}");
        assert!(fit(750_000, Origin::Workers(&mut rows)).tree == expected, "case {case}");
    }
}

#[test]
fn a_source_that_changes_fails_by_name() {
    struct Changing(Rows, fn(&mut Rows));
    impl Source for Changing {
        fn scan(&mut self, visit: &mut (dyn FnMut(Batch<'_>) -> Result<()> + Send)) -> Result<()> {
            self.0.scan(visit).map(|()| self.1(&mut self.0))
        }
    }
    let changes: [fn(&mut Rows); 4] = [
        |rows| rows.x.row_mut(250).fill(1e30),
        |rows| rows.y[250] += 1,
        |rows| rows.y[250] = 900,
        |rows| rows.weights[250] = 1e300,
    ];
    for (case, change) in (0..40).zip(changes.into_iter().cycle()) {
        let mut source = Changing(Rows { batch_size: 100, ..Rows::random(&mut Stream::new(3, case)) }, change);
        let params = StreamParams { memory_limit: [50_000, 1 << 30, 100_000][case % 3], ..StreamParams::default() };
        let error = params.fit(&TreeParams::default(), None, Origin::Source(&mut source), &Context::default());
        let message = error.unwrap_err().to_string();
        assert!(message.starts_with("the source must be the same") && message.contains("batch 2"), "{message}");
    }
}

//! Random forests (Breiman 2001), with random inputs or random linear combinations.

use std::ops::Range;
use std::sync::Arc;

use ndarray::Array2;
use serde::{Deserialize, Serialize};

use super::resampling::{Bootstrap, Resampling};
use crate::data::{Features, most_likely};
use crate::error::ensure;
use crate::tree::{Growth, MaxFeatures, Prepared, Role, Training, Tree, TreeParams, walk, walk_while};
use crate::{Context, Error, Result, Stream, require_memory};

/// No product of a cost and a vote may round to zero.
pub(super) const LEAST_COST: f64 = 1e-200;

/// How to grow a [`Forest`]. The default is 100 full trees on bootstraps, which search the square root of the columns.
///
/// ```
/// use hardcase::ensemble::ForestParams;
/// use hardcase::{Context, ndarray::Array2, tree::Training};
///
/// let x = Array2::from_shape_fn((40, 3), |(row, column)| (row + column) as f32);
/// let y: Vec<u32> = (0..40).map(|row| row / 20).collect();
/// let (params, training, ctx) = (ForestParams::default(), Training::classes(&x, &y), Context::default());
/// let forest = params.fit(&training, &ctx)?;
/// assert_eq!(forest.predict(&x, &ctx)?, y);
/// assert_eq!(params.out_of_bag(&forest, &training, &ctx)?[[0, 0]], 1.0);
/// assert_eq!(params.draws(&training, 0..1, &ctx)?[0].iter().sum::<u32>(), 40);
///
/// let larger = ForestParams { n_estimators: 120, ..params };
/// assert_eq!(larger.extend(&forest, &training, &ctx)?, larger.fit(&training, &ctx)?);
///
/// let halves = [larger.grow(&training, 0..60, &ctx)?, larger.grow(&training, 60..120, &ctx)?];
/// assert_eq!(larger.join(halves.concat(), &training)?, larger.fit(&training, &ctx)?);
/// # Ok::<(), hardcase::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct ForestParams {
    /// The number of trees.
    pub n_estimators: usize,
    /// How to grow each. Its seed is that of the forest.
    pub tree: TreeParams,
    /// The rows that each is grown on.
    pub resampling: Resampling,
}

impl Default for ForestParams {
    fn default() -> Self {
        let tree = TreeParams { max_features: MaxFeatures::Sqrt, ..TreeParams::default() };
        Self { n_estimators: 100, tree, resampling: Resampling::Bootstrap { draws: None, balanced: false } }
    }
}

impl ForestParams {
    /// Grows a forest.
    ///
    /// # Errors
    /// Fails as [`TreeParams::fit`] does, and if the first tree shows that the forest cannot fit in memory.
    pub fn fit(&self, training: &Training<'_>, ctx: &Context) -> Result<Forest> {
        self.join(self.grow(training, 0..self.n_estimators, ctx)?, training)
    }

    /// The trees of `forest`, and as many more as make `n_estimators`.
    pub fn extend(&self, forest: &Forest, training: &Training<'_>, ctx: &Context) -> Result<Forest> {
        let more = self.grow(training, forest.trees.len()..self.n_estimators, ctx)?;
        self.join([forest.trees.clone(), more].concat(), training)
    }

    /// The trees that [`Self::fit`] has at these positions, so that machines can share the work.
    pub fn grow(&self, training: &Training<'_>, trees: Range<usize>, ctx: &Context) -> Result<Vec<Arc<Tree>>> {
        let (first, least, count) = (trees.start, trees.start.max(trees.end).max(1), trees.len());
        ensure(self.n_estimators >= least, "n_estimators", format_args!("at least {least}"), self.n_estimators)?;
        if count == 0 {
            return training.check().map(|_| Vec::new());
        }
        let job = format!("a forest of {} trees", self.n_estimators);
        require_memory(&job, 256.0 * count as f64)?;
        let data = Prepared::new(training, &self.tree, ctx)?;
        let bootstrap = Bootstrap::new(&self.resampling, training)?;
        let growth = Growth { data: &data, params: &self.tree, role: Role::Member, ctx };
        let present: Option<Vec<f64>> =
            training.costs.map(|costs| costs.iter().map(|&cost| f64::from(cost > 0.0)).collect());
        ctx.begin("trees", count);
        ctx.map(trees, |index| {
            let (seed, stream) = self.streams(index);
            let sample = match &bootstrap {
                Some(bootstrap) => bootstrap.sample(&data, index, stream)?,
                None => data.weighted(training.weights, present.as_deref())?,
            };
            let tree = growth.grow(sample, seed)?;
            if index == first {
                require_memory(&job, tree.n_bytes() as f64 * (count - 1) as f64)?;
            }
            ctx.advance(1);
            Ok(Arc::new(tree))
        })
    }

    /// The forest of the trees that [`Self::grow`] gave for `training`.
    pub fn join(&self, trees: Vec<Arc<Tree>>, training: &Training<'_>) -> Result<Forest> {
        training.check()?;
        let mut forest = Forest::new(trees)?;
        if let (Resampling::None, Some(costs), Some(count)) =
            (&self.resampling, training.costs, forest.trees[0].n_classes())
        {
            ensure(costs.len() >= count, "class_weight", format_args!("{count} costs"), costs.len())?;
            let top = costs.iter().copied().fold(0.0, f64::max);
            forest.costs = costs[..count].iter().map(|cost| (cost / top).max(LEAST_COST)).collect();
        }
        Ok(forest)
    }

    /// The seed of a tree's nodes, and the stream of its rows.
    fn streams(&self, tree: usize) -> (u64, Stream) {
        let mut stream = Stream::new(self.tree.seed, tree);
        (stream.bits(), stream)
    }

    /// For each of these trees, how many times it draws each row.
    pub fn draws(&self, training: &Training<'_>, trees: Range<usize>, ctx: &Context) -> Result<Vec<Vec<u32>>> {
        training.check()?;
        let (bootstrap, n_rows) = (Bootstrap::new(&self.resampling, training)?, training.x.n_rows());
        require_memory("the draws", 4.0 * trees.len() as f64 * n_rows as f64)?;
        ctx.map(trees, |tree| {
            Ok(bootstrap.as_ref().map_or_else(|| vec![1; n_rows], |b| b.counts(tree, self.streams(tree).1)))
        })
    }

    /// The probabilities, or the value in a single column, of the rows that `forest` was grown on with these
    /// parameters, each from the trees that did not draw it. A row that every tree drew gets NaN.
    pub fn out_of_bag(&self, forest: &Forest, training: &Training<'_>, ctx: &Context) -> Result<Array2<f64>> {
        self.out_of_bag_at(forest, training, None, ctx)
    }

    /// [`Self::out_of_bag`] for some ascending `rows`, by default all.
    pub(super) fn out_of_bag_at(
        &self,
        forest: &Forest,
        training: &Training<'_>,
        rows: Option<&[usize]>,
        ctx: &Context,
    ) -> Result<Array2<f64>> {
        training.check()?;
        let bootstrap = Bootstrap::new(&self.resampling, training)?;
        let bootstrap =
            bootstrap.ok_or_else(|| Error::invalid("resampling", "a bootstrap to leave rows out", "none"))?;
        let rows = rows.filter(|rows| rows.len() < training.x.n_rows());
        let left_out = ctx.map(0..forest.trees.len(), |tree| {
            let mut counts = bootstrap.counts(tree, self.streams(tree).1);
            if let Some(rows) = rows {
                counts = rows.iter().map(|&row| counts[row]).collect();
            }
            let bits = |counts: &[u32]| counts.iter().rev().fold(0, |bits, &count| bits << 1 | u64::from(count == 0));
            Ok(counts.chunks(64).map(bits).collect::<Vec<u64>>())
        })?;
        let x = rows.map_or_else(|| training.x.view(), |rows| training.x.select(rows));
        // Trees that draw fewer rows leave a row out more often. So that they count no more for it than for a new row,
        // each size of draw is averaged by itself.
        let (width, n_sizes) = (forest.trees[0].width(), bootstrap.n_sizes().min(forest.trees.len()));
        let stride = n_sizes * (width + 1);
        let sums = walk(&forest.trees, &x, stride, ctx, |tree, first, leaves, out: &mut [f64]| {
            let start = tree % n_sizes * (width + 1);
            for ((&leaf, out), row) in leaves.iter().zip(out.chunks_exact_mut(stride)).zip(first..) {
                if left_out[tree][row / 64] >> (row % 64) & 1 == 1 {
                    forest.trees[tree].add_leaf(leaf, &mut out[start..]);
                    out[start + width] += 1.0;
                }
            }
        })?;
        Ok(Array2::from_shape_fn((sums.nrows(), width), |(row, column)| {
            let starts = (0..stride).step_by(width + 1).filter(|start| sums[[row, start + width]] > 0.0);
            let means = starts.clone().map(|start| sums[[row, start + column]] / sums[[row, start + width]]);
            means.sum::<f64>() / starts.count() as f64
        }))
    }
}

/// Trees whose predictions are averaged.
///
/// ```
/// use hardcase::ensemble::ForestParams;
/// use hardcase::{Context, ndarray::Array2, tree::Training};
///
/// let (x, ctx) = (Array2::from_shape_fn((50, 2), |(row, column)| (row * column) as f64), Context::default());
/// let y = x.column(1).to_vec();
/// let forest = ForestParams::default().fit(&Training::values(&x, &y), &ctx)?;
/// assert!((forest.predict_values(&x, &ctx)?[25] - 25.0).abs() < 0.5);
/// assert_eq!(forest.apply(&x, &ctx)?.dim(), (50, forest.trees().len()));
/// assert_eq!(forest.feature_importances(), [0.0, 1.0]);
/// # Ok::<(), hardcase::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Forest {
    #[serde(with = "super::stored")]
    pub(super) trees: Vec<Arc<Tree>>,
    /// What each class's votes are multiplied by, at most 1; empty where no costs are left to apply.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) costs: Vec<f64>,
}

impl Forest {
    /// A forest of these trees, which must have the same columns and classes.
    pub fn new(trees: Vec<Arc<Tree>>) -> Result<Self> {
        let shape = |tree: &Tree| (tree.n_columns(), tree.n_classes());
        ensure(!trees.is_empty(), "trees", "at least one", 0)?;
        let agree = trees.iter().all(|tree| shape(tree) == shape(&trees[0]));
        ensure(agree, "trees", "fitted on the same columns and classes", "trees that differ")?;
        Ok(Self { trees, costs: Vec::new() })
    }

    /// The trees.
    pub fn trees(&self) -> &[Arc<Tree>] {
        &self.trees
    }

    /// For each row and tree, the leaf that the row reaches.
    ///
    /// # Errors
    /// Like the methods that follow, it fails on rows of another width and on infinite values.
    pub fn apply<'a>(&self, x: impl Into<Features<'a>>, ctx: &Context) -> Result<Array2<u32>> {
        let width = self.trees.len();
        walk(&self.trees, &x.into(), width, ctx, |tree, _, leaves, out| {
            out.chunks_exact_mut(width).zip(leaves).for_each(|(out, &leaf)| out[tree] = leaf);
        })
    }

    /// For each row, the mean over the trees of each class's probability. It fails on trees of values.
    ///
    /// Under [`Resampling::None`], probabilities are then multiplied by the costs and scaled to sum to 1.
    pub fn predict_proba<'a>(&self, x: impl Into<Features<'a>>, ctx: &Context) -> Result<Array2<f64>> {
        self.trees[0].require_classes()?;
        self.means(&x.into(), ctx)
    }

    /// For each row, the mean of the trees' values. It fails on trees of classes.
    pub fn predict_values<'a>(&self, x: impl Into<Features<'a>>, ctx: &Context) -> Result<Vec<f64>> {
        self.trees[0].require_values()?;
        Ok(self.means(&x.into(), ctx)?.into_raw_vec_and_offset().0)
    }

    fn means(&self, x: &Features<'_>, ctx: &Context) -> Result<Array2<f64>> {
        let count = self.trees.len();
        walk(&self.trees, x, self.trees[0].width(), ctx, |tree, _, leaves, out| {
            self.trees[tree].add_leaves(leaves, out);
            if tree + 1 == count && self.costs.is_empty() {
                out.iter_mut().for_each(|sum| *sum /= count as f64);
            } else if tree + 1 == count {
                for votes in out.chunks_exact_mut(self.costs.len()) {
                    votes.iter_mut().zip(&self.costs).for_each(|(vote, cost)| *vote *= cost);
                    let total: f64 = votes.iter().sum();
                    votes.iter_mut().for_each(|vote| *vote /= total);
                }
            }
        })
    }

    /// The most probable class of each row; the lowest of equals. This is quicker than [`Self::predict_proba`], since a row
    /// meets no more trees once they could not change its class.
    pub fn predict<'a>(&self, x: impl Into<Features<'a>>, ctx: &Context) -> Result<Vec<u32>> {
        self.trees[0].require_classes()?;
        if !self.costs.is_empty() {
            return Ok(most_likely(&self.predict_proba(x, ctx)?));
        }
        let is_open = |votes: &[f64], to_come: usize| {
            let (first, second) =
                votes.iter().fold((0.0, 0.0), |(first, second), vote| (vote.max(first), vote.min(first).max(second)));
            // The half is for rounding.
            first - second < to_come as f64 + 0.5
        };
        let add = |tree: usize, _, leaves: &[u32], out: &mut [f64]| self.trees[tree].add_leaves(leaves, out);
        let votes = walk_while(&self.trees, &x.into(), self.trees[0].width(), ctx, &add, Some(&is_open))?;
        // Dividing can make a tie, which must fall as it does in the probabilities.
        Ok(most_likely(&(votes / self.trees.len() as f64)))
    }

    /// The mean of [`Tree::feature_importances`] over the trees that split.
    pub fn feature_importances(&self) -> Vec<f64> {
        self.weighted_importances(std::iter::repeat(1.0))
    }

    pub(super) fn weighted_importances(&self, weights: impl Iterator<Item = f64>) -> Vec<f64> {
        let mut sums = vec![0.0; self.trees[0].n_columns()];
        for (tree, weight) in self.trees.iter().zip(weights) {
            sums.iter_mut().zip(tree.feature_importances()).for_each(|(sum, share)| *sum += weight * share);
        }
        let total = sums.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        sums.iter().map(|sum| sum / total).collect()
    }
}

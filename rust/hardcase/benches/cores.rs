//! Times each core through the Rust API, on dense and sparse rows: 200 of them, a middle number and ten times that.
//!
//! `cargo bench --package hardcase --bench cores [ROWS]`. The `batches` example times the streamed trees.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::ops::Range;
use std::time::{Duration, Instant};

use hardcase::data::{Csr, Features};
use hardcase::ensemble::{BalancedForestParams, BoostParams, ForestParams};
use hardcase::graph::{HeatKernel, Method, PropagationParams, index_params};
use hardcase::ndarray::Array2;
use hardcase::neighbors::KNeighborsParams;
use hardcase::rules::{AssociationParams, CoveringParams};
use hardcase::sampling::{Cleaner, SmoteParams, Table};
use hardcase::svm::{LinearSvcParams, SvcParams, TransductiveSvcParams};
use hardcase::tree::{Training, TreeParams};
use hardcase::{Context, Result, Stream};

const CLASSES: usize = 4;
const COLUMNS: usize = 24;
const WORDS: usize = 5000;

/// Makes the rows with these numbers. Row `i` is of class `i % CLASSES`.
type Generator = fn(Range<usize>) -> Result<Features<'static>>;

/// Overlapping classes of three Gaussian clusters each.
fn clusters(rows: Range<usize>) -> Result<Features<'static>> {
    let mut stream = Stream::new(0, 0);
    let centers = Array2::from_shape_simple_fn((3 * CLASSES, COLUMNS), || 0.8 * stream.normal());
    let mut stream = Stream::new(1, rows.start);
    let cell = |(i, j)| (centers[[(rows.start + i) % (3 * CLASSES), j]] + stream.normal()) as f32;
    Ok(Array2::from_shape_fn((rows.len(), COLUMNS), cell).into())
}

/// Counts of forty words, scaled to unit length. Low words are common, and each class shifts a fifth of its own.
fn texts(rows: Range<usize>) -> Result<Features<'static>> {
    let (mut indptr, mut indices, mut values) = (vec![0], Vec::new(), Vec::new());
    for row in rows {
        let (mut stream, mut counts) = (Stream::new(2, row), BTreeMap::new());
        for place in 0..40 {
            let shift = if place % 5 == 0 { row % CLASSES * WORDS / CLASSES } else { 0 };
            *counts.entry(((stream.unit().powi(3) * WORDS as f64) as usize + shift) % WORDS).or_insert(0.0) += 1.0;
        }
        let length = counts.values().map(|count: &f32| count * count).sum::<f32>().sqrt();
        indices.extend(counts.keys().map(|&word| word as u32));
        values.extend(counts.values().map(|count| count / length));
        indptr.push(values.len());
    }
    Ok(Csr::new(indptr, indices, values, WORDS)?.into())
}

/// Prints the job's least time in milliseconds, and returns its result.
fn timed<T>(job: impl Fn() -> Result<T>) -> Result<T> {
    let (first, mut least) = (Instant::now(), Duration::MAX);
    loop {
        let start = Instant::now();
        let result = black_box(job()?);
        least = least.min(start.elapsed());
        if first.elapsed() > Duration::from_millis(50) {
            print!("{:12.3}", 1e3 * least.as_secs_f64());
            return Ok(result);
        }
    }
}

fn sweep(kind: &str, generate: Generator, n_rows: usize, ctx: &Context) -> Result<()> {
    let (x, new, one) = (&generate(0..n_rows)?, &generate(n_rows..2 * n_rows)?, &generate(n_rows..n_rows + 1)?);
    let y: Vec<u32> = (0..n_rows).map(|i| (i % CLASSES) as u32).collect();
    let few: Vec<Option<u32>> = (0..n_rows).map(|i| (i < 40).then_some(y[i])).collect();
    let rare: Vec<u32> = (0..n_rows).map(|i| u32::from(i % (3 * CLASSES) == 0)).collect();
    let (training, imbalanced) = (Training::classes(x, &y), Training::classes(x, &rare));
    let title = format!("{n_rows} {kind} rows, in ms");
    print!("\n{title:28}{:>12}{:>12}{:>12}", "fit", "predict", "one row");

    macro_rules! job {
        ($name:literal, $job:expr) => {{
            print!("\n{:28}", $name);
            timed(|| $job)?
        }};
    }
    macro_rules! classifier {
        ($name:literal, $fit:expr) => {
            let model = job!($name, $fit);
            timed(|| model.predict(new, ctx))?;
            timed(|| model.predict(one, ctx))?;
        };
    }
    classifier!("Neighbours", KNeighborsParams::default().fit(x, &y, None, ctx));
    classifier!("SVC", SvcParams::default().fit(x, &y, None, ctx));
    classifier!("Linear SVC", LinearSvcParams::default().fit(x, &y, None, ctx));
    // With its RBF kernel and most rows as support vectors, it would take longer than all the rest.
    if n_rows <= 5000 {
        classifier!("Transductive SVC", TransductiveSvcParams::default().fit(x, &few, None, ctx));
    }
    classifier!("Tree", TreeParams::default().fit(&training, ctx));
    classifier!("Forest", ForestParams::default().fit(&training, ctx));
    classifier!("Balanced forest", BalancedForestParams::default().fit(&imbalanced, ctx));
    classifier!("Boosted stumps", BoostParams::default().fit(&training, ctx));
    classifier!("Covering rules", CoveringParams::default().fit(&training, ctx));
    classifier!("Association rules", AssociationParams::default().fit(&training, ctx));

    let graph = job!("Graph", HeatKernel::default().fit(&index_params(n_rows).fit(x, ctx)?, ctx)).graph;
    job!(
        "Poisson learning on it",
        PropagationParams::new(Method::Poisson { class_prior: None }).fit(&graph, &few, ctx)
    );
    job!("Minimum cuts on it", PropagationParams::new(Method::MinCut).fit(&graph, &few, ctx));

    let table = Table::new(x, &rare, ctx)?;
    job!("SMOTE", SmoteParams::default().plan(&table, &[0, n_rows], ctx)?.rows(ctx).map(|rows| rows.n_rows()));
    job!("Tomek links", Cleaner::TomekLinks.kept(&table, &[true, false], ctx));
    println!();
    Ok(())
}

fn main() -> Result<()> {
    let middle = std::env::args().find_map(|text| text.parse().ok()).map_or(2000, |rows: usize| rows.max(200));
    let ctx = Context::default();
    println!("{} threads, {}", ctx.threads(), hardcase::instruction_set());
    for (kind, generate) in [("dense", clusters as Generator), ("sparse", texts)] {
        [200, middle, 10 * middle].into_iter().try_for_each(|n_rows| sweep(kind, generate, n_rows, &ctx))?;
    }
    Ok(())
}

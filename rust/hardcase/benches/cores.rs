//! Times each core through the Rust API, at a size and at ten times it: `cargo bench --package hardcase [ROWS]`.

use std::hint::black_box;
use std::time::{Duration, Instant};

use hardcase::ensemble::{BalancedForestParams, BoostParams, ForestParams};
use hardcase::graph::{HeatKernel, Method, PropagationParams, index_params};
use hardcase::ndarray::{Array2, s};
use hardcase::neighbors::KNeighborsParams;
use hardcase::rules::CoveringParams;
use hardcase::sampling::{Cleaner, SmoteParams, Table};
use hardcase::svm::{LinearSvcParams, SvcParams};
use hardcase::tree::{Training, TreeParams};
use hardcase::{Context, Result, Stream};

const CLASSES: usize = 4;
const COLUMNS: usize = 24;

/// Overlapping classes of three Gaussian clusters each. Row `i` is of class `i % CLASSES`.
fn clusters(n_rows: usize) -> Array2<f32> {
    let mut stream = Stream::new(0, 0);
    let centers = Array2::from_shape_simple_fn((3 * CLASSES, COLUMNS), || 0.8 * stream.normal());
    Array2::from_shape_fn((n_rows, COLUMNS), |(i, j)| (centers[[i % (3 * CLASSES), j]] + stream.normal()) as f32)
}

/// The job's result, and its least time in milliseconds.
fn timed<T>(job: impl Fn() -> Result<T>) -> Result<(T, f64)> {
    let (first, mut least) = (Instant::now(), Duration::MAX);
    loop {
        let start = Instant::now();
        let result = black_box(job()?);
        least = least.min(start.elapsed());
        if first.elapsed() > Duration::from_millis(200) {
            return Ok((result, 1e3 * least.as_secs_f64()));
        }
    }
}

/// Times a fit, and then its model's second step.
fn report<M, T>(name: &str, fit: impl Fn() -> Result<M>, then: impl Fn(&M) -> Result<T>) -> Result<()> {
    let (model, first) = timed(fit)?;
    println!("{name:36}{first:10.2}{:10.2}", timed(|| then(&model))?.1);
    Ok(())
}

fn sweep(n_rows: usize, ctx: &Context) -> Result<()> {
    let rows = clusters(2 * n_rows);
    let (x, new) = (rows.slice(s![..n_rows, ..]), rows.slice(s![n_rows.., ..]));
    let y: Vec<u32> = (0..n_rows).map(|i| (i % CLASSES) as u32).collect();
    let few: Vec<Option<u32>> = (0..n_rows).map(|i| (i < 40).then_some(y[i])).collect();
    let rare: Vec<u32> = (0..n_rows).map(|i| u32::from(i % (3 * CLASSES) == 0)).collect();
    let (training, imbalanced) = (Training::classes(x, &y), Training::classes(x, &rare));
    println!("\n{:36}{:>10}{:>10}", format!("{n_rows} x {COLUMNS}, in milliseconds"), "fit", "predict");

    report("Neighbours", || KNeighborsParams::default().fit(x, &y, None, ctx), |model| model.predict(new, ctx))?;
    report("SVC", || SvcParams::default().fit(x, &y, None, ctx), |model| model.predict(new, ctx))?;
    report("Linear SVC", || LinearSvcParams::default().fit(x, &y, None, ctx), |model| model.predict(new, ctx))?;
    report("Tree", || TreeParams::default().fit(&training, ctx), |model| model.predict(new, ctx))?;
    report("Forest", || ForestParams::default().fit(&training, ctx), |model| model.predict(new, ctx))?;
    report(
        "Balanced forest",
        || BalancedForestParams::default().fit(&imbalanced, ctx),
        |model| model.predict(new, ctx),
    )?;
    report("Boosted stumps", || BoostParams::default().fit(&training, ctx), |model| model.predict(new, ctx))?;
    report("Rules", || CoveringParams::default().fit(&training, ctx), |model| model.predict(new, ctx))?;
    report(
        "Graph, then Poisson learning on it",
        || HeatKernel::default().fit(&index_params(n_rows).fit(x, ctx)?, ctx),
        |affinity| PropagationParams::new(Method::Poisson { class_prior: None }).fit(&affinity.graph, &few, ctx),
    )?;
    let table = Table::new(x, &rare, ctx)?;
    report(
        "SMOTE, then Tomek links",
        || SmoteParams::default().plan(&table, &[0, n_rows], ctx)?.rows(ctx).map(|rows| rows.n_rows()),
        |_| Cleaner::TomekLinks.kept(&table, &[true, false], ctx),
    )
}

fn main() -> Result<()> {
    let n_rows = std::env::args().find_map(|text| text.parse().ok()).map_or(5000, |rows: usize| rows.max(200));
    let ctx = Context::default();
    println!("{} threads, {}", ctx.threads(), hardcase::instruction_set());
    [n_rows, 10 * n_rows].into_iter().try_for_each(|n_rows| sweep(n_rows, &ctx))
}

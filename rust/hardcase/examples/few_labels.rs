//! Labels a whole data set from three labels a class, beside a classifier that sees only those.
//!
//! `cargo run --release --example few_labels -- [ROWS] [COLUMNS]`

use std::f64::consts::TAU;
use std::time::Instant;

use hardcase::graph::{HeatKernel, Method, PropagationParams, index_params};
use hardcase::ndarray::{Array2, s};
use hardcase::neighbors::{KNeighborsParams, Voting};
use hardcase::{Context, Stream};

const CLASSES: usize = 10;
const LABELED: usize = 3 * CLASSES;

/// Each class is a noisy closed curve of its own. Row `i` is of class `i % CLASSES`.
fn curves(n_rows: usize, n_columns: usize) -> Array2<f32> {
    let mut stream = Stream::new(0, 0);
    let phases = Array2::from_shape_simple_fn((CLASSES, n_columns), || TAU * stream.unit());
    let places: Vec<f64> = (0..n_rows).map(|_| TAU * stream.unit()).collect();
    Array2::from_shape_fn((n_rows, n_columns), |(i, j)| {
        (((1 + j % 3) as f64 * places[i] + phases[[i % CLASSES, j]]).sin() + 0.4 * stream.normal()) as f32
    })
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let sizes = std::env::args().skip(1).map(|text| text.parse()).collect::<Result<Vec<usize>, _>>()?;
    let x = curves(sizes.first().map_or(50_000, |&rows| rows.max(2 * LABELED)), *sizes.get(1).unwrap_or(&50));
    let (n_rows, ctx) = (x.nrows(), Context::default());
    let truth: Vec<u32> = (0..n_rows).map(|i| (i % CLASSES) as u32).collect();
    let report = |name: &str, found: Vec<u32>, start: Instant| {
        let right = found.iter().zip(&truth).skip(LABELED).filter(|(found, truth)| found == truth).count();
        println!("{name:40}{:6.1}%{:>8.0?}", 100.0 * right as f64 / (n_rows - LABELED) as f64, start.elapsed());
    };
    println!("{n_rows} rows, {LABELED} of them labelled. On the others:\n");

    let start = Instant::now();
    let nearest = KNeighborsParams { voting: Voting { n_neighbors: 1, ..Default::default() }, ..Default::default() };
    let baseline = nearest.fit(x.slice(s![..LABELED, ..]), &truth[..LABELED], None, &ctx)?;
    report("Nearest neighbour, labelled rows only", baseline.predict(&x, &ctx)?, start);

    let start = Instant::now();
    let y: Vec<Option<u32>> = (0..n_rows).map(|i| (i < LABELED).then_some(truth[i])).collect();
    let affinity = HeatKernel::default().fit(&index_params(n_rows).fit(&x, &ctx)?, &ctx)?;
    let labeling = PropagationParams::new(Method::Poisson { class_prior: None }).fit(&affinity.graph, &y, &ctx)?;
    report("Poisson learning, all rows", labeling.transduction(), start);
    Ok(())
}

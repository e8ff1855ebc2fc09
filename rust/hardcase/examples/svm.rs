//! Fits an SVM to a chequerboard, and times it: `cargo run --release --example svm [rows]`.

use std::time::Instant;

use hardcase::ndarray::Array2;
use hardcase::svm::{Gamma, Kernel, SvcParams};
use hardcase::{Context, Stream};

fn chequerboard(n_rows: usize, seed: u64) -> (Array2<f64>, Vec<u32>) {
    let mut stream = Stream::new(seed, 0);
    let x = Array2::from_shape_simple_fn((n_rows, 2), || 4.0 * stream.unit());
    let y = x.rows().into_iter().map(|row| (row[0] as u32 + row[1] as u32) % 2).collect();
    (x, y)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let n_rows = std::env::args().nth(1).map_or(Ok(100_000), |rows| rows.parse())?;
    let ((x, y), (x_test, y_test)) = (chequerboard(n_rows, 0), chequerboard(n_rows, 1));
    let params = SvcParams { c: 10.0, kernel: Kernel::Rbf { gamma: Gamma::Value(2.0) }, ..SvcParams::default() };
    let ctx = Context::default();

    let start = Instant::now();
    let model = params.fit(&x, &y, None, &ctx)?;
    println!("fit: {:.2?}, {} support vectors", start.elapsed(), model.expansion().support().len());

    let start = Instant::now();
    let right = model.predict(&x_test, &ctx)?.iter().zip(&y_test).filter(|(found, truth)| found == truth).count();
    println!("predict: {:.2?}, accuracy {:.4}", start.elapsed(), right as f64 / n_rows as f64);
    Ok(())
}

//! Grows a tree from rows that are made again for every scan, and times each method.
//!
//! `cargo run --release --example batches -- 3000000`

use std::time::Instant;

use hardcase::ndarray::Array2;
use hardcase::stream::{Batch, Method, Origin, Source, StreamParams};
use hardcase::tree::TreeParams;
use hardcase::{Context, Result, Stream};

const BATCH_ROWS: usize = 100_000;

/// This many batches of 28 uniform columns.
struct Generated(usize);

impl Source for Generated {
    fn scan(&mut self, visit: &mut (dyn FnMut(Batch<'_>) -> Result<()> + Send)) -> Result<()> {
        (0..self.0).try_for_each(|batch| {
            let mut stream = Stream::new(0, batch);
            let columns = Array2::from_shape_simple_fn((28, BATCH_ROWS), || stream.unit() as f32);
            let class =
                |row: usize| columns[[0, row]] * columns[[1, row]] + columns[[2, row]] > stream.unit() as f32 + 0.25;
            let y: Vec<u32> = (0..BATCH_ROWS).map(class).map(u32::from).collect();
            visit(Batch::new(columns.t(), &y))
        })
    }
}

fn main() -> std::result::Result<(), Box<dyn std::error::Error>> {
    let n_rows: usize = std::env::args().nth(1).map_or(Ok(3_000_000), |count| count.parse())?;
    let (mut source, ctx) = (Generated(n_rows.div_ceil(BATCH_ROWS)), Context::default());
    let tree = TreeParams { max_depth: Some(10), ..TreeParams::default() };
    for method in [
        Method::RainForest { max_bins: Some(255) },
        Method::Boat { sample_size: 100_000 },
        Method::RainForest { max_bins: None },
    ] {
        let (params, start) =
            (StreamParams { method, memory_limit: 256_000_000, ..StreamParams::default() }, Instant::now());
        let streamed = params.fit(&tree, None, Origin::Source(&mut source), &ctx)?;
        println!(
            "{method:?}: {} nodes from {} scans in {:.2?}",
            streamed.tree.n_nodes(),
            streamed.n_scans,
            start.elapsed()
        );
    }
    Ok(())
}

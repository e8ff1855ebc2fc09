//! Exact decision trees from more rows than memory holds.
//!
//! The tree is the one that [`TreeParams::fit`](crate::tree::TreeParams::fit) grows from the same rows, whatever the
//! memory limit, the batches, their order, or the number of threads and [`Workers`].
//!
//! ```
//! use hardcase::stream::{Batch, Origin, Source, StreamParams};
//! use hardcase::{Context, Result, ndarray::Array2, ndarray::array, tree::TreeParams};
//!
//! /// A hundred batches, each made when it is needed.
//! struct Counting;
//!
//! impl Source for Counting {
//!     fn scan(&mut self, visit: &mut (dyn FnMut(Batch<'_>) -> Result<()> + Send)) -> Result<()> {
//!         (0..100).try_for_each(|batch| {
//!             let x = Array2::from_shape_fn((1000, 1), |(row, _)| (1000 * batch + row) as f32);
//!             let y: Vec<u32> = x.iter().map(|&value| u32::from(value >= 12_345.0)).collect();
//!             visit(Batch::new(x.view(), &y))
//!         })
//!     }
//! }
//!
//! let (params, ctx) = (StreamParams { memory_limit: 200_000, ..StreamParams::default() }, Context::default());
//! let streamed = params.fit(&TreeParams::default(), None, Origin::Source(&mut Counting), &ctx)?;
//! assert_eq!(streamed.tree.predict(&array![[12_344.4], [12_344.6]], &ctx)?, [0, 1]);
//! assert_eq!((streamed.n_scans, streamed.n_spilled), (4, 0));
//! # Ok::<(), hardcase::Error>(())
//! ```

mod avc;
mod bins;
mod boat;
mod budget;
mod coarse;
mod inquiry;
mod lanes;
mod origin;
mod outline;
mod params;
mod pass;
mod rainforest;
mod route;
mod ruler;
mod scheme;
mod source;
mod store;
mod survey;
#[cfg(test)]
mod tests;
mod wave;

pub use origin::{Origin, Workers, answer, merge};
pub use params::{Method, StreamParams, Streamed};
pub use source::{Batch, Source, Values};
pub use survey::Survey;

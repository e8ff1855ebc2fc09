//! Similarity graphs, and labelling all of their nodes from a few.
//!
//! ```
//! use hardcase::graph::{HeatKernel, Method, PropagationParams, index_params};
//! use hardcase::{Context, ndarray::array};
//!
//! let x = array![[0.0], [1.0], [2.0], [3.0], [10.0], [11.0], [12.0]];
//! let y = [Some(0), None, None, None, None, None, Some(1)];
//! let ctx = Context::default();
//!
//! let index = index_params(x.nrows()).fit(&x, &ctx)?;
//! let affinity = HeatKernel { n_neighbors: 2, ..Default::default() }.fit(&index, &ctx)?;
//! let labeling = PropagationParams::new(Method::Poisson { class_prior: None }).fit(&affinity.graph, &y, &ctx)?;
//! assert_eq!(labeling.transduction(), [0, 0, 0, 0, 1, 1, 1]);
//!
//! let links = affinity.kernel.links(&index, &array![[1.5], [40.0]], &ctx)?;
//! assert_eq!(labeling.predict(links, &ctx)?, [0, 1]);
//! # Ok::<(), hardcase::Error>(())
//! ```

mod affinity;
mod copies;
mod dense;
mod harmonic;
mod hierarchy;
mod labeling;
mod min_cut;
mod multigrid;
mod pairs;
mod poisson;
mod propagation;
mod pseudoinverse;
mod rows;
mod solver;
mod spreading;
mod weights;
mod zones;

pub use affinity::{Affinity, Bandwidth, HeatKernel, index_params};
pub use labeling::Labeling;
pub use propagation::{Method, PropagationParams};
pub use pseudoinverse::Pseudoinverse;
pub use solver::{Convergence, Stopping};
pub use spreading::smooth_scores;
pub use weights::Graph;

/// One vector operation.
#[inline(always)]
fn lanes<T: Copy + Default, const W: usize>(lane: impl Fn(usize) -> T) -> [T; W] {
    let mut result = [T::default(); W];
    for (c, result) in result.iter_mut().enumerate() {
        *result = lane(c);
    }
    result
}

/// Keeps the compiler from vectorising the enclosing loop across rows, with gathers, in place of along each.
#[inline(always)]
fn row_by_row() {
    std::hint::black_box(());
}

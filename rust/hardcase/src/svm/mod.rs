//! Support vector machines.
//!
//! | Parameters | Model | For |
//! |---|---|---|
//! | [`SvcParams`] | [`Svc`] | Any [`Kernel`], one machine for each pair of classes |
//! | [`LinearSvcParams`] | [`LinearSvc`] | Wide or long data, one linear machine for each class |
//! | [`TransductiveSvcParams`] | [`TransductiveSvc`] | A few labelled rows among many unlabelled ones |
//! | [`SvcParams`] | [`Correction`] | Adapting another model's scores to new rows |
//!
//! ```
//! use hardcase::{Context, ndarray::array, svm::SvcParams};
//!
//! let ctx = Context::default();
//! let x = array![[0.0, 0.0], [1.0, 1.0], [0.0, 1.0], [1.0, 0.0]];
//! let model = SvcParams { c: 10.0, ..SvcParams::default() }.fit(&x, &[0, 0, 1, 1], None, &ctx)?;
//! assert_eq!(model.predict(&array![[0.9, 0.8], [0.1, 0.8]], &ctx)?, [0, 1]);
//! # Ok::<(), hardcase::Error>(())
//! ```

mod cache;
mod correction;
mod encode;
mod expansion;
pub(crate) mod gram;
mod kernel;
mod linear;
mod matrix;
mod outputs;
mod params;
mod smo;
pub(crate) mod solver;
mod svc;
#[cfg(test)]
mod tests;
mod tiles;
mod transductive;
mod vectors;
mod votes;

pub use correction::Correction;
pub use expansion::Expansion;
pub use gram::KernelFunction;
pub use kernel::{Gamma, Kernel};
pub use linear::{LinearDual, LinearSvc, LinearSvcParams, Loss, Penalty};
pub use params::{Convergence, Stop, SvcParams};
pub use svc::Svc;
pub use transductive::{TransductiveSvc, TransductiveSvcParams};

use crate::data::{Features, with_rows};

fn n_stored(x: &Features) -> usize {
    with_rows!(x, rows => rows.values().len())
}

/// How many rows make one pass over them worth handing to a thread.
fn rows_per_task(x: &Features) -> usize {
    (1 << 17) / (8 + n_stored(x) / x.n_rows().max(1)) + 1
}

//! Exact decision trees, for classes and for values, with weights, missing values and categorical columns.
//!
//! Weights are held as whole numbers, so their sums are exact, and a split is a function of those sums alone. A tree
//! therefore depends neither on the order of its rows nor on the number of threads.
//!
//! ```
//! use hardcase::tree::{Training, TreeParams};
//! use hardcase::{Context, ndarray::array};
//!
//! let (x, ctx) = (array![[1.0, 0.0], [2.0, 1.0], [f64::NAN, 2.0], [0.0, 1.0]], Context::default());
//! // The second column holds the codes of three categories.
//! let training = Training::classes(&x, &[0, 1, 0, 1]).categories(&[0, 3]);
//! let tree = TreeParams::default().fit(&training, &ctx)?;
//! assert_eq!(tree.predict(&array![[9.0, 2.0], [f64::NAN, 1.0]], &ctx)?, [0, 1]);
//! # Ok::<(), hardcase::Error>(())
//! ```

mod amounts;
mod candidates;
mod categories;
mod checks;
mod codes;
mod counted;
mod draw;
mod entries;
mod gain;
mod grow;
mod inspect;
mod model;
mod node;
mod params;
mod partition;
mod predict;
mod prune;
mod search;
mod sparse;
mod stored;
#[cfg(test)]
mod tests;
mod training;

pub(crate) use amounts::{Grid, Weighing};
pub(crate) use checks::{check_categories, check_codes, check_no_infinity, infinity};
pub(crate) use codes::ordinal;
pub(crate) use counted::{Builder, Counted, Judge, Question};
pub(crate) use grow::{Growth, Role};
pub use inspect::{NodeInfo, Split};
pub use model::Tree;
pub(crate) use node::whole;
pub use params::{Criterion, MaxFeatures, TreeParams};
pub(crate) use partition::threshold_between;
pub(crate) use predict::{walk, walk_while};
pub use training::Training;
pub(crate) use training::{Prepared, Sample, Target};

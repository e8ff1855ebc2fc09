//! Nearest neighbours, exact or approximate, and the classifier that votes among them.
//!
//! Exact means equal to sorting all rows by their `f64` distance and then by index. The engines differ only in how
//! they avoid computing most of those distances:
//!
//! | Rows | Engine |
//! |---|---|
//! | dense | tiles of `f32` or 8-bit codes, whose proven error bounds rule rows out |
//! | dense, few columns | a k-d tree, walked by eight queries at once |
//! | sparse | an inverted index, with the most common columns as tiles |
//! | dense, approximate | the same tiles, over the nearest cells of a k-means partition |

mod best;
mod classifier;
mod codes;
mod index;
mod inverted;
mod kd_tree;
mod metric;
mod partition;
mod screen;
mod search;
mod shortlist;
mod tiles;

pub use classifier::{KNeighborsClassifier, KNeighborsParams, Voting, Weights};
pub(crate) use codes::median;
pub use index::{Algorithm, Index, IndexParams};
pub use metric::Metric;
pub(crate) use metric::Ruler;
pub use search::Neighbors;

//! Random forests and boosted trees. Both code their columns once, for all their trees.

mod boost;
mod forest;
mod stored;

pub use boost::{Boosted, BoostParams, Round, Samme, Stop};
pub use forest::{Forest, ForestParams, Resampling};

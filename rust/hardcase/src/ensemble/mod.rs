//! Random forests and boosted trees. Both code their columns once, for all their trees.

mod balanced;
mod boost;
mod forest;
mod resampling;
mod samme;
mod stored;

pub use balanced::{BalancedForest, BalancedForestParams};
pub use boost::{BoostParams, Boosted};
pub use forest::{Forest, ForestParams};
pub use resampling::Resampling;
pub use samme::{Round, Samme, Stop};

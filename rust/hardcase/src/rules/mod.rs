//! Classifiers that are lists of rules, which a person can read.
//!
//! Two learners give the same [`RuleList`]: sequential covering grows one rule at a time, and associative
//! classification mines all frequent patterns and then picks among them. Both take a
//! [`Training`](crate::tree::Training), with its weights, costs, categories and missing values.
//!
//! ```
//! use hardcase::rules::{Condition, CoveringParams, Test};
//! use hardcase::{Context, ndarray::Array2, tree::Training};
//!
//! let (x, ctx) = (Array2::from_shape_fn((40, 1), |(row, _)| row as f64), Context::default());
//! let y: Vec<u32> = (0..40).map(|row| row / 30).collect();
//! let list = CoveringParams::default().fit(&Training::classes(&x, &y), &ctx)?;
//! assert_eq!(list.rules()[0].conditions, [Condition { column: 0, test: Test::Above(29.5) }]);
//! assert_eq!(list.predict(&x, &ctx)?, y);
//! # Ok::<(), hardcase::Error>(())
//! ```

mod association;
mod buckets;
mod cases;
mod covered;
mod covering;
mod items;
mod judge;
mod list;

pub use association::AssociationParams;
pub use covering::{CoveringParams, RuleCriterion};
pub use list::{Condition, Rule, RuleList, Test};

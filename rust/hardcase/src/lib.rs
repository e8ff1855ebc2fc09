//! Classification when the data is hard: labels are few, a class is rare, or rows are many.
//!
//! Parameters are plain structs that produce immutable models. Rows come in as [`data::Features`], borrowed from
//! [`ndarray`] views or CSR arrays, and classes as indices from zero. Threads, cancelling and progress travel in a
//! [`Context`], and no result depends on its thread count.

mod context;
mod error;
mod memory;
mod pool;
mod random;

pub mod data;
mod simd;

pub mod neighbors;
pub mod svm;
pub mod tree;

pub mod ensemble;
pub mod graph;
pub mod guesses;
pub mod naive_bayes;
pub mod rules;
pub mod sampling;
pub mod stream;

pub mod persist;

pub use context::{Context, Progress};
pub use error::{Error, Result};
pub use memory::require_memory;
pub use ndarray;
pub use random::Stream;
pub use simd::instruction_set;

/// Property tests run the same cases every time.
#[cfg(test)]
fn seeded_cases(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() }
}

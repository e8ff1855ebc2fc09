//! Borrowed views of rows, and the checks on labels and weights.

mod csr;
mod dense;
mod features;
mod groups;
mod targets;

pub use csr::Csr;
pub use dense::Dense;
pub use features::Features;
pub(crate) use features::{Row, with_rows};
pub(crate) use groups::group_by;
pub(crate) use targets::{check_classes, check_each_weight, check_length, check_weights, heaviest, most_likely};

/// A type that features are stored in: `f32` or `f64`.
pub trait Real:
    Into<f64> + PartialOrd + Default + std::fmt::Debug + bytemuck::Pod + Send + Sync + sealed::Sealed
{
}

impl Real for f32 {}
impl Real for f64 {}

mod sealed {
    pub trait Sealed {}
    impl Sealed for f32 {}
    impl Sealed for f64 {}
}

#[inline(always)]
pub(crate) fn widen(value: impl Real) -> f64 {
    value.into()
}

//! Rows in any supported storage.

use ndarray::{Array2, ArrayView2};

use super::{Csr, Dense, Real, widen};
use crate::error::ensure;
use crate::{Context, Error, Result};

/// The rows that a model is fitted on or predicts for: dense or sparse, `f32` or `f64`, borrowed or owned.
///
/// Functions take `impl Into<Features>`, so an `ndarray` view or a [`Csr`] can be passed as it is.
///
/// ```
/// use hardcase::{data::Features, ndarray::array};
///
/// let x = array![[1.0_f32, 2.0, 3.0], [4.0, 5.0, 6.0]];
/// let features = Features::from(x.view());
/// assert_eq!((features.n_rows(), features.n_columns()), (2, 3));
/// ```
#[derive(Clone, Debug, PartialEq)]
pub enum Features<'a> {
    /// Dense `f32`.
    Dense32(Dense<'a, f32>),
    /// Dense `f64`.
    Dense64(Dense<'a, f64>),
    /// Sparse `f32`.
    Sparse32(Csr<'a, f32>),
    /// Sparse `f64`.
    Sparse64(Csr<'a, f64>),
}

/// Evaluates `$body` with `$rows` bound to the [`Dense`] or [`Csr`] inside a [`Features`]; or one body for each.
macro_rules! with_rows {
    ($features:expr, $rows:pat => $body:expr) => {
        with_rows!($features, $rows => $body, $rows => $body)
    };
    ($features:expr, $dense:pat => $on_dense:expr, $sparse:pat => $on_sparse:expr $(,)?) => {
        match $features {
            $crate::data::Features::Dense32($dense) => $on_dense,
            $crate::data::Features::Dense64($dense) => $on_dense,
            $crate::data::Features::Sparse32($sparse) => $on_sparse,
            $crate::data::Features::Sparse64($sparse) => $on_sparse,
        }
    };
}
pub(crate) use with_rows;

impl Features<'_> {
    /// The number of rows.
    pub fn n_rows(&self) -> usize {
        with_rows!(self, rows => rows.shape().0)
    }

    /// The number of columns.
    pub fn n_columns(&self) -> usize {
        with_rows!(self, rows => rows.shape().1)
    }

    /// Whether only the nonzero values are stored.
    pub fn is_sparse(&self) -> bool {
        with_rows!(self, _ => false, _ => true)
    }

    /// The same rows, borrowed from these.
    pub fn view(&self) -> Features<'_> {
        with_rows!(self, rows => rows.view().into())
    }

    /// The same rows, copied if they were borrowed.
    pub fn into_owned(self) -> Features<'static> {
        with_rows!(self, rows => rows.into_owned().into())
    }

    /// A copy of the rows at these positions.
    pub(crate) fn select(&self, positions: &[usize]) -> Features<'static> {
        with_rows!(self, rows => rows.select(positions).into())
    }

    #[inline(always)]
    pub(crate) fn row(&self, row: usize) -> Row<'_> {
        match self {
            Self::Dense32(rows) => Row::Dense32(rows.row(row)),
            Self::Dense64(rows) => Row::Dense64(rows.row(row)),
            Self::Sparse32(rows) => Row::Sparse32(rows.row(row)),
            Self::Sparse64(rows) => Row::Sparse64(rows.row(row)),
        }
    }

    /// The value at one place, which in sparse rows takes a binary search.
    #[inline]
    pub(crate) fn value(&self, row: usize, column: usize) -> f64 {
        with_rows!(self, rows => widen(rows.row(row)[column]), rows => rows.value(row, column))
    }

    /// Fails unless these rows can be fitted on: some rows, some columns, and few enough for 32-bit indices.
    pub(crate) fn check_for_fit(&self) -> Result<()> {
        let (rows, columns) = (self.n_rows(), self.n_columns());
        let fits = [rows, columns].iter().all(|size| (1..=i32::MAX as usize).contains(size));
        ensure(fits, "X", "from 1 to 2147483647 rows and columns", format_args!("{rows} x {columns}"))
    }

    /// Fails unless these rows are as wide as those of the fit.
    pub(crate) fn check_width(&self, fitted: usize) -> Result<()> {
        ensure(self.n_columns() == fitted, "X", format_args!("{fitted} columns wide, as in fit"), self.n_columns())
    }

    /// Fails on the first NaN or infinity, giving its place.
    pub(crate) fn check_finite(&self, ctx: &Context) -> Result<()> {
        with_rows!(self, rows => check_finite(rows.values(), |entry| rows.position_of(entry), ctx))
    }
}

fn check_finite<T: Real>(values: &[T], position: impl Fn(usize) -> (usize, usize) + Sync, ctx: &Context) -> Result<()> {
    const CHUNK: usize = 1 << 19;
    ctx.for_each(values.chunks(CHUNK).enumerate(), |(chunk, values)| {
        let finite = |&value: &T| value.into().is_finite();
        // Without an early exit, the common case vectorises.
        if crate::simd::vectorized(
            #[inline(always)]
            || values.iter().fold(true, |all, value| all & finite(value)),
        ) {
            return Ok(());
        }
        let entry = values.iter().take_while(|value| finite(value)).count();
        let (row, column) = position(chunk * CHUNK + entry);
        let found = format!("{:?} at row {row}, column {column}", values[entry]);
        Err(Error::invalid("X", "finite: impute or drop NaN and infinity first", found))
    })
}

macro_rules! conversions {
    ($real:ty, $dense:ident, $sparse:ident) => {
        impl<'a> From<Dense<'a, $real>> for Features<'a> {
            fn from(rows: Dense<'a, $real>) -> Self {
                Self::$dense(rows)
            }
        }
        impl<'a> From<Csr<'a, $real>> for Features<'a> {
            fn from(rows: Csr<'a, $real>) -> Self {
                Self::$sparse(rows)
            }
        }
        impl<'a> From<ArrayView2<'a, $real>> for Features<'a> {
            fn from(view: ArrayView2<'a, $real>) -> Self {
                Self::$dense(view.into())
            }
        }
        impl From<Array2<$real>> for Features<'_> {
            fn from(array: Array2<$real>) -> Self {
                Self::$dense(array.into())
            }
        }
        impl<'a> From<&'a Array2<$real>> for Features<'a> {
            fn from(array: &'a Array2<$real>) -> Self {
                array.view().into()
            }
        }
    };
}
conversions!(f32, Dense32, Sparse32);
conversions!(f64, Dense64, Sparse64);

impl<'a> From<&'a Features<'_>> for Features<'a> {
    fn from(features: &'a Features<'_>) -> Self {
        features.view()
    }
}

/// One row of [`Features`].
#[derive(Clone, Copy, Debug)]
pub(crate) enum Row<'a> {
    Dense32(&'a [f32]),
    Dense64(&'a [f64]),
    Sparse32((&'a [u32], &'a [f32])),
    Sparse64((&'a [u32], &'a [f64])),
}

impl Row<'_> {
    /// Calls `visit` with the column and value of every stored entry, in column order.
    #[inline(always)]
    pub(crate) fn for_each(self, mut visit: impl FnMut(usize, f64)) {
        match self {
            Self::Dense32(values) => values.iter().enumerate().for_each(|(j, &value)| visit(j, value.into())),
            Self::Dense64(values) => values.iter().enumerate().for_each(|(j, &value)| visit(j, value)),
            Self::Sparse32((at, values)) => at.iter().zip(values).for_each(|(&j, &v)| visit(j as usize, v.into())),
            Self::Sparse64((at, values)) => at.iter().zip(values).for_each(|(&j, &v)| visit(j as usize, v)),
        }
    }

    /// Writes the whole row into `out`, which is as long as the row is wide.
    #[inline(always)]
    pub(crate) fn write_dense(self, out: &mut [f64]) {
        match self {
            Self::Dense32(values) => out.iter_mut().zip(values).for_each(|(out, &value)| *out = value.into()),
            Self::Dense64(values) => out.copy_from_slice(values),
            Self::Sparse32(_) | Self::Sparse64(_) => {
                out.fill(0.0);
                self.for_each(|column, value| out[column] = value);
            }
        }
    }
}

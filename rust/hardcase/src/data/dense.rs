//! Dense rows.

use std::borrow::Cow;

use ndarray::{Array2, ArrayView2};

use super::Real;
use crate::Result;
use crate::error::ensure;

/// Dense rows, one after another. A view in that layout is borrowed; any other is copied.
///
/// ```
/// use hardcase::{data::Dense, ndarray::array};
///
/// let x = array![[1.0, 2.0], [3.0, 4.0]];
/// assert_eq!(Dense::from(x.view()).row(1), [3.0, 4.0]);
/// assert_eq!(Dense::from(x.t()).row(1), [2.0, 4.0]);
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Dense<'a, T: Real> {
    values: Cow<'a, [T]>,
    n_rows: usize,
    n_columns: usize,
}

impl<'a, T: Real> Dense<'a, T> {
    /// Rows from a slice or a vector of `n_rows * n_columns` values.
    pub fn new(values: impl Into<Cow<'a, [T]>>, n_rows: usize, n_columns: usize) -> Result<Self> {
        let values = values.into();
        let fits = n_rows.checked_mul(n_columns) == Some(values.len());
        ensure(fits, "values", format_args!("{n_rows} x {n_columns} long"), values.len())?;
        Ok(Self { values, n_rows, n_columns })
    }

    /// Rows and columns.
    pub fn shape(&self) -> (usize, usize) {
        (self.n_rows, self.n_columns)
    }

    /// Every value, row by row.
    pub fn values(&self) -> &[T] {
        &self.values
    }

    /// One row. Panics if there is none at `row`.
    #[inline]
    pub fn row(&self, row: usize) -> &[T] {
        &self.values[row * self.n_columns..][..self.n_columns]
    }

    /// The same rows, borrowed from these.
    pub fn view(&self) -> Dense<'_, T> {
        Dense { values: Cow::Borrowed(&self.values), ..*self }
    }

    /// The same rows, copied if they were borrowed.
    pub fn into_owned(self) -> Dense<'static, T> {
        Dense { values: Cow::Owned(self.values.into_owned()), n_rows: self.n_rows, n_columns: self.n_columns }
    }

    pub(super) fn select(&self, rows: &[usize]) -> Dense<'static, T> {
        let mut values = Vec::with_capacity(rows.len() * self.n_columns);
        rows.iter().for_each(|&row| values.extend_from_slice(self.row(row)));
        Dense { values: values.into(), n_rows: rows.len(), n_columns: self.n_columns }
    }

    pub(crate) fn position_of(&self, entry: usize) -> (usize, usize) {
        (entry / self.n_columns, entry % self.n_columns)
    }
}

impl<'a, T: Real> From<ArrayView2<'a, T>> for Dense<'a, T> {
    fn from(view: ArrayView2<'a, T>) -> Self {
        let values = view.to_slice().map_or_else(|| view.iter().copied().collect(), Cow::Borrowed);
        Self { values, n_rows: view.nrows(), n_columns: view.ncols() }
    }
}

impl<T: Real> From<Array2<T>> for Dense<'_, T> {
    fn from(array: Array2<T>) -> Self {
        let (n_rows, n_columns) = array.dim();
        if !array.is_standard_layout() {
            return Dense::from(array.view()).into_owned();
        }
        let (mut values, offset) = array.into_raw_vec_and_offset();
        values.drain(..offset.unwrap_or(0));
        values.truncate(n_rows * n_columns);
        Self { values: values.into(), n_rows, n_columns }
    }
}

impl<T: Real> From<Dense<'_, T>> for Array2<T> {
    fn from(dense: Dense<'_, T>) -> Self {
        Self::from_shape_vec(dense.shape(), dense.values.into_owned()).expect("every cell has a value")
    }
}

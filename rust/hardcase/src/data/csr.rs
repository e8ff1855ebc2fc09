//! Sparse rows.

use std::borrow::Cow;

use super::Real;
use super::groups::counting_sort;
use crate::error::ensure;
use crate::{Error, Result};

/// Compressed sparse rows, whose column indices rise strictly within each row.
///
/// ```
/// use hardcase::data::Csr;
///
/// // [[1, 0, 2], [0, 0, 3]]
/// let x = Csr::new(vec![0, 2, 3], vec![0, 2, 2], vec![1.0, 2.0, 3.0], 3)?;
/// assert_eq!(x.row(1), (&[2][..], &[3.0][..]));
/// # Ok::<(), hardcase::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Csr<'a, T: Real> {
    indptr: Cow<'a, [usize]>,
    indices: Cow<'a, [u32]>,
    values: Cow<'a, [T]>,
    n_columns: usize,
}

impl<'a, T: Real> Csr<'a, T> {
    /// Checks and wraps three slices or vectors. Row `i` holds the entries from `indptr[i]` up to `indptr[i + 1]`.
    pub fn new(
        indptr: impl Into<Cow<'a, [usize]>>,
        indices: impl Into<Cow<'a, [u32]>>,
        values: impl Into<Cow<'a, [T]>>,
        n_columns: usize,
    ) -> Result<Self> {
        let csr = Self { indptr: indptr.into(), indices: indices.into(), values: values.into(), n_columns };
        let stored = csr.values.len();
        ensure(csr.indices.len() == stored, "indices", format_args!("as long as values, {stored}"), csr.indices.len())?;
        let spans = csr.indptr.first() == Some(&0) && csr.indptr.last() == Some(&stored) && csr.indptr.is_sorted();
        ensure(spans, "indptr", format_args!("ascending from 0 to {stored}"), "other offsets")?;
        for row in 0..csr.shape().0 {
            let columns = csr.row(row).0;
            let rising = columns.windows(2).fold(true, |rising, pair| rising & (pair[0] < pair[1]));
            if !rising || columns.last().is_some_and(|&last| last as usize >= n_columns) {
                let requirement = format!("strictly ascending in each row and below {n_columns}");
                return Err(Error::invalid("indices", requirement, format_args!("others in row {row}")));
            }
        }
        Ok(csr)
    }

    /// Wraps arrays that this crate built, and so knows to be valid.
    pub(crate) fn from_valid(indptr: Vec<usize>, indices: Vec<u32>, values: Vec<T>, n_columns: usize) -> Self {
        Self { indptr: indptr.into(), indices: indices.into(), values: values.into(), n_columns }
    }

    /// Rows and columns.
    pub fn shape(&self) -> (usize, usize) {
        (self.indptr.len() - 1, self.n_columns)
    }

    /// Where each row starts, and where the last one ends.
    pub fn indptr(&self) -> &[usize] {
        &self.indptr
    }

    /// The column of every stored entry.
    pub fn indices(&self) -> &[u32] {
        &self.indices
    }

    /// The value of every stored entry.
    pub fn values(&self) -> &[T] {
        &self.values
    }

    /// The columns and values of one row. Panics if there is none at `row`.
    #[inline]
    pub fn row(&self, row: usize) -> (&[u32], &[T]) {
        let span = self.indptr[row]..self.indptr[row + 1];
        (&self.indices[span.clone()], &self.values[span])
    }

    /// The same rows, borrowed from these.
    pub fn view(&self) -> Csr<'_, T> {
        let (indptr, indices, values) = (self.indptr().into(), self.indices().into(), self.values().into());
        Csr { indptr, indices, values, n_columns: self.n_columns }
    }

    /// The offsets, columns and values, copied if they were borrowed.
    pub fn into_parts(self) -> (Vec<usize>, Vec<u32>, Vec<T>) {
        (self.indptr.into_owned(), self.indices.into_owned(), self.values.into_owned())
    }

    /// The same rows, copied if they were borrowed.
    pub fn into_owned(self) -> Csr<'static, T> {
        let n_columns = self.n_columns;
        let (indptr, indices, values) = self.into_parts();
        Csr::from_valid(indptr, indices, values, n_columns)
    }

    /// The columns as rows. There must be at most `u32::MAX` rows.
    pub(crate) fn transpose(&self) -> Csr<'static, T> {
        let (mut indices, mut values) = (vec![0; self.values.len()], vec![T::default(); self.values.len()]);
        let entries = (0..self.shape().0).flat_map(|row| {
            let (columns, values) = self.row(row);
            columns.iter().zip(values.iter().map(move |&value| (row as u32, value)))
        });
        let put = |place: usize, entry| (indices[place], values[place]) = entry;
        let indptr = counting_sort(&self.indices, self.n_columns, entries, put);
        Csr::from_valid(indptr, indices, values, self.shape().0)
    }

    pub(crate) fn select(&self, rows: &[usize]) -> Csr<'static, T> {
        let (mut indptr, mut indices, mut values) = (vec![0], Vec::new(), Vec::new());
        for (columns, entries) in rows.iter().map(|&row| self.row(row)) {
            indices.extend_from_slice(columns);
            values.extend_from_slice(entries);
            indptr.push(values.len());
        }
        Csr::from_valid(indptr, indices, values, self.n_columns)
    }

    pub(crate) fn position_of(&self, entry: usize) -> (usize, usize) {
        (self.indptr.partition_point(|&start| start <= entry) - 1, self.indices[entry] as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn malformed_arrays_are_refused() {
        let build = |indptr: &[usize], indices: &[u32]| Csr::new(indptr, indices, &[1.0, 2.0][..], 3).is_ok();
        assert!(build(&[0, 0, 2], &[0, 2]));
        assert!(!build(&[], &[0, 2]) && !build(&[0, 3, 2], &[0, 2]) && !build(&[0, 1], &[0, 2]));
        assert!(!build(&[0, 2], &[2, 0]) && !build(&[0, 2], &[1, 1]) && !build(&[0, 2], &[0, 3]));
    }

    #[test]
    fn transposing_swaps_rows_and_columns() {
        let x = Csr::new(vec![0, 2, 3], vec![0, 2, 2], vec![1.0, 2.0, 3.0], 3).unwrap();
        assert_eq!(x.transpose(), Csr::new(vec![0, 1, 1, 3], vec![0, 0, 1], vec![1.0, 2.0, 3.0], 2).unwrap());
    }
}

//! Sparse rows.

use std::borrow::Cow;
use std::ops::Range;

use super::Real;
use super::groups::counting_sort;
use crate::error::ensure;
use crate::{Context, Error, Result, require_memory};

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
        csr.check_offsets()?;
        let n_rows = csr.shape().0;
        let blocks = (0..n_rows).step_by(256).map(|first| first..n_rows.min(first + 256));
        let mut suspects = blocks.filter(|rows| !csr.are_canonical(rows.clone())).flatten();
        if let Some(row) = suspects.find(|&row| !csr.are_canonical(row..row + 1)) {
            let requirement = format!("strictly ascending in each row and below {n_columns}");
            return Err(Error::invalid("indices", requirement, format_args!("others in row {row}")));
        }
        Ok(csr)
    }

    /// Whether the columns of these rows are in range, and fail to rise only from one row to the next. Rows are too
    /// short to vectorise one at a time.
    fn are_canonical(&self, rows: Range<usize>) -> bool {
        let offsets = &self.indptr[rows.start..=rows.end];
        let columns = &self.indices[offsets[0]..offsets[rows.len()]];
        let (n_falls, largest) = crate::simd::vectorized(
            #[inline(always)]
            || {
                let n_falls: usize = columns.windows(2).map(|pair| usize::from(pair[0] >= pair[1])).sum();
                (n_falls, columns.iter().fold(0, |largest, &column| column.max(largest)))
            },
        );
        let seams = offsets.windows(2).filter(|span| offsets[0] < span[0] && span[0] < span[1]);
        let n_allowed = seams.filter(|span| self.indices[span[0] - 1] >= self.indices[span[0]]).count();
        n_falls == n_allowed && (columns.is_empty() || (largest as usize) < self.n_columns)
    }

    /// Like [`Csr::new`] for rows whose columns are in any order, which it sorts in a copy. None may repeat in a row.
    ///
    /// ```
    /// use hardcase::{Context, data::Csr};
    ///
    /// let x = Csr::sorted(&[0, 2], &[2, 0], &[2.0, 1.0], 3, &Context::default())?;
    /// assert_eq!(x.row(0), (&[0, 2][..], &[1.0, 2.0][..]));
    /// # Ok::<(), hardcase::Error>(())
    /// ```
    pub fn sorted(indptr: &[usize], indices: &[u32], values: &[T], n_columns: usize, ctx: &Context) -> Result<Self> {
        let given = Csr { indptr: indptr.into(), indices: indices.into(), values: values.into(), n_columns };
        given.check_offsets()?;
        require_memory("a sorted copy of X", 12.0 * values.len() as f64)?;
        let (mut columns, mut entries) = (vec![0; values.len()], bytemuck::zeroed_vec(values.len()));
        let (n_rows, mut rest) = (given.shape().0, (&mut columns[..], &mut entries[..]));
        let parts = (0..n_rows).step_by(1024).map(|first| {
            let rows = first..n_rows.min(first + 1024);
            let len = indptr[rows.end] - indptr[first];
            (rows, rest.0.split_off_mut(..len).unwrap_or_default(), rest.1.split_off_mut(..len).unwrap_or_default())
        });
        ctx.for_each_with(parts, Vec::<u64>::new, |keys, (rows, columns, entries)| {
            let mut out = columns.iter_mut().zip(entries);
            for (indices, values) in rows.map(|row| given.row(row)) {
                keys.clear();
                keys.extend(indices.iter().zip(0..).map(|(&column, position)| u64::from(column) << 32 | position));
                keys.sort_unstable();
                for (&key, (column, entry)) in keys.iter().zip(&mut out) {
                    (*column, *entry) = ((key >> 32) as u32, values[key as u32 as usize]);
                }
            }
            Ok(())
        })?;
        Self::new(indptr.to_vec(), columns, entries, n_columns)
    }

    fn check_offsets(&self) -> Result<()> {
        let (stored, indptr) = (self.values.len(), &self.indptr);
        ensure(
            self.indices.len() == stored,
            "indices",
            format_args!("as long as values, {stored}"),
            self.indices.len(),
        )?;
        let spans = indptr.first() == Some(&0) && indptr.last() == Some(&stored) && indptr.is_sorted();
        ensure(spans, "indptr", format_args!("ascending from 0 to {stored}"), "other offsets")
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

    /// The value at one place, by a binary search.
    #[inline]
    pub(crate) fn value(&self, row: usize, column: usize) -> f64 {
        let (columns, values) = self.row(row);
        columns.binary_search(&(column as u32)).map_or(0.0, |entry| values[entry].into())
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
        self.try_transpose(&Context::default()).expect("only an observer cancels")
    }

    /// [`Self::transpose`] for a matrix that may be large.
    pub(crate) fn try_transpose(&self, ctx: &Context) -> Result<Csr<'static, T>> {
        let (mut indices, mut values) = (vec![0; self.values.len()], vec![T::default(); self.values.len()]);
        let entries = ctx.until_cancelled(0..self.shape().0).flat_map(|row| {
            let (columns, values) = self.row(row);
            columns.iter().zip(values.iter().map(move |&value| (row as u32, value)))
        });
        let put = |place: usize, entry| (indices[place], values[place]) = entry;
        let indptr = counting_sort(&self.indices, self.n_columns, entries, put);
        ctx.check().map(|()| Csr::from_valid(indptr, indices, values, self.shape().0))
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

    proptest::proptest! {
        #![proptest_config(crate::seeded_cases(500))]

        #[test]
        fn the_first_malformed_row_is_named(
            n_empty in 250..260_usize,
            rows in proptest::collection::vec(proptest::collection::vec(0..9_u32, 0..3), 0..6),
        ) {
            let mut indptr = vec![0; n_empty + 1];
            rows.iter().for_each(|row| indptr.push(indptr[indptr.len() - 1] + row.len()));
            let indices = rows.concat();
            let built = Csr::new(indptr, &indices[..], vec![1.0; indices.len()], 8);
            match rows.iter().position(|row| !row.is_sorted_by(|a, b| a < b) || row.contains(&8)) {
                None => assert!(built.is_ok()),
                Some(row) => assert!(built.unwrap_err().to_string().ends_with(&format!("row {}", n_empty + row))),
            }
        }
    }

    #[test]
    fn transposing_swaps_rows_and_columns() {
        let x = Csr::new(vec![0, 2, 3], vec![0, 2, 2], vec![1.0, 2.0, 3.0], 3).unwrap();
        assert_eq!(x.transpose(), Csr::new(vec![0, 1, 1, 3], vec![0, 0, 1], vec![1.0, 2.0, 3.0], 2).unwrap());
    }
}

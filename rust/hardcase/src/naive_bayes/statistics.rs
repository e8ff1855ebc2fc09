//! The statistics of rows, worked out for a run of rows that stays in cache.

use std::ops::Range;

use ndarray::ArrayView2;

use crate::data::{Csr, Features, Real, widen, with_rows};
use crate::error::ensure;
use crate::{Error, Result, simd};

/// What is counted of each row. NaN is a missing value, which adds nothing to any statistic but "is missing".
///
/// Where a column has several statistics, the first of every column comes before the second of any.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Statistics<'a> {
    /// Each value.
    Counts,
    /// Whether each value is above the threshold, and whether it is missing.
    Flags {
        /// For sparse rows, at least 0.
        threshold: f64,
    },
    /// Each value's distance from an origin, the square of that, and whether it is missing.
    Moments {
        /// One for each column.
        origin: &'a [f64],
        /// Whether a column's positive values are read as 1, and its others as 0.
        is_flag: &'a [bool],
    },
    /// An indicator for each category of each column. Any value but a code counted from 0 is missing.
    Categories {
        /// The number of categories in each column.
        sizes: &'a [u32],
    },
}

impl Statistics<'_> {
    /// How many there are for each row of `x`. Fails if they do not suit those rows.
    pub(super) fn count_for(self, x: &Features) -> Result<usize> {
        x.check_for_fit()?;
        match self {
            Self::Counts => Ok(x.n_columns()),
            Self::Flags { threshold } => {
                ensure(threshold >= 0.0 || !x.is_sparse(), "binarize", "at least 0 for sparse X", threshold)?;
                Ok(2 * x.n_columns())
            }
            Self::Moments { origin, is_flag } => {
                x.check_width(origin.len()).and(x.check_width(is_flag.len()))?;
                Ok(3 * x.n_columns())
            }
            Self::Categories { sizes } => {
                x.check_width(sizes.len())?;
                ensure(!x.is_sparse(), "X", "dense to hold categories", "sparse rows")?;
                let total = sizes.iter().map(|&size| u64::from(size)).sum::<u64>();
                let is_valid = total <= u32::MAX.into() && !sizes.contains(&0);
                ensure(is_valid, "sizes", "positive, with a sum below 2^32", format_args!("a sum of {total}"))?;
                Ok(total as usize)
            }
        }
    }
}

/// One statistic of each column, for a run of rows.
#[derive(Default)]
pub(super) struct Plane {
    values: Vec<f64>,
    /// If sparse, the place of each value among this plane's statistics.
    slots: Vec<u32>,
    /// If sparse, where each row starts and the last one ends. Otherwise empty.
    offsets: Vec<usize>,
}

impl Plane {
    /// The values, unless the plane is sparse.
    pub(super) fn dense(&self, width: usize) -> Option<ArrayView2<'_, f64>> {
        let shape = (self.values.len() / width, width);
        self.offsets.is_empty().then(|| ArrayView2::from_shape(shape, &self.values).expect("rows are whole"))
    }

    /// The slots and values of each sparse row.
    pub(super) fn sparse_rows(&self) -> impl Iterator<Item = (&[u32], &[f64])> {
        self.offsets.windows(2).map(|ends| (&self.slots[ends[0]..ends[1]], &self.values[ends[0]..ends[1]]))
    }

    /// The slots of all sparse rows in one sequence, without the first few.
    pub(super) fn slots_from(&self, entry: usize) -> std::slice::Iter<'_, u32> {
        self.slots.get(entry..).unwrap_or_default().iter()
    }

    fn clear(&mut self) {
        self.values.clear();
        self.slots.clear();
        self.offsets.clear();
    }

    fn push(&mut self, slot: u32, value: f64) {
        self.slots.push(slot);
        self.values.push(value);
    }

    /// Replaces each value by `change(column, value)`.
    #[inline(always)]
    fn map(&mut self, width: usize, change: impl Fn(usize, f64) -> f64) {
        if self.offsets.is_empty() {
            for row in self.values.chunks_exact_mut(width) {
                row.iter_mut().zip(0..width).for_each(|(value, column)| *value = change(column, *value));
            }
        } else {
            self.values.iter_mut().zip(&self.slots).for_each(|(value, &slot)| *value = change(slot as usize, *value));
        }
    }
}

/// Turns runs of rows into planes.
pub(super) struct Reader<'a> {
    x: &'a Features<'a>,
    statistics: Statistics<'a>,
    /// The columns whose origin is not 0. There a sparse row's zeros count too.
    shifted: Vec<u32>,
    has_flags: bool,
    plane: Plane,
    missing: Plane,
}

impl<'a> Reader<'a> {
    pub(super) fn new(x: &'a Features<'a>, statistics: Statistics<'a>) -> Self {
        let (mut shifted, mut has_flags) = (Vec::new(), false);
        if let Statistics::Moments { origin, is_flag } = statistics {
            shifted.extend((0..).zip(origin).filter(|&(_, &origin)| origin != 0.0).map(|(column, _)| column));
            has_flags = is_flag.contains(&true);
        }
        Self { x, statistics, shifted, has_flags, plane: Plane::default(), missing: Plane::default() }
    }

    /// Calls `visit` with each plane of these rows, and the position of its first statistic among all.
    pub(super) fn read(&mut self, rows: Range<usize>, visit: &mut dyn FnMut(usize, &Plane)) -> Result<()> {
        let width = self.x.n_columns();
        self.plane.clear();
        self.missing.clear();
        simd::vectorized(
            #[inline(always)]
            || self.first_plane(rows),
        )?;
        visit(0, &self.plane);
        let mut next = width;
        if let Statistics::Moments { .. } = self.statistics {
            self.plane.values.iter_mut().for_each(|value| *value *= *value);
            visit(next, &self.plane);
            next += width;
        }
        if !self.missing.values.is_empty() && self.statistics != Statistics::Counts {
            visit(next, &self.missing);
        }
        Ok(())
    }

    #[inline(always)]
    fn first_plane(&mut self, rows: Range<usize>) -> Result<()> {
        let width = self.x.n_columns();
        with_rows!(
            self.x,
            dense => append(&mut self.plane.values, &dense.values()[rows.start * width..rows.end * width]),
            sparse => self.copy_sparse(sparse, rows.clone()),
        );
        if let Statistics::Categories { sizes } = self.statistics {
            self.indicate(sizes);
            return Ok(());
        }
        // Without an early exit, the common case vectorises.
        let is_finite = self.plane.values.iter().fold(true, |all, value| all & value.is_finite());
        if !is_finite {
            self.note_missing(rows.len())?;
        }
        let above = |threshold: f64, value: f64| if value.is_nan() { value } else { f64::from(value > threshold) };
        match self.statistics {
            Statistics::Flags { threshold } => self.plane.values.iter_mut().for_each(|v| *v = above(threshold, *v)),
            Statistics::Moments { origin, is_flag } => {
                let (origin, is_flag) = (&origin[..width], &is_flag[..width]);
                if self.has_flags {
                    self.plane.map(width, |column, value| if is_flag[column] { above(0.0, value) } else { value });
                }
                if !self.shifted.is_empty() {
                    self.plane.map(width, |column, value| value - origin[column]);
                }
            }
            Statistics::Counts | Statistics::Categories { .. } => {}
        }
        if !is_finite {
            self.plane.values.iter_mut().for_each(|value| *value = if value.is_nan() { 0.0 } else { *value });
        }
        Ok(())
    }

    fn copy_sparse<T: Real>(&mut self, x: &Csr<T>, rows: Range<usize>) {
        let plane = &mut self.plane;
        if self.shifted.is_empty() {
            let (start, end) = (x.indptr()[rows.start], x.indptr()[rows.end]);
            plane.offsets.extend(x.indptr()[rows.start..=rows.end].iter().map(|offset| offset - start));
            plane.slots.extend_from_slice(&x.indices()[start..end]);
            return append(&mut plane.values, &x.values()[start..end]);
        }
        plane.offsets.push(0);
        for (columns, values) in rows.map(|row| x.row(row)) {
            plane.slots.extend_from_slice(columns);
            append(&mut plane.values, values);
            let mut stored = columns.iter().peekable();
            for column in &self.shifted {
                while stored.next_if(|&at| at < column).is_some() {}
                if stored.peek() != Some(&column) {
                    plane.push(*column, 0.0);
                }
            }
            plane.offsets.push(plane.values.len());
        }
    }

    /// Turns dense codes into sparse indicators.
    fn indicate(&mut self, sizes: &[u32]) {
        let Plane { values, slots, offsets } = &mut self.plane;
        offsets.extend((0..=values.len()).step_by(sizes.len()));
        slots.resize(values.len(), 0);
        for (values, slots) in values.chunks_exact_mut(sizes.len()).zip(slots.chunks_exact_mut(sizes.len())) {
            let mut first = 0;
            for ((value, slot), &size) in values.iter_mut().zip(slots).zip(sizes) {
                let code = (*value as u32).min(size - 1);
                (*slot, *value) = (first + code, f64::from(f64::from(code) == *value));
                first += size;
            }
        }
    }

    fn note_missing(&mut self, n_rows: usize) -> Result<()> {
        let (plane, width) = (&self.plane, self.x.n_columns());
        if let Some(value) = plane.values.iter().find(|value| value.is_infinite()) {
            return Err(Error::invalid("X", "finite or missing", value));
        }
        self.missing.offsets.push(0);
        for row in 0..n_rows {
            let entries = plane.offsets.get(row..row + 2).map_or(row * width..(row + 1) * width, |at| at[0]..at[1]);
            for entry in entries.filter(|&entry| plane.values[entry].is_nan()) {
                self.missing.push(plane.slots.get(entry).map_or_else(|| (entry - row * width) as u32, |&at| at), 1.0);
            }
            self.missing.offsets.push(self.missing.values.len());
        }
        Ok(())
    }
}

#[inline(always)]
fn append<T: Real>(to: &mut Vec<f64>, values: &[T]) {
    to.extend(values.iter().copied().map(widen));
}

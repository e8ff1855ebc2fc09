//! Rows with categories, missing values or unlike units, as points that the Euclidean search can take.

use super::Table;
use crate::data::{Csr, Dense, Features, with_rows};
use crate::{Context, Result, require_memory};

/// Indicators are stored densely while that takes at most this many values for each column of the table.
const DENSE_GROWTH: usize = 8;

/// Where one column of the table goes.
#[derive(Clone, Copy, Debug)]
enum Axis {
    /// To `(value - origin) / unit`, with `mean` for a missing value.
    Number { at: usize, mean: f64, origin: f64, unit: f64 },
    /// To one indicator for each category.
    Indicators { first: usize },
}

#[derive(Clone, Debug)]
pub(super) struct Space {
    axes: Vec<Axis>,
    width: usize,
}

impl Space {
    pub fn new(table: &Table) -> Self {
        let (mut categorical, mut width) = (table.categorical.iter().peekable(), 0);
        let axis = |(column, (mean, deviation)): (usize, (f64, f64))| {
            let at = width;
            if let Some(&(_, count)) = categorical.next_if(|entry| entry.0 == column) {
                width += count as usize;
                return Axis::Indicators { first: at };
            }
            width += 1;
            let is_scaled = table.is_standardized && deviation > 0.0;
            // Beside indicators the points may be stored sparsely, where the search cannot centre them itself.
            let origin = if is_scaled && !table.x.is_sparse() { mean } else { 0.0 };
            Axis::Number { at, mean, origin, unit: if is_scaled { deviation } else { 1.0 } }
        };
        Self { axes: moments(&table.x).into_iter().enumerate().map(axis).collect(), width }
    }

    /// The points of `rows`. Their size does not grow with the number of categories.
    pub fn embed(&self, table: &Table, rows: &[u32], ctx: &Context) -> Result<Features<'static>> {
        let x = &table.x;
        if x.is_sparse() || self.width > DENSE_GROWTH * self.axes.len() {
            let stored = with_rows!(x, all => all.values().len() as f64);
            require_memory("the points to search among", 12.0 * stored * rows.len() as f64 / x.n_rows() as f64)?;
            let (mut indptr, mut indices, mut values) = (vec![0], Vec::new(), Vec::new());
            for block in rows.chunks(1024) {
                ctx.check()?;
                for &row in block {
                    self.visit(x, row, |at, value| {
                        indices.push(at as u32);
                        values.push(value);
                    });
                    indptr.push(values.len());
                }
            }
            return Ok(Csr::from_valid(indptr, indices, values, self.width).into());
        }
        require_memory("the points to search among", 8.0 * rows.len() as f64 * self.width as f64)?;
        let mut values = vec![0.0; rows.len() * self.width];
        ctx.for_each(rows.chunks(4096).zip(values.chunks_mut(4096 * self.width)), |(rows, points)| {
            for (&row, point) in rows.iter().zip(points.chunks_exact_mut(self.width)) {
                self.visit(x, row, |at, value| point[at] = value);
            }
            Ok(())
        })?;
        Ok(Dense::new(values, rows.len(), self.width)?.into())
    }

    fn visit(&self, x: &Features, row: u32, mut put: impl FnMut(usize, f64)) {
        x.row(row as usize).for_each(|column, value| match self.axes[column] {
            Axis::Number { at, mean, origin, unit } => {
                put(at, if value.is_nan() { mean } else { value } / unit - origin / unit);
            }
            Axis::Indicators { .. } if value.is_nan() => (),
            Axis::Indicators { first } => put(first + value as usize, 1.0),
        });
    }
}

/// The mean and standard deviation of each column's known values, counting the zeros that sparse rows leave out.
fn moments(x: &Features) -> Vec<(f64, f64)> {
    fn each_value(x: &Features, mut visit: impl FnMut(usize, f64)) {
        (0..x.n_rows()).for_each(|row| x.row(row).for_each(&mut visit));
    }
    /// Sums are taken in units of the largest magnitude, so that they cannot overflow.
    #[derive(Clone, Default)]
    struct Sums {
        largest: f64,
        known: f64,
        zeros: f64,
        mean: f64,
        squares: f64,
    }
    let n_rows = x.n_rows() as f64;
    let mut sums =
        vec![Sums { largest: f64::MIN_POSITIVE, known: n_rows, zeros: n_rows, ..Sums::default() }; x.n_columns()];
    each_value(x, |column, value| {
        let sums = &mut sums[column];
        sums.largest = sums.largest.max(value.abs());
        sums.known -= f64::from(value.is_nan());
        sums.zeros -= 1.0;
    });
    each_value(x, |column, value| {
        let sums = &mut sums[column];
        sums.mean += if value.is_nan() { 0.0 } else { value / sums.largest };
    });
    sums.iter_mut().for_each(|sums| sums.mean /= sums.known.max(1.0));
    each_value(x, |column, value| {
        let sums = &mut sums[column];
        sums.squares += if value.is_nan() { 0.0 } else { (value / sums.largest - sums.mean).powi(2) };
    });
    let finish = |Sums { largest, known, zeros, mean, squares }| {
        (mean * largest, ((squares + zeros * mean * mean) / known.max(1.0)).sqrt() * largest)
    };
    sums.into_iter().map(finish).collect()
}

//! The rows that a sampler reads, and neighbours among any selection of them.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ndarray::Array2;

use super::space::Space;
use crate::data::{Features, Real, check_classes, widen, with_rows};
use crate::error::ensure;
use crate::neighbors::{Index, IndexParams};
use crate::{Context, Error, Result};

/// Rows and their classes. NaN is a missing value, and a row without a class is left as it is by every sampler.
///
/// Distances are Euclidean. A missing number stands at its column's mean. Two different categories add 2 to the squared
/// distance, as two unrelated standardised numbers do on average, and a missing one adds 1 beside any category.
///
/// ```
/// use hardcase::{Context, ndarray::array, sampling::Table};
///
/// // The second column holds the codes of three categories.
/// let x = array![[0.5, 2.0], [f64::NAN, 0.0], [9.0, 1.0]];
/// let table = Table::new(&x, &[Some(0), Some(1), None], &Context::default())?.categories(&[0, 3])?.standardized();
/// assert_eq!(table.class_sizes(), [1, 1]);
/// # Ok::<(), hardcase::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Table<'a> {
    pub(super) x: Features<'a>,
    /// The class of each row; `u32::MAX` where it has none.
    pub(super) y: Vec<u32>,
    /// The rows of each class, ascending.
    pub(super) members: Vec<Vec<u32>>,
    /// The position and the number of categories of each categorical column.
    pub(super) categorical: Vec<(usize, u32)>,
    pub(super) is_standardized: bool,
    has_missing: bool,
    space: OnceLock<Space>,
}

impl<'a> Table<'a> {
    /// Numeric rows, and their classes as `u32` or `Option<u32>`.
    ///
    /// # Errors
    /// Fails if `x` is empty or holds an infinity, or `y` has another length or no class.
    pub fn new<C: Copy + Into<Option<u32>>>(x: impl Into<Features<'a>>, y: &[C], ctx: &Context) -> Result<Self> {
        let x = x.into();
        x.check_for_fit()?;
        let mut members = vec![Vec::new(); check_classes(y, x.n_rows())?];
        let y: Vec<u32> = y.iter().map(|&class| class.into().unwrap_or(u32::MAX)).collect();
        for (&class, row) in y.iter().zip(0..).filter(|&(&class, _)| class != u32::MAX) {
            members[class as usize].push(row);
        }
        let has_missing = with_rows!(&x, rows => find_missing(rows.values(), |entry| rows.position_of(entry), ctx))?;
        Ok(Self { x, y, members, categorical: Vec::new(), is_standardized: false, has_missing, space: OnceLock::new() })
    }

    /// Gives each column its number of categories, or 0 if it is numeric. Categories are whole numbers from zero.
    ///
    /// # Errors
    /// Fails on any other value in a categorical column, and if sparse rows have one.
    pub fn categories(self, counts: &[u32]) -> Result<Self> {
        let width = self.x.n_columns();
        ensure(counts.len() == width, "categories", format_args!("a count for each of {width} columns"), counts.len())?;
        let categorical: Vec<_> = counts.iter().copied().enumerate().filter(|&(_, count)| count > 0).collect();
        let total: u64 = counts.iter().map(|&count| u64::from(count.max(1))).sum();
        ensure(total <= i32::MAX as u64, "categories", "fewer than 2^31 in all", total)?;
        ensure(categorical.is_empty() || !self.x.is_sparse(), "X", "dense to have categories", "sparse rows")?;
        for row in 0..if categorical.is_empty() { 0 } else { self.x.n_rows() } {
            for &(column, count) in &categorical {
                let code = self.x.value(row, column);
                if !(code.is_nan() || (f64::from(code as u32) == code && (code as u32) < count)) {
                    let requirement = format!("a whole number below {count} in categorical column {column}");
                    return Err(Error::invalid("X", requirement, format_args!("{code} at row {row}")));
                }
            }
        }
        Ok(Self { categorical, space: OnceLock::new(), ..self })
    }

    /// Measures each numeric column in its standard deviations, instead of in its own units.
    pub fn standardized(self) -> Self {
        Self { is_standardized: true, space: OnceLock::new(), ..self }
    }

    /// The rows.
    pub fn rows(&self) -> &Features<'a> {
        &self.x
    }

    /// The number of rows of each class.
    pub fn class_sizes(&self) -> Vec<usize> {
        self.members.iter().map(Vec::len).collect()
    }

    pub(super) fn largest_class(&self) -> usize {
        (0..self.members.len()).max_by_key(|&class| self.members[class].len()).unwrap_or(0)
    }

    /// The rows of the classes that `keeps` accepts, ascending.
    pub(super) fn rows_where(&self, keeps: impl Fn(usize) -> bool) -> Vec<u32> {
        let is_kept = |&row: &u32| self.y[row as usize] != u32::MAX && keeps(self.y[row as usize] as usize);
        (0..self.y.len() as u32).filter(is_kept).collect()
    }

    /// Ascending `rows` as points whose Euclidean distances are those of the table.
    fn points(&self, rows: &[u32], ctx: &Context) -> Result<Features<'_>> {
        if self.has_missing || self.is_standardized || !self.categorical.is_empty() {
            return self.space.get_or_init(|| Space::new(self)).embed(self, rows, ctx);
        }
        if rows.len() == self.y.len() {
            return Ok(self.x.view());
        }
        Ok(self.x.select(&rows.iter().map(|&row| row as usize).collect::<Vec<_>>()))
    }

    /// Prepares to search among `rows`, which are ascending.
    pub(super) fn pool<'t>(&'t self, rows: &'t [u32], ctx: &Context) -> Result<Pool<'t>> {
        Ok(Pool { table: self, rows, index: IndexParams::default().fit(self.points(rows, ctx)?, ctx)? })
    }
}

/// Whether any value is NaN. Fails on the first infinity.
fn find_missing<T: Real>(values: &[T], place: impl Fn(usize) -> (usize, usize) + Sync, ctx: &Context) -> Result<bool> {
    const CHUNK: usize = 1 << 20;
    let has_missing = AtomicBool::new(false);
    ctx.for_each(values.chunks(CHUNK).enumerate(), |(chunk, values)| {
        if crate::simd::vectorized(
            #[inline(always)]
            || values.iter().fold(true, |all, &value| all & widen(value).is_finite()),
        ) {
            return Ok(());
        }
        has_missing.store(true, Relaxed);
        let Some(entry) = values.iter().position(|&value| widen(value).is_infinite()) else { return Ok(()) };
        let (row, column) = place(chunk * CHUNK + entry);
        Err(Error::invalid("X", "finite or NaN", format_args!("{:?} at row {row}, column {column}", values[entry])))
    })?;
    Ok(has_missing.into_inner())
}

/// Some rows of a table, indexed. All positions that go in and out are those of the table.
pub(super) struct Pool<'t> {
    table: &'t Table<'t>,
    rows: &'t [u32],
    index: Index<'t>,
}

impl Pool<'_> {
    /// The `k` nearest rows of the pool to each of the ascending `seekers`, which need not be in it.
    pub fn nearest(&self, seekers: &[u32], k: usize, ctx: &Context) -> Result<Array2<u32>> {
        if seekers.is_empty() {
            return Ok(Array2::zeros((0, k)));
        }
        let found = self.index.query(self.table.points(seekers, ctx)?, k, ctx)?;
        Ok(found.indices.mapv_into(|slot| self.rows[slot as usize]))
    }

    /// The `k` nearest other rows to each of the ascending `seekers`. The pool has more than `k` rows.
    pub fn nearest_others(&self, seekers: &[u32], k: usize, ctx: &Context) -> Result<Array2<u32>> {
        let mut others = Array2::zeros((seekers.len(), k));
        // The whole graph meets each pair once, so it costs as much as querying half of the rows.
        if 2 * seekers.len() > self.rows.len()
            && let Some(slots) = self.slots(seekers)
        {
            let graph = self.index.graph(k, ctx)?.indices;
            for (slot, mut out) in slots.into_iter().zip(others.outer_iter_mut()) {
                out.zip_mut_with(&graph.row(slot), |out, &slot| *out = self.rows[slot as usize]);
            }
        } else {
            let found = self.nearest(seekers, k + 1, ctx)?;
            for ((seeker, list), out) in seekers.iter().zip(found.outer_iter()).zip(others.outer_iter_mut()) {
                out.into_iter().zip(list.iter().filter(|&row| row != seeker)).for_each(|(out, &row)| *out = row);
            }
        }
        Ok(others)
    }

    /// Where the ascending `rows` are in the pool, if all are.
    fn slots(&self, rows: &[u32]) -> Option<Vec<usize>> {
        let mut own = self.rows.iter().enumerate();
        rows.iter().map(|row| own.find(|each| each.1 == row).map(|each| each.0)).collect()
    }
}

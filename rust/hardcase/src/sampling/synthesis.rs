//! Writing synthetic rows straight into the one array that holds the result.

use ndarray::ArrayView1;

use super::Table;
use crate::data::{Csr, Dense, Features, Real, widen, with_rows};
use crate::error::ensure;
use crate::{Context, Error, Result, Stream};

/// The values that one thread writes at a time. It spans a huge page, so that threads seldom wait to map the same one.
const BLOCK: usize = 1 << 19;

/// How one class grew.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Growth {
    /// The class.
    pub class: u32,
    /// Among how many neighbours second parents were drawn. At 0, the class has one row, which is repeated.
    pub n_neighbors: usize,
    /// The rows that the [`Focus`](super::Focus) chose. If there are none, all rows were used evenly.
    pub focused: Vec<u32>,
}

/// The recipe for new rows, from [`SmoteParams::plan`](super::SmoteParams::plan).
///
/// A number lies between those of the two parents. A category is the most common among the first parent's neighbours
/// of its own class; of equals, its own, or else the nearest's. A value is missing only where the first parent's is.
///
/// ```
/// use hardcase::sampling::{SmoteParams, Table};
/// use hardcase::{Context, ndarray::array};
///
/// let (x, ctx) = (array![[10.0], [20.0], [99.0]], Context::default());
/// let table = Table::new(&x, &[0, 0, 1], &ctx)?;
/// let synthesis = SmoteParams::default().plan(&table, &[2, 0], &ctx)?;
/// assert_eq!(synthesis.parents(), [[0, 1], [1, 0]]);
/// assert_eq!(synthesis.growth()[0].n_neighbors, 1);
///
/// let mut out = [0.0_f64; 5];
/// synthesis.write(&mut out, &ctx)?;
/// assert!(out[..3] == [10.0, 20.0, 99.0] && out[3..].iter().all(|value| (10.0..=20.0).contains(value)));
/// # Ok::<(), hardcase::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Synthesis<'t> {
    table: &'t Table<'t>,
    parents: Vec<[u32; 2]>,
    /// How far each new row is from its first parent to its second.
    steps: Vec<f32>,
    /// For each new row and categorical column, the row whose category it takes.
    donors: Vec<u32>,
    pub(super) growth: Vec<Growth>,
}

impl<'t> Synthesis<'t> {
    pub(super) fn with_capacity(table: &'t Table<'t>, n_new: usize) -> Self {
        let (parents, steps) = (Vec::with_capacity(n_new), Vec::with_capacity(n_new));
        Self { table, parents, steps, donors: Vec::with_capacity(n_new * table.categorical.len()), growth: Vec::new() }
    }

    /// Adds `count` rows between `base` and its `neighbors`.
    pub(super) fn add_family(&mut self, base: u32, neighbors: ArrayView1<u32>, count: usize, stream: &mut Stream) {
        let table = self.table;
        let is_kin = |row: u32| table.y[row as usize] == table.y[base as usize];
        for _ in 0..count {
            let other = neighbors[stream.below(neighbors.len())];
            self.parents.push([base, other]);
            self.steps.push(stream.below(1 << 24) as f32 / (1 << 24) as f32 * if is_kin(other) { 1.0 } else { 0.5 });
        }
        if !table.categorical.is_empty() {
            let kin: Vec<u32> = neighbors.iter().copied().filter(|&row| is_kin(row)).collect();
            let donors: Vec<u32> =
                table.categorical.iter().map(|&(column, _)| vote(table, column, base, &kin)).collect();
            (0..count).for_each(|_| self.donors.extend(&donors));
        }
    }

    /// The two parents of each new row, as positions in the table. A new row has the class of its first.
    pub fn parents(&self) -> &[[u32; 2]] {
        &self.parents
    }

    /// A report on each class that grew.
    pub fn growth(&self) -> &[Growth] {
        &self.growth
    }

    /// The table's rows followed by the new ones, stored as the table's are.
    pub fn rows(&self, ctx: &Context) -> Result<Features<'static>> {
        with_rows!(
            &self.table.x,
            rows => self.dense(rows, ctx).map(Features::from),
            rows => self.sparse(rows, ctx).map(Features::from),
        )
    }

    /// Writes [`Self::rows`] of a dense table into memory that the caller owns, row after row.
    ///
    /// # Errors
    /// Fails if the table is sparse or of another type than `out`, or `out` has the wrong length.
    pub fn write<T: Real>(&self, out: &mut [T], ctx: &Context) -> Result<()> {
        match &self.table.x {
            Features::Dense32(rows) if size_of::<T>() == 4 => self.fill(rows, bytemuck::cast_slice_mut(out), ctx),
            Features::Dense64(rows) if size_of::<T>() == 8 => self.fill(rows, bytemuck::cast_slice_mut(out), ctx),
            _ => Err(Error::invalid("out", "of the type of a dense table's values", std::any::type_name::<T>())),
        }
    }

    fn dense<T: Real>(&self, x: &Dense<T>, ctx: &Context) -> Result<Dense<'static, T>> {
        let (n_rows, width) = (x.shape().0 + self.parents.len(), x.shape().1);
        let mut values = vec![T::default(); n_rows * width];
        self.fill(x, &mut values, ctx)?;
        Dense::new(values, n_rows, width)
    }

    fn fill<T: Real>(&self, x: &Dense<T>, out: &mut [T], ctx: &Context) -> Result<()> {
        let (n_old, width) = x.shape();
        let (n_rows, block) = (n_old + self.parents.len(), BLOCK.div_ceil(width));
        ensure(out.len() == n_rows * width, "out", format_args!("{n_rows} x {width} long"), out.len())?;
        let categorical = &self.table.categorical;
        ctx.begin("rows", n_rows);
        ctx.for_each(out.chunks_mut(block * width).enumerate(), |(position, out)| {
            ctx.advance(out.len() / width);
            let old = &x.values()[(position * block).min(n_old) * width..((position + 1) * block).min(n_old) * width];
            let (copies, made) = out.split_at_mut(old.len());
            copies.copy_from_slice(old);
            let first = (position * block).saturating_sub(n_old);
            blend_rows(x, &self.parents[first..], &self.steps[first..], made);
            for (out, new) in made.chunks_exact_mut(width).zip(first..).take_while(|_| !categorical.is_empty()) {
                for (&(column, _), &donor) in categorical.iter().zip(&self.donors[new * categorical.len()..]) {
                    out[column] = x.row(donor as usize)[column];
                }
            }
            Ok(())
        })
    }

    fn sparse<T: Real>(&self, x: &Csr<T>, ctx: &Context) -> Result<Csr<'static, T>> {
        const ROWS: usize = 1024;
        let (n_old, n_stored) = (x.shape().0, x.values().len());
        let mut indptr = [x.indptr(), &vec![0; self.parents.len()]].concat();
        ctx.for_each(self.parents.chunks(ROWS).zip(indptr[n_old + 1..].chunks_mut(ROWS)), |(parents, lengths)| {
            parents.iter().zip(lengths).for_each(|(&pair, length)| *length = merge(x, pair, |_, _, _, _| ()));
            Ok(())
        })?;
        (n_old + 1..indptr.len()).for_each(|row| indptr[row] += indptr[row - 1]);

        let total = indptr[indptr.len() - 1];
        let (mut indices, mut values) = (vec![0; total], vec![T::default(); total]);
        indices[..n_stored].copy_from_slice(x.indices());
        values[..n_stored].copy_from_slice(x.values());
        let (mut later_indices, mut later_values) = (&mut indices[n_stored..], &mut values[n_stored..]);
        let offsets = &indptr[n_old..];
        let blocks = (0..self.parents.len()).step_by(ROWS).map(|first| {
            let rows = first..self.parents.len().min(first + ROWS);
            let len = offsets[rows.end] - offsets[first];
            (rows, later_indices.split_off_mut(..len).zip(later_values.split_off_mut(..len)))
        });
        ctx.begin("rows", self.parents.len());
        ctx.for_each(blocks, |(rows, entries)| {
            let ((indices, values), mut start) = (entries.expect("the lengths add up to the total"), 0);
            ctx.advance(rows.len());
            for new in rows {
                let step = self.steps[new];
                let put = |at, column, a, b| (indices[start + at], values[start + at]) = (column, blend(a, b, step));
                start += merge(x, self.parents[new], put);
            }
            Ok(())
        })?;
        Ok(Csr::from_valid(indptr, indices, values, x.shape().1))
    }
}

/// The row whose category in `column` a child of `base` takes.
fn vote(table: &Table, column: usize, base: u32, voters: &[u32]) -> u32 {
    let own = table.x.value(base as usize, column);
    let mut ballots: Vec<(f64, usize)> =
        voters.iter().map(|&row| table.x.value(row as usize, column)).zip(0..).collect();
    ballots.retain(|ballot| !ballot.0.is_nan() && !own.is_nan());
    ballots.sort_by(|a, b| a.0.total_cmp(&b.0));
    let parties = ballots.chunk_by(|a, b| a.0 == b.0);
    let winner = parties.max_by_key(|party| (party.len(), party[0].0 == own, std::cmp::Reverse(party[0].1)));
    winner.map_or(base, |party| voters[party[0].1])
}

fn blend_rows<T: Real>(x: &Dense<T>, parents: &[[u32; 2]], steps: &[f32], out: &mut [T]) {
    crate::simd::vectorized(
        #[inline(always)]
        || {
            for ((out, &[base, other]), &step) in out.chunks_exact_mut(x.shape().1).zip(parents).zip(steps) {
                for ((out, &a), &b) in out.iter_mut().zip(x.row(base as usize)).zip(x.row(other as usize)) {
                    *out = blend(a, b, step);
                }
            }
        },
    );
}

/// The value at `step` of the way from `a` to `b`, or `a` if either is missing.
#[inline(always)]
fn blend<T: Real>(a: T, b: T, step: f32) -> T {
    let (a, b, step) = (widen(a), widen(b), f64::from(step));
    // Halves cannot overflow, and equal parents give exactly their value.
    let half_way = step * (0.5 * b - 0.5 * a);
    let value = if half_way.is_nan() { a } else { a + half_way + half_way };
    if size_of::<T>() == 4 { bytemuck::cast(value as f32) } else { bytemuck::cast(value) }
}

/// Visits each column that either row stores, with its place in the union and both values. Returns their number.
#[inline(always)]
fn merge<T: Real>(x: &Csr<T>, rows: [u32; 2], mut visit: impl FnMut(usize, u32, T, T)) -> usize {
    let [(a_columns, a), (b_columns, b)] = rows.map(|row| x.row(row as usize));
    let (mut i, mut j, mut len, zero) = (0, 0, 0, T::default());
    while i < a.len() && j < b.len() {
        let (has_a, has_b) = (a_columns[i] <= b_columns[j], b_columns[j] <= a_columns[i]);
        visit(len, a_columns[i].min(b_columns[j]), [zero, a[i]][usize::from(has_a)], [zero, b[j]][usize::from(has_b)]);
        (i, j, len) = (i + usize::from(has_a), j + usize::from(has_b), len + 1);
    }
    (i..a.len()).zip(len..).for_each(|(i, at)| visit(at, a_columns[i], a[i], zero));
    (j..b.len()).zip(len..).for_each(|(j, at)| visit(at, b_columns[j], zero, b[j]));
    len + (a.len() - i) + (b.len() - j)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_cases(2000))]

        #[test]
        fn a_blend_of_any_finite_numbers_lies_between_them(a: f64, b: f64, step in 0.0..1.0_f32) {
            prop_assert!((a.min(b)..=a.max(b)).contains(&blend(a, b, step)));
            prop_assert_eq!(blend(a, a, step), a);
            prop_assert_eq!(blend(a, f64::NAN, step), a);
            prop_assert!(blend(f64::NAN, b, step).is_nan());
            prop_assert!(blend(f64::MIN, f64::MAX, step).is_finite());
        }
    }
}

//! Columns sorted once and cut into buckets, so that any set of rows can be counted without sorting again.

use std::ops::Range;

use super::cases::Cases;
use crate::simd::prefetch;
use crate::{Context, Result};

/// Neighbouring values of one column. Zero, NaN and each category have a bucket to themselves.
pub(super) struct Bucket {
    pub least: f64,
    pub greatest: f64,
    pub n_values: u32,
    /// Its stretch of the column's entries, which is empty for zero.
    entries: Range<u32>,
}

pub(super) struct Column {
    pub index: u32,
    pub is_categorical: bool,
    /// Ascending, with NaN last.
    pub buckets: Vec<Bucket>,
    /// How many of them are not that of NaN.
    pub n_known: usize,
    /// The position of the bucket of zero, if any row has that value.
    pub zero: Option<usize>,
    /// How many buckets the columns before it have.
    first: usize,
    /// The other values, in the same order, and the row of each.
    values: Vec<f64>,
    rows: Vec<u32>,
}

impl Column {
    fn new(cases: &Cases, index: usize) -> Result<Self> {
        let (values, rows): (Vec<f64>, Vec<u32>) = cases.sorted(index)?.into_iter().unzip();
        let is_categorical = cases.is_categorical(index);
        // This balances the time to pass over all buckets against the time to open a few.
        let size = if is_categorical { 1 } else { (values.len().isqrt() as u32).max(4) };
        let (mut buckets, mut end) = (Vec::<Bucket>::new(), 0);
        for equals in values.chunk_by(|a, b| a.to_bits() == b.to_bits()) {
            let (value, start) = (equals[0], end);
            end += equals.len() as u32;
            match buckets.last_mut() {
                Some(last) if end - last.entries.start <= size && last.greatest.signum() == value.signum() => {
                    (last.greatest, last.n_values, last.entries.end) = (value, last.n_values + 1, end);
                }
                _ => buckets.push(Bucket { least: value, greatest: value, n_values: 1, entries: start..end }),
            }
        }
        let zero = (values.len() < cases.rows.len()).then(|| buckets.partition_point(|bucket| bucket.least < 0.0));
        if let Some(zero) = zero {
            buckets.insert(zero, Bucket { least: 0.0, greatest: 0.0, n_values: 1, entries: 0..0 });
        }
        let n_known = buckets.partition_point(|bucket| !bucket.least.is_nan());
        Ok(Self { index: index as u32, is_categorical, buckets, n_known, zero, first: 0, values, rows })
    }

    /// Where its buckets are among those of all columns.
    pub fn span(&self) -> Range<usize> {
        self.first..self.first + self.buckets.len()
    }

    pub fn n_entries(&self) -> usize {
        self.rows.len()
    }

    /// The values in one of its buckets, ascending, with their rows.
    pub fn entries(&self, bucket: &Bucket) -> impl Iterator<Item = (f64, u32)> {
        let span = bucket.entries.start as usize..bucket.entries.end as usize;
        self.values[span.clone()].iter().copied().zip(self.rows[span].iter().copied())
    }
}

pub(super) struct Buckets {
    /// Those that are not all zero.
    pub columns: Vec<Column>,
    /// Row by row, the bucket of each nonzero value.
    by_row: Vec<u32>,
    /// Where each row starts in that, and the last one ends.
    starts: Vec<usize>,
}

impl Buckets {
    pub fn new(cases: &Cases, ctx: &Context) -> Result<Self> {
        let blocks =
            ctx.map(cases.blocks(), |block| block.map(|index| Column::new(cases, index)).collect::<Result<Vec<_>>>())?;
        let mut columns: Vec<Column> = blocks.into_iter().flatten().filter(|column| column.n_entries() > 0).collect();
        let (mut starts, mut count) = (vec![0; cases.y.len() + 2], 0);
        for column in &mut columns {
            ctx.check()?;
            (column.first, count) = (count, count + column.buckets.len());
            column.rows.iter().for_each(|&row| starts[row as usize + 2] += 1);
        }
        (2..starts.len()).for_each(|row| starts[row] += starts[row - 1]);
        let mut by_row = vec![0; starts.pop().unwrap_or(0)];
        for column in &columns {
            let ids = column
                .buckets
                .iter()
                .zip(column.span())
                .flat_map(|(bucket, id)| bucket.entries.clone().map(move |_| id));
            for (id, &row) in ctx.until_cancelled(ids.zip(&column.rows)) {
                // Each cursor starts at its row's offset and ends at the next one's.
                let cursor = &mut starts[row as usize + 1];
                (by_row[*cursor], *cursor) = (id as u32, *cursor + 1);
            }
            ctx.check()?;
        }
        Ok(Self { columns, by_row, starts })
    }

    pub fn len(&self) -> usize {
        self.columns.last().map_or(0, |column| column.span().end)
    }

    /// About how many nonzero values this many rows have.
    pub fn n_values(&self, n_rows: usize) -> usize {
        n_rows * self.by_row.len().div_ceil(self.starts.len())
    }

    /// Adds to each bucket but those of zero what `weigh` gives for each of its `rows`: a side and a weight.
    ///
    /// The weights must sum exactly, or the result would depend on the number of threads.
    pub fn count(
        &self,
        rows: &[u32],
        weigh: impl Fn(usize) -> (usize, f64) + Sync,
        sums: &mut [[f64; 2]],
        ctx: &Context,
    ) -> Result<()> {
        let add = |rows: &[u32], sums: &mut [[f64; 2]]| {
            for (at, row) in ctx.until_cancelled(rows.iter().map(|&row| row as usize).enumerate()) {
                if let Some(&coming) = rows.get(at + 8) {
                    let span = self.starts[coming as usize]..self.starts[coming as usize + 1];
                    (span.start..span.end + 15).step_by(16).take(4).for_each(|entry| prefetch(&self.by_row, entry));
                }
                let (side, weight) = weigh(row);
                for &bucket in &self.by_row[self.starts[row]..self.starts[row + 1]] {
                    sums[bucket as usize][side & 1] += weight;
                }
            }
            ctx.check()
        };
        // Each thread has sums of its own to clear and to merge.
        let n_parts = (self.n_values(rows.len()) / (32_768 + 4 * sums.len())).min(ctx.threads());
        if n_parts <= 1 {
            return add(rows, sums);
        }
        let parts = ctx.map(rows.chunks(rows.len().div_ceil(n_parts)), |rows| {
            let mut own = vec![[0.0; 2]; self.len()];
            add(rows, &mut own).map(|()| own)
        })?;
        for part in parts {
            sums.as_flattened_mut().iter_mut().zip(part.as_flattened()).for_each(|(sum, own)| *sum += own);
        }
        Ok(())
    }
}

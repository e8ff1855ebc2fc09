//! The keys of sparse rows, and their transpose over the rows of one node.

use super::codes::{Coder, Column};
use crate::data::{Csr, Features, Real, with_rows};
use crate::{Context, Result};

/// The key of every stored entry, in the order of the rows, and the key of zero in every column.
pub(super) struct SparseCodes {
    keys: Vec<u32>,
    pub zeros: Vec<u32>,
}

impl SparseCodes {
    pub fn new<T: Real>(x: &Csr<'_, T>, categories: &[u32], ctx: &Context) -> Result<(Vec<Column>, Self)> {
        const STRIP: usize = 256;
        let by_column = x.try_transpose(ctx)?;
        let width = x.shape().1;
        let strips = ctx.map((0..width).step_by(STRIP), |first| {
            let (mut coder, mut values, mut kinds, mut keys) = (Coder::default(), Vec::new(), Vec::new(), Vec::new());
            for column in first..width.min(first + STRIP) {
                values.clear();
                values.push(T::default());
                values.extend_from_slice(by_column.row(column).1);
                kinds.push((coder.code(&values, column, categories)?.0, coder.codes[0]));
                keys.extend_from_slice(&coder.codes[1..]);
            }
            ctx.advance(kinds.len());
            Ok((kinds, keys))
        })?;
        let (kinds, zeros) = strips.iter().flat_map(|strip| strip.0.iter().copied()).unzip();
        let (mut cursors, mut keys) = (x.indptr().to_vec(), vec![0; x.values().len()]);
        for (&row, &key) in by_column.indices().iter().zip(strips.iter().flat_map(|strip| &strip.1)) {
            keys[cursors[row as usize]] = key;
            cursors[row as usize] += 1;
        }
        ctx.check().map(|()| (kinds, Self { keys, zeros }))
    }
}

/// The stored entries of some rows, column by column. A node shares its parent's until it is much the smaller.
pub(super) struct Transposed {
    n_rows: usize,
    /// For each 64 columns, which of them have entries, and how many before them do.
    present: Vec<(u64, usize)>,
    starts: Vec<usize>,
    /// Rows with their keys, in the order that the rows were given in.
    entries: Vec<(u32, u32)>,
}

impl Transposed {
    pub fn new(x: &Features<'_>, codes: &SparseCodes, rows: &[u32], ctx: &Context) -> Result<Self> {
        let (indptr, indices) = with_rows!(x, _ => (&[][..], &[][..]), x => (x.indptr(), x.indices()));
        let span = |row: u32| indptr[row as usize]..indptr[row as usize + 1];
        let columns = || rows.iter().flat_map(|&row| &indices[span(row)]);
        let mut present = vec![(0_u64, 0); x.n_columns().div_ceil(64)];
        columns().for_each(|&column| present[column as usize / 64].0 |= 1 << (column % 64));
        let mut count = 0;
        for (bits, before) in &mut present {
            *before = count;
            count += bits.count_ones() as usize;
        }
        let slots: Vec<u32> = columns().map(|&column| slot(&present, column) as u32).collect();
        let mut starts = vec![0; count + 2];
        slots.iter().for_each(|&slot| starts[slot as usize + 2] += 1);
        (2..starts.len()).for_each(|slot| starts[slot] += starts[slot - 1]);
        let (mut entries, mut slots) = (vec![(0, 0); slots.len()], slots.into_iter());
        for &row in ctx.until_cancelled(rows) {
            for (&key, slot) in codes.keys[span(row)].iter().zip(&mut slots) {
                let cursor = &mut starts[slot as usize + 1];
                entries[*cursor] = (row, key);
                *cursor += 1;
            }
        }
        ctx.check().map(|()| Self { n_rows: rows.len(), present, starts, entries })
    }

    /// Whether a node of `n_rows` of these rows is better off with a transpose of its own.
    pub fn is_too_wide_for(&self, n_rows: usize) -> bool {
        6 * n_rows <= self.n_rows && self.entries.len() > 4 * self.present.len() + 256
    }

    #[inline]
    pub fn column(&self, column: u32) -> &[(u32, u32)] {
        if self.present[column as usize / 64].0 >> (column % 64) & 1 == 0 {
            return &[];
        }
        let slot = slot(&self.present, column);
        &self.entries[self.starts[slot]..self.starts[slot + 1]]
    }
}

/// How many columns before this one have entries.
#[inline]
fn slot(present: &[(u64, usize)], column: u32) -> usize {
    let (bits, before) = present[column as usize / 64];
    before + (bits & ((1 << (column % 64)) - 1)).count_ones() as usize
}

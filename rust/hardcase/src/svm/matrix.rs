//! The kernel matrix of one problem's variables: its blocks, and its products with sparse vectors.

use std::cell::Cell;

use super::cache::Cache;
use super::gram::{Block, Gram};
use super::vectors::{add_terms, gather};
use crate::simd::{Aligned, PANEL};
use crate::{Context, Result};

/// Values that take fewer cycles than this are quicker to compute again than to store and fetch.
const WORTH_CACHING: f64 = 6.0;
/// The cycles of work that make a task worth handing to another thread.
const TASK: f64 = 4e5;
/// The most values that a thread keeps from one fit to the next: 4 MB.
const MOST_SPARE: usize = 1 << 20;

/// A multiple of one row of the matrix.
#[derive(Clone, Copy)]
pub(super) struct Term {
    pub(super) position: usize,
    pub(super) scale: f64,
    /// Whether the row is likely to be needed again.
    pub(super) keep: bool,
}

/// The kernel values among the members of a working set, with rows padded by zeros.
#[derive(Default)]
pub(super) struct Square {
    pub(super) members: Vec<usize>,
    pub(super) stride: usize,
    pub(super) values: Aligned,
}

thread_local! {
    /// A buffer for the next square on this thread. Touching fresh pages would be a third of a small fit.
    static SPARE: Cell<Aligned> = Cell::default();
}

impl Drop for Square {
    fn drop(&mut self) {
        if (1..=MOST_SPARE).contains(&self.values.len()) {
            SPARE.set(std::mem::take(&mut self.values));
        }
    }
}

pub(super) struct Matrix<'a> {
    gram: &'a Gram<'a>,
    /// The row of the data behind each variable.
    rows: Vec<usize>,
    /// All the columns, packed on first use.
    blocks: Vec<Block<'a>>,
    cache: Cache,
}

impl<'a> Matrix<'a> {
    pub(super) fn new(gram: &'a Gram<'a>, rows: Vec<usize>, cache_bytes: usize) -> Self {
        let budget = if gram.cost() < WORTH_CACHING { 0 } else { cache_bytes / size_of::<f32>() };
        Self { gram, cache: Cache::new(rows.len(), budget), rows, blocks: Vec::new() }
    }

    /// Whether [`Self::add`] works without rounded kernel values.
    pub(super) fn is_exact(&self) -> bool {
        self.gram.linear().is_some()
    }

    /// The submatrix at these positions.
    pub(super) fn narrow(&mut self, kept: &[usize]) -> Self {
        Self { gram: self.gram, rows: gather(&self.rows, kept), blocks: Vec::new(), cache: self.cache.narrow(kept) }
    }

    /// Makes `square` the submatrix at `members`, which are ascending.
    pub(super) fn load(&self, members: &[usize], square: &mut Square, ctx: &Context) -> Result<()> {
        if square.members == members {
            return Ok(());
        }
        let (len, stride) = (members.len(), members.len().next_multiple_of(PANEL));
        crate::require_memory(format_args!("a working set of {len} rows"), 4.0 * len as f64 * stride as f64)?;
        if square.values.is_empty() {
            square.values = SPARE.take();
        }
        square.values.reserve(len * stride);
        (square.members, square.stride) = (members.to_vec(), stride);
        let (mut known, mut missing) = (Vec::new(), Vec::new());
        for (&member, out) in members.iter().zip(square.values.chunks_mut(stride)) {
            match self.cache.get(member) {
                Some(row) => known.push((row, out)),
                None => missing.push((self.rows[member], out)),
            }
        }
        ctx.for_each(known.chunks_mut((TASK / 2.0) as usize / len + 1), |known| {
            for (row, out) in known {
                out.iter_mut().zip(members).for_each(|(out, &member)| *out = row[member]);
                out[len..].fill(0.0);
            }
            Ok(())
        })?;
        if missing.is_empty() {
            return Ok(());
        }
        let ((strip, width), columns) = (self.gram.tile_shape(), gather(&self.rows, members));
        let blocks = self.pack(&columns, ctx)?;
        let n_tasks = self.count_tasks(missing.len(), len, ctx);
        let chunk = missing.len().div_ceil(n_tasks).next_multiple_of(strip);
        ctx.for_each(missing.chunks_mut(chunk), |missing| {
            let rows: Vec<usize> = missing.iter().map(|(row, _)| *row).collect();
            let mut tile = Aligned::zeros(strip.min(rows.len()) * width.min(stride));
            for (block, first) in blocks.iter().zip((0..len).step_by(width)) {
                ctx.check()?;
                let count = width.min(len - first);
                for (rows, missing) in rows.chunks(strip).zip(missing.chunks_mut(strip)) {
                    block(rows, &mut tile)?;
                    for ((_, out), values) in missing.iter_mut().zip(tile.chunks(count.next_multiple_of(PANEL))) {
                        out[first..][..count].copy_from_slice(&values[..count]);
                    }
                }
            }
            missing.iter_mut().for_each(|(_, out)| out[len..].fill(0.0));
            Ok(())
        })
    }

    /// Adds the terms to `sums`. The result does not depend on the threads, nor on which rows are cached.
    pub(super) fn add(&mut self, terms: &[Term], square: &Square, sums: &mut [f64], ctx: &Context) -> Result<()> {
        if terms.is_empty() {
            return Ok(());
        }
        if let Some(linear) = self.gram.linear() {
            let terms = terms.iter().map(|term| (self.rows[term.position], term.scale));
            return linear.add_linear(terms, &self.rows, sums, ctx);
        }
        if square.members.len() == self.rows.len() {
            let row = |term: &Term| (term.scale, &square.values[term.position * square.stride..]);
            add_terms(sums, &terms.iter().map(row).collect::<Vec<_>>());
            return Ok(());
        }
        let is_missing = |term: &&Term| self.cache.get(term.position).is_none();
        let n_missing = terms.iter().filter(is_missing).count();
        let wanted: Vec<usize> = terms.iter().filter(is_missing).filter(|t| t.keep).map(|t| t.position).collect();
        let mut fresh = self.cache.make_room(terms.iter().map(|term| term.position), wanted.len());
        if self.blocks.is_empty() {
            self.blocks = self.pack(&self.rows, ctx)?;
        }

        let width = self.gram.tile_shape().1;
        let n_tasks = self.count_tasks(n_missing + (terms.len() as f64 / self.gram.cost()) as usize, sums.len(), ctx);
        let span = self.blocks.len().div_ceil(n_tasks) * width;
        let mut segments: Vec<_> = fresh.iter_mut().map(|row| row.chunks_mut(span)).collect();
        let tasks = sums.chunks_mut(span).enumerate().map(|(task, sums)| {
            (task * span, sums, segments.iter_mut().filter_map(Iterator::next).collect::<Vec<_>>())
        });
        ctx.for_each(tasks, |(first, sums, mut fresh)| self.add_span(terms, first, sums, &mut fresh, ctx))?;
        wanted.into_iter().zip(fresh).for_each(|(position, row)| self.cache.insert(position, row));
        Ok(())
    }

    /// Adds the terms in the columns from `start`, and copies the first missing rows worth keeping to `fresh`.
    fn add_span(
        &self,
        terms: &[Term],
        start: usize,
        sums: &mut [f64],
        fresh: &mut [&mut [f32]],
        ctx: &Context,
    ) -> Result<()> {
        let (strip, width) = self.gram.tile_shape();
        let cached: Vec<Option<&[f32]>> = terms.iter().map(|term| self.cache.get(term.position)).collect();
        let missing: Vec<usize> = (0..terms.len()).filter(|&term| cached[term].is_none()).collect();
        let rows: Vec<usize> = missing.iter().map(|&term| self.rows[terms[term].position]).collect();
        let mut tile = Aligned::zeros(strip.min(rows.len()) * width.min(sums.len().next_multiple_of(PANEL)));
        for (sums, offset) in sums.chunks_mut(width).zip((0..).step_by(width)) {
            ctx.check()?;
            let (block, stride) = (&self.blocks[(start + offset) / width], sums.len().next_multiple_of(PANEL));
            let (mut done, mut fresh) = (0, fresh.iter_mut());
            // Each run of terms has one strip of missing rows, and the cached rows that lie among them.
            for first in (0..rows.len().max(1)).step_by(strip) {
                let end = missing.get(first + strip).copied().unwrap_or(terms.len());
                if !rows.is_empty() {
                    block(&rows[first..rows.len().min(first + strip)], &mut tile)?;
                }
                let (mut run, mut computed) = (Vec::with_capacity(end - done), 0);
                for (term, cached) in terms[done..end].iter().zip(&cached[done..end]) {
                    let values = cached.map_or_else(|| &tile[computed * stride..], |row| &row[start + offset..]);
                    computed += usize::from(cached.is_none());
                    if let Some(row) = (cached.is_none() && term.keep).then(|| fresh.next()).flatten() {
                        row[offset..][..sums.len()].copy_from_slice(&values[..sums.len()]);
                    }
                    run.push((term.scale, values));
                }
                add_terms(sums, &run);
                done = end;
            }
        }
        Ok(())
    }

    fn pack(&self, columns: &[usize], ctx: &Context) -> Result<Vec<Block<'a>>> {
        let (gram, width) = (self.gram, self.gram.tile_shape().1);
        // Packing a row takes about as long as 64 of its kernel values.
        let chunk = columns.len().div_ceil(self.count_tasks(64, columns.len(), ctx)).next_multiple_of(width);
        let parts =
            ctx.map(columns.chunks(chunk), |part| Ok(Vec::from_iter(part.chunks(width).map(|c| gram.block(c)))))?;
        Ok(parts.into_iter().flatten().collect())
    }

    fn count_tasks(&self, n_rows: usize, n_columns: usize, ctx: &Context) -> usize {
        match (n_rows as f64 * n_columns as f64 * self.gram.cost() / TASK) as usize {
            0 | 1 => 1,
            _ if ctx.threads() == 1 => 1,
            worthwhile => worthwhile.min(4 * ctx.threads()),
        }
    }
}

//! Columns as keys: the rank of each value among its column's distinct values, in the narrowest type that holds it.

use std::hint::black_box;

use super::model::{Term, project};
use super::sparse::SparseCodes;
use super::{TreeParams, check_codes, check_no_infinity};
use crate::data::{Dense, Features, Real, widen, with_rows};
use crate::{Context, Result, require_memory};

/// Codes that take no more than this stay in cache as they are. Of more, a subtree copies up to three times this.
const CACHED_BYTES: usize = 1 << 20;
/// Up to this many distinct values are found by hashing; more are sorted.
const MOST_HASHED: usize = 4096;

#[derive(Clone, Debug)]
pub(super) enum Codes {
    Bytes(Vec<u8>),
    Shorts(Vec<u16>),
    Words(Vec<u32>),
}

macro_rules! with_codes {
    ($codes:expr, $name:pat => $body:expr) => {
        match $codes {
            Codes::Bytes($name) => $body,
            Codes::Shorts($name) => $body,
            Codes::Words($name) => $body,
        }
    };
}

impl Codes {
    fn narrowest(codes: impl Iterator<Item = u32>, top: u32) -> Self {
        match top {
            0..=0xff => Self::Bytes(codes.map(|code| code as u8).collect()),
            0x100..=0xffff => Self::Shorts(codes.map(|code| code as u16).collect()),
            _ => Self::Words(codes.collect()),
        }
    }

    fn width(&self) -> usize {
        with_codes!(self, codes => size_of_val(&codes[0]))
    }
}

/// What the keys of one column mean.
#[derive(Clone, Copy, Debug)]
pub(super) struct Column {
    /// The key of a missing value, which is above all others.
    pub missing: u32,
    /// Whether a key is a category, not a rank.
    pub is_categorical: bool,
}

pub(super) enum Storage {
    /// Large nodes read a column at a time. One of up to `cached_rows` copies its rows for its subtree.
    Dense {
        by_column: Vec<Codes>,
        by_row: Option<Codes>,
        cached_rows: usize,
    },
    Sparse(SparseCodes),
}

pub(super) struct Columns<'a> {
    pub x: Features<'a>,
    pub kinds: Vec<Column>,
    pub storage: Storage,
    /// For projections, the numeric columns that vary, each with one over its standard deviation.
    pub scales: Vec<(u32, f64)>,
}

impl<'a> Columns<'a> {
    pub fn new(x: Features<'a>, categories: &[u32], params: &TreeParams, ctx: &Context) -> Result<Self> {
        let width = x.n_columns();
        check_no_infinity(&x, ctx)?;
        let stored = with_rows!(&x, rows => rows.values().len() as f64);
        let bytes = stored * if x.is_sparse() { 28.0 } else { 4.0 } + 64.0 * (x.n_rows() + width) as f64;
        require_memory("coding the columns", bytes)?;
        ctx.begin("columns", width);
        let is_depth_first = params.max_leaf_nodes.is_none() && params.max_depth.is_none_or(|depth| depth > 6);
        let goes_deep = is_depth_first && params.features_per_projection == 1;
        let (kinds, storage) = with_rows!(
            &x,
            rows => code_dense(rows, categories, goes_deep, ctx)?,
            rows => SparseCodes::new(rows, categories, ctx).map(|(kinds, codes)| (kinds, Storage::Sparse(codes)))?,
        );
        let scales = if params.features_per_projection > 1 { scales(&x, &kinds, ctx)? } else { Vec::new() };
        Ok(Self { x, kinds, storage, scales })
    }

    /// The values of pairs of rows, each in a column of its own. The loop is short so that its misses overlap.
    pub fn pairs(&self, places: impl Iterator<Item = (u32, [u32; 2])>) -> Vec<[f64; 2]> {
        let places: Vec<_> = places.collect();
        with_rows!(
            &self.x,
            x => {
                let (values, width) = (x.values(), x.shape().1);
                let read = |row: u32, column: u32| widen(values[row as usize * width + column as usize]);
                places.iter().map(|&(column, [low, high])| [read(low, column), read(high, column)]).collect()
            },
            _ => places.iter().map(|&(column, rows)| rows.map(|row| self.x.value(row as usize, column as usize))).collect(),
        )
    }

    #[inline]
    pub fn project(&self, row: u32, terms: &[Term]) -> f64 {
        project(terms, |column| self.x.value(row as usize, column as usize))
    }

    /// [`Self::project`] for many rows.
    pub fn project_all(&self, rows: &[u32], terms: &[Term], out: &mut Vec<f64>) {
        out.clear();
        with_rows!(
            &self.x,
            x => out.extend(rows.iter().map(|&row| {
                let values = x.row(row as usize);
                project(terms, |column| widen(values[column as usize]))
            })),
            _ => out.extend(rows.iter().map(|&row| self.project(row, terms))),
        );
    }
}

/// Writes the codes at `first` plus each of `offsets`.
#[inline]
pub(super) fn gather(codes: &Codes, first: usize, offsets: &[u32], keys: &mut [u32]) {
    fn read<C: Copy + Into<u32>>(codes: &[C], offsets: &[u32], keys: &mut [u32]) {
        let key = |offset: u32| codes[offset as usize].into();
        let ((keys, last_keys), (offsets, last)) =
            (keys[..offsets.len()].as_chunks_mut::<8>(), offsets.as_chunks::<8>());
        keys.iter_mut().zip(offsets).for_each(|(keys, offsets)| *keys = std::array::from_fn(|at| key(offsets[at])));
        last_keys.iter_mut().zip(last).for_each(|(slot, &offset)| *slot = key(offset));
    }
    with_codes!(codes, codes => read(&codes[first..], offsets, keys));
}

/// A copy of the keys of one node's rows, which stays in cache while the subtree below it grows.
pub(super) struct Cached {
    pub codes: Codes,
    width: u32,
    rows: Vec<u32>,
}

impl Cached {
    pub fn new(by_row: &Codes, width: usize) -> Self {
        let codes = match by_row {
            Codes::Bytes(_) => Codes::Bytes(Vec::new()),
            Codes::Shorts(_) => Codes::Shorts(Vec::new()),
            Codes::Words(_) => Codes::Words(Vec::new()),
        };
        Self { codes, width: width as u32, rows: Vec::new() }
    }

    /// Copies these rows, and replaces each by its offset in the copy.
    pub fn fill(&mut self, by_row: &Codes, rows: &mut [u32]) {
        fn copy<C: Copy + Default>(to: &mut Vec<C>, from: &[C], rows: &[u32], width: usize) {
            to.clear();
            for rows in rows.chunks(32) {
                // Touching the lines of many rows first lets their misses overlap.
                for row in rows.iter().map(|&row| &from[row as usize * width..][..width]) {
                    row.iter().step_by(64 / size_of::<C>()).chain(row.last()).for_each(|&code| _ = black_box(code));
                }
                rows.iter().for_each(|&row| to.extend_from_slice(&from[row as usize * width..][..width]));
            }
        }
        match (&mut self.codes, by_row) {
            (Codes::Bytes(to), Codes::Bytes(from)) => copy(to, from, rows, self.width as usize),
            (Codes::Shorts(to), Codes::Shorts(from)) => copy(to, from, rows, self.width as usize),
            (Codes::Words(to), Codes::Words(from)) => copy(to, from, rows, self.width as usize),
            _ => unreachable!("the copy has the type of its source"),
        }
        self.rows.clear();
        self.rows.extend_from_slice(rows);
        rows.iter_mut().zip(0..).for_each(|(row, at)| *row = at * self.width);
    }

    /// The row that was copied to this offset.
    #[inline]
    pub fn row(&self, offset: u32) -> u32 {
        self.rows[(offset / self.width) as usize]
    }
}

fn code_dense<T: Real>(
    x: &Dense<'_, T>,
    categories: &[u32],
    goes_deep: bool,
    ctx: &Context,
) -> Result<(Vec<Column>, Storage)> {
    let (n_rows, width) = x.shape();
    let shared = width.div_ceil(2 * ctx.threads()).min(((32 << 20) / (n_rows * size_of::<T>())).clamp(2, 16));
    let strip = shared.max(8192 / n_rows).min(width);
    let mut coded = vec![None; width];
    let scratch = || (Coder::default(), vec![T::default(); strip * n_rows]);
    ctx.for_each_with(coded.chunks_mut(strip).enumerate(), scratch, |(coder, values), (index, coded)| {
        let first = index * strip;
        for (tile, rows) in x.values().chunks(64 * width).enumerate() {
            for (offset, column) in values.chunks_exact_mut(n_rows).take(coded.len()).enumerate() {
                let pairs = column[64 * tile..].iter_mut().zip(rows.chunks_exact(width));
                pairs.for_each(|(value, row)| *value = row[first + offset]);
            }
        }
        for ((slot, values), column) in coded.iter_mut().zip(values.chunks_exact(n_rows)).zip(first..) {
            ctx.check()?;
            let (kind, top) = coder.code(values, column, categories)?;
            *slot = Some((kind, Codes::narrowest(coder.codes.iter().copied(), top)));
            ctx.advance(1);
        }
        Ok(())
    })?;
    let (kinds, by_column): (Vec<Column>, Vec<Codes>) = coded.into_iter().flatten().unzip();
    let row_bytes = width * by_column.iter().map(Codes::width).max().unwrap_or(1);
    let is_worth_it = goes_deep && n_rows * row_bytes > CACHED_BYTES;
    let by_row = match row_bytes / width {
        _ if !is_worth_it || require_memory("rows of codes", 2.0 * (n_rows * row_bytes) as f64).is_err() => None,
        1 => Some(Codes::Bytes(transpose(&by_column, n_rows, |code| code as u8, ctx)?)),
        2 => Some(Codes::Shorts(transpose(&by_column, n_rows, |code| code as u16, ctx)?)),
        _ => Some(Codes::Words(transpose(&by_column, n_rows, |code| code, ctx)?)),
    };
    Ok((kinds, Storage::Dense { by_column, by_row, cached_rows: (3 * CACHED_BYTES / row_bytes).min(n_rows / 8) }))
}

fn transpose<C: Copy + Default + Send>(
    by_column: &[Codes],
    n_rows: usize,
    narrow: impl Fn(u32) -> C + Sync,
    ctx: &Context,
) -> Result<Vec<C>> {
    const TILE: usize = 256;
    fn word(code: impl Into<u32>) -> u32 {
        code.into()
    }
    let width = by_column.len();
    let mut by_row = vec![C::default(); n_rows * width];
    ctx.for_each(by_row.chunks_mut(TILE * width).enumerate(), |(tile, rows)| {
        for (column, codes) in by_column.iter().enumerate() {
            let rows = rows.chunks_exact_mut(width);
            with_codes!(codes, codes => rows.zip(&codes[TILE * tile..]).for_each(|(row, &code)| row[column] = narrow(word(code))));
        }
        Ok(())
    })?;
    Ok(by_row)
}

/// An integer that sorts as the value does, with both zeros equal and NaN last.
#[inline(always)]
pub(crate) fn ordinal(value: impl Real) -> u64 {
    let bits = (widen(value) + 0.0).to_bits();
    if widen(value).is_nan() { u64::MAX } else { bits ^ ((bits as i64 >> 63) as u64 | 1 << 63) }
}

/// Codes one column after another in the same buffers.
#[derive(Default)]
pub(super) struct Coder {
    pub codes: Vec<u32>,
    slots: Vec<(u64, u32)>,
    sorted: Vec<u64>,
}

impl Coder {
    /// Leaves the keys in `self.codes`, and returns their kind and the greatest of them.
    pub fn code<T: Real>(&mut self, values: &[T], column: usize, categories: &[u32]) -> Result<(Column, u32)> {
        self.codes.resize(values.len(), 0);
        if let Some(&count) = categories.get(column).filter(|&&count| count > 0) {
            let values = values.iter().map(|&value| widen(value));
            check_codes(values.clone(), count, column)?;
            let code = |value: f64| if value.is_nan() { count } else { value as u32 };
            self.codes.iter_mut().zip(values).for_each(|(slot, value)| *slot = code(value));
            return Ok((Column { missing: count, is_categorical: true }, count));
        }
        let (top, last) = self.rank_by_hashing(values).unwrap_or_else(|| self.rank_by_sorting(values));
        Ok((Column { missing: top + u32::from(last != u64::MAX), is_categorical: false }, top))
    }

    /// The greatest rank and its ordinal, or `None` if there are too many distinct values.
    fn rank_by_hashing<T: Real>(&mut self, values: &[T]) -> Option<(u32, u64)> {
        let most = MOST_HASHED.min(values.len() / 4);
        let size = (4 * most).next_power_of_two().max(2);
        // No value has the ordinal 0.
        self.slots.clear();
        self.slots.resize(size, (0, 0));
        let (mut distinct, mut probes) = (Vec::new(), 0);
        for (code, &value) in self.codes.iter_mut().zip(values) {
            let key = ordinal(value);
            let mut at = ((key ^ key >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - size.ilog2())) as usize;
            while self.slots[at].0 != key {
                if distinct.len() == most || probes > 4 * values.len() {
                    return None;
                } else if self.slots[at].0 == 0 {
                    self.slots[at] = (key, distinct.len() as u32);
                    distinct.push(self.slots[at]);
                } else {
                    (at, probes) = ((at + 1) & (size - 1), probes + 1);
                }
            }
            *code = self.slots[at].1;
        }
        distinct.sort_unstable();
        let mut ranks = vec![0; distinct.len()];
        distinct.iter().zip(0..).for_each(|(&(_, id), rank)| ranks[id as usize] = rank);
        self.codes.iter_mut().for_each(|code| *code = ranks[*code as usize]);
        distinct.last().map(|&(last, _)| (distinct.len() as u32 - 1, last))
    }

    /// Sorts single words, of the leading bits of an ordinal and a position, and then the runs that share those bits.
    fn rank_by_sorting<T: Real>(&mut self, values: &[T]) -> (u32, u64) {
        let low_bits = values.len().next_power_of_two() as u64 - 1;
        let full = |word: &u64| ordinal(values[(word & low_bits) as usize]);
        self.sorted.clear();
        self.sorted.extend(values.iter().zip(0..).map(|(&value, position)| ordinal(value) & !low_bits | position));
        self.sorted.sort_unstable();
        let mut count = 0;
        for run in self.sorted.chunk_by_mut(|a, b| a ^ b <= low_bits) {
            if run.len() > 1 {
                run.sort_unstable_by_key(full);
            }
            for equal in run.chunk_by(|a, b| full(a) == full(b)) {
                equal.iter().for_each(|word| self.codes[(word & low_bits) as usize] = count);
                count += 1;
            }
        }
        (count - 1, self.sorted.last().map_or(0, full))
    }
}

fn scales(x: &Features<'_>, kinds: &[Column], ctx: &Context) -> Result<Vec<(u32, f64)>> {
    let sum_by_column = |term: &dyn Fn(usize, f64) -> f64, join: fn(f64, f64) -> f64| {
        let mut sums = vec![0.0; kinds.len()];
        let mut add = |j: usize, value: f64| sums[j] = join(sums[j], term(j, value));
        ctx.until_cancelled(0..x.n_rows()).for_each(|row| x.row(row).for_each(&mut add));
        sums
    };
    let known = |a: f64, b: f64| if b.is_nan() { a } else { a + b };
    // Dividing by the largest size first keeps squares in range.
    let sizes = sum_by_column(&|_, value| value.abs(), f64::max);
    let stored = sum_by_column(&|_, _| 1.0, known);
    let blanks = sum_by_column(&|_, value| f64::from(value.is_nan()), known);
    let counts: Vec<f64> = blanks.iter().map(|blanks| x.n_rows() as f64 - blanks).collect();
    let means = sum_by_column(&|j, value| value / sizes[j] / counts[j], known);
    let squares = sum_by_column(&|j, value| (value / sizes[j] - means[j]).powi(2), known);
    let scale = |j: usize| {
        let zeros = x.n_rows() as f64 - stored[j];
        (j as u32, 1.0 / (sizes[j] * ((squares[j] + zeros * means[j].powi(2)) / counts[j]).sqrt()))
    };
    let varies = |&j: &usize| !kinds[j].is_categorical && kinds[j].missing > 1;
    ctx.check()?;
    Ok((0..kinds.len()).filter(varies).map(scale).filter(|(_, scale)| scale.is_normal()).collect())
}

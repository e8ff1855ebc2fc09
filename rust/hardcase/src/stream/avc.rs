//! AVC-sets: the rows of a node, counted by the value of one column and by class.
//!
//! Where the values are many they share buckets, each of which also keeps its least and its greatest value. Sets
//! merge in any order, so it does not matter who counts which rows.

use serde::{Deserialize, Serialize};

use super::lanes::update;
use super::scheme::{Cell, Coding, Range, Scheme, double, single};
use super::wave::{Member, Members};
use crate::simd;

/// The words of a bucket before its counts: its least cell inverted, and its greatest. Both then start from zero.
const ENDS: usize = 2;
/// The words of a listed row: its cell, class and amount.
const ENTRY: usize = 3;
/// With fewer buckets than this, a count would tell too little.
pub(super) const FEWEST_BUCKETS: usize = 16;
const BURST: usize = 256;
/// The most words of a set to ask for ahead of their use, which is about what the first cache holds.
const PREFETCHED: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Layout {
    /// An entry for each of this many rows.
    List(usize),
    /// A bucket for each cell.
    Codes,
    /// This many buckets of about equal weight, by the range's ruler.
    Ruled(usize),
    /// Buckets of `2^shift` cells.
    Even { shift: u32 },
}

/// What to count: the rows of a target whose cell in a column is in a range.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Probe {
    pub target: usize,
    pub column: usize,
    pub range: Range,
    /// Whether those are all of its values, in which case the missing ones are counted too.
    pub is_whole: bool,
    pub layout: Layout,
}

/// The buckets that hold any rows, in order. Counts are the amount of every class, and then the number of rows.
#[derive(Debug, Default)]
pub(super) struct Avc {
    pub spans: Vec<(u64, u64)>,
    pub counts: Vec<u64>,
    /// Those of the missing values, if there are any.
    pub missing: Option<Vec<u64>>,
    /// The rows themselves, sorted, if they were listed.
    listed: Vec<[u64; ENTRY]>,
}

impl Avc {
    /// Up to `most` buckets of sorted rows, none of which is missing.
    fn of_list(listed: Vec<[u64; ENTRY]>, n_classes: usize, most: usize) -> Self {
        let (mut avc, values) = (Self::default(), listed.chunk_by(|a, b| a[0] == b[0]));
        let per_bucket = values.clone().count().div_ceil(most);
        for (index, equal) in values.enumerate() {
            let (cell, start) = (equal[0][0], index / per_bucket * (n_classes + 1));
            let least = avc.spans.pop_if(|_| index % per_bucket > 0).map_or(cell, |span| span.0);
            avc.spans.push((least, cell));
            avc.counts.resize(start + n_classes + 1, 0);
            equal.iter().for_each(|&[_, class, amount]| avc.counts[start + class as usize] += amount);
            avc.counts[start + n_classes] += equal.len() as u64;
        }
        Self { listed, ..avc }
    }

    /// Finer buckets of a part, where they can be had without another pass.
    pub fn open(&self, Range { low, high, .. }: &Range, n_classes: usize) -> Option<Self> {
        let start = self.listed.partition_point(|entry| entry[0] < *low);
        let part = &self.listed[start..self.listed.partition_point(|entry| entry[0] <= *high)];
        (!part.is_empty()).then(|| Self::of_list(part.to_vec(), n_classes, most_from_list(n_classes)))
    }
}

/// A bucket has a count for every class, so a bucket for every value would take many times what the list does.
fn most_from_list(n_classes: usize) -> usize {
    (4096 / n_classes).max(FEWEST_BUCKETS)
}

impl Probe {
    /// Not counting the last, which takes the missing values, and those outside a part.
    fn n_buckets(&self) -> usize {
        match self.layout {
            Layout::List(_) => 0,
            Layout::Codes => (self.range.high - self.range.low) as usize + 1,
            Layout::Ruled(count) => count,
            Layout::Even { shift } => ((self.range.high - self.range.low) >> shift) as usize + 1,
        }
    }

    fn n_ends(&self) -> usize {
        if self.layout == Layout::Codes { 0 } else { ENDS }
    }

    /// The words of a bucket. Without weights, the number of rows follows from the classes.
    fn stride(&self, scheme: &Scheme) -> usize {
        self.n_ends() + scheme.n_classes + usize::from(scheme.is_weighted)
    }

    fn n_words(&self, scheme: &Scheme) -> usize {
        match self.layout {
            Layout::List(n_rows) => ENTRY * n_rows,
            _ => (self.n_buckets() + 1) * self.stride(scheme),
        }
    }

    /// With an allowance for what the search keeps beside it.
    pub fn n_bytes(&self, scheme: &Scheme) -> usize {
        8 * (self.n_words(scheme) + 2 * scheme.n_classes) + 640
    }

    pub fn blank(&self, scheme: &Scheme) -> Vec<u64> {
        match self.layout {
            Layout::List(_) => Vec::with_capacity(self.n_words(scheme)),
            _ => vec![0; self.n_words(scheme)],
        }
    }

    /// Adds some rows, whose cells are in `cells`. Rows that the plan did not foresee do no harm.
    pub fn count<T: Cell>(&self, words: &mut Vec<u64>, cells: &[T], members: &Members, scheme: &Scheme) {
        let (low, span, last) = (self.range.low, self.range.high - self.range.low, self.n_buckets() as u32);
        let offset = move |cell: T| cell.into().wrapping_sub(low);
        let counter = Counter { cells, members, stride: self.stride(scheme) };
        // Adding 2^23 leaves the nearest whole number in the low bits, which vectorises where a cast does not.
        let ruled = move |cell: T, height: f32| {
            if cell == T::MISSING { last } else { ((height + 8_388_608.0).to_bits() & 0x7f_ffff).min(last - 1) }
        };
        match (self.layout, &self.range.ruler) {
            (Layout::List(n_rows), _) => {
                for (at, row) in members.rows.iter().enumerate() {
                    let cell = cells[row.offset as usize];
                    if (self.is_whole | (offset(cell) <= span)) && words.len() < ENTRY * n_rows {
                        words.extend([cell.into(), row.class.into(), members.amounts.get(at).copied().unwrap_or(1)]);
                    }
                }
            }
            (Layout::Ruled(_), Some(ruler)) if size_of::<T>() == 8 => {
                let ramps = ruler.ramps(f64::from(last - 1), |number| number);
                counter.add::<ENDS>(
                    words,
                    #[inline(always)]
                    move |cell, _| ruled(cell, ramps.height(double(cell.into())) as f32),
                );
            }
            (Layout::Ruled(_), Some(ruler)) if size_of::<T>() == 4 => {
                let ramps = ruler.ramps(f64::from(last - 1), |number| number as f32);
                counter.add::<ENDS>(
                    words,
                    #[inline(always)]
                    move |cell, _| ruled(cell, ramps.height(single(cell.into() as u32))),
                );
            }
            (Layout::Even { shift }, _) => {
                counter.add::<ENDS>(
                    words,
                    #[inline(always)]
                    move |cell, _| if offset(cell) <= span { (offset(cell) >> shift) as u32 } else { last },
                );
            }
            _ => counter.add::<0>(
                words,
                #[inline(always)]
                move |cell, _| (cell.into() as u32).wrapping_sub(low as u32).min(last),
            ),
        }
    }

    pub fn merge(&self, words: &mut Vec<u64>, other: &[u64], scheme: &Scheme) {
        if let Layout::List(_) = self.layout {
            return words.extend(other);
        }
        for (at, (word, &other)) in words.iter_mut().zip(other).enumerate() {
            *word = if at % self.stride(scheme) < self.n_ends() { other.max(*word) } else { word.wrapping_add(other) };
        }
    }

    pub fn read(&self, words: Vec<u64>, scheme: &Scheme) -> Avc {
        let (mut avc, n_classes) = (Avc::default(), scheme.n_classes);
        if let Layout::List(_) = self.layout {
            let mut listed = { words }.as_chunks::<ENTRY>().0.to_vec();
            listed.sort_unstable_by_key(|entry| entry[0]);
            let missing = listed.split_off(listed.partition_point(|entry| entry[0] < scheme.missing()));
            let missing = (!missing.is_empty()).then(|| Avc::of_list(missing, n_classes, 1).counts);
            let is_categorical = matches!(scheme.codings[self.column], Coding::Categories(_));
            let most = if is_categorical { usize::MAX } else { most_from_list(n_classes) };
            return Avc { missing, ..Avc::of_list(listed, n_classes, most) };
        }
        for (bucket, words) in words.chunks_exact(self.stride(scheme)).enumerate() {
            let (ends, counts) = words.split_at(self.n_ends());
            let n_rows = if scheme.is_weighted { counts[n_classes] } else { counts.iter().sum() };
            let counts = counts[..n_classes].iter().copied().chain([n_rows]);
            if n_rows > 0 && bucket < self.n_buckets() {
                let code = self.range.low + bucket as u64;
                avc.spans.push(if let [least, greatest] = *ends { (!least, greatest) } else { (code, code) });
                avc.counts.extend(counts);
            } else if n_rows > 0 && self.is_whole {
                avc.missing = Some(counts.collect());
            }
        }
        avc
    }
}

struct Counter<'a, T> {
    cells: &'a [T],
    members: &'a Members,
    stride: usize,
}

impl<T: Cell> Counter<'_, T> {
    /// Takes many rows through each step at once, so that misses overlap and buckets are found in vectors.
    fn add<const N_ENDS: usize>(&self, words: &mut [u64], bucket: impl Fn(T, u32) -> u32 + Copy) {
        let Self { cells, members, stride } = *self;
        if members.rows.len() >= words.len() / 16 {
            (0..words.len().min(PREFETCHED)).step_by(8).for_each(|at| simd::prefetch(words, at));
        }
        let (mut own, mut buckets) = ([T::MISSING; BURST], [0; BURST]);
        for (burst, rows) in members.rows.chunks(BURST).enumerate() {
            gather(cells, rows, &mut own);
            update(&own[..rows.len().next_multiple_of(64)], &mut buckets, bucket);
            let rows = rows.iter().zip(&own).zip(&buckets);
            let mut visit = |((row, &cell), &bucket): ((&Member, &T), &u32), amount: Option<u64>| {
                let start = bucket as usize * stride;
                if N_ENDS > 0 {
                    let ends = &mut words[start..start + ENDS];
                    (ends[0], ends[1]) = (ends[0].max(!cell.into()), ends[1].max(cell.into()));
                }
                let count = &mut words[start + N_ENDS + row.class as usize];
                *count = count.wrapping_add(amount.unwrap_or(1));
                if amount.is_some() {
                    words[start + stride - 1] += 1;
                }
            };
            match members.amounts.get(burst * BURST..).filter(|amounts| !amounts.is_empty()) {
                Some(amounts) => rows.zip(amounts).for_each(|(row, &amount)| visit(row, Some(amount))),
                None => rows.for_each(|row| visit(row, None)),
            }
        }
    }
}

/// Unrolled, since a loop that can panic is not.
#[inline]
fn gather<T: Cell>(cells: &[T], rows: &[Member], out: &mut [T]) {
    let ((eights, rest), (outs, last)) = (rows.as_chunks::<8>(), out[..rows.len()].as_chunks_mut::<8>());
    outs.iter_mut()
        .zip(eights)
        .for_each(|(out, rows)| *out = std::array::from_fn(|at| cells[rows[at].offset as usize]));
    last.iter_mut().zip(rest).for_each(|(out, row)| *out = cells[row.offset as usize]);
}

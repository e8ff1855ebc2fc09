//! AVC-sets: the rows of a node, counted by the value of one column and by class.
//!
//! Where the values are many they share buckets, each of which also keeps its least and its greatest value. Sets
//! merge in any order, so it does not matter who counts which rows.

use serde::{Deserialize, Serialize};

use super::scheme::{Cell, Coding, Scheme};
use super::wave::Members;

/// The words of a bucket before its counts: its least cell inverted, and its greatest. Both then start from zero.
const ENDS: usize = 2;
/// The words of a listed row: its cell, class and amount.
const ENTRY: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Layout {
    /// An entry for each of this many rows.
    List(usize),
    /// A bucket for each cell.
    Codes,
    /// This many buckets of about equal weight, by the column's ruler.
    Ruled(usize),
    /// Buckets of `2^shift` cells.
    Even { shift: u32 },
}

/// What to count: the rows of a target whose cell in a column is from `low` to `high`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Probe {
    pub target: usize,
    pub column: usize,
    pub low: u64,
    pub high: u64,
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
}

impl Probe {
    /// Not counting the last, which is for missing values.
    fn n_buckets(&self) -> usize {
        match self.layout {
            Layout::List(_) => 0,
            Layout::Codes => (self.high - self.low) as usize + 1,
            Layout::Ruled(count) => count,
            Layout::Even { shift } => ((self.high - self.low) >> shift) as usize + 1,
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
        8 * (self.n_words(scheme) + 2 * scheme.n_classes) + 256
    }

    pub fn blank(&self, scheme: &Scheme) -> Vec<u64> {
        match self.layout {
            Layout::List(_) => Vec::with_capacity(self.n_words(scheme)),
            _ => vec![0; self.n_words(scheme)],
        }
    }

    /// Adds some rows, whose cells are in `cells`. Rows that the plan did not foresee do no harm.
    pub fn count<T: Cell>(&self, words: &mut Vec<u64>, cells: &[T], members: &Members, scheme: &Scheme) {
        let (low, span, last, stride) = (self.low, self.high - self.low, self.n_buckets(), self.stride(scheme));
        let is_inside = |cell: T| cell.into().wrapping_sub(low) <= span;
        match (self.layout, &scheme.codings[self.column]) {
            (Layout::List(n_rows), _) => {
                for (at, row) in members.rows.iter().enumerate() {
                    let cell = cells[row.offset as usize];
                    if (self.is_whole | is_inside(cell)) && words.len() < ENTRY * n_rows {
                        words.extend([cell.into(), row.class.into(), members.amounts.get(at).copied().unwrap_or(1)]);
                    }
                }
            }
            (Layout::Ruled(_), Coding::Exact(ruler)) => {
                let first = ruler.key(low);
                let scale = ((last as u64) << 32) / (u64::from(ruler.key(self.high) - first) + 1);
                add::<T, ENDS>(words, stride, cells, members, |cell| {
                    let bucket =
                        (u64::from(ruler.key(cell.into()).saturating_sub(first)).wrapping_mul(scale) >> 32) as usize;
                    Some(if cell == T::MISSING { last } else { bucket.min(last) })
                });
            }
            (Layout::Even { shift }, _) => add::<T, ENDS>(words, stride, cells, members, |cell| {
                is_inside(cell).then(|| ((cell.into() - low) >> shift) as usize)
            }),
            _ => add::<T, 0>(words, stride, cells, members, |cell| {
                Some(cell.into().wrapping_sub(low).min(last as u64) as usize)
            }),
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

    pub fn read(&self, mut words: Vec<u64>, scheme: &Scheme) -> Avc {
        let (mut avc, n_classes) = (Avc::default(), scheme.n_classes);
        if let Layout::List(_) = self.layout {
            let entries = words.as_chunks_mut::<ENTRY>().0;
            entries.sort_unstable_by_key(|entry| entry[0]);
            for equal in entries.chunk_by(|a, b| a[0] == b[0]) {
                avc.spans.push((equal[0][0], equal[0][0]));
                let start = avc.counts.len();
                avc.counts.resize(start + n_classes + 1, 0);
                equal.iter().for_each(|&[_, class, amount]| avc.counts[start + class as usize] += amount);
                avc.counts[start + n_classes] = equal.len() as u64;
            }
        } else {
            for (bucket, words) in words.chunks_exact(self.stride(scheme)).enumerate() {
                let (ends, counts) = words.split_at(self.n_ends());
                let n_rows = if scheme.is_weighted { counts[n_classes] } else { counts.iter().sum() };
                if n_rows > 0 {
                    let code = if bucket == self.n_buckets() { scheme.missing() } else { self.low + bucket as u64 };
                    avc.spans.push(if let [least, greatest] = *ends { (!least, greatest) } else { (code, code) });
                    avc.counts.extend(&counts[..n_classes]);
                    avc.counts.push(n_rows);
                }
            }
        }
        if avc.spans.pop_if(|span| span.0 == scheme.missing()).is_some() {
            avc.missing = Some(avc.counts.split_off(avc.spans.len() * (n_classes + 1)));
        }
        avc
    }
}

#[inline(always)]
fn add<T: Cell, const N_ENDS: usize>(
    words: &mut [u64],
    stride: usize,
    cells: &[T],
    members: &Members,
    bucket: impl Fn(T) -> Option<usize>,
) {
    let mut visit = |offset: u32, class: u32, amount: Option<u64>| {
        let cell = cells[offset as usize];
        let Some(start) = bucket(cell).map(|bucket| bucket * stride) else { return };
        if N_ENDS > 0 {
            let ends = &mut words[start..start + ENDS];
            (ends[0], ends[1]) = (ends[0].max(!cell.into()), ends[1].max(cell.into()));
        }
        let count = &mut words[start + N_ENDS + class as usize];
        *count = count.wrapping_add(amount.unwrap_or(1));
        if amount.is_some() {
            words[start + stride - 1] += 1;
        }
    };
    if members.amounts.is_empty() {
        members.rows.iter().for_each(|row| visit(row.offset, row.class, None));
    } else {
        members.rows.iter().zip(&members.amounts).for_each(|(row, &amount)| visit(row.offset, row.class, Some(amount)));
    }
}

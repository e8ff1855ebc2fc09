//! The best way to part categories in two.
//!
//! For two classes, or for values, the best subset is a prefix once categories are ordered by their mean (Breiman et
//! al. 1984). With more classes, or with limits on leaves, it need not be: few categories are then searched in full,
//! and many are ordered by the share of each of the heaviest classes in turn.

use fearless_simd::{Level, dispatch, prelude::*};

use super::entries::Entries;
use super::gain::{LANES, Measure, Scorer, Table};

const MOST_ENUMERATED: usize = 10;
const MOST_ORDERINGS: usize = 16;

/// The buffers of a search among subsets. A missing value is one more category.
#[derive(Default)]
pub(super) struct Subsets {
    /// The keys that occur, ascending.
    pub present: Vec<u32>,
    /// For each key, its place in `present`, if it is there.
    slots: Vec<u32>,
    /// For each channel, the count of each of `present`.
    pub counts: Vec<u64>,
    cells: Vec<u64>,
    order: Vec<(f64, usize)>,
}

impl Subsets {
    /// The gain of the best subset, if it passes `floor`, and its keys, ascending.
    pub fn best(
        &mut self,
        level: Level,
        scorer: &Scorer,
        entries: &Entries<'_>,
        floor: f64,
    ) -> Option<(f64, Vec<u32>)> {
        self.count(entries, scorer.totals.len());
        self.best_of_counts(level, scorer, floor)
    }

    /// [`Self::best`], once `present` and `counts` have been filled.
    pub fn best_of_counts(&mut self, level: Level, scorer: &Scorer, floor: f64) -> Option<(f64, Vec<u32>)> {
        let is_limited = scorer.min_rows > 1 || scorer.min_weight > f64::MIN_POSITIVE;
        if self.present.len() <= MOST_ENUMERATED && (scorer.classes.len() > 2 || is_limited) {
            let (gain, subset) = self.enumerate(level, scorer, floor)?;
            let is_left = |&(_, bit): &(&u32, usize)| subset >> bit & 1 == 1;
            return Some((gain, self.present.iter().zip(0..).filter(is_left).map(|(&key, _)| key).collect()));
        }
        if scorer.classes.len() == 1 {
            return self.scan_in_order(level, scorer, 0, floor);
        }
        let weight = |class: usize| scorer.classes[class].0 * scorer.classes[class].1;
        if scorer.classes.len() == 2 {
            return self.scan_in_order(level, scorer, usize::from(weight(1) > weight(0)), floor);
        }
        let mut classes: Vec<usize> = (0..scorer.classes.len()).collect();
        classes.sort_by(|&a, &b| weight(b).total_cmp(&weight(a)));
        classes.truncate(MOST_ORDERINGS);
        classes.into_iter().fold(None, |best, class| {
            let floor = best.as_ref().map_or(floor, |&(gain, _)| gain);
            self.scan_in_order(level, scorer, class, floor).or(best)
        })
    }

    /// The greatest gain of any way to part a few entries, whose keys must be their positions.
    pub fn best_of_all(&mut self, level: Level, scorer: &Scorer, entries: &Entries<'_>) -> f64 {
        self.count(entries, scorer.totals.len());
        self.enumerate(level, scorer, f64::NEG_INFINITY).map_or(f64::NEG_INFINITY, |(gain, _)| gain)
    }

    fn count(&mut self, entries: &Entries<'_>, n_channels: usize) {
        let (keys, (low, high)) = (&entries.keys[..entries.len()], entries.range);
        self.slots.resize(self.slots.len().max(high as usize + 1), 0);
        self.present.clear();
        let marks = &mut self.slots[low as usize..=high as usize];
        if marks.len() <= 16 * keys.len() {
            marks.fill(0);
            keys.iter().for_each(|&key| marks[(key - low) as usize] = 1);
            self.present.resize(marks.len(), 0);
            let mut len = 0;
            for (&mark, key) in marks.iter().zip(low..) {
                self.present[len] = key;
                len += mark as usize;
            }
            self.present.truncate(len);
        } else {
            self.present.extend(keys);
            self.present.sort_unstable();
            self.present.dedup();
        }
        self.present.iter().zip(0..).for_each(|(&key, slot)| self.slots[key as usize] = slot);
        self.counts.clear();
        self.counts.resize(n_channels * self.present.len(), 0);
        for (channel, counts) in self.counts.chunks_exact_mut(self.present.len()).enumerate() {
            let (keys, amounts) = entries.channel(channel);
            keys.iter().zip(amounts).for_each(|(&key, &amount)| counts[self.slots[key as usize] as usize] += amount);
        }
    }

    /// Cell `i` holds the subset whose bits are those of `i`; the last category always goes right.
    fn enumerate(&mut self, level: Level, scorer: &Scorer, floor: f64) -> Option<(f64, usize)> {
        let len = self.present.len();
        let stride = self.clear_cells(scorer, 1 << (len - 1));
        for (cells, counts) in self.cells.chunks_exact_mut(stride).zip(self.counts.chunks_exact(len)) {
            for (bit, &count) in counts[..len - 1].iter().enumerate() {
                let (without, with) = cells.split_at_mut(1 << bit);
                with.iter_mut().zip(without).for_each(|(with, without)| *with = *without + count);
            }
        }
        first_best(level, scorer, Table { cells: &self.cells, stride }, floor)
    }

    fn scan_in_order(&mut self, level: Level, scorer: &Scorer, class: usize, floor: f64) -> Option<(f64, Vec<u32>)> {
        let len = self.present.len();
        let stride = self.clear_cells(scorer, len);
        let count = |channel: usize, slot: usize| self.counts[channel * len + slot] as i64 as f64;
        let mean = |slot: usize| match scorer.measure {
            Measure::SquaredError => (count(1, slot) - count(2, slot)) / count(0, slot),
            _ => {
                count(class, slot)
                    / scorer.classes.iter().zip(0..).map(|(&(_, cost), c)| cost * count(c, slot)).sum::<f64>()
            }
        };
        self.order.clear();
        self.order.extend((0..len).map(|slot| (mean(slot), slot)));
        self.order.sort_by(|a, b| a.0.total_cmp(&b.0));
        for (cells, counts) in self.cells.chunks_exact_mut(stride).zip(self.counts.chunks_exact(len)) {
            let mut sum = 0;
            for (cell, &(_, slot)) in cells.iter_mut().zip(&self.order) {
                sum += counts[slot];
                *cell = sum;
            }
        }
        let (gain, last) = first_best(level, scorer, Table { cells: &self.cells, stride }, floor)?;
        let mut left: Vec<u32> = self.order[..=last].iter().map(|&(_, slot)| self.present[slot]).collect();
        left.sort_unstable();
        Some((gain, left))
    }

    /// Returns the stride. Cells left at zero have an empty side, and so never win.
    fn clear_cells(&mut self, scorer: &Scorer, n_candidates: usize) -> usize {
        let stride = n_candidates.next_multiple_of(LANES);
        self.cells.clear();
        self.cells.resize(scorer.totals.len() * stride, 0);
        stride
    }
}

/// The greatest gain in the table and its first cell, if it passes `floor`.
fn first_best(level: Level, scorer: &Scorer, table: Table<'_>, floor: f64) -> Option<(f64, usize)> {
    #[inline(always)]
    fn with<S: Simd>(simd: S, scorer: &Scorer, table: Table<'_>, mut floor: f64) -> Option<(f64, usize)> {
        let mut best = None;
        for at in (0..table.stride).step_by(LANES) {
            let gains = scorer.gains(simd, table, at);
            if gains.simd_gt(floor).any_true() {
                floor = gains.reduce_max();
                best = Some((floor, at + gains.simd_eq(floor).to_bitmask().trailing_zeros() as usize));
            }
        }
        best
    }
    dispatch!(level, simd => with(simd, scorer, table, floor))
}

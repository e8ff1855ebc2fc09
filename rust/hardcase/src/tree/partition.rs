//! Parting the rows of a node by its split.

use fearless_simd::{dispatch, mask32x8, mask64x8, prelude::*, u32x8, u64x8};

use super::amounts::{Group, Units};
use super::candidates::{Found, Source, Test};
use super::entries::{SLACK, range_of};
use super::model::{Operand, Rule};
use super::search::Missing;

/// The rows of a node, their amounts, and their keys for its split. Each goes on for [`SLACK`] or more past `len`.
pub(super) struct Keyed<'a> {
    pub len: usize,
    pub rows: &'a mut [u32],
    pub amounts: &'a mut [u64],
    pub keys: &'a mut [u32],
    pub groups: &'a [Group],
    /// The key of a missing value, if a row has it.
    pub missing: Option<u32>,
}

/// A split as the tree stores it.
pub(super) struct Parted {
    pub operand: Operand,
    pub threshold: f64,
    /// The two rows that the threshold is to lie between, instead.
    pub gap: Option<[u32; 2]>,
    pub missing_right: bool,
    pub n_left: usize,
}

pub(super) struct Partitioner {
    rows: [Vec<u32>; 2],
    amounts: [Vec<u64>; 2],
    /// For each category, 0 between splits.
    marks: Vec<u8>,
}

impl Partitioner {
    pub fn new(most_rows: usize) -> Self {
        Self {
            rows: [(); 2].map(|()| vec![0; most_rows + SLACK]),
            amounts: [(); 2].map(|()| vec![0; most_rows + SLACK]),
            marks: Vec::new(),
        }
    }

    /// Moves the rows that go left to the front, and writes the groups of both sides.
    pub fn part(&mut self, mut node: Keyed<'_>, found: Found, units: &Units, sides: &mut [Vec<Group>; 2]) -> Parted {
        match (found.test, found.source) {
            (Test::Subset(left), Source::Column(column)) => {
                let right = self.key_by_side(&mut node.keys[..node.len], &left);
                let n_left = self.move_rows(&mut node, 0, sides);
                let missing_right = match node.missing {
                    Some(missing) => left.last() != Some(&missing),
                    None => is_right_heavier(sides, units),
                };
                let (operand, threshold) = among_categories(column, [left, right], missing_right);
                Parted { operand, threshold, gap: None, missing_right, n_left }
            }
            (Test::Threshold(side, threshold), source) => {
                let gap = gap(&node, threshold);
                if side == Missing::Left {
                    node.keys[..node.len]
                        .iter_mut()
                        .for_each(|key| *key = if Some(*key) == node.missing { 0 } else { *key });
                }
                let n_left = self.move_rows(&mut node, threshold, sides);
                let missing_right = match node.missing {
                    Some(_) => side == Missing::Right,
                    None => is_right_heavier(sides, units),
                };
                let operand = match source {
                    Source::Column(column) => Operand::Column(column as u32),
                    Source::Projection(terms) => Operand::Rule(Rule::Projection(terms)),
                };
                Parted { operand, threshold: f64::INFINITY, gap, missing_right, n_left }
            }
            (Test::Subset(_), Source::Projection(_)) => unreachable!("projections are ordered"),
        }
    }

    /// Replaces each category by 0 if it is among `left` and otherwise by 1. Returns the others, each once.
    fn key_by_side(&mut self, keys: &mut [u32], left: &[u32]) -> Vec<u32> {
        const LEFT: u8 = 1;
        const MET: u8 = 2;
        self.marks.resize(self.marks.len().max(range_of(keys).1 as usize + 1), 0);
        left.iter().for_each(|&key| self.marks[key as usize] = LEFT);
        let mut right = Vec::new();
        for key in keys {
            let mark = &mut self.marks[*key as usize];
            if *mark == 0 {
                *mark = MET;
                right.push(*key);
            }
            *key = (*mark != LEFT).into();
        }
        left.iter().chain(&right).for_each(|&key| self.marks[key as usize] = 0);
        right
    }

    /// Keeps the order on each side.
    fn move_rows(&mut self, node: &mut Keyed<'_>, threshold: u32, sides: &mut [Vec<Group>; 2]) -> usize {
        dispatch!(crate::simd::level(), simd => self.move_with(simd, node, threshold, sides))
    }

    #[inline(always)]
    fn move_with<S: Simd>(
        &mut self,
        simd: S,
        node: &mut Keyed<'_>,
        threshold: u32,
        sides: &mut [Vec<Group>; 2],
    ) -> usize {
        sides.iter_mut().for_each(Vec::clear);
        let (mut start, mut ends) = (0, [0, 0]);
        for group in node.groups {
            let (before, end, mut sum) = (ends[0], start + group.len as usize, u64x8::splat(simd, 0));
            for at in (start..end).step_by(8) {
                let keys = u32x8::from_slice(simd, &node.keys[at..at + 8]);
                let rows = u32x8::from_slice(simd, &node.rows[at..at + 8]);
                let amounts = u64x8::from_slice(simd, &node.amounts[at..at + 8]);
                let (own, left) = ((1 << (end - at).min(8)) - 1, keys.simd_le(threshold).to_bitmask());
                for (side, lanes) in [left & own, !left & own].into_iter().enumerate() {
                    let (end, wide) = (ends[side], mask64x8::from_bitmask(simd, lanes));
                    rows.compress(mask32x8::from_bitmask(simd, lanes)).store_slice(&mut self.rows[side][end..end + 8]);
                    amounts.compress(wide).store_slice(&mut self.amounts[side][end..end + 8]);
                    ends[side] += lanes.count_ones() as usize;
                    sum = if side == 0 { wide.select(sum + amounts, sum) } else { sum };
                }
            }
            let left = Group { len: (ends[0] - before) as u32, amount: sum.reduce_sum(), ..*group };
            let right = Group { len: group.len - left.len, amount: group.amount - left.amount, ..*group };
            for (side, group) in sides.iter_mut().zip([left, right]) {
                side.push(group);
                side.truncate(side.len() - usize::from(group.len == 0));
            }
            start = end;
        }
        for (side, span) in [0..ends[0], ends[0]..node.len].into_iter().enumerate() {
            node.rows[span.clone()].copy_from_slice(&self.rows[side][..ends[side]]);
            node.amounts[span].copy_from_slice(&self.amounts[side][..ends[side]]);
        }
        ends[0]
    }
}

/// Where a split met no missing value, one goes to the heavier side, or right if neither is.
#[inline]
pub(super) fn is_right_heavier([left, right]: &[Vec<Group>; 2], units: &Units) -> bool {
    units.total(right) >= units.total(left)
}

/// The operand and threshold that send these categories left and right, and all others with the missing values.
pub(super) fn among_categories(column: usize, [left, right]: [Vec<u32>; 2], missing_right: bool) -> (Operand, f64) {
    let mut listed = if missing_right { left } else { right };
    listed.sort_unstable();
    let rule = Rule::Categories { column: column as u32, listed: listed.into() };
    (Operand::Rule(rule), if missing_right { 0.5 } else { -0.5 })
}

/// The midpoint; or `low` between neighbouring floats, where the midpoint rounds to one of them.
#[inline]
pub(crate) fn threshold_between(low: f64, high: f64) -> f64 {
    let middle = low.midpoint(high);
    if middle < high { middle } else { low }
}

/// A row with the greatest key up to `threshold`, and one with the least above it, unless that is missing.
fn gap(node: &Keyed<'_>, threshold: u32) -> Option<[u32; 2]> {
    // Counted on from the threshold and wrapping round, those keys are the last and the first.
    let (first, last) = crate::simd::vectorized(
        #[inline(always)]
        || {
            let (mut first, mut last) = (u64::MAX, 0);
            for (&key, &row) in node.keys[..node.len].iter().zip(node.rows.iter()) {
                let word = u64::from(key.wrapping_sub(threshold + 1)) << 32 | u64::from(row);
                (first, last) = (first.min(word), last.max(word));
            }
            (first, last)
        },
    );
    (node.missing != Some((first >> 32) as u32 + threshold + 1)).then_some([last as u32, first as u32])
}

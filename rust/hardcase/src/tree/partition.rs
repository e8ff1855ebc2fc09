//! Parting the rows of a node by its split.

use super::candidates::{Found, Source, Test};
use super::model::{Operand, Rule};
use super::search::Missing;
use super::training::Group;

/// The rows of a node, their amounts, and their keys for its split.
pub(super) struct Keyed<'a> {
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
    rows: Vec<u32>,
    amounts: Vec<u64>,
}

impl Partitioner {
    pub fn new(most_rows: usize) -> Self {
        Self { rows: vec![0; most_rows], amounts: vec![0; most_rows] }
    }

    /// Moves the rows that go left to the front, and writes the groups of both sides.
    pub fn part(&mut self, mut node: Keyed<'_>, found: Found, costs: &[f64], sides: &mut [Vec<Group>; 2]) -> Parted {
        let weight =
            |side: &[Group]| side.iter().map(|g| g.amount as i64 as f64 * costs[g.class as usize]).sum::<f64>();
        match (found.test, found.source) {
            (Test::Subset(left), Source::Column(column)) => {
                let mut right: Vec<u32> = Vec::new();
                for key in node.keys.iter_mut() {
                    let goes_right = left.binary_search(key).is_err();
                    right.extend(goes_right.then_some(*key));
                    *key = goes_right.into();
                }
                let n_left = self.move_rows(&mut node, 0, sides);
                let missing_right = match node.missing {
                    Some(missing) => left.last() != Some(&missing),
                    None => weight(&sides[1]) > weight(&sides[0]),
                };
                let mut listed = if missing_right { left } else { right };
                listed.sort_unstable();
                listed.dedup();
                let operand = Operand::Rule(Rule::Categories { column, listed: listed.into() });
                Parted { operand, threshold: if missing_right { 0.5 } else { -0.5 }, gap: None, missing_right, n_left }
            }
            (Test::Threshold(side, threshold), source) => {
                let gap = gap(&node, threshold);
                if side == Missing::Left {
                    node.keys.iter_mut().for_each(|key| *key = if Some(*key) == node.missing { 0 } else { *key });
                }
                let n_left = self.move_rows(&mut node, threshold, sides);
                let missing_right = match node.missing {
                    Some(_) => side == Missing::Right,
                    None => weight(&sides[1]) > weight(&sides[0]),
                };
                let operand = match source {
                    Source::Column(column) => Operand::Column(column),
                    Source::Projection(terms) => Operand::Rule(Rule::Projection(terms)),
                };
                Parted { operand, threshold: f64::INFINITY, gap, missing_right, n_left }
            }
            (Test::Subset(_), Source::Projection(_)) => unreachable!("projections are ordered"),
        }
    }

    /// Keeps the order on each side. Every row is written to both, so there is no branch to mispredict.
    fn move_rows(&mut self, node: &mut Keyed<'_>, threshold: u32, sides: &mut [Vec<Group>; 2]) -> usize {
        let len = node.rows.len();
        let (rows, amounts, keys) = (&mut node.rows[..len], &mut node.amounts[..len], &node.keys[..len]);
        let (right_rows, right_amounts) = (&mut self.rows[..len], &mut self.amounts[..len]);
        sides.iter_mut().for_each(Vec::clear);
        let (mut start, mut n_left) = (0, 0);
        for group in node.groups {
            let (before, end, mut sum) = (n_left, start + group.len as usize, 0);
            for at in start..end {
                let (row, amount, goes_left) = (rows[at], amounts[at], keys[at] <= threshold);
                (rows[n_left], amounts[n_left]) = (row, amount);
                (right_rows[at - n_left], right_amounts[at - n_left]) = (row, amount);
                n_left += usize::from(goes_left);
                sum += amount * u64::from(goes_left);
            }
            let left = Group { len: (n_left - before) as u32, amount: sum, ..*group };
            let right = Group { len: group.len - left.len, amount: group.amount - sum, ..*group };
            for (side, group) in sides.iter_mut().zip([left, right]) {
                side.push(group);
                side.truncate(side.len() - usize::from(group.len == 0));
            }
            start = end;
        }
        rows[n_left..].copy_from_slice(&right_rows[..len - n_left]);
        amounts[n_left..].copy_from_slice(&right_amounts[..len - n_left]);
        n_left
    }
}

/// A row with the greatest key up to `threshold`, and one with the least above it, unless that is missing.
fn gap(node: &Keyed<'_>, threshold: u32) -> Option<[u32; 2]> {
    // Counted on from the threshold and wrapping round, those keys are the last and the first.
    let (first, last) = crate::simd::vectorized(
        #[inline(always)]
        || {
            let (mut first, mut last) = (u64::MAX, 0);
            for (&key, &row) in node.keys.iter().zip(node.rows.iter()) {
                let word = u64::from(key.wrapping_sub(threshold + 1)) << 32 | u64::from(row);
                (first, last) = (first.min(word), last.max(word));
            }
            (first, last)
        },
    );
    (node.missing != Some((first >> 32) as u32 + threshold + 1)).then_some([last as u32, first as u32])
}

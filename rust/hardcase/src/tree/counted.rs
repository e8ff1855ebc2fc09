//! The steps of growing a tree of classes, for rows that are known only by their counts.
//!
//! Counts are the amount of every class, and then the number of rows. Each step calls the code that grows a tree in
//! memory, so both make the same choices to the last bit.

use fearless_simd::{dispatch, prelude::*};

use super::amounts::{Grid, Group, Units, check_costs};
use super::candidates::Source;
use super::categories::Subsets;
use super::draw::Draws;
use super::gain::{LANES, Scorer, Table};
use super::model::{Operand, Stats};
use super::node::Summary;
use super::partition::{among_categories, is_right_heavier, threshold_between};
use super::{Growth, Prepared, Role, Training, Tree, TreeParams};
use crate::{Context, Result, Stream, simd};

/// What holds for every node of one tree.
pub(crate) struct Judge<'a> {
    pub params: &'a TreeParams,
    units: Units,
    /// Of the root.
    weight: f64,
}

impl<'a> Judge<'a> {
    /// A judge for rows of which `class_rows` have some weight. It then needs [`Self::weigh_root`].
    pub fn new(params: &'a TreeParams, costs: &[f64], class_rows: &[u64], grid: Grid) -> Result<Self> {
        check_costs(costs, class_rows.len())?;
        let present = (0..class_rows.len()).filter(|&class| class_rows[class] > 0);
        Ok(Self { params, units: Units::new(costs.to_vec(), present, grid)?, weight: 0.0 })
    }

    pub fn weigh_root(&mut self, counts: &[u64]) {
        self.weight = self.units.total(&groups(counts));
    }

    pub fn node(&self, counts: &[u64]) -> Counted<'a> {
        let (groups, n_rows) = (groups(counts), counts[counts.len() - 1]);
        let mut summary = Summary::new(self.params, true, self.weight);
        summary.of_classes(&groups, &self.units);
        let mut channels: Vec<usize> = groups.iter().map(|group| group.class as usize).collect();
        if summary.scorer.min_rows > 1 {
            channels.push(counts.len() - 1);
            summary.scorer.totals.push(n_rows);
        }
        Counted { params: self.params, summary, channels, n_counts: counts.len(), n_rows: n_rows as usize }
    }

    /// The columns that the node with this seed tries, the first of which wins a tie.
    pub fn candidates(&self, seed: u64, width: usize, varies: impl Fn(usize) -> bool) -> Vec<usize> {
        let (mut draws, mut stream) = (Draws::new(width, 0, self.params, false), Stream::new(seed, 0));
        // The first number seeds the children.
        stream.bits();
        draws.begin(0..1);
        let mut columns = Vec::new();
        while let Some(Source::Column(column)) = draws.next(&[], &[], &mut stream) {
            draws.record(varies(column));
            columns.push(column);
        }
        columns
    }

    pub fn child_seeds(seed: u64) -> [u64; 2] {
        let left = Stream::new(seed, 0).bits();
        [left, !left]
    }

    /// The whole branch below a node, from its rows and their `amounts`, which are 1 if there are none.
    pub fn grow_branch(
        &self,
        rows: Training<'_>,
        amounts: &[u64],
        (depth, seed): (usize, u64),
        ctx: &Context,
    ) -> Result<Tree> {
        let training = rows.costs(&self.units.costs);
        let params = TreeParams { max_depth: self.params.max_depth.map(|most| most - depth), ..self.params.clone() };
        let data = Prepared::new(&training, &params, ctx)?;
        let sample = data.gather(|row| amounts.get(row).copied().unwrap_or(1), self.units.clone());
        let growth = Growth { data: &data, params: &params, role: Role::Round, ctx };
        Ok(growth.grow_branch(sample, self.weight, seed)?.0)
    }
}

fn groups(counts: &[u64]) -> Vec<Group> {
    let amounts = counts[..counts.len() - 1].iter().zip(0..);
    amounts.filter(|each| *each.0 > 0).map(|(&amount, class)| Group { class, len: 0, amount }).collect()
}

/// One node, whose splits can be scored.
pub(crate) struct Counted<'a> {
    params: &'a TreeParams,
    summary: Summary,
    /// Where each channel of the scorer is among the counts.
    channels: Vec<usize>,
    n_counts: usize,
    n_rows: usize,
}

impl Counted<'_> {
    pub fn may_split(&self, depth: usize) -> bool {
        self.summary.scorer.classes.len() > 1 && self.summary.may_split(self.n_rows, depth, self.params)
    }

    pub fn is_worth(&self, gain: f64) -> bool {
        self.summary.is_worth(gain, self.params)
    }

    pub fn priority(&self, gain: f64) -> u64 {
        self.summary.priority(gain)
    }

    /// For buckets in order, with `before` to the left of them all: the gain of a split after each, and the most that
    /// one inside it can gain. Either is -∞ where the limits allow no such split.
    pub fn cuts(&self, before: &[u64], buckets: &[u64]) -> (Vec<f64>, Vec<f64>) {
        #[inline(always)]
        fn score<S: Simd>(simd: S, scorer: &Scorer, table: Table<'_>, gains: &mut [f64], bounds: &mut [f64]) {
            for at in (0..gains.len()).step_by(LANES) {
                scorer.gains(simd, table, LANES + at).store_slice(&mut gains[at..at + LANES]);
                scorer.bounds(simd, table, LANES + at).store_slice(&mut bounds[at..at + LANES]);
            }
        }
        let len = buckets.len() / self.n_counts;
        let stride = LANES + len.next_multiple_of(LANES);
        let mut cells = vec![0; stride * self.channels.len()];
        for (row, &channel) in cells.chunks_exact_mut(stride).zip(&self.channels) {
            let mut sum = before[channel];
            row[LANES - 1] = sum;
            for (cell, counts) in row[LANES..].iter_mut().zip(buckets.chunks_exact(self.n_counts)) {
                sum += counts[channel];
                *cell = sum;
            }
        }
        let (mut gains, mut bounds) = (vec![0.0; stride - LANES], vec![0.0; stride - LANES]);
        let table = Table { cells: &cells, stride };
        dispatch!(simd::level(), simd => score(simd, &self.summary.scorer, table, &mut gains, &mut bounds));
        gains.truncate(len);
        bounds.truncate(len);
        (gains, bounds)
    }

    /// The gain of the best subset of two or more categories, given their counts in order, and its positions.
    pub fn best_subset(&self, categories: &[u64]) -> Option<(f64, Vec<u32>)> {
        let mut subsets = Subsets::default();
        subsets.present.extend(0..(categories.len() / self.n_counts) as u32);
        for &channel in &self.channels {
            subsets.counts.extend(categories[channel..].iter().step_by(self.n_counts));
        }
        subsets.best_of_counts(simd::level(), &self.summary.scorer, f64::NEG_INFINITY)
    }
}

/// What a split asks of its column.
pub(crate) enum Question {
    /// The greatest value that went left, and the least that went right, if any did.
    Between(f64, Option<f64>),
    /// The categories that went left and right.
    Among([Vec<u32>; 2]),
}

/// Writes a tree from the root down, the left side first.
pub(crate) struct Builder<'a> {
    judge: &'a Judge<'a>,
    tree: Tree,
}

impl<'a> Builder<'a> {
    pub fn new(judge: &'a Judge<'a>, n_columns: usize) -> Self {
        Self { judge, tree: Tree::seedling(n_columns, judge.units.costs.len()) }
    }

    fn stats(&self, counts: &[u64]) -> Stats {
        let node = self.judge.node(counts);
        let stats = node.summary.stats(node.n_rows, &self.judge.units);
        if node.summary.scorer.classes.len() > 1 { stats } else { Stats { impurity: 0.0, ..stats } }
    }

    pub fn leaf(&mut self, id: usize, counts: &[u64]) {
        self.tree.stats[id] = self.stats(counts);
        self.tree.settle(id, groups(counts).iter().map(|group| (group.class, self.judge.units.weigh(group))));
    }

    /// Returns the left child. `counts` are those of the node and its two children, and `missing_right` is where its
    /// missing values went, if it had any.
    pub fn split(
        &mut self,
        id: usize,
        (column, question): (usize, Question),
        missing_right: Option<bool>,
        [own, left, right]: [&[u64]; 3],
    ) -> usize {
        self.tree.stats[id] = Stats { missing_seen: missing_right.is_some().into(), ..self.stats(own) };
        let missing_right =
            missing_right.unwrap_or_else(|| is_right_heavier(&[left, right].map(groups), &self.judge.units));
        let (operand, threshold) = match question {
            Question::Between(low, high) => {
                (Operand::Column(column as u32), high.map_or(f64::INFINITY, |high| threshold_between(low, high)))
            }
            Question::Among(sides) => among_categories(column, sides, missing_right),
        };
        self.tree.branch(id, operand, threshold, missing_right)
    }

    pub fn graft(&mut self, id: usize, branch: &Tree) {
        self.tree.graft(id, branch, |_| false);
    }

    pub fn finish(self) -> Tree {
        let alpha = self.judge.params.ccp_alpha;
        if alpha > 0.0 { self.tree.pruned(alpha) } else { self.tree }
    }
}

//! Growing a tree, node by node.
//!
//! Each node has a seed of its own from its parent, so the order in which nodes are grown changes nothing.

use std::collections::BinaryHeap;
use std::sync::{Arc, Mutex};

use super::amounts::{Group, Units};
use super::candidates::{Finder, Found, Rows, Source};
use super::codes::{Cached, Storage};
use super::draw::Draws;
use super::entries::SLACK;
use super::model::{Rule, Stats};
use super::node::Summary;
use super::partition::{Keyed, Partitioner, threshold_between};
use super::sparse::Transposed;
use super::{Prepared, Sample, Target, Tree, TreeParams};
use crate::context::lock;
use crate::error::ensure;
use crate::{Context, Result, Stream, simd};

/// A node with fewer values than this to search is not worth a thread.
const SHARED_VALUES: usize = 1 << 16;

/// What else is being grown, which decides how a tree uses threads and reports progress.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Alone,
    /// One of a sequence of trees.
    Round,
    /// One of many trees that grow at once. It meets columns in random order even when it searches them all, so that
    /// the trees of a forest do not all break their ties the same way.
    Member,
}

#[derive(Clone, Copy)]
pub(crate) struct Growth<'a> {
    pub data: &'a Prepared<'a>,
    pub params: &'a TreeParams,
    pub role: Role,
    pub ctx: &'a Context<'a>,
}

/// A node that has its rows, but is not yet a split or a leaf.
struct Bud {
    id: usize,
    depth: usize,
    start: usize,
    len: usize,
    seed: u64,
    groups: Vec<Group>,
    /// Whether its rows are offsets in the [`Cached`] copy.
    is_cached: bool,
    /// Whether the finder still holds the keys of its best split.
    has_keys: bool,
    transposed: Option<Arc<Transposed>>,
}

impl Growth<'_> {
    pub(crate) fn grow(self, sample: Sample, seed: u64) -> Result<Tree> {
        let weight = sample.units.total(&sample.groups);
        let (tree, is_in_order) = self.grow_branch(sample, weight, seed)?;
        Ok(match tree {
            tree if self.params.ccp_alpha > 0.0 => tree.pruned(self.params.ccp_alpha),
            tree if is_in_order => tree,
            tree => tree.renumbered(|_| false),
        })
    }

    /// An unpruned branch of a tree whose root has this `weight`, and whether its nodes are in order.
    pub(super) fn grow_branch(self, sample: Sample, weight: f64, seed: u64) -> Result<(Tree, bool)> {
        let Sample { rows, amounts, groups, units } = sample;
        // Twice as many nodes must leave a bit of their 32 free.
        ensure(rows.len() <= 1 << 30, "X", "at most 1073741824 rows for one tree", rows.len())?;
        let root = Bud {
            id: 0,
            depth: 0,
            start: 0,
            len: rows.len(),
            seed,
            groups,
            is_cached: false,
            has_keys: false,
            transposed: None,
        };
        let mut grower = Grower::new(self, &units, weight, rows, amounts);
        let n_values = root.len * self.data.columns.x.n_columns();
        grower.has_threads = self.role != Role::Member && n_values >= SHARED_VALUES && self.ctx.threads() > 1;
        let is_in_order = match self.params.max_leaf_nodes {
            Some(most) => grower.grow_best_first(root, most).map(|()| false)?,
            None => grower.grow_on_threads(root)?,
        };
        Ok((grower.finish(), is_in_order))
    }
}

struct Grower<'a> {
    growth: Growth<'a>,
    units: &'a Units,
    /// Whether the other threads are free for this one's nodes.
    has_threads: bool,
    /// Of the whole tree.
    weight: f64,
    /// Each node owns a stretch of these two.
    rows: Vec<u32>,
    amounts: Vec<u64>,
    positions: Vec<u32>,
    cached: Option<Cached>,
    tree: Tree,
    /// Splits, each with the two rows that its threshold lies between. Reading them all at the end overlaps the waits.
    gaps: Vec<(usize, [u32; 2])>,
    summary: Summary,
    finder: Finder,
    draws: Draws,
    partitioner: Partitioner,
    spare_groups: Vec<Vec<Group>>,
    /// Since cancelling was last checked: the values searched, and the rows put in leaves.
    work: usize,
    settled: usize,
}

impl<'a> Grower<'a> {
    fn new(growth: Growth<'a>, units: &'a Units, weight: f64, mut rows: Vec<u32>, mut amounts: Vec<u64>) -> Self {
        rows.extend([0; SLACK]);
        amounts.extend([0; SLACK]);
        let Growth { data, params, role, .. } = growth;
        let x = &data.columns.x;
        Self {
            positions: vec![0; if x.is_sparse() { x.n_rows() } else { 0 }],
            tree: Tree::seedling(x.n_columns(), data.n_classes),
            finder: Finder::new(simd::level(), rows.len()),
            draws: Draws::new(x.n_columns(), data.columns.scales.len(), params, role == Role::Member),
            partitioner: Partitioner::new(rows.len()),
            summary: Summary::new(params, data.n_classes > 0, weight),
            has_threads: false,
            cached: None,
            gaps: Vec::new(),
            spare_groups: Vec::new(),
            work: 0,
            settled: 0,
            growth,
            units,
            weight,
            rows,
            amounts,
        }
    }

    /// Grows the large nodes here, each on all threads, and then the subtrees below them, each on one. Returns whether
    /// there were none, which leaves the nodes in their final order.
    fn grow_on_threads(&mut self, root: Bud) -> Result<bool> {
        let Growth { params, ctx, data, .. } = self.growth;
        let width = params.max_features.of(data.columns.x.n_columns()).max(4);
        let least = (SHARED_VALUES / width / 4).max(256);
        let most = if self.has_threads { root.len / (4 * ctx.threads()) } else { 0 };
        let mut buds = self.grow_depth_first(root, |len| (least..=most).contains(&len))?;
        buds.sort_by_key(|bud| std::cmp::Reverse(bud.len));
        let (growth, units, weight, rows, amounts) = (self.growth, self.units, self.weight, &self.rows, &self.amounts);
        let subtrees = ctx.map(buds, |bud| {
            let (id, span) = (bud.id, bud.start..bud.start + bud.len);
            let mut grower = Grower::new(growth, units, weight, rows[span.clone()].to_vec(), amounts[span].to_vec());
            grower.grow_depth_first(Bud { id: 0, start: 0, ..bud }, |_| false)?;
            Ok((id, grower.finish()))
        })?;
        subtrees.iter().for_each(|(id, subtree)| self.tree.graft(*id, subtree, |_| false));
        Ok(subtrees.is_empty())
    }

    /// Returns the nodes that it left alone, because `is_put_off` holds for their number of rows.
    fn grow_depth_first(&mut self, root: Bud, is_put_off: impl Fn(usize) -> bool) -> Result<Vec<Bud>> {
        let (mut stack, mut put_off) = (vec![root], Vec::new());
        while let Some(mut bud) = stack.pop() {
            if is_put_off(bud.len) && self.growth.params.max_depth != Some(bud.depth) {
                put_off.push(bud);
            } else if let Some(found) = self.examine(&mut bud)? {
                let [left, right] = self.split(bud, found);
                stack.extend([right, left]);
            } else {
                self.settle(bud);
            }
        }
        Ok(put_off)
    }

    fn grow_best_first(&mut self, root: Bud, most_leaves: usize) -> Result<()> {
        let (mut waiting, mut queue, mut fresh) = (Vec::new(), BinaryHeap::new(), vec![root]);
        for n_leaves in 1.. {
            for mut bud in fresh.drain(..) {
                match self.examine(&mut bud)? {
                    Some(found) => {
                        // The older of two equal nodes comes first.
                        queue.push((self.summary.priority(found.gain), !waiting.len()));
                        waiting.push(Some((bud, found)));
                    }
                    None => self.settle(bud),
                }
            }
            let next = queue.pop().filter(|_| n_leaves < most_leaves).and_then(|(_, age)| waiting[!age].take());
            let Some((mut bud, found)) = next else { break };
            self.locate(&mut bud)?;
            bud.has_keys = false;
            fresh.extend(self.split(bud, found));
        }
        waiting.into_iter().flatten().for_each(|(bud, _)| self.settle(bud));
        Ok(())
    }

    /// Records the node's statistics, and returns its best split if the limits allow one.
    fn examine(&mut self, bud: &mut Bud) -> Result<Option<Found>> {
        let Growth { data, params, .. } = self.growth;
        let span = bud.start..bud.start + bud.len;
        if let (Target::Classes(_), [only]) = (data.target, &bud.groups[..]) {
            self.tree.stats[bud.id] =
                Stats { weight: self.units.weigh(only), n_rows: bud.len as u32, ..Stats::default() };
            return Ok(None);
        }
        self.summary.of_classes(&bud.groups, self.units);
        let varies = match data.target {
            Target::Classes(_) => true,
            Target::Values(y) => {
                let cached = self.cached.as_ref().filter(|_| bud.is_cached);
                let values =
                    self.rows[span.clone()].iter().map(|&row| y[cached.map_or(row, |copy| copy.row(row)) as usize]);
                self.summary.add_values(values, &self.amounts[span], self.units)
            }
        };
        let stats = self.summary.stats(bud.len, self.units);
        self.tree.stats[bud.id] = if varies { stats } else { Stats { impurity: 0.0, ..stats } };
        self.tree.nodes[bud.id].number = self.summary.mean;
        if !varies || !self.summary.may_split(bud.len, bud.depth, params) {
            return Ok(None);
        }
        self.summary.finish(bud.len);
        self.locate(bud)?;
        Ok(self.search(bud)?.filter(|found| self.summary.is_worth(found.gain, params)))
    }

    /// Brings the node's keys close to hand.
    fn locate(&mut self, bud: &mut Bud) -> Result<()> {
        let (columns, rows) = (&self.growth.data.columns, &mut self.rows[bud.start..bud.start + bud.len]);
        match &columns.storage {
            Storage::Sparse(codes) => {
                rows.iter().zip(0..).for_each(|(&row, at)| self.positions[row as usize] = at);
                if bud.transposed.as_ref().is_none_or(|transposed| transposed.is_too_wide_for(bud.len)) {
                    bud.transposed = Some(Arc::new(Transposed::new(&columns.x, codes, rows, self.growth.ctx)?));
                }
            }
            // There is one copy, so it serves only where each subtree is finished here before the next is begun.
            Storage::Dense { by_row: Some(by_row), cached_rows, by_column }
                if !bud.is_cached && bud.len <= *cached_rows && !self.has_threads =>
            {
                self.cached.get_or_insert_with(|| Cached::new(by_row, by_column.len())).fill(by_row, rows);
                bud.is_cached = true;
            }
            Storage::Dense { .. } => {}
        }
        Ok(())
    }

    fn search(&mut self, bud: &mut Bud) -> Result<Option<Found>> {
        let Growth { data, ctx, role, .. } = self.growth;
        let span = bud.start..bud.start + bud.len;
        let node = Rows {
            columns: &data.columns,
            rows: &self.rows[span.clone()],
            amounts: &self.amounts[span.clone()],
            summary: &self.summary,
            cached: self.cached.as_ref().filter(|_| bud.is_cached),
            transposed: bud.transposed.as_deref(),
            positions: &self.positions,
        };
        if self.has_threads && self.draws.is_in_order() && bud.len * data.columns.x.n_columns() >= SHARED_VALUES {
            return search_on_threads(&node, ctx);
        }
        let ceiling = self.finder.ceiling(&node, self.draws.wanted);
        let (mut best, mut stream) = (None::<Found>, Stream::new(bud.seed, 0));
        bud.seed = stream.bits();
        bud.has_keys = node.transposed.is_none();
        self.draws.begin(span);
        while let Some(source) = self.draws.next(&data.columns.kinds, &data.columns.scales, &mut stream) {
            let varies = self.finder.improve(&node, source, &mut best);
            self.draws.record(varies);
            if best.as_ref().is_some_and(|best| best.gain >= ceiling) {
                break;
            }
            self.work += bud.len + 64;
            if self.work > 1 << 20 {
                ctx.advance(if role == Role::Alone { self.settled } else { 0 });
                (self.work, self.settled) = (0, 0);
                ctx.check()?;
            }
        }
        Ok(best)
    }

    fn split(&mut self, bud: Bud, found: Found) -> [Bud; 2] {
        let node = Rows {
            columns: &self.growth.data.columns,
            rows: &self.rows[bud.start..bud.start + bud.len],
            amounts: &[],
            summary: &self.summary,
            cached: self.cached.as_ref().filter(|_| bud.is_cached),
            transposed: bud.transposed.as_deref(),
            positions: &self.positions,
        };
        let kind = node.kind(&found.source);
        let range = if bud.has_keys { self.finder.recall() } else { self.finder.load(&node, &found.source) };
        let mut groups = [(); 2].map(|()| self.spare_groups.pop().unwrap_or_default());
        let keyed = Keyed {
            len: bud.len,
            rows: &mut self.rows[bud.start..],
            amounts: &mut self.amounts[bud.start..],
            keys: &mut self.finder.keys,
            groups: &bud.groups,
            missing: (range.1 == kind.missing).then_some(kind.missing),
        };
        self.tree.stats[bud.id].missing_seen = keyed.missing.is_some().into();
        let parted = self.partitioner.part(keyed, found, self.units, &mut groups);
        let id = self.tree.branch(bud.id, parted.operand, parted.threshold, parted.missing_right);
        let (is_cached, cached) = (bud.is_cached, self.cached.as_ref().filter(|_| bud.is_cached));
        self.gaps.extend(parted.gap.map(|gap| (bud.id, gap.map(|row| cached.map_or(row, |copy| copy.row(row))))));
        self.spare_groups.push(bud.groups);
        let ([left, right], depth, n_left) = (groups, bud.depth + 1, parted.n_left);
        let (start, len, transposed) = (bud.start + n_left, bud.len - n_left, bud.transposed);
        [
            Bud {
                id,
                depth,
                start: bud.start,
                len: n_left,
                seed: bud.seed,
                groups: left,
                is_cached,
                has_keys: false,
                transposed: transposed.clone(),
            },
            Bud {
                id: id + 1,
                depth,
                start,
                len,
                seed: !bud.seed,
                groups: right,
                is_cached,
                has_keys: false,
                transposed,
            },
        ]
    }

    fn settle(&mut self, bud: Bud) {
        if self.tree.n_classes > 0 {
            self.tree.settle(bud.id, bud.groups.iter().map(|group| (group.class, self.units.weigh(group))));
        }
        self.settled += bud.len;
        self.spare_groups.push(bud.groups);
    }

    fn finish(mut self) -> Tree {
        let columns = &self.growth.data.columns;
        let place = |&(id, rows): &(usize, [u32; 2])| Some((self.tree.nodes[id].column()?, rows));
        let mut values = columns.pairs(self.gaps.iter().filter_map(place)).into_iter();
        for (id, rows) in self.gaps {
            let node = &mut self.tree.nodes[id];
            let [low, high] = match node.rule().map(|rule| &self.tree.rules[rule]) {
                Some(Rule::Projection(terms)) => rows.map(|row| columns.project(row, terms)),
                _ => values.next().unwrap_or_default(),
            };
            node.number = threshold_between(low, high);
        }
        self.growth.ctx.advance(if self.growth.role == Role::Alone { self.settled } else { 0 });
        self.tree.nodes.shrink_to_fit();
        self.tree.stats.shrink_to_fit();
        self.tree
    }
}

/// Searches every column. Each thread meets its columns in order, so of equal gains it keeps the lowest column.
fn search_on_threads(node: &Rows<'_>, ctx: &Context) -> Result<Option<Found>> {
    let (width, overall) = (node.columns.x.n_columns(), Mutex::new(None::<Found>));
    let strip = width.div_ceil(16 * ctx.threads());
    let scratch = || (Finder::new(simd::level(), node.rows.len()), None);
    ctx.for_each_with((0..width).step_by(strip), scratch, |(finder, best), first| {
        for column in first..width.min(first + strip) {
            finder.improve(node, Source::Column(column), best);
        }
        let rank = |found: &Found| match found.source {
            Source::Column(column) => (found.gain, !column),
            Source::Projection(_) => (found.gain, 0),
        };
        let mut overall = lock(&overall);
        if best.as_ref().map(rank) > overall.as_ref().map(rank) {
            overall.clone_from(best);
        }
        Ok(())
    })?;
    Ok(lock(&overall).take())
}

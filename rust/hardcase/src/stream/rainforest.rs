//! RainForest (Gehrke, Ramakrishnan and Ganti 1998): growing the open nodes, pass by pass.
//!
//! While the counts of all open nodes fit in memory, the rows are only read again. Once they do not, or once nodes
//! are small enough to finish in memory, the rows are written to a few files, each of which is then a job of its own.
//! Where even one node's counts do not fit, a pass takes as many of its columns as do.

use std::path::Path;

use super::avc::Probe;
use super::budget::Budget;
use super::inquiry::Stretch;
use super::origin::Origin;
use super::outline::{Fate, Outline, ROOT};
use super::pass::{Feed, Kept, Pass, Request, Tally};
use super::scheme::Scheme;
use super::source::Prints;
use super::store::Store;
use crate::tree::Training;
use crate::{Context, Result};

/// About the most files that one pass writes to.
const FAN_OUT: u64 = 32;
/// Finishing a node in memory costs about as much as counting it for this many levels.
const LEVELS_WORTH_KEEPING: usize = 6;
/// Writing rows and reading them back costs about as much as this many passes.
const PASSES_WORTH_WRITING: usize = 3;
/// Rows are written once they would be sent down more levels than this in every pass.
const MOST_LEVELS_ROUTED: usize = 16;

/// Some open nodes, and where their rows are.
pub(super) struct Job {
    /// All of the rows have reached this node.
    pub top: usize,
    pub nodes: Vec<usize>,
    /// `None` for the origin.
    pub stores: Option<Vec<Store>>,
}

/// Probes for the last pending stretches of some nodes, whose positions are their targets, node by node.
pub(super) struct Plan {
    probes: Vec<Probe>,
    /// What it would take to count all that is pending.
    pub wanted: usize,
}

pub(super) struct Grower<'a> {
    pub outline: Outline<'a>,
    pub scheme: &'a Scheme,
    pub budget: Budget<'a>,
    pub origin: Origin<'a>,
    pub prints: &'a Prints,
    pub spill_dir: &'a Path,
    /// Whether rows that are needed again are copied, so as to scan the origin less.
    pub copies: bool,
    pub ctx: &'a Context<'a>,
    pub n_scans: usize,
    pub n_spilled: u64,
}

impl Grower<'_> {
    pub fn run(&mut self, mut jobs: Vec<Job>) -> Result<()> {
        while let Some(mut job) = jobs.pop() {
            job.nodes = self.outline.frontier(&job.nodes);
            if job.nodes.is_empty() {
                continue;
            }
            let (kept, counted) = self.choose_kept(&job.nodes);
            let plan = self.plan(&counted, self.budget.room - self.budget.to_keep(self.n_rows(&kept)));
            if let Some(groups) = self.choose_partitions(&job, &plan).filter(|_| !counted.is_empty()) {
                jobs.extend(self.partition(&job, groups)?);
            } else {
                self.advance(&job, &counted, plan, &kept)?;
                jobs.push(job);
            }
        }
        Ok(())
    }

    fn n_rows(&self, nodes: &[usize]) -> u64 {
        nodes.iter().map(|&id| self.outline.nodes[id].n_rows()).sum()
    }

    /// Whether a branch depends on its own rows alone, which it does not when the whole tree's leaves are limited.
    fn stands_alone(&self, id: usize) -> bool {
        id == ROOT || self.outline.judge.params.max_leaf_nodes.is_none()
    }

    /// The nodes to finish in memory in the next pass, and the others.
    fn choose_kept(&self, nodes: &[usize]) -> (Vec<usize>, Vec<usize>) {
        let all_fit = self.origin.is_local() && self.n_rows(nodes) <= self.budget.most_kept();
        let mut spare_rows = self.budget.most_kept() / if all_fit { 1 } else { 2 };
        nodes.iter().partition(|&&id| {
            let n_rows = self.outline.nodes[id].n_rows();
            // Here the rows take less room than their counts would over the next few levels.
            let is_small = || n_rows as usize * self.scheme.width() * 4 <= 2 * self.plan(&[id], usize::MAX).wanted;
            let is_kept = self.stands_alone(id) && n_rows <= spare_rows && (all_fit || is_small());
            spare_rows -= if is_kept { n_rows } else { 0 };
            is_kept
        })
    }

    /// The groups of nodes to write to a file each, if that is better than reading all rows again.
    fn choose_partitions(&self, job: &Job, plan: &Plan) -> Option<Vec<Vec<usize>>> {
        let (nodes, n_rows) = (job.nodes.iter().map(|&id| &self.outline.nodes[id]), self.n_rows(&job.nodes));
        let n_read = job.stores.as_ref().map_or(self.prints.whole.n_rows, |all| all.iter().map(|s| s.n_rows).sum());
        let levels = |depth: usize| self.outline.judge.params.max_depth.map_or(usize::MAX, |most| most - depth);
        let is_ripe = |n_rows, depth| n_rows <= self.budget.most_kept() && levels(depth) > LEVELS_WORTH_KEEPING;
        let ripe: u64 = nodes.clone().filter(|node| is_ripe(node.n_rows(), node.depth)).map(|node| node.n_rows()).sum();
        let is_last_level = nodes.clone().all(|node| levels(node.depth) == 1);
        let overflows = plan.wanted / if is_last_level { PASSES_WORTH_WRITING } else { 1 } > self.budget.room;
        let groups = if self.stands_alone(job.nodes[0]) { self.group(&job.nodes) } else { vec![job.nodes.clone()] };

        let is_far = |depth: usize| depth > self.outline.nodes[job.top].depth + MOST_LEVELS_ROUTED;
        let is_shorter = groups.len() > 1 || self.outline.common_ancestor(&job.nodes) != job.top;
        let spares_work = 4 * n_rows < n_read || (is_shorter && nodes.clone().any(|node| is_far(node.depth)));
        let spares_origin = job.stores.is_none() && (self.copies || self.n_scans > 2 * MOST_LEVELS_ROUTED);
        let spares_memory = groups.len() > 1 && (overflows || 2 * ripe > n_rows);
        (self.origin.is_local() && (spares_work || spares_origin || spares_memory)).then_some(groups)
    }

    /// Neighbouring nodes, together small enough to finish in memory unless that takes too many files.
    fn group(&self, nodes: &[usize]) -> Vec<Vec<usize>> {
        let most = self.budget.most_kept().max(2 * self.n_rows(nodes) / FAN_OUT);
        let (mut groups, mut n_rows) = (vec![Vec::new()], 0);
        for &id in nodes {
            let own = self.outline.nodes[id].n_rows();
            if n_rows > 0 && n_rows + own > most {
                groups.push(Vec::new());
                n_rows = 0;
            }
            n_rows += own;
            groups.last_mut().into_iter().for_each(|group| group.push(id));
        }
        groups
    }

    /// Writes each group's rows to a file. The smallest job comes last, to be done first, which keeps few files open.
    fn partition(&mut self, job: &Job, mut groups: Vec<Vec<usize>>) -> Result<Vec<Job>> {
        groups.sort_by_key(|group| std::cmp::Reverse(self.n_rows(group)));
        let targets = groups.iter().enumerate().flat_map(|(target, group)| group.iter().map(move |&id| (id, target)));
        let request = Request { router: self.outline.router(job.top, targets), ..Request::default() };
        let mut stores = groups.iter().map(|_| Store::new(self.spill_dir).map(Some)).collect::<Result<Vec<_>>>()?;
        self.scan(job.stores.as_deref(), request, None, &mut stores)?;
        let job = |(nodes, store): (Vec<usize>, Option<Store>)| Job {
            top: self.outline.common_ancestor(&nodes),
            stores: Some(store.into_iter().collect()),
            nodes,
        };
        Ok(groups.into_iter().zip(stores).map(job).collect())
    }

    /// As many probes as fit in `room`, and at least one. A list settles a stretch at once, so as many are lists as can be.
    pub fn plan(&self, nodes: &[usize], room: usize) -> Plan {
        let mut most_listed = self.budget.most_listed();
        loop {
            let mut plan = Plan { probes: Vec::new(), wanted: 0 };
            for (target, &id) in nodes.iter().enumerate() {
                for stretch in self.outline.inquiry(id).iter().flat_map(|inquiry| inquiry.pending.iter().rev()) {
                    let probe = self.budget.probe(stretch, target, self.outline.nodes[id].n_rows(), most_listed);
                    plan.wanted += probe.n_bytes(self.scheme);
                    plan.probes.extend((plan.wanted <= room || plan.probes.is_empty()).then_some(probe));
                }
            }
            if plan.wanted <= room || most_listed == 0 {
                return plan;
            }
            most_listed /= 4;
        }
    }

    /// One pass, which counts for some nodes and finishes others in memory.
    pub fn advance(&mut self, job: &Job, counted: &[usize], plan: Plan, kept: &[usize]) -> Result<()> {
        let counted = &counted[..plan.probes.last().map_or(0, |probe| probe.target + 1)];
        let mut probes = plan.probes;
        probes.sort_by_key(|probe| probe.column);
        let sizes = kept.iter().map(|&id| self.outline.nodes[id].n_rows() as usize);
        let request = Request {
            router: self.outline.router(job.top, counted.iter().chain(kept).copied().zip(0..)),
            probes: probes.clone(),
            kept: (counted.len()..).zip(sizes).collect(),
            wants_totals: false,
        };
        let Tally { sets, kept: rows, .. } = self.scan(job.stores.as_deref(), request, None, &mut [])?;
        let mut by_node = vec![Vec::new(); counted.len()];
        probes.into_iter().zip(sets).for_each(|(probe, words)| by_node[probe.target].push((probe, words)));
        self.absorb(counted, by_node)?;
        self.finish_in_memory(kept, rows)
    }

    /// Reads the stores, or else the origin, once. It adds to `tally` if there is one.
    pub fn scan(
        &mut self,
        from: Option<&[Store]>,
        mut request: Request,
        tally: Option<Tally>,
        stores: &mut [Option<Store>],
    ) -> Result<Tally> {
        let n_stored = |stores: &[Option<Store>]| stores.iter().flatten().map(|store| store.n_rows).sum::<u64>();
        // The amounts of the root are known only once the survey has fixed their grid.
        request.wants_totals = self.n_scans == 1;
        let (mut tally, before) = (tally.unwrap_or_else(|| Tally::blank(&request, self.scheme)), n_stored(stores));
        let (scheme, tiling, ctx) = (self.scheme, self.budget.tiling, self.ctx);
        let pass = Pass { scheme, tiling, request: &request, tally: &mut tally, stores, ctx };
        if let Some(from) = from {
            pass.run(Feed::Stores(from))?;
        } else {
            self.origin.tally(pass)?.check(self.prints, |part| self.origin.name(part))?;
            self.n_scans += 1;
        }
        self.n_spilled += n_stored(stores) - before;
        if request.wants_totals {
            self.outline.judge.weigh_root(&tally.totals);
            self.outline.nodes[ROOT].counts.clone_from(&tally.totals);
        }
        Ok(tally)
    }

    /// Gives each of these open nodes its counts, and settles those that then can be.
    pub fn absorb(&mut self, nodes: &[usize], counts: Vec<Vec<(Probe, Vec<u64>)>>) -> Result<()> {
        let fates: Vec<Fate> =
            nodes.iter().map(|&id| std::mem::replace(&mut self.outline.nodes[id].fate, Fate::Leaf)).collect();
        let (scheme, outline) = (self.scheme, &self.outline);
        let fates = self.ctx.map(nodes.iter().zip(fates).zip(counts), |((&id, mut fate), mut counts)| {
            if let Fate::Open(inquiry) = &mut fate {
                let mut stretches: Vec<Stretch> = inquiry.pending.split_off(inquiry.pending.len() - counts.len());
                stretches.sort_by_key(|stretch| (stretch.column, stretch.range.low));
                counts.sort_by_key(|(probe, _)| (probe.column, probe.range.low));
                let (sets, node) =
                    (counts.into_iter().map(|(probe, words)| probe.read(words, scheme)), &outline.nodes[id]);
                inquiry.absorb(stretches.into_iter().zip(sets), (&outline.judge, &node.counts, node.seed), scheme);
            }
            Ok(fate)
        })?;
        for (&id, fate) in nodes.iter().zip(fates) {
            self.outline.nodes[id].fate = fate;
            self.outline.conclude(id);
        }
        Ok(())
    }

    /// Grows each large branch on all threads, and the small ones side by side.
    fn finish_in_memory(&mut self, nodes: &[usize], rows: Vec<Kept>) -> Result<()> {
        let (scheme, outline, ctx, n_categories) = (self.scheme, &self.outline, self.ctx, self.scheme.n_categories());
        let grow = |(&id, kept): (&usize, Kept)| {
            let (node, training) = (&outline.nodes[id], Training::classes(kept.features(scheme)?, &kept.classes));
            let branch = outline.judge.grow_branch(
                training.categories(&n_categories),
                &kept.amounts,
                (node.depth, node.seed),
                ctx,
            );
            Ok((id, branch?))
        };
        let fair_share = self.n_rows(nodes) as usize / (2 * ctx.threads());
        let (large, small): (Vec<_>, Vec<_>) =
            nodes.iter().zip(rows).partition(|each| each.1.classes.len() > fair_share);
        let branches = ctx.unreported(|| -> Result<_> {
            Ok([large.into_iter().map(grow).collect::<Result<Vec<_>>>()?, ctx.map(small, grow)?])
        })?;
        branches.into_iter().flatten().for_each(|(id, branch)| self.outline.nodes[id].fate = Fate::Grown(branch));
        Ok(())
    }
}

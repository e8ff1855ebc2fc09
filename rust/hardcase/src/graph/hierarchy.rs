//! Ever coarser copies of a linear system on a graph, for the multigrid cycle.
//!
//! Each node of a level is an aggregate of strongly joined nodes of the level below, and its equation is the sum of
//! theirs. Every level is then renumbered so that an aggregate's members are consecutive, which also puts most of a
//! node's neighbours near it in memory.

use bytemuck::{Pod, Zeroable};

use super::weights::{build_rows_with, edges, rows_per_task};
use crate::data::{Csr, group_by};
use crate::{Context, Result};

/// Both ends of a strong edge give it at least this share of their heaviest edge's weight.
const STRONG: f64 = 0.2;
/// If every node's anchor is this share of its diagonal, the system is well conditioned as it stands.
const WELL_ANCHORED: f64 = 0.08;
/// In place of a node's aggregate or position: it has none yet, or it is held fixed and never will.
const UNASSIGNED: u32 = u32::MAX;
const FIXED: u32 = u32::MAX - 1;

/// How many edges ahead a pass asks for its memory. A level ends with this many that belong to no row.
pub(super) const LOOKAHEAD: usize = 32;

/// The matrix `diag(anchors) + D - W` on the free nodes of a graph.
pub(super) struct Equations<'a> {
    /// Its columns are in no particular order.
    weights: Csr<'a, f64>,
    free: Vec<u32>,
    /// For each free node: its tie to zero, which includes its edges to fixed nodes; its diagonal; and the weight
    /// from which an edge is strong for it. That is infinite for a fixed node.
    anchors: Vec<f64>,
    diagonal: Vec<f64>,
    least_strong: Vec<f64>,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Edge {
    pub to: u32,
    pub weight: f32,
}

/// Equations with each row divided by its diagonal, which brings weights of any size within the range of `f32`.
pub(super) struct Level {
    pub starts: Vec<usize>,
    pub edges: Vec<Edge>,
    pub anchors: Vec<f32>,
    pub diagonal: Vec<f64>,
    /// Where each aggregate's members start, and the last one's end. It is empty on the coarsest level.
    pub aggregates: Vec<usize>,
}

impl<'a> Equations<'a> {
    pub fn new(
        weights: Csr<'a, f64>,
        is_free: impl Fn(usize) -> bool + Sync,
        mut anchors: Vec<f64>,
        ctx: &Context,
    ) -> Result<Self> {
        let (n, chunk) = (anchors.len(), rows_per_task(anchors.len(), weights.values().len()));
        let (mut diagonal, mut least_strong) = (vec![0.0; n], vec![f64::INFINITY; n]);
        let parts = anchors.chunks_mut(chunk).zip(diagonal.chunks_mut(chunk).zip(least_strong.chunks_mut(chunk)));
        ctx.for_each((0..n).step_by(chunk).zip(parts), |(first, (anchors, (diagonal, least_strong)))| {
            for i in (0..anchors.len()).filter(|i| is_free(first + i)) {
                let (mut inner, mut heaviest) = (0.0, 0.0);
                for (j, weight) in edges(&weights, first + i) {
                    if is_free(j) {
                        (inner, heaviest) = (inner + weight, if weight > heaviest { weight } else { heaviest });
                    } else {
                        anchors[i] += weight;
                    }
                }
                (diagonal[i], least_strong[i]) = (anchors[i] + inner, STRONG * heaviest);
            }
            Ok(())
        })?;
        let free = (0..n as u32).filter(|&node| is_free(node as usize)).collect();
        Ok(Self { weights, free, anchors, diagonal, least_strong })
    }

    fn free(&self) -> impl Iterator<Item = usize> {
        self.free.iter().map(|&node| node as usize)
    }

    /// Each node's aggregate, and their number, which is at most about half that of the free nodes.
    fn aggregate(&self) -> (Vec<u32>, usize) {
        let (mut parents, mut count, mut members) = (vec![FIXED; self.anchors.len()], 0, Vec::new());
        self.free().for_each(|node| parents[node] = UNASSIGNED);
        for node in self.free() {
            if parents[node] != UNASSIGNED {
                continue;
            }
            members.resize(self.weights.row(node).0.len(), 0);
            let (mut n_strong, mut n_unassigned) = (0, 0);
            for (j, weight) in edges(&self.weights, node) {
                let is_strong = (weight >= self.least_strong[node]) & (weight >= self.least_strong[j]);
                members[n_unassigned] = j;
                n_strong += usize::from(is_strong);
                n_unassigned += usize::from(is_strong & (parents[j] == UNASSIGNED));
            }
            if 2 * n_unassigned > n_strong {
                members[..n_unassigned].iter().chain([&node]).for_each(|&j| parents[j] = count);
                count += 1;
            }
        }
        // The rest follow their heaviest edge. Nodes without edges need no help, and share one aggregate.
        let mut loner = None;
        for node in self.free() {
            if parents[node] == UNASSIGNED {
                let is_heaviest =
                    |&(j, weight): &(usize, f64)| STRONG * weight == self.least_strong[node] && parents[j] != FIXED;
                let partner =
                    edges(&self.weights, node).find(is_heaviest).map_or_else(|| *loner.get_or_insert(node), |(j, _)| j);
                if parents[partner] == UNASSIGNED {
                    parents[partner] = count;
                    count += 1;
                }
                parents[node] = parents[partner];
            }
        }
        (parents, count as usize)
    }

    fn coarsen(&self, parents: &[u32], count: usize, ctx: &Context) -> Result<Equations<'static>> {
        // Fixed nodes fall in one more group, which is left out.
        let keys: Vec<u32> = parents.iter().map(|&parent| parent.min(count as u32)).collect();
        let members = group_by(&keys, count + 1);
        let scratch = || (vec![0.0; count + 1], vec![0; count + 2]);
        let weights =
            build_rows_with(count, count, self.weights.values().len(), ctx, scratch, |(sums, met), own, row| {
                let mut n_met = 0;
                for &member in members.of(own) {
                    for (j, weight) in edges(&self.weights, member as usize) {
                        let sum = &mut sums[keys[j] as usize];
                        met[n_met] = keys[j];
                        n_met += usize::from(*sum == 0.0);
                        *sum += weight;
                    }
                }
                let totals = met[..n_met].iter().map(|&other| (other, std::mem::take(&mut sums[other as usize])));
                row.extend(totals.filter(|&(other, _)| ![own, count].contains(&(other as usize))));
            })?;
        let anchors = (0..count).map(|own| members.of(own).iter().map(|&j| self.anchors[j as usize]).sum()).collect();
        Equations::new(weights, |_| true, anchors, ctx)
    }

    /// The level with the free nodes in this `order`, and the position of each node in it.
    fn renumber(&self, order: &[u32], aggregates: Vec<usize>, ctx: &Context) -> Result<(Level, Vec<u32>)> {
        let (mut positions, mut starts) = (vec![FIXED; self.anchors.len()], vec![0; order.len() + 1]);
        for (position, &node) in order.iter().enumerate() {
            positions[node as usize] = position as u32;
            starts[position + 1] = starts[position] + self.weights.row(node as usize).0.len();
        }
        let diagonal: Vec<f64> = order.iter().map(|&node| self.diagonal[node as usize]).collect();
        let anchors = order
            .iter()
            .zip(&diagonal)
            .map(|(&node, diagonal)| (self.anchors[node as usize] / diagonal) as f32)
            .collect();
        let mut scaled: Vec<Edge> = bytemuck::zeroed_vec(starts[order.len()] + LOOKAHEAD);
        let (chunk, mut rest) = (rows_per_task(order.len(), scaled.len()), &mut scaled[..]);
        let parts = (0..order.len()).step_by(chunk).map(|first| {
            let rows = first..order.len().min(first + chunk);
            (rest.split_off_mut(..starts[rows.end] - starts[first]).unwrap_or_default(), rows)
        });
        ctx.for_each(parts, |(out, rows)| {
            for i in rows.clone() {
                let (out, inverse) = (&mut out[starts[i] - starts[rows.start]..], diagonal[i].recip());
                for (out, (j, weight)) in out.iter_mut().zip(edges(&self.weights, order[i] as usize)) {
                    // An edge to a fixed node is in the anchor already, and as a loop it adds nothing.
                    let to = if positions[j] == FIXED { i as u32 } else { positions[j] };
                    *out = Edge { to, weight: (weight * inverse) as f32 };
                }
            }
            Ok(())
        })?;
        Ok((Level { starts, edges: scaled, anchors, diagonal, aggregates }, positions))
    }

    /// The levels, finest first, and which node stands at each position of the finest.
    pub fn into_levels(self, ctx: &Context) -> Result<(Vec<Level>, Vec<u32>)> {
        let needs_help = self.free().any(|node| self.anchors[node] < WELL_ANCHORED * self.diagonal[node]);
        let (mut finer, mut coarsest) = (Vec::new(), self);
        while needs_help && coarsest.free().any(|node| coarsest.least_strong[node] > 0.0) {
            let (parents, count) = coarsest.aggregate();
            let next = coarsest.coarsen(&parents, count, ctx)?;
            finer.push((std::mem::replace(&mut coarsest, next), parents));
        }
        let (level, mut positions) = coarsest.renumber(&coarsest.free, Vec::new(), ctx)?;
        let (mut levels, mut order) = (vec![level], coarsest.free);
        for (equations, parents) in finer.into_iter().rev() {
            let keys: Vec<u32> = equations.free().map(|node| positions[parents[node] as usize]).collect();
            let members = group_by(&keys, order.len());
            order = members.items.iter().map(|&member| equations.free[member as usize]).collect();
            let level;
            (level, positions) = equations.renumber(&order, members.starts, ctx)?;
            levels.push(level);
        }
        levels.reverse();
        Ok((levels, order))
    }
}

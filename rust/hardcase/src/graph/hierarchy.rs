//! Ever coarser copies of a linear system on a graph, for the multigrid cycle.
//!
//! Each node of a level is an aggregate of strongly joined nodes of the level below, and its equation is the sum of
//! theirs. Every level is then renumbered so that an aggregate's members are consecutive, which also puts most of a
//! node's neighbours near it in memory.

use bytemuck::{Pod, Zeroable};

use super::Graph;
use super::rows::build_rows_with;
use crate::data::group_by;
use crate::simd::{largest, sum_pairs, vectorized};
use crate::{Context, Result};

/// Both ends of a strong edge give it at least this share of their heaviest edge's weight.
const STRONG: f64 = 0.2;
/// If every node's anchor is this share of its diagonal, coarse levels cost more than the iterations that they save.
const WELL_ANCHORED: f64 = 0.045;
/// The same for a dense graph that outgrows the cache, since its coarse levels are a far smaller part of it.
const WELL_ANCHORED_DENSE: f64 = 0.25;
const WEIGHTS_IN_CACHE: usize = 1 << 19;
/// In place of a node's aggregate or position: it has none yet, or it is held fixed and never will.
const UNASSIGNED: u32 = u32::MAX;
const FIXED: u32 = u32::MAX - 1;

/// How many edges ahead a pass asks for its memory. A level ends with this many that belong to no row.
pub(super) const LOOKAHEAD: usize = 32;

/// The matrix `diag(anchors) + D - W` on the free nodes of a graph.
pub(super) struct Equations<'a> {
    /// On coarse levels, a node's neighbours are in no particular order.
    graph: Graph<'a>,
    free: Vec<u32>,
    /// For each free node: its tie to zero, which includes its edges to fixed nodes; its diagonal; and the weight
    /// from which an edge is strong for it. That is infinite for a fixed node.
    anchors: Vec<f64>,
    pub diagonal: Vec<f64>,
    least_strong: Vec<f64>,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Edge {
    pub to: u32,
    pub weight: f32,
}

pub(super) struct Edges {
    /// Where each node's listed edges start, and the last one's end.
    pub starts: Vec<usize>,
    pub listed: Vec<Edge>,
    /// The finest level of a dense graph lists no edge, and has the weights of all pairs here, row by row.
    pub all: Vec<f32>,
}

/// Equations with each row divided by its diagonal, which brings weights of any size within the range of `f32`.
pub(super) struct Level {
    pub edges: Edges,
    pub anchors: Vec<f32>,
    pub diagonal: Vec<f64>,
    /// Where each aggregate's members start, and the last one's end. It is empty on the coarsest level.
    pub aggregates: Vec<usize>,
}

impl<'a> Equations<'a> {
    pub fn new(graph: Graph<'a>, is_free: &[bool], mut anchors: Vec<f64>, ctx: &Context) -> Result<Self> {
        let (n, chunk) = (anchors.len(), graph.nodes_per_task());
        let (mut diagonal, mut least_strong) = (vec![0.0; n], vec![f64::INFINITY; n]);
        let ones: Vec<f64> = is_free.iter().take_while(|_| graph.is_dense()).map(|&is_free| is_free.into()).collect();
        // A node's weight to the free nodes, to the fixed ones, and its heaviest edge to a free one.
        let weigh = |node: usize| match graph.row(node).1 {
            weights if graph.is_dense() => vectorized(
                #[inline(always)]
                || {
                    let inner = sum_pairs(weights, &ones, |weight, one| weight * one);
                    let outer = sum_pairs(weights, &ones, |weight, one| weight * (1.0 - one));
                    (inner, outer, largest(weights.iter().zip(&ones).map(|(weight, one)| weight * one)))
                },
            ),
            _ => graph.edges(node).fold((0.0, 0.0, 0.0), |(inner, outer, heaviest), (j, weight)| match is_free[j] {
                true => (inner + weight, outer, if weight > heaviest { weight } else { heaviest }),
                false => (inner, outer + weight, heaviest),
            }),
        };
        let parts = anchors.chunks_mut(chunk).zip(diagonal.chunks_mut(chunk).zip(least_strong.chunks_mut(chunk)));
        ctx.for_each((0..n).step_by(chunk).zip(parts), |(first, (anchors, (diagonal, least_strong)))| {
            for i in (0..anchors.len()).filter(|i| is_free[first + i]) {
                let (inner, outer, heaviest) = weigh(first + i);
                anchors[i] += outer;
                (diagonal[i], least_strong[i]) = (anchors[i] + inner, STRONG * heaviest);
            }
            Ok(())
        })?;
        let free = (0..n as u32).filter(|&node| is_free[node as usize]).collect();
        Ok(Self { graph, free, anchors, diagonal, least_strong })
    }

    fn free(&self) -> impl Iterator<Item = usize> {
        self.free.iter().map(|&node| node as usize)
    }

    /// Each node's aggregate, and their number, which is at most about half that of the free nodes.
    fn aggregate(&self, ctx: &Context) -> Result<(Vec<u32>, usize)> {
        let (mut parents, mut count, mut members) = (vec![FIXED; self.anchors.len()], 0, Vec::new());
        self.free().for_each(|node| parents[node] = UNASSIGNED);
        for node in ctx.until_cancelled(self.free()) {
            if parents[node] != UNASSIGNED || self.least_strong[node] == 0.0 {
                continue;
            }
            members.resize(self.graph.row(node).0.len(), 0);
            let (mut n_strong, mut n_unassigned) = (0, 0);
            for (j, weight) in self.graph.edges(node) {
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
        for node in ctx.until_cancelled(self.free()) {
            if parents[node] == UNASSIGNED {
                let is_heaviest = |&(j, weight): &(usize, f64)| {
                    STRONG * weight == self.least_strong[node] && weight > 0.0 && parents[j] != FIXED
                };
                let partner =
                    self.graph.edges(node).find(is_heaviest).map_or_else(|| *loner.get_or_insert(node), |(j, _)| j);
                if parents[partner] == UNASSIGNED {
                    parents[partner] = count;
                    count += 1;
                }
                parents[node] = parents[partner];
            }
        }
        ctx.check().map(|()| (parents, count as usize))
    }

    fn coarsen(&self, parents: &[u32], count: usize, ctx: &Context) -> Result<Equations<'static>> {
        // Fixed nodes fall in one more group, which is left out.
        let keys: Vec<u32> = parents.iter().map(|&parent| parent.min(count as u32)).collect();
        let members = group_by(&keys, count + 1);
        let n_merged = if self.graph.is_dense() { keys.len() } else { 0 };
        let scratch = || (vec![0.0; count + 1], vec![0; count + 2], vec![0.0; n_merged]);
        let weights = build_rows_with(count, count, self.graph.pass_length(), ctx, scratch, |scratch, own, row| {
            let ((sums, met, merged), mut n_met) = (scratch, 0);
            let mut add = |key: u32, weight: f64| {
                let sum = &mut sums[key as usize];
                met[n_met] = key;
                n_met += usize::from((*sum == 0.0) & (weight > 0.0));
                *sum += weight;
            };
            for member in members.of(own).iter().map(|&member| member as usize) {
                match self.graph.is_dense() {
                    true => merged.iter_mut().zip(self.graph.row(member).1).for_each(|(sum, weight)| *sum += weight),
                    false => self.graph.edges(member).for_each(|(j, weight)| add(keys[j], weight)),
                }
            }
            keys.iter().zip(merged).for_each(|(&key, weight)| add(key, std::mem::take(weight)));
            let totals = met[..n_met].iter().map(|&other| (other, std::mem::take(&mut sums[other as usize])));
            row.extend(totals.filter(|&(other, _)| ![own, count].contains(&(other as usize))));
        })?;
        let anchors = (0..count).map(|own| members.of(own).iter().map(|&j| self.anchors[j as usize]).sum()).collect();
        Equations::new(Graph::sparse(weights), &vec![true; count], anchors, ctx)
    }

    /// The level with the free nodes in this `order`, and the position of each node in it.
    fn renumber(&self, order: &[u32], aggregates: Vec<usize>, ctx: &Context) -> Result<(Level, Vec<u32>)> {
        let mut positions = vec![FIXED; self.anchors.len()];
        order.iter().zip(0..).for_each(|(&node, position)| positions[node as usize] = position);
        let diagonal: Vec<f64> = order.iter().map(|&node| self.diagonal[node as usize]).collect();
        let anchors = order
            .iter()
            .zip(&diagonal)
            .map(|(&node, diagonal)| (self.anchors[node as usize] / diagonal) as f32)
            .collect();
        let edges = match self.graph.is_dense() {
            true => self.all_edges(order, &diagonal, ctx)?,
            false => self.listed_edges(order, &positions, &diagonal, ctx)?,
        };
        Ok((Level { edges, anchors, diagonal, aggregates }, positions))
    }

    fn all_edges(&self, order: &[u32], diagonal: &[f64], ctx: &Context) -> Result<Edges> {
        let (len, chunk) = (order.len().max(1), self.graph.nodes_per_task());
        let mut scaled = vec![0.0; order.len() * len];
        let parts = scaled.chunks_mut(chunk * len).zip((0..).step_by(chunk));
        ctx.for_each_with(
            parts,
            || vec![0.0; self.anchors.len()],
            |shares, (rows, first)| {
                for (out, i) in rows.chunks_exact_mut(len).zip(first..) {
                    let (weights, inverse) = (self.graph.row(order[i] as usize).1, diagonal[i].recip());
                    // Subnormal numbers are slow.
                    let narrow = |share: f64| if share > 1e-20 { share } else { 0.0 } as f32;
                    vectorized(
                        #[inline(always)]
                        || shares.iter_mut().zip(weights).for_each(|(share, weight)| *share = narrow(weight * inverse)),
                    );
                    out.iter_mut().zip(order).for_each(|(out, &j)| *out = shares[j as usize]);
                }
                Ok(())
            },
        )?;
        Ok(Edges { starts: vec![0; order.len() + 1], listed: bytemuck::zeroed_vec(LOOKAHEAD), all: scaled })
    }

    fn listed_edges(&self, order: &[u32], positions: &[u32], diagonal: &[f64], ctx: &Context) -> Result<Edges> {
        let mut starts = vec![0; order.len() + 1];
        for (i, &node) in order.iter().enumerate() {
            starts[i + 1] = starts[i] + self.graph.row(node as usize).0.len();
        }
        let mut scaled: Vec<Edge> = bytemuck::zeroed_vec(starts[order.len()] + LOOKAHEAD);
        let (chunk, mut rest) = (self.graph.nodes_per_task(), &mut scaled[..]);
        let parts = (0..order.len()).step_by(chunk).map(|first| {
            let rows = first..order.len().min(first + chunk);
            (rest.split_off_mut(..starts[rows.end] - starts[first]).unwrap_or_default(), rows)
        });
        ctx.for_each(parts, |(out, rows)| {
            for i in rows.clone() {
                let (out, inverse) = (&mut out[starts[i] - starts[rows.start]..], diagonal[i].recip());
                for (out, (j, weight)) in out.iter_mut().zip(self.graph.edges(order[i] as usize)) {
                    // An edge to a fixed node is in the anchor already, and as a loop it adds nothing.
                    let to = if positions[j] == FIXED { i as u32 } else { positions[j] };
                    *out = Edge { to, weight: (weight * inverse) as f32 };
                }
            }
            Ok(())
        })?;
        Ok(Edges { starts, listed: scaled, all: Vec::new() })
    }

    /// The levels, finest first, and which node stands at each position of the finest.
    pub fn into_levels(self, ctx: &Context) -> Result<(Vec<Level>, Vec<u32>)> {
        let is_heavy = self.graph.is_dense() && self.graph.weights().len() > WEIGHTS_IN_CACHE;
        let enough = if is_heavy { WELL_ANCHORED_DENSE } else { WELL_ANCHORED };
        let needs_help = self.free().any(|node| self.anchors[node] < enough * self.diagonal[node]);
        let (mut finer, mut coarsest) = (Vec::new(), self);
        while needs_help && coarsest.free().any(|node| coarsest.least_strong[node] > 0.0) {
            let (parents, count) = coarsest.aggregate(ctx)?;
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

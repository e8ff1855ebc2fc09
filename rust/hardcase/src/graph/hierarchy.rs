//! Ever coarser copies of a linear system on a graph, for the solver's preconditioner.
//!
//! Each node of a level is an aggregate of strongly joined nodes of the level below, and its equation is the sum of
//! theirs. Every level is then renumbered so that an aggregate's members are consecutive, which also puts most of a
//! node's neighbours near it in memory.

use super::weights::{build_rows, build_rows_with, edges};
use crate::data::{Csr, group_by};
use crate::{Context, Result};

/// Both ends of a strong edge give it at least this share of their heaviest edge's weight.
const STRONG: f64 = 0.2;
/// If every node's anchor is this share of its diagonal, the system is well conditioned as it stands.
const WELL_ANCHORED: f64 = 0.08;
const FREE: u32 = u32::MAX;

/// The matrix `diag(anchors) + D - W`: a graph's Laplacian, with each node also tied to zero.
pub(super) struct Equations {
    /// Its columns are in no particular order.
    pub weights: Csr<'static, f64>,
    pub anchors: Vec<f64>,
}

pub(super) struct Level {
    pub weights: Csr<'static, f64>,
    pub diagonal: Vec<f64>,
    /// Where each aggregate's members start, and the last one's end. It is empty on the coarsest level.
    pub aggregates: Vec<usize>,
}

impl Equations {
    fn len(&self) -> usize {
        self.anchors.len()
    }

    fn diagonal(&self, node: usize) -> f64 {
        self.anchors[node] + self.weights.row(node).1.iter().sum::<f64>()
    }

    /// Each node's aggregate, and their number, which is at most about half that of the nodes.
    fn aggregate(&self) -> (Vec<u32>, usize) {
        let heaviest = |node| self.weights.row(node).1.iter().fold(0.0, |heaviest: f64, &weight| heaviest.max(weight));
        let least_strong: Vec<f64> = (0..self.len()).map(|node| STRONG * heaviest(node)).collect();
        let (mut parents, mut count, mut members) = (vec![FREE; self.len()], 0, Vec::new());
        for node in 0..self.len() {
            if parents[node] != FREE {
                continue;
            }
            let strong = edges(&self.weights, node).filter(|&(j, w)| w >= least_strong[node].max(least_strong[j]));
            members.clear();
            members.extend(strong.map(|(j, _)| j));
            if 2 * members.iter().filter(|&&j| parents[j] == FREE).count() > members.len() {
                members.iter().chain([&node]).for_each(|&j| parents[j] = parents[j].min(count));
                count += 1;
            }
        }
        // The rest follow their heaviest edge. Nodes without edges need no help, and share one aggregate.
        let mut loner = None;
        for node in 0..self.len() {
            if parents[node] == FREE {
                let nearest = edges(&self.weights, node).max_by(|a, b| a.1.total_cmp(&b.1));
                let partner = nearest.map_or_else(|| *loner.get_or_insert(node), |(j, _)| j);
                if parents[partner] == FREE {
                    parents[partner] = count;
                    count += 1;
                }
                parents[node] = parents[partner];
            }
        }
        (parents, count as usize)
    }

    fn coarsen(&self, parents: &[u32], count: usize, ctx: &Context) -> Result<Self> {
        let members = group_by(parents, count);
        let weights = build_rows_with(
            count,
            count,
            self.weights.values().len(),
            ctx,
            || vec![0.0; count],
            |sums, own, row| {
                for (j, weight) in members.of(own).iter().flat_map(|&member| edges(&self.weights, member as usize)) {
                    let other = parents[j];
                    if sums[other as usize] == 0.0 {
                        row.push((other, 0.0));
                    }
                    sums[other as usize] += weight;
                }
                row.retain_mut(|(other, weight)| {
                    *weight = std::mem::take(&mut sums[*other as usize]);
                    *other as usize != own && *weight > 0.0
                });
            },
        )?;
        let anchors = (0..count).map(|own| members.of(own).iter().map(|&j| self.anchors[j as usize]).sum()).collect();
        Ok(Self { weights, anchors })
    }

    /// The levels, finest first, and which of these nodes stands at each place of the finest.
    pub fn into_levels(self, ctx: &Context) -> Result<(Vec<Level>, Vec<u32>)> {
        let needs_help = (0..self.len()).any(|node| self.anchors[node] < WELL_ANCHORED * self.diagonal(node));
        let (mut finer, mut coarsest) = (Vec::new(), self);
        while needs_help && !coarsest.weights.values().is_empty() {
            let (parents, count) = coarsest.aggregate();
            let next = coarsest.coarsen(&parents, count, ctx)?;
            finer.push((std::mem::replace(&mut coarsest, next), parents));
        }
        let mut order: Vec<u32> = (0..coarsest.len() as u32).collect();
        let diagonal = (0..coarsest.len()).map(|node| coarsest.diagonal(node)).collect();
        let mut levels = vec![Level { weights: coarsest.weights, diagonal, aggregates: Vec::new() }];
        let mut places = order.clone();
        for (equations, parents) in finer.into_iter().rev() {
            let parents: Vec<u32> = parents.iter().map(|&parent| places[parent as usize]).collect();
            let members = group_by(&parents, places.len());
            (order, places) = (members.items, parents);
            order.iter().zip(0..).for_each(|(&node, place)| places[node as usize] = place);
            let (n, stored) = (order.len(), equations.weights.values().len());
            let weights = build_rows(n, n, stored, ctx, |place, row| {
                row.extend(edges(&equations.weights, order[place] as usize).map(|(j, weight)| (places[j], weight)));
            })?;
            let anchors = order.iter().map(|&node| equations.anchors[node as usize]).collect();
            let renumbered = Self { weights, anchors };
            let diagonal = (0..n).map(|place| renumbered.diagonal(place)).collect();
            levels.push(Level { weights: renumbered.weights, diagonal, aggregates: members.starts });
        }
        levels.reverse();
        Ok((levels, order))
    }
}

//! Which nodes the labels can reach.

use std::collections::VecDeque;

use super::Graph;
use crate::simd::vectorized;
use crate::{Context, Result};

/// An edge with no more than this share of a node's degree does not lead to it. A cluster that hangs by such threads
/// alone makes the equations singular in `f64`, and is an island for any practical purpose.
const NEGLIGIBLE: f64 = 1e-10;

pub(super) const UNREACHED: u32 = u32::MAX;

/// The connected components around some seeds.
pub(super) struct Zones {
    /// Each node's zone, or [`UNREACHED`].
    pub of: Vec<u32>,
    /// Each zone's seed of greatest degree.
    pub roots: Vec<usize>,
}

impl Zones {
    pub fn around(graph: &Graph, degrees: &[f64], seeds: impl Iterator<Item = usize>, ctx: &Context) -> Result<Self> {
        let (mut seeds, mut unchecked) = (seeds.collect::<Vec<_>>(), 0);
        // An outlier is reached from a cluster, but not the reverse.
        seeds.sort_by(|&a, &b| degrees[b].total_cmp(&degrees[a]));
        let (mut of, mut roots, mut pending) = (vec![UNREACHED; graph.n_nodes()], Vec::new(), VecDeque::new());
        for seed in seeds {
            if of[seed] != UNREACHED {
                continue;
            }
            of[seed] = roots.len() as u32;
            roots.push(seed);
            pending.push_back(seed);
            let (zone, leads_to) = (of[seed], |node: usize, weight: f64| weight > NEGLIGIBLE * degrees[node]);
            while let Some(node) = pending.pop_front() {
                unchecked += 1 + graph.row(node).0.len();
                if unchecked > 1 << 16 {
                    unchecked = 0;
                    ctx.check()?;
                }
                for (next, weight) in graph.edges(node) {
                    if of[next] == UNREACHED && leads_to(next, weight) {
                        of[next] = zone;
                        pending.push_back(next);
                    }
                }
                // With a wide frontier it is cheaper for the others to look for the zone, in memory order. The second
                // look covers all that the first one added, so only its own finds are left to expand.
                if pending.len() > 64 + of.len() / 16 {
                    for _ in 0..2 {
                        pending.clear();
                        for node in ctx.until_cancelled(0..of.len()) {
                            if of[node] == UNREACHED
                                && graph.edges(node).any(|(j, weight)| of[j] == zone && leads_to(node, weight))
                            {
                                of[node] = zone;
                                pending.push_back(node);
                            }
                        }
                    }
                }
            }
        }
        ctx.check().map(|()| Self { of, roots })
    }

    /// The reached nodes, with their zones.
    pub fn members(&self) -> impl Iterator<Item = (usize, usize)> {
        self.of.iter().enumerate().filter(|&(_, &zone)| zone != UNREACHED).map(|(node, &zone)| (node, zone as usize))
    }

    /// The graph without the edges of unreached nodes, nor those between zones if they are to be kept `apart`.
    /// `None` if it has no such edges.
    pub fn restrict(&self, graph: &Graph, apart: bool, ctx: &Context) -> Result<Option<Graph<'static>>> {
        let group = |node: usize| if apart || self.of[node] == UNREACHED { self.of[node] } else { 0 };
        let is_one = (0..graph.n_nodes()).all(|node| group(node) == 0);
        let keeps_all = |i: usize| graph.edges(i).all(|(j, weight)| group(i) == group(j) || weight == 0.0);
        if is_one || ctx.until_cancelled(0..graph.n_nodes()).all(keeps_all) {
            return ctx.check().map(|()| None);
        }
        graph.reweighted(|i, j, weight| if group(i) == group(j) { weight } else { 0.0 }, ctx).map(Some)
    }
}

/// The graph with its weights in a range where their sums and inverses are safe, and the factor that took them there.
pub(super) fn in_safe_range<'a>(graph: &'a Graph, ctx: &Context) -> Result<(Graph<'a>, f64)> {
    // Weights sort as their bits do, and extremes of integers vectorise. Taking 1 from the bits puts zeros last.
    let widen = |[least, most]: [u64; 2], [low, high]: [u64; 2]| [least.min(low), most.max(high)];
    let ranges = ctx.map(graph.weights().chunks(1 << 18), |weights| {
        let bits = weights.iter().map(|weight| weight.abs().to_bits());
        Ok(vectorized(
            #[inline(always)]
            || bits.map(|bits| [bits.wrapping_sub(1), bits]).fold([u64::MAX, 0], widen),
        ))
    })?;
    let [least, most] = ranges.into_iter().fold([u64::MAX, 0], widen).map(f64::from_bits);
    if most == 0.0 || (least >= 1e-200 && (1e-30..1e30).contains(&most)) {
        return Ok((graph.view(), 1.0));
    }
    let factor = most.max(1e-300).recip();
    let scaled = graph.reweighted(|_, _, weight| if weight * factor >= 1e-200 { weight * factor } else { 0.0 }, ctx)?;
    Ok((scaled, factor))
}

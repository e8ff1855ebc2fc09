//! The rows that may still be among a query's neighbours, each with bounds on its distance in screen space.
//!
//! The k-th smallest upper bound is itself a bound on the k-th distance, so a row whose lower bound exceeds it is
//! out. Exact distances wait until the end, when few rows are left, unless ties or loose bounds crowd a list.

use super::best::{Best, Neighbor};
use super::codes::{Space, Summary};
use super::metric::Ruler;
use super::search::Search;
use crate::data::Features;
use crate::simd::PANEL;

#[derive(Clone, Copy, Debug)]
pub(super) struct Candidate {
    lower: f32,
    upper: f32,
    row: u32,
}

impl Candidate {
    /// From the `value` that the screen computed for a query and a row.
    #[inline(always)]
    pub fn new(value: f32, is_squared: bool, query: &Summary, other: &Summary, row: u32) -> Self {
        let (mut lower, mut upper) = (value.max(0.0), (value + query.slack + other.slack).max(0.0));
        if is_squared {
            (lower, upper) = (lower.sqrt(), upper.sqrt());
        }
        let radii = query.radius + other.radius;
        Self { lower: (lower - radii).max(0.0), upper: upper + radii, row }
    }

    /// Bounds are never negative, so their bits sort as they do.
    #[inline(always)]
    fn key(self, bound: f32) -> u64 {
        u64::from(bound.to_bits()) << 32 | u64::from(self.row)
    }
}

#[derive(Clone)]
struct Shortlist {
    candidates: Vec<Candidate>,
    prune_at: usize,
    /// Once k rows are at distance zero, only earlier rows can displace them.
    last_row: u32,
    query: u32,
    radius: f32,
}

/// Computes exact distances for the shortlists of one thread.
pub(super) struct Judge<'a> {
    pub ruler: Ruler<'a>,
    pub space: Space,
    queries: &'a Features<'a>,
    k: usize,
    best: Best,
}

impl<'a> Judge<'a> {
    pub fn new(search: &Search<'a>, space: Space) -> Self {
        Self::with_ruler(search.ruler(), search.queries, search.k, space)
    }

    pub fn with_ruler(ruler: Ruler<'a>, queries: &'a Features<'a>, k: usize, space: Space) -> Self {
        Self { ruler, space, queries, k, best: Best::new(k) }
    }

    /// The true best of a list, measuring in order of promise until no candidate can win.
    fn rank(&mut self, list: &mut Shortlist) -> &Best {
        list.candidates.sort_unstable_by_key(|candidate| candidate.key(candidate.lower));
        self.ruler.start_from(self.queries.row(list.query as usize));
        self.best.clear();
        for candidate in &list.candidates {
            if f64::from(candidate.lower) > self.space.to_screen(self.best.worst().distance) {
                break;
            }
            self.best.offer(Neighbor { distance: self.ruler.distance_to(candidate.row), row: candidate.row });
        }
        &self.best
    }
}

/// The shortlists of a block of queries.
#[derive(Clone)]
pub(super) struct Shortlists {
    lists: Vec<Shortlist>,
    /// For each query, its bound plus its radius: a code farther than this and its own radius is out. It is apart
    /// from the lists, and padded to whole panels, so that the screen can load it as vectors.
    pub reach: Vec<f32>,
}

impl Shortlists {
    pub fn new<'a>(queries: &[u32], summaries: impl Iterator<Item = &'a Summary>, k: usize) -> Self {
        let list = |(&query, summary): (&u32, &Summary)| Shortlist {
            candidates: Vec::new(),
            prune_at: 2 * k + 4,
            last_row: u32::MAX,
            query,
            radius: summary.radius,
        };
        let reach = vec![f32::INFINITY; queries.len().next_multiple_of(PANEL)];
        Self { lists: queries.iter().zip(summaries).map(list).collect(), reach }
    }

    #[inline(always)]
    pub fn offer(&mut self, slot: usize, candidate: Candidate, judge: &mut Judge) {
        let list = &mut self.lists[slot];
        if candidate.row > list.last_row {
            return;
        }
        if list.candidates.capacity() == 0 {
            list.candidates.reserve_exact(list.prune_at);
        }
        list.candidates.push(candidate);
        if list.candidates.len() >= list.prune_at {
            self.prune(slot, judge);
        }
    }

    #[inline(never)]
    fn prune(&mut self, slot: usize, judge: &mut Judge) {
        let (list, k) = (&mut self.lists[slot], judge.k);
        let mut bound = list.drop_hopeless(k);
        if list.candidates.len() > 4 * k + 100 {
            bound = list.settle(judge);
        }
        list.prune_at = list.candidates.len() + (list.candidates.len() / 2).max(k + 4);
        list.candidates.reserve_exact(list.prune_at - list.candidates.len());
        self.reach[slot] = self.reach[slot].min(bound + list.radius);
    }

    /// Moves the candidates out, for a thread to add to without holding a lock. Both halves keep the bounds.
    pub fn split_off(&mut self) -> Self {
        let emptied = self.lists.iter().map(|list| Shortlist { candidates: Vec::new(), ..*list }).collect();
        Self { lists: std::mem::replace(&mut self.lists, emptied), reach: self.reach.clone() }
    }

    /// Takes back what [`Self::split_off`] moved out.
    pub fn rejoin(&mut self, other: Self, judge: &mut Judge) {
        for (slot, meanwhile) in std::mem::replace(self, other).lists.into_iter().enumerate() {
            meanwhile.candidates.into_iter().for_each(|candidate| self.offer(slot, candidate, judge));
        }
    }

    /// Records the exact neighbours among what was offered, and returns the queries that were offered too few.
    pub fn finish(&mut self, search: &Search, judge: &mut Judge) -> Vec<u32> {
        let (mut answered, mut short, mut neighbors) = (Vec::new(), Vec::new(), Vec::new());
        for mut list in self.lists.drain(..) {
            if list.candidates.len() < judge.k {
                short.push(list.query);
                continue;
            }
            answered.push(list.query);
            neighbors.extend_from_slice(judge.rank(&mut list).as_slice());
        }
        search.store(&answered, &neighbors);
        short
    }

    /// Appends each query's `k` rows of least upper bound, in order. No list may be shorter.
    pub fn finish_roughly(&mut self, k: usize, rows: &mut Vec<u32>) {
        for list in &mut self.lists {
            list.candidates.sort_unstable_by_key(|candidate| candidate.key(candidate.upper));
            rows.extend(list.candidates[..k].iter().map(|candidate| candidate.row));
        }
    }
}

impl Shortlist {
    /// Returns the bound that it applied.
    fn drop_hopeless(&mut self, k: usize) -> f32 {
        let bound = self.candidates.select_nth_unstable_by_key(k - 1, |candidate| candidate.upper.to_bits()).1.upper;
        let mut kept = k;
        for position in k..self.candidates.len() {
            self.candidates[kept] = self.candidates[position];
            kept += usize::from(self.candidates[kept].lower <= bound);
        }
        self.candidates.truncate(kept);
        bound
    }

    /// Keeps only the true best, with tight bounds, and returns the largest.
    fn settle(&mut self, judge: &mut Judge) -> f32 {
        let space = judge.space;
        let best = judge.rank(self);
        let tight = |neighbor: &Neighbor| {
            let distance = space.to_screen(neighbor.distance) as f32;
            Candidate { lower: distance.next_down().max(0.0), upper: distance.next_up(), row: neighbor.row }
        };
        self.candidates.clear();
        self.candidates.extend(best.as_slice().iter().map(tight));
        if best.worst().distance == 0.0 {
            self.last_row = best.worst().row;
        }
        tight(&best.worst()).upper
    }
}

//! The rows that may still be among a query's neighbours, each with bounds on its distance in screen space.
//!
//! The k-th smallest upper bound is itself a bound on the k-th distance, so a row whose lower bound exceeds it is
//! out. Exact distances wait until the end, when few rows are left, unless ties or loose bounds crowd a list.

use fearless_simd::{dispatch, f32x16, prelude::*};

use super::best::{Best, Neighbor};
use super::codes::{Space, Summary};
use super::metric::Ruler;
use super::search::Search;
use crate::data::Features;
use crate::simd::{PANEL, level};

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
    /// Once k rows are at distance zero, only earlier rows can displace them.
    last_row: u32,
    query: u32,
    radius: f32,
}

/// Sixteen of a query's least upper bounds, ascending.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Uppers([f32; 16]);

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
        for (rank, candidate) in list.candidates.iter().enumerate() {
            if f64::from(candidate.lower) > self.space.to_screen(self.best.worst().distance) {
                break;
            }
            list.candidates.get(rank + 1).into_iter().for_each(|next| self.ruler.expect(next.row));
            self.best.offer(Neighbor { distance: self.ruler.distance_to(candidate.row), row: candidate.row });
        }
        &self.best
    }
}

/// The shortlists of a block of queries.
#[derive(Clone)]
pub(super) struct Shortlists {
    k: usize,
    lists: Vec<Shortlist>,
    /// For each query, the `k` least upper bounds, in whole vectors.
    uppers: Vec<Uppers>,
    /// For each query, its bound plus its radius: a code farther than this and its own radius is out. It is apart
    /// from the lists, and padded to whole panels, so that the screen can load it as vectors.
    pub reach: Vec<f32>,
}

impl Shortlists {
    pub fn new<'a>(queries: &[u32], summaries: impl Iterator<Item = &'a Summary>, k: usize) -> Self {
        let list = |(&query, summary): (&u32, &Summary)| Shortlist {
            candidates: Vec::with_capacity(3 * k + 8),
            last_row: u32::MAX,
            query,
            radius: summary.radius,
        };
        Self {
            k,
            lists: queries.iter().zip(summaries).map(list).collect(),
            uppers: vec![Uppers([f32::INFINITY; 16]); queries.len() * k.div_ceil(16)],
            reach: vec![f32::INFINITY; queries.len().next_multiple_of(PANEL)],
        }
    }

    #[inline(always)]
    pub fn offer<S: Simd>(&mut self, simd: S, slot: usize, candidate: Candidate, judge: &mut Judge) {
        let (list, n_vectors) = (&mut self.lists[slot], self.k.div_ceil(16));
        if candidate.row > list.last_row {
            return;
        }
        // An insertion without branches: each place takes the median of itself, the place before and the newcomer.
        let (uppers, mut before) = (&mut self.uppers[slot * n_vectors..][..n_vectors], f32x16::splat(simd, 0.0));
        for Uppers(places) in &mut *uppers {
            let old = f32x16::load_array_ref(simd, places);
            before.slide::<15>(old).max(candidate.upper).min(old).store_array(places);
            before = old;
        }
        let bound = uppers[n_vectors - 1].0[(self.k - 1) % 16];
        let reach = &mut self.reach[slot];
        *reach = if bound + list.radius < *reach { bound + list.radius } else { *reach };
        list.candidates.push(candidate);
        if list.candidates.len() == list.candidates.capacity() {
            list.make_room(reach, bound, judge);
        }
    }

    /// Moves the candidates out, for a thread to add to without holding a lock. Both halves keep the bounds.
    pub fn split_off(&mut self) -> Self {
        let emptied = self.lists.iter().map(|list| Shortlist { candidates: Vec::new(), ..*list }).collect();
        let (uppers, reach) = (self.uppers.clone(), self.reach.clone());
        Self { k: self.k, lists: std::mem::replace(&mut self.lists, emptied), uppers, reach }
    }

    /// Takes back what [`Self::split_off`] moved out.
    pub fn rejoin(&mut self, other: Self, judge: &mut Judge) {
        let meanwhile = std::mem::replace(self, other);
        self.absorb(0, meanwhile, judge);
    }

    /// Adds the candidates that the queries from slot `first` on found among other rows.
    pub fn absorb(&mut self, first: usize, other: Self, judge: &mut Judge) {
        for (slot, list) in (first..).zip(other.lists) {
            self.offer_all(slot, &list.candidates, judge);
        }
    }

    pub fn offer_all(&mut self, slot: usize, candidates: &[Candidate], judge: &mut Judge) {
        dispatch!(level(), simd => for &candidate in candidates {
            if candidate.lower <= self.reach[slot] {
                self.offer(simd, slot, candidate, judge);
            }
        });
    }

    /// The lists, less the candidates that their final bounds rule out.
    fn drain(&mut self) -> impl Iterator<Item = Shortlist> {
        let (k, uppers) = (self.k, self.uppers.chunks_exact(self.k.div_ceil(16)));
        self.lists.drain(..).zip(uppers).map(move |(mut list, uppers)| {
            list.drop_beyond(uppers[(k - 1) / 16].0[(k - 1) % 16]);
            list
        })
    }

    /// Records the exact neighbours among what was offered, and returns the queries that were offered too few.
    pub fn finish(&mut self, search: &Search, judge: &mut Judge) -> Vec<u32> {
        let (mut answered, mut short, mut neighbors) = (Vec::new(), Vec::new(), Vec::new());
        for mut list in self.drain() {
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
    pub fn finish_roughly(&mut self, rows: &mut Vec<u32>) {
        let k = self.k;
        for mut list in self.drain() {
            list.candidates.sort_unstable_by_key(|candidate| candidate.key(candidate.upper));
            rows.extend(list.candidates[..k].iter().map(|candidate| candidate.row));
        }
    }
}

impl Shortlist {
    fn drop_beyond(&mut self, bound: f32) {
        let mut kept = 0;
        for position in 0..self.candidates.len() {
            self.candidates[kept] = self.candidates[position];
            kept += usize::from(self.candidates[kept].lower <= bound);
        }
        self.candidates.truncate(kept);
    }

    #[inline(never)]
    fn make_room(&mut self, reach: &mut f32, bound: f32, judge: &mut Judge) {
        self.drop_beyond(bound);
        if self.candidates.len() > 4 * judge.k + 100 {
            *reach = reach.min(self.settle(judge) + self.radius);
        }
        self.candidates.reserve_exact((self.candidates.len() / 2).max(judge.k + 4));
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

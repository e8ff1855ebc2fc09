//! The search for the exact best split of one node, from counts that are only as fine as they need to be.
//!
//! The first count puts each column in buckets. A split between two buckets is scored exactly, and one inside a
//! bucket is bounded. Only stretches of buckets whose bound reaches the best gain are counted again, more finely.

use super::avc::Avc;
use super::ruler::Ruler;
use super::scheme::{Coding, Range, Scheme};
use crate::tree::{Counted, Judge};

/// The buckets to open in one count are merged into at most this many stretches.
const STRETCHES: usize = 8;

/// For each column, the cells that a node can hold, or `None` if it is known to be constant.
pub(super) type Ranges = Vec<Option<Range>>;

/// Cells of one column that have yet to be counted.
#[derive(Clone, Debug)]
pub(super) struct Stretch {
    pub column: usize,
    pub range: Range,
    /// `None` for the first count, which takes all of the column.
    pub part: Option<Part>,
}

#[derive(Clone, Debug)]
pub(super) struct Part {
    pub n_rows: u64,
    /// The most that a split inside can gain.
    bound: f64,
    /// The counts of the lower cells, and of the missing ones.
    before: Vec<u64>,
    missing: Option<Vec<u64>>,
}

#[derive(Clone, Debug)]
pub(super) enum Parting {
    /// The greatest cell that goes left, and the least that goes right, if any but missing ones do.
    Between(u64, Option<u64>),
    /// The categories that go left and right.
    Among([Vec<u64>; 2]),
}

#[derive(Clone, Debug)]
pub(super) struct Cut {
    pub gain: f64,
    pub column: usize,
    pub parting: Parting,
    /// Where missing values go, if there are any.
    pub missing_right: Option<bool>,
    pub left: Vec<u64>,
}

/// The buckets of one count, with the most that a split inside each can gain.
struct Bounded {
    column: usize,
    avc: Avc,
    before: Vec<u64>,
    bounds: Vec<f64>,
}

#[derive(Clone, Debug)]
pub(super) struct Inquiry {
    /// As the first count has found them.
    pub ranges: Ranges,
    pub pending: Vec<Stretch>,
    /// The best cut of each column so far.
    cuts: Vec<Option<Cut>>,
    /// The columns that may split the node, the first of which wins a tie. They are known once all have been counted.
    candidates: Option<Vec<usize>>,
}

impl Inquiry {
    pub fn new(ranges: Ranges) -> Self {
        let (cuts, whole) =
            (vec![None; ranges.len()], |(column, range)| Some(Stretch { column, range: range?, part: None }));
        let pending = ranges.into_iter().enumerate().filter_map(whole).collect();
        Self { ranges: vec![None; cuts.len()], cuts, pending, candidates: None }
    }

    /// The best cut so far, which is the answer once nothing is pending.
    pub fn best(&self) -> Option<&Cut> {
        let cuts = self.candidates.iter().flatten().filter_map(|&column| self.cuts[column].as_ref());
        cuts.reduce(|best, cut| if cut.gain > best.gain { cut } else { best })
    }

    /// Takes in the counts of stretches that have been taken out of `pending`.
    pub fn absorb(
        &mut self,
        counted: impl Iterator<Item = (Stretch, Avc)>,
        (judge, counts, seed): (&Judge<'_>, &[u64], u64),
        scheme: &Scheme,
    ) {
        let node = judge.node(counts);
        let mut bounded: Vec<Bounded> =
            counted.filter_map(|(stretch, avc)| self.score(&node, stretch, avc, scheme)).collect();
        if self.candidates.is_none() && self.pending.iter().all(|stretch| stretch.part.is_some()) {
            self.candidates = Some(judge.candidates(seed, self.ranges.len(), |column| self.ranges[column].is_some()));
        }
        let floors = self.floors();
        while let Some(buckets) = bounded.pop() {
            for stretch in buckets.open(floors[buckets.column]) {
                match buckets.avc.open(&stretch.range, scheme.n_classes) {
                    Some(finer) => bounded.extend(self.score(&node, stretch, finer, scheme)),
                    None => self.pending.push(stretch),
                }
            }
        }
        let floors = self.floors();
        self.pending.retain(|stretch| stretch.part.as_ref().is_none_or(|part| part.bound >= floors[stretch.column]));
    }

    /// Tries the splits between the buckets of a stretch, and returns the buckets if there can be splits inside them.
    fn score(
        &mut self,
        node: &Counted<'_>,
        Stretch { column, part, .. }: Stretch,
        mut avc: Avc,
        scheme: &Scheme,
    ) -> Option<Bounded> {
        let is_whole = part.is_none();
        if is_whole {
            self.ranges[column] = Some(range_of(&avc, column, scheme)?);
        }
        if let Coding::Categories(_) = scheme.codings[column] {
            self.cuts[column] = among_categories(node, column, avc);
            return None;
        }
        let before = part.map_or(vec![0; scheme.n_classes + 1], |part| {
            avc.missing = part.missing;
            part.before
        });
        let bounds = self.try_thresholds(node, column, &avc, &before, is_whole);
        avc.spans.iter().any(|span| span.0 < span.1).then_some(Bounded { column, avc, before, bounds })
    }

    /// For each column, the gain that a split has to reach to matter.
    fn floors(&self) -> Vec<f64> {
        let gain = |cut: Option<&Cut>| cut.map_or(f64::MIN, |cut| cut.gain);
        let Some(candidates) = &self.candidates else {
            return self.cuts.iter().map(|cut| gain(cut.as_ref())).collect();
        };
        let (mut floors, best) = (vec![f64::INFINITY; self.cuts.len()], gain(self.best()));
        candidates.iter().for_each(|&column| floors[column] = best);
        floors
    }

    /// Tries the splits between buckets, with missing values on either side, and returns the bounds of those inside.
    fn try_thresholds(
        &mut self,
        node: &Counted<'_>,
        column: usize,
        avc: &Avc,
        before: &[u64],
        is_whole: bool,
    ) -> Vec<f64> {
        let mut bounds = vec![f64::NEG_INFINITY; avc.spans.len()];
        let sides: &[_] = if avc.missing.is_some() { &[Some(true), Some(false)] } else { &[None] };
        for &missing_right in sides {
            let missing = avc.missing.as_deref().filter(|_| missing_right == Some(false));
            let base = sum(before, missing.unwrap_or_default());
            let (gains, own_bounds) = node.cuts(&base, &avc.counts);
            bounds.iter_mut().zip(own_bounds).for_each(|(bound, own)| *bound = bound.max(own));
            // The split after a part was tried in the count that opened it, which knew the next cell.
            let gains = &gains[..gains.len().saturating_sub((!is_whole).into())];
            let best = gains.iter().copied().fold(f64::MIN, f64::max);
            let Some(at) = gains.iter().position(|&gain| gain == best) else { continue };
            let (low, high) = (avc.spans[at].1, avc.spans.get(at + 1).map(|span| span.0));
            // As in memory, missing values on the right win a tie, and then the lowest threshold.
            let is_better = match &self.cuts[column] {
                Some(Cut { gain, missing_right: side, parting: Parting::Between(other, _), .. }) => {
                    (best, missing_right, !low) > (*gain, *side, !*other)
                }
                _ => true,
            };
            if is_better {
                let (parting, left) = (Parting::Between(low, high), sum(&base, &avc.counts[..(at + 1) * base.len()]));
                self.cuts[column] = Some(Cut { gain: best, column, parting, missing_right, left });
            }
        }
        bounds
    }
}

impl Bounded {
    /// The stretches that may hold a split of this gain.
    fn open(&self, floor: f64) -> Vec<Stretch> {
        let (Avc { spans, counts, missing, .. }, stride, mut stretches) = (&self.avc, self.before.len(), Vec::new());
        let is_open = |&at: &usize| spans[at].0 < spans[at].1 && self.bounds[at] >= floor;
        let (mut open, reach) = ((0..spans.len()).filter(is_open).peekable(), spans.len().div_ceil(STRETCHES));
        while let Some(first) = open.next() {
            let last = std::iter::from_fn(|| open.next_if(|&at| at < first + reach)).last().unwrap_or(first);
            let part = Part {
                n_rows: (first..=last).map(|at| counts[at * stride + stride - 1]).sum(),
                bound: self.bounds[first..=last].iter().copied().fold(floor, f64::max),
                before: sum(&self.before, &counts[..first * stride]),
                missing: missing.clone(),
            };
            let range = Range { low: spans[first].0, high: spans[last].1, ruler: None };
            stretches.push(Stretch { column: self.column, range, part: Some(part) });
        }
        stretches
    }
}

/// `None` for a constant column.
fn range_of(Avc { spans, counts, missing, .. }: &Avc, column: usize, scheme: &Scheme) -> Option<Range> {
    let (low, high) = (spans.first()?.0, spans.last()?.1);
    let ruler = scheme.codings[column].n_codes().is_none().then(|| {
        let n_rows = counts.iter().skip(scheme.n_classes).step_by(scheme.n_classes + 1);
        let running = n_rows.scan(0, |sum, count| {
            *sum += count;
            Some(*sum)
        });
        Box::new(Ruler::new(scheme.decode(column, low), &Vec::from_iter(running), |at| {
            scheme.decode(column, spans[at].1)
        }))
    });
    (low < high || missing.is_some()).then_some(Range { low, high, ruler })
}

/// A missing value is one more category, the last.
fn among_categories(node: &Counted<'_>, column: usize, Avc { spans, mut counts, missing, .. }: Avc) -> Option<Cut> {
    counts.extend(missing.iter().flatten());
    let stride = counts.len() / (spans.len() + usize::from(missing.is_some()));
    let (gain, chosen) = node.best_subset(&counts)?;
    let is_right = |at: usize| chosen.binary_search(&(at as u32)).is_err();
    let mut sides = [Vec::new(), Vec::new()];
    spans.iter().enumerate().for_each(|(at, span)| sides[usize::from(is_right(at))].push(span.0));
    let left = chosen.iter().fold(vec![0; stride], |left, &at| sum(&left, &counts[at as usize * stride..][..stride]));
    let missing_right = missing.map(|_| is_right(spans.len()));
    Some(Cut { gain, column, parting: Parting::Among(sides), missing_right, left })
}

/// `base` plus the counts of each of `buckets`.
fn sum(base: &[u64], buckets: &[u64]) -> Vec<u64> {
    let mut sums = base.to_vec();
    for counts in buckets.chunks_exact(base.len()) {
        sums.iter_mut().zip(counts).for_each(|(sum, count)| *sum += count);
    }
    sums
}

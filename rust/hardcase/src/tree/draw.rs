//! Which candidates a node tries.

use std::ops::Range;

use super::candidates::Source;
use super::codes::Column;
use super::{MaxFeatures, TreeParams};
use crate::Stream;

/// A node that has found a candidate that varies gives up after drawing this many times as many as it wants.
const PATIENCE: usize = 8;
/// A projection that is constant this many times in a row gives way to single columns, which can be run through.
const MOST_REDRAWS: usize = 16;

/// Draws columns without replacement, or projections, until enough of them vary. What a node draws depends on its
/// stream alone, not on what was drawn before it.
pub(super) struct Draws {
    /// How many candidates that vary a node tries.
    pub wanted: usize,
    per_projection: usize,
    is_random: bool,
    /// The columns, of which those drawn for this node, `n_met`, come first.
    order: Vec<u32>,
    /// Where each of those was swapped in from.
    swaps: Vec<u32>,
    n_met: usize,
    /// Columns that have been drawn, and which of them have yet to be tried.
    queue: Vec<u32>,
    ready: Range<usize>,
    /// For each column, a stretch of the tree's rows over which it is known to be constant.
    constant: Vec<Range<u32>>,
    /// The stretch of this node.
    span: Range<u32>,
    n_drawn: usize,
    n_varying: usize,
    last: Option<u32>,
}

impl Draws {
    /// Draws among `width` columns, of which `n_summable` can join a projection.
    pub fn new(width: usize, n_summable: usize, params: &TreeParams, shuffles: bool) -> Self {
        let (wanted, per_projection) = (params.max_features.of(width), params.features_per_projection);
        let per_projection = per_projection.min(n_summable);
        Self {
            wanted,
            per_projection,
            is_random: shuffles || params.max_features != MaxFeatures::All || per_projection > 1,
            order: (0..width as u32).collect(),
            swaps: vec![0; width],
            n_met: 0,
            queue: vec![0; width],
            ready: 0..0,
            constant: vec![0..0; width],
            span: 0..0,
            n_drawn: 0,
            n_varying: 0,
            last: None,
        }
    }

    /// Whether every node tries every column, in order.
    pub fn is_in_order(&self) -> bool {
        !self.is_random
    }

    /// Starts on the node that owns this stretch of the rows.
    pub fn begin(&mut self, span: Range<usize>) {
        self.swaps[..self.n_met].iter().enumerate().rev().for_each(|(at, &from)| self.order.swap(at, from as usize));
        (self.n_met, self.ready) = (0, 0..0);
        (self.span, self.n_drawn, self.n_varying) = (span.start as u32..span.end as u32, 0, 0);
    }

    /// Only projections read `kinds` and `scales`.
    #[inline]
    pub fn next(&mut self, kinds: &[Column], scales: &[(u32, f64)], stream: &mut Stream) -> Option<Source> {
        let most = self.wanted.saturating_mul(PATIENCE);
        while self.ready.is_empty() {
            if self.n_varying >= self.wanted || (self.n_varying > 0 && self.n_drawn >= most) {
                return None;
            } else if self.per_projection > 1 && (self.n_varying > 0 || self.n_drawn < MOST_REDRAWS) {
                // Categories cannot be summed, so they get their share of the draws as single columns.
                let column = stream.below(self.order.len());
                (self.n_drawn, self.last) = (self.n_drawn + 1, None);
                let is_alone = kinds[column].is_categorical;
                return Some(if is_alone { Source::Column(column) } else { self.projection(scales, stream) });
            } else if self.n_met == self.order.len() {
                return None;
            }
            let in_a_row = self.per_projection <= 1 && self.n_drawn < most;
            self.draw_columns(stream, if in_a_row { most - self.n_drawn } else { 1 });
        }
        self.last = self.ready.next().map(|at| self.queue[at]);
        self.last.map(|column| Source::Column(column as usize))
    }

    /// Queues as many as are still wanted, passing over those known to be constant without a branch to mispredict.
    #[inline]
    fn draw_columns(&mut self, stream: &mut Stream, most_draws: usize) {
        let (order, first, mut len) = (&mut self.order[..], self.n_met, 0);
        let (mut at, end) = (first, order.len().min(first.saturating_add(most_draws)));
        while at < end && len < self.wanted - self.n_varying {
            let from = if self.is_random { at + stream.below(order.len() - at) } else { at };
            order.swap(at, from);
            (self.swaps[at], self.queue[len]) = (from as u32, order[at]);
            let constant = &self.constant[order[at] as usize];
            len += usize::from((constant.start > self.span.start) | (self.span.end > constant.end));
            at += 1;
        }
        (self.n_met, self.n_drawn, self.ready) = (at, self.n_drawn + at - first, 0..len);
    }

    /// Notes whether the last candidate varied.
    #[inline]
    pub fn record(&mut self, varies: bool) {
        self.n_varying += usize::from(varies);
        if let Some(column) = self.last.filter(|_| !varies) {
            self.constant[column as usize] = self.span.clone();
        }
    }

    /// Distinct columns by Floyd's algorithm.
    fn projection(&self, scales: &[(u32, f64)], stream: &mut Stream) -> Source {
        let mut terms: Vec<(u32, f64)> = Vec::with_capacity(self.per_projection);
        for last in scales.len() - self.per_projection..scales.len() {
            let drawn = scales[stream.below(last + 1)];
            let (column, scale) = if terms.iter().any(|term| term.0 == drawn.0) { scales[last] } else { drawn };
            terms.push((column, (2.0 * stream.unit() - 1.0) * scale));
        }
        Source::Projection(terms.into())
    }
}

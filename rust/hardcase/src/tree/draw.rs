//! Which candidates a node tries.

use std::ops::Range;

use super::TreeParams;
use super::candidates::Source;
use super::codes::Columns;
use crate::Stream;

/// A node that has found a candidate that varies gives up after drawing this many times as many as it wants.
const PATIENCE: usize = 8;
/// A projection that is constant this many times in a row gives way to single columns, which can be run through.
const MOST_REDRAWS: usize = 16;

/// Draws columns without replacement, or projections, until enough of them vary. What a node draws depends on its
/// stream alone, not on what was drawn before it.
pub(super) struct Draws {
    wanted: usize,
    per_projection: usize,
    is_random: bool,
    /// The columns, of which those drawn for this node come first.
    order: Vec<u32>,
    /// Where each of those was swapped in from.
    swaps: Vec<u32>,
    /// For each column, a stretch of the tree's rows over which it is known to be constant.
    constant: Vec<Range<u32>>,
    /// The stretch of this node.
    span: Range<u32>,
    n_drawn: usize,
    n_varying: usize,
    last: Option<u32>,
}

impl Draws {
    pub fn new(columns: &Columns<'_>, params: &TreeParams, shuffles: bool) -> Self {
        let width = columns.x.n_columns();
        let (wanted, per_projection) = (params.max_features.of(width), params.features_per_projection);
        let per_projection = per_projection.min(columns.scales.len());
        Self {
            wanted,
            per_projection,
            is_random: shuffles || wanted < width || per_projection > 1,
            order: (0..width as u32).collect(),
            swaps: Vec::new(),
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
        self.swaps.iter().enumerate().rev().for_each(|(at, &from)| self.order.swap(at, from as usize));
        self.swaps.clear();
        (self.span, self.n_drawn, self.n_varying) = (span.start as u32..span.end as u32, 0, 0);
    }

    #[inline]
    pub fn next(&mut self, columns: &Columns<'_>, stream: &mut Stream) -> Option<Source> {
        let most = if self.n_varying == 0 { usize::MAX } else { self.wanted.saturating_mul(PATIENCE) };
        while self.n_varying < self.wanted && self.n_drawn < most {
            self.n_drawn += 1;
            let column = if self.per_projection > 1 && (self.n_varying > 0 || self.n_drawn <= MOST_REDRAWS) {
                // Categories cannot be summed, so they get their share of the draws as single columns.
                let column = stream.below(self.order.len());
                if !columns.kinds[column].is_categorical {
                    self.last = None;
                    return Some(self.projection(&columns.scales, stream));
                }
                column as u32
            } else {
                self.next_column(stream)?
            };
            let constant = &self.constant[column as usize];
            if (constant.start > self.span.start) | (self.span.end > constant.end) {
                self.last = Some(column);
                return Some(Source::Column(column as usize));
            }
        }
        None
    }

    /// Notes whether the last candidate varied.
    #[inline]
    pub fn record(&mut self, varies: bool) {
        self.n_varying += usize::from(varies);
        if let Some(column) = self.last.filter(|_| !varies) {
            self.constant[column as usize] = self.span.clone();
        }
    }

    #[inline]
    fn next_column(&mut self, stream: &mut Stream) -> Option<u32> {
        if !self.is_random {
            return self.order.get(self.n_drawn - 1).copied();
        }
        let at = self.swaps.len();
        let from = at + stream.below(self.order.len() - at);
        let column = *self.order.get(from)?;
        self.order.swap(at, from);
        self.swaps.push(from as u32);
        Some(column)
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

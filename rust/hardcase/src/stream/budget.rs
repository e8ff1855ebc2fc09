//! How a fit shares out its memory.

use super::avc::{FEWEST_BUCKETS, Layout, Probe};
use super::inquiry::Stretch;
use super::scheme::Scheme;
use super::wave::Tiling;

const MOST_BUCKETS: usize = 1 << 16;
/// A wave larger than this is no faster.
const MOST_WAVE_BYTES: usize = 32 << 20;

pub(super) struct Budget<'a> {
    scheme: &'a Scheme,
    /// The bytes for counts and kept rows.
    pub room: usize,
    pub tiling: Tiling,
}

impl<'a> Budget<'a> {
    /// An eighth goes to the wave, and a quarter to reading the counts.
    pub fn new(scheme: &'a Scheme, limit: usize, n_rows: u64) -> Self {
        let wave_rows = (limit / 8).min(MOST_WAVE_BYTES) / (scheme.width() * scheme.cell_bytes + 40);
        Self { scheme, room: Self::room(limit), tiling: Tiling::new(wave_rows.min(n_rows as usize)) }
    }

    pub fn room(limit: usize) -> usize {
        limit / 8 * 5
    }

    /// What it takes to keep this many rows and to grow their branch: values, two copies as codes, and scratch.
    pub fn to_keep(&self, n_rows: u64) -> usize {
        let per_value = if self.scheme.is_double { 8 } else { 4 } + 2 * self.scheme.cell_bytes.min(4);
        (n_rows as usize).saturating_mul(self.scheme.width() * per_value + 128)
    }

    /// The most rows whose branch can be grown in memory.
    pub fn most_kept(&self) -> u64 {
        (self.room / self.to_keep(1)).min(1 << 30) as u64
    }

    /// A probe for a stretch of a node of `n_rows`. It lists rows where that is smaller, or they are up to `most_listed`.
    pub fn probe(&self, stretch: &Stretch, target: usize, n_rows: u64, most_listed: u64) -> Probe {
        let n_rows = stretch.part.as_ref().map_or(n_rows, |part| part.n_rows);
        let buckets = self.buckets(stretch, target, n_rows);
        let list = Probe { layout: Layout::List(n_rows as usize), ..buckets.clone() };
        let is_smaller = list.n_bytes(self.scheme) < buckets.n_bytes(self.scheme);
        if is_smaller || (!list.is_whole && n_rows <= most_listed) { list } else { buckets }
    }

    /// A probe whose size does not depend on how many rows it gets, for about `n_rows`.
    pub fn buckets(&self, stretch: &Stretch, target: usize, n_rows: u64) -> Probe {
        let (column, range) = (stretch.column, stretch.range.clone());
        // The bounds are tight enough once a bucket holds about the square root of the rows.
        let affordable = self.room / 4 / self.scheme.width() / (8 * self.scheme.n_classes + 24);
        let count = (n_rows.isqrt() as usize).min(affordable).clamp(FEWEST_BUCKETS, MOST_BUCKETS);
        let layout = match (self.scheme.codings[column].n_codes(), &stretch.part) {
            (Some(_), _) => Layout::Codes,
            (None, None) => Layout::Ruled(count),
            (None, Some(_)) => Layout::Even {
                shift: ((range.high - range.low) / count as u64).checked_ilog2().map_or(0, |bits| bits + 1),
            },
        };
        Probe { target, column, range, is_whole: stretch.part.is_none(), layout }
    }

    /// The most rows that one list may hold. Reading it takes a copy.
    pub fn most_listed(&self) -> u64 {
        (self.room / 4 / 48) as u64
    }
}

//! The best threshold on ordered keys, exactly and without sorting.
//!
//! Few entries are compared with every candidate at once. Many are counted into buckets, whose ends are candidates;
//! a bucket is then opened only if its bound reaches the best gain so far, which leaves few entries to look at again.

use fearless_simd::{Level, dispatch, f64x8, prelude::*, u32x16, u64x8};

use super::entries::{Entries, SLACK, Selection};
use super::gain::{LANES, Scorer, Table};

/// The buckets to open are merged into at most this many stretches, which bounds the passes over the entries.
const STRETCHES: usize = 8;
/// Up to this many entries are compared with every candidate, where sums fit in 32 bits; otherwise half as many.
const MOST_COMPARED: usize = 112;

/// The best split of one column so far.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cut {
    pub gain: f64,
    /// The side of missing keys and the threshold, so that the least wins a tie; `None` until `gain` has been passed.
    pub place: Option<(Missing, u32)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Missing {
    Right,
    Left,
}

/// Buckets `first..=last`, and the most that a split inside them can gain.
#[derive(Clone, Copy, Default)]
struct Stretch {
    first: u32,
    last: u32,
    bound: f64,
}

/// What one pass works on. `base` holds the counts of all that lies to the left of these entries.
struct Pass<'a> {
    level: Level,
    scorer: &'a Scorer,
    entries: &'a Entries<'a>,
    base: &'a [u64],
    missing: Missing,
}

/// The buffers of a search, which has one more of its kind for what it opens.
#[derive(Default)]
pub(super) struct Search {
    /// Rows of `stride` cells: [`LANES`] of padding that end in the base, and then one for each candidate.
    cells: Vec<u64>,
    stride: usize,
    gains: Vec<f64>,
    stretches: Vec<Stretch>,
    positions: Vec<u32>,
    opened: Selection,
    base: Vec<u64>,
    zeros: Vec<u64>,
    inner: Option<Box<Self>>,
}

impl Search {
    /// The best cut that gains more than `floor`. Keys up to its threshold go left; the key `missing` goes either way.
    pub fn best(&mut self, level: Level, scorer: &Scorer, entries: &Entries<'_>, missing: u32, floor: f64) -> Cut {
        let mut cut = Cut { gain: floor, place: None };
        let n_channels = scorer.totals.len();
        if self.zeros.len() < n_channels {
            self.zeros.resize(n_channels, 0);
        }
        let inner = self.inner.get_or_insert_default();
        let pass = Pass { level, scorer, entries, base: &self.zeros[..n_channels], missing: Missing::Right };
        if entries.range.1 < missing {
            inner.run(&pass, &mut cut);
            return cut;
        }
        let positions = locate(level, entries, (0, missing - 1), &mut self.positions);
        let known = self.opened.take(entries, positions, n_channels);
        inner.run(&Pass { entries: &known, ..pass }, &mut cut);
        self.base.clear();
        self.base.extend((0..n_channels).map(|c| scorer.totals[c] - known.channel(c).1.iter().sum::<u64>()));
        inner.run(&Pass { entries: &known, base: &self.base, missing: Missing::Left, ..pass }, &mut cut);
        cut
    }

    fn run(&mut self, pass: &Pass<'_>, cut: &mut Cut) {
        let (low, high) = pass.entries.range;
        let shift = dispatch!(pass.level, simd => self.scan(simd, pass, cut));
        for stretch in &self.stretches {
            if stretch.bound < cut.gain {
                continue;
            }
            let end = low.saturating_add(stretch.last << shift | ((1 << shift) - 1));
            let positions =
                locate(pass.level, pass.entries, (low + (stretch.first << shift), end.min(high)), &mut self.positions);
            let entries = self.opened.take(pass.entries, positions, pass.base.len());
            if entries.range.0 < entries.range.1 {
                self.base.clear();
                let before = self.cells[LANES - 1 + stretch.first as usize..].iter().step_by(self.stride);
                self.base.extend(before.take(pass.base.len()));
                self.inner.get_or_insert_default().run(&Pass { entries: &entries, base: &self.base, ..*pass }, cut);
            }
        }
    }

    /// Scores one table of candidates and lists the stretches to open. A bucket holds `2^result` keys.
    #[inline(always)]
    fn scan<S: Simd>(&mut self, simd: S, pass: &Pass<'_>, cut: &mut Cut) -> u32 {
        let Entries { keys, range: (low, high), .. } = *pass.entries;
        let (len, span) = (pass.entries.len(), (high - low) as usize + 1);
        let by_comparing = len <= if pass.scorer.is_narrow { MOST_COMPARED } else { MOST_COMPARED / 2 };
        let by_pairs = by_comparing && len < span;
        // The bounds are tight enough once a bucket holds about the square root of the entries.
        let wanted = if by_comparing { span } else { 4 << (len.ilog2() / 2) };
        let shift = if span <= 2 * wanted { 0 } else { ((span - 1) / wanted).ilog2() };
        let count = if by_pairs { len } else { ((span - 1) >> shift) + 1 };
        self.stride = LANES + count.next_multiple_of(if by_comparing { SLACK } else { LANES });
        if self.cells.len() < self.stride * pass.base.len() || self.gains.len() < self.stride {
            self.make_room(pass.base.len());
        }
        if by_comparing {
            let mut at = 0;
            while at < count {
                at += match count - at {
                    _ if !pass.scorer.is_narrow => self.compare_wide(simd, pass, by_pairs, at),
                    ..=16 => self.compare::<S, 1>(simd, pass, by_pairs, at),
                    17..=32 => self.compare::<S, 2>(simd, pass, by_pairs, at),
                    _ => self.compare::<S, 4>(simd, pass, by_pairs, at),
                };
            }
        } else {
            self.count(simd, pass, shift, count);
        }

        let table = Table { cells: &self.cells, stride: self.stride };
        let mut most = f64x8::splat(simd, f64::NEG_INFINITY);
        let gains = &mut self.gains[..count.next_multiple_of(LANES)];
        for (block, out) in gains.chunks_exact_mut(LANES).enumerate() {
            let gains = pass.scorer.gains(simd, table, LANES * (block + 1));
            gains.store_slice(out);
            most = most.max(gains);
        }
        let gain = most.reduce_max();
        if gain >= cut.gain && gain > f64::NEG_INFINITY {
            let mut threshold = high;
            for (block, gains) in gains.chunks_exact(LANES).enumerate() {
                let mut lanes = f64x8::from_slice(simd, gains).simd_eq(gain).to_bitmask();
                while lanes != 0 {
                    let at = LANES * block + lanes.trailing_zeros() as usize;
                    let end = u64::from(low) + ((at as u64 + 1) << shift) - 1;
                    threshold = threshold.min(if by_pairs { keys[at].max(low) } else { end.min(high.into()) as u32 });
                    lanes = if by_pairs { lanes & (lanes - 1) } else { 0 };
                }
            }
            let place = Some((pass.missing, threshold));
            if gain > cut.gain || place < cut.place {
                *cut = Cut { gain, place };
            }
        }
        self.stretches.clear();
        if shift > 0 {
            self.list_stretches(simd, pass, count, cut.gain);
        }
        shift
    }

    #[cold]
    fn make_room(&mut self, n_channels: usize) {
        self.cells.resize(self.cells.len().max(self.stride * n_channels), 0);
        self.gains.resize(self.gains.len().max(self.stride), 0.0);
    }

    /// Fills the cells of `16 N` candidates from `at` with the counts up to each, and returns how many that is.
    #[inline(always)]
    fn compare<S: Simd, const N: usize>(&mut self, simd: S, pass: &Pass<'_>, by_pairs: bool, at: usize) -> usize {
        let zero = u32x16::splat(simd, 0);
        let mut limits = [zero; N];
        for (vector, limit) in limits.iter_mut().enumerate() {
            *limit = thresholds(simd, pass.entries, by_pairs, at + 16 * vector);
        }
        for (channel, &base) in pass.base.iter().enumerate() {
            let ((keys, amounts), mut sums) = (pass.entries.channel(channel), [zero; N]);
            for (&key, &amount) in keys.iter().zip(amounts) {
                for (sum, limit) in sums.iter_mut().zip(limits) {
                    *sum = limit.simd_ge(key).select(*sum + amount as u32, *sum);
                }
            }
            let cells = &mut self.cells[channel * self.stride + LANES + at..][..16 * N];
            for (sum, cells) in sums.into_iter().zip(cells.chunks_exact_mut(16)) {
                let (first, second) = sum.widen();
                (first + base).store_slice(&mut cells[..LANES]);
                (second + base).store_slice(&mut cells[LANES..]);
            }
        }
        16 * N
    }

    /// [`Self::compare`] for sums that need 64 bits.
    #[inline(always)]
    fn compare_wide<S: Simd>(&mut self, simd: S, pass: &Pass<'_>, by_pairs: bool, at: usize) -> usize {
        let limit = thresholds(simd, pass.entries, by_pairs, at);
        for (channel, &base) in pass.base.iter().enumerate() {
            let (mut first, mut second) = (u64x8::splat(simd, base), u64x8::splat(simd, base));
            let (keys, amounts) = pass.entries.channel(channel);
            for (&key, &amount) in keys.iter().zip(amounts) {
                let (in_first, in_second) = limit.simd_ge(key).widen();
                first = in_first.select(first + amount, first);
                second = in_second.select(second + amount, second);
            }
            let cells = &mut self.cells[channel * self.stride + LANES + at..][..16];
            first.store_slice(&mut cells[..LANES]);
            second.store_slice(&mut cells[LANES..]);
        }
        16
    }

    /// Fills the cells with the counts up to the end of each bucket.
    #[inline(always)]
    fn count<S: Simd>(&mut self, simd: S, pass: &Pass<'_>, shift: u32, n_buckets: usize) {
        let low = pass.entries.range.0;
        self.cells[..self.stride * pass.base.len()].fill(0);
        for (channel, &base) in pass.base.iter().enumerate() {
            let row = &mut self.cells[channel * self.stride + LANES - 1..][..1 + n_buckets.next_multiple_of(LANES)];
            let (keys, amounts) = pass.entries.channel(channel);
            row[0] = base;
            let buckets = &mut row[1..];
            if n_buckets == 2 {
                // Two buckets are a masked sum, which vectorises.
                let (mut lower, mut all) = (0, 0);
                for (&key, &amount) in keys.iter().zip(amounts) {
                    lower += if key == low { amount } else { 0 };
                    all += amount;
                }
                (buckets[0], buckets[1]) = (lower, all - lower);
            } else {
                let bucket = |key: u32| ((key - low) >> shift) as usize;
                let ((keys, last_keys), (amounts, last_amounts)) = (keys.as_chunks::<4>(), amounts.as_chunks::<4>());
                for (keys, amounts) in keys.iter().zip(amounts) {
                    keys.map(bucket).into_iter().zip(*amounts).for_each(|(at, amount)| buckets[at] += amount);
                }
                last_keys.iter().zip(last_amounts).for_each(|(&key, amount)| buckets[bucket(key)] += amount);
            }
        }
        for (channel, &base) in pass.base.iter().enumerate() {
            let mut before = u64x8::splat(simd, base);
            let row = &mut self.cells[channel * self.stride + LANES..][..n_buckets.next_multiple_of(LANES)];
            for cells in row.chunks_exact_mut(LANES) {
                let mut sums = u64x8::from_slice(simd, cells);
                sums += sums.shift_elements_right::<1>(0);
                sums += sums.shift_elements_right::<2>(0);
                sums += sums.shift_elements_right::<4>(0);
                (sums + before).store_slice(cells);
                before += u64x8::splat(simd, sums[LANES - 1]);
            }
        }
    }

    #[inline(always)]
    fn list_stretches<S: Simd>(&mut self, simd: S, pass: &Pass<'_>, n_buckets: usize, gain: f64) {
        let table = Table { cells: &self.cells, stride: self.stride };
        // Opening a stretch costs about as much as comparing a few dozen more entries.
        let reach = n_buckets.div_ceil((pass.entries.len() / 48).clamp(3, STRETCHES)) as u32;
        for at in (0..n_buckets).step_by(LANES) {
            let bounds = pass.scorer.bounds(simd, table, LANES + at);
            let mut lanes = bounds.simd_ge(gain.max(f64::MIN)).to_bitmask() & ((1 << (n_buckets - at).min(LANES)) - 1);
            let bounds = bounds.to_array();
            while lanes != 0 {
                let lane = lanes.trailing_zeros();
                let (bucket, bound) = (at as u32 + lane, bounds[lane as usize]);
                match self.stretches.last_mut().filter(|stretch| bucket < stretch.first + reach) {
                    Some(stretch) => (stretch.last, stretch.bound) = (bucket, stretch.bound.max(bound)),
                    None => self.stretches.push(Stretch { first: bucket, last: bucket, bound }),
                }
                lanes &= lanes - 1;
            }
        }
    }
}

/// Sixteen candidates from `at`: the entries' own keys, or else every key from the least.
#[inline(always)]
fn thresholds<S: Simd>(simd: S, entries: &Entries<'_>, by_pairs: bool, at: usize) -> u32x16<S> {
    match by_pairs {
        true => u32x16::from_slice(simd, &entries.keys[at..at + 16]).max(entries.range.0),
        false => u32x16::from_fn(simd, |lane| lane as u32) + (entries.range.0 + at as u32),
    }
}

/// The positions of the keys from `low` to `high`.
fn locate<'a>(level: Level, entries: &Entries<'_>, (low, high): (u32, u32), buffer: &'a mut Vec<u32>) -> &'a [u32] {
    #[inline(always)]
    fn with<S: Simd>(simd: S, keys: &[u32], (low, high): (u32, u32), out: &mut [u32]) -> usize {
        let (mut positions, mut len) = (u32x16::from_fn(simd, |lane| lane as u32), 0);
        for keys in keys.chunks_exact(16) {
            let inside = (u32x16::from_slice(simd, keys) - low).simd_le(high - low);
            positions.compress(inside).store_slice(&mut out[len..len + 16]);
            len += inside.to_bitmask().count_ones() as usize;
            positions += 16;
        }
        len
    }
    let keys = &entries.keys[..entries.len().next_multiple_of(16)];
    if buffer.len() < keys.len() {
        // Fresh zeros cost nothing until they are written to, and few of these are.
        *buffer = vec![0; 2 * keys.len()];
    }
    let len = dispatch!(level, simd => with(simd, keys, (low, high), buffer));
    let past_the_end = buffer[..len].iter().rev().take_while(|&&at| at as usize >= entries.len()).count();
    &buffer[..len - past_the_end]
}

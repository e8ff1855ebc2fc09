//! The rows of a node as the split search sees them: a key, and whole amounts in a few channels.

use fearless_simd::{dispatch, prelude::*, u32x16};

/// Keys are read in whole vectors, so their buffers reach this far past the last one. Any key may lie there.
pub(super) const SLACK: usize = 64;

/// Entries ordered by class. Each class is a channel of weights; any further channel has an amount for every entry.
#[derive(Clone, Copy)]
pub(super) struct Entries<'a> {
    /// With [`SLACK`] more than there are entries.
    pub keys: &'a [u32],
    pub weights: &'a [u64],
    /// The further channels, one after another.
    pub further: &'a [u64],
    /// Where each class starts, and where the last one ends.
    pub bounds: &'a [usize],
    /// The least and the greatest key.
    pub range: (u32, u32),
}

impl<'a> Entries<'a> {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.weights.len()
    }

    /// The keys and amounts of one channel.
    #[inline(always)]
    pub fn channel(&self, channel: usize) -> (&'a [u32], &'a [u64]) {
        match self.bounds.get(channel + 1) {
            Some(&end) => (&self.keys[self.bounds[channel]..end], &self.weights[self.bounds[channel]..end]),
            None => {
                let start = (channel + 1 - self.bounds.len()) * self.len();
                (&self.keys[..self.len()], &self.further[start..start + self.len()])
            }
        }
    }
}

/// The least and the greatest key.
#[inline]
pub(super) fn range_of(keys: &[u32]) -> (u32, u32) {
    #[inline(always)]
    fn with<S: Simd>(simd: S, keys: &[u32], last: &[u32; 16]) -> (u32, u32) {
        let last = u32x16::from_slice(simd, last);
        let (mut low, mut high) = (last, last);
        for keys in keys.as_chunks::<16>().0 {
            let keys = u32x16::from_slice(simd, keys);
            (low, high) = (low.min(keys), high.max(keys));
        }
        (low.reduce_min(), high.reduce_max())
    }
    match keys.last_chunk() {
        Some(last) => dispatch!(crate::simd::level(), simd => with(simd, keys, last)),
        None => keys.iter().fold((u32::MAX, 0), |(low, high), &key| (low.min(key), high.max(key))),
    }
}

/// A copy of some [`Entries`].
#[derive(Default)]
pub(super) struct Selection {
    keys: Vec<u32>,
    weights: Vec<u64>,
    further: Vec<u64>,
    bounds: Vec<usize>,
}

impl Selection {
    /// The entries at `positions`, which ascend.
    pub fn take(&mut self, from: &Entries<'_>, positions: &[u32], n_channels: usize) -> Entries<'_> {
        self.clear();
        self.keys.extend(positions.iter().map(|&at| from.keys[at as usize]));
        self.weights.extend(positions.iter().map(|&at| from.weights[at as usize]));
        self.bounds.extend(from.bounds.iter().map(|&bound| positions.partition_point(|&at| (at as usize) < bound)));
        for channel in from.bounds.len() - 1..n_channels {
            let amounts = from.channel(channel).1;
            self.further.extend(positions.iter().map(|&at| amounts[at as usize]));
        }
        self.finish()
    }

    /// The entries at the positions in `stored`, with the keys given there. All the others have the key `zero`, and
    /// are merged into one entry for each class. `totals` holds the sum of every channel.
    pub fn take_sparse(&mut self, from: &Entries<'_>, stored: &[(u32, u32)], zero: u32, totals: &[u64]) -> Entries<'_> {
        self.clear();
        self.bounds.push(0);
        let (n_classes, has_zeros) = (from.bounds.len() - 1, stored.len() < from.len());
        let mut rest = stored.iter().peekable();
        for (&end, &total) in from.bounds[1..].iter().zip(totals) {
            let mut left_over = total;
            while let Some(&(at, key)) = rest.next_if(|&&(at, _)| (at as usize) < end) {
                self.keys.push(key);
                self.weights.push(from.weights[at as usize]);
                left_over -= from.weights[at as usize];
            }
            if has_zeros {
                self.keys.push(zero);
                self.weights.push(left_over);
            }
            self.bounds.push(self.keys.len());
        }
        for (channel, &total) in totals.iter().enumerate().skip(n_classes) {
            let (amounts, start) = (from.channel(channel).1, self.further.len());
            let mut stored = stored.iter().map(|&(at, _)| amounts[at as usize]);
            for class in self.bounds.windows(2) {
                self.further.extend(stored.by_ref().take(class[1] - class[0] - usize::from(has_zeros)));
                self.further.resize(start + class[1], 0);
            }
            let sum: u64 = self.further[start..].iter().sum();
            self.further[start + self.keys.len() - 1] += total - sum;
        }
        self.finish()
    }

    fn clear(&mut self) {
        self.keys.clear();
        self.weights.clear();
        self.further.clear();
        self.bounds.clear();
    }

    fn finish(&mut self) -> Entries<'_> {
        let range = range_of(&self.keys);
        self.keys.extend([0; SLACK]);
        Entries { keys: &self.keys, weights: &self.weights, further: &self.further, bounds: &self.bounds, range }
    }
}

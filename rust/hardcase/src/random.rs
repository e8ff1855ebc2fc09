//! Seeded random streams.
//!
//! The samplers are written out here because those of `rand` may change between its releases, and a seed has to
//! give the same model in every build.

use rand_pcg::Pcg64Mcg;
use rand_pcg::rand_core::{Rng, SeedableRng};

/// The random numbers of one work item, such as one tree. They depend on the seed and the item alone, so not on
/// which thread runs it.
///
/// ```
/// use hardcase::Stream;
///
/// assert_eq!(Stream::new(7, 0).below(1000), Stream::new(7, 0).below(1000));
/// assert_ne!(Stream::new(7, 0).bits(), Stream::new(7, 1).bits());
/// ```
#[derive(Clone, Debug)]
pub struct Stream(Pcg64Mcg);

impl Stream {
    /// The stream of work item `item` under `seed`.
    pub fn new(seed: u64, item: usize) -> Self {
        let scrambled = Pcg64Mcg::seed_from_u64(seed).next_u64();
        Self(Pcg64Mcg::seed_from_u64(scrambled.wrapping_add(item as u64)))
    }

    /// 64 random bits.
    #[inline]
    pub fn bits(&mut self) -> u64 {
        self.0.next_u64()
    }

    /// A uniform integer in `0..bound`, or 0 if that is empty. The bias is below `bound / 2^64`.
    #[inline]
    pub fn below(&mut self, bound: usize) -> usize {
        ((u128::from(self.bits()) * bound as u128) >> 64) as usize
    }

    /// A uniform number in `[0, 1)`.
    #[inline]
    pub fn unit(&mut self) -> f64 {
        (self.bits() >> 11) as f64 / (1_u64 << 53) as f64
    }

    /// A standard normal number, by the Box-Muller transform.
    pub fn normal(&mut self) -> f64 {
        (-2.0 * (1.0 - self.unit()).ln()).sqrt() * (std::f64::consts::TAU * self.unit()).cos()
    }

    /// Puts `items` in a uniformly random order.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, self.below(last + 1));
        }
    }

    /// `count` distinct positions in `0..len`, ascending: one from each of `count` equal ranges, or all if there are
    /// no more. Unlike a fixed stride, it cannot fall in step with a pattern in the rows.
    pub fn spread(&mut self, len: usize, count: usize) -> Vec<usize> {
        let count = count.min(len);
        let edge = |part: usize| (part as u128 * len as u128 / count as u128) as usize;
        (0..count).map(|part| edge(part) + self.below(edge(part + 1) - edge(part))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seed_gives_the_same_numbers_in_every_build() {
        let mut stream = Stream::new(42, 3);
        assert_eq!([(); 4].map(|()| stream.below(1000)), [693, 563, 10, 445]);
    }

    #[test]
    fn samplers_have_the_right_moments() {
        let mut stream = Stream::new(0, 0);
        let mut mean = |draw: fn(&mut Stream) -> f64| (0..100_000).map(|_| draw(&mut stream)).sum::<f64>() / 1e5;
        assert!((mean(|s| s.unit()) - 0.5).abs() < 0.005);
        assert!((mean(|s| s.below(7) as f64) - 3.0).abs() < 0.03);
        assert!((mean(|s| s.normal().powi(2)) - 1.0).abs() < 0.02);
    }

    #[test]
    fn spread_positions_are_distinct() {
        for (len, count) in [(0, 3), (5, 9), (10, 7), (1000, 10)] {
            let picks = Stream::new(1, 0).spread(len, count);
            assert_eq!(picks.len(), count.min(len));
            assert!(picks.is_sorted_by(|a, b| a < b) && picks.iter().all(|&pick| pick < len));
        }
    }
}

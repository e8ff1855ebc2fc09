//! A rough distribution function of one column in one node, by which its values are put in buckets of similar weight.
//!
//! It is a sum of ramps, which vectorises without a table. Rounding cannot make such a sum fall, so buckets keep the
//! order of the values; nothing but speed depends on how even they are.

use std::ops::{Add, Mul, Sub};

use serde::{Deserialize, Serialize};

/// The shares of the rows at which ramps meet. They are closer in the tails, where density changes fastest.
const QUANTILES: [f64; N_RAMPS + 1] = [0.0, 0.008, 0.05, 0.2, 0.5, 0.8, 0.95, 0.992, 1.0];
const N_RAMPS: usize = 8;

/// Ascending values, each with the share of the rows up to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Ruler([(f64, f32); N_RAMPS + 1]);

impl Ruler {
    /// From the least value, and from ascending `values` that each have a running count of the rows.
    pub fn new(least: f64, running: &[u64], value: impl Fn(usize) -> f64) -> Self {
        let total = running.last().map_or(0.0, |&total| total as f64);
        Self(QUANTILES.map(|quantile| {
            let at = running.partition_point(|&count| (count as f64) < quantile * total);
            if quantile * total > 0.0 { (value(at), (running[at] as f64 / total) as f32) } else { (least, 0.0) }
        }))
    }

    /// The ruler of the rows from `low` to `high`.
    pub fn within(&self, low: f64, high: f64) -> Self {
        let ramps = self.ramps(1.0, |number| number);
        let (first, last) = (ramps.height(low), ramps.height(high));
        let share = |value: f64| ((ramps.height(value) - first) / (last - first).max(f64::MIN_POSITIVE)) as f32;
        Self(self.0.map(|(value, _)| value.max(low).min(high)).map(|value| (value, share(value))))
    }

    /// Ramps that rise to about `height`, in `f32` or `f64`.
    pub fn ramps<F: Float>(&self, height: f64, narrow: impl Fn(f64) -> F) -> Ramps<F> {
        Ramps(std::array::from_fn(|at| {
            // Halves cannot overflow when they are subtracted.
            let [(start, below), (end, above)] = [at, at + 1].map(|at| (self.0[at].0 / 2.0, self.0[at].1));
            let slope = height * f64::from(above - below) / (end - start);
            [start, end, if slope > 0.0 && end > start { slope.min(F::GREATEST) } else { 0.0 }].map(&narrow)
        }))
    }
}

pub(super) trait Float:
    Copy + PartialOrd + From<f32> + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self>
{
    const GREATEST: f64;
}

impl Float for f32 {
    const GREATEST: f64 = Self::MAX as f64;
}

impl Float for f64 {
    const GREATEST: f64 = Self::MAX;
}

/// The start, end and slope of each, for half the value.
#[derive(Clone, Copy)]
pub(super) struct Ramps<F>([[F; 3]; N_RAMPS]);

impl<F: Float> Ramps<F> {
    #[inline(always)]
    pub fn height(&self, value: F) -> F {
        let (half, mut sum) = (value * F::from(0.5), F::from(0.0));
        for [start, end, slope] in self.0 {
            let above = if half > start { half } else { start };
            sum = sum + (if above < end { above } else { end } - start) * slope;
        }
        sum
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Stream;

    #[test]
    fn heights_keep_their_order_and_spread_evenly() {
        let shapes: [fn(f64) -> f64; 5] =
            [|z| z, |z| (2.0 * z).exp(), |z| 1.7e9 + 1e4 * z, |z| z * 3e307, |z| z * 1e-300];
        for shape in shapes {
            let mut stream = Stream::new(0, 0);
            let mut values: Vec<f64> = (0..20_000).map(|_| shape(stream.normal())).collect();
            values.sort_by(f64::total_cmp);
            let ruler = Ruler::new(values[0], &Vec::from_iter(1..=20_000), |at| values[at]);
            for (ruler, values) in [(ruler, &values[..]), (ruler.within(values[9000], values[19_999]), &values[9000..])]
            {
                let ramps = ruler.ramps(64.0, |number| number);
                let buckets: Vec<u32> = values.iter().map(|&value| ramps.height(value) as u32).collect();
                let fullest = buckets.chunk_by(|a, b| a == b).map(<[u32]>::len).max();
                assert!(buckets.is_sorted() && fullest < Some(4 * values.len() / 64), "{fullest:?}");
            }
        }
    }
}

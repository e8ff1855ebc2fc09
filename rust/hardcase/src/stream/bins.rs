//! Binning, as rounding each value to the nearest of a few.
//!
//! The binned tree is the exact tree of the rounded rows. Its thresholds lie midway between two of the few, so a
//! value and its rounding go the same way.

use serde::{Deserialize, Serialize};

use crate::tree::threshold_between;

const LANES: usize = 8;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Bins {
    /// What values are rounded to, ascending.
    pub values: Vec<f64>,
    /// The greatest value of each bin, as a complete search tree whose root is at 1.
    edges: Vec<f64>,
}

impl Bins {
    /// Up to `most` bins for a sorted sample. A frequent value takes one bin, and the others share the rest evenly.
    pub fn new(sample: &[f64], most: usize) -> Self {
        let runs: Vec<&[f64]> = sample.chunk_by(|a, b| a == b).collect();
        let mut values: Vec<f64> = runs.iter().map(|run| run[0] + 0.0).collect();
        if runs.len() > most {
            let mass = |cap: f64| runs.iter().map(move |run| cap.min(run.len() as f64));
            // A value counts for no more than a bin's worth of rows, which is found by bisection.
            let (mut per_bin, mut too_many) = (1.0, sample.len() as f64);
            for _ in 0..24 {
                let cap = f64::midpoint(per_bin, too_many);
                let fills_all = mass(cap).sum::<f64>() > cap * most as f64;
                (per_bin, too_many) = if fills_all { (cap, too_many) } else { (per_bin, cap) };
            }
            let (step, mut masses, mut sum) = (mass(per_bin).sum::<f64>() / most as f64, mass(per_bin), 0.0);
            values.retain(|_| {
                let before = (sum / step).round();
                sum += masses.next().unwrap_or(0.0);
                (sum / step).round() > before
            });
        }
        values.resize(values.len().clamp(1, most), 0.0);
        let size = values.len().next_power_of_two();
        let edge = |node: usize| {
            let level = node.max(1).ilog2();
            let above = (2 * (node.max(1) - (1 << level)) + 1) * (size >> level) / 2;
            values.get(above.max(1)).map_or(f64::INFINITY, |&high| threshold_between(values[above.max(1) - 1], high))
        };
        Self { edges: (0..size).map(edge).collect(), values }
    }

    /// Writes the bin of each value through `cell`, which also gets the value.
    #[inline(always)]
    pub fn encode<T>(&self, values: &[f64], out: &mut [T], cell: impl Fn(f64, usize) -> T) {
        let (edges, mask) = (&self.edges[..], self.edges.len() - 1);
        for (values, out) in values.chunks(LANES).zip(out.chunks_mut(LANES)) {
            // Several searches at once hide each other's waits.
            let lanes: [f64; LANES] = std::array::from_fn(|lane| values.get(lane).copied().unwrap_or(0.0));
            let mut nodes = [1; LANES];
            for _ in 0..mask.count_ones() {
                for (node, value) in nodes.iter_mut().zip(lanes) {
                    *node = 2 * *node + usize::from(value > edges[*node & mask]);
                }
            }
            out.iter_mut().zip(lanes).zip(nodes).for_each(|((out, value), node)| *out = cell(value, node & mask));
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_cases(200))]

        #[test]
        fn a_value_goes_to_the_nearest_bin(sample in prop::collection::vec(-40..40_i32, 1..300), most in 2..40_usize) {
            let mut sample: Vec<f64> = sample.into_iter().map(|value| f64::from(value.max(-10))).collect();
            sample.sort_by(f64::total_cmp);
            let bins = Bins::new(&sample, most);
            sample.dedup();
            prop_assert_eq!(bins.values.len(), sample.len().min(most));
            let (probes, mut found): (Vec<f64>, _) = ((-50..100).map(|half| f64::from(half) / 2.0).collect(), [0; 150]);
            bins.encode(&probes, &mut found, |_, bin| bin);
            for (probe, found) in probes.iter().zip(found) {
                let distance = |bin: usize| (bins.values[bin] - probe).abs();
                prop_assert_eq!((0..bins.values.len()).min_by(|&a, &b| distance(a).total_cmp(&distance(b))), Some(found));
            }
        }
    }
}

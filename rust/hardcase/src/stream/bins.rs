//! Binning, as rounding each value to the nearest of a few.
//!
//! The binned tree is the exact tree of the rounded rows. Its thresholds lie midway between two of the few, so a
//! value and its rounding go the same way.

use serde::{Deserialize, Serialize};

use super::lanes::update;
use crate::tree::{threshold_between, whole};

const SLOTS_PER_BIN: usize = 4;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Bins {
    /// What values are rounded to, ascending.
    pub values: Vec<f64>,
    /// The greatest value of each bin, and then infinities.
    edges: Vec<f64>,
    /// For each of some equal slots of the values, its first bin. That leaves `n_steps` of a binary search.
    slots: Vec<u16>,
    scale: f64,
    n_steps: u32,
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
        let edges: Vec<f64> = values.windows(2).map(|pair| threshold_between(pair[0], pair[1])).collect();
        let slots = vec![0; SLOTS_PER_BIN * values.len()];
        let scale = slots.len() as f64 / (edges.last().unwrap_or(&0.0) - edges.first().unwrap_or(&0.0));
        let mut bins = Self { values, edges, slots, scale: if scale.is_finite() { scale } else { 0.0 }, n_steps: 0 };
        let mut places = vec![0; bins.edges.len()];
        bins.find_slots(&bins.edges, &mut places);
        bins.slots =
            (0..bins.slots.len() as u32).map(|slot| places.partition_point(|&place| place < slot) as u16).collect();
        bins.n_steps = places.chunk_by(|a, b| a == b).map(|run| run.len().ilog2() + 1).max().unwrap_or(0);
        bins.edges.resize(bins.edges.len() + (1 << bins.n_steps), f64::INFINITY);
        bins
    }

    fn find_slots(&self, values: &[f64], slots: &mut [u32]) {
        let (first, scale, last) =
            (self.edges.first().copied().unwrap_or(0.0), self.scale, self.slots.len() as u32 - 1);
        update(
            values,
            slots,
            #[inline(always)]
            move |value, _| whole(((value - first) * scale).max(0.0).min(last.into())) as u32,
        );
    }

    /// Writes the bin of each value, or anything for NaN.
    pub fn find(&self, values: &[f64], bins: &mut [u32]) {
        self.find_slots(values, bins);
        bins.iter_mut().for_each(|bin| *bin = self.slots[*bin as usize].into());
        for step in (0..self.n_steps).rev() {
            let edges = &self.edges[(1 << step) - 1..];
            bins.iter_mut()
                .zip(values)
                .for_each(|(bin, &value)| *bin += u32::from(value > edges[*bin as usize]) << step);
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
            bins.find(&probes, &mut found);
            for (probe, found) in probes.iter().zip(found) {
                let distance = |bin: usize| (bins.values[bin] - probe).abs();
                prop_assert_eq!((0..bins.values.len()).min_by(|&a, &b| distance(a).total_cmp(&distance(b))), Some(found as usize));
            }
        }
    }
}

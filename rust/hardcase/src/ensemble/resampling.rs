//! The rows that each tree of a forest is grown on.

use crate::error::ensure;
use crate::tree::{Prepared, Sample, Target, Training};
use crate::{Result, Stream};

/// Which rows each tree of a forest is grown on.
///
/// ```
/// use hardcase::ensemble::{ForestParams, Resampling};
///
/// let resampling = Resampling::Bootstrap { draws: Some(500), balanced: false };
/// let params = ForestParams { resampling, ..ForestParams::default() };
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Resampling {
    /// All of them, with their weights.
    None,
    /// Rows drawn with replacement, each with a chance in proportion to its weight times its class's cost.
    ///
    /// Weights act through the draw because a pure leaf ignores them: in a full tree, a heavy class would only be
    /// fenced in more tightly, and so be predicted less.
    Bootstrap {
        /// How many; by default, as many as there are rows of some weight.
        draws: Option<usize>,
        /// Whether each tree gives every class that it drew the same total weight.
        balanced: bool,
    },
}

/// Draws rows in constant time by Walker's alias method: a slot is uniform, and holds two rows and a chance.
pub(super) struct Bootstrap {
    n_rows: usize,
    draws: usize,
    balanced: bool,
    /// Empty where all rows weigh the same.
    slots: Vec<([u32; 2], f64)>,
}

impl Bootstrap {
    pub fn new(resampling: &Resampling, training: &Training<'_>) -> Result<Option<Self>> {
        let Resampling::Bootstrap { draws, balanced } = *resampling else { return Ok(None) };
        let (n_rows, weights) = (training.x.n_rows(), training.relative_weights()?.unwrap_or_default());
        let weighed = weights.iter().zip(0..).filter(|&(&weight, _)| weight > 0.0);
        let mut slots: Vec<([u32; 2], f64)> = weighed.map(|(&weight, row)| ([row; 2], weight)).collect();
        let draws = draws.unwrap_or(if slots.is_empty() { n_rows } else { slots.len() });
        let most = n_rows.saturating_mul(100).clamp(1 << 24, u32::MAX as usize);
        ensure((1..=most).contains(&draws), "max_samples", format_args!("from 1 to {most} draws"), draws)?;
        let mean = weights.iter().sum::<f64>() / slots.len() as f64;
        slots.iter_mut().for_each(|slot| slot.1 /= mean);
        let (mut light, mut heavy): (Vec<usize>, Vec<usize>) = (0..slots.len()).partition(|&slot| slots[slot].1 < 1.0);
        while let (Some(taker), Some(&giver)) = (light.pop(), heavy.last()) {
            slots[taker].0[1] = slots[giver].0[0];
            slots[giver].1 -= 1.0 - slots[taker].1;
            if slots[giver].1 < 1.0 {
                light.extend(heavy.pop());
            }
        }
        Ok(Some(Self { n_rows, draws, balanced, slots }))
    }

    pub fn counts(&self, mut stream: Stream) -> Vec<u32> {
        let mut counts = vec![0; self.n_rows];
        for _ in 0..self.draws {
            if self.slots.is_empty() {
                counts[stream.below(self.n_rows)] += 1;
            } else {
                let (rows, chance) = self.slots[stream.below(self.slots.len())];
                // Equal weights use no more of the stream than no weights do, and so give the same forest.
                counts[rows[usize::from(chance < 1.0 && stream.unit() >= chance)] as usize] += 1;
            }
        }
        counts
    }

    pub fn sample(&self, data: &Prepared<'_>, stream: Stream) -> Result<Sample> {
        let counts = self.counts(stream);
        let (Target::Classes(y), true) = (data.target, self.balanced) else { return data.counted(&counts, None) };
        let mut totals = vec![0.0; data.n_classes];
        y.iter().zip(&counts).for_each(|(&class, &count)| totals[class as usize] += f64::from(count));
        let share = self.draws as f64 / totals.iter().filter(|&&total| total > 0.0).count() as f64;
        data.counted(&counts, Some(&totals.iter().map(|total| share / total.max(1.0)).collect::<Vec<_>>()))
    }
}

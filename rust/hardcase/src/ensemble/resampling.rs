//! The rows that each tree of a forest is grown on.

use crate::data::group_by;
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
    ///
    /// The costs of the classes multiply the forest's votes and leave its trees alone, so a class that costs more is
    /// never predicted less. A class that costs nothing is left out.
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
    /// A bootstrap of each class by itself, in which a row's chance is in proportion to its weight.
    ///
    /// Tree `t` draws `draws[t % draws.len()][class]` rows of each class that has any weight.
    ByClass {
        /// For each tree in turn, a count for each class.
        draws: Vec<Vec<usize>>,
    },
}

/// Draws rows in constant time by Walker's alias method: a slot is uniform, and holds two rows and a chance.
struct Urn(Vec<([u32; 2], f64)>);

impl Urn {
    /// An urn of those `rows` that have some weight.
    fn new(rows: impl Iterator<Item = (u32, f64)>) -> Self {
        let mut slots: Vec<_> = rows.filter(|each| each.1 > 0.0).map(|(row, weight)| ([row; 2], weight)).collect();
        let mean = slots.iter().map(|slot| slot.1).sum::<f64>() / slots.len() as f64;
        slots.iter_mut().for_each(|slot| slot.1 /= mean);
        let (mut light, mut heavy): (Vec<usize>, Vec<usize>) = (0..slots.len()).partition(|&slot| slots[slot].1 < 1.0);
        while let (Some(taker), Some(&giver)) = (light.pop(), heavy.last()) {
            slots[taker].0[1] = slots[giver].0[0];
            slots[giver].1 -= 1.0 - slots[taker].1;
            if slots[giver].1 < 1.0 {
                light.extend(heavy.pop());
            }
        }
        Self(slots)
    }

    #[inline]
    fn draw(&self, stream: &mut Stream) -> usize {
        let (rows, chance) = self.0[stream.below(self.0.len())];
        // Equal weights use no more of the stream than no weights do, and so give the same forest.
        rows[usize::from(chance < 1.0 && stream.unit() >= chance)] as usize
    }
}

pub(super) struct Bootstrap {
    n_rows: usize,
    /// One urn, or one for each class. `None` stands for all rows, equally likely.
    urns: Vec<Option<Urn>>,
    /// For each tree in turn, the draws from each urn.
    draws: Vec<Vec<usize>>,
    balanced: bool,
}

impl Bootstrap {
    pub fn new(resampling: &Resampling, training: &Training<'_>) -> Result<Option<Self>> {
        let (n_rows, weights) = (training.x.n_rows(), training.relative_weights()?);
        let (urns, draws, balanced) = match resampling {
            Resampling::None => return Ok(None),
            &Resampling::Bootstrap { draws, balanced } => {
                let urn = weights.map(|weights| Urn::new((0..).zip(weights)));
                let draws = draws.unwrap_or(urn.as_ref().map_or(n_rows, |urn| urn.0.len()));
                (vec![urn], vec![vec![draws]], balanced)
            }
            Resampling::ByClass { draws } => {
                let (y, n_classes) = (training.labels()?, training.check()?);
                let fits = !draws.is_empty() && draws.iter().all(|each| each.len() == n_classes);
                ensure(fits, "draws", format_args!("lists of {n_classes} counts"), format_args!("{draws:?}"))?;
                let (members, weight) =
                    (group_by(y, n_classes), |row| weights.as_ref().map_or(1.0, |all| all[row as usize]));
                let urn = |class| Urn::new(members.of(class).iter().map(|&row| (row, weight(row))));
                let urns: Vec<Urn> = (0..n_classes).map(urn).collect();
                let possible =
                    |counts: &Vec<usize>| counts.iter().zip(&urns).map(|(&n, urn)| n * urn.0.len().min(1)).collect();
                let draws = draws.iter().map(possible).collect();
                (urns.into_iter().map(Some).collect(), draws, false)
            }
        };
        let most = n_rows.saturating_mul(100).clamp(1 << 24, u32::MAX as usize);
        for total in draws.iter().map(|counts: &Vec<usize>| counts.iter().copied().fold(0, usize::saturating_add)) {
            ensure((1..=most).contains(&total), "max_samples", format_args!("from 1 to {most} draws"), total)?;
        }
        Ok(Some(Self { n_rows, urns, draws, balanced }))
    }

    /// After how many trees the numbers of draws repeat.
    pub fn n_sizes(&self) -> usize {
        self.draws.len()
    }

    pub fn counts(&self, tree: usize, mut stream: Stream) -> Vec<u32> {
        let mut counts = vec![0; self.n_rows];
        for (urn, &draws) in self.urns.iter().zip(&self.draws[tree % self.draws.len()]) {
            match urn {
                None => (0..draws).for_each(|_| counts[stream.below(self.n_rows)] += 1),
                Some(urn) => (0..draws).for_each(|_| counts[urn.draw(&mut stream)] += 1),
            }
        }
        counts
    }

    pub fn sample(&self, data: &Prepared<'_>, tree: usize, stream: Stream) -> Result<Sample> {
        let counts = self.counts(tree, stream);
        let (Target::Classes(y), true) = (data.target, self.balanced) else { return data.counted(&counts, None) };
        let mut totals = vec![0.0; data.n_classes];
        y.iter().zip(&counts).for_each(|(&class, &count)| totals[class as usize] += f64::from(count));
        let share = self.draws[0][0] as f64 / totals.iter().filter(|&&total| total > 0.0).count() as f64;
        data.counted(&counts, Some(&totals.iter().map(|total| share / total.max(1.0)).collect::<Vec<_>>()))
    }
}

//! Weights as whole amounts, whose sums are exact in any order.

use serde::{Deserialize, Serialize};

use crate::error::ensure;
use crate::{Error, Result};

/// Sums of amounts stay below this, so that `f64` holds them and their differences exactly.
pub(super) const MOST_AMOUNT: f64 = (1_u64 << 51) as f64;

/// All that the choice of a [`Grid`] needs to know of the weights, none of which depends on their order.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Weighing {
    largest: f64,
    n_positive: u64,
    has_fractions: bool,
}

impl Weighing {
    pub fn of(weights: &[f64]) -> Self {
        Self {
            largest: weights.iter().fold(0.0, |largest, &weight| if weight > largest { weight } else { largest }),
            n_positive: weights.iter().filter(|&&weight| weight > 0.0).count() as u64,
            has_fractions: weights.iter().any(|&weight| f64::from(weight as u32) != weight),
        }
    }

    pub fn of_ones(count: usize) -> Self {
        Self { largest: (count > 0).into(), n_positive: count as u64, has_fractions: false }
    }

    pub fn merge(&mut self, other: Self) {
        self.largest = self.largest.max(other.largest);
        self.n_positive += other.n_positive;
        self.has_fractions |= other.has_fractions;
    }

    /// Whether every weight is 0 or 1.
    pub fn counts_rows(&self) -> bool {
        self.largest <= 1.0 && !self.has_fractions
    }

    /// Small whole weights are kept as they are. Others get a grid as fine as exact sums allow.
    pub fn grid(&self) -> Grid {
        if self.largest <= 65_536.0 && !self.has_fractions {
            return Grid::WHOLE;
        }
        let steps = power_of_two_below(MOST_AMOUNT / 4.0 / self.n_positive as f64);
        Grid { top: power_of_two_below(self.largest), steps }
    }
}

/// A weight of `top` is an amount of `steps`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Grid {
    top: f64,
    steps: f64,
}

impl Grid {
    pub const WHOLE: Self = Self { top: 1.0, steps: 1.0 };

    /// The nearest amount, which is zero only for a weight of zero.
    #[inline]
    pub fn amount(self, weight: f64) -> u64 {
        ((weight / self.top * self.steps + 0.5) as i64 as u64).max((weight > 0.0).into())
    }
}

/// Fails unless there is a finite, non-negative cost for each class.
pub(super) fn check_costs(costs: &[f64], n_classes: usize) -> Result<()> {
    ensure(costs.len() >= n_classes, "class_weight", format_args!("given for {n_classes} classes"), costs.len())?;
    let bad = costs.iter().find(|cost| !(0.0..f64::INFINITY).contains(*cost));
    bad.map_or(Ok(()), |cost| Err(Error::invalid("class_weight", "finite and non-negative", cost)))
}

/// The rows of one class in a node. Values count as one class.
#[derive(Clone, Copy, Debug)]
pub(super) struct Group {
    pub class: u32,
    pub len: u32,
    pub amount: u64,
}

/// How amounts turn back into weights.
#[derive(Clone, Debug)]
pub(super) struct Units {
    /// For each class, at most 2.
    pub costs: Vec<f64>,
    /// The weight that an amount of 1 at a cost of 1 stands for.
    pub weight: f64,
    /// 1 where weights are whole, and otherwise one over about the largest amount.
    pub per_amount: f64,
}

impl Units {
    /// The units of a tree whose root holds the classes `present`.
    pub fn new(mut costs: Vec<f64>, present: impl Iterator<Item = usize>, grid: Grid) -> Result<Self> {
        let highest = present.map(|class| costs[class]).fold(0.0, f64::max);
        ensure(highest > 0.0, "class_weight", "above zero for some row", "all weights zero")?;
        let top = power_of_two_below(highest);
        // Gains hold fourth powers of weights, which must not underflow.
        costs.iter_mut().for_each(|cost| *cost = (*cost / top).clamp(1e-60, 2.0));
        // Nor may the weights that a tree reports leave the range of `f64`.
        Ok(Self { costs, weight: (grid.top / grid.steps * top).clamp(1e-240, 1e240), per_amount: 1.0 / grid.steps })
    }

    /// The weight of these groups, before it is scaled by `self.weight`.
    #[inline]
    pub fn total(&self, groups: &[Group]) -> f64 {
        groups.iter().map(|group| group.amount as i64 as f64 * self.costs[group.class as usize]).sum()
    }

    pub fn weigh(&self, group: &Group) -> f64 {
        group.amount as i64 as f64 * self.costs[group.class as usize] * self.weight
    }
}

/// The largest power of two that is at most `value`, within the normal range.
pub(super) fn power_of_two_below(value: f64) -> f64 {
    f64::from_bits(value.clamp(f64::MIN_POSITIVE, f64::MAX).to_bits() & (0x7ff << 52))
}

//! The sums over one node's rows that every candidate split needs.

use super::amounts::{Group, MOST_AMOUNT, Units, power_of_two_below};
use super::entries::Entries;
use super::gain::{Measure, Scorer};
use super::model::Stats;
use super::{Criterion, TreeParams};

#[derive(Default)]
pub(super) struct Summary {
    pub scorer: Scorer,
    pub impurity: f64,
    /// For values, their weighted mean.
    pub mean: f64,
    /// Of the whole tree.
    whole_weight: f64,
    /// For values, the size of one step of deviation, over the amount of a whole weight.
    step: f64,
    bounds: Vec<usize>,
    further: Vec<u64>,
    values: Vec<f64>,
}

impl Summary {
    /// A summary for the nodes of a tree whose root has this weight.
    pub fn new(params: &TreeParams, has_classes: bool, whole_weight: f64) -> Self {
        let measure = match params.criterion {
            _ if !has_classes => Measure::SquaredError,
            Criterion::Variance => Measure::Gini,
            Criterion::Entropy => Measure::Entropy,
        };
        let min_weight = (params.min_weight_fraction_leaf * whole_weight).max(f64::MIN_POSITIVE);
        let scorer = Scorer { measure, min_rows: params.min_samples_leaf, min_weight, ..Scorer::default() };
        Self { scorer, whole_weight, ..Self::default() }
    }

    /// What the tree records of a node whose targets vary.
    #[inline]
    pub fn stats(&self, n_rows: usize, units: &Units) -> Stats {
        let weight = self.scorer.weight * units.weight;
        Stats { weight, impurity: self.impurity, n_rows: n_rows as u32, missing_seen: 0 }
    }

    /// Whether the limits on size and depth leave room for a split.
    #[inline]
    pub fn may_split(&self, n_rows: usize, depth: usize, params: &TreeParams) -> bool {
        let has_rows = n_rows >= params.min_samples_split && n_rows / 2 >= params.min_samples_leaf;
        has_rows && params.max_depth != Some(depth) && self.scorer.weight >= 2.0 * self.scorer.min_weight
    }

    /// Whether a split of this gain lowers the impurity enough.
    #[inline]
    pub fn is_worth(&self, gain: f64, params: &TreeParams) -> bool {
        let least = params.min_impurity_decrease;
        least == 0.0 || self.decrease(gain) / self.whole_weight * (1.0 + 1e-12) >= least
    }

    /// Where leaves are limited, the node with the highest of these is split first.
    pub fn priority(&self, gain: f64) -> u64 {
        // Non-negative floats sort as their bits do.
        self.decrease(gain).max(0.0).to_bits()
    }

    /// Sums up the classes. Values count as one, and then need [`Self::add_values`].
    pub fn of_classes(&mut self, groups: &[Group], units: &Units) {
        let scorer = &mut self.scorer;
        scorer.classes.clear();
        scorer.totals.clear();
        self.further.clear();
        self.bounds.clear();
        self.bounds.push(0);
        scorer.top_cost = 0.0;
        let (mut weight, mut squares, mut least, mut end) = (0.0, 0.0, f64::INFINITY, 0);
        for group in groups {
            let (total, cost) = (group.amount as i64 as f64, units.costs[group.class as usize]);
            scorer.classes.push((total, cost));
            scorer.top_cost = if cost > scorer.top_cost { cost } else { scorer.top_cost };
            scorer.totals.push(group.amount);
            end += group.len as usize;
            self.bounds.push(end);
            let own = total * cost;
            (weight, squares, least) = (weight + own, squares + own * own, if own < least { own } else { least });
        }
        let purity = squares / (weight * weight);
        (scorer.weight, scorer.spread) = (weight, 1.0 - 2.0 * least / weight + purity);
        let shares = scorer.classes.iter().map(|(total, cost)| total * cost / weight);
        self.impurity = match scorer.measure {
            Measure::Entropy => shares.map(|share| -share * share.log2()).sum(),
            _ => 1.0 - purity,
        };
    }

    /// Adds the channels of squared error, and returns whether the values differ.
    ///
    /// Values are rounded to a grid over their range in this node, as fine as exact sums allow. So the sums do not
    /// depend on the order of the rows, and an outlier costs no precision once it has been split off.
    pub fn add_values(&mut self, values: impl Iterator<Item = f64>, amounts: &[u64], units: &Units) -> bool {
        self.values.clear();
        self.values.extend(values);
        let (low, high) = ends(&self.values);
        self.mean = low;
        if low == high {
            return false;
        }
        let weight = self.scorer.weight;
        // Large whole weights would otherwise leave few steps for the values.
        let per_amount = units.per_amount.min(power_of_two_below(f64::from(1 << 22) / weight));
        let most_steps = MOST_AMOUNT / 4.0 / (weight * per_amount).max(1.0);
        let step = 2.0 * power_of_two_below((high - low) / most_steps);
        let (per_step, mut sum) = (1.0 / step, 0_u128);
        for (value, &amount) in self.values.iter_mut().zip(amounts) {
            *value = round((*value - low) * per_step);
            sum += u128::from(amount) * u128::from(whole(*value));
        }
        let mean = sum as f64 / weight;
        let center = round(mean);
        self.further.resize(2 * amounts.len(), 0);
        let (above, below) = self.further.split_at_mut(amounts.len());
        let (mut totals, mut squares) = ([0, 0], 0.0);
        for (((&value, &amount), above), below) in self.values.iter().zip(amounts).zip(above).zip(below) {
            let deviation = amount as i64 as f64 * (value - center);
            let size = whole(deviation.abs() * per_amount);
            *above = if deviation > 0.0 { size } else { 0 };
            *below = size - *above;
            totals = [totals[0] + *above, totals[1] + *below];
            squares += deviation * (value - center);
        }
        self.scorer.totals.extend(totals);
        // Rounding at most doubles a deviation, and moves the mean by their sum.
        let farthest = 2.0 * center.max((high - low) * per_step + 1.0 - center) * per_amount;
        self.scorer.spread = (farthest + totals[0].abs_diff(totals[1]) as f64 / weight).powi(2);
        (self.mean, self.impurity) = (low + mean * step, squares / weight * step * step);
        self.step = step / per_amount;
        true
    }

    /// Readies the node for a search, with a channel that counts rows if leaves need more than one.
    pub fn finish(&mut self, n_rows: usize) {
        self.scorer.is_narrow = self.scorer.totals.iter().all(|&total| total <= u32::MAX.into());
        if self.scorer.min_rows > 1 {
            self.further.resize(self.further.len() + n_rows, 1);
            self.scorer.totals.push(n_rows as u64);
        }
    }

    /// The fall in impurity times weight that a split of this gain brings.
    pub fn decrease(&self, gain: f64) -> f64 {
        let weight = self.scorer.weight;
        match self.scorer.measure {
            Measure::Gini => gain / weight,
            Measure::SquaredError => gain / weight * self.step * self.step,
            Measure::Entropy => gain * std::f64::consts::LOG2_E + self.impurity * weight,
        }
    }

    #[inline]
    pub fn entries<'a>(&'a self, keys: &'a [u32], range: (u32, u32), amounts: &'a [u64]) -> Entries<'a> {
        Entries { keys, weights: amounts, further: &self.further, bounds: &self.bounds, range }
    }
}

/// The least and the greatest, passing over NaN.
#[inline]
pub(super) fn ends(values: &[f64]) -> (f64, f64) {
    // Plain comparisons are one instruction each, which `min` and `max` are not.
    let widen =
        |(low, high), &value: &f64| (if value < low { value } else { low }, if value > high { value } else { high });
    values.iter().fold((f64::INFINITY, f64::NEG_INFINITY), widen)
}

/// Adding this to a number from 0 to 2^52 leaves the nearest whole number in the low bits, without a library call.
const ROUNDER: f64 = (1_u64 << 52) as f64;

fn round(value: f64) -> f64 {
    value + ROUNDER - ROUNDER
}

#[inline(always)]
pub(crate) fn whole(value: f64) -> u64 {
    (value + ROUNDER).to_bits() - ROUNDER.to_bits()
}

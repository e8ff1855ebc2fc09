//! What a split gains, as a function of counts alone, and the most that any split between two counts can gain.
//!
//! A split sends `L[c]` of the weight `T[c]` of class `c` left and `R[c]` right; `l`, `r` and `w` are their sums.
//!
//! - Gini: `Σ (L[c] r - R[c] l)² / (l r)`, which is `w` times the fall in weighted impurity. Unlike the difference of
//!   impurities it does not cancel, and on small whole counts equal gains are equal to the last bit.
//! - Squared error: the same, with one term, in which `L` and `R` are weighted sums of the targets.
//! - Entropy: `Σ φ(L[c]) - φ(l) + Σ φ(R[c]) - φ(r)` with `φ(x) = x ln x`, the children's weighted entropy negated.
//!
//! No operation is fused or reordered, so every instruction set gives the same bits.

use fearless_simd::{f64x8, prelude::*, u64x8};

/// Candidates that are scored at once.
pub(super) const LANES: usize = 8;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Measure {
    #[default]
    Gini,
    Entropy,
    /// Its channels are the weight, and the weighted deviations above and below the mean.
    SquaredError,
}

/// Counts to the left of each candidate: one row of `stride` cells for each channel.
#[derive(Clone, Copy)]
pub(super) struct Table<'a> {
    pub cells: &'a [u64],
    pub stride: usize,
}

impl Table<'_> {
    #[inline(always)]
    fn load<S: Simd>(self, simd: S, channel: usize, at: usize) -> f64x8<S> {
        let start = channel * self.stride + at;
        to_float(u64x8::from_slice(simd, &self.cells[start..start + LANES]))
    }
}

/// Exact below 2^52, and two instructions on every level.
#[inline(always)]
fn to_float<S: Simd>(whole: u64x8<S>) -> f64x8<S> {
    const OFFSET: f64 = (1_u64 << 52) as f64;
    (whole | OFFSET.to_bits()).bitcast::<f64x8<S>>() - OFFSET
}

/// The natural logarithm of positive numbers, from the series of `2 atanh((m - 1) / (m + 1))`. It is finite at zero.
#[inline(always)]
fn ln<S: Simd>(simd: S, x: f64x8<S>) -> f64x8<S> {
    const ROOT_HALF: u64 = std::f64::consts::FRAC_1_SQRT_2.to_bits();
    let shifted = x.bitcast::<u64x8<S>>() + (1_f64.to_bits() - ROOT_HALF);
    let mantissa = ((shifted & ((1 << 52) - 1)) + ROOT_HALF).bitcast::<f64x8<S>>();
    let s = (mantissa - 1.0) / (mantissa + 1.0);
    let (square, mut series) = (s * s, f64x8::splat(simd, 2.0 / 19.0));
    for odd in [17.0, 15.0, 13.0, 11.0, 9.0, 7.0, 5.0, 3.0, 1.0] {
        series = series * square + 2.0 / odd;
    }
    (to_float(shifted >> 52) - 1023.0) * std::f64::consts::LN_2 + s * series
}

#[inline(always)]
fn phi<S: Simd>(simd: S, x: f64x8<S>) -> f64x8<S> {
    x * ln(simd, x)
}

/// Scores the splits of one node. Its channels are the classes present, those of [`Measure::SquaredError`], and last,
/// where leaves need more than one row, the number of rows.
#[derive(Clone, Debug, Default)]
pub(super) struct Scorer {
    pub measure: Measure,
    /// The sum of each channel.
    pub totals: Vec<u64>,
    /// For each class, its sum and its cost.
    pub classes: Vec<(f64, f64)>,
    /// The sum over classes of their products.
    pub weight: f64,
    /// The greatest of those costs.
    pub top_cost: f64,
    /// The greatest squared distance of one row's target, or class indicator, from the node's mean.
    pub spread: f64,
    /// Whether every sum fits in 32 bits.
    pub is_narrow: bool,
    pub min_rows: usize,
    /// Above zero, so that an empty side never passes.
    pub min_weight: f64,
}

impl Scorer {
    /// A gain that no split can pass, which is reached when two classes are parted.
    pub fn ceiling(&self) -> f64 {
        match (self.measure, &self.classes[..]) {
            (Measure::Entropy, [_, _]) => 0.0,
            (Measure::Gini, &[(first, first_cost), (second, second_cost)]) => {
                let (l, r) = (first * first_cost, second * second_cost);
                let (a, b) = (first * r * first_cost, second * l * second_cost);
                (a * a + b * b) / (l * r)
            }
            _ => f64::INFINITY,
        }
    }

    /// Whether no split that has at most this amount on one side can gain more than `floor`.
    #[inline]
    pub fn rules_out(&self, amount: u64, floor: f64) -> bool {
        let (side, w) = (amount as i64 as f64 * self.top_cost, self.weight);
        self.measure != Measure::Entropy
            && 2.0 * side <= w
            && self.spread * w * w * side * (1.0 + 1e-9) < floor * (w - side)
    }

    /// The weights to the left and to the right.
    #[inline(always)]
    fn sides<S: Simd>(&self, simd: S, table: Table<'_>, at: usize) -> (f64x8<S>, f64x8<S>) {
        let (mut l, mut r) = (f64x8::splat(simd, 0.0), f64x8::splat(simd, 0.0));
        for (class, &(total, cost)) in self.classes.iter().enumerate() {
            let left = table.load(simd, class, at);
            l += left * cost;
            r += (f64x8::splat(simd, total) - left) * cost;
        }
        (l, r)
    }

    /// `gain` where the left side at `late` and the right side at `early` are large enough, and otherwise -∞.
    #[inline(always)]
    fn if_allowed<S: Simd>(
        &self,
        simd: S,
        table: Table<'_>,
        (late, l): (usize, f64x8<S>),
        (early, r): (usize, f64x8<S>),
        gain: f64x8<S>,
    ) -> f64x8<S> {
        let mut allowed = l.simd_ge(self.min_weight) & r.simd_ge(self.min_weight);
        if self.min_rows > 1 {
            let (rows, least) = (self.totals.len() - 1, self.min_rows as f64);
            allowed &= table.load(simd, rows, late).simd_ge(least);
            allowed &= table.load(simd, rows, early).simd_le(self.totals[rows] as f64 - least);
        }
        allowed.select(gain, f64x8::splat(simd, f64::NEG_INFINITY))
    }

    /// The gains of the candidates in the cells from `at`.
    #[inline(always)]
    pub fn gains<S: Simd>(&self, simd: S, table: Table<'_>, at: usize) -> f64x8<S> {
        let (l, r) = self.sides(simd, table, at);
        let mut sum = f64x8::splat(simd, 0.0);
        let gain = match self.measure {
            Measure::Gini => {
                for (class, &(total, cost)) in self.classes.iter().enumerate() {
                    let left = table.load(simd, class, at);
                    let excess = (left * r - (f64x8::splat(simd, total) - left) * l) * cost;
                    sum += excess * excess;
                }
                sum / (l * r)
            }
            Measure::SquaredError => {
                let left = table.load(simd, 1, at) - table.load(simd, 2, at);
                let excess = left * r - (f64x8::splat(simd, self.deviation()) - left) * l;
                excess * excess / (l * r)
            }
            Measure::Entropy => {
                let mut right_sum = sum;
                for (class, &(total, cost)) in self.classes.iter().enumerate() {
                    let left = table.load(simd, class, at);
                    sum += phi(simd, left * cost);
                    right_sum += phi(simd, (f64x8::splat(simd, total) - left) * cost);
                }
                (sum - phi(simd, l)) + (right_sum - phi(simd, r))
            }
        };
        self.if_allowed(simd, table, (at, l), (at, r), gain)
    }

    /// The sum of deviations, which rounding leaves a little off zero.
    #[inline(always)]
    fn deviation(&self) -> f64 {
        (self.totals[1] as i64 - self.totals[2] as i64) as f64
    }

    /// For each cell from `at`, a bound on the gain of any counts between those of the cell before and its own.
    ///
    /// For Gini and squared error, each term of the numerator is linear in the counts and so extreme at a corner, and
    /// the denominator is least at an end. Near an empty side, `spread` gives the better bound. For entropy,
    /// `-φ(l) - φ(r)` lies below its tangent, and what remains is convex in each class apart.
    #[inline(always)]
    pub fn bounds<S: Simd>(&self, simd: S, table: Table<'_>, at: usize) -> f64x8<S> {
        let ((l0, r0), (l1, r1)) = (self.sides(simd, table, at - 1), self.sides(simd, table, at));
        let (w, mut sum) = (self.weight, f64x8::splat(simd, 0.0));
        let bound = if self.measure == Measure::Entropy {
            let (l, r) = ((l0 + l1) * 0.5, (r0 + r1) * 0.5);
            let (log_l, log_r) = (ln(simd, l), ln(simd, r));
            for (class, &(total, cost)) in self.classes.iter().enumerate() {
                let mut most = f64x8::splat(simd, f64::NEG_INFINITY);
                for end in [at - 1, at] {
                    let left = table.load(simd, class, end);
                    let (left, right) = (left * cost, (f64x8::splat(simd, total) - left) * cost);
                    most = most.max(left * (ln(simd, left) - log_l) + right * (ln(simd, right) - log_r));
                }
                sum += most;
            }
            sum + w * 1e-12
        } else {
            if self.measure == Measure::Gini {
                for (class, &(total, cost)) in self.classes.iter().enumerate() {
                    let (before, after) = (table.load(simd, class, at - 1) * cost, table.load(simd, class, at) * cost);
                    let (own, total) = (after - before, total * cost);
                    let (high, low) = (after * w - (l0 + own) * total, (l1 - own) * total - before * w);
                    let excess = high.max(low) + w * total * 1e-14;
                    sum += excess * excess;
                }
            } else {
                let high = table.load(simd, 1, at) - table.load(simd, 2, at - 1);
                let low = table.load(simd, 2, at) - table.load(simd, 1, at - 1);
                let excess = (high.max(low) + self.deviation().abs()) * w;
                sum = excess * excess;
            }
            let floor = f64x8::splat(simd, 1e-200);
            let inner = sum / (l0 * r0).min(l1 * r1).max(floor);
            let outer = l1.min(r0) / r1.max(l0).max(floor) * (self.spread * w * w);
            inner.min(outer) * (1.0 + 1e-9)
        };
        self.if_allowed(simd, table, (at, l1), (at - 1, r0), bound)
    }
}

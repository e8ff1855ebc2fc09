//! Sequential minimal optimisation inside one working set.
//!
//! With a bias, each step moves the variable that most wants to rise, and the partner that lowers the objective most
//! (Fan, Chen and Lin, 2005). Without one, it moves the single variable with the steepest slope.
//!
//! The scans read an `f32` copy of the gradient, measured from the current bias. Its rounding errors shrink with the
//! violations that remain, and the caller recomputes the gradient in `f64` from the steps taken.

use fearless_simd::{dispatch, prelude::*};

use super::matrix::Square;
use super::solver::Variable;
use crate::simd::{Aligned, level};

/// Stands in for a curvature that is not positive.
const LEAST_CURVATURE: f32 = 1e-12;

pub(super) struct Smo<'a> {
    square: &'a Square,
    variables: &'a mut [Variable],
    gradient: Aligned,
    diagonal: Aligned,
    /// Zero where a variable can rise, and minus infinity elsewhere.
    rising: Aligned,
    /// Zero where a variable can fall, and infinity elsewhere.
    falling: Aligned,
}

impl<'a> Smo<'a> {
    pub(super) fn new(square: &'a Square, variables: &'a mut [Variable], slopes: impl Iterator<Item = f64>) -> Self {
        let [gradient, diagonal, rising, falling] = [(); 4].map(|()| Aligned::zeros(variables.len()));
        let mut smo = Self { square, variables, gradient, diagonal, rising, falling };
        smo.rising.fill(f32::NEG_INFINITY);
        smo.falling.fill(f32::INFINITY);
        for (member, slope) in slopes.enumerate() {
            smo.gradient[member] = slope as f32;
            smo.diagonal[member] = square.values[member * square.stride + member];
            smo.shift(member, 0.0);
        }
        smo
    }

    /// Steps until the violation is at most `tol`, or `most` times. Returns the number of steps.
    pub(super) fn run(&mut self, bias: bool, tol: f32, most: u64) -> u64 {
        dispatch!(level(), simd => if bias { self.pairs(simd, tol, most) } else { self.singles(simd, tol, most) })
    }

    #[inline(always)]
    fn row(&self, member: usize) -> &'a [f32] {
        &self.square.values[member * self.square.stride..][..self.gradient.len()]
    }

    #[inline(always)]
    fn shift(&mut self, member: usize, step: f64) {
        let variable = &mut self.variables[member];
        variable.shift(step);
        self.rising[member] = if variable.can_rise() { 0.0 } else { f32::NEG_INFINITY };
        self.falling[member] = if variable.can_fall() { 0.0 } else { f32::INFINITY };
    }

    #[inline(always)]
    fn pairs<S: Simd>(&mut self, simd: S, tol: f32, most: u64) -> u64 {
        let (len, lanes) = (self.gradient.len(), <S::f32s as SimdBase<S>>::LEN);
        let (mut up, mut down, mut step) = (0, 0, 0.0);
        for steps in 0..most {
            // One pass applies the last step and finds the next variable to raise.
            let (up_row, down_row, rising) = (self.row(up), self.row(down), &self.rising[..len]);
            let (gradient, mut best) = (&mut self.gradient[..len], Best::new(simd));
            for at in (0..len / lanes).map(|chunk| chunk * lanes) {
                let change = load(simd, down_row, at) - load(simd, up_row, at);
                let slope = change.mul_add(step as f32, load(simd, gradient, at));
                slope.store_slice(&mut gradient[at..at + lanes]);
                best.offer(slope + load(simd, rising, at));
            }
            let highest;
            (highest, up) = best.winner(simd);

            let (up_row, diagonal, falling) = (self.row(up), &self.diagonal[..len], &self.falling[..len]);
            let (gradient, mut best, mut widest) = (&self.gradient[..len], Best::new(simd), S::f32s::splat(simd, 0.0));
            let (top, own) = (S::f32s::splat(simd, highest), diagonal[up]);
            for at in (0..len / lanes).map(|chunk| chunk * lanes) {
                let gap = (top - load(simd, gradient, at) - load(simd, falling, at)).max(0.0);
                let curvature = load(simd, up_row, at).mul_add(-2.0, load(simd, diagonal, at) + own);
                widest = widest.max(gap);
                best.offer(gap * curvature.max(LEAST_CURVATURE).approximate_recip() * gap);
            }
            let gain;
            (gain, down) = best.winner(simd);
            if !(widest.reduce_max() > tol && gain > 0.0 && up.max(down) < self.variables.len()) {
                return steps;
            }

            let curvature = f64::from(own) + f64::from(diagonal[down]) - 2.0 * f64::from(up_row[down]);
            let (riser, faller) = (self.variables[up], self.variables[down]);
            step = f64::from(highest - gradient[down]) / curvature.max(LEAST_CURVATURE.into());
            step = step.min(riser.high - riser.value).min(faller.value - faller.low);
            self.shift(up, step);
            self.shift(down, -step);
        }
        most
    }

    #[inline(always)]
    fn singles<S: Simd>(&mut self, simd: S, tol: f32, most: u64) -> u64 {
        let (len, lanes) = (self.gradient.len(), <S::f32s as SimdBase<S>>::LEN);
        let (mut moved, mut step) = (0, 0.0);
        for steps in 0..most {
            let (row, mut best) = (self.row(moved), Best::new(simd));
            for at in (0..len).step_by(lanes) {
                let slope = load(simd, row, at).mul_add(-step as f32, load(simd, &self.gradient, at));
                slope.store_slice(&mut self.gradient[at..at + lanes]);
                best.offer((slope + load(simd, &self.rising, at)).max(-(slope + load(simd, &self.falling, at))));
            }
            let steepest;
            (steepest, moved) = best.winner(simd);
            if !(2.0 * steepest > tol && moved < self.variables.len()) {
                return steps;
            }
            let Variable { value, low, high } = self.variables[moved];
            step = f64::from(self.gradient[moved]) / f64::from(self.diagonal[moved].max(LEAST_CURVATURE));
            step = step.min(high - value).max(low - value);
            self.shift(moved, step);
        }
        most
    }
}

#[inline(always)]
fn load<S: Simd>(simd: S, values: &[f32], at: usize) -> S::f32s {
    S::f32s::from_slice(simd, &values[at..at + <S::f32s as SimdBase<S>>::LEN])
}

/// The largest of the values offered so far in each lane, and its position.
struct Best<S: Simd> {
    values: S::f32s,
    positions: S::u32s,
    next: S::u32s,
}

impl<S: Simd> Best<S> {
    #[inline(always)]
    fn new(simd: S) -> Self {
        let next = S::u32s::from_fn(simd, |lane| lane as u32);
        Self { values: S::f32s::splat(simd, f32::NEG_INFINITY), positions: next, next }
    }

    #[inline(always)]
    fn offer(&mut self, values: S::f32s) {
        self.positions = values.simd_gt(self.values).select(self.next, self.positions);
        self.values = values.max(self.values);
        self.next += <S::f32s as SimdBase<S>>::LEN as u32;
    }

    /// The largest value and the first position that has it; position 0 if that value is NaN.
    #[inline(always)]
    fn winner(self, simd: S) -> (f32, usize) {
        let largest = self.values.reduce_max();
        let first = self.values.simd_eq(largest).select(self.positions, S::u32s::splat(simd, u32::MAX)).reduce_min();
        (largest, if first == u32::MAX { 0 } else { first as usize })
    }
}

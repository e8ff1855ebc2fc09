//! Vectorised exponentials.

use fearless_simd::prelude::*;

/// Exponents are held to this size, so that no later product of a result is subnormal, which is slow.
const LIMIT: f32 = 60.0;
/// Adding this leaves a small number's nearest integer in the low bits of the sum.
const ROUNDER: f32 = 12_582_912.0;
/// A least-squares fit of `2^x` on `[-1/2, 1/2]`, highest power first. It is exact at 0.
const SERIES: [f32; 7] =
    [1.537_070_5e-4, 1.339_984_8e-3, 9.618_374e-3, 5.550_329e-2, 0.240_226_48, std::f32::consts::LN_2, 1.0];

/// `2^x` to a relative error of `2e-7`, with `x` clamped to `[-60, 60]`.
#[inline(always)]
pub(crate) fn exp2<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    let x = x.max(-LIMIT).min(LIMIT);
    let shifted = x + ROUNDER;
    let fraction = x - (shifted - ROUNDER);
    let mut power = S::f32s::splat(simd, SERIES[0]);
    for &coefficient in &SERIES[1..] {
        power = power.mul_add(fraction, coefficient);
    }
    S::f32s::from_bits(power.to_bits() + (shifted.to_bits() << 23))
}

/// The hyperbolic tangent, to a relative error of `1e-6`.
#[inline(always)]
pub(crate) fn tanh<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    let grown = exp2(simd, x * (2.0 * std::f32::consts::LOG2_E));
    // Near zero the quotient cancels, and the Taylor series takes over.
    let square = x * x;
    let series = square.mul_add(-17.0 / 315.0, 2.0 / 15.0).mul_add(square, -1.0 / 3.0).mul_add(square, 1.0) * x;
    square.simd_lt(0.04).select(series, (grown - 1.0) / (grown + 1.0))
}

/// `e^x` for `x` from -700 to 0, to a relative error of `1e-15`, in plain arithmetic that the compiler vectorises.
#[inline(always)]
pub(crate) fn exp_f64(x: f64) -> f64 {
    const ROUNDER: f64 = 1.5 * (1_u64 << 52) as f64;
    /// `ln 2` in two parts, of which the first has exact multiples.
    const LN_2: [f64; 2] = [0.693_147_180_369_123_8, 1.908_214_929_270_587_7e-10];
    /// The Taylor series, lowest power first.
    const TAYLOR: [f64; 14] = {
        let (mut terms, mut power) = ([1.0; 14], 1);
        while power < terms.len() {
            terms[power] = terms[power - 1] / power as f64;
            power += 1;
        }
        terms
    };
    let shifted = x * std::f64::consts::LOG2_E + ROUNDER;
    let rest = (x - (shifted - ROUNDER) * LN_2[0]) - (shifted - ROUNDER) * LN_2[1];
    let mut power = 0.0;
    for pair in (0..TAYLOR.len() / 2).rev() {
        power = power * (rest * rest) + (TAYLOR[2 * pair] + TAYLOR[2 * pair + 1] * rest);
    }
    f64::from_bits(power.to_bits().wrapping_add(shifted.to_bits() << 52))
}

#[cfg(test)]
mod tests {
    use fearless_simd::dispatch;

    use super::*;

    #[inline(always)]
    fn both<S: Simd>(simd: S, x: f32) -> (f64, f64) {
        let x = S::f32s::splat(simd, x);
        (exp2(simd, x)[0].into(), tanh(simd, x)[0].into())
    }

    #[test]
    fn double_precision_matches_the_standard_library() {
        assert_eq!(exp_f64(0.0), 1.0);
        for x in (0..8800).map(|step| -(f64::from(step) / 1000.0).powi(3)) {
            assert!((exp_f64(x) / x.exp() - 1.0).abs() < 1e-15, "e^{x}");
        }
    }

    #[test]
    fn every_level_matches_the_standard_library() {
        for (name, level) in crate::simd::levels() {
            for x in (-9000..9000).map(|step| (step as f32 / 2000.0).powi(3)).chain([f32::MIN, f32::MAX]) {
                let (power, tangent) = dispatch!(level, simd => both(simd, x));
                let x = f64::from(x);
                assert!((power / x.clamp(-60.0, 60.0).exp2() - 1.0).abs() < 2e-7, "{name} 2^{x}");
                assert!((tangent - x.tanh()).abs() <= 1e-6 * x.tanh().abs(), "{name} tanh {x}");
            }
        }
    }
}

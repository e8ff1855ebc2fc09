//! The tile kernel's arithmetic on 8-bit codes, with AVX-512 VNNI: four times the products of `f32` in each step.

use std::arch::x86_64::{__m512i, _mm512_dpbusd_epi32};

use fearless_simd::{Avx512, Level, f32x16, i32x16, kernel, prelude::*};

use super::tile::{Arithmetic, Panels};

/// Does nothing on a level without AVX-512; the caller has checked.
pub(super) fn multiply(level: Level, panels: &Panels, rows: &[&[f32]], out: &mut [f32]) {
    if let Some(simd) = level.as_avx512() {
        simd.vectorize(
            #[inline(always)]
            || panels.multiply_with(Vnni(simd), rows, out),
        );
    }
}

kernel!(
    #[inline(always)]
    fn dot_bytes(simd: Avx512, sum: __m512i, unsigned: __m512i, signed: __m512i) -> __m512i {
        _mm512_dpbusd_epi32(sum, unsigned, signed)
    }
);

#[derive(Clone, Copy)]
struct Vnni(Avx512);

impl Arithmetic for Vnni {
    type Vector = i32x16<Avx512>;
    const LANES: usize = 16;

    #[inline(always)]
    fn splat(self, word: f32) -> Self::Vector {
        i32x16::splat(self.0, word.to_bits() as i32)
    }

    #[inline(always)]
    fn load(self, words: &[f32]) -> Self::Vector {
        f32x16::from_slice(self.0, words).bitcast()
    }

    #[inline(always)]
    fn start(self, row: &[f32], depth: usize) -> Self::Vector {
        self.splat(row[depth])
    }

    #[inline(always)]
    fn step(self, sum: Self::Vector, packed: Self::Vector, own: Self::Vector) -> Self::Vector {
        dot_bytes(self.0, sum.into(), packed.into(), own.into()).simd_into(self.0)
    }

    #[inline(always)]
    fn store(self, sum: Self::Vector, out: &mut [f32]) {
        sum.to_float::<f32x16<Avx512>>().store_slice(out);
    }
}

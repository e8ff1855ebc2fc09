//! The three instructions that x86 processors have for products of bytes.

use std::arch::x86_64::*;

use fearless_simd::{Avx2, Avx512, f32x8, f32x16, i32x8, i32x16, kernel, prelude::*};

use super::tile::{Arithmetic, Panels};

/// [`Arithmetic`] on a vector of integers, given the step.
macro_rules! byte_arithmetic {
    ($kind:ty, $integers:ty, $floats:ty, $lanes:literal, $step:expr) => {
        impl Arithmetic for $kind {
            type Vector = $integers;
            const LANES: usize = $lanes;

            #[inline(always)]
            fn splat(self, word: f32) -> Self::Vector {
                <$integers>::splat(self.0, word.to_bits() as i32)
            }

            #[inline(always)]
            fn load(self, words: &[f32]) -> Self::Vector {
                <$floats>::from_slice(self.0, words).bitcast()
            }

            #[inline(always)]
            fn start(self, row: &[f32], depth: usize) -> Self::Vector {
                self.splat(row[depth])
            }

            #[inline(always)]
            fn step(self, sum: Self::Vector, packed: Self::Vector, own: Self::Vector) -> Self::Vector {
                $step(self.0, sum.into(), packed.into(), own.into()).simd_into(self.0)
            }

            #[inline(always)]
            fn store(self, sum: Self::Vector, out: &mut [f32]) {
                sum.to_float::<$floats>().store_slice(out);
            }
        }
    };
}

byte_arithmetic!(Avx512Vnni, i32x16<Avx512>, f32x16<Avx512>, 16, step_avx512);
byte_arithmetic!(AvxVnni, i32x8<Avx2>, f32x8<Avx2>, 8, step_avx_vnni);
byte_arithmetic!(PlainAvx2, i32x8<Avx2>, f32x8<Avx2>, 8, step_avx2);

kernel!(
    #[inline(always)]
    fn step_avx512(simd: Avx512, sum: __m512i, unsigned: __m512i, signed: __m512i) -> __m512i {
        _mm512_dpbusd_epi32(sum, unsigned, signed)
    }
);

kernel!(
    #[inline(always)]
    fn step_avx2(simd: Avx2, sum: __m256i, unsigned: __m256i, signed: __m256i) -> __m256i {
        _mm256_add_epi32(sum, _mm256_madd_epi16(_mm256_maddubs_epi16(unsigned, signed), _mm256_set1_epi16(1)))
    }
);

#[inline(always)]
#[expect(unsafe_code)]
fn step_avx_vnni(_: Avx2, sum: __m256i, unsigned: __m256i, signed: __m256i) -> __m256i {
    // SAFETY: only an `AvxVnni` comes here, and `AvxVnni::detect` has found the instruction.
    unsafe { _mm256_dpbusd_avx_epi32(sum, unsigned, signed) }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Avx512Vnni(pub(super) Avx512);

#[derive(Clone, Copy, Debug)]
pub(crate) struct PlainAvx2(pub(super) Avx2);

/// Intel's processors without AVX-512 have had this since 2021.
#[derive(Clone, Copy, Debug)]
pub(crate) struct AvxVnni(Avx2);

impl Avx512Vnni {
    pub(super) fn multiply(self, panels: &Panels, rows: &[&[f32]], out: &mut [f32]) {
        self.0.vectorize(
            #[inline(always)]
            || panels.multiply_with(self, rows, out),
        );
    }
}

impl PlainAvx2 {
    pub(super) fn multiply(self, panels: &Panels, rows: &[&[f32]], out: &mut [f32]) {
        self.0.vectorize(
            #[inline(always)]
            || panels.multiply_with(self, rows, out),
        );
    }
}

impl AvxVnni {
    pub(super) fn detect(simd: Avx2) -> Option<Self> {
        is_x86_feature_detected!("avxvnni").then_some(Self(simd))
    }

    #[expect(unsafe_code)]
    pub(super) fn multiply(self, panels: &Panels, rows: &[&[f32]], out: &mut [f32]) {
        // The features of `Avx2` are repeated so that its operations can be inlined.
        #[target_feature(enable = "avxvnni,avx2,bmi1,bmi2,cmpxchg16b,f16c,fma,fxsr,lzcnt,movbe,popcnt,xsave")]
        fn run(arithmetic: AvxVnni, panels: &Panels, rows: &[&[f32]], out: &mut [f32]) {
            panels.multiply_with(arithmetic, rows, out);
        }
        // SAFETY: `Self::detect` has found the first feature, and its `Avx2` proves the others.
        unsafe { run(self, panels, rows, out) }
    }
}

//! The tile kernel's arithmetic on 8-bit codes, which takes two to four times the products of `f32` in each step.
//!
//! The instructions multiply unsigned bytes by signed ones. Panels therefore hold each byte plus a shift, and a row's
//! sums start at its [`Bytes::offset`], which takes the excess back out.

use fearless_simd::Level;

use super::tile::Panels;
#[cfg(target_arch = "x86_64")]
use super::x86;

/// An instruction for products of bytes, with the proof that the processor has it.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Bytes {
    #[cfg(target_arch = "x86_64")]
    Avx512(x86::Avx512Vnni),
    #[cfg(target_arch = "x86_64")]
    AvxVnni(x86::AvxVnni),
    #[cfg(target_arch = "x86_64")]
    Avx2(x86::PlainAvx2),
}

impl Bytes {
    /// The instruction of one of the [`levels`](super::levels), if it has any.
    #[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
    pub(super) fn of((name, level): (&str, Level)) -> Option<Self> {
        match name {
            #[cfg(target_arch = "x86_64")]
            "avx512" => level.as_avx512().map(x86::Avx512Vnni).map(Self::Avx512),
            #[cfg(target_arch = "x86_64")]
            "avxvnni" => level.as_avx2().and_then(x86::AvxVnni::detect).map(Self::AvxVnni),
            #[cfg(target_arch = "x86_64")]
            "avx2" => level.as_avx2().map(x86::PlainAvx2).map(Self::Avx2),
            _ => None,
        }
    }

    /// The instruction of the level in use, if it has any.
    pub(crate) fn chosen() -> Option<Self> {
        Self::of(*super::CHOSEN)
    }

    /// The largest magnitude that a byte may have, which is also the shift.
    #[inline(always)]
    pub(crate) fn largest(self) -> u8 {
        match self {
            // Plain AVX2 adds two products in 16 bits, which hold 2 x 180 x 90.
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => 90,
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) | Self::AvxVnni(_) => 127,
        }
    }

    /// The word that follows a row's bytes.
    #[inline(always)]
    pub(crate) fn offset(self, bytes: &[i8]) -> f32 {
        let sum = bytes.iter().fold(0_i32, |sum, &byte| sum.wrapping_add(byte.into()));
        f32::from_bits(sum.wrapping_mul(-i32::from(self.largest())) as u32)
    }

    /// A word as panels hold it.
    #[inline(always)]
    pub(super) fn shifted(self, word: f32) -> f32 {
        // Flipping the sign bits adds 128 to each byte, and then none can borrow from the next.
        f32::from_bits((word.to_bits() ^ 0x8080_8080).wrapping_sub(u32::from_ne_bytes([128 - self.largest(); 4])))
    }

    #[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
    pub(super) fn multiply(self, panels: &Panels, rows: &[&[f32]], out: &mut [f32]) {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(arithmetic) => arithmetic.multiply(panels, rows, out),
            #[cfg(target_arch = "x86_64")]
            Self::AvxVnni(arithmetic) => arithmetic.multiply(panels, rows, out),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(arithmetic) => arithmetic.multiply(panels, rows, out),
        }
    }
}

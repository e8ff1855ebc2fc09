//! Vector kernels, dispatched at run time. One source gives AVX-512, AVX2, SSE and NEON.

mod bytes;
pub(crate) mod exp;
mod prefetch;
mod tile;
mod vectors;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::sync::LazyLock;

#[cfg(target_arch = "x86_64")]
use fearless_simd::Simd;
use fearless_simd::{Level, dispatch};

pub(crate) use bytes::Bytes;
pub(crate) use prefetch::{prefetch, prefetch_row, prefetch_start};
pub(crate) use tile::{PANEL, Panels, Product, STRIP};
pub(crate) use vectors::{Aligned, largest, set_bits, sum, sum_pairs};

/// Every level that this processor runs, best first, with its name.
pub(crate) fn levels() -> Vec<(&'static str, Level)> {
    let best = Level::new();
    #[cfg(target_arch = "x86_64")]
    let found = [
        best.as_avx512().map(|token| ("avx512", token.level())),
        best.as_avx2().filter(|&token| x86::AvxVnni::detect(token).is_some()).map(|token| ("avxvnni", token.level())),
        best.as_avx2().map(|token| ("avx2", token.level())),
        best.as_sse4_2().map(|token| ("sse4.2", token.level())),
        best.as_sse2().map(|token| ("sse2", token.level())),
    ];
    #[cfg(not(target_arch = "x86_64"))]
    let found = [Some((if cfg!(target_arch = "aarch64") { "neon" } else { "portable" }, best))];
    found.into_iter().flatten().collect()
}

static CHOSEN: LazyLock<(&str, Level)> = LazyLock::new(|| {
    let (levels, wanted) = (levels(), std::env::var("HARDCASE_SIMD").unwrap_or_default());
    *levels.iter().find(|(name, _)| *name == wanted).unwrap_or(&levels[0])
});

/// The level that kernels dispatch on.
#[inline]
pub(crate) fn level() -> Level {
    CHOSEN.1
}

/// The instruction set in use: the best that the processor has, or a lesser one named by `HARDCASE_SIMD`.
///
/// ```
/// let names = ["avx512", "avxvnni", "avx2", "sse4.2", "sse2", "neon", "portable"];
/// assert!(names.contains(&hardcase::instruction_set()));
/// ```
pub fn instruction_set() -> &'static str {
    CHOSEN.0
}

/// Compiles plain loops once for each level. The closure, and all that it calls, must be `#[inline(always)]`.
#[inline(always)]
pub(crate) fn vectorized<R>(loops: impl FnOnce() -> R) -> R {
    dispatch!(level(), _ => loops())
}

//! Buffers and sums that suit vector instructions.

use std::ops::{Deref, DerefMut};

use crate::data::Real;

/// Floats in a cache line.
const LINE: usize = 16;

/// Floats in whole, aligned cache lines, so that no vector load straddles two.
#[derive(Debug, Default)]
pub(crate) struct Aligned {
    values: Vec<f32>,
    start: usize,
}

impl Aligned {
    /// At least `len` zeros.
    pub(crate) fn zeros(len: usize) -> Self {
        // The allocator hands out large buffers of plain floats without touching them, unlike over-aligned ones.
        let mut values = vec![0.0; len.next_multiple_of(LINE) + LINE];
        let start = values.as_ptr().align_offset(4 * LINE).min(LINE);
        values.truncate(start + len.next_multiple_of(LINE));
        Self { values, start }
    }

    /// Makes room for `len` values, of which none is specified.
    pub(crate) fn reserve(&mut self, len: usize) {
        if self.len() < len {
            *self = Self::zeros(len);
        }
    }
}

impl Deref for Aligned {
    type Target = [f32];

    #[inline(always)]
    fn deref(&self) -> &[f32] {
        &self.values[self.start..]
    }
}

impl DerefMut for Aligned {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.values[self.start..]
    }
}

/// The sum of `term` over pairs of values, in eight lanes that the compiler vectorises. Their order is fixed.
#[inline(always)]
pub(crate) fn sum_pairs<A: Real, B: Real>(a: &[A], b: &[B], term: impl Fn(f64, f64) -> f64) -> f64 {
    let ((a_chunks, a_tail), (b_chunks, b_tail)) = (a.as_chunks::<8>(), b[..a.len()].as_chunks::<8>());
    let mut lanes = [0.0; 8];
    for (a, b) in a_chunks.iter().zip(b_chunks) {
        for lane in 0..8 {
            lanes[lane] += term(a[lane].into(), b[lane].into());
        }
    }
    let mut tail = 0.0;
    for (&a, &b) in a_tail.iter().zip(b_tail) {
        tail += term(a.into(), b.into());
    }
    // Opaque to the optimiser, which would otherwise narrow the loop's vectors to suit the additions below.
    let lanes = if a_chunks.is_empty() { return tail } else { std::hint::black_box(lanes) };
    ((lanes[0] + lanes[4]) + (lanes[2] + lanes[6])) + ((lanes[1] + lanes[5]) + (lanes[3] + lanes[7])) + tail
}

/// [`sum_pairs`] for one slice.
#[inline(always)]
pub(crate) fn sum<T: Real>(values: &[T], term: impl Fn(f64) -> f64) -> f64 {
    sum_pairs(values, values, |value, _| term(value))
}

/// The largest magnitude. Magnitudes sort as their bits do, and a maximum of integers vectorises.
#[inline(always)]
pub(crate) fn largest(values: impl IntoIterator<Item = f64>) -> f64 {
    f64::from_bits(values.into_iter().fold(0, |largest, value| largest.max(value.abs().to_bits())))
}

/// The positions of the ones in `mask`, lowest first.
#[inline(always)]
pub(crate) fn set_bits(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lowest
    })
}

//! Mapping one slice to another in vectors.

use crate::simd;

/// Writes `change` of each input and of what its output holds. `change` has to be `#[inline(always)]`, and to own
/// what it captures: what it only borrows might be written to, which keeps the loop from being vectorised.
#[inline(always)]
pub(super) fn update<A: Copy, B: Copy>(inputs: &[A], outputs: &mut [B], change: impl Fn(A, B) -> B + Copy) {
    #[inline(always)]
    fn each<A: Copy, B: Copy>(inputs: &[A], outputs: &mut [B], change: impl Fn(A, B) -> B) {
        for (output, &input) in outputs.iter_mut().zip(inputs) {
            *output = change(input, *output);
        }
    }
    simd::vectorized(
        #[inline(always)]
        move || each(inputs, outputs, change),
    );
}

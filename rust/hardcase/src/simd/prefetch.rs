//! Asking for memory ahead of its use.

use crate::data::Row;

/// Asks for the cache line at `items[position]`, which need not exist.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub(crate) fn prefetch<T>(items: &[T], position: usize) {
    #[cfg(target_arch = "x86_64")]
    #[expect(unsafe_code)]
    // SAFETY: every x86-64 processor has SSE, and a prefetch reads nothing and cannot fault at any address.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(items.as_ptr().wrapping_add(position).cast());
    }
}

/// Asks for the start of a slice. The processor follows a longer one by itself.
#[inline(always)]
pub(crate) fn prefetch_start<T>(values: &[T]) {
    for offset in (0..size_of_val(values).min(2048) + 63).step_by(64) {
        prefetch(values, offset / size_of::<T>());
    }
}

#[inline(always)]
pub(crate) fn prefetch_row(row: Row) {
    match row {
        Row::Dense32(values) => prefetch_start(values),
        Row::Dense64(values) => prefetch_start(values),
        Row::Sparse32((columns, values)) => (prefetch_start(columns), prefetch_start(values)).0,
        Row::Sparse64((columns, values)) => (prefetch_start(columns), prefetch_start(values)).0,
    }
}

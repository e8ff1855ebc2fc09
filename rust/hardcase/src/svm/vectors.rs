//! Arithmetic on rows. Every sum has a fixed order, so results do not depend on how work is split.

use crate::data::{Real, Row};
use crate::simd::{sum, sum_pairs};

#[inline(always)]
fn sparse_dot<T: Real>(columns: &[u32], values: &[T], weights: &[f64]) -> f64 {
    let ((column_chunks, column_tail), (value_chunks, value_tail)) =
        (columns.as_chunks::<4>(), values.as_chunks::<4>());
    let mut lanes = [0.0; 4];
    for (columns, values) in column_chunks.iter().zip(value_chunks) {
        for lane in 0..4 {
            lanes[lane] += values[lane].into() * weights[columns[lane] as usize];
        }
    }
    for (&column, &value) in column_tail.iter().zip(value_tail) {
        lanes[0] += value.into() * weights[column as usize];
    }
    (lanes[0] + lanes[2]) + (lanes[1] + lanes[3])
}

/// `row . weights`.
#[inline(always)]
pub(super) fn dot(row: Row, weights: &[f64]) -> f64 {
    match row {
        Row::Dense32(values) => sum_pairs(values, weights, |a, b| a * b),
        Row::Dense64(values) => sum_pairs(values, weights, |a, b| a * b),
        Row::Sparse32((columns, values)) => sparse_dot(columns, values, weights),
        Row::Sparse64((columns, values)) => sparse_dot(columns, values, weights),
    }
}

/// [`dot`] for several vectors of weights, which lie side by side. Each is summed in one order however many there are.
#[inline(always)]
pub(super) fn dot_lanes<const L: usize>(row: Row, weights: &[[f64; L]]) -> [f64; L] {
    match row {
        Row::Dense32(values) => sum_lanes(values, |entry| &weights[entry]),
        Row::Dense64(values) => sum_lanes(values, |entry| &weights[entry]),
        Row::Sparse32((columns, values)) => {
            sum_lanes(&values[..columns.len()], |entry| &weights[columns[entry] as usize])
        }
        Row::Sparse64((columns, values)) => {
            sum_lanes(&values[..columns.len()], |entry| &weights[columns[entry] as usize])
        }
    }
}

#[inline(always)]
fn sum_lanes<'a, T: Real, const L: usize>(values: &[T], weights: impl Fn(usize) -> &'a [f64; L]) -> [f64; L] {
    let add = |sum: [f64; L], entry: usize| {
        let (value, weights): (f64, _) = (values[entry].into(), weights(entry));
        std::array::from_fn(|lane| sum[lane] + value * weights[lane])
    };
    let (mut even, mut odd) = ([0.0; L], [0.0; L]);
    for pair in 0..values.len() / 2 {
        (even, odd) = (add(even, 2 * pair), add(odd, 2 * pair + 1));
    }
    if values.len() % 2 == 1 {
        even = add(even, values.len() - 1);
    }
    // Opaque to the optimiser, which would otherwise shape the loop's vectors to suit what follows.
    let (even, odd) = std::hint::black_box((even, odd));
    std::array::from_fn(|lane| even[lane] + odd[lane])
}

/// `weights += scale * row`.
#[inline(always)]
pub(super) fn add_row(weights: &mut [f64], scale: f64, row: Row) {
    match row {
        Row::Dense32(values) => weights.iter_mut().zip(values).for_each(|(w, &v)| *w += scale * f64::from(v)),
        Row::Dense64(values) => weights.iter_mut().zip(values).for_each(|(w, &v)| *w += scale * v),
        _ => row.for_each(|column, value| weights[column] += scale * value),
    }
}

/// The number of stored entries, and the sum of `term` over them.
#[inline(always)]
pub(super) fn sum_stored(row: Row, term: impl Fn(f64) -> f64) -> (usize, f64) {
    match row {
        Row::Dense32(values) | Row::Sparse32((_, values)) => (values.len(), sum(values, term)),
        Row::Dense64(values) | Row::Sparse64((_, values)) => (values.len(), sum(values, term)),
    }
}

/// The column and value of a row's `entry`th stored entry; past the last one, column `usize::MAX`.
fn stored(row: Row, entry: usize) -> (usize, f64) {
    let found = match row {
        Row::Dense32(values) => values.get(entry).map(|&value| (entry, value.into())),
        Row::Dense64(values) => values.get(entry).map(|&value| (entry, value)),
        Row::Sparse32((columns, values)) => values.get(entry).map(|&value| (columns[entry] as usize, value.into())),
        Row::Sparse64((columns, values)) => values.get(entry).map(|&value| (columns[entry] as usize, value)),
    };
    found.unwrap_or((usize::MAX, 0.0))
}

/// `|a - b|^2` from the differences themselves, so that it is right however far the rows are from the origin.
pub(super) fn squared_distance(a: Row, b: Row) -> f64 {
    let square = |a: f64, b: f64| (a - b) * (a - b);
    match (a, b) {
        (Row::Dense32(a), Row::Dense32(b)) => return sum_pairs(a, b, square),
        (Row::Dense64(a), Row::Dense64(b)) => return sum_pairs(a, b, square),
        _ => {}
    }
    let (mut in_a, mut in_b, mut sum) = (0, 0, 0.0);
    loop {
        let ((a_column, a_value), (b_column, b_value)) = (stored(a, in_a), stored(b, in_b));
        if a_column.min(b_column) == usize::MAX {
            return sum;
        }
        let (takes_a, takes_b) = (a_column <= b_column, b_column <= a_column);
        sum += square(if takes_a { a_value } else { 0.0 }, if takes_b { b_value } else { 0.0 });
        (in_a, in_b) = (in_a + usize::from(takes_a), in_b + usize::from(takes_b));
    }
}

/// `sums += scale * values` for each term in turn. How terms are grouped into calls does not change the result.
pub(super) fn add_terms(sums: &mut [f64], terms: &[(f64, &[f32])]) {
    crate::simd::vectorized(
        #[inline(always)]
        || {
            let (fours, rest) = terms.as_chunks::<4>();
            for four in fours {
                add_group(sums, four);
            }
            for one in rest {
                add_group(sums, std::array::from_ref(one));
            }
        },
    );
}

#[inline(always)]
fn add_group<const N: usize>(sums: &mut [f64], terms: &[(f64, &[f32]); N]) {
    let mut terms = *terms;
    for term in &mut terms {
        term.1 = &term.1[..sums.len()];
    }
    for at in 0..sums.len() {
        let mut sum = sums[at];
        for (scale, values) in terms {
            sum += scale * f64::from(values[at]);
        }
        sums[at] = sum;
    }
}

/// The items at these positions.
pub(super) fn gather<T: Copy>(items: &[T], positions: &[usize]) -> Vec<T> {
    positions.iter().map(|&position| items[position]).collect()
}

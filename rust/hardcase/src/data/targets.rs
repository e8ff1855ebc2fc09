//! Class indices and row weights.

use crate::error::ensure;
use crate::{Error, Result};

pub(crate) fn check_length(argument: &'static str, len: usize, n_rows: usize) -> Result<()> {
    ensure(len == n_rows, argument, format_args!("one value for each of the {n_rows} rows"), len)
}

/// The number of classes, which is one more than the largest index. Unlabelled rows are `None`.
///
/// An index past the number of rows is refused, so that one stray value cannot size an allocation.
pub(crate) fn check_classes<C: Copy + Into<Option<u32>>>(classes: &[C], n_rows: usize) -> Result<usize> {
    check_length("y", classes.len(), n_rows)?;
    let largest = classes.iter().filter_map(|&class| class.into()).max();
    let largest = largest.ok_or_else(|| Error::invalid("y", "labelled in at least one row", "no labels"))? as usize;
    let limit = n_rows.max(1 << 10);
    ensure(largest < limit, "y", format_args!("class indices counted from zero, below {limit}"), largest)?;
    Ok(largest + 1)
}

/// Fails unless there is a finite, non-negative weight for each row.
pub(crate) fn check_each_weight(weights: &[f64], n_rows: usize) -> Result<()> {
    check_length("sample_weight", weights.len(), n_rows)?;
    if let Some(row) = weights.iter().position(|weight| !(0.0..f64::INFINITY).contains(weight)) {
        let found = format!("{} at row {row}", weights[row]);
        return Err(Error::invalid("sample_weight", "finite and non-negative", found));
    }
    Ok(())
}

/// [`check_each_weight`], and one of them must be positive.
pub(crate) fn check_weights(weights: &[f64], n_rows: usize) -> Result<()> {
    check_each_weight(weights, n_rows)?;
    ensure(weights.iter().any(|&weight| weight > 0.0), "sample_weight", "above zero in some row", "all weights zero")
}

/// For each row of scores, the class of the highest; the lowest of any that tie.
pub(crate) fn most_likely(scores: &ndarray::Array2<f64>) -> Vec<u32> {
    scores.outer_iter().map(heaviest).collect()
}

/// The position of the first of the greatest.
pub(crate) fn heaviest(scores: ndarray::ArrayView1<'_, f64>) -> u32 {
    let better = |best: (f64, u32), (&score, at)| std::hint::select_unpredictable(score > best.0, (score, at), best);
    scores.iter().zip(0..).fold((f64::NEG_INFINITY, 0), better).1
}

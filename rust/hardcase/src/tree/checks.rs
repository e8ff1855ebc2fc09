//! What the values of a table may be, for trees in memory, trees from batches and rules alike.

use crate::data::{Features, Real, widen, with_rows};
use crate::error::ensure;
use crate::{Context, Error, Result};

const MOST_CATEGORIES: u32 = 1 << 24;

/// Fails unless there is no count of categories, or a possible one for each column.
pub(crate) fn check_categories(counts: &[u32], width: usize) -> Result<()> {
    let fits = counts.is_empty() || counts.len() == width;
    ensure(fits, "categories", format_args!("one count for each of the {width} columns"), counts.len())?;
    let most = counts.iter().copied().max().unwrap_or(0);
    ensure(most <= MOST_CATEGORIES, "categories", format_args!("at most {MOST_CATEGORIES} in a column"), most)
}

/// Fails unless each value of a column is missing, or the code of one of its `count` categories.
pub(crate) fn check_codes(mut values: impl Iterator<Item = f64>, count: u32, column: usize) -> Result<()> {
    let is_code = |value: f64| ((value as u32) < count) & (f64::from(value as u32) == value);
    let Some(value) = values.find(|&value| !(is_code(value) | value.is_nan())) else { return Ok(()) };
    Err(Error::invalid("X", format_args!("a whole number below {count} in categorical column {column}"), value))
}

/// Fails on the first infinity, giving its place. NaN passes.
pub(crate) fn check_no_infinity(x: &Features<'_>, ctx: &Context) -> Result<()> {
    const CHUNK: usize = 1 << 19;
    with_rows!(x, rows => ctx.for_each(rows.values().chunks(CHUNK).enumerate(), |(chunk, values)| {
        has_missing(values, |entry| rows.position_of(chunk * CHUNK + entry)).map(drop)
    }))
}

/// Whether any of `values` is NaN. It fails on an infinity, whose row and column `place` gives.
pub(super) fn has_missing<T: Real>(values: &[T], place: impl Fn(usize) -> (usize, usize)) -> Result<bool> {
    if all(values, f64::is_finite) {
        return Ok(false);
    } else if all(values, |value| !value.is_infinite()) {
        return Ok(true);
    }
    let entry = values.iter().take_while(|&&value| !widen(value).is_infinite()).count();
    Err(infinity(widen(values[entry]), place(entry)))
}

pub(crate) fn infinity(value: f64, (row, column): (usize, usize)) -> Error {
    let found = format_args!("{value} at row {row}, column {column}");
    Error::invalid("X", "free of infinity (NaN is a missing value)", found)
}

/// Without an early exit, so that it vectorises.
fn all<T: Real>(values: &[T], holds: impl Fn(f64) -> bool) -> bool {
    crate::simd::vectorized(
        #[inline(always)]
        || values.iter().fold(true, |all, &value| all & holds(widen(value))),
    )
}

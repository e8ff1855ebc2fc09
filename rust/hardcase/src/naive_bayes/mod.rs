//! The passes over the rows that fit naive Bayes and predict with it.
//!
//! Each of its distributions is an exponential family: with `s(x)` some [`Statistics`] of a row, `log P(x | c)` is
//! `s(x) . theta_c` plus a constant, and the best `theta_c` follows from the sum of `s(x)` over class `c`. So
//! [`class_sums`] is all that a fit needs of the rows, and [`class_scores`] predicts.

mod statistics;
#[cfg(test)]
mod tests;

use std::ops::Range;

use ndarray::linalg::general_mat_mul;
use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, s};

pub use statistics::Statistics;
use statistics::{Plane, Reader};

use crate::data::{Features, check_each_weight, check_length, widen, with_rows};
use crate::error::ensure;
use crate::{Context, Result, require_memory, simd};

/// Rows are read about this many values at a time, which stay in cache.
const RUN: usize = 1 << 13;
/// Fewer values than this are not worth waking a thread for.
const BLOCK: usize = 1 << 16;
/// The classes whose sums fit in registers at once.
const LANES: usize = 24;
/// How many sparse values ahead their row of a table is fetched, since the table seldom fits in the nearer caches.
const AHEAD: usize = 16;

/// Calls `$kernel::<W>` for each group of `W` classes, with the first of them as its first argument.
macro_rules! for_class_groups {
    ($n_classes:expr, $kernel:ident $arguments:tt) => {
        for_class_groups!($n_classes, $kernel $arguments, 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23)
    };
    ($n_classes:expr, $kernel:ident($($argument:expr),*), $($lanes:literal)*) => {
        for first in (0..$n_classes).step_by(LANES) {
            let kernel = match $n_classes - first {
                $($lanes => $kernel::<$lanes>,)*
                _ => $kernel::<LANES>,
            };
            kernel(first, $($argument),*);
        }
    };
}

/// How much each row counts in each class.
#[derive(Clone, Copy, Debug)]
pub enum Membership<'a> {
    /// In one class alone.
    Hard {
        /// Each row's class.
        classes: &'a [u32],
        /// Each row's weight, or 1.
        weights: Option<&'a [f64]>,
        /// The number of classes, which may include some without rows.
        n_classes: usize,
    },
    /// The weight of each row in each class.
    Soft(ArrayView2<'a, f64>),
}

impl Membership<'_> {
    /// The number of classes that a row counts in.
    fn n_shares(self) -> usize {
        match self {
            Self::Hard { .. } => 1,
            Self::Soft(table) => table.ncols(),
        }
    }

    fn count_classes(self, n_rows: usize) -> Result<usize> {
        match self {
            Self::Hard { classes, weights, n_classes } => {
                check_length("y", classes.len(), n_rows)?;
                weights.map_or(Ok(()), |weights| check_each_weight(weights, n_rows))?;
                let last = classes.iter().fold(0, |last, &class| last.max(class)) as usize;
                ensure(last < n_classes, "y", format_args!("class indices below {n_classes}"), last)?;
                Ok(n_classes)
            }
            Self::Soft(table) => check_length("membership", table.nrows(), n_rows).map(|()| table.ncols()),
        }
    }
}

/// The weighted sum of each statistic in each class, with a row for each class.
///
/// # Errors
/// Fails if `x` is empty or holds an infinity, or the arguments do not fit together.
///
/// # Examples
/// ```
/// use hardcase::naive_bayes::{Membership, Statistics, class_sums};
/// use hardcase::{Context, ndarray::array};
///
/// let words = array![[2.0, 0.0], [1.0, 1.0], [0.0, 5.0]];
/// let labels = Membership::Hard { classes: &[0, 0, 1], weights: None, n_classes: 2 };
/// assert_eq!(class_sums(&words, Statistics::Counts, labels, &Context::default())?, array![[3.0, 1.0], [0.0, 5.0]]);
/// # Ok::<(), hardcase::Error>(())
/// ```
pub fn class_sums<'a>(
    x: impl Into<Features<'a>>,
    statistics: Statistics,
    membership: Membership,
    ctx: &Context,
) -> Result<Array2<f64>> {
    let x = x.into();
    let (n_statistics, n_classes) = (statistics.count_for(&x)?, membership.count_classes(x.n_rows())?);
    // Each block fills a table of its own, which a value that counts in several classes repays sooner.
    let blocks = blocks(&x, n_statistics.saturating_mul(n_classes) / membership.n_shares().clamp(1, 4));
    require_memory("the sums of each class", 16.0 * blocks.len() as f64 * n_statistics as f64 * n_classes as f64)?;
    let parts = ctx.map(blocks, |block| {
        let mut reader = Reader::new(&x, statistics);
        let mut sums = Array2::zeros((n_classes, n_statistics));
        // A sparse value that is shared among the classes wants their sums side by side.
        let mut transposed = Vec::new();
        for rows in runs(&x, block, membership.n_shares()) {
            ctx.check()?;
            reader.read(rows.clone(), &mut |first, plane| match (membership, plane.dense(x.n_columns())) {
                (Membership::Hard { classes, weights, .. }, _) => {
                    let (classes, weights) = (&classes[rows.clone()], weights.map(|weights| &weights[rows.clone()]));
                    add_to_own_class(plane, x.n_columns(), classes, weights, &mut sums, first);
                }
                (Membership::Soft(table), Some(values)) => {
                    let mut sums = sums.slice_mut(s![.., first..first + values.ncols()]);
                    general_mat_mul(1.0, &table.slice(s![rows.clone(), ..]).t(), &values, 1.0, &mut sums);
                }
                (Membership::Soft(table), None) => {
                    transposed.resize(n_statistics * n_classes, 0.0);
                    let table = table.slice(s![rows.clone(), ..]);
                    for_class_groups!(n_classes, scatter(plane, table, &mut transposed[first * n_classes..]));
                }
            })?;
        }
        if let Ok(transposed) = ArrayView2::from_shape((n_statistics, n_classes), &transposed) {
            sums += &transposed.t();
        }
        Ok(sums)
    })?;
    Ok(parts.into_iter().reduce(|total, part| total + part).unwrap_or_default())
}

/// The statistics of each row times `parameters`, plus `intercepts`: a score for each row and class.
///
/// `parameters` has a row for each statistic and a column for each class.
///
/// # Errors
/// Fails if `x` is empty or holds an infinity, or the arguments do not fit together.
///
/// # Examples
/// ```
/// use hardcase::naive_bayes::{Statistics, class_scores};
/// use hardcase::{Context, ndarray::array};
///
/// let (words, logs) = (array![[2.0, f64::NAN]], array![[-1.0, -3.0], [-2.0, -0.5]]);
/// let scores = class_scores(&words, Statistics::Counts, logs.view(), &[-1.0, -0.5], &Context::default())?;
/// assert_eq!(scores, array![[-3.0, -6.5]]);
/// # Ok::<(), hardcase::Error>(())
/// ```
pub fn class_scores<'a>(
    x: impl Into<Features<'a>>,
    statistics: Statistics,
    parameters: ArrayView2<f64>,
    intercepts: &[f64],
    ctx: &Context,
) -> Result<Array2<f64>> {
    let x = x.into();
    let shape @ (_, n_classes) = (statistics.count_for(&x)?, intercepts.len());
    ensure(n_classes > 0, "intercepts", "given for at least one class", "none")?;
    let found = format!("{:?}", parameters.dim());
    ensure(parameters.dim() == shape, "parameters", format_args!("of shape {shape:?}"), found)?;
    require_memory("a score for each row and class", 8.0 * x.n_rows() as f64 * n_classes as f64)?;
    let parameters = parameters.as_standard_layout();
    let flat = parameters.as_slice().expect("the layout is standard");
    let mut scores = Array2::zeros((x.n_rows(), n_classes));
    let step = blocks(&x, 0)[0].len();
    let blocks = scores.axis_chunks_iter_mut(Axis(0), step).zip((0..).step_by(step));
    ctx.for_each_with(
        blocks,
        || Reader::new(&x, statistics),
        |reader, (mut scores, start)| {
            for rows in runs(&x, start..start + scores.nrows(), n_classes) {
                ctx.check()?;
                let mut scores = scores.slice_mut(s![rows.start - start..rows.end - start, ..]);
                let scores = scores.as_slice_mut().expect("whole rows are contiguous");
                scores.iter_mut().zip(intercepts.iter().cycle()).for_each(|(score, &intercept)| *score = intercept);
                reader.read(rows, &mut |first, plane| match plane.dense(x.n_columns()) {
                    Some(values) => {
                        let shape = (values.nrows(), n_classes);
                        let mut scores = ArrayViewMut2::from_shape(shape, &mut *scores).expect("a row for each row");
                        let parameters = parameters.slice(s![first..first + values.ncols(), ..]);
                        general_mat_mul(1.0, &values, &parameters, 1.0, &mut scores);
                    }
                    None => for_class_groups!(n_classes, gather(plane, &flat[first * n_classes..], n_classes, scores)),
                })?;
            }
            Ok(())
        },
    )?;
    Ok(scores)
}

/// Two rows: the least and the greatest value of each column, or NaN where all are missing.
///
/// # Errors
/// Fails if `x` is empty.
///
/// # Examples
/// ```
/// use hardcase::{Context, naive_bayes::column_ranges, ndarray::array};
///
/// let x = array![[2.0, f64::NAN], [-1.0, 7.0]];
/// assert_eq!(column_ranges(&x, &Context::default())?, array![[-1.0, 7.0], [2.0, 7.0]]);
/// # Ok::<(), hardcase::Error>(())
/// ```
pub fn column_ranges<'a>(x: impl Into<Features<'a>>, ctx: &Context) -> Result<Array2<f64>> {
    let x = x.into();
    x.check_for_fit()?;
    let width = x.n_columns();
    let parts = ctx.map(blocks(&x, 3 * width), |rows| {
        let (mut lows, mut highs) = (vec![f64::NAN; width], vec![f64::NAN; width]);
        with_rows!(
            &x,
            dense => simd::vectorized(#[inline(always)] || {
                for row in ctx.until_cancelled(rows) {
                    for ((low, high), &value) in lows.iter_mut().zip(&mut highs).zip(dense.row(row)) {
                        (*low, *high) = (low.min(widen(value)), high.max(widen(value)));
                    }
                }
            }),
            _ => {
                let mut n_zeros = vec![rows.len(); width];
                let mut include = |at: usize, value| (lows[at], highs[at]) = (lows[at].min(value), highs[at].max(value));
                for row in ctx.until_cancelled(rows) {
                    x.row(row).for_each(|column, value| {
                        include(column, value);
                        n_zeros[column] -= 1;
                    });
                }
                (0..width).filter(|&column| n_zeros[column] > 0).for_each(|column| include(column, 0.0));
            },
        );
        ctx.check().map(|()| (lows, highs))
    })?;
    Ok(Array2::from_shape_fn((2, width), |(end, column)| match end {
        0 => parts.iter().fold(f64::NAN, |low, (lows, _)| low.min(lows[column])),
        _ => parts.iter().fold(f64::NAN, |high, (_, highs)| high.max(highs[column])),
    }))
}

fn count_values(x: &Features) -> usize {
    with_rows!(x, rows => rows.values().len())
}

/// Blocks of rows for the threads, each large enough to be worth `overhead` values of its own. They depend on the data
/// alone, so sums do not depend on the threads, and their number is a power of two, which most thread counts divide.
fn blocks(x: &Features, overhead: usize) -> Vec<Range<usize>> {
    let most = (count_values(x) / BLOCK.max(overhead.saturating_mul(4))).clamp(1, 64);
    split(0..x.n_rows(), x.n_rows().div_ceil(1 << most.ilog2())).collect()
}

/// Runs of rows. A matrix product packs the classes' side anew for each, so many classes want longer ones.
fn runs(x: &Features, rows: Range<usize>, n_classes: usize) -> impl Iterator<Item = Range<usize>> + use<> {
    let in_cache = RUN / (1 + count_values(x) / x.n_rows());
    split(rows, in_cache.max(n_classes.saturating_mul(4).clamp(32, 256)).next_multiple_of(8))
}

fn split(rows: Range<usize>, step: usize) -> impl Iterator<Item = Range<usize>> {
    rows.clone().step_by(step).map(move |start| start..rows.end.min(start + step))
}

/// Adds each row to the sums of its class, from the statistic `first` on.
fn add_to_own_class(
    plane: &Plane,
    width: usize,
    classes: &[u32],
    weights: Option<&[f64]>,
    sums: &mut Array2<f64>,
    first: usize,
) {
    let n_statistics = sums.ncols();
    let sums = sums.as_slice_mut().expect("the layout is standard");
    let place = |row: usize| (classes[row] as usize * n_statistics + first, weights.map_or(1.0, |all| all[row]));
    if let Some(values) = plane.dense(width).and_then(|values| values.to_slice()) {
        for (row, values) in values.chunks_exact(width).enumerate() {
            let (start, weight) = place(row);
            sums[start..].iter_mut().zip(values).for_each(|(sum, value)| *sum += weight * value);
        }
    }
    for (row, (slots, values)) in plane.sparse_rows().enumerate() {
        let (start, weight) = place(row);
        slots.iter().zip(values).for_each(|(&slot, value)| sums[start + slot as usize] += weight * value);
    }
}

/// Adds sparse rows to the sums of `W` classes from `first` on. `sums` has a row for each statistic.
fn scatter<const W: usize>(first: usize, plane: &Plane, membership: ArrayView2<f64>, sums: &mut [f64]) {
    let (n_classes, mut ahead) = (membership.ncols(), plane.slots_from(AHEAD));
    for (row, (slots, values)) in plane.sparse_rows().enumerate() {
        let weights: [f64; W] = std::array::from_fn(|lane| membership[[row, first + lane]]);
        for (&slot, value) in slots.iter().zip(values) {
            let start = slot as usize * n_classes + first;
            fetch::<W>(&sums[first..], n_classes, &mut ahead);
            sums[start..start + W].iter_mut().zip(weights).for_each(|(sum, weight)| *sum += weight * value);
        }
    }
}

/// Adds the products of sparse rows with `parameters` to their scores for `W` classes from `first` on.
fn gather<const W: usize>(first: usize, plane: &Plane, parameters: &[f64], n_classes: usize, scores: &mut [f64]) {
    let mut ahead = plane.slots_from(AHEAD);
    for ((slots, values), scores) in plane.sparse_rows().zip(scores.chunks_exact_mut(n_classes)) {
        let mut sums = [0.0; W];
        for (&slot, value) in slots.iter().zip(values) {
            let start = slot as usize * n_classes + first;
            fetch::<W>(&parameters[first..], n_classes, &mut ahead);
            sums.iter_mut().zip(&parameters[start..start + W]).for_each(|(sum, weight)| *sum += weight * value);
        }
        scores[first..].iter_mut().zip(sums).for_each(|(score, sum)| *score += sum);
    }
}

/// Asks for the `W` values in the next slot's row of `table`. With few classes, the processor runs ahead by itself.
#[inline(always)]
fn fetch<const W: usize>(table: &[f64], n_classes: usize, slots: &mut std::slice::Iter<u32>) {
    if W > 8
        && let Some(&slot) = slots.next()
    {
        (0..W).step_by(8).chain([W - 1]).for_each(|lane| simd::prefetch(table, slot as usize * n_classes + lane));
    }
}

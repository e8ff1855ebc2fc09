//! Writing the outputs of fitted machines for many rows.

use std::ops::Range;

use ndarray::Array2;

use super::vectors::{dot, dot_lanes};
use super::{n_stored, rows_per_task};
use crate::data::{Dense, Features};
use crate::error::ensure;
use crate::simd::vectorized;
use crate::{Context, Result, require_memory};

pub(super) fn all_finite<T: Copy + Into<f64>>(values: &[T]) -> bool {
    // Without an early exit, this vectorises.
    values.iter().fold(true, |all, &value| all & value.into().is_finite())
}

fn ensure_finite(outputs: &[f64]) -> Result<()> {
    ensure(all_finite(outputs), "X", "small enough for finite decision values: scale it", "overflow")
}

/// Writes what is kept of the machines' outputs for one row.
pub(super) type Finish<'a> = dyn Fn(&[f64], &mut [f64]) + Sync + 'a;

/// Calls `finish` with the outputs of machines that have a row of `weights` each, to keep `width` values for each row.
pub(super) fn evaluate_linear(
    weights: &Dense<f64>,
    intercepts: &[f64],
    x: &Features,
    width: usize,
    ctx: &Context,
    finish: &Finish,
) -> Result<Array2<f64>> {
    let chunk = (rows_per_task(x) / intercepts.len()).max(64);
    let (n_machines, n_columns) = weights.shape();
    // Four machines share each pass over a row, if there are enough rows to pay for putting them side by side.
    // With too few they still sum in that order, so that a row scores the same in any batch.
    let may_share = n_machines > 2 && (x.is_sparse() || n_columns < 128);
    let is_shared = may_share && n_stored(x) > 8 * n_columns;
    let interleave = |first: usize| {
        let lanes: [&[f64]; 4] = std::array::from_fn(|lane| weights.row((first + lane) % n_machines));
        Vec::from_iter((0..n_columns).map(|column| lanes.map(|lane| lane[column])))
    };
    let fours = Vec::from_iter((0..if is_shared { n_machines } else { 0 }).step_by(4).map(interleave));
    map_rows(x, n_columns, chunk, width, ctx, |rows, out| {
        let mut outputs = intercepts.repeat(rows.len());
        vectorized(
            #[inline(always)]
            || {
                // One vector of weights at a time, so that it stays in cache.
                for (four, first) in fours.iter().zip((0..).step_by(4)) {
                    for (row, outputs) in rows.clone().zip(outputs.chunks_mut(n_machines)) {
                        let sums = dot_lanes(x.row(row), four);
                        outputs[first..].iter_mut().zip(&sums).for_each(|(output, sum)| *output += sum);
                    }
                }
                for machine in 4 * fours.len()..n_machines {
                    for (row, outputs) in rows.clone().zip(outputs.chunks_mut(n_machines)) {
                        let (row, weights) = (x.row(row), weights.row(machine));
                        outputs[machine] +=
                            if may_share { dot_lanes::<1>(row, weights.as_chunks().0)[0] } else { dot(row, weights) };
                    }
                }
            },
        );
        // A value that is not finite spoils every output of its row, so valid rows need no pass of their own.
        if !all_finite(&outputs) {
            x.check_finite(ctx)?;
            ensure_finite(&outputs)?;
        }
        outputs.chunks(n_machines).zip(out.chunks_mut(width)).for_each(|(outputs, out)| finish(outputs, out));
        Ok(())
    })
}

/// Checks the width of `x`, and has `work` write `width` values for each row, `chunk` rows at a time.
pub(super) fn map_rows(
    x: &Features,
    n_columns: usize,
    chunk: usize,
    width: usize,
    ctx: &Context,
    work: impl Fn(Range<usize>, &mut [f64]) -> Result<()> + Sync,
) -> Result<Array2<f64>> {
    x.check_width(n_columns)?;
    let n_rows = x.n_rows();
    require_memory(format_args!("{width} scores for each of {n_rows} rows"), 8.0 * n_rows as f64 * width as f64)?;
    let mut values = vec![0.0; n_rows * width];
    ctx.begin("predicting", n_rows);
    ctx.for_each(values.chunks_mut(chunk * width).zip((0..n_rows).step_by(chunk)), |(out, first)| {
        ctx.advance(out.len() / width);
        work(first..first + out.len() / width, out)
    })?;
    ensure_finite(&values)?;
    Ok(Array2::from_shape_vec((n_rows, width), values).expect("the length is the product of the sides"))
}

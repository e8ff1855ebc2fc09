//! The loops for graphs that store every pair of nodes, which need no indices and so vectorise.

use std::marker::PhantomData;

use fearless_simd::{SimdFloatElement, dispatch, f32x16, f64x8, prelude::*};

use super::rows::rows_per_task;
use crate::data::{Dense, Real};
use crate::simd::{Aligned, level, prefetch};
use crate::{Context, Result};

/// About how many stored pairs take as long as one edge of a sparse graph.
pub(super) const SPEEDUP: usize = 8;
/// Rows whose columns are read together from the other side of the diagonal.
const BAND: usize = 16;

/// A float, and the vector of them that fills a cache line.
pub(super) trait Float: Real + SimdFloatElement {
    type Line<S: Simd>: SimdFloat<S, Element = Self>;
}

impl Float for f32 {
    type Line<S: Simd> = f32x16<S>;
}

impl Float for f64 {
    type Line<S: Simd> = f64x8<S>;
}

/// The `W` values of each node, turned so that a line holds one value of several nodes.
pub(super) struct Turned<T, const W: usize>(Aligned, PhantomData<T>);

impl<T: Float, const W: usize> Turned<T, W> {
    const LANES: usize = 64 / size_of::<T>();

    pub fn new(rows: &[[T; W]]) -> Self {
        let mut lines = Aligned::zeros(rows.len().div_ceil(Self::LANES) * W * 16);
        let groups = bytemuck::cast_slice_mut(&mut lines).chunks_exact_mut(W * Self::LANES);
        for (group, rows) in groups.zip(rows.chunks(Self::LANES)) {
            for (lane, row) in rows.iter().enumerate() {
                (0..W).for_each(|c| group[c * Self::LANES + lane] = row[c]);
            }
        }
        Self(lines, PhantomData)
    }

    /// `Σ_j weights[j] (own - rows[j])`.
    #[inline(never)]
    pub fn differences(&self, weights: &[T], mut own: [T; W]) -> [T; W] {
        // The sums of four values fit in the registers.
        for (own, first) in own.as_chunks_mut().0.iter_mut().zip((0..).step_by(4)) {
            let lines = &bytemuck::cast_slice(&self.0)[first * Self::LANES..];
            *own = dispatch!(level(), simd => four_differences(simd, weights, *own, lines, W));
        }
        own
    }
}

/// Each group of nodes has its four values at the start of its `stride` lines.
#[inline(always)]
fn four_differences<S: Simd, T: Float>(simd: S, weights: &[T], own: [T; 4], lines: &[T], stride: usize) -> [T; 4] {
    let lanes = 64 / size_of::<T>();
    let (mut sums, mut padded) = ([T::Line::splat(simd, T::default()); 4], [T::default(); 16]);
    let (whole, rest) = weights.split_at(weights.len() / lanes * lanes);
    padded[..rest.len()].copy_from_slice(rest);
    for (at, values) in lines.chunks(stride * lanes).enumerate() {
        prefetch(weights, (at + 32) * lanes);
        let weights = T::Line::from_slice(simd, whole.get(at * lanes..(at + 1) * lanes).unwrap_or(&padded[..lanes]));
        let values = &values[..4 * lanes];
        for c in 0..4 {
            let gaps = T::Line::splat(simd, own[c]) - T::Line::from_slice(simd, &values[c * lanes..][..lanes]);
            sums[c] = gaps.mul_add(weights, sums[c]);
        }
    }
    [sums[0].reduce_sum(), sums[1].reduce_sum(), sums[2].reduce_sum(), sums[3].reduce_sum()]
}

/// Whether a square matrix is symmetric, with zeros on its diagonal.
pub(super) fn is_undirected(matrix: &Dense<f64>, ctx: &Context) -> Result<bool> {
    let n = matrix.shape().0;
    let chunk = rows_per_task(n, n * n / SPEEDUP).next_multiple_of(BAND);
    let is_band_mirrored = |first: usize| {
        let (end, mut is_equal) = (n.min(first + BAND), true);
        let band = &matrix.values()[first * n..end * n];
        for j in 0..end {
            prefetch_band(matrix.values(), (j + BAND) * n + first);
            for (i, &weight) in matrix.row(j)[first..end].iter().enumerate() {
                is_equal &= weight == band[i * n + j];
            }
        }
        is_equal && (first..end).all(|i| matrix.row(i)[i] == 0.0)
    };
    let is_part_mirrored = |first: usize| Ok((first..n.min(first + chunk)).step_by(BAND).all(is_band_mirrored));
    Ok(!ctx.map((0..n).step_by(chunk), is_part_mirrored)?.contains(&false))
}

/// Copies what lies below the diagonal of `n` rows to its mirror image, and clears the diagonal.
pub(super) fn mirror(values: &mut [f64], n: usize, ctx: &Context) -> Result<()> {
    let (below, mut rest): (Vec<_>, Vec<_>) =
        values.chunks_exact_mut(n).enumerate().map(|(i, row)| row.split_at_mut(i)).unzip();
    let chunk = rows_per_task(n, n * n / SPEEDUP).next_multiple_of(BAND);
    ctx.for_each(rest.chunks_mut(chunk).zip((0..).step_by(chunk)), |(rows, first)| {
        for (band, first) in rows.chunks_mut(BAND).zip((first..).step_by(BAND)) {
            for (row, distance) in below[first..].iter().zip(0..) {
                below.get(first + distance + BAND).into_iter().for_each(|later| prefetch_band(later, first));
                for ((out, &weight), i) in band.iter_mut().zip(&row[first..]).zip(0..) {
                    out[distance - i] = weight;
                }
            }
            band.iter_mut().for_each(|row| row[0] = 0.0);
        }
        Ok(())
    })
}

/// The processor cannot guess reads that go down the columns.
#[inline(always)]
fn prefetch_band(values: &[f64], first: usize) {
    (0..=BAND).step_by(8).for_each(|column| prefetch(values, first + column));
}

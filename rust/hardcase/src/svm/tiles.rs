//! Kernel values between a few rows and a packed block of rows.

use std::f64::consts::LOG2_E;

use fearless_simd::{dispatch, prelude::*};

use super::Kernel;
use super::encode::{Encoded, Encoder};
use super::vectors::squared_distance;
use crate::data::{Csr, Features};
use crate::simd::exp::{exp2, tanh};
use crate::simd::{Aligned, Panels, Product, STRIP, level};

/// Between two RBF rows with offsets below this, rounding could move the kernel value by over `1e-5` of itself.
const FAR: f32 = -64.0;
/// RBF values below this power of two are too small for their errors to matter.
const NEGLIGIBLE: f32 = -30.0;

/// Rows both as they came and encoded.
#[derive(Clone, Copy)]
pub(super) struct Side<'a> {
    pub(super) original: &'a Features<'a>,
    pub(super) encoded: &'a Encoded,
}

/// A block of rows, ready to be multiplied.
#[derive(Debug)]
pub(super) struct Packed {
    kernel: Kernel<f64>,
    /// Positions among the original rows.
    rows: Vec<usize>,
    panels: Panels,
    /// For each sparse column, the rows that use it.
    postings: Option<Csr<'static, f32>>,
    offsets: Aligned,
}

impl Packed {
    pub(super) fn new(encoder: &Encoder, encoded: &Encoded, rows: &[usize]) -> Self {
        let mut panels = Panels::new(Product::Dot, encoder.depth());
        panels.pack(rows.iter().map(|&row| encoded.dense(row)));
        let postings = (!encoded.sparse.values().is_empty()).then(|| encoded.sparse.select(rows).transpose());
        let mut offsets = Aligned::zeros(panels.width());
        offsets.iter_mut().zip(rows).for_each(|(offset, &row)| *offset = encoded.offsets[row]);
        let rows = rows.iter().map(|row| row + encoded.first).collect();
        Self { kernel: encoder.kernel, rows, panels, postings, offsets }
    }

    /// The distance between rows of the output.
    pub(super) fn stride(&self) -> usize {
        self.panels.width()
    }

    /// Writes the kernel values of `own`'s `rows` with the packed rows, which were encoded from `packed_from`.
    /// A value does not depend on which other rows take part.
    pub(super) fn fill(&self, packed_from: &Features, own: Side, rows: &[usize], out: &mut [f32]) {
        for (rows, out) in rows.chunks(STRIP).zip(out.chunks_mut(STRIP * self.stride())) {
            let mut dense: [&[f32]; STRIP] = [&[]; STRIP];
            dense.iter_mut().zip(rows).for_each(|(dense, &row)| *dense = own.encoded.dense(row));
            self.panels.multiply(level(), &dense[..rows.len()], out);
            let mut offsets = [0.0; STRIP];
            for ((&row, out), offset) in rows.iter().zip(out.chunks_mut(self.stride())).zip(&mut offsets) {
                *offset = own.encoded.offsets[row];
                if let Some(postings) = &self.postings {
                    add_sparse_products(own.encoded.sparse.row(row), postings, out);
                }
                if let (Kernel::Rbf { gamma }, true) = (self.kernel, *offset < FAR) {
                    let own_row = own.original.row(row + own.encoded.first);
                    let exact = |other| -gamma * LOG2_E * squared_distance(own_row, packed_from.row(other));
                    self.finish_far_row(std::mem::replace(offset, f32::NAN), dense[0].len(), exact, out);
                }
            }
            dispatch!(level(), simd => self.finish(simd, &offsets[..rows.len()], out));
        }
    }

    /// Turns products into RBF exponents, recomputing those that rounding may have spoilt.
    fn finish_far_row(&self, offset: f32, depth: usize, exact: impl Fn(usize) -> f64, out: &mut [f32]) {
        let doubtful = NEGLIGIBLE + offset * f32::EPSILON * 4.0 * (depth + 64) as f32;
        out.iter_mut().zip(self.offsets.iter()).for_each(|(value, other)| *value += offset + other);
        for ((value, &other), &row) in out.iter_mut().zip(self.offsets.iter()).zip(&self.rows) {
            if *value > doubtful && other < FAR {
                *value = exact(row) as f32;
            }
        }
    }

    /// Turns products into kernel values. An offset of NaN marks a row that has had its offsets added.
    #[inline(always)]
    fn finish<S: Simd>(&self, simd: S, offsets: &[f32], out: &mut [f32]) {
        let lanes = <S::f32s as SimdBase<S>>::LEN;
        for (&offset, out) in offsets.iter().zip(out.chunks_mut(self.stride())) {
            let (share, offset) = if offset.is_nan() { (0.0, 0.0) } else { (1.0, offset) };
            let out = &mut out[..self.rows.len().next_multiple_of(lanes)];
            for (out, others) in out.chunks_exact_mut(lanes).zip(self.offsets.chunks_exact(lanes)) {
                let sum = S::f32s::from_slice(simd, out) + S::f32s::from_slice(simd, others).mul_add(share, offset);
                let value = match self.kernel {
                    Kernel::Rbf { .. } => exp2(simd, sum),
                    Kernel::Sigmoid { .. } => tanh(simd, sum),
                    Kernel::Polynomial { degree, .. } => power(simd, sum, degree),
                    Kernel::Linear | Kernel::Precomputed => sum,
                };
                value.store_slice(out);
            }
        }
    }
}

fn add_sparse_products((columns, values): (&[u32], &[f32]), postings: &Csr<f32>, out: &mut [f32]) {
    for (&column, &value) in columns.iter().zip(values) {
        let (others, other_values) = postings.row(column as usize);
        for (&other, &other_value) in others.iter().zip(other_values) {
            out[other as usize] += value * other_value;
        }
    }
}

#[inline(always)]
fn power<S: Simd>(simd: S, mut base: S::f32s, mut exponent: u32) -> S::f32s {
    let mut result = S::f32s::splat(simd, 1.0);
    while exponent > 0 {
        if exponent & 1 == 1 {
            result *= base;
        }
        (base, exponent) = (base * base, exponent >> 1);
    }
    result
}

//! Compact stand-ins for rows, with proven bounds on how far their distances are from the true ones.
//!
//! Rows are normalised if the metric is cosine, centred, and scaled by a power of two. This is *screen space*. A
//! row's code is a point within `radius` of it there, so by the triangle inequality a true distance lies within the
//! sum of two radii of the distance between the codes. That distance is in turn computed in `f32` as
//! `|a|² + |b|² - 2 a·b`, whose rounding error is at most `(terms + 32) 2⁻²⁴ (|a|² + |b|²)`. Taking this off each
//! `norm` gives a lower bound, and `slack` leads from there to an upper one. The 32 covers the later arithmetic.

use bytemuck::{Pod, Zeroable};

use super::Metric;
use super::metric::rescue_factor;
use crate::data::{Features, Row};
use crate::simd::{Bytes, Panels, Product, sum, vectorized};
use crate::{Context, Result, Stream, require_memory};

const ROUNDOFF: f64 = f32::EPSILON as f64 / 2.0;

/// What the screen needs of a row beside its code.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Summary {
    pub norm: f32,
    pub slack: f32,
    /// What the code's numbers are multiplied by.
    pub step: f32,
    pub radius: f32,
}

impl Summary {
    /// For a row too large for `f32`, whose code is then all zero. No bound ever rules it out.
    pub const UNBOUNDED: Self = Self { norm: 0.0, slack: 0.0, step: 0.0, radius: f32::INFINITY };
}

/// The map from distances to screen space.
#[derive(Clone, Copy, Debug)]
pub(super) struct Space {
    pub metric: Metric,
    pub scale: f64,
}

impl Space {
    /// A space in which the median of the nonzero `magnitudes` is near 1, whatever the outliers.
    pub fn fitting(metric: Metric, mut magnitudes: Vec<f64>) -> Self {
        magnitudes.retain(|&magnitude| magnitude > 0.0);
        let exponent = if magnitudes.is_empty() { 0.0 } else { median(&mut magnitudes).log2().round() };
        // Cosine distances near 0 have no digits left to magnify.
        let most = if metric == Metric::Cosine { 20.0 } else { 1000.0 };
        Self { metric, scale: 2_f64.powi(-exponent.clamp(-most, most) as i32) }
    }

    /// Whether the screen compares squared distances.
    pub fn is_squared(self) -> bool {
        self.metric != Metric::Manhattan
    }

    pub fn to_screen(self, distance: f64) -> f64 {
        self.scale * if self.metric == Metric::Cosine { (2.0 * distance).sqrt() } else { distance }
    }

    /// The summary of an `f32` code that sums `terms` products. Its `size` is its squared length, or its summed
    /// absolute values under the Manhattan metric.
    pub fn summarize(self, size: f64, terms: usize, is_zero: bool) -> Option<Summary> {
        let relative = 1.1 * (terms + 32) as f64 * ROUNDOFF;
        let (norm, error, radius) = match self.metric {
            Metric::Manhattan => (size, 0.0, relative * size),
            Metric::Euclidean => (size, relative * size, 4.0 * ROUNDOFF * size.sqrt()),
            Metric::Cosine => {
                // A zero row stands one unit off, at right angles to all others. The f64 cosine has its own rounding.
                let unit = self.scale * self.scale;
                let norm = if is_zero { size + unit } else { size };
                (norm, relative * norm + unit * (terms + 32) as f64 * f64::EPSILON, 4.0 * ROUNDOFF * size.sqrt())
            }
        };
        // The constant covers underflow.
        let (norm, slack, radius) = ((norm - error) as f32, (2.0 * error) as f32, (radius + 1e-17) as f32);
        (size < 1e30).then_some(Summary { norm, slack, step: 1.0, radius })
    }
}

pub(crate) fn median(values: &mut [f64]) -> f64 {
    *values.select_nth_unstable_by(values.len() / 2, f64::total_cmp).1
}

/// Scales to unit length under the cosine metric. Returns whether that was impossible because all are zero.
#[inline(always)]
pub(super) fn normalize(metric: Metric, values: &mut [f64]) -> bool {
    if metric != Metric::Cosine {
        return false;
    }
    let factor = rescue_factor(sum(values, |value| value * value));
    let length = sum(values, |value| (value * factor).powi(2)).sqrt();
    if length > 0.0 {
        let inverse = length.recip();
        values.iter_mut().for_each(|value| *value = *value * factor * inverse);
    }
    length == 0.0
}

/// Turns rows into dense codes.
#[derive(Clone, Debug)]
pub(super) struct Encoder {
    pub space: Space,
    product: Product,
    center: Vec<f64>,
}

/// The codes of some rows.
#[derive(Clone, Debug)]
pub(super) struct Codes {
    words: Vec<f32>,
    stride: usize,
    pub summaries: Vec<Summary>,
}

impl Codes {
    #[inline(always)]
    pub fn code(&self, row: u32) -> &[f32] {
        &self.words[row as usize * self.stride..][..self.stride]
    }
}

impl Encoder {
    /// An `f32` encoder, centred on the column medians of a sample so that one wild row cannot move it.
    pub fn new(rows: &Features, metric: Metric) -> Self {
        let width = rows.n_columns();
        let picks = Stream::new(0, 0).spread(rows.n_rows(), (rows.n_rows() / 16).clamp(3, 63));
        let mut sample = vec![0.0; picks.len() * width];
        for (&row, values) in picks.iter().zip(sample.chunks_exact_mut(width)) {
            rows.row(row).write_dense(values);
            normalize(metric, values);
        }
        let mut column = Vec::new();
        let center: Vec<f64> = (0..width)
            .map(|j| {
                column.clear();
                column.extend(sample[j..].iter().step_by(width));
                median(&mut column)
            })
            .collect();
        let deviation = |row: &[f64]| row.iter().zip(&center).map(|(x, c)| (x - c).abs()).fold(0.0, f64::max);
        let space = Space::fitting(metric, sample.chunks_exact(width).map(deviation).collect());
        let product = if space.is_squared() { Product::Dot } else { Product::AbsoluteDifference };
        Self { space, product, center }
    }

    /// The same space in 8-bit codes, where the metric and the processor allow them and sums fit in 32 bits.
    pub fn in_bytes(&self) -> Option<Self> {
        let possible = self.space.is_squared() && self.center.len() <= 1 << 16;
        Bytes::chosen().filter(|_| possible).map(|bytes| Self { product: Product::ByteDot(bytes), ..self.clone() })
    }

    fn is_in_bytes(&self) -> bool {
        matches!(self.product, Product::ByteDot(_))
    }

    /// Words that the tile kernel sums over.
    pub fn depth(&self) -> usize {
        if self.is_in_bytes() { self.center.len().div_ceil(4) } else { self.center.len() }
    }

    pub fn panels(&self) -> Panels {
        Panels::new(self.product, self.depth())
    }

    /// What the kernel's product is multiplied by in a screen distance.
    pub fn sign(&self) -> f32 {
        if self.space.is_squared() { -2.0 } else { 1.0 }
    }

    /// The codes of the `chosen` rows, in that order.
    pub fn encode(&self, rows: &Features, chosen: &[u32], ctx: &Context) -> Result<Codes> {
        let (width, stride) = (self.center.len(), self.depth() + usize::from(self.is_in_bytes()));
        require_memory("indexing X for neighbour search", 4.0 * chosen.len() as f64 * (stride + 4) as f64)?;
        let (mut words, mut summaries) = (vec![0.0; chosen.len() * stride], bytemuck::zeroed_vec(chosen.len()));
        let chunk = (1_usize << 17).div_ceil(width + 16);
        let parts = chosen.chunks(chunk).zip(words.chunks_mut(chunk * stride).zip(summaries.chunks_mut(chunk)));
        let buffers = || (vec![0.0; width], vec![0.0; width]);
        ctx.for_each_with(parts, buffers, |(wide, narrow), (chosen, (words, summaries))| {
            for ((&row, code), summary) in chosen.iter().zip(words.chunks_exact_mut(stride)).zip(summaries) {
                *summary = vectorized(
                    #[inline(always)]
                    || self.encode_row(rows.row(row as usize), wide, narrow, code),
                );
            }
            Ok(())
        })?;
        Ok(Codes { words, stride, summaries })
    }

    /// Leaves `code` as it is, all zero, for a row that is too large.
    #[inline(always)]
    fn encode_row(&self, row: Row, wide: &mut [f64], narrow: &mut [f32], code: &mut [f32]) -> Summary {
        row.write_dense(wide);
        let is_zero = normalize(self.space.metric, wide);
        for ((out, value), center) in narrow.iter_mut().zip(&*wide).zip(&self.center) {
            *out = ((value - center) * self.space.scale) as f32;
        }
        let size = match self.space.is_squared() {
            true => sum(narrow, |value| value * value),
            false => sum(narrow, f64::abs),
        };
        let Some(summary) = self.space.summarize(size, narrow.len(), is_zero) else { return Summary::UNBOUNDED };
        let Product::ByteDot(bytes) = self.product else {
            code.copy_from_slice(narrow);
            // This kernel sums the Manhattan distance itself.
            return if self.space.is_squared() { summary } else { Summary { norm: 0.0, ..summary } };
        };
        let (step, size, residual) = quantize(narrow, bytes, code);
        self.space.summarize(size, narrow.len(), is_zero).map_or(Summary::UNBOUNDED, |of_bytes| Summary {
            step,
            radius: summary.radius + (residual * 1.0001) as f32,
            ..of_bytes
        })
    }
}

/// Rounds to multiples of a step, which it returns with the code's squared length and its distance from `values`.
/// `values` is left holding the residuals.
#[inline(always)]
fn quantize(values: &mut [f32], kind: Bytes, code: &mut [f32]) -> (f32, f64, f64) {
    // Adding this leaves the nearest integer in the low bits, which vectorises where a cast would not.
    const ROUNDER: f32 = 1.5 * (1 << 23) as f32;
    let largest = f32::from_bits(values.iter().fold(0, |largest, value| largest.max(value.abs().to_bits())));
    let step = largest.max(1e-15) / f32::from(kind.largest());
    let inverse = step.recip();
    let (words, offset) = code.split_at_mut(code.len() - 1);
    let bytes: &mut [i8] = bytemuck::cast_slice_mut(words);
    for (byte, value) in bytes.iter_mut().zip(values.iter_mut()) {
        let shifted = *value * inverse + ROUNDER;
        *byte = shifted.to_bits() as i8;
        *value -= (shifted - ROUNDER) * step;
    }
    offset[0] = kind.offset(bytes);
    let squares = bytes.iter().fold(0, |sum, &byte| sum + i32::from(byte) * i32::from(byte));
    (step, f64::from(squares) * f64::from(step).powi(2), sum(values, |value| value * value).sqrt())
}

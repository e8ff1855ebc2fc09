//! Rows in the form that kernel tiles are computed from.
//!
//! Every kernel becomes `f(u . v + o(u) + o(v))`, where `u` and `v` are the rows, shifted, scaled and rounded to
//! `f32`. For the RBF kernel `o(u) = -|u|^2 / 2` and `f` is a power of two. The RBF and linear kernels are shifted to
//! the columns' medians, which spends the 24 bits on the rows' spread instead of their distance from the origin.
//!
//! Of sparse rows, the columns that many rows use are stored densely for the tile kernel, at no more than 32 bytes
//! for each stored value. The others stay sparse, and are multiplied through an inverted index.

use std::f64::consts::LOG2_E;
use std::ops::Range;

use super::Kernel;
use crate::data::{Csr, Features, Real, Row, with_rows};
use crate::error::ensure;
use crate::simd::{PANEL, Panels, sum_pairs, vectorized};
use crate::{Context, Result, Stream, require_memory};

/// A column is dense if one row in this many uses it, which is where the two ways of multiplying cost the same.
const DENSE_FROM: usize = 8;
const MEDIAN_SAMPLE: usize = 31;
/// RBF rows are clamped to this, so that no product overflows. Pairs of such rows are recomputed in `f64`.
const CLAMP: f64 = 1e13;
/// The largest kernel value that leaves room in `f32` for the solver's sums.
const LARGEST: f64 = 1e36;
const UNUSED: u32 = u32::MAX;

/// How to encode rows so that they can be multiplied with those that this was made from.
#[derive(Debug)]
pub(super) struct Encoder {
    pub(super) kernel: Kernel<f64>,
    scale: f64,
    /// What is subtracted from each dense column.
    center: Vec<f64>,
    /// Where each column goes: below `center.len()` among the dense ones, then among the sparse ones. Empty if all
    /// are dense.
    places: Vec<u32>,
    n_sparse: usize,
    /// How many rows to pack into a block.
    pub(super) block_len: usize,
    /// The rough number of cycles that one kernel value takes.
    pub(super) cost: f64,
}

impl Encoder {
    pub(super) fn new(kernel: Kernel<f64>, x: &Features) -> Result<Self> {
        let gamma = kernel.coefficients().0;
        let scale = gamma.sqrt() * if matches!(kernel, Kernel::Rbf { .. }) { (2.0 * LOG2_E).sqrt() } else { 1.0 };
        let mut encoder = Self { kernel, scale, center: vec![], places: vec![], n_sparse: 0, block_len: 0, cost: 1.0 };
        let depth = with_rows!(x, _ => x.n_columns(), rows => encoder.split_columns(rows.indices(), rows.shape())?);
        encoder.block_len = encoder.block_len.max(Panels::block_len(depth));
        encoder.cost += depth as f64 / 32.0;
        encoder.center = vec![0.0; depth];
        if matches!(kernel, Kernel::Linear | Kernel::Rbf { .. }) && x.n_rows() > 0 {
            encoder.center = encoder.medians(x);
        }
        Ok(encoder)
    }

    /// Decides which columns of sparse rows are dense, and returns their number.
    fn split_columns(&mut self, indices: &[u32], (n_rows, width): (usize, usize)) -> Result<usize> {
        require_memory(format_args!("a table of {width} columns"), 4.0 * width as f64)?;
        let mut counts = vec![0_u32; width];
        indices.iter().for_each(|&column| counts[column as usize] += 1);
        let is_dense = |count: u32| count > 0 && count as usize * DENSE_FROM >= n_rows;
        let depth = counts.iter().filter(|&&count| is_dense(count)).count();
        let (mut n_dense, mut n_values) = (0, 0);
        for place in &mut counts {
            *place = match *place {
                0 => UNUSED,
                count if is_dense(count) => {
                    n_dense += 1;
                    n_dense - 1
                }
                count => {
                    self.cost += 2.0 * (f64::from(count) / n_rows as f64).powi(2);
                    (self.n_sparse, n_values) = (self.n_sparse + 1, n_values + count as usize);
                    (depth + self.n_sparse - 1) as u32
                }
            };
        }
        self.places = counts;
        // A row looks up each of its columns once in each block, and a block's index has an entry for every column.
        if let Some(to_fill_index) = (self.n_sparse * n_rows).checked_div(n_values) {
            self.block_len = (64 * n_values / n_rows).min(4096).max(to_fill_index).next_multiple_of(PANEL);
            self.cost += 20.0 * (n_values / n_rows) as f64 / self.block_len as f64;
        }
        Ok(depth)
    }

    fn medians(&self, x: &Features) -> Vec<f64> {
        let sample = Stream::new(0, 0).spread(x.n_rows(), MEDIAN_SAMPLE);
        let mut columns = vec![0.0; self.depth() * sample.len()];
        for (position, &row) in sample.iter().enumerate() {
            x.row(row).for_each(|column, value| {
                if self.place(column) < self.depth() {
                    columns[self.place(column) * sample.len() + position] = value;
                }
            });
        }
        let median = |column: &mut [f64]| *column.select_nth_unstable_by(sample.len() / 2, f64::total_cmp).1;
        columns.chunks_mut(sample.len()).map(median).collect()
    }

    #[inline(always)]
    fn place(&self, column: usize) -> usize {
        self.places.get(column).map_or(column, |&place| place as usize)
    }

    /// The number of dense columns.
    pub(super) fn depth(&self) -> usize {
        self.center.len()
    }

    /// `weights . centre`: what a linear function of the rows has over the same function of the encoded rows.
    pub(super) fn at_center(&self, row: Row) -> f64 {
        let mut sum = 0.0;
        row.for_each(|column, value| sum += self.center.get(self.place(column)).map_or(0.0, |center| center * value));
        sum
    }

    /// Encodes a range of rows, which must be finite.
    pub(super) fn encode(&self, x: &Features, rows: Range<usize>, ctx: &Context) -> Result<Encoded> {
        let (len, depth, chunk) = (rows.len(), self.depth(), super::rows_per_task(x));
        require_memory(format_args!("encoding {len} rows for the kernel"), 4.0 * len as f64 * depth as f64)?;
        // One spare value keeps the chunks below in step when there is no dense column.
        let mut dense = vec![0.0; len * depth.max(1)];
        let parts =
            ctx.map(dense.chunks_mut(chunk * depth.max(1)).zip(rows.clone().step_by(chunk)), |(out, first)| {
                let mut part = Part::default();
                for (row, out) in (first..).zip(out.chunks_mut(depth.max(1))) {
                    self.encode_row(x.row(row), &mut out[..depth], &mut part)?;
                }
                Ok(part)
            })?;
        let (mut indptr, mut all) = (vec![0], Part::default());
        for part in parts {
            indptr.extend(part.ends.iter().map(|end| end + all.values.len()));
            all.columns.extend(part.columns);
            all.values.extend(part.values);
            all.offsets.extend(part.offsets);
        }
        let sparse = Csr::from_valid(indptr, all.columns, all.values, self.n_sparse);
        Ok(Encoded { first: rows.start, depth, dense, sparse, offsets: all.offsets })
    }

    fn encode_row(&self, row: Row, dense: &mut [f32], part: &mut Part) -> Result<()> {
        let limit = if matches!(self.kernel, Kernel::Rbf { .. }) { CLAMP } else { f64::INFINITY };
        let round = |value: f64| (value * self.scale).clamp(-limit, limit) as f32;
        let mut norm = match row {
            Row::Dense32(values) if self.places.is_empty() => shift(values, &self.center, round, dense),
            Row::Dense64(values) if self.places.is_empty() => shift(values, &self.center, round, dense),
            _ => 0.0,
        };
        if !self.places.is_empty() || matches!(row, Row::Sparse32(_) | Row::Sparse64(_)) {
            dense.iter_mut().zip(&self.center).for_each(|(out, center)| *out = round(-center));
            row.for_each(|column, value| match self.place(column) {
                place if place < dense.len() => dense[place] = round(value - self.center[place]),
                place => {
                    norm += f64::from(round(value)).powi(2);
                    if place != UNUSED as usize && value != 0.0 {
                        part.columns.push((place - dense.len()) as u32);
                        part.values.push(round(value));
                    }
                }
            });
            norm += sum_pairs(dense, dense, |a, b| a * b);
        }
        let coef0 = self.kernel.coefficients().1;
        let largest = match self.kernel {
            Kernel::Polynomial { degree, .. } => (norm + coef0.abs()).powf(degree.max(1).into()),
            _ => norm + coef0.abs(),
        };
        let requirement = "small enough for kernel values below 1e36: scale it, or lower gamma or degree";
        ensure(largest < LARGEST, "X", requirement, format_args!("values up to {largest:.1e}"))?;
        part.offsets.push(if matches!(self.kernel, Kernel::Rbf { .. }) { -norm / 2.0 } else { coef0 / 2.0 } as f32);
        part.ends.push(part.values.len());
        Ok(())
    }
}

/// Writes the rounded differences, and returns their squared norm.
fn shift<T: Real>(values: &[T], center: &[f64], round: impl Fn(f64) -> f32, out: &mut [f32]) -> f64 {
    vectorized(
        #[inline(always)]
        || {
            for ((out, &value), center) in out.iter_mut().zip(values).zip(center) {
                *out = round(value.into() - center);
            }
            sum_pairs(out, out, |a, b| a * b)
        },
    )
}

#[derive(Default)]
struct Part {
    ends: Vec<usize>,
    columns: Vec<u32>,
    values: Vec<f32>,
    offsets: Vec<f32>,
}

/// Encoded rows, counted from the first of their range.
#[derive(Debug)]
pub(super) struct Encoded {
    pub(super) first: usize,
    depth: usize,
    dense: Vec<f32>,
    pub(super) sparse: Csr<'static, f32>,
    pub(super) offsets: Vec<f32>,
}

impl Encoded {
    #[inline(always)]
    pub(super) fn dense(&self, row: usize) -> &[f32] {
        &self.dense[row * self.depth..][..self.depth]
    }
}

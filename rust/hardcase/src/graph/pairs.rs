//! The distances between all pairs of rows, a block at a time.
//!
//! Euclidean distances come from `|a|² + |b|² - 2 a·b` in `f64`: by a matrix product of centred rows, or by an
//! inverted index of sparse ones. Where that sum cancels or leaves the range of `f64`, the pair is measured directly.

use std::ops::Range;

use ndarray::linalg::general_mat_mul;
use ndarray::{Array1, Array2, ArrayViewMut1, ArrayViewMut2, s};

use crate::data::{Csr, Features, widen, with_rows};
use crate::neighbors::{Index, Metric, Ruler, median};
use crate::simd::{sum_pairs, vectorized};
use crate::{Context, Result, Stream, require_memory};

/// A squared distance below this share of the two squared norms has lost more than four digits.
const CANCELLED: f64 = 1e-4;
/// Fewer queries than this do not pay for preparing the rows.
const FEW_QUERIES: usize = 8;

pub(super) struct Pairs<'a> {
    rows: &'a Features<'a>,
    queries: &'a Features<'a>,
    metric: Metric,
    products: Option<Products>,
    /// The squared norms of the rows, as the products see them.
    norms: Vec<f64>,
}

enum Products {
    Dense { center: Vec<f64>, centered: Array2<f64> },
    Sparse { postings: Csr<'static, f64> },
}

impl<'a> Pairs<'a> {
    pub fn new(index: &'a Index, queries: &'a Features<'a>, ctx: &Context) -> Result<Self> {
        let (rows, metric) = (index.rows(), index.params().metric);
        let mut pairs = Self { rows, queries, metric, products: None, norms: Vec::new() };
        if metric != Metric::Euclidean || queries.n_rows() < FEW_QUERIES {
            return Ok(pairs);
        }
        let (n_rows, width, stored) = (rows.n_rows(), rows.n_columns(), with_rows!(rows, rows => rows.values().len()));
        let bytes = if rows.is_sparse() { 24.0 * stored as f64 + 8.0 * width as f64 } else { 8.0 * stored as f64 };
        require_memory("a copy of X for all pairs", bytes)?;
        pairs.products = Some(with_rows!(
            rows,
            _ => {
                // Medians are values of the data, so whole numbers stay whole, and their distances exact.
                let sample = Stream::new(0, 0).spread(n_rows, 15);
                let column = |j| Vec::from_iter(sample.iter().map(|&row| rows.value(row, j)));
                let center = Vec::from_iter((0..width).map(|j| median(&mut column(j))));
                let centered = centered(rows, 0..n_rows, &center);
                pairs.norms = squared_norms(&centered);
                Products::Dense { center, centered }
            },
            sparse => {
                let values = sparse.values().iter().map(|&value| widen(value)).collect();
                let wide = Csr::from_valid(sparse.indptr().to_vec(), sparse.indices().to_vec(), values, width);
                pairs.norms = (0..n_rows).map(|row| wide.row(row).1.iter().map(|value| value * value).sum()).collect();
                Products::Sparse { postings: wide.try_transpose(ctx)? }
            },
        ));
        Ok(pairs)
    }

    /// How many queries to take at a time: enough for an efficient product, unless that would take long.
    pub fn block_len(&self) -> usize {
        let stored = with_rows!(self.rows, rows => rows.values().len()) + 16 * self.rows.n_rows();
        if self.products.is_some() { ((1 << 31) / stored).clamp(1, 64) } else { ((1 << 17) / stored).max(1) }
    }

    /// Writes the distances from some `queries` to as many of the first rows as `out` has columns.
    pub fn measure(&self, queries: Range<usize>, mut out: ArrayViewMut2<f64>) {
        let own_norms = self.multiply(queries.clone(), out.view_mut());
        let mut ruler = Ruler::new(self.rows, self.metric);
        for ((query, out), own_norm) in queries.zip(out.outer_iter_mut()).zip(own_norms) {
            let out = out.into_slice().unwrap_or_default();
            if self.products.is_none() {
                out.fill(f64::NAN);
            }
            vectorized(
                #[inline(always)]
                || {
                    for (value, norm) in out.iter_mut().zip(&self.norms) {
                        let (size, square) = (own_norm + norm, own_norm + norm - 2.0 * *value);
                        let is_sound = (square > CANCELLED * size) & (1e-280 < size) & (size < 1e280);
                        *value = if is_sound { square } else { f64::NAN }.sqrt();
                    }
                },
            );
            ruler.start_from(self.queries.row(query));
            for (run, first) in out.chunks_mut(32).zip((0..).step_by(32)) {
                if run.iter().fold(false, |any, value| any | value.is_nan()) {
                    let unknown = run.iter_mut().zip(first..).filter(|(value, _)| value.is_nan());
                    unknown.for_each(|(value, row)| *value = ruler.distance_to(row));
                }
            }
        }
    }

    /// Writes the products of the `queries` with the first rows, and returns the queries' squared norms.
    fn multiply(&self, queries: Range<usize>, mut out: ArrayViewMut2<f64>) -> Vec<f64> {
        match &self.products {
            None => vec![0.0; queries.len()],
            Some(Products::Dense { center, centered: rows }) => {
                let own = centered(self.queries, queries, center);
                general_mat_mul(1.0, &own, &rows.slice(s![..out.ncols(), ..]).t(), 0.0, &mut out);
                squared_norms(&own)
            }
            Some(Products::Sparse { postings }) => {
                let mut sums = Array1::zeros(self.rows.n_rows());
                let one = |(query, mut out): (usize, ArrayViewMut1<f64>)| {
                    let mut norm = 0.0;
                    sums.fill(0.0);
                    self.queries.row(query).for_each(|column, a| {
                        let (rows, values) = postings.row(column);
                        if a != 0.0 {
                            rows.iter().zip(values).for_each(|(&row, b)| sums[row as usize] += a * b);
                        }
                        norm += a * a;
                    });
                    let len = out.len();
                    out.assign(&sums.slice(s![..len]));
                    norm
                };
                queries.zip(out.outer_iter_mut()).map(one).collect()
            }
        }
    }
}

fn centered(x: &Features, rows: Range<usize>, center: &[f64]) -> Array2<f64> {
    let mut centered = Array2::zeros((rows.len(), center.len()));
    for (row, out) in rows.zip(centered.as_slice_mut().unwrap_or_default().chunks_exact_mut(center.len())) {
        x.row(row).write_dense(out);
        out.iter_mut().zip(center).for_each(|(value, center)| *value -= center);
    }
    centered
}

fn squared_norms(rows: &Array2<f64>) -> Vec<f64> {
    let rows = rows.as_slice().unwrap_or_default().chunks_exact(rows.ncols());
    rows.map(|row| sum_pairs(row, row, |a, b| a * b)).collect()
}

//! Distances in full precision. Every reported distance and every ranking comes from here.

use serde::{Deserialize, Serialize};

use crate::data::{Features, Real, Row};
use crate::simd::{prefetch_row, vectorized};

/// How far apart two rows are.
///
/// ```
/// use hardcase::neighbors::{IndexParams, Metric};
/// use hardcase::{Context, ndarray::array};
///
/// let (x, ctx) = (array![[0.0, 0.0], [3.0, 4.0]], Context::default());
/// let index = IndexParams { metric: Metric::Manhattan, ..Default::default() }.fit(&x, &ctx)?;
/// assert_eq!(index.graph(1, &ctx)?.distances[[0, 0]], 7.0);
/// # Ok::<(), hardcase::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Metric {
    /// The root of the summed squared differences.
    #[default]
    Euclidean,
    /// The summed absolute differences.
    Manhattan,
    /// One minus the cosine of the angle. A row of zeros is at distance 1 from every row.
    Cosine,
}

/// Up to this width, columns are summed one by one, as the k-d tree and sparse rows do, so all agree to the last bit.
pub(super) const NARROW: usize = 32;

/// A power of two that brings values into range, if their `sum_of_squares` overflowed or lost digits to underflow.
#[inline(always)]
pub(super) fn rescue_factor(sum_of_squares: f64) -> f64 {
    const TWO_TO_600: f64 = f64::from_bits((1023 + 600) << 52);
    match sum_of_squares {
        ..1e-280 => TWO_TO_600,
        1e280.. => 1.0 / TWO_TO_600,
        _ => 1.0,
    }
}

/// Measures from one query at a time to the fitted rows.
pub(crate) struct Ruler<'a> {
    rows: &'a Features<'a>,
    metric: Metric,
    /// The query, stored as the rows are: `columns` is unused if they are dense.
    values: Vec<f64>,
    columns: Vec<u32>,
    /// A sparse query under the cosine metric, by column, so that a dot product needs no merge.
    lookup: Vec<f64>,
    /// How many distances were computed.
    pub measured: usize,
}

impl<'a> Ruler<'a> {
    pub fn new(rows: &'a Features<'a>, metric: Metric) -> Self {
        let width = if rows.is_sparse() { 0 } else { rows.n_columns() };
        let lookup = vec![0.0; if metric == Metric::Cosine { rows.n_columns() - width } else { 0 }];
        Self { rows, metric, values: vec![0.0; width], columns: Vec::new(), lookup, measured: 0 }
    }

    pub fn start_from(&mut self, query: Row) {
        if !self.rows.is_sparse() {
            return query.write_dense(&mut self.values);
        }
        self.write_lookup(0.0);
        self.values.clear();
        self.columns.clear();
        query.for_each(|column, value| {
            if value != 0.0 {
                self.columns.push(column as u32);
                self.values.push(value);
            }
        });
        self.write_lookup(1.0);
    }

    fn write_lookup(&mut self, factor: f64) {
        if !self.lookup.is_empty() {
            self.columns.iter().zip(&self.values).for_each(|(&j, value)| self.lookup[j as usize] = factor * value);
        }
    }

    /// Starts to fetch a row that is about to be measured.
    pub fn expect(&self, row: u32) {
        prefetch_row(self.rows.row(row as usize));
    }

    pub fn distance_to(&mut self, row: u32) -> f64 {
        self.measured += 1;
        let (metric, query) = (self.metric, &self.values[..]);
        match self.rows.row(row as usize) {
            Row::Dense32(row) => dense_distance(metric, query, row),
            Row::Dense64(row) => dense_distance(metric, query, row),
            Row::Sparse32(row) => distance(metric, SparsePair((&self.columns, query), row, &self.lookup)),
            Row::Sparse64(row) => distance(metric, SparsePair((&self.columns, query), row, &self.lookup)),
        }
    }
}

fn dense_distance<T: Real>(metric: Metric, query: &[f64], row: &[T]) -> f64 {
    vectorized(
        #[inline(always)]
        || distance(metric, DensePair(query, row)),
    )
}

#[inline(always)]
fn distance(metric: Metric, pair: impl Pair) -> f64 {
    match metric {
        Metric::Manhattan => pair.sum(|a, b| (a - b).abs()),
        Metric::Euclidean => {
            let squares = pair.sum(|a, b| (a - b) * (a - b));
            match rescue_factor(squares) {
                1.0 => squares.sqrt(),
                factor => pair.sum(|a, b| ((a - b) * factor).powi(2)).sqrt() / factor,
            }
        }
        Metric::Cosine => {
            let [aa, bb, ab] = pair.products();
            // One root of the product, so that equal rows are at exactly 0.
            let cosine = if (1e-140..1e140).contains(&aa) && (1e-140..1e140).contains(&bb) {
                ab / (aa * bb).sqrt()
            } else {
                extreme_cosine(pair, rescue_factor(aa), rescue_factor(bb))
            };
            (1.0 - cosine).clamp(0.0, 2.0)
        }
    }
}

#[cold]
fn extreme_cosine(pair: impl Pair, f: f64, g: f64) -> f64 {
    let lengths = pair.sum(|a, _| (a * f).powi(2)).sqrt() * pair.sum(|_, b| (b * g).powi(2)).sqrt();
    if lengths == 0.0 { 0.0 } else { pair.sum(|a, b| (a * f) * (b * g)) / lengths }
}

/// Two rows, for summing a function of their values that is zero where both are.
trait Pair: Copy {
    fn sum(self, term: impl Fn(f64, f64) -> f64) -> f64;

    /// `a·a`, `b·b` and `a·b`.
    #[inline(always)]
    fn products(self) -> [f64; 3] {
        [self.sum(|a, _| a * a), self.sum(|_, b| b * b), self.sum(|a, b| a * b)]
    }
}

#[derive(Clone, Copy)]
struct DensePair<'a, T>(&'a [f64], &'a [T]);

impl<T: Real> Pair for DensePair<'_, T> {
    /// The order of the additions is fixed and none is fused, so every processor gets the same bits.
    #[inline(always)]
    fn sum(self, term: impl Fn(f64, f64) -> f64) -> f64 {
        let (mut a, mut b, mut total) = (self.0, self.1, 0.0);
        if a.len() > NARROW {
            let ((a_chunks, a_rest), (b_chunks, b_rest)) = (a.as_chunks::<16>(), b.as_chunks::<16>());
            let mut lanes = [0.0; 16];
            for (a, b) in a_chunks.iter().zip(b_chunks) {
                for lane in 0..16 {
                    lanes[lane] += term(a[lane], b[lane].into());
                }
            }
            (a, b, total) = (a_rest, b_rest, lanes.iter().sum());
        }
        for (&a, &b) in a.iter().zip(b) {
            total += term(a, b.into());
        }
        total
    }
}

#[derive(Clone, Copy)]
struct SparsePair<'a, T>((&'a [u32], &'a [f64]), (&'a [u32], &'a [T]), &'a [f64]);

impl<T: Real> Pair for SparsePair<'_, T> {
    #[inline(always)]
    fn sum(self, term: impl Fn(f64, f64) -> f64) -> f64 {
        let Self((a_columns, a), (b_columns, b), _) = self;
        let (mut i, mut j, mut total) = (0, 0, 0.0);
        while i < a.len() && j < b.len() {
            let (has_a, has_b) = (a_columns[i] <= b_columns[j], b_columns[j] <= a_columns[i]);
            // Multiplying by 0 or 1 keeps an unpredictable branch out of the loop.
            total += term(a[i] * f64::from(u8::from(has_a)), b[j].into() * f64::from(u8::from(has_b)));
            (i, j) = (i + usize::from(has_a), j + usize::from(has_b));
        }
        let total = a[i..].iter().fold(total, |total, &a| total + term(a, 0.0));
        b[j..].iter().fold(total, |total, &b| total + term(0.0, b.into()))
    }

    #[inline(always)]
    fn products(self) -> [f64; 3] {
        let Self((_, a), (b_columns, b), lookup) = self;
        let add =
            |[bb, ab]: [f64; 2], (&j, &b): (&u32, &T)| [bb + b.into() * b.into(), ab + lookup[j as usize] * b.into()];
        let [bb, ab] = b_columns.iter().zip(b).fold([0.0; 2], add);
        [a.iter().map(|a| a * a).sum(), bb, ab]
    }
}

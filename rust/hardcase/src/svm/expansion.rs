//! Fitted kernel machines, and their evaluation.

use std::sync::OnceLock;

use ndarray::Array2;
use serde::{Deserialize, Serialize};

use super::encode::{Encoded, Encoder};
use super::gram::{Gram, check_dense};
use super::outputs::{Finish, all_finite, evaluate_linear, map_rows};
use super::tiles::{Packed, Side};
use super::vectors::add_row;
use super::{Convergence, Kernel, n_stored, rows_per_task};
use crate::data::{Csr, Dense, Features, Row, with_rows};
use crate::persist::{packed, require};
use crate::simd::{Aligned, PANEL, STRIP, vectorized};
use crate::{Context, Result};

/// Fewer rows than this would leave most vector lanes idle, so the lanes run over the support vectors instead.
const FEW_ROWS: usize = 6;
/// Linear machines are collapsed into weights unless those would be more numerous than this and the stored values.
const MOST_WEIGHTS: usize = 1 << 25;

/// One fitted machine: its coefficients by training row, its bias, and how its fit ended.
pub(super) struct Machine {
    pub(super) terms: Vec<(usize, f64)>,
    pub(super) bias: f64,
    pub(super) convergence: Convergence,
}

/// Machines that share support vectors. Machine `m` gives `sum of dual_coef[i, m] K(vector i, x) + intercepts[m]`.
///
/// ```
/// use hardcase::{Context, ndarray::array, svm::{Kernel, SvcParams}};
///
/// let params = SvcParams { kernel: Kernel::Linear, ..SvcParams::default() };
/// let model = params.fit(&array![[-5.0], [0.0], [2.0]], &[0, 0, 1], None, &Context::default())?;
/// let line = model.expansion();
/// assert_eq!((line.kernel(), line.support(), line.vectors().unwrap().n_rows()), (Kernel::Linear, &[1, 2][..], 2));
/// let near = |found: f64, exact: f64| (found - exact).abs() < 1e-6;
/// assert!(near(line.dual_coef().values()[1], 0.5) && near(line.intercepts()[0], -1.0));
/// assert!(near(line.evaluate(&array![[4.0]], &Context::default())?[[0, 0]], 3.0));
/// # Ok::<(), hardcase::Error>(())
/// ```
#[derive(Debug, Serialize, Deserialize)]
pub struct Expansion {
    kernel: Kernel<f64>,
    n_columns: usize,
    #[serde(with = "packed")]
    support: Vec<u32>,
    vectors: Option<Features<'static>>,
    /// Without vectors: whether rows hold kernel values with the support vectors alone, not with all training rows.
    support_only: bool,
    dual_coef: Csr<'static, f64>,
    #[serde(with = "packed")]
    intercepts: Vec<f64>,
    weights: Option<Dense<'static, f64>>,
    convergence: Vec<Convergence>,
    #[serde(skip)]
    encoded: OnceLock<(Encoder, Encoded)>,
    #[serde(skip)]
    packed: OnceLock<Vec<Packed>>,
}

impl Expansion {
    /// Gathers machines that were fitted on `x`, or on `n_rows` rows known only by their kernel. Support vectors are
    /// ordered by `group`, and then by row.
    pub(super) fn new(
        gram: &Gram,
        x: Option<(&Features, Kernel<f64>)>,
        n_rows: usize,
        machines: &[Machine],
        group: impl Fn(usize) -> u32,
    ) -> Self {
        let mut counts = vec![0; n_rows];
        machines.iter().flat_map(|machine| &machine.terms).for_each(|&(row, _)| counts[row] += 1);
        let mut support: Vec<usize> = (0..n_rows).filter(|&row| counts[row] > 0).collect();
        support.sort_by_key(|&row| group(row));
        let mut place = counts;
        support.iter().enumerate().for_each(|(position, &row)| place[row] = position as u32);
        let (mut indptr, mut positions, mut values) = (vec![0], Vec::new(), Vec::new());
        for machine in machines {
            positions.extend(machine.terms.iter().map(|&(row, _)| place[row]));
            values.extend(machine.terms.iter().map(|&(_, value)| value));
            indptr.push(values.len());
        }
        let support_only = x.is_none();
        let x = x.filter(|(_, kernel)| *kernel != Kernel::Precomputed);
        let mut expansion = Self {
            kernel: x.map_or(Kernel::Precomputed, |(_, kernel)| kernel),
            n_columns: x.map_or(if support_only { support.len() } else { n_rows }, |(x, _)| x.n_columns()),
            support_only,
            support: support.iter().map(|&row| row as u32).collect(),
            vectors: x.map(|(x, _)| x.select(&support)),
            // Transposing puts each row's entries in order.
            dual_coef: Csr::from_valid(indptr, positions, values, support.len()).transpose(),
            intercepts: machines.iter().map(|machine| machine.bias).collect(),
            weights: None,
            convergence: machines.iter().map(|machine| machine.convergence).collect(),
            encoded: OnceLock::new(),
            packed: OnceLock::new(),
        };
        if let Some((linear, (x, _))) = gram.linear().zip(x) {
            let collapses = machines.len() * x.n_columns() <= MOST_WEIGHTS.max(n_stored(x));
            let mut all = Vec::new();
            for (machine, intercept) in machines.iter().zip(&mut expansion.intercepts) {
                let mut weights = vec![0.0; x.n_columns()];
                machine.terms.iter().for_each(|&(row, value)| add_row(&mut weights, value, x.row(row)));
                *intercept -= linear.at_center(&weights);
                all.extend_from_slice(if collapses { &weights } else { &[] });
            }
            expansion.weights = Dense::new(all, machines.len(), x.n_columns()).ok();
        }
        expansion
    }

    /// The kernel, with the `gamma` that was used.
    pub fn kernel(&self) -> Kernel<f64> {
        self.kernel
    }

    /// The position of each support vector among the training rows.
    pub fn support(&self) -> &[u32] {
        &self.support
    }

    /// The support vectors, unless the kernel is precomputed.
    pub fn vectors(&self) -> Option<&Features<'static>> {
        self.vectors.as_ref()
    }

    /// The coefficients, with a row for each support vector and a column for each machine.
    pub fn dual_coef(&self) -> &Csr<'static, f64> {
        &self.dual_coef
    }

    /// The constant term of each machine.
    pub fn intercepts(&self) -> &[f64] {
        &self.intercepts
    }

    /// How the fit of each machine ended.
    pub fn convergence(&self) -> &[Convergence] {
        &self.convergence
    }

    /// The output of every machine, with a row for each row of `x`.
    pub fn evaluate<'x>(&self, x: impl Into<Features<'x>>, ctx: &Context) -> Result<Array2<f64>> {
        self.reduce(&x.into(), self.intercepts.len(), ctx, &|outputs, out| out.copy_from_slice(outputs))
    }

    pub(super) fn n_columns(&self) -> usize {
        self.n_columns
    }

    /// Calls `finish` with the machines' outputs for each row, to write the `width` values that are kept of them.
    pub(super) fn reduce(&self, x: &Features, width: usize, ctx: &Context, finish: &Finish) -> Result<Array2<f64>> {
        if let Some(weights) = &self.weights {
            return evaluate_linear(weights, &self.intercepts, x, width, ctx, finish);
        }
        x.check_finite(ctx)?;
        let Some(vectors) = &self.vectors else {
            check_dense(x)?;
            return map_rows(x, self.n_columns, rows_per_task(x), width, ctx, |rows, out| {
                for (row, out) in rows.zip(out.chunks_mut(width)) {
                    let column = |vector: usize| if self.support_only { vector } else { self.support[vector] as usize };
                    let values = (0..self.support.len()).map(|vector| x.value(row, column(vector)));
                    finish(&self.combine(values), out);
                }
                Ok(())
            });
        };
        let (encoder, encoded) = self.encode_vectors(vectors, ctx)?;
        let support = Side { original: vectors, encoded };
        // Blocks are cut down to give every thread some, but not below the work that pays for a hand-over.
        let worthwhile = (4e5 / (encoder.cost * self.support.len().max(1) as f64)) as usize;
        let even = if x.n_rows() <= worthwhile.max(PANEL) { x.n_rows() } else { x.n_rows() / (2 * ctx.threads()) };
        let in_cache = (1 << 17) / self.intercepts.len();
        let chunk = even.max(worthwhile).min(in_cache).clamp(1, encoder.block_len).next_multiple_of(PANEL);
        map_rows(x, self.n_columns, chunk, width, ctx, |rows, out| {
            let queries = Side { original: x, encoded: &encoder.encode(x, rows.clone(), ctx)? };
            if x.n_rows() < FEW_ROWS {
                for (row, out) in out.chunks_mut(width).enumerate() {
                    finish(&self.evaluate_one(encoder, support, queries, row), out);
                }
                return Ok(());
            }
            let sums = self.evaluate_block(encoder, support, queries, ctx)?;
            let mut outputs = self.intercepts.clone();
            for (row, out) in out.chunks_mut(width).enumerate() {
                outputs.iter_mut().zip(sums.chunks(rows.len())).for_each(|(output, sums)| *output = sums[row]);
                finish(&outputs, out);
            }
            Ok(())
        })
    }

    fn encode_vectors(&self, vectors: &Features, ctx: &Context) -> Result<&(Encoder, Encoded)> {
        if let Some(done) = self.encoded.get() {
            return Ok(done);
        }
        let encoder = Encoder::new(self.kernel.uncentered(), vectors)?;
        let encoded = encoder.encode(vectors, 0..vectors.n_rows(), ctx)?;
        Ok(self.encoded.get_or_init(|| (encoder, encoded)))
    }

    /// The outputs for one row, given its kernel value with each support vector.
    fn combine(&self, values: impl Iterator<Item = f64>) -> Vec<f64> {
        if let [intercept] = self.intercepts[..]
            && self.dual_coef.values().len() == self.support.len()
        {
            return vec![
                values.zip(self.dual_coef.values()).fold(intercept, |sum, (value, scale)| sum + scale * value),
            ];
        }
        let mut outputs = self.intercepts.clone();
        values.enumerate().for_each(|(vector, value)| {
            let (machines, scales) = self.dual_coef.row(vector);
            machines.iter().zip(scales).for_each(|(&machine, scale)| outputs[machine as usize] += scale * value);
        });
        outputs
    }

    /// The same sums in the same order as [`Self::evaluate_block`], so that a row's batch does not matter.
    fn evaluate_one(&self, encoder: &Encoder, support: Side, queries: Side, row: usize) -> Vec<f64> {
        let blocks = self.packed.get_or_init(|| {
            let all = Vec::from_iter(0..self.support.len());
            all.chunks(encoder.block_len).map(|rows| Packed::new(encoder, support.encoded, rows)).collect()
        });
        let mut values = Aligned::zeros(self.support.len().next_multiple_of(PANEL));
        for (block, out) in blocks.iter().zip(values.chunks_mut(encoder.block_len)) {
            block.fill(support.original, queries, &[row], out);
        }
        self.combine(values[..self.support.len()].iter().map(|&value| value.into()))
    }

    /// The outputs for all the queries, machine by machine.
    fn evaluate_block(&self, encoder: &Encoder, support: Side, queries: Side, ctx: &Context) -> Result<Vec<f64>> {
        let len = queries.encoded.offsets.len();
        let block = Packed::new(encoder, queries.encoded, &Vec::from_iter(0..len));
        let mut sums: Vec<f64> = self.intercepts.iter().flat_map(|&bias| std::iter::repeat_n(bias, len)).collect();
        let mut tile = Aligned::zeros(STRIP * block.stride());
        for first in (0..self.support.len()).step_by(STRIP) {
            if first % (64 * STRIP) == 0 {
                ctx.check()?;
            }
            let strip: [usize; STRIP] = std::array::from_fn(|vector| first + vector);
            let strip = &strip[..STRIP.min(self.support.len() - first)];
            block.fill(queries.original, support, strip, &mut tile);
            vectorized(
                #[inline(always)]
                || {
                    for (&vector, values) in strip.iter().zip(tile.chunks(block.stride())) {
                        let (machines, scales) = self.dual_coef.row(vector);
                        for (&machine, &scale) in machines.iter().zip(scales) {
                            add_row(&mut sums[machine as usize * len..][..len], scale, Row::Dense32(values));
                        }
                    }
                },
            );
        }
        Ok(sums)
    }

    /// Checks what a file held against the number of machines that its model needs.
    pub(super) fn check(&self, n_machines: usize) -> Result<()> {
        let len = self.support.len();
        require(self.kernel.check().is_ok(), "the kernel's parameters are out of range")?;
        let counts = [self.intercepts.len(), self.convergence.len(), self.dual_coef.shape().1];
        require(counts == [n_machines; 3] && self.dual_coef.shape().0 == len, "the machines do not add up")?;
        require(all_finite(&self.intercepts) && all_finite(self.dual_coef.values()), "a coefficient is not finite")?;
        if let Some(weights) = &self.weights {
            let fits = weights.shape() == (n_machines, self.n_columns) && all_finite(weights.values());
            require(fits && self.kernel == Kernel::Linear, "the weights do not fit the machines")?;
        }
        let fits = match &self.vectors {
            None if self.support_only => len == self.n_columns,
            None => self.support.iter().all(|&column| (column as usize) < self.n_columns),
            Some(vectors) => with_rows!(vectors, v => v.shape() == (len, self.n_columns) && all_finite(v.values())),
        };
        let is_needed = self.kernel != Kernel::Precomputed;
        require(fits && self.vectors.is_some() == is_needed, "the support vectors do not fit the machines")
    }
}

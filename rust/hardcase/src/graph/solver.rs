//! The linear solver behind every propagation method.
//!
//! For each free node `i` it solves `anchor_i u_i + Σ_j w_ij (u_i - u_j) = source_i`, with the other nodes held at
//! given values. The solution and its residual are kept in `f64`, and [`multigrid`](super::multigrid) finds each
//! correction in `f32`, which halves the memory that a pass over the edges reads. The last residual is always
//! recomputed, so the reported error does not rest on `f32`.

use std::ops::Range;

use ndarray::Array2;

use super::dense::Turned;
use super::hierarchy::{Equations, LOOKAHEAD, Level};
use super::multigrid::{Iteration, Run};
use super::{Graph, lanes, row_by_row};
use crate::error::ensure;
use crate::simd::{largest, prefetch, vectorized};
use crate::{Context, Result, require_memory};

const MOST_COLUMNS: usize = 16;
/// How far one correction in `f32` is taken.
const SINGLE_TOL: f64 = 2e-5;
/// Rounding the solution itself leaves about this much.
const LEAST_TOL: f64 = 1e-14;
/// How far a solve goes beyond its tolerance for the sake of small values.
const FINEST_TOL: f64 = 4.0 * LEAST_TOL;
/// A value this many times the weighted mean magnitude, as at a source of tiny degree, does not set the scale.
const SPIKE: f64 = 1e4;

/// When the solver stops. See [`PropagationParams`](super::PropagationParams) for an example.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stopping {
    /// The largest estimated error of any score, over the largest score. The default is `1e-8`.
    pub tol: f64,
    /// The most iterations of one solve. The default is 1000.
    pub max_iter: usize,
}

impl Default for Stopping {
    fn default() -> Self {
        Self { tol: 1e-8, max_iter: 1000 }
    }
}

impl Stopping {
    pub(super) fn check(self) -> Result<()> {
        ensure((0.0..f64::INFINITY).contains(&self.tol), "tol", "finite and not negative", self.tol)?;
        ensure(self.max_iter > 0, "max_iter", "at least 1", 0)
    }
}

/// How the solver ended. Where it ran more than once, these are the worst figures.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Convergence {
    /// Iterations taken.
    pub n_iter: usize,
    /// The figure that is held to [`Stopping::tol`].
    pub error: f64,
    /// False if [`Stopping::max_iter`] cut it short.
    pub converged: bool,
}

impl Convergence {
    pub(super) const EXACT: Self = Self { n_iter: 0, error: 0.0, converged: true };

    pub(super) fn and(self, other: Self) -> Self {
        let (n_iter, error) = (self.n_iter.max(other.n_iter), self.error.max(other.error));
        Self { n_iter, error, converged: self.converged && other.converged }
    }
}

pub(super) fn check_columns(argument: &'static str, columns: &Array2<f64>, n_nodes: usize) -> Result<()> {
    ensure(
        columns.nrows() == n_nodes,
        argument,
        format_args!("one row for each of the {n_nodes} nodes"),
        columns.nrows(),
    )?;
    ensure(columns.iter().all(|value| value.is_finite()), argument, "finite", "NaN or infinity")
}

/// The equations of one choice of free nodes. Each must be anchored, or lead to one that is or to a fixed node.
pub(super) struct System<'a> {
    graph: Graph<'a>,
    is_free: Vec<bool>,
    anchors: Vec<f64>,
    diagonal: Vec<f64>,
    levels: Vec<Level>,
    /// The node at each position of the finest level.
    nodes: Vec<u32>,
}

impl<'a> System<'a> {
    pub fn new(graph: Graph<'a>, is_free: Vec<bool>, anchor: impl Fn(usize) -> f64, ctx: &Context) -> Result<Self> {
        let bytes_each = if graph.is_dense() { 12.0 } else { 28.0 };
        require_memory("solving on the graph", bytes_each * graph.weights().len() as f64)?;
        let anchors: Vec<f64> = (0..graph.n_nodes()).map(anchor).collect();
        let equations = Equations::new(graph.view(), &is_free, anchors.clone(), ctx)?;
        let (diagonal, (levels, nodes)) = (equations.diagonal.clone(), equations.into_levels(ctx)?);
        Ok(Self { graph, is_free, anchors, diagonal, levels, nodes })
    }

    /// On entry, `values` holds the sources of the free nodes and the values of the others. The solution replaces
    /// the sources.
    pub fn solve(&self, values: &mut Array2<f64>, stopping: Stopping, ctx: &Context) -> Result<Convergence> {
        self.solve_finely(values, stopping, 0.0, ctx).map(|(convergence, _)| convergence)
    }

    /// [`Self::solve`] for a solution whose small values matter too. It also returns a *scale*, such that every error
    /// is within `tol` of it, and works on until nearly all nodes have `share` of that scale, if rounding allows.
    pub fn solve_finely(
        &self,
        values: &mut Array2<f64>,
        stopping: Stopping,
        share: f64,
        ctx: &Context,
    ) -> Result<(Convergence, f64)> {
        let n_columns = values.ncols();
        if !values.is_standard_layout() {
            *values = values.as_standard_layout().into_owned();
        }
        let width = n_columns.next_power_of_two().clamp(4, MOST_COLUMNS);
        require_memory("solving on the graph", 32.0 * (self.is_free.len() * width) as f64)?;
        ctx.begin("propagation", 0);
        (0..n_columns).step_by(MOST_COLUMNS).try_fold((Convergence::EXACT, 0.0), |so_far, first| {
            let columns = first..n_columns.min(first + MOST_COLUMNS);
            let solve = match columns.len() {
                ..=4 => Self::solve_columns::<4>,
                5..=8 => Self::solve_columns::<8>,
                _ => Self::solve_columns::<MOST_COLUMNS>,
            };
            let (convergence, scale) = solve(self, values, columns, stopping, share, ctx)?;
            Ok((so_far.0.and(convergence), scale.max(so_far.1)))
        })
    }

    fn solve_columns<const W: usize>(
        &self,
        values: &mut Array2<f64>,
        columns: Range<usize>,
        stopping: Stopping,
        share: f64,
        ctx: &Context,
    ) -> Result<(Convergence, f64)> {
        let (width, table) = (values.ncols(), values.as_slice_mut().unwrap_or_default());
        let mut estimate = Estimate { rows: vec![[0.0; W]; self.is_free.len()], size: 0.0 };
        for ((row, given), _) in
            estimate.rows.iter_mut().zip(table.chunks_exact(width)).zip(&self.is_free).filter(|(_, is_free)| !**is_free)
        {
            row[..columns.len()].copy_from_slice(&given[columns.clone()]);
        }
        let mut iteration = Iteration::<W>::new(&self.levels);
        let (tol, mut n_iter, mut scale) = (stopping.tol.max(LEAST_TOL * iteration.gain), 0, 0.0);
        let error = loop {
            let unit =
                self.write_residual(&estimate, |node| &table[node * width..][columns.clone()], &mut iteration, ctx)?;
            if unit == 0.0 {
                break 0.0;
            }
            let is_done = |run: &Run, correction: f64| {
                // Later iterations aim lower, so that the check which follows them passes.
                let wanted = tol * scale / unit * if run.n_iter == 0 { 1.0 } else { 0.7 };
                run.error <= wanted.max(SINGLE_TOL * correction)
                    || run.error.is_infinite()
                    || n_iter + run.n_iter >= stopping.max_iter
            };
            let run = iteration.run(is_done, ctx)?;
            n_iter += run.n_iter;
            if run.error.is_infinite() || run.n_iter == 0 {
                break run.error * unit / estimate.size;
            }
            self.correct(&mut estimate, iteration.solution(), unit);
            // `min` passes over the NaN of 0 / 0.
            scale = estimate
                .size
                .min(self.small_size(&estimate) / share)
                .max(estimate.size * (FINEST_TOL * iteration.gain / tol).min(1.0));
        };
        for ((row, out), _) in
            estimate.rows.iter().zip(table.chunks_exact_mut(width)).zip(&self.is_free).filter(|(_, is_free)| **is_free)
        {
            out[columns.clone()].copy_from_slice(&row[..columns.len()]);
        }
        let scale = scale.max(estimate.size * (error / tol).min(1.0));
        Ok((Convergence { n_iter, error, converged: error <= tol }, scale))
    }

    /// The magnitude that all but a few of the free nodes reach, judged by a sample.
    fn small_size<const W: usize>(&self, estimate: &Estimate<W>) -> f64 {
        let sample = self.nodes.iter().step_by(self.nodes.len().div_ceil(256));
        let mut sizes: Vec<f64> = sample.map(|&node| estimate.rows[node as usize].iter().sum::<f64>().abs()).collect();
        let rank = sizes.len() / 64;
        *sizes.select_nth_unstable_by(rank, f64::total_cmp).1
    }

    /// Hands the iteration each free node's residual over its diagonal, in units of the largest, which it returns.
    fn write_residual<'s, const W: usize>(
        &self,
        estimate: &Estimate<W>,
        sources: impl Fn(usize) -> &'s [f64] + Sync,
        iteration: &mut Iteration<W>,
        ctx: &Context,
    ) -> Result<f64> {
        let chunk = self.graph.nodes_per_task().next_power_of_two();
        let turned = self.graph.is_dense().then(|| Turned::new(&estimate.rows));
        // Each block is first kept in units of its own largest, so that the whole is never held in f64.
        let blocks = ctx.map(self.is_free.chunks(chunk).enumerate(), |(part, is_free)| {
            let mut rows = vec![[0.0; W]; is_free.len()];
            Ok(vectorized(
                #[inline(always)]
                || {
                    for (node, row) in (part * chunk..).zip(&mut rows) {
                        if self.is_free[node] {
                            row[..sources(node).len()].copy_from_slice(sources(node));
                            *row = self.residual(node, row, estimate, turned.as_ref());
                        }
                    }
                    let unit = largest(rows.as_flattened().iter().copied());
                    let (inverse, mut narrow) = (unit.max(f64::MIN_POSITIVE).recip(), vec![[0.0; W]; rows.len()]);
                    for (out, value) in narrow.as_flattened_mut().iter_mut().zip(rows.as_flattened()) {
                        *out = (value * inverse) as f32;
                    }
                    (narrow, unit)
                },
            ))
        })?;
        let unit = blocks.iter().fold(0.0, |unit, block| block.1.max(unit));
        for (out, &node) in iteration.sources().iter_mut().zip(&self.nodes) {
            let (rows, own_unit) = &blocks[node as usize >> chunk.ilog2()];
            let (row, factor) = (&rows[node as usize & (chunk - 1)], (own_unit / unit) as f32);
            *out = lanes(|c| row[c] * factor);
        }
        Ok(if unit < f64::MIN_POSITIVE { 0.0 } else { unit })
    }

    #[inline(always)]
    fn residual<const W: usize>(
        &self,
        node: usize,
        source: &[f64; W],
        estimate: &Estimate<W>,
        turned: Option<&Turned<f64, W>>,
    ) -> [f64; W] {
        let own = estimate.rows[node];
        let mut sum = lanes::<_, W>(|c| source[c] - self.anchors[node] * own[c]);
        // At the start, only fixed nodes have values.
        let has_values = estimate.size > 0.0 || self.nodes.len() < self.is_free.len();
        if let Some(turned) = turned.filter(|_| has_values) {
            let excess = turned.differences(self.graph.row(node).1, own);
            sum = lanes(|c| sum[c] - excess[c]);
        } else if let Some(weights) = self.graph.as_sparse().filter(|_| has_values) {
            for ((j, weight), later) in self.graph.edges(node).zip(weights.indptr()[node] + LOOKAHEAD..) {
                if estimate.size > 0.0 || !self.is_free[j] {
                    let later = weights.indices().get(later).map_or(0, |&later| later as usize * W);
                    (0..W).step_by(8).for_each(|lane| prefetch(estimate.rows.as_flattened(), later + lane));
                    let other = &estimate.rows[j];
                    sum = lanes(|c| sum[c] + weight * (other[c] - own[c]));
                }
            }
        }
        let inverse = self.diagonal[node].recip();
        // The rounding of a spike would otherwise hide the residuals of all other nodes.
        let is_rounding = |step: f64, own: f64| (own.abs() > estimate.size) & (step.abs() <= LEAST_TOL * own.abs());
        lanes(|c| if is_rounding(sum[c] * inverse, own[c]) { 0.0 } else { sum[c] * inverse })
    }

    fn correct<const W: usize>(&self, estimate: &mut Estimate<W>, correction: &[[f32; W]], unit: f64) {
        let (mut most, mut sums, diagonal) = ([0.0; W], [0.0; W], &self.levels[0].diagonal);
        vectorized(
            #[inline(always)]
            || {
                for ((&node, correction), weight) in self.nodes.iter().zip(correction).zip(diagonal) {
                    let row = &mut estimate.rows[node as usize];
                    *row = lanes(|c| row[c] + unit * f64::from(correction[c]));
                    most = lanes(|c| if row[c].abs() > most[c] { row[c].abs() } else { most[c] });
                    sums = lanes(|c| sums[c] + weight * row[c].abs());
                    row_by_row();
                }
            },
        );
        let typical = largest(sums) / diagonal.iter().sum::<f64>();
        estimate.size = largest(most).min(SPIKE * typical).max(f64::MIN_POSITIVE);
    }
}

/// The values of the fixed nodes, and the solution so far at the free ones.
struct Estimate<const W: usize> {
    rows: Vec<[f64; W]>,
    /// The largest magnitude at the free nodes, spikes aside. It is zero until the first correction.
    size: f64,
}

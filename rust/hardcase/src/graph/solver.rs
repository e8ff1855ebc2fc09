//! The linear solver behind every propagation method.
//!
//! For each free node `i` it solves `anchor_i u_i + coupling Σ_j w_ij (u_i - u_j) = source_i`, with the other nodes
//! held at given values. The method is conjugate gradients on up to twelve classes in one pass over the edges. With
//! few labels the system is nearly singular, so the preconditioner is a multigrid V-cycle with Jacobi smoothing,
//! whose coarse levels carry a label across the graph in one step. Sums run in fixed blocks, on any number of threads.

use std::ops::Range;

use ndarray::Array2;

use super::Graph;
use super::hierarchy::{Equations, Level};
use super::weights::build_rows;
use crate::error::ensure;
use crate::simd::vectorized;
use crate::{Context, Result, require_memory};

/// Jacobi's eigenvalues reach 2, so any damping below 1 keeps the cycle positive definite.
const DAMPING: f64 = 0.9;
/// A correction that is constant on aggregates overstates its energy, and so falls short.
const OVERCORRECTION: f64 = 1.5;
const MOST_COLUMNS: usize = 12;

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
pub(super) struct System {
    levels: Vec<Level>,
    /// The node at each place of the finest level.
    nodes: Vec<usize>,
    /// For each edge from a free node to a fixed one: the two, and its share in the equation.
    boundary: Vec<(usize, usize, f64)>,
}

impl System {
    pub fn new(
        graph: &Graph,
        is_free: &[bool],
        coupling: f64,
        anchor: impl Fn(usize) -> f64,
        ctx: &Context,
    ) -> Result<Self> {
        let free: Vec<usize> = (0..graph.n_nodes()).filter(|&node| is_free[node]).collect();
        let mut places = vec![u32::MAX; graph.n_nodes()];
        free.iter().zip(0..).for_each(|(&node, place)| places[node] = place);
        let stored: usize = free.iter().map(|&node| graph.0.row(node).0.len()).sum();
        require_memory("solving on the graph", 36.0 * stored as f64)?;
        let weights = build_rows(free.len(), free.len(), stored, ctx, |place, row| {
            let edges = graph.edges(free[place]).map(|(j, weight)| (places[j], coupling * weight));
            row.extend(edges.filter(|&(place, _)| place != u32::MAX));
        })?;
        let (mut anchors, mut boundary): (Vec<f64>, _) = (free.iter().map(|&node| anchor(node)).collect(), Vec::new());
        for (place, &node) in free.iter().enumerate() {
            if weights.row(place).0.len() < graph.0.row(node).0.len() {
                for (fixed, weight) in graph.edges(node).filter(|&(j, _)| !is_free[j]) {
                    anchors[place] += coupling * weight;
                    boundary.push((node, fixed, coupling * weight));
                }
            }
        }
        let (levels, order) = Equations { weights, anchors }.into_levels(ctx)?;
        Ok(Self { levels, nodes: order.iter().map(|&place| free[place as usize]).collect(), boundary })
    }

    /// On entry, `values` holds the sources of the free nodes and the values of the others. The solution replaces
    /// the sources.
    pub fn solve(&self, values: &mut Array2<f64>, stopping: Stopping, ctx: &Context) -> Result<Convergence> {
        let n_columns = values.ncols();
        require_memory("solving on the graph", 56.0 * (self.nodes.len() * n_columns.min(MOST_COLUMNS)) as f64)?;
        for &(free, fixed, weight) in &self.boundary {
            (0..n_columns).for_each(|column| values[[free, column]] += weight * values[[fixed, column]]);
        }
        // Solving in units of the largest first step keeps inner products in range.
        let steps = self.nodes.iter().zip(&self.levels[0].diagonal);
        let unit = largest(steps.map(|(&node, diagonal)| largest(values.row(node).iter().copied()) / diagonal));
        if unit == 0.0 {
            return Ok(Convergence::EXACT);
        }
        ctx.begin("propagation", 0);
        (0..n_columns).step_by(MOST_COLUMNS).try_fold(Convergence::EXACT, |so_far, first| {
            let columns = first..n_columns.min(first + MOST_COLUMNS);
            let solve = match columns.len() {
                ..=2 => Self::solve_columns::<2>,
                3..=4 => Self::solve_columns::<4>,
                5..=8 => Self::solve_columns::<8>,
                _ => Self::solve_columns::<MOST_COLUMNS>,
            };
            Ok(so_far.and(solve(self, values, columns, unit, stopping, ctx)?))
        })
    }

    fn solve_columns<const W: usize>(
        &self,
        values: &mut Array2<f64>,
        columns: Range<usize>,
        unit: f64,
        stopping: Stopping,
        ctx: &Context,
    ) -> Result<Convergence> {
        let (level, chunk) = (&self.levels[0], self.levels[0].chunk());
        let mut storage = [(); 5].map(|()| Vectors::<W>::new(self.nodes.len()));
        let [x, r, z, p, q] = storage.each_mut().map(Vectors::rows);
        let mut coarse: Vec<_> =
            self.levels[1..].iter().map(|level| [(); 3].map(|()| Vectors::new(level.len()))).collect();
        for (r, &node) in r.iter_mut().zip(&self.nodes) {
            columns.clone().zip(r).for_each(|(column, r)| *r = values[[node, column]] / unit);
        }
        let (mut n_iter, mut size, mut previous) = (0, 1.0, [0.0; W]);
        let error = loop {
            let Measures { products: rz, largest: step } = cycle(&self.levels, r, z, q, &mut coarse, ctx)?;
            if step <= stopping.tol.max(4.0 * f64::EPSILON) * size || n_iter == stopping.max_iter {
                break step / size;
            }
            let beta = ratios(rz, previous);
            sweep(
                ctx,
                p.chunks_mut(chunk).zip(z.chunks(chunk)),
                #[inline(always)]
                |(p, z), _: &mut Measures<W>| {
                    for (p, z) in p.iter_mut().zip(z) {
                        *p = lanes(|c| z[c] + beta[c] * p[c]);
                    }
                },
            )?;
            let pq = sweep(
                ctx,
                q.chunks_mut(chunk).enumerate(),
                #[inline(always)]
                |(part, q), measures| {
                    for (i, q) in (part * chunk..).zip(q) {
                        *q = level.apply(i, p);
                        measures.add(q, &p[i]);
                    }
                },
            )?;
            let alpha = ratios(rz, pq.products);
            let parts = x.chunks_mut(chunk).zip(r.chunks_mut(chunk)).zip(p.chunks(chunk).zip(q.chunks(chunk)));
            let moved = sweep(
                ctx,
                parts,
                #[inline(always)]
                |((x, r), (p, q)), measures| {
                    for ((x, r), (p, q)) in x.iter_mut().zip(r).zip(p.iter().zip(q)) {
                        (*x, *r) = (lanes(|c| x[c] + alpha[c] * p[c]), lanes(|c| r[c] - alpha[c] * q[c]));
                        measures.add(r, x);
                    }
                },
            )?;
            (n_iter, size, previous) = (n_iter + 1, moved.largest.max(1.0), rz);
            ctx.advance(1);
        };
        // A tolerance that is met at once still takes the preconditioner's step.
        for (solution, &node) in if n_iter == 0 { z } else { x }.iter().zip(&self.nodes) {
            columns.clone().zip(solution).for_each(|(column, value)| values[[node, column]] = value * unit);
        }
        Ok(Convergence { n_iter, error, converged: error <= stopping.tol.max(4.0 * f64::EPSILON) })
    }
}

/// Sets `z` to an approximation of the solution for sources `r`, and measures `r` against it.
fn cycle<const W: usize>(
    levels: &[Level],
    r: &[[f64; W]],
    z: &mut [[f64; W]],
    guess: &mut [[f64; W]],
    coarse: &mut [[Vectors<W>; 3]],
    ctx: &Context,
) -> Result<Measures<W, f64>> {
    let (level, chunk) = (&levels[0], levels[0].chunk());
    let jacobi = |out: &mut [[f64; W]], damping: f64| {
        let parts = out.chunks_mut(chunk).zip(r.chunks(chunk).zip(level.diagonal.chunks(chunk)));
        sweep(
            ctx,
            parts,
            #[inline(always)]
            |(out, (r, diagonal)), measures| {
                for (out, (r, diagonal)) in out.iter_mut().zip(r.iter().zip(diagonal)) {
                    let factor = damping / diagonal;
                    *out = lanes(|c| factor * r[c]);
                    measures.add(r, out);
                }
            },
        )
    };
    let Some((own, coarser)) = coarse.split_first_mut() else { return jacobi(z, 1.0) };
    let [coarse_r, coarse_z, coarse_guess] = own.each_mut().map(Vectors::rows);
    jacobi(guess, DAMPING)?;

    let (starts, groups) = (&level.aggregates, (chunk * coarse_r.len()).div_ceil(level.len()));
    sweep(
        ctx,
        coarse_r.chunks_mut(groups).enumerate(),
        #[inline(always)]
        |(part, sums), _: &mut Measures<W>| {
            for (aggregate, out) in (part * groups..).zip(sums) {
                let mut sum = [0.0; W];
                for i in starts[aggregate]..starts[aggregate + 1] {
                    let applied = level.apply(i, guess);
                    sum = lanes(|c| sum[c] + (r[i][c] - applied[c]));
                }
                *out = sum;
            }
        },
    )?;
    cycle(&levels[1..], coarse_r, coarse_z, coarse_guess, coarser, ctx)?;
    sweep(
        ctx,
        guess.chunks_mut(chunk).enumerate(),
        #[inline(always)]
        |(part, guess), _: &mut Measures<W>| {
            let mut aggregate = starts.partition_point(|&start| start <= part * chunk) - 1;
            for (i, guess) in (part * chunk..).zip(guess) {
                aggregate += usize::from(i == starts[aggregate + 1]);
                *guess = lanes(|c| guess[c] + OVERCORRECTION * coarse_z[aggregate][c]);
            }
        },
    )?;

    sweep(
        ctx,
        z.chunks_mut(chunk).enumerate(),
        #[inline(always)]
        |(part, z), measures| {
            for (i, z) in (part * chunk..).zip(z) {
                let (applied, factor) = (level.apply(i, guess), DAMPING / level.diagonal[i]);
                *z = lanes(|c| guess[i][c] + factor * (r[i][c] - applied[c]));
                measures.add(&r[i], z);
            }
        },
    )
}

impl Level {
    fn len(&self) -> usize {
        self.diagonal.len()
    }

    /// Rows in a block of about 32,000 edges.
    fn chunk(&self) -> usize {
        self.len().div_ceil((self.weights.values().len() + self.len()).div_ceil(1 << 15))
    }

    /// One row of the matrix, times `x`.
    #[inline(always)]
    fn apply<const W: usize>(&self, i: usize, x: &[[f64; W]]) -> [f64; W] {
        let (columns, weights) = self.weights.row(i);
        let mut sum = lanes(|c| self.diagonal[i] * x[i][c]);
        for (&j, &weight) in columns.iter().zip(weights) {
            let other = &x[j as usize];
            sum = lanes(|c| sum[c] - weight * other[c]);
        }
        sum
    }
}

/// For two sets of vectors, each column's inner product and the largest magnitude in the second.
struct Measures<const W: usize, Largest = [f64; W]> {
    products: [f64; W],
    largest: Largest,
}

impl<const W: usize> Measures<W> {
    #[inline(always)]
    fn add(&mut self, a: &[f64; W], b: &[f64; W]) {
        self.products = lanes(|c| self.products[c] + a[c] * b[c]);
        self.largest = lanes(|c| if b[c].abs() > self.largest[c] { b[c].abs() } else { self.largest[c] });
    }
}

/// Runs vectorised `work` on each block, and adds up what it measures in the blocks' order.
fn sweep<I, const W: usize>(
    ctx: &Context,
    blocks: I,
    work: impl Fn(I::Item, &mut Measures<W>) + Sync,
) -> Result<Measures<W, f64>>
where
    I: ExactSizeIterator + Send,
{
    let parts = ctx.map(blocks, |block| {
        Ok(vectorized(
            #[inline(always)]
            || {
                let mut measures = Measures { products: [0.0; W], largest: [0.0; W] };
                work(block, &mut measures);
                measures
            },
        ))
    })?;
    let products = lanes(|c| parts.iter().map(|part| part.products[c]).sum());
    Ok(Measures { products, largest: largest(parts.iter().flat_map(|part| part.largest)) })
}

#[inline(always)]
fn lanes<const W: usize>(lane: impl Fn(usize) -> f64) -> [f64; W] {
    let mut result = [0.0; W];
    for (c, result) in result.iter_mut().enumerate() {
        *result = lane(c);
    }
    result
}

/// A column that has converged exactly gives 0 / 0, and should stay where it is.
fn ratios<const W: usize>(above: [f64; W], below: [f64; W]) -> [f64; W] {
    lanes(|c| if below[c] > 0.0 { above[c] / below[c] } else { 0.0 })
}

fn largest(values: impl Iterator<Item = f64>) -> f64 {
    values.fold(0.0, |largest, value| if value.abs() > largest { value.abs() } else { largest })
}

/// `W` numbers for each node, starting on a cache line.
struct Vectors<const W: usize>(Vec<f64>);

impl<const W: usize> Vectors<W> {
    fn new(len: usize) -> Self {
        Self(vec![0.0; len * W + 8])
    }

    fn rows(&mut self) -> &mut [[f64; W]] {
        let (skip, len) = (self.0.as_ptr().align_offset(64).min(8), self.0.len() - 8);
        self.0[skip..][..len].as_chunks_mut().0
    }
}

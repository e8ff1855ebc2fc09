//! Conjugate gradients in `f32`, on up to sixteen classes in one pass over the edges.
//!
//! With few labels the system is nearly singular, so the preconditioner is a multigrid cycle with Jacobi
//! smoothing, whose coarse levels carry a label across the graph in one step. A row is applied as a sum of weighted
//! differences, so rounding only perturbs the weights and a constant stays an exact null vector of the Laplacian.
//! Residuals are held divided by the diagonal. Sums run in fixed blocks, on any number of threads.

use super::hierarchy::{Edges, LOOKAHEAD, Level};
use super::rows::rows_per_task;
use super::{dense, lanes, row_by_row};
use crate::simd::{Aligned, prefetch, vectorized};
use crate::{Context, Result};

/// Jacobi's eigenvalues reach 2, so any damping below 1 keeps the cycle positive definite.
const DAMPING: f32 = 0.9;
/// A correction that is constant on aggregates overstates its energy, and so falls short.
const OVERCORRECTION: f32 = 1.5;

/// `W` numbers for each node.
type Rows<const W: usize> = [[f32; W]];

/// The working vectors for one set of levels.
pub(super) struct Iteration<'a, const W: usize> {
    levels: &'a [Level],
    /// What the preconditioned residual is multiplied by to estimate the error.
    pub gain: f64,
    fine: [Vectors<W>; 4],
    coarse: Vec<[Vectors<W>; 3]>,
}

/// How one run ended.
pub(super) struct Run {
    pub n_iter: usize,
    /// The estimated error, from the largest entry of the last preconditioned residual.
    pub error: f64,
}

impl<'a, const W: usize> Iteration<'a, W> {
    pub fn new(levels: &'a [Level]) -> Self {
        let coarse = levels[1..].iter().map(|level| [(); 3].map(|()| Vectors::new(level.len()))).collect();
        // Without coarse levels, the maximum principle bounds the error by the residual over the least anchor.
        let gain = if let [only] = levels { only.anchors.iter().copied().fold(1.0, f32::min).recip() } else { 1.0 };
        Self { levels, gain: gain.into(), fine: [(); 4].map(|()| Vectors::new(levels[0].len())), coarse }
    }

    /// Where the sources go, divided by the diagonal, before a run.
    pub fn sources(&mut self) -> &mut Rows<W> {
        self.fine[1].rows()
    }

    /// What the last run found.
    pub fn solution(&mut self) -> &Rows<W> {
        self.fine[0].rows()
    }

    /// Iterates from zero until `is_done`, which is given the run so far and the largest entry of its solution.
    pub fn run(&mut self, is_done: impl Fn(&Run, f64) -> bool, ctx: &Context) -> Result<Run> {
        let (level, chunk) = (&self.levels[0], self.levels[0].chunk());
        let [x, r, z, p] = self.fine.each_mut().map(Vectors::rows);
        let (mut n_iter, mut size, mut previous) = (0, 0.0, [0.0; W]);
        loop {
            let rz = cycle(self.levels, r, z, None, &mut self.coarse, ctx)?;
            let run = Run { n_iter, error: rz.largest() * self.gain };
            if is_done(&run, size) {
                return Ok(run);
            }
            // The first step overwrites whatever an earlier run left.
            let (beta, kept) = (ratios(rz.products, previous), f32::from(n_iter > 0));
            sweep(
                ctx,
                p.chunks_mut(chunk).zip(z.chunks(chunk)),
                #[inline(always)]
                |(p, z), _: &mut Measures<W>| {
                    for (p, z) in p.iter_mut().zip(z) {
                        *p = lanes(|c| z[c] + beta[c] * p[c]);
                        row_by_row();
                    }
                },
            )?;
            // The direction has taken in z, so its place is free for the product.
            let (q, all) = (&mut *z, &level.edges.all);
            let turned = (!all.is_empty()).then(|| dense::Turned::new(p));
            let pq = sweep(
                ctx,
                q.chunks_mut(chunk).enumerate(),
                #[inline(always)]
                |(part, q), measures| {
                    for (i, q) in (part * chunk..).zip(q) {
                        *q = level.apply(i, p);
                        if let Some(turned) = &turned {
                            let rest = turned.differences(&all[i * p.len()..][..p.len()], p[i]);
                            *q = lanes(|c| q[c] + rest[c]);
                        }
                        measures.add(level.diagonal[i], q, &p[i]);
                    }
                },
            )?;
            let alpha = ratios(rz.products, pq.products);
            let parts = x.chunks_mut(chunk).zip(r.chunks_mut(chunk)).zip(p.chunks(chunk).zip(q.chunks(chunk)));
            let moved = sweep(
                ctx,
                parts,
                #[inline(always)]
                |((x, r), (p, q)), measures| {
                    for ((x, r), (p, q)) in x.iter_mut().zip(r).zip(p.iter().zip(q)) {
                        (*x, *r) = (lanes(|c| kept * x[c] + alpha[c] * p[c]), lanes(|c| r[c] - alpha[c] * q[c]));
                        measures.see(x);
                        row_by_row();
                    }
                },
            )?;
            (n_iter, size, previous) = (n_iter + 1, moved.largest(), rz.products);
            ctx.advance(1);
        }
    }
}

/// Sets `z` to an approximation of the solution for the residual `r`, and measures one against the other.
///
/// A coarse level, which has a `guess` to work in, takes a damped Jacobi step before and after the correction from
/// the next. The finest only adds that correction to one step: it then needs more iterations, but no pass of its own.
fn cycle<const W: usize>(
    levels: &[Level],
    r: &Rows<W>,
    z: &mut Rows<W>,
    guess: Option<&mut Rows<W>>,
    coarse: &mut [[Vectors<W>; 3]],
    ctx: &Context,
) -> Result<Measures<W>> {
    let (level, chunk, is_smoothed) = (&levels[0], levels[0].chunk(), guess.is_some());
    let Some((own, coarser)) = coarse.split_first_mut() else {
        return sweep(
            ctx,
            z.chunks_mut(chunk).enumerate(),
            #[inline(always)]
            |(part, z), measures| {
                for (i, z) in (part * chunk..).zip(z) {
                    *z = r[i];
                    measures.add(level.diagonal[i], z, z);
                    row_by_row();
                }
            },
        );
    };
    let [coarse_r, coarse_z, coarse_guess] = own.each_mut().map(Vectors::rows);
    let (starts, groups) = (&level.aggregates, (chunk * coarse_r.len()).div_ceil(level.len()));
    sweep(
        ctx,
        coarse_r.chunks_mut(groups).enumerate(),
        #[inline(always)]
        |(part, sums), _: &mut Measures<W>| {
            for (aggregate, out) in (part * groups..).zip(sums) {
                let (mut sum, inverse) = ([0.0; W], levels[1].diagonal[aggregate].recip());
                for i in starts[aggregate]..starts[aggregate + 1] {
                    let applied = if is_smoothed { level.apply(i, r) } else { [0.0; W] };
                    let share = (level.diagonal[i] * inverse) as f32;
                    sum = lanes(|c| sum[c] + share * (r[i][c] - DAMPING * applied[c]));
                }
                *out = sum;
            }
        },
    )?;
    cycle(&levels[1..], coarse_r, coarse_z, Some(coarse_guess), coarser, ctx)?;

    // A level without edges is solved exactly, and needs no boost.
    let boost = if is_smoothed && !coarser.is_empty() { OVERCORRECTION } else { 1.0 };
    let correct = |out: &mut Rows<W>| {
        sweep(
            ctx,
            out.chunks_mut(chunk).enumerate(),
            #[inline(always)]
            |(part, out), measures| {
                let mut aggregate = starts.partition_point(|&start| start <= part * chunk) - 1;
                for (i, out) in (part * chunk..).zip(out) {
                    aggregate += usize::from(i == starts[aggregate + 1]);
                    *out = lanes(|c| DAMPING * r[i][c] + boost * coarse_z[aggregate][c]);
                    measures.add(level.diagonal[i], &r[i], out);
                }
            },
        )
    };
    let Some(guess) = guess else { return correct(z) };
    correct(guess)?;
    sweep(
        ctx,
        z.chunks_mut(chunk).enumerate(),
        #[inline(always)]
        |(part, z), _| {
            for (i, z) in (part * chunk..).zip(z) {
                let applied = level.apply(i, guess);
                *z = lanes(|c| guess[i][c] + DAMPING * (r[i][c] - applied[c]));
            }
        },
    )
}

impl Level {
    fn len(&self) -> usize {
        self.diagonal.len()
    }

    fn chunk(&self) -> usize {
        rows_per_task(self.len(), self.edges.listed.len() + self.edges.all.len() / dense::SPEEDUP)
    }

    /// One row of the matrix, times `x`. It takes in only the listed edges.
    #[inline(always)]
    fn apply<const W: usize>(&self, i: usize, x: &Rows<W>) -> [f32; W] {
        let own = x[i];
        let mut sum = lanes(|c| self.anchors[i] * own[c]);
        let Edges { starts, listed, .. } = &self.edges;
        let (first, last) = (starts[i], starts[i + 1]);
        for (edge, later) in listed[first..last].iter().zip(&listed[first + LOOKAHEAD..last + LOOKAHEAD]) {
            prefetch(x, later.to as usize);
            let other = &x[edge.to as usize];
            sum = lanes(|c| sum[c] + edge.weight * (own[c] - other[c]));
        }
        sum
    }
}

/// For each column, a weighted inner product and the largest magnitude seen.
#[derive(Clone, Copy)]
struct Measures<const W: usize> {
    products: [f64; W],
    largest: [f32; W],
}

impl<const W: usize> Measures<W> {
    const NONE: Self = Self { products: [0.0; W], largest: [0.0; W] };

    #[inline(always)]
    fn add(&mut self, weight: f64, a: &[f32; W], b: &[f32; W]) {
        self.products = lanes(|c| self.products[c] + weight * f64::from(a[c] * b[c]));
        self.see(b);
    }

    #[inline(always)]
    fn see(&mut self, values: &[f32; W]) {
        self.largest = lanes(|c| if values[c].abs() > self.largest[c] { values[c].abs() } else { self.largest[c] });
    }

    /// Infinite if anything overflowed, so that it cannot pass for convergence.
    fn largest(&self) -> f64 {
        let is_sound = self.products.iter().all(|product| product.is_finite());
        if is_sound { self.largest.into_iter().fold(0.0, f32::max).into() } else { f64::INFINITY }
    }
}

/// Runs vectorised `work` on each block, and adds up what it measures in the blocks' order.
fn sweep<I, const W: usize>(
    ctx: &Context,
    blocks: I,
    work: impl Fn(I::Item, &mut Measures<W>) + Sync,
) -> Result<Measures<W>>
where
    I: ExactSizeIterator + Send,
{
    let parts = ctx.map(blocks, |block| {
        Ok(vectorized(
            #[inline(always)]
            || {
                let mut measures = Measures::NONE;
                work(block, &mut measures);
                measures
            },
        ))
    })?;
    Ok(parts.iter().fold(Measures::NONE, |mut total, part| {
        total.products = lanes(|c| total.products[c] + part.products[c]);
        total.see(&part.largest);
        total
    }))
}

/// A column that has converged exactly gives 0 / 0, and should stay where it is.
fn ratios<const W: usize>(above: [f64; W], below: [f64; W]) -> [f32; W] {
    lanes(|c| if below[c] > 0.0 { (above[c] / below[c]) as f32 } else { 0.0 })
}

/// [`Rows`] that start on a cache line.
struct Vectors<const W: usize>(Aligned, usize);

impl<const W: usize> Vectors<W> {
    fn new(len: usize) -> Self {
        Self(Aligned::zeros(len * W), len)
    }

    fn rows(&mut self) -> &mut Rows<W> {
        &mut self.0.as_chunks_mut().0[..self.1]
    }
}

//! Dual coordinate descent (Hsieh et al., 2008).
//!
//! It minimises `|sum b_i x_i|^2 / 2 + sum (D_i b_i^2 / 2 - t_i b_i)` over `low <= b <= high`, one random row at a
//! time. For an SVM `t` holds the labels. The hinge has `D = 0` and bounds of 0 and `t C`; its square has
//! `D = 1 / 2C` and only the bound at 0. Where it stalls, [conjugate gradients](face) take turns with it.

use super::{Design, Loss, Problem, face};
use crate::data::{Features, Row};
use crate::error::ensure;
use crate::simd::{prefetch_row, prefetch_start, vectorized};
use crate::svm::params::check_positive;
use crate::svm::solver::Variable;
use crate::svm::{Convergence, n_stored, rows_per_task};
use crate::{Context, Result, Stream};

/// How many visits ahead a row is fetched. Rows come in random order, so the processor cannot guess them.
const LOOK_AHEAD: usize = 2;
/// Rows with fewer values than this in all stay in cache, where fetching ahead only costs time.
const VALUES_IN_CACHE: usize = 1 << 17;
/// Steps go this far past each coordinate's minimum, which makes up for what correlated rows undo of them.
const OVERSHOOT: f64 = 1.2;
/// A row at a bound is set aside if its slope holds it there by this share of the last spread.
const SETTLED: f64 = 0.05;
/// Rows that were set aside are checked again when the spread has fallen to this share.
const PART_GOAL: f64 = 0.02;
/// After this many passes that do not halve the spread, conjugate gradients get a turn.
const PATIENCE: u64 = 24;

/// All that a visit to a row needs, in one place.
#[derive(Clone, Copy)]
pub(super) struct Coordinate<'a> {
    pub(super) row: Row<'a>,
    pub(super) variable: Variable,
    target: f64,
    pub(super) ridge: f64,
    pub(super) inverse_curvature: f64,
}

impl Coordinate<'_> {
    /// How fast the objective falls as the variable rises.
    #[inline(always)]
    pub(super) fn slope(&self, design: Design, weights: &[f64]) -> f64 {
        self.target - design.output(self.row, weights) - self.ridge * self.variable.value
    }
}

/// The dual of a linear machine with any linear term and bounds, and no intercept: minimise
/// `|X'b|^2 / 2 - targets . b` over `low <= b <= high`.
///
/// ```
/// use hardcase::{Context, ndarray::array, svm::{LinearDual, Stop}};
///
/// let dual = LinearDual { targets: &[1.0, -8.0], low: &[0.0, -1.0], high: &[5.0, 0.0], tol: 1e-9, max_iter: 99, seed: 0 };
/// let (weights, b, convergence) = dual.solve(&array![[2.0, 0.0], [0.0, 1.0]], &Context::default())?;
/// assert!((weights[0] - 0.5).abs() < 1e-9 && b[1] == -1.0 && convergence.stop == Stop::Converged);
/// # Ok::<(), hardcase::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct LinearDual<'a> {
    /// The linear term of each row.
    pub targets: &'a [f64],
    /// Each lower bound, at most 0.
    pub low: &'a [f64],
    /// Each upper bound, at least 0.
    pub high: &'a [f64],
    /// The spread of the projected gradient to accept.
    pub tol: f64,
    /// The most passes over the rows.
    pub max_iter: u64,
    /// Decides the order in which rows are visited.
    pub seed: u64,
}

impl LinearDual<'_> {
    /// The weights `X'b`, the solution `b`, and how the search ended.
    pub fn solve<'x>(&self, x: impl Into<Features<'x>>, ctx: &Context) -> Result<(Vec<f64>, Vec<f64>, Convergence)> {
        let x = x.into();
        x.check_for_fit()?;
        check_positive("tol", self.tol)?;
        let len = x.n_rows();
        let all_in = |values: &[f64], low, high| values.len() == len && values.iter().all(|v| (low..=high).contains(v));
        ensure(all_in(self.targets, -1e100, 1e100), "targets", "a finite number for each row", "others")?;
        ensure(all_in(self.low, -1e100, 0.0), "low", "a finite number up to 0 for each row", "others")?;
        ensure(all_in(self.high, 0.0, 1e100), "high", "a finite number from 0 up for each row", "others")?;
        x.check_finite(ctx)?;
        crate::require_memory("the weights", 8.0 * x.n_columns() as f64)?;
        let design = Design { x: &x, constant: 0.0 };
        let coordinate = |(row, norm): (usize, f64)| {
            let variable = Variable { value: 0.0, low: self.low[row], high: self.high[row] };
            Coordinate {
                row: x.row(row),
                variable,
                target: self.targets[row],
                ridge: 0.0,
                inverse_curvature: 1.0 / norm,
            }
        };
        let mut coordinates = Vec::from_iter(design.norms()?.into_iter().enumerate().map(coordinate));
        ctx.begin("solver passes", 0);
        let (mut weights, convergence) = descend(design, &mut coordinates, self.tol, self.max_iter, self.seed, ctx)?;
        weights.pop();
        Ok((weights, coordinates.iter().map(|coordinate| coordinate.variable.value).collect(), convergence))
    }
}

pub(super) fn solve(problem: &Problem, norms: &[f64], ctx: &Context) -> Result<(Vec<f64>, Convergence)> {
    let Problem { params, design, .. } = *problem;
    let coordinate = |&row: &usize| {
        let (ridge, bound) = match params.loss {
            Loss::Hinge => (0.0, problem.costs[row]),
            Loss::SquaredHinge => (0.5 / problem.costs[row], f64::INFINITY),
        };
        let (target, inverse_curvature) = (problem.signs[row], 1.0 / (norms[row] + ridge));
        Coordinate { row: design.x.row(row), variable: Variable::new(target, bound), target, ridge, inverse_curvature }
    };
    let mut coordinates = Vec::from_iter(problem.rows.iter().map(coordinate));
    descend(design, &mut coordinates, params.tol, params.max_iter, params.seed, ctx)
}

/// Passes over part of the rows count as part of an iteration.
fn descend(
    design: Design,
    coordinates: &mut [Coordinate],
    tol: f64,
    max_iter: u64,
    seed: u64,
    ctx: &Context,
) -> Result<(Vec<f64>, Convergence)> {
    let (len, chunk, mut stream) = (coordinates.len(), 16 * rows_per_task(design.x), Stream::new(seed, 0));
    let (mut weights, mut order) = (vec![0.0; design.x.n_columns() + 1], Vec::from_iter(0..len));
    // The first `active` rows of the order are visited. The others looked settled at a bound, and are checked again
    // whenever the spread has fallen to `goal`.
    let (mut active, mut spread, mut goal) = (len, f64::INFINITY, f64::INFINITY);
    let (mut visits, most_visits, mut violation) = (0, max_iter.saturating_mul(len as u64), f64::INFINITY);
    let rows_in_cache = VALUES_IN_CACHE / (8 + n_stored(design.x) / design.x.n_rows());
    // The spread when it last halved, and the passes since then.
    let (mut milestone, mut stalled) = (f64::INFINITY, 0);
    while violation > tol && visits < most_visits {
        let (mut highest, mut lowest, mut kept, margin) = (0.0_f64, 0.0_f64, 0, spread * SETTLED);
        stream.shuffle(&mut order[..active]);
        for first in (0..active).step_by(chunk) {
            ctx.check()?;
            vectorized(
                #[inline(always)]
                || {
                    for at in first..active.min(first + chunk) {
                        let ahead = |visits: usize| &coordinates[order[(at + visits).min(len - 1)]];
                        if active > rows_in_cache {
                            prefetch_start(std::slice::from_ref(ahead(4 * LOOK_AHEAD)));
                            prefetch_row(ahead(LOOK_AHEAD).row);
                        }
                        let slope = coordinates[order[at]].slope(design, &weights);
                        let Coordinate { row, variable, target, inverse_curvature, .. } = &mut coordinates[order[at]];
                        let can_move = (slope > 0.0) & variable.can_rise() | (slope < 0.0) & variable.can_fall();
                        if can_move {
                            (highest, lowest) =
                                (highest.max(slope * target.signum()), lowest.min(slope * target.signum()));
                            let before = variable.value;
                            variable.shift(OVERSHOOT * slope * *inverse_curvature);
                            design.add(&mut weights, variable.value - before, *row);
                        }
                        if can_move || slope.abs() <= margin {
                            order.swap(at, kept);
                            kept += 1;
                        }
                    }
                },
            );
        }
        ctx.advance(1);
        (visits, spread) = (visits + active.max(len / 64 + 1) as u64, highest - lowest);
        if active == len {
            (violation, goal) = (spread, if spread * PART_GOAL < 3.0 * tol { 0.7 * tol } else { spread * PART_GOAL });
        }
        (milestone, stalled) = if 2.0 * spread < milestone { (spread, 0) } else { (milestone, stalled + 1) };
        (active, milestone) = if spread <= goal { (len, f64::INFINITY) } else { (kept, milestone) };
        if stalled == PATIENCE && violation > tol {
            let steps = (most_visits.saturating_sub(visits) / active as u64).min(4 * PATIENCE);
            visits += face::descend(design, coordinates, &order[..active], &mut weights, goal / 4.0, steps, ctx)?;
            stalled = 0;
        }
    }
    Ok((weights, Convergence::new(visits.div_ceil(len as u64).min(max_iter), violation, max_iter, tol)))
}

//! The finite Newton method for the squared hinge (Keerthi and DeCoste, 2005).
//!
//! The objective is quadratic while the set of rows inside the margin stays the same. Each step minimises that
//! quadratic roughly, by conjugate gradients with the diagonal as preconditioner, and then searches the line exactly.

use super::Problem;
use crate::simd::{sum_pairs, vectorized};
use crate::svm::{Convergence, n_stored, rows_per_task};
use crate::{Context, Result};

/// Conjugate gradients stop once the residual has fallen by this factor.
const FORCING: f64 = 0.1;

pub(super) fn solve(problem: &Problem, ctx: &Context) -> Result<(Vec<f64>, Convergence)> {
    let (design, max_iter, tol) = (problem.design, problem.params.max_iter, problem.primal_tol());
    let mut weights = vec![0.0; design.x.n_columns() + 1];
    // One less each row's margin.
    let mut slacks = vec![1.0; problem.signs.len()];
    let (mut first_norm, mut iterations) = (None, 0);
    loop {
        let inside = Vec::from_iter(problem.rows.iter().copied().filter(|&row| slacks[row] > 0.0));
        let mut descent = sum_rows(
            problem,
            &inside,
            ctx,
            #[inline(always)]
            |row, sum| {
                design.add(sum, 2.0 * problem.costs[row] * problem.signs[row] * slacks[row], design.x.row(row));
            },
        )?;
        add_scaled(&mut descent, -1.0, &weights);
        let norm = inner(&descent, &descent).sqrt();
        let violation = if norm > 0.0 { norm / *first_norm.get_or_insert(norm) } else { 0.0 };
        let ended = Convergence::new(iterations, violation, max_iter, tol);
        if violation <= tol || iterations >= max_iter {
            return Ok((weights, ended));
        }
        let direction = newton_direction(problem, &inside, descent, ctx)?;
        let mut rates = vec![0.0; slacks.len()];
        let chunk = rows_per_task(design.x);
        ctx.for_each(rates.chunks_mut(chunk).zip((0..slacks.len()).step_by(chunk)), |(rates, first)| {
            vectorized(
                #[inline(always)]
                || {
                    for (rate, row) in rates.iter_mut().zip(first..) {
                        *rate = problem.signs[row] * design.output(design.x.row(row), &direction);
                    }
                },
            );
            Ok(())
        })?;
        let step = line_search(problem, &slacks, &rates, inner(&weights, &direction), inner(&direction, &direction));
        if weights.iter().zip(&direction).all(|(weight, change)| (step * change).abs() <= 1e-15 * weight.abs()) {
            return Ok((weights, ended));
        }
        add_scaled(&mut weights, step, &direction);
        add_scaled(&mut slacks, -step, &rates);
        ctx.advance(1);
        iterations += 1;
    }
}

/// Roughly solves `(I + 2 sum C x x') direction = residual` over the rows inside the margin.
fn newton_direction(problem: &Problem, inside: &[usize], mut residual: Vec<f64>, ctx: &Context) -> Result<Vec<f64>> {
    let design = problem.design;
    let diagonal = sum_rows(
        problem,
        inside,
        ctx,
        #[inline(always)]
        |row, sum| {
            design.x.row(row).for_each(|column, value| sum[column] += 2.0 * problem.costs[row] * value * value);
            sum[sum.len() - 1] += 2.0 * problem.costs[row] * design.constant.powi(2);
        },
    )?;
    // LIBLINEAR's blend with the identity, which does better than the diagonal alone on text.
    let precondition =
        |residual: &[f64]| Vec::from_iter(residual.iter().zip(&diagonal).map(|(r, d)| r / (1.0 + 0.01 * d)));
    let (mut direction, mut search) = (vec![0.0; residual.len()], precondition(&residual));
    let mut size = inner(&residual, &search);
    let goal = size * FORCING * FORCING;
    for _ in 0..(2 * residual.len()).min(500) {
        let mut image = sum_rows(
            problem,
            inside,
            ctx,
            #[inline(always)]
            |row, sum| {
                design.add(
                    sum,
                    2.0 * problem.costs[row] * design.output(design.x.row(row), &search),
                    design.x.row(row),
                );
            },
        )?;
        add_scaled(&mut image, 1.0, &search);
        let step = size / inner(&search, &image);
        if !step.is_finite() {
            break;
        }
        add_scaled(&mut direction, step, &search);
        add_scaled(&mut residual, -step, &image);
        let mut next = precondition(&residual);
        let last_size = std::mem::replace(&mut size, inner(&residual, &next));
        if size <= goal {
            break;
        }
        add_scaled(&mut next, size / last_size, &search);
        search = next;
    }
    Ok(direction)
}

/// The root of the derivative along the line, which rises and is piecewise linear, by safeguarded Newton steps.
fn line_search(problem: &Problem, slacks: &[f64], rates: &[f64], slope_at_zero: f64, curvature: f64) -> f64 {
    let (mut step, mut below, mut above) = (1.0, 0.0, f64::INFINITY);
    for _ in 0..40 {
        let (mut first, mut second) = (slope_at_zero + step * curvature, curvature);
        for ((slack, rate), cost) in slacks.iter().zip(rates).zip(problem.costs) {
            let slack = slack - step * rate;
            let pull = f64::from(u8::from(slack > 0.0)) * 2.0 * cost * rate;
            (first, second) = (first - pull * slack, second + pull * rate);
        }
        *if first > 0.0 { &mut above } else { &mut below } = step;
        let next = step - first / second;
        if !next.is_finite() || (next - step).abs() <= 1e-3 * step {
            break;
        }
        step = if below < next && next < above { next } else { below.midpoint(above) };
    }
    step
}

/// The vector that `add` builds up over the rows. They are split by the data's shape alone, so the threads that sum
/// the parts do not matter.
fn sum_rows(
    problem: &Problem,
    rows: &[usize],
    ctx: &Context,
    add: impl Fn(usize, &mut [f64]) + Sync,
) -> Result<Vec<f64>> {
    let (x, len) = (problem.design.x, problem.design.x.n_columns() + 1);
    let to_pay_for_its_vector = 16 * len * x.n_rows() / n_stored(x).max(1);
    let parts = ctx.map(rows.chunks(rows_per_task(x).max(to_pay_for_its_vector).max(rows.len() / 64)), |rows| {
        let mut sum = vec![0.0; len];
        vectorized(
            #[inline(always)]
            || {
                for &row in rows {
                    add(row, &mut sum);
                }
            },
        );
        Ok(sum)
    })?;
    let total = parts.into_iter().reduce(|mut total, part| {
        add_scaled(&mut total, 1.0, &part);
        total
    });
    Ok(total.unwrap_or_else(|| vec![0.0; len]))
}

fn inner(a: &[f64], b: &[f64]) -> f64 {
    sum_pairs(a, b, |a, b| a * b)
}

fn add_scaled(sum: &mut [f64], scale: f64, other: &[f64]) {
    sum.iter_mut().zip(other).for_each(|(sum, other)| *sum += scale * other);
}

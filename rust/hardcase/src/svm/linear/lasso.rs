//! Coordinate descent for the squared hinge with an L1 penalty (Yuan, Chang, Hsieh and Lin, 2010).
//!
//! Each weight in turn takes a soft-thresholded Newton step, halved until the objective falls enough. Weights at zero
//! with a slope well inside the threshold are set aside, and checked again before the end.

use super::Problem;
use crate::data::{Csr, Features};
use crate::svm::{Convergence, n_stored};
use crate::{Context, Result, Stream, require_memory};

/// The share of the predicted decrease that a step has to achieve.
const SUFFICIENT: f64 = 0.01;

/// The nonzero values of `rows`, column by column, with the constant column last.
pub(super) fn columns(x: &Features, rows: &[usize], constant: f64, ctx: &Context) -> Result<Csr<'static, f64>> {
    require_memory("the columns of X", 24.0 * (n_stored(x) + rows.len()) as f64)?;
    let (mut indptr, mut indices, mut values) = (vec![0], Vec::new(), Vec::new());
    let mut wanted = rows.iter().peekable();
    for row in ctx.until_cancelled(0..x.n_rows()) {
        if wanted.next_if_eq(&&row).is_some() {
            let mut push = |column: usize, value: f64| {
                if value != 0.0 {
                    indices.push(column as u32);
                    values.push(value);
                }
            };
            x.row(row).for_each(&mut push);
            push(x.n_columns(), constant);
        }
        indptr.push(values.len());
    }
    ctx.check()?;
    Csr::from_valid(indptr, indices, values, x.n_columns() + 1).try_transpose(ctx)
}

/// What a visit to a column needs of each row, in one place.
#[derive(Clone, Copy)]
struct State {
    /// One less the margin.
    slack: f64,
    sign: f64,
    cost: f64,
}

pub(super) fn solve(problem: &Problem, columns: &Csr<f64>, ctx: &Context) -> Result<(Vec<f64>, Convergence)> {
    let (max_iter, tol) = (problem.params.max_iter, problem.primal_tol());
    let states = problem.signs.iter().zip(problem.costs).map(|(&sign, &cost)| State { slack: 1.0, sign, cost });
    let (mut states, mut weights) = (Vec::from_iter(states), vec![0.0_f64; columns.shape().0]);
    let all = Vec::from_iter((0..weights.len()).filter(|&column| !columns.row(column).0.is_empty()));
    let (mut active, mut first_total, mut goal, mut margin) = (all.clone(), None, 0.0, f64::INFINITY);
    let (mut violation, mut unchecked, mut stream) = (f64::INFINITY, 0, Stream::new(problem.params.seed, 0));
    for iterations in 1..=max_iter {
        let is_whole = active.len() == all.len();
        let (mut total, mut worst, mut kept) = (0.0, 0.0_f64, Vec::with_capacity(active.len()));
        stream.shuffle(&mut active);
        for &column in &active {
            let (column_values, weight) = (columns.row(column), &mut weights[column]);
            unchecked += 8 + column_values.0.len();
            if unchecked > 1 << 18 {
                unchecked = 0;
                ctx.check()?;
            }
            let (slope, curvature) = derivatives(column_values, &states);
            let excess = if *weight == 0.0 { slope.abs() - 1.0 } else { (slope + weight.signum()).abs() };
            if excess > 0.0 {
                (total, worst) = (total + excess, worst.max(excess));
                descend(column_values, &mut states, weight, slope, curvature);
            }
            if excess >= -margin {
                kept.push(column);
            }
        }
        ctx.advance(1);
        let relative = if total > 0.0 { total / *first_total.get_or_insert(total) } else { 0.0 };
        (active, margin) = (kept, worst / problem.rows.len() as f64);
        if is_whole {
            (violation, goal) = (relative, tol.max(0.1 * relative));
            if violation <= tol {
                return Ok((weights, Convergence::new(iterations, violation, max_iter, tol)));
            }
        } else if relative <= goal {
            active.clone_from(&all);
        }
    }
    Ok((weights, Convergence::new(max_iter, violation, max_iter, tol)))
}

/// The loss's first and second derivatives in one weight.
fn derivatives((rows, values): (&[u32], &[f64]), states: &[State]) -> (f64, f64) {
    let (mut slope, mut curvature) = (0.0, 0.0);
    for (&row, &value) in rows.iter().zip(values) {
        let State { slack, sign, cost } = states[row as usize];
        let pull = f64::from(u8::from(slack > 0.0)) * cost * value;
        (slope, curvature) = (slope - pull * sign * slack, curvature + pull * value);
    }
    (2.0 * slope, f64::max(2.0 * curvature, 1e-12))
}

fn descend((rows, values): (&[u32], &[f64]), states: &mut [State], weight: &mut f64, slope: f64, curvature: f64) {
    let mut step = (-*weight).min((1.0 - slope) / curvature).max((-1.0 - slope) / curvature);
    let mut predicted = (*weight + step).abs() - weight.abs() + slope * step;
    let (mut taken, mut loss_change) = (0.0, 0.0);
    for _ in 0..60 {
        for (&row, &value) in rows.iter().zip(values) {
            let state = &mut states[row as usize];
            let before = state.slack.max(0.0);
            state.slack -= (step - taken) * state.sign * value;
            let after = state.slack.max(0.0);
            loss_change += state.cost * (after - before) * (after + before);
        }
        taken = step;
        let change = (*weight + step).abs() - weight.abs() + loss_change;
        // The last test ends the search once the decrease is too small to be measured.
        if change <= SUFFICIENT * predicted || predicted.abs() < 1e-14 {
            break;
        }
        (step, predicted) = (step / 2.0, predicted / 2.0);
    }
    *weight += taken;
}

//! Label spreading: `F = (1 - α)(I - αS)⁻¹ Y`, solved as `(αL + (1 - α)D) u = D^½ Y` with `F = (1 - α) D^½ u`.
//!
//! Scores fall exponentially with the distance from the labels, so far nodes' scores lie below the solver's error
//! and would get arbitrary classes. The solve therefore repeats: nodes whose scores are well above the error are
//! fixed, and the rest are solved again on their own, smaller scale. If that would go on for too long, or underflow,
//! the last nodes get the harmonic extension of the distributions that are known.

use super::labeling::normalize;
use super::propagation::{Outcome, Task};
use super::solver::System;
use super::{Convergence, harmonic};
use crate::Result;

pub(super) fn run(task: &Task, alpha: f64) -> Result<Outcome> {
    let n = task.labels.len();
    // A node without edges keeps its label under any degree.
    let degrees: Vec<f64> =
        task.graph.degrees().into_iter().map(|degree| if degree > 0.0 { degree } else { 1.0 }).collect();
    let mut scores = task.one_hot(|node| degrees[node].sqrt());
    let mut is_free: Vec<bool> = (0..n).map(|node| task.is_reached(node)).collect();
    let mut free: Vec<usize> = (0..n).filter(|&node| is_free[node]).collect();
    let (mut convergence, mut budget) = (Convergence::EXACT, 4 * n + 200_000);
    let trusted_share = task.stopping.tol.max(f64::EPSILON).powf(0.375).min(0.1);
    let has_label = |node: &usize| task.labels[*node].is_some();
    while !free.is_empty() && (budget > 0 || free.iter().any(has_label)) {
        budget = budget.saturating_sub(free.len() + n / 16);
        let system = System::new(task.graph, &is_free, alpha, |node| (1.0 - alpha) * degrees[node], task.ctx)?;
        convergence = convergence.and(system.solve(&mut scores, task.stopping, task.ctx)?);
        let largest = free.iter().map(|&node| scores.row(node).sum()).fold(0.0, f64::max);
        let has_underflowed = largest < 1e-250;
        free.retain(|&node| {
            is_free[node] = has_underflowed || scores.row(node).sum() < trusted_share * largest;
            if is_free[node] {
                scores.row_mut(node).fill(0.0);
                task.labels[node].into_iter().for_each(|class| scores[[node, class as usize]] = degrees[node].sqrt());
            }
            is_free[node]
        });
        if has_underflowed {
            break;
        }
    }
    let mut masses = scores.clone();
    if !free.is_empty() {
        (0..n).filter(|&node| !is_free[node]).for_each(|node| normalize(masses.row_mut(node), task.priors));
        convergence = convergence.and(harmonic::extend(task, &mut masses, &is_free)?);
    }
    scores.outer_iter_mut().zip(degrees).for_each(|(mut row, degree)| row *= (1.0 - alpha) * degree.sqrt());
    Ok(Outcome { scores, masses, convergence })
}

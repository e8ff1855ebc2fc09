//! Label spreading: `F = (1 - α)(I - αS)⁻¹ Y`, solved as `(L + σD) u = D^½ Y`, with `σ = (1 - α) / α`, `F = σ D^½ u`.
//!
//! Scores fall exponentially with the distance from the labels, so far nodes' scores lie below the solver's error
//! and would get arbitrary classes. The solver therefore goes past its tolerance while many nodes need that. Then
//! nodes whose scores are well above the error are fixed, and the rest are solved again on their own, smaller scale. If
//! that would go on for too long, or underflow, the last nodes get the harmonic extension of the known distributions.

use ndarray::{Array1, Array2, Axis};

use super::labeling::normalize;
use super::propagation::{Outcome, Task};
use super::rows::build_rows;
use super::solver::{System, check_columns};
use super::zones::in_safe_range;
use super::{Convergence, Graph, Stopping, harmonic};
use crate::error::ensure;
use crate::{Context, Result};

pub(super) fn run(task: &Task, alpha: f64) -> Result<Outcome> {
    let n = task.labels.len();
    let (degrees, sigma) = (positive(task.degrees.to_vec()), sigma(alpha));
    let mut scores = task.one_hot(|node| degrees[node].sqrt());
    let mut is_free: Vec<bool> = (0..n).map(|node| task.is_reached(node)).collect();
    let mut free: Vec<usize> = (0..n).filter(|&node| is_free[node]).collect();
    let (mut convergence, mut budget) = (None::<Convergence>, 4 * work(task.graph, &free).max(n) + 200_000);
    let trusted_share = task.stopping.tol.max(f64::EPSILON).powf(0.375).min(0.1);
    let has_label = |node: &usize| task.labels[*node].is_some();
    while !free.is_empty() && (budget > 0 || free.iter().any(has_label)) {
        let (ended, scale) = if convergence.is_none() || task.graph.is_dense() {
            let system = System::new(task.graph.view(), is_free.clone(), |node| sigma * degrees[node], task.ctx)?;
            system.solve_finely(&mut scores, task.stopping, trusted_share, task.ctx)?
        } else {
            solve_among(task, &free, |node| sigma * degrees[node], trusted_share, &mut scores)?
        };
        budget = budget.saturating_sub(work(task.graph, &free) + n / 64 + 1);
        convergence = Some(ended.and(convergence.unwrap_or(ended)));
        let largest = free.iter().map(|&node| scores.row(node).sum()).fold(0.0, f64::max);
        let has_underflowed = largest < 1e-250;
        free.retain(|&node| {
            is_free[node] = has_underflowed || scores.row(node).sum() < trusted_share * largest.min(scale);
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
    let (mut masses, mut convergence) = (scores.clone(), convergence.unwrap_or(Convergence::EXACT));
    if !free.is_empty() {
        (0..n).filter(|&node| !is_free[node]).for_each(|node| normalize(masses.row_mut(node), task.priors));
        convergence = convergence.and(harmonic::extend(task, &mut masses, is_free)?);
    }
    scores.outer_iter_mut().zip(degrees).for_each(|(mut row, degree)| row *= sigma * degree.sqrt());
    Ok(Outcome { scores, masses, convergence })
}

/// What a solve for the `free` nodes costs, in nodes of a sparse graph.
fn work(graph: &Graph, free: &[usize]) -> usize {
    free.len() * if graph.is_dense() { graph.n_nodes().div_ceil(128) } else { 1 }
}

/// Solves for a few `free` nodes as a graph of their own, whose sources include what flows in from all others.
fn solve_among(
    task: &Task,
    free: &[usize],
    anchor: impl Fn(usize) -> f64,
    trusted_share: f64,
    scores: &mut Array2<f64>,
) -> Result<(Convergence, f64)> {
    let mut places = vec![u32::MAX; task.labels.len()];
    free.iter().zip(0..).for_each(|(&node, place)| places[node] = place);
    let (mut anchors, mut values) = (Vec::new(), scores.select(Axis(0), free));
    for (&node, mut source) in free.iter().zip(values.outer_iter_mut()) {
        let outer = task.graph.edges(node).filter(|&(j, _)| places[j] == u32::MAX);
        outer.clone().for_each(|(j, weight)| source.scaled_add(weight, &scores.row(j)));
        anchors.push(anchor(node) + outer.map(|(_, weight)| weight).sum::<f64>());
    }
    let inner = build_rows(free.len(), free.len(), 16 * free.len(), task.ctx, |place, row| {
        row.extend(
            task.graph.edges(free[place]).map(|(j, weight)| (places[j], weight)).filter(|edge| edge.0 != u32::MAX),
        );
    })?;
    let system = System::new(Graph::sparse(inner), vec![true; free.len()], |place| anchors[place], task.ctx)?;
    let ended = system.solve_finely(&mut values, task.stopping, trusted_share, task.ctx)?;
    free.iter().zip(values.outer_iter()).for_each(|(&node, row)| scores.row_mut(node).assign(&row));
    Ok(ended)
}

/// Capped far past where it matters, so that it cannot overflow.
fn sigma(alpha: f64) -> f64 {
    ((1.0 - alpha) / alpha).min(1e50)
}

/// A node without edges keeps its own scores under any degree.
fn positive(degrees: Vec<f64>) -> Vec<f64> {
    degrees.into_iter().map(|degree| if degree > 0.0 { degree } else { 1.0 }).collect()
}

pub(super) fn check_alpha(alpha: f64) -> Result<()> {
    ensure(alpha > 0.0 && alpha < 1.0, "alpha", "in (0, 1)", alpha)
}

/// Spreads any scores over a graph, in place: `(1 - α)(I - α D^-½ W D^-½)⁻¹` times each column.
///
/// ```
/// use hardcase::graph::{Graph, Stopping, smooth_scores};
/// use hardcase::{Context, ndarray::array};
///
/// let ctx = Context::default();
/// let (graph, mut scores) = (Graph::new(array![[0.0, 1.0], [1.0, 0.0]], &ctx)?, array![[3.0], [0.0]]);
/// smooth_scores(&graph, &mut scores, 0.5, Stopping::default(), &ctx)?;
/// assert!((scores[[0, 0]] - 2.0).abs() < 1e-8 && (scores[[1, 0]] - 1.0).abs() < 1e-8);
/// # Ok::<(), hardcase::Error>(())
/// ```
///
/// # Errors
/// Fails unless `alpha` is strictly between 0 and 1 and there is a finite row of scores for each node.
pub fn smooth_scores(
    graph: &Graph,
    scores: &mut Array2<f64>,
    alpha: f64,
    stopping: Stopping,
    ctx: &Context,
) -> Result<Convergence> {
    check_alpha(alpha)?;
    stopping.check()?;
    check_columns("scores", scores, graph.n_nodes())?;
    let (graph, _) = in_safe_range(graph, ctx)?;
    let (degrees, sigma) = (positive(graph.degrees(ctx)?), sigma(alpha));
    let roots = Array1::from_iter(degrees.iter().map(|degree| degree.sqrt())).insert_axis(Axis(1));
    *scores *= &roots;
    let system = System::new(graph, vec![true; degrees.len()], |node| sigma * degrees[node], ctx)?;
    let convergence = system.solve(scores, stopping, ctx)?;
    *scores *= &(roots * sigma);
    Ok(convergence)
}

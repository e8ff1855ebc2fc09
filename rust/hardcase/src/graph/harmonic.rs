//! The harmonic solution, `L_uu F_u = W_ul Y_l`, and its soft form, `(L + C) F = C Y`.

use ndarray::Array2;

use super::Convergence;
use super::propagation::{Outcome, Task};
use super::solver::System;
use crate::Result;
use crate::simd::largest;

pub(super) fn run(task: &Task, label_weight: f64, class_mass: bool) -> Result<Outcome> {
    let nodes = 0..task.labels.len();
    let is_guessed: Vec<bool> =
        nodes.clone().map(|node| task.is_reached(node) && task.labels[node].is_none()).collect();
    // Outside these bounds, the scores are within a rounding error of their limits.
    let heaviest = || largest(task.graph.weights().iter().copied()).max(f64::MIN_POSITIVE);
    let anchor =
        Some(label_weight * task.scale).filter(|&anchor| anchor < 1e100).map(|anchor| anchor.max(1e-13 * heaviest()));
    let mut scores = task.one_hot(|_| anchor.unwrap_or(1.0));
    let convergence = match anchor {
        None => extend(task, &mut scores, is_guessed.clone())?,
        Some(anchor) => {
            let is_free: Vec<bool> = nodes.clone().map(|node| task.is_reached(node)).collect();
            let anchors = |node: usize| task.labels[node].map_or(0.0, |_| anchor);
            System::new(task.graph.view(), is_free, anchors, task.ctx)?.solve(&mut scores, task.stopping, task.ctx)?
        }
    };
    let mut masses = scores.clone();
    if class_mass {
        let guessed = nodes.filter(|&node| is_guessed[node]);
        // The labels count too: a few unlabelled nodes need not be mixed as the classes are.
        let mut totals = vec![0.0; task.priors.len()];
        task.labels.iter().flatten().for_each(|&class| totals[class as usize] += 1.0);
        guessed
            .clone()
            .for_each(|node| totals.iter_mut().zip(masses.row(node)).for_each(|(total, mass)| *total += mass.max(0.0)));
        for node in guessed {
            for ((mass, total), prior) in masses.row_mut(node).iter_mut().zip(&totals).zip(task.priors) {
                *mass = if *total > 0.0 { *mass / total * prior } else { 0.0 };
            }
        }
    }
    Ok(Outcome { scores, masses, convergence })
}

/// Makes each free node's row, which must be zero, the weighted mean of its neighbours' rows.
pub(super) fn extend(task: &Task, rows: &mut Array2<f64>, is_free: Vec<bool>) -> Result<Convergence> {
    System::new(task.graph.view(), is_free, |_| 0.0, task.ctx)?.solve(rows, task.stopping, task.ctx)
}

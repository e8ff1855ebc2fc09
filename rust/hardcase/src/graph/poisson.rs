//! Poisson learning: labels are sources and sinks, `LF = B`, where `B` is `Y` less its mean on the labelled nodes.
//!
//! Each component is centred and solved by itself, with `Σ D_ii F_i = 0`. The paper stops at the argmax. Our
//! distributions are the softmax of the scores in units of their mean magnitude, over the component's own classes.

use ndarray::Axis;

use super::propagation::{Outcome, Task};
use super::pseudoinverse::{center, grounded, solve_grounded, zone_means};
use super::zones::UNREACHED;
use crate::{Result, Stream};

pub(super) fn run(task: &Task, class_prior: Option<&[f64]>) -> Result<Outcome> {
    let (zones, degrees) = (task.zones, task.degrees);
    let mut scores = task.one_hot(|_| 1.0);
    let shares = zone_means(&scores, zones, |node| task.labels[node].map_or(0.0, |_| 1.0), |entry| entry);
    task.labeled().for_each(|(node, _)| scores.row_mut(node).scaled_add(-1.0, &shares.row(zones.of[node] as usize)));
    let convergence =
        solve_grounded(&grounded(task.graph.view(), zones, task.ctx)?, zones, &mut scores, task.stopping, task.ctx)?;
    center(&mut scores, zones, |node| degrees[node]);

    let magnitudes = zone_means(&scores, zones, |node| degrees[node], f64::abs);
    let units: Vec<f64> =
        magnitudes.outer_iter().map(|row| row.fold(f64::MIN_POSITIVE, |unit, &m| unit.max(m))).collect();
    let logit = |node: usize, class: usize| match zones.of[node] {
        zone if zone != UNREACHED && shares[[zone as usize, class]] > 0.0 => {
            scores[[node, class]] / units[zone as usize]
        }
        _ => f64::NEG_INFINITY,
    };
    let n_classes = task.priors.len();
    let offsets = class_prior.map_or_else(|| vec![0.0; n_classes], |priors| offsets_for(priors, task, logit));
    let mut masses = task.one_hot(|_| 0.0);
    task.ctx.for_each(masses.axis_chunks_iter_mut(Axis(0), 4096).enumerate(), |(part, mut masses)| {
        for (node, mut row) in (part * 4096..).zip(masses.outer_iter_mut()).filter(|&(node, _)| task.is_reached(node)) {
            (0..n_classes).for_each(|class| row[class] = logit(node, class) + offsets[class]);
            let best = row.fold(f64::NEG_INFINITY, |best, &logit| best.max(logit));
            row.mapv_inplace(|logit| (logit - best).exp());
        }
        Ok(())
    })?;
    scores *= task.scale;
    Ok(Outcome { scores, masses, convergence })
}

/// What to add to each class's logits so that it wins its share of a sample of the nodes, one class after another.
///
/// The paper multiplies the scores instead, but between two classes, whose scores are opposite, that changes nothing.
fn offsets_for(priors: &[f64], task: &Task, logit: impl Fn(usize, usize) -> f64) -> Vec<f64> {
    let mut sample = Stream::new(0, 0).spread(task.labels.len(), 4096);
    sample.retain(|&node| task.is_reached(node));
    let (mut offsets, total) = (vec![0.0; priors.len()], priors.iter().sum::<f64>());
    for class in (0..priors.len()).cycle().take((20 * priors.len()).min(1000).max(priors.len())) {
        let rival = |node| {
            (0..priors.len())
                .filter(|&c| c != class)
                .map(|c| logit(node, c) + offsets[c])
                .fold(f64::NEG_INFINITY, f64::max)
        };
        let mut needs: Vec<f64> = sample.iter().map(|&node| rival(node) - logit(node, class)).collect();
        needs.sort_unstable_by(f64::total_cmp);
        let winners = (priors[class] / total * needs.len() as f64).round() as usize;
        if let Some([last, next]) = needs.get(winners.saturating_sub(1)..=winners.max(1))
            && (last + next).is_finite()
        {
            offsets[class] = (last + next) / 2.0;
        }
    }
    offsets
}

//! Poisson learning: labels are sources and sinks, `LF = B`, where `B` is `Y` less its mean on the labelled nodes.
//!
//! Each component is centred and solved by itself, with `Σ D_ii F_i = 0`. The paper stops at the argmax. Our
//! distributions are the softmax of the scores in units of their mean magnitude, over the component's own classes.

use ndarray::Axis;

use super::propagation::{Outcome, Task};
use super::pseudoinverse::{center, grounded, solve_grounded, zone_means};
use super::zones::UNREACHED;
use crate::Result;

pub(super) fn run(task: &Task, class_prior: Option<&[f64]>) -> Result<Outcome> {
    let (zones, degrees) = (task.zones, task.graph.degrees());
    let mut scores = task.one_hot(|_| 1.0);
    let shares = zone_means(&scores, zones, |node| task.labels[node].map_or(0.0, |_| 1.0), |entry| entry);
    task.labeled().for_each(|(node, _)| scores.row_mut(node).scaled_add(-1.0, &shares.row(zones.of[node] as usize)));
    let convergence =
        solve_grounded(&grounded(task.graph.view(), zones, task.ctx)?, zones, &mut scores, task.stopping, task.ctx)?;
    center(&mut scores, zones, |node| degrees[node]);
    if let Some(given) = class_prior {
        let total: f64 = given.iter().sum();
        for ((mut column, given), &share) in scores.columns_mut().into_iter().zip(given).zip(task.priors) {
            column *= if share > 0.0 { given / total / share } else { 0.0 };
        }
    }

    let magnitudes = zone_means(&scores, zones, |node| degrees[node], f64::abs);
    let units: Vec<f64> =
        magnitudes.outer_iter().map(|row| row.fold(f64::MIN_POSITIVE, |unit, &m| unit.max(m))).collect();
    let mut masses = task.one_hot(|_| 0.0);
    let (n_classes, chunk) = (task.priors.len(), 4096);
    let parts = masses.axis_chunks_iter_mut(Axis(0), chunk).zip(scores.axis_chunks_iter(Axis(0), chunk));
    task.ctx.for_each(parts.zip(zones.of.chunks(chunk)), |((mut masses, scores), zones)| {
        for (node, &zone) in zones.iter().enumerate().filter(|&(_, &zone)| zone != UNREACHED) {
            let present = || (0..n_classes).filter(|&class| shares[[zone as usize, class]] > 0.0);
            let best = present().map(|class| scores[[node, class]]).fold(f64::NEG_INFINITY, f64::max);
            present().for_each(|class| {
                masses[[node, class]] = ((scores[[node, class]] - best) / units[zone as usize]).exp()
            });
        }
        Ok(())
    })?;
    scores *= task.scale;
    Ok(Outcome { scores, masses, convergence })
}

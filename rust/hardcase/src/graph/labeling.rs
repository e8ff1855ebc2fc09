//! A labelled graph, and predictions for rows that are attached to it later.

use ndarray::{Array2, ArrayView2, ArrayViewMut1, aview1};

use super::Convergence;
use super::propagation::Outcome;
use super::rows::rows_per_task;
use super::weights::count_affinities;
use crate::data::{Features, most_likely, with_rows};
use crate::error::ensure;
use crate::{Context, Result, require_memory};

/// The result of labelling a graph, with one row for each node. See the [module's example](super).
#[derive(Clone, Debug, PartialEq)]
pub struct Labeling {
    /// Each node's distribution over the classes.
    pub distributions: Array2<f64>,
    /// The method's own scores, before they are made distributions.
    pub scores: Array2<f64>,
    /// Whether no label reaches a node. Its distribution is then the priors.
    pub unreached: Vec<bool>,
    /// Each class's share of the labels, or its given prior.
    pub priors: Vec<f64>,
    /// How the solver ended.
    pub convergence: Convergence,
}

impl Labeling {
    pub(super) fn new(outcome: Outcome, unreached: Vec<bool>, priors: Vec<f64>) -> Self {
        let Outcome { scores, masses: mut distributions, convergence } = outcome;
        distributions.outer_iter_mut().for_each(|row| normalize(row, &priors));
        Self { distributions, scores, unreached, priors, convergence }
    }

    /// The most likely class of each node.
    pub fn transduction(&self) -> Vec<u32> {
        most_likely(&self.distributions)
    }

    /// The most likely class of each new row.
    pub fn predict<'x>(&self, links: impl Into<Features<'x>>, ctx: &Context) -> Result<Vec<u32>> {
        Ok(most_likely(&self.predict_proba(links, ctx)?))
    }

    /// The distribution of each new row: the mean of the nodes', weighted by its row of `links` to them. A row with
    /// no link gets the priors.
    ///
    /// # Errors
    /// Fails unless `links` has a finite, non-negative weight for each node.
    pub fn predict_proba<'x>(&self, links: impl Into<Features<'x>>, ctx: &Context) -> Result<Array2<f64>> {
        Self::average(self.distributions.view(), &self.priors, &links.into(), ctx)
    }

    /// [`Self::predict_proba`], for distributions that are kept elsewhere.
    pub fn average(
        distributions: ArrayView2<f64>,
        priors: &[f64],
        links: &Features,
        ctx: &Context,
    ) -> Result<Array2<f64>> {
        let ((n_nodes, n_classes), n_rows) = (distributions.dim(), links.n_rows());
        links.check_width(n_nodes)?;
        count_affinities(links, ctx)?;
        let mut means = new_table(n_rows, n_classes, priors)?;
        let table = distributions.as_standard_layout();
        let table = table.as_slice().unwrap_or_default();
        let chunk = rows_per_task(n_rows, with_rows!(links, links => links.values().len()));
        ctx.for_each(means.axis_chunks_iter_mut(ndarray::Axis(0), chunk).enumerate(), |(part, mut means)| {
            for (row, mut mean) in (part * chunk..).zip(means.outer_iter_mut()) {
                // Weights relative to the heaviest cannot overflow.
                let mut heaviest = f64::MIN_POSITIVE;
                links.row(row).for_each(|_, weight| heaviest = if weight > heaviest { weight } else { heaviest });
                let (sums, unit) = (mean.as_slice_mut().unwrap_or_default(), heaviest.recip());
                links.row(row).for_each(|node, weight| {
                    let shares = &table[node * n_classes..][..n_classes];
                    sums.iter_mut().zip(shares).for_each(|(sum, share)| *sum += weight * unit * share);
                });
                normalize(mean, priors);
            }
            Ok(())
        })?;
        Ok(means)
    }
}

/// Zeros for the distributions of new rows.
pub(super) fn new_table(n_rows: usize, n_classes: usize, priors: &[f64]) -> Result<Array2<f64>> {
    ensure(priors.len() == n_classes, "priors", format_args!("{n_classes} long"), priors.len())?;
    require_memory("the table of probabilities", 8.0 * n_rows as f64 * n_classes as f64)?;
    Ok(Array2::zeros((n_rows, n_classes)))
}

/// Makes a row a distribution, or the priors if it has no mass. The solver's error can leave a zero slightly negative.
pub(super) fn normalize(mut row: ArrayViewMut1<f64>, priors: &[f64]) {
    row.mapv_inplace(|mass| mass.max(0.0));
    match row.sum() {
        total if total > 0.0 => row /= total,
        _ => row.assign(&aview1(priors)),
    }
}

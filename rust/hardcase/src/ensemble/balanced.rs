//! A forest for rare classes, whose probabilities are true.
//!
//! Each tree sees a bootstrap of every rare class and only a few times as many common rows (Chen, Liaw and Breiman
//! 2004). The ratio changes from tree to tree: low ratios find the rare class, and high ones rank it well. The votes
//! are then far too high for that class, and Bayes' rule for the change of mix corrects them too far. So they are
//! [calibrated](Calibration) on the rows that each tree left out, and costs enter only the decision.

use std::ops::Range;
use std::sync::Arc;

use ndarray::{Array2, Axis};
use serde::{Deserialize, Serialize};

use super::{Forest, ForestParams, Resampling};
use crate::data::{Features, group_by, most_likely};
use crate::error::ensure;
use crate::persist::{Portable, require};
use crate::sampling::Calibration;
use crate::tree::{Criterion, Training, Tree, TreeParams};
use crate::{Context, Result, Stream};

/// Of a larger class, a sample of this many rows stands for all in the calibration.
const MOST_CALIBRATED: usize = 20_000;

/// How to grow a [`BalancedForest`]. The default is 500 full trees by entropy.
///
/// The costs of the [`Training`] multiply those of the decision, and leave trees and probabilities alone.
///
/// ```
/// use hardcase::ensemble::BalancedForestParams;
/// use hardcase::{Context, ndarray::Array2, tree::Training};
///
/// let (x, ctx) = (Array2::from_shape_fn((200, 1), |(row, _)| (row + row / 190 * 50) as f32), Context::default());
/// let y: Vec<u32> = (0..200).map(|row| row / 190).collect();
/// let (params, training) = (BalancedForestParams::default(), Training::classes(&x, &y));
/// let model = params.fit(&training, &ctx)?;
/// assert_eq!(model.predict(&x, &ctx)?, y);
/// assert!((params.out_of_bag(&model, &training, &ctx)?.column(1).sum() - 10.0).abs() < 1e-3);
/// assert_eq!((model.forest().trees().len(), model.costs()), (500, &[10.0 / 190.0, 1.0][..]));
/// # Ok::<(), hardcase::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct BalancedForestParams {
    /// The number of trees.
    pub n_estimators: usize,
    /// How to grow each. Its seed is that of the forest.
    pub tree: TreeParams,
    /// For each tree in turn, the most rows that it draws of a class, over the size of the rare class. With several
    /// rare classes, that size is the geometric mean over all classes but the largest.
    pub ratios: Vec<f64>,
    /// In place of `ratios`, how many rows every tree draws of each class.
    pub sizes: Option<Vec<usize>>,
}

impl Default for BalancedForestParams {
    fn default() -> Self {
        let tree = TreeParams { criterion: Criterion::Entropy, ..ForestParams::default().tree };
        Self { n_estimators: 500, tree, ratios: vec![1.0, 2.0, 4.0, 8.0, 16.0], sizes: None }
    }
}

impl BalancedForestParams {
    /// Grows a forest and calibrates it.
    ///
    /// # Errors
    /// Fails as [`ForestParams::fit`] does, and on a ratio that is not positive.
    pub fn fit(&self, training: &Training<'_>, ctx: &Context) -> Result<BalancedForest> {
        let params = self.forest_params(training)?;
        calibrate(params.fit(&without_costs(training), ctx)?, &params, training, ctx)
    }

    /// The trees of `forest` and as many more as make `n_estimators`, calibrated anew. The rows must be the same.
    pub fn extend(&self, forest: &Forest, training: &Training<'_>, ctx: &Context) -> Result<BalancedForest> {
        let params = self.forest_params(training)?;
        calibrate(params.extend(forest, &without_costs(training), ctx)?, &params, training, ctx)
    }

    /// The trees that [`Self::fit`] has at these positions. [`Self::extend`] calibrates a [`Forest`] of them all.
    pub fn grow(&self, training: &Training<'_>, trees: Range<usize>, ctx: &Context) -> Result<Vec<Arc<Tree>>> {
        self.forest_params(training)?.grow(&without_costs(training), trees, ctx)
    }

    /// The probabilities of the rows that `model` was grown on, as [`ForestParams::out_of_bag`] gives them.
    pub fn out_of_bag(&self, model: &BalancedForest, training: &Training<'_>, ctx: &Context) -> Result<Array2<f64>> {
        let votes = self.forest_params(training)?.out_of_bag(&model.forest, &without_costs(training), ctx)?;
        let mut probabilities = model.calibration.apply(or_even(votes.clone()))?;
        probabilities.zip_mut_with(&votes, |p, vote| *p = if vote.is_nan() { f64::NAN } else { *p });
        Ok(probabilities)
    }

    /// The parameters of the forest inside, which tell the rows of each tree.
    pub fn forest_params(&self, training: &Training<'_>) -> Result<ForestParams> {
        let are_sound = !self.ratios.is_empty() && self.ratios.iter().all(|&ratio| ratio > 0.0);
        ensure(are_sound, "ratios", "one or more positive numbers", format_args!("{:?}", self.ratios))?;
        let sizes: Vec<usize> = class_totals(training)?.iter().map(|total| total.0).collect();
        let mut rare: Vec<f64> = sizes.iter().filter(|&&size| size > 0).map(|&size| (size as f64).ln()).collect();
        rare.sort_by(f64::total_cmp);
        rare.truncate(rare.len().max(2) - 1);
        let unit = (rare.iter().sum::<f64>() / rare.len() as f64).exp();
        let capped =
            |ratio: &f64| sizes.iter().map(|&size| size.min((ratio * unit).round().max(1.0) as usize)).collect();
        let draws = self.sizes.clone().map_or_else(|| self.ratios.iter().map(capped).collect(), |sizes| vec![sizes]);
        Ok(ForestParams {
            n_estimators: self.n_estimators,
            tree: self.tree.clone(),
            resampling: Resampling::ByClass { draws },
        })
    }
}

fn without_costs<'a>(training: &'a Training<'_>) -> Training<'a> {
    Training { x: training.x.view(), costs: None, ..*training }
}

/// For each class, its rows of some weight and their weight, over that of the heaviest row.
fn class_totals(training: &Training<'_>) -> Result<Vec<(usize, f64)>> {
    training.check()?;
    let plain = without_costs(training);
    let (mut totals, weights) = (vec![(0, 0.0); plain.check()?], plain.relative_weights()?);
    for (row, &class) in training.labels()?.iter().enumerate() {
        let (weight, total) = (weights.as_ref().map_or(1.0, |weights| weights[row]), &mut totals[class as usize]);
        *total = (total.0 + usize::from(weight > 0.0), total.1 + weight);
    }
    Ok(totals)
}

/// A row that every tree drew is taken to tell nothing.
fn or_even(votes: Array2<f64>) -> Array2<f64> {
    let even = 1.0 / votes.ncols() as f64;
    votes.mapv_into(|vote| if vote.is_nan() { even } else { vote })
}

fn calibrate(forest: Forest, params: &ForestParams, training: &Training<'_>, ctx: &Context) -> Result<BalancedForest> {
    let (plain, y, totals) = (without_costs(training), training.labels()?, class_totals(training)?);
    let (members, given) = (group_by(y, totals.len()), plain.relative_weights()?);
    let weight = |row: usize| given.as_ref().map_or(1.0, |weights| weights[row]);
    let mut chosen = Vec::new();
    for (class, total) in totals.iter().enumerate() {
        let own: Vec<usize> =
            members.of(class).iter().map(|&row| row as usize).filter(|&row| weight(row) > 0.0).collect();
        let sample = Stream::new(params.tree.seed, class).spread(own.len(), MOST_CALIBRATED);
        let factor = total.1 / sample.iter().map(|&at| weight(own[at])).sum::<f64>();
        chosen.extend(sample.iter().map(|&at| (own[at], weight(own[at]) * factor)));
    }
    chosen.sort_unstable_by_key(|each| each.0);
    let (rows, weights): (Vec<usize>, Vec<f64>) = chosen.into_iter().unzip();
    let votes = or_even(params.out_of_bag_at(&forest, &plain, Some(&rows), ctx)?);
    let labels: Vec<u32> = rows.iter().map(|&row| y[row]).collect();
    let calibration = Calibration::fit(votes.view(), &labels, Some(&weights), 1.0 / forest.trees().len() as f64, ctx)?;

    let lightest = totals.iter().map(|total| total.1).filter(|&total| total > 0.0).fold(f64::INFINITY, f64::min);
    let cost = |(class, total): (usize, &(usize, f64))| {
        if total.1 > 0.0 { lightest / total.1 * training.costs.map_or(1.0, |costs| costs[class]) } else { 0.0 }
    };
    let costs: Vec<f64> = totals.iter().enumerate().map(cost).collect();
    ensure(costs.iter().any(|&cost| cost > 0.0), "class_weight", "above zero for some row", "all weights zero")?;
    Ok(BalancedForest { forest, calibration, costs })
}

/// A forest with true probabilities, which decides by cost. See [`BalancedForestParams`] for an example.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BalancedForest {
    forest: Forest,
    calibration: Calibration,
    costs: Vec<f64>,
}

impl BalancedForest {
    /// The trees, whose mean is not calibrated.
    pub fn forest(&self) -> &Forest {
        &self.forest
    }

    /// For each class, the cost of missing one of its rows, which is inverse to the class's weight.
    pub fn costs(&self) -> &[f64] {
        &self.costs
    }

    /// Each row's probabilities, for the mix of classes that the forest was given.
    ///
    /// # Errors
    /// Like `predict`, it fails on rows of another width and on infinite values.
    pub fn predict_proba<'a>(&self, x: impl Into<Features<'a>>, ctx: &Context) -> Result<Array2<f64>> {
        self.calibration.apply(self.forest.predict_proba(x, ctx)?)
    }

    /// Each row's class of highest probability times cost.
    pub fn predict<'a>(&self, x: impl Into<Features<'a>>, ctx: &Context) -> Result<Vec<u32>> {
        Ok(most_likely(&(self.predict_proba(x, ctx)? * ndarray::aview1(&self.costs).insert_axis(Axis(0)))))
    }
}

impl Portable for BalancedForest {
    const KIND: &str = "ensemble.balanced";

    fn n_columns(&self) -> usize {
        self.forest.n_columns()
    }

    fn n_classes(&self) -> Option<usize> {
        self.forest.n_classes()
    }

    fn checked(self) -> Result<Self> {
        let (forest, Calibration { floor, slope, intercepts }) = (self.forest.checked()?, &self.calibration);
        let agree = [Some(self.costs.len()), Some(intercepts.len())] == [forest.n_classes(); 2];
        require(agree, "each class must have a cost and an intercept")?;
        require(self.costs.iter().all(|cost| (0.0..f64::INFINITY).contains(cost)), "a cost is out of range")?;
        let are_sound = intercepts.iter().all(|&b| b < 1e100) && intercepts.iter().any(|b| b.is_finite());
        require(
            are_sound && [floor, slope].iter().all(|each| (1e-100..1e100).contains(*each)),
            "the calibration is out of range",
        )?;
        Ok(Self { forest, ..self })
    }
}

//! Boosted trees, whose rounds share the coded columns. [`Samme`] has the weights and votes.

use std::sync::Arc;

use ndarray::Array2;
use serde::{Deserialize, Serialize};

use super::{Forest, Round, Samme, Stop};
use crate::data::{Features, most_likely};
use crate::error::ensure;
use crate::tree::{Growth, Prepared, Role, Training, TreeParams, walk};
use crate::{Context, Result, Stream};

/// How to boost trees. The default is 50 stumps.
///
/// ```
/// use hardcase::ensemble::{BoostParams, Stop};
/// use hardcase::{Context, ndarray::array, tree::Training};
///
/// let (x, y, ctx) = (array![[0.0], [1.0], [2.0], [3.0]], [0, 1, 1, 0], Context::default());
/// let boosted = BoostParams::default().fit(&Training::classes(&x, &y), &ctx)?;
/// assert_eq!(boosted.predict(&x, &ctx)?, y);
/// assert_eq!((boosted.rounds().len(), boosted.stop()), (50, Stop::Rounds));
/// # Ok::<(), hardcase::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct BoostParams {
    /// The most rounds.
    pub n_estimators: usize,
    /// What every vote is multiplied by.
    pub learning_rate: f64,
    /// Whether each round sees equally many rows of each class: see [`Samme::balanced`].
    pub balanced: bool,
    /// How to grow each tree. Its seed is that of the whole.
    pub tree: TreeParams,
}

impl Default for BoostParams {
    fn default() -> Self {
        Self {
            n_estimators: 50,
            learning_rate: 1.0,
            balanced: false,
            tree: TreeParams { max_depth: Some(1), ..TreeParams::default() },
        }
    }
}

impl BoostParams {
    /// Boosts trees, starting from the rows' weights times their costs.
    ///
    /// # Errors
    /// Fails as [`TreeParams::fit`] does, on values, and if no tree is better than chance.
    pub fn fit(&self, training: &Training<'_>, ctx: &Context) -> Result<Boosted> {
        let y = training.labels()?;
        ensure(self.n_estimators >= 1, "n_estimators", "at least 1", 0)?;
        let data = Prepared::new(training, &self.tree, ctx)?;
        let mut samme = Samme::new(y, training.relative_weights()?.as_deref(), self.learning_rate)?;
        if self.balanced {
            samme = samme.balanced();
        }
        let growth = Growth { data: &data, params: &self.tree, role: Role::Round, ctx };
        let (mut trees, mut rounds) = (Vec::new(), Vec::new());
        ctx.begin("rounds", self.n_estimators);
        for attempt in 0..self.n_estimators {
            let seed = Stream::new(self.tree.seed, attempt).bits();
            let tree = growth.grow(data.weighted(Some(&samme.undersample(seed)), None)?, seed)?;
            if let Some(round) = samme.judge(&tree.predict(&training.x, ctx)?)? {
                trees.push(Arc::new(tree));
                rounds.push(round);
            }
            ctx.advance(1);
            if samme.stop() != Stop::Rounds {
                break;
            }
        }
        let (stop, count) = samme.finish()?;
        trees.truncate(count);
        rounds.truncate(count);
        Ok(Boosted { forest: Forest::new(trees)?, rounds, stop })
    }
}

/// Trees that each cast a weighted vote.
///
/// ```
/// use hardcase::ensemble::BoostParams;
/// use hardcase::{Context, ndarray::array, tree::Training};
///
/// let (x, ctx) = (array![[5.0, 0.0], [5.0, 1.0]], Context::default());
/// let boosted = BoostParams::default().fit(&Training::classes(&x, &[0, 1]), &ctx)?;
/// assert_eq!(boosted.votes(&x, &ctx)?, array![[1.0, 0.0], [0.0, 1.0]]);
/// assert_eq!((boosted.forest().trees().len(), boosted.feature_importances()), (1, vec![0.0, 1.0]));
/// # Ok::<(), hardcase::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Boosted {
    pub(super) forest: Forest,
    pub(super) rounds: Vec<Round>,
    pub(super) stop: Stop,
}

impl Boosted {
    /// The trees, in the order of their rounds.
    pub fn forest(&self) -> &Forest {
        &self.forest
    }

    /// The error and the vote of each tree.
    pub fn rounds(&self) -> &[Round] {
        &self.rounds
    }

    /// Why boosting ended.
    pub fn stop(&self) -> Stop {
        self.stop
    }

    /// For each row, the weight of the votes for each class.
    ///
    /// # Errors
    /// Like [`Self::predict`], it fails on rows of another width and on infinite values.
    pub fn votes<'a>(&self, x: impl Into<Features<'a>>, ctx: &Context) -> Result<Array2<f64>> {
        let trees = self.forest.trees();
        let width = trees[0].width();
        walk(trees, &x.into(), width, ctx, |position, _, leaves, out: &mut [f64]| {
            let (tree, vote) = (&trees[position], self.rounds[position].vote);
            out.chunks_exact_mut(width).zip(leaves).for_each(|(out, &leaf)| out[tree.class_of(leaf) as usize] += vote);
        })
    }

    /// The class with the most votes; the lowest of equals.
    pub fn predict<'a>(&self, x: impl Into<Features<'a>>, ctx: &Context) -> Result<Vec<u32>> {
        Ok(most_likely(&self.votes(x, ctx)?))
    }

    /// The mean of the trees' importances, weighted by their votes.
    pub fn feature_importances(&self) -> Vec<f64> {
        self.forest.weighted_importances(self.rounds.iter().map(|round| round.vote))
    }
}

//! The parameters of a tree.

use super::{Growth, Prepared, Role, Training, Tree};
use crate::error::ensure;
use crate::{Context, Result};

/// The impurity that a split lowers.
///
/// ```
/// use hardcase::tree::{Criterion, TreeParams};
///
/// let params = TreeParams { criterion: Criterion::Entropy, ..TreeParams::default() };
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Criterion {
    /// The variance of values. For classes it is the variance of their indicators, which is the Gini impurity.
    #[default]
    Variance,
    /// The entropy of classes, in bits.
    Entropy,
}

/// How many columns, or random combinations of them, a node searches.
///
/// A column that is constant in the node does not count, until eight times this many have been drawn.
///
/// ```
/// assert_eq!(hardcase::tree::MaxFeatures::Sqrt.of(784), 28);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MaxFeatures {
    /// Every column, in order, so that the first wins a tie.
    #[default]
    All,
    /// The square root of the number of columns, rounded down, drawn at random.
    Sqrt,
    /// This many, drawn at random. Even where that is all of them, the seed then breaks ties.
    Count(usize),
}

impl MaxFeatures {
    /// The number for rows of this width.
    pub fn of(self, n_columns: usize) -> usize {
        match self {
            Self::All => n_columns,
            Self::Sqrt => n_columns.isqrt(),
            Self::Count(count) => count,
        }
    }
}

/// How to grow a [`Tree`]. The default grows until every leaf is pure.
///
/// Of equally good splits, the one on the lowest column wins, or on the first drawn where columns are drawn; then one
/// that sends missing values right; then the lowest threshold.
///
/// ```
/// use hardcase::tree::{Training, TreeParams};
/// use hardcase::{Context, ndarray::array};
///
/// let (x, ctx) = (array![[0.0], [1.0], [2.0], [3.0]], Context::default());
/// let stump = TreeParams { max_depth: Some(1), ..TreeParams::default() };
/// let tree = stump.fit(&Training::values(&x, &[1.0, 2.0, 7.0, 9.0]), &ctx)?;
/// assert_eq!(tree.predict_values(&x, &ctx)?, [1.5, 1.5, 8.0, 8.0]);
/// # Ok::<(), hardcase::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct TreeParams {
    /// The impurity to lower.
    pub criterion: Criterion,
    /// The most splits between the root and a leaf.
    pub max_depth: Option<usize>,
    /// The fewest rows that a node needs to be split.
    pub min_samples_split: usize,
    /// The fewest rows in a leaf.
    pub min_samples_leaf: usize,
    /// The least share of the whole weight in a leaf.
    pub min_weight_fraction_leaf: f64,
    /// The most leaves. With a limit, the node that gains most is split first.
    pub max_leaf_nodes: Option<usize>,
    /// The least fall in impurity, times the node's share of the weight, that is worth a split.
    pub min_impurity_decrease: f64,
    /// The price of a leaf in cost-complexity pruning; 0 prunes nothing.
    pub ccp_alpha: f64,
    /// How many candidates a node searches.
    pub max_features: MaxFeatures,
    /// Above 1, each candidate is a sum of this many standardised columns, with coefficients uniform on [-1, 1].
    pub features_per_projection: usize,
    /// Seeds the draw of candidates.
    pub seed: u64,
}

impl Default for TreeParams {
    fn default() -> Self {
        Self {
            criterion: Criterion::Variance,
            max_depth: None,
            min_samples_split: 2,
            min_samples_leaf: 1,
            min_weight_fraction_leaf: 0.0,
            max_leaf_nodes: None,
            min_impurity_decrease: 0.0,
            ccp_alpha: 0.0,
            max_features: MaxFeatures::All,
            features_per_projection: 1,
            seed: 0,
        }
    }
}

impl TreeParams {
    /// Grows a tree. Beside the tree, it takes 1 to 4 bytes for each stored value, twice that where nodes get small.
    ///
    /// # Errors
    /// Fails on a parameter out of range, on infinite values, and on labels or weights that do not fit the rows.
    pub fn fit(&self, training: &Training<'_>, ctx: &Context) -> Result<Tree> {
        let data = Prepared::new(training, self, ctx)?;
        let sample = data.weighted(training.weights, training.costs)?;
        ctx.begin("rows in leaves", sample.rows.len());
        Growth { data: &data, params: self, role: Role::Alone, ctx }.grow(sample, self.seed)
    }

    pub(crate) fn check(&self, has_classes: bool, n_columns: usize) -> Result<()> {
        let at_least =
            |name, value: usize, low: usize| ensure(value >= low, name, format_args!("at least {low}"), value);
        let price = |name, value: f64| ensure(value >= 0.0, name, "at least 0", value);
        let fits = has_classes || self.criterion == Criterion::Variance;
        ensure(fits, "criterion", "Variance for values", "Entropy")?;
        at_least("max_depth", self.max_depth.unwrap_or(1), 1)?;
        at_least("min_samples_split", self.min_samples_split, 2)?;
        at_least("min_samples_leaf", self.min_samples_leaf, 1)?;
        at_least("max_leaf_nodes", self.max_leaf_nodes.unwrap_or(2), 2)?;
        at_least("max_features", self.max_features.of(n_columns), 1)?;
        at_least("features_per_projection", self.features_per_projection, 1)?;
        let fraction = self.min_weight_fraction_leaf;
        ensure((0.0..=0.5).contains(&fraction), "min_weight_fraction_leaf", "from 0 to 0.5", fraction)?;
        price("min_impurity_decrease", self.min_impurity_decrease)?;
        price("ccp_alpha", self.ccp_alpha)
    }
}

//! The fitted model.

use ndarray::Array2;
use serde::{Deserialize, Serialize};

use super::cases::Cases;
use crate::data::Features;
use crate::persist::{Portable, require};
use crate::tree::check_no_infinity;
use crate::{Context, Result};

/// What a [`Condition`] asks of a value. A missing value passes only `Missing`.
///
/// ```
/// use hardcase::rules::Test;
///
/// assert!(Test::AtMost(2.5).passes(2.5) && Test::IsNot(3).passes(1.0) && !Test::IsNot(3).passes(f64::NAN));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Test {
    /// A number up to and including this.
    AtMost(f64),
    /// A number above this.
    Above(f64),
    /// This category.
    Is(u32),
    /// Any other category.
    IsNot(u32),
    /// NaN.
    Missing,
    /// Anything but NaN.
    Present,
}

impl Test {
    /// Whether `value` passes.
    #[inline]
    pub fn passes(self, value: f64) -> bool {
        match self {
            Self::AtMost(limit) => value <= limit,
            Self::Above(limit) => value > limit,
            Self::Is(code) => value == f64::from(code),
            Self::IsNot(code) => value != f64::from(code) && !value.is_nan(),
            Self::Missing => value.is_nan(),
            Self::Present => !value.is_nan(),
        }
    }
}

/// A test of one column. See the [module](super) for an example.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Condition {
    /// The column.
    pub column: u32,
    /// The test.
    pub test: Test,
}

/// One rule, with the training rows for which it is the first to hold. See [`RuleList`] for an example.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rule {
    /// What must all hold.
    pub conditions: Vec<Condition>,
    /// The most probable class.
    pub class: u32,
    /// How many of its rows are of each class.
    pub counts: Vec<u32>,
    /// Each class's share of the weight of its rows, after two more rows are spread evenly over the classes.
    pub probabilities: Vec<f64>,
}

/// Rules in order, of which the first that holds decides. The last has no conditions.
///
/// ```
/// use hardcase::rules::CoveringParams;
/// use hardcase::{Context, ndarray::array, tree::Training};
///
/// let (x, ctx) = (array![[1.0], [2.0], [3.0], [f64::NAN], [f64::NAN]], Context::default());
/// let list = CoveringParams::default().fit(&Training::classes(&x, &[0, 0, 0, 1, 1]), &ctx)?;
/// assert_eq!(list.apply(&x, &ctx)?, [1, 1, 1, 0, 0]);
/// assert_eq!(list.rules()[0].counts, [0, 2]);
/// assert_eq!(list.predict_proba(&array![[f64::NAN]], &ctx)?, array![[0.25, 0.75]]);
/// # Ok::<(), hardcase::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RuleList {
    n_columns: usize,
    rules: Vec<Rule>,
}

impl RuleList {
    /// Adds the last rule to these `bodies`, and gives each the class that is heaviest among its rows.
    pub(super) fn new(bodies: Vec<Vec<Condition>>, cases: &Cases, ctx: &Context) -> Result<Self> {
        let n_classes = cases.totals.len();
        let empty =
            |conditions| Rule { conditions, class: 0, counts: vec![0; n_classes], probabilities: vec![0.0; n_classes] };
        let rules = bodies.into_iter().chain([Vec::new()]).map(empty).collect();
        let mut list = Self { n_columns: cases.x.n_columns(), rules };
        let deciders = list.apply(&cases.x, ctx)?;
        for row in cases.rows.iter().map(|&row| row as usize) {
            let (rule, class) = (&mut list.rules[deciders[row] as usize], cases.y[row] as usize);
            rule.counts[class] += 1;
            rule.probabilities[class] += cases.weights[row];
        }
        let n_present = cases.totals.iter().filter(|total| total.1 > 0).count() as f64;
        for Rule { class, counts, probabilities, .. } in &mut list.rules {
            // A last rule that no row reaches has only the mix of the classes to go by.
            let is_unreached = counts.iter().all(|&count| count == 0);
            for (weight, total) in probabilities.iter_mut().zip(&cases.totals).filter(|each| each.1.1 > 0) {
                *weight += if is_unreached { total.0 } else { 2.0 / n_present };
            }
            let whole: f64 = probabilities.iter().sum();
            probabilities.iter_mut().for_each(|weight| *weight /= whole);
            *class = heaviest(probabilities) as u32;
        }
        Ok(list)
    }

    /// The rules.
    pub fn rules(&self) -> &[Rule] {
        &self.rules
    }

    /// For each row, the position of the first rule that holds.
    ///
    /// # Errors
    /// Like the methods that follow, it fails on rows of another width and on infinite values.
    pub fn apply<'a>(&self, x: impl Into<Features<'a>>, ctx: &Context) -> Result<Vec<u32>> {
        const ROWS: usize = 2048;
        let x = x.into();
        x.check_width(self.n_columns)?;
        check_no_infinity(&x, ctx)?;
        let mut deciders = vec![0; x.n_rows()];
        ctx.for_each(deciders.chunks_mut(ROWS).enumerate(), |(block, deciders)| {
            // Rule by rule over many rows, each test is one tight loop.
            let mut open: Vec<u32> = (0..deciders.len() as u32).collect();
            deciders.fill(u32::MAX);
            for (rule, position) in self.rules.iter().zip(0..) {
                let mut covered = open.clone();
                for &Condition { column, test } in &rule.conditions {
                    keep(&mut covered, |row| test.passes(x.value(block * ROWS + row as usize, column as usize)));
                }
                covered.iter().for_each(|&row| deciders[row as usize] = position);
                keep(&mut open, |row| deciders[row as usize] == u32::MAX);
            }
            Ok(())
        })?;
        Ok(deciders)
    }

    /// For each row, the probabilities of its rule.
    pub fn predict_proba<'a>(&self, x: impl Into<Features<'a>>, ctx: &Context) -> Result<Array2<f64>> {
        let deciders = self.apply(x, ctx)?;
        let shape = (deciders.len(), self.rules[0].counts.len());
        Ok(Array2::from_shape_fn(shape, |(row, class)| self.rules[deciders[row] as usize].probabilities[class]))
    }

    /// For each row, the class of its rule.
    pub fn predict<'a>(&self, x: impl Into<Features<'a>>, ctx: &Context) -> Result<Vec<u32>> {
        Ok(self.apply(x, ctx)?.into_iter().map(|rule| self.rules[rule as usize].class).collect())
    }
}

impl Portable for RuleList {
    const KIND: &str = "rules.list";

    fn n_columns(&self) -> usize {
        self.n_columns
    }

    fn n_classes(&self) -> Option<usize> {
        Some(self.rules.first().map_or(0, |rule| rule.counts.len()))
    }

    fn checked(self) -> Result<Self> {
        require(self.rules.last().is_some_and(|rule| rule.conditions.is_empty()), "no rule holds for every row")?;
        for Rule { conditions, class, counts, probabilities } in &self.rules {
            require(conditions.iter().all(|each| (each.column as usize) < self.n_columns), "a column is out of range")?;
            let agree = [counts.len(), probabilities.len()] == [self.rules[0].counts.len(); 2];
            require(agree && (*class as usize) < counts.len(), "a class is out of range")?;
            require(probabilities.iter().all(|p| (0.0..=1.0).contains(p)), "a probability is out of range")?;
        }
        Ok(self)
    }
}

/// The position of the largest weight; the first of equals.
pub(super) fn heaviest(weights: &[f64]) -> usize {
    crate::data::heaviest(weights.into()) as usize
}

/// `Vec::retain` without a branch, since which rows pass a test cannot be foreseen.
#[inline(always)]
fn keep<T: Copy>(items: &mut Vec<T>, stays: impl Fn(T) -> bool) {
    let mut len = 0;
    for at in 0..items.len() {
        let item = items[at];
        items[len] = item;
        len += usize::from(stays(item));
    }
    items.truncate(len);
}

//! What a tree learns from: rows, targets, and weights as whole numbers.

use super::amounts::{Grid, Group, Units, Weighing, check_costs};
use super::codes::Columns;
use super::{TreeParams, check_categories};
use crate::data::{Features, check_classes, check_length, check_weights};
use crate::error::ensure;
use crate::{Context, Error, Result};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Target<'a> {
    Classes(&'a [u32]),
    Values(&'a [f64]),
}

/// Rows with their targets, for trees, forests and boosting. NaN is a missing value.
///
/// ```
/// use hardcase::{ndarray::array, tree::Training};
///
/// let x = array![[0.5, 2.0], [1.5, 0.0], [f64::NAN, 1.0]];
/// let training = Training::classes(&x, &[0, 1, 1]).weights(&[1.0, 1.0, 3.0]).costs(&[5.0, 1.0]).categories(&[0, 3]);
/// ```
#[derive(Clone, Debug)]
pub struct Training<'a> {
    pub(crate) x: Features<'a>,
    pub(crate) target: Target<'a>,
    pub(crate) weights: Option<&'a [f64]>,
    pub(crate) costs: Option<&'a [f64]>,
    pub(crate) categories: &'a [u32],
}

impl<'a> Training<'a> {
    /// Rows and their classes, counted from zero.
    pub fn classes(x: impl Into<Features<'a>>, y: &'a [u32]) -> Self {
        Self { x: x.into(), target: Target::Classes(y), weights: None, costs: None, categories: &[] }
    }

    /// Rows and the values to predict.
    pub fn values(x: impl Into<Features<'a>>, y: &'a [f64]) -> Self {
        Self { target: Target::Values(y), ..Self::classes(x, &[]) }
    }

    /// A weight for each row; 0 removes it.
    pub fn weights(self, weights: &'a [f64]) -> Self {
        Self { weights: Some(weights), ..self }
    }

    /// A cost for each class, which multiplies the weights of its rows.
    pub fn costs(self, costs: &'a [f64]) -> Self {
        Self { costs: Some(costs), ..self }
    }

    /// For each column, its number of categories, or 0 if it is numeric. Categories are whole numbers from zero.
    pub fn categories(self, categories: &'a [u32]) -> Self {
        Self { categories, ..self }
    }

    /// The number of classes, or 0 for values. Fails unless targets, weights, costs and categories fit the rows.
    pub(crate) fn check(&self) -> Result<usize> {
        self.x.check_for_fit()?;
        check_categories(self.categories, self.x.n_columns())?;
        let n_rows = self.x.n_rows();
        self.weights.map_or(Ok(()), |weights| check_weights(weights, n_rows))?;
        match (self.target, self.costs) {
            (Target::Classes(y), None) => check_classes(y, n_rows),
            (Target::Classes(y), Some(costs)) => check_costs(costs, check_classes(y, n_rows)?).map(|()| costs.len()),
            (Target::Values(_), Some(_)) => Err(Error::invalid("class_weight", "left out for values", "costs")),
            (Target::Values(y), None) => {
                check_length("y", y.len(), n_rows)?;
                let bad = y.iter().position(|value| !(-1e150..=1e150).contains(value));
                let found = |row: usize| format!("{:?} at row {row}", y[row]);
                bad.map_or(Ok(0), |row| Err(Error::invalid("y", "finite and within 1e150 of zero", found(row))))
            }
        }
    }

    /// The class of each row, for the models that cannot learn values.
    pub(crate) fn labels(&self) -> Result<&'a [u32]> {
        if let Target::Classes(y) = self.target { Ok(y) } else { Err(Error::invalid("y", "classes", "values")) }
    }

    /// Each row's weight times its class's cost, the largest being 1; `None` if neither was given.
    pub(crate) fn relative_weights(&self) -> Result<Option<Vec<f64>>> {
        if self.weights.is_none() && self.costs.is_none() {
            return Ok(None);
        }
        // Logarithms keep the product of two extreme factors in range.
        let log_weight = |row: usize| match (self.target, self.costs) {
            (Target::Classes(y), Some(costs)) => costs[y[row] as usize].log2(),
            _ => 0.0,
        } + self.weights.map_or(0.0, |weights| weights[row].log2());
        let logs: Vec<f64> = (0..self.x.n_rows()).map(log_weight).collect();
        let top = logs.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        ensure(top.is_finite(), "class_weight", "above zero for some row", "all weights zero")?;
        Ok(Some(logs.iter().map(|log| (log - top).exp2()).collect()))
    }
}

/// The rows that one tree is grown on, class by class, each with a whole amount that stands for its weight.
#[derive(Clone, Debug)]
pub(crate) struct Sample {
    pub(super) rows: Vec<u32>,
    pub(super) amounts: Vec<u64>,
    pub(super) groups: Vec<Group>,
    pub(super) units: Units,
}

/// [`Training`] with its columns coded, which any number of trees can share.
pub(crate) struct Prepared<'a> {
    pub(super) columns: Columns<'a>,
    pub(crate) target: Target<'a>,
    /// 0 for values.
    pub(crate) n_classes: usize,
    /// The rows of each class.
    members: Vec<Vec<u32>>,
}

impl<'a> Prepared<'a> {
    pub(crate) fn new(training: &'a Training<'_>, params: &TreeParams, ctx: &Context) -> Result<Self> {
        let n_classes = training.check()?;
        params.check(n_classes > 0, training.x.n_columns())?;
        let mut members = vec![Vec::new(); n_classes.max(1)];
        match training.target {
            Target::Classes(y) => y.iter().zip(0..).for_each(|(&class, row)| members[class as usize].push(row)),
            Target::Values(y) => members[0].extend(0..y.len() as u32),
        }
        let columns = Columns::new(training.x.view(), training.categories, params, ctx)?;
        Ok(Self { columns, target: training.target, n_classes, members })
    }

    /// The sample in which each row is taken a whole number of times.
    pub(crate) fn counted(&self, counts: &[u32], costs: Option<&[f64]>) -> Result<Sample> {
        self.sample(|row| counts[row].into(), costs, Grid::WHOLE)
    }

    /// The sample of all rows, with their weights made whole.
    pub(crate) fn weighted(&self, weights: Option<&[f64]>, costs: Option<&[f64]>) -> Result<Sample> {
        let Some(weights) = weights else { return self.sample(|_| 1, costs, Grid::WHOLE) };
        let grid = Weighing::of(weights).grid();
        self.sample(|row| grid.amount(weights[row]), costs, grid)
    }

    fn sample(&self, amount: impl Fn(usize) -> u64, costs: Option<&[f64]>, grid: Grid) -> Result<Sample> {
        let costs = costs.map_or_else(|| vec![1.0; self.members.len()], <[f64]>::to_vec);
        let mut sample = self.gather(amount, Units { costs, weight: 1.0, per_amount: 1.0 });
        sample.units = Units::new(sample.units.costs, sample.groups.iter().map(|group| group.class as usize), grid)?;
        Ok(sample)
    }

    /// The rows that have some amount and some cost.
    pub(super) fn gather(&self, amount: impl Fn(usize) -> u64, units: Units) -> Sample {
        let n_rows = self.columns.x.n_rows();
        let (mut rows, mut amounts, mut groups, mut len) = (vec![0; n_rows], vec![0; n_rows], Vec::new(), 0);
        for (class, members) in self.members.iter().enumerate().filter(|&(class, _)| units.costs[class] > 0.0) {
            let (start, mut total) = (len, 0);
            for &row in members {
                let amount = amount(row as usize);
                (rows[len], amounts[len]) = (row, amount);
                len += usize::from(amount > 0);
                total += amount;
            }
            if len > start {
                groups.push(Group { class: class as u32, len: (len - start) as u32, amount: total });
            }
        }
        rows.truncate(len);
        amounts.truncate(len);
        Sample { rows, amounts, groups, units }
    }
}

//! Linear SVMs, one class against the rest, at a cost in proportion to the stored values.
//!
//! A machine minimises `penalty(w) + sum C_i loss(y_i w . x_i)`, where each row has one more column of constant value
//! whose weight gives the intercept. The objectives and the meanings of `tol` are LIBLINEAR's (Fan et al., 2008).

mod dual;
mod face;
mod lasso;
mod newton;

use ndarray::{Array2, ArrayView2};
use serde::{Deserialize, Serialize};

pub use dual::LinearDual;

use super::outputs::{all_finite, evaluate_linear};
use super::params::{check_positive, row_costs};
use super::vectors::{add_row, dot, sum_stored};
use super::{Convergence, n_stored, votes};
use crate::data::{Dense, Features, Row, check_classes};
use crate::error::ensure;
use crate::persist::{Portable, packed, require};
use crate::{Context, Result, require_memory};

/// What a row pays for a margin `m` below 1. [`LinearSvcParams`] has an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    /// `1 - m`.
    Hinge,
    /// `(1 - m)^2`.
    SquaredHinge,
}

/// What the weights pay. [`LinearSvcParams`] has an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Penalty {
    /// The sum of their sizes, which makes many exactly zero. It needs the squared hinge.
    L1,
    /// Half the sum of their squares.
    L2,
}

/// The parameters of a linear SVM. The names and defaults are scikit-learn's.
///
/// ```
/// use hardcase::svm::{LinearSvcParams, Loss, Penalty};
/// use hardcase::{Context, data::Csr};
///
/// // Three documents over four words.
/// let x = Csr::new(vec![0, 2, 3, 4], vec![0, 1, 2, 3], vec![1.0, 1.0, 2.0, 1.0], 4)?;
/// let params = LinearSvcParams { loss: Loss::Hinge, penalty: Penalty::L2, ..LinearSvcParams::default() };
/// let ctx = Context::default();
/// let model = params.fit(x.view(), &[0, 1, 2], None, &ctx)?;
/// assert_eq!(model.predict(x.view(), &ctx)?, [0, 1, 2]);
/// assert_eq!(model.decision_function(x, &ctx)?.dim(), (3, 3));
/// assert_eq!((model.coef().dim(), model.intercepts().len(), model.convergence().len()), ((3, 4), 3, 3));
/// # Ok::<(), hardcase::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct LinearSvcParams {
    /// The cost of a unit of loss.
    pub c: f64,
    /// The loss.
    pub loss: Loss,
    /// The penalty.
    pub penalty: Penalty,
    /// Whether to solve the dual, by coordinate descent. `None` does if the loss is the hinge, or if the penalty is
    /// L2 and there are fewer rows than columns.
    pub dual: Option<bool>,
    /// The value of the constant column, or `None` for no intercept. The larger, the less the intercept is penalised.
    pub intercept_scaling: Option<f64>,
    /// A factor of `c` for the rows of each class.
    pub class_weight: Option<Vec<f64>>,
    /// In the dual, the spread of the projected gradient. In the primal, the gradient's norm relative to that at zero.
    pub tol: f64,
    /// The most passes over the rows in the dual, or Newton steps in the primal.
    pub max_iter: u64,
    /// Decides the order in which coordinates are visited.
    pub seed: u64,
}

impl Default for LinearSvcParams {
    fn default() -> Self {
        Self {
            c: 1.0,
            loss: Loss::SquaredHinge,
            penalty: Penalty::L2,
            dual: None,
            intercept_scaling: Some(1.0),
            class_weight: None,
            tol: 1e-4,
            max_iter: 1000,
            seed: 0,
        }
    }
}

impl LinearSvcParams {
    /// Fits on rows with class indices `y`, which are read in place. A row's weight multiplies its cost.
    pub fn fit<'x>(
        &self,
        x: impl Into<Features<'x>>,
        y: &[u32],
        weights: Option<&[f64]>,
        ctx: &Context,
    ) -> Result<LinearSvc> {
        let x = x.into();
        x.check_for_fit()?;
        let (n_classes, width) = (check_classes(y, x.n_rows())?, x.n_columns());
        let costs = row_costs(self.c, y, n_classes, weights, self.class_weight.as_deref())?;
        let rows = Vec::from_iter((0..y.len()).filter(|&row| costs[row] > 0.0));
        let is_dual = self.check(rows.len() < width)?;
        x.check_finite(ctx)?;
        let classes = votes::singled_out(n_classes);
        let job = format_args!("{} machines of {width} weights", classes.len());
        require_memory(job, 8.0 * width as f64 * (2 * classes.len() + 8) as f64)?;

        let constant = self.intercept_scaling.unwrap_or(0.0);
        let design = Design { x: &x, constant };
        let norms = design.norms()?;
        ensure(costs.iter().all(|&cost| cost < 1e30), "C", "below 1e30 when multiplied by the weights", self.c)?;
        let columns = (self.penalty == Penalty::L1).then(|| lasso::Columns::new(&x, constant, ctx)).transpose()?;

        ctx.begin("solver passes", 0);
        let fit_class = |class: usize| {
            let signs = Vec::from_iter(y.iter().map(|&label| if label as usize == class { 1.0 } else { -1.0 }));
            if rows.iter().all(|&row| signs[row] == signs[rows[0]]) {
                let intercept = if signs[rows[0]] > 0.0 { 1.0 } else { votes::NEVER };
                return Ok((vec![0.0; width], intercept, Convergence::IMMEDIATE));
            }
            let problem = Problem { params: self, design, rows: &rows, signs, costs: &costs };
            let (mut weights, convergence) = match &columns {
                Some(columns) => lasso::solve(&problem, columns, ctx)?,
                None if is_dual => dual::solve(&problem, &norms, ctx)?,
                None => newton::solve(&problem, ctx)?,
            };
            let intercept = weights.pop().map_or(0.0, |last| last * constant);
            Ok((weights, intercept, convergence))
        };
        let machines: Vec<_> = if n_stored(&x) < 2000 {
            classes.map(fit_class).collect::<Result<_>>()?
        } else {
            ctx.map(classes, fit_class)?
        };
        let weights = Vec::from_iter(machines.iter().map(|machine| &machine.0[..])).concat();
        Ok(LinearSvc {
            weights: Dense::new(weights, machines.len(), width)?,
            intercepts: machines.iter().map(|machine| machine.1).collect(),
            convergence: machines.iter().map(|machine| machine.2).collect(),
        })
    }

    /// Checks the parameters, and returns whether to solve the dual.
    fn check(&self, is_wide: bool) -> Result<bool> {
        check_positive("tol", self.tol)?;
        check_positive("intercept_scaling", self.intercept_scaling.unwrap_or(1.0))?;
        let (is_hinge, is_l1) = (self.loss == Loss::Hinge, self.penalty == Penalty::L1);
        ensure(!(is_hinge && is_l1), "loss", "the squared hinge with the l1 penalty", "the hinge")?;
        let is_dual = self.dual.unwrap_or(is_hinge || is_wide && !is_l1);
        ensure(is_dual || !is_hinge, "dual", "true with the hinge loss", false)?;
        ensure(!(is_dual && is_l1), "dual", "false with the l1 penalty", true)?;
        Ok(is_dual)
    }
}

/// The rows and the constant column. Weight vectors have one more entry than `x` has columns.
#[derive(Clone, Copy)]
struct Design<'a> {
    x: &'a Features<'a>,
    constant: f64,
}

impl Design<'_> {
    #[inline(always)]
    fn output(self, row: Row, weights: &[f64]) -> f64 {
        dot(row, weights) + self.constant * weights[weights.len() - 1]
    }

    #[inline(always)]
    fn add(self, weights: &mut [f64], scale: f64, row: Row) {
        add_row(weights, scale, row);
        weights[weights.len() - 1] += scale * self.constant;
    }

    /// Each row's squared norm, if all leave room for the solvers' products.
    fn norms(self) -> Result<Vec<f64>> {
        let norm = |row| sum_stored(self.x.row(row), |value| value * value).1 + self.constant * self.constant;
        let norms = Vec::from_iter((0..self.x.n_rows()).map(norm));
        let largest = norms.iter().copied().fold(0.0, f64::max).sqrt();
        ensure(largest < 1e30, "X", "in rows shorter than 1e30: scale it", format_args!("{largest:.1e}"))
            .map(|()| norms)
    }
}

/// One class against the rest.
struct Problem<'a> {
    params: &'a LinearSvcParams,
    design: Design<'a>,
    /// The rows that have a cost.
    rows: &'a [usize],
    signs: Vec<f64>,
    costs: &'a [f64],
}

impl Problem<'_> {
    /// The primal solvers' `tol`, which is tighter the rarer the smaller side is.
    fn primal_tol(&self) -> f64 {
        let n_positive = self.rows.iter().filter(|&&row| self.signs[row] > 0.0).count();
        self.params.tol * n_positive.min(self.rows.len() - n_positive) as f64 / self.rows.len() as f64
    }
}

/// A fitted linear SVM: one machine for each class, or one that is positive for class 1 if there are two.
/// [`LinearSvcParams`] has an example.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LinearSvc {
    weights: Dense<'static, f64>,
    #[serde(with = "packed")]
    intercepts: Vec<f64>,
    convergence: Vec<Convergence>,
}

impl LinearSvc {
    /// A row of weights for each machine.
    pub fn coef(&self) -> ArrayView2<'_, f64> {
        ArrayView2::from_shape(self.weights.shape(), self.weights.values()).expect("every cell has a value")
    }

    /// The constant term of each machine.
    pub fn intercepts(&self) -> &[f64] {
        &self.intercepts
    }

    /// How the fit of each machine ended.
    pub fn convergence(&self) -> &[Convergence] {
        &self.convergence
    }

    /// The output of each machine.
    pub fn decision_function<'x>(&self, x: impl Into<Features<'x>>, ctx: &Context) -> Result<Array2<f64>> {
        let keep = |outputs: &[f64], out: &mut [f64]| out.copy_from_slice(outputs);
        evaluate_linear(&self.weights, &self.intercepts, &x.into(), self.intercepts.len(), ctx, &keep)
    }

    /// The class with the highest output for each row.
    pub fn predict<'x>(&self, x: impl Into<Features<'x>>, ctx: &Context) -> Result<Vec<u32>> {
        let keep = |outputs: &[f64], out: &mut [f64]| out[0] = votes::winner(outputs).into();
        let winners = evaluate_linear(&self.weights, &self.intercepts, &x.into(), 1, ctx, &keep)?;
        Ok(winners.as_slice().unwrap_or_default().iter().map(|&class| class as u32).collect())
    }
}

impl Portable for LinearSvc {
    const KIND: &str = "svm.linear";

    fn n_columns(&self) -> usize {
        self.weights.shape().1
    }

    fn n_classes(&self) -> Option<usize> {
        Some(self.intercepts.len().max(2))
    }

    fn checked(self) -> Result<Self> {
        let count = self.intercepts.len();
        let adds_up = [self.weights.shape().0, self.convergence.len()] == [count; 2] && !matches!(count, 0 | 2);
        require(adds_up, "the machines do not add up")?;
        require(all_finite(self.weights.values()) && all_finite(&self.intercepts), "a weight is not finite")?;
        Ok(self)
    }
}

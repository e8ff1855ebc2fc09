//! The adaptive SVM (Yang, Yan and Hauptmann, 2007): what to add to scores that another model has given.
//!
//! A machine minimises `|w|^2 / 2 + sum C_i hinge(y_i (f0(x_i) + w . phi(x_i)))`. It has no bias, so that it fades
//! away with `C`, and its dual is the usual one with the targets `y - f0` and no equality constraint.

use ndarray::{Array2, ArrayView2};
use serde::{Deserialize, Serialize};

use super::expansion::Machine;
use super::gram::Gram;
use super::params::row_costs;
use super::solver::{Settings, Solver, Variable};
use super::{Convergence, Expansion, SvcParams};
use crate::data::Features;
use crate::error::ensure;
use crate::persist::{Portable, require};
use crate::{Context, Result};

impl SvcParams {
    /// Fits a correction for each column of `scores`, towards the labels 1 and -1 in the same column of `signs`.
    /// `class_weight` is not used.
    ///
    /// ```
    /// use hardcase::{Context, ndarray::array, svm::SvcParams};
    ///
    /// // The scores are right on the first row and wrong on the second.
    /// let (x, signs, scores) = (array![[0.0], [9.0]], array![[1.0], [1.0]], array![[2.0], [-0.5]]);
    /// let (params, ctx) = (SvcParams { c: 10.0, ..SvcParams::default() }, Context::default());
    /// let correction = params.fit_correction(&x, signs.view(), scores.view(), None, &ctx)?;
    /// assert_eq!(correction.expansion().support(), [1]);
    /// assert!((correction.decision_function(&x, &ctx)?[[1, 0]] - 1.5).abs() < 1e-3);
    /// # Ok::<(), hardcase::Error>(())
    /// ```
    pub fn fit_correction<'x>(
        &self,
        x: impl Into<Features<'x>>,
        signs: ArrayView2<f64>,
        scores: ArrayView2<f64>,
        weights: Option<&[f64]>,
        ctx: &Context,
    ) -> Result<Correction> {
        let x = x.into();
        x.check_for_fit()?;
        self.check()?;
        let (n_rows, count) = (x.n_rows(), signs.ncols());
        let fits = count > 0 && signs.dim() == (n_rows, count) && signs.iter().all(|sign| sign.abs() == 1.0);
        ensure(fits, "signs", format_args!("1 or -1 in each column, for each of {n_rows} rows"), "others")?;
        let fits = scores.dim() == signs.dim() && scores.iter().all(|score| score.abs() < 1e30);
        ensure(fits, "scores", "finite, below 1e30 and of the same shape as signs", "others")?;
        let costs = row_costs(self.c, &vec![0; n_rows], 2, weights, None)?;
        x.check_finite(ctx)?;

        let kernel = self.kernel.resolve(&x, weights, ctx)?;
        let gram = Gram::new(kernel.uncentered(), &x, ctx)?;
        let machines = self.solve_all(count, n_rows, ctx, |column, settings| {
            let (signs, settings) = (signs.column(column), Settings { bias: false, ..settings });
            let variables = signs.iter().zip(&costs).map(|(&sign, &cost)| Variable::new(sign, cost)).collect();
            let targets = (&signs - &scores.column(column)).to_vec();
            let mut solver = Solver::new(&gram, (0..n_rows).collect(), variables, targets, settings);
            let convergence = Convergence::of(solver.solve(ctx)?, settings);
            Ok(Machine { terms: solver.terms().collect(), bias: 0.0, convergence })
        })?;
        Ok(Correction { expansion: Expansion::new(&gram, Some((&x, kernel)), n_rows, &machines, |_| 0) })
    }
}

/// Fitted corrections to another model's scores. [`SvcParams::fit_correction`] has an example.
#[derive(Debug, Serialize, Deserialize)]
pub struct Correction {
    expansion: Expansion,
}

impl Correction {
    /// The machines, one for each column of scores.
    pub fn expansion(&self) -> &Expansion {
        &self.expansion
    }

    /// What to add to the scores of these rows.
    pub fn decision_function<'x>(&self, x: impl Into<Features<'x>>, ctx: &Context) -> Result<Array2<f64>> {
        self.expansion.evaluate(x, ctx)
    }
}

impl Portable for Correction {
    const KIND: &str = "svm.correction";

    fn n_columns(&self) -> usize {
        self.expansion.n_columns()
    }

    fn n_classes(&self) -> Option<usize> {
        None
    }

    fn checked(self) -> Result<Self> {
        require(!self.expansion.intercepts().is_empty(), "it has no machine")?;
        self.expansion.check(self.expansion.intercepts().len()).map(|()| self)
    }
}

//! Kernels and their parameters.

use serde::{Deserialize, Serialize};

use super::vectors::sum_stored;
use crate::data::Features;
use crate::error::ensure;
use crate::{Context, Result};

/// The similarity `K(x, z)` of two rows.
///
/// Parameters hold a `Kernel<Gamma>`, and a fitted model the `Kernel<f64>` that it came to.
///
/// ```
/// use hardcase::svm::{Gamma, Kernel};
///
/// assert_eq!(Kernel::default(), Kernel::Rbf { gamma: Gamma::Scale });
/// let cubic = Kernel::Polynomial { gamma: Gamma::Value(0.5), coef0: 1.0, degree: 3 };
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kernel<G = Gamma> {
    /// `x . z`.
    Linear,
    /// `(gamma x . z + coef0)^degree`.
    Polynomial {
        /// The scale of the product.
        gamma: G,
        /// The constant term.
        coef0: f64,
        /// The power.
        degree: u32,
    },
    /// `exp(-gamma |x - z|^2)`.
    Rbf {
        /// The inverse of the squared width.
        gamma: G,
    },
    /// `tanh(gamma x . z + coef0)`.
    Sigmoid {
        /// The scale of the product.
        gamma: G,
        /// The constant term.
        coef0: f64,
    },
    /// Each row already holds its kernel values with all the training rows.
    Precomputed,
}

/// A kernel's `gamma`, or the rule that takes it from the training rows.
///
/// ```
/// let kernel = hardcase::svm::Kernel::Rbf { gamma: hardcase::svm::Gamma::Value(0.1) };
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Gamma {
    /// One over the number of columns times the variance of all values, in which rows count by their weights.
    Scale,
    /// One over the number of columns.
    Auto,
    /// This number.
    Value(f64),
}

impl Default for Kernel {
    fn default() -> Self {
        Self::Rbf { gamma: Gamma::Scale }
    }
}

impl Kernel {
    /// The kernel with its `gamma` worked out.
    pub(super) fn resolve(self, x: &Features, weights: Option<&[f64]>, ctx: &Context) -> Result<Kernel<f64>> {
        let number = |gamma| match gamma {
            Gamma::Scale => scale_rule(x, weights, ctx),
            Gamma::Auto => Ok(1.0 / x.n_columns() as f64),
            Gamma::Value(value) => Ok(value),
        };
        let kernel = match self {
            Self::Linear => Kernel::Linear,
            Self::Polynomial { gamma, coef0, degree } => Kernel::Polynomial { gamma: number(gamma)?, coef0, degree },
            Self::Rbf { gamma } => Kernel::Rbf { gamma: number(gamma)? },
            Self::Sigmoid { gamma, coef0 } => Kernel::Sigmoid { gamma: number(gamma)?, coef0 },
            Self::Precomputed => Kernel::Precomputed,
        };
        kernel.check().map(|()| kernel)
    }
}

impl Kernel<f64> {
    /// `gamma` and `coef0`, which are 1 and 0 for a kernel without them.
    pub(super) fn coefficients(self) -> (f64, f64) {
        match self {
            Self::Linear | Self::Precomputed => (1.0, 0.0),
            Self::Rbf { gamma } => (gamma, 0.0),
            Self::Polynomial { gamma, coef0, .. } | Self::Sigmoid { gamma, coef0 } => (gamma, coef0),
        }
    }

    /// The same function, in a form whose rows are not shifted to their centre.
    pub(crate) fn uncentered(self) -> Self {
        if self == Self::Linear { Self::Polynomial { gamma: 1.0, coef0: 0.0, degree: 1 } } else { self }
    }

    pub(super) fn check(self) -> Result<()> {
        let (gamma, coef0) = self.coefficients();
        ensure((0.0..f64::INFINITY).contains(&gamma), "gamma", "finite and non-negative", gamma)?;
        ensure(coef0.is_finite(), "coef0", "finite", coef0)
    }
}

fn scale_rule(x: &Features, weights: Option<&[f64]>, ctx: &Context) -> Result<f64> {
    let (n_rows, width) = (x.n_rows(), x.n_columns());
    let chunk = super::rows_per_task(x);
    // The weighted mean of `value - about`, or of its square.
    let moment = |about: f64, squared: bool| -> Result<f64> {
        let term = |value: f64| (value - about) * if squared { value - about } else { 1.0 };
        let parts = ctx.map((0..n_rows).step_by(chunk), |first| {
            let (mut sum, mut mass) = (0.0, 0.0);
            for row in first..n_rows.min(first + chunk) {
                let weight = weights.map_or(1.0, |weights| weights[row]);
                if weight > 0.0 {
                    let (stored, row_sum) = sum_stored(x.row(row), term);
                    let unstored = if stored < width { (width - stored) as f64 * term(0.0) } else { 0.0 };
                    (sum, mass) = (sum + weight * (row_sum + unstored), mass + weight);
                }
            }
            Ok((sum, mass))
        })?;
        let (sum, mass) = parts.iter().fold((0.0, 0.0), |all, part| (all.0 + part.0, all.1 + part.1));
        Ok(sum / mass / width as f64)
    };
    let variance = moment(moment(0.0, false)?, true)?;
    ensure(variance.is_finite(), "X", "small enough to have a variance: scale it first", "overflow")?;
    Ok(if variance.is_normal() { 1.0 / (width as f64 * variance) } else { 1.0 })
}

//! What the kernel machines are given, and how their fits end.

use serde::{Deserialize, Serialize};

use super::Kernel;
use super::solver::{Outcome, Settings};
use crate::data::check_weights;
use crate::error::ensure;
use crate::{Context, Result};

/// Rounding errors of this size in the decision values are a good part of the margin, which is 1.
const TOO_NOISY: f64 = 0.25;
/// A problem with fewer rows than this gains little from threads of its own.
const LARGE: usize = 4000;

/// The parameters of a kernel SVM. The names and defaults are scikit-learn's.
///
/// ```
/// use hardcase::svm::{Gamma, Kernel, SvcParams};
///
/// let params = SvcParams { c: 10.0, kernel: Kernel::Rbf { gamma: Gamma::Value(0.5) }, ..SvcParams::default() };
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct SvcParams {
    /// The cost of a unit of hinge loss.
    pub c: f64,
    /// The kernel.
    pub kernel: Kernel,
    /// A factor of `c` for each class.
    pub class_weight: Option<Vec<f64>>,
    /// The largest violation of the optimality conditions to accept, as in LIBSVM.
    pub tol: f64,
    /// The most two-variable steps for one machine. `None` is 10 million, or 2,000 for each row if that is more.
    pub max_iter: Option<u64>,
    /// The number of variables that are optimised together, from 2 up. `None` follows the number of free ones.
    pub working_set_size: Option<usize>,
    /// Whether to set aside variables that have settled at a bound.
    pub shrinking: bool,
    /// The most memory for cached kernel rows on all threads together, in units of 2^20 bytes.
    pub cache_size: f64,
    /// Whether a tie in votes goes to the class with the larger sum of margins, not to the first.
    pub break_ties: bool,
}

impl Default for SvcParams {
    fn default() -> Self {
        Self {
            c: 1.0,
            kernel: Kernel::default(),
            class_weight: None,
            tol: 1e-3,
            max_iter: None,
            working_set_size: None,
            shrinking: true,
            cache_size: 200.0,
            break_ties: true,
        }
    }
}

impl SvcParams {
    pub(super) fn check(&self) -> Result<()> {
        check_positive("tol", self.tol)?;
        check_positive("cache_size", self.cache_size)?;
        let size = self.working_set_size.unwrap_or(2);
        ensure(size >= 2, "working_set_size", "at least 2", size)
    }

    /// Solves `count` problems of up to `n_rows` rows: side by side if that keeps the threads busy, and otherwise
    /// one after another on all threads. Results are in order.
    pub(super) fn solve_all<T: Send>(
        &self,
        count: usize,
        n_rows: usize,
        ctx: &Context,
        solve: impl Fn(usize, Settings) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let is_tiny = count.saturating_mul(n_rows) < 1000;
        let side_by_side = count > 1 && !is_tiny && (n_rows < LARGE || count >= 3 * ctx.threads());
        let sharers = if side_by_side { count.min(ctx.threads()) } else { 1 };
        // A quarter of the cache is for large working sets. Their size shapes the result, so it ignores the threads.
        let quarter = self.cache_size * f64::from(1 << 20) / 4.0;
        let most_at_once = ((quarter / (size_of::<f32>() * count.min(4)) as f64).sqrt() as usize).min(4096);
        let settings = Settings {
            bias: true,
            tol: self.tol,
            max_steps: self.max_iter.unwrap_or(2000 * n_rows.max(5000) as u64),
            working_set_size: self.working_set_size,
            shrinking: self.shrinking,
            cache_bytes: (3.0 * quarter) as usize / sharers,
            most_at_once,
        };
        ctx.begin("solver steps", 0);
        if side_by_side {
            ctx.map(0..count, |problem| solve(problem, settings))
        } else {
            (0..count).map(|problem| solve(problem, settings)).collect()
        }
    }
}

pub(super) fn check_positive(argument: &'static str, value: f64) -> Result<()> {
    ensure(value > 0.0 && value.is_finite(), argument, "positive and finite", value)
}

/// The cost of each row: `c` times its weight, times that of its class if it has one.
pub(super) fn row_costs<C: Copy + Into<Option<u32>>>(
    c: f64,
    y: &[C],
    n_classes: usize,
    weights: Option<&[f64]>,
    class_weight: Option<&[f64]>,
) -> Result<Vec<f64>> {
    check_positive("C", c)?;
    ensure(n_classes >= 2, "y", "of at least two classes", "1 class")?;
    weights.map_or(Ok(()), |weights| check_weights(weights, y.len()))?;
    if let Some(factors) = class_weight {
        let valid = factors.len() >= n_classes && factors.iter().all(|factor| (0.0..f64::INFINITY).contains(factor));
        ensure(valid, "class_weight", "a finite, non-negative number for each class", format_args!("{factors:?}"))?;
    }
    let factor = |row: usize| class_weight.zip(y[row].into()).map_or(1.0, |(factors, class)| factors[class as usize]);
    let costs = Vec::from_iter((0..y.len()).map(|row| c * weights.map_or(1.0, |weights| weights[row]) * factor(row)));
    ensure(costs.iter().all(|cost| cost.is_finite()), "C", "finite when multiplied by the weights", c)?;
    let any = costs.iter().zip(y).any(|(&cost, &class)| cost > 0.0 && class.into().is_some());
    ensure(any, "class_weight", "above zero, with sample_weight, in some labelled row", "all weights zero")?;
    Ok(costs)
}

/// Why a solver stopped.
///
/// ```
/// use hardcase::{Context, ndarray::array, svm::{Stop, SvcParams}};
///
/// let params = SvcParams { max_iter: Some(1), ..SvcParams::default() };
/// let model = params.fit(&array![[0.0], [1.0], [2.0], [3.0]], &[0, 1, 0, 1], None, &Context::default())?;
/// assert_eq!(model.expansion().convergence()[0].stop, Stop::MaxIter);
/// # Ok::<(), hardcase::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    /// It reached `tol`.
    Converged,
    /// It used up `max_iter`.
    MaxIter,
    /// Rounding errors are too large to reach `tol`, or to trust the result. Scaling the columns usually helps.
    Precision,
}

/// How the fit of one machine ended. [`Stop`] has an example.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Convergence {
    /// The work done, in the unit of `max_iter`.
    pub iterations: u64,
    /// What was left of the quantity that `tol` bounds.
    pub violation: f64,
    /// Why it stopped.
    pub stop: Stop,
}

impl Convergence {
    /// That of a machine with nothing to solve.
    pub(super) const IMMEDIATE: Self = Self { iterations: 0, violation: 0.0, stop: Stop::Converged };

    pub(super) fn new(iterations: u64, violation: f64, max_iter: u64, tol: f64) -> Self {
        let failure = if iterations >= max_iter { Stop::MaxIter } else { Stop::Precision };
        Self { iterations, violation, stop: if violation <= tol { Stop::Converged } else { failure } }
    }

    pub(super) fn of(outcome: Outcome, settings: Settings) -> Self {
        let plain = Self::new(outcome.steps, outcome.violation, settings.max_steps, settings.tol);
        if outcome.noise > TOO_NOISY { Self { stop: Stop::Precision, ..plain } } else { plain }
    }
}

//! Probabilities for the real mix of classes, from a model that was fitted on another.
//!
//! With `u` the model's probabilities, class `j` gets a probability in proportion to `exp(a ln(u_j + floor) + b_j)`.
//! For two classes that is Platt's scaling of the logit. The fit minimises the log loss on held-out rows plus
//! `(a - 1)^2 / 2`, which keeps the slope finite when those rows are separable. The intercepts are free, so each
//! class's mean probability equals its share of the rows.

use ndarray::{Array1, Array2, ArrayView2, Axis, s};
use serde::{Deserialize, Serialize};

use crate::data::{check_classes, check_weights};
use crate::error::ensure;
use crate::{Context, Result};

/// A model that is no better than chance keeps its ranking, and is all but flattened to the classes' shares.
const LEAST_SLOPE: f64 = 0.01;
/// Newton's method takes about ten.
const MOST_STEPS: usize = 100;

/// A map from a model's probabilities to true ones. For two classes it keeps the order of the rows.
///
/// ```
/// use hardcase::{Context, ndarray::Array2, sampling::Calibration};
///
/// // A model that says 50% for every row, where one in ten is of class 1.
/// let (said, y) = (Array2::from_elem((10, 2), 0.5), [0, 0, 0, 0, 0, 0, 0, 0, 0, 1]);
/// let calibration = Calibration::fit(said.view(), &y, None, 1e-3, &Context::default())?;
/// assert!((calibration.apply(said)?[[0, 1]] - 0.1).abs() < 1e-6);
/// # Ok::<(), hardcase::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Calibration {
    /// What is added to a probability before its logarithm is taken, since trees and votes give exact zeros.
    pub floor: f64,
    /// The slope `a`.
    pub slope: f64,
    /// For each class, `b`. It is minus infinity for a class without weight.
    pub intercepts: Vec<f64>,
}

impl Calibration {
    /// Fits the map to what a model `said` about rows that it was not fitted on. Only the ratios of `weights` count.
    ///
    /// # Errors
    /// Fails unless `said` holds probabilities, with a row for each of `y` and a column for each class.
    pub fn fit(said: ArrayView2<f64>, y: &[u32], weights: Option<&[f64]>, floor: f64, ctx: &Context) -> Result<Self> {
        let (n_rows, n_classes) = said.dim();
        let seen = check_classes(y, n_rows)?;
        ensure(seen <= n_classes, "probabilities", format_args!("given for {seen} classes"), n_classes)?;
        ensure(floor > 0.0 && floor <= 1.0, "floor", "in (0, 1]", floor)?;
        check_probabilities(said)?;
        weights.map_or(Ok(()), |weights| check_weights(weights, n_rows))?;
        let mut weights = weights.map_or_else(|| Array1::ones(n_rows), |weights| Array1::from(weights.to_vec()));
        weights /= weights.fold(0.0, |largest, &weight| weight.max(largest));
        weights *= weights.iter().filter(|&&weight| weight > 0.0).count() as f64 / weights.sum();
        let mut totals = Array1::<f64>::zeros(n_classes);
        y.iter().zip(&weights).for_each(|(&class, weight)| totals[class as usize] += weight);

        let problem = Problem { logs: said.mapv(|u| (u + floor).ln()), y, weights, totals };
        // The last parameter is the slope. At 0, these intercepts are already the best.
        let start: Array1<f64> = problem.totals.iter().map(|total| total.ln()).chain([LEAST_SLOPE]).collect();
        let mut best = problem.minimize(start.clone(), true, ctx)?;
        if best[n_classes] < LEAST_SLOPE {
            best = problem.minimize(start, false, ctx)?;
        }
        Ok(Self { floor, slope: best[n_classes], intercepts: best.slice(s![..-1]).to_vec() })
    }

    /// The true probabilities of rows for which the model `said` these.
    ///
    /// # Errors
    /// Fails unless `said` holds probabilities, with a column for each class.
    pub fn apply(&self, mut said: Array2<f64>) -> Result<Array2<f64>> {
        let n_classes = self.intercepts.len();
        ensure(
            said.ncols() == n_classes,
            "probabilities",
            format_args!("given for {n_classes} classes"),
            said.ncols(),
        )?;
        check_probabilities(said.view())?;
        said.mapv_inplace(|u| (u + self.floor).ln());
        Ok(softmax(said, self.slope, &self.intercepts))
    }
}

fn check_probabilities(said: ArrayView2<f64>) -> Result<()> {
    let stray = said.iter().find(|u| !(0.0..=1.0 + 1e-6).contains(*u));
    ensure(stray.is_none(), "probabilities", "from 0 to 1", stray.unwrap_or(&0.0))
}

fn softmax(mut logs: Array2<f64>, slope: f64, intercepts: &[f64]) -> Array2<f64> {
    for mut row in logs.outer_iter_mut() {
        row.iter_mut().zip(intercepts).for_each(|(log, intercept)| *log = slope * *log + intercept);
        let top = row.fold(f64::NEG_INFINITY, |top, &logit| logit.max(top));
        row.mapv_inplace(|logit| (logit - top).exp());
        row /= row.sum();
    }
    logs
}

struct Problem<'a> {
    logs: Array2<f64>,
    y: &'a [u32],
    weights: Array1<f64>,
    totals: Array1<f64>,
}

impl Problem<'_> {
    /// The objective, and every row's probabilities.
    fn evaluate(&self, parameters: &Array1<f64>) -> (f64, Array2<f64>) {
        let (intercepts, slope) = (parameters.slice(s![..-1]).to_vec(), parameters[self.totals.len()]);
        let p = softmax(self.logs.clone(), slope, &intercepts);
        let loss = |(row, &class): (usize, &u32)| -self.weights[row] * p[[row, class as usize]].max(1e-300).ln();
        (self.y.iter().enumerate().map(loss).sum::<f64>() + (slope - 1.0).powi(2) / 2.0, p)
    }

    /// Newton's method, with steps halved until they help.
    fn minimize(&self, mut parameters: Array1<f64>, frees_slope: bool, ctx: &Context) -> Result<Array1<f64>> {
        let (mut objective, mut p) = self.evaluate(&parameters);
        for _ in 0..MOST_STEPS {
            let (step, decrease) = self.newton_step(&p, parameters[self.totals.len()], frees_slope, ctx)?;
            if decrease <= 1e-13 * (1.0 + objective) {
                break;
            }
            let trials = (0..30).map(|halvings| &parameters + &step * 0.5_f64.powi(halvings));
            let better = trials.map(|trial| (self.evaluate(&trial), trial)).find(|trial| trial.0.0 < objective);
            let Some(better) = better else { break };
            ((objective, p), parameters) = better;
        }
        Ok(parameters)
    }

    /// The step and twice the decrease that it promises. Conjugate gradients need no matrix over pairs of classes.
    fn newton_step(&self, p: &Array2<f64>, slope: f64, frees_slope: bool, ctx: &Context) -> Result<(Array1<f64>, f64)> {
        let (last, freedom) = (self.totals.len(), f64::from(frees_slope));
        let weighted = p * &self.weights.view().insert_axis(Axis(1));
        // The logarithms less their expectation, which are the slope's share in each row's gradient.
        let centered = &self.logs - &(p * &self.logs).sum_axis(Axis(1)).insert_axis(Axis(1));
        let pulls = &weighted * &centered;
        let (masses, couplings) = (weighted.sum_axis(Axis(0)), pulls.sum_axis(Axis(0)) * freedom);
        let curvature = (&pulls * &centered).sum() + 1.0;
        let observed =
            self.y.iter().enumerate().map(|(row, &class)| self.weights[row] * centered[[row, class as usize]]);
        let join = |head: Array1<f64>, tail: f64| head.into_iter().chain([tail]).collect::<Array1<f64>>();
        let descent = join(&self.totals - &masses, freedom * (observed.sum::<f64>() + 1.0 - slope));
        let diagonal = join(masses.mapv(|mass| mass.max(1e-300)), curvature);
        let times_hessian = |v: &Array1<f64>| {
            let head = v.slice(s![..-1]);
            // Adding one number to all intercepts changes nothing, so the matrix needs a little damping.
            let product = &masses * &head * (1.0 + 1e-10) - p.dot(&head).dot(&weighted) + &couplings * v[last];
            join(product, couplings.dot(&head) + curvature * v[last])
        };

        let (mut step, mut residual) = (Array1::zeros(last + 1), descent.clone());
        let mut direction = &residual / &diagonal;
        let mut size = residual.dot(&direction);
        let enough = 1e-8 * size;
        for _ in 0..=last.min(50) {
            ctx.check()?;
            let image = times_hessian(&direction);
            let length = size / direction.dot(&image);
            if size <= enough || !(0.0..f64::INFINITY).contains(&length) {
                break;
            }
            step.scaled_add(length, &direction);
            residual.scaled_add(-length, &image);
            let scaled = &residual / &diagonal;
            let previous = std::mem::replace(&mut size, residual.dot(&scaled));
            direction = scaled + direction * (size / previous);
        }
        let decrease = step.dot(&descent);
        Ok((step, decrease))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Stream;

    /// Rows whose classes follow `truth` applied to what was said.
    fn sample(truth: &Calibration, n_rows: usize) -> (Array2<f64>, Vec<u32>) {
        let (mut stream, n_classes) = (Stream::new(0, 0), truth.intercepts.len());
        let said = softmax(Array2::from_shape_fn((n_rows, n_classes), |_| stream.normal()), 1.0, &vec![0.0; n_classes]);
        let draw = |p: ndarray::ArrayView1<f64>| {
            let below = p.iter().scan(stream.unit(), |left, share| (*left >= *share).then(|| *left -= share));
            below.count().min(n_classes - 1) as u32
        };
        let y = truth.apply(said.clone()).unwrap().outer_iter().map(draw).collect();
        (said, y)
    }

    #[test]
    fn a_known_map_is_recovered() {
        let truth = Calibration { floor: 1e-3, slope: 1.7, intercepts: vec![0.0, -3.0, f64::NEG_INFINITY, 1.0] };
        let (said, y) = sample(&truth, 10_000);
        let found = Calibration::fit(said.view(), &y, None, 1e-3, &Context::default()).unwrap();
        assert!((found.slope - 1.7).abs() < 0.08 && (found.intercepts[1] - found.intercepts[0] + 3.0).abs() < 0.2);
        for (class, mass) in found.apply(said).unwrap().sum_axis(Axis(0)).iter().enumerate() {
            assert!((mass - y.iter().filter(|&&each| each == class as u32).count() as f64).abs() < 0.01);
        }
    }

    #[test]
    fn a_model_that_is_worse_than_chance_is_flattened_and_not_reversed() {
        let (said, y) = sample(&Calibration { floor: 1e-3, slope: -2.0, intercepts: vec![0.0, -2.0] }, 500);
        assert_eq!(Calibration::fit(said.view(), &y, None, 1e-3, &Context::default()).unwrap().slope, LEAST_SLOPE);
    }
}

//! Coordinate descent for the squared hinge with an L1 penalty (Yuan, Chang, Hsieh and Lin, 2010).
//!
//! Each weight in turn takes a soft-thresholded Newton step, halved until the objective falls enough. Weights at zero
//! with a slope well inside the threshold are set aside, and checked again before the end.

use super::Problem;
use crate::data::{Csr, Dense, Features, Real, Row, with_rows};
use crate::simd::vectorized;
use crate::svm::vectors::sum_stored;
use crate::svm::{Convergence, n_stored};
use crate::{Context, Result, Stream, require_memory};

/// The share of the predicted decrease that a step has to achieve.
const SUFFICIENT: f64 = 0.01;
/// Values of a dense column that are visited at once.
const LANES: usize = 8;

/// The columns of the design.
pub(super) struct Columns {
    /// Those of `X`, as rows.
    given: Features<'static>,
    /// The last one, which is empty without an intercept.
    constant: Vec<f64>,
}

impl Columns {
    pub(super) fn new(x: &Features, constant: f64, ctx: &Context) -> Result<Self> {
        let bytes = with_rows!(x, rows => size_of_val(rows.values()), rows => 12 * rows.values().len());
        require_memory("the columns of X", bytes as f64)?;
        let given = with_rows!(
            x,
            rows => match is_mostly_zero(x) {
                true => nonzeros(rows, ctx)?.try_transpose(ctx)?.into(),
                false => transpose(rows, ctx)?.into(),
            },
            rows => rows.try_transpose(ctx)?.into(),
        );
        Ok(Self { given, constant: vec![constant; if constant == 0.0 { 0 } else { x.n_rows() }] })
    }

    fn get(&self, column: usize) -> Row<'_> {
        if column < self.given.n_rows() { self.given.row(column) } else { Row::Dense64(&self.constant) }
    }

    fn len_of(&self, column: usize) -> usize {
        match self.get(column) {
            Row::Dense32(values) | Row::Sparse32((_, values)) => values.len(),
            Row::Dense64(values) | Row::Sparse64((_, values)) => values.len(),
        }
    }
}

/// Whether a sample has so few nonzero values that visiting those alone beats visiting all in vectors.
fn is_mostly_zero(x: &Features) -> bool {
    let sample = Stream::new(0, 0).spread(x.n_rows(), 64);
    let nonzero: f64 = sample.iter().map(|&row| sum_stored(x.row(row), |value| f64::from(value != 0.0)).1).sum();
    LANES as f64 * nonzero < (sample.len() * n_stored(x) / x.n_rows()) as f64
}

fn nonzeros<T: Real>(x: &Dense<T>, ctx: &Context) -> Result<Csr<'static, T>> {
    let (mut indptr, mut indices, mut values) = (vec![0], Vec::new(), Vec::new());
    for row in ctx.until_cancelled(0..x.shape().0) {
        for (&value, column) in x.row(row).iter().zip(0..).filter(|&(&value, _)| value != T::default()) {
            indices.push(column);
            values.push(value);
        }
        indptr.push(values.len());
    }
    ctx.check().map(|()| Csr::from_valid(indptr, indices, values, x.shape().1))
}

fn transpose<T: Real>(x: &Dense<T>, ctx: &Context) -> Result<Dense<'static, T>> {
    const BAND: usize = 16;
    let ((n_rows, width), mut values) = (x.shape(), vec![T::default(); x.values().len()]);
    ctx.for_each(values.chunks_mut(BAND * n_rows).zip((0..).step_by(BAND)), |(columns, first)| {
        for row in ctx.until_cancelled(0..n_rows) {
            columns.chunks_exact_mut(n_rows).zip(&x.row(row)[first..]).for_each(|(column, &value)| column[row] = value);
        }
        ctx.check()
    })?;
    Dense::new(values, width, n_rows)
}

/// What a visit to a column needs of each row.
struct States {
    /// The label less the output.
    residuals: Vec<f64>,
    /// The cost times the label.
    signed_costs: Vec<f64>,
}

/// What a row adds to two sums, given its value in a column, its residual and its signed cost.
trait Term: Fn(f64, &mut f64, f64) -> [f64; 2] {}

impl<F: Fn(f64, &mut f64, f64) -> [f64; 2]> Term for F {}

impl States {
    /// The two sums over a column's rows.
    #[inline(always)]
    fn sum(&mut self, column: Row, term: impl Term) -> [f64; 2] {
        match column {
            Row::Dense32(values) => self.sum_dense(values, term),
            Row::Dense64(values) => self.sum_dense(values, term),
            Row::Sparse32(column) => self.sum_sparse(column, term),
            Row::Sparse64(column) => self.sum_sparse(column, term),
        }
    }

    #[inline(always)]
    fn sum_sparse<T: Real>(&mut self, (rows, values): (&[u32], &[T]), term: impl Term) -> [f64; 2] {
        let (costs, residuals) = (&self.signed_costs[..self.residuals.len()], &mut self.residuals[..]);
        let (mut first, mut second) = (0.0, 0.0);
        for (&row, &value) in rows.iter().zip(values) {
            let [a, b] = term(value.into(), &mut residuals[row as usize], costs[row as usize]);
            (first, second) = (first + a, second + b);
        }
        [first, second]
    }

    #[inline(always)]
    fn sum_dense<T: Real>(&mut self, values: &[T], term: impl Term) -> [f64; 2] {
        vectorized(
            #[inline(always)]
            || {
                let (values, costs) = (values.as_chunks::<LANES>(), self.signed_costs.as_chunks::<LANES>());
                let (residuals, mut first, mut second) =
                    (self.residuals.as_chunks_mut::<LANES>(), [0.0; LANES], [0.0; LANES]);
                for ((&values, &costs), stored) in values.0.iter().zip(costs.0).zip(residuals.0) {
                    let mut residuals = *stored;
                    for lane in 0..LANES {
                        let [a, b] = term(values[lane].into(), &mut residuals[lane], costs[lane]);
                        (first[lane], second[lane]) = (first[lane] + a, second[lane] + b);
                    }
                    *stored = residuals;
                }
                // Opaque to the optimiser, which would otherwise shape the loop's vectors to suit what follows.
                let mut sums = std::hint::black_box([first, second]).map(|lanes| lanes.iter().sum::<f64>());
                for ((&value, &cost), residual) in values.1.iter().zip(costs.1).zip(residuals.1) {
                    let [a, b] = term(value.into(), residual, cost);
                    sums = [sums[0] + a, sums[1] + b];
                }
                sums
            },
        )
    }
}

/// `value` for a row inside the margin, and otherwise zero.
#[inline(always)]
fn if_inside(value: f64, residual: f64, signed_cost: f64) -> f64 {
    // A mask, since no branch predictor can learn which rows those are.
    f64::from_bits(value.to_bits() & u64::from(residual * signed_cost > 0.0).wrapping_neg())
}

pub(super) fn solve(problem: &Problem, columns: &Columns, ctx: &Context) -> Result<(Vec<f64>, Convergence)> {
    let (max_iter, tol) = (problem.params.max_iter, problem.primal_tol());
    let signed_costs = problem.signs.iter().zip(problem.costs).map(|(sign, cost)| sign * cost).collect();
    let mut states = States { residuals: problem.signs.clone(), signed_costs };
    let mut weights = vec![0.0_f64; problem.design.x.n_columns() + 1];
    let all = Vec::from_iter((0..weights.len()).filter(|&column| columns.len_of(column) > 0));
    let (mut active, mut first_total, mut goal, mut margin) = (all.clone(), None, 0.0, f64::INFINITY);
    let (mut violation, mut unchecked, mut stream) = (f64::INFINITY, 0, Stream::new(problem.params.seed, 0));
    for iterations in 1..=max_iter {
        let is_whole = active.len() == all.len();
        let (mut total, mut worst, mut kept) = (0.0, 0.0_f64, Vec::with_capacity(active.len()));
        stream.shuffle(&mut active);
        for &column in &active {
            let (column_values, weight) = (columns.get(column), &mut weights[column]);
            unchecked += 8 + columns.len_of(column);
            if unchecked > 1 << 18 {
                unchecked = 0;
                ctx.check()?;
            }
            let (slope, curvature) = derivatives(column_values, &mut states);
            let excess = if *weight == 0.0 { slope.abs() - 1.0 } else { (slope + weight.signum()).abs() };
            if excess > 0.0 {
                (total, worst) = (total + excess, worst.max(excess));
                descend(column_values, &mut states, weight, slope, curvature);
            }
            if excess >= -margin {
                kept.push(column);
            }
        }
        ctx.advance(1);
        let relative = if total > 0.0 { total / *first_total.get_or_insert(total) } else { 0.0 };
        (active, margin) = (kept, worst / problem.rows.len() as f64);
        if is_whole {
            (violation, goal) = (relative, tol.max(0.1 * relative));
            if violation <= tol {
                return Ok((weights, Convergence::new(iterations, violation, max_iter, tol)));
            }
        } else if relative <= goal {
            active.clone_from(&all);
        }
    }
    Ok((weights, Convergence::new(max_iter, violation, max_iter, tol)))
}

/// The loss's first and second derivatives in one weight.
fn derivatives(column: Row, states: &mut States) -> (f64, f64) {
    let [descent, curvature] = states.sum(
        column,
        #[inline(always)]
        |value, residual, cost| {
            let pull = if_inside(cost.abs() * value, *residual, cost);
            [pull * *residual, pull * value]
        },
    );
    (-2.0 * descent, f64::max(2.0 * curvature, 1e-12))
}

fn descend(column: Row, states: &mut States, weight: &mut f64, slope: f64, curvature: f64) {
    let mut step = (-*weight).min((1.0 - slope) / curvature).max((-1.0 - slope) / curvature);
    let mut predicted = (*weight + step).abs() - weight.abs() + slope * step;
    let (mut taken, mut loss_change) = (0.0, 0.0);
    for _ in 0..60 {
        let further = step - taken;
        loss_change += states.sum(
            column,
            #[inline(always)]
            move |value, residual, cost| {
                let before = if_inside(*residual, *residual, cost);
                *residual -= further * value;
                let after = if_inside(*residual, *residual, cost);
                [cost.abs() * (after - before) * (after + before), 0.0]
            },
        )[0];
        taken = step;
        let change = (*weight + step).abs() - weight.abs() + loss_change;
        // The last test ends the search once the decrease is too small to be measured.
        if change <= SUFFICIENT * predicted || predicted.abs() < 1e-14 {
            break;
        }
        (step, predicted) = (step / 2.0, predicted / 2.0);
    }
    *weight += taken;
}

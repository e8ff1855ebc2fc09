//! The dual solver behind every kernel machine.
//!
//! It minimises `b'Kb / 2 - t'b` subject to `low <= b <= high` and, if there is a bias, `sum b = 0`. The decision
//! function is `sum b_i K(x_i, x) + bias`. For an ordinary SVM `t` holds the labels, `b_i = y_i alpha_i`, and the
//! bounds are 0 and `y_i C_i`. With the slopes `g = t - Kb`, the *violation* is the highest slope of a variable that
//! can rise less the lowest of one that can fall, and the solver stops when that is at most `tol`, as LIBSVM does.
//!
//! This is SVMLight's decomposition (Joachims, 1999). A working set is optimised with the other variables frozen,
//! and then all slopes are updated by one product with the rows that changed. Half of each set is the worst
//! violators, and half is carried over, free variables first (Serafini and Zanni, 2005).
//!
//! Shrinking is recursive. Once half the variables look settled at a bound, the rest are solved as a problem of their
//! own, which may shrink in turn. The net change is then applied to all slopes, so no result rests on the guess.

use super::gram::Gram;
use super::matrix::{Matrix, Square, Term};
use super::smo::Smo;
use super::vectors::gather;
use crate::error::ensure;
use crate::{Context, Result};

/// The automatic working set holds twice the free variables, within these limits.
const AUTOMATIC_SIZE: (usize, usize) = (256, 1024);
/// A working set is solved until the violation has fallen to this share. Closer would be undone by the next set.
const ROUND_GOAL: f64 = 0.3;
/// The same for a shrunken problem, after which the variables that were set aside are checked.
const PART_GOAL: f64 = 0.1;
/// A variable at a bound is settled if its slope is this share of the way from the bias to the farthest violator's.
const SETTLED: f64 = 0.25;

/// One variable and its bounds, between which 0 lies.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Variable {
    pub(crate) value: f64,
    pub(crate) low: f64,
    pub(crate) high: f64,
}

impl Variable {
    /// A variable at 0 for a row with the label `sign` and this cost.
    pub(crate) fn new(sign: f64, cost: f64) -> Self {
        Self { value: 0.0, low: (sign * cost).min(0.0), high: (sign * cost).max(0.0) }
    }

    #[inline(always)]
    pub(super) fn can_rise(&self) -> bool {
        self.value < self.high
    }

    #[inline(always)]
    pub(super) fn can_fall(&self) -> bool {
        self.value > self.low
    }

    #[inline(always)]
    pub(super) fn is_free(&self) -> bool {
        self.can_rise() & self.can_fall()
    }

    /// Moves by `step`, landing exactly on a bound that it reaches.
    #[inline(always)]
    pub(super) fn shift(&mut self, step: f64) {
        self.value = if step >= self.high - self.value {
            self.high
        } else if step <= self.low - self.value {
            self.low
        } else {
            self.value + step
        };
    }
}

/// How to solve.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    pub(crate) bias: bool,
    pub(crate) tol: f64,
    pub(crate) max_steps: u64,
    /// `None` lets it follow the number of free variables.
    pub(crate) working_set_size: Option<usize>,
    pub(crate) shrinking: bool,
    pub(crate) cache_bytes: usize,
    /// The most variables to take as one automatic working set, where a good part of them are free.
    pub(crate) most_at_once: usize,
}

/// How a call to [`Solver::solve`] ended.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Outcome {
    pub(crate) bias: f64,
    pub(crate) steps: u64,
    pub(crate) violation: f64,
    /// The typical error that rounding the kernel to `f32` leaves in a decision value.
    pub(crate) noise: f64,
}

/// A problem and its current solution. It can be changed and solved again, which starts from where it stood.
pub(crate) struct Solver<'a> {
    settings: Settings,
    matrix: Matrix<'a>,
    square: Square,
    variables: Vec<Variable>,
    slopes: Vec<f64>,
    /// The largest diagonal kernel value seen.
    magnitude: f32,
}

/// The state of the optimality conditions.
struct Survey {
    highest: f64,
    lowest: f64,
    bias: f64,
    n_free: usize,
}

impl<'a> Solver<'a> {
    /// A problem with one variable, at 0, and one target for each of `rows`, which may repeat.
    pub(crate) fn new(
        gram: &'a Gram<'a>,
        rows: Vec<usize>,
        variables: Vec<Variable>,
        targets: Vec<f64>,
        settings: Settings,
    ) -> Self {
        let matrix = Matrix::new(gram, rows, settings.cache_bytes);
        Self { settings, matrix, square: Square::default(), variables, slopes: targets, magnitude: 0.0 }
    }

    pub(crate) fn variables(&self) -> &[Variable] {
        &self.variables
    }

    /// The position and value of each variable that is not 0.
    pub(crate) fn terms(&self) -> impl Iterator<Item = (usize, f64)> {
        self.variables.iter().map(|variable| variable.value).enumerate().filter(|&(_, value)| value != 0.0)
    }

    /// Each target less the decision function without its bias.
    pub(crate) fn slopes(&self) -> &[f64] {
        &self.slopes
    }

    /// Adds `change` to the target of one variable.
    pub(crate) fn move_target(&mut self, position: usize, change: f64) {
        self.slopes[position] += change;
    }

    /// A warm start: replaces the variables and their bounds. With a bias, their sum is first brought to 0 by moving
    /// those whose slopes most favour it.
    pub(crate) fn restart(&mut self, mut variables: Vec<Variable>, ctx: &Context) -> Result<()> {
        let mut excess: f64 = variables.iter().map(|variable| variable.value).sum();
        if self.settings.bias && excess != 0.0 {
            let sign = excess.signum();
            let can_help = |&at: &usize| if sign > 0.0 { variables[at].can_fall() } else { variables[at].can_rise() };
            let mut order: Vec<usize> = (0..variables.len()).filter(can_help).collect();
            order.sort_by(|&a, &b| (sign * self.slopes[a]).total_cmp(&(sign * self.slopes[b])));
            for at in order {
                let before = variables[at].value;
                variables[at].shift(-excess);
                excess += variables[at].value - before;
                if variables[at].is_free() {
                    break;
                }
            }
        }
        self.adopt(&Vec::from_iter(0..variables.len()), &variables, ctx).map(drop)
    }

    /// Solves to the tolerance, unless the steps run out or rounding stops all progress.
    pub(crate) fn solve(&mut self, ctx: &Context) -> Result<Outcome> {
        let steps = self.descend(self.settings.tol, self.settings.max_steps, ctx)?;
        let Survey { highest, lowest, bias, .. } = self.survey()?;
        let norm = self.variables.iter().map(|variable| variable.value.powi(2)).sum::<f64>().sqrt();
        let noise = if self.matrix.is_exact() { 0.0 } else { f64::from(self.magnitude * f32::EPSILON) * norm };
        Ok(Outcome { bias, steps, violation: (highest - lowest).max(0.0), noise })
    }

    fn descend(&mut self, tol: f64, max_steps: u64, ctx: &Context) -> Result<u64> {
        let (mut steps, mut recent) = (0, Vec::new());
        // Shrinking waits for a round on the whole problem, so that each level makes progress of its own.
        let mut may_shrink = false;
        loop {
            ctx.check()?;
            let survey = self.survey()?;
            let violation = survey.highest - survey.lowest;
            if violation <= tol || steps >= max_steps {
                return Ok(steps);
            }
            // Rounds get shorter as the steps run out, so that a fit which is cut off ends on fresh slopes.
            let allowance = (max_steps - steps).div_ceil(2);
            if let Some(kept) = may_shrink.then(|| self.unsettled(&survey)).flatten() {
                let mut part = Solver {
                    matrix: self.matrix.narrow(&kept),
                    square: Square::default(),
                    variables: gather(&self.variables, &kept),
                    slopes: gather(&self.slopes, &kept),
                    ..*self
                };
                let goal = violation * PART_GOAL;
                steps += part.descend(if goal < 3.0 * tol { tol } else { goal }, allowance, ctx)?;
                self.magnitude = part.magnitude;
                let Solver { variables, .. } = { part };
                may_shrink = self.adopt(&kept, &variables, ctx)?;
                continue;
            }
            recent = self.select(&survey, &recent);
            let mut members = recent.clone();
            members.sort_unstable();
            self.matrix.load(&members, &mut self.square, ctx)?;
            let diagonal = self.square.values.iter().step_by(self.square.stride + 1).take(members.len());
            self.magnitude = diagonal.fold(self.magnitude, |largest, value| largest.max(value.abs()));

            let mut variables = gather(&self.variables, &members);
            let slopes = members.iter().map(|&member| self.slopes[member] - survey.bias);
            let most = allowance.min(1000 + 10 * members.len().min(2000) as u64);
            let share = if members.len() == self.variables.len() { PART_GOAL } else { ROUND_GOAL };
            let goal = (violation * share).max(0.9 * tol);
            let taken = Smo::new(&self.square, &mut variables, slopes).run(self.settings.bias, goal as f32, most);
            ctx.advance(taken as usize);
            steps += taken;
            if !self.adopt(&members, &variables, ctx)? {
                return Ok(steps);
            }
            may_shrink = self.settings.shrinking;
        }
    }

    /// Takes on new variables at these positions and updates every slope. Returns whether any value changed.
    fn adopt(&mut self, positions: &[usize], variables: &[Variable], ctx: &Context) -> Result<bool> {
        let mut terms = Vec::new();
        for (&position, variable) in positions.iter().zip(variables) {
            let scale = std::mem::replace(&mut self.variables[position], *variable).value - variable.value;
            if scale != 0.0 {
                terms.push(Term { position, scale, keep: variable.is_free() });
            }
        }
        self.matrix.add(&terms, &self.square, &mut self.slopes, ctx)?;
        Ok(!terms.is_empty())
    }

    fn survey(&self) -> Result<Survey> {
        let (mut highest, mut lowest, mut free_sum, mut n_free, mut finite) =
            (f64::NEG_INFINITY, f64::INFINITY, 0.0, 0, true);
        for (variable, &slope) in self.variables.iter().zip(&self.slopes) {
            // Written without branches that depend on the labels, which no predictor can learn.
            let (rises, falls) = (variable.can_rise(), variable.can_fall());
            if rises & (slope > highest) | falls & (slope < lowest) {
                highest = if rises { highest.max(slope) } else { highest };
                lowest = if falls { lowest.min(slope) } else { lowest };
            }
            if rises & falls {
                (free_sum, n_free) = (free_sum + slope, n_free + 1);
            }
            finite &= slope.abs() < f32::MAX.into();
        }
        ensure(finite, "kernel", "finite and, times C, within the range of float32: scale X or lower C", "overflow")?;
        if !self.settings.bias {
            let steepest = highest.max(-lowest);
            return Ok(Survey { highest: steepest, lowest: -steepest, bias: 0.0, n_free });
        }
        let bias = match (highest.is_finite(), lowest.is_finite()) {
            _ if n_free > 0 => free_sum / n_free as f64,
            (true, true) => highest.midpoint(lowest),
            (true, false) => highest,
            (false, true) => lowest,
            (false, false) => 0.0,
        };
        Ok(Survey { highest, lowest, bias, n_free })
    }

    /// The variables that may still move, if they are few enough to be worth solving apart.
    fn unsettled(&self, survey: &Survey) -> Option<Vec<usize>> {
        let reach = |extreme: f64| survey.bias + SETTLED * (extreme - survey.bias);
        let (floor, ceiling) = (reach(survey.lowest).min(survey.highest), reach(survey.highest).max(survey.lowest));
        let may_move = |&at: &usize| {
            let (variable, slope) = (self.variables[at], self.slopes[at]);
            variable.can_rise() & (slope >= floor) | variable.can_fall() & (slope <= ceiling) | variable.is_free()
        };
        let (len, count) = (self.variables.len(), (0..self.variables.len()).filter(may_move).count());
        (len > 64 && 2 * count <= len).then(|| (0..len).filter(may_move).collect())
    }

    /// The next working set, newest members first, given the last one in that order.
    fn select(&self, survey: &Survey, last: &[usize]) -> Vec<usize> {
        let len = self.variables.len();
        let size = self.settings.working_set_size.unwrap_or_else(|| {
            let size = (2 * survey.n_free).clamp(AUTOMATIC_SIZE.0, AUTOMATIC_SIZE.1);
            let is_busy = len <= self.settings.most_at_once.min(3 * survey.n_free);
            if is_busy || 2 * len <= 3 * size { len } else { size }
        });
        if len <= size {
            return (0..len).collect();
        }
        let per_side = ((size - last.len().min(size / 2)) / 2).max(1);
        let (mut taken, mut members) = (vec![false; len], Vec::with_capacity(size));
        let risers = self.steepest(per_side, 1.0, survey.lowest, Variable::can_rise);
        let fallers = self.steepest(per_side, -1.0, survey.highest, Variable::can_fall);
        let carried = |free: bool| last.iter().filter(move |&&member| self.variables[member].is_free() == free);
        for &member in risers.iter().chain(&fallers).chain(carried(true)).chain(carried(false)) {
            if members.len() < size && !std::mem::replace(&mut taken[member], true) {
                members.push(member);
            }
        }
        members
    }

    /// Up to `count` movable variables with the highest `sign * slope`, beyond `limit`. Ties go to the first.
    fn steepest(&self, count: usize, sign: f64, limit: f64, can_move: impl Fn(&Variable) -> bool) -> Vec<usize> {
        let (mut found, mut bar) = (Vec::with_capacity(4 * count), sign * limit);
        let cut = |found: &mut Vec<(f64, usize)>| {
            let last = found.select_nth_unstable_by(count - 1, |a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1))).1.0;
            found.truncate(count);
            last
        };
        for (position, (variable, slope)) in self.variables.iter().zip(&self.slopes).enumerate() {
            if can_move(variable) & (sign * slope > bar) {
                found.push((sign * slope, position));
                if found.len() == 4 * count {
                    bar = cut(&mut found);
                }
            }
        }
        if found.len() > count {
            cut(&mut found);
        }
        let mut positions: Vec<usize> = found.into_iter().map(|(_, position)| position).collect();
        positions.sort_unstable();
        positions
    }
}

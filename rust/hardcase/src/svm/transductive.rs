//! The transductive SVM (Joachims, 1999), with multiple switches (Sindhwani and Keerthi, 2006).
//!
//! A machine minimises `|w|^2 / 2 + C sum_L hinge(y f) + C_u sum_U hinge(z f)` over `f` and over labels `z` for the
//! unlabelled rows, of which a fixed number are positive. It starts from the supervised machine, and alternates
//! between solving for `f` and swapping every pair of labels that lowers the loss, while `C_u` doubles from almost
//! nothing to its target. Each solve starts from the last. The minimum that it finds is local.
//!
//! The balance binds `z` and not `f`: where most rows lie inside the margin, the loss hardly depends on the bias, and
//! `f` can have one sign everywhere. So the bias is moved at the end until the signs of `f` are balanced too,
//! to within a standard error if the share was estimated from the labelled rows.

use ndarray::Array2;
use serde::{Deserialize, Serialize};

use super::expansion::Machine;
use super::gram::Gram;
use super::params::{check_positive, row_costs};
use super::solver::{Settings, Solver, Variable};
use super::{Convergence, Expansion, Stop, SvcParams, votes};
use crate::data::{Features, check_classes};
use crate::error::ensure;
use crate::persist::{Portable, packed, require};
use crate::{Context, Result};

/// `C_u` starts at its target halved this many times.
const DOUBLINGS: i32 = 16;
/// Swaps lower the objective, so they end. This only bounds how long that may take at one `C_u`.
const MOST_SWAP_ROUNDS: usize = 200;

/// The parameters of a transductive SVM.
///
/// ```
/// use hardcase::{Context, ndarray::array, svm::TransductiveSvcParams};
///
/// // The gap lies between 1 and 6, though the labelled rows alone would put the boundary at 7.
/// let x = array![[1.0], [13.0], [-1.0], [0.0], [0.5], [6.0], [6.5], [8.0]];
/// let y = [Some(0), Some(1), None, None, None, None, None, None];
/// let ctx = Context::default();
/// let model = TransductiveSvcParams::default().fit(&x, &y, None, &ctx)?;
/// assert_eq!(model.transduction(), [0, 1, 0, 0, 0, 1, 1, 1]);
/// assert_eq!(model.predict(&array![[5.0]], &ctx)?, [1]);
/// assert!(model.decision_function(&array![[2.0]], &ctx)?[[0, 0]] < 0.0);
/// assert_eq!(model.expansion().intercepts().len(), 1);
/// # Ok::<(), hardcase::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TransductiveSvcParams {
    /// The kernel, the cost of labelled rows and the solver. `max_iter` bounds each solve.
    pub svc: SvcParams,
    /// The cost of an unlabelled row. `None` gives all of them together `c` times the weight of the labelled ones,
    /// but none more than `c`.
    pub c_unlabeled: Option<f64>,
    /// Each class's share of the unlabelled rows, up to a factor. `None` is its share of the labelled ones.
    pub class_prior: Option<Vec<f64>>,
}

impl TransductiveSvcParams {
    /// Fits on rows whose class is `None` if unknown. With more than two classes, each has a machine against the
    /// rest, and every machine sees all the unlabelled rows.
    pub fn fit<'x>(
        &self,
        x: impl Into<Features<'x>>,
        y: &[Option<u32>],
        weights: Option<&[f64]>,
        ctx: &Context,
    ) -> Result<TransductiveSvc> {
        let x = x.into();
        x.check_for_fit()?;
        self.svc.check()?;
        let n_classes = check_classes(y, x.n_rows())?;
        let mut costs = row_costs(self.svc.c, y, n_classes, weights, self.svc.class_weight.as_deref())?;
        let rows = Vec::from_iter((0..y.len()).filter(|&row| costs[row] > 0.0));
        let weight = |row: usize| weights.map_or(1.0, |weights| weights[row]);
        let (mut labeled, mut unlabeled) = (vec![0.0; n_classes], 0.0);
        for &row in &rows {
            *y[row].map_or(&mut unlabeled, |class| &mut labeled[class as usize]) += weight(row);
        }
        let automatic = self.svc.c * (labeled.iter().sum::<f64>() / unlabeled).min(1.0);
        self.c_unlabeled.map_or(Ok(()), |cost| check_positive("C_unlabeled", cost))?;
        let c_unlabeled = self.c_unlabeled.unwrap_or(automatic);
        rows.iter().filter(|&&row| y[row].is_none()).for_each(|&row| costs[row] = c_unlabeled * weight(row));
        let shares = self.shares(&labeled)?;
        x.check_finite(ctx)?;

        let kernel = self.svc.kernel.resolve(&x, weights, ctx)?;
        let gram = Gram::new(kernel, &x, ctx)?;
        let classes = votes::singled_out(n_classes);
        let machines = self.svc.solve_all(classes.len(), rows.len(), ctx, |machine, settings| {
            let class = classes.start + machine;
            let n_present = labeled.iter().filter(|&&weight| weight > 0.0).count();
            if labeled[class] == 0.0 || n_present == 1 {
                let bias = if labeled[class] == 0.0 { votes::NEVER } else { 1.0 };
                return Ok(Machine { terms: Vec::new(), bias, convergence: Convergence::IMMEDIATE });
            }
            let sign = |row: usize| y[row].map_or(0.0, |label| if label as usize == class { 1.0 } else { -1.0 });
            let (labels, costs) = rows.iter().map(|&row| (sign(row), costs[row])).unzip();
            Annealing::new(&gram, &rows, labels, costs, settings).run(
                shares[class],
                self.class_prior.is_none(),
                &rows,
                ctx,
            )
        })?;
        let expansion = Expansion::new(&gram, Some((&x, kernel)), y.len(), &machines, |_| 0);
        let predicted = votes::winners(&expansion.evaluate(&x, ctx)?);
        let transduction = y.iter().zip(predicted).map(|(label, predicted)| label.unwrap_or(predicted)).collect();
        Ok(TransductiveSvc { expansion, n_classes, transduction })
    }

    fn shares(&self, labeled: &[f64]) -> Result<Vec<f64>> {
        let prior = self.class_prior.as_deref().unwrap_or(labeled);
        let total: f64 = prior.iter().sum();
        let valid = prior.len() == labeled.len() && prior.iter().all(|&share| share >= 0.0);
        let requirement = format!("{} non-negative numbers with a positive, finite sum", labeled.len());
        ensure(valid && total > 0.0 && total.is_finite(), "class_prior", requirement, format_args!("{prior:?}"))?;
        Ok(prior.iter().map(|share| share / total).collect())
    }
}

/// The search for one machine. Rows are counted by their position in the solver.
struct Annealing<'a> {
    solver: Solver<'a>,
    settings: Settings,
    /// 1 or -1, and 0 for an unlabelled row that has not been given one yet.
    labels: Vec<f64>,
    costs: Vec<f64>,
    unlabeled: Vec<usize>,
    bias: f64,
    convergence: Convergence,
}

impl<'a> Annealing<'a> {
    fn new(gram: &'a Gram, rows: &[usize], labels: Vec<f64>, costs: Vec<f64>, settings: Settings) -> Self {
        let variables = labels.iter().zip(&costs).map(|(&label, &cost)| Variable::new(label, cost)).collect();
        let solver = Solver::new(gram, rows.to_vec(), variables, labels.clone(), settings);
        let unlabeled = (0..labels.len()).filter(|&position| labels[position] == 0.0).collect();
        Self { solver, settings, labels, costs, unlabeled, bias: 0.0, convergence: Convergence::IMMEDIATE }
    }

    fn run(&mut self, mut share: f64, is_estimate: bool, rows: &[usize], ctx: &Context) -> Result<Machine> {
        self.solve(ctx)?;
        if !self.unlabeled.is_empty() {
            let (n_unlabeled, n_labeled) = (self.unlabeled.len() as f64, (rows.len() - self.unlabeled.len()) as f64);
            let variance = share * (1.0 - share) * (1.0 / n_labeled + 1.0 / n_unlabeled);
            let error = if is_estimate { variance.sqrt() } else { 0.0 };
            // The supervised machine is the better guide where it has most of the rows, or has found a plausible gap.
            let found = self.share_where(|output| output > 0.0);
            let is_in_gap =
                self.share_where(|output| output.abs() < 0.5) < 0.05 && (found - share).abs() <= 3.0 * error;
            if is_estimate && (is_in_gap || n_unlabeled < n_labeled) {
                share = found;
            }
            self.anneal(share, ctx)?;
            self.balance(share, error);
        }
        let terms = self.solver.terms().map(|(position, value)| (rows[position], value)).collect();
        Ok(Machine { terms, bias: self.bias, convergence: self.convergence })
    }

    /// The share of the unlabelled rows' cost that lies on rows with such an output.
    fn share_where(&self, holds: impl Fn(f64) -> bool) -> f64 {
        let cost = |&position: &usize| self.costs[position];
        let part: f64 = self.unlabeled.iter().filter(|&&position| holds(self.output(position))).map(cost).sum();
        part / self.unlabeled.iter().map(cost).sum::<f64>()
    }

    /// The unlabelled rows from the highest output down.
    fn ranked(&self) -> Vec<usize> {
        let mut ranked = Vec::from_iter(self.unlabeled.iter().map(|&position| (self.output(position), position)));
        ranked.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
        ranked.into_iter().map(|(_, position)| position).collect()
    }

    /// How many of the first `ranked` rows come nearest to this share of their cost.
    fn count_for(&self, share: f64, ranked: &[usize]) -> usize {
        let costs = ranked.iter().map(|&position| self.costs[position]);
        let mut left = share * costs.clone().sum::<f64>();
        let fits = |&cost: &f64| {
            left -= cost;
            left >= -cost / 2.0
        };
        costs.take_while(fits).count()
    }

    fn anneal(&mut self, share: f64, ctx: &Context) -> Result<()> {
        let ranked = self.ranked();
        let n_positive = self.count_for(share, &ranked);
        let mut variables = self.solver.variables().to_vec();
        for (rank, &position) in ranked.iter().enumerate() {
            let label = if rank < n_positive { 1.0 } else { -1.0 };
            variables[position] = self.relabel(position, label, 0.5_f64.powi(DOUBLINGS));
        }
        for halvings in (0..=DOUBLINGS).rev() {
            for round in 1.. {
                self.solver.restart(variables, ctx)?;
                self.solve(ctx)?;
                variables = self.solver.variables().to_vec();
                if self.convergence.stop == Stop::MaxIter {
                    return Ok(());
                }
                let swaps = self.swaps();
                if swaps.is_empty() || round == MOST_SWAP_ROUNDS {
                    break;
                }
                for position in swaps {
                    variables[position] = self.relabel(position, -self.labels[position], 0.5_f64.powi(halvings));
                }
            }
            // Most unlabelled rows inside the margin are at their bound, and will be at the next one.
            for &position in &self.unlabeled {
                let Variable { value, low, high } = variables[position];
                let at_bound = value == low + high;
                variables[position] =
                    Variable { value: if at_bound { 2.0 * value } else { value }, low: 2.0 * low, high: 2.0 * high };
            }
        }
        Ok(())
    }

    /// Moves the bias, if need be, until the share of positive outputs on unlabelled rows is within `error` of `share`.
    fn balance(&mut self, share: f64, error: f64) {
        let ranked = self.ranked();
        let outputs = Vec::from_iter(ranked.iter().map(|&position| self.output(position)));
        let count = |share: f64| self.count_for(share, &ranked);
        let n_positive = outputs.partition_point(|&output| output > 0.0);
        let wanted = n_positive.clamp(count(share - error), count(share + error));
        if let (&[.., above], &[below, ..]) = outputs.split_at(wanted)
            && wanted != n_positive
        {
            self.bias -= below.midpoint(above);
        }
    }

    fn solve(&mut self, ctx: &Context) -> Result<()> {
        let outcome = self.solver.solve(ctx)?;
        let iterations = self.convergence.iterations + outcome.steps;
        self.convergence = Convergence { iterations, ..Convergence::of(outcome, self.settings) };
        self.bias = outcome.bias;
        Ok(())
    }

    fn output(&self, position: usize) -> f64 {
        self.labels[position] - self.solver.slopes()[position] + self.bias
    }

    /// Gives a row a label, and returns the variable that is right for it if the machine stays as it is.
    fn relabel(&mut self, position: usize, label: f64, fraction: f64) -> Variable {
        let cost = self.costs[position] * fraction;
        let value = if label * self.output(position) < 1.0 { label * cost } else { 0.0 };
        self.solver.move_target(position, label - self.labels[position]);
        self.labels[position] = label;
        Variable { value, ..Variable::new(label, cost) }
    }

    /// As many positive as negative rows, paired so that swapping each pair's labels lowers the loss by more than
    /// the solver's tolerance could explain.
    fn swaps(&self) -> Vec<usize> {
        let gains = |label: f64| {
            let own = self.unlabeled.iter().filter(|&&position| self.labels[position] == label);
            Vec::from_iter(own.map(|&position| {
                let margin = label * self.output(position);
                let saved = (1.0 - margin).max(0.0) - (1.0 + margin).max(0.0);
                (self.costs[position] * (saved - self.settings.tol), position)
            }))
        };
        let [mut positives, mut negatives] = [1.0, -1.0].map(gains);
        let best = |gains: &[(f64, usize)]| gains.iter().fold(f64::NEG_INFINITY, |best, gain| best.max(gain.0));
        let partners = [best(&negatives), best(&positives)];
        for (partner, gains) in partners.into_iter().zip([&mut positives, &mut negatives]) {
            gains.retain(|gain| gain.0 + partner > 0.0);
            gains.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
        }
        let pairs = positives.into_iter().zip(negatives);
        pairs.take_while(|(a, b)| a.0 + b.0 > 0.0).flat_map(|(a, b)| [a.1, b.1]).collect()
    }
}

/// A fitted transductive SVM. [`TransductiveSvcParams`] has an example.
#[derive(Debug, Serialize, Deserialize)]
pub struct TransductiveSvc {
    expansion: Expansion,
    n_classes: usize,
    #[serde(with = "packed")]
    transduction: Vec<u32>,
}

impl TransductiveSvc {
    /// The machines: one for each class, or one that is positive for class 1 if there are two.
    pub fn expansion(&self) -> &Expansion {
        &self.expansion
    }

    /// The class of each training row: its label, or else the prediction.
    pub fn transduction(&self) -> &[u32] {
        &self.transduction
    }

    /// The output of each machine.
    pub fn decision_function<'x>(&self, x: impl Into<Features<'x>>, ctx: &Context) -> Result<Array2<f64>> {
        self.expansion.evaluate(x, ctx)
    }

    /// The class with the highest output for each row.
    pub fn predict<'x>(&self, x: impl Into<Features<'x>>, ctx: &Context) -> Result<Vec<u32>> {
        Ok(votes::winners(&self.decision_function(x, ctx)?))
    }
}

impl Portable for TransductiveSvc {
    const KIND: &str = "semi_supervised.transductive_svm";

    fn n_columns(&self) -> usize {
        self.expansion.n_columns()
    }

    fn n_classes(&self) -> Option<usize> {
        Some(self.n_classes)
    }

    fn checked(self) -> Result<Self> {
        let in_range = self.transduction.iter().all(|&class| (class as usize) < self.n_classes);
        require(self.n_classes >= 2 && in_range, "a class is out of range")?;
        self.expansion.check(votes::singled_out(self.n_classes).len()).map(|()| self)
    }
}

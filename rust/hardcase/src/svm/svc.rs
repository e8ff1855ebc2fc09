//! The kernel classifier: one machine for each pair of classes, and a vote.
//!
//! A machine minimises `|w|^2 / 2 + sum C_i max(0, 1 - y_i f(x_i))` (Cortes and Vapnik, 1995) by way of its dual.

use ndarray::Array2;
use serde::{Deserialize, Serialize};

use super::expansion::Machine;
use super::gram::Gram;
use super::params::row_costs;
use super::solver::{Settings, Solver, Variable};
use super::{Convergence, Expansion, Kernel, KernelFunction, SvcParams, votes};
use crate::data::{Features, check_classes};
use crate::persist::{Portable, packed, require};
use crate::{Context, Result, require_memory};

impl SvcParams {
    /// Fits on rows with class indices `y`. A row's weight multiplies its cost, and 0 removes it.
    /// The [module](super) has an example.
    ///
    /// Beside the cache and a working set's kernel values on each thread, it holds up to three `f32` copies of the rows.
    pub fn fit<'x>(
        &self,
        x: impl Into<Features<'x>>,
        y: &[u32],
        weights: Option<&[f64]>,
        ctx: &Context,
    ) -> Result<Svc> {
        let x = x.into();
        x.check_for_fit()?;
        let training = Training::new(self, y, x.n_rows(), weights)?;
        x.check_finite(ctx)?;
        let kernel = self.kernel.resolve(&x, weights, ctx)?;
        training.fit(&Gram::new(kernel, &x, ctx)?, Some((&x, kernel)), ctx)
    }

    /// Fits on objects of any kind, whose kernel values come from a function of their positions, a block at a time.
    /// `self.kernel` is not used.
    ///
    /// The model predicts from kernel values with its support vectors, in the order of [`Expansion::support`].
    ///
    /// ```
    /// use hardcase::{Context, ndarray::Array2, svm::SvcParams};
    ///
    /// let shared_letters = |a: &str, b: &str| ('a'..='z').filter(|&c| a.contains(c) && b.contains(c)).count() as f32;
    /// let (words, ctx) = (["banana", "bandana", "kiwi", "wiki"], Context::default());
    /// let kernel = |rows: &[usize], columns: &[usize], out: &mut [f32]| {
    ///     let pairs = rows.iter().flat_map(|&r| columns.iter().map(move |&c| (r, c)));
    ///     out.iter_mut().zip(pairs).for_each(|(out, (r, c))| *out = shared_letters(words[r], words[c]));
    ///     Ok(())
    /// };
    /// let model = SvcParams::default().fit_with_kernel(&kernel, &[0, 0, 1, 1], None, &ctx)?;
    ///
    /// let support = model.expansion().support();
    /// let row = Array2::from_shape_fn((1, support.len()), |(_, i)| shared_letters("kick", words[support[i] as usize]));
    /// assert_eq!(model.predict(&row, &ctx)?, [1]);
    /// # Ok::<(), hardcase::Error>(())
    /// ```
    pub fn fit_with_kernel(
        &self,
        kernel: &KernelFunction,
        y: &[u32],
        weights: Option<&[f64]>,
        ctx: &Context,
    ) -> Result<Svc> {
        Training::new(self, y, y.len(), weights)?.fit(&Gram::Function(kernel), None, ctx)
    }
}

struct Training<'a> {
    params: &'a SvcParams,
    y: &'a [u32],
    costs: Vec<f64>,
    /// The rows of each class that have a cost.
    members: Vec<Vec<usize>>,
}

impl<'a> Training<'a> {
    fn new(params: &'a SvcParams, y: &'a [u32], n_rows: usize, weights: Option<&[f64]>) -> Result<Self> {
        params.check()?;
        let n_classes = check_classes(y, n_rows)?;
        let costs = row_costs(params.c, y, n_classes, weights, params.class_weight.as_deref())?;
        let job = format_args!("a machine for each pair of {n_classes} classes");
        require_memory(job, 100.0 * (n_classes as f64).powi(2))?;
        let mut members = vec![Vec::new(); n_classes];
        (0..n_rows).filter(|&row| costs[row] > 0.0).for_each(|row| members[y[row] as usize].push(row));
        Ok(Self { params, y, costs, members })
    }

    fn fit(&self, gram: &Gram, x: Option<(&Features, Kernel<f64>)>, ctx: &Context) -> Result<Svc> {
        let n_classes = self.members.len();
        let pairs = if n_classes == 2 { vec![(1, 0)] } else { votes::pairs(n_classes).collect() };
        let largest = pairs.iter().map(|&(a, b)| self.members[a].len() + self.members[b].len()).max().unwrap_or(0);
        let solve = |pair: usize, settings| self.fit_pair(gram, pairs[pair], settings, ctx);
        let machines = self.params.solve_all(pairs.len(), largest, ctx, solve)?;
        let expansion = Expansion::new(gram, x, self.y.len(), &machines, |row| self.y[row]);
        let mut n_support = vec![0; n_classes];
        expansion.support().iter().for_each(|&row| n_support[self.y[row as usize] as usize] += 1);
        Ok(Svc { expansion, n_support, break_ties: self.params.break_ties })
    }

    fn fit_pair(&self, gram: &Gram, pair: (usize, usize), settings: Settings, ctx: &Context) -> Result<Machine> {
        let (positives, negatives) = (&self.members[pair.0], &self.members[pair.1]);
        if positives.is_empty() || negatives.is_empty() {
            let bias = f64::from(i8::from(negatives.is_empty()) - i8::from(positives.is_empty()));
            return Ok(Machine { terms: Vec::new(), bias, convergence: Convergence::IMMEDIATE });
        }
        let mut rows = [&positives[..], negatives].concat();
        rows.sort();
        // The solver's positive class is that of the first row, so what the classes are called cannot matter.
        let signs = Vec::from_iter(rows.iter().map(|&row| if self.y[row] == self.y[rows[0]] { 1.0 } else { -1.0 }));
        let variables = rows.iter().zip(&signs).map(|(&row, &sign)| Variable::new(sign, self.costs[row])).collect();
        let mut solver = Solver::new(gram, rows.clone(), variables, signs, settings);
        let outcome = solver.solve(ctx)?;
        let sign = if rows[0] == positives[0] { 1.0 } else { -1.0 };
        let terms = solver.terms().map(|(position, value)| (rows[position], sign * value)).collect();
        Ok(Machine { terms, bias: sign * outcome.bias, convergence: Convergence::of(outcome, settings) })
    }
}

/// A fitted kernel classifier.
///
/// With two classes it has one machine, which is positive for class 1. With more, the machines are those of the pairs
/// (0, 1), (0, 2), ..., (1, 2), ..., each positive for its first class. Both are scikit-learn's conventions.
///
/// ```
/// use hardcase::{Context, ndarray::array, svm::SvcParams};
///
/// let (x, ctx) = (array![[0.0], [1.0], [5.0], [6.0], [10.0], [11.0]], Context::default());
/// let model = SvcParams::default().fit(&x, &[0, 0, 1, 1, 2, 2], None, &ctx)?;
/// assert_eq!((model.n_support(), model.break_ties()), (&[2, 2, 2][..], true));
/// assert_eq!(model.decision_function(&array![[5.0]], &ctx)?.mapv(f64::round), array![[1.0, 2.0, 0.0]]);
/// # Ok::<(), hardcase::Error>(())
/// ```
#[derive(Debug, Serialize, Deserialize)]
pub struct Svc {
    expansion: Expansion,
    #[serde(with = "packed")]
    n_support: Vec<u32>,
    break_ties: bool,
}

impl Svc {
    /// The machines. Their support vectors are in order of class.
    pub fn expansion(&self) -> &Expansion {
        &self.expansion
    }

    /// The number of support vectors in each class.
    pub fn n_support(&self) -> &[u32] {
        &self.n_support
    }

    /// Whether [`Self::predict`] breaks ties by margin.
    pub fn break_ties(&self) -> bool {
        self.break_ties
    }

    /// With two classes, one column: the machine's output. With more, each class's votes plus its sum of margins
    /// squeezed into `(-1/3, 1/3)`.
    pub fn decision_function<'x>(&self, x: impl Into<Features<'x>>, ctx: &Context) -> Result<Array2<f64>> {
        self.scores(x.into(), true, ctx)
    }

    /// The class with the most votes for each row.
    pub fn predict<'x>(&self, x: impl Into<Features<'x>>, ctx: &Context) -> Result<Vec<u32>> {
        Ok(votes::winners(&self.scores(x.into(), self.break_ties, ctx)?))
    }

    fn scores(&self, x: Features, with_margins: bool, ctx: &Context) -> Result<Array2<f64>> {
        match self.n_support.len() {
            2 => self.expansion.evaluate(x, ctx),
            width => self.expansion.reduce(&x, width, ctx, &|outputs, out| votes::count(outputs, with_margins, out)),
        }
    }
}

impl Portable for Svc {
    const KIND: &str = "svm.kernel";

    fn n_columns(&self) -> usize {
        self.expansion.n_columns()
    }

    fn n_classes(&self) -> Option<usize> {
        Some(self.n_support.len())
    }

    fn checked(self) -> Result<Self> {
        let (n_classes, total) = (self.n_support.len(), self.n_support.iter().map(|&n| n as usize).sum::<usize>());
        require(n_classes >= 2 && total == self.expansion.support().len(), "the classes do not add up")?;
        self.expansion.check(n_classes * (n_classes - 1) / 2).map(|()| self)
    }
}

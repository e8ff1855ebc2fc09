//! The one entrance to all methods that label a graph.

use ndarray::Array2;

use super::zones::{UNREACHED, Zones, in_safe_range};
use super::{Convergence, Graph, Labeling, Stopping, harmonic, min_cut, poisson, spreading};
use crate::data::check_classes;
use crate::error::ensure;
use crate::{Context, Result, require_memory};

/// A way to label a graph. `W` is its weights, `D` its degrees, `L = D - W`, and `Y` the labels as one-hot rows.
#[derive(Clone, Debug, PartialEq)]
pub enum Method {
    /// Local and global consistency (Zhou et al. 2004): `F = (1 - α)(I - α D^-½ W D^-½)⁻¹ Y`.
    Spreading {
        /// How much a node trusts its neighbours over its own label, strictly between 0 and 1.
        alpha: f64,
    },
    /// Minimises `F'LF + C |F - Y|²` over the labelled nodes (Zhu et al. 2003; Belkin et al. 2004).
    Harmonic {
        /// `C`, above zero. Infinity holds the labels fixed.
        label_weight: f64,
        /// Rescale each class's scores on the unlabelled nodes, so that its total over all nodes follows its share
        /// of the labels.
        class_mass: bool,
    },
    /// Poisson learning (Calder et al. 2020): `LF = Y - mean(Y)` on the labelled nodes, in each component.
    Poisson {
        /// The classes' true shares, if known. The decision is shifted until each class wins its share of the nodes.
        class_prior: Option<Vec<f64>>,
    },
    /// The lightest cut between the labelled classes (Blum & Chawla 2001). With more than two, each class takes
    /// its side of the cut from all others, and nodes on no such side get the harmonic solution.
    MinCut,
}

/// The parameters of a [`Labeling`].
///
/// ```
/// use hardcase::graph::{Graph, Method, PropagationParams, Stopping};
/// use hardcase::{Context, ndarray::array};
///
/// let (path, ctx) = (array![[0.0, 3.0, 0.0], [3.0, 0.0, 1.0], [0.0, 1.0, 0.0]], Context::default());
/// let method = Method::Harmonic { label_weight: f64::INFINITY, class_mass: false };
/// let params = PropagationParams { method, stopping: Stopping { tol: 1e-10, ..Default::default() } };
///
/// let labeling = params.fit(&Graph::new(&path, &ctx)?, &[Some(0), None, Some(1)], &ctx)?;
/// assert!(labeling.convergence.converged);
/// assert!((labeling.distributions[[1, 0]] - 0.75).abs() < 1e-9);
/// # Ok::<(), hardcase::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct PropagationParams {
    /// The method.
    pub method: Method,
    /// When its solver stops.
    pub stopping: Stopping,
}

/// What a method is given. Unreached nodes have no edges to the others.
pub(super) struct Task<'a> {
    pub graph: &'a Graph<'a>,
    pub degrees: &'a [f64],
    pub labels: &'a [Option<u32>],
    pub zones: &'a Zones,
    /// Each class's share of the labels.
    pub priors: &'a [f64],
    /// What the weights were multiplied by.
    pub scale: f64,
    pub stopping: Stopping,
    pub ctx: &'a Context<'a>,
}

/// What a method returns.
pub(super) struct Outcome {
    pub scores: Array2<f64>,
    /// Proportional, in each row, to its distribution.
    pub masses: Array2<f64>,
    pub convergence: Convergence,
}

impl Task<'_> {
    pub fn is_reached(&self, node: usize) -> bool {
        self.zones.of[node] != UNREACHED
    }

    /// The labelled nodes and their classes.
    pub fn labeled(&self) -> impl Iterator<Item = (usize, usize)> {
        self.labels.iter().enumerate().filter_map(|(node, label)| label.map(|class| (node, class as usize)))
    }

    /// A row for each node, holding `value` at the class of a labelled one and zero elsewhere.
    pub fn one_hot(&self, value: impl Fn(usize) -> f64) -> Array2<f64> {
        let mut rows = Array2::zeros((self.labels.len(), self.priors.len()));
        self.labeled().for_each(|(node, class)| rows[[node, class]] = value(node));
        rows
    }
}

impl PropagationParams {
    /// A method with the default stopping rule.
    pub fn new(method: Method) -> Self {
        Self { method, stopping: Stopping::default() }
    }

    /// Labels every node from the class indices in `y`, where `None` is unlabelled. Time and memory are linear in
    /// the edges, and in the nodes times the classes.
    ///
    /// # Errors
    /// Fails if a parameter is out of range, or `y` has another length than the nodes or no label.
    pub fn fit(&self, graph: &Graph, y: &[Option<u32>], ctx: &Context) -> Result<Labeling> {
        let n_classes = check_classes(y, graph.n_nodes())?;
        self.check(n_classes)?;
        let table = 16.0 * y.len() as f64 * n_classes as f64;
        require_memory(format_args!("scoring {} rows for {n_classes} classes", y.len()), table)?;
        let mut priors = vec![0.0; n_classes];
        y.iter().flatten().for_each(|&class| priors[class as usize] += 1.0);
        let n_labeled: f64 = priors.iter().sum();
        priors.iter_mut().for_each(|count| *count /= n_labeled);

        let (graph, scale) = in_safe_range(graph, ctx)?;
        let degrees = graph.degrees(ctx)?;
        let zones = Zones::around(&graph, &degrees, (0..y.len()).filter(|&node| y[node].is_some()), ctx)?;
        let (graph, degrees) = match zones.restrict(&graph, matches!(self.method, Method::Poisson { .. }), ctx)? {
            Some(restricted) => restricted.degrees(ctx).map(|degrees| (restricted, degrees))?,
            None => (graph, degrees),
        };
        let stopping = self.stopping;
        let task =
            Task { graph: &graph, degrees: &degrees, labels: y, zones: &zones, priors: &priors, scale, stopping, ctx };
        let outcome = match &self.method {
            Method::Spreading { alpha } => spreading::run(&task, *alpha)?,
            Method::Harmonic { label_weight, class_mass } => harmonic::run(&task, *label_weight, *class_mass)?,
            Method::Poisson { class_prior } => poisson::run(&task, class_prior.as_deref())?,
            Method::MinCut => min_cut::run(&task)?,
        };
        if let Method::Poisson { class_prior: Some(given) } = &self.method {
            priors = given.iter().map(|share| share / given.iter().sum::<f64>()).collect();
        }
        Ok(Labeling::new(outcome, zones.of.iter().map(|&zone| zone == UNREACHED).collect(), priors))
    }

    fn check(&self, n_classes: usize) -> Result<()> {
        self.stopping.check()?;
        match &self.method {
            Method::Spreading { alpha } => spreading::check_alpha(*alpha),
            Method::Harmonic { label_weight, .. } => {
                ensure(*label_weight > 0.0, "label_weight", "above zero", label_weight)
            }
            Method::Poisson { class_prior: Some(shares) } => {
                let is_valid = shares.iter().all(|&share| share > 0.0) && shares.iter().sum::<f64>().is_finite();
                let requirement = format_args!("{n_classes} positive shares, one for each class");
                ensure(is_valid && shares.len() == n_classes, "class_prior", requirement, format_args!("{shares:?}"))
            }
            Method::Poisson { class_prior: None } | Method::MinCut => Ok(()),
        }
    }
}

//! Solving with the Laplacian itself, which is singular.

use ndarray::{Array2, Axis};

use super::solver::{System, check_columns};
use super::zones::{UNREACHED, Zones, in_safe_range};
use super::{Convergence, Graph, Stopping};
use crate::{Context, Result};

/// The pseudoinverse of a graph's Laplacian, as an operator.
///
/// ```
/// use hardcase::graph::{Graph, Pseudoinverse, Stopping};
/// use hardcase::{Context, ndarray::array};
///
/// let ctx = Context::default();
/// let inverse = Pseudoinverse::new(&Graph::new(array![[0.0, 2.0], [2.0, 0.0]], &ctx)?, &ctx)?;
/// let mut columns = array![[1.0], [-1.0]];
/// inverse.apply(&mut columns, Stopping::default(), &ctx)?;
/// assert_eq!((columns, inverse.components()), (array![[0.25], [-0.25]], &[0, 0][..]));
/// # Ok::<(), hardcase::Error>(())
/// ```
pub struct Pseudoinverse {
    system: System<'static>,
    zones: Zones,
    scale: f64,
}

impl Pseudoinverse {
    /// Prepares for any number of products.
    pub fn new(graph: &Graph, ctx: &Context) -> Result<Self> {
        let (graph, scale) = in_safe_range(graph, ctx)?;
        let zones = Zones::around(&graph, &graph.degrees(ctx)?, 0..graph.n_nodes(), ctx)?;
        let graph = zones.restrict(&graph, true, ctx)?.unwrap_or_else(|| graph.into_owned());
        Ok(Self { system: grounded(graph, &zones, ctx)?, zones, scale })
    }

    /// Each node's connected component. An edge with under 1e-10 of a node's degree does not connect it.
    pub fn components(&self) -> &[u32] {
        &self.zones.of
    }

    /// Multiplies each column in place.
    ///
    /// # Errors
    /// Fails unless the columns have one finite value for each node.
    pub fn apply(&self, columns: &mut Array2<f64>, stopping: Stopping, ctx: &Context) -> Result<Convergence> {
        stopping.check()?;
        check_columns("columns", columns, self.zones.of.len())?;
        center(columns, &self.zones, |_| 1.0);
        let convergence = solve_grounded(&self.system, &self.zones, columns, stopping, ctx)?;
        center(columns, &self.zones, |_| 1.0);
        *columns *= self.scale;
        Ok(convergence)
    }
}

/// Holding one node of each zone at zero makes the Laplacian regular, and shifts its solution only by a constant.
pub(super) fn grounded<'a>(graph: Graph<'a>, zones: &Zones, ctx: &Context) -> Result<System<'a>> {
    let mut is_free: Vec<bool> = zones.of.iter().map(|&zone| zone != UNREACHED).collect();
    zones.roots.iter().for_each(|&root| is_free[root] = false);
    System::new(graph, is_free, |_| 0.0, ctx)
}

/// The sources must sum to zero in each zone, so that the equation of its root follows from the others.
pub(super) fn solve_grounded(
    system: &System,
    zones: &Zones,
    sources: &mut Array2<f64>,
    stopping: Stopping,
    ctx: &Context,
) -> Result<Convergence> {
    zones.roots.iter().for_each(|&root| sources.row_mut(root).fill(0.0));
    system.solve(sources, stopping, ctx)
}

/// The weighted mean of `value` over the rows of each zone.
pub(super) fn zone_means(
    rows: &Array2<f64>,
    zones: &Zones,
    weight: impl Fn(usize) -> f64,
    value: impl Fn(f64) -> f64,
) -> Array2<f64> {
    let mut sums = Array2::<f64>::zeros((zones.roots.len(), rows.ncols()));
    let mut totals = vec![0.0; zones.roots.len()];
    for (node, zone) in zones.members() {
        let weight = weight(node);
        if weight > 0.0 {
            (0..rows.ncols()).for_each(|c| sums[[zone, c]] += weight * value(rows[[node, c]]));
        }
        totals[zone] += weight;
    }
    sums.axis_iter_mut(Axis(0)).zip(totals).for_each(|(mut sum, total)| sum /= total.max(f64::MIN_POSITIVE));
    sums
}

/// Subtracts from each row the weighted mean of its zone.
pub(super) fn center(rows: &mut Array2<f64>, zones: &Zones, weight: impl Fn(usize) -> f64) {
    let means = zone_means(rows, zones, weight, |entry| entry);
    for (node, zone) in zones.members() {
        (0..means.ncols()).for_each(|c| rows[[node, c]] -= means[[zone, c]]);
    }
}

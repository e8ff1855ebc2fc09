//! Heat-kernel graphs (Belkin & Niyogi 2003): rows are joined with weight `exp(-distance² / bandwidth²)`.

use super::Graph;
use super::copies::look_past_copies;
use super::weights::{build_rows, build_rows_with, is_undirected, symmetrize};
use crate::data::{Csr, Features, with_rows};
use crate::error::ensure;
use crate::neighbors::{Algorithm, Index, IndexParams, Neighbors, Ruler};
use crate::{Context, Result, require_memory};

/// The search that suits a graph of `n_rows`: exact up to 20,000 rows, and above that approximate, screening at most
/// 16,384 rows for each so that time stays linear. See the [module's example](super).
pub fn index_params(n_rows: usize) -> IndexParams {
    if n_rows <= 20_000 {
        return IndexParams::default();
    }
    IndexParams { algorithm: Algorithm::Approximate, max_candidates: Some(16_384), ..Default::default() }
}

/// The length over which weights fall.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Bandwidth {
    /// For each row, half the distance to its last neighbour. An edge gets the mean of its two ends' weights.
    #[default]
    Local,
    /// The mean distance to the last neighbour.
    Global,
    /// This length.
    Fixed(f64),
}

/// How rows become a graph. See the [module's example](super).
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct HeatKernel {
    /// How many nearest rows each row is joined to, or all others if there are no more. The default is 10.
    pub n_neighbors: usize,
    /// How the weights fall with distance.
    pub bandwidth: Bandwidth,
    /// Join all pairs instead, in time and memory that grow with their number. The bandwidth cannot be local.
    pub complete: bool,
}

impl Default for HeatKernel {
    fn default() -> Self {
        Self { n_neighbors: 10, bandwidth: Bandwidth::Local, complete: false }
    }
}

/// A graph of rows, and the means to attach new rows to it.
#[derive(Clone, Debug)]
pub struct Affinity {
    /// The graph.
    pub graph: Graph<'static>,
    /// The kernel, with a global bandwidth fixed at its measured value.
    pub kernel: HeatKernel,
    /// The recall of the neighbour search.
    pub recall: f64,
}

/// Keeps the edges of an outlier from underflowing, which would cut it off.
const LEAST_WEIGHT: f64 = 1e-100;

impl HeatKernel {
    fn check(&self) -> Result<()> {
        ensure(self.n_neighbors > 0, "n_neighbors", "at least 1", 0)?;
        match self.bandwidth {
            Bandwidth::Fixed(length) => ensure(length > 0.0, "bandwidth", "above zero", length),
            other => {
                ensure(other == Bandwidth::Global || !self.complete, "bandwidth", "one length for all pairs", "local")
            }
        }
    }

    /// The graph of the rows in `index`.
    ///
    /// # Errors
    /// Fails if a parameter is out of range or the graph cannot fit in memory.
    pub fn fit(&self, index: &Index, ctx: &Context) -> Result<Affinity> {
        self.check()?;
        let (n, mut kernel) = (index.rows().n_rows(), *self);
        if self.complete {
            require_memory(format_args!("a graph of all pairs of {n} rows"), 40.0 * (n as f64).powi(2))?;
        }
        let is_searched = n > 1 && !(self.complete && self.bandwidth != Bandwidth::Global);
        let mut found = is_searched.then(|| index.graph(self.n_neighbors.min(n - 1), ctx)).transpose()?;
        found.iter_mut().try_for_each(|found| look_past_copies(found, index, ctx))?;
        if self.bandwidth == Bandwidth::Global {
            let last = found.iter().flat_map(|found| found.distances.column(found.distances.ncols() - 1));
            kernel.bandwidth =
                Bandwidth::Fixed(last.map(|distance| distance / n as f64).sum::<f64>().max(f64::MIN_POSITIVE));
        }
        let recall = found.as_ref().map_or(1.0, |found| found.recall);
        let graph =
            match found.filter(|_| !self.complete).map(|found| kernel.weigh(&found, n, false, ctx)).transpose()? {
                Some(directed) if self.bandwidth == Bandwidth::Local => {
                    symmetrize(&directed, |a, b| (a + b) / 2.0, ctx)?
                }
                Some(directed) => symmetrize(&directed, f64::max, ctx)?,
                None => match kernel.weigh_all(index, None, ctx)? {
                    all if is_undirected(&all, ctx)? => Graph(all),
                    pruned => symmetrize(&pruned, f64::max, ctx)?,
                },
            };
        Ok(Affinity { graph, kernel, recall })
    }

    /// The weights from each row of `x` to the rows in `index`, scaled so that its nearest has weight 1 however far
    /// away that is.
    ///
    /// # Errors
    /// Fails as [`Index::query`] does, or if the bandwidth is still [`Bandwidth::Global`].
    pub fn links<'x>(&self, index: &Index, x: impl Into<Features<'x>>, ctx: &Context) -> Result<Csr<'static, f64>> {
        self.check()?;
        ensure(self.bandwidth != Bandwidth::Global, "bandwidth", "that of the kernel which fit returned", "global")?;
        let (x, n) = (x.into(), index.rows().n_rows());
        if !self.complete {
            return self.weigh(&index.query(x, self.n_neighbors.min(n), ctx)?, n, true, ctx);
        }
        x.check_width(index.rows().n_columns())?;
        x.check_finite(ctx)?;
        require_memory("the weights of all pairs", 24.0 * n as f64 * x.n_rows() as f64)?;
        self.weigh_all(index, Some(&x), ctx)
    }

    /// The weight at `distance`, over that at `reference`, for a row whose last neighbour is at `last`.
    fn weight(&self, distance: f64, reference: f64, last: f64) -> f64 {
        let length = if let Bandwidth::Fixed(length) = self.bandwidth { length } else { last / 2.0 };
        let exponent = (distance - reference) / length * ((distance + reference) / length);
        // Copies of a row make 0 / 0.
        if exponent > 0.0 { (-exponent).exp().max(LEAST_WEIGHT) } else { 1.0 }
    }

    fn weigh(&self, found: &Neighbors, n: usize, is_relative: bool, ctx: &Context) -> Result<Csr<'static, f64>> {
        let (n_queries, k) = found.indices.dim();
        build_rows(n_queries, n, 4 * n_queries * k, ctx, |i, row| {
            let distances = found.distances.row(i);
            let reference = if is_relative { distances[0] } else { 0.0 };
            let weights = distances.iter().map(|&distance| self.weight(distance, reference, distances[k - 1]));
            row.extend(found.indices.row(i).iter().copied().zip(weights));
            row.sort_unstable_by_key(|&(j, _)| j);
        })
    }

    /// The weights from the `queries`, or from each row, to all rows, less those that rounding would lose in a sum.
    fn weigh_all(&self, index: &Index, queries: Option<&Features>, ctx: &Context) -> Result<Csr<'static, f64>> {
        let (rows, from) = (index.rows(), queries.unwrap_or(index.rows()));
        let work = from.n_rows().saturating_mul(rows.n_rows() + with_rows!(rows, rows => rows.values().len()) / 16);
        let metric = index.params().metric;
        let columns = (from.n_rows() >= 16).then(|| Ruler::columns(rows, metric)).flatten();
        ctx.begin("affinities", from.n_rows());
        build_rows_with(
            from.n_rows(),
            rows.n_rows(),
            work,
            ctx,
            || (Ruler::new(rows, metric), vec![0.0; rows.n_rows()]),
            |(ruler, distances), i, row| {
                ruler.start_from(from.row(i));
                ruler.measure_all(columns.as_deref(), distances);
                let own = if queries.is_some() { usize::MAX } else { i };
                let others = || (0..).zip(distances.iter().copied()).filter(|&(j, _)| j as usize != own);
                let nearest = others().fold(f64::INFINITY, |least, (_, next)| if next < least { next } else { least });
                let reference = if queries.is_some() { nearest } else { 0.0 };
                let negligible = (self.weight(nearest, reference, 0.0) * f64::EPSILON / 16.0).max(LEAST_WEIGHT);
                row.reserve(distances.len());
                for (j, distance) in others() {
                    let weight = self.weight(distance, reference, 0.0);
                    if weight > negligible || distance == nearest {
                        row.push((j, weight));
                    }
                }
                ctx.advance(1);
            },
        )
    }
}

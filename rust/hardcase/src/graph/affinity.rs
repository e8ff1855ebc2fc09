//! Heat-kernel graphs (Belkin & Niyogi 2003): rows are joined with weight `exp(-distance² / bandwidth²)`.

use ndarray::linalg::general_mat_mul;
use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, s};

use super::copies::look_past_copies;
use super::labeling::{new_table, normalize};
use super::pairs::Pairs;
use super::rows::build_rows;
use super::weights::symmetrize;
use super::{Graph, Labeling, dense};
use crate::data::{Csr, Features};
use crate::error::ensure;
use crate::neighbors::{Algorithm, Index, IndexParams, Neighbors};
use crate::simd::{exp::exp_f64, vectorized};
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
    /// Join all pairs instead, in a dense graph of 8 bytes for each. The bandwidth cannot be local.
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

/// No weight is below `exp(-MOST_EXPONENT)`, about 1e-100, since underflow would cut an outlier off.
const MOST_EXPONENT: f64 = 230.0;
/// Rounding loses a weight in a sum with one that is `exp(NEGLIGIBLE_EXPONENT)` times as large.
const NEGLIGIBLE_EXPONENT: f64 = 39.0;

/// The weight at `distance` over that at `reference`, under a bandwidth of `length`.
#[inline(always)]
fn weight(distance: f64, reference: f64, length: f64) -> f64 {
    // Products are quicker than quotients, and unlike the inverse of a length, that of its root cannot overflow.
    let factor = length.sqrt().recip();
    let exponent = (distance - reference) * factor * factor * ((distance + reference) * factor * factor);
    // Copies of a row make 0 times infinity.
    let exponent = if exponent > 0.0 { exponent } else { 0.0 };
    exp_f64(-if exponent < MOST_EXPONENT { exponent } else { MOST_EXPONENT })
}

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
            require_memory(format_args!("a graph of all pairs of {n} rows"), 20.0 * (n as f64).powi(2))?;
        }
        // At a given bandwidth, all pairs need only each row's nearest.
        let k = if self.complete && self.bandwidth != Bandwidth::Global { 1 } else { self.n_neighbors };
        let mut found = (n > 1).then(|| index.graph(k.min(n - 1), ctx)).transpose()?;
        found.iter_mut().try_for_each(|found| look_past_copies(found, index, ctx))?;
        if self.bandwidth == Bandwidth::Global {
            let last = found.iter().flat_map(|found| found.distances.column(found.distances.ncols() - 1));
            kernel.bandwidth =
                Bandwidth::Fixed(last.map(|distance| distance / n as f64).sum::<f64>().max(0_f64.next_up()));
        }
        let recall = found.as_ref().map_or(1.0, |found| found.recall);
        let graph = match found {
            None => Graph::sparse(Csr::from_valid(vec![0, 0], Vec::new(), Vec::new(), 1)),
            Some(found) if self.complete => kernel.join_all(index, &found, ctx)?,
            Some(found) => {
                let directed = kernel.weigh(found, n, false, ctx)?;
                match self.bandwidth {
                    Bandwidth::Local => symmetrize(&directed, |a, b| (a + b) / 2.0, ctx)?,
                    _ => symmetrize(&directed, f64::max, ctx)?,
                }
            }
        };
        Ok(Affinity { graph, kernel, recall })
    }

    /// The weights from each row of `x` to its neighbours in `index`, scaled so that its nearest has weight 1 however
    /// far away that is.
    ///
    /// # Errors
    /// Fails as [`Index::query`] does, if the bandwidth is still [`Bandwidth::Global`], or if the kernel is complete.
    pub fn links<'x>(&self, index: &Index, x: impl Into<Features<'x>>, ctx: &Context) -> Result<Csr<'static, f64>> {
        self.check_fitted()?;
        ensure(!self.complete, "complete", "false for links, since only `average` serves all pairs", true)?;
        let n = index.rows().n_rows();
        self.weigh(index.query(x, self.n_neighbors.min(n), ctx)?, n, true, ctx)
    }

    /// [`Labeling::average`] over the weights from each row of `x` to the rows in `index`. For a complete kernel
    /// those are never all held at once.
    ///
    /// ```
    /// use hardcase::graph::{Bandwidth, HeatKernel, index_params};
    /// use hardcase::{Context, ndarray::array};
    ///
    /// let (x, known, ctx) = (array![[0.0], [2.0]], array![[1.0, 0.0], [0.0, 1.0]], Context::default());
    /// let kernel = HeatKernel { bandwidth: Bandwidth::Fixed(1.0), complete: true, ..Default::default() };
    /// let means = kernel.average(&index_params(2).fit(&x, &ctx)?, &array![[1.0]], known.view(), &[0.9, 0.1], &ctx)?;
    /// assert_eq!(means, array![[0.5, 0.5]]);
    /// # Ok::<(), hardcase::Error>(())
    /// ```
    ///
    /// # Errors
    /// Fails as [`Index::query`] does, if the bandwidth is still [`Bandwidth::Global`], or unless `distributions` has
    /// a row for each row in `index` and a column for each of the `priors`.
    pub fn average<'x>(
        &self,
        index: &Index,
        x: impl Into<Features<'x>>,
        distributions: ArrayView2<f64>,
        priors: &[f64],
        ctx: &Context,
    ) -> Result<Array2<f64>> {
        let (x, n) = (x.into(), index.rows().n_rows());
        ensure(distributions.nrows() == n, "distributions", format_args!("{n} rows long"), distributions.nrows())?;
        if !self.complete {
            return Labeling::average(distributions, priors, &self.links(index, x, ctx)?.into(), ctx);
        }
        self.check_fitted()?;
        x.check_width(index.rows().n_columns())?;
        x.check_finite(ctx)?;
        let (mut means, pairs) = (new_table(x.n_rows(), distributions.ncols(), priors)?, Pairs::new(index, &x, ctx)?);
        let (len, length) = (pairs.block_len().min(x.n_rows()).max(1), self.length(0.0));
        let blocks = means.axis_chunks_iter_mut(Axis(0), len).zip((0..).step_by(len));
        ctx.begin("affinities", x.n_rows());
        ctx.for_each_with(
            blocks,
            || Array2::zeros((len, n)),
            |block, (mut means, first)| {
                let mut block = block.slice_mut(s![..means.nrows(), ..]);
                pairs.measure(first..first + means.nrows(), block.view_mut());
                for row in block.as_slice_mut().unwrap_or_default().chunks_exact_mut(n) {
                    vectorized(
                        #[inline(always)]
                        || {
                            // Distances sort as their bits do, and a minimum of integers vectorises.
                            let nearest = row.iter().fold(u64::MAX, |least, value| least.min(value.to_bits()));
                            row.iter_mut().for_each(|value| *value = weight(*value, f64::from_bits(nearest), length));
                        },
                    );
                }
                general_mat_mul(1.0, &block, &distributions, 0.0, &mut means);
                means.outer_iter_mut().for_each(|mean| normalize(mean, priors));
                ctx.advance(means.nrows());
                Ok(())
            },
        )?;
        Ok(means)
    }

    fn check_fitted(&self) -> Result<()> {
        self.check()?;
        ensure(self.bandwidth != Bandwidth::Global, "bandwidth", "that of the kernel which fit returned", "global")
    }

    /// The bandwidth of a row whose last neighbour is at `last`.
    fn length(&self, last: f64) -> f64 {
        if let Bandwidth::Fixed(length) = self.bandwidth { length } else { last / 2.0 }
    }

    fn weigh(&self, found: Neighbors, n: usize, is_relative: bool, ctx: &Context) -> Result<Csr<'static, f64>> {
        let (n_queries, k) = found.indices.dim();
        build_rows(n_queries, n, 4 * n_queries * k, ctx, |i, row| {
            let distances = found.distances.row(i);
            let (reference, length) = (if is_relative { distances[0] } else { 0.0 }, self.length(distances[k - 1]));
            let weights = distances.iter().map(|&distance| weight(distance, reference, length));
            row.extend(found.indices.row(i).iter().copied().zip(weights));
            row.sort_unstable_by_key(|&(j, _)| j);
        })
    }

    /// The graph of all pairs. A weight is zero where rounding would lose it beside the heaviest at both of its ends.
    fn join_all(&self, index: &Index, found: &Neighbors, ctx: &Context) -> Result<Graph<'static>> {
        let (n, length, pairs) = (index.rows().n_rows(), self.length(0.0), Pairs::new(index, index.rows(), ctx)?);
        let reach = |&nearest: &f64| {
            let counts = nearest.hypot(NEGLIGIBLE_EXPONENT.sqrt() * length).min(MOST_EXPONENT.sqrt() * length);
            counts.max(nearest * (1.0 + 1e-9))
        };
        let reaches: Vec<f64> = found.distances.column(0).iter().map(reach).collect();
        let (mut weights, len) = (Array2::zeros((n, n)), pairs.block_len());
        let below_diagonal = |(part, mut block): (usize, ArrayViewMut2<f64>)| {
            let rows = part * len..part * len + block.nrows();
            pairs.measure(rows.clone(), block.slice_mut(s![.., ..rows.end]));
            for (row, i) in block.as_slice_mut().unwrap_or_default().chunks_exact_mut(n).zip(rows.clone()) {
                let own = reaches[i];
                vectorized(
                    #[inline(always)]
                    || {
                        for (value, &other) in row[..rows.end].iter_mut().zip(&reaches) {
                            *value = weight(*value, 0.0, length) * f64::from((*value <= own) | (*value <= other));
                        }
                    },
                );
            }
            ctx.advance(rows.len());
            Ok(())
        };
        ctx.begin("affinities", n);
        // The longest tasks go first, so the threads end together.
        ctx.for_each(weights.axis_chunks_iter_mut(Axis(0), len).enumerate().rev(), below_diagonal)?;
        dense::mirror(weights.as_slice_mut().unwrap_or_default(), n, ctx)?;
        Ok(Graph::dense(weights.into()))
    }
}

//! Weighted undirected graphs.

use std::borrow::Cow;

use super::dense;
use super::rows::{build_rows, rows_per_task};
use crate::data::{Csr, Dense, Features, Real, with_rows};
use crate::error::ensure;
use crate::simd::{sum, vectorized};
use crate::{Context, Error, Result, require_memory};

/// An undirected graph with non-negative weights and no loops.
///
/// ```
/// use hardcase::{Context, graph::Graph, ndarray::array};
///
/// let ctx = Context::default();
/// let weights = Graph::new(array![[9.0, 1.0], [3.0, 0.0]], &ctx)?.into_sparse(&ctx)?;
/// assert_eq!((weights.indices(), weights.values()), (&[1, 0][..], &[2.0, 2.0][..]));
/// # Ok::<(), hardcase::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Graph<'a>(Weights<'a>);

#[derive(Clone, Debug, PartialEq)]
enum Weights<'a> {
    /// Only positive weights.
    Sparse(Csr<'a, f64>),
    /// All pairs, with the list of all nodes, which serves as every row's columns.
    Dense(Dense<'a, f64>, Cow<'a, [u32]>),
}

impl<'a> Graph<'a> {
    /// A graph from a square matrix of affinities, dense or sparse. The diagonal is ignored, and a matrix that is not
    /// symmetric is averaged with its transpose. `f64` weights that need neither are not copied, except that a dense
    /// matrix of mostly zeros is made sparse.
    ///
    /// # Errors
    /// Fails if the matrix is not square, or has a weight that is negative or not finite.
    pub fn new(weights: impl Into<Features<'a>>, ctx: &Context) -> Result<Self> {
        let weights = weights.into();
        let (n, n_columns) = (weights.n_rows(), weights.n_columns());
        ensure(n == n_columns, "the affinities", "a square matrix", format_args!("shape ({n}, {n_columns})"))?;
        weights.check_for_fit()?;
        let n_positive = count_affinities(&weights, ctx)?;
        let is_full = n_positive / n > n / dense::SPEEDUP;
        let edges = match weights {
            Features::Dense64(all) if is_full && dense::is_undirected(&all, ctx)? => return Ok(Self::dense(all)),
            Features::Dense64(all) if is_full => return averaged(&all, ctx),
            Features::Dense32(all) if is_full => return averaged(&all, ctx),
            Features::Sparse64(csr) if is_undirected(&csr, ctx)? => return Ok(Self::sparse(csr)),
            other => {
                require_memory("the graph", 48.0 * n_positive as f64)?;
                build_rows(n, n, with_rows!(&other, rows => rows.values().len()), ctx, |i, row| {
                    other
                        .row(i)
                        .for_each(|j, weight| row.extend((weight > 0.0 && i != j).then_some((j as u32, weight))));
                })?
            }
        };
        if is_undirected(&edges, ctx)? {
            Ok(Self::sparse(edges))
        } else {
            symmetrize(&edges, |a, b| a / 2.0 + b / 2.0, ctx)
        }
    }

    pub(super) fn sparse(weights: Csr<'a, f64>) -> Self {
        Self(Weights::Sparse(weights))
    }

    pub(super) fn dense(weights: Dense<'a, f64>) -> Self {
        let nodes = (0..weights.shape().0 as u32).collect();
        Self(Weights::Dense(weights, nodes))
    }

    /// A dense graph, of which `fill` writes each row's weights to the earlier rows.
    fn mirrored(n: usize, ctx: &Context, fill: impl Fn(usize, &mut [f64]) + Sync) -> Result<Graph<'static>> {
        require_memory("the graph", 8.0 * n as f64 * n as f64)?;
        let (mut values, chunk) = (vec![0.0; n * n], rows_per_task(n, n * n / 2));
        ctx.for_each(values.chunks_mut(chunk * n).zip((0..).step_by(chunk)), |(rows, first)| {
            rows.chunks_exact_mut(n).zip(first..).for_each(|(row, i)| fill(i, &mut row[..i]));
            Ok(())
        })?;
        dense::mirror(&mut values, n, ctx)?;
        Dense::new(values, n, n).map(Graph::dense)
    }

    /// The number of nodes.
    pub fn n_nodes(&self) -> usize {
        match &self.0 {
            Weights::Sparse(weights) => weights.shape().0,
            Weights::Dense(_, nodes) => nodes.len(),
        }
    }

    /// The symmetric matrix of weights, in `f64`, as it is stored.
    pub fn into_weights(self) -> Features<'a> {
        match self.0 {
            Weights::Sparse(weights) => weights.into(),
            Weights::Dense(weights, _) => weights.into(),
        }
    }

    /// The positive weights, as a sparse matrix.
    ///
    /// # Errors
    /// Fails if they have to be copied, and cannot fit in memory.
    pub fn into_sparse(self, ctx: &Context) -> Result<Csr<'a, f64>> {
        match self.0 {
            Weights::Sparse(weights) => Ok(weights),
            Weights::Dense(..) => self.sparse_with(|_, _, weight| weight, ctx),
        }
    }

    pub(super) fn into_owned(self) -> Graph<'static> {
        match self.0 {
            Weights::Sparse(weights) => Graph::sparse(weights.into_owned()),
            Weights::Dense(weights, _) => Graph::dense(weights.into_owned()),
        }
    }

    pub(super) fn view(&self) -> Graph<'_> {
        Graph(match &self.0 {
            Weights::Sparse(weights) => Weights::Sparse(weights.view()),
            Weights::Dense(weights, nodes) => Weights::Dense(weights.view(), Cow::Borrowed(nodes)),
        })
    }

    /// The weights, unless they are stored for all pairs.
    #[inline(always)]
    pub(super) fn as_sparse(&self) -> Option<&Csr<'a, f64>> {
        if let Weights::Sparse(weights) = &self.0 { Some(weights) } else { None }
    }

    pub(super) fn is_dense(&self) -> bool {
        self.as_sparse().is_none()
    }

    /// Every stored weight.
    pub(super) fn weights(&self) -> &[f64] {
        match &self.0 {
            Weights::Sparse(weights) => weights.values(),
            Weights::Dense(weights, _) => weights.values(),
        }
    }

    /// About how many steps a pass over the edges takes.
    pub(super) fn pass_length(&self) -> usize {
        self.weights().len() / if self.is_dense() { dense::SPEEDUP } else { 1 }
    }

    /// How many nodes make one task of such a pass.
    pub(super) fn nodes_per_task(&self) -> usize {
        rows_per_task(self.n_nodes(), self.pass_length())
    }

    /// A node's neighbours, and the weights of the edges to them. A dense graph lists all nodes, some with weight zero.
    #[inline(always)]
    pub(super) fn row(&self, node: usize) -> (&[u32], &[f64]) {
        match &self.0 {
            Weights::Sparse(weights) => weights.row(node),
            Weights::Dense(weights, nodes) => (nodes, weights.row(node)),
        }
    }

    /// [`Self::row`], edge by edge.
    #[inline(always)]
    pub(super) fn edges(&self, node: usize) -> impl Iterator<Item = (usize, f64)> + Clone {
        let (neighbors, weights) = self.row(node);
        neighbors.iter().zip(weights).map(|(&neighbor, &weight)| (neighbor as usize, weight))
    }

    pub(super) fn degrees(&self, ctx: &Context) -> Result<Vec<f64>> {
        let (mut degrees, chunk) = (vec![0.0; self.n_nodes()], 4 * self.nodes_per_task());
        ctx.for_each(degrees.chunks_mut(chunk).zip((0..).step_by(chunk)), |(degrees, first)| {
            degrees.iter_mut().zip(first..).for_each(|(degree, node)| *degree = sum(self.row(node).1, |weight| weight));
            Ok(())
        })?;
        Ok(degrees)
    }

    /// The graph with each weight replaced. The function must be symmetric, and keep zero.
    pub(super) fn reweighted(
        &self,
        weight: impl Fn(usize, usize, f64) -> f64 + Sync,
        ctx: &Context,
    ) -> Result<Graph<'static>> {
        if !self.is_dense() {
            return self.sparse_with(weight, ctx).map(Graph::sparse);
        }
        let fill = |i, row: &mut [f64]| self.edges(i).zip(row).for_each(|((j, old), new)| *new = weight(i, j, old));
        Self::mirrored(self.n_nodes(), ctx, fill)
    }

    fn sparse_with(
        &self,
        weight: impl Fn(usize, usize, f64) -> f64 + Sync,
        ctx: &Context,
    ) -> Result<Csr<'static, f64>> {
        let (n, stored) = (self.n_nodes(), self.weights().len());
        require_memory("the graph", 12.0 * stored as f64)?;
        build_rows(n, n, stored, ctx, |i, row| {
            row.extend(self.edges(i).map(|(j, old)| (j as u32, weight(i, j, old))).filter(|&(_, new)| new > 0.0));
        })
    }
}

fn averaged<T: Real>(weights: &Dense<T>, ctx: &Context) -> Result<Graph<'static>> {
    Graph::mirrored(weights.shape().0, ctx, |i, row| {
        for (j, (mean, &weight)) in row.iter_mut().zip(weights.row(i)).enumerate() {
            *mean = weight.into().midpoint(weights.row(j)[i].into());
        }
    })
}

/// The number of positive weights. Fails unless all are finite and not negative.
pub(super) fn count_affinities(weights: &Features, ctx: &Context) -> Result<usize> {
    with_rows!(weights, rows => count_positive(rows.values(), |entry| rows.position_of(entry), ctx))
}

fn count_positive<T: Real>(
    weights: &[T],
    place: impl Fn(usize) -> (usize, usize) + Sync,
    ctx: &Context,
) -> Result<usize> {
    const CHUNK: usize = 1 << 18;
    let is_valid = |weight: T| (weight.into() >= 0.0) & (weight.into() < f64::INFINITY);
    let counts = ctx.map(weights.chunks(CHUNK).enumerate(), |(chunk, weights)| {
        let tally = |(count, all), &weight: &T| (count + usize::from(weight.into() > 0.0), all & is_valid(weight));
        if let (count, true) = vectorized(
            #[inline(always)]
            || weights.iter().fold((0, true), tally),
        ) {
            return Ok(count);
        }
        let entry = weights.iter().take_while(|&&weight| is_valid(weight)).count();
        let (weight, (row, column)) = (weights[entry], place(chunk * CHUNK + entry));
        let (requirement, kind) = match weight.into().is_finite() {
            true => ("non-negative", "a negative weight, "),
            false => ("finite, without NaN or infinity", ""),
        };
        Err(Error::invalid(
            "the affinities",
            requirement,
            format_args!("{kind}{weight:?} at row {row}, column {column}"),
        ))
    })?;
    Ok(counts.iter().sum())
}

/// Whether a matrix is symmetric, with no loop and no stored zero.
///
/// Each entry's hash is added above the diagonal and subtracted below it. That streams on all threads, where
/// looking up each mirror image would not, and errs once in 2⁶⁴.
fn is_undirected(matrix: &Csr<f64>, ctx: &Context) -> Result<bool> {
    let mix = |bits: u64| {
        let product = u128::from(bits ^ 0x2545_F491_4F6C_DD1D) * 0x9E37_79B9_7F4A_7C15;
        (product >> 64) as u64 ^ product as u64
    };
    let (n, chunk) = (matrix.shape().0, rows_per_task(matrix.shape().0, matrix.values().len()));
    let parts = ctx.map((0..n).step_by(chunk), |first| {
        let (mut balance, mut is_clean) = (0_u64, true);
        for i in first..n.min(first + chunk) {
            let (columns, weights) = matrix.row(i);
            for (j, &weight) in columns.iter().map(|&j| j as usize).zip(weights) {
                let hash = mix(mix((i.min(j) as u64) << 32 | i.max(j) as u64) ^ mix(weight.to_bits()).rotate_left(32));
                balance = balance.wrapping_add(if i < j { hash } else { hash.wrapping_neg() });
                is_clean &= (i != j) & (weight != 0.0);
            }
        }
        Ok(is_clean.then_some(balance))
    })?;
    Ok(parts.into_iter().try_fold(0_u64, |total, part| Some(total.wrapping_add(part?))) == Some(0))
}

/// Joins each weight with its mirror image, which is zero where there is none.
pub(super) fn symmetrize(
    directed: &Csr<f64>,
    join: impl Fn(f64, f64) -> f64 + Sync,
    ctx: &Context,
) -> Result<Graph<'static>> {
    let (n, stored) = (directed.shape().0, directed.values().len());
    require_memory("the graph", 60.0 * stored as f64)?;
    let reverse = directed.try_transpose(ctx)?;
    build_rows(n, n, 2 * stored, ctx, |i, row| {
        let ((out, out_weights), (back, back_weights)) = (directed.row(i), reverse.row(i));
        let (mut a, mut b) = (0, 0);
        while a < out.len() || b < back.len() {
            let (next_out, next_back) = (*out.get(a).unwrap_or(&u32::MAX), *back.get(b).unwrap_or(&u32::MAX));
            let (is_out, is_back) = (next_out <= next_back, next_back <= next_out);
            let weight = join(if is_out { out_weights[a] } else { 0.0 }, if is_back { back_weights[b] } else { 0.0 });
            row.extend((weight > 0.0).then_some((next_out.min(next_back), weight)));
            (a, b) = (a + usize::from(is_out), b + usize::from(is_back));
        }
    })
    .map(Graph::sparse)
}

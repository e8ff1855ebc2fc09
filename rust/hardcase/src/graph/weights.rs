//! Weighted undirected graphs.

use crate::data::{Csr, Features, with_rows};
use crate::error::ensure;
use crate::{Context, Error, Result, require_memory};

/// An undirected graph with positive edge weights and no loops.
///
/// ```
/// use hardcase::{Context, graph::Graph, ndarray::array};
///
/// let graph = Graph::new(array![[9.0, 1.0], [3.0, 0.0]], &Context::default())?.into_weights();
/// assert_eq!((graph.indices(), graph.values()), (&[1, 0][..], &[2.0, 2.0][..]));
/// # Ok::<(), hardcase::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Graph<'a>(pub(super) Csr<'a, f64>);

impl<'a> Graph<'a> {
    /// A graph from a square matrix of affinities, dense or sparse. The diagonal is ignored, and a matrix that is not
    /// symmetric is averaged with its transpose. Sparse `f64` weights that need neither are not copied.
    ///
    /// # Errors
    /// Fails if the matrix is not square, or has a weight that is negative or not finite.
    pub fn new(weights: impl Into<Features<'a>>, ctx: &Context) -> Result<Self> {
        let weights = weights.into();
        let (n, n_columns) = (weights.n_rows(), weights.n_columns());
        ensure(n == n_columns, "the affinities", "a square matrix", format_args!("shape ({n}, {n_columns})"))?;
        weights.check_for_fit()?;
        check_affinities(&weights, ctx)?;
        let edges = match weights {
            Features::Sparse64(csr) if is_undirected(&csr, ctx)? => return Ok(Self(csr)),
            other => {
                let stored = with_rows!(&other, rows => rows.values().len());
                require_memory("the graph", 48.0 * stored as f64)?;
                build_rows(n, n, stored, ctx, |i, row| {
                    other
                        .row(i)
                        .for_each(|j, weight| row.extend((weight > 0.0 && i != j).then_some((j as u32, weight))));
                })?
            }
        };
        if is_undirected(&edges, ctx)? { Ok(Self(edges)) } else { symmetrize(&edges, |a, b| a / 2.0 + b / 2.0, ctx) }
    }

    /// The number of nodes.
    pub fn n_nodes(&self) -> usize {
        self.0.shape().0
    }

    /// The symmetric matrix of weights.
    pub fn into_weights(self) -> Csr<'a, f64> {
        self.0
    }

    pub(super) fn view(&self) -> Graph<'_> {
        Graph(self.0.view())
    }

    /// A node's neighbours, with the weights of the edges to them.
    #[inline(always)]
    pub(super) fn edges(&self, node: usize) -> impl Iterator<Item = (usize, f64)> + Clone {
        edges(&self.0, node)
    }

    pub(super) fn degrees(&self) -> Vec<f64> {
        (0..self.n_nodes()).map(|node| self.0.row(node).1.iter().sum()).collect()
    }

    /// The graph with each weight replaced, or dropped where the result is zero. The function must be symmetric.
    pub(super) fn reweighted(
        &self,
        weight: impl Fn(usize, usize, f64) -> f64 + Sync,
        ctx: &Context,
    ) -> Result<Graph<'static>> {
        let n = self.n_nodes();
        build_rows(n, n, self.0.values().len(), ctx, |i, row| {
            row.extend(self.edges(i).map(|(j, old)| (j as u32, weight(i, j, old))).filter(|&(_, new)| new > 0.0));
        })
        .map(Graph)
    }
}

#[inline(always)]
pub(super) fn edges<'a>(matrix: &'a Csr<f64>, row: usize) -> impl Iterator<Item = (usize, f64)> + Clone + use<'a> {
    let (columns, weights) = matrix.row(row);
    columns.iter().zip(weights).map(|(&column, &weight)| (column as usize, weight))
}

pub(super) fn check_affinities(weights: &Features, ctx: &Context) -> Result<()> {
    weights.check_finite(ctx).map_err(|error| match error {
        Error::Invalid { value, .. } => Error::invalid("the affinities", "finite, without NaN or infinity", value),
        other => other,
    })?;
    let negative = with_rows!(weights, rows => {
        let entry = rows.values().iter().position(|&weight| weight < 0.0);
        entry.map(|entry| (format!("{:?}", rows.values()[entry]), rows.position_of(entry)))
    });
    negative.map_or(Ok(()), |(weight, (row, column))| {
        let found = format!("a negative weight, {weight} at row {row}, column {column}");
        Err(Error::invalid("the affinities", "non-negative", found))
    })
}

/// Whether a matrix is symmetric, with no loop and no stored zero.
///
/// Each entry's hash is added above the diagonal and subtracted below it. That streams on all threads, where
/// looking up each mirror image would not, and errs once in 2⁶⁴.
pub(super) fn is_undirected(matrix: &Csr<f64>, ctx: &Context) -> Result<bool> {
    let mix = |bits: u64| {
        let product = u128::from(bits ^ 0x2545_F491_4F6C_DD1D) * 0x9E37_79B9_7F4A_7C15;
        (product >> 64) as u64 ^ product as u64
    };
    let (n, chunk) = (matrix.shape().0, rows_per_task(matrix.shape().0, matrix.values().len()));
    let parts = ctx.map((0..n).step_by(chunk), |first| {
        let (mut balance, mut is_clean) = (0_u64, true);
        for i in first..n.min(first + chunk) {
            for (j, weight) in edges(matrix, i) {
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
    .map(Graph)
}

/// How many of `n_rows` make about 32,000 steps, if all make `work`.
pub(super) fn rows_per_task(n_rows: usize, work: usize) -> usize {
    n_rows.div_ceil(work.saturating_add(n_rows).div_ceil(1 << 15).max(1)).max(1)
}

/// [`build_rows_with`], without scratch.
pub(super) fn build_rows(
    n_rows: usize,
    n_columns: usize,
    work: usize,
    ctx: &Context,
    fill: impl Fn(usize, &mut Vec<(u32, f64)>) + Sync,
) -> Result<Csr<'static, f64>> {
    build_rows_with(n_rows, n_columns, work, ctx, || (), |(), i, row| fill(i, row))
}

/// Builds a matrix on all threads. `fill` puts one row's entries in an empty vector, and `work` is about how many
/// steps all rows take together.
pub(super) fn build_rows_with<S>(
    n_rows: usize,
    n_columns: usize,
    work: usize,
    ctx: &Context,
    scratch: impl Fn() -> S + Sync,
    fill: impl Fn(&mut S, usize, &mut Vec<(u32, f64)>) + Sync,
) -> Result<Csr<'static, f64>> {
    let chunk = rows_per_task(n_rows, work);
    let mut indptr = vec![0; n_rows + 1];
    let (mut indices, mut values) = (Vec::new(), Vec::new());
    // The parts of one wave are reused by the next, so the matrix is never held twice.
    let mut parts = vec![(Vec::<u32>::new(), Vec::<f64>::new()); n_rows.div_ceil(chunk).clamp(1, 64)];
    let wave = chunk * parts.len();
    for (first, lengths) in (0..).step_by(wave).zip(indptr[1..].chunks_mut(wave)) {
        let tasks = (first..).step_by(chunk).zip(lengths.chunks_mut(chunk)).zip(&mut parts);
        ctx.for_each_with(
            tasks,
            || (scratch(), Vec::new()),
            |(scratch, row), ((first, lengths), part)| {
                for (i, length) in (first..).zip(lengths) {
                    fill(scratch, i, row);
                    *length = row.len();
                    part.0.extend(row.iter().map(|entry| entry.0));
                    part.1.extend(row.drain(..).map(|entry| entry.1));
                }
                Ok(())
            },
        )?;
        let stored = parts.iter().map(|part| part.0.len()).sum();
        indices.reserve(stored);
        values.reserve(stored);
        for part in &mut parts {
            indices.append(&mut part.0);
            values.append(&mut part.1);
        }
    }
    (0..n_rows).for_each(|i| indptr[i + 1] += indptr[i]);
    Ok(Csr::from_valid(indptr, indices, values, n_columns))
}

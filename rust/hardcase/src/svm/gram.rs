//! The kernel matrix of the training rows, which is only ever seen a tile at a time.

use super::Kernel;
use super::encode::{Encoded, Encoder};
use super::tiles::{Packed, Side};
use super::vectors::{add_row, dot};
use crate::data::{Features, Row};
use crate::error::ensure;
use crate::simd::{PANEL, STRIP, vectorized};
use crate::{Context, Result};

/// Writes the kernel values of some rows with a fixed block of columns. Each row of the output is padded to a whole
/// number of panels.
pub(crate) type Block<'a> = Box<dyn Fn(&[usize], &mut [f32]) -> Result<()> + Send + Sync + 'a>;

/// A function that writes `K(rows[r], columns[c])` to `out[r * columns.len() + c]`, given `rows`, `columns` and `out`.
/// See [`SvcParams::fit_with_kernel`](super::SvcParams::fit_with_kernel).
pub type KernelFunction<'a> = dyn Fn(&[usize], &[usize], &mut [f32]) -> Result<()> + Sync + 'a;

/// Where kernel values come from.
pub(crate) enum Gram<'a> {
    /// A built-in kernel. The linear one is that of the centred rows, so it suits only problems with a bias;
    /// [`Kernel::uncentered`] suits the others.
    Computed(Box<Computed<'a>>),
    Precomputed(&'a Features<'a>),
    Function(&'a KernelFunction<'a>),
}

pub(crate) struct Computed<'a> {
    x: &'a Features<'a>,
    encoder: Encoder,
    encoded: Encoded,
}

impl<'a> Gram<'a> {
    /// The matrix of `kernel` on finite rows.
    pub(crate) fn new(kernel: Kernel<f64>, x: &'a Features<'a>, ctx: &Context) -> Result<Self> {
        if kernel == Kernel::Precomputed {
            let shape = format_args!("{} x {}", x.n_rows(), x.n_columns());
            ensure(x.n_rows() == x.n_columns(), "X", "a square matrix for a precomputed kernel", shape)?;
            return check_dense(x).map(|()| Self::Precomputed(x));
        }
        let encoder = Encoder::new(kernel, x)?;
        let encoded = encoder.encode(x, 0..x.n_rows(), ctx)?;
        Ok(Self::Computed(Box::new(Computed { x, encoder, encoded })))
    }

    /// The rough number of cycles that one value takes.
    pub(super) fn cost(&self) -> f64 {
        match self {
            Self::Computed(computed) => computed.encoder.cost,
            Self::Precomputed(_) => 2.0,
            Self::Function(_) => 100.0,
        }
    }

    /// How many rows and columns to ask for at a time.
    pub(super) fn tile_shape(&self) -> (usize, usize) {
        match self {
            Self::Computed(computed) => (STRIP, computed.encoder.block_len),
            Self::Precomputed(_) => (STRIP, 32 * PANEL),
            Self::Function(_) => (512, 64 * PANEL),
        }
    }

    pub(super) fn block(&self, columns: &[usize]) -> Block<'_> {
        let (len, stride) = (columns.len(), columns.len().next_multiple_of(PANEL));
        match self {
            Self::Computed(computed) => {
                let Computed { x, encoder, encoded } = &**computed;
                let packed = Packed::new(encoder, encoded, columns);
                Box::new(move |rows, out| {
                    packed.fill(x, Side { original: x, encoded }, rows, out);
                    Ok(())
                })
            }
            Self::Precomputed(x) => {
                let columns = columns.to_vec();
                Box::new(move |rows, out| {
                    for (&row, out) in rows.iter().zip(out.chunks_mut(stride)) {
                        out.iter_mut().zip(&columns).for_each(|(out, &column)| *out = x.value(row, column) as f32);
                    }
                    Ok(())
                })
            }
            Self::Function(function) => {
                let columns = columns.to_vec();
                Box::new(move |rows, out| {
                    function(rows, &columns, &mut out[..rows.len() * len])?;
                    (1..rows.len()).rev().for_each(|row| out.copy_within(row * len..(row + 1) * len, row * stride));
                    Ok(())
                })
            }
        }
    }

    /// The rows behind a linear kernel, whose sums need no kernel values.
    pub(super) fn linear(&self) -> Option<&Computed<'a>> {
        match self {
            Self::Computed(computed) if computed.encoder.kernel == Kernel::Linear => Some(computed),
            _ => None,
        }
    }
}

impl Computed<'_> {
    /// Adds `sum of scale * K(row, column)` over the terms to each column's sum, by way of the weight vector.
    pub(super) fn add_linear(
        &self,
        terms: impl Iterator<Item = (usize, f64)>,
        columns: &[usize],
        sums: &mut [f64],
        ctx: &Context,
    ) -> Result<()> {
        let Encoded { sparse, .. } = &self.encoded;
        let (mut on_dense, mut on_sparse) = (vec![0.0; self.encoder.depth()], vec![0.0; sparse.shape().1]);
        for (row, scale) in terms {
            add_row(&mut on_dense, scale, Row::Dense32(self.encoded.dense(row)));
            add_row(&mut on_sparse, scale, Row::Sparse32(sparse.row(row)));
        }
        let chunk = super::rows_per_task(self.x);
        ctx.for_each(columns.chunks(chunk).zip(sums.chunks_mut(chunk)), |(columns, sums)| {
            vectorized(
                #[inline(always)]
                || {
                    for (&column, sum) in columns.iter().zip(sums) {
                        *sum += dot(Row::Dense32(self.encoded.dense(column)), &on_dense)
                            + dot(Row::Sparse32(sparse.row(column)), &on_sparse);
                    }
                },
            );
            Ok(())
        })
    }

    /// `weights . centre`, which the bias of a problem on centred rows has over that on the rows themselves.
    pub(super) fn at_center(&self, weights: &[f64]) -> f64 {
        self.encoder.at_center(Row::Dense64(weights))
    }
}

pub(super) fn check_dense(x: &Features) -> Result<()> {
    ensure(!x.is_sparse(), "X", "dense for a precomputed kernel", "a sparse matrix")
}

//! Building a sparse matrix row by row, on all threads.

use crate::data::Csr;
use crate::{Context, Result};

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

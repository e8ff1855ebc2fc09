//! One search in progress: what every engine is asked, and where it puts its answers.

use std::sync::{Mutex, OnceLock};

use ndarray::Array2;

use super::Metric;
use super::best::Neighbor;
use super::metric::Ruler;
use crate::context::lock;
use crate::data::Features;
use crate::{Context, Result, require_memory};

/// For each query, its neighbours from the nearest to the farthest. See [`Index`](super::Index) for an example.
#[derive(Clone, Debug, PartialEq)]
pub struct Neighbors {
    /// The distances, one row for each query.
    pub distances: Array2<f64>,
    /// The neighbours' positions among the fitted rows.
    pub indices: Array2<u32>,
    /// The share of the true neighbours that was found: 1 for an exact search, and otherwise estimated on a sample.
    pub recall: f64,
}

pub(super) struct Search<'a> {
    pub rows: &'a Features<'a>,
    pub queries: &'a Features<'a>,
    pub metric: Metric,
    /// The queries are the rows themselves. Engines then find one neighbour more, and the row itself is dropped here.
    pub is_graph: bool,
    /// How many neighbours engines find.
    pub k: usize,
    pub ctx: &'a Context<'a>,
    found: Mutex<Neighbors>,
}

impl<'a> Search<'a> {
    /// A search from `queries`, or from each row to the others.
    pub fn new(
        rows: &'a Features<'a>,
        queries: Option<&'a Features<'a>>,
        metric: Metric,
        n_neighbors: usize,
        ctx: &'a Context<'a>,
    ) -> Result<Self> {
        let (is_graph, queries) = (queries.is_none(), queries.unwrap_or(rows));
        let shape = (queries.n_rows(), n_neighbors);
        // The answers take 12 bytes each, and the callers' copies or the engines' shortlists about twice that again.
        let bytes = 36.0 * shape.0 as f64 * shape.1 as f64;
        require_memory(format_args!("finding n_neighbors={} for {} rows", shape.1, shape.0), bytes)?;
        let mut found = Neighbors { distances: Array2::zeros(shape), indices: Array2::zeros(shape), recall: 1.0 };
        // Answers come in any order, so the first few would otherwise wait, under the lock, for every page to be mapped.
        let (distances, indices) = (found.distances.as_slice_mut(), found.indices.as_slice_mut());
        let parts =
            distances.unwrap_or_default().chunks_mut(1 << 19).zip(indices.unwrap_or_default().chunks_mut(1 << 19));
        ctx.for_each(parts, |(distances, indices)| {
            distances.fill(Neighbor::NONE.distance);
            indices.fill(Neighbor::NONE.row);
            Ok(())
        })?;
        Ok(Self { rows, queries, metric, is_graph, k: n_neighbors + usize::from(is_graph), ctx, found: found.into() })
    }

    pub fn ruler(&self) -> Ruler<'a> {
        Ruler::new(self.rows, self.metric)
    }

    /// Records `k` neighbours for each of the `queries`.
    pub fn store(&self, queries: &[u32], neighbors: &[Neighbor]) {
        let Neighbors { distances, indices, .. } = &mut *lock(&self.found);
        for (&query, neighbors) in queries.iter().zip(neighbors.chunks_exact(self.k)) {
            let others = neighbors.iter().filter(|neighbor| !(self.is_graph && neighbor.row == query));
            let slots = distances.row_mut(query as usize).into_iter().zip(indices.row_mut(query as usize));
            for ((distance, index), neighbor) in slots.zip(others) {
                (*distance, *index) = (neighbor.distance, neighbor.row);
            }
        }
    }

    pub fn finish(self, recall: f64) -> Neighbors {
        Neighbors { recall, ..self.found.into_inner().unwrap_or_else(|poisoned| poisoned.into_inner()) }
    }
}

/// The positions `0..len`, as engines take them.
pub(super) fn all_rows(len: usize) -> Vec<u32> {
    (0..len as u32).collect()
}

/// Builds outside the cell's lock, so that a search can be cancelled, and a fork never finds the lock held.
pub(super) fn get_or_build<T>(cell: &OnceLock<T>, build: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(built) => Ok(built),
        None => build().map(|built| cell.get_or_init(|| built)),
    }
}

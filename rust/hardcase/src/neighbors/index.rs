//! The public index, and the choice of engine.

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::inverted::Inverted;
use super::kd_tree::KdTree;
use super::metric::NARROW;
use super::partition::{Effort, FEWEST_QUERIES, Partition};
use super::search::{Search, get_or_build};
use super::tiles::Tiles;
use super::{Metric, Neighbors};
use crate::data::Features;
use crate::error::ensure;
use crate::{Context, Result};

/// How neighbours are found. Sparse rows are always searched exactly, by an inverted index.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Algorithm {
    /// Exact, by whichever of the next two a short trial on the data favours.
    #[default]
    Auto,
    /// Exact, screening every pair.
    Brute,
    /// Exact, by a k-d tree. Not for [`Metric::Cosine`].
    KdTree,
    /// May miss neighbours, within [`IndexParams::target_recall`]. It is exact wherever that is no slower.
    Approximate,
}

/// The parameters of an [`Index`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct IndexParams {
    /// The distance.
    pub metric: Metric,
    /// The engine.
    pub algorithm: Algorithm,
    /// An approximate search works until its estimated recall is 2.5 standard errors above this. The default is 0.99.
    pub target_recall: f64,
    /// An approximate search stops short of its target rather than screen more rows than this for the mean query,
    /// which keeps its time linear in the queries. The default is no limit.
    pub max_candidates: Option<usize>,
    /// The seed of an approximate search.
    pub seed: u64,
}

impl Default for IndexParams {
    fn default() -> Self {
        Self {
            metric: Metric::Euclidean,
            algorithm: Algorithm::Auto,
            target_recall: 0.99,
            max_candidates: None,
            seed: 0,
        }
    }
}

impl IndexParams {
    /// Checks the rows and keeps them, without a copy. The first search builds the structure that later ones reuse.
    ///
    /// # Errors
    /// Fails if the rows are empty or not finite, or a parameter is out of range.
    pub fn fit<'a>(&self, x: impl Into<Features<'a>>, ctx: &Context) -> Result<Index<'a>> {
        let (rows, recall) = (x.into(), self.target_recall);
        ensure(recall > 0.0 && recall <= 1.0, "target_recall", "in (0, 1]", recall)?;
        let is_possible = (self.algorithm, self.metric) != (Algorithm::KdTree, Metric::Cosine);
        ensure(is_possible, "metric", "euclidean or manhattan for algorithm='kd_tree'", "cosine")?;
        rows.check_for_fit()?;
        rows.check_finite(ctx)?;
        Ok(Index { rows, params: *self, engine: OnceLock::new(), partition: OnceLock::new() })
    }
}

#[derive(Clone, Debug)]
enum Engine {
    Tiles(Tiles),
    Tree(KdTree),
    Inverted(Inverted),
}

/// Rows to search among.
///
/// Beside the rows it takes a quarter to all of their size as `f32` for tiles, as much
/// again for an approximate search or one with few queries, and a little over their size as `f64` for a k-d tree.
///
/// ```
/// use hardcase::neighbors::IndexParams;
/// use hardcase::{Context, ndarray::array};
///
/// let (x, ctx) = (array![[0.0], [1.0], [3.0], [7.0]], Context::default());
/// let index = IndexParams::default().fit(&x, &ctx)?;
///
/// let found = index.query(&array![[2.5]], 2, &ctx)?;
/// assert_eq!((found.indices, found.distances), (array![[2, 1]], array![[0.5, 1.5]]));
/// assert_eq!(index.graph(1, &ctx)?.indices, array![[1], [0], [1], [2]]);
/// # Ok::<(), hardcase::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Index<'a> {
    rows: Features<'a>,
    params: IndexParams,
    engine: OnceLock<Engine>,
    partition: OnceLock<Partition>,
}

impl<'a> Index<'a> {
    /// The fitted rows.
    pub fn rows(&self) -> &Features<'a> {
        &self.rows
    }

    /// The parameters of the fit.
    pub fn params(&self) -> &IndexParams {
        &self.params
    }

    /// The same index, with a copy of the rows if they were borrowed.
    pub fn into_owned(self) -> Index<'static> {
        Index { rows: self.rows.into_owned(), params: self.params, engine: self.engine, partition: self.partition }
    }

    /// The `n_neighbors` nearest fitted rows of each row of `x`.
    ///
    /// # Errors
    /// Fails if `x` has another width or is not finite, or there are too few fitted rows.
    pub fn query<'x>(&self, x: impl Into<Features<'x>>, n_neighbors: usize, ctx: &Context) -> Result<Neighbors> {
        let (queries, n_rows) = (x.into(), self.rows.n_rows());
        let requirement = format_args!("from 1 to the number of fitted rows, n_samples = {n_rows}");
        ensure((1..=n_rows).contains(&n_neighbors), "n_neighbors", requirement, n_neighbors)?;
        queries.check_width(self.rows.n_columns())?;
        ensure(queries.n_rows() < u32::MAX as usize, "X", "fewer than 2^32 - 1 rows", queries.n_rows())?;
        queries.check_finite(ctx)?;
        self.run(Search::new(&self.rows, Some(&queries), self.params.metric, n_neighbors, ctx)?)
    }

    /// The `n_neighbors` nearest other rows of each fitted row. A row is never its own neighbour; its copies are.
    ///
    /// # Errors
    /// Fails if there are too few fitted rows.
    pub fn graph(&self, n_neighbors: usize, ctx: &Context) -> Result<Neighbors> {
        let n_rows = self.rows.n_rows();
        let requirement = format_args!("at least 1 and below the number of fitted rows, n_samples = {n_rows}");
        ensure((1..n_rows).contains(&n_neighbors), "n_neighbors", requirement, n_neighbors)?;
        self.run(Search::new(&self.rows, None, self.params.metric, n_neighbors, ctx)?)
    }

    fn run(&self, search: Search) -> Result<Neighbors> {
        let IndexParams { algorithm, target_recall, max_candidates, seed, .. } = self.params;
        let is_large = search.queries.n_rows().min(self.rows.n_rows()) >= FEWEST_QUERIES;
        let recall = match get_or_build(&self.engine, || self.build(search.ctx))? {
            Engine::Tiles(tiles) if algorithm == Algorithm::Approximate && is_large && target_recall < 1.0 => {
                let partition = get_or_build(&self.partition, || Partition::new(tiles, &self.rows, seed, search.ctx))?;
                let effort = Effort { target_recall, max_candidates: max_candidates.unwrap_or(usize::MAX), seed };
                partition.search(tiles, &search, effort)?
            }
            Engine::Tiles(tiles) => tiles.search(&search).map(|()| 1.0)?,
            Engine::Tree(tree) => tree.search(&search).map(|()| 1.0)?,
            Engine::Inverted(inverted) => inverted.search(&search).map(|()| 1.0)?,
        };
        Ok(search.finish(recall))
    }

    fn build(&self, ctx: &Context) -> Result<Engine> {
        let (rows, IndexParams { metric, algorithm, .. }) = (&self.rows, self.params);
        if rows.is_sparse() {
            return Inverted::new(rows, metric, ctx).map(Engine::Inverted);
        }
        let (n_rows, width) = (rows.n_rows(), rows.n_columns());
        // About what a partition leaves to screen on data with some structure.
        let screened = if algorithm == Algorithm::Approximate { n_rows.min(24 * n_rows.isqrt()) } else { n_rows };
        let mut order = None;
        let may_suit_tree = algorithm != Algorithm::Brute && metric != Metric::Cosine && width <= NARROW;
        if (may_suit_tree || algorithm == Algorithm::KdTree)
            && let Some(tree) = KdTree::new(rows, ctx)?
        {
            // Rough cycles for each query: a step of the walk, against half of the pairs and a shortlist.
            let tree_cost = || tree.steps_per_query(rows, metric, ctx).map(|steps| steps * (20 + 4 * width));
            if algorithm == Algorithm::KdTree || tree_cost()? < 3000 + screened * (width + 8) / 64 {
                return Ok(Engine::Tree(tree));
            }
            order = Some(tree.order);
        }
        Tiles::new(rows, metric, screened, order, ctx).map(Engine::Tiles)
    }
}

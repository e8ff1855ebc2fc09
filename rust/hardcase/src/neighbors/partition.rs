//! Approximate search: each query screens only the rows in its nearest cells of a k-means partition.
//!
//! How many cells is decided for each search. A sample of the queries is answered exactly, which shows how far down
//! their lists of cells the true neighbours lie, and so what recall each count would give. Within the chosen cells
//! the search is exact, and so are the distances.

use std::sync::Mutex;

use super::Metric;
use super::codes::{Codes, normalize};
use super::metric::Ruler;
use super::screen::{Block, Screen, Seekers, Visitor};
use super::search::{Search, all_rows};
use super::shortlist::{Judge, Shortlists};
use super::tiles::Tiles;
use crate::context::lock;
use crate::data::{Dense, Features, group_by};
use crate::simd::{Panels, vectorized};
use crate::{Context, Result, Stream, require_memory};

/// Queries that are answered exactly to estimate the recall.
const SAMPLE: usize = 384;
/// With fewer queries than this, answering all of them exactly costs little more than the sample.
pub(super) const FEWEST_QUERIES: usize = 3 * SAMPLE;
const QUERIES_PER_TASK: usize = 1024;
const TRAINING_ROWS_PER_CELL: usize = 20;
const K_MEANS_ROUNDS: usize = 4;

/// How hard a search tries.
#[derive(Clone, Copy, Debug)]
pub(super) struct Effort {
    pub target_recall: f64,
    pub max_candidates: usize,
    pub seed: u64,
}

/// The cells' centres, ready to route queries.
#[derive(Clone, Debug)]
struct Centers {
    points: Features<'static>,
    blocks: Vec<Block>,
}

#[derive(Clone, Debug)]
pub(super) struct Partition {
    centers: Centers,
    /// The cell of each row.
    home: Vec<u32>,
    cells: Vec<Vec<Block>>,
    sizes: Vec<usize>,
}

/// Some queries, with their codes.
#[derive(Clone, Copy)]
struct Queries<'a> {
    rows: &'a Features<'a>,
    codes: &'a Codes,
    chosen: &'a [u32],
}

impl<'a> Queries<'a> {
    fn shortlists(self, k: usize) -> Shortlists {
        Shortlists::new(self.chosen, self.chosen.iter().map(|&row| &self.codes.summaries[row as usize]), k)
    }

    fn visitor(self, slot: usize) -> Visitor<'a> {
        self.codes.visitor(self.chosen[slot], slot)
    }
}

fn pack(tiles: &Tiles, codes: &Codes, rows: &[u32]) -> Vec<Block> {
    let len = 2 * Panels::block_len(tiles.encoder.depth());
    rows.chunks(len).map(|rows| codes.block(tiles.encoder.panels(), rows)).collect()
}

impl Centers {
    fn new(tiles: &Tiles, points: Features<'static>, ctx: &Context) -> Result<Self> {
        let cells = all_rows(points.n_rows());
        Ok(Self { blocks: pack(tiles, &tiles.encoder.encode(&points, &cells, ctx)?, &cells), points })
    }

    /// The `count` nearest cells of each query, nearest first.
    fn route(&self, tiles: &Tiles, queries: Queries, count: usize, ctx: &Context) -> Result<Vec<u32>> {
        let space = tiles.encoder.space;
        let routes = ctx.map(queries.chosen.chunks(128), |chosen| {
            let judge = Judge::with_ruler(Ruler::new(&self.points, space.metric), queries.rows, count, space);
            let (queries, mut screen) = (Queries { chosen, ..queries }, Screen::new(judge, tiles.encoder.sign()));
            let (mut lists, mut cells) = (queries.shortlists(count), Vec::new());
            for block in &self.blocks {
                screen.pass((0..chosen.len()).map(|slot| queries.visitor(slot)), block, Seekers::visitors(&mut lists));
            }
            lists.finish_roughly(&mut cells);
            Ok(cells)
        })?;
        Ok(routes.concat())
    }

    /// Lloyd's algorithm on a sample. A cell that empties is dropped.
    fn train(tiles: &Tiles, rows: &Features, seed: u64, ctx: &Context) -> Result<Self> {
        let (mut stream, n_cells) = (Stream::new(seed, 0), 3 * rows.n_rows().isqrt() / 2);
        let mut centers = Self::new(tiles, rows.select(&stream.spread(rows.n_rows(), n_cells)), ctx)?;
        let sample = stream.spread(rows.n_rows(), n_cells * TRAINING_ROWS_PER_CELL);
        let chosen: Vec<u32> = sample.iter().map(|&row| row as u32).collect();
        for _ in 0..K_MEANS_ROUNDS {
            let home = centers.route(tiles, Queries { rows, codes: &tiles.codes, chosen: &chosen }, 1, ctx)?;
            let members = group_by(&home, n_cells);
            let filled: Vec<_> = (0..n_cells).map(|cell| members.of(cell)).filter(|cell| !cell.is_empty()).collect();
            let means = ctx.map(&filled, |cell| Ok(mean(rows, cell, &sample, tiles.encoder.space.metric)))?;
            centers = Self::new(tiles, Dense::new(means.concat(), means.len(), rows.n_columns())?.into(), ctx)?;
        }
        Ok(centers)
    }
}

fn mean(rows: &Features, members: &[u32], sample: &[usize], metric: Metric) -> Vec<f64> {
    let (mut mean, mut values) = (vec![0.0; rows.n_columns()], vec![0.0; rows.n_columns()]);
    let share = (members.len() as f64).recip();
    for &member in members {
        vectorized(
            #[inline(always)]
            || {
                rows.row(sample[member as usize]).write_dense(&mut values);
                normalize(metric, &mut values);
                mean.iter_mut().zip(&values).for_each(|(mean, value)| *mean += share * value);
            },
        );
    }
    mean
}

impl Partition {
    pub fn new(tiles: &Tiles, rows: &Features, seed: u64, ctx: &Context) -> Result<Self> {
        require_memory("partitioning X", 4.5 * rows.n_rows() as f64 * (tiles.encoder.depth() + 10) as f64)?;
        let centers = Centers::train(tiles, rows, seed, ctx)?;
        let everything = Queries { rows, codes: &tiles.codes, chosen: &all_rows(rows.n_rows()) };
        let home = centers.route(tiles, everything, 1, ctx)?;
        let members = group_by(&home, centers.points.n_rows());
        let cells = ctx.map(0..centers.points.n_rows(), |cell| Ok(pack(tiles, &tiles.codes, members.of(cell))))?;
        let sizes = members.starts.windows(2).map(|span| span[1] - span[0]).collect();
        Ok(Self { centers, home, cells, sizes })
    }

    /// Answers the search and returns its estimated recall.
    pub fn search(&self, tiles: &Tiles, search: &Search, effort: Effort) -> Result<f64> {
        let (ctx, chosen) = (search.ctx, all_rows(search.queries.n_rows()));
        let own_codes = (!search.is_graph).then(|| tiles.encoder.encode(search.queries, &chosen, ctx)).transpose()?;
        let queries =
            Queries { rows: search.queries, codes: own_codes.as_ref().unwrap_or(&tiles.codes), chosen: &chosen };
        let Some((n_probes, recall)) = self.calibrate(tiles, search, queries, effort)? else {
            return tiles.search(search).map(|()| 1.0);
        };
        // Queries from one cell visit much the same cells, so they share a task.
        let home = if search.is_graph { self.home.clone() } else { self.centers.route(tiles, queries, 1, ctx)? };
        let (by_home, short) = (group_by(&home, self.cells.len()), Mutex::new(Vec::new()));
        ctx.begin("neighbours", chosen.len());
        ctx.for_each_with(
            by_home.items.chunks(QUERIES_PER_TASK),
            || tiles.screen(search),
            |screen, chosen| {
                let mut lists = self.probe(tiles, search, Queries { chosen, ..queries }, n_probes, screen)?;
                let unanswered = lists.finish(search, &mut screen.judge);
                ctx.advance(chosen.len() - unanswered.len());
                lock(&short).extend(unanswered);
                Ok(())
            },
        )?;
        tiles.answer(search, &lock(&short))?;
        Ok(recall)
    }

    fn probe(
        &self,
        tiles: &Tiles,
        search: &Search,
        queries: Queries,
        n_probes: usize,
        screen: &mut Screen,
    ) -> Result<Shortlists> {
        let n_cells = self.cells.len();
        let mut routes = self.centers.route(tiles, queries, n_probes, search.ctx)?;
        // Home cells get a round of their own, first, which leaves tight bounds for all the others.
        routes.chunks_exact_mut(n_probes).flat_map(|route| &mut route[1..]).for_each(|cell| *cell += n_cells as u32);
        let (visits, mut lists) = (group_by(&routes, 2 * n_cells), queries.shortlists(search.k));
        for (turn, blocks) in self.cells.iter().chain(&self.cells).enumerate() {
            let visits = visits.of(turn);
            for block in blocks.iter().filter(|_| !visits.is_empty()) {
                search.ctx.check()?;
                let visitors = visits.iter().map(|&visit| queries.visitor(visit as usize / n_probes));
                screen.pass(visitors, block, Seekers::visitors(&mut lists));
            }
        }
        Ok(lists)
    }

    /// The number of cells to probe and the recall that gives, or `None` if an exact search would be no slower.
    fn calibrate(
        &self,
        tiles: &Tiles,
        search: &Search,
        queries: Queries,
        effort: Effort,
    ) -> Result<Option<(usize, f64)>> {
        let sample = Stream::new(effort.seed, 1).spread(queries.chosen.len(), SAMPLE);
        let (sampled_rows, n_cells) = (search.queries.select(&sample), self.cells.len());
        let exact = Search::new(search.rows, Some(&sampled_rows), search.metric, search.k, search.ctx)?;
        tiles.answer(&exact, &all_rows(SAMPLE))?;
        let truth = exact.finish(1.0).indices;
        let chosen: Vec<u32> = sample.iter().map(|&row| row as u32).collect();
        let routes = self.centers.route(tiles, Queries { chosen: &chosen, ..queries }, n_cells, search.ctx)?;

        // A row always finds itself, which is no credit.
        let own = usize::from(search.is_graph);
        let (mut found, mut candidates, mut reached) = ([0; SAMPLE], 0, None);
        for n_probes in 1..=n_cells {
            for (query, route) in routes.chunks_exact(n_cells).enumerate() {
                let cell = route[n_probes - 1];
                found[query] +=
                    truth.row(query).iter().skip(own).filter(|&&row| self.home[row as usize] == cell).count();
                candidates += self.sizes[cell as usize];
            }
            if candidates / SAMPLE > effort.max_candidates && reached.is_some() {
                break;
            }
            // An exact graph screens half of the pairs, and in fuller tiles.
            if candidates / SAMPLE > search.rows.n_rows() / (2 + own) {
                return Ok(None);
            }
            let (recall, error) = mean_and_error(&found.map(|found| found as f64 / (search.k - own) as f64));
            reached = Some((n_probes, recall));
            if recall - 2.5 * error >= effort.target_recall {
                break;
            }
        }
        Ok(reached)
    }
}

/// The mean and its standard error.
fn mean_and_error(values: &[f64]) -> (f64, f64) {
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    (mean, values.iter().map(|value| (value - mean).powi(2)).sum::<f64>().sqrt() / count)
}

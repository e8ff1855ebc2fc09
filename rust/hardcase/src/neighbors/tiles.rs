//! Exact search of dense rows: every pair is screened by the tile kernel, and the survivors are measured.

use std::sync::{Mutex, OnceLock};

use super::Metric;
use super::codes::{Codes, Encoder};
use super::screen::{Block, Screen, Seekers};
use super::search::{Search, all_rows, get_or_build};
use super::shortlist::{Judge, Shortlists};
use crate::context::lock;
use crate::data::Features;
use crate::simd::{PANEL, Panels};
use crate::{Context, Result, Stream, require_memory};

/// Pairs times words below which a search is not worth waking a thread for.
const SMALL_JOB: usize = 1 << 21;
const FEW_QUERIES: usize = PANEL / 2;

#[derive(Clone, Debug)]
pub(super) struct Tiles {
    pub encoder: Encoder,
    pub codes: Codes,
    /// An order that keeps near rows together, if one is known. A block's own rows then give it tight bounds at once.
    order: Option<Vec<u32>>,
    /// All rows in panels, packed when a search first needs them.
    blocks: OnceLock<Vec<Block>>,
}

impl Tiles {
    /// Encodes the rows, in bytes if that pays when each query screens about `screened` of them.
    pub fn new(
        rows: &Features,
        metric: Metric,
        screened: usize,
        order: Option<Vec<u32>>,
        ctx: &Context,
    ) -> Result<Self> {
        let (floats, everything) = (Encoder::new(rows, metric), all_rows(rows.n_rows()));
        let encode = |encoder: Encoder| {
            let codes = encoder.encode(rows, &everything, ctx)?;
            Ok(Self { encoder, codes, order: order.clone(), blocks: OnceLock::new() })
        };
        // In cycles: bytes save half to three quarters of the kernel's time, and their looser bounds cost extra measurements.
        let saved = screened * rows.n_columns() / 64;
        let affordable = saved / (150 + rows.n_columns() / 2);
        if let Some(bytes) = floats.in_bytes().filter(|_| affordable >= 8) {
            let tiles = encode(bytes)?;
            if tiles.wasted_measurements(rows, ctx)? <= affordable {
                return Ok(tiles);
            }
        }
        encode(floats)
    }

    /// How many rows beyond its neighbours a typical query has to measure, found by trying a few.
    fn wasted_measurements(&self, rows: &Features, ctx: &Context) -> Result<usize> {
        let sample = rows.select(&Stream::new(0, 0).spread(rows.n_rows(), 16));
        let search = Search::new(rows, Some(&sample), self.encoder.space.metric, rows.n_rows().min(10), ctx)?;
        let mut screen = self.screen(&search);
        self.answer_block(&search, &all_rows(sample.n_rows()), &mut screen)?;
        Ok(screen.judge.ruler.measured / sample.n_rows() - search.k)
    }

    pub fn screen<'a>(&self, search: &Search<'a>) -> Screen<'a> {
        Screen::new(Judge::new(search, self.encoder.space), self.encoder.sign())
    }

    pub fn search(&self, search: &Search) -> Result<()> {
        if search.is_graph {
            return self.answer_each_other(search);
        }
        search.ctx.begin("neighbours", search.queries.n_rows());
        let queries = all_rows(search.queries.n_rows());
        if queries.len() <= FEW_QUERIES { self.answer_few(search, &queries) } else { self.answer(search, &queries) }
    }

    /// A few queries would leave most lanes of a panel idle, so they visit panels of the rows, which threads share out.
    fn answer_few(&self, search: &Search, queries: &[u32]) -> Result<()> {
        let (ctx, depth, n_rows) = (search.ctx, self.encoder.depth(), search.rows.n_rows());
        let blocks = get_or_build(&self.blocks, || {
            require_memory("indexing X for neighbour search", 4.0 * n_rows as f64 * (depth + 8) as f64)?;
            let pack = |rows| Ok(self.codes.block(self.encoder.panels(), rows));
            ctx.map(all_rows(n_rows).chunks(Panels::block_len(depth)), pack)
        })?;
        let codes = self.encoder.encode(search.queries, queries, ctx)?;
        // Reading the rows takes as long as a few queries' products.
        let n_tasks = ((queries.len() + 3) * n_rows * (depth + 16) / (2 * SMALL_JOB)).clamp(1, ctx.threads());
        let mut parts = ctx.map(blocks.chunks(blocks.len().div_ceil(n_tasks)), |blocks| {
            let mut lists = Shortlists::new(queries, codes.summaries.iter(), search.k);
            let mut screen = self.screen(search);
            for block in blocks {
                ctx.check()?;
                let visitors = queries.iter().map(|&query| codes.visitor(query, query as usize));
                screen.pass(visitors, block, Seekers::visitors(&mut lists));
            }
            Ok(lists)
        })?;
        let (mut lists, mut judge) = (parts.remove(0), Judge::new(search, self.encoder.space));
        parts.into_iter().for_each(|part| lists.absorb(0, part, &mut judge));
        lists.finish(search, &mut judge);
        ctx.advance(queries.len());
        Ok(())
    }

    /// Answers some of the queries.
    pub fn answer(&self, search: &Search, queries: &[u32]) -> Result<()> {
        let blocks = queries.chunks(self.block_len(search, queries.len(), 1));
        search.ctx.for_each_with(
            blocks,
            || self.screen(search),
            |screen, queries| {
                self.answer_block(search, queries, screen)?;
                search.ctx.advance(queries.len());
                Ok(())
            },
        )
    }

    /// Queries in a block: what fits in cache, or fewer to give each thread the same number of blocks.
    fn block_len(&self, search: &Search, n_queries: usize, least_each: usize) -> usize {
        let (depth, most) = (self.encoder.depth(), Panels::block_len(self.encoder.depth()));
        if n_queries.saturating_mul(search.rows.n_rows() * (depth + 16)) < SMALL_JOB {
            return most;
        }
        let threads = search.ctx.threads();
        let n_blocks = n_queries.div_ceil(most).next_multiple_of(threads).max(least_each * threads);
        let len = n_queries.div_ceil(n_blocks);
        len.next_multiple_of(if len <= 16 { 16 } else { PANEL })
    }

    fn answer_block(&self, search: &Search, queries: &[u32], screen: &mut Screen) -> Result<()> {
        let codes = self.encoder.encode(search.queries, queries, search.ctx)?;
        let block = codes.block(self.encoder.panels(), &all_rows(queries.len()));
        let mut lists = Shortlists::new(queries, block.summaries().iter(), search.k);
        let n_rows = search.rows.n_rows() as u32;
        for first in (0..n_rows).step_by(512) {
            search.ctx.check()?;
            let visitors = (first..n_rows.min(first + 512)).map(|row| self.codes.visitor(row, 0));
            screen.pass(visitors, &block, Seekers::block(&mut lists));
        }
        lists.finish(search, &mut screen.judge);
        Ok(())
    }

    /// The graph: each pair of blocks meets once, and both sides take candidates from the same tiles.
    fn answer_each_other(&self, search: &Search) -> Result<()> {
        let (ctx, rows) = (search.ctx, self.order.clone().unwrap_or_else(|| all_rows(search.rows.n_rows())));
        let blocks: Vec<&[u32]> = rows.chunks(self.block_len(search, rows.len(), 4)).collect();
        let visitors =
            |block: usize| blocks[block].iter().enumerate().map(|(slot, &row)| self.codes.visitor(row, slot));
        ctx.begin("neighbours", blocks.len() * (blocks.len() + 1) / 2);
        let lists = ctx.map(0..blocks.len(), |own| {
            let block = self.codes.block(self.encoder.panels(), blocks[own]);
            let mut lists = Shortlists::new(blocks[own], block.summaries().iter(), search.k);
            self.screen(search).pass(visitors(own), &block, Seekers::block(&mut lists));
            ctx.advance(1);
            Ok(Mutex::new(lists))
        })?;
        // The longest tasks go first, so the threads end together.
        ctx.for_each_with(
            (1..blocks.len()).rev(),
            || self.screen(search),
            |screen, own| {
                let block = self.codes.block(self.encoder.panels(), blocks[own]);
                let mut own_lists = lock(&lists[own]).split_off();
                for other in (0..own).rev() {
                    ctx.check()?;
                    let seekers = Seekers { visitors: Some(&mut lock(&lists[other])), block: Some(&mut own_lists) };
                    screen.pass(visitors(other), &block, seekers);
                }
                lock(&lists[own]).rejoin(own_lists, &mut screen.judge);
                ctx.advance(own);
                Ok(())
            },
        )?;
        ctx.for_each_with(
            &lists,
            || self.screen(search),
            |screen, lists| {
                lock(lists).finish(search, &mut screen.judge);
                Ok(())
            },
        )
    }
}

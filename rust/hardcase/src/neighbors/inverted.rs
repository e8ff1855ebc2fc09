//! Exact search of sparse rows.
//!
//! A query's products with all rows come from an inverted index, at a cost of one scattered addition for each pair
//! that shares a column. A column in more than a twelfth of the rows is cheaper in the tile kernel, so those few,
//! the *head*, are held dense, in at most twelve times their stored size. The products then go through the same
//! screen as dense rows, and in a graph each pair of blocks meets once.

use std::sync::Mutex;

use super::Metric;
use super::codes::{Space, Summary, median, normalize};
use super::metric::Ruler;
use super::screen::{Block, Screen, Seekers, Visitor};
use super::search::{Search, all_rows};
use super::shortlist::{Candidate, Judge, Shortlists};
use crate::context::lock;
use crate::data::{Csr, Features, Row};
use crate::simd::{Panels, Product, STRIP, prefetch, vectorized};
use crate::{Context, Result, Stream, require_memory};

const IN_TAIL: u32 = u32::MAX;

#[derive(Clone, Debug)]
struct Encoder {
    space: Space,
    /// Each column's position in the head, or [`IN_TAIL`].
    place: Vec<u32>,
    /// The head is centred, since an unscaled number beside one-hot columns would swamp their digits.
    center: Vec<f64>,
}

/// A row in screen space.
struct Code {
    head: Vec<f32>,
    tail: Vec<(u32, f32)>,
    summary: Summary,
}

impl Code {
    fn visitor(&self, row: u32, slot: usize) -> Visitor<'_> {
        Visitor { code: &self.head, summary: &self.summary, row, slot }
    }
}

impl Encoder {
    fn new(rows: &Features, metric: Metric, ctx: &Context) -> Result<Self> {
        let mut place = vec![0_u32; rows.n_columns()];
        ctx.until_cancelled(0..rows.n_rows()).for_each(|row| rows.row(row).for_each(|column, _| place[column] += 1));
        ctx.check()?;
        let mut depth = 0;
        for count in &mut place {
            let is_head = metric != Metric::Manhattan && *count as usize > rows.n_rows() / 12;
            *count = if is_head { depth } else { IN_TAIL };
            depth += u32::from(is_head);
        }
        let mut encoder = Self { space: Space { metric, scale: 1.0 }, place, center: vec![0.0; depth as usize] };
        let sample = Stream::new(0, 0).spread(rows.n_rows(), 31);
        let split = |encoder: &Self| sample.iter().map(|&row| encoder.split(rows.row(row))).collect::<Vec<_>>();
        let raw = split(&encoder);
        encoder.center =
            (0..depth as usize).map(|j| median(&mut raw.iter().map(|row| row.0[j]).collect::<Vec<_>>())).collect();
        let largest = |(head, tail, _): &Split| {
            head.iter().chain(tail.iter().map(|(_, value)| value)).fold(0.0, |largest, value| value.abs().max(largest))
        };
        encoder.space = Space::fitting(metric, split(&encoder).iter().map(largest).collect());
        Ok(encoder)
    }

    fn split(&self, row: Row) -> Split {
        let mut stored = 0;
        row.for_each(|_, _| stored += 1);
        let (mut columns, mut values) = (Vec::with_capacity(stored), Vec::with_capacity(stored));
        row.for_each(|column, value| {
            if value != 0.0 {
                columns.push(column as u32);
                values.push(value);
            }
        });
        let is_zero = normalize(self.space.metric, &mut values);
        let (mut head, mut tail) =
            (Vec::from_iter(self.center.iter().map(|center| -center)), Vec::with_capacity(stored));
        for (column, value) in columns.into_iter().zip(values) {
            match self.place[column as usize] {
                IN_TAIL => tail.push((column, value)),
                place => head[place as usize] += value,
            }
        }
        (head, tail, is_zero)
    }

    fn encode(&self, row: Row) -> Code {
        let (head, tail, is_zero) = self.split(row);
        let narrow = |value: f64| (value * self.space.scale) as f32;
        let head: Vec<f32> = head.into_iter().map(narrow).collect();
        let tail: Vec<(u32, f32)> = tail.into_iter().map(|(column, value)| (column, narrow(value))).collect();
        let values = head.iter().chain(tail.iter().map(|(_, value)| value)).map(|&value| f64::from(value));
        let size = values.map(|value| if self.space.is_squared() { value * value } else { value.abs() }).sum();
        match self.space.summarize(size, head.len() + tail.len(), is_zero) {
            Some(summary) => Code { head, tail, summary },
            None => Code { head: vec![0.0; head.len()], tail: Vec::new(), summary: Summary::UNBOUNDED },
        }
    }
}

/// A row's centred head, its tail, and whether it is a zero row under the cosine metric.
type Split = (Vec<f64>, Vec<(u32, f64)>, bool);

#[derive(Clone, Debug)]
pub(super) struct Inverted {
    encoder: Encoder,
    /// For each column of the tail, the rows that have it.
    postings: Csr<'static, f32>,
    blocks: Vec<Block>,
    block_len: usize,
    summaries: Vec<Summary>,
    /// The rows as any query that shares no column with them ranks them. It is empty if the postings cannot tell
    /// which rows those are.
    strangers: Vec<u32>,
}

/// One thread's buffers.
struct Scratch<'a> {
    screen: Screen<'a>,
    /// The tail's products, for each query of a task and each row. They are zero between uses.
    sums: Vec<f32>,
    /// The last query that met each row.
    met_by: Vec<u32>,
}

impl Inverted {
    pub fn new(rows: &Features, metric: Metric, ctx: &Context) -> Result<Self> {
        let width = rows.n_columns();
        require_memory(
            format_args!("an inverted index of {width} columns"),
            (12 + 8 * ctx.threads()) as f64 * width as f64,
        )?;
        let (encoder, everything) = (Encoder::new(rows, metric, ctx)?, all_rows(rows.n_rows()));
        let depth = encoder.center.len();
        require_memory("indexing X for neighbour search", 4.0 * everything.len() as f64 * depth as f64)?;
        let block_len = Panels::block_len(depth);
        let parts = ctx.map(everything.chunks(block_len), |chunk| {
            let codes: Vec<Code> = chunk.iter().map(|&row| encoder.encode(rows.row(row as usize))).collect();
            let mut panels = Panels::new(Product::Dot, depth);
            panels.pack(codes.iter().map(|code| &code.head[..]));
            let block = Block::new(panels, chunk, codes.iter().map(|code| code.summary).collect());
            Ok((block, codes.into_iter().map(|code| code.tail).collect::<Vec<_>>()))
        })?;
        let (blocks, tails): (Vec<Block>, Vec<_>) = parts.into_iter().unzip();
        let (mut indptr, mut entries) = (vec![0], (Vec::new(), Vec::new()));
        for tail in tails.into_iter().flatten() {
            entries.extend(tail);
            indptr.push(entries.0.len());
        }
        let postings = Csr::from_valid(indptr, entries.0, entries.1, width).try_transpose(ctx)?;
        let summaries: Vec<Summary> = blocks.iter().flat_map(Block::summaries).copied().collect();
        let is_plain =
            encoder.center.iter().all(|&center| center == 0.0) && summaries.iter().all(|s| s.radius.is_finite());
        let strangers = if is_plain { by_distance_from_zero(rows, metric) } else { Vec::new() };
        Ok(Self { encoder, postings, blocks, block_len, summaries, strangers })
    }

    pub fn search(&self, search: &Search) -> Result<()> {
        let (ctx, n_rows, n_queries) = (search.ctx, self.summaries.len(), search.queries.n_rows());
        // More queries share each block of the head, but their sums should stay in cache.
        let per_task = (((1 << 20) / n_rows).clamp(STRIP, 64) / STRIP * STRIP).min(n_queries.max(1));
        let scratch = || Scratch {
            screen: Screen::new(Judge::new(search, self.encoder.space), -2.0),
            sums: vec![0.0; per_task * n_rows],
            met_by: vec![u32::MAX; n_rows],
        };
        ctx.begin("neighbours", n_queries);
        if !(search.is_graph && self.blocks.len() > 2 && self.screens_nearly_all(search)) {
            return ctx.for_each_with(all_rows(n_queries).chunks(per_task), scratch, |scratch, queries| {
                self.answer(search, queries, scratch).map(|()| ctx.advance(queries.len()))
            });
        }
        let new_lists = |block: &Block| Ok(Shortlists::new(block.rows(), block.summaries().iter(), search.k).into());
        let lists: Vec<Mutex<Shortlists>> = ctx.map(&self.blocks, new_lists)?;
        let tasks = self.blocks.iter().flat_map(|block| block.rows().chunks(per_task));
        ctx.for_each_with(tasks, scratch, |scratch, queries| {
            self.meet_earlier(search, queries, &lists, scratch).map(|()| ctx.advance(queries.len()))
        })?;
        let judge = || Judge::new(search, self.encoder.space);
        ctx.for_each_with(&lists, judge, |judge, lists| {
            lock(lists).finish(search, judge);
            Ok(())
        })
    }

    /// Whether the rows that [meet few](Self::meets_few) others are too rare to be worth their shortcut.
    fn screens_nearly_all(&self, search: &Search) -> bool {
        let sample = Stream::new(0, 0).spread(self.summaries.len(), 128);
        let meets_few = |&&row: &&usize| self.meets_few(&self.encoder.encode(search.rows.row(row)), search.k);
        16 * sample.iter().filter(meets_few).count() <= sample.len()
    }

    /// Some rows of one block meet that block and all earlier ones, and both sides take candidates.
    fn meet_earlier(
        &self,
        search: &Search,
        rows: &[u32],
        lists: &[Mutex<Shortlists>],
        scratch: &mut Scratch,
    ) -> Result<()> {
        let (Scratch { screen, sums, .. }, n_rows) = (scratch, self.summaries.len());
        let (own, first_slot) = (rows[0] as usize / self.block_len, rows[0] as usize % self.block_len);
        let (codes, mut own_lists) = self.start(search, rows);
        for (code, sums) in codes.iter().zip(sums.chunks_exact_mut(n_rows)) {
            self.accumulate(code, &mut sums[..n_rows.min((own + 1) * self.block_len)]);
        }
        let visitors =
            Vec::from_iter(codes.iter().zip(rows).zip(0..).map(|((code, &row), slot)| code.visitor(row, slot)));
        self.pass(screen, &visitors, own, sums, Seekers::visitors(&mut own_lists));
        // Tasks start at different blocks, so that they seldom wait for one another.
        for other in (0..own).map(|other| (other + first_slot * own / self.block_len) % own) {
            search.ctx.check()?;
            let seekers = Seekers { visitors: Some(&mut own_lists), block: Some(&mut lock(&lists[other])) };
            self.pass(screen, &visitors, other, sums, seekers);
        }
        lock(&lists[own]).absorb(first_slot, own_lists, &mut screen.judge);
        Ok(())
    }

    fn answer(&self, search: &Search, queries: &[u32], scratch: &mut Scratch) -> Result<()> {
        let (Scratch { screen, sums, met_by }, n_rows) = (scratch, self.summaries.len());
        let ((codes, mut lists), mut visitors) = (self.start(search, queries), Vec::new());
        for ((slot, (code, row)), sums) in codes.iter().zip(queries).enumerate().zip(sums.chunks_exact_mut(n_rows)) {
            self.accumulate(code, sums);
            if self.meets_few(code, search.k) {
                lists.offer_all(slot, &self.take_those_met(code, *row, search.k, sums, met_by), &mut screen.judge);
            } else {
                visitors.push(code.visitor(*row, slot));
            }
        }
        for block in (0..self.blocks.len()).filter(|_| !visitors.is_empty()) {
            search.ctx.check()?;
            self.pass(screen, &visitors, block, sums, Seekers::visitors(&mut lists));
        }
        lists.finish(search, &mut screen.judge);
        Ok(())
    }

    fn start(&self, search: &Search, queries: &[u32]) -> (Vec<Code>, Shortlists) {
        let codes = Vec::from_iter(queries.iter().map(|&row| self.encoder.encode(search.queries.row(row as usize))));
        let lists = Shortlists::new(queries, codes.iter().map(|code| &code.summary), search.k);
        (codes, lists)
    }

    /// Screens one block, taking the tail's products out of `sums`.
    fn pass(&self, screen: &mut Screen, visitors: &[Visitor], block: usize, sums: &mut [f32], seekers: Seekers) {
        let (first, block) = (block * self.block_len, &self.blocks[block]);
        let add_tail = |visitor: &Visitor, products: &mut [f32]| {
            let sums = &mut sums[visitor.slot * self.summaries.len() + first..][..block.rows().len()];
            vectorized(
                #[inline(always)]
                || products.iter_mut().zip(sums).for_each(|(product, sum)| *product += std::mem::take(sum)),
            );
        };
        screen.pass_adjusted(visitors.iter().copied(), block, seekers, add_tail);
    }

    /// Adds the tail's products with as many of the first rows as there are `sums`.
    fn accumulate(&self, code: &Code, sums: &mut [f32]) {
        let len = sums.len();
        for (at, &(column, a)) in code.tail.iter().enumerate() {
            if let Some(&(later, _)) = code.tail.get(at + 2) {
                let (rows, values) = self.postings.row(later as usize);
                prefetch(rows, 0);
                prefetch(values, 0);
            }
            let (rows, values) = self.postings.row(column as usize);
            let postings = rows.iter().map(|&row| row as usize).zip(values).take_while(|&(row, _)| row < len);
            if self.encoder.space.is_squared() {
                postings.for_each(|(row, &b)| sums[row] += a * b);
            } else {
                // |a - b| is |a| + |b| less twice this.
                postings.for_each(|(row, &b)| sums[row] += (b * a.signum()).clamp(0.0, a.abs()));
            }
        }
    }

    /// Whether visiting the rows that share a column with the query beats screening them all.
    fn meets_few(&self, code: &Code, k: usize) -> bool {
        let met: usize = code.tail.iter().map(|&(column, _)| self.postings.row(column as usize).0.len()).sum();
        let is_outside_head = code.summary.radius.is_finite() && code.head.iter().all(|&value| value == 0.0);
        is_outside_head && 32 * (met + k) < self.strangers.len()
    }

    /// The rows that share a column with the query, and the best `k` of the others. Their sums are cleared.
    fn take_those_met(
        &self,
        code: &Code,
        query: u32,
        k: usize,
        sums: &mut [f32],
        met_by: &mut [u32],
    ) -> Vec<Candidate> {
        let mut is_new = |row: &u32| std::mem::replace(&mut met_by[*row as usize], query) != query;
        let met = code.tail.iter().flat_map(|&(column, _)| self.postings.row(column as usize).0);
        let mut rows: Vec<u32> = met.copied().filter(&mut is_new).collect();
        rows.extend(self.strangers.iter().copied().filter(is_new).take(k));
        let candidate = |row: u32| {
            let other = &self.summaries[row as usize];
            let value = code.summary.norm + other.norm - 2.0 * std::mem::take(&mut sums[row as usize]);
            Candidate::new(value, self.encoder.space.is_squared(), &code.summary, other, row)
        };
        rows.into_iter().map(candidate).collect()
    }
}

fn by_distance_from_zero(rows: &Features, metric: Metric) -> Vec<u32> {
    let mut ruler = Ruler::new(rows, metric);
    let mut order = all_rows(rows.n_rows());
    // Distances are never negative, so their bits sort as they do; the sort is stable.
    order.sort_by_cached_key(|&row| ruler.distance_to(row).to_bits());
    order
}

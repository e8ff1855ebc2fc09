//! Exact search of sparse rows.
//!
//! A query's products with all rows come from an inverted index, at a cost of one scattered addition for each pair
//! that shares a column. A column in more than a twelfth of the rows is cheaper in the tile kernel, so those few,
//! the *head*, are held dense, in at most twelve times their stored size. The products then go through the same
//! screen as dense rows.

use super::Metric;
use super::codes::{Space, Summary, median, normalize};
use super::metric::Ruler;
use super::screen::{Block, Screen, Seekers, Visitor};
use super::search::{Search, all_rows};
use super::shortlist::{Candidate, Judge, Shortlists};
use crate::data::{Csr, Features, Row};
use crate::simd::{Panels, Product, STRIP, vectorized};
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

impl Encoder {
    fn new(rows: &Features, metric: Metric) -> Self {
        let mut place = vec![0_u32; rows.n_columns()];
        (0..rows.n_rows()).for_each(|row| rows.row(row).for_each(|column, _| place[column] += 1));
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
        encoder
    }

    fn split(&self, row: Row) -> Split {
        let (mut columns, mut values) = (Vec::new(), Vec::new());
        row.for_each(|column, value| {
            if value != 0.0 {
                columns.push(column as u32);
                values.push(value);
            }
        });
        let is_zero = normalize(self.space.metric, &mut values);
        let (mut head, mut tail): (Vec<f64>, _) = (self.center.iter().map(|center| -center).collect(), Vec::new());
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
        let (encoder, everything) = (Encoder::new(rows, metric), all_rows(rows.n_rows()));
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
        let (n_rows, queries) = (self.summaries.len(), all_rows(search.queries.n_rows()));
        // More queries share each block of the head, but their sums should stay in cache.
        let per_task = (((1 << 20) / n_rows).clamp(STRIP, 64) / STRIP * STRIP).min(queries.len().max(1));
        let scratch = || Scratch {
            screen: Screen::new(Judge::new(search, self.encoder.space), -2.0),
            sums: vec![0.0; per_task * n_rows],
            met_by: vec![u32::MAX; n_rows],
        };
        search.ctx.begin("neighbours", queries.len());
        search.ctx.for_each_with(queries.chunks(per_task), scratch, |scratch, queries| {
            self.answer(search, queries, scratch)?;
            search.ctx.advance(queries.len());
            Ok(())
        })
    }

    fn answer(&self, search: &Search, queries: &[u32], scratch: &mut Scratch) -> Result<()> {
        let (Scratch { screen, sums, met_by }, n_rows) = (scratch, self.summaries.len());
        let codes: Vec<Code> =
            queries.iter().map(|&query| self.encoder.encode(search.queries.row(query as usize))).collect();
        let mut lists = Shortlists::new(queries, codes.iter().map(|code| &code.summary), search.k);
        let mut visitors = Vec::new();
        for (slot, ((code, &row), sums)) in codes.iter().zip(queries).zip(sums.chunks_exact_mut(n_rows)).enumerate() {
            self.accumulate(code, sums);
            if self.meets_few(code, search.k) {
                lists.offer_all(slot, &self.take_those_met(code, row, search.k, sums, met_by), &mut screen.judge);
            } else {
                visitors.push(Visitor { code: &code.head, summary: &code.summary, row, slot });
            }
        }
        for (first, block) in (0..).step_by(self.block_len).zip(&self.blocks).filter(|_| !visitors.is_empty()) {
            search.ctx.check()?;
            let add_tail = |visitor: &Visitor, products: &mut [f32]| {
                let sums = &mut sums[visitor.slot * n_rows + first..][..block.summaries().len()];
                vectorized(
                    #[inline(always)]
                    || products.iter_mut().zip(sums).for_each(|(product, sum)| *product += std::mem::take(sum)),
                );
            };
            screen.pass_adjusted(visitors.iter().copied(), block, Seekers::visitors(&mut lists), add_tail);
        }
        lists.finish(search, &mut screen.judge);
        Ok(())
    }

    fn accumulate(&self, code: &Code, sums: &mut [f32]) {
        for &(column, a) in &code.tail {
            let (rows, values) = self.postings.row(column as usize);
            let postings = rows.iter().zip(values);
            if self.encoder.space.is_squared() {
                postings.for_each(|(&row, &b)| sums[row as usize] += a * b);
            } else {
                // |a - b| is |a| + |b| less twice this.
                postings.for_each(|(&row, &b)| sums[row as usize] += (b * a.signum()).clamp(0.0, a.abs()));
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

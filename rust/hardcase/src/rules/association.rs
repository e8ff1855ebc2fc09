//! Classification by association (Liu, Hsu and Ma 1998), with support measured within each class.
//!
//! Patterns of items are mined level by level. A pattern whose heaviest class has enough support and confidence is a
//! rule. Rules are tried by falling confidence, then falling support, then rising length, and one is kept if its class
//! is the heaviest, and not too light, among the rows that it is the first to cover. The list ends where the training
//! error is least.
//!
//! Two kinds of pattern are not extended, since their extensions could never be kept: those that are pure, and those
//! with the same rows as a shorter one.

use std::cmp::Reverse;

use super::RuleList;
use super::cases::Cases;
use super::items::{Item, Layout, frequent_items};
use super::list::heaviest;
use crate::error::ensure;
use crate::tree::Training;
use crate::{Context, Error, Result, require_memory};

/// A rule is kept only if this share of the least support is new to it. Without that, most rules decide a row or two.
const FRESH_SUPPORT: f64 = 0.25;
/// Patterns are numbered in 32 bits.
const MOST_PATTERNS: usize = 1 << 31;

/// The parameters of associative classification.
///
/// ```
/// use hardcase::rules::AssociationParams;
/// use hardcase::{Context, ndarray::Array2, tree::Training};
///
/// // Class 1 is where exactly one of two flags is set.
/// let (x, ctx) = (Array2::from_shape_fn((40, 2), |(row, flag)| (row >> flag & 1) as f32), Context::default());
/// let y: Vec<u32> = (0..40).map(|row| (row ^ row >> 1) & 1).collect();
/// let list = AssociationParams::default().fit(&Training::classes(&x, &y), &ctx)?;
/// assert_eq!(list.predict(&x, &ctx)?, y);
/// # Ok::<(), hardcase::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AssociationParams {
    /// The least share of its class's weight that a rule covers. The default is 0.01.
    pub min_support: f64,
    /// The least share of a rule's weight that is in its class. The default is 0.5.
    pub min_confidence: f64,
    /// The most columns that a rule tests. The default is 4.
    pub max_length: usize,
    /// The most patterns of two or more items that are counted. The default is two million.
    pub max_patterns: usize,
    /// Whether to make do with shorter rules if `max_patterns` is too few, which is the default, or to fail.
    pub shortens: bool,
}

impl Default for AssociationParams {
    fn default() -> Self {
        Self { min_support: 0.01, min_confidence: 0.5, max_length: 4, max_patterns: 2_000_000, shortens: true }
    }
}

/// A frequent set of items: its last item, added to an earlier pattern. There are millions, so none allocates.
#[derive(Clone, Copy)]
struct Pattern {
    /// The position of that pattern, unless the item stands alone.
    rest: Option<u32>,
    last: u32,
    n_rows: u32,
    /// Its heaviest class, and that class's weight in it and share of it.
    class: u32,
    support: f64,
    confidence: f64,
}

impl Pattern {
    fn new(rest: Option<u32>, last: u32, n_rows: u32, totals: &[f64]) -> Self {
        let class = heaviest(totals);
        let (support, weight) = (totals[class], totals.iter().sum::<f64>());
        Self { rest, last, n_rows, class: class as u32, support, confidence: support / weight }
    }
}

/// The patterns found so far, the shorter first.
struct Mine<'a> {
    layout: &'a Layout,
    items: &'a [Item],
    patterns: Vec<Pattern>,
}

impl AssociationParams {
    /// Learns a list of rules. Counting a pattern takes one pass over a bit for each row.
    ///
    /// # Errors
    /// Fails on a parameter out of range, an infinite value, or targets and weights that do not fit the rows. Unless
    /// it `shortens`, it also fails before a level that would take it past `max_patterns`.
    pub fn fit(&self, training: &Training<'_>, ctx: &Context) -> Result<RuleList> {
        ensure(self.min_support > 0.0 && self.min_support <= 1.0, "min_support", "in (0, 1]", self.min_support)?;
        ensure((0.0..=1.0).contains(&self.min_confidence), "min_confidence", "in [0, 1]", self.min_confidence)?;
        ensure(self.max_length > 0, "max_length", "at least 1", 0)?;
        let cases = Cases::new(training, ctx)?;
        let layout = Layout::new(&cases, self.min_support);
        let items = frequent_items(&cases, &layout, ctx)?;
        let mine = self.mine(&items, &layout, ctx)?;
        let is_rule = |pattern: &&Pattern| {
            pattern.confidence >= self.min_confidence && pattern.support >= layout.least[pattern.class as usize]
        };
        let mut rules: Vec<&Pattern> = mine.patterns.iter().filter(is_rule).collect();
        // Positive floats sort as their bits do. The sort is stable, so of equals the shorter comes first.
        rules.sort_by_key(|rule| Reverse((rule.confidence.to_bits(), rule.support.to_bits())));
        let body = |rule: &Pattern| {
            let backwards: Vec<&Item> = mine.items_of(rule).collect();
            backwards.into_iter().rev().flat_map(Item::conditions).collect()
        };
        RuleList::new(mine.select(&rules, ctx)?.into_iter().map(body).collect(), &cases, ctx)
    }

    fn mine<'a>(&self, items: &'a [Item], layout: &'a Layout, ctx: &Context) -> Result<Mine<'a>> {
        let mut totals = vec![0.0; layout.least.len()];
        let single = |(item, at): (&Item, u32)| {
            Pattern::new(None, at, layout.weigh(&item.rows, &item.rows, &mut totals), &totals)
        };
        let mut mine = Mine { layout, items, patterns: items.iter().zip(0..).map(single).collect() };
        let (mut level_start, mut counted, most) = (0, 0.0, self.max_patterns.min(MOST_PATTERNS));
        for length in 2..=self.max_length {
            let pattern = |at: &u32| &mine.patterns[*at as usize];
            let level = level_start as u32..mine.patterns.len() as u32;
            let open: Vec<u32> = level.filter(|at| pattern(at).confidence < 1.0).collect();
            // Each pattern is joined with those after it that differ only in a last item of another column.
            let column = |at: &u32| items[pattern(at).last as usize].column;
            let mut joins = Vec::new();
            for family in open.chunk_by(|a, b| pattern(a).rest == pattern(b).rest) {
                let later = |first: &u32| &family[family.partition_point(|other| column(other) <= column(first))..];
                joins.extend(family.iter().map(|first| (*first, later(first))).filter(|join| !join.1.is_empty()));
            }
            let count: f64 = joins.iter().map(|join| join.1.len() as f64).sum();
            counted += count;
            if joins.is_empty() || (self.shortens && counted > most as f64) {
                break;
            }
            if counted > most as f64 {
                let requirement = format!(
                    "high enough to leave at most max_patterns={most} patterns: raise either, or set max_length={}",
                    length - 1,
                );
                let found = format_args!("{}, which leaves {counted} of up to {length} items", self.min_support);
                return Err(Error::invalid("min_support", requirement, found));
            }
            require_memory("mining patterns (lower max_patterns to mine fewer)", 100.0 * count)?;
            let longer = mine.unions(&joins, count as usize, ctx)?;
            level_start = mine.patterns.len();
            mine.patterns.reserve_exact(longer.iter().map(Vec::len).sum());
            longer.into_iter().for_each(|part| mine.patterns.extend(part));
        }
        Ok(mine)
    }
}

impl Mine<'_> {
    /// From the last to the first.
    fn items_of(&self, pattern: &Pattern) -> impl Iterator<Item = &Item> {
        let chain = std::iter::successors(Some(*pattern), |each| Some(self.patterns[each.rest? as usize]));
        chain.map(|each| &self.items[each.last as usize])
    }

    fn write_rows(&self, pattern: &Pattern, within: &[u64], rows: &mut [u64]) {
        rows.copy_from_slice(within);
        for item in self.items_of(pattern) {
            rows.iter_mut().zip(&item.rows).for_each(|(word, other)| *word &= other);
        }
    }

    /// The frequent unions of each pattern with its partners, in order. There are `count` partners in all.
    fn unions(&self, joins: &[(u32, &[u32])], count: usize, ctx: &Context) -> Result<Vec<Vec<Pattern>>> {
        let Self { layout, items, patterns } = self;
        let n_words = layout.everything.len();
        ctx.begin("patterns", count);
        // About a million words for each task.
        let together = (joins.len() << 20).div_ceil(count * (n_words + 64));
        ctx.map(joins.chunks(together), |joins| {
            let (mut rows, mut totals, mut found) = (vec![0; n_words], vec![0.0; layout.least.len()], Vec::new());
            for &(position, partners) in joins {
                ctx.check()?;
                let first = &patterns[position as usize];
                self.write_rows(first, &layout.everything, &mut rows);
                for partner in partners.iter().map(|&at| &patterns[at as usize]) {
                    let n_rows = layout.weigh(&rows, &items[partner.last as usize].rows, &mut totals);
                    if n_rows < first.n_rows.min(partner.n_rows) && layout.is_frequent(&totals) {
                        found.push(Pattern::new(Some(position), partner.last, n_rows, &totals));
                    }
                }
                ctx.advance(partners.len());
            }
            Ok(found)
        })
    }

    /// The `rules` that are kept, up to the one after which the training error is least.
    fn select<'p>(&self, rules: &[&'p Pattern], ctx: &Context) -> Result<Vec<&'p Pattern>> {
        let layout = self.layout;
        let (mut open, mut rows, mut totals) =
            (layout.everything.clone(), layout.everything.clone(), layout.least.clone());
        let mistakes = |totals: &[f64]| totals.iter().sum::<f64>() - totals[heaviest(totals)];
        layout.weigh(&open, &open, &mut totals);
        let (mut kept, mut error, mut least_error, mut best_len) = (Vec::new(), 0.0, mistakes(&totals), 0);
        // A small table has millions of rules that take a few nanoseconds each, which is less than a check does.
        let together = (1_usize << 16).div_ceil(open.len());
        ctx.begin("rules", rules.len());
        for (at, &rule) in rules.iter().enumerate() {
            if error >= least_error {
                break;
            } else if at % together == together - 1 {
                ctx.check()?;
                ctx.advance(together);
            }
            self.write_rows(rule, &open, &mut rows);
            layout.weigh(&rows, &rows, &mut totals);
            let class = rule.class as usize;
            if heaviest(&totals) != class || totals[class] < FRESH_SUPPORT * layout.least[class] {
                continue;
            }
            kept.push(rule);
            error += mistakes(&totals);
            open.iter_mut().zip(&rows).for_each(|(open, covered)| *open &= !covered);
            layout.weigh(&open, &open, &mut totals);
            if error + mistakes(&totals) < least_error * (1.0 - 1e-9) {
                (least_error, best_len) = (error + mistakes(&totals), kept.len());
            }
        }
        kept.truncate(best_len);
        Ok(kept)
    }
}

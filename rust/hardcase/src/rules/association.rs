//! Classification by association (Liu, Hsu and Ma 1998), with support measured within each class.
//!
//! Patterns of items are mined level by level. A pattern whose heaviest class has enough support and confidence is a
//! rule. Rules are tried by falling confidence, then falling support, then rising length, and one is kept if its class
//! is the heaviest, and not too light, among the rows that it is the first to cover. The list ends where the training
//! error is least.
//!
//! Two kinds of pattern are not extended, since their extensions could never be kept: those that are pure, and those
//! with the same rows as a shorter one.

use super::RuleList;
use super::cases::Cases;
use super::items::{Item, Layout, frequent_items};
use super::list::heaviest;
use crate::error::ensure;
use crate::tree::Training;
use crate::{Context, Error, Result, require_memory};

/// A rule is kept only if this share of the least support is new to it. Without that, most rules decide a row or two.
const FRESH_SUPPORT: f64 = 0.25;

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

/// A frequent set of items.
struct Pattern {
    /// Ascending.
    items: Vec<u32>,
    n_rows: u64,
    /// Its heaviest class, and that class's weight in it and share of it.
    class: usize,
    support: f64,
    confidence: f64,
}

impl Pattern {
    fn new(items: Vec<u32>, n_rows: u64, totals: &[f64]) -> Self {
        let class = heaviest(totals);
        Self { items, n_rows, class, support: totals[class], confidence: totals[class] / totals.iter().sum::<f64>() }
    }

    fn write_rows(&self, items: &[Item], within: &[u64], rows: &mut [u64]) {
        rows.copy_from_slice(within);
        for &item in &self.items {
            rows.iter_mut().zip(&items[item as usize].rows).for_each(|(word, other)| *word &= other);
        }
    }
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
        let mut rules = self.mine(&items, &layout, ctx)?;
        rules.retain(|rule| rule.confidence >= self.min_confidence && rule.support >= layout.least[rule.class]);
        // The sort is stable, and shorter patterns come first.
        rules.sort_by(|a, b| b.confidence.total_cmp(&a.confidence).then(b.support.total_cmp(&a.support)));
        let body = |rule: &Pattern| rule.items.iter().flat_map(|&item| items[item as usize].conditions()).collect();
        RuleList::new(select(&rules, &items, &layout, ctx)?.into_iter().map(body).collect(), &cases, ctx)
    }

    fn mine(&self, items: &[Item], layout: &Layout, ctx: &Context) -> Result<Vec<Pattern>> {
        let mut totals = vec![0.0; layout.least.len()];
        let single = |(item, at): (&Item, u32)| {
            Pattern::new(vec![at], layout.weigh(&item.rows, &item.rows, &mut totals), &totals)
        };
        let mut patterns: Vec<Pattern> = items.iter().zip(0..).map(single).collect();
        let (mut level_start, mut counted) = (0, 0.0);
        for length in 2..=self.max_length {
            let open: Vec<&Pattern> = patterns[level_start..].iter().filter(|each| each.confidence < 1.0).collect();
            // Each pattern is joined with those after it that differ only in a last item of another column.
            let column = |pattern: &Pattern| items[pattern.items[length - 2] as usize].column;
            let mut joins = Vec::new();
            for family in open.chunk_by(|a, b| a.items[..length - 2] == b.items[..length - 2]) {
                let later = |first: &Pattern| &family[family.partition_point(|other| column(other) <= column(first))..];
                joins.extend(family.iter().map(|&first| (first, later(first))).filter(|join| !join.1.is_empty()));
            }
            let count: f64 = joins.iter().map(|join| join.1.len() as f64).sum();
            counted += count;
            if joins.is_empty() || (self.shortens && counted > self.max_patterns as f64) {
                break;
            }
            if counted > self.max_patterns as f64 {
                let requirement = format!(
                    "high enough to leave at most max_patterns={} patterns: raise either, or set max_length={}",
                    self.max_patterns,
                    length - 1,
                );
                let found = format_args!("{}, which leaves {counted} of up to {length} items", self.min_support);
                return Err(Error::invalid("min_support", requirement, found));
            }
            require_memory("mining patterns (lower max_patterns to mine fewer)", 250.0 * count)?;
            let longer = extend(&joins, items, layout, count as usize, ctx)?;
            level_start = patterns.len();
            patterns.extend(longer.into_iter().flatten());
        }
        Ok(patterns)
    }
}

/// The frequent unions of each pattern with its partners, in order.
fn extend(
    joins: &[(&Pattern, &[&Pattern])],
    items: &[Item],
    layout: &Layout,
    count: usize,
    ctx: &Context,
) -> Result<Vec<Vec<Pattern>>> {
    let n_words = layout.everything.len();
    ctx.begin("patterns", count);
    // About a million words for each task.
    let together = (joins.len() << 20).div_ceil(count * (n_words + 64));
    ctx.map(joins.chunks(together), |joins| {
        let (mut rows, mut totals, mut found) = (vec![0; n_words], vec![0.0; layout.least.len()], Vec::new());
        for &(first, partners) in joins {
            ctx.check()?;
            first.write_rows(items, &layout.everything, &mut rows);
            for partner in partners {
                let last = partner.items[partner.items.len() - 1];
                let n_rows = layout.weigh(&rows, &items[last as usize].rows, &mut totals);
                if n_rows < first.n_rows.min(partner.n_rows) && layout.is_frequent(&totals) {
                    found.push(Pattern::new([&first.items[..], &[last]].concat(), n_rows, &totals));
                }
            }
            ctx.advance(partners.len());
        }
        Ok(found)
    })
}

/// The `rules` that are kept, up to the one after which the training error is least.
fn select<'p>(rules: &'p [Pattern], items: &[Item], layout: &Layout, ctx: &Context) -> Result<Vec<&'p Pattern>> {
    let (mut open, mut rows, mut totals) = (layout.everything.clone(), layout.everything.clone(), layout.least.clone());
    let mistakes = |totals: &[f64]| totals.iter().sum::<f64>() - totals[heaviest(totals)];
    layout.weigh(&open, &open, &mut totals);
    let (mut kept, mut error, mut least_error, mut best_len) = (Vec::new(), 0.0, mistakes(&totals), 0);
    ctx.begin("rules", rules.len());
    for rule in rules {
        if error >= least_error {
            break;
        }
        ctx.check()?;
        ctx.advance(1);
        rule.write_rows(items, &open, &mut rows);
        layout.weigh(&rows, &rows, &mut totals);
        if heaviest(&totals) != rule.class || totals[rule.class] < FRESH_SUPPORT * layout.least[rule.class] {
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

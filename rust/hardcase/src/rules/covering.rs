//! Sequential covering (Clark and Boswell 1991; Quinlan 1990).
//!
//! Classes are taken rarest first, and the commonest is left to the last rule. A rule gains conditions one at a time,
//! each the best of all. With `P` and `N` the covered weight of the class and of the rest, after (1) and before (0):
//!
//! ```text
//! FOIL gain = P1 (log2(P1 / (P1 + N1)) - log2(P0 / (P0 + N0)))        Laplace = (P1 + 1) / (P1 + N1 + 2)
//! ```
//!
//! A rule that is grown until it is pure fits noise. So it is cut back to the length that saves the most bits: those
//! that its conditions tell about the class, less those that it takes to name each one's column and value. Only a
//! length counts at which the Laplace value is above a half and the rule as a whole tells more than it costs. A class
//! is finished when a rule has no such length.

use std::mem::discriminant;

use super::cases::{Cases, bits, threshold, value};
use super::list::keep;
use super::{Condition, RuleList, Test};
use crate::error::ensure;
use crate::tree::Training;
use crate::{Context, Result};

/// What makes a condition the best. See [`CoveringParams`] for an example.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RuleCriterion {
    /// FOIL's gain, which favours conditions that keep many rows of the class.
    #[default]
    Foil,
    /// The Laplace estimate of precision, among conditions that tell more bits than they cost.
    Laplace,
}

/// The parameters of sequential covering.
///
/// ```
/// use hardcase::rules::{CoveringParams, RuleCriterion};
///
/// let params = CoveringParams { criterion: RuleCriterion::Laplace, max_conditions: Some(3), ..Default::default() };
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CoveringParams {
    /// How conditions are chosen.
    pub criterion: RuleCriterion,
    /// Multiplies the bits that a condition costs. At 0, rules grow until they are pure. The default is 0.7,
    /// because neighbouring thresholds are nearly the same choice.
    pub pruning: f64,
    /// The most conditions in a rule. The default is no limit.
    pub max_conditions: Option<usize>,
}

impl Default for CoveringParams {
    fn default() -> Self {
        Self { criterion: RuleCriterion::Foil, pruning: 0.7, max_conditions: None }
    }
}

impl CoveringParams {
    /// Learns a list of rules. Each takes a few passes over the nonzero values of the rows that are still uncovered.
    ///
    /// # Errors
    /// Fails on a parameter out of range, an infinite value, or targets and weights that do not fit the rows.
    pub fn fit(&self, training: &Training<'_>, ctx: &Context) -> Result<RuleList> {
        ensure((0.0..f64::INFINITY).contains(&self.pruning), "pruning", "finite and non-negative", self.pruning)?;
        ensure(self.max_conditions != Some(0), "max_conditions", "at least 1", 0)?;
        let cases = Cases::new(training, ctx)?;
        let mut blocks = ctx.map(cases.blocks(), |columns| Block::new(&cases, columns))?;
        let mut classes: Vec<usize> = (0..cases.totals.len()).filter(|&class| cases.totals[class].1 > 0).collect();
        classes.sort_by_key(|&class| (cases.totals[class].1, std::cmp::Reverse(class)));
        classes.pop();

        let (mut open, mut bodies) = (cases.rows.clone(), Vec::new());
        ctx.begin("rules", 0);
        for class in classes {
            let search = Search::new(self, &cases, class as u32, &open);
            while let Some(body) = search.grow(&mut blocks, &open, ctx)? {
                let holds =
                    |row: u32| body.iter().all(|each| each.test.passes(value(&cases.x, row as usize, each.column)));
                keep(&mut open, |row| !holds(row));
                bodies.push(body);
                ctx.advance(1);
            }
        }
        RuleList::new(bodies, &cases, ctx)
    }
}

/// A nonzero value of some row.
#[derive(Clone, Copy)]
struct Entry {
    key: u32,
    row: u32,
}

/// Some columns, as entries in the order of column and then value.
struct Block {
    /// The column and the value that each key stands for.
    keys: Vec<(u32, f64)>,
    /// The entries of the rows that no rule covers yet.
    open: Vec<Entry>,
    /// Those that the growing rule covers.
    covered: Vec<Entry>,
}

impl Block {
    fn new(cases: &Cases, columns: std::ops::Range<usize>) -> Result<Self> {
        let (mut keys, mut open) = (Vec::new(), Vec::new());
        for column in columns {
            for equals in cases.sorted(column)?.chunk_by(|a, b| a.0.to_bits() == b.0.to_bits()) {
                open.extend(equals.iter().map(|&(_, row)| Entry { key: keys.len() as u32, row }));
                keys.push((column as u32, equals[0].0));
            }
        }
        Ok(Self { keys, open, covered: Vec::new() })
    }
}

/// The weights of the class and of the rest among some rows, and how many rows those are.
#[derive(Clone, Copy, Default)]
struct Tally {
    positive: f64,
    negative: f64,
    rows: u32,
}

impl Tally {
    #[inline]
    fn of(signed_weights: impl Iterator<Item = f64>) -> Self {
        let one = |weight: f64| Self { positive: weight.max(0.0), negative: (-weight).max(0.0), rows: 1 };
        signed_weights.fold(Self::default(), |sum, weight| sum.plus(one(weight)))
    }

    #[inline]
    fn plus(self, other: Self) -> Self {
        let (positive, negative) = (self.positive + other.positive, self.negative + other.negative);
        Self { positive, negative, rows: self.rows + other.rows }
    }

    #[inline]
    fn minus(self, part: Self) -> Self {
        let (positive, negative) = ((self.positive - part.positive).max(0.0), (self.negative - part.negative).max(0.0));
        Self { positive, negative, rows: self.rows - part.rows }
    }

    fn laplace(self) -> f64 {
        (self.positive + 1.0) / (self.positive + self.negative + 2.0)
    }
}

#[derive(Clone, Copy)]
struct Candidate {
    score: f64,
    column: u32,
    /// A threshold in it is the lower end of a gap, whose upper end follows.
    test: (Test, f64),
    tally: Tally,
    /// The bits that it takes to name it.
    cost: f64,
}

impl Candidate {
    fn condition(&self) -> Condition {
        let test = match self.test {
            (Test::AtMost(low), high) => Test::AtMost(threshold(low, high)),
            (Test::Above(low), high) => Test::Above(threshold(low, high)),
            (other, _) => other,
        };
        Condition { column: self.column, test }
    }
}

/// Scores closer than this, relatively, are equal, so that rounding in sums of weights does not break ties.
const TIE: f64 = 1e-12;

/// The search for the rules of one class.
struct Search<'a> {
    params: &'a CoveringParams,
    cases: &'a Cases<'a>,
    /// Each row's weight, negated outside the class.
    signed: Vec<f64>,
    /// What turns weight into evidence, inside and outside the class: a costly row still tells only as much as any.
    rows_per_weight: [f64; 2],
}

impl<'a> Search<'a> {
    fn new(params: &'a CoveringParams, cases: &'a Cases<'a>, class: u32, open: &[u32]) -> Self {
        let signed: Vec<f64> =
            cases.weights.iter().zip(cases.y).map(|(&w, &y)| if y == class { w } else { -w }).collect();
        let all = Tally::of(open.iter().map(|&row| signed[row as usize]));
        let inside = open.iter().filter(|&&row| signed[row as usize] > 0.0).count() as f64;
        let rows_per_weight = [inside / all.positive, (f64::from(all.rows) - inside) / all.negative];
        Self { params, cases, signed, rows_per_weight }
    }

    /// The conditions of the next rule, if there is a good one.
    fn grow(&self, blocks: &mut [Block], open: &[u32], ctx: &Context) -> Result<Option<Vec<Condition>>> {
        let (mut rows, mut is_covered) = (open.to_vec(), vec![false; self.signed.len()]);
        rows.iter().for_each(|&row| is_covered[row as usize] = true);
        let start = Tally::of(rows.iter().map(|&row| self.signed[row as usize]));
        let (mut grown, mut spent, mut saved) = (Vec::<Condition>::new(), 0.0, 0.0);
        let (mut best_len, mut most_saved) = (0, f64::NEG_INFINITY);
        while grown.len() < self.params.max_conditions.unwrap_or(usize::MAX) {
            let all = Tally::of(rows.iter().map(|&row| self.signed[row as usize]));
            if all.positive == 0.0 || all.negative == 0.0 {
                break;
            }
            let Some(best) = self.best_condition(blocks, grown.len(), &is_covered, all, ctx)? else { break };
            let condition @ Condition { column, test } = best.condition();
            for &row in &rows {
                is_covered[row as usize] = test.passes(value(&self.cases.x, row as usize, column));
            }
            keep(&mut rows, |row| is_covered[row as usize]);
            grown.push(condition);
            spent += best.cost;
            saved += self.information(all, best.tally) - best.cost;
            if saved > most_saved && best.tally.laplace() > 0.5 && self.information(start, best.tally) > spent {
                (best_len, most_saved) = (grown.len(), saved);
            }
        }
        Ok((best_len > 0).then(|| without_implied(&grown[..best_len])))
    }

    fn best_condition(
        &self,
        blocks: &mut [Block],
        depth: usize,
        is_covered: &[bool],
        all: Tally,
        ctx: &Context,
    ) -> Result<Option<Candidate>> {
        let work: usize = blocks.iter().map(|block| if depth < 2 { &block.open } else { &block.covered }.len()).sum();
        let together = if work < 20_000 { blocks.len() } else { 1 };
        let found = ctx.map(blocks.chunks_mut(together), |blocks| {
            let (mut best, mut bins) = (None, Vec::new());
            for Block { keys, open, covered } in blocks {
                if depth == 1 {
                    covered.clone_from(open);
                }
                let entries = if depth == 0 { open } else { covered };
                keep(entries, |entry| is_covered[entry.row as usize]);
                let mut runs = entries.chunk_by(|a, b| a.key == b.key).peekable();
                while let Some(run) = runs.next() {
                    let (column, value) = keys[run[0].key as usize];
                    bins.push((value, Tally::of(run.iter().map(|entry| self.signed[entry.row as usize]))));
                    if runs.peek().is_none_or(|next| keys[next[0].key as usize].0 != column) {
                        self.scan(column, &mut bins, all, &mut best);
                        bins.clear();
                    }
                }
            }
            Ok(best)
        })?;
        Ok(found.into_iter().flatten().reduce(|a, b| if b.score > a.score * (1.0 + TIE) { b } else { a }))
    }

    /// Tries every test of one column, whose `bins` hold its nonzero values in order.
    fn scan(&self, column: u32, bins: &mut Vec<(f64, Tally)>, all: Tally, best: &mut Option<Candidate>) {
        let zeros = all.minus(bins.iter().fold(Tally::default(), |sum, bin| sum.plus(bin.1)));
        if zeros.rows > 0 {
            bins.insert(bins.partition_point(|bin| bin.0 < 0.0), (0.0, zeros));
        }
        let choices = (bins.len() - 1).max(1) as f64 * self.cases.x.n_columns() as f64;
        let cost = self.params.pruning * choices.log2();
        let missing = bins.pop_if(|bin| bin.0.is_nan()).map_or_else(Tally::default, |bin| bin.1);
        let (present, inverse_precision) = (all.minus(missing), (all.positive + all.negative) / all.positive);
        let is_foil = self.params.criterion == RuleCriterion::Foil;
        let mut bar = best.map_or(if is_foil { 1e-9 * all.positive } else { all.laplace() }, |best| best.score);
        let mut offer = |test: (Test, f64), tally: Tally| {
            let (p, weight) = (tally.positive, tally.positive + tally.negative);
            // The logarithm is below its tangent at 1, which rules out most tests without a division.
            let may_win = if is_foil {
                p * (p * inverse_precision - weight) > bar * weight
            } else {
                p + 1.0 > bar * (weight + 2.0) && p * inverse_precision > weight
            };
            if may_win && tally.rows > 0 && tally.rows < all.rows {
                let score = if is_foil { p * (p * inverse_precision / weight).ln() } else { tally.laplace() };
                if score > bar * (1.0 + TIE) && (is_foil || self.information(all, tally) > cost) {
                    (bar, *best) = (score, Some(Candidate { score, column, test, tally, cost }));
                }
            }
        };
        if self.cases.is_categorical(column as usize) {
            bins.iter().for_each(|&(code, tally)| offer((Test::Is(code as u32), 0.0), tally));
            bins.iter().for_each(|&(code, tally)| offer((Test::IsNot(code as u32), 0.0), present.minus(tally)));
        } else {
            let mut below = Tally::default();
            for pair in bins.windows(2) {
                below = below.plus(pair[0].1);
                offer((Test::AtMost(pair[0].0), pair[1].0), below);
                offer((Test::Above(pair[0].0), pair[1].0), present.minus(below));
            }
        }
        offer((Test::Missing, 0.0), missing);
        offer((Test::Present, 0.0), present);
    }

    /// How many bits about the classes of `all` rows it tells to know which are in `part`.
    fn information(&self, all: Tally, part: Tally) -> f64 {
        let entropy = |tally: Tally| {
            let (p, n) = (tally.positive * self.rows_per_weight[0], tally.negative * self.rows_per_weight[1]);
            bits(p + n) - bits(p) - bits(n)
        };
        entropy(all) - entropy(part) - entropy(all.minus(part))
    }
}

/// Drops each condition that a later one implies, as `x > 5` does `x > 3`.
fn without_implied(conditions: &[Condition]) -> Vec<Condition> {
    let implies = |later: &Condition, earlier: &Condition| {
        later.column == earlier.column
            && match (earlier.test, later.test) {
                (Test::Present, _) | (Test::IsNot(_), Test::Is(_)) => true,
                (Test::IsNot(_), _) => false,
                (a, b) => discriminant(&a) == discriminant(&b),
            }
    };
    let is_needed =
        |&(at, earlier): &(usize, &Condition)| !conditions[at + 1..].iter().any(|later| implies(later, earlier));
    conditions.iter().enumerate().filter(is_needed).map(|each| *each.1).collect()
}

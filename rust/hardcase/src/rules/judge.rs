//! The best condition to add to a rule, exactly, from counts by bucket.
//!
//! Both criteria rise with the weight of the class and fall with that of the rest. So no threshold inside a bucket
//! beats taking all of the bucket's rows of the class and none of its others. Tests between buckets are scored first,
//! and only the few buckets where that bound is higher are then opened.

use super::buckets::{Bucket, Column};
use super::cases::{bits, threshold};
use super::covered::{Covered, Tally};
use super::{CoveringParams, RuleCriterion, Test};

/// Scores closer than this, relatively, are equal, and the first column wins.
const TIE: f64 = 1e-12;
/// This many buckets are first bounded as one, which rules most out.
const RUN: usize = 8;

/// What holds for all rules of one class.
pub(super) struct Judge {
    is_foil: bool,
    pruning: f64,
    /// What turns weight into evidence, inside and outside the class: a costly row still tells only as much as any.
    rows_per_weight: [f64; 2],
}

impl Judge {
    pub fn new(params: &CoveringParams, open: &Covered) -> Self {
        let inside = open.rows.iter().filter(|&&row| open.contest.tally(row).positive > 0.0).count() as f64;
        let rows_per_weight = [inside / open.all.positive, (open.rows.len() as f64 - inside) / open.all.negative];
        Self { is_foil: params.criterion == RuleCriterion::Foil, pruning: params.pruning, rows_per_weight }
    }

    fn evidence(&self, tally: Tally) -> Tally {
        Tally { positive: tally.positive * self.rows_per_weight[0], negative: tally.negative * self.rows_per_weight[1] }
    }

    /// How many bits about the classes of `all` rows it tells to know which are in `part`.
    pub fn information(&self, all: Tally, part: Tally) -> f64 {
        let entropy = |tally: Tally| {
            let rows = self.evidence(tally);
            bits(rows.weight()) - bits(rows.positive) - bits(rows.negative)
        };
        entropy(all) - entropy(part) - entropy(all - part)
    }

    /// The bits that it takes to name a column and one of its values. A bucket has no more of those than of rows.
    pub fn cost(&self, covered: &Covered, column: &Column) -> f64 {
        let count = |(bucket, tally): (&Bucket, _)| self.evidence(tally).weight().clamp(1.0, bucket.n_values.into());
        let n_values: f64 = covered.filled(column).map(count).sum();
        self.pruning * ((n_values - 1.0).max(1.0) * covered.contest.cases.x.n_columns() as f64).log2()
    }

    /// The test that scores highest, if any improves on the rows as they are.
    pub fn best_test<'a>(&self, covered: &Covered<'a>) -> Option<(&'a Column, Test)> {
        let all = covered.all;
        let score = if self.is_foil { 1e-9 * all.positive } else { all.laplace() };
        let mut search = Search { judge: self, covered, score, best: None, hopefuls: Vec::new() };
        covered.columns.iter().for_each(|column| search.scan(column));
        while let Some(hopeful) = search.hopefuls.pop() {
            search.open(hopeful);
        }
        search.best.map(|(column, test)| match test {
            Test::AtMost(limit) => (column, Test::AtMost(centred(covered, column, limit))),
            Test::Above(limit) => (column, Test::Above(centred(covered, column, limit))),
            other => (column, other),
        })
    }
}

/// What the tests of one column share.
#[derive(Clone, Copy)]
struct Trial<'a> {
    column: &'a Column,
    /// The rows that are not missing.
    present: Tally,
    /// The bits that a test has to tell, under the Laplace criterion.
    cost: f64,
}

/// A bucket that may hold the best threshold.
struct Hopeful<'a> {
    trial: Trial<'a>,
    bucket: &'a Bucket,
    /// The rows of the lower buckets.
    below: Tally,
    bound: f64,
}

struct Search<'s, 'a> {
    judge: &'s Judge,
    covered: &'s Covered<'a>,
    /// That of the best test, or the least that one needs.
    score: f64,
    best: Option<(&'a Column, Test)>,
    hopefuls: Vec<Hopeful<'a>>,
}

impl<'a> Search<'_, 'a> {
    /// The score that a test of this column has to pass.
    #[inline]
    fn bar(&self, column: &Column) -> f64 {
        self.score * if self.best.is_some_and(|best| column.index < best.0.index) { 1.0 - TIE } else { 1.0 + TIE }
    }

    /// The score of a test that keeps these rows, if it would be the best so far.
    #[inline(always)]
    fn winning_score(&self, trial: &Trial, kept: Tally) -> Option<f64> {
        let (all, bar, p, weight) = (self.covered.all, self.bar(trial.column), kept.positive, kept.weight());
        // The precision is `raised / base` times what it was.
        let (raised, base) = (p * all.weight(), weight * all.positive);
        if self.judge.is_foil {
            // The logarithm is below its tangent at 1, which rules out most tests without a division.
            (p * (raised - base) > bar * base).then(|| p * (raised / base).ln()).filter(|&score| score > bar)
        } else {
            let is_purer = p + 1.0 > bar * (weight + 2.0) && raised > base;
            (is_purer && self.judge.information(all, kept) > trial.cost).then(|| kept.laplace())
        }
    }

    /// The most that a threshold among or after the rows `own` can score, if that would win.
    #[inline(always)]
    fn bound(&self, trial: &Trial, below: Tally, own: Tally) -> Option<f64> {
        let at_best = |side: Tally| self.winning_score(trial, side + Tally { negative: 0.0, ..own });
        at_best(below).into_iter().chain(at_best(trial.present - below - own)).reduce(f64::max)
    }

    #[inline]
    fn offer(&mut self, trial: &Trial<'a>, test: Test, kept: Tally) {
        if let Some(score) = self.winning_score(trial, kept) {
            (self.score, self.best) = (score, Some((trial.column, test)));
        }
    }

    #[inline]
    fn offer_threshold(&mut self, trial: &Trial<'a>, limit: f64, below: Tally) {
        self.offer(trial, Test::AtMost(limit), below);
        self.offer(trial, Test::Above(limit), trial.present - below);
    }

    /// Tries every test that keeps buckets whole.
    fn scan(&mut self, column: &'a Column) {
        let (covered, (known, missing)) = (self.covered, self.covered.tallies(column).split_at(column.n_known));
        let missing = missing.first().copied().unwrap_or_default();
        let cost = if self.judge.is_foil { 0.0 } else { self.judge.cost(covered, column) };
        let trial = Trial { column, present: covered.all - missing, cost };
        if column.is_categorical {
            let met = || column.buckets.iter().zip(known.iter().copied()).filter(|each| each.1.weight() > 0.0);
            met().for_each(|(bucket, own)| self.offer(&trial, Test::Is(bucket.least as u32), own));
            met().for_each(|(bucket, own)| self.offer(&trial, Test::IsNot(bucket.least as u32), trial.present - own));
        } else {
            let mut below = Tally::default();
            for (buckets, tallies) in column.buckets.chunks(RUN).zip(known.chunks(RUN)) {
                let own = tallies.iter().fold(Tally::default(), |sum, &tally| sum + tally);
                if self.bound(&trial, below, own).is_some() {
                    self.scan_run(&trial, below, buckets, tallies);
                }
                below = below + own;
            }
        }
        self.offer(&trial, Test::Missing, missing);
        self.offer(&trial, Test::Present, trial.present);
    }

    /// Tries the threshold after each of some buckets, and notes those that may hold a better one.
    fn scan_run(&mut self, trial: &Trial<'a>, mut below: Tally, buckets: &'a [Bucket], tallies: &[Tally]) {
        for (bucket, &own) in buckets.iter().zip(tallies).filter(|each| each.1.weight() > 0.0) {
            if let Some(bound) = self.bound(trial, below, own) {
                if own.is_mixed() && bucket.n_values > 1 {
                    self.hopefuls.push(Hopeful { trial: *trial, bucket, below, bound });
                }
                if below + own != trial.present {
                    self.offer_threshold(trial, bucket.greatest, below + own);
                }
            }
            below = below + own;
        }
    }

    /// Tries the thresholds inside a bucket, unless the best test has since passed its bound.
    fn open(&mut self, Hopeful { trial, bucket, mut below, bound }: Hopeful<'a>) {
        if bound <= self.bar(trial.column) {
            return;
        }
        let (covered, mut previous) = (self.covered, f64::INFINITY);
        for (value, row) in trial.column.entries(bucket).filter(|entry| covered.holds(entry.1)) {
            if value > previous {
                self.offer_threshold(&trial, previous, below);
            }
            (previous, below) = (value, below + covered.contest.tally(row));
        }
    }
}

/// A threshold that parts the covered rows as `limit` does, and lies well inside the gap between them.
fn centred(covered: &Covered, column: &Column, limit: f64) -> f64 {
    let values = |bucket: &Bucket| match bucket.n_values {
        1 => vec![bucket.least],
        _ => column.entries(bucket).filter(|entry| covered.holds(entry.1)).map(|entry| entry.0).collect(),
    };
    // Every limit is a covered value, or the greatest of a bucket that holds one.
    let buckets = covered.filled(column).map(|each| each.0).skip_while(|bucket| bucket.greatest < limit);
    let near: Vec<f64> = buckets.take(2).flat_map(values).collect();
    let above = near.partition_point(|&value| value <= limit);
    threshold(near[above - 1], near[above])
}

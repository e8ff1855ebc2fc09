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

use super::buckets::Buckets;
use super::cases::Cases;
use super::covered::{Contest, Covered, Precedents};
use super::judge::Judge;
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
    /// Learns a list of rules. The columns are sorted once, and each rule then takes about one pass over the rows left.
    ///
    /// # Errors
    /// Fails on a parameter out of range, an infinite value, or targets and weights that do not fit the rows.
    pub fn fit(&self, training: &Training<'_>, ctx: &Context) -> Result<RuleList> {
        ensure((0.0..f64::INFINITY).contains(&self.pruning), "pruning", "finite and non-negative", self.pruning)?;
        ensure(self.max_conditions != Some(0), "max_conditions", "at least 1", 0)?;
        let cases = Cases::new(training, ctx)?;
        let buckets = Buckets::new(&cases, ctx)?;
        let mut classes: Vec<usize> = (0..cases.totals.len()).filter(|&class| cases.totals[class].1 > 0).collect();
        classes.sort_by_key(|&class| (cases.totals[class].1, std::cmp::Reverse(class)));
        classes.pop();

        let (mut rows, mut bodies) = (cases.rows.clone(), Vec::new());
        ctx.begin("rules", 0);
        for class in classes {
            let contest = Contest::new(&cases, &buckets, class as u32);
            let mut open = Covered::new(&contest, rows, ctx)?;
            let (judge, mut precedents) = (Judge::new(self, &open), Precedents::default());
            while let Some((body, decided)) = self.grow(&judge, open.clone(), &mut precedents, ctx)? {
                open.remove(&decided, ctx)?;
                bodies.push(body);
                ctx.advance(1);
            }
            rows = open.rows;
        }
        RuleList::new(bodies, &cases, ctx)
    }

    /// The conditions and the rows of the next rule, if there is a good one.
    fn grow(
        &self,
        judge: &Judge,
        mut covered: Covered,
        precedents: &mut Precedents,
        ctx: &Context,
    ) -> Result<Option<(Vec<Condition>, Vec<u32>)>> {
        let (start, mut grown, mut spent, mut saved) = (covered.all, Vec::new(), 0.0, 0.0);
        let (mut best_len, mut best_rows, mut most_saved) = (0, Vec::new(), f64::NEG_INFINITY);
        while covered.all.is_mixed() && grown.len() < self.max_conditions.unwrap_or(usize::MAX) {
            let Some((column, test)) = judge.best_test(&covered) else { break };
            let (before, cost) = (covered.all, judge.cost(&covered, column));
            covered.narrow(column, test, precedents, ctx)?;
            grown.push(Condition { column: column.index, test });
            spent += cost;
            saved += judge.information(before, covered.all) - cost;
            if saved > most_saved && covered.all.laplace() > 0.5 && judge.information(start, covered.all) > spent {
                (best_len, most_saved) = (grown.len(), saved);
                best_rows.clone_from(&covered.rows);
            }
        }
        Ok((best_len > 0).then(|| (without_implied(&grown[..best_len]), best_rows)))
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

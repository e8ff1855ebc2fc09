//! AdaBoost (Freund and Schapire 1997) in its multiclass form, SAMME (Zhu et al. 2009).
//!
//! A round whose weighted error is `e` among `k` classes gets the vote `rate (ln((1 - e) / e) + ln(k - 1))`, and the
//! weights of the rows that it got wrong are multiplied by the exponential of that.

use std::borrow::Cow;

use ndarray::Array2;
use serde::{Deserialize, Serialize};

use crate::data::{check_classes, check_length, check_weights, heaviest};
use crate::error::ensure;
use crate::{Error, Result, Stream, require_memory};

/// Why boosting ended.
///
/// ```
/// assert_eq!(hardcase::ensemble::Samme::new(&[0, 1], None, 1.0)?.stop(), hardcase::ensemble::Stop::Rounds);
/// # Ok::<(), hardcase::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    /// Every round was run.
    Rounds,
    /// The last round made no mistake.
    Perfect,
    /// A round was no better than chance, and was dropped.
    Chance,
    /// The rounds overshot, or the weight gathered on a few rows. A lower learning rate avoids it.
    Collapsed,
}

/// A round that was kept.
///
/// ```
/// let mut samme = hardcase::ensemble::Samme::new(&[0, 0, 1, 1], None, 1.0)?;
/// let round = samme.judge(&[0, 0, 1, 0])?.unwrap();
/// assert_eq!((round.error, round.vote), (0.25, 3_f64.ln()));
/// # Ok::<(), hardcase::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Round {
    /// Its weighted error.
    pub error: f64,
    /// The weight of its vote.
    pub vote: f64,
}

/// The row weights of boosting, for any learner: fit on [`Self::undersample`], pass the predictions to [`Self::judge`],
/// and go on while [`Self::stop`] is [`Stop::Rounds`].
///
/// ```
/// let mut samme = hardcase::ensemble::Samme::new(&[0, 0, 1, 1], None, 1.0)?;
/// samme.judge(&[0, 0, 1, 0])?;
/// assert!((samme.weights()[3] - 0.5).abs() < 1e-15);
/// assert_eq!(samme.finish()?, (hardcase::ensemble::Stop::Rounds, 1));
///
/// let mut balanced = hardcase::ensemble::Samme::new(&[0, 0, 0, 1], None, 1.0)?.balanced();
/// assert_eq!(balanced.undersample(0).iter().filter(|&&weight| weight == 0.5).count(), 2);
/// # Ok::<(), hardcase::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Samme {
    y: Vec<u32>,
    weights: Vec<f64>,
    /// Of some weight.
    n_classes: f64,
    learning_rate: f64,
    votes: f64,
    /// Whether each row had weight at the start.
    counts: Vec<bool>,
    /// If rounds are balanced, the rows of each class that count.
    members: Option<Vec<Vec<usize>>>,
    n_kept: usize,
    /// Kept only where the learning rate is high enough to overshoot.
    tally: Option<Tally>,
    stop: Stop,
}

/// The votes so far on the training rows.
#[derive(Clone, Debug)]
struct Tally {
    votes: Array2<f64>,
    first_weights: Vec<f64>,
    /// The least error under the first weights, and the latest number of rounds that had it.
    best: (f64, usize),
}

impl Tally {
    fn new(n_rows: usize, n_classes: usize) -> Result<Self> {
        require_memory("the votes on every row", 8.0 * n_rows as f64 * n_classes as f64)?;
        Ok(Self { votes: Array2::zeros((n_rows, n_classes)), first_weights: Vec::new(), best: (f64::INFINITY, 0) })
    }

    fn add(&mut self, n_rounds: usize, vote: f64, predicted: &[u32], y: &[u32], weights: &[f64]) -> Result<()> {
        if self.first_weights.is_empty() {
            self.first_weights = weights.to_vec();
        }
        let mut error = 0.0;
        for (row, mut votes) in self.votes.outer_iter_mut().enumerate() {
            let guess = predicted[row];
            *votes.get_mut(guess as usize).ok_or_else(|| Error::invalid("predicted", "classes of y", guess))? += vote;
            error += self.first_weights[row] * f64::from(heaviest(votes.view()) != y[row]);
        }
        if error <= self.best.0 {
            self.best = (error, n_rounds);
        }
        Ok(())
    }
}

impl Samme {
    /// Starts from these weights, or from equal ones.
    pub fn new(y: &[u32], weights: Option<&[f64]>, learning_rate: f64) -> Result<Self> {
        ensure((1e-100..=1e6).contains(&learning_rate), "learning_rate", "from 1e-100 to 1e6", learning_rate)?;
        let mut is_present = vec![false; check_classes(y, y.len())?];
        weights.map_or(Ok(()), |weights| check_weights(weights, y.len()))?;
        let mut weights = weights.map_or_else(|| vec![1.0; y.len()], <[f64]>::to_vec);
        let counts: Vec<bool> = weights.iter().map(|&weight| weight > 0.0).collect();
        y.iter().zip(&counts).for_each(|(&class, counts)| is_present[class as usize] |= counts);
        let n_classes = is_present.iter().filter(|&&is_present| is_present).count() as f64;
        let tally = (learning_rate > 1.0).then(|| Tally::new(y.len(), is_present.len())).transpose()?;
        let largest = weights.iter().copied().fold(0.0, f64::max);
        let total: f64 = weights.iter().map(|weight| weight / largest).sum();
        weights.iter_mut().for_each(|weight| *weight = *weight / largest / total);
        Ok(Self {
            y: y.to_vec(),
            weights,
            n_classes,
            learning_rate,
            votes: 0.0,
            counts,
            members: None,
            n_kept: 0,
            tally,
            stop: Stop::Rounds,
        })
    }

    /// Makes this RUSBoost (Seiffert et al. 2010): the classes start with equal weight, and each round is fitted on
    /// [`Self::undersample`]. Since that is random, a round no better than chance is dropped without ending the others.
    pub fn balanced(mut self) -> Self {
        let mut members = vec![Vec::new(); self.y.iter().max().map_or(0, |&class| class as usize + 1)];
        (0..self.y.len()).filter(|&row| self.counts[row]).for_each(|row| members[self.y[row] as usize].push(row));
        members.retain(|rows| !rows.is_empty());
        for rows in &members {
            let total = (self.total(rows) * self.n_classes).max(f64::MIN_POSITIVE);
            rows.iter().for_each(|&row| self.weights[row] /= total);
        }
        Self { members: Some(members), ..self }
    }

    fn total(&self, rows: &[usize]) -> f64 {
        rows.iter().map(|&row| self.weights[row]).sum()
    }

    /// The weights to fit the next round on. If rounds are balanced, they are zero but for as many rows of each class
    /// as the rarest has, which share that class's weight.
    pub fn undersample(&mut self, seed: u64) -> Cow<'_, [f64]> {
        let Some(mut members) = self.members.take() else { return Cow::Borrowed(&self.weights) };
        let (count, mut stream) = (members.iter().map(Vec::len).min().unwrap_or(0), Stream::new(seed, 1));
        let mut weights = vec![0.0; self.y.len()];
        for rows in &mut members {
            let len = rows.len();
            (0..count).for_each(|at| rows.swap(at, at + stream.below(len - at)));
            let (all, drawn) = (self.total(rows), self.total(&rows[..count]).max(f64::MIN_POSITIVE));
            rows[..count].iter().for_each(|&row| weights[row] = (self.weights[row] / drawn * all).max(1e-300));
        }
        self.members = Some(members);
        Cow::Owned(weights)
    }

    /// The weights of all rows, which sum to 1.
    pub fn weights(&self) -> &[f64] {
        &self.weights
    }

    /// [`Stop::Rounds`] for as long as boosting can go on.
    pub fn stop(&self) -> Stop {
        self.stop
    }

    /// Why boosting ended, and how many of the rounds that were not dropped to keep.
    ///
    /// From a learning rate of 2, each round overshoots and outvotes those before it. Then, and after a collapse, the
    /// rounds are cut back to where the training error was least.
    ///
    /// # Errors
    /// Fails if no round was kept.
    pub fn finish(&self) -> Result<(Stop, usize)> {
        let requirement = "better than chance in some round: try deeper trees, or another estimator";
        ensure(self.votes > 0.0, "estimator", requirement, "chance or worse")?;
        let overshoots = self.stop == Stop::Collapsed || (self.learning_rate >= 2.0 && self.stop != Stop::Perfect);
        Ok(match self.tally.as_ref().map(|tally| tally.best.1) {
            Some(best) if overshoots && best < self.n_kept => (Stop::Collapsed, best),
            _ => (self.stop, self.n_kept),
        })
    }

    /// Scores a round by its predictions for the rows, and reweights them. `None` means that it is to be dropped.
    pub fn judge(&mut self, predicted: &[u32]) -> Result<Option<Round>> {
        check_length("predicted", predicted.len(), self.y.len())?;
        let (mut right, mut wrong, mut is_perfect) = (0.0, 0.0, true);
        for (((&weight, class), guess), &counts) in self.weights.iter().zip(&self.y).zip(predicted).zip(&self.counts) {
            let missed = weight * f64::from(class != guess);
            (right, wrong) = (right + (weight - missed), wrong + missed);
            is_perfect &= (class == guess) | !counts;
        }
        let error = wrong / (right + wrong);
        if is_perfect {
            // Its vote would be infinite. One that outweighs all the others decides the same way.
            (self.stop, self.votes, self.n_kept) = (Stop::Perfect, self.votes + 1.0, self.n_kept + 1);
            return Ok(Some(Round { error, vote: self.votes }));
        }
        // Rounding must not make chance look like an edge.
        let is_chance = error >= (1.0 - 1.0 / self.n_classes) * (1.0 - 1e-12);
        if is_chance && self.members.is_some() {
            return Ok(None);
        }
        if is_chance || (error < 1e-200 && self.votes > 0.0) {
            self.stop = if is_chance { Stop::Chance } else { Stop::Collapsed };
            return Ok(None);
        }
        let wrong = wrong.max(1e-200);
        let vote = self.learning_rate * ((right / wrong).ln() + (self.n_classes - 1.0).ln());
        self.n_kept += 1;
        if let Some(tally) = &mut self.tally {
            tally.add(self.n_kept, vote, predicted, &self.y, &self.weights)?;
        }
        // Shrinking the rows that were right cannot overflow, as growing the others could.
        let shrink = (-vote).exp();
        let factors = [shrink, 1.0].map(|factor| factor / (shrink * right + wrong));
        for ((weight, class), guess) in self.weights.iter_mut().zip(&self.y).zip(predicted) {
            *weight *= factors[usize::from(class != guess)];
        }
        self.votes += vote;
        Ok(Some(Round { error, vote }))
    }
}

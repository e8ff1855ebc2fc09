"""From the candidates' scores to one model, and to what can honestly be said of it."""

from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

from hardcase._data import Array
from hardcase.auto._blend import Merits, blend, judge
from hardcase.auto._calibration import Calibration, Evidence, calibrate
from hardcase.auto._candidate import Trial
from hardcase.auto._report import CONFIDENCE
from hardcase.auto._task import Truth

#: The normal quantile at which a gain or a loss counts as shown.
_SHOWN = 1.645
#: The least change in the estimated accuracy that is called one.
_VISIBLE = 0.005
#: The accuracy that the probabilities promise counts for up to this many held-out rows.
_EXPECTATION_WORTH = 400


class Decision(NamedTuple):
    """A blend of some candidates."""

    weights: Array
    calibration: Calibration
    #: Each class's share of the rows that are to be labelled, and of the score.
    shares: Array
    stakes: Array
    #: The share of each class that it should get right.
    recalls: Array
    #: The log-loss of each held-out row.
    losses: Array


class Jury:
    """Holds every candidate's scores, as (candidates, classes, rows) and at unit variance."""

    def __init__(self, trials: list[Trial], truth: Truth, counts: Array, n_unlabeled: int) -> None:
        """The first trial is of a plain forest, whose votes are a first guess at the mix of classes."""
        votes = np.bincount(trials[0].probe.argmax(axis=1), minlength=len(counts))
        self._guess = votes / max(1, votes.sum())
        # The only label of a class cannot be predicted from the others.
        is_fair = counts[truth.codes] > 1
        self._truth, self._counts, self._n_unlabeled = truth.take(is_fair), counts, n_unlabeled
        self._codes = self._truth.codes
        self._n_judged = np.bincount(self._codes, minlength=len(counts))
        scores = np.array([np.hstack([trial.held_out[is_fair].T, trial.probe.T]) for trial in trials], order="C")
        scores -= scores.mean(axis=1, keepdims=True)
        spreads = scores.std(axis=2).mean(axis=1) if scores.size else np.ones(len(trials))
        #: What each candidate's scores are multiplied by. Those of a constant one are all rounding error.
        self.scales: Array = np.divide(1, spreads, out=np.zeros(len(trials)), where=spreads > 1e-9)
        scores *= self.scales[:, None, None]
        self._held_out, self._probe = np.split(scores, [len(self._codes)], axis=2)
        head_starts = np.array([trial.head_start for trial in trials]) * is_fair.any()
        self._merits: Merits = judge(self._held_out, self._truth, self._probe, head_starts)

    def decide(self, members: Array, costs: Array | None, *, is_balanced: bool) -> Decision:
        """Blend the candidates at these positions."""
        weights = np.zeros(len(self.scales))
        weights[members], held_out = blend(self._held_out[members], self._truth, self._merits.take(members))
        probe = np.tensordot(weights, self._probe, 1)
        calibration = calibrate(Evidence(held_out, self._truth, probe, self._counts, self._n_unlabeled, self._guess))
        shares = stakes = calibration.shares
        beliefs = calibration.probabilities(probe)
        if is_balanced or costs is not None:
            calibration = calibration.with_costs(costs)
            stakes = np.ones(len(shares)) if costs is None else shares * costs
        table = calibration.probabilities(held_out)
        recalls = self._recalls(table)
        if probe.size:
            # A few held-out labels say less than the calibrated probabilities of many unlabelled rows.
            choices = calibration.probabilities(probe).argmax(axis=0)
            hits = np.bincount(choices, beliefs[choices, np.arange(len(choices))], len(shares))
            trust = self._n_judged / (self._n_judged + min(_EXPECTATION_WORTH, len(choices)) * shares)
            recalls = trust * recalls + (1 - trust) * (hits / beliefs.sum(axis=1))
        losses = -np.log(table[self._codes, np.arange(len(self._codes))] + 1e-12)
        return Decision(weights, calibration, shares, stakes / stakes.sum(), recalls, losses)

    def _recalls(self, table: Array) -> Array:
        hits = (table.argmax(axis=0) == self._codes) * self._truth.weights
        return np.bincount(self._codes, hits, len(table)) / np.maximum(self._n_judged, 1)

    def _row_stakes(self, stakes: Array) -> Array:
        """Held-out rows stand for their class. The result sums to the stakes of the classes that have some."""
        return self._truth.weights * stakes[self._codes] / self._n_judged[self._codes]

    def accuracy(self, decision: Decision, stakes: Array) -> float:
        """The mean of the classes' recalls, weighted by their stakes. It is NaN if no label backs it."""
        return min(float(stakes @ decision.recalls), 1.0) if self._row_stakes(stakes).any() else np.nan

    def candidate_accuracies(self, stakes: Array) -> list[float]:
        """On the held-out rows alone, with each candidate's decisions moved to these stakes."""
        stakes = stakes * (self._n_judged > 0)
        odds = (stakes / np.maximum(self._n_judged, 1))[:, None]
        tables, total = self._merits.probabilities, stakes.sum() or np.nan
        return [min(float(stakes @ self._recalls(table * odds) / total), 1.0) for table in tables]

    def interval(self, decision: Decision) -> tuple[float, float]:
        """Jeffreys's, for the number of equally weighted rows that would say as much as the held-out ones."""
        if not (weights := self._row_stakes(decision.stakes)).any():
            return 0.0, 1.0
        variance = np.sum(weights**2) / weights.sum() ** 2
        # A small class with a poor recall is noisier than the mean recall suggests.
        recalls = (decision.recalls * self._n_judged + 0.5) / (self._n_judged + 1)
        mean = decision.stakes @ recalls
        variance = max(variance, weights**2 @ (recalls * (1 - recalls))[self._codes] / (mean * (1 - mean)))
        # The unlabelled rows are a sample too.
        variance += np.sum(decision.stakes**2 / decision.shares) / self._n_unlabeled if self._n_unlabeled else 0
        estimate, tail = min(1.0, self.accuracy(decision, decision.stakes)), (1 - CONFIDENCE) / 2
        low, high = betaincinv(estimate / variance + 0.5, (1 - estimate) / variance + 0.5, [tail, 1 - tail])
        # The classes without held-out rows may be all wrong or all right.
        seen = min(1.0, weights.sum())
        return float(min(seen * low, estimate)), float(max(seen * high + 1 - seen, estimate))

    def compare(self, decision: Decision, baseline: Decision) -> bool | None:
        """Whether the held-out log-loss is below the baseline's, or None if that may be chance."""
        if np.count_nonzero(self._n_judged) < 2 or not (weights := self._row_stakes(decision.stakes)).any():
            return None
        weights, gains = weights / weights.sum(), baseline.losses - decision.losses
        mean, lead = weights @ gains, decision.stakes @ (decision.recalls - baseline.recalls)
        error = np.sqrt(weights**2 @ (gains - mean) ** 2)
        return bool(mean > 0) if abs(mean) > _SHOWN * error and lead * np.sign(mean) >= _VISIBLE else None

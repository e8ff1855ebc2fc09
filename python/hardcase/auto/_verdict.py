"""From the candidates' scores to one model, and to what can honestly be said of it."""

from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

from hardcase._data import Array
from hardcase.auto._blend import Merits, blend, judge
from hardcase.auto._calibration import Calibration, Evidence, calibrate
from hardcase.auto._candidate import Trial
from hardcase.auto._report import CONFIDENCE

#: The normal quantile at which a gain or a loss counts as shown.
_SHOWN = 1.645


class Decision(NamedTuple):
    """A blend of some candidates."""

    weights: Array
    calibration: Calibration
    #: Each class's share of the rows that are to be labelled, and of the score.
    shares: Array
    stakes: Array
    #: For each held-out row, whether the blend is right, and its log-loss.
    is_right: Array
    losses: Array


class Jury:
    """Holds every candidate's scores, as (candidates, classes, rows) and at unit variance."""

    def __init__(self, trials: list[Trial], codes: Array, counts: Array, n_unlabeled: int) -> None:
        # The only label of a class cannot be predicted from the others.
        is_fair = counts[codes] > 1
        self.codes, self._counts, self._n_unlabeled = codes[is_fair], counts, n_unlabeled
        scores = np.array([np.hstack([trial.held_out[is_fair].T, trial.probe.T]) for trial in trials], order="C")
        scores -= scores.mean(axis=1, keepdims=True)
        spreads = scores.std(axis=2).mean(axis=1) if scores.size else np.ones(len(trials))
        #: What each candidate's scores are multiplied by. Those of a constant one are all rounding error.
        self.scales: Array = np.divide(1, spreads, out=np.zeros(len(trials)), where=spreads > 1e-9)
        scores *= self.scales[:, None, None]
        self._held_out, self._probe = np.split(scores, [len(self.codes)], axis=2)
        self.merits: Merits = judge(self._held_out, self.codes)

    def decide(self, members: Array, costs: Array | None, *, is_balanced: bool) -> Decision:
        """Blend the candidates at these positions."""
        weights = np.zeros(len(self.scales))
        weights[members], held_out = blend(self._held_out[members], self.codes, self.merits.take(members))
        probe = np.tensordot(weights, self._probe, 1)
        calibration = calibrate(Evidence(held_out, self.codes, probe, self._counts, self._n_unlabeled))
        shares = stakes = calibration.shares
        if is_balanced or costs is not None:
            calibration = calibration.with_costs(costs)
            stakes = np.ones(len(shares)) if costs is None else shares * costs
        table = calibration.probabilities(held_out)
        losses = -np.log(table[self.codes, np.arange(len(self.codes))] + 1e-12)
        return Decision(weights, calibration, shares, stakes / stakes.sum(), table.argmax(axis=0) == self.codes, losses)

    def _row_stakes(self, stakes: Array) -> Array:
        """Held-out rows stand for their class. The result sums to the stakes of the classes that have some."""
        return stakes[self.codes] / np.bincount(self.codes)[self.codes]

    def accuracy(self, is_right: Array, stakes: Array) -> float:
        """The mean of the classes' held-out recalls, weighted by their stakes."""
        weights = self._row_stakes(stakes)
        return float(np.average(is_right, weights=weights)) if weights.any() else np.nan

    def candidate_accuracies(self, stakes: Array) -> list[float]:
        """With each candidate's decisions moved to these stakes."""
        odds = stakes / np.maximum(np.bincount(self.codes, minlength=len(stakes)), 1)
        tables = self.merits.probabilities * odds[:, None]
        return [self.accuracy(table.argmax(axis=0) == self.codes, stakes) for table in tables]

    def interval(self, decision: Decision) -> tuple[float, float]:
        """Clopper and Pearson's, for the number of equally weighted rows that would be as informative."""
        if not (weights := self._row_stakes(decision.stakes)).any():
            return 0.0, 1.0
        size, tail = weights.sum() ** 2 / np.sum(weights**2), (1 - CONFIDENCE) / 2
        n_right = size * self.accuracy(decision.is_right, decision.stakes)
        low = betaincinv(n_right + 1e-9, size - n_right + 1, tail)
        high = betaincinv(n_right + 1, size - n_right + 1e-9, 1 - tail)
        # The classes without held-out rows may be all wrong or all right.
        seen = min(1.0, weights.sum())
        return float(seen * low), float(seen * high + 1 - seen)

    def compare(self, decision: Decision, baseline: Decision) -> bool | None:
        """Whether the held-out log-loss is below the baseline's, or None if that may be chance."""
        if len(np.unique(self.codes)) < 2 or not (weights := self._row_stakes(decision.stakes)).any():
            return None
        weights, gains = weights / weights.sum(), baseline.losses - decision.losses
        mean = weights @ gains
        error = np.sqrt(weights**2 @ (gains - mean) ** 2)
        lead = self.accuracy(decision.is_right, decision.stakes) - self.accuracy(baseline.is_right, decision.stakes)
        return bool(mean > 0) if abs(mean) > _SHOWN * error and lead * mean >= 0 else None

"""From scores to probabilities, when the labels need not have the same mix of classes as the rows.

The model is p(c | s) = softmax(t s + b). Its mean over all rows is the mix π, so t and b fix that too. There are two
accounts of where the labels came from:

- By row: at random, or where a model was in doubt, as `suggest` picks them. The likelihood of a held-out row is
  p(c | s) either way.
- By class, such as five of each. Then only p(s | c) is observed, which is proportional to p(c | s) / π(c): a
  case-control sample with a supplementary one (Cosslett 1981). The counts say nothing, but a class whose held-out
  scores lie in the tail of all rows' scores is shown to be small.

Each is fitted, and they are averaged by their evidence, with a charge for the second one's freedom. A last account,
that the scores mean nothing, has the weight of one label. It stands for the error that fitting by the mode leaves out.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logsumexp
from scipy.stats import entropy

from hardcase._data import Array
from hardcase._schemes.distributions import log_partition, softmax, top_gap
from hardcase.auto._blend import descend
from hardcase.auto._task import Truth

#: The mode of the Rayleigh prior on t, for scores of unit variance.
_SLOPE_SCALE = 1.4
#: The log-odds against random labels of ones picked by class and by doubt, if their counts are equal and if not.
_IF_EQUAL, _IF_UNEQUAL = (1.0, -4.0), (-3.5, -1.0)
#: What picking by class is charged for each share that it leaves free.
_CHARGE = 1.0
#: How fast the counts regain their say, with their divergence from even ones.
_UNEVEN_TRUST = 3.0
#: Picking by doubt takes a row with a chance proportional to exp(-tilt * the gap between its two likeliest classes).
_TILTS = (1.0, 2.0, 4.0, 8.0)


class Evidence(NamedTuple):
    """Scores have a row for each class."""

    held_out: Array
    truth: Truth
    #: The scores of a sample of the unlabelled rows.
    probe: Array
    #: The number of labels in each class, held out or not.
    counts: Array
    n_unlabeled: int
    #: A first guess at the mix of the unlabelled rows, which counts for about one row of each class.
    guess: Array


class Account(NamedTuple):
    weight: float
    slope: float
    intercepts: Array
    #: Each class's share of the unlabelled rows, or of the labelled ones if there are no others.
    shares: Array


class Calibration(NamedTuple):
    accounts: list[Account]

    @property
    def shares(self) -> Array:
        return np.sum([account.weight * account.shares for account in self.accounts], axis=0)

    def with_costs(self, costs: Array | None) -> "Calibration":
        """Each class's probability times its cost. None is one over its share."""
        with np.errstate(divide="ignore"):
            shifts = [np.log(1 / each.shares if costs is None else costs) for each in self.accounts]
        pairs = zip(self.accounts, shifts, strict=True)
        return Calibration([each._replace(intercepts=each.intercepts + shift) for each, shift in pairs])

    def probabilities(self, scores: Array) -> Array:
        parts = [each.weight * softmax(each.slope * scores + each.intercepts[:, None]) for each in self.accounts]
        return np.sum(parts, axis=0)


def calibrate(evidence: Evidence) -> Calibration:
    counts, likelihood = evidence.counts, _Likelihood(evidence)
    by_row, misfit = likelihood.fit(counts + 1)
    if not evidence.n_unlabeled:
        return _add_ignorance([by_row], counts.sum())
    # Some way of picking rows can mimic any evidence. Only even counts show that the picking was by class.
    trust = min(1.0, _UNEVEN_TRUST * (np.log(len(counts)) - entropy(counts)))
    by_class, free_misfit = likelihood.fit(0.3 + len(counts) * evidence.guess + trust * counts)
    # What the labelled rows do not account for is the unlabelled rows' mix.
    left = np.maximum(by_class.shares * (counts.sum() + evidence.n_unlabeled) - counts, 0) + 10 * by_class.shares
    shares = left / left.sum()
    by_class = by_class._replace(intercepts=by_class.intercepts + np.log(shares / by_class.shares), shares=shares)
    for_class, for_doubt = _IF_UNEQUAL if np.ptp(counts) else _IF_EQUAL
    odds = misfit - free_misfit - _CHARGE * (len(counts) - 1) + for_class
    odds -= np.logaddexp(0, for_doubt + likelihood.gain_by_doubt(by_row))
    return _add_ignorance([by_row._replace(weight=expit(-odds)), by_class._replace(weight=expit(odds))], counts.sum())


def _add_ignorance(accounts: list[Account], n_labeled: int) -> Calibration:
    shares, weight = Calibration(accounts).shares, 1 / (n_labeled + 1)
    accounts = [each._replace(weight=each.weight * (1 - weight)) for each in accounts]
    return Calibration([*accounts, Account(weight, 0.0, np.log(shares), shares)])


class _Likelihood:
    def __init__(self, evidence: Evidence) -> None:
        held_out, truth, probe, counts, n_unlabeled, _ = evidence
        codes, self._row_weights = truth
        self._n_judged = np.bincount(codes, minlength=len(counts))
        # The held-out rows and the probe stand for all rows, each for as many as it was drawn from.
        masses = np.concatenate([truth.weights * counts[codes] / self._n_judged[codes], np.ones(probe.shape[1])])
        masses[len(codes) :] *= n_unlabeled / max(1, probe.shape[1])
        scores = np.hstack([held_out, probe])
        if not masses.size:
            scores, masses = np.zeros((len(counts), 1)), np.ones(1)
        self._masses = masses / masses.sum()
        self._center = scores @ self._masses
        scores -= self._center[:, None]
        self._spread = np.sqrt(np.mean(scores**2 @ self._masses)) or 1.0
        self._scores = scores / self._spread
        self._held_out = self._scores[:, : len(codes)].copy()
        self._own = truth.own(self._held_out).sum()
        self._start = np.log(counts / counts.sum())
        # A few labels beside many of one class are easily set apart by luck, so less is expected of t.
        runner_up, largest = np.sort(counts)[-2:]
        self._slope_scale = _SLOPE_SCALE * min(1.0, runner_up / min(largest, 12)) ** 0.7

    def fit(self, pseudocounts: Array) -> tuple[Account, float]:
        """The mode under a Dirichlet prior on π, and minus the log-likelihood of the held-out scores there."""
        start = np.append(0, self._start - self._start.mean())
        curvatures = np.append(self._n_judged.sum(), self._n_judged) + 1
        point = descend(lambda at: self._evaluate(at, pseudocounts)[:2], start, curvatures, 1e-8)
        value, _, shares = self._evaluate(point, pseudocounts)
        slope = np.exp(point[0]) / self._spread
        return Account(1.0, slope, point[1:] - slope * self._center, shares), value + pseudocounts @ np.log(shares)

    def gain_by_doubt(self, account: Account) -> float:
        """How much likelier the held-out scores are, as a logarithm, if their rows were picked for being in doubt."""
        scores = self._scores * self._spread + self._center[:, None]
        table = Calibration([account]).probabilities(scores)
        gaps, gains = top_gap(table), []
        held_out_gaps = gaps[: len(self._row_weights)] @ self._row_weights
        for tilt in _TILTS:
            shares = table @ (self._masses * np.exp(-tilt * gaps)) + 1e-12
            gains.append(self._n_judged @ np.log(account.shares / shares) - tilt * held_out_gaps)
        return float(logsumexp(gains, b=1 / len(gains)))

    def _evaluate(self, point: Array, pseudocounts: Array) -> tuple[float, Array, Array]:
        """Minus the log-posterior at (log t, b), its gradient, and π."""
        slope, intercepts = np.exp(min(point[0], 20)), point[1:]
        total, held = log_partition(slope * self._held_out + intercepts[:, None], self._row_weights)
        table = softmax(slope * self._scores + intercepts[:, None])
        shares, powers = table @ self._masses + 1e-12, self._n_judged - pseudocounts
        value = total - slope * self._own - self._n_judged @ intercepts + powers @ np.log(shares)
        # Adding one number to every intercept changes nothing, so their sum is held at zero.
        value += (slope / self._slope_scale) ** 2 / 2 - point[0] + intercepts.sum() * intercepts.mean() / 2
        rates = powers / shares
        table *= rates[:, None] - rates @ table
        table *= self._masses
        by_slope = np.vdot(held, self._held_out) - self._own + np.vdot(table, self._scores)
        by_slope += slope / self._slope_scale**2
        by_intercept = held.sum(axis=1) - self._n_judged + table.sum(axis=1) + intercepts.mean()
        return value, np.append(slope * by_slope - 1, by_intercept), shares

"""Strategies that estimate what a label would do for the rest of the pool."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hardcase._data import Array, check_choice, check_integer, check_number
from hardcase._schemes.distributions import entropy, softmax
from hardcase.active._curvature import MOST_CANDIDATES, Subspace, invert
from hardcase.active._heterogeneity import Uncertainty
from hardcase.active._lookahead import Outcomes, look_ahead
from hardcase.active._model import in_blocks
from hardcase.active._pool import Pool
from hardcase.active._strategy import Strategy, require_probabilities

#: The most columns that a one-against-rest model's information matrix has.
_MOST_COLUMNS = 256


@dataclass(frozen=True, kw_only=True)
class Lookahead(Strategy):
    """Scores a random shortlist by its effect on a random sample of the pool."""

    max_candidates: int | None = 100
    max_reference: int | None = 1000
    max_refits: int = 300

    def __post_init__(self) -> None:
        for name in ("max_candidates", "max_reference"):
            if getattr(self, name) is not None:
                check_integer(name, getattr(self, name))
        check_integer("max_refits", self.max_refits)

    @property
    def needs_pool(self) -> bool:
        return True

    def check(self, estimator: Any) -> None:
        require_probabilities(self, estimator)

    def shortlist(self, pool: Pool, n: int) -> Array:
        return pool._sample(pool.candidates, self.max_candidates and max(self.max_candidates, 2 * n))

    def _reference(self, pool: Pool, rows: Array) -> Array:
        """A sample leaves out the shortlist, whose effect on itself would count for too much."""
        others = np.delete(pool.candidates, np.searchsorted(pool.candidates, rows))
        if self.max_reference is not None and len(others) >= self.max_reference:
            return pool._sample(others, self.max_reference)
        return pool._sample(pool.candidates, self.max_reference and 2 * self.max_reference)

    def _expect(self, pool: Pool, rows: Array, measure: Callable[[Outcomes], Array]) -> Array:
        """For each row, the mean over the other reference rows of what `measure` makes of its outcomes."""
        reference = self._reference(pool, rows)
        means = np.empty(len(rows))
        for at, outcomes in enumerate(look_ahead(pool, rows, reference, self.max_refits)):
            is_other = reference != rows[at]
            means[at] = measure(outcomes)[is_other].sum() / max(1, is_other.sum())
        return means


@dataclass(frozen=True)
class ExpectedErrorReduction(Lookahead):
    """The rows whose labels would leave the least doubt about the others (Roy and McCallum 2001).

    The score of x is ``-sum(p[c] * risk(c))``, where risk(c) is the mean loss over the other candidates that the model
    would expect once it had learnt that x is of class c. Naive Bayes, `LabelPropagation` and `LabelSpreading` are
    updated exactly and logistic regression approximately, without refitting. Any other estimator is refitted.

    Parameters
    ----------
    loss : {"error", "entropy"}, default="error"
        A row's loss: ``1 - max(p)``, or the entropy of p.
    max_candidates : int or None, default=100
        How many rows, drawn at random, are scored: at least twice the batch. None is all.
    max_reference : int or None, default=1000
        How many rows, drawn at random, stand for the pool. Up to twice as many are used where the shortlist leaves
        fewer. None is all.
    max_refits : int, default=300
        Without a closed form, each row is tried with only as many of its likeliest labels as this many fits allow,
        and at least two.
    """

    loss: str = "error"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("loss", self.loss, ("error", "entropy"))

    def scores(self, pool: Pool, rows: Array) -> Array:
        if pool._model.trainer is None:
            return Uncertainty().scores(pool, rows)
        return -self._expect(pool, rows, self._risks)

    def _risks(self, outcomes: Outcomes) -> Array:
        chances, tables = outcomes
        return chances @ (1 - tables.max(axis=1) if self.loss == "error" else entropy(tables))


@dataclass(frozen=True)
class ExpectedVarianceReduction(Lookahead):
    """The rows whose labels would steady the predictions most (Cohn et al. 1996; Schein and Ungar 2007).

    For logistic regression, let s = p(1 - p), let F be ``regularization * I`` plus the sum of s xx' over the labelled
    rows, and let A be the mean of s² xx' over the pool, each x ending in a 1. The predictions' mean variance is
    trace(A F⁻¹), and the score is how far that falls when F gains the row. With more than two classes it is summed
    over each class against the rest.

    For other estimators, the law of total variance says that a label removes as much variance from a prediction as
    the updated prediction has over the possible labels. The updates are those of `ExpectedErrorReduction`.

    Parameters
    ----------
    regularization : float, default=1.0
        The precision of the prior on the weights of a logistic model.
    max_candidates : int or None, default=100
        As for `ExpectedErrorReduction`.
    max_reference : int or None, default=1000
        As for `ExpectedErrorReduction`.
    max_refits : int, default=300
        As for `ExpectedErrorReduction`.
    """

    regularization: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("regularization", self.regularization)

    def scores(self, pool: Pool, rows: Array) -> Array:
        if pool._model.trainer is None:
            return Uncertainty().scores(pool, rows)
        if not pool._model.is_logistic:
            return self._expect(pool, rows, _variances)
        reference = self._reference(pool, rows)
        return in_blocks(lambda block: self._trace_drops(pool, block, reference), rows, MOST_CANDIDATES)

    def _trace_drops(self, pool: Pool, rows: Array, reference: Array) -> Array:
        """With v = F⁻¹x, the drop is s v'Av / (1 + s x'v), and v'Av is the mean of (s z'v)² over the rows z."""
        space = Subspace(pool, rows, reference, _MOST_COLUMNS, center=False)
        shares = [softmax(each) for each in (space.labeled_logits, space.logits, space.reference_logits)]
        # Two classes are one model.
        slopes = [(each * (1 - each))[len(each) == 2 :] for each in shares]
        drops, prior = np.zeros(len(rows)), self.regularization * np.eye(space.rows.shape[1])
        for labeled, own, others in zip(*slopes, strict=True):
            solved = space.rows @ invert(prior + (space.labeled.T * labeled) @ space.labeled)
            covariances = solved @ space.reference.T
            if space.rest is not None:
                covariances += space.rest / self.regularization
            variances = np.einsum("xi,xi->x", solved, space.rows) + space.own_rest / self.regularization
            drops += own * (np.square(covariances, out=covariances) @ others**2) / len(others) / (1 + own * variances)
        return drops


def _variances(outcomes: Outcomes) -> Array:
    chances, tables = outcomes
    deviations = tables - np.tensordot(chances, tables, 1)
    return chances @ np.einsum("lcr,lcr->lr", deviations, deviations)

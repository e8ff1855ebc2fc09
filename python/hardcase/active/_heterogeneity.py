"""Strategies that look for rows unlike what the model has learnt."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hardcase._data import Array, check_choice, check_integer, squared_norms
from hardcase._schemes.distributions import entropy, top_gap
from hardcase.active._members import Members
from hardcase.active._pool import Pool
from hardcase.active._strategy import Strategy, require_probabilities


@dataclass(frozen=True)
class Uncertainty(Strategy):
    """The rows that the model is least sure of (Lewis and Gale 1994; Tong and Koller 2001).

    Parameters
    ----------
    measure : {"margin", "confidence", "entropy", "certainty", "boundary"}, default="margin"
        With probabilities p, the score is:

        - "margin": the second largest, less the largest.
        - "confidence": ``1 - max(p)``.
        - "entropy": ``-sum(p * log(p))``.
        - "certainty": ``-sum(abs(p - 0.5))``, which has a meaning only for two classes.
        - "boundary": ``-abs(f)``, with f the decision value between the winning class and its nearest rival. An
          estimator without probabilities, such as an SVM, is always scored this way.
    """

    measure: str = "margin"

    def __post_init__(self) -> None:
        check_choice("measure", self.measure, ("margin", "confidence", "entropy", "certainty", "boundary"))

    def check(self, estimator: Any) -> None:
        methods = ["decision_function"] if self.measure == "boundary" else ["predict_proba", "decision_function"]
        if not any(hasattr(estimator, method) for method in methods):
            raise TypeError(
                f"{self!r} needs an estimator with {' or '.join(methods)}; got {estimator!r}. Committee works with any."
            )

    def scores(self, pool: Pool, rows: Array) -> Array:
        model = pool._model
        if self.measure == "boundary" or not model.has_probabilities:
            return -pool._in_blocks(lambda block: model.boundary_distances(pool.X, block), rows)
        if self.measure == "certainty" and len(model.classes) > 2:
            raise ValueError(f'measure="certainty" needs two classes; got {len(model.classes)}. Use "margin".')
        return pool._in_blocks(lambda block: self._measure(model.probabilities(pool.X, block)), rows)

    def _measure(self, table: Array) -> Array:
        if self.measure == "margin":
            return -top_gap(table)
        if self.measure == "confidence":
            return 1 - table.max(axis=0)
        return entropy(table) if self.measure == "entropy" else -np.abs(table - 0.5).sum(axis=0)


@dataclass(frozen=True)
class Committee(Strategy):
    """The rows that copies of the model disagree about (Seung, Opper and Sompolinsky 1992).

    Each member is fitted on a bootstrap of each class's answers, so none misses a class.

    Parameters
    ----------
    n_members : int, default=10
        The number of copies, from 2 up.
    measure : {"divergence", "vote"}, default="divergence"
        The mean Kullback-Leibler divergence of the members' probabilities from their average, or the entropy of their
        votes, which ties more often. For an estimator without probabilities the two are the same.
    """

    n_members: int = 10
    measure: str = "divergence"

    def __post_init__(self) -> None:
        check_integer("n_members", self.n_members, low=2)
        check_choice("measure", self.measure, ("divergence", "vote"))

    def scores(self, pool: Pool, rows: Array) -> Array:
        if pool._model.trainer is None:
            return Uncertainty().scores(pool, rows)
        model = pool._model
        if self not in model.cache:
            model.cache[self] = Members(model, self.n_members, pool.rng)
        members, as_votes = model.cache[self], self.measure == "vote" or not model.has_probabilities

        def disagreement(block: Array) -> Array:
            total, own_entropy = np.zeros((len(model.classes), len(block))), np.zeros(len(block))
            for table in members.opinions(pool.X, block, as_votes=as_votes):
                total += table
                own_entropy += 0 if as_votes else entropy(table)
            return entropy(total / self.n_members) - own_entropy / self.n_members

        return pool._in_blocks(disagreement, rows)


@dataclass(frozen=True)
class ExpectedModelChange(Strategy):
    """The rows whose labels would pull hardest on the weights (Settles, Craven and Ray 2008).

    The score is the expected length of the gradient of the softmax loss,
    ``norm([x, 1]) * sum(p[c] * norm(p - onehot(c)))``. That is exact for logistic regression, and treats any other
    classifier with probabilities as if it were linear. Long rows are favoured, so standardise the columns.
    """

    def check(self, estimator: Any) -> None:
        require_probabilities(self, estimator)

    def scores(self, pool: Pool, rows: Array) -> Array:
        def change(block: Array) -> Array:
            table = pool._model.probabilities(pool.X, block)
            squares = np.maximum(np.einsum("cr,cr->r", table, table) + 1 - 2 * table, 0)
            lengths = np.sqrt(squared_norms(pool.features(block)) + 1)
            return lengths * np.einsum("cr,cr->r", table, np.sqrt(squares))

        return pool._in_blocks(change, rows)

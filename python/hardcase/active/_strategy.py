"""The base of all strategies, and the baseline."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from hardcase._data import Array
from hardcase.active._model import one_blas_thread
from hardcase.active._pool import Pool


class Strategy(ABC):
    """A rule for which rows to ask about. A subclass needs only `scores`.

    A query takes three steps: `shortlist`, `scores` and `choose`.
    """

    @property
    def needs_model(self) -> bool:
        """Whether it consults the classifier. If so, rows are chosen for their spread until there is one."""
        return True

    @property
    def needs_pool(self) -> bool:
        """Whether a row's score depends on other unlabelled rows, which a stream does not keep."""
        return False

    def check(self, estimator: Any) -> None:  # noqa: B027
        """Raise `TypeError` if the strategy cannot work with this estimator. It is called before any question.

        Parameters
        ----------
        estimator : estimator
            The learner's classifier, which need not be fitted.
        """

    def shortlist(self, pool: Pool, n: int) -> Array:
        """The rows to score, by default every candidate.

        Parameters
        ----------
        pool : Pool
        n : int
            How many rows are wanted.

        Returns
        -------
        ndarray of shape (n_rows,)
            At least `n` of ``pool.candidates``, or all of them.
        """
        return pool.candidates

    @abstractmethod
    def scores(self, pool: Pool, rows: Array) -> Array:
        """How much each row is worth asking about.

        Parameters
        ----------
        pool : Pool
        rows : ndarray of shape (n_rows,)
            Positions in ``pool.X``.

        Returns
        -------
        ndarray of shape (n_rows,)
            Finite numbers, of which the highest is the best.
        """

    def choose(self, pool: Pool, rows: Array, scores: Array, n: int) -> Array:
        """The batch: by default the best rows, best first, with ties broken at random.

        Parameters
        ----------
        pool : Pool
        rows : ndarray of shape (n_rows,)
        scores : ndarray of shape (n_rows,)
        n : int
            How many to choose, at most `n_rows`.

        Returns
        -------
        ndarray of shape (n,)
            Distinct members of `rows`.
        """
        return rows[best(scores, n, pool.rng)]


@dataclass(frozen=True)
class RandomQuery(Strategy):
    """Rows drawn uniformly: the baseline, and the only strategy whose answers make a fair test set."""

    @property
    def needs_model(self) -> bool:
        return False

    def shortlist(self, pool: Pool, n: int) -> Array:
        return pool._sample(pool.candidates, n)

    def scores(self, pool: Pool, rows: Array) -> Array:
        return pool.rng.random(len(rows))


def best(scores: Array, n: int, rng: np.random.Generator) -> Array:
    """The places of the `n` highest scores, highest first. Pools are often sorted by class, so ties fall at random."""
    cut = len(scores) - n
    contenders = rng.permutation(np.flatnonzero(scores >= np.partition(scores, cut)[cut]))
    return contenders[np.argsort(-scores[contenders], kind="stable")[:n]]


def checked_scores(strategy: Strategy, pool: Pool, rows: Array) -> Array:
    scores, name = np.asarray(strategy.scores(pool, rows), np.float64), type(strategy).__name__
    if scores.shape != rows.shape:
        raise ValueError(f"{name}.scores must give one number for each of {len(rows)} rows; got shape {scores.shape}")
    if not (is_finite := np.isfinite(scores)).all():
        raise ValueError(f"{name}.scores must be finite; got {scores[~is_finite][0]} at row {rows[~is_finite][0]}")
    return scores


def select(strategy: Strategy, pool: Pool, n: int) -> Array:
    """`n` distinct candidates."""
    rows = np.asarray(strategy.shortlist(pool, n))
    with one_blas_thread(pool._fitted is not None and pool._fitted.is_logistic):
        chosen = np.asarray(strategy.choose(pool, rows, checked_scores(strategy, pool, rows), min(n, len(rows))))
    if chosen.shape == (n,) and chosen.dtype.kind in "iu" and len(np.unique(chosen)) == n:
        places = np.searchsorted(pool.candidates, chosen).clip(max=len(pool.candidates) - 1)
        if (pool.candidates[places] == chosen).all():
            return chosen
    raise ValueError(f"{type(strategy).__name__} must choose {n} distinct rows of pool.candidates; got {chosen}")


def check_strategy(strategy: Any) -> Strategy:
    if not isinstance(strategy, Strategy):
        raise TypeError(f"strategy must be an instance of a Strategy, such as Uncertainty(); got {strategy!r}")
    return strategy


def require_probabilities(strategy: Strategy, estimator: Any) -> None:
    if not hasattr(estimator, "predict_proba"):
        raise TypeError(
            f"{type(strategy).__name__} needs an estimator with predict_proba; got {estimator!r}. Use Uncertainty or "
            "Committee, or wrap the estimator in sklearn.calibration.CalibratedClassifierCV."
        )

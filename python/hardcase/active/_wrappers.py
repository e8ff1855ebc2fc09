"""Strategies that add the shape of the pool to another strategy's scores."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hardcase._data import Array, check_integer, check_number, squared_norms
from hardcase._schemes.kernels import SquaredDistances
from hardcase.active._geometry import compact, cover, scatter, similarities_to
from hardcase.active._heterogeneity import Uncertainty
from hardcase.active._model import in_blocks, one_blas_thread
from hardcase.active._pool import Pool
from hardcase.active._strategy import Strategy, best, check_strategy, checked_scores


@dataclass(frozen=True)
class Wrapper(Strategy):
    """Leaves each step to the strategy inside."""

    strategy: Strategy = field(default_factory=Uncertainty)

    def __post_init__(self) -> None:
        check_strategy(self.strategy)

    @property
    def needs_model(self) -> bool:
        return self.strategy.needs_model

    @property
    def needs_pool(self) -> bool:
        return True

    def check(self, estimator: Any) -> None:
        self.strategy.check(estimator)

    def shortlist(self, pool: Pool, n: int) -> Array:
        return self.strategy.shortlist(pool, n)

    def scores(self, pool: Pool, rows: Array) -> Array:
        return checked_scores(self.strategy, pool, rows)

    def choose(self, pool: Pool, rows: Array, scores: Array, n: int) -> Array:
        return self.strategy.choose(pool, rows, scores, n)


@dataclass(frozen=True)
class Diverse(Wrapper):
    """Good rows that differ from each other and from the rows already asked about.

    For a batch of n, the best ``oversampling * n`` rows are weighted by their rank. Rows are then taken one at a time,
    each the one that brings most weight nearer to a row that has been asked about. So copies of a labelled row are
    passed over, and so are lone outliers.

    Parameters
    ----------
    strategy : Strategy, default=Uncertainty()
        What makes a row good.
    oversampling : int, default=50
        Higher values give up score for spread. 1 leaves the choice to `strategy`.
    """

    oversampling: int = 50

    def __post_init__(self) -> None:
        super().__post_init__()
        check_integer("oversampling", self.oversampling)

    def shortlist(self, pool: Pool, n: int) -> Array:
        return self.strategy.shortlist(pool, self.oversampling * n)

    def choose(self, pool: Pool, rows: Array, scores: Array, n: int) -> Array:
        rows = rows[best(scores, min(self.oversampling * n, len(rows)), pool.rng)]
        return spread(pool, rows, np.linspace(1, 0, len(rows), endpoint=False), n)


@dataclass(frozen=True)
class Representative(Wrapper):
    """Good rows in dense regions, so that outliers are passed over (Settles and Craven 2008).

    The score is ``(H - min(H)) * R ** beta``. H is the score of `strategy`, and R the row's mean similarity
    ``exp(-(distance / bandwidth) ** 2)`` to the other candidates.

    Parameters
    ----------
    strategy : Strategy, default=Uncertainty()
        What makes a row good.
    beta : float, default=1.0
        The weight of density. 0 leaves the choice to `strategy`.
    bandwidth : float or None, default=None
        None is the mean distance from 100 reference rows to their tenth nearest.
    max_reference : int or None, default=1000
        The most candidates, drawn at random, that R is a mean over. None is all, which takes quadratic time.
    top_share : float, default=0.1
        R is found only for this share of the rows, and for at least 2,000: those with the best H. The rest score 0.
    """

    beta: float = 1.0
    bandwidth: float | None = None
    max_reference: int | None = 1000
    top_share: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("beta", self.beta, ends="[)")
        check_number("top_share", self.top_share, high=1, ends="(]")
        if self.bandwidth is not None:
            check_number("bandwidth", self.bandwidth)
        if self.max_reference is not None:
            check_integer("max_reference", self.max_reference, low=2)

    def shortlist(self, pool: Pool, n: int) -> Array:
        # Density needs rows to choose among, even where the strategy would draw no more than it is asked for.
        return self.strategy.shortlist(pool, n if self.strategy.needs_model else 10 * n)

    def scores(self, pool: Pool, rows: Array) -> Array:
        scores = super().scores(pool, rows)
        # Were a score negative, a low density would raise it.
        gains = scores - scores.min() if np.ptp(scores) else np.ones(len(rows))
        top = best(gains, min(len(rows), max(2000, int(self.top_share * len(rows)))), pool.rng)
        densities = np.zeros(len(rows))
        densities[top] = self._density(pool, rows[top])
        return gains * densities**self.beta

    def _density(self, pool: Pool, rows: Array) -> Array:
        reference = pool._sample(pool.candidates, self.max_reference)
        n_reference, points = len(reference), compact(pool.features(np.concatenate([reference, rows])))
        targets, places, bandwidth = points[:n_reference], n_reference + np.arange(len(rows)), self.bandwidth
        with one_blas_thread():
            if bandwidth is None:
                tenth, probes = min(10, n_reference - 1), pool._sample(np.arange(n_reference), 100)
                radii = np.sqrt(np.partition(SquaredDistances(targets)(targets[probes]), tenth)[:, tenth])
                # Among many copies the radius is a rounding error.
                bandwidth = max(radii.mean(), 1e-4 * np.median(np.sqrt(squared_norms(targets)))) or 1.0
            similarities, size = similarities_to(targets, bandwidth), max(16, 2**17 // n_reference)
            sums = in_blocks(lambda block: np.einsum("ij->i", similarities(points[block])), places, size)
        is_reference = np.isin(rows, reference)
        return np.maximum(sums - is_reference, 0) / np.maximum(n_reference - is_reference, 1)


def spread(pool: Pool, rows: Array, weights: Array, n: int, pick: Callable[..., Array] = cover) -> Array:
    """`n` of `rows` that lie apart. Working in rounds on samples keeps the cost linear in `n`."""
    if n == len(rows):
        return rows
    is_left, chosen = np.ones(len(rows), bool), rows[:0]
    while len(chosen) < n:
        sample = pool._sample(np.flatnonzero(is_left), 1000)
        taken = pool._sample(np.concatenate([pool.seen, chosen]), 4000)
        points = pool.features(np.concatenate([rows[sample], taken]))
        with one_blas_thread():
            picks = sample[pick(points, weights[sample], min(n - len(chosen), 100), pool.rng)]
        is_left[picks], chosen = False, np.concatenate([chosen, rows[picks]])
    return chosen


def explore(pool: Pool, n: int, *, has_answers: bool) -> Array:
    """Without a model: typical rows first. If those were all of one class, another is likelier to lie far from them."""
    return spread(pool, pool.candidates, np.ones(len(pool.candidates)), n, scatter if has_answers else cover)

"""The distributions of a block of columns, given the class.

Each is an exponential family. So a fit needs only each class's sums of some statistics of the rows, sums from several
batches add, and log P(row | class) is a product of the same statistics with the parameters. The core makes both passes
over the rows; a family names its statistics, and turns their sums into parameters.
"""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from hardcase import _core
from hardcase._data import Array, Matrix, Runtime


class HardLabels(NamedTuple):
    """One class and one weight for each row, in place of a table of weights that is nearly all zeros."""

    #: As uint32.
    codes: Array
    weights: Array | None
    n_classes: int


#: Hard labels, or the weight of each row in each class.
Membership = HardLabels | Array


class Family(ABC):
    #: The statistics that are scored: the name of a kind that the core knows, and its settings.
    statistics: tuple[Any, ...]
    #: Their sums, of shape (statistics of a column, classes, columns).
    counts: Array
    #: log P(row | class) is the row's statistics times these, of shape (statistics, classes), plus `intercepts`.
    parameters: Array
    intercepts: Array

    def survey(self, X: Matrix, runtime: Runtime) -> None:  # noqa: B027
        """Take note of a batch of training rows, before it is counted."""

    def count(self, X: Matrix, membership: Membership, runtime: Runtime) -> Array:
        return _core.class_sums(X, self.statistics, membership, runtime)[None]

    @abstractmethod
    def estimate(self, class_count: Array) -> None:
        """Set the parameters that maximise the likelihood of `counts` plus `log_penalty`."""

    @abstractmethod
    def log_penalty(self) -> float:
        """The log density of the parameters under the prior that smoothing stands for, up to a constant."""

    def _set_parameters(self, tables: list[Array], intercepts: Array) -> None:
        """`tables` are laid out like `counts`."""
        self.parameters = np.empty((len(tables) * tables[0].shape[1], len(intercepts)))
        np.concatenate([table.T for table in tables], out=self.parameters)
        self.intercepts = intercepts


class Multinomial(Family):
    """P(word | class) = (count + alpha) / (all counts in the class + alpha * words)."""

    statistics: tuple[Any, ...] = ("counts",)

    def __init__(self, alpha: float) -> None:
        self.alpha = alpha

    def survey(self, X: Matrix, runtime: Runtime) -> None:
        if (lowest := np.fmin.reduce(stored(X), axis=None, initial=0)) < 0:
            raise ValueError(
                f"Negative values in data passed to a multinomial model: X must hold counts; got {lowest:g}. "
                'Use model="gaussian" for measurements.'
            )

    def estimate(self, class_count: Array) -> None:
        smoothed = self.counts[0] + self.alpha
        totals = smoothed.sum(axis=1, keepdims=True)
        self.log_prob = np.log(smoothed, out=smoothed)
        self.log_prob -= np.log(totals)
        self._set_parameters([self.log_prob], np.zeros(len(class_count)))

    def log_penalty(self) -> float:
        return self.alpha * self.log_prob.sum()


class Categorical(Multinomial):
    """A multinomial for each column, over the categories that some row of positive weight has shown."""

    def __init__(self, alpha: float, sizes: Array) -> None:
        self.alpha = alpha
        self._resize(sizes)

    def _resize(self, sizes: Array) -> None:
        # A column with no category at all keeps one slot, so that no group is empty.
        self.sizes = np.maximum(sizes, 1).astype(np.intp)
        self.starts = np.cumsum(self.sizes) - self.sizes
        self.statistics = ("categories", self.sizes.astype(np.uint32))

    def widen(self, sizes: Array, positions: list[Array]) -> None:
        """Make room for new categories. `positions` says where each column's old ones now stand."""
        old_starts, old_counts = self.starts, self.counts
        self._resize(sizes)
        self.counts = np.zeros((*old_counts.shape[:2], self.sizes.sum()))
        for old, new, moved in zip(old_starts, self.starts, positions, strict=True):
            self.counts[..., new + moved] = old_counts[..., old : old + len(moved)]

    def estimate(self, class_count: Array) -> None:
        is_seen = self.counts[0].any(axis=0)
        smoothed = self.counts[0] + self.alpha * is_seen
        totals = np.repeat(np.add.reduceat(smoothed, self.starts, axis=1), self.sizes, axis=1)
        self.log_prob = np.log(np.divide(smoothed, totals, out=np.ones_like(totals), where=is_seen))
        self._set_parameters([self.log_prob], np.zeros(len(class_count)))


class Bernoulli(Family):
    """P(value above the threshold | class) = (count + alpha) / (rows with a value + 2 * alpha)."""

    def __init__(self, alpha: float, threshold: float) -> None:
        self.alpha, self.statistics = alpha, ("flags", threshold)

    def count(self, X: Matrix, membership: Membership, runtime: Runtime) -> Array:
        return _by_statistic(_core.class_sums(X, self.statistics, membership, runtime), X.shape[1])

    def estimate(self, class_count: Array) -> None:
        present, missing = self.counts
        self.log_prob, self._log_absent = _coin(present, class_count[:, None] - missing, self.alpha)
        self._set_parameters([self.log_prob - self._log_absent, -self._log_absent], self._log_absent.sum(axis=1))

    def log_penalty(self) -> float:
        return self.alpha * (self.log_prob.sum() + self._log_absent.sum())


class Gaussian(Family):
    """The weighted mean and variance, the variance being at least `floor` times the column's own over all classes.

    A floor is a constraint, so that EM still climbs; adding a constant to the variance would break that. A constant
    column says nothing. Given `alpha`, a column of zeros and ones is Bernoulli instead: the same sums serve both, so
    a later batch can overturn that choice.
    """

    def __init__(self, floor: float, alpha: float | None) -> None:
        self.floor, self.alpha = floor, alpha
        self._range: Array | None = None

    def survey(self, X: Matrix, runtime: Runtime) -> None:
        ends = _core.column_ranges(X, runtime)
        if self._range is None:
            self._range, self.origin = np.full_like(ends, np.nan), np.zeros(X.shape[1])
        # Sums of squares are taken about the point of a column's first range that is nearest to zero. Timestamps
        # then keep their precision, and a column that holds a zero stays sparse.
        self.origin = np.where(np.isnan(self._range[0]), np.nan_to_num(np.clip(0, *ends)), self.origin)
        self._range = np.array([np.fmin(self._range[0], ends[0]), np.fmax(self._range[1], ends[1])])

    def count(self, X: Matrix, membership: Membership, runtime: Runtime) -> Array:
        # Values are summed as they are, since the sums decide which columns are flags.
        statistics = ("moments", self.origin, np.zeros(X.shape[1], bool))
        return _by_statistic(_core.class_sums(X, statistics, membership, runtime), X.shape[1])

    def estimate(self, class_count: Array) -> None:
        first, second, missing = self.counts
        observed = class_count[:, None] - missing
        is_observed = observed > 1e-12 * class_count[:, None]
        observed *= is_observed
        total = np.maximum(observed.sum(axis=0), np.finfo(float).tiny)
        overall_mean, overall_square = first.sum(axis=0) / total, second.sum(axis=0) / total
        overall = overall_square - overall_mean**2
        is_varied = overall > np.maximum(1e-14 * overall_square, 1e-290)
        # A class with no value in a column takes the distribution of all the rows.
        divisor = np.where(is_observed, observed, 1)
        mean = np.where(is_observed, first / divisor, overall_mean)
        square = np.where(is_observed, second / divisor, overall_square)
        self.mean = mean + self.origin
        self.variance = np.maximum(square - mean**2, self.floor * overall) * is_varied

        variance = np.where(is_varied, self.variance, 1)
        quadratic = -0.5 * is_varied / variance
        linear = -2 * mean * quadratic
        constant = quadratic * mean**2 - 0.5 * is_varied * np.log(2 * np.pi * variance)
        self.is_binary, self._penalty = np.zeros(len(overall), bool), 0.0
        if self.alpha is not None and self._range is not None:
            # Between 0 and 1, only 0 and 1 are their own squares.
            self.is_binary = is_varied & (self._range[0] == 0) & (self._range[1] == 1) & (self.origin % 1 == 0)
            self.is_binary &= np.abs(np.abs(overall_mean) - overall_square) <= 1e-12 * overall_square
            if (flags := self.is_binary).any():
                log_one, log_zero = _coin(observed[:, flags] * self.mean[:, flags], observed[:, flags], self.alpha)
                quadratic[:, flags], linear[:, flags] = 0, log_one - log_zero
                constant[:, flags] = np.where(self.origin[flags] == 1, log_one, log_zero)
                self._penalty = self.alpha * (log_one.sum() + log_zero.sum())
        self.statistics = ("moments", self.origin, self.is_binary)
        self._set_parameters([linear, quadratic, -constant], constant.sum(axis=1))

    def log_penalty(self) -> float:
        return self._penalty


def stored(X: Matrix) -> Array:
    return X.data if sparse.issparse(X) else X


def _by_statistic(sums: Array, n_columns: int) -> Array:
    return sums.reshape(len(sums), -1, n_columns).swapaxes(0, 1)


def _coin(present: Array, observed: Array, alpha: float) -> tuple[Array, Array]:
    """The smoothed log probabilities of one and of zero. Rounding can leave a count just below zero."""
    ones, zeros = np.maximum(present, 0) + alpha, np.maximum(observed - present, 0) + alpha
    log_total = np.log(ones + zeros)
    return np.log(ones) - log_total, np.log(zeros) - log_total

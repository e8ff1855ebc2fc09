"""The distributions of a block of columns, given the class.

Each is an exponential family. So `count` is a product of the rows' class weights with some statistics of the rows,
counts from several batches add, and `log_likelihood` is a product of the same statistics with the parameters.
Counts have the shape (statistics, classes, columns).
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from hardcase._data import Array, Matrix

#: Dense rows are converted and squared this many values at a time, which stay in cache.
_CHUNK = 1 << 16


class Block(NamedTuple):
    """Some columns of some rows, ready to be counted or scored many times."""

    #: The values, with those that are missing replaced by one that adds nothing.
    values: Matrix
    #: One where a value is missing, or None if none is.
    missing: Matrix | None = None


class HardLabels(NamedTuple):
    """One class and one weight for each row, in place of a table of weights that is nearly all zeros."""

    codes: Array
    weights: Array | None
    n_classes: int


#: Hard labels, or the weight of each row in each class.
Membership = HardLabels | Array


class Family(ABC):
    counts: Array

    def survey(self, X: Matrix) -> None:  # noqa: B027
        """Take note of a batch of training rows, before it is prepared."""

    @abstractmethod
    def prepare(self, X: Matrix) -> Block: ...

    def count(self, block: Block, membership: Membership) -> Array:
        return _class_sums(block.values, membership)[None]

    @abstractmethod
    def estimate(self, class_count: Array) -> None:
        """Set the parameters that maximise the likelihood of `counts` plus `log_penalty`."""

    @abstractmethod
    def log_likelihood(self, block: Block) -> Array:
        """A new table of log P(row | class)."""

    @abstractmethod
    def log_penalty(self) -> float:
        """The log density of the parameters under the prior that smoothing stands for, up to a constant."""


class Multinomial(Family):
    """P(word | class) = (count + alpha) / (all counts in the class + alpha * words)."""

    def __init__(self, alpha: float) -> None:
        self.alpha = alpha

    def survey(self, X: Matrix) -> None:
        if (lowest := np.fmin.reduce(stored(X), axis=None, initial=0)) < 0:
            raise ValueError(
                f"Negative values in data passed to a multinomial model: X must hold counts; got {lowest:g}. "
                'Use model="gaussian" for measurements.'
            )

    def prepare(self, X: Matrix) -> Block:
        X = _fill_missing(X, 0).values
        # SciPy would widen float32 anew in every product.
        return Block(_with_stored(X, X.data.astype(float)) if sparse.issparse(X) and X.dtype != float else X)

    def estimate(self, class_count: Array) -> None:
        smoothed = self.counts[0] + self.alpha
        totals = smoothed.sum(axis=1, keepdims=True)
        self.log_prob = np.log(smoothed, out=smoothed)
        self.log_prob -= np.log(totals)

    def log_likelihood(self, block: Block) -> Array:
        return _product(block.values, self.log_prob)

    def log_penalty(self) -> float:
        return self.alpha * self.log_prob.sum()


class Categorical(Multinomial):
    """A multinomial for each column, over the categories that some row of positive weight has shown."""

    def __init__(self, alpha: float, sizes: Array) -> None:
        self.alpha = alpha
        # A column with no category at all keeps one slot, so that no group is empty.
        self.sizes = np.maximum(sizes, 1).astype(np.intp)

    @property
    def starts(self) -> Array:
        return np.cumsum(self.sizes) - self.sizes

    def prepare(self, X: Matrix) -> Block:
        """One indicator column for each category."""
        is_missing = np.isnan(X)
        index = np.int32 if max(X.size, self.sizes.sum()) < 2**31 else np.int64
        slots = (np.where(is_missing, 0, X) if is_missing.any() else X).astype(index, order="C")
        slots += self.starts.astype(index)
        parts = (~is_missing).astype(float, order="C").ravel(), slots.ravel()
        ends = np.arange(0, X.size + 1, X.shape[1], dtype=index)
        return Block(sparse.csr_array((*parts, ends), (len(X), self.sizes.sum())))

    def widen(self, sizes: Array, positions: list[Array]) -> None:
        """Make room for new categories. `positions` says where each column's old ones now stand."""
        old_starts, old_counts = self.starts, self.counts
        self.sizes = np.maximum(sizes, 1).astype(np.intp)
        self.counts = np.zeros((*old_counts.shape[:2], self.sizes.sum()))
        for old, new, moved in zip(old_starts, self.starts, positions, strict=True):
            self.counts[..., new + moved] = old_counts[..., old : old + len(moved)]

    def estimate(self, class_count: Array) -> None:
        is_seen = self.counts[0].any(axis=0)
        smoothed = self.counts[0] + self.alpha * is_seen
        totals = np.repeat(np.add.reduceat(smoothed, self.starts, axis=1), self.sizes, axis=1)
        self.log_prob = np.log(np.divide(smoothed, totals, out=np.ones_like(totals), where=is_seen))


class Bernoulli(Family):
    """P(value above the threshold | class) = (count + alpha) / (rows with a value + 2 * alpha)."""

    def __init__(self, alpha: float, threshold: float) -> None:
        self.alpha, self.threshold = alpha, threshold

    def prepare(self, X: Matrix) -> Block:
        missing = _fill_missing(X, 0).missing
        if not sparse.issparse(X):
            return Block(np.float64(self.threshold) < X, missing)
        if self.threshold < 0:
            raise ValueError(f"binarize must be at least 0 for sparse X; got {self.threshold}")
        return Block(_with_stored(X, (X.data > np.float64(self.threshold)).astype(float)), missing)

    def count(self, block: Block, membership: Membership) -> Array:
        present = _class_sums(block.values, membership)
        return np.stack([present, _missing_sums(block, membership, present.shape)])

    def estimate(self, class_count: Array) -> None:
        present, missing = self.counts
        self.log_prob, self._log_absent = _coin(present, class_count[:, None] - missing, self.alpha)
        self._log_odds, self._base = self.log_prob - self._log_absent, self._log_absent.sum(axis=1)

    def log_likelihood(self, block: Block) -> Array:
        scores = _product(block.values, self._log_odds)
        scores += self._base
        return scores if block.missing is None else scores - _product(block.missing, self._log_absent)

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

    def survey(self, X: Matrix) -> None:
        if sparse.issparse(X):
            ends = np.array([X.nanmin(axis=0).toarray().ravel(), X.nanmax(axis=0).toarray().ravel()], float)
        else:
            ends = np.array([np.fmin.reduce(X), np.fmax.reduce(X)], float)
        if self._range is None:
            self._range, self.origin = np.full_like(ends, np.nan), np.zeros(X.shape[1])
        # Sums of squares are taken about the point of a column's first range that is nearest to zero. Timestamps
        # then keep their precision, and a column that holds a zero stays sparse.
        self.origin = np.where(np.isnan(self._range[0]), np.nan_to_num(np.clip(0, *ends)), self.origin)
        self._range = np.array([np.fmin(self._range[0], ends[0]), np.fmax(self._range[1], ends[1])])

    def prepare(self, X: Matrix) -> Block:
        values, missing = _fill_missing(X, self.origin)
        if sparse.issparse(values) and self.origin.any():
            values = values - sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(self.origin[None])
        return Block(values, missing)

    def _powers(self, block: Block, flags: Array | None = None) -> Iterator[tuple[slice, Matrix, Matrix]]:
        """Runs of rows, their distances from the origin, and their squares. In `flags`, any positive value is 1."""

        def binarized(values: Array, columns: Array | slice) -> Array:
            if flags is None:
                return values
            return np.where(flags[columns], (values > -self.origin[columns]) - self.origin[columns], values)

        if sparse.issparse(block.values):
            data = binarized(block.values.data.astype(float, copy=False), block.values.indices)
            yield slice(None), _with_stored(block.values, data), _with_stored(block.values, data * data)
            return
        for rows in _chunks(block.values):
            values = binarized(block.values[rows] - self.origin, slice(None))
            yield rows, values, values * values

    def count(self, block: Block, membership: Membership) -> Array:
        sums = sum(
            np.stack([_class_sums(power, _some_rows(membership, rows)) for power in powers])
            for rows, *powers in self._powers(block)
        )
        assert isinstance(sums, np.ndarray)
        return np.concatenate([sums, _missing_sums(block, membership, sums.shape[1:])[None]])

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
        self._quadratic = -0.5 * is_varied / variance
        self._linear = -2 * mean * self._quadratic
        self._constant = self._quadratic * mean**2 - 0.5 * is_varied * np.log(2 * np.pi * variance)
        self.is_binary, self._penalty = np.zeros(len(overall), bool), 0.0
        if self.alpha is not None and self._range is not None:
            # Between 0 and 1, only 0 and 1 are their own squares.
            self.is_binary = is_varied & (self._range[0] == 0) & (self._range[1] == 1) & (self.origin % 1 == 0)
            self.is_binary &= np.abs(np.abs(overall_mean) - overall_square) <= 1e-12 * overall_square
            if self.is_binary.any():
                self._estimate_binary(observed, self.alpha)
        self._base = self._constant.sum(axis=1)

    def _estimate_binary(self, observed: Array, alpha: float) -> None:
        columns = self.is_binary
        observed, origin = observed[:, columns], self.origin[columns]
        log_one, log_zero = _coin(observed * self.mean[:, columns], observed, alpha)
        self._quadratic[:, columns] = 0
        self._linear[:, columns] = log_one - log_zero
        self._constant[:, columns] = np.where(origin == 1, log_one, log_zero)
        self._penalty = alpha * (log_one.sum() + log_zero.sum())

    def log_likelihood(self, block: Block) -> Array:
        scores = np.empty((block.values.shape[0], len(self._base)))
        for rows, values, squares in self._powers(block, self.is_binary if self.is_binary.any() else None):
            scores[rows] = values @ self._linear.T + squares @ self._quadratic.T + self._base
        return scores if block.missing is None else scores - _product(block.missing, self._constant)

    def log_penalty(self) -> float:
        return self._penalty


def stored(X: Matrix) -> Array:
    return X.data if sparse.issparse(X) else X


def _with_stored(X: Matrix, values: Array) -> Matrix:
    return sparse.csr_array((values, X.indices, X.indptr), X.shape)


def _fill_missing(X: Matrix, fill: Array | int) -> Block:
    values = stored(X)
    if np.isfinite(values).all():
        return Block(X)
    if np.isinf(values).any():
        raise ValueError("X must hold finite or missing values; got inf")
    is_missing = np.isnan(values)
    if not sparse.issparse(X):
        return Block(np.where(is_missing, fill, X), is_missing)
    filled = np.where(is_missing, np.broadcast_to(fill, X.shape[1])[X.indices], values)
    return Block(_with_stored(X, filled), _with_stored(X, is_missing.astype(float)))


def _coin(present: Array, observed: Array, alpha: float) -> tuple[Array, Array]:
    """The smoothed log probabilities of one and of zero. Rounding can leave a count just below zero."""
    ones, zeros = np.maximum(present, 0) + alpha, np.maximum(observed - present, 0) + alpha
    log_total = np.log(ones + zeros)
    return np.log(ones) - log_total, np.log(zeros) - log_total


def _chunks(X: Array) -> list[slice]:
    step = max(64, _CHUNK // X.shape[1])
    return [slice(start, start + step) for start in range(0, len(X), step)]


def _some_rows(membership: Membership, rows: slice) -> Membership:
    if not isinstance(membership, HardLabels):
        return membership[rows]
    codes, weights, n_classes = membership
    return HardLabels(codes[rows], None if weights is None else weights[rows], n_classes)


def _class_sums(X: Matrix, membership: Membership) -> Array:
    """The weighted sum of each class's rows, in float64."""
    if not sparse.issparse(X) and X.dtype != float and len(chunks := _chunks(X)) > 1:
        return np.asarray(sum(_class_sums(X[rows], _some_rows(membership, rows)) for rows in chunks))
    if not isinstance(membership, HardLabels):
        return (X.T @ membership).T if sparse.issparse(X) else membership.T @ X
    codes, weights, n_classes = membership
    if sparse.issparse(X) and n_classes > 4:
        lengths = np.diff(X.indptr)
        values = X.data.astype(float, copy=False) if weights is None else X.data * np.repeat(weights, lengths)
        # Entries at one position are summed.
        return sparse.coo_array((values, (np.repeat(codes, lengths), X.indices)), (n_classes, X.shape[1])).toarray()
    weights = np.ones(len(codes)) if weights is None else weights
    if n_classes > 16:
        return sparse.csc_array((weights, codes, np.arange(len(codes) + 1)), (n_classes, len(codes))) @ X
    table = np.zeros((len(codes), n_classes))
    table[np.arange(len(codes)), codes] = weights
    return _class_sums(X, table)


def _missing_sums(block: Block, membership: Membership, shape: tuple[int, ...]) -> Array:
    return np.zeros(shape) if block.missing is None else _class_sums(block.missing, membership)


def _product(X: Matrix, parameters: Array) -> Array:
    """X times the transposed parameters, without a float64 copy of all of a dense X."""
    if sparse.issparse(X) or X.dtype == float:
        return X @ parameters.T
    return np.concatenate([X[rows] @ parameters.T for rows in _chunks(X)])

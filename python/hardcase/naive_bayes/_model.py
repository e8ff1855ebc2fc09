"""A naive Bayes model over encoded rows and class codes."""

import copy
from typing import NamedTuple

import numpy as np

from hardcase import _core
from hardcase._data import Array, Matrix, Runtime
from hardcase.naive_bayes._families import Family, HardLabels, Membership, stored

#: Rows whose scores overflow are shrunk by this factor until they do not. That keeps the order of their classes.
_SHRINK = 1e-20


class Part(NamedTuple):
    family: Family
    #: The columns that it describes, or None for all.
    columns: Array | None

    def select(self, X: Matrix) -> Matrix:
        return X if self.columns is None else X.take(self.columns, axis=1)


class Model:
    """Class weights, and a family for each block of columns. `add` counts rows, and `estimate` ends a batch."""

    def __init__(self, numeric: Part | None, categorical: Part | None) -> None:
        self.numeric, self.categorical = numeric, categorical
        self.parts = [part for part in (numeric, categorical) if part is not None]
        self.class_count: Array = np.zeros(0)

    def fork(self) -> "Model":
        """A model that can go on counting without changing this one. Arrays are shared, as none changes in place."""
        parts = (self.numeric, self.categorical)
        fork = Model(*(None if part is None else Part(copy.copy(part.family), part.columns) for part in parts))
        fork.class_count = self.class_count
        return fork

    def survey(self, X: Matrix, weights: Array | None, runtime: Runtime) -> None:
        """Show the families a batch of training rows. Those of weight 0 play no part."""
        if self.numeric is not None:
            counted = X if weights is None or weights.all() else X[np.flatnonzero(weights)]
            self.numeric.family.survey(self.numeric.select(counted), runtime)

    def split(self, X: Matrix) -> list[Matrix]:
        """The block of columns that each part describes."""
        return [part.select(X) for part in self.parts]

    def add(self, blocks: list[Matrix], membership: Membership, runtime: Runtime, *, replace: bool = False) -> None:
        """Count rows on top of those so far, or in their place."""
        if isinstance(membership, HardLabels):
            class_count = np.bincount(*membership).astype(float)
        else:
            # A matrix product would wake BLAS's threads, which then spin against the core's.
            class_count = np.einsum("ij->j", membership)
        replace |= not self.class_count.size
        for part, block in zip(self.parts, blocks, strict=True):
            with np.errstate(over="ignore", invalid="ignore"):
                counts = part.family.count(block, membership, runtime)
                part.family.counts = counts if replace else counts + part.family.counts
                if not np.isfinite(part.family.counts.sum()):
                    largest = np.nanmax(np.abs(stored(block)))
                    raise ValueError(f"X must be small enough to sum; got values up to {largest:g}. Scale it down.")
        self.class_count = class_count if replace else class_count + self.class_count

    def widen(self, n_classes: int, positions: Array) -> None:
        """Make room for new classes. `positions` says where the old ones now stand."""
        placement = np.eye(n_classes)[:, positions]
        self.class_count = placement @ self.class_count
        for part in self.parts:
            part.family.counts = placement @ part.family.counts

    def estimate(self, costs: Array) -> None:
        for part in self.parts:
            part.family.estimate(self.class_count)
        mass = self.class_count / self.class_count.max() * costs
        if not mass.any():
            raise ValueError(f"class_weight must leave some row a weight above zero; got {costs.tolist()}")
        with np.errstate(divide="ignore"):
            self.log_prior = np.log(mass / mass.sum())
        self._absent = np.flatnonzero(self.log_prior == -np.inf)
        finite_prior = np.where(self.log_prior == -np.inf, 0, self.log_prior)
        self._intercepts = finite_prior + sum(part.family.intercepts for part in self.parts)

    def log_joint(self, blocks: list[Matrix], runtime: Runtime) -> Array:
        """log P(row, class), which is minus infinity only for a class of no weight."""
        scores = _finite_scores(self.parts[0].family, blocks[0], self._intercepts, runtime)
        for part, block in zip(self.parts[1:], blocks[1:], strict=True):
            scores += _finite_scores(part.family, block, np.zeros(scores.shape[1]), runtime)
        if self._absent.size:
            scores[:, self._absent] = -np.inf
        return scores

    def log_penalty(self) -> float:
        return sum(part.family.log_penalty() for part in self.parts)


def _finite_scores(family: Family, X: Matrix, intercepts: Array, runtime: Runtime) -> Array:
    scores = _core.class_scores(X, family.statistics, family.parameters, intercepts, runtime)
    if np.isfinite(scores).all():
        return scores
    rows = np.flatnonzero(~np.isfinite(scores).all(axis=1))
    overflowing = X[rows]
    if not np.nan_to_num(stored(overflowing)).any():
        return np.nan_to_num(scores, nan=-np.finfo(float).max / 4).clip(-np.finfo(float).max / 4, 0)
    scores[rows] = _finite_scores(family, overflowing * _SHRINK, intercepts, runtime)
    return scores


def normalize(scores: Array) -> tuple[Array, Array]:
    """Each row's softmax, and its log-sum-exp."""
    # NumPy reduces across long rows many times faster than along short ones.
    table = np.array(scores.T, order="C" if scores.shape[1] < 32 else "F")
    peak = table.max(axis=0)
    table -= peak
    # Exponentials that underflow take a slow path, as does arithmetic on their denormal results.
    is_kept = table > -600
    np.exp(np.maximum(table, -600, out=table), out=table)
    table *= is_kept
    totals = table.sum(axis=0)
    table /= totals
    return table.T, peak + np.log(totals)


def log_normalize(scores: Array) -> Array:
    """Each row's log softmax."""
    shifted = scores - scores.max(axis=1, keepdims=True)
    return shifted - normalize(shifted)[1][:, None]

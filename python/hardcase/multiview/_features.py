"""The explicit features in which each view's kernel method is linear."""

from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from hardcase._data import Array, Matrix, check_choice, check_integer, check_number, draw_seed
from hardcase._schemes.kernels import RbfFeatures, UnitScale, leading_directions, row_blocks

#: What the rest of a linear kernel counts for, beside its leading directions.
_TAIL = 0.3


class LinearFeatures:
    """A view's own columns on a unit scale, or if there are more than `max_rank`, its leading singular directions."""

    def __init__(self, X: Matrix, max_rank: int | None, seed: int) -> None:
        self._scale, self._basis, self.rank = UnitScale(X), None, X.shape[1]
        if max_rank is not None and X.shape[1] > max_rank:
            self._basis = leading_directions(X, max_rank, 1, seed, self._scale)
            self.rank = self._basis.shape[1]

    def transform(self, X: Matrix, weights: Array | None = None) -> Matrix:
        """The features, which are sparse if `X` is and all its columns are kept; or their product with `weights`."""
        if self._basis is not None:
            weights = self._basis if weights is None else self._basis @ weights
        if weights is None:
            return self._scale.transform(X)
        blocks = row_blocks(X.shape[0], 1 if sparse.issparse(X) else X.shape[1])
        return np.concatenate([self._scale.transform(X[rows]) @ weights for rows in blocks])


class StressedFeatures(LinearFeatures):
    """A view's own columns and then its leading singular directions, which make the kernel t K + (1 - t) K_leading.

    A few labelled rows can be fitted by rare columns that no other row has, and on which views trivially agree.
    Stressing the directions in which all the rows vary leaves the agreement something to choose between.
    """

    def __init__(self, X: Matrix, count: int, seed: int) -> None:
        super().__init__(X, None, seed)
        directions = leading_directions(X, count, 4, seed, self._scale)
        leading = super().transform(X, directions).var(axis=0).sum()
        total = _TAIL + (1 - _TAIL) * leading
        self._own, self._directions = np.sqrt(_TAIL / total), directions * np.sqrt((1 - _TAIL) / total)
        self.rank += directions.shape[1]

    def transform(self, X: Matrix, weights: Array | None = None) -> Matrix:
        if weights is not None:
            own, leading = np.split(weights, [X.shape[1]])
            return super().transform(X, self._own * own + self._directions @ leading)
        X = super().transform(X)
        parts = [self._own * X, X @ self._directions]
        return sparse.hstack(parts, "csr") if sparse.issparse(X) else np.hstack(parts)


Features: TypeAlias = LinearFeatures | RbfFeatures


def fit_features(owner: Any, matrices: list[Matrix], n_stressed: int | None = None) -> list[Features]:
    """The features of each view, by the `kernel`, `gamma`, `max_rank` and `random_state` of an estimator.

    Given `n_stressed`, a linear view keeps all its columns, however many.
    """
    max_rank, seed = check_integer("max_rank", owner.max_rank), draw_seed(owner.random_state)
    if not (isinstance(owner.gamma, str) and owner.gamma == "median"):
        check_number("gamma", owner.gamma)
    if check_choice("kernel", owner.kernel, ("linear", "rbf")) == "rbf":
        return [RbfFeatures(X, owner.gamma, max_rank, seed) for X in matrices]
    if n_stressed is None:
        return [LinearFeatures(X, max_rank, seed) for X in matrices]
    return [
        StressedFeatures(X, n_stressed, seed) if 0 < n_stressed < min(X.shape) else LinearFeatures(X, None, seed)
        for X in matrices
    ]


def densify(X: Matrix) -> Array:
    return X.toarray() if sparse.issparse(X) else X

"""The explicit features in which each view's kernel method is linear."""

from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from hardcase import _core
from hardcase._data import Array, Matrix, check_choice, check_integer, check_number, draw_seed
from hardcase._schemes.kernels import RbfFeatures, UnitScale, row_blocks

#: The leading directions of a wide view are found on this many rows for each direction.
_ROWS_PER_DIRECTION = 20


class LinearFeatures:
    """A view's own columns on a unit scale, or if there are more than `max_rank`, its leading singular directions."""

    def __init__(self, X: Matrix, max_rank: int | None, seed: int) -> None:
        self._scale, self._basis, self.rank = UnitScale(X), None, X.shape[1]
        if max_rank is not None and X.shape[1] > max_rank:
            rng = np.random.default_rng(seed)
            sample = self._scale.transform(X[np.sort(rng.permutation(X.shape[0])[: _ROWS_PER_DIRECTION * max_rank])])
            self.rank = min(max_rank, sample.shape[0])
            _core.require_memory(f"max_rank={max_rank} directions of a view", 32.0 * self.rank * sum(sample.shape))
            self._basis = randomized_svd(sample, self.rank, n_iter=1, random_state=int(rng.integers(2**31)))[2].T.copy()

    def transform(self, X: Matrix, weights: Array | None = None) -> Matrix:
        """The features, which are sparse if `X` is and all its columns are kept; or their product with `weights`."""
        if self._basis is not None:
            weights = self._basis if weights is None else self._basis @ weights
        if weights is None:
            return self._scale.transform(X)
        blocks = row_blocks(X.shape[0], 1 if sparse.issparse(X) else X.shape[1])
        return np.concatenate([self._scale.transform(X[rows]) @ weights for rows in blocks])


Features: TypeAlias = LinearFeatures | RbfFeatures


def fit_features(owner: Any, matrices: list[Matrix], *, reduce_linear: bool) -> list[Features]:
    """The features of each view, by the `kernel`, `gamma`, `max_rank` and `random_state` of an estimator."""
    max_rank, seed = check_integer("max_rank", owner.max_rank), draw_seed(owner.random_state)
    if not (isinstance(owner.gamma, str) and owner.gamma == "median"):
        check_number("gamma", owner.gamma)
    if check_choice("kernel", owner.kernel, ("linear", "rbf")) == "rbf":
        return [RbfFeatures(X, owner.gamma, max_rank, seed) for X in matrices]
    return [LinearFeatures(X, max_rank if reduce_linear else None, seed) for X in matrices]


def densify(X: Matrix) -> Array:
    return X.toarray() if sparse.issparse(X) else X

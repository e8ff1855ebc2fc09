"""What the methods that learn new features share."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import Tags, assert_all_finite

from hardcase import _core
from hardcase._data import Array, Data, Matrix, check_integer, read_features
from hardcase._schemes import select_rows
from hardcase._schemes.kernels import leading_directions
from hardcase.transfer._base import OneEstimator

#: Features are cut off here, so that an estimator can take sums of products of them, even in float32.
_FARTHEST = 1e15
#: Data of more columns than this is projected on a `Subspace`.
WIDE = 1024


class FeatureTransfer(OneEstimator):
    """A method that fits `estimator` on dense features of its own making."""

    def embed(self, X: Data) -> Array:
        """The features that the estimator sees for rows of the target domain.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows of the target domain, seen in `fit` or new.

        Returns
        -------
        ndarray of shape (n_samples, n_components_)
            The features.
        """
        return self._features(self._read_queries(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _read(self, X: Data, *, reset: bool) -> Matrix:
        rows = read_features(self, X, reset=reset)
        if reset:
            assert_all_finite(rows, input_name="X")
        return rows

    def _features(self, X: Matrix) -> Array:
        return bounded(self._embed, X)

    def _embed(self, X: Matrix) -> Array:
        raise NotImplementedError


def bounded(embed: Callable[[Matrix], Array], X: Matrix) -> Array:
    """`embed(X)`. One pass over it finds both the features that are too large and any NaN or infinity in `X`."""
    with np.errstate(over="ignore", invalid="ignore"):
        features = embed(X)
        if np.vdot(features, features) <= _FARTHEST**2:
            return features
    assert_all_finite(X, input_name="X")
    return np.nan_to_num(features).clip(-_FARTHEST, _FARTHEST)


class Subspace:
    """The leading `rank` singular directions of the rows, or the columns themselves if there are no more than that.

    Given class `codes`, it also spans each class's mean, since what tells classes apart need not vary much.
    """

    def __init__(self, X: Matrix, rank: int, seed: int, codes: Array | None = None) -> None:
        self._directions: Any = None
        if X.shape[1] > rank:
            self._directions = leading_directions(X, rank, 2, seed)
            if codes is not None:
                sums = X.T @ (codes[:, None] == np.arange(codes.max() + 1)).astype(X.dtype)
                rest, sizes, _ = np.linalg.svd(
                    sums - self._directions @ (self._directions.T @ sums), full_matrices=False
                )
                self._directions = np.c_[self._directions, rest[:, sizes > 1e-4 * np.linalg.norm(sums)]]
        self.rank: int = X.shape[1] if self._directions is None else self._directions.shape[1]

    def take(self, X: Matrix, rows: Array) -> Array:
        """`transform` for some of the rows, without a second copy of them."""
        X = select_rows(X, rows)
        return X if self._directions is None and type(X) is np.ndarray and X.dtype == float else self.transform(X)

    def transform(self, X: Matrix, origin: Array | float = 0) -> Array:
        """A new float64 array of coordinates, less `origin`."""
        _core.require_memory("dense features", 8.0 * X.shape[0] * self.rank)
        if self._directions is None and not sparse.issparse(X):
            return np.subtract(X, origin, dtype=float)
        features = X.astype(float).toarray() if self._directions is None else np.asarray(X @ self._directions)
        features -= origin
        return features


def kernel_rank(max_rank: int | str, n_rows: int, least: int = 1) -> int:
    """Nyström's method needs a rank that grows about as the root of the number of rows."""
    if max_rank == "auto":
        return max(least, int(np.clip(6 * np.sqrt(n_rows), 128, 256)))
    return check_integer("max_rank", max_rank)

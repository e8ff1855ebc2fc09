"""Explicit features whose dot products are a kernel, so that a kernel method is a linear one on few columns."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from sklearn.utils import assert_all_finite, gen_batches
from sklearn.utils.extmath import randomized_svd, safe_sparse_dot

from hardcase import _core
from hardcase._data import Array, Matrix, check_integer, check_number, squared_norms
from hardcase._schemes.parallel import limit_blas

#: Scaled values are cut off here, so that their squares and products stay finite.
_FARTHEST = 1e100
#: A landmark is dropped if the others give all but this much of its kernel with itself.
_REDUNDANT = 1e-10
#: Leading directions are found on at most this many rows, or else on 20 for each direction.
_SAMPLE = 10_000


def row_blocks(n_rows: int, width: int) -> Iterator[slice]:
    """Runs of rows that hold about a million values."""
    return gen_batches(n_rows, max(256, 2**20 // max(1, width)))


class SquaredDistances:
    """From any points to fixed targets, by one matrix product. Both must lie near the origin, or digits are lost.

    scikit-learn's checks take longer than a small table does.
    """

    def __init__(self, targets: Matrix) -> None:
        self._norms, doubled = squared_norms(targets), -2 * targets.T
        self._doubled = doubled.tocsr() if sparse.issparse(doubled) else doubled

    def __call__(self, points: Matrix) -> Array:
        """A new table, with a row for each point and a column for each target."""
        table = safe_sparse_dot(points, self._doubled, dense_output=True)
        table += squared_norms(points)[:, None]
        table += self._norms
        return np.abs(table, out=table)


class UnitScale:
    """One shift and one factor that bring the rows' mean squared distance from their centre to 1.

    Only the columns that are mostly non-zero are centred. So sparse rows stay sparse and give the same result as
    dense ones, while a large offset, such as a timestamp's, costs no precision.
    """

    def __init__(self, X: Matrix) -> None:
        assert_all_finite(X, input_name="X")
        n_rows = X.shape[0]
        # SciPy sums float32 columns in float32, whatever type is asked for.
        means = np.ones(n_rows) @ X / n_rows if sparse.issparse(X) else X.mean(axis=0, dtype=float)
        n_stored = np.asarray((X != 0).sum(axis=0)).ravel()
        self.origin: Array = np.where(2 * n_stored > n_rows, means, 0)
        self.factor = 1 / max(float(X.max()), -float(X.min()), 1e-300)
        blocks = row_blocks(n_rows, 1 if sparse.issparse(X) else X.shape[1])
        squares = sum(squared_norms(self.transform(X[rows])).sum() for rows in blocks)
        spread = squares / n_rows - np.sum(((means - self.origin) * self.factor) ** 2)
        self.factor = self.factor / np.sqrt(spread) if spread > 1e-30 else 1.0

    def transform(self, X: Matrix) -> Matrix:
        """A float64 copy."""
        assert_all_finite(X, input_name="X")
        if not sparse.issparse(X):
            moved = values = X - self.origin
        else:
            moved = sparse.csr_array(X, dtype=float, copy=True)
            if self.origin.any():
                moved -= sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(self.origin[None])
            values = moved.data
        with np.errstate(over="ignore"):
            values *= self.factor
        np.clip(values, -_FARTHEST, _FARTHEST, out=values)
        return moved


def leading_directions(X: Matrix, count: int, n_iter: int, seed: int, scale: UnitScale | None = None) -> Array:
    """Up to `count` leading right singular vectors of a sample of the rows, as float64 columns."""
    rng = np.random.default_rng(seed)
    sample = X[np.sort(rng.permutation(X.shape[0])[: max(_SAMPLE, 20 * count)])]
    sample, count = sample if scale is None else scale.transform(sample), min(count, sample.shape[0])
    _core.require_memory(f"{count} leading directions", 32.0 * count * sum(sample.shape))
    directions = randomized_svd(sample, count, n_iter=n_iter, random_state=int(rng.integers(2**31)))[2]
    return directions.T.astype(float, order="C")


def pivoted_root(matrix: Array, tol: float = -1) -> tuple[Array, Array]:
    """An upper triangular R, with a row for each pivot above `tol`, and an order in which R'R is `matrix`.

    That is Cholesky's factor of a matrix that may be singular, in a tenth of the time of its eigenvectors. The default
    `tol` is the rounding error of the largest pivot.
    """
    with limit_blas(1):
        root, order, rank, _ = lapack.dpstrf(matrix, tol)
    return np.triu(root[:rank]), order - 1


class RbfFeatures:
    """Features Z with ZZ' close to the kernel exp(-gamma |x - y|^2), by Nyström's method (Williams and Seeger, 2001).

    With up to `max_rank` rows, ZZ' is exact on them. Beyond that, `max_rank` rows are drawn as landmarks. `gamma` is a
    number, or "median" for 1 over the median squared distance between distinct landmarks.
    """

    def __init__(self, X: Matrix, gamma: Any = "median", max_rank: int = 500, seed: int = 0) -> None:
        if X.shape[0] > check_integer("max_rank", max_rank):
            X = X[np.sort(np.random.default_rng(seed).choice(X.shape[0], max_rank, replace=False))]
        _core.require_memory(f"a kernel of max_rank={max_rank}", 32.0 * X.shape[0] ** 2)
        self._scale = UnitScale(X)
        landmarks = self._scale.transform(X)
        distances = SquaredDistances(landmarks)(landmarks)
        np.fill_diagonal(distances, 0)
        with np.errstate(over="ignore"):
            units = np.float64(self._scale.factor) ** 2
        if isinstance(gamma, str) and gamma == "median":
            apart = distances[distances > 1e-12]
            self._gamma = 1 / np.median(apart) if apart.size else 1.0
        elif isinstance(gamma, str):
            raise ValueError(f'gamma must be "median" or a positive number; got {gamma!r}')
        else:
            self._gamma = check_number("gamma", gamma) / units
        #: In the units of X.
        self.gamma = float(self._gamma * units)
        root, order = pivoted_root(np.exp(-self._gamma * distances), _REDUNDANT)
        self.rank, self._distances = len(root), SquaredDistances(landmarks[order[: len(root)]])
        with limit_blas(1):
            self._whitener = lapack.dtrtri(root[:, : self.rank])[0]

    def transform(self, X: Matrix, weights: Array | None = None) -> Array:
        """Z, of shape (rows, `rank`); or Z @ `weights`, which is much less work than forming Z."""
        basis = self._whitener if weights is None else self._whitener @ weights
        _core.require_memory("kernel features", 8.0 * X.shape[0] * basis.shape[1])
        features = np.empty((X.shape[0], basis.shape[1]))
        for rows in row_blocks(X.shape[0], len(basis)):
            kernel = self._distances(self._scale.transform(X[rows]))
            kernel *= -self._gamma
            np.matmul(np.exp(kernel, out=kernel), basis, out=features[rows])
        return features

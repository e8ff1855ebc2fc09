"""The lengths of rows, for which scikit-learn has no public function."""

import numpy as np
from scipy import sparse

from hardcase._data.types import Array, Matrix


def squared_norms(X: Matrix) -> Array:
    """Each row's sum of squares, in the floating-point type of `X`. Sparse rows must have no repeated entries."""
    if not sparse.issparse(X):
        return np.einsum("ij,ij->i", X, X)
    X = X.tocsr()
    return sparse.csr_array((X.data * X.data, X.indices, X.indptr), X.shape) @ np.ones(X.shape[1], X.dtype)

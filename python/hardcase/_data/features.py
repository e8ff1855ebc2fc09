"""Numeric features, in the form that the core reads in place."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.utils.validation import check_array, validate_data

from hardcase._data.types import Array, Data, Matrix


def read_features(estimator: Any, X: Data, *, reset: bool) -> Matrix:
    """`as_matrix`, which also records the width and column names on `estimator` (`reset`) or checks them."""
    matrix = as_matrix(X)
    # validate_data takes longer than a small prediction, and a plain array has only its width to check.
    if type(X) is np.ndarray and not hasattr(estimator, "feature_names_in_"):
        if reset:
            estimator.n_features_in_ = X.shape[1]
        if X.shape[1] == estimator.n_features_in_:
            return matrix
    validate_data(estimator, X if hasattr(X, "columns") else matrix, reset=reset, skip_check_array=True)
    return matrix


def as_matrix(X: Data, name: str = "X") -> Matrix:
    """A C-ordered array or canonical CSR matrix of float32 or float64, which is `X` itself if it already is one.

    NaN and infinity are left for the core to find, on all threads. The caller's data is never changed.
    """
    if not (type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "fiub"):
        if np.ma.isMaskedArray(X):
            X = np.ma.filled(X.astype(np.float64), np.nan)
        dtype = "numeric" if getattr(getattr(X, "dtype", None), "kind", "O") in "fiub" else [np.float64, np.float32]
        X = check_array(X, accept_sparse="csr", dtype=dtype, ensure_all_finite=False, input_name=name)
        if sparse.issparse(X):
            return _canonical(X)
    X = np.ascontiguousarray(X, _lossless_float(X.dtype))
    return X if X.flags.aligned else X.copy()


def to_sparse(parts: tuple[Array, Array, Array], shape: tuple[int, int]) -> Matrix:
    """CSR arrays as the kind of SciPy object that scikit-learn is set to return."""
    kind = sparse.csr_array if get_config()["sparse_interface"] == "sparray" else sparse.csr_matrix
    return kind(parts, shape=shape)


def _lossless_float(dtype: np.dtype[Any]) -> type[np.floating[Any]]:
    return np.float32 if np.can_cast(dtype, np.float32) else np.float64


def _canonical(X: Matrix) -> Matrix:
    dtype = _lossless_float(X.dtype)
    is_plain = X.data.flags.c_contiguous and X.indices.flags.c_contiguous and len(X.data) == X.nnz
    if not (X.dtype == dtype and is_plain and X.has_canonical_format):
        X = X.astype(dtype, copy=True)
        X.sum_duplicates()
        X.prune()
    return X

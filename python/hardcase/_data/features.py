"""Numeric features, in the form that the core reads in place."""

from contextlib import suppress
from numbers import Number
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.utils.validation import check_array, validate_data

from hardcase import _core
from hardcase._data.labels import is_missing
from hardcase._data.runtime import runtime
from hardcase._data.types import Array, Data, Matrix

_NUMERIC = "fiub"
_FIT_FLOAT32 = (nw.Float32, nw.Boolean, nw.UInt8, nw.Int8, nw.UInt16, nw.Int16)


def read_features(estimator: Any, X: Data, *, reset: bool) -> Matrix:
    """`as_matrix`, which also records the width and column names on `estimator` (`reset`) or checks them."""
    # validate_data takes longer than a small prediction, so it is called only to record names or to complain.
    has_names, names = hasattr(X, "columns"), getattr(estimator, "feature_names_in_", None)
    if has_names and not reset:
        if names is None or list(X.columns) != names.tolist():
            validate_data(estimator, X, reset=False, skip_check_array=True)
        return as_matrix(X)
    matrix = as_matrix(X)
    if not has_names and names is None:
        if reset:
            estimator.n_features_in_ = matrix.shape[1]
        if matrix.shape[1] == estimator.n_features_in_:
            return matrix
    validate_data(estimator, X if has_names else matrix, reset=reset, skip_check_array=True)
    return matrix


def as_matrix(X: Data, name: str = "X") -> Matrix:
    """A C-ordered array or canonical CSR matrix of float32 or float64, which is `X` itself if it already is one.

    Missing values become NaN. That and infinity are left for the core to find, on all threads. The caller's data is
    never changed.
    """
    if type(X) is not np.ndarray and not sparse.issparse(X):
        X = _unwrap(X, name)
    X = _as_numbers(X, name)
    if X.ndim != 2 or 0 in X.shape:
        # This raises, in the words that users of scikit-learn know.
        check_array(X, accept_sparse=True, dtype=None, ensure_all_finite=False, input_name=name)
    dtype = _lossless_float(X.dtype)
    if type(X) is not np.ndarray:
        X = as_canonical(X)
        return X if X.dtype == dtype else type(X)((X.data.astype(dtype), X.indices, X.indptr), X.shape)
    if X.dtype == dtype and _is_plain(X):
        return X
    _core.require_memory(f"a floating-point copy of {name}", X.size * dtype.itemsize)
    return X.astype(dtype, order="C")


def to_sparse(parts: tuple[Array, Array, Array], shape: tuple[int, int]) -> Matrix:
    """CSR arrays as the kind of SciPy object that scikit-learn is set to return."""
    kind = sparse.csr_array if get_config()["sparse_interface"] == "sparray" else sparse.csr_matrix
    return kind(parts, shape=shape)


def take_rows(X: Data, rows: Array) -> Data:
    """The rows at some positions, in the kind of container that they came in. Sparse rows come as CSR."""
    if isinstance(X, np.ndarray):
        return X[rows]
    if sparse.issparse(X):
        return X.tocsr()[rows]
    if isinstance(X, list | tuple):
        return [X[row] for row in rows.tolist()]
    if hasattr(X, "iloc"):  # narwhals refuses the repeated column names that pandas allows.
        return X.iloc[rows]
    held = nw.from_native(X, allow_series=True, pass_through=True)
    return held[rows].to_native() if isinstance(held, nw.DataFrame | nw.Series) else np.asarray(X)[rows]


def pandas_dtypes(X: Data) -> list[Any]:
    """The column types of a pandas frame with distinct names, each object once. Anything else has none."""
    if not (nw.dependencies.is_pandas_dataframe(X) and X.columns.is_unique):
        return []
    # A categorical type hashes all its categories.
    return list({id(dtype): dtype for dtype in X.dtypes.to_numpy()}.values())


def is_number_dtype(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in _NUMERIC


def _unwrap(X: Data, name: str) -> Matrix:
    """Any container as a plain array, or as a sparse matrix if it is a frame of sparse columns."""
    if np.ma.isMaskedArray(X) and X.dtype.kind in _NUMERIC + "O":
        return np.asarray(np.where(np.ma.getmaskarray(X), np.float32("nan"), X.data))
    # The usual pandas frame needs neither narwhals nor the checks below, which take half a millisecond.
    if (dtypes := pandas_dtypes(X)) and all(map(is_number_dtype, dtypes)):
        return X.to_numpy(np.result_type(*map(_lossless_float, dtypes)))
    frame = X if isinstance(X, np.ndarray | list) else nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError(f"{name} must be in memory; got a lazy frame. Collect it first.")
    if isinstance(frame, nw.DataFrame):
        return _read_frame(frame, name)
    try:
        array = np.asarray(X)
    except ValueError as error:
        raise ValueError(f"{name} must have rows of one length: {error}") from error
    if array.ndim == 0:
        raise ValueError(f"{name} must be a 2D array, a frame or a sparse matrix; got {type(X).__name__}")
    return array


def _read_frame(frame: nw.DataFrame[Any], name: str) -> Matrix:
    if 0 in frame.shape:
        return np.empty(frame.shape)
    native = frame.to_native()
    schema = frame.schema
    for column, dtype in schema.items():
        if dtype.is_numeric() or dtype == nw.Boolean:
            continue
        # Objects, categories and sparse columns may yet hold numbers.
        values = frame.get_column(column).to_native()
        if getattr(getattr(values, "dtype", None), "kind", "O") not in _NUMERIC:
            _as_numbers(np.asarray(values), f"column {column!r} of {name}")
    if any(dtype in (nw.Object, nw.String) for dtype in schema.values()):
        return _as_numbers(frame.to_numpy(), name)
    wanted = np.float32 if all(dtype in _FIT_FLOAT32 for dtype in schema.values()) else np.float64
    return check_array(native, accept_sparse=True, dtype=wanted, ensure_all_finite=False)


def _as_numbers(X: Matrix, name: str) -> Matrix:
    """Numbers as they are and objects as float64. Text and dates are refused, even where NumPy would convert them."""
    if X.dtype.kind in _NUMERIC:
        return X
    if X.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must hold real numbers; got {X.dtype}")
    advice = "Encode it as numbers first, for example with a ColumnTransformer."
    if X.dtype != object:
        raise ValueError(f"{name} must hold numbers; got {'text' if X.dtype.kind in 'UST' else X.dtype}. {advice}")
    values = X.ravel().tolist()
    if others := {kind for kind in set(map(type, values)) if not issubclass(kind, Number | np.bool_)}:
        values = [np.nan if type(value) in others and is_missing(value) else value for value in values]
        for value in values:
            if type(value) in others and isinstance(value, str | bytes | np.datetime64):
                raise ValueError(f"{name} must hold numbers; got {value!r}. {advice}")
    try:
        return np.fromiter(values, np.float64).reshape(X.shape)
    except (TypeError, ValueError, OverflowError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{name} must hold numbers: {error}. {advice}") from error


def _lossless_float(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(np.float32 if dtype.itemsize <= (4 if dtype.kind == "f" else 2) else np.float64)


def _is_plain(array: Array) -> bool:
    flags = array.flags
    return flags.c_contiguous and flags.aligned


def as_canonical(X: Matrix) -> Matrix:
    """Sparse data as CSR whose columns rise within each row, in its own dtype. It is `X` itself if that is so."""
    X = X.tocsr()
    is_tight = len(X.data) == len(X.indices) == X.nnz
    is_readable = is_tight and _is_plain(X.data) and _is_plain(X.indices)
    if is_readable and X.has_canonical_format:
        return X
    if is_readable and X.dtype in (np.float32, np.float64) and X.ndim == 2 and X.shape[1] < 2**31:
        # SciPy's own products and sums leave columns unsorted, and its sort takes longer than many a fit.
        with suppress(ValueError):  # Repeated entries, which SciPy sums below.
            return type(X)(_core.sorted_rows(X, runtime(None)), X.shape)
    X = X.copy()
    X.sum_duplicates()
    return X

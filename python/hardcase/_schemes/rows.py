"""Selecting from `X` as it came, so that a member sees the frame, the texts or the sparse rows that the user holds."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils.validation import validate_data

from hardcase._data import Array, Data, take_rows
from hardcase._data.features import as_canonical


def read_rows(scheme: Any, X: Data, *, reset: bool) -> Data:
    """`hold_rows`, which also records the width and column names on `scheme` (`reset`) or checks them."""
    X = hold_rows(X)
    if reset:
        vars(scheme).pop("n_features_in_", None)
    elif hasattr(X, "columns") and list(X.columns) == list(getattr(scheme, "feature_names_in_", [None])):
        return X
    is_known = type(X) is np.ndarray and X.shape[1:] == (getattr(scheme, "n_features_in_", None),)
    # validate_data takes longer than a small prediction. Rows without a width are left to the members.
    if (reset or count_columns(X) is not None) and (not is_known or hasattr(scheme, "feature_names_in_")):
        validate_data(scheme, X, reset=reset, skip_check_array=True)
    return X


def hold_rows(X: Data) -> Data:
    """`X` itself if rows can be selected from it. Sparse data becomes CSR, and other array-likes become arrays."""
    if sparse.issparse(X):
        # Some members would sort the columns in place, and on two threads that scrambles the caller's values.
        X = as_canonical(X)
    elif not (isinstance(X, np.ndarray | list | tuple) or hasattr(X, "iloc")) and _as_frame(X) is None:
        X = np.asarray(X)
    if getattr(X, "shape", None) == ():
        raise TypeError(f"X must be an array, a frame, a sparse matrix or a list of rows; got {X.item()!r:.80}")
    if isinstance(X, np.ndarray) and X.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: X must hold real numbers; got {X.dtype}")
    if not count_rows(X):
        raise ValueError("X must have at least one row; got 0 samples")
    return X


def count_rows(X: Data) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(X)


def count_columns(X: Data) -> int | None:
    """The width of a table, or None for texts and other rows that have none."""
    if hasattr(X, "shape"):
        return X.shape[1] if len(X.shape) > 1 else None
    return len(X[0]) if isinstance(X[0], list | tuple | np.ndarray) else None


def count_values(X: Data) -> int:
    """Roughly how much data there is. A text counts as a hundred values."""
    return X.nnz if sparse.issparse(X) else count_rows(X) * (count_columns(X) or 100)


def select_rows(X: Data, rows: Array | None) -> Data:
    """`take_rows`, where None is all of them."""
    return X if rows is None else take_rows(X, rows)


def select_columns(X: Data, columns: Array | None) -> Data:
    """The columns at these positions. None is all of them."""
    if columns is None:
        return X
    if isinstance(X, np.ndarray):
        return X.take(columns, axis=1)
    if sparse.issparse(X):
        return X[:, columns]
    positions = columns.tolist()
    if isinstance(X, list | tuple):
        return [[row[column] for column in positions] for row in X]
    frame = _as_frame(X)
    if len(set(positions)) == len(positions):
        return frame[:, positions].to_native()
    # A frame cannot hold one name twice.
    renamed = [nw.nth(column).alias(f"{frame.columns[column]} ({at})") for at, column in enumerate(positions)]
    return frame.select(renamed).to_native()


def _as_frame(X: Data) -> Any:
    held = nw.from_native(X, eager_only=True, allow_series=True, pass_through=True)
    return held if isinstance(held, nw.DataFrame | nw.Series) else None

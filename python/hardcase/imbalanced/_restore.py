"""Encoded rows, new ones among them, back in the container that the user holds."""

import warnings
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from hardcase._data import Array, Data, Matrix
from hardcase.imbalanced._base import take_renumbered


def restore(X: Data, made: Matrix, n_categories: Array, sources: Array) -> Data:
    """`made` in the container of `X`. `sources` gives each row's first parent, or itself for a row of `X`.

    Numeric columns become floats. Categorical ones are gathered from the cells of `X`, which keeps their type.
    """
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        if sparse.issparse(made):
            return _sparse_frame(nw.get_native_namespace(frame), made, X.columns)
        return _frame(frame, made, n_categories, sources)
    if isinstance(X, np.ndarray) and X.dtype.kind in "iu" and X.itemsize == 8:
        _warn_of_rounding(X[:, n_categories == 0], "X")
    if n_categories.any():
        cells = np.asarray(X, object if isinstance(X, list | tuple) else None)
        if cells.dtype.kind in "fiub":
            encoded, made = made, made.astype(np.result_type(cells.dtype, made.dtype))
        else:
            encoded, made = made, made.astype(object)
        for column in np.flatnonzero(n_categories):
            donors = _donors(encoded[:, column], sources, len(cells))
            # A masked cell holds any value under its mask.
            is_known = ~np.isnan(encoded[:, column]) if np.ma.isMaskedArray(X) else slice(None)
            made[is_known, column] = cells[donors[is_known], column]
    return made.tolist() if isinstance(X, list | tuple) else made


def _warn_of_rounding(integers: Array, name: str) -> None:
    if integers.size and max(int(integers.max()), -int(integers.min())) > 2**53:
        warnings.warn(
            f"{name} has integers beyond 2**53, which are rounded to floats in the original rows too. Subtract an "
            "offset from a measurement, or list an identifier in categorical_features.",
            stacklevel=2,
        )


def _donors(codes: Array, sources: Array, n_rows: int) -> Array:
    """For each row, one of the first `n_rows` with the same code: its source if that has it."""
    donors = sources.copy()
    changed = np.flatnonzero((codes != codes[sources]) & ~np.isnan(codes))
    if changed.size:
        distinct, first = np.unique(codes[:n_rows], return_index=True)
        donors[changed] = first[distinct.searchsorted(codes[changed])]
    return donors


def _frame(frame: nw.DataFrame[Any], made: Array, n_categories: Array, sources: Array) -> Data:
    library, is_pandas = nw.get_native_namespace(frame), frame.implementation.is_pandas()
    if is_pandas and not n_categories.any() and set(frame.to_native().dtypes) == {made.dtype}:
        return library.DataFrame(made, columns=frame.to_native().columns, copy=False)
    columns = {}
    for column, values, count in zip(frame.iter_columns(), np.ascontiguousarray(made.T), n_categories, strict=True):
        if count:
            columns[column.name] = take_renumbered(column.to_native(), _donors(values, sources, len(frame)))
            continue
        if column.dtype in (nw.Int64, nw.UInt64):
            _warn_of_rounding(column.drop_nulls().to_numpy(), f"Column {column.name!r}")
        columns[column.name] = numbers = values.astype(np.float32 if column.dtype == nw.Float32 else float, copy=False)
        # pandas has only NaN for a missing float, while the others tell it from null.
        if not is_pandas and column.null_count():
            columns[column.name] = nw.new_series(column.name, numbers, backend=library).fill_nan(None).to_native()
    return library.DataFrame(columns, copy=False) if is_pandas else nw.from_dict(columns, backend=library).to_native()


def _sparse_frame(pandas: Any, made: Matrix, names: Any) -> Data:
    # DataFrame.sparse.from_spmatrix would fill the gaps of a float matrix with NaN.
    by_column = made.tocsc()
    columns = (pandas.arrays.SparseArray.from_spmatrix(by_column[:, [at]]) for at in range(made.shape[1]))
    return pandas.DataFrame(dict(zip(names, columns, strict=True)))

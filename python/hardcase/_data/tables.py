"""Tables with categories and missing values, as the float matrix that the core reads.

A category's code is its position among the column's sorted categories. Missing values, blank strings and unseen
categories are NaN. `Schema::encode` in the Rust crate does the same to one row.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Number
from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils.validation import validate_data

from hardcase._data.distinct import factorize_array, factorize_list
from hardcase._data.features import as_matrix, is_number_dtype, pandas_dtypes, read_features
from hardcase._data.labels import is_missing
from hardcase._data.types import Array, Data, Matrix

#: A narwhals series, a 1-d array, or a pandas series of categories, text or objects.
_Column: TypeAlias = Any
_TEXT = (nw.String, nw.Categorical, nw.Enum)
_PANDAS_TEXT = ("category", "str", "string")


@dataclass(frozen=True)
class Schema:
    """The columns of a fit."""

    n_columns: int
    names: list[str] | None = None
    #: The sorted categories of each categorical column, by position: all str, all bool, all int or all float.
    categories: dict[int, list[Any]] = field(default_factory=dict)

    @property
    def n_categories(self) -> Array:
        """For each column, the uint32 number of its categories, which is 0 if it is numeric."""
        counts = np.zeros(self.n_columns, np.uint32)
        counts[list(self.categories)] = [len(table) for table in self.categories.values()]
        return counts

    @cached_property
    def _codes(self) -> dict[int, dict[Any, int]]:
        return {j: {value: code for code, value in enumerate(table)} for j, table in self.categories.items()}

    def describe(self, column: int) -> str:
        return f"column {self.names[column] if self.names else column!r} of X"


def fit_table(estimator: Any, X: Data, categorical_features: Any = "from_dtype", *, by_column: bool = False) -> Matrix:
    """Encode the rows of a fit, and record `schema_`, `n_features_in_` and `feature_names_in_` on `estimator`.

    `categorical_features` is None, a mask, positions, names, or "from_dtype": the columns of categorical type and
    those that hold text. Booleans are the numbers 0 and 1 unless they are listed. Infinity is left for the core.
    With `by_column`, the matrix may be in Fortran order, which a frame is copied to faster.
    """
    from_dtype = isinstance(categorical_features, str) and categorical_features == "from_dtype"
    table = _hold(X)
    is_frame = by_column and hasattr(table, "columns")
    if not is_frame and _is_numeric(table) and (from_dtype or categorical_features is None):
        matrix = read_features(estimator, X, reset=True)
        estimator.schema_ = Schema(matrix.shape[1], _names(estimator))
        return matrix
    columns = _split(estimator, X, table, reset=True)
    bare = Schema(estimator.n_features_in_, _names(estimator))
    if from_dtype:
        chosen = [j for j, column in enumerate(columns) if _holds_categories(column)]
    else:
        chosen = _positions(categorical_features, bare)
    if sparse.issparse(table):
        _refuse_sparse(chosen)
    factors = {j: _factorize(columns[j], bare.describe(j)) for j in chosen}
    categories = {j: sort_categories(distinct, bare.describe(j)) for j, (distinct, _) in factors.items()}
    estimator.schema_ = Schema(bare.n_columns, bare.names, categories)
    return _encode(estimator.schema_, columns, factors, by_column) if columns else as_matrix(X)


def read_table(estimator: Any, X: Data, unused: Collection[int] = ()) -> Matrix:
    """Encode rows as `fit_table` encoded those of the fit. The `unused` columns may hold anything."""
    schema = estimator.schema_
    table = _hold(X)
    if not schema.categories and _is_numeric(table):
        return read_features(estimator, X, reset=False)
    if sparse.issparse(table):
        _refuse_sparse(list(schema.categories))
    columns = _split(estimator, X, table, reset=False)
    for column in unused:
        columns[column] = np.full(table.shape[0], np.nan, np.float32)
    return _encode(schema, columns, {j: _factorize(columns[j], schema.describe(j)) for j in schema.categories})


def _hold(X: Data) -> Any:
    """An array, a sparse matrix, a pandas frame of the usual types, or a narwhals frame."""
    if type(X) is np.ndarray or sparse.issparse(X):
        return X
    # narwhals takes longer over each column than a tree does over a thousand rows.
    dtypes = pandas_dtypes(X)
    if dtypes and all(is_number_dtype(dtype) or dtype.name in (*_PANDAS_TEXT, "object") for dtype in dtypes):
        return X
    if np.ma.isMaskedArray(X):
        return X if X.dtype.kind in "fiub" else np.where(np.ma.getmaskarray(X), np.array(None), X.data)
    if hasattr(getattr(X, "sparse", None), "to_coo") and X.ndim == 2:  # A pandas frame of sparse columns.
        return as_matrix(X)
    if isinstance(frame := nw.from_native(X, eager_only=True, pass_through=True), nw.DataFrame):
        return frame
    array = np.asarray(X)
    # NumPy would turn the numbers in a list that also holds text into text.
    return np.asarray(X, object) if array.dtype.kind in "US" else array


def _is_numeric(table: Any) -> bool:
    """Whether `as_matrix` can take it whole, if only to say that its shape is wrong."""
    if isinstance(table, nw.DataFrame):
        return 0 in table.shape or all(_is_number(dtype) for dtype in table.schema.values())
    if dtypes := pandas_dtypes(table):
        return 0 in table.shape or all(map(is_number_dtype, dtypes))
    return table.dtype.kind in "fiubc" or table.ndim != 2 or 0 in table.shape


def _is_number(dtype: Any) -> bool:
    return dtype.is_integer() or dtype.is_float() or dtype == nw.Boolean


def _split(estimator: Any, X: Data, table: Any, *, reset: bool) -> list[_Column]:
    """Record or check the width and names, and return the columns, or none of sparse data."""
    if len(table.shape) != 2 or 0 in table.shape or sparse.issparse(table):
        read_features(estimator, np.empty(table.shape) if isinstance(table, np.ndarray) else X, reset=reset)
        return []
    if hasattr(table, "columns"):
        if reset or list(table.columns) != estimator.schema_.names:
            validate_data(estimator, X, reset=reset, skip_check_array=True)
        if isinstance(table, nw.DataFrame):
            return list(table.iter_columns())
        return [column.to_numpy() if is_number_dtype(column.dtype) else column for _, column in table.items()]
    if reset or table.shape[1] != estimator.n_features_in_ or estimator.schema_.names:
        validate_data(estimator, table, reset=reset, skip_check_array=True)
    return list((as_matrix(table) if np.ma.isMaskedArray(table) else table).T)


def _names(estimator: Any) -> list[str] | None:
    return estimator.feature_names_in_.tolist() if hasattr(estimator, "feature_names_in_") else None


def _refuse_sparse(categorical: list[int]) -> None:
    if categorical:
        raise ValueError(f"X must be dense to have categorical_features; got sparse data and columns {categorical}")


def _positions(features: Any, schema: Schema) -> list[int]:
    listed = np.asarray([] if features is None else features)
    if listed.ndim == 1:
        if listed.dtype == bool and len(listed) == schema.n_columns:
            return np.flatnonzero(listed).tolist()
        if not listed.size or (listed.dtype.kind in "iu" and listed.min() >= 0 and listed.max() < schema.n_columns):
            return sorted(set(listed.tolist()))
        if listed.dtype.kind in "OU" and schema.names and all(name in schema.names for name in listed):
            return sorted({schema.names.index(name) for name in listed})
    raise ValueError(
        f'categorical_features must be "from_dtype", None, a mask of {schema.n_columns} columns, positions below '
        f"{schema.n_columns}, or names of a frame's columns; got {features!r}"
    )


def _holds_categories(column: _Column) -> bool:
    # narwhals guesses the type of pandas' objects from the first few, which may all be null.
    native = nw.to_native(column, pass_through=True)
    is_object = hasattr(native, "iloc") and native.dtype == object
    if isinstance(column, nw.Series) and column.dtype != nw.Object and not is_object:
        return column.dtype in _TEXT
    if hasattr(native, "iloc") and native.dtype.name in _PANDAS_TEXT:
        return True
    cells = np.asarray(column)
    return cells.dtype.kind in "OUST" and any(isinstance(cell, str | bytes) and cell.strip() for cell in cells)


def _factorize(column: _Column, where: str) -> tuple[list[Any], Array]:
    """The distinct values as `_plain` gives them, and each row's position among them."""
    if isinstance(column, np.ndarray) and column.dtype.kind in "fiub":
        distinct, rows = factorize_array(column)
        return [_plain(value) for value in distinct.tolist()], rows
    try:
        values, rows = factorize_list(column.tolist()) if isinstance(column, np.ndarray) else _factorize_series(column)
    except TypeError as error:
        raise TypeError(f"{where} is invalid: each argument must be a string or a number; got {error}") from error
    return [_plain(value) for value in values], rows


def _factorize_series(column: _Column) -> tuple[list[Any], Array]:
    if hasattr(native := nw.to_native(column, pass_through=True), "iloc"):
        rows, values = native.array.factorize()
        return [*values.tolist(), None], rows  # A null is -1, the last.
    if column.implementation.is_pyarrow() and column.dtype in _TEXT:
        cells = column.to_native()
        # A dictionary may list values that no row has.
        coded = cells.cast(getattr(cells.type, "value_type", cells.type)).combine_chunks().dictionary_encode()
        return [*coded.dictionary.to_pylist(), None], coded.indices.fill_null(-1).to_numpy()
    if len(column) < 1000 or column.dtype not in _TEXT:
        return factorize_list(column.to_list())
    texts = column.cast(nw.String).fill_null("")
    values = texts.unique().to_list()
    return values, texts.replace_strict(values, list(range(len(values))), return_dtype=nw.Int64).to_numpy()


def _plain(value: Any) -> Any:
    """None if missing; otherwise a bool, an int, a float, or the value's text, as for a date or an interval."""
    if is_missing(value):
        return None
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, Number) and not isinstance(value, np.timedelta64):
        number: Any = value
        return int(number) if math.isfinite(number) and number == int(number) else float(number)
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def sort_categories(distinct: list[Any], where: str) -> list[Any]:
    present = set(distinct) - {None}
    kinds = set(map(type, present))
    if str in kinds and len(kinds) > 1:
        text, number = (min(v for v in present if isinstance(v, str) == is_text) for is_text in (True, False))
        raise TypeError(f"{where} must hold text or numbers, not both; got {text!r} and {number!r}")
    if math.inf in present or -math.inf in present:
        raise ValueError(f"{where} must hold finite categories; got inf")
    return sorted(present if len(kinds) < 2 else set(map(float if float in kinds else int, present)))


def _encode(
    schema: Schema, columns: list[_Column], factors: dict[int, tuple[list[Any], Array]], by_column: bool = False
) -> Matrix:
    numbers = {j: _numbers(column, schema.describe(j)) for j, column in enumerate(columns) if j not in factors}
    is_narrow = all(np.can_cast(each.dtype, np.float32) for each in numbers.values())
    is_narrow &= all(len(table) <= 2**24 for table in schema.categories.values())
    shape = len(columns[0]), len(columns)
    matrix = np.empty(shape, np.float32 if is_narrow else np.float64, order="F" if by_column else "C")
    for j, values in numbers.items():
        matrix[:, j] = values
    for j, (distinct, rows) in factors.items():
        _check_type(distinct, schema.categories[j], schema.describe(j))
        codes = schema._codes[j]
        matrix[:, j] = np.array([codes.get(value, np.nan) for value in distinct], matrix.dtype).take(rows)
    return matrix


def _check_type(distinct: list[Any], categories: list[Any], where: str) -> None:
    """Postcodes that were text in the fit and are numbers now would otherwise all count as unseen."""
    is_text = bool(categories) and isinstance(categories[0], str)
    for value in distinct:
        if categories and value is not None and isinstance(value, str) != is_text:
            raise TypeError(f"{where} must hold {'text' if is_text else 'numbers'}, as in fit; got {value!r}")


def _numbers(column: _Column, where: str) -> Array:
    if isinstance(column, nw.Series):
        # Arrow makes floats of integers with nulls by itself, and would refuse to round them in a cast.
        needs_cast = column.dtype == nw.Boolean if column.implementation.is_pyarrow() else _is_number(column.dtype)
        column = (column.cast(nw.Float64) if needs_cast and column.null_count() else column).to_numpy()
    elif hasattr(column, "iloc"):
        column = column.to_numpy()
    if column.dtype.kind in "fiub":
        return column
    return as_matrix(column[:, None], where)[:, 0]

"""Rows that many members read, converted once for those that would each convert them alike."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from hardcase._data import Array, Data, Matrix, as_matrix
from hardcase._data.features import is_number_dtype, pandas_dtypes
from hardcase._data.tables import Schema, read_table
from hardcase._schemes.known import prefers_column_order, reads_numbers
from hardcase._schemes.linear import linear_stand_in
from hardcase._schemes.rows import select_columns, select_rows
from hardcase.tree import DecisionTreeClassifier


class SharedRows:
    """`X`, as `hold_rows` gave it.

    An estimator that is known to read only numbers gets a frame's array, and is told the names of the columns after
    its fit. Every other gets `X` as it came. Either way it ends up as if it had been given `X`.
    """

    def __init__(self, X: Data) -> None:
        self.X = X
        self._encoded: tuple[Schema, Matrix] | None = None

    @cached_property
    def _matrix(self) -> Matrix | None:
        """The numbers in `X`, or None if it holds anything else."""
        matrix = _read_numbers(self.X)
        is_numeric = matrix is not None and matrix.ndim == 2 and matrix.shape[1] and matrix.dtype.kind in "fiub"
        # scikit-learn refuses names of which only some are text.
        return matrix if is_numeric and len({type(name) is str for name in self._columns}) < 2 else None

    @cached_property
    def _row_major(self) -> Matrix | None:
        return self._matrix if self._matrix is None or self._matrix is self.X else np.ascontiguousarray(self._matrix)

    @cached_property
    def _columns(self) -> list[Any]:
        if not hasattr(self.X, "columns"):
            return []
        is_pandas = nw.dependencies.is_pandas_dataframe(self.X)
        return self.X.columns.tolist() if is_pandas else list(nw.from_native(self.X, pass_through=True).columns)

    def _names(self, columns: Array | None) -> list[str] | None:
        if not self._columns or type(self._columns[0]) is not str:
            return None
        return self._columns if columns is None else [self._columns[column] for column in columns.tolist()]

    def _converts_for(self, estimator: Any, columns: Array | None) -> bool:
        # `select_columns` renames the columns of a frame if one repeats.
        is_renamed = columns is not None and bool(self._columns) and len(set(columns.tolist())) < len(columns)
        return not is_renamed and reads_numbers(estimator) and self._matrix is not None

    def take(self, rows: Array) -> "SharedRows":
        return SharedRows(select_rows(self.X, rows))

    def for_fit(self, estimator: Any, columns: Array | None = None) -> Data:
        """What to select the rows and `columns` of a fit from. Call `name_columns` after the fit."""
        return self._row_major if self._converts_for(estimator, columns) else self.X

    def name_columns(self, fitted: Any, columns: Array | None = None) -> None:
        """Record on an estimator that was fitted on the array what it would have learnt from the frame."""
        if (names := self._names(columns)) and self._converts_for(fitted, columns):
            fitted.feature_names_in_ = np.array(names, object)
            if hasattr(fitted, "schema_"):
                fitted.schema_ = replace(fitted.schema_, names=list(names))

    def matrix_for(self, fitted: Any, columns: Array | None = None) -> Matrix | None:
        """All the numbers, if their `columns` are what `fitted` expects. Otherwise it should get `X`, to complain."""
        matrix = self._matrix if self._converts_for(fitted, columns) else None
        if matrix is None or _has_categories(fitted):
            return None
        names, width = getattr(fitted, "feature_names_in_", None), matrix.shape[1] if columns is None else len(columns)
        is_expected = (None if names is None else names.tolist()) == self._names(columns)
        return matrix if is_expected and getattr(fitted, "n_features_in_", None) == width else None

    def pose(self, fitted: Any, columns: Array | None = None, rows: Array | None = None) -> tuple[Any, Data]:
        """An estimator that answers as `fitted` does, and some rows and columns as that estimator reads them."""
        if (matrix := self.matrix_for(fitted, columns)) is not None:
            matrix = select_columns(select_rows(matrix, rows), columns)
            is_turned = prefers_column_order(fitted) and not sparse.issparse(matrix)
            return stand_in(fitted), np.asfortranarray(matrix) if is_turned else matrix
        if type(fitted) is DecisionTreeClassifier and columns is None and rows is None:
            return _without_columns(fitted), self._encode_for(fitted)
        return fitted, select_columns(select_rows(self.X, rows), columns)

    def _encode_for(self, tree: Any) -> Matrix:
        """Our trees take far longer to encode a table than to descend, and most of them saw the same categories."""
        schema, matrix = self._encoded = self._encoded or (tree.schema_, read_table(tree, self.X))
        return matrix if schema == tree.schema_ else read_table(tree, self.X)


def stand_in(fitted: Any) -> Any:
    """What answers as `fitted` does, for the numbers that `SharedRows` gives it."""
    return linear_stand_in(fitted) or (_without_columns(fitted) if hasattr(fitted, "feature_names_in_") else fitted)


def _without_columns(fitted: Any) -> Any:
    """The same model, knowing neither the names nor the categories of its columns."""
    bare = object.__new__(type(fitted))
    vars(bare).update(vars(fitted))
    vars(bare).pop("feature_names_in_", None)
    if hasattr(fitted, "schema_"):
        bare.schema_ = Schema(fitted.schema_.n_columns)
    return bare


def _has_categories(fitted: Any) -> bool:
    return hasattr(fitted, "schema_") and bool(fitted.schema_.categories)


def _read_numbers(X: Data) -> Matrix | None:
    """In the type that scikit-learn's linear models would read them in."""
    if type(X) is np.ndarray or sparse.issparse(X):
        return X
    if isinstance(X, np.memmap) or (isinstance(X, list | tuple) and isinstance(X[0], list | tuple | np.ndarray)):
        with suppress(ValueError):  # The rows differ in length.
            return np.asarray(X)
    if nw.dependencies.is_pandas_dataframe(X):
        # narwhals is slow over many columns, so it is asked only about the nullable and Arrow types.
        if not (dtypes := pandas_dtypes(X)) or any(dtype.kind not in "fiub" for dtype in dtypes):
            return None
        if all(map(is_number_dtype, dtypes)):
            return X.to_numpy(np.result_type(*dtypes))
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    kinds = frame.schema.dtypes() if isinstance(frame, nw.DataFrame) else []
    is_numeric = bool(kinds) and all(kind.is_integer() or kind.is_float() or kind == nw.Boolean for kind in kinds)
    return as_matrix(X).astype(float, copy=False) if is_numeric else None

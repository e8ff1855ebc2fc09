"""Views, which are groups of the columns of one `X`."""

from numbers import Integral
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from hardcase._data import Array, Data, Matrix, as_matrix
from hardcase._schemes import count_columns, read_rows, select_columns


class View(NamedTuple):
    #: The positions of its columns.
    columns: Array
    #: Whether it is one column of texts, which a vectoriser wants as a flat sequence.
    is_text: bool = False

    def select(self, X: Data) -> Data:
        """Its columns, in the kind of container that they came in."""
        first, last = self.columns[[0, -1]].tolist()
        if self.is_text:
            return ["" if not isinstance(text, str) else text for text in _cells(X, first)]
        if sparse.issparse(X) and np.array_equal(self.columns, np.arange(first, last + 1)):
            return X[:, first : last + 1]
        return select_columns(X, self.columns)


class HasViews:
    """An estimator with a `views` parameter, which it resolves to `views_` in `fit`."""

    views: Any

    def _reads_categories(self, view: int) -> bool:
        """Whether a view's estimator wants even a lone column of strings as a table."""
        return False

    def _split(self, X: Data, *, reset: bool) -> list[Data]:
        X = read_rows(self, X, reset=reset)
        if (width := count_columns(X)) is None or len(getattr(X, "shape", "xy")) != 2:
            raise ValueError(
                "X must be a 2D table, since views are groups of its columns. Reshape your data, or put texts in the "
                "columns of a frame."
            )
        if reset:
            names = list(getattr(self, "feature_names_in_", []))
            views = enumerate(_resolve(self.views, X, width, names))
            self._views = [View(view.columns, view.is_text and not self._reads_categories(at)) for at, view in views]
            self.views_ = [view.columns for view in self._views]
        return [view.select(X) for view in self._views]


def as_matrices(parts: list[Data]) -> list[Matrix]:
    return [as_matrix(part, f"views[{number}]") for number, part in enumerate(parts)]


def _resolve(views: Any, X: Data, width: int, names: list[str]) -> list[View]:
    if views is None:
        if width < 2:
            raise ValueError(
                f"X must have a column for each of two views; got {width} feature(s) (shape={np.shape(X)}) while a "
                "minimum of 2 is required."
            )
        views = [slice(width // 2), slice(width // 2, None)]
    if not isinstance(views, list | tuple) or len(views) < 2:
        raise ValueError(f"views must be None or a list of two or more groups of columns; got {views!r}")
    resolved = []
    for number, given in enumerate(views):
        group = given(X) if callable(given) else given
        columns = _positions(group, width, names, f"views[{number}]")
        if not columns.size:
            raise ValueError(f"views[{number}] must select some of the {width} columns of X; got none from {given!r}")
        is_single = isinstance(group, Integral) or (isinstance(group, str) and group in names)
        is_text = is_single and not sparse.issparse(X) and _holds_texts(X, int(columns[0]))
        resolved.append(View(columns, is_text))
    return resolved


def _positions(group: Any, width: int, names: list[str], name: str) -> Array:
    if isinstance(group, slice) and all(isinstance(end, Integral | None) for end in (group.start, group.stop)):
        return np.arange(width)[group]
    listed = np.atleast_1d(np.asarray(group))
    if listed.ndim == 1:
        if not listed.size or (listed.dtype == bool and len(listed) == width):
            return np.flatnonzero(listed)
        if listed.dtype.kind in "iu":
            if (outside := listed[(listed < -width) | (listed >= width)]).size:
                raise ValueError(f"{name} must hold positions among the {width} columns of X; got {outside[0]}")
            return listed.astype(np.intp) % width
        if all(isinstance(item, str) for item in listed):
            return _named(listed.tolist(), isinstance(group, str), names, name)
    raise TypeError(
        f"{name} must be a slice of positions, positions, a mask of {width} columns, names, a name prefix or a "
        f"function of X that returns one of those; got {group!r}"
    )


def _named(wanted: list[str], may_be_prefix: bool, names: list[str], name: str) -> Array:
    position = {column: at for at, column in enumerate(names)}
    unknown = [column for column in wanted if column not in position]
    if not unknown:
        return np.array([position[column] for column in wanted])
    if may_be_prefix and (matches := [at for at, column in enumerate(names) if column.startswith(wanted[0])]):
        return np.array(matches)
    hint = "" if names else ", and X has no column names"
    raise ValueError(f"{name} must name columns of X; got {unknown[0]!r}, which is unknown{hint}")


def _holds_texts(X: Data, column: int) -> bool:
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame) and frame[:, column].dtype in (nw.Categorical, nw.Enum):
        return False
    return any(isinstance(cell, str) for cell in _cells(X, column))


def _cells(X: Data, column: int) -> list[Any]:
    if isinstance(X, np.ndarray):
        return X[:, column].tolist()
    if isinstance(X, list | tuple):
        return [row[column] for row in X]
    return nw.from_native(X, eager_only=True)[:, column].to_list()

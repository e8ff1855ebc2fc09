"""What a classifier predicts across a plane."""

from collections import Counter
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from matplotlib.axes import Axes
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.utils import gen_batches
from sklearn.utils.validation import check_is_fitted

from hardcase._data import Array, Data, as_matrix, check_integer
from hardcase._data.labels import is_missing
from hardcase.plot._canvas import (
    GREY,
    add_legend,
    codes_among,
    dot,
    lead,
    name_axes,
    open_axes,
    palette,
    scatter,
    scatter_labeled,
)


def decision_regions(
    estimator: Any,
    X: Data,
    y: Data = None,
    *,
    columns: Sequence[int | str] | None = None,
    resolution: int = 250,
    ax: Axes | None = None,
) -> Axes:
    """The class that a classifier gives each point of a plane, under the labelled and unlabelled rows.

    If the classifier has probabilities, a region is paler where they are closer.

    Parameters
    ----------
    estimator : classifier
        Any fitted one.
    X : array-like of shape (n_samples, n_features)
        The rows to show, as `estimator` takes them. Those that lack a value on either axis are left out.
    y : array-like of shape (n_samples,), optional
        Their labels. Rows without one are small grey dots. Missing values mark them, and so does the estimator's
        ``unlabeled_``; if it has none, so does -1, unless that is one of its classes.
    columns : pair of int or str, optional
        The two numeric columns to draw, if there are more; an integer is always a position. The picture is then a
        slice, with each other column held at its median, or its commonest category, so a row may lie in another
        class's region and yet be predicted right.
    resolution : int, default=250
        The points predicted along each axis.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    check_is_fitted(estimator)
    if not is_classifier(estimator):
        raise TypeError(f"estimator must be a classifier; got {estimator!r}")
    resolution, plane = check_integer("resolution", resolution, low=2, high=4000), _Plane(X, columns)
    points = plane.points
    names, codes = codes_among(estimator, y, len(points))
    if not (is_shown := np.isfinite(points).all(axis=1)).any():
        raise ValueError(f"X must have a row with a value in both of the columns {plane.names}; got none")
    points, codes, colors = points[is_shown], codes[is_shown], palette(len(names))

    low, high = points.min(axis=0), points.max(axis=0)
    margin = 0.08 * np.where(high > low, high - low, np.maximum(abs(high), 1))
    low, high = low - margin, high + margin
    centers = low + (np.arange(resolution)[:, None] + 0.5) * (high - low) / resolution
    grid = np.stack(np.meshgrid(*centers.T), axis=-1).reshape(-1, 2)
    batches = gen_batches(len(grid), max(1, 2**22 // (plane.width + len(names))))
    pixels = np.vstack([_paint(estimator, plane.rows_at(grid[batch]), colors) for batch in batches])

    ax = open_axes(ax)
    extent = low[0], high[0], low[1], high[1]
    ax.imshow(pixels.reshape(resolution, -1, 4), extent=extent, origin="lower", aspect="auto", interpolation="bilinear")
    scatter(ax, points[codes < 0], [GREY], largest=8)
    scatter_labeled(ax, points[codes >= 0], colors[codes[codes >= 0]])
    name_axes(ax, plane.names)
    entries = [(name, dot(color)) for name, color in zip(names, colors, strict=True)]
    add_legend(ax, entries + [("unlabelled", dot(GREY, markersize=3))] * bool(y is not None and (codes < 0).any()))
    return ax


def _paint(estimator: Any, rows: Data, colors: Array) -> Array:
    """RGBA. The colour follows `predict`, which under costs is not the likeliest class."""
    classes = np.asarray(estimator.classes_)
    order = classes.argsort()
    codes = order[classes.searchsorted(estimator.predict(rows), sorter=order)]
    sureness = lead(estimator.predict_proba(rows)) if hasattr(estimator, "predict_proba") else np.full(len(codes), 0.6)
    return np.column_stack([colors[codes], 0.12 + 0.23 * sureness])


class _Plane:
    """Two columns of a table, and the way from their values back to whole rows."""

    def __init__(self, X: Data, columns: Sequence[int | str] | None) -> None:
        if sparse.issparse(X):
            raise TypeError("X must be dense to be drawn; got sparse data. Reduce it first, as with TruncatedSVD.")
        table = nw.from_native(X, eager_only=True, pass_through=True)
        if isinstance(table, nw.DataFrame):
            names, cells = table.columns, [column.to_numpy() for column in table.iter_columns()]
        else:
            table = np.asarray(X, None if hasattr(X, "dtype") else object)
            if table.ndim != 2:
                raise ValueError(f"X must be a table of rows and columns; got shape {table.shape}")
            names, cells = [f"x{j}" for j in range(table.shape[1])], list(table.T)
        self._table, self._drawn, self.width = table, _find_pair(columns, names), len(names)
        self.names = [names[j] for j in self._drawn]
        try:
            self.points = np.hstack([as_matrix(cells[j][:, None]) for j in self._drawn], dtype=np.float64)
        except ValueError as error:
            raise ValueError(f"columns must hold numbers to be axes, not text or dates; got {self.names}") from error
        self._typical = [0 if j in self._drawn else _typical_row(column) for j, column in enumerate(cells)]

    def rows_at(self, points: Array) -> Data:
        table = self._table
        if isinstance(table, np.ndarray):
            row = table[self._typical, np.arange(self.width)]
            rows = np.tile(row.astype(np.float64 if row.dtype.kind in "fiub" else object), (len(points), 1))
            rows[:, self._drawn] = points
            return rows
        # Cells are taken from the frame itself, so that each column keeps its type.
        cells = [table[[row], [j]] for j, row in enumerate(self._typical)]
        row = nw.concat([nw.maybe_reset_index(cell) for cell in cells], how="horizontal")
        frame = nw.maybe_reset_index(row[np.zeros(len(points), np.intp)])
        drawn = zip(self.names, points.T, strict=True)
        return frame.with_columns(nw.new_series(*column, backend=frame.implementation) for column in drawn).to_native()


def _find_pair(columns: Any, names: list[str]) -> list[int]:
    if columns is None and len(names) == 2:
        return [0, 1]
    given = list(columns) if np.ndim(columns) == 1 else []
    found = [names.index(each) if isinstance(each, str) and each in names else each for each in given]
    is_valid = all(isinstance(each, Integral) and each in range(len(names)) for each in found)
    if not (is_valid and len(found) == len(set(found)) == 2):
        raise ValueError(f"columns must be two of the {len(names)} columns of X, as text or positions; got {columns!r}")
    return found


def _typical_row(column: Array) -> int:
    """A row that holds the median of a column of numbers, or else its commonest value."""
    if column.dtype.kind in "fiub":
        return int(column.argsort()[max(int((column == column).sum()) - 1, 0) // 2])
    present = {row: cell for row, cell in enumerate(column.tolist()) if not is_missing(cell)}
    if not present:
        return 0
    if all(isinstance(cell, int | float) for cell in present.values()):
        return list(present)[_typical_row(np.array(list(present.values()), np.float64))]
    commonest = Counter(present.values()).most_common(1)[0][0]
    return next(row for row, cell in present.items() if cell == commonest)

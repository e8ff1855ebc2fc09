"""Three geometries for each block of columns, since no one scaling suits all data."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from hardcase._data import Array, Matrix
from hardcase._schemes.kernels import row_blocks
from hardcase.auto._columns import MAX_LEVELS, Columns, Encoded

#: The views: as the columns came, with each brought to one scale, and with outliers tamed as well.
RAW, SCALED, ROBUST = range(3)
_N_AXES = 50
_N_KNOTS = 128


class Axes(NamedTuple):
    """Principal components, largest first."""

    basis: Array
    offset: Array
    variances: Array

    def project(self, points: Matrix) -> Array:
        return points @ self.basis - self.offset


def find_axes(points: Matrix, seed: int) -> Axes:
    """Exact for narrow points. Wide ones are first brought down to a randomised basis."""
    span = None
    if sparse.issparse(points) or points.shape[1] > min(1000, 2 * len(points)):
        span = randomized_svd(points, min(_N_AXES + 1, *points.shape), n_iter=5, random_state=seed % 2**32)[2].T
        points = points @ span
    mean = points.mean(axis=0, dtype=np.float64)
    centered = points - mean
    variances, vectors = np.linalg.eigh(centered.T @ centered / len(centered))
    count = np.clip(np.count_nonzero(variances > 1e-6 * variances[-1]), 1, _N_AXES)
    variances, vectors = variances[::-1][:count], vectors[:, ::-1][:, :count].copy()
    return Axes(vectors if span is None else span @ vectors, mean @ vectors, np.maximum(variances, 1e-30))


class Space(ABC):
    """How one block of columns becomes points."""

    name: ClassVar[str]
    view_names: ClassVar[tuple[str, str, str]]
    #: The view, if any, whose geometry is learnt from unlabelled rows and is more than a scaling.
    learnt_view: ClassVar[int | None] = None

    def __init__(self, columns: Columns) -> None:
        self.columns = columns
        self.axes: dict[int, Axes] = {}

    @abstractmethod
    def select(self, encoded: Encoded, rows: Array) -> Matrix:
        """The block's cells, which is what trees read."""

    @abstractmethod
    def view(self, cells: Matrix, view: int) -> Matrix:
        """Finite float32 points."""


class TableSpace(Space):
    """Measurements and categories. A missing number becomes the median, and levels and gaps get a column each."""

    name = "table"
    view_names = ("raw", "standardised", "ranks")

    def __init__(self, columns: Columns, encoded: Encoded, survey: Array) -> None:
        super().__init__(columns)
        cells = self.select(encoded, survey)
        self._numeric = np.flatnonzero(~columns.is_category)
        self._levels = {j: _commonest(cells[:, j]) for j in np.flatnonzero(columns.is_category).tolist()}
        is_missing = np.isnan(cells)
        self._gappy = np.flatnonzero(is_missing.mean(axis=0) > 0.01)

        ordered = np.sort(cells.T[self._numeric].astype(np.float64))
        n_present = len(cells) - is_missing.sum(axis=0)[self._numeric]
        self._medians = np.nan_to_num(ordered[np.arange(len(ordered)), n_present // 2])
        ordered = np.sort(np.where(np.isnan(ordered), self._medians[:, None], ordered))
        # In units of the largest value, no square overflows or vanishes.
        units = np.abs(ordered).max(axis=1, initial=np.finfo(float).tiny)
        small = ordered / units[:, None]
        self._means, spreads = small.mean(axis=1) * units, small.std(axis=1) * units
        # Standardised, a rare flag would outweigh every other column.
        is_flag = np.count_nonzero(ordered[:, 1:] != ordered[:, :-1], axis=1) == 1
        with np.errstate(over="ignore"):
            self._spreads = np.nan_to_num(np.where(is_flag, np.ptp(ordered, axis=1), np.where(spreads > 0, spreads, 1)))
        self._common_spread = np.sum(spreads / max(1, len(spreads))) or 1.0
        self._knots = [_rank_knots(column, flag) for column, flag in zip(ordered, is_flag, strict=True)]

    def select(self, encoded: Encoded, rows: Array) -> Array:
        return self.columns.table(encoded, rows)

    def view(self, cells: Array, view: int) -> Array:
        return np.vstack([self._view_block(cells[rows], view) for rows in row_blocks(*cells.shape)])

    def _view_block(self, cells: Array, view: int) -> Array:
        numbers = cells if len(self._numeric) == cells.shape[1] else cells[:, self._numeric]
        numbers = np.where(np.isnan(numbers), self._medians, numbers)
        if view == ROBUST:
            numbers = numbers.T.copy()
            for column, knots in zip(numbers, self._knots, strict=True):
                column[:] = np.interp(column, *knots).clip(-2, 2)  # The slope overflows between subnormal knots.
            numbers = numbers.T
        else:
            spread, farthest = (self._spreads, 5) if view == SCALED else (self._common_spread, 1e6)
            with np.errstate(over="ignore"):
                numbers -= self._means
                numbers /= spread
            np.clip(numbers, -farthest, farthest, out=numbers)
        flags = [cells[:, [j]] == levels for j, levels in self._levels.items()]
        return np.ascontiguousarray(np.hstack([numbers, *flags, np.isnan(cells[:, self._gappy])], dtype=np.float32))


def _commonest(codes: Array) -> Array:
    levels, counts = np.unique_counts(codes[~np.isnan(codes)])
    return levels[np.lexsort([levels, -counts])[:MAX_LEVELS]]


def _rank_knots(ordered: Array, is_flag: bool) -> tuple[Array, Array]:
    """Some values and their mid-ranks, scaled to unit variance where there are no ties."""
    if is_flag:
        return ordered[[0, -1]], np.array([-0.5, 0.5])
    values = np.unique(np.append(ordered[:: 1 + len(ordered) // _N_KNOTS], ordered[-1]))
    ranks = (ordered.searchsorted(values) + ordered.searchsorted(values, "right")) / (2 * len(ordered))
    return values, (ranks - 0.5) * 12**0.5


class WordSpace(Space):
    """Sparse counts, as rows of unit length: of the counts, of tf-idf, and of its principal components."""

    name = "words"
    view_names = ("counts", "tf-idf", "topics")
    learnt_view = ROBUST

    def __init__(self, columns: Columns, encoded: Encoded, survey: Array) -> None:
        super().__init__(columns)
        counts = self.select(encoded, survey)
        self._typical = float(np.median(np.abs(counts.data))) if counts.nnz else 1.0
        n_holders = np.bincount(counts.indices, minlength=counts.shape[1])
        self._rarities = np.log(len(survey) / np.maximum(n_holders, 1)) + 0.1

    def select(self, encoded: Encoded, rows: Array) -> Matrix:
        return self.columns.words(encoded, rows)

    def view(self, cells: Matrix, view: int) -> Matrix:
        with np.errstate(over="ignore"):
            values = np.clip(cells.data / self._typical, -1e100, 1e100)
        if view != RAW:
            values = np.sign(values) * np.log1p(np.abs(values)) * self._rarities[cells.indices]
        points = normalize(sparse.csr_array((values, cells.indices, cells.indptr), cells.shape), copy=False)
        return (normalize(self.axes[SCALED].project(points)) if view == ROBUST else points).astype(np.float32)


class Batch:
    """Some rows. Each form of them is worked out when it is first asked for, and kept for the other candidates."""

    def __init__(self, encoded: Encoded, rows: Array, *, is_fitted: bool) -> None:
        self.encoded, self.rows = encoded, rows
        #: Whether `rows` are positions in the data of the fit, and so may be nodes of a graph.
        self.is_fitted = is_fitted
        self._kept: dict[Any, Matrix] = {}

    def cells(self, space: Space) -> Matrix:
        if space not in self._kept:
            self._kept[space] = space.select(self.encoded, self.rows)
        return self._kept[space]

    def points(self, space: Space, view: int) -> Matrix:
        if (space, view) not in self._kept:
            self._kept[space, view] = space.view(self.cells(space), view)
        return self._kept[space, view]

    def components(self, space: Space, view: int) -> Array:
        if (space, view, Axes) not in self._kept:
            self._kept[space, view, Axes] = space.axes[view].project(self.points(space, view))
        return self._kept[space, view, Axes]

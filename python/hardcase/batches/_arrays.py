"""Arrays, frames and memory maps as batches."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from hardcase._data import Data, check_integer
from hardcase.batches._batch import BATCH_VALUES, Batches, Named, count_rows, slice_rows


def from_arrays(X: Data, y: Data = None, sample_weight: Data = None, *, batch_size: int | None = None) -> Batches:
    """Batches that are slices of the rows. A memory map is read a slice at a time, and never copied whole.

    Parameters
    ----------
    X : array-like, frame, memory map or sparse matrix of shape (n_samples, n_features)
        The rows.
    y : array-like of shape (n_samples,), optional
        Their classes, which only prediction can do without.
    sample_weight : array-like of shape (n_samples,), optional
        Their weights.
    batch_size : int, optional
        The rows in a batch; by default, as many as hold about four million stored values.

    Returns
    -------
    callable
        It returns a fresh iterator of ``(X, y)``, or of ``(X, y, weights)``.

    Examples
    --------
    >>> from hardcase.batches import from_arrays
    >>> list(from_arrays([[1], [2], [3]], ["a", "b", "a"], batch_size=2)())
    [([[1], [2]], ['a', 'b']), ([[3]], ['a'])]
    """
    X, y, sample_weight = map(_sliceable, (X, y, sample_weight))
    if (n_rows := count_rows(X)) is None:
        raise ValueError(f"X must be a 2D array, a frame or a sparse matrix; got {X!r}")
    for name, column in (("y", y), ("sample_weight", sample_weight)):
        if count_rows(column) not in (None, n_rows):
            raise ValueError(
                f"X and {name} have inconsistent numbers of samples: {n_rows} rows and {count_rows(column)}"
            )
    width = math.prod(X.shape[1:]) if hasattr(X, "shape") else count_rows(X[0]) if n_rows else 1
    if sparse.issparse(X):
        width = math.ceil(X.nnz / max(1, n_rows))
    size = max(1, BATCH_VALUES // (width or 1)) if batch_size is None else check_integer("batch_size", batch_size)
    parts: tuple[Data, ...] = (X, y) if sample_weight is None else (X, y, sample_weight)

    def batches() -> Iterator[Named]:
        for start in range(0, n_rows, size):
            rows = slice(start, min(start + size, n_rows))
            sliced = (part if count_rows(part) is None else slice_rows(part, rows) for part in parts)
            yield Named(sliced).called(f"rows {start} to {rows.stop - 1}")

    return batches


def _sliceable(rows: Data) -> Data:
    if sparse.issparse(rows):
        return rows.tocsr()
    return np.asarray(rows) if hasattr(rows, "__array__") and not hasattr(rows, "__getitem__") else rows

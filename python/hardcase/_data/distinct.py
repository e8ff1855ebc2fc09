"""The distinct values of a column, and each row's position among them."""

from typing import Any

import numpy as np

from hardcase._data.types import Array


def factorize_array(column: Array) -> tuple[Array, Array]:
    """The values come sorted."""
    # Counting small integers is several times faster than hashing and searching them.
    if len(column) > 1000 and column.dtype.kind in "iu":
        column = np.ascontiguousarray(column)
        if -1 <= column.min() <= column.max() < len(column):
            slots = column.astype(np.intp) + 1
            is_taken = np.bincount(slots) > 0
            return (is_taken.nonzero()[0] - 1).astype(column.dtype), (is_taken.cumsum() - 1)[slots]
    values = np.unique(column)
    return values, np.asarray(values.searchsorted(column))


def factorize_list(cells: list[Any]) -> tuple[list[Any], Array]:
    """The values come in the order in which they first appear, so they need not sort together."""
    position = {value: at for at, value in enumerate(dict.fromkeys(cells))}
    return list(position), np.fromiter(map(position.__getitem__, cells), np.intp, len(cells))

"""Dask collections as lists of partitions of whole rows."""

import math
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from scipy import sparse

from hardcase._data import Array, Data
from hardcase.batches._batch import count_rows, slice_rows


def split_rows(X: Data) -> tuple[list[Any], tuple[float, ...]]:
    """The delayed partitions of `X`, and the length of each, which is NaN where only computing would tell."""
    if isinstance(X, da.Array):
        X = X.rechunk(dict.fromkeys(range(1, X.ndim), -1)) if X.ndim > 1 else X
        return X.to_delayed().ravel().tolist(), X.chunks[0]
    if not hasattr(X, "map_partitions"):
        raise TypeError(f"X must be a Dask array or frame; got a {type(X).__name__}. Use the estimator's own method.")
    return X.to_delayed(), (math.nan,) * X.npartitions


def align(X: Data, columns: dict[str, Data], client: Any) -> list[Any]:
    """For each partition of `X`, a future of itself and the same rows of each of `columns`."""
    submit = partial(client.submit, pure=False)

    def hold(rows: Data) -> tuple[list[Any], list[int]]:
        parts = client.compute(split_rows(rows)[0])
        return parts, client.gather([submit(count_rows, part) for part in parts])

    parts, lengths = hold(X)
    aligned, ends = [parts], np.cumsum([0, *lengths])
    for name, column in columns.items():
        own, own_lengths = hold(column) if dask.is_dask_collection(column) else ([column], [len(column)])
        if sum(own_lengths) != ends[-1]:
            raise ValueError(
                f"X and {name} have inconsistent numbers of samples: {ends[-1]} rows and {sum(own_lengths)}"
            )
        # Rows that are here are cut here, so that each task carries only its own.
        cut = partial(submit, slice_rows) if dask.is_dask_collection(column) else slice_rows
        spans = map(partial(_spans, np.cumsum([0, *own_lengths])), ends[:-1], ends[1:])
        aligned.append([submit(join, [cut(own[at], rows) for at, rows in each]) for each in spans])
    return [submit(tuple, list(part)) for part in zip(*aligned, strict=True)]


def _spans(starts: Array, low: int, high: int) -> list[tuple[int, slice]]:
    """The partitions that hold the rows from `low` to `high`, at least one, each with its own slice of them."""
    first = min(int(starts.searchsorted(low, "right")), len(starts) - 1) - 1
    holders = range(first, max(first + 1, int(starts.searchsorted(high))))
    return [(at, slice(max(0, low - starts[at]), high - starts[at])) for at in holders]


def join(parts: list[Any]) -> Any:
    """The rows of all partitions, one after another."""
    if len(parts) == 1:
        return parts[0]
    if hasattr(parts[0], "iloc"):
        from dask.dataframe.dispatch import concat

        return concat(parts)
    if sparse.issparse(parts[0]):
        return sparse.vstack(parts, "csr")
    return (np.ma.concatenate if any(map(np.ma.isMaskedArray, parts)) else np.concatenate)(parts)

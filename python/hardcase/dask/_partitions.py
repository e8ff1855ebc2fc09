"""Dask collections as lists of partitions of whole rows."""

import math
from typing import Any

import dask
import dask.array as da
import numpy as np

from hardcase._data import Data


def split_rows(X: Data) -> tuple[list[Any], tuple[float, ...]]:
    """The delayed partitions of `X`, and the length of each, which is NaN where only computing would tell."""
    if isinstance(X, da.Array):
        X = X.rechunk(dict.fromkeys(range(1, X.ndim), -1)) if X.ndim > 1 else X
        return X.to_delayed().ravel().tolist(), X.chunks[0]
    if not hasattr(X, "map_partitions"):
        raise TypeError(f"X must be a Dask array or frame; got a {type(X).__name__}. Use the estimator's own method.")
    return X.to_delayed(), (math.nan,) * X.npartitions


def align(X: Data, columns: dict[str, Data], client: Any) -> list[tuple[Any, ...]]:
    """For each partition of `X`, itself and the same rows of each of `columns`, all delayed."""
    parts, lengths = _hold(X, client)
    aligned = [parts]
    for name, column in columns.items():
        own, own_lengths = _hold(column, client) if dask.is_dask_collection(column) else ([column], (len(column),))
        aligned.append(own if own_lengths == lengths else _repartition(name, own, own_lengths, lengths))
    return list(zip(*aligned, strict=True))


def _hold(rows: Data, client: Any) -> tuple[list[Any], tuple[int, ...]]:
    """The partitions, which the cluster then keeps, and their true lengths."""
    parts = client.persist(split_rows(rows)[0])
    return parts, tuple(client.compute([dask.delayed(np.shape)(part)[0] for part in parts], sync=True))


def _repartition(name: str, parts: list[Any], lengths: tuple[int, ...], wanted: tuple[int, ...]) -> list[Any]:
    if sum(lengths) != sum(wanted):
        raise ValueError(f"X and {name} have inconsistent numbers of samples: {sum(wanted)} rows and {sum(lengths)}")
    starts, ends = np.cumsum([0, *lengths], dtype=int), np.cumsum([0, *wanted], dtype=int)

    def cut(low: int, high: int) -> Any:
        first = min(int(starts.searchsorted(low, "right")), len(parts)) - 1
        sources = range(first, max(first + 1, int(starts.searchsorted(high))))
        spans = [slice(max(0, low - starts[at]), high - starts[at]) for at in sources]
        pieces = [_rows(parts[at], span) for at, span in zip(sources, spans, strict=True)]
        return dask.delayed(join)(pieces)

    return list(map(cut, ends[:-1], ends[1:]))


def _rows(part: Any, span: slice) -> Any:
    """Rows that are here are cut here, so that each task carries only its own."""
    if dask.is_dask_collection(part):
        return dask.delayed(_rows)(part, span)
    return getattr(part, "iloc", part)[span]


def join(parts: list[Any]) -> Any:
    """The rows of all partitions, one after another."""
    if len(parts) == 1:
        return parts[0]
    if hasattr(parts[0], "iloc"):
        from dask.dataframe.dispatch import concat

        return concat(parts)
    return da.core.concatenate_lookup.dispatch(type(parts[0]))(parts, axis=0)

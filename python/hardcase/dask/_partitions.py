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
    parts, lengths = split_rows(X)
    aligned = [parts]
    for name, column in columns.items():
        own, own_lengths = split_rows(column) if dask.is_dask_collection(column) else ([column], (len(column),))
        # Partitions of unknown length are taken to match, as those of one frame do. Each is checked when it is read.
        if own_lengths != lengths and (len(own) != len(parts) or not np.isnan(own_lengths).all()):
            lengths = _measure(parts, lengths, client)
            own = _repartition(name, own, _measure(own, own_lengths, client), lengths)
        aligned.append(own)
    return list(zip(*aligned, strict=True))


def _measure(parts: list[Any], lengths: tuple[float, ...], client: Any) -> tuple[float, ...]:
    if not np.isnan(lengths).any():
        return lengths
    return tuple(client.compute([dask.delayed(np.shape)(part)[0] for part in parts], sync=True))


def _repartition(name: str, parts: list[Any], lengths: tuple[float, ...], wanted: tuple[float, ...]) -> list[Any]:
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

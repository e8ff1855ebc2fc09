"""Telling whether a pool is the one that a run was saved with."""

import hashlib
import json
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from hardcase._data import Array, Data, take_rows
from hardcase._data.labels import is_missing
from hardcase._schemes import count_columns, count_rows
from hardcase.active._geometry import as_numbers, split_columns


def fingerprint(X: Data) -> dict[str, Any]:
    """The shape and a hash of the values, which is the same for any container, layout or dtype that holds them."""
    n_rows, n_columns, digest = count_rows(X), count_columns(X), hashlib.sha256()
    size = 2**12 if sparse.issparse(X) else 1 + 2**20 // (n_columns or 100)
    for start in range(0, n_rows, size):
        block = take_rows(X, np.arange(start, min(start + size, n_rows)))
        numbers = as_numbers(block)
        if sparse.issparse(numbers):
            numbers = sparse.csr_array(numbers, copy=True)
            numbers.eliminate_zeros()
            parts = [numbers.indptr, numbers.indices, numbers.data]
        else:
            parts = split_columns(block) if numbers is None else [numbers]
        for part in parts:
            digest.update(_canonical(part))
        if not sparse.issparse(block) and any(map(_may_be_rounded, parts)):
            for column in _raw_columns(block):
                digest.update(str(column.tolist()).encode() if column.dtype.kind in "iu" else b"")
    return {"rows": n_rows, "columns": n_columns, "sha256": digest.hexdigest()}


def _may_be_rounded(values: Array) -> bool:
    """Integers this large, such as timestamps in nanoseconds, can differ where their floats do not."""
    return values.dtype.kind == "f" and bool((np.abs(values) >= 2.0**53).any())


def _raw_columns(X: Data) -> list[Array]:
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return [column.to_numpy() for column in frame.iter_columns()]
    return list(np.asarray(X).reshape(len(X), -1).T)


def _canonical(values: Array) -> bytes:
    if values.dtype.kind in "fiu":
        floats = values.astype("<f8") + 0.0  # Adding zero drops the sign of a negative zero.
        floats[np.isnan(floats)] = np.nan
        return floats.tobytes()
    if values.dtype.kind in "mM":
        values = values.astype(f"{values.dtype.kind}8[us]")
    return json.dumps([None if is_missing(cell) else cell for cell in values.tolist()], default=_describe).encode()


def _describe(cell: Any) -> Any:
    if isinstance(cell, np.ndarray | np.number | np.bool_):
        return cell.tolist()
    # The order of a set, and the address in an object's default text, differ in every process.
    if isinstance(cell, set | frozenset):
        return sorted(map(str, cell))
    return type(cell).__name__ if " at 0x" in (text := str(cell)) and not isinstance(cell, bytes) else text

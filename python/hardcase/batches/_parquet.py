"""Parquet files and folders as batches."""

import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hardcase._data import check_integer, needs_extra
from hardcase.batches._batch import BATCH_VALUES, Batches, Named


def from_parquet(
    paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    target: str | None = "label",
    weight: str | None = None,
    *,
    columns: Sequence[str] | None = None,
    batch_size: int | None = None,
) -> Batches:
    """Batches from Parquet files, each decoded while the one before is in use. It needs the ``parquet`` extra.

    Parameters
    ----------
    paths : path or list of paths
        Files, and folders that are searched to any depth. There, names that start with ``.`` or ``_`` are passed
        over, and a subfolder called ``key=value`` gives its rows that column.
    target : str or None, default="label"
        The column of classes, or None for rows that are only to be predicted.
    weight : str, optional
        The column of weights.
    columns : list of str, optional
        The features; by default, all other columns but an index that pandas stored.
    batch_size : int, optional
        The most rows in a batch; by default, as many as hold about four million values.

    Returns
    -------
    callable
        It returns a fresh iterator of ``(X, y)``, or of ``(X, y, weights)``, in which ``X`` is a pyarrow table.

    Raises
    ------
    FileNotFoundError
        If a path does not exist, or there is no file.
    """
    with needs_extra("parquet"):
        import pyarrow.dataset  # noqa: F401
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    roots = [Path(path).resolve(strict=True) for path in listed]
    if not _find_files(roots):
        raise FileNotFoundError(f"paths must hold a Parquet file; got {list(map(str, roots))}")
    if columns is not None and (isinstance(columns, str) or target in columns):
        raise ValueError(f"columns must be a list of names other than the target {target!r}; got {columns!r}")
    size = None if batch_size is None else check_integer("batch_size", batch_size)

    def read() -> Iterator[Named]:
        features = None if columns is None else list(columns)
        for path, keys in _find_files(roots):
            with _reading(path), _open(path) as file:
                stored = file.schema_arrow
                index = (stored.pandas_metadata or {}).get("index_columns", [])
                names = [*stored.names, *(key for key in keys if key not in stored.names)]
                own = [name for name in names if name not in (target, weight) and name not in index]
                features = own if features is None else features
                wanted = [name for name in (*features, target, weight) if name is not None]
                if absent := [name for name in wanted if name not in names]:
                    raise ValueError(f"it has no column {absent[0]!r}, only {names}")
                if columns is None and (extra := set(own) - set(features)):
                    raise ValueError(f"it has a column {min(extra)!r} that the first file lacks")
                start = 0
                for table in _tables(file, wanted, keys, size or max(1, BATCH_VALUES // len(wanted))):
                    parts = [table.select(features), None if target is None else table[target]]
                    weights = [] if weight is None else [table[weight].to_numpy()]
                    yield Named(parts + weights).called(f"rows {start} to {start + len(table) - 1} of {path}")
                    start += len(table)

    return lambda: _ahead(read())


def _find_files(roots: list[Path]) -> list[tuple[str, dict[str, Any]]]:
    """Each file, with the columns that its folders name."""
    import pyarrow
    import pyarrow.dataset as ds

    files: list[tuple[str, dict[str, Any]]] = []
    for root in roots:
        with _reading(str(root)):
            found = ds.dataset(root, format="parquet", partitioning="hive" if root.is_dir() else None)
        for each in sorted(found.get_fragments(), key=lambda each: each.path):
            values = ds.get_partition_keys(each.partition_expression)
            # A folder for nulls may leave no value behind.
            named = [
                key
                for key in found.schema
                if key.name in values or f"/{key.name}=" in each.path.removeprefix(root.as_posix())
            ]
            files.append((each.path, {key.name: pyarrow.scalar(values.get(key.name), key.type) for key in named}))
    return files


def _open(path: str) -> Any:
    import pyarrow.parquet

    # Without a buffer size, pyarrow holds a whole row group however small the batches are.
    return pyarrow.parquet.ParquetFile(path, pre_buffer=False, buffer_size=1 << 16, page_checksum_verification=True)


def _tables(file: Any, names: list[str], keys: dict[str, Any], size: int) -> Iterator[Any]:
    import pyarrow

    stored = [name for name in names if name in file.schema_arrow.names]
    for batch in file.iter_batches(size, columns=stored, use_threads=False):
        table = pyarrow.table(batch)
        for name in set(names) - set(stored):
            table = table.append_column(name, pyarrow.repeat(keys[name], len(table)))
        yield table


@contextmanager
def _reading(path: str) -> Iterator[None]:
    import pyarrow

    try:
        yield
    except (ValueError, OSError, pyarrow.ArrowException) as error:
        if isinstance(error, MemoryError) or getattr(error, "errno", None):
            raise
        raise ValueError(f"Cannot use {path} as Parquet: {error}") from error


def _ahead(batches: Iterator[Named]) -> Iterator[Named]:
    """The same batches, each fetched on another thread while the one before is in use."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = thread.submit(next, batches, None)
            yield batch

"""Bringing the cells of a table, in any container, to numbers and strings."""

import datetime
import re
from collections.abc import Collection
from contextlib import suppress
from numbers import Number
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from hardcase._data import Array, Data, Matrix
from hardcase._data.labels import is_missing
from hardcase._data.tables import Schema
from hardcase._schemes.kernels import row_blocks

#: Added to times, which as whole seconds could pass for a row number.
_HALF_SECOND = 0.5
_TIMES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_NUMERAL = re.compile(r"\s*[+-]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?\s*")


def as_table(X: Data, spelled: Collection[int] = (), *, expects_text: bool = False) -> tuple[Data, list[int]]:
    """Times become seconds, other objects become their text, and a plain sequence of texts becomes one column.

    Also returns the positions of the columns that were so spelled out. Given those of the fit, it spells them again,
    even if these rows hold only numbers there.
    """
    held = nw.from_native(X, eager_only=True, allow_series=True, pass_through=True)
    if isinstance(held, nw.DataFrame):
        return _read_frame(held, spelled)
    is_column = isinstance(X, list | tuple) or getattr(X, "ndim", None) == 1 or isinstance(held, nw.Series)
    if is_column and not sparse.issparse(X) and any(isinstance(c, str) or (expects_text and is_missing(c)) for c in X):
        X = np.fromiter(X, object)[:, None]
    elif isinstance(X, list | tuple):
        # NumPy would turn the numbers in a list that also holds text into text.
        X = array if (array := np.asarray(X)).dtype.kind not in "US" else np.asarray(X, object)
    if isinstance(X, np.ndarray) and X.dtype.kind in "mM":
        return _array_seconds(X), []
    if not (type(X) is np.ndarray and X.dtype == object and X.ndim == 2):
        return X, []
    changed = {j: cells for j, column in enumerate(X.T) if (cells := _read_objects(column, j in spelled)) is not None}
    table = X.copy() if changed else X
    for j, cells in changed.items():
        table[:, j] = cells
    return table, [j for j, cells in changed.items() if cells.dtype == object]


def _read_frame(frame: nw.DataFrame[Any], spelled: Collection[int]) -> tuple[Data, list[int]]:
    native, changed, now_spelled = frame.to_native(), [], []
    # narwhals takes pandas' objects for strings if the first few are.
    is_pandas = frame.implementation.is_pandas()
    objects = {j for j, dtype in enumerate(native.dtypes) if dtype == np.dtype(object)} if is_pandas else set()
    for j, dtype in enumerate(frame.schema.dtypes()):
        if dtype == nw.Duration:
            changed.append(frame[:, j].dt.total_milliseconds() / 1000 + _HALF_SECOND)
        elif dtype in (nw.Date, nw.Datetime):
            changed.append(frame[:, j].dt.timestamp("ms") / 1000 + _HALF_SECOND)
        elif dtype == nw.Time and not is_pandas:
            seconds = [None if time is None else _seconds(time) for time in frame[:, j].to_list()]
            changed.append(nw.new_series(frame.columns[j], seconds, nw.Float64, backend=frame.implementation))
        elif j in objects or (is_pandas and dtype in (nw.Time, nw.Unknown)):
            column = native.iloc[:, j]
            if (cells := _read_objects(column.to_numpy(object), j in spelled)) is not None:
                changed.append(nw.from_native(type(column)(cells, column.index, name=column.name), series_only=True))
                now_spelled += [j] * (cells.dtype == object)
    return frame.with_columns(changed).to_native() if changed else native, now_spelled


def _read_objects(cells: Array, is_spelled: bool) -> Array | None:
    """Times as seconds, and as text UUIDs or numbers with a stray "?" among them. None if there is no need."""

    def are_plain(kinds: set[type]) -> bool:
        return all(map(_is_text, kinds)) or (all(map(_is_number, kinds)) and not is_spelled)

    if are_plain(set(map(type, cells))):
        return None
    present = [None if is_missing(cell) else cell for cell in cells]
    if are_plain(kinds := set(map(type, present)) - {type(None)}):
        return None
    if any(map(_is_number, kinds)) and not all(_is_number(kind) or _is_text(kind) for kind in kinds):
        return None  # Other objects among numbers are a mistake, for `fit_table` to name.
    if all(map(_is_time, kinds)) and not is_spelled:
        return np.array([np.nan if cell is None else _seconds(cell) for cell in present])
    return np.array([None if cell is None else str(cell) for cell in present], object)


def _is_number(kind: type) -> bool:
    return issubclass(kind, Number | np.bool_) and not _is_time(kind)


def _is_time(kind: type) -> bool:
    """pandas' periods have a `start_time`."""
    return issubclass(kind, _TIMES) or hasattr(kind, "start_time")


def _is_text(kind: type) -> bool:
    return issubclass(kind, str | bytes)


def _array_seconds(times: Array) -> Array:
    milliseconds = times.astype(f"{times.dtype.kind}8[ms]").view("m8[ms]")
    return milliseconds / np.timedelta64(1, "s") + _HALF_SECOND


def _seconds(time: Any) -> float:
    """A time without a zone is in UTC, and one without a date counts from its own midnight."""
    time = getattr(time, "start_time", time)
    if isinstance(time, datetime.time):
        time = datetime.datetime.combine(datetime.date(1970, 1, 1), time, datetime.UTC)
    if isinstance(time, np.generic):
        return float(_array_seconds(np.asarray(time)))
    if isinstance(time, datetime.timedelta):
        return time.total_seconds() + _HALF_SECOND
    if not isinstance(time, datetime.datetime):
        time = datetime.datetime.combine(time, datetime.time())
    return time.replace(tzinfo=time.tzinfo or datetime.UTC).timestamp() + _HALF_SECOND


def parse_numerals(levels: list[Any]) -> Array:
    """The number that each is or spells, or NaN, and then one more NaN."""
    numbers = np.array([*(_parse(level) if isinstance(level, str) else level for level in levels), np.nan], float)
    return np.where(np.isinf(numbers), np.nan, numbers)


def _parse(text: str) -> float:
    if _DATE.match(text):
        with suppress(ValueError):
            return _seconds(datetime.datetime.fromisoformat(text))
    return float(text) if _NUMERAL.fullmatch(text) else np.nan


def are_numerals(levels: list[str]) -> bool:
    """Whether a column is of ISO dates, or of numbers that a stray "?" made text. Codes such as "007" are not."""
    return len(levels) > 10 and np.isnan(parse_numerals(levels[:: 1 + len(levels) // 1000])[:-1]).mean() < 0.1


def refuse_infinity(matrix: Matrix, schema: Schema) -> Matrix:
    values = matrix.data[:, None] if sparse.issparse(matrix) else matrix
    if any(np.isinf(values[rows]).any() for rows in row_blocks(max(1, len(values)), values.shape[1])):
        row, column = np.argwhere(np.isinf(values))[0]
        column = matrix.indices[row] if sparse.issparse(matrix) else column
        name = schema.names[column] if schema.names else int(column)
        raise ValueError(f"X must hold finite numbers or missing values; got infinity in column {name!r}")
    return matrix

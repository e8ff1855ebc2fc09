"""What a source gives, and reading it with the name of each batch."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Self, TypeAlias

from hardcase._data import Data

#: A function that returns a fresh iterator of ``(X, y)`` or ``(X, y, weights)``.
Batches: TypeAlias = Callable[[], Iterable[Any]]

#: Batches of about this many values make the cost of each in Python negligible.
BATCH_VALUES = 1 << 22


class Named(tuple[Any, ...]):
    """A batch that knows what messages should call it."""

    name: str

    def called(self, name: str) -> Self:
        self.name = name
        return self


def count_rows(rows: Data) -> int | None:
    """None for what is no collection of rows."""
    if shape := getattr(rows, "shape", None):
        return shape[0]
    return len(rows) if shape is None and hasattr(rows, "__len__") else None


def slice_rows(rows: Data, span: slice) -> Data:
    return rows.iloc[span] if hasattr(rows, "iloc") else rows[span]


def named_batches(batches: Batches) -> Iterator[tuple[str, Any]]:
    """One scan, with the name of each batch."""
    if not callable(batches):
        raise TypeError(
            "batches must be a function that returns a fresh iterator, since the rows are read more than once; got a "
            f"{type(batches).__name__}. Pass a generator function itself, or lambda: iter(a_list), or see "
            "hardcase.batches."
        )
    index = 0
    try:
        for batch in batches():
            yield batch.name if isinstance(batch, Named) else f"batch {index}", batch
            index += 1
    except Exception as error:
        error.add_note(f"It came from reading batch {index} of the source.")
        raise


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Says where the bad input was."""
    try:
        yield
    except (ValueError, TypeError) as error:
        raise (TypeError if isinstance(error, TypeError) else ValueError)(f"In {name}: {error}") from error

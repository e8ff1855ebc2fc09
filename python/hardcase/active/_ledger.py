"""The answers of a run, and the rows that await one."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hardcase._data import Array, Data, Labels, read_labels


class Step(NamedTuple):
    """One change to the answers: an entry of `ActiveLearner.history_`."""

    #: The rows that were answered.
    positions: tuple[int, ...]
    #: Their labels. None is an answer taken back.
    labels: tuple[Any, ...]
    #: How many rows had a label afterwards.
    n_labeled: int


class Ledger:
    """Its history only grows, and replaying that gives the answers."""

    def __init__(self) -> None:
        self.history: list[Step] = []
        self.answers: dict[int, Any] = {}
        #: In the order of asking. A dict is an ordered set.
        self.pending: dict[int, None] = {}
        self.skipped: set[int] = set()
        #: Rows put back on purpose, which a save may therefore drop from a file's skipped rows.
        self.forgotten: set[int] = set()
        self._counts: Counter[Any] = Counter()

    @property
    def classes(self) -> Array:
        return read_labels(list(self._counts), None).classes

    def labeled(self) -> tuple[Array, Array]:
        """The rows with an answer, in order of position, and their labels."""
        rows = sorted(self.answers)
        return np.array(rows, np.intp), as_labels([self.answers[row] for row in rows])

    def record(self, positions: Sequence[int], labels: Sequence[Any]) -> None:
        """Take all the answers, or if any is unusable, none."""
        changes = dict(zip(positions, labels, strict=True))
        if len(changes) < len(positions):
            for position, label in zip(positions, labels, strict=True):
                if label != changes[position]:
                    raise ValueError(
                        f"labels must agree for one row; got {label!r} and {changes[position]!r} for {position}"
                    )
        if new := set(labels).difference(self._counts, [None]):
            read_labels([*self._counts, *new], None)
        if not changes:
            return
        self._counts += Counter(label for label in changes.values() if label is not None)
        self._counts -= Counter(self.answers[position] for position in changes if position in self.answers)
        self.answers.update(changes)
        for position in [position for position, label in changes.items() if label is None]:
            del self.answers[position]
        self.history.append(Step(tuple(changes), tuple(changes.values()), len(self.answers)))
        self.skipped.difference_update(changes)
        self.release(changes)

    def release(self, positions: Any) -> None:
        for position in self.pending.keys() & positions:
            del self.pending[position]


def read_positions(positions: Data, n_rows: int) -> list[int]:
    """One position or several, each checked."""
    array = np.atleast_1d(
        np.asarray(positions if hasattr(positions, "__array__") or not np.iterable(positions) else list(positions))
    )
    if array.size and (array.dtype.kind not in "iu" or array.ndim != 1):
        raise TypeError(f"positions must be an integer or a list of integers; got {positions!r:.80}")
    if (outside := array[(array < 0) | (array >= n_rows)]).size:
        raise ValueError(f"positions must be from 0 to {n_rows - 1}; got {outside[0]}")
    return array.ravel().tolist()


def listed(labels: Labels) -> list[Any]:
    """Each row's label or None. NumPy's scalars become Python's wherever the dtype can be told from those."""
    table = [
        label.item() if type(label) in (np.int64, np.float64, np.bool_, np.str_) else label for label in labels.classes
    ]
    table.append(None)
    return [table[code] for code in labels.codes.tolist()]


def as_labels(labels: list[Any]) -> Array:
    """The array that an estimator is fitted on."""
    read = read_labels(labels, None)
    return read.classes[read.codes]

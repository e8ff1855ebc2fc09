"""Batches as the core reads them, with the classes and categories that turn up on the way."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from hardcase._data import Array, Data, Labels, Matrix, as_matrix, read_classes, read_weights
from hardcase._data.tables import Schema, fit_table, sort_categories
from hardcase.batches._batch import BATCH_VALUES, Batches, count_rows, named_batches, naming
from hardcase.tree._inputs import weigh_classes

_MOST_SPARSE_COLUMNS = 4096


class Coded(NamedTuple):
    matrix: Array
    codes: Array
    weights: Array | None
    n_categories: Array


@dataclass
class Vocabulary:
    """The columns, classes and categories of the batches so far, numbered in the order in which they were met."""

    categorical_features: Any
    #: Whether to keep `totals`.
    weighs: bool
    #: The width and the names, without categories.
    columns: Schema | None = None
    categories: dict[int, dict[Any, int]] = field(default_factory=dict)
    #: The other columns that have held a value.
    numeric: set[int] = field(default_factory=set)
    classes: Array = field(default_factory=lambda: np.empty(0))
    #: The exact weight of each class.
    totals: Array = field(default_factory=lambda: np.empty(0, object))

    def encode(self, X: Data, y: Data, sample_weight: Data = None) -> Coded:
        reader: Any = BaseEstimator()
        matrix = fit_table(reader, X, self.categorical_features, by_column=True)
        schema, n_rows = reader.schema_, matrix.shape[0]
        unknown = set(range(schema.n_columns)) - self.numeric - schema.categories.keys()
        numeric = {column for column in unknown if not np.isnan(matrix[:, column]).all()}
        for column, recode in self._add_columns(schema, numeric).items():
            matrix[:, column] = np.append(recode, np.nan)[np.nan_to_num(matrix[:, column], nan=-1).astype(np.intp)]
        labels, weights = read_classes(y, n_rows), _read_weights(sample_weight, n_rows)
        codes = self._add_classes(labels.classes, weigh_classes(labels, weights) if self.weighs else 0)
        counts = np.zeros(schema.n_columns, np.uint32)
        counts[list(self.categories)] = [len(table) for table in self.categories.values()]
        return Coded(matrix, codes[labels.codes], weights, counts)

    def encode_labels(self, columns: Schema, labels: Labels) -> Array:
        """The class codes of a batch of numbers, whose `columns` must be those of the others."""
        self._add_columns(columns, set())
        return self._add_classes(labels.classes, 0)[labels.codes]

    def absorb(self, other: "Vocabulary") -> None:
        if (columns := other.columns) is not None:
            tables = {column: list(table) for column, table in other.categories.items()}
            self._add_columns(Schema(columns.n_columns, columns.names, tables), other.numeric)
            self._add_classes(other.classes, other.totals)

    def _add_columns(self, schema: Schema, numeric: set[int]) -> dict[int, list[int]]:
        """For each categorical column, the codes here of the categories that `schema` lists."""
        first = self.columns = self.columns or Schema(schema.n_columns, schema.names)
        if (schema.n_columns, schema.names) != (first.n_columns, first.names):
            wanted, found = (each.names or f"{each.n_columns} unnamed ones" for each in (first, schema))
            raise ValueError(f"X must have the columns that it had at first, {wanted}; got {found}")
        codes = {}
        for column, values in schema.categories.items():
            table = self.categories.setdefault(column, {})
            sort_categories([next(iter(table), None), *values[:1]], schema.describe(column))
            codes[column] = [table.setdefault(value, len(table)) for value in values]
        self.numeric |= numeric
        if mixed := [column for column in self.categories if column in self.numeric]:
            raise TypeError(f"{schema.describe(mixed[0])} must hold categories in all batches or in none; got both")
        return codes

    def _add_classes(self, classes: Array, totals: Array | int) -> Array:
        """The codes here of some classes."""
        known = {label: code for code, label in enumerate(self.classes.tolist())}
        codes = np.array([known.setdefault(label, len(known)) for label in classes.tolist()], np.uint32)
        if len(known) > len(self.classes):
            parts = [part for part in (self.classes, classes[codes >= len(self.classes)]) if len(part)]
            # NumPy would turn numbers into text to join them with text.
            is_mixed = len({part.dtype.kind in "biuf" for part in parts}) > 1
            self.classes = np.concatenate(parts, dtype=object if is_mixed else None)
            self.totals = np.append(self.totals, np.zeros(len(known) - len(self.totals), object))
            if is_mixed:
                self.sort_classes()
        self.totals[codes] += totals
        return codes

    def sort_classes(self) -> Labels:
        """The sorted classes, and the position there of each code."""
        return read_classes(self.classes)

    def sort_columns(self) -> tuple[Schema, dict[int, list[int]]]:
        """The schema that all rows at once would have, and the position there of each category's code."""
        columns = self.columns or Schema(0)
        tables = {j: sort_categories(list(self.categories[j]), columns.describe(j)) for j in sorted(self.categories)}
        positions = {j: {value: at for at, value in enumerate(table)} for j, table in tables.items()}
        ranks = {j: [positions[j][value] for value in self.categories[j]] for j in tables}
        return Schema(columns.n_columns, columns.names, tables), ranks


def _read_weights(sample_weight: Data, n_rows: int) -> Array | None:
    """Unlike a whole fit, a batch may have no weight at all."""
    if np.shape(sample_weight) in ((), (n_rows,)) and np.all(np.ma.filled(np.asanyarray(sample_weight) == 0, False)):
        return np.zeros(n_rows)
    return read_weights(sample_weight, n_rows)


def fits_in_memory(n_stored: int, n_rows: int, n_columns: int, limit: int) -> bool:
    """Whether a tree can be grown from so many sparse values, with their codes and transposes, in `limit` bytes."""
    return 40 * n_stored + 128 * n_rows + 64 * n_columns <= limit


class Reader:
    """The source that the core scans."""

    def __init__(self, batches: Batches, vocabulary: Vocabulary) -> None:
        self._batches, self._vocabulary = batches, vocabulary
        self._names: list[str] = []
        #: A scan that `gather_sparse` has begun.
        self._begun: Iterator[tuple[str, Any]] | None = None

    def _read(self) -> Iterator[tuple[str, Any]]:
        """The batches that hold any rows, with their names."""
        for name, batch in named_batches(self._batches):
            if not isinstance(batch, tuple | list) or len(batch) not in (2, 3):
                found = f"{len(batch)} items" if isinstance(batch, tuple | list) else f"a {type(batch).__name__}"
                raise TypeError(f"In {name}: a batch must be (X, y) or (X, y, weights); got {found}")
            if count_rows(batch[0]) != 0 or count_rows(batch[1]):
                yield name, batch

    def gather_sparse(self, limit: int) -> tuple[Matrix, Array, Array] | None:
        """All rows as one matrix, if they are sparse and fit in `limit`. If not, `scan` goes on from where this was."""
        held: deque[tuple[str, Any]] = deque()
        batches, seen, codes, n_stored, n_rows = self._read(), Vocabulary(None, weighs=False), [], 0, 0
        for name, batch in batches:
            if sparse.issparse(X := batch[0]):
                n_stored, n_rows = n_stored + X.nnz, n_rows + X.shape[0]
            if not sparse.issparse(X) or not fits_in_memory(n_stored, n_rows, X.shape[-1], limit):
                earlier = (held.popleft() for _ in range(len(held)))
                self._begun = chain(earlier, [(name, batch)], batches)
                return None
            with naming(name):
                X, labels, weights = _read_sparse(*batch)
                codes.append(seen.encode_labels(Schema(X.shape[1]), labels))
            # A source may use its arrays again for the next batch.
            held.append((name, (X.copy(), labels.classes[labels.codes], weights.copy())))
        if not held:
            self._begun = batches
            return None
        matrices, _, all_weights = zip(*(batch for _, batch in held), strict=True)
        return sparse.vstack(matrices, "csr"), seen.classes[np.concatenate(codes)], np.concatenate(all_weights)

    def scan(self) -> Iterator[Coded]:
        batches, self._begun = self._begun or self._read(), None
        earlier, self._names = self._names, []
        for name, batch in batches:
            with naming(name):
                for part in _dense_parts(*batch) if sparse.issparse(batch[0]) else [batch]:
                    self._names.append(name)
                    yield self._vocabulary.encode(*part)
        # A source that has shrunk is named by what it lost.
        self._names += earlier[len(self._names) :]
        self._vocabulary.weighs = False

    def name(self, batch: int) -> str:
        return self._names[batch]


def _read_sparse(X: Data, y: Data, sample_weight: Data = None) -> tuple[Matrix, Labels, Array]:
    X = as_matrix(X)
    labels, weights = read_classes(y, X.shape[0]), _read_weights(sample_weight, X.shape[0])
    return X, labels, np.ones(X.shape[0]) if weights is None else weights


def _dense_parts(*batch: Data) -> Iterator[tuple[Data, ...]]:
    """A sparse batch, a few rows at a time."""
    X, labels, weights = _read_sparse(*batch)
    if X.shape[1] > _MOST_SPARSE_COLUMNS:
        raise ValueError(
            f"X must have at most {_MOST_SPARSE_COLUMNS} columns if it is sparse and is counted in batches, zeros and "
            f"all; got {X.shape[1]}. It stays sparse on one machine, without max_bins or categorical_features, and "
            "with a memory_limit of 40 bytes for each stored value, 128 for each row and 64 for each column."
        )
    size = max(1, BATCH_VALUES // X.shape[1])
    for rows in (slice(start, start + size) for start in range(0, X.shape[0], size)):
        yield X[rows].toarray(), labels.classes[labels.codes[rows]], weights[rows]

"""Deciding what each column of a table is: a measurement, a category, text, a count of words, or of no use."""

import re
from typing import NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.feature_extraction.text import CountVectorizer

from hardcase._data import Array, Data, Matrix
from hardcase._data.tables import Schema, fit_table
from hardcase._schemes import select_columns
from hardcase._schemes.kernels import row_blocks
from hardcase.auto._cells import are_numerals, parse_numerals

#: The commonest levels of a category that get a column each. Text with more distinct values than this is not one.
MAX_LEVELS = 64
_MAX_WORDS = 100_000
#: This many columns or more, with under this share of non-zero values, are read as counts of words.
_WIDE, _THIN = 200, 0.1


class Encoded(NamedTuple):
    """Rows as numbers."""

    #: As `fit_table` gives them, and so often the caller's own array.
    matrix: Matrix
    #: The counts of words in each column of text.
    texts: list[Matrix]


class Columns:
    """The use of each column. They fall into two blocks, a dense `table` and sparse `words`, and one may be empty.

    The choice rests on values alone, so the same numbers give the same model in a dense or a sparse container.
    """

    def __init__(self, X: Data, schema: Schema, matrix: Matrix, sample: Array) -> None:
        """`sample` holds the rows that are searched for constant columns and identifiers."""
        strings = {j: levels for j, levels in schema.categories.items() if levels and isinstance(levels[0], str)}
        frame = nw.from_native(X, eager_only=True, pass_through=True) if strings else None
        dtypes = frame.schema.dtypes() if isinstance(frame, nw.DataFrame) else []
        declared = {j for j, dtype in enumerate(dtypes) if dtype in (nw.Categorical, nw.Enum)}
        self._numerals = [j for j, levels in strings.items() if j not in declared and are_numerals(levels)]
        vectorizers = {j: _fit_vectorizer(levels, matrix.shape[0]) for j, levels in strings.items()}
        self._vectorizers = {j: each for j, each in vectorizers.items() if each and j not in self._numerals}
        others = np.delete(np.arange(schema.n_columns), list(self._vectorizers))
        self._counts, self._table = _split_counts(matrix, others, schema)
        has_words, is_category = bool(self._vectorizers) or self._counts.size > 0, schema.n_categories > 0
        is_category[self._numerals] = False

        values = self.table(Encoded(matrix, []), sample).astype(np.float64)
        for j in self._numerals:
            column = values[:, np.searchsorted(self._table, j)]
            column[:] = parse_numerals(strings[j])[_as_positions(column)]
        faults = {
            j: fault
            for j, column in zip(self._table.tolist(), np.sort(values.T), strict=True)
            if (fault := _find_fault(column, is_category[j]))
        }
        if len(faults) == len(self._table) and not has_words:
            # A row number is better than nothing: it may be a time.
            faults = {j: fault for j, fault in faults.items() if fault != "identifier" or is_category[j]}
        #: Why each unused column is so, by its name or position.
        self.ignored = {schema.names[j] if schema.names else j: fault for j, fault in faults.items()}
        #: The columns that `encode` does not take from the matrix, and that new rows may so hold in another type.
        self.unread = {*faults, *self._numerals, *self._vectorizers}
        self._numerals = [j for j in self._numerals if j not in faults]
        self._table = np.setdiff1d(self._table, list(faults)).astype(np.intp)
        if not (self._table.size or has_words):
            found = ", ".join(f"{column!r} ({fault})" for column, fault in list(self.ignored.items())[:5])
            found = found or "columns that are zero in all rows but one at most"
            raise ValueError(f"X must have a column that rows can be compared by; got only {found}")
        #: For each column of the table, whether it holds the codes of categories.
        self.is_category: Array = is_category[self._table]
        self.has_words = has_words

    def encode(self, X: Data, matrix: Matrix) -> Encoded:
        """Read the texts and numerals of `X`, which `matrix` has only as categories, and not at all if they are new."""
        texts, matrix = [], matrix.astype(np.float64) if self._numerals else matrix
        for j in [*self._numerals, *self._vectorizers]:
            codes = fit_table(reader := BaseEstimator(), select_columns(X, np.array([j])), [0])[:, 0]
            distinct, positions = reader.schema_.categories[0], _as_positions(codes)
            if j in self._vectorizers:
                texts.append(self._vectorizers[j].transform([*map(str, distinct), ""])[positions])
            else:
                matrix[:, j] = parse_numerals(distinct)[positions]
        return Encoded(matrix, texts)

    def table(self, encoded: Encoded, rows: Array) -> Array:
        """Measurements and the codes of categories, with NaN where they are missing."""
        part = encoded.matrix[rows]
        part = part if len(self._table) == part.shape[1] else part[:, self._table]
        return part.toarray() if sparse.issparse(part) else np.ascontiguousarray(part)

    def words(self, encoded: Encoded, rows: Array) -> Matrix:
        """Counts, as CSR. A missing one is zero."""
        parts = [encoded.matrix[rows][:, self._counts]] if self._counts.size else []
        parts += [text[rows] for text in encoded.texts]
        counts = sparse.hstack([sparse.csr_array(part, dtype=np.float64) for part in parts], format="csr")
        counts.data[np.isnan(counts.data)] = 0
        counts.eliminate_zeros()
        counts.sort_indices()
        return counts


def _as_positions(codes: Array) -> Array:
    """A missing code points to an extra last entry."""
    return np.nan_to_num(codes, nan=-1).astype(np.intp)


def _fit_vectorizer(levels: list[str], n_rows: int) -> CountVectorizer | None:
    """A column is text if it has too many values for a category, of several words each, and they share some."""
    if len(levels) <= min(MAX_LEVELS, n_rows / 2):
        return None
    if np.mean([len(re.split(r"[\s,;|/]+", level)) for level in levels[:: 1 + len(levels) // 1000]]) < 1.5:
        return None
    try:
        vectorizer = CountVectorizer(min_df=2, max_features=_MAX_WORDS).fit(levels[:: 1 + len(levels) // 100_000])
    except ValueError:  # No word occurs twice.
        return None
    # "Order 1", "Order 2" and so on share only the word that all of them have.
    return vectorizer if len(vectorizer.vocabulary_) > 2 else None


def _split_counts(matrix: Matrix, columns: Array, schema: Schema) -> tuple[Array, Array]:
    """The columns that look like counts of words, and the rest. A word of just one row is in neither."""
    if len(columns) < _WIDE:
        return columns[:0], columns
    n_rows = matrix.shape[0]
    if sparse.issparse(matrix):
        filled = np.bincount(matrix.indices[matrix.data != 0], minlength=matrix.shape[1])
    else:
        filled = np.sum([np.count_nonzero(matrix[rows], axis=0) for rows in row_blocks(*matrix.shape)], axis=0)
    # A measurement is hardly ever exactly zero.
    is_count = (filled[columns] < 0.99 * n_rows) & (schema.n_categories[columns] == 0)
    counts = columns[is_count]
    if len(counts) < _WIDE or filled[counts].mean() >= _THIN * n_rows:
        return columns[:0], columns
    counts = counts[filled[counts] > 1]
    return np.sort(counts[np.argsort(-filled[counts], kind="stable")[:_MAX_WORDS]]), columns[~is_count]


def _find_fault(ordered: Array, is_category: bool) -> str | None:
    """Why a column is of no use, from its sorted values."""
    present = ordered[: np.searchsorted(ordered, np.nan)]
    if not present.size:
        return "empty"
    if present[0] == present[-1]:
        return "constant" if len(present) == len(ordered) else None
    n_distinct = 1 + np.count_nonzero(present[1:] != present[:-1])
    if is_category:
        return "identifier" if n_distinct > 0.9 * len(present) else None
    # Whole numbers that were measured would have met ten times by chance, in so narrow a range.
    is_crowded = len(present) ** 2 / 20 > float(present[-1]) - float(present[0])
    return "identifier" if n_distinct == len(present) and is_crowded and not np.any(present % 1) else None

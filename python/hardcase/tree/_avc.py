"""AVC-sets, for a look at the counts that trees are grown from."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from hardcase import _core
from hardcase._data import Array, Data, read_classes, read_weights
from hardcase._data.tables import fit_table


class AVCSet(NamedTuple):
    """The rows counted by the value of one column and by class. It holds all that a split on that column needs."""

    #: The distinct values, ascending. If any are missing, the last is NaN, or None among categories.
    values: Array
    #: The sorted labels.
    classes: Array
    #: The number, or the weight, of the rows with each value and class.
    counts: Array


def avc_sets(
    X: Data, y: Data, sample_weight: Data = None, *, categorical_features: Any = "from_dtype"
) -> dict[Any, AVCSet]:
    """Count the rows by attribute value and class, for each attribute.

    Parameters
    ----------
    X : array-like, frame or sparse matrix of shape (n_samples, n_features)
        The rows, which may hold missing values, categories and text.
    y : array-like of shape (n_samples,)
        Their classes.
    sample_weight : array-like of shape (n_samples,), optional
        What each row counts for.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        As for `DecisionTreeClassifier`.

    Returns
    -------
    dict of AVCSet
        By the column's name, or by its position if it has none.

    Examples
    --------
    >>> from hardcase.tree import avc_sets
    >>> colours = avc_sets([["red"], ["green"], ["red"]], ["stop", "go", "stop"])[0]
    >>> colours.values.tolist(), colours.classes.tolist(), colours.counts.tolist()
    (['green', 'red'], ['go', 'stop'], [[1, 0], [0, 2]])
    """
    reader: Any = BaseEstimator()
    matrix, schema = fit_table(reader, X, categorical_features, by_column=True), reader.schema_
    labels, weights = read_classes(y, matrix.shape[0]), read_weights(sample_weight, matrix.shape[0])
    n_classes = len(labels.classes)
    totals = np.bincount(labels.codes, weights, n_classes)

    def count(cells: Array, rows: Array | slice) -> tuple[Array, Array]:
        values, positions = np.unique(cells, return_inverse=True)
        _core.require_memory("an AVC-set", 8.0 * len(values) * n_classes)
        keys = positions * n_classes + labels.codes[rows]
        counts = np.bincount(keys, None if weights is None else weights[rows], len(values) * n_classes)
        return values, counts.astype(totals.dtype, copy=False).reshape(-1, n_classes)

    if sparse.issparse(matrix):
        matrix = matrix.tocsc()
        matrix.eliminate_zeros()
    sets = {}
    for column, name in enumerate(schema.names or range(schema.n_columns)):
        if sparse.issparse(matrix):
            stored = slice(*matrix.indptr[column : column + 2])
            values, counts = count(matrix.data[stored], matrix.indices[stored])
            if stored.stop - stored.start < matrix.shape[0]:
                at, zeros = np.searchsorted(values, 0), np.maximum(totals - counts.sum(axis=0), 0)
                values, counts = np.insert(values, at, 0), np.insert(counts, at, zeros, axis=0)
        else:
            values, counts = count(matrix[:, column], slice(None))
        if column in schema.categories:
            values = np.array([*schema.categories[column], None], object)[: len(values)]
        sets[name] = AVCSet(values, labels.classes, counts)
    return sets

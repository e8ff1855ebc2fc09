"""The nodes of a fitted tree, as arrays."""

from functools import cached_property
from typing import Any

import numpy as np

from hardcase import _core
from hardcase._data import Array, Data, Matrix, as_matrix, runtime, to_sparse


class Tree:
    """The `tree_` of a fitted estimator: read-only arrays with an entry for each node, made on first use.

    Node 0 is the root, and children come after their parent.

    Attributes
    ----------
    children_left, children_right : ndarray of shape (node_count,)
        The children, or -1 in a leaf.
    feature : ndarray of shape (node_count,)
        The column of the split; -2 in a leaf, and -3 for a projection.
    threshold : ndarray of shape (node_count,)
        Values up to it go left; -2 in a leaf, and NaN for categories.
    missing_go_to_left, missing_seen : ndarray of shape (node_count,)
        Whether missing values go left, and whether the split met any in fitting. If not, they go to the heavier child,
        or right if neither is.
    categories : dict of int to list of int
        For each split on categories, the codes of those that go the other way from missing values. Codes are
        positions in the estimator's ``schema_.categories[feature]``.
    projections : dict of int to list of (int, float)
        For each split on a sum of columns, those columns and their coefficients.
    impurity, n_node_samples, weighted_n_node_samples : ndarray of shape (node_count,)
        The impurity, number and weight of the training rows in the node.
    node_count, n_features, n_outputs, max_n_classes : int
        Sizes. There is always one output.
    """

    children_left: Array
    children_right: Array
    feature: Array
    threshold: Array
    missing_go_to_left: Array
    missing_seen: Array
    categories: dict[int, list[int]]
    projections: dict[int, list[tuple[int, float]]]
    impurity: Array
    n_node_samples: Array
    weighted_n_node_samples: Array
    n_outputs = 1

    def __init__(self, model: _core.Tree) -> None:
        self._model = model
        self.node_count, self.n_features, self.max_n_classes = model.shape()

    def __getattr__(self, name: str) -> Any:
        if name not in Tree.__annotations__:
            raise AttributeError(f"'Tree' object has no attribute {name!r}")
        vars(self).update({key: _read_only(value) for key, value in self._model.arrays().items()})
        return vars(self)[name]

    def __reduce__(self) -> tuple[type["Tree"], tuple[_core.Tree]]:
        return Tree, (self._model,)

    @cached_property
    def value(self) -> Array:
        """The share of each class in each node, or its mean value, of shape (node_count, 1, max_n_classes)."""
        return _read_only(self._model.node_values()[:, np.newaxis])

    @property
    def n_classes(self) -> Array:
        """The number of classes of the one output."""
        return np.array([self.max_n_classes])

    @property
    def n_leaves(self) -> int:
        """The number of leaves."""
        return (self.node_count + 1) // 2

    @cached_property
    def max_depth(self) -> int:
        """The most splits between the root and a leaf."""
        return self._model.depth()

    def apply(self, X: Data) -> Array:
        """The leaf of each row of numbers, in which a category is its code."""
        return self._model.apply(as_matrix(X), runtime(None)).astype(np.intp)

    def predict(self, X: Data) -> Array:
        """The `value` of each row's leaf, of shape (n_samples, max_n_classes)."""
        return self.value[self.apply(X), 0]

    def decision_path(self, X: Data) -> Matrix:
        """A sparse matrix of shape (n_samples, node_count), with a 1 for each node that a row passes."""
        return paths_through(self._model, as_matrix(X), None)


def paths_through(model: _core.Tree, matrix: Matrix, n_jobs: int | None) -> Matrix:
    ones, *places = model.decision_path(matrix, runtime(n_jobs))
    return to_sparse((ones.astype(np.intp), places[0], places[1]), (matrix.shape[0], model.shape()[0]))


def _read_only(value: Any) -> Any:
    """Writing to a copy would seem to edit the tree, and change no prediction."""
    if isinstance(value, np.ndarray):
        value.flags.writeable = False
    return value

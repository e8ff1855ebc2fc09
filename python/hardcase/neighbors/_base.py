"""What the neighbour estimators share: their search parameters and their queries."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from hardcase import _core
from hardcase._data import (
    Array,
    Data,
    Matrix,
    RandomState,
    check_choice,
    check_integer,
    check_number,
    draw_seed,
    read_features,
    runtime,
    to_sparse,
)

_Class = TypeVar("_Class", bound=type)

ALGORITHMS = ("auto", "brute", "kd_tree", "approximate")
MODES = ("connectivity", "distance")
_SYNONYMS = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan"}

_PARAMETERS = """\
    algorithm : {"auto", "brute", "kd_tree", "approximate"}, default="auto"
        Only "approximate" is inexact. "auto" chooses between the other two by a short trial on the data. Sparse rows
        are always searched exactly, by an inverted index.
    leaf_size : int, default=30
        A tuning hint for scikit-learn's trees, which changes no result. Our leaves are as wide as the vectors.
    metric : {"minkowski", "euclidean", "manhattan", "cosine"}, default="minkowski"
        The distance. "l2", "l1" and "cityblock" are understood too.
    p : {1, 2}, default=2
        The power of "minkowski": 1 is Manhattan and 2 is Euclidean.
    metric_params : None
        None of our metrics takes any.
    target_recall : float, default=0.99
        The share of the true neighbours that an approximate search works to find.
    random_state : int, RandomState, Generator or None, default=0
        Seeds an approximate search.
    n_jobs : int, default=None
        Threads. None is all usable cores.
    verbose : bool, default=False
        Show a progress bar."""


def fills_in(mark: str, text: str) -> Callable[[_Class], _Class]:
    """A decorator that puts `text`, which several classes share, in place of `mark` in a class's docstring."""

    def fill(cls: _Class) -> _Class:
        cls.__doc__ = cls.__doc__ and cls.__doc__.replace(mark, text.strip())
        return cls

    return fill


document = fills_in("{search}", _PARAMETERS)


def resolve_metric(metric: str, p: float = 2) -> str:
    """The core's name for a metric."""
    metric = check_choice("metric", metric, ["minkowski", "euclidean", "manhattan", "cosine", *_SYNONYMS])
    if metric == "minkowski":
        return "euclidean" if check_choice("p", p, (1, 2)) == 2 else "manhattan"
    return _SYNONYMS.get(metric, metric)


class NeighborSearch(BaseEstimator):
    """An estimator that can be asked for neighbours. Subclasses set `_index` when they fit."""

    n_neighbors: int
    algorithm: str
    leaf_size: int
    metric: str
    p: float
    metric_params: None
    target_recall: float
    random_state: RandomState
    n_jobs: int | None
    verbose: bool
    _index: _core.NeighborIndex | _core.NeighborVotes

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _search_settings(self) -> dict[str, Any]:
        check_integer("n_neighbors", self.n_neighbors)
        check_integer("leaf_size", self.leaf_size)
        if self.metric_params not in (None, {}):
            raise ValueError(f"metric_params must be None, since no metric here takes any; got {self.metric_params!r}")
        return {
            "metric": resolve_metric(self.metric, self.p),
            "algorithm": check_choice("algorithm", self.algorithm, ALGORITHMS),
            "target_recall": check_number("target_recall", self.target_recall, high=1, ends="(]"),
            "max_candidates": None,
            "seed": draw_seed(self.random_state),
        }

    def _keep(self, index: _core.NeighborIndex | _core.NeighborVotes, settings: dict[str, Any], n_rows: int) -> None:
        self._index = index
        self.effective_metric_: str = settings["metric"]
        self.effective_metric_params_: dict[str, Any] = {}
        self.n_samples_fit_ = n_rows

    def _read_queries(self, X: Data) -> Matrix | None:
        # check_is_fitted takes longer than a query.
        if not hasattr(self, "_index"):
            raise NotFittedError(f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first.")
        return None if X is None else read_features(self, X, reset=False)

    def kneighbors(
        self,
        X: Data = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
        *,
        return_recall: bool = False,
    ) -> Any:
        """The nearest fitted rows of each query, by distance and then by position.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_queries, n_features), default=None
            The queries. None asks for each fitted row's nearest other rows, which takes half the work.
        n_neighbors : int, default=None
            How many, if not the estimator's own number.
        return_distance : bool, default=True
            Return the distances too.
        return_recall : bool, default=False
            Return the recall too.

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            In float64, exact even if the search is not. Only with `return_distance`.
        indices : ndarray of shape (n_queries, n_neighbors)
            Positions among the fitted rows.
        recall : float
            The share of the true neighbours that was found, estimated on a sample of the queries, or 1 if the search
            was exact. Only with `return_recall`.
        """
        queries = self._read_queries(X)
        count = check_integer("n_neighbors", self.n_neighbors if n_neighbors is None else n_neighbors)
        found = self._index.search(queries, count, runtime(self.n_jobs, self.verbose))
        wanted = found[0 if return_distance else 1 : 3 if return_recall else 2]
        return wanted if len(wanted) > 1 else found[1]

    def kneighbors_graph(self, X: Data = None, n_neighbors: int | None = None, mode: str = "connectivity") -> Matrix:
        """`kneighbors` as a sparse matrix, whose rows are stored nearest first.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_queries, n_features), default=None
            The queries. None asks for each fitted row's nearest other rows.
        n_neighbors : int, default=None
            How many, if not the estimator's own number.
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether the entries are ones or distances.

        Returns
        -------
        sparse matrix of shape (n_queries, n_samples_fit)
            In CSR format.
        """
        check_choice("mode", mode, MODES)
        distances, indices = self.kneighbors(X, n_neighbors)
        values: Array = distances.ravel() if mode == "distance" else np.ones(indices.size)
        offsets = np.arange(0, indices.size + 1, indices.shape[1])
        return to_sparse((values, indices.ravel(), offsets), (len(indices), self.n_samples_fit_))

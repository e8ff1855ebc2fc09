"""Neighbour search without labels."""

from typing import Self

from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from hardcase import _core
from hardcase._data import Data, Matrix, RandomState, check_choice, read_features, runtime
from hardcase.neighbors._base import MODES, NeighborSearch, document


class _UnlabeledSearch(NeighborSearch):
    def fit(self, X: Data, y: Data = None) -> Self:
        """Keep the rows to search among. The first query builds the index that later ones reuse.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows. They are not copied if they are C-ordered or CSR floats, so fit again if you change them.
        y : None
            Unused.

        Returns
        -------
        self
            The fitted estimator.
        """
        settings, rows = self._search_settings(), read_features(self, X, reset=True)
        self._keep(_core.NeighborIndex(rows, settings, runtime(self.n_jobs)), settings, rows.shape[0])
        return self


@document
class NearestNeighbors(_UnlabeledSearch):
    """Find the nearest rows.

    An exact search equals sorting all rows by their float64 distance, and then by position.

    Parameters
    ----------
    n_neighbors : int, default=5
        How many neighbours a query gets.
    {search}

    Attributes
    ----------
    effective_metric_ : str
        "euclidean", "manhattan" or "cosine".
    n_samples_fit_ : int
        The number of fitted rows.

    Examples
    --------
    >>> from hardcase.neighbors import NearestNeighbors
    >>> NearestNeighbors(n_neighbors=2).fit([[0], [1], [3], [7]]).kneighbors([[2.5]])
    (array([[0.5, 1.5]]), array([[2, 1]]))
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str = "minkowski",
        p: float = 2,
        metric_params: None = None,
        target_recall: float = 0.99,
        random_state: RandomState = 0,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.target_recall = target_recall
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose


@document
class KNeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _UnlabeledSearch):
    """Turn rows into a sparse graph of neighbours, for scikit-learn's estimators with `metric="precomputed"`.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default="distance"
        Whether the entries are distances or ones.
    n_neighbors : int, default=5
        Neighbours in each row of the graph. "distance" gives one more, because a fitted row finds itself.
    {search}

    Attributes
    ----------
    effective_metric_ : str
        "euclidean", "manhattan" or "cosine".
    n_samples_fit_ : int
        The number of fitted rows.

    Examples
    --------
    >>> from sklearn.cluster import DBSCAN
    >>> from sklearn.pipeline import make_pipeline
    >>> from hardcase.neighbors import KNeighborsTransformer
    >>> clusters = make_pipeline(KNeighborsTransformer(n_neighbors=2), DBSCAN(2, min_samples=2, metric="precomputed"))
    >>> clusters.fit_predict([[0], [1], [2], [20], [21], [22]])
    array([0, 0, 0, 1, 1, 1])
    """

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str = "minkowski",
        p: float = 2,
        metric_params: None = None,
        target_recall: float = 0.99,
        random_state: RandomState = 0,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.mode = mode
        self.n_neighbors = n_neighbors
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.target_recall = target_recall
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @property
    def _n_features_out(self) -> int:
        return self.n_samples_fit_

    def _search_settings(self) -> dict[str, object]:
        check_choice("mode", self.mode, MODES)
        return super()._search_settings()

    def transform(self, X: Data) -> Matrix:
        """The graph from the rows of `X` to the fitted rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_queries, n_features)
            The queries.

        Returns
        -------
        sparse matrix of shape (n_queries, n_samples_fit)
            In CSR format, each row stored nearest first.
        """
        return self.kneighbors_graph(X, self.n_neighbors + (self.mode == "distance"), self.mode)


def kneighbors_graph(
    X: Data,
    n_neighbors: int,
    *,
    mode: str = "connectivity",
    metric: str = "minkowski",
    p: float = 2,
    metric_params: None = None,
    include_self: bool | str = False,
    algorithm: str = "auto",
    n_jobs: int | None = None,
) -> Matrix:
    """The directed graph from each row to its nearest rows.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The rows.
    n_neighbors : int
        Neighbours of each row.
    mode : {"connectivity", "distance"}, default="connectivity"
        Whether the entries are ones or distances.
    metric, p, metric_params : optional
        As for :class:`NearestNeighbors`.
    include_self : bool or "auto", default=False
        Whether a row can be its own neighbour. "auto" means so for "connectivity" alone.
    algorithm, n_jobs : optional
        As for :class:`NearestNeighbors`.

    Returns
    -------
    sparse matrix of shape (n_samples, n_samples)
        In CSR format.

    Examples
    --------
    >>> from hardcase.neighbors import kneighbors_graph
    >>> kneighbors_graph([[0], [1], [3]], 1, mode="distance").toarray()
    array([[0., 1., 0.],
           [1., 0., 0.],
           [0., 2., 0.]])
    """
    if check_choice("include_self", include_self, (True, False, "auto")) == "auto":
        include_self = mode == "connectivity"
    search = NearestNeighbors(
        n_neighbors, algorithm=algorithm, metric=metric, p=p, metric_params=metric_params, n_jobs=n_jobs
    )
    return search.fit(X).kneighbors_graph(X if include_self else None, mode=mode)

"""Classification by the votes of the nearest rows."""

from typing import Any, Self

from sklearn.base import ClassifierMixin

from hardcase import _core
from hardcase._data import (
    Array,
    ClassWeight,
    Data,
    RandomState,
    check_choice,
    check_integer,
    read_classes,
    read_features,
    row_weights,
    runtime,
)
from hardcase._data.portable import Portable
from hardcase.neighbors._base import NeighborSearch, document


@document
class KNeighborsClassifier(Portable, ClassifierMixin, NeighborSearch):
    """Let the nearest rows vote, each with its weight and its class's cost.

    Parameters
    ----------
    n_neighbors : int, default=5
        How many rows vote.
    weights : {"uniform", "distance"}, default="uniform"
        "distance" divides each vote by its distance. Neighbours at distance zero, if there are any, then vote alone.
    class_weight : dict or "balanced", default=None
        The cost of each class, which multiplies its votes.
    {search}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    effective_metric_ : str
        "euclidean", "manhattan" or "cosine".
    n_samples_fit_ : int
        The number of fitted rows.

    Examples
    --------
    >>> from hardcase.neighbors import KNeighborsClassifier
    >>> X, y = [[0], [1], [2], [9]], ["fine", "fine", "fraud", "fraud"]
    >>> KNeighborsClassifier(3, class_weight={"fraud": 6}).fit(X, y).predict_proba([[1.2]])
    array([[0.25, 0.75]])
    """

    _model_kind = "neighbors.classifier"
    _index: _core.NeighborVotes

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: str | None = "uniform",
        class_weight: ClassWeight = None,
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
        self.weights = weights
        self.class_weight = class_weight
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
    def outputs_2d_(self) -> bool:
        """Always False, since there is one output."""
        self._read_queries(None)
        return False

    def _rule(self) -> tuple[int, str]:
        weights = check_choice("weights", self.weights, ("uniform", "distance", None))
        return check_integer("n_neighbors", self.n_neighbors), weights or "uniform"

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Keep the rows and their labels. The first prediction builds the index that later ones reuse.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows. They are not copied if they are C-ordered or CSR floats, so fit again if you change them.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Multiplies each row's vote. A row of weight zero takes no place among the voters.

        Returns
        -------
        self
            The fitted estimator.
        """
        settings, rule, rows = self._search_settings(), self._rule(), read_features(self, X, reset=True)
        labels = read_classes(y, rows.shape[0])
        weights = row_weights(sample_weight, self.class_weight, labels)
        model = _core.NeighborVotes.fit(rows, labels.codes, weights, rule, settings, runtime(self.n_jobs))
        self._keep(model, settings, rows.shape[0])
        self.classes_ = labels.classes
        return self

    def predict_proba(self, X: Data) -> Array:
        """Each class's share of the votes.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_queries, n_features) or None
            The rows to classify. None judges each fitted row by the others.

        Returns
        -------
        ndarray of shape (n_queries, n_classes)
            In the order of `classes_`.
        """
        queries = self._read_queries(X)
        return self._index.vote(queries, self._rule(), runtime(self.n_jobs, self.verbose))

    def predict(self, X: Data) -> Array:
        """The class with the most votes; the first in `classes_` of any that tie.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_queries, n_features) or None
            The rows to classify. None judges each fitted row by the others.

        Returns
        -------
        ndarray of shape (n_queries,)
            The labels.
        """
        shares = self.predict_proba(X)
        return self.classes_[shares.argmax(axis=1)]

    def _to_model(self) -> tuple[Any, dict[str, Any]]:
        return self._index.with_rule(self._rule()), {}

    def _from_model(self, file: bytes, extras: dict[str, Any] | None) -> None:
        model = _core.NeighborVotes(file)
        rule, settings, n_rows = model.settings()
        self._keep(model, settings, n_rows)
        if extras is None:
            self.n_neighbors, self.weights = rule
            self.metric, self.algorithm = settings["metric"], settings["algorithm"]
            self.target_recall, self.random_state = settings["target_recall"], settings["seed"]

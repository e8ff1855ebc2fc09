"""The four classifiers that label a graph. `W` is its weights, `D` its degrees, and `L = D - W`."""

import math
from typing import Any

from hardcase._data import Data, Labels, RandomState, check_flag, check_number
from hardcase.semi_supervised._graph_base import GraphClassifier, Kernel, document
from hardcase.semi_supervised._priors import read_class_prior


@document
class LabelSpreading(GraphClassifier):
    """Spread labels along a similarity graph, letting them fade with distance (Zhou et al. 2004).

    The scores are `(1 - alpha) * inv(I - alpha * S) @ Y`, where `S` is the normalised affinity and `Y` the one-hot
    labels. A given label can be overruled, which suits labels with some mistakes.

    Parameters
    ----------
    alpha : float, default=0.92
        How much a row trusts its neighbours over its own label, strictly between 0 and 1.
    {graph}

    Examples
    --------
    >>> from hardcase.semi_supervised import LabelSpreading
    >>> X, y = [[0], [1], [2], [3], [8], [9], [10]], ["low", None, None, None, None, None, "high"]
    >>> LabelSpreading(n_neighbors=2).fit(X, y).transduction_.tolist()
    ['low', 'low', 'low', 'low', 'high', 'high', 'high']
    """

    def __init__(
        self,
        kernel: Kernel = "knn",
        *,
        alpha: float = 0.92,
        gamma: float | None = None,
        n_neighbors: int = 10,
        bandwidth: str | float = "local",
        metric: str = "euclidean",
        algorithm: str = "auto",
        max_iter: int = 1000,
        tol: float = 1e-8,
        unlabeled: Any = "auto",
        random_state: RandomState = 0,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.kernel = kernel
        self.alpha = alpha
        self.gamma = gamma
        self.n_neighbors = n_neighbors
        self.bandwidth = bandwidth
        self.metric = metric
        self.algorithm = algorithm
        self.max_iter = max_iter
        self.tol = tol
        self.unlabeled = unlabeled
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _method(self, labels: Labels) -> dict[str, Any]:
        return {"name": "spreading", "alpha": check_number("alpha", self.alpha, high=1)}


@document
class LabelPropagation(GraphClassifier):
    """Give each unlabelled row the weighted mean of its neighbours' scores (Zhu, Ghahramani & Lafferty 2003).

    The scores minimise `trace(F' L F)`, plus `label_weight` times their squared error on the labelled rows.

    Parameters
    ----------
    label_weight : float, default=inf
        Infinity holds the labels fixed. A finite weight, on the scale of the edge weights, lets them give way.
    class_mass : bool, default=True
        Rescale each class's scores on the unlabelled rows by its share of the labels over its share of all rows'
        scores. Without it, one class tends to take over when labels are very few. Turn it off if the unlabelled rows
        have another mix of classes than the labelled ones.
    {graph}

    Examples
    --------
    >>> from hardcase.semi_supervised import LabelPropagation
    >>> X, y = [[0], [1], [2], [3], [8], [9], [10]], ["low", None, None, None, None, None, "high"]
    >>> LabelPropagation(n_neighbors=2).fit(X, y).transduction_.tolist()
    ['low', 'low', 'low', 'low', 'high', 'high', 'high']
    """

    def __init__(
        self,
        kernel: Kernel = "knn",
        *,
        label_weight: float = math.inf,
        class_mass: bool = True,
        gamma: float | None = None,
        n_neighbors: int = 10,
        bandwidth: str | float = "local",
        metric: str = "euclidean",
        algorithm: str = "auto",
        max_iter: int = 1000,
        tol: float = 1e-8,
        unlabeled: Any = "auto",
        random_state: RandomState = 0,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.kernel = kernel
        self.label_weight = label_weight
        self.class_mass = class_mass
        self.gamma = gamma
        self.n_neighbors = n_neighbors
        self.bandwidth = bandwidth
        self.metric = metric
        self.algorithm = algorithm
        self.max_iter = max_iter
        self.tol = tol
        self.unlabeled = unlabeled
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _method(self, labels: Labels) -> dict[str, Any]:
        return {
            "name": "harmonic",
            "label_weight": check_number("label_weight", self.label_weight, ends="(]"),
            "class_mass": check_flag("class_mass", self.class_mass),
        }


@document
class PoissonLearning(GraphClassifier):
    """Treat labels as sources and sinks, which works with as little as one label a class (Calder et al. 2020).

    The scores solve `L F = Y - mean(Y)` on the labelled rows, in each component of the graph by itself. The
    distributions are their softmax, in units of their mean magnitude. It tends to share the rows evenly among the
    classes, so prefer :class:`LabelSpreading` if classes differ much in size.

    Parameters
    ----------
    class_prior : dict or array-like of shape (n_classes,), default=None
        The classes' true shares, if known. The decision is shifted until each class wins its share of the rows.
    {graph}

    Examples
    --------
    >>> from hardcase.semi_supervised import PoissonLearning
    >>> X, y = [[0], [1], [2], [3], [8], [9], [10]], ["low", None, None, None, None, None, "high"]
    >>> PoissonLearning(n_neighbors=2).fit(X, y).transduction_.tolist()
    ['low', 'low', 'low', 'low', 'high', 'high', 'high']
    """

    def __init__(
        self,
        kernel: Kernel = "knn",
        *,
        class_prior: Data = None,
        gamma: float | None = None,
        n_neighbors: int = 10,
        bandwidth: str | float = "local",
        metric: str = "euclidean",
        algorithm: str = "auto",
        max_iter: int = 1000,
        tol: float = 1e-8,
        unlabeled: Any = "auto",
        random_state: RandomState = 0,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.kernel = kernel
        self.class_prior = class_prior
        self.gamma = gamma
        self.n_neighbors = n_neighbors
        self.bandwidth = bandwidth
        self.metric = metric
        self.algorithm = algorithm
        self.max_iter = max_iter
        self.tol = tol
        self.unlabeled = unlabeled
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _method(self, labels: Labels) -> dict[str, Any]:
        return {"name": "poisson", "class_prior": read_class_prior(self.class_prior, labels)}


@document
class MinCutClassifier(GraphClassifier):
    """Separate the labelled classes by cutting the lightest set of edges (Blum & Chawla 2001).

    It suits clusters with a clear gap between them. Otherwise the lightest cut often just rings the few labelled
    rows of one class. With more than two classes, each takes its side of the cut from all the others, and rows on no
    such side get the harmonic solution.

    Parameters
    ----------
    {graph}

    Examples
    --------
    >>> from hardcase.semi_supervised import MinCutClassifier
    >>> X, y = [[0], [1], [2], [3], [8], [9], [10]], ["low", None, None, None, None, None, "high"]
    >>> MinCutClassifier(n_neighbors=2).fit(X, y).transduction_.tolist()
    ['low', 'low', 'low', 'low', 'high', 'high', 'high']
    """

    def __init__(
        self,
        kernel: Kernel = "knn",
        *,
        gamma: float | None = None,
        n_neighbors: int = 10,
        bandwidth: str | float = "local",
        metric: str = "euclidean",
        algorithm: str = "auto",
        max_iter: int = 1000,
        tol: float = 1e-8,
        unlabeled: Any = "auto",
        random_state: RandomState = 0,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.kernel = kernel
        self.gamma = gamma
        self.n_neighbors = n_neighbors
        self.bandwidth = bandwidth
        self.metric = metric
        self.algorithm = algorithm
        self.max_iter = max_iter
        self.tol = tol
        self.unlabeled = unlabeled
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _method(self, labels: Labels) -> dict[str, Any]:
        return {"name": "min_cut"}

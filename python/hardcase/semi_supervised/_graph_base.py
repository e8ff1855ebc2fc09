"""What the classifiers that label a graph share: building it, solving on it, and attaching new rows."""

import copy
import warnings
from collections.abc import Callable
from typing import Any, Self, TypeAlias

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, gen_batches
from sklearn.utils.validation import check_is_fitted

from hardcase import _core
from hardcase._data import (
    Array,
    Data,
    Labels,
    Matrix,
    RandomState,
    Runtime,
    as_matrix,
    check_choice,
    check_integer,
    check_number,
    read_features,
    runtime,
)
from hardcase.graph._affinity import Linker, build_graph
from hardcase.neighbors._base import fills_in
from hardcase.semi_supervised._base import SemiSupervisedClassifier

Kernel: TypeAlias = str | Callable[[Matrix, Matrix], Data]

_PARAMETERS = """\
    kernel : {"knn", "rbf", "precomputed"} or callable, default="knn"
        "knn" is :func:`hardcase.graph.affinity_graph`, in memory linear in the rows. "rbf" joins all pairs, in
        up to 20 bytes for each. With "precomputed", `X` is the graph in `fit`, and the affinities of new
        rows to the fitted ones in `predict`. A callable gives the affinities of the fitted rows to some others.
    gamma : float, default=None
        Only for "rbf": makes the weights `exp(-gamma * distance**2)`. None takes the scale from `bandwidth`.
    n_neighbors : int, default=10
        How many nearest rows each is joined to, or all the others if there are no more.
    bandwidth : {"local", "global"} or float, default="local"
        As for :func:`hardcase.graph.affinity_graph`. "rbf" has one scale, so there "local" means "global".
    metric : {"euclidean", "manhattan", "cosine"}, default="euclidean"
        The distance.
    algorithm : {"auto", "exact", "approximate", "brute", "kd_tree"}, default="auto"
        As for :func:`hardcase.graph.affinity_graph`: "auto" is approximate above 20,000 dense rows.
    max_iter : int, default=1000
        The most iterations of the solver.
    tol : float, default=1e-8
        The error allowed in the scores, relative to the largest.
    unlabeled : "auto", None or a label, default="auto"
        What marks unlabelled rows beside missing values. "auto" is -1 if nothing is missing.
    random_state : int, RandomState, Generator or None, default=0
        Seeds an approximate search.
    n_jobs : int, default=None
        Threads. None is all usable cores.
    verbose : bool, default=False
        Show progress bars.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    transduction_ : ndarray of shape (n_samples,)
        The label of every fitted row.
    label_distributions_ : ndarray of shape (n_samples, n_classes)
        Every fitted row's distribution over `classes_`. It is not calibrated.
    scores_ : ndarray of shape (n_samples, n_classes)
        The solution of the method's equations, from which the distributions come.
    unreached_ : ndarray of shape (n_samples,)
        Whether no path leads from a label to the row. Its distribution is then `class_prior_`.
    class_prior_ : ndarray of shape (n_classes,)
        Each class's share of the labels, unless it was given.
    affinity_matrix_ : {ndarray, sparse matrix} of shape (n_samples, n_samples)
        The graph, which is dense for "rbf". Pass it with `kernel="precomputed"` to fit again without building it.
    neighbor_recall_ : float
        The estimated share of the true neighbours that the graph has; 1 if it is exact or was given.
    X_ : {ndarray, sparse matrix} of shape (n_samples, n_features)
        The fitted rows, which are not copied if they are C-ordered or CSR floats.
    n_iter_ : int
        The solver's iterations.
    unlabeled_ : object
        The marker of unlabelled rows that `fit` settled on, or None."""

document = fills_in("{graph}", _PARAMETERS)


class GraphClassifier(SemiSupervisedClassifier):
    """Labels the nodes of a similarity graph, by the method that a subclass names."""

    kernel: Kernel
    gamma: float | None
    n_neighbors: int
    bandwidth: str | float
    metric: str
    algorithm: str
    max_iter: int
    tol: float
    random_state: RandomState
    n_jobs: int | None
    verbose: bool

    def _method(self, labels: Labels) -> dict[str, Any]:
        """The name and checked parameters of the core's method."""
        raise NotImplementedError

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.kernel == "precomputed"
        return tags

    def fit(self, X: Data, y: Data) -> Self:
        """Label every row.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            All rows, labelled or not. A precomputed graph is square and non-negative; its diagonal is ignored, and
            it is averaged with its transpose.
        y : array-like of shape (n_samples,)
            The labels, with unlabelled rows marked as `unlabeled` says.

        Returns
        -------
        self
            The fitted estimator.
        """
        # If this fit fails, the last one's results must not be served under the new classes.
        if hasattr(self, "transduction_"):
            del self.transduction_
        rows, run = read_features(self, X, reset=True), runtime(self.n_jobs, self.verbose)
        problem = self._pose(y, rows.shape[0])
        graph, linker, recall = self._build_graph(rows, run)
        self._solve(graph, *problem)
        self.X_, self.affinity_matrix_, self._linker, self.neighbor_recall_ = rows, graph, linker, recall
        return self

    def _relabel(self, y: Data) -> Self:
        """A copy that is fitted on other labels for the same rows, and shares the graph."""
        other = copy.copy(self)
        other._solve(self.affinity_matrix_, *other._pose(y, self.X_.shape[0]))
        return other

    def _pose(self, y: Data, n_rows: int) -> tuple[Labels, dict[str, Any], float, int]:
        """Check what the solver needs, before any time goes on the graph."""
        tol, max_iter = check_number("tol", self.tol, ends="[)"), check_integer("max_iter", self.max_iter)
        labels = self._fit_labels(y, n_rows)
        return labels, self._method(labels), tol, max_iter

    def _solve(self, graph: Matrix, labels: Labels, method: dict[str, Any], tol: float, max_iter: int) -> None:
        found = _core.propagate(graph, labels.codes, method, tol, max_iter, runtime(self.n_jobs, self.verbose))
        self.label_distributions_: Array = found["distributions"]
        self.transduction_: Array = labels.classes[self.label_distributions_.argmax(axis=1)]
        self.scores_, self.unreached_, self.class_prior_ = found["scores"], found["unreached"], found["priors"]
        self.n_iter_: int = max(1, found["n_iter"])
        if not found["converged"]:
            message = f"The solver reached max_iter={max_iter} with an error of {found['error']:.1e}, above tol={tol}."
            warnings.warn(f"{message} Raise max_iter, or use bandwidth='local'.", ConvergenceWarning, stacklevel=3)
        if n_unreached := np.count_nonzero(self.unreached_):
            message = f"{n_unreached} rows are in parts of the graph that no label reaches, and got the class priors."
            advice = "They are flagged in unreached_. Label one of each part, or raise n_neighbors."
            warnings.warn(f"{message} {advice}", UserWarning, stacklevel=3)

    def _build_graph(self, rows: Matrix, run: Runtime) -> tuple[Matrix, Linker | None, float]:
        kernel = self.kernel
        if not callable(kernel):
            check_choice("kernel", kernel, ("knn", "rbf", "precomputed"))
        gamma = None if self.gamma is None else check_number("gamma", self.gamma)
        if gamma and kernel != "rbf":
            raise ValueError(f"gamma must be None unless kernel='rbf'; got {gamma} with kernel={kernel!r}")
        if callable(kernel):
            graph = as_matrix(kernel(rows, rows), "the kernel's result")
            if graph.shape != (rows.shape[0],) * 2:
                raise ValueError(
                    f"kernel must give an affinity for each pair of {rows.shape[0]} rows; got {graph.shape}"
                )
            return graph, None, 1.0
        if kernel == "precomputed":
            return rows, None, 1.0
        bandwidth = self.bandwidth
        if kernel == "rbf":
            bandwidth = gamma**-0.5 if gamma else "global" if bandwidth == "local" else bandwidth
        return build_graph(
            rows,
            run,
            n_neighbors=self.n_neighbors,
            bandwidth=bandwidth,
            complete=kernel == "rbf",
            metric=self.metric,
            algorithm=self.algorithm,
            random_state=self.random_state,
        )

    def predict_proba(self, X: Data) -> Array:
        """The mean distribution of each new row's neighbours in the graph, weighted by affinity.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_queries, n_features)
            The new rows. For the fitted ones, use `label_distributions_`.

        Returns
        -------
        ndarray of shape (n_queries, n_classes)
            In the order of `classes_`. A row with no affinity to any gets `class_prior_`.
        """
        check_is_fitted(self, "transduction_")
        rows, run = read_features(self, X, reset=False), runtime(self.n_jobs, self.verbose)
        known, kernel = (self.label_distributions_, self.class_prior_.tolist()), self.kernel
        if self._linker is not None:
            return self._linker.average(rows, *known, run)
        if not callable(kernel):
            return _core.average_distributions(*known, rows, run)
        # A callable links each new row to every fitted one.
        batches = gen_batches(rows.shape[0], max(16, 2**19 // len(self.transduction_)))
        links = (as_matrix(as_matrix(kernel(self.X_, rows[batch]), "the kernel's result").T) for batch in batches)
        return np.vstack([_core.average_distributions(*known, part, run) for part in links])

    def predict(self, X: Data) -> Array:
        """The most likely class of each new row.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_queries, n_features)
            The new rows. For the fitted ones, use `transduction_`.

        Returns
        -------
        ndarray of shape (n_queries,)
            The labels.
        """
        probabilities = self.predict_proba(X)
        return self.classes_[probabilities.argmax(axis=1)]

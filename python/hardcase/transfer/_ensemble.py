"""The locally weighted ensemble (Gao, Fan, Jiang and Han, 2008).

With V_T the cluster of a row x, and V_M the target's rows that member M labels as it labels x, M's similarity at x is

    s_M(x) = 2 |V_M ∩ V_T| / (|V_M| + |V_T|).

Both sets depend only on a cluster and a class, so one table of counts for each member gives all of s in linear time.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.metrics.cluster import contingency_matrix
from sklearn.utils import Tags, assert_all_finite

from hardcase._data import Array, Data, Matrix, RandomState, check_choice, check_integer, check_number, runtime
from hardcase._schemes import (
    SharedRows,
    count_values,
    inherit_input_tags,
    is_estimator,
    map_fits,
    member_seeds,
    probabilities,
    select_rows,
)
from hardcase.transfer._base import Task, WithProbabilities
from hardcase.transfer._clusters import (
    NO_CLUSTER,
    GivenClusters,
    GraphClusters,
    Placement,
    graph_clusters,
    spherical_k_means,
)
from hardcase.transfer._graphs import Neighborhood, cluster_means
from hardcase.transfer._precedent import Precedent
from hardcase.transfer._representation import Representation

_IMPUTATION_STEPS = 50
_SOURCE_SAMPLE = 5000
#: The search of sparse rows is exact, so the graph is of at most this many, and the others join it as new rows do.
_SPARSE_SAMPLE = 20_000


class LocalVerdict(NamedTuple):
    """What :meth:`LocallyWeightedEnsemble.explain` says about rows. Each field has one row for each of them."""

    probabilities: Array
    weights: Array
    similarities: Array
    clusters: Array
    adjusted: Array


class LocallyWeightedEnsemble(WithProbabilities):
    """Models from several sources, weighted at each target row by how well they agree with the target's clusters.

    Where the members agree too little with a row's cluster, the cluster decides. Where there is no cluster to trust,
    the answer is the members' plain average. No target labels are needed.

    Parameters
    ----------
    estimators : list of classifiers
        Each is fitted on each source. One wrapped in :class:`sklearn.frozen.FrozenEstimator` is used as it is. If
        that leaves classes that no members compare, each is also fitted on all labelled rows, the target's included.
    clusterer : "graph", "spherical" or a clusterer, default="graph"
        "graph" smooths the members' probabilities over the target's neighbour graph, and uses the clusters that form
        only if they pass its tests. "spherical" is the paper's k-means on cosines, with one cluster for each class.
        It and any other clusterer are believed without a test, and do harm where clusters are not classes.
    threshold : float, default=0.7
        A row is adjusted to its cluster if its members' mean similarity is below this. 0 adjusts none.
    min_purity : float, default=0.5
        Unless `clusterer` is "graph", the sources are clustered too. If under this share of their rows are of their
        cluster's commonest class, the answer is the plain average. Two classes always reach 0.5.
    n_neighbors : int, default=10
        The neighbours of a row in the graph. With other clusterers, a new row joins its nearest row's cluster.
    metric : {"auto", "cosine", "euclidean", "manhattan"}, default="auto"
        The distance between rows. "auto" is "cosine" if most values are zero, and otherwise "euclidean".
    representation : transformer, default=None
        Gives the numeric features by which rows are compared. By default they are the input of the last step of the
        first pipeline in `estimators`, or `X` if there is none.
    unlabeled : "auto", None or a label, default="auto"
        What marks unlabelled rows beside missing values.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the members, the representation and the clustering.
    n_jobs : int, default=None
        Threads. None is all usable cores.
    verbose : bool, default=False
        Show progress bars.

    Attributes
    ----------
    estimators_ : list
        The members: the frozen ones, and then each of the others for each source in turn. They predict positions in
        `classes_`.
    weights_ : ndarray of shape (n_target_samples, n_members)
        Each member's weight at each target row. A row's weights sum to 1.
    similarities_ : ndarray of shape (n_target_samples, n_members)
        The agreement from which the weights come, from 0 to 1. It is 1 for rows in no cluster.
    clusters_ : ndarray of shape (n_target_samples,)
        Each target row's cluster, or -1 if it got the plain average.
    adjusted_ : ndarray of shape (n_target_samples,)
        Whether a target row's cluster decided it.
    transduction_ : ndarray of shape (n_samples,)
        Every row's label, given or predicted.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import LogisticRegression
    >>> rng, y = np.random.default_rng(0), np.arange(400) % 2
    >>> source = rng.normal(size=(400, 30)) + np.outer(y, np.r_[6, np.zeros(29)])
    >>> target = rng.normal(size=(400, 30)) + np.outer(y, np.r_[2, 8, np.zeros(28)]) + 2 * np.eye(30)[0]
    >>> model = LocallyWeightedEnsemble([LogisticRegression()]).fit(np.r_[source, target], np.r_[y, [-1] * 400])
    >>> LogisticRegression().fit(source, y).score(target, y), model.score(target, y)
    (0.8..., 1.0)
    """

    def __init__(
        self,
        estimators: Sequence[Any],
        clusterer: Any = "graph",
        *,
        threshold: float = 0.7,
        min_purity: float = 0.5,
        n_neighbors: int = 10,
        metric: str = "auto",
        representation: Any = None,
        unlabeled: Any = "auto",
        random_state: RandomState = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.estimators = estimators
        self.clusterer = clusterer
        self.threshold = threshold
        self.min_purity = min_purity
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.representation = representation
        self.unlabeled = unlabeled
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def explain(self, X: Data) -> LocalVerdict:
        """The probabilities of any target rows, with the weights, similarities, clusters and adjustments behind them.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows of the target domain, seen in `fit` or new.

        Returns
        -------
        LocalVerdict
            A named tuple, whose fields are as the attributes of the same names.
        """
        return self._explain(self._read_queries(X))

    def __sklearn_tags__(self) -> Tags:
        tags = inherit_input_tags(super().__sklearn_tags__(), list(self._source_models()))
        tags.input_tags.allow_nan = tags.input_tags.pairwise = False
        return tags

    def _source_models(self) -> Sequence[Any]:
        if not (isinstance(self.estimators, list | tuple) and self.estimators):
            raise TypeError(f"estimators must be a list of one or more classifiers; got {self.estimators!r}")
        return self.estimators

    def _fit(self, X: Data, task: Task) -> Array | None:
        self._threshold = check_number("threshold", self.threshold, 0, 1, "[]")
        check_number("min_purity", self.min_purity, 0, 1, "[]")
        check_integer("n_neighbors", self.n_neighbors)
        check_choice("metric", self.metric, ("auto", "cosine", "euclidean", "manhattan"))
        if not (is_estimator(self.clusterer) and hasattr(self.clusterer, "fit_predict")):
            check_choice("clusterer", self.clusterer, ("graph", "spherical"))
        self._representation = Representation(self.representation, self.estimators, X, task, self.random_state)
        seeds = member_seeds(self.random_state, 2)
        self._fit_members(X, task, seeds[0])

        rows = np.flatnonzero(task.is_target)
        tables = self._ask_members(select_rows(X, rows)) if rows.size else np.empty((1, 0, len(self.classes_)))
        self._structure = self._find_structure(X, task, tables, seeds[1]) if rows.size > 1 else None
        placement = _nowhere(rows.size) if self._structure is None else self._structure.placement
        self._similarity = _similarity_tables(tables.argmax(axis=2), placement.clusters, len(self.classes_))
        self._consensus = np.zeros(self._similarity.shape[1:])
        weighted = self._combine(tables, placement._replace(memberships=None))
        is_reliable = weighted.similarities.mean(axis=1) >= self._threshold
        clusters = placement.clusters[is_reliable] % len(self._consensus)
        self._consensus = cluster_means(weighted.probabilities[is_reliable], clusters, len(self._consensus))
        found, self.weights_, self.similarities_, self.clusters_, self.adjusted_ = self._combine(tables, placement)
        return found.argmax(axis=1)

    def _fit_members(self, X: Data, task: Task, seed: int) -> None:
        frozen = [self._in_codes(each) for each in self.estimators if isinstance(each, FrozenEstimator)]
        learners = [
            self._learner(each, "each of estimators", reseed=self.random_state is not None)
            for each in self.estimators
            if not isinstance(each, FrozenEstimator)
        ]
        sources = [
            np.flatnonzero(task.is_example & (task.domains == at)) for at in np.unique(task.domains[task.is_example])
        ]
        taught = [member.classes_ for member in frozen] + [task.codes[rows] for rows in sources if learners]
        if not _are_comparable(taught, len(self.classes_)):
            if not learners:
                raise ValueError(
                    f"estimators must between them tell apart all of {self.classes_.tolist()}, but the frozen models "
                    "share too few classes. Add an estimator that is not frozen, to be fitted on the labelled rows."
                )
            sources.append(np.flatnonzero(task.is_labeled))
        jobs = [(learner, rows) for rows in sources for learner in learners]
        seeds, shared = member_seeds(seed, len(jobs)), SharedRows(X)

        def fit(at: int) -> Any:
            learner, rows = jobs[at]
            return learner.fit(shared, task.codes, rows=rows, seed=seeds[at]).estimator

        self.estimators_: list[Any] = list(frozen)
        if jobs:
            n_values = count_values(X) // len(sources)
            self.estimators_ += map_fits(
                learners, fit, range(len(jobs)), n_jobs=self.n_jobs, n_values=n_values, verbose=self.verbose
            )

    def _ask_members(self, X: Data) -> Array:
        """Probabilities, of shape (members, rows, classes)."""
        shared = SharedRows(X)
        tables = np.array([probabilities(*shared.pose(member), len(self.classes_)) for member in self.estimators_])
        assert_all_finite(tables, input_name="the members' probabilities")
        knows = np.array([np.isin(range(len(self.classes_)), member.classes_) for member in self.estimators_])
        return tables if knows.all() else _impute_unknown_classes(tables, knows)

    def _find_structure(self, X: Data, task: Task, tables: Array, seed: int) -> GraphClusters | GivenClusters | None:
        run, n_classes = runtime(self.n_jobs, self.verbose), len(self.classes_)
        features = self._representation.transform(select_rows(X, np.flatnonzero(task.is_target)))
        mean, codes, sample = tables.mean(axis=0), task.codes[task.is_target], None
        if self.clusterer == "graph" and sparse.issparse(features) and len(codes) > _SPARSE_SAMPLE:
            # Labelled rows come first, since they guide the clusters.
            sample = np.sort(np.argsort(np.random.default_rng(seed).random(len(codes)) - (codes >= 0))[:_SPARSE_SAMPLE])
        rows = select_rows(features, sample)
        self._neighborhood = Neighborhood(rows, self.n_neighbors, self.metric, seed, run)
        if n_classes == 1:
            return None
        if self.clusterer == "graph":
            mean[codes >= 0] = np.eye(n_classes)[codes[codes >= 0]]
            graph, sources = self._neighborhood.graph(run), partial(self._precedent, X, task, seed)
            found = graph_clusters(select_rows(mean, sample), rows, graph, self.n_neighbors, sources, self.n_jobs)
            if found is not None and sample is not None:
                found.placement = found.place(*self._neighborhood.attach(features, self.n_neighbors, run), mean)
            return found
        examples = np.flatnonzero(task.is_example)
        if examples.size and self.min_purity > 1 / n_classes:
            clusters = self._cluster(self._representation.transform(select_rows(X, examples)), seed)
            if contingency_matrix(task.codes[examples], clusters).max(axis=0).sum() < self.min_purity * examples.size:
                return None
        return GivenClusters(Placement(self._cluster(features, seed)))

    def _precedent(self, X: Data, task: Task, seed: int) -> Precedent | None:
        """None if the sources' rows are gone."""
        rows = np.random.default_rng(seed).permutation(np.flatnonzero(task.is_example))[:_SOURCE_SAMPLE]
        if rows.size < 2:
            return None
        # Fewer rows get fewer neighbours, which then reach about as far as the target's.
        n_neighbors = int(np.ceil(self.n_neighbors * min(1, rows.size / min(task.is_target.sum(), _SOURCE_SAMPLE))))
        features, run = self._representation.transform(select_rows(X, rows)), runtime(self.n_jobs, self.verbose)
        graph = Neighborhood(features, n_neighbors, self._neighborhood.metric, seed, run).graph(run)
        return Precedent(features, task.codes[rows], graph)

    def _cluster(self, features: Matrix, seed: int) -> Array:
        if self.clusterer == "spherical":
            return spherical_k_means(features, len(self.classes_), seed)
        clusterer = clone(self.clusterer)
        if self.random_state is not None:
            clusterer.set_params(**{key: seed for key in clusterer.get_params() if key.endswith("random_state")})
        return np.maximum(np.asarray(clusterer.fit_predict(features), np.intp), NO_CLUSTER)

    def _explain(self, X: Data) -> LocalVerdict:
        tables = self._ask_members(X)
        if self._structure is None:
            return self._combine(tables, _nowhere(tables.shape[1]))
        most = self.n_neighbors if isinstance(self._structure, GraphClusters) else 1
        links = self._neighborhood.attach(self._representation.transform(X), most, runtime(self.n_jobs, self.verbose))
        return self._combine(tables, self._structure.place(*links, tables.mean(axis=0)))

    def _probabilities(self, X: Data) -> Array:
        return self._explain(X).probabilities

    def _combine(self, tables: Array, placement: Placement) -> LocalVerdict:
        clusters = placement.clusters
        members = np.arange(len(tables))[:, None]
        similarities = self._similarity[members, clusters, tables.argmax(axis=2)].T
        weights = np.where(similarities.any(axis=1, keepdims=True), similarities, 1)
        weights /= weights.sum(axis=1, keepdims=True)
        weighted = np.einsum("rm,mrc->rc", weights, tables)
        local = self._consensus[clusters] if placement.memberships is None else placement.memberships
        adjusted = (similarities.mean(axis=1) < self._threshold) & local.any(axis=1)
        return LocalVerdict(np.where(adjusted[:, None], local, weighted), weights, similarities, clusters, adjusted)


def _are_comparable(taught: list[Array], n_classes: int) -> bool:
    """Whether a chain of members, which know the class codes in `taught`, joins any two classes."""
    knows = np.array([np.isin(range(n_classes), codes) for codes in taught])
    return connected_components(knows.T @ knows)[0] == 1


def _nowhere(n_rows: int) -> Placement:
    return Placement(np.full(n_rows, NO_CLUSTER))


def _similarity_tables(votes: Array, clusters: Array, n_classes: int) -> Array:
    """s by member, cluster and predicted class. The last cluster is `NO_CLUSTER`, where all members are alike."""
    n_clusters = max(clusters.max(initial=0) + 1, n_classes) + 1
    cells = clusters % n_clusters * n_classes + votes
    counts = np.array([np.bincount(each, minlength=n_clusters * n_classes) for each in cells])
    counts = counts.reshape(len(votes), n_clusters, n_classes)
    tables = 2 * counts / np.maximum(counts.sum(axis=1, keepdims=True) + counts.sum(axis=2, keepdims=True), 1)
    tables[:, NO_CLUSTER] = 1
    return tables


def _impute_unknown_classes(tables: Array, knows: Array) -> Array:
    """A member abstains on a class that it never saw, rather than denying it.

    Its probabilities are conditional on its own classes. It takes the ensemble's for the others and scales its own to
    the rest, which changes the ensemble's; repeating that is EM for the distribution that all members condition on.
    """
    is_known_to_any = knows.any(axis=0)
    mean = np.tile(is_known_to_any / is_known_to_any.sum(), (tables.shape[1], 1))
    for _ in range(_IMPUTATION_STEPS):
        completed = np.where(knows[:, None], tables * (knows @ mean.T)[:, :, None], mean)
        mean = completed.mean(axis=0)
    return completed / completed.sum(axis=2, keepdims=True)

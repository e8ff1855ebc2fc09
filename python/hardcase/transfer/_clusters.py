"""The structure of the target, against which the locally weighted ensemble judges its members.

Graph clusters are our own design. The members' mean probabilities are smoothed over the target's neighbour graph,
and k-means finds where the smoothed values gather. Unlike centring them, this assumes nothing about the class mix.
k-means splits anything, though, so a cluster is trusted only if it passes five tests that need no target labels:

- Size. It fills more than three neighbourhoods. Fewer give too few independent values to show a gap.
- Gap. Along the line to each other cluster, the split explains over 3/4 of the pair's variance. A split of a normal
  hump explains 2/pi and one of a flat spread 3/4, so a single hump does not pass.
- Support. The members give its class at least a third of the probability that they give their favourite there.
- Economy. The share of rows overruled is well below the fall in the graph's normalised cut. Errors that are
  scattered cut many edges, and mending them passes; overruling a coherent region mends few, and fails.
- Precedent. Economy also holds, without its margin, at the cut that the true classes have in the source's own graph.
  Where classes are not clusters in the source, a clean cut in the target is no sign of a class.

Even in a trusted cluster, a row is left to the members where its close surroundings firmly dissent.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from scipy.special import softmax
from sklearn.cluster import kmeans_plusplus
from sklearn.preprocessing import normalize

from hardcase import _core
from hardcase._data import Array, Matrix, Runtime
from hardcase.graph import smooth_scores

#: Smoothing looks about 1 / (1 - alpha) steps away: 2, 10 and 100. The first is a row's close surroundings.
ALPHAS = (0.5, 0.9, 0.99)
_LEAST_NEIGHBORHOODS = 3
_LEAST_GAP = 3 / 4
_LEAST_SUPPORT = 1 / 3
_MOST_COST = 3 / 4
_MOST_DISSENT = 1 / 2
_MAX_STEPS = 100
#: The cluster of a row that is in none.
NO_CLUSTER = -1


class Neighborhood:
    """The target's nearest-neighbour graph, and the means to attach new rows to it."""

    def __init__(self, rows: Matrix, n_neighbors: int, metric: str, seed: int, run: Runtime) -> None:
        self.n_rows = rows.shape[0]
        self.n_neighbors = min(n_neighbors, self.n_rows - 1)
        if metric == "auto":
            n_stored = rows.count_nonzero() if sparse.issparse(rows) else np.count_nonzero(rows)
            metric = "cosine" if 2 * n_stored < self.n_rows * rows.shape[1] else "euclidean"
        self.metric = metric
        self._index = _core.NeighborIndex(rows, _core.graph_search(self.n_rows) | {"metric": metric, "seed": seed}, run)

    def graph(self, run: Runtime) -> Matrix:
        distances, positions, _ = self._index.search(None, self.n_neighbors, run)
        links = self._links(positions, self._is_related(distances))
        return (links + links.T) / 2

    def attach(self, rows: Matrix, most: int, run: Runtime) -> tuple[Matrix, Array]:
        """A matrix that averages over each row's neighbours, and whether the row is a fitted one, which is its own."""
        distances, positions, _ = self._index.search(rows, min(most, self.n_neighbors), run)
        is_linked = self._is_related(distances)
        is_fitted = distances[:, 0] <= (1e-12 if self.metric == "cosine" else 0)
        is_linked[is_fitted, 1:] = False
        return normalize(self._links(positions, is_linked), "l1"), is_fitted

    def _is_related(self, distances: Array) -> Array:
        """Texts without a word in common tie, and would all be joined to the first rows."""
        return distances != (1 if self.metric == "cosine" else np.inf)

    def _links(self, positions: Array, is_linked: Array) -> Matrix:
        offsets = np.r_[0, is_linked.sum(axis=1).cumsum()]
        return sparse.csr_array((np.ones(offsets[-1]), positions[is_linked], offsets), (len(positions), self.n_rows))


class Placement(NamedTuple):
    clusters: Array
    #: For graph clusters, each of which stands for a class: how well each row fits each, as a distribution.
    memberships: Array | None = None


class GivenClusters(NamedTuple):
    """A clusterer's result. A new row joins the cluster of its nearest neighbour."""

    placement: Placement

    def place(self, averager: Matrix, is_fitted: Array, mean: Array) -> Placement:
        # Column 0 stands for no cluster, which a row without neighbours then gets.
        shares = averager @ _indicators(self.placement.clusters + 1, self.placement.clusters.max() + 2)
        return Placement(np.asarray(shares.argmax(axis=1)).ravel() - 1)


class GraphClusters:
    """One cluster for each class, from the probabilities `mean` smoothed with one `alpha`."""

    def __init__(self, mean: Array, close: Array, smoothed: Array, alpha: float, graph: Matrix, least: int) -> None:
        n_classes, votes = mean.shape[1], mean.argmax(axis=1)
        self._alpha, self._close, self._smoothed = alpha, close, smoothed
        self._centres, clusters = _name_clusters(smoothed, votes)
        sizes = np.bincount(clusters, minlength=n_classes)
        support = cluster_means(mean, clusters, n_classes)
        gaps = _gaps(smoothed, clusters, self._centres)
        self._support = support.diagonal()
        self._variance = max(np.sum((smoothed - self._centres[clusters]) ** 2) / (mean.size - len(mean)), 1e-30)
        self._is_trusted = (sizes > least) & (gaps > _LEAST_GAP) & (self._support >= _LEAST_SUPPORT * support.max(1))
        self._centres[sizes == 0] = np.inf
        self.gap = float(gaps[clusters].mean())
        self.placement = self._assign(close, smoothed, np.diff(graph.indptr) > 0)
        result = np.where(self.placement.clusters == NO_CLUSTER, votes, self.placement.clusters)
        # Mending scattered errors in a share d of rows lowers the cut by about 2d / (1 - 1/k). A quarter is charged.
        charge, before = np.mean(result != votes) / (2 - 2 / n_classes), normalized_cut(graph, votes)
        self.is_trusted = self._is_trusted.sum() > 1 and normalized_cut(graph, result) + charge <= _MOST_COST * before
        #: The largest cut at which the clusters would still be worth their charge.
        self.break_even = before - charge

    def place(self, averager: Matrix, is_fitted: Array, mean: Array) -> Placement:
        def extend(values: Array, alpha: float) -> Array:
            own = np.where(is_fitted, 0, 1 - alpha)[:, None]
            return own * mean + (1 - own) * (averager @ values)

        close, smoothed = extend(self._close, ALPHAS[0]), extend(self._smoothed, self._alpha)
        return self._assign(close, smoothed, np.diff(averager.indptr) > 0)

    def _assign(self, close: Array, smoothed: Array, is_linked: Array) -> Placement:
        distances = np.column_stack([np.sum((smoothed - centre) ** 2, axis=1) for centre in self._centres])
        clusters = distances.argmin(axis=1)
        dissent = self._support[clusters] - close[np.arange(len(close)), clusters]
        is_placed = is_linked & self._is_trusted[clusters] & (dissent <= _MOST_DISSENT)
        return Placement(np.where(is_placed, clusters, NO_CLUSTER), softmax(-distances / (2 * self._variance), axis=1))


def graph_clusters(
    mean: Array, graph: Matrix, n_neighbors: int, source_cut: Callable[[], float], n_jobs: int | None
) -> GraphClusters | None:
    """The clusters of the smoothing that leaves the widest gaps, or None if no smoothing gives any to trust."""
    if not graph.nnz:
        return None
    smoothed = [random_walk_mean(graph, mean, alpha, n_jobs) for alpha in ALPHAS]
    least = _LEAST_NEIGHBORHOODS * n_neighbors
    found = [GraphClusters(mean, smoothed[0], *each, graph, least) for each in zip(smoothed, ALPHAS, strict=True)]
    found = [each for each in found if each.is_trusted]
    precedent = source_cut() if found else 0
    return max((each for each in found if precedent <= each.break_even), key=lambda each: each.gap, default=None)


def random_walk_mean(graph: Matrix, values: Array, alpha: float, n_jobs: int | None) -> Array:
    """The mean of `values` where a random walk from each row ends, if it goes on with probability `alpha`."""
    degrees, centre = graph.sum(axis=1)[:, None], values.mean(axis=0)
    roots = np.sqrt(np.where(degrees > 0, degrees, 1))
    return centre + smooth_scores(graph, roots * (values - centre), alpha, tol=1e-6, n_jobs=n_jobs) / roots


def normalized_cut(graph: Matrix, parts: Array) -> float:
    """The share of the edges that join different parts, over the share that would by chance."""
    indicators = _indicators(parts, parts.max() + 1)
    joined = (indicators.T @ graph @ indicators).toarray() / graph.sum()
    by_chance = 1 - np.sum(joined.sum(axis=1) ** 2)
    return float((1 - joined.trace()) / by_chance) if by_chance > 1e-12 else 0.0


def spherical_k_means(rows: Matrix, n_clusters: int, seed: int, n_starts: int = 10) -> Array:
    """The clusters, of `n_starts` attempts, whose rows have the greatest summed cosine with their centres."""
    rows, n_clusters = normalize(rows), min(n_clusters, rows.shape[0])
    state = np.random.RandomState(seed)

    def attempt() -> tuple[float, Array]:
        centres, clusters = kmeans_plusplus(rows, n_clusters, random_state=state)[0], np.full(rows.shape[0], -1)
        for _ in range(_MAX_STEPS):
            cosines = rows @ centres.T
            previous, clusters = clusters, cosines.argmax(axis=1)
            if np.array_equal(previous, clusters):
                break
            centres = normalize((rows.T @ np.eye(n_clusters, dtype=rows.dtype)[clusters]).T)
        return cosines.max(axis=1).sum(), clusters

    return max((attempt() for _ in range(n_starts)), key=lambda result: result[0])[1]


def _name_clusters(smoothed: Array, votes: Array) -> tuple[Array, Array]:
    """The centres and clusters of k-means, numbered by the classes that they suit best.

    It starts once from the members' votes, which are right if the members are unbiased, and once from the centred
    scores, which are right if the classes are even.
    """
    n_classes, attempts = smoothed.shape[1], []
    for clusters in ((smoothed - smoothed.mean(axis=0)).argmax(axis=1), votes):
        for _ in range(_MAX_STEPS):
            centres = cluster_means(smoothed, clusters, n_classes)
            offsets = np.where(centres.any(axis=1), np.sum(centres**2, axis=1), np.inf)
            previous, clusters = clusters, (offsets - 2 * smoothed @ centres.T).argmin(axis=1)
            if np.array_equal(previous, clusters):
                break
        attempts.append((np.sum((smoothed - centres[clusters]) ** 2), centres, clusters))
    _, centres, clusters = min(attempts, key=lambda attempt: attempt[0])
    names = linear_sum_assignment(centres, maximize=True)[1]
    return centres[names.argsort()], names[clusters]


def _gaps(points: Array, clusters: Array, centres: Array) -> Array:
    """For each cluster, the least share of variance that parting it from another explains, along the line to that."""
    sizes = np.bincount(clusters, minlength=len(centres))
    present = np.flatnonzero(sizes)
    within = np.zeros((len(centres), len(centres)))
    for cluster in present:
        within[cluster] = np.sum(
            ((points[clusters == cluster] - centres[cluster]) @ (centres - centres[cluster]).T) ** 2, 0
        )
    lengths = np.sum((centres[:, None] - centres) ** 2, axis=2)
    between = np.outer(sizes, sizes) / np.maximum(np.add.outer(sizes, sizes), 1) * lengths**2
    explained = np.divide(between, between + within + within.T, out=np.ones_like(between), where=between > 0)
    return explained.min(axis=1)


def _indicators(clusters: Array, n_clusters: int) -> Matrix:
    return sparse.csr_array(
        (np.ones(len(clusters)), clusters, np.arange(len(clusters) + 1)), (len(clusters), n_clusters)
    )


def cluster_means(values: Array, clusters: Array, n_clusters: int) -> Array:
    """Zero for an empty cluster."""
    sizes = np.bincount(clusters, minlength=n_clusters)
    return _indicators(clusters, n_clusters).T @ values / np.maximum(sizes, 1)[:, None]

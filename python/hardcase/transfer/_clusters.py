"""The structure of the target, against which the locally weighted ensemble judges its members.

Graph clusters are our own design. The members' mean probabilities are smoothed over the target's neighbour graph,
and k-means finds where the smoothed values gather. Unlike centring them, this assumes nothing about the class mix.
k-means splits anything, though, so a cluster is trusted only if it passes tests that need no target labels:

- Size. It fills more than three neighbourhoods. Fewer give too few independent values to show a gap.
- Gap. Along the line to each other cluster, the split explains over 3/4 of the pair's variance. A split of a normal
  hump explains 2/pi and one of a flat spread 3/4, so a single hump does not pass.
- Support. The members give its class at least a third of the probability that they give their favourite there.
- Economy. The share of rows overruled is well below the fall in the graph's normalised cut. Errors that are
  scattered cut many edges, and mending them passes; overruling a coherent region mends few, and fails.
- Precedent. Economy also holds, without its margin, at the cut that the true classes have in the source's own graph.
  Where classes are not clusters in the source, a clean cut in the target is no sign of a class.

A topic that the members half take for a rare or absent class passes all of those, since they err on it as one. So:

- Cleanness. The normalised cut that remains is small.
- Breadth. Every cluster holds several regions that smoothing does not merge. A single region is one opinion of the
  members, however many rows it has, while several that lean the same way and belong together corroborate each other.
- Return. What parts the clusters also parts the sources' classes, by `Precedent.confirms`.

The last two are waived where clusters plainly are the units: they hardly touch, and no class of the sources is broad.

Even in a trusted cluster, a row is left to the members where its close surroundings firmly dissent.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import softmax
from sklearn.cluster import kmeans_plusplus
from sklearn.preprocessing import normalize

from hardcase._data import Array, Matrix
from hardcase.transfer._graphs import cluster_means, indicators, is_broad, normalized_cut, random_walk_mean
from hardcase.transfer._precedent import Precedent

#: Smoothing looks about 1 / (1 - alpha) steps away: 2, 10 and 100. The first is a row's close surroundings.
ALPHAS = (0.5, 0.9, 0.99)
_LEAST_NEIGHBORHOODS = 3
_LEAST_GAP = 3 / 4
_LEAST_SUPPORT = 1 / 3
_MOST_COST = 3 / 4
_MOST_CUT = 0.115
_MOST_CUT_IF_APART = 0.02
_MOST_DISSENT = 1 / 2
_MAX_STEPS = 100
#: The cluster of a row that is in none.
NO_CLUSTER = -1


class Placement(NamedTuple):
    clusters: Array
    #: For graph clusters, each of which stands for a class: how well each row fits each, as a distribution.
    memberships: Array | None = None


class GivenClusters(NamedTuple):
    """A clusterer's result. A new row joins the cluster of its nearest neighbour."""

    placement: Placement

    def place(self, averager: Matrix, is_fitted: Array, mean: Array) -> Placement:
        # Column 0 stands for no cluster, which a row without neighbours then gets.
        shares = averager @ indicators(self.placement.clusters + 1, self.placement.clusters.max() + 2)
        return Placement(np.asarray(shares.argmax(axis=1)).ravel() - 1)


class GraphClusters:
    """One cluster for each class, from the probabilities `mean` smoothed with one `alpha`."""

    def __init__(self, mean: Array, close: Array, smoothed: Array, alpha: float, graph: Matrix, least: int) -> None:
        n_classes, votes = mean.shape[1], mean.argmax(axis=1)
        self._alpha, self._close, self._smoothed = alpha, close, smoothed
        self._centers, clusters = _name_clusters(smoothed, votes)
        sizes = np.bincount(clusters, minlength=n_classes)
        support = cluster_means(mean, clusters, n_classes)
        gaps = _gaps(smoothed, clusters, self._centers)
        self._support = support.diagonal()
        self._variance = max(np.sum((smoothed - self._centers[clusters]) ** 2) / (mean.size - len(mean)), 1e-30)
        self._is_trusted = (sizes > least) & (gaps > _LEAST_GAP) & (self._support >= _LEAST_SUPPORT * support.max(1))
        self._centers[sizes == 0] = np.inf
        self.gap = float(gaps[clusters].mean())
        self.placement = self._assign(close, smoothed, np.diff(graph.indptr) > 0)
        result = np.where(self.placement.clusters == NO_CLUSTER, votes, self.placement.clusters)
        # Mending scattered errors in a share d of rows lowers the cut by about 2d / (1 - 1/k). A quarter is charged.
        charge, before = np.mean(result != votes) / (2 - 2 / n_classes), normalized_cut(graph, votes)
        self.codes, self.classes, cut = result, np.flatnonzero(self._is_trusted), normalized_cut(graph, result)
        self.is_trusted = len(self.classes) > 1 and cut <= min(_MOST_CUT, _MOST_COST * before - charge)
        self.are_apart = normalized_cut(graph, clusters) <= _MOST_CUT_IF_APART
        #: The largest cut at which the clusters would still be worth their charge.
        self.break_even = before - charge

    def place(self, averager: Matrix, is_fitted: Array, mean: Array) -> Placement:
        def extend(values: Array, alpha: float) -> Array:
            own = np.where(is_fitted, 0, 1 - alpha)[:, None]
            return own * mean + (1 - own) * (averager @ values)

        close, smoothed = extend(self._close, ALPHAS[0]), extend(self._smoothed, self._alpha)
        return self._assign(close, smoothed, np.diff(averager.indptr) > 0)

    def _assign(self, close: Array, smoothed: Array, is_linked: Array) -> Placement:
        distances = np.column_stack([np.sum((smoothed - center) ** 2, axis=1) for center in self._centers])
        clusters = distances.argmin(axis=1)
        dissent = self._support[clusters] - close[np.arange(len(close)), clusters]
        is_placed = is_linked & self._is_trusted[clusters] & (dissent <= _MOST_DISSENT)
        return Placement(np.where(is_placed, clusters, NO_CLUSTER), softmax(-distances / (2 * self._variance), axis=1))


def graph_clusters(
    mean: Array,
    rows: Matrix,
    graph: Matrix,
    n_neighbors: int,
    sources: Callable[[], Precedent | None],
    n_jobs: int | None,
) -> GraphClusters | None:
    """The clusters of the smoothing that leaves the widest gaps, or None if no smoothing gives any to trust."""
    if not graph.nnz:
        return None
    smoothed = [random_walk_mean(graph, mean, alpha, n_jobs) for alpha in ALPHAS]
    least = _LEAST_NEIGHBORHOODS * n_neighbors
    found = [GraphClusters(mean, smoothed[0], *each, graph, least) for each in zip(smoothed, ALPHAS, strict=True)]
    found = [each for each in found if each.is_trusted]
    if precedent := sources() if found else None:
        found = [each for each in found if precedent.cut <= each.break_even]
    best = max(found, key=lambda each: each.gap, default=None)
    if best is None or (best.are_apart and not (precedent and precedent.has_broad_class())):
        return best
    is_confirmed = precedent is None or precedent.confirms(rows, best.codes, best.classes)
    return best if is_confirmed and all(is_broad(graph, best.codes == code) for code in best.classes) else None


def spherical_k_means(rows: Matrix, n_clusters: int, seed: int, n_starts: int = 10) -> Array:
    """The clusters, of `n_starts` attempts, whose rows have the greatest summed cosine with their centres."""
    rows, n_clusters = normalize(rows), min(n_clusters, rows.shape[0])
    state = np.random.RandomState(seed)

    def attempt() -> tuple[float, Array]:
        centers, clusters = kmeans_plusplus(rows, n_clusters, random_state=state)[0], np.full(rows.shape[0], -1)
        for _ in range(_MAX_STEPS):
            cosines = rows @ centers.T
            previous, clusters = clusters, cosines.argmax(axis=1)
            if np.array_equal(previous, clusters):
                break
            centers = normalize((rows.T @ np.eye(n_clusters, dtype=rows.dtype)[clusters]).T)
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
            centers = cluster_means(smoothed, clusters, n_classes)
            offsets = np.where(centers.any(axis=1), np.sum(centers**2, axis=1), np.inf)
            previous, clusters = clusters, (offsets - 2 * smoothed @ centers.T).argmin(axis=1)
            if np.array_equal(previous, clusters):
                break
        attempts.append((np.sum((smoothed - centers[clusters]) ** 2), centers, clusters))
    _, centers, clusters = min(attempts, key=lambda attempt: attempt[0])
    names = linear_sum_assignment(centers, maximize=True)[1]
    return centers[names.argsort()], names[clusters]


def _gaps(points: Array, clusters: Array, centers: Array) -> Array:
    """For each cluster, the least share of variance that parting it from another explains, along the line to that."""
    sizes = np.bincount(clusters, minlength=len(centers))
    present = np.flatnonzero(sizes)
    within = np.zeros((len(centers), len(centers)))
    for cluster in present:
        within[cluster] = np.sum(
            ((points[clusters == cluster] - centers[cluster]) @ (centers - centers[cluster]).T) ** 2, 0
        )
    lengths = np.sum((centers[:, None] - centers) ** 2, axis=2)
    between = np.outer(sizes, sizes) / np.maximum(np.add.outer(sizes, sizes), 1) * lengths**2
    explained = np.divide(between, between + within + within.T, out=np.ones_like(between), where=between > 0)
    return explained.min(axis=1)

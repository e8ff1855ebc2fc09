"""A domain's neighbour graph, and measures of groups of rows on it."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import eigsh
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import safe_sparse_dot

from hardcase import _core
from hardcase._data import Array, Matrix, Runtime
from hardcase.graph import smooth_scores

#: A group is broad if a random walk within it takes more steps than this to forget where it began.
_BROAD_STEPS = 15
#: This share of the mean degree is added to each row's, so that a few stragglers do not make a group broad.
_DEGREE_RIDGE = 0.3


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


def random_walk_mean(graph: Matrix, values: Array, alpha: float, n_jobs: int | None) -> Array:
    """The mean of `values` where a random walk from each row ends, if it goes on with probability `alpha`."""
    degrees, center = graph.sum(axis=1)[:, None], values.mean(axis=0)
    roots = np.sqrt(np.where(degrees > 0, degrees, 1))
    return center + smooth_scores(graph, roots * (values - center), alpha, tol=1e-6, n_jobs=n_jobs) / roots


def normalized_cut(graph: Matrix, parts: Array) -> float:
    """The share of the edges that join different parts, over the share that would by chance."""
    members = indicators(parts, parts.max() + 1)
    joined = (members.T @ graph @ members).toarray() / graph.sum()
    by_chance = 1 - np.sum(joined.sum(axis=1) ** 2)
    return float((1 - joined.trace()) / by_chance) if by_chance > 1e-12 else 0.0


def is_broad(graph: Matrix, is_member: Array) -> bool:
    """Whether the rows form several regions, by the gap between the two leading eigenvalues of a walk among them."""
    own = graph[is_member][:, is_member]
    if own.shape[0] < 4 or not own.nnz:
        return False
    degrees = own.sum(axis=1)
    scale = sparse.diags_array((degrees + _DEGREE_RIDGE * degrees.mean()) ** -0.5)
    start = np.random.default_rng(0).random(len(degrees))
    second, first = np.sort(eigsh(scale @ own @ scale, 2, which="LA", v0=start, tol=1e-3, return_eigenvectors=False))
    return bool(_BROAD_STEPS * (first - second) < first)


def indicators(clusters: Array, n_clusters: int) -> Matrix:
    return sparse.csr_array(
        (np.ones(len(clusters)), clusters, np.arange(len(clusters) + 1)), (len(clusters), n_clusters)
    )


def cluster_means(values: Matrix, clusters: Array, n_clusters: int) -> Array:
    """Zero for an empty cluster."""
    sizes = np.bincount(clusters, minlength=n_clusters)
    return (
        safe_sparse_dot(indicators(clusters, n_clusters).T, values, dense_output=True) / np.maximum(sizes, 1)[:, None]
    )

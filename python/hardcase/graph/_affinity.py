"""Heat-kernel graphs from rows."""

from typing import NamedTuple

import numpy as np

from hardcase import _core
from hardcase._data import (
    Array,
    Data,
    Matrix,
    RandomState,
    Runtime,
    as_matrix,
    check_choice,
    check_integer,
    check_number,
    draw_seed,
    runtime,
    squared_norms,
    to_sparse,
)
from hardcase.neighbors._base import ALGORITHMS, resolve_metric


class Linker(NamedTuple):
    """Attaches new rows to a graph, with the kernel that built it."""

    search: _core.NeighborIndex
    kernel: tuple[int, str | float, bool]
    n_nodes: int

    def links(self, rows: Matrix, run: Runtime) -> Matrix:
        return to_sparse(_core.heat_links(self.search, self.kernel, rows, run), (rows.shape[0], self.n_nodes))

    def average(self, rows: Matrix, distributions: Array, priors: list[float], run: Runtime) -> Array:
        """For each row, the mean of the nodes' distributions, weighted by its links to them."""
        return _core.heat_average(self.search, self.kernel, rows, distributions, priors, run)


def build_graph(
    rows: Matrix,
    run: Runtime,
    *,
    n_neighbors: int = 10,
    bandwidth: str | float = "local",
    complete: bool = False,
    metric: str = "euclidean",
    algorithm: str = "auto",
    random_state: RandomState = 0,
) -> tuple[Matrix, Linker, float]:
    """The graph, the means to extend it, and the recall of its neighbours."""
    n_rows, n_neighbors = rows.shape[0], check_integer("n_neighbors", n_neighbors)
    if isinstance(bandwidth, str):
        check_choice("bandwidth", bandwidth, ("local", "global"))
    else:
        bandwidth = check_number("bandwidth", bandwidth)
    metric = resolve_metric(metric)
    if metric == "euclidean" and _has_empty_documents(rows):
        metric = "cosine"
    settings = _core.graph_search(n_rows) | {"metric": metric, "seed": draw_seed(random_state)}
    if check_choice("algorithm", algorithm, (*ALGORITHMS, "exact")) != "auto":
        settings |= {"algorithm": "auto" if algorithm == "exact" else algorithm, "max_candidates": None}
    search = _core.NeighborIndex(rows, settings, run)
    weights, bandwidth, recall = _core.heat_graph(search, (n_neighbors, bandwidth, complete), run)
    graph = to_sparse(weights, (n_rows, n_rows)) if isinstance(weights, tuple) else weights
    return graph, Linker(search, (n_neighbors, bandwidth, complete), n_rows), recall


def _has_empty_documents(rows: Matrix) -> bool:
    """Whether wide rows have unit length, as tf-idf gives them, but for some that are all zero.

    A zero row would be nearer to every row than its true neighbours are. The cosine ranks the others alike, and puts
    it at a right angle to all.
    """
    if rows.shape[1] < 100:
        return False
    # The first rows settle it for most data.
    for part in (rows[:8], rows):
        lengths = np.sqrt(squared_norms(part))
        if np.any((lengths != 0) & (np.abs(lengths - 1) > 1e-4)):
            return False
    return not lengths.all()


def affinity_graph(
    X: Data,
    n_neighbors: int = 10,
    bandwidth: str | float = "local",
    *,
    metric: str = "euclidean",
    algorithm: str = "auto",
    random_state: RandomState = 0,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Matrix:
    """Join each row to its nearest rows with weight `exp(-distance**2 / t**2)`.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The rows.
    n_neighbors : int, default=10
        How many nearest rows each is joined to, or all the others if there are no more.
    bandwidth : {"local", "global"} or float, default="local"
        The length `t`. "local" gives each row half the distance to its last neighbour, and each edge the mean of the
        weights from its two ends. "global" is the mean distance to the last neighbour. With one length for all, an
        edge exists if either end asks for it.
    metric : {"euclidean", "manhattan", "cosine"}, default="euclidean"
        The distance. Rows of 100 or more columns and unit length, with empty ones among them, are always compared by
        "cosine" in place of "euclidean", under which an empty document would be every row's neighbour.
    algorithm : {"auto", "exact", "approximate", "brute", "kd_tree"}, default="auto"
        "auto" is exact up to 20,000 rows. Above that it aims at a recall of 0.99, but compares each row with at most
        16,384 others, so that time stays linear. "approximate" has no such limit. Sparse rows are always exact.
    random_state : int, RandomState, Generator or None, default=0
        Seeds an approximate search.
    n_jobs : int, default=None
        Threads. None is all usable cores.
    verbose : bool, default=False
        Show a progress bar.

    Returns
    -------
    sparse matrix of shape (n_samples, n_samples)
        Symmetric, in CSR format, with an empty diagonal.

    Examples
    --------
    >>> from hardcase.graph import affinity_graph
    >>> affinity_graph([[0], [1], [3]], n_neighbors=1, bandwidth=2.0).toarray().round(2)
    array([[0.  , 0.78, 0.  ],
           [0.78, 0.  , 0.37],
           [0.  , 0.37, 0.  ]])
    """
    return build_graph(
        as_matrix(X),
        runtime(n_jobs, verbose),
        n_neighbors=n_neighbors,
        bandwidth=bandwidth,
        metric=metric,
        algorithm=algorithm,
        random_state=random_state,
    )[0]

"""Splitting a graph in two by the second eigenvector of its Laplacian (Fiedler 1973)."""

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh

from hardcase import _core
from hardcase._data import Array, Data, as_matrix, check_choice, runtime
from hardcase.graph._matrices import warn_unless


def fiedler_vector(W: Data, *, n_jobs: int | None = None) -> Array:
    """The unit vector with zero sum that varies least along the edges.

    It is the eigenvector of the Laplacian's second-smallest eigenvalue. In a disconnected graph, where many vectors
    tie, it is constant on two groups of whole components, of about equal size.

    Parameters
    ----------
    W : {array-like, sparse matrix} of shape (n_nodes, n_nodes)
        Non-negative affinities. The diagonal is ignored, and `W` is averaged with its transpose.
    n_jobs : int, default=None
        Threads. None is all usable cores.

    Returns
    -------
    ndarray of shape (n_nodes,)
        Its first nonzero entry is positive.

    Examples
    --------
    >>> from hardcase.graph import fiedler_vector
    >>> fiedler_vector([[0, 1, 0], [1, 0, 1], [0, 1, 0]]).round(3)
    array([ 0.707,  0.   , -0.707])
    """
    run = runtime(n_jobs)
    inverse = _core.Pseudoinverse(as_matrix(W, "W"), run)
    components = inverse.components()
    if (n_nodes := len(components)) < 2:
        raise ValueError("W must have at least 2 nodes to be split; got 1")

    def multiply(vector: Array) -> Array:
        product, converged = inverse.apply(vector.reshape(-1, 1), 1e-11, run)
        warn_unless(converged)
        return product

    if components.any():
        vector = _balance(components)
    else:
        # The smallest nonzero eigenvalue is the pseudoinverse's largest, which Lanczos finds in a few products.
        operator = LinearOperator((n_nodes, n_nodes), multiply, dtype=np.float64)
        start = np.random.default_rng(0).standard_normal(n_nodes)
        vector = eigsh(operator, 1, v0=start, ncv=min(n_nodes, 10), tol=1e-9)[1][:, 0]
    vector -= vector.mean()
    vector /= np.linalg.norm(vector)
    is_zero = np.abs(vector) < 1e-9 * np.abs(vector).max()
    return np.where(is_zero, 0.0, vector * np.sign(vector[~is_zero][0]))


def _balance(components: Array) -> Array:
    """One or zero for each node: the largest components go first, each to the side that is smaller."""
    sizes = np.bincount(components)
    sides, lead = np.zeros(len(sizes)), 0
    for component in np.argsort(-sizes, kind="stable"):
        sides[component] = lead <= 0
        lead += sizes[component] if lead <= 0 else -sizes[component]
    return sides[components]


def spectral_bipartition(W: Data, *, split: str = "sign", n_jobs: int | None = None) -> Array:
    """Split the nodes in two along a light cut, without labels.

    Parameters
    ----------
    W : {array-like, sparse matrix} of shape (n_nodes, n_nodes)
        Non-negative affinities. The diagonal is ignored, and `W` is averaged with its transpose.
    split : {"sign", "median"}, default="sign"
        Where to cut :func:`fiedler_vector`: at zero, or into halves.
    n_jobs : int, default=None
        Threads. None is all usable cores.

    Returns
    -------
    ndarray of shape (n_nodes,)
        The side of each node, 0 or 1. The first node is on side 0.

    Examples
    --------
    >>> from hardcase.graph import affinity_graph, spectral_bipartition
    >>> spectral_bipartition(affinity_graph([[0], [1], [2], [7], [8], [9]], n_neighbors=3))
    array([0, 0, 0, 1, 1, 1])
    """
    check_choice("split", split, ("sign", "median"))
    vector = fiedler_vector(W, n_jobs=n_jobs)
    is_low = vector < 0
    if split == "median":
        is_low = np.argsort(np.argsort(vector, kind="stable")) < len(vector) // 2
    return (is_low != is_low[0]).astype(int)

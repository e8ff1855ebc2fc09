"""The matrices of a graph, and smoothing by them."""

import warnings

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from hardcase import _core
from hardcase._data import Array, Data, Matrix, as_matrix, check_number, runtime, to_sparse


def read_graph(W: Data) -> Matrix:
    """A checked copy as every method reads it: symmetric, sparse, and without its diagonal."""
    weights = as_matrix(W, "W")
    return to_sparse(_core.clean_graph(weights, runtime(None)), weights.shape)


def warn_unless(converged: bool) -> None:
    if not converged:
        advice = "Use a graph whose weights span a narrower range, such as that of bandwidth='local'."
        warnings.warn(f"The solver stopped short of its tolerance. {advice}", ConvergenceWarning, stacklevel=3)


def normalized_affinity(W: Data) -> Matrix:
    """The matrix `D^(-1/2) W D^(-1/2)`, where `D` holds the degrees.

    Parameters
    ----------
    W : {array-like, sparse matrix} of shape (n_nodes, n_nodes)
        Non-negative affinities. The diagonal is ignored, and `W` is averaged with its transpose.

    Returns
    -------
    sparse matrix of shape (n_nodes, n_nodes)
        In CSR format. A node without edges has an empty row.

    Examples
    --------
    >>> from hardcase.graph import normalized_affinity
    >>> normalized_affinity([[0, 5], [5, 0]]).toarray().round(2)
    array([[0., 1.],
           [1., 0.]])
    """
    graph = read_graph(W)
    roots = np.sqrt(graph @ np.ones(graph.shape[0]))
    graph.data /= np.repeat(roots, np.diff(graph.indptr)) * roots[graph.indices]
    return graph


def laplacian(W: Data) -> Matrix:
    """The matrix `D - W`, where `D` holds the degrees.

    Parameters
    ----------
    W : {array-like, sparse matrix} of shape (n_nodes, n_nodes)
        Non-negative affinities. The diagonal is ignored, and `W` is averaged with its transpose.

    Returns
    -------
    sparse matrix of shape (n_nodes, n_nodes)
        In CSR format.

    Examples
    --------
    >>> from hardcase.graph import laplacian
    >>> laplacian([[0, 5], [5, 0]]).toarray()
    array([[ 5., -5.],
           [-5.,  5.]])
    """
    graph = read_graph(W)
    return type(graph)(sparse.diags_array(graph @ np.ones(graph.shape[0]))) - graph


def smooth_scores(W: Data, scores: Data, alpha: float, *, tol: float = 1e-8, n_jobs: int | None = None) -> Array:
    """Spread any scores over a graph: `(1 - alpha) * inv(I - alpha * normalized_affinity(W)) @ scores`.

    Parameters
    ----------
    W : {array-like, sparse matrix} of shape (n_nodes, n_nodes)
        Non-negative affinities. The diagonal is ignored, and `W` is averaged with its transpose.
    scores : array-like of shape (n_nodes,) or (n_nodes, n_columns)
        Numbers of any sign.
    alpha : float
        How much a node trusts its neighbours over its own scores, strictly between 0 and 1.
    tol : float, default=1e-8
        The error allowed, relative to the largest result.
    n_jobs : int, default=None
        Threads. None is all usable cores.

    Returns
    -------
    ndarray
        Of the shape of `scores`.

    Examples
    --------
    >>> from hardcase.graph import smooth_scores
    >>> smooth_scores([[0, 1], [1, 0]], [3, 0], alpha=0.5).round(6)
    array([2., 1.])
    """
    columns = np.asarray(scores, np.float64)
    if columns.ndim not in (1, 2):
        raise ValueError(f"scores must have one or two dimensions; got shape {columns.shape}")
    alpha, tol = check_number("alpha", alpha, high=1), check_number("tol", tol, ends="[)")
    table = columns[:, None] if columns.ndim == 1 else columns
    smoothed, converged = _core.smooth_scores(as_matrix(W, "W"), table, alpha, tol, runtime(n_jobs))
    warn_unless(converged)
    return smoothed.reshape(columns.shape)

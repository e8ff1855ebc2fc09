"""Neighbours by sorting every distance."""

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist


def dense(X):
    return np.asarray(X.toarray() if sparse.issparse(X) else X, float)


def all_distances(X, queries, metric):
    """Without queries, a row is infinitely far from itself."""
    X, rows = dense(X), dense(X if queries is None else queries)
    if metric == "cosine":
        lengths = np.sqrt(np.outer((rows**2).sum(axis=1), (X**2).sum(axis=1)))
        distances = np.clip(1 - np.divide(rows @ X.T, lengths, out=np.zeros_like(lengths), where=lengths > 0), 0, 2)
    else:
        distances = cdist(rows, X, {"manhattan": "cityblock"}.get(metric, metric))
    if queries is None:
        np.fill_diagonal(distances, np.inf)
    return distances


def neighbors(X, queries, k, metric="euclidean"):
    distances = all_distances(X, queries, metric)
    indices = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(distances, indices, axis=1), indices

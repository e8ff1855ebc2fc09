"""Graphs and their equations, with dense matrices."""

import numpy as np

from tests.reference.neighbors import neighbors


def worked_example():
    """Two triangles, joined by two light edges."""
    W = np.zeros((6, 6))
    W[[0, 0, 0, 1, 2, 3, 3, 4], [1, 2, 4, 2, 3, 4, 5, 5]] = [0.8, 0.6, 0.1, 0.8, 0.2, 0.8, 0.7, 0.8]
    return W + W.T


def heat_graph(X, k, bandwidth):
    distances, indices = neighbors(X, None, k)
    length = {"local": distances[:, -1:] / 2, "global": distances[:, -1].mean()}.get(bandwidth, bandwidth)
    W = np.zeros((len(X), len(X)))
    np.put_along_axis(W, indices, np.exp(-((distances / length) ** 2)), axis=1)
    return (W + W.T) / 2 if bandwidth == "local" else np.maximum(W, W.T)


def random_graph(rng, n_nodes, density=0.2):
    """Connected, by a path, with weights over four orders of magnitude."""
    edges = (rng.random((n_nodes, n_nodes)) < density) | np.eye(n_nodes, k=1, dtype=bool)
    W = np.triu(edges * 10 ** rng.uniform(-3, 1, edges.shape), 1)
    return W + W.T


def laplacian(W):
    return np.diag(W.sum(axis=1)) - W


def one_hot(y):
    return (y[:, None] == np.arange(y.max() + 1)).astype(float)


def smooth(W, scores, alpha):
    roots = np.sqrt(W.sum(axis=1))
    return (1 - alpha) * np.linalg.solve(np.eye(len(W)) - alpha * W / np.outer(roots, roots), scores)


def harmonic(W, y):
    F, free = one_hot(y), y < 0
    F[free] = np.linalg.solve(laplacian(W)[np.ix_(free, free)], W[np.ix_(free, ~free)] @ F[~free])
    return F


def soft(W, y, weight):
    return np.linalg.solve(laplacian(W) + np.diag(weight * (y >= 0)), weight * one_hot(y))


def poisson(W, y):
    B = one_hot(y)
    B[y >= 0] -= B[y >= 0].mean(axis=0)
    F = np.linalg.pinv(laplacian(W), hermitian=True, rtol=1e-12) @ B
    return F - np.average(F, axis=0, weights=W.sum(axis=1))

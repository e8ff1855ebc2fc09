"""Small source and target domains."""

import numpy as np
from scipy import sparse


def stacked(Xs, ys, Xt, yt, n_labels=0):
    """`X, y, sample_domain`, with labels on the first `n_labels` target rows."""
    X = sparse.vstack([Xs, Xt], "csr") if sparse.issparse(Xs) else np.r_[Xs, Xt]
    return X, np.r_[ys, np.where(np.arange(len(yt)) < n_labels, yt, -1)], np.repeat([0, -1], [len(ys), len(yt)])


def gaussians(centers, counts, seed=0, n_columns=None):
    """Unit Gaussians about `centers`, which are padded with zeros to `n_columns`. The rows are shuffled."""
    rng, centers = np.random.default_rng(seed), np.array(centers, float)
    y = rng.permutation(np.repeat(np.arange(len(centers)), counts))
    X = rng.normal(size=(len(y), n_columns or centers.shape[1]))
    X[:, : centers.shape[1]] += centers[y]
    return X, y


def moved(n_classes=3, n_rows=40, seed=0):
    """Separate classes in four columns, and the same classes moved a little."""
    centers = 5 * np.eye(n_classes, 4)
    return *gaussians(centers, n_rows, seed), *gaussians(centers + 0.5, n_rows, seed + 1)

import numpy as np
from scipy import sparse


def blobs(n_rows, n_columns=5, n_classes=2, seed=0):
    """Classes that overlap, so that there are free, bounded and idle rows."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(n_rows) % n_classes
    centres = rng.normal(size=(n_classes, n_columns)) * 1.5 / n_columns**0.5
    return rng.normal(size=(n_rows, n_columns)) + centres[y], y


def words(n_rows, n_columns=300, n_classes=2, seed=0):
    """Sparse rows with a few common columns, many rare ones, and an empty first row."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(n_rows) % n_classes
    on_topic = np.arange(n_columns) % n_classes == y[:, None]
    X = rng.random((n_rows, n_columns)) * (
        rng.random((n_rows, n_columns)) < (2 + 3 * on_topic) / np.arange(4, n_columns + 4)
    )
    X[0] = 0
    return sparse.csr_matrix(X), y

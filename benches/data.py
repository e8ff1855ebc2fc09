"""Data for benchmarks, generated or packaged by Debian. Each function returns float32 rows and integer classes."""

import gzip
from functools import lru_cache
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer

FASHION = Path("/usr/share/datasets/fashion-mnist")


@lru_cache(1)
def fashion(n_rows=70_000):
    """Fashion-MNIST: 784 pixels from 0 to 1, ten classes. The last 10,000 of its rows are the usual test set."""
    if not FASHION.is_dir():
        pytest.skip("needs Fashion-MNIST: apt-get install dataset-fashion-mnist")

    def read(kind, header):
        files = (FASHION / f"{part}-{kind}-ubyte.gz" for part in ("train", "t10k"))
        return np.concatenate([np.frombuffer(gzip.decompress(f.read_bytes()), np.uint8, offset=header) for f in files])

    pixels, classes = read("images-idx3", 16).reshape(-1, 784), read("labels-idx1", 8)
    return pixels[:n_rows] / np.float32(255), classes[:n_rows].astype(np.int64)


@lru_cache(1)
def clusters(n_rows, n_columns, n_classes=10, latent=12):
    """Overlapping classes of three clusters each, which lie near a curved surface of `latent` dimensions.

    With `latent >= n_columns` the rows fill the space, which is the hard case for any index.
    """
    rng = np.random.default_rng(0)
    latent = min(latent, n_columns)
    centres = rng.standard_normal((3 * n_classes, latent), np.float32) * np.float32(5 / latent**0.5)
    cluster = rng.integers(len(centres), size=n_rows)
    X = centres[cluster] + rng.standard_normal((n_rows, latent), np.float32)
    if latent < n_columns:
        X = np.tanh(X @ rng.standard_normal((latent, n_columns), np.float32) / np.float32(2 * latent**0.5))
        X += rng.standard_normal(X.shape, np.float32) / 20
    return X, cluster % n_classes


@lru_cache(1)
def text(n_rows, n_words=50_000, n_classes=10, length=100):
    """Sparse tf-idf rows of unit length. Words follow Zipf's law, and a tenth of them come from a class's topic."""
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=n_rows)
    rows = np.repeat(np.arange(n_rows, dtype=np.int32), 1 + rng.lognormal(np.log(length), 0.6, n_rows).astype(int))
    # Ranks start at 30, as if the stop words had been removed.
    frequency = 1 / np.arange(30, n_words + 30)
    words = rng.choice(n_words, len(rows), p=frequency / frequency.sum())
    topics = np.array([rng.permutation(n_words) for _ in range(n_classes)])
    words = np.where(rng.random(len(rows)) < 0.1, topics[y[rows], words], words).astype(np.int32)
    counts = sparse.csr_matrix((np.ones(len(rows), np.float32), (rows, words)), (n_rows, n_words))
    return sparse.csr_matrix(TfidfTransformer().fit_transform(counts)).sorted_indices(), y


def split(data, n_test):
    """`X, y, X_test, y_test`, with the last `n_test` rows held out."""
    X, y = data
    return X[:-n_test], y[:-n_test], X[-n_test:], y[-n_test:]

"""Data and plain formulas for the tests of schemes that label their own rows."""

import numpy as np
from scipy import sparse
from scipy.special import logsumexp


def two_views(n_rows=150, n_classes=3, per_class=5, width=3, gap=2.5, seed=0):
    """Two halves that are independent given the class. Returns X, the truth, and labels that are mostly -1."""
    rng = np.random.default_rng(seed)
    truth = np.arange(n_rows) % n_classes
    X = rng.normal(size=(n_rows, 2 * width)) + gap * np.tile(np.eye(n_classes, width), 2)[truth]
    return X, truth, np.where(np.arange(n_rows) < per_class * n_classes, truth, -1)


def word_views(n_rows=800, n_words=1000, n_labels=11, seed=0):
    """Sparse counts of two classes, which favour the even and the odd words. Returns as `two_views` does."""
    rng = np.random.default_rng(seed)
    truth = np.arange(n_rows) % 2
    X = rng.poisson(np.where(truth[:, None] == np.arange(n_words) % 2, 50, 10) / n_words)
    return sparse.csr_array(X, dtype=float), truth, np.where(np.arange(n_rows) < n_labels, truth, -1)


def log_odds(bayes, X):
    """A naive Bayes model's best class for each row, and its log-odds."""
    joint = bayes.predict_joint_log_proba(X)
    ranked = np.sort(joint, axis=1)
    return joint.argmax(axis=1), ranked[:, -1] - logsumexp(ranked[:, :-1], axis=1)

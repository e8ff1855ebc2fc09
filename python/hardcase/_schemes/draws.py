"""Seeds and random selections for members."""

import numpy as np

from hardcase._data import Array, RandomState, draw_seed


def member_seeds(random_state: RandomState, count: int) -> list[int]:
    """A seed for each member. The first seeds are the same however many follow, as a warm start needs."""
    return np.random.default_rng(draw_seed(random_state)).integers(2**31, size=count).tolist()


def draw_counts(rng: np.random.Generator, n_rows: int, size: int, weights: Array | None = None) -> Array:
    """How often each row comes up in `size` draws with replacement, in proportion to `weights`."""
    # Rows of weight 0 are set aside first, so that the others get the draw that they would get without them.
    rows = np.arange(n_rows) if weights is None else np.flatnonzero(weights)
    shares = np.ones(n_rows) if weights is None else weights[rows] / weights.max()
    counts = np.zeros(n_rows, np.int64)
    if size <= 8 * len(rows) and shares.min() == 1:
        counts[rows] = np.bincount(rng.integers(len(rows), size=size), minlength=len(rows))
    else:
        counts[rows] = rng.multinomial(size, shares / shares.sum())
    return counts


def repeat_rows(counts: Array) -> Array:
    """Each position, as often as its count."""
    return np.repeat(np.arange(len(counts)), counts)


def deal_folds(codes: Array, rows: Array, n_folds: int) -> Array:
    """Each row's fold, or -1 if it is not among `rows`. Those are dealt out in turn, class by class."""
    folds = np.full(len(codes), -1)
    folds[rows[np.argsort(codes[rows], kind="stable")]] = np.arange(len(rows)) % n_folds
    return folds

"""Seeds and random selections for members."""

import numpy as np

from hardcase._data import Array, RandomState, draw_seed


def member_seeds(random_state: RandomState, count: int) -> list[int]:
    """A seed for each member. The first seeds are the same however many follow, as a warm start needs."""
    return np.random.default_rng(draw_seed(random_state)).integers(2**31, size=count).tolist()


def draw_counts(rng: np.random.Generator, n_rows: int, size: int, weights: Array | None = None) -> Array:
    """How often each row comes up in `size` draws with replacement, in proportion to `weights`."""
    if weights is None and size <= 8 * n_rows:
        return np.bincount(rng.integers(n_rows, size=size), minlength=n_rows)
    shares = np.ones(n_rows) if weights is None else weights / weights.max()
    # The last category takes whatever rounding leaves over, so it must not be a row of weight 0.
    rows = np.flatnonzero(shares)
    counts = np.zeros(n_rows, np.int64)
    counts[rows] = rng.multinomial(size, shares[rows] / shares.sum())
    return counts


def repeat_rows(counts: Array) -> Array:
    """Each position, as often as its count."""
    return np.repeat(np.arange(len(counts)), counts)

"""Tables with a row for each class and a column for each example, since sums over a short last axis are slow.

Any axes before those two hold more tables.
"""

import numpy as np

from hardcase._data import Array


def softmax(logits: Array) -> Array:
    """In place."""
    logits /= _exponentiate(logits)[1]
    return logits


def log_partition(logits: Array, weights: Array) -> tuple[float, Array]:
    """The weighted sum of each example's log Σ exp, and its gradient, which overwrites `logits`."""
    peaks, totals = _exponentiate(logits)
    logits /= totals / weights
    return float(np.sum((np.log(totals) + peaks) * weights)), logits


def _exponentiate(logits: Array) -> tuple[Array, Array]:
    """In place, from each example's peak. Returns the peaks and the sums."""
    peaks = logits.max(axis=-2, keepdims=True)
    logits -= peaks
    return peaks, np.exp(logits, out=logits).sum(axis=-2, keepdims=True)


def entropy(table: Array) -> Array:
    """SciPy's is several times slower, since its logarithm is not vectorised."""
    logs = np.maximum(table, np.finfo(table.dtype).tiny)
    return -np.einsum("...cr,...cr->...r", table, np.log(logs, out=logs))


def top_gap(table: Array) -> Array:
    """Each example's largest value, less its second largest, in one table."""
    first, second = np.maximum(table[0], table[1]), np.minimum(table[0], table[1])
    for row in table[2:]:
        np.maximum(second, np.minimum(first, row), out=second)
        np.maximum(first, row, out=first)
    return first - second

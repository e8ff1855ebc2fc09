"""Random rows and columns for the members of an ensemble."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np

from hardcase._data import Array, check_flag, check_integer, check_number
from hardcase._schemes import draw_counts


@dataclass(frozen=True)
class Subsample:
    """A sampler for `EnsembleClassifier` that draws rows, columns or both. The default is the bootstrap.

    Parameters
    ----------
    max_samples : int or float, optional
        How many rows to draw, or what share. By default, as many as have a weight above zero. With `bootstrap`, a
        share is of the total `sample_weight` where that is larger, so that 1.0 makes weights equal repeated rows.
    max_features : int or float, default=1.0
        How many columns to draw, or what share.
    bootstrap : bool, default=True
        Draw rows with replacement, in proportion to their weights. Otherwise all are equally likely, and the drawn
        rows keep their weights.
    bootstrap_features : bool, default=False
        Draw columns with replacement.
    """

    max_samples: float | None = None
    max_features: float = 1.0
    bootstrap: bool = True
    bootstrap_features: bool = False


class Draws:
    """A `Subsample` of particular data, which gives the same draw again from the same seed."""

    def __init__(
        self, subsample: Subsample, n_rows: int, n_columns: int | None, weights: Array | None, total_weight: float
    ) -> None:
        self.replace_rows = check_flag("bootstrap", subsample.bootstrap)
        self._replace_columns = check_flag("bootstrap_features", subsample.bootstrap_features)
        self._n_rows, self._n_columns, self._weights = n_rows, n_columns, None if weights is None else weights.copy()
        self._size = n_present = n_rows if weights is None else int(np.count_nonzero(weights))
        if subsample.max_samples is not None:
            whole, most = (max(n_present, total_weight), 2**62) if self.replace_rows else (n_present, n_present)
            self._size = _count("max_samples", subsample.max_samples, whole, most)
        self._width = _count("max_features", subsample.max_features, n_columns or 2**31, n_columns or 2**31)
        self.keeps_columns = self._width == (n_columns or 2**31) and not self._replace_columns
        if n_columns is None and not self.keeps_columns:
            raise ValueError("max_features and bootstrap_features must be at their defaults, since X has no columns")

    def draw(self, seed: int, present: Array | None = None) -> tuple[Array, Array | None]:
        """How often each row is drawn, and the columns, or None for all. `present` confines it to some rows."""
        rng, weights, size = np.random.default_rng(seed), self._weights, self._size
        if present is not None:
            weights = present * (1.0 if weights is None else weights)
        if self.replace_rows:
            counts = draw_counts(rng, self._n_rows, size, weights)
        else:
            rows = np.arange(self._n_rows) if weights is None else np.flatnonzero(weights)
            counts = np.bincount(rng.choice(rows, min(size, len(rows)), replace=False), minlength=self._n_rows)
        if self.keeps_columns or self._n_columns is None:
            return counts, None
        return counts, np.sort(rng.choice(self._n_columns, self._width, self._replace_columns))


def _count(name: str, value: float, whole: float, most: int) -> int:
    if isinstance(value, Integral):
        return check_integer(name, value, high=most)
    return min(most, max(1, int(check_number(name, value, high=1, ends="(]") * whole)))

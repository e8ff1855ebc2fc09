"""The rows that each part of a fit works on. Every cap is a prefix of one shuffle, so time and memory are bounded."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from hardcase._data import Array, Labels, Matrix
from hardcase.auto._columns import Encoded
from hardcase.auto._views import Batch

_SURVEY_ROWS, _SURVEY_VALUES = 10_000, 8_000_000
#: The most held-out scores, over rows and classes, that a candidate is judged by, and the most of unlabelled rows.
_JUDGED_SCORES, _PROBE_SCORES = 100_000, 50_000
#: A ridge divides by the weights.
_LEAST_WEIGHT = 1e-9


def count_width(matrix: Matrix) -> int:
    """The values that a typical row holds."""
    return 1 + (matrix.nnz // matrix.shape[0] if sparse.issparse(matrix) else matrix.shape[1])


class Truth(NamedTuple):
    """The classes of some labelled rows, and their weights, which have a mean of 1 in each class."""

    codes: Array
    weights: Array

    @property
    def sample_weight(self) -> Array | None:
        return self.weights if np.ptp(self.weights) else None

    def take(self, rows: Array) -> "Truth":
        return Truth(self.codes[rows], self.weights[rows])

    def counts(self, n_classes: int) -> Array:
        return np.bincount(self.codes, self.weights, n_classes)

    def own(self, scores: Array) -> Array:
        """Each row's weight times its own class's score, from scores of shape (..., classes, rows)."""
        return scores[..., self.codes, np.arange(len(self.codes))] * self.weights


class Sampling:
    """The order in which rows are used. Those of weight 0 are not, nor is a class that has no other."""

    def __init__(self, labels: Labels, weights: Array | None, width: int, seed: int) -> None:
        weights = np.ones(len(labels.codes)) if weights is None else weights
        kept = np.flatnonzero(weights)
        shuffled = kept[np.random.default_rng(seed).permutation(len(kept))]
        self.unlabeled: Array = shuffled[~labels.known[shuffled]]
        labeled = shuffled[labels.known[shuffled]]
        counts = np.bincount(labels.codes[labeled], minlength=len(labels.classes))
        #: The positions in `classes_` of the classes that are learnt. Codes here are positions among these.
        self.classes: Array = np.flatnonzero(counts)
        self.counts: Array = counts[self.classes]
        self.seed, self.n_classes, self._weights = seed, len(self.classes), weights
        self._codes = (np.cumsum(counts > 0) - 1)[labels.codes]
        by_class = labeled[np.argsort(self._codes[labeled], kind="stable")]
        places = np.arange(len(labeled)) - np.repeat(np.cumsum(self.counts) - self.counts, self.counts)
        #: The classes take turns, so any prefix keeps the rare ones whole.
        self.labeled: Array = by_class[np.argsort(places, kind="stable")]
        means = _class_means(self._codes[labeled], weights[labeled])
        #: Each class's mean weight, over the largest.
        self.class_weights: Array = means / means.max(initial=0)
        #: The rows, labelled or not, that scales and principal components are measured on.
        self.survey: Array = shuffled[: np.clip(_SURVEY_VALUES // width, 1000, _SURVEY_ROWS)]

    def truth(self, rows: Array) -> Truth:
        """For labelled rows of every class."""
        codes, weights = self._codes[rows], self._weights[rows]
        return Truth(codes, np.maximum(weights / _class_means(codes, weights)[codes], _LEAST_WEIGHT))

    def first_labeled(self, count: int) -> Array:
        """About that many labelled rows, and never fewer than two of a class that has them."""
        return self.labeled[: max(count, 2 * self.n_classes)]


def _class_means(codes: Array, weights: Array) -> Array:
    """Measured from each class's least weight, so that equal weights are their own mean to the last bit."""
    counts = np.bincount(codes)
    least = np.full(len(counts), np.inf)
    np.minimum.at(least, codes, weights)
    return least + np.bincount(codes, weights - least[codes]) / counts


class Task:
    """What a candidate is given."""

    def __init__(self, encoded: Encoded, sampling: Sampling) -> None:
        self.encoded, self.sampling = encoded, sampling
        self.seed, self.n_classes, self.n_labeled = sampling.seed, sampling.n_classes, len(sampling.labeled)
        self.survey = self.batch(sampling.survey)
        #: The labelled rows that every candidate gives held-out scores for.
        self.judged = self.batch(sampling.first_labeled(int(np.clip(_JUDGED_SCORES // self.n_classes, 2000, 20_000))))
        self.truth = sampling.truth(self.judged.rows)
        #: The unlabelled rows whose scores tell of the mix of classes.
        self.probe = self.batch(sampling.unlabeled[: int(np.clip(_PROBE_SCORES // self.n_classes, 2000, 5000))])

    def batch(self, rows: Array) -> Batch:
        return Batch(self.encoded, rows, is_fitted=True)

    def labeled(self, count: int) -> tuple[Batch, Truth]:
        """The first labelled rows."""
        rows = self.sampling.first_labeled(count)
        return self.judged if len(rows) == len(self.judged.rows) else self.batch(rows), self.sampling.truth(rows)

"""The rows that each part of a fit works on. Every cap is a prefix of one shuffle, so time and memory are bounded."""

import numpy as np
from scipy import sparse

from hardcase._data import Array, Labels, Matrix
from hardcase.auto._columns import Encoded
from hardcase.auto._views import Batch

_SURVEY_ROWS, _SURVEY_VALUES = 10_000, 8_000_000
#: The most held-out scores, over rows and classes, that a candidate is judged by, and the most of unlabelled rows.
_JUDGED_SCORES, _PROBE_SCORES = 100_000, 50_000


def count_width(matrix: Matrix) -> int:
    """The values that a typical row holds."""
    return 1 + (matrix.nnz // matrix.shape[0] if sparse.issparse(matrix) else matrix.shape[1])


class Sampling:
    """The order in which rows are used."""

    def __init__(self, labels: Labels, width: int, seed: int) -> None:
        shuffled = np.random.default_rng(seed).permutation(len(labels.codes))
        self.seed, self.codes, self.n_classes = seed, labels.codes, len(labels.classes)
        self.unlabeled: Array = shuffled[~labels.known[shuffled]]
        labeled = shuffled[labels.known[shuffled]]
        self.counts: Array = np.bincount(self.codes[labeled])
        by_class = labeled[np.argsort(self.codes[labeled], kind="stable")]
        places = np.arange(len(labeled)) - np.repeat(np.cumsum(self.counts) - self.counts, self.counts)
        #: The classes take turns, so any prefix keeps the rare ones whole.
        self.labeled: Array = by_class[np.argsort(places, kind="stable")]
        #: The rows, labelled or not, that scales and principal components are measured on.
        self.survey: Array = shuffled[: np.clip(_SURVEY_VALUES // width, 1000, _SURVEY_ROWS)]

    def first_labeled(self, count: int) -> Array:
        """About that many labelled rows, and never fewer than two of a class that has them."""
        return self.labeled[: max(count, 2 * self.n_classes)]


class Task:
    """What a candidate is given."""

    def __init__(self, encoded: Encoded, sampling: Sampling) -> None:
        self.encoded, self.sampling = encoded, sampling
        self.seed, self.n_classes, self.n_labeled = sampling.seed, sampling.n_classes, len(sampling.labeled)
        self.survey = self.batch(sampling.survey)
        #: The labelled rows that every candidate gives held-out scores for.
        self.judged = self.batch(sampling.first_labeled(int(np.clip(_JUDGED_SCORES // self.n_classes, 2000, 20_000))))
        #: The unlabelled rows whose scores tell of the mix of classes.
        self.probe = self.batch(sampling.unlabeled[: int(np.clip(_PROBE_SCORES // self.n_classes, 2000, 5000))])

    def batch(self, rows: Array) -> Batch:
        return Batch(self.encoded, rows, is_fitted=True)

    def labeled(self, count: int) -> tuple[Batch, Array]:
        """The first labelled rows and their classes."""
        rows = self.sampling.first_labeled(count)
        return self.judged if len(rows) == len(self.judged.rows) else self.batch(rows), self.sampling.codes[rows]


def deal_folds(codes: Array, n_folds: int) -> Array:
    """A fold for each row, with every class spread evenly."""
    folds = np.empty(len(codes), np.intp)
    folds[np.argsort(codes, kind="stable")] = np.arange(len(codes)) % n_folds
    return folds

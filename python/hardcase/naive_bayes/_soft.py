"""Naive Bayes on rows that are shared among the classes, as EM needs."""

import numpy as np

from hardcase._data import Array, Data, runtime
from hardcase.naive_bayes._classifier import NaiveBayes


class SoftFit:
    """Refits a `NaiveBayes` on the same rows with new weights in each class, reading and encoding them only once.

    `weights` is each row's total over the classes, or None for 1.
    """

    def __init__(self, estimator: NaiveBayes, X: Data, classes: Array, weights: Array | None = None) -> None:
        matrix = estimator._read_first(X)
        estimator._start(matrix, classes, weights)
        self.estimator, self._model = estimator, estimator._model
        self._runtime, self._blocks = runtime(estimator.n_jobs), self._model.split(matrix)
        self._model.survey(matrix, weights, self._runtime)

    def fit(self, table: Array) -> None:
        """`table` holds the weight of each row in each class."""
        self._model.add(self._blocks, np.asarray(table, float), self._runtime, replace=True)
        self.estimator._estimate()

    def log_joint(self) -> Array:
        return self._model.log_joint(self._blocks, self._runtime)

    def log_penalty(self) -> float:
        return self._model.log_penalty()

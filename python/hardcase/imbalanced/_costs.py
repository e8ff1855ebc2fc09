"""Deciding by least expected cost."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.frozen import FrozenEstimator

from hardcase._data import Array, ClassWeight, Data, Labels, class_costs, read_weights
from hardcase._schemes import Learner, count_rows, read_rows
from hardcase.imbalanced._wrapper import Wrapper


class CostSensitiveClassifier(Wrapper):
    """Predict the class of least expected cost under an estimator's probabilities (Elkan 2001).

    The estimator is fitted as it is, and its probabilities are passed on unchanged: costs enter only the decision. So
    `predict` is not the most probable class, and is as good as the probabilities are true.

    Parameters
    ----------
    estimator : classifier
        Any with `predict_proba`. Wrap a fitted one in :class:`~sklearn.frozen.FrozenEstimator` to keep it as it is.
    costs : "balanced", dict or array-like of shape (n_classes, n_classes), default="balanced"
        A dict gives the cost of missing a row of each class, and 1 for a class left out. "balanced" makes that
        inverse to the class's share, which aims at balanced accuracy. In a matrix, ``costs[i][j]`` is the cost of
        predicting class j for a row of class i, both in the order of `classes_`; a gain is a negative cost.
    class_weight : dict or "balanced", default=None
        Multiplies the costs of each true class.
    unlabeled : label or "auto", default=None
        What marks unlabelled rows beside missing values. They are handed to the estimator.

    Attributes
    ----------
    estimator_ : classifier
        The fitted estimator.
    cost_matrix_ : ndarray of shape (n_classes, n_classes)
        The costs, by true class and predicted class.
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> from hardcase.imbalanced import CostSensitiveClassifier
    >>> model = CostSensitiveClassifier(DummyClassifier(), costs={"fraud": 20}).fit([[0]] * 10, ["ok"] * 9 + ["fraud"])
    >>> model.predict_proba([[0]]), model.expected_costs([[0]]), model.predict([[0]]).tolist()
    (array([[0.1, 0.9]]), array([[0.9, 2. ]]), ['fraud'])
    """

    def __init__(
        self, estimator: Any, costs: Any = "balanced", *, class_weight: ClassWeight = None, unlabeled: Any = None
    ) -> None:
        self.estimator = estimator
        self.costs = costs
        self.class_weight = class_weight
        self.unlabeled = unlabeled

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit the estimator, which is given `X`, `y` and `sample_weight` as they are, and settle the costs."""
        learner = Learner(self.estimator, reseed=False)
        if not hasattr(self.estimator, "predict_proba"):
            raise TypeError(
                f"estimator must have predict_proba to decide by cost; got {self.estimator!r}. Wrap it in "
                "sklearn.calibration.CalibratedClassifierCV, or give it a class_weight instead."
            )
        X = read_rows(self, X, reset=True)
        labels, y = self._read_targets(y, count_rows(X))
        weights = read_weights(sample_weight, len(y))
        with np.errstate(over="ignore"):
            matrix = self._read_costs(labels, weights) * class_costs(self.class_weight, labels, weights)[:, None]
        if not np.isfinite(matrix).all():
            raise ValueError(f"costs must be finite, also times class_weight; got {self.costs!r}")
        self.cost_matrix_ = matrix
        self._is_absent = np.bincount(labels.codes + 1, weights, len(matrix) + 1)[1:] == 0
        is_frozen = isinstance(self.estimator, FrozenEstimator)
        self.estimator_ = self._fit_estimator(learner, X, y, None if is_frozen else weights)
        return self

    def _read_costs(self, labels: Labels, weights: Array | None) -> Array:
        n_classes = len(labels.classes)
        if isinstance(self.costs, Mapping) or (isinstance(self.costs, str) and self.costs == "balanced"):
            return class_costs(self.costs, labels, weights, "costs")[:, None] * (1 - np.eye(n_classes))
        requirement = f'costs must be "balanced", a dict, or a {n_classes} x {n_classes} matrix of numbers'
        try:
            # A pandas frame says which class each row and column is for.
            by_name = hasattr(self.costs, "loc") and self.costs.ndim == 2
            given = self.costs.reindex(index=labels.classes, columns=labels.classes) if by_name else self.costs
            matrix = np.array(given, np.float64)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{requirement} over {labels.classes.tolist()}; got {self.costs!r}") from error
        if matrix.shape != (n_classes, n_classes) or np.isnan(matrix).any():
            raise ValueError(f"{requirement} over {labels.classes.tolist()}; got {self.costs!r}")
        return matrix

    def predict_proba(self, X: Data) -> Array:
        """The estimator's probabilities, of shape (n_samples, n_classes). Costs play no part in them."""
        X = self._read_fitted(X)
        return self._probabilities(self.estimator_, X)

    def expected_costs(self, X: Data) -> Array:
        """What predicting each class is expected to cost, of shape (n_samples, n_classes)."""
        return self.predict_proba(X) @ self.cost_matrix_

    def predict(self, X: Data) -> Array:
        """The class of least expected cost for each row; the first of equals."""
        costs = self.expected_costs(X)
        costs[:, self._is_absent] = np.inf
        return self.classes_[costs.argmin(axis=1)]

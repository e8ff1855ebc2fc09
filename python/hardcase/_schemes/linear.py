"""Predicting with scikit-learn's linear models, whose own checks of the rows take longer than their products."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.utils import assert_all_finite

from hardcase import _core
from hardcase._data import Array, Matrix, as_matrix, runtime
from hardcase._schemes.distributions import softmax
from hardcase._schemes.known import LINEAR


def is_linear(estimator: Any) -> bool:
    """Whether it is a fitted linear model whose coefficients are a NumPy array."""
    return type(estimator) in LINEAR and isinstance(getattr(estimator, "coef_", None), np.ndarray)


def linear_decisions(estimators: list[Any], X: Matrix) -> Array:
    """The decision values of linear models, side by side, from one matrix product."""
    if len(estimators) == 1:
        weights, intercepts = np.atleast_2d(estimators[0].coef_), np.ravel(estimators[0].intercept_)
    else:
        weights = np.vstack([each.coef_ for each in estimators])
        intercepts = np.hstack([each.intercept_ for each in estimators])
    with np.errstate(invalid="ignore", over="ignore"):
        # With a row for each output, what follows runs along long rows and not across short ones.
        scores = _sparse_product(weights, X) if sparse.issparse(X) else weights @ X.T
        scores += intercepts[:, None]
    # NaN and infinity in a row reach its scores, which are fewer to look through.
    if not np.isfinite(scores).all():
        assert_all_finite(X, estimator_name=type(estimators[0]).__name__, input_name="X")
        scores = np.nan_to_num(scores)
    return scores.T


def _sparse_product(weights: Array, X: Matrix) -> Array:
    # The core reads only sorted rows, and would take NaN for a missing value.
    if X.dtype.kind == "f" and X.has_canonical_format and np.isfinite(X.data.sum()):
        table = np.asarray(weights.T, float)
        product = _core.class_scores(as_matrix(X), ("counts",), table, np.zeros(len(weights)), runtime(None))
    else:
        product = X @ weights.T
    return np.asarray(product.T, np.result_type(weights, X.dtype), order="C")


def linear_stand_in(estimator: Any) -> Any:
    """What answers as `estimator` does, for a matrix of the right width. None if it is no linear model that we know."""
    if not is_linear(estimator):
        return None
    if type(estimator) is LogisticRegression:
        return _Logistic(estimator)
    return None if hasattr(estimator, "predict_proba") else _Linear(estimator)


class _Linear(ClassifierMixin, BaseEstimator):
    def __init__(self, estimator: Any) -> None:
        self.estimator, self.classes_ = estimator, estimator.classes_

    def decision_function(self, X: Matrix) -> Array:
        scores = linear_decisions([self.estimator], X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Matrix) -> Array:
        scores = self.decision_function(X)
        if scores.ndim == 1:
            return self.classes_.take(scores > 0)
        return self.classes_.take(_core.best_classes(np.asarray(scores, float), "decisions")[0].view(np.intp))


class _Logistic(_Linear):
    def predict_proba(self, X: Matrix) -> Array:
        scores = self.decision_function(X).T
        if scores.ndim == 1:
            chances = expit(scores)
            return np.array([1 - chances, chances]).T
        with np.errstate(over="ignore"):
            return softmax(scores).T

    def predict_log_proba(self, X: Matrix) -> Array:
        return np.log(self.predict_proba(X))

"""A head start for logistic regression on few rows of many columns, which is how a run spends most of its time.

Under an L2 penalty the weights lie in the span of the rows. With XX' = V S V', the same problem on Z = V S^(1/2) has
only as many columns as rows, and L-BFGS spends most of its time on the weights. The estimator's own fit on X then
starts from that solution, and so still decides when it has converged.
"""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.utils.extmath import safe_sparse_dot

from hardcase._data import Array, Data
from hardcase._data.penalty import strength_of
from hardcase._schemes import Learner, count_columns
from hardcase.active._geometry import as_numbers

_LEAST_COLUMNS, _MOST_ROWS = 256, 500


def is_ridge_logistic(estimator: Any) -> bool:
    is_ridge = type(estimator) is LogisticRegression and getattr(estimator, "penalty", "l2") in ("l2", "deprecated")
    return is_ridge and not estimator.l1_ratio and strength_of(estimator) > 0


def factor_gram(gram: Array) -> tuple[Array, Array]:
    """S^(1/2) and V, without the directions in which the rows have no extent."""
    squares, vectors = np.linalg.eigh(gram)
    is_kept = squares > 1e-13 * squares[-1]
    return np.sqrt(squares[is_kept]), vectors[:, is_kept]


def fit_in_span(learner: Learner, X: Data, labels: Array) -> Any:
    """A copy of the estimator, fitted to within its tolerance, or None if it or the rows do not suit the head start."""
    template = learner.estimator
    is_suited = is_ridge_logistic(template) and template.solver in ("lbfgs", "auto") and len(labels) <= _MOST_ROWS
    if not is_suited or (count_columns(X) or 0) < max(_LEAST_COLUMNS, 3 * len(labels)):
        return None
    if (rows := as_numbers(X)) is None:
        return None
    rows = rows.astype(float)
    with np.errstate(over="ignore", invalid="ignore"):
        gram = safe_sparse_dot(rows, rows.T, dense_output=True)
    if not (np.isfinite(gram).all() and gram.any()):
        return None
    estimator, (lengths, vectors) = learner.new(), factor_gram(gram)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        learner.fit_copy(estimator, vectors * lengths, labels, {})
    estimator.coef_ = estimator.coef_ / lengths @ vectors.T @ rows
    estimator.warm_start = True
    estimator.fit(X, labels).warm_start = template.warm_start
    return estimator

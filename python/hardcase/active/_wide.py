"""A head start for logistic regression on few rows of many columns, which is how a run spends most of its time.

Under an L2 penalty the weights lie in the span of the rows. With XX' = V S V', the same problem on Z = V S^(1/2) has
only as many columns as rows, and L-BFGS spends most of its time on the weights. The estimator's own fit on X then
starts from that solution, and so still decides when it has converged.
"""

import warnings
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.utils.extmath import safe_sparse_dot

from hardcase._data import Array, Data
from hardcase.active._geometry import as_numbers

_LEAST_COLUMNS, _MOST_ROWS = 256, 500


def is_ridge_logistic(estimator: Any) -> bool:
    is_ridge = type(estimator) is LogisticRegression and getattr(estimator, "penalty", "l2") in ("l2", "deprecated")
    return is_ridge and not estimator.l1_ratio and np.isfinite(estimator.C)


def factor_gram(gram: Array) -> tuple[Array, Array]:
    """S^(1/2) and V, without the directions in which the rows have no extent."""
    squares, vectors = np.linalg.eigh(gram)
    is_kept = squares > 1e-13 * squares[-1]
    return np.sqrt(squares[is_kept]), vectors[:, is_kept]


def fit_copy(template: Any, X: Data, labels: Array) -> Any:
    """``clone(template).fit(X, labels)``, to within the estimator's tolerance."""
    estimator = clone(template)
    is_suited = is_ridge_logistic(template) and template.solver == "lbfgs" and len(labels) <= _MOST_ROWS
    rows = as_numbers(X) if is_suited else None
    if rows is None or rows.shape[1] < max(_LEAST_COLUMNS, 3 * len(labels)):
        return estimator.fit(X, labels)
    rows = rows.astype(float)
    with np.errstate(over="ignore", invalid="ignore"):
        gram = safe_sparse_dot(rows, rows.T, dense_output=True)
    if not (np.isfinite(gram).all() and gram.any()):
        return estimator.fit(X, labels)
    lengths, vectors = factor_gram(gram)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        estimator.fit(vectors * lengths, labels)
    estimator.coef_ = estimator.coef_ / lengths @ vectors.T @ rows
    estimator.warm_start = True
    estimator.fit(X, labels).warm_start = template.warm_start
    return estimator

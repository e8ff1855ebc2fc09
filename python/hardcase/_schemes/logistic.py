"""Fitting a plain `LogisticRegression` without its `fit`, most of which is checks when a scheme fits many.

The solver, its settings and the objective are scikit-learn's, so the coefficients are too, up to rounding, which
badly scaled columns magnify. With w the row weights, L-BFGS goes from zero to the least of

    (sum_i w_i (log sum_c exp z_ic - z_iy) + strength |slopes|^2 / 2) / sum_i w_i,    z_i = slopes' x_i + intercepts,

where the first of two classes has z = 0.
"""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from hardcase._data import Array, Data, Matrix, read_weights
from hardcase._data.penalty import STRENGTH, strength_of

_DEFAULTS = vars(LogisticRegression())
#: What may differ from the defaults. A value that fails its test is left for scikit-learn to handle or refuse.
_SETTINGS: dict[str, Callable[[Any], bool]] = {
    STRENGTH: lambda value: isinstance(value, int | float) and 0 < value < math.inf,
    "tol": lambda value: isinstance(value, int | float) and 0 <= value < math.inf,
    "max_iter": lambda value: isinstance(value, int) and value > 0,
    "fit_intercept": lambda value: isinstance(value, bool),
    "random_state": lambda value: value is None or (isinstance(value, int) and 0 <= value < 2**32),
}


def is_plain_logistic(estimator: Any) -> bool:
    """Whether an unfitted estimator is one that `fit_logistic` can fit. One with callbacks, say, is not."""
    if type(estimator) is not LogisticRegression or vars(estimator).keys() != _DEFAULTS.keys():
        return False
    others = [(vars(estimator)[name], default) for name, default in _DEFAULTS.items() if name not in _SETTINGS]
    are_defaults = all(type(value) is type(default) and value == default for value, default in others)
    return are_defaults and all(is_valid(vars(estimator)[name]) for name, is_valid in _SETTINGS.items())


def fit_logistic(estimator: Any, X: Data, y: Array, weights: Data = None) -> bool:
    """Fit it, and say so. It is left as it was unless `X` is a matrix of finite numbers and `y` has two classes."""
    classes, codes = np.unique(y, return_inverse=True)
    if len(classes) < 2 or (matrix := _finite_matrix(X)) is None:
        return False
    if (weights := read_weights(weights, len(y))) is None:
        weights = np.ones(len(y))
    width, used = matrix.shape[1], None
    if sparse.issparse(matrix):
        # The slope of an empty column stays 0, and the solver's own work grows with the number of slopes.
        is_used = np.bincount(matrix.indices, minlength=width) > 0
        used, places = np.flatnonzero(is_used), (np.cumsum(is_used) - 1).astype(matrix.indices.dtype)
        matrix = sparse.csr_array((matrix.data, places[matrix.indices], matrix.indptr), (len(y), len(used)))
    loss = _Loss(matrix, codes, len(classes), weights, estimator)
    options = {"maxiter": estimator.max_iter, "maxls": 50, "gtol": estimator.tol, "ftol": 64 * np.finfo(float).eps}
    with np.errstate(all="ignore"):
        found = minimize(loss, np.zeros(math.prod(loss.shape)), method="L-BFGS-B", jac=True, options=options)
    if not np.isfinite(found.fun):
        return False
    if found.status:
        reason = f"reached max_iter={estimator.max_iter}" if found.nit >= estimator.max_iter else "stalled"
        message = f"LogisticRegression's lbfgs failed to converge: it {reason}. Scale the columns, or raise max_iter."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    table, slopes = found.x.reshape(loss.shape), np.zeros((width, loss.shape[1]), matrix.dtype)
    slopes[slice(None) if used is None else used] = table[:-1]
    estimator.n_features_in_, estimator.classes_, estimator.n_iter_ = width, classes, np.array([found.nit], np.int32)
    estimator.coef_, estimator.intercept_ = slopes.T, table[-1].astype(matrix.dtype)
    if estimator.solver == "auto":  # From scikit-learn 1.10, which records its choice.
        estimator.solver_ = "lbfgs"
    return True


def _finite_matrix(X: Data) -> Matrix | None:
    is_matrix = type(X) is np.ndarray or (sparse.issparse(X) and X.format == "csr")
    if not is_matrix or X.ndim != 2 or not X.size or X.dtype.kind not in "fiub":
        return None
    X = X.astype(np.float32 if X.dtype == np.float32 else np.float64, copy=False)
    with np.errstate(all="ignore"):
        return X if np.isfinite((X.data if sparse.issparse(X) else X).sum()) else None


class _Loss:
    """The objective and its gradient, at a flat table with a column for each output and the intercepts last."""

    def __init__(self, X: Matrix, codes: Array, n_classes: int, weights: Array, estimator: Any) -> None:
        self.shape = X.shape[1] + 1, 1 if n_classes == 2 else n_classes
        self._X, self._transposed, self._has_intercept = X, X.T, estimator.fit_intercept
        self._shares, self._penalty = weights / weights.sum(), strength_of(estimator) / weights.sum()
        # With a row for each class, sums over the classes run along long rows.
        self._logits = np.empty((n_classes, len(codes)))
        self._own_class = codes * len(codes) + np.arange(len(codes))

    def __call__(self, flat: Array) -> tuple[float, Array]:
        X, logits, table = self._X, self._logits, flat.reshape(self.shape)
        slopes, outputs = table[:-1], logits[-self.shape[1] :]
        narrowed = slopes.astype(X.dtype, copy=False)
        logits[0] = 0
        np.add((X @ narrowed).T if sparse.issparse(X) else narrowed.T @ X.T, table[-1][:, None], out=outputs)
        logits -= logits.max(axis=0)
        own = logits.take(self._own_class)
        totals = np.exp(logits, out=logits).sum(axis=0)
        logits *= self._shares / totals
        logits.ravel()[self._own_class] -= self._shares
        errors, gradient = outputs.astype(X.dtype, copy=False), np.empty(self.shape)
        gradient[:-1] = self._transposed @ errors.T if sparse.issparse(X) else (errors @ X).T
        gradient[:-1] += self._penalty * slopes
        gradient[-1] = outputs.sum(axis=1) if self._has_intercept else 0
        return self._shares @ (np.log(totals) - own) + self._penalty / 2 * np.vdot(slopes, slopes), gradient.ravel()

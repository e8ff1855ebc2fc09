"""SVM objectives written out in full, and a general-purpose solver for the dual."""

import numpy as np
from scipy import optimize, sparse


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else np.asarray(matrix)


def dual_objective(K, targets, b):
    """To be maximised. `b` holds each row's label times its multiplier."""
    return targets @ b - b @ K @ b / 2


def solve_dual(K, targets, low, high, bias=True):
    """The best `b` between the bounds, which sums to zero if there is a bias."""
    balance = [optimize.LinearConstraint(np.ones(len(K)), 0, 0)] if bias else []
    return optimize.minimize(
        lambda b: -dual_objective(K, targets, b),
        np.zeros(len(K)),
        jac=lambda b: K @ b - targets,
        bounds=optimize.Bounds(low, high),
        constraints=balance,
        method="SLSQP",
        options={"ftol": 1e-13, "maxiter": 1000},
    ).x


def best_objective(K, signs, costs):
    """The optimum of a two-class SVM, which is the same in the primal and the dual."""
    return dual_objective(K, signs, solve_dual(K, signs, np.minimum(signs * costs, 0), np.maximum(signs * costs, 0)))


def coefficients(model, n_rows):
    """The `b` of a fitted two-class model, with a zero for each row that is not a support vector."""
    b = np.zeros(n_rows)
    b[model.support_] = dense(model.dual_coef_)[0]
    return b


def linear_objective(model, X, y, weights):
    """The primal objective of a two-class LinearSVC, whose intercept is a weight like the others."""
    w = np.r_[model.coef_[0], np.ravel(model.intercept_) / model.intercept_scaling]
    slack = np.maximum(0, 1 - np.where(y == model.classes_[1], 1, -1) * model.decision_function(X))
    penalty = np.abs(w).sum() if model.penalty == "l1" else w @ w / 2
    return penalty + model.C * weights @ (slack if model.loss == "hinge" else slack**2)

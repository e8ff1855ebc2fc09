"""Kernel mean matching (Huang, Smola, Gretton, Borgwardt and Schölkopf, 2007), in time linear in rows.

With K = ZZ' on the n source rows, and t = n times the target's mean of Z, the weights b minimise

    b'(K + ridge I)b / 2 - t'Z'b    subject to 0 <= b <= largest and mean(b) = 1.

The paper lets the mean stray almost to 0, but an estimator needs the weights scaled back, which would break the cap.

The dual has one variable for each column of Z. It minimises v'v / 2 - t'v + sum_i h(z_i'v), where h' is
clip(. / ridge, 0, largest), and b_i = h'(z_i'v). That is piecewise quadratic, so Newton's method with an exact line
search ends once it has found which weights are at their bounds. The constraint on the mean joins as a column of ones
whose variable has no quadratic term.
"""

import warnings

import numpy as np
from scipy.optimize import brentq
from sklearn.exceptions import ConvergenceWarning

from hardcase._data import Array
from hardcase._schemes.kernels import row_blocks

_MAX_STEPS = 300


def match_means(features: Array, target_mean: Array, ridge: float, largest: float) -> Array:
    n_rows = len(features)
    features, totals = np.column_stack([features, np.ones(n_rows)]), n_rows * np.r_[target_mean, 1]
    curvature = np.r_[np.ones(len(target_mean)), 0]
    # `levels` is Zv / ridge: the weights before they are clipped. They start even.
    duals, levels, is_free = ridge * (1 - curvature), np.ones(n_rows), np.ones(n_rows, bool)
    gram = features.T @ features
    for _ in range(_MAX_STEPS):
        weights = levels.clip(0, largest)
        slope = curvature * duals - totals + weights @ features
        if np.linalg.norm(slope) <= 1e-9 * np.linalg.norm(totals):
            return weights
        # The last term keeps the system definite under rounding, and when no weight is free.
        hessian = gram / ridge + np.diag(curvature + 1e-13 * n_rows / ridge)
        direction = -np.linalg.solve(hessian, slope)
        change = features @ direction
        linear, quadratic = direction @ (curvature * duals - totals), direction @ (curvature * direction)
        step = _line_minimum(levels, change, linear, quadratic, ridge, largest)
        if step == 0:
            return weights
        duals, levels = duals + step * direction, levels + step / ridge * change
        was_free, is_free = is_free, (levels > 0) & (levels < largest)
        gram += _gram(features, is_free & ~was_free) - _gram(features, was_free & ~is_free)
    message = f"Kernel mean matching stopped after {_MAX_STEPS} steps, short of its tolerance. Raise ridge."
    warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return levels.clip(0, largest)


def _line_minimum(levels: Array, change: Array, linear: float, quadratic: float, ridge: float, largest: float) -> float:
    """The best step along a direction, up to Newton's own."""

    def slope(step: float) -> float:
        return linear + step * quadratic + change @ (levels + step / ridge * change).clip(0, largest)

    if slope(0) >= 0:
        return 0
    return 1 if slope(1) <= 0 else brentq(slope, 0, 1, xtol=1e-300, rtol=1e-6, disp=False)


def _gram(features: Array, is_chosen: Array) -> Array | int:
    rows = np.flatnonzero(is_chosen)
    blocks = (features[rows[block]] for block in row_blocks(len(rows), features.shape[1])) if rows.size else ()
    return sum(block.T @ block for block in blocks)

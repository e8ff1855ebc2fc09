"""Weighing the candidates by their held-out scores.

Scores here have the shape (candidates, classes, rows), and each candidate's have unit variance.

With l labels, picking the best candidate mostly picks luck. So each starts with a weight proportional to
exp(-1.6 √l loss) / error². The loss is its mean held-out log-loss at its best temperature. The error is what it expects
of itself on the unlabelled rows at that temperature, which tells apart candidates that get every label right.
Stacking (Wolpert 1992) then lowers the blend's own log-loss, held to those weights by a Kullback-Leibler penalty that
more labels outgrow.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from hardcase._data import Array
from hardcase._schemes.distributions import log_partition
from hardcase._schemes.safeguard import held_out_rows
from hardcase.auto._task import Truth

_SHARPNESS, _ANCHOR, _N_FOLDS = 1.6, 8.0, 5
#: The precision of a normal prior on a candidate's inverse temperature, which keeps it finite.
_COOLING = 0.3
#: The inverse temperature granted to a candidate with no held-out error, for which the labels set no bound.
_PERFECT_SLOPE = 3.0
#: A candidate of less weight is dropped, and costs no time in predicting.
_NEGLIGIBLE = 0.01


class Merits(NamedTuple):
    """Each candidate by itself."""

    inverse_temperatures: Array
    #: Of shape (candidates, classes, rows).
    probabilities: Array
    #: Of shape (candidates, rows), times the rows' weights.
    losses: Array
    #: The log-odds that each is given beside its losses.
    head_starts: Array

    def take(self, candidates: Array) -> "Merits":
        return Merits(*(each[candidates] for each in self))


def judge(scores: Array, truth: Truth, probe: Array, head_starts: Array) -> Merits:
    """Alternate Newton's step on the inverse temperatures with iterative scaling of the intercepts."""
    codes, row_weights = truth
    n_rows, counts = len(codes), truth.counts(scores.shape[1]) + 1e-9
    centers = scores.sum(axis=2, keepdims=True) / max(1, n_rows)
    scores = scores - centers
    own, squares = truth.own(scores).sum(axis=1), scores**2 * row_weights
    slopes, intercepts = np.full(len(scores), 0.5), np.tile(np.log(counts), (len(scores), 1))
    for _ in range(12):
        shares = softmax(slopes[:, None, None] * scores + intercepts[..., None], axis=1)
        scaling = counts / (shares @ row_weights + 1e-9)
        intercepts += np.log(scaling)
        shares *= scaling[..., None]
        shares /= shares.sum(axis=1, keepdims=True)
        means = np.einsum("mcr,mcr->mr", shares, scores)
        curvatures = np.einsum("mcr,mcr->m", shares, squares) - means**2 @ row_weights + _COOLING
        slopes = np.maximum(slopes - np.clip((means @ row_weights - own + _COOLING * slopes) / curvatures, -1, 1), 0)
    if probe.size:
        is_perfect = np.all(shares.argmax(axis=1) == codes, axis=1)
        bold = np.where(is_perfect, np.maximum(slopes, _PERFECT_SLOPE), slopes)
        beliefs = softmax(bold[:, None, None] * (probe - centers) + intercepts[..., None], axis=1)
        head_starts = head_starts - 2 * np.log(1.002 - beliefs.max(axis=1).mean(axis=1))
    return Merits(slopes, shares, -truth.own(np.log(shares + 1e-12)), head_starts)


def blend(scores: Array, truth: Truth, merits: Merits) -> tuple[Array, Array]:
    """Weights that sum to 1, and the blend's held-out scores, each under weights that were found without its row.

    No row may be alone in its class.
    """
    rows, held_out = np.arange(len(truth.codes)), np.empty(scores.shape[1:])
    for fold in held_out_rows(truth.codes, _N_FOLDS):
        held_out[:, fold] = np.tensordot(_weigh(scores, truth, merits, np.delete(rows, fold)), scores[..., fold], 1)
    return _weigh(scores, truth, merits, rows), held_out


def _weigh(scores: Array, truth: Truth, merits: Merits, rows: Array) -> Array:
    if len(np.unique(truth.codes[rows])) < 2:
        return softmax(merits.head_starts)
    slopes = merits.inverse_temperatures
    losses = merits.losses[:, rows].sum(axis=1) + _COOLING * slopes**2 / 2
    start = softmax(merits.head_starts - _SHARPNESS * losses / np.sqrt(len(rows)))
    # The floor lets stacking revive a candidate that is weak alone but knows what the others do not.
    weights = _stack(scores.take(rows, axis=2), truth.take(rows), (start + 1e-3) * (start @ slopes + 0.1))
    weights[weights < min(_NEGLIGIBLE * weights.sum(), weights.max())] = 0
    return weights / weights.sum()


def _stack(scores: Array, truth: Truth, anchor: Array) -> Array:
    """Minimise the log-loss of softmax(Σ uₘ scoresₘ + b), plus the divergence of u from `anchor`."""
    n_candidates, n_classes, n_rows = scores.shape
    scores = scores - scores.mean(axis=2, keepdims=True)
    flat, counts = scores.reshape(n_candidates, -1), truth.counts(n_classes)
    own = truth.own(scores).sum(axis=1)

    def objective(point: Array) -> tuple[float, Array]:
        weights, intercepts = point[:n_candidates] ** 2, point[n_candidates:]
        logits = (weights @ flat).reshape(n_classes, n_rows) + intercepts[:, None]
        total, shares = log_partition(logits, truth.weights)
        ratios = np.log(weights / anchor + 1e-300)
        value = total - weights @ own - intercepts @ counts + _ANCHOR * weights @ (ratios - 1)
        by_weight = flat @ shares.ravel() - own + _ANCHOR * ratios
        return value, np.concatenate([2 * point[:n_candidates] * by_weight, shares.sum(axis=1) - counts])

    # In square roots the weights stay positive, and the penalty curves alike for large and small ones.
    start = np.concatenate([np.sqrt(anchor), np.log(counts + 1e-3)])
    return descend(objective, start, np.append(np.full(n_candidates, n_rows), counts) + 1, 1e-5)[:n_candidates] ** 2


def descend(objective: Callable[[Array], tuple[float, Array]], start: Array, curvatures: Array, tol: float) -> Array:
    """L-BFGS, on variables scaled by a guess at the Hessian's diagonal. Short of the minimum, it is still a model."""
    scales = curvatures**-0.5

    def scaled(point: Array) -> tuple[float, Array]:
        value, gradient = objective(point * scales)
        return value, gradient * scales

    found = minimize(scaled, start / scales, jac=True, method="L-BFGS-B", options={"ftol": tol, "maxfun": 150})
    return found.x * scales

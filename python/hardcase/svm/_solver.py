"""What goes into the core's solvers, and the warnings that come out."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from hardcase._data import Array, check_choice, check_flag, check_integer, check_number

KERNELS = ("linear", "poly", "rbf", "sigmoid", "precomputed")
FAILURES = {
    "max_iter": ("reached max_iter", "max_iter or tol"),
    "precision": ("met rounding errors too large for an accurate fit", "tol"),
}


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def kernel_options(estimator: Any, kernel: Any, n_columns: int, costs: Array | None = None) -> dict[str, Any]:
    """An estimator's parameters, checked, as the dual solver takes them. The last three are optional."""
    if isinstance(estimator.gamma, str):
        gamma = {"scale": None, "auto": 1 / n_columns}[check_choice("gamma", estimator.gamma, ("scale", "auto"))]
    else:
        gamma = check_number("gamma", estimator.gamma, ends="[)")
    max_iter = -1 if is_auto(estimator.max_iter) else check_integer("max_iter", estimator.max_iter, low=-1)
    size = getattr(estimator, "working_set_size", "auto")
    return {
        "c": check_number("C", estimator.C),
        "kernel": check_choice("kernel", kernel, KERNELS),
        "gamma": gamma,
        "coef0": check_number("coef0", estimator.coef0, low=-np.inf),
        "degree": check_integer("degree", estimator.degree, low=0, high=2**31),
        "class_weight": None if costs is None else costs.tolist(),
        "tol": check_number("tol", estimator.tol),
        "max_iter": None if max_iter == -1 else max_iter,
        "cache_size": check_number("cache_size", estimator.cache_size),
        "working_set_size": None if is_auto(size) else check_integer("working_set_size", size, low=2),
        "shrinking": check_flag("shrinking", getattr(estimator, "shrinking", True)),
        "break_ties": check_flag("break_ties", getattr(estimator, "break_ties", True)),
    }


def warn_unless_converged(estimator: Any, model: Any) -> None:
    """Say what to change if a machine of the core's `model` fell short. Call it from `fit`."""
    endings = model.endings()
    for stop, (what, remedy) in FAILURES.items():
        if violations := [violation for _, violation, ending in endings if ending == stop]:
            message = (
                f"{type(estimator).__name__} {what} in {len(violations)} of {len(endings)} machines, with the "
                f"optimality conditions violated by {max(violations):.2g}. Scale the columns of X, as "
                f"sklearn.preprocessing.StandardScaler does; or lower C; or raise {remedy}."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=3)

"""Row weights and class costs."""

from collections.abc import Mapping

import numpy as np

from hardcase._data.labels import Labels
from hardcase._data.parameters import check_number
from hardcase._data.types import Array, ClassWeight, Data


def read_weights(sample_weight: Data, n_rows: int) -> Array | None:
    """Finite, non-negative float64 weights, or None if none were given. The result may be the caller's array."""
    if sample_weight is None:
        return None
    try:
        weights = np.asarray(sample_weight, np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise type(error)(f"sample_weight must be numeric: {error}") from error
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight must have shape ({n_rows},), one for each row; got {weights.shape}")
    if (bad := np.flatnonzero(~np.isfinite(weights) | (weights < 0))).size:
        raise ValueError(f"sample_weight must be finite and non-negative; got {weights[bad[0]]} at row {bad[0]}")
    if not weights.any():
        raise ValueError("sample_weight must be above zero in some row; got all weights zero")
    return weights


def class_costs(class_weight: ClassWeight, labels: Labels, weights: Array | None = None) -> Array:
    """The cost of each class. "balanced" gives all classes the same total weight, keeping the grand total."""
    classes = labels.classes.tolist()
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        # Shifting by one puts unlabelled rows in a bin of their own.
        totals = np.bincount(labels.codes + 1, weights, len(classes) + 1)[1:]
        return np.divide(totals.sum() / np.count_nonzero(totals), totals, out=np.ones(len(classes)), where=totals > 0)
    if not isinstance(class_weight, Mapping):
        raise ValueError(f'class_weight must be a dict, "balanced" or None; got {class_weight!r}')
    # A fold may lack a class that the dict names; a stray key beside a class without one is a misspelling.
    strays, unnamed = set(class_weight) - set(classes), set(classes) - set(class_weight)
    if strays and unnamed:
        raise ValueError(f"class_weight must have classes as keys, from {classes}; got {sorted(strays, key=str)}")
    return np.array([check_number(f"class_weight[{c!r}]", class_weight.get(c, 1), ends="[)") for c in classes])


def row_weights(sample_weight: Data, class_weight: ClassWeight, labels: Labels) -> Array | None:
    """Each row's weight times its class's cost, or None if neither was given. Unlabelled rows cost 1."""
    weights = read_weights(sample_weight, len(labels.codes))
    if class_weight is None:
        return weights
    costs = np.append(class_costs(class_weight, labels, weights), 1.0)[labels.codes]
    weights = costs if weights is None else costs * weights
    if not weights.any():
        raise ValueError(f"class_weight must leave some row a weight above zero; got {class_weight!r}")
    return weights

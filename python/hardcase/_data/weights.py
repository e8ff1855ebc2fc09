"""Row weights and class costs."""

from collections.abc import Mapping

import numpy as np

from hardcase._data.labels import Labels, find_class
from hardcase._data.parameters import check_number
from hardcase._data.types import Array, ClassWeight, Data


def read_weights(sample_weight: Data, n_rows: int) -> Array | None:
    """Finite, non-negative float64 weights, or None if none were given. The result may be the caller's array."""
    if sample_weight is None:
        return None
    try:
        weights = np.asarray(sample_weight)
        if weights.dtype.kind not in "fiubO":
            raise TypeError(f"got {weights.dtype}")
        weights = weights.astype(np.float64, order="C", copy=not weights.flags.aligned)
    except (TypeError, ValueError) as error:
        raise type(error)(f"sample_weight must be real numbers: {error}") from error
    if np.ma.isMaskedArray(sample_weight):
        weights = np.where(np.ma.getmaskarray(sample_weight), np.nan, weights)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight must have shape ({n_rows},), one for each row; got {weights.shape}")
    largest = weights.max(initial=0)
    if not (weights.min(initial=0) == 0 and largest < np.inf):
        row = np.argmax(~np.isfinite(weights) | (weights < 0))
        raise ValueError(f"sample_weight must be finite and non-negative; got {weights[row]} at row {row}")
    if largest == 0:
        raise ValueError("sample_weight must be above zero in some row; got all weights zero")
    _check_total("sample_weight", weights)
    return weights


def class_costs(
    class_weight: ClassWeight, labels: Labels, weights: Array | None = None, name: str = "class_weight"
) -> Array:
    """The cost of each class. "balanced" gives all classes the same total weight, keeping the grand total."""
    costs = np.ones(len(labels.classes))
    if class_weight is None:
        return costs
    if isinstance(class_weight, str) and class_weight == "balanced":
        # Shifting by one puts unlabelled rows in a bin of their own.
        totals = np.bincount(labels.codes + 1, weights, len(costs) + 1)[1:]
        return np.divide(totals.sum() / max(1, np.count_nonzero(totals)), totals, out=costs, where=totals > 0)
    if not isinstance(class_weight, Mapping):
        raise ValueError(f'{name} must be a dict, "balanced" or None; got {class_weight!r}')
    strays = []
    for key, value in class_weight.items():
        if (position := find_class(key, labels.classes)) is None:
            strays.append(key)
        else:
            costs[position] = check_number(f"{name}[{key!r}]", value, ends="[)")
    # A fold may lack a class that the dict names; a stray key beside a class without one is a misspelling.
    if strays and len(class_weight) - len(strays) < len(costs):
        raise ValueError(
            f"{name} must have classes as keys, from {labels.classes.tolist()}; got {strays}. If a class is only "
            "absent from these rows, give every class a key."
        )
    return costs


def row_weights(
    sample_weight: Data, class_weight: ClassWeight, labels: Labels, name: str = "class_weight"
) -> Array | None:
    """Each row's weight times its class's cost, or None if neither was given. Unlabelled rows cost 1."""
    weights = read_weights(sample_weight, len(labels.codes))
    if class_weight is None:
        return weights
    with np.errstate(over="ignore"):
        costs = np.append(class_costs(class_weight, labels, weights, name), 1.0)[labels.codes]
        weights = costs if weights is None else costs * weights
    if not weights.any():
        raise ValueError(f"{name} must leave some row a weight above zero; got {class_weight!r}")
    _check_total(f"sample_weight times {name}", weights)
    return weights


def _check_total(name: str, weights: Array) -> None:
    with np.errstate(over="ignore"):
        if not weights.sum() < np.inf:
            raise ValueError(f"{name} must have a finite sum; got weights up to {weights.max():g}. Scale them down.")

"""What trees, forests and boosting hand to the core: checked examples and parameters."""

import math
from collections.abc import Callable
from fractions import Fraction
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, column_or_1d

from hardcase._data import (
    Array,
    ClassWeight,
    Data,
    Labels,
    Matrix,
    check_choice,
    check_integer,
    check_number,
    class_costs,
    draw_seed,
    read_classes,
    read_weights,
)

_NAMED_COUNTS: dict[str | None, Callable[[int], int]] = {
    None: lambda width: width,
    "sqrt": math.isqrt,
    "log2": lambda width: max(1, width.bit_length() - 1),
    "breiman": int.bit_length,
}


class Examples(NamedTuple):
    matrix: Matrix
    #: uint32 class codes, or float64 values.
    target: Array
    weights: Array | None
    costs: Array | None
    n_categories: Array


class Growth(NamedTuple):
    entropy: bool
    max_depth: int | None
    min_samples_split: int
    min_samples_leaf: int
    min_weight_fraction_leaf: float
    max_leaf_nodes: int | None
    min_impurity_decrease: float
    ccp_alpha: float
    max_features: int
    features_per_projection: int
    seed: int
    #: Whether every column is searched in order, and none is drawn.
    in_order: bool = False


def read_examples(
    estimator: Any, matrix: Matrix, y: Data, sample_weight: Data, class_weight: ClassWeight
) -> tuple[Examples, Array | None]:
    """The examples for an estimator that has its `schema_`, and their classes, if it is a classifier."""
    n_rows, n_categories = matrix.shape[0], estimator.schema_.n_categories
    if not is_classifier(estimator):
        values = _read_values(y, n_rows)
        return Examples(matrix, values, read_weights(sample_weight, n_rows), None, n_categories), None
    labels, weights = read_classes(y, n_rows), read_weights(sample_weight, n_rows)
    costs = None
    if class_weight is not None:
        totals = weigh_classes(labels, weights) if isinstance(class_weight, str) else None
        costs = costs_from_totals(class_weight, labels.classes, totals)
    return Examples(matrix, labels.codes.view(np.uint32), weights, costs, n_categories), labels.classes


def weigh_classes(labels: Labels, weights: Array | None) -> Array:
    """The weight of each class as an exact fraction, which depends neither on the order of rows nor on batches."""
    totals = np.bincount(labels.codes, minlength=len(labels.classes)).astype(object)
    if weights is None:
        return totals
    mantissas, exponents = np.frexp(weights)
    least, span = int(exponents.min()), int(np.ptp(exponents)) + 1
    keys, totals[:] = labels.codes.astype(np.int64) * span + (exponents - least), 0
    # Each half of a mantissa is small enough to sum in 64 bits.
    for halves, shift in zip(np.divmod((mantissas * 2**53).astype(np.int64), 2**27), (-26, -53), strict=True):
        sums = np.zeros((len(totals), span), np.int64)
        np.add.at(sums.reshape(-1), keys, halves)
        totals += sums.astype(object) @ (2 ** np.arange(span, dtype=object)) * Fraction(2) ** (least + shift)
    return totals


def costs_from_totals(class_weight: ClassWeight, classes: Array, totals: Array | None) -> Array:
    """The cost of each class. Only "balanced" needs the `totals` of `weigh_classes`."""
    each_once = Labels(classes, np.arange(len(classes)), None)
    return class_costs(class_weight, each_once, None if totals is None else totals.astype(np.float64))


def _read_values(y: Data, n_rows: int) -> Array:
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None")
    y = np.ma.filled(y.astype(np.float64), np.nan) if np.ma.isMaskedArray(y) else y
    values = column_or_1d(check_array(y, dtype=np.float64, ensure_2d=False, input_name="y"), warn=True)
    if len(values) != n_rows:
        raise ValueError(f"X and y have inconsistent numbers of samples: {n_rows} rows and {len(values)} values")
    return np.require(values, requirements=["C", "A"])


def read_growth(estimator: Any, shape: tuple[int, int], per_projection: int = 1) -> Growth:
    """The parameters that trees and forests share, with fractions and names turned into counts."""
    n_rows, n_columns = shape
    criteria = ("gini", "entropy", "log_loss") if is_classifier(estimator) else ("squared_error",)
    if estimator.monotonic_cst is not None:
        raise ValueError(f"monotonic_cst must be None, since it is not supported; got {estimator.monotonic_cst!r}")
    check_choice("splitter", getattr(estimator, "splitter", "best"), ["best"])

    def limit(name: str, low: int) -> int | None:
        return None if getattr(estimator, name) is None else check_integer(name, getattr(estimator, name), low)

    def rows(name: str, low: int) -> int:
        if isinstance(value := getattr(estimator, name), Integral):
            return check_integer(name, value, low)
        return max(low, math.ceil(check_number(name, value, 0, 1, "(]") * n_rows))

    def number(name: str, high: float = math.inf) -> float:
        return check_number(name, getattr(estimator, name), 0, high, "[]")

    return Growth(
        entropy=check_choice("criterion", estimator.criterion, criteria) in ("entropy", "log_loss"),
        max_depth=limit("max_depth", 1),
        min_samples_split=rows("min_samples_split", 2),
        min_samples_leaf=rows("min_samples_leaf", 1),
        min_weight_fraction_leaf=number("min_weight_fraction_leaf", 0.5),
        max_leaf_nodes=limit("max_leaf_nodes", 2),
        min_impurity_decrease=number("min_impurity_decrease"),
        ccp_alpha=number("ccp_alpha"),
        max_features=_count_features(estimator.max_features, n_columns),
        features_per_projection=check_integer("features_per_projection", per_projection),
        seed=draw_seed(estimator.random_state),
        in_order=estimator.max_features is None,
    )


def _count_features(max_features: Any, n_columns: int) -> int:
    if max_features is None or isinstance(max_features, str):
        return _NAMED_COUNTS[check_choice("max_features", max_features, _NAMED_COUNTS)](n_columns)
    if isinstance(max_features, Integral):
        return check_integer("max_features", max_features)
    return max(1, int(check_number("max_features", max_features, 0, 1, "(]") * n_columns))


def require_fit(estimator: Any, attribute: str) -> Any:
    """That attribute. `check_is_fitted` builds the tags on each call, which takes longer than predicting a row."""
    if (fitted := vars(estimator).get(attribute)) is None:
        raise NotFittedError(f"This {type(estimator).__name__} instance is not fitted yet. Call 'fit' first.")
    return fitted


def accept_tables(tags: Tags) -> Tags:
    tags.input_tags.sparse = tags.input_tags.allow_nan = True
    return tags


def store_parameters(estimator: Any, arguments: dict[str, Any]) -> None:
    """Keep a constructor's `locals()` unchanged, as scikit-learn requires."""
    vars(estimator).update({name: value for name, value in arguments.items() if name != "self"})

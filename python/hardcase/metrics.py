"""Scores for rare classes, and for labels that are only partly known."""

import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import get_scorer, make_scorer
from sklearn.pipeline import Pipeline
from sklearn.utils import check_consistent_length
from sklearn.utils.metadata_routing import get_routing_for_object

from hardcase._data import (
    Array,
    ClassWeight,
    Data,
    Labels,
    check_choice,
    check_number,
    find_class,
    read_labels,
    read_weights,
    row_weights,
    take_rows,
)

__all__ = ["cost_weighted_accuracy", "geometric_mean_score", "labeled_scorer"]


def cost_weighted_accuracy(
    y_true: Data, y_pred: Data, *, costs: ClassWeight = "balanced", sample_weight: Data = None
) -> float:
    """The share of the total cost of errors that the predictions avoid.

    With `c(j)` the cost of misclassifying a row of class `j`, this is `sum c(y_i) [correct] / sum c(y_i)`.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        True labels. Rows where it is missing are skipped; -1 is a class like any other.
    y_pred : array-like of shape (n_samples,)
        Predicted labels.
    costs : dict, "balanced" or None, default="balanced"
        The cost of each class, 1 if it is left out. "balanced" gives the mean recall of the classes in `y_true`, and
        None plain accuracy.
    sample_weight : array-like of shape (n_samples,), default=None
        Weights, which count as repeated rows.

    Returns
    -------
    float
        From 0 to 1, which is best.

    Examples
    --------
    >>> cost_weighted_accuracy(["ok", "ok", "ok", "fraud"], ["ok"] * 4, costs={"fraud": 9})
    0.25
    """
    truth, predicted, weights = _align(y_true, y_pred, sample_weight)
    return float(np.average(truth.codes == predicted, weights=row_weights(weights, costs, truth, "costs")))


def geometric_mean_score(
    y_true: Data,
    y_pred: Data,
    *,
    labels: Data = None,
    pos_label: Any = 1,
    average: str | None = "multiclass",
    sample_weight: Data = None,
    correction: float = 0.0,
) -> float | Array:
    """The geometric mean of the classes' recalls, which is 0 if any class is never recognised.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        True labels. Rows where it is missing are skipped; -1 is a class like any other.
    y_pred : array-like of shape (n_samples,)
        Predicted labels.
    labels : array-like, default=None
        The classes to score, in order. By default, all that are in `y_true` or `y_pred`, sorted.
    pos_label : label, default=1
        The class to score when `average="binary"`.
    average : {"multiclass", "binary", "micro", "macro", "weighted"} or None, default="multiclass"
        "multiclass" is the geometric mean of the recalls. The others are `sqrt(sensitivity * specificity)` of a class
        against the rest: for `pos_label`, from counts summed over the classes, from the two rates' plain means, from
        their means weighted by class size, or for each class.
    sample_weight : array-like of shape (n_samples,), default=None
        Weights, which count as repeated rows.
    correction : float, default=0.0
        What replaces a recall of 0 when `average="multiclass"`.

    Returns
    -------
    float or ndarray of shape (n_labels,)
        From 0 to 1, which is best. An array if `average` is None.

    Examples
    --------
    >>> geometric_mean_score([0, 0, 0, 0, 1], [0, 1, 1, 1, 1])
    0.5
    """
    average = check_choice("average", average, ("multiclass", "binary", "micro", "macro", "weighted", None))
    correction = check_number("correction", correction, 0, 1, "[]")
    truth, predicted, weights = _align(y_true, y_pred, sample_weight)
    chosen = _choose(truth.classes, labels, pos_label, average)

    def count(codes: Array, among: Array) -> Array:
        # The extra last bin stands for the labels that are in neither argument.
        return np.bincount(codes, among if weights is None else among * weights, len(truth.classes) + 1)

    is_right = truth.codes == predicted
    hits, misses, alarms = count(truth.codes, is_right), count(truth.codes, ~is_right), count(predicted, ~is_right)
    positives = hits + misses
    negatives = positives.sum() - positives
    counts = np.array([hits, positives, np.maximum(negatives - alarms, 0), negatives])[:, chosen]
    hits, positives, rejections, negatives = counts.sum(axis=1, keepdims=True) if average == "micro" else counts

    recall = _rate(hits, positives, "Recall is undefined for a class with no rows in y_true")
    if average == "multiclass":
        recall[recall == 0] = correction
        return float(np.exp(np.log(recall).mean())) if recall.all() else 0.0
    specificity = _rate(rejections, negatives, "Specificity is undefined for a class with every row of y_true")
    if average is None:
        return np.sqrt(recall * specificity)
    shares = positives if average == "weighted" and positives.any() else None
    return float(np.sqrt(np.average(recall, weights=shares) * np.average(specificity, weights=shares)))


def labeled_scorer(metric: str | Callable[..., Any] = "accuracy", **kwargs: Any) -> Callable[..., float]:
    """A scorer that skips unlabelled rows, for the `scoring` of scikit-learn's searches and cross-validation.

    The fitted estimator says which rows those are, so a fold never changes the decision. Missing values always are.
    So is the estimator's `unlabeled_` or, if it has no such attribute, -1 unless that is among its `classes_`.

    Parameters
    ----------
    metric : str or callable, default="accuracy"
        The name of a scikit-learn scorer, a scorer `(estimator, X, y)`, or a metric `(y_true, y_pred)`.
    **kwargs
        For a metric, the arguments of `sklearn.metrics.make_scorer`: `response_method`, `greater_is_better` and any
        of the metric's own.

    Returns
    -------
    callable
        `scorer(estimator, X, y, sample_weight=None)`.

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> model = DummyClassifier().fit([[0]], ["a"])
    >>> labeled_scorer("accuracy")(model, [[0], [1], [2]], ["a", "b", None])
    0.5
    """
    if not (isinstance(metric, str) or callable(metric)):
        raise TypeError(f"metric must be the name of a scorer, a scorer or a metric function; got {metric!r}")
    if callable(metric) and not _is_scorer(metric):
        return _LabeledScorer(make_scorer(metric, **kwargs))
    if kwargs:
        raise TypeError(f"metric must be a function of y_true and y_pred to take {', '.join(kwargs)}; got {metric!r}")
    return _LabeledScorer(get_scorer(metric))


@dataclass(frozen=True, repr=False)
class _LabeledScorer:
    scorer: Callable[..., float]

    def __call__(self, estimator: Any, X: Data, y: Data, sample_weight: Data = None, **metadata: Any) -> float:
        check_consistent_length(X, y)
        labels = read_labels(y, _marker_of(estimator))
        rows = _labeled_rows(labels, "y")
        if (weights := read_weights(sample_weight, len(labels.codes))) is not None:
            metadata["sample_weight"] = weights
        for name, value in metadata.items():
            if np.shape(value)[:1] == labels.codes.shape:
                metadata[name] = take_rows(value, rows)
        X = X if labels.known.all() else take_rows(X, rows)
        return self.scorer(estimator, X, labels.classes[labels.codes[rows]], **metadata)

    def __repr__(self) -> str:
        return f"labeled_scorer({self.scorer!r})"

    def get_metadata_routing(self) -> Any:
        return get_routing_for_object(self.scorer)


def _is_scorer(function: Callable[..., Any]) -> bool:
    """A scorer needs three arguments, and a metric two."""
    parameters = inspect.signature(function).parameters.values()
    return sum(each.default is each.empty and each.kind <= each.POSITIONAL_OR_KEYWORD for each in parameters) >= 3


def _marker_of(estimator: Any) -> Any:
    if hasattr(estimator, "unlabeled_"):
        return estimator.unlabeled_
    if isinstance(estimator, Pipeline):
        return _marker_of(estimator[-1])
    if hasattr(estimator, "best_estimator_"):
        return _marker_of(estimator.best_estimator_)
    return -1 if read_labels(estimator.classes_, -1).known.all() else None


def _labeled_rows(labels: Labels, name: str) -> Array:
    if not labels.classes.size:
        raise ValueError(
            f"{name} must have a label to score against; got no labels in {len(labels.codes)} rows. In "
            "cross-validation, hardcase.model_selection.LabeledKFold gives every fold some."
        )
    return np.flatnonzero(labels.known)


def _align(y_true: Data, y_pred: Data, sample_weight: Data) -> tuple[Labels, Array, Array | None]:
    """The truth, predicted codes and weights of the labelled rows, coded by the classes of both arguments."""
    truth, predicted = read_labels(y_true, None), read_labels(y_pred, None)
    if len(truth.codes) != len(predicted.codes):
        raise ValueError(f"y_pred must be as long as y_true, {len(truth.codes)}; got {len(predicted.codes)}")
    rows = _labeled_rows(truth, "y_true")
    if (blank := rows[predicted.codes[rows] < 0]).size:
        raise ValueError(f"y_pred must have a label wherever y_true has; got none at row {blank[0]}")
    # A class that is predicted only for skipped rows is not one of the scored classes.
    used, codes = np.unique(predicted.codes[rows], return_inverse=True)
    try:
        named = truth.classes, predicted.classes[used]
        # In NumPy 2.0, one moment in two units has two hashes.
        are_times = truth.classes.dtype.kind == predicted.classes.dtype.kind in "mM"
        both = read_labels(np.concatenate(named) if are_times else [*named[0], *named[1]], None)
    except TypeError as error:
        examples = f"{truth.classes[:1].tolist()[0]!r} and {predicted.classes[:1].tolist()[0]!r}"
        raise TypeError(f"y_true and y_pred must hold labels of one kind; got {examples}") from error
    weights = read_weights(sample_weight, len(truth.codes))
    return (
        Labels(both.classes, both.codes[truth.codes[rows]], None),
        both.codes[len(truth.classes) + codes],
        None if weights is None else read_weights(weights[rows], len(rows)),
    )


def _choose(classes: Array, labels: Data, pos_label: Any, average: str | None) -> list[int]:
    """The positions of the classes to score. One that is not in `classes` comes after them all."""
    if average == "binary":
        if len(classes) > 2:
            raise ValueError(f'average must not be "binary" for more than two classes; got {len(classes)} classes')
        if len(classes) == 2 and find_class(pos_label, classes) is None:
            raise ValueError(f"pos_label must be one of {classes.tolist()}; got {pos_label!r}")
        labels = [pos_label]
    elif pos_label not in (None, 1):
        warnings.warn(f'pos_label is ignored unless average="binary"; pass labels=[{pos_label!r}]', stacklevel=3)
    if labels is None:
        return list(range(len(classes)))
    if np.ndim(labels) != 1 or not len(labels):
        raise ValueError(f"labels must be a list of one or more classes; got {labels!r}")
    return [len(classes) if (found := find_class(label, classes)) is None else found for label in labels]


def _rate(part: Array, whole: Array, complaint: str) -> Array:
    if not whole.all():
        warnings.warn(f"{complaint}, and counts as 0. `labels` chooses the classes.", UndefinedMetricWarning, 3)
    return np.divide(part, whole, out=np.zeros(len(part)), where=whole > 0)

"""Making a few-labels problem out of a labelled data set."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from hardcase._data import Array, Data, Labels, RandomState, check_integer, check_number, draw_seed, read_labels
from hardcase.model_selection._split import rows_by_class


def hide_labels(
    y: Data,
    per_class: int | None = None,
    *,
    fraction: float | None = None,
    unlabeled: Any = "auto",
    random_state: RandomState = None,
) -> Data:
    """A copy of `y` in which all but a few random rows of each class are unlabelled.

    Integers are marked with -1, as scikit-learn expects, and widened if they are unsigned. Where -1 could be misread
    (it is a class, there is only one class, or a label is already missing), and for every other type, the mark is a
    missing value: NaN, NaT, None or the series' own null. Either way `unlabeled="auto"` reads the result rightly.

    Parameters
    ----------
    y : array-like or series of shape (n_samples,)
        The labels. Rows that are already unlabelled stay so.
    per_class : int, default=None
        How many labels each class keeps. A smaller class keeps all that it has.
    fraction : float, default=None
        In place of `per_class`: the share that each class keeps, rounded, and at least one label.
    unlabeled : "auto", None or a label, default="auto"
        What already marks unlabelled rows in `y` beside missing values. "auto" is nothing, but asks which is meant
        if -1 stands beside two or more classes and no label is missing.
    random_state : int, RandomState, Generator or None, default=None
        The seed. With one integer seed, a larger `per_class` or `fraction` keeps all the rows that a smaller one does.

    Returns
    -------
    ndarray or series of shape (n_samples,)
        A series with the same name and index if `y` is one, and otherwise an array.

    Examples
    --------
    >>> hide_labels([0, 0, 0, 1, 1, 1], 1, random_state=0)
    array([-1, -1,  0,  1, -1, -1])
    """
    if (per_class is None) == (fraction is None):
        raise ValueError(f"exactly one of per_class and fraction must be given; got {per_class!r} and {fraction!r}")
    least = 1 if per_class is None else check_integer("per_class", per_class)
    share = 0 if fraction is None else check_number("fraction", fraction, 0, 1, "(]")
    labels, may_use_minus_one = _read_truth(y, unlabeled)
    is_kept = np.zeros(len(labels.codes), bool)
    for rows in rows_by_class(labels, np.random.default_rng(draw_seed(random_state))):
        is_kept[rows[: max(least, round(share * len(rows)))]] = True

    series = nw.from_native(y, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        return _mark_series(series, is_kept, may_use_minus_one)
    return marked_classes(labels.classes, may_use_minus_one)[np.where(is_kept, labels.codes, -1)]


def _read_truth(y: Data, unlabeled: Any) -> tuple[Labels, bool]:
    """The labels, and whether -1 is a safe mark for them."""
    is_auto = isinstance(unlabeled, str) and unlabeled == "auto"
    labels, plain = read_labels(y, None if is_auto else unlabeled), read_labels(y, None)
    classes = labels.classes
    has_minus_one = not read_labels(classes, -1).known.all()
    if is_auto and has_minus_one and len(classes) > 2 and plain.known.all():
        raise ValueError(
            "y holds -1 beside other classes, which is ambiguous: pass unlabeled=-1 if it marks unlabelled rows, or "
            "unlabeled=None if it is a class"
        )
    fits = classes.dtype.kind in "iu" and len(classes) > 1 and int(classes[-1]) < 2**63
    return labels, fits and not has_minus_one and bool(plain.known.all()) and (is_auto or labels.marker == -1)


def marked_classes(classes: Array, use_minus_one: bool) -> Array:
    """The classes and then the mark, so that code -1 picks the mark."""
    if use_minus_one:
        return np.append(classes.astype(np.int64) if classes.dtype.kind == "u" else classes, np.int8(-1))
    if classes.dtype.kind in "fmM":
        return np.append(classes, np.array(None, classes.dtype))
    return np.append(classes.astype(object), np.array(None))


def _mark_series(series: nw.Series[Any], is_kept: Array, use_minus_one: bool) -> Data:
    hidden = np.flatnonzero(~is_kept).tolist()
    if use_minus_one and series.dtype.is_integer():
        return (series if series.dtype.is_signed_integer() else series.cast(nw.Int64)).scatter(hidden, -1).to_native()
    if series.dtype.is_integer() or series.dtype == nw.Boolean:
        series = nw.maybe_convert_dtypes(series)  # pandas would otherwise turn them into floats or objects.
    native = series.to_native()
    return (
        native.where(is_kept)
        if nw.dependencies.is_pandas_like_series(native)
        else series.scatter(hidden, None).to_native()
    )

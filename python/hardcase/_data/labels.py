"""Labels of any sortable type, and the one decision on which rows have none."""

import warnings
from collections.abc import Hashable
from numbers import Number
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.exceptions import DataConversionWarning

from hardcase._data.distinct import factorize_array, factorize_list
from hardcase._data.types import Array, Data

#: The labels that an array of their own dtype gives back unchanged, which an enum's members are not.
_PLAIN = (bool, int, float, str, bytes)


class Labels(NamedTuple):
    #: The distinct labels, sorted, in the type that they came in.
    classes: Array
    #: For each row, the int32 position of its label in `classes`, or -1 if it has none.
    codes: Array
    #: The value that marks unlabelled rows beside the missing values, or None. Estimators keep it as `unlabeled_`.
    marker: Any

    @property
    def known(self) -> Array:
        """Whether each row is labelled."""
        return self.codes >= 0


def read_labels(y: Data, unlabeled: Any, n_rows: int | None = None, *, ask: bool = False) -> Labels:
    """Decide which rows are unlabelled, and encode the others.

    Missing values and blank strings always are. So is `unlabeled` itself, unless it is None or "auto". "auto" means
    -1 if nothing is missing. Passing a result's `marker` back in repeats its decision without a new guess.

    With `ask`, None is a default that the user may never have seen, so a -1 that may be meant as the marker is
    refused. NaN is then the way to say "missing values alone".
    """
    values, codes = _factorize(y)
    if n_rows is not None and len(codes) != n_rows:
        raise ValueError(f"X and y have inconsistent numbers of samples: {n_rows} rows and {len(codes)} labels")
    absent = _are_missing(values)
    has_missing = absent.any() or codes.min(initial=0) < 0
    if ask and unlabeled is None and not has_missing:
        _refuse_minus_one(values)
    if isinstance(unlabeled, str) and unlabeled == "auto":
        _warn_of_stray_markers(values, codes, absent)
        unlabeled = None if has_missing else _guess_marker(values)
    elif not isinstance(unlabeled, Hashable):
        raise TypeError(f'unlabeled must be "auto", None or a single label; got {unlabeled!r}')
    elif is_missing(unlabeled):
        unlabeled = None
    if unlabeled is not None:
        absent |= _are_equal(values, unlabeled)

    kept = (~absent).nonzero()[0]
    classes, order = _sort_classes(values[kept], from_list=not hasattr(y, "__array__"))
    # The extra last slot keeps -1 at -1.
    recode = np.full(len(values) + 1, -1, np.int32)
    recode[kept[order]] = np.arange(len(kept))
    return Labels(classes, recode[codes], unlabeled)


def read_classes(y: Data, n_rows: int | None = None) -> Labels:
    """The labels of a supervised estimator, which has no use for unlabelled rows."""
    labels = read_labels(y, None, n_rows)
    if (blank := (labels.codes < 0).nonzero()[0]).size:
        raise ValueError(
            f"y must have a label in every row; got {blank.size} missing (NaN, None or blank), the first at row "
            f"{blank[0]}. Drop those rows, or learn from them with hardcase.semi_supervised."
        )
    return labels


def marker_parameters(estimator: Any) -> dict[str, Any]:
    """Every `unlabeled` parameter, nested ones too, from the outermost inwards."""
    params = estimator.get_params()
    return {name: params[name] for name in sorted(params, key=len) if name.rpartition("__")[2] == "unlabeled"}


def _factorize(y: Data) -> tuple[Array, Array]:
    """The distinct values, and each row's position among them: -1 where the container itself says null."""
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None")
    present, y = _drop_nulls(y)
    # NumPy cannot sort the strings that have a missing value of their own.
    values, codes = _factorize_objects(y) if y.dtype == object or hasattr(y.dtype, "na_object") else factorize_array(y)
    if present is None:
        return values, codes
    with_nulls = np.full(len(present), -1)
    with_nulls[present] = codes
    return values, with_nulls


def _factorize_objects(labels: Array) -> tuple[Array, Array]:
    try:
        values, codes = factorize_list(labels.tolist())
    except TypeError as error:
        raise TypeError(f"y must hold a single label in each row; got an {error}") from error
    return np.fromiter(values, object, len(values)), codes


def _drop_nulls(y: Data) -> tuple[Array | None, Array]:
    """Which rows are not null, and their labels. Left to NumPy, nullable integers would come back as floats."""
    if not hasattr(y, "__array__"):
        # NumPy would turn ["a", nan] into the strings "a" and "nan".
        return None, _as_column(np.asarray(y, object), y)
    if isinstance(y, np.ndarray):
        column = _as_column(np.asarray(y), y)
        if not np.ma.isMaskedArray(y):
            return None, column
        present = ~np.ma.getmaskarray(y).ravel()
        return present, column[present]
    if hasattr(y, "isna") and y.ndim == 1:  # narwhals would drop time zones, and reads no Index or extension array.
        present = ~np.asarray(y.isna())
        return present, np.asarray(y if present.all() else y[present])
    held = nw.from_native(y, allow_series=True, pass_through=True)
    if isinstance(held, nw.DataFrame) and held.shape[1] == 1:
        _warn_of_column()
        return _drop_nulls(held.get_column(held.columns[0]).to_native())
    if isinstance(held, nw.Series):
        return ~held.is_null().to_numpy(), _as_column(held.drop_nulls().to_numpy(), y)
    return None, _as_column(np.asarray(y), y)


def _as_column(array: Array, y: Data) -> Array:
    if array.ndim == 2 and array.shape[1] == 1:
        _warn_of_column()
        return array[:, 0]
    if array.ndim != 1:
        found = f"shape {array.shape}" if array.ndim else type(y).__name__
        raise ValueError(f"y should be a 1d array with one label for each row; got {found}")
    return array


def _warn_of_column() -> None:
    message = "A column-vector y was passed when a 1d array was expected. Its one column is used."
    warnings.warn(message, DataConversionWarning, stacklevel=2)


def is_missing(label: Any) -> bool:
    """Whether a value is None, NaN, NaT, pandas.NA or a blank string."""
    if isinstance(label, str | bytes):
        return not label.strip()
    try:
        return label is None or (not isinstance(label, np.ndarray) and bool(label != label))
    except TypeError:  # pandas.NA has no truth value.
        return True


def _are_missing(values: Array) -> Array:
    if values.dtype.kind in "biufmM":
        return values != values
    return np.array([is_missing(value) for value in values], bool)


def _are_equal(values: Array, marker: Any) -> Array:
    """A number also matches its own text, which is what it becomes in an array of strings."""
    kind, is_number = values.dtype.kind, isinstance(marker, Number | np.bool_)
    if kind in "biuf" and is_number:
        return values == marker
    if kind in "mM":
        return np.zeros(len(values), bool) if is_number else values == _as_time(marker, values.dtype)
    spellings = {marker, str(marker), str(marker).encode()}
    return np.array([value in spellings or (not is_number and str(value) == marker) for value in values.tolist()], bool)


def _as_time(value: Any, dtype: np.dtype[Any]) -> Any:
    try:
        return np.array(value, dtype)
    except ValueError:
        return np.array("NaT", dtype)


def find_class(label: Any, classes: Array) -> int | None:
    """The position in `classes` of a label that a user names, such as a key of `class_weight`."""
    if classes.dtype.kind in "mM":
        return next(iter(_are_equal(classes, label).nonzero()[0].tolist()), None)
    listed = classes.tolist()
    return listed.index(label) if label in listed else None


def _guess_marker(values: Array) -> int | None:
    is_marker = _are_equal(values, -1)
    if not is_marker.any():
        return None
    others = values[~is_marker]
    if len(others) != 1:
        return -1
    if not _are_equal(others, 1)[0]:
        raise ValueError(
            f"y holds only -1 and {others.tolist()[0]!r}, which is ambiguous: pass unlabeled=-1 if -1 marks "
            "unlabelled rows, or unlabeled=None if it is a class"
        )
    warnings.warn(
        "y holds only -1 and 1, so they are two classes and nothing is unlabelled. Mark unlabelled rows with NaN "
        "or None, or pass unlabeled=-1 if -1 marks them, or unlabeled=None to silence this.",
        UserWarning,
        stacklevel=4,
    )
    return None


def _warn_of_stray_markers(values: Array, codes: Array, absent: Array) -> None:
    """Some values are classes by the rule, yet were probably meant as blanks.

    They are the text that NaN and -1 become among strings, and a -1 that far outnumbers the missing values.
    """
    suspects: list[Any] = ["nan", "-1.0"] if values.dtype.kind in "UO" else []
    present = values[~absent]
    if len(present) > 2 and (n_missing := np.count_nonzero(np.append(absent, True)[codes])):
        n_minus_one = np.count_nonzero(np.append(_are_equal(values, -1), False)[codes])
        suspects += [-1] if n_minus_one > 10 * n_missing else []
    for suspect in suspects:
        if _are_equal(present, suspect).any():
            advice = f"Pass unlabeled={suspect!r} if it marks unlabelled rows, or name the marker to silence this."
            warnings.warn(f"{suspect!r} in y is taken as a class. {advice}", UserWarning, stacklevel=4)


def _refuse_minus_one(values: Array) -> None:
    is_marker = _are_equal(values, -1)
    if is_marker.any() and _are_equal(values[~is_marker], 1).tolist() != [True]:
        raise ValueError(
            "y holds -1 and no missing value, which is ambiguous: pass unlabeled=-1 if -1 marks unlabelled rows, or "
            "unlabeled=np.nan if it is a class"
        )


def _sort_classes(values: Array, from_list: bool) -> tuple[Array, Array]:
    try:
        order = np.argsort(values, kind="stable")
    except TypeError as error:
        kinds = sorted({type(value).__name__ for value in values})
        hint = ""
        if _are_equal(values, -1).any():
            hint = ". Here -1 is a label: mark all unlabelled rows alike, or pass unlabeled=-1 where that is taken."
        raise TypeError(f"y must hold labels that sort together; got a mix of {' and '.join(kinds)}{hint}") from error
    classes = values[order]
    if classes.dtype == object and classes.size:
        classes = _unbox(classes, from_list)
    if classes.dtype.kind in "fc" and (odd := classes[~np.isfinite(classes) | (classes != classes.real.round())]).size:
        raise ValueError(f"Unknown label type: continuous. y must hold classes, not measurements; got {odd[0]}")
    return classes, order


def _unbox(classes: Array, from_list: bool) -> Array:
    """Numbers were objects only to sit beside None, and a list's items only to keep its NaN."""
    listed = classes.tolist()
    if not all(type(label) in _PLAIN or isinstance(label, np.generic) for label in listed):
        return classes
    typed = np.array(listed)
    # No one dtype holds both -1 and 2**63 + 1.
    is_exact = typed.dtype.kind in "mM" or typed.tolist() == listed
    return typed if is_exact and (from_list or typed.dtype.kind in "biuf") else classes

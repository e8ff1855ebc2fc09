"""Labels of any sortable type, and the one decision on which rows have none."""

import warnings
from collections.abc import Hashable
from numbers import Real
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.exceptions import DataConversionWarning

from hardcase._data.types import Array, Data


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


def read_labels(y: Data, unlabeled: Any, n_rows: int | None = None) -> Labels:
    """Decide which rows are unlabelled, and encode the others.

    Missing values and blank strings always are. So is `unlabeled` itself, unless it is None or "auto". "auto" means
    -1 if nothing is missing. Passing a result's `marker` back in repeats its decision without a new guess.
    """
    values, codes = _factorize(y)
    if n_rows is not None and len(codes) != n_rows:
        raise ValueError(f"X and y have inconsistent numbers of samples: {n_rows} rows and {len(codes)} labels")
    absent = _are_missing(values)
    if isinstance(unlabeled, str) and unlabeled == "auto":
        unlabeled = None if absent.any() or (codes < 0).any() else _guess_marker(values)
    elif not isinstance(unlabeled, Hashable):
        raise TypeError(f'unlabeled must be "auto", None or a single label; got {unlabeled!r}')
    elif _is_missing(unlabeled):
        unlabeled = None
    if unlabeled is not None:
        absent |= _are_equal(values, unlabeled)

    kept = np.flatnonzero(~absent)
    classes, order = _sort_classes(values[kept], from_list=isinstance(y, list | tuple))
    # The extra last slot keeps -1 at -1.
    recode = np.full(len(values) + 1, -1, np.int32)
    recode[kept[order]] = np.arange(len(kept))
    return Labels(classes, recode[codes], unlabeled)


def read_classes(y: Data, n_rows: int | None = None) -> Labels:
    """The labels of a supervised estimator, which has no use for unlabelled rows."""
    labels = read_labels(y, None, n_rows)
    if (blank := np.flatnonzero(labels.codes < 0)).size:
        raise ValueError(
            f"y must have a label in every row; got {blank.size} missing (NaN, None or blank), the first at row "
            f"{blank[0]}. Drop those rows, or learn from them with hardcase.semi_supervised."
        )
    return labels


def _factorize(y: Data) -> tuple[Array, Array]:
    """The distinct values, and each row's position among them: -1 where the container itself says null."""
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None")
    present, y = _drop_nulls(y)
    if y.dtype == object:
        position: dict[Any, int] = {}
        codes = np.array([position.setdefault(label, len(position)) for label in y.tolist()], np.intp)
        values = np.fromiter(position, object, len(position))
    else:
        values = np.unique(y)
        codes = np.asarray(np.searchsorted(values, y))
    if present is None:
        return values, codes
    with_nulls = np.full(len(present), -1)
    with_nulls[present] = codes
    return values, with_nulls


def _drop_nulls(y: Data) -> tuple[Array | None, Array]:
    """Nulls go before NumPy sees them, or nullable integers would come back as floats."""
    present = None
    if np.ma.isMaskedArray(y) and y.ndim == 1:
        present, y = ~np.ma.getmaskarray(y), y.compressed()
    elif type(y) is not np.ndarray:
        held = nw.from_native(y, allow_series=True, pass_through=True)
        if isinstance(held, nw.DataFrame) and held.shape[1] == 1:
            _warn_of_column()
            held = held.get_column(held.columns[0])
        if isinstance(held, nw.Series):
            present, y = ~held.is_null().to_numpy(), held.drop_nulls().to_numpy()
    # NumPy would turn ["a", nan] into the strings "a" and "nan".
    y = np.asarray(y, object if isinstance(y, list | tuple) else None)
    if y.ndim == 2 and y.shape[1] == 1:
        _warn_of_column()
        y = y[:, 0]
    if y.ndim != 1:
        raise ValueError(f"y should be a 1d array with one label for each row; got shape {y.shape}")
    return present, y


def _warn_of_column() -> None:
    message = "A column-vector y was passed when a 1d array was expected. Its one column is used."
    warnings.warn(message, DataConversionWarning, stacklevel=2)


def _is_missing(label: Any) -> bool:
    if isinstance(label, str | bytes):
        return not label.strip()
    try:
        return label is None or bool(label != label)
    except TypeError:  # pandas.NA has no truth value.
        return True


def _are_missing(values: Array) -> Array:
    if values.dtype.kind in "biufmM":
        return values != values
    return np.array([_is_missing(value) for value in values], bool)


def _are_equal(values: Array, marker: Any) -> Array:
    """A number also matches its own text, which is what it becomes in an array of strings."""
    if values.dtype.kind in "biuf":
        return values == marker if isinstance(marker, Real | np.bool_) else values.astype(str) == str(marker)
    spellings = {marker, str(marker), str(marker).encode()}
    return np.array([value in spellings for value in values], bool)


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
        "or None, or pass unlabeled=None to silence this.",
        UserWarning,
        stacklevel=4,
    )
    return None


def _sort_classes(values: Array, from_list: bool) -> tuple[Array, Array]:
    try:
        order = np.argsort(values, kind="stable")
    except TypeError as error:
        kinds = sorted({type(value).__name__ for value in values})
        raise TypeError(f"y must hold labels that sort together; got a mix of {' and '.join(kinds)}") from error
    classes = values[order]
    # Numbers were objects only to sit beside None, and a list of strings only to keep its NaN.
    native = Real | np.bool_ | str if from_list else Real | np.bool_
    if classes.dtype == object and classes.size and all(isinstance(label, native) for label in classes):
        classes = np.array(classes.tolist())
    if classes.dtype.kind in "fc" and (odd := classes[~np.isfinite(classes) | (classes != classes.real.round())]).size:
        raise ValueError(f"Unknown label type: continuous. y must hold classes, not measurements; got {odd[0]}")
    return classes, order

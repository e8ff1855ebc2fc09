"""Model files: `hardcase.save` and `hardcase.load`."""

import json
from os import PathLike
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from hardcase import _core
from hardcase._data.portable import Portable, refuse_to_save
from hardcase._data.tables import Schema
from hardcase._persist.values import from_json, portable_classes, to_json


def save(estimator: Any, path: str | PathLike[str]) -> None:
    """Write a fitted model to a file that `load` or a Rust program can read.

    At every moment `path` holds either its old contents or the whole new file.

    Parameters
    ----------
    estimator : estimator
        A fitted tree, forest, boosted tree ensemble, SVM or kNN classifier from this package.
    path : str or path-like
        Where to write. The usual suffix is ``.hardcase``.

    Raises
    ------
    TypeError
        If the estimator, or one of its parameters, has no portable form. Use `pickle` for those.
    """
    if not isinstance(estimator, Portable):
        refuse_to_save(f"A {type(estimator).__name__}")
    check_is_fitted(estimator)
    fitted = vars(estimator)
    state = {"estimator": to_json(estimator, "estimator")}
    model, extras = estimator._to_model()
    classes, names = getattr(estimator, "classes_", None), fitted.get("feature_names_in_")
    categories = fitted["schema_"].categories if "schema_" in fitted else {}
    if any(isinstance(value, int) and not _fits_int64(value) for table in categories.values() for value in table):
        refuse_to_save("A category beyond the 64-bit signed integers")
    state |= {"classes": to_json(classes, "classes_"), "extras": to_json(extras, "the fitted state")}
    _, (file,) = model.__reduce__()
    description: _core.Description = {
        "n_columns": fitted["n_features_in_"],
        "names": None if names is None else names.tolist(),
        "categories": categories,
        "classes": None if classes is None else _class_names(classes),
        "python": json.dumps(state),
    }
    _core.write_model(path, file, description)


def load(path: str | PathLike[str]) -> Any:
    """Read a model that `save` or a Rust program wrote. Unlike unpickling, this runs no code from the file.

    Parameters
    ----------
    path : str or path-like
        The file.

    Returns
    -------
    estimator
        The fitted estimator, with its parameters, classes and column names.

    Raises
    ------
    ValueError
        If the file is truncated, damaged, from a later release, or no model file.
    """
    kind, description, file = _core.read_model(path)
    try:
        estimator, classes, extras = _read_state(kind, description)
        estimator.n_features_in_ = description["n_columns"]
        estimator.schema_ = Schema(description["n_columns"], description["names"], description["categories"])
        if description["names"] is not None:
            estimator.feature_names_in_ = np.array(description["names"], object)
        if classes is not None:
            estimator.classes_ = classes
        estimator._from_model(file, extras)
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError) as error:
        if str(error).startswith(_CANNOT_LOAD):
            raise
        raise ValueError(f"{_CANNOT_LOAD}its contents are invalid: {error!r}") from error
    return estimator


_CANNOT_LOAD = "cannot load the model: "


def _read_state(kind: str, description: "_core.Description") -> tuple[Any, Any, dict[str, Any] | None]:
    """The unfitted estimator, its classes and its extras."""
    names = description["classes"]
    if description["python"] is None:
        candidates = [each() for each in portable_classes(kind.partition(".")[0]).values() if each._model_kind == kind]
        classes, extras = None if names is None else np.array(names), None
    else:
        state = {name: from_json(value) for name, value in json.loads(description["python"]).items()}
        candidates, classes, extras = [state["estimator"]], state["classes"], state["extras"]
        if names != (None if classes is None else _class_names(classes)):
            raise ValueError("the classes differ from those of the schema")
    for estimator in candidates:
        if estimator._model_kind == kind and is_classifier(estimator) == (names is not None):
            return estimator, classes, extras
    raise ValueError(f"{_CANNOT_LOAD}this release has no estimator for a {kind!r}: upgrade hardcase")


def _fits_int64(value: int) -> bool:
    return -(2**63) <= value < 2**63


def _class_names(classes: Any) -> list[Any]:
    """The classes as Rust sees them: booleans, 64-bit integers, floats, or else text."""
    names = classes.tolist()
    if classes.dtype.kind in "bf" or (classes.dtype.kind in "iu" and all(map(_fits_int64, names))):
        return names
    return [name.decode(errors="backslashreplace") if isinstance(name, bytes) else str(name) for name in classes]

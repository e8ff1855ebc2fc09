"""Parameters and other Python values as JSON, from which only the types listed here can be built.

Whatever JSON lacks is an object with one key, which names the type.
"""

import base64
import datetime
import importlib
import os
import pkgutil
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

import hardcase
from hardcase._data.portable import Portable, refuse_to_save

_ARRAY_KINDS = "biufmMSU"
_BIT_GENERATORS = {
    kind.__name__: kind
    for kind in (np.random.MT19937, np.random.PCG64, np.random.PCG64DXSM, np.random.Philox, np.random.SFC64)
}


def portable_classes(module: str) -> dict[str, Any]:
    """The portable estimators that `hardcase.<module>` exports, by name."""
    if module.startswith("_") or module not in {each.name for each in pkgutil.iter_modules(hardcase.__path__)}:
        return {}
    family = importlib.import_module(f"hardcase.{module}")
    exported = {name: getattr(family, name) for name in family.__all__}
    return {name: each for name, each in exported.items() if isinstance(each, type) and issubclass(each, Portable)}


def to_json(value: Any, name: str) -> Any:
    """`value` as what `json.dumps` takes. `name` is for the message if there is no such form."""
    if isinstance(value, np.generic):
        return {"scalar": to_json(np.asarray(value), name)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, list):
        return [to_json(item, name) for item in value]
    if isinstance(value, tuple | range):
        return {"tuple": to_json(list(value), name)}
    if isinstance(value, Mapping):
        return {"dict": [[to_json(key, name), to_json(item, name)] for key, item in value.items()]}
    if type(value) in (datetime.date, datetime.datetime):
        return {type(value).__name__: value.isoformat()}
    if isinstance(value, np.random.RandomState):
        return {"random_state": to_json(value.get_state(legacy=False), name)}
    if isinstance(value, np.random.Generator):
        return {"generator": to_json(value.bit_generator.state, name)}
    if isinstance(value, Portable):
        return {"estimator": _describe_estimator(value)}
    if hasattr(value, "__array__") and not isinstance(value, type):
        array = np.asarray(value)
        if array.dtype.kind in _ARRAY_KINDS:
            return {"array": [array.dtype.str, list(array.shape), base64.b64encode(array.tobytes()).decode()]}
        if array.dtype.kind in "OT" and array.ndim == 1:
            return {"objects": to_json(array.tolist(), name)}
    refuse_to_save(f"The {type(value).__name__} in {name}")


def from_json(value: Any) -> Any:
    if isinstance(value, list):
        return [from_json(item) for item in value]
    if isinstance(value, dict):
        [(kind, contents)] = value.items()
        return _BUILDERS[kind](from_json(contents))
    return value


def _describe_estimator(estimator: Any) -> list[Any]:
    kind = type(estimator)
    module = kind.__module__.removeprefix("hardcase.").partition(".")[0]
    if portable_classes(module).get(kind.__name__) is not kind:
        refuse_to_save(f"A {kind.__name__}")
    parameters = estimator.get_params(deep=False)
    return [module, kind.__name__, [[name, to_json(value, name)] for name, value in parameters.items()]]


def _build_estimator(module: str, name: str, parameters: list[Any]) -> Any:
    return portable_classes(module)[name](**dict(parameters))


def _build_array(dtype: str, shape: list[int], data: str) -> Any:
    if np.dtype(dtype).kind not in _ARRAY_KINDS:
        raise TypeError(f"an array of {dtype}")
    return np.frombuffer(base64.b64decode(data), dtype).reshape(shape).copy()


def _build_bits(state: Any) -> Any:
    # NumPy trusts these positions, and reads past its buffer at one that is too large.
    if not (0 <= state["state"].get("pos", 0) <= 624 and 0 <= state.get("buffer_pos", 0) <= 4):
        raise ValueError("a random generator's position is out of range")
    bits = _BIT_GENERATORS[state["bit_generator"]]()
    bits.state = state
    return bits


def _build_random_state(state: Any) -> np.random.RandomState:
    generator = np.random.RandomState(_build_bits(state))
    generator.set_state(state)
    return generator


_BUILDERS: dict[str, Callable[[Any], Any]] = {
    "array": lambda contents: _build_array(*contents),
    "date": datetime.date.fromisoformat,
    "datetime": datetime.datetime.fromisoformat,
    "dict": dict,
    "estimator": lambda contents: _build_estimator(*contents),
    "generator": lambda state: np.random.Generator(_build_bits(state)),
    "objects": lambda items: np.fromiter(items, object, len(items)),
    "random_state": _build_random_state,
    "scalar": lambda array: array[()],
    "tuple": tuple,
}

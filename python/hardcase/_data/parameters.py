"""Checks on parameters. Each names the argument, the requirement and the value."""

import math
import sys
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any, Literal, TypeVar

import numpy as np

T = TypeVar("T")


def check_choice(name: str, value: Any, choices: Collection[T]) -> T:
    """The one of `choices` that equals `value`."""
    if value is None or np.isscalar(value):
        for choice in choices:
            # True equals 1, but is not the same choice.
            if value == choice and isinstance(value, bool | np.bool_) == isinstance(choice, bool):
                return choice
    raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")


def check_flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False; got {value!r}")
    return bool(value)


def check_integer(name: str, value: Any, low: int = 1, high: int = sys.maxsize) -> int:
    """`value` as an int from `low` to `high`, both included."""
    if not isinstance(value, Integral) or isinstance(value, bool):
        raise TypeError(f"{name} must be an integer; got {value!r}")
    number = int(value)
    if not low <= number <= high:
        raise ValueError(f"{name} must be {f'at least {low}' if number < low else f'at most {high}'}; got {number}")
    return number


def check_number(
    name: str, value: Any, low: float = 0, high: float = math.inf, ends: Literal["()", "[)", "(]", "[]"] = "()"
) -> float:
    """`value` as a float in an interval, by default positive and finite. NaN is in none."""
    if not isinstance(value, Real) or isinstance(value, bool):
        raise TypeError(f"{name} must be a number; got {value!r}")
    try:
        number = float(value)
    except OverflowError:
        number = -math.inf if value < 0 else math.inf
    if not (low < number < high or (number == low and ends[0] == "[") or (number == high and ends[1] == "]")):
        raise ValueError(f"{name} must be in {ends[0]}{low:g}, {high:g}{ends[1]}; got {number!r}")
    return number

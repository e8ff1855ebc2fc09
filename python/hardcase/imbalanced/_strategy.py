"""What `sampling_strategy` asks for, as the size that each class it names should have."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, Literal, TypeAlias

import numpy as np

from hardcase._data import Array, Data, Labels, check_integer, check_number, find_class

Direction: TypeAlias = Literal["over", "under", "clean"]

_OTHER_FORMS = {"over": "a ratio, a dict or a callable", "under": "a ratio, a dict or a callable", "clean": "a list"}


def count_classes(labels: Labels) -> Array:
    """The number of rows of each class."""
    return np.bincount(labels.codes + 1, minlength=len(labels.classes) + 1)[1:]


def target_sizes(strategy: Any, direction: Direction, labels: Labels, y: Data) -> dict[int, int]:
    """The wanted number of rows, by class code, ascending. A cleaner has use only for the keys."""
    sizes = count_classes(labels).tolist()
    rarest, commonest = sizes.index(min(sizes)), sizes.index(max(sizes))
    anchor = commonest if direction == "over" else rarest
    others = {code: sizes[anchor] for code in range(len(sizes)) if code != anchor}
    named = {
        "auto": others,
        "all": range(len(sizes)),
        "not minority": [code for code in range(len(sizes)) if code != rarest],
        "not majority": [code for code in range(len(sizes)) if code != commonest],
        **({"minority": [rarest]} if direction == "over" else {"majority": [commonest]}),
    }
    if isinstance(strategy, str) and strategy in named:
        return dict.fromkeys(named[strategy], sizes[anchor])
    if direction == "clean" and isinstance(strategy, list | tuple | np.ndarray):
        return dict.fromkeys(sorted(_code(label, labels) for label in strategy), sizes[anchor])
    if callable(strategy):
        strategy = strategy(y)
    if direction != "clean" and isinstance(strategy, Real):
        ratio = check_number("sampling_strategy", strategy, 0, 1, "(]")
        if len(sizes) != 2:
            raise ValueError(f"sampling_strategy can be a ratio only for two classes; got {len(sizes)}. Use a dict.")
        size = sizes[anchor] * ratio if direction == "over" else min(sizes[anchor] / ratio, 2.0**62)
        targets = dict.fromkeys(others, int(size))
    elif direction != "clean" and isinstance(strategy, Mapping):
        targets = {
            _code(label, labels): check_integer(f"sampling_strategy[{label!r}]", size, low=0)
            for label, size in strategy.items()
        }
    else:
        words = ", ".join(map(repr, named))
        raise ValueError(f"sampling_strategy must be one of {words}, or {_OTHER_FORMS[direction]}; got {strategy!r}")
    for code, size in targets.items():
        if size < sizes[code] if direction == "over" else size > sizes[code]:
            raise ValueError(
                f"sampling_strategy must ask for at {'least' if direction == 'over' else 'most'} the {sizes[code]} "
                f"rows that class {labels.classes.tolist()[code]!r} has; got {strategy!r}, which asks for {size}"
            )
    return dict(sorted(targets.items()))


def _code(label: Any, labels: Labels) -> int:
    if (code := find_class(label, labels.classes)) is None:
        raise ValueError(f"sampling_strategy must name classes, from {labels.classes.tolist()}; got {label!r}")
    return code

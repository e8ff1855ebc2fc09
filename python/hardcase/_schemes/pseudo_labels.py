"""The loop of self-training and co-training, and the rule by which guesses become labels."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from hardcase import _core
from hardcase._data import Array, Labels, class_costs
from hardcase._data.runtime import ProgressBars
from hardcase._schemes.students import Guesses, LabelSet

#: Rounds to the nearest whole number, and a half up even after a rounding error.
_HALF = 0.5 + 1e-9


class Lesson(NamedTuple):
    #: Given the round's number, the guesses to accept. They must be of distinct rows that `target` lacks.
    propose: Callable[[int], Guesses]
    target: LabelSet


def count_rounds(limit: int | None, verbose: bool | int) -> Iterator[int]:
    """1, 2, ... up to `limit`, with a progress bar on request."""
    bars = ProgressBars() if verbose else None
    try:
        if bars:
            bars.show("rounds", 0, limit or 0)
        for number in itertools.count(1) if limit is None else range(1, limit + 1):
            yield number
            if bars:
                bars.show("rounds", number, limit or 0)
    finally:
        if bars:
            bars.close(finished=False)


def pseudo_label(
    lessons: Sequence[Lesson], max_iter: int | None, verbose: bool | int, patience: int = 1
) -> tuple[int, str]:
    """Give the lessons in turn, round after round. Returns the number of rounds and why they ended.

    They end with "all_labeled", with "no_change" after `patience` rounds in a row that add nothing, or with "max_iter".
    """
    done = last_change = 0
    for number in count_rounds(max_iter, verbose):
        if not (open_lessons := [lesson for lesson in lessons if not lesson.target.is_full]):
            break
        done = number
        for propose, target in open_lessons:
            if not target.is_full and (accepted := propose(number)).rows.size:
                target.add(accepted.rows, accepted.codes, number)
                last_change = number
        if number - last_change >= patience:
            return number, "no_change"
    return done, "all_labeled" if all(lesson.target.is_full for lesson in lessons) else "max_iter"


def class_shares(class_quota: Any, labels: Labels) -> Array | None:
    """The share of the guessed labels that each class is due: as in the given labels, as in a dict, or None."""
    if isinstance(class_quota, Mapping):
        shares = class_costs(class_quota, labels, name="class_quota")
        if len(class_quota) < len(shares) or not shares.any():
            raise ValueError(f"class_quota must give every class a share, not all 0; got {class_quota!r}")
    elif not isinstance(class_quota, bool | np.bool_):
        raise TypeError(f"class_quota must be True, False or a dict of shares; got {class_quota!r}")
    elif class_quota:
        shares = np.maximum(np.bincount(labels.codes + 1, minlength=len(labels.classes) + 1)[1:], 1)
    else:
        return None
    return shares / shares.sum()


def at_chance(n_classes: int) -> float:
    """Just above the log-odds of a guess among equally likely classes."""
    return 1e-12 - math.log(max(1, n_classes - 1))


def allot(shares: Array, held: Array, total: int) -> Array:
    """How many more rows each class may take, if it holds `held` and all together may hold `total`."""
    exact = shares * total
    due = (exact + 1e-9).astype(np.intp)
    due[(due - exact).argsort(kind="stable")[: total - due.sum()]] += 1
    return np.maximum(due - held, 0)


def round_quotas(shares: Array | None, number: int, size: int) -> Array | int:
    """Each class's part of round `number`, of `size` rows. A class due half a row gets one in every other round."""
    if shares is None:
        return size
    each = shares * min(size, 2**31)
    return (each * number + _HALF).astype(np.intp) - (each * (number - 1) + _HALF).astype(np.intp)


def quota_patience(shares: Array | None, size: int) -> int:
    """The number of rounds within which `round_quotas` gives every class a turn."""
    return 1 if shares is None else min(100, math.ceil(1 / (size * shares[shares > 0].min())))


def most_confident(guesses: Guesses, quota: Array | int) -> Guesses:
    """The best `quota` guesses, or with an array the best of each class, in their order. Ties go to the first."""
    if isinstance(quota, int):
        codes, quotas = np.zeros(len(guesses.codes), np.uintp), [min(quota, 2**31)]
    else:
        codes, quotas = guesses.codes.astype(np.uintp), quota.tolist()
    return guesses.take(_core.most_confident(codes, guesses.confidence, quotas).view(np.intp))

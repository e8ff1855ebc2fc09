"""Repeating and dropping rows at random, by target counts or in proportion to costs."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from hardcase import _core
from hardcase._data import (
    Array,
    ClassWeight,
    Data,
    Labels,
    RandomState,
    check_flag,
    check_number,
    class_costs,
    draw_seed,
    take_rows,
)
from hardcase._data.tables import Schema, fit_table
from hardcase._schemes import count_rows, count_values, read_rows
from hardcase.imbalanced._base import Sampler, count_categories, take_renumbered
from hardcase.imbalanced._restore import restore
from hardcase.imbalanced._strategy import count_classes


class _RandomSampler(Sampler):
    """Only selects rows, so they can be anything: a table, images or texts."""

    costs: ClassWeight

    def _read(self, X: Data) -> Data:
        return read_rows(self, X, reset=True)

    def _targets(self, labels: Labels, y: Data) -> dict[int, int]:
        if self.costs is None:
            return super()._targets(labels, y)
        if not (isinstance(self.sampling_strategy, str) and self.sampling_strategy == "auto"):
            raise ValueError(f'sampling_strategy must be "auto" beside costs; got {self.sampling_strategy!r}')
        costs = class_costs(self.costs, labels, name="costs")
        if not (unit := costs.min() if self._direction == "over" else costs.max()):
            which = "every" if self._direction == "over" else "some"
            raise ValueError(f"costs must be above zero for {which} class; got {self.costs!r}")
        with np.errstate(over="ignore"):
            sizes = np.clip(np.rint(count_classes(labels) * (costs / unit)), costs > 0, 2.0**62)
        return dict(enumerate(map(int, sizes)))


class RandomOverSampler(_RandomSampler):
    """Repeat rows of the rare classes. Within a class, every row is repeated equally often, within one.

    Parameters
    ----------
    sampling_strategy : str, float, dict or callable, default="auto"
        Which classes grow to the size of the largest: "auto" or "not majority", "minority", "not minority" or "all".
        Or, for two classes, the wanted ratio of rare to common rows. Or the wanted size by class, as a dict or as a
        function from `y` to one.
    random_state : int, RandomState or Generator, default=None
        The seed of all draws.
    shrinkage : float or dict, default=None
        Adds normal noise to the numeric columns of the repeats, for all classes or by class. At 1 its spread follows
        Silverman's rule. The rows must then be a dense table.
    costs : dict or "balanced", default=None
        In place of `sampling_strategy`: a class of n rows grows to n times its cost over the lowest cost.
    unlabeled : label or "auto", default=None
        What marks unlabelled rows beside missing values.

    Attributes
    ----------
    sample_indices_ : ndarray of shape (n_resampled,)
        The position in the input of each row of the output.
    sampling_strategy_ : dict
        The number of new rows, by class.
    shrinkage_ : dict or None
        The shrinkage, by class.

    Examples
    --------
    >>> from hardcase.imbalanced import RandomOverSampler
    >>> RandomOverSampler(costs={"spam": 3}).fit_resample(["hi", "lunch?", "WIN"], ["ham", "ham", "spam"])[0]
    ['hi', 'lunch?', 'WIN', 'WIN', 'WIN']
    """

    _direction = "over"
    schema_: Schema

    def __init__(
        self,
        *,
        sampling_strategy: Any = "auto",
        random_state: RandomState = None,
        shrinkage: float | Mapping[Any, float] | None = None,
        costs: ClassWeight = None,
        unlabeled: Any = None,
    ) -> None:
        self.sampling_strategy = sampling_strategy
        self.random_state = random_state
        self.shrinkage = shrinkage
        self.costs = costs
        self.unlabeled = unlabeled

    def _resample(self, X: Data, y: Data, rows: Data, labels: Labels, targets: dict[int, int]) -> tuple[Data, Data]:
        rng, n_rows = np.random.default_rng(draw_seed(self.random_state)), count_rows(rows)
        self.shrinkage_ = self._read_shrinkage()
        members = {code: np.flatnonzero(labels.codes == code) for code in targets}
        job = (
            f"making {sum(self.sampling_strategy_.values())} new rows (lower sampling_strategy or costs to make fewer)"
        )
        row_bytes = 32 + count_values(rows) / n_rows * (rows.itemsize if isinstance(rows, np.ndarray) else 8)
        _core.require_memory(job, row_bytes * (n_rows + sum(self.sampling_strategy_.values())))
        repeats = {code: np.resize(rng.permutation(own), targets[code] - len(own)) for code, own in members.items()}
        sources = self.sample_indices_ = np.concatenate([np.arange(n_rows), *repeats.values()])
        if self.shrinkage_ is None:
            return take_renumbered(rows, sources), take_renumbered(y, sources)

        matrix = fit_table(self, X)
        if sparse.issparse(matrix):
            raise ValueError("shrinkage must be None for sparse rows, which its noise would make dense")
        if np.isinf(matrix).any():
            raise ValueError("X must be finite or NaN to be given shrinkage; got inf")
        made, n_categories, start = matrix[sources], count_categories(X, self.schema_), n_rows
        bandwidth = (4 / ((matrix.shape[1] + 2) * n_rows)) ** (1 / (matrix.shape[1] + 4))
        for code, shrinkage in zip(members, self.shrinkage_.values(), strict=True):
            block = made[start : (start := start + len(repeats[code]))]
            spread = np.ma.masked_invalid(matrix[members[code]]).std(axis=0).filled(0) * (n_categories == 0)
            block += rng.standard_normal(block.shape, made.dtype) * (shrinkage * bandwidth * spread)
        return restore(X, made, n_categories, sources), take_renumbered(y, sources)

    def _read_shrinkage(self) -> dict[Any, float] | None:
        if self.shrinkage is None:
            return None
        given = self.shrinkage
        by_class = given if isinstance(given, Mapping) else dict.fromkeys(self.sampling_strategy_, given)
        if lacking := [label for label in self.sampling_strategy_ if label not in by_class]:
            raise ValueError(f"shrinkage must have a value for each class that grows; got none for {lacking}")
        return {label: check_number("shrinkage", by_class[label], ends="[)") for label in self.sampling_strategy_}


class RandomUnderSampler(_RandomSampler):
    """Keep a random part of the common classes.

    Parameters
    ----------
    sampling_strategy : str, float, dict or callable, default="auto"
        Which classes shrink to the size of the smallest: "auto" or "not minority", "majority", "not majority" or
        "all". Or, for two classes, the wanted ratio of rare to common rows. Or the wanted size by class, as a dict or
        as a function from `y` to one.
    random_state : int, RandomState or Generator, default=None
        The seed of all draws.
    replacement : bool, default=False
        Whether a row can be drawn more than once.
    costs : dict or "balanced", default=None
        In place of `sampling_strategy`: a class keeps the share of its rows that its cost is of the highest cost
        (Zadrozny et al. 2003), and at least one unless it costs nothing.
    unlabeled : label or "auto", default=None
        What marks unlabelled rows beside missing values.

    Attributes
    ----------
    sample_indices_ : ndarray of shape (n_kept,)
        The positions of the rows that stay, ascending.
    sampling_strategy_ : dict
        The number of rows that stay, by class.
    """

    _direction = "under"

    def __init__(
        self,
        *,
        sampling_strategy: Any = "auto",
        random_state: RandomState = None,
        replacement: bool = False,
        costs: ClassWeight = None,
        unlabeled: Any = None,
    ) -> None:
        self.sampling_strategy = sampling_strategy
        self.random_state = random_state
        self.replacement = replacement
        self.costs = costs
        self.unlabeled = unlabeled

    def _resample(self, X: Data, y: Data, rows: Data, labels: Labels, targets: dict[int, int]) -> tuple[Data, Data]:
        rng, replace = np.random.default_rng(draw_seed(self.random_state)), check_flag("replacement", self.replacement)
        drawn = [rng.choice(np.flatnonzero(labels.codes == code), size, replace) for code, size in targets.items()]
        kept: Array = np.sort(np.concatenate([np.flatnonzero(~np.isin(labels.codes, list(targets))), *drawn]))
        self.sample_indices_ = kept
        take = take_renumbered if replace else take_rows
        return take(rows, kept), take(y, kept)

"""Fitting copies of any estimator on class codes, with weights."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from hardcase._data import Array, Data, Labels, class_costs
from hardcase._schemes.known import large_for_fit, shares_generator
from hardcase._schemes.logistic import fit_logistic, is_plain_logistic
from hardcase._schemes.parallel import R, T, limit_blas, map_members
from hardcase._schemes.rows import count_rows, count_values, select_columns, select_rows
from hardcase._schemes.shared_rows import SharedRows
from hardcase.tree import DecisionTreeClassifier

#: Up to this many rows, or this many values, a logistic regression loses more by BLAS's threads than it gains.
_FEW_ROWS, _FEW_VALUES = 10_000, 10_000_000


class Member(NamedTuple):
    """A fitted estimator whose labels are class codes."""

    estimator: Any
    #: The columns of `X` that it reads, for `select_columns`. With a precomputed kernel they are its training rows.
    columns: Array | None


class ConstantMember(ClassifierMixin, BaseEstimator):
    """Stands in for a member whose rows hold one class, which many estimators refuse to fit."""

    def __init__(self, code: int = 0) -> None:
        self.code = code

    @property
    def classes_(self) -> Array:
        return np.array([self.code])

    def predict(self, X: Data) -> Array:
        return np.full(count_rows(X), self.code)

    def predict_proba(self, X: Data) -> Array:
        return np.ones((count_rows(X), 1))

    def decision_function(self, X: Data) -> Array:
        return np.ones((count_rows(X), 1))


class Learner:
    """An estimator, and what a scheme needs to know to fit many copies of it.

    `name` is the scheme's parameter, for messages. Given the `classes` that the codes stand for, it also rewrites a
    `class_weight` that the estimator has in terms of them. Without `reseed`, copies keep the estimator's seeds.
    """

    def __init__(
        self, estimator: Any, name: str = "estimator", classes: Array | None = None, *, reseed: bool = True
    ) -> None:
        if not is_estimator(estimator):
            raise TypeError(f"{name} must be an estimator instance with fit and get_params; got {estimator!r}")
        self.estimator, self.name = estimator, name
        self._template = clone(estimator)
        if classes is not None and (recoded := _recode_class_weights(estimator.get_params(), classes)):
            self._template.set_params(**recoded)
        parameters = self._template.get_params()
        parts = {"": self._template} | parameters
        paths = [key.rpartition("__") for key in parameters]
        self._seeded = [parts[owner] for owner, _, key in paths if reseed and key == "random_state"]
        self._frozen = {id(part): part for part in parts.values() if isinstance(part, FrozenEstimator)}
        self.is_pairwise: bool = get_tags(estimator).input_tags.pairwise
        self._is_logistic = any(isinstance(part, LogisticRegression) for part in parts.values())
        self._is_plain_logistic = is_plain_logistic(self._template)
        self.is_thread_safe = not any(map(shares_generator, parts.values()))

    def vary_ties(self) -> Self:
        """Make our trees break ties between columns by their seeds, or an ensemble's would all take the first."""
        for part in self._seeded:
            if type(part) is DecisionTreeClassifier and part.max_features is None:
                part.max_features = 1.0
        return self

    @cached_property
    def _weight_argument(self) -> str | None:
        return _weight_argument(self.estimator)

    @property
    def takes_weights(self) -> bool:
        return self._weight_argument is not None

    def blas_limit(self, n_rows: int, n_values: float = np.inf) -> AbstractContextManager[None]:
        """For a fit. L-BFGS alternates between NumPy's and SciPy's BLAS, whose idle threads spin against each other."""
        is_small = self._is_logistic and (n_rows <= _FEW_ROWS or n_values <= _FEW_VALUES)
        return limit_blas(1) if is_small else nullcontext()

    def new(self, seed: int | None = None) -> Any:
        """An unfitted copy. A seed sets every `random_state` in it."""
        # `clone` and `set_params` inspect signatures each time, which takes longer than fitting a small tree.
        member, seeded = deepcopy((self._template, self._seeded), dict(self._frozen))
        if seed is None:
            return member
        for offset, part in enumerate(seeded):
            own_seed = (seed + offset) % 2**31
            if type(part).set_params is BaseEstimator.set_params:
                part.random_state = own_seed
            else:
                part.set_params(random_state=own_seed)
        return member

    def fit(
        self,
        X: Data,
        codes: Array,
        weights: Array | None = None,
        *,
        rows: Array | None = None,
        columns: Array | None = None,
        seed: int | None = None,
        params: Mapping[str, Any] | None = None,
    ) -> Member:
        """Fit a copy on some `rows` and `columns`, by default all. Rows may repeat, and those of weight 0 are left out.

        `X` is as `hold_rows` gave it, or its `SharedRows` if it serves for many fits. `codes`, `weights` and any
        per-row value in `params` cover all its rows.
        """
        if weights is not None and not weights.all():
            rows = np.flatnonzero(weights) if rows is None else rows[weights[rows] > 0]
        chosen = select_rows(codes, rows)
        if not len(chosen) or chosen.min() == chosen.max():
            return Member(ConstantMember(int(chosen.max(initial=0))), None)
        member = Member(self.new(seed), rows if self.is_pairwise else columns)
        shared = X if isinstance(X, SharedRows) else SharedRows(X)
        training = select_columns(select_rows(shared.for_fit(*member), rows), member.columns)
        try:
            self.fit_copy(member.estimator, training, chosen, self.arguments(len(codes), weights, rows, params))
        except ValueError as error:
            if rows is not None or columns is not None:
                error.add_note(f"{self.name} was given a selection from X, so any position above is within that.")
            raise
        shared.name_columns(*member)
        return member

    def fit_copy(self, copy: Any, X: Data, y: Array, arguments: Mapping[str, Any]) -> None:
        """`copy.fit(X, y, **arguments)`, for a copy of the estimator."""
        with self.blas_limit(len(y), count_values(X)):
            is_quick = self._is_plain_logistic and arguments.keys() <= {"sample_weight"}
            if not (is_quick and fit_logistic(copy, X, y, arguments.get("sample_weight"))):
                copy.fit(X, y, **arguments)

    def arguments(
        self, n_rows: int, weights: Array | None, rows: Array | None, params: Mapping[str, Any] | None
    ) -> dict[str, Any]:
        """The keyword arguments of a fit on `rows`."""
        arguments = {
            key: select_rows(value, rows) if _is_per_row(value, n_rows) else value
            for key, value in (params or {}).items()
        }
        if weights is not None:
            weights = select_rows(weights, rows)
            if self._weight_argument is not None:
                arguments[self._weight_argument] = weights
            elif weights.min() != weights.max():
                advice = ", requested by set_fit_request" if get_config()["enable_metadata_routing"] else ""
                raise TypeError(
                    f"{self.name} must take sample_weight in fit{advice}, to be given unequal sample_weight or "
                    f"class_weight; got {self.estimator!r}"
                )
        return arguments


def map_fits(
    learners: Sequence[Learner],
    work: Callable[[T], R],
    items: Sequence[T],
    *,
    n_jobs: int | None,
    n_values: int,
    verbose: bool | int,
) -> Iterator[R]:
    """`map_members`, for work that fits copies of these learners."""
    large = max(large_for_fit(learner.estimator) for learner in learners)
    is_safe = all(learner.is_thread_safe for learner in learners)
    return map_members(work, items, n_jobs=n_jobs, n_values=n_values, large=large, thread_safe=is_safe, verbose=verbose)


def is_estimator(candidate: Any) -> bool:
    return hasattr(candidate, "fit") and hasattr(candidate, "get_params") and not isinstance(candidate, type)


def inherit_input_tags(tags: Tags, estimators: list[Any]) -> Tags:
    """Say that a scheme takes the inputs that all its estimators take."""
    inner = [get_tags(each).input_tags for each in estimators if is_estimator(each)]
    for name in ("sparse", "allow_nan", "categorical", "string", "pairwise"):
        setattr(tags.input_tags, name, bool(inner) and all(getattr(each, name) for each in inner))
    tags.input_tags.positive_only = any(each.positive_only for each in inner)
    return tags


def _weight_argument(estimator: Any) -> str | None:
    if has_fit_parameter(estimator, "sample_weight"):
        return "sample_weight"
    if get_config()["enable_metadata_routing"]:
        return "sample_weight" if get_routing_for_object(estimator).consumes("fit", ["sample_weight"]) else None
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        inner = _weight_argument(last) if is_estimator(last) else None
        return inner and f"{name}__{inner}"
    return None


def _recode_class_weights(parameters: dict[str, Any], classes: Array) -> dict[str, Any]:
    recoded = {}
    for key, costs in parameters.items():
        if key.rpartition("__")[2] == "class_weight" and isinstance(costs, Mapping):
            labels = Labels(classes, np.arange(len(classes)), None)
            recoded[key] = dict(enumerate(class_costs(costs, labels, name=key).tolist()))
    return recoded


def _is_per_row(value: Any, n_rows: int) -> bool:
    return (isinstance(value, list | tuple) or bool(getattr(value, "shape", ()))) and count_rows(value) == n_rows

"""What the two reductions share: a binary member for each problem, and ties that do not depend on class names."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from hardcase._data import Array, ClassWeight, Data, Labels, check_choice, read_classes, row_weights
from hardcase._schemes import (
    Learner,
    Member,
    SharedRows,
    count_rows,
    count_values,
    inherit_input_tags,
    map_fits,
    map_members,
    margins,
    read_rows,
    select_rows,
)
from hardcase._schemes.known import large_for_prediction
from hardcase._schemes.linear import is_linear, linear_decisions

#: Rows are predicted in blocks of about this many scores, since a hundred classes have five thousand pairs.
_BLOCK = 1 << 23


def estimator_has(method: str) -> Callable[[Any], bool]:
    return lambda scheme: getattr(scheme.estimator, method) is not None


class Reduction(MetaEstimatorMixin, ClassifierMixin, BaseEstimator):
    estimator: Any
    voting: str
    class_weight: ClassWeight
    n_jobs: int | None
    verbose: bool | int
    classes_: Array
    estimators_: list[Any]

    def _problems(self) -> Sequence[Any]:
        """One item for each member."""
        raise NotImplementedError

    def _pose(self, problem: Any, targets: Any) -> tuple[Array, Array | None]:
        """A member's label for every row, 0 or 1, and the rows that it learns from, or None for all."""
        raise NotImplementedError

    @property
    def n_classes_(self) -> int:
        """The number of classes."""
        return len(self.classes_)

    def fit(self, X: Data, y: Data, sample_weight: Data = None, **params: Any) -> Self:
        """Fit the members.

        Parameters
        ----------
        X : array-like, frame, sparse matrix or list of n_samples rows
            Whatever `estimator` takes.
        y : array-like of shape (n_samples,)
            The labels.
        sample_weight : array-like of shape (n_samples,), optional
            Passed on to the members. A row of weight 0 is left out.
        **params
            Passed on to each member's `fit`. A value with one entry for each row follows its rows.

        Returns
        -------
        self
        """
        learner, X = self._learner(), read_rows(self, X, reset=True)
        targets, weights = self._read_targets(y, sample_weight, count_rows(X))
        shared = SharedRows(X)

        def fit_member(problem: Any) -> Member:
            labels, rows = self._pose(problem, targets)
            return learner.fit(shared, labels, weights, rows=rows, params=params)

        members = self._map_problems(fit_member, self._problems(), X, learner)
        self.estimators_, self._columns = [each.estimator for each in members], [each.columns for each in members]
        return self

    @available_if(estimator_has("partial_fit"))
    def partial_fit(self, X: Data, y: Data, classes: Data = None, sample_weight: Data = None, **params: Any) -> Self:
        """Update the members with one batch of rows.

        Parameters
        ----------
        X : array-like, frame, sparse matrix or list of n_samples rows
            Whatever `estimator` takes.
        y : array-like of shape (n_samples,)
            The labels.
        classes : array-like, optional
            Every class of every batch. The first call needs it.
        sample_weight : array-like of shape (n_samples,), optional
            Passed on to the members.
        **params
            Passed on to each member's `partial_fit`.

        Returns
        -------
        self
        """
        is_first = not hasattr(self, "estimators_")
        learner, X = self._learner(), read_rows(self, X, reset=is_first)
        if isinstance(self.class_weight, str):
            raise ValueError(f"class_weight must be a dict or None in partial_fit; got {self.class_weight!r}")
        labels = _among(read_classes(y, count_rows(X)), self._agree_on_classes(classes, is_first))
        weights = row_weights(sample_weight, self.class_weight, labels)
        if is_first:
            self._start(labels.classes)
        problems = self._problems()

        def update(at: int) -> Any:
            member = learner.new() if is_first else self.estimators_[at]
            binary, rows = self._pose(problems[at], labels.codes)
            if rows is None or len(rows):
                member = member if hasattr(member, "partial_fit") else learner.new()
                arguments = learner.arguments(len(binary), weights, rows, params)
                member.partial_fit(select_rows(X, rows), select_rows(binary, rows), classes=[0, 1], **arguments)
            return member

        self.estimators_ = self._map_problems(update, range(len(problems)), X, learner)
        self._columns = [None] * len(problems)
        self._count(labels.codes, weights)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "estimators_")

    def __sklearn_tags__(self) -> Tags:
        return inherit_input_tags(super().__sklearn_tags__(), [self.estimator])

    def _learner(self) -> Learner:
        check_choice("voting", self.voting, ("plain", "weighted"))
        return Learner(self.estimator)

    def _map_problems(self, work: Callable[[Any], Any], items: Sequence[Any], X: Data, learner: Learner) -> list[Any]:
        n_values = int(count_values(X) * self._share_of_rows())
        return list(map_fits([learner], work, items, n_jobs=self.n_jobs, n_values=n_values, verbose=self.verbose))

    def _share_of_rows(self) -> float:
        return 1.0

    def _read_targets(self, y: Data, sample_weight: Data, n_rows: int) -> tuple[Any, Array | None]:
        labels = read_classes(y, n_rows)
        weights = row_weights(sample_weight, self.class_weight, labels)
        self._start(labels.classes)
        self._count(labels.codes, weights)
        return labels.codes, weights

    def _agree_on_classes(self, classes: Data, is_first: bool) -> Array:
        if classes is None and is_first:
            raise ValueError("classes must be given on the first call to partial_fit; got None")
        given = self.classes_ if classes is None else read_classes(classes).classes
        if not is_first and not np.array_equal(given, self.classes_):
            raise ValueError(f"classes must be the same as on the first call, {self.classes_}; got {given}")
        return given

    def _start(self, classes: Array) -> None:
        if len(classes) < 2:
            raise ValueError(f"y must hold at least 2 classes; got 1 class, {classes.tolist()[0]!r}")
        # A fit that fails from here on must not leave the old members beside the new classes.
        self.__dict__.pop("estimators_", None)
        self.classes_ = classes
        self._totals, self._first_rows, self._n_rows = np.zeros(len(classes)), np.full(len(classes), np.inf), 0

    def _count(self, codes: Array, weights: Array | None) -> None:
        self._totals += np.bincount(codes, weights, self.n_classes_)
        rows = np.arange(len(codes)) if weights is None else np.flatnonzero(weights)
        np.minimum.at(self._first_rows, codes[rows], rows + float(self._n_rows))
        self._n_rows += len(codes)

    def _in_blocks(self, X: Data, answer: Callable[[SharedRows], Array]) -> Array:
        check_is_fitted(self)
        X = read_rows(self, X, reset=False)
        n_rows, step = count_rows(X), max(1, _BLOCK // len(self.estimators_))
        if n_rows <= step:
            return answer(SharedRows(X))
        blocks = np.split(np.arange(n_rows), range(step, n_rows, step))
        return np.concatenate([answer(SharedRows(select_rows(X, rows))) for rows in blocks])

    def _ask(self, question: Callable[[Any, Data], Array], rows: SharedRows, which: Sequence[int]) -> Array:
        """The answers of these members, one column each."""

        def ask(at: int) -> Array:
            return question(*rows.pose(self.estimators_[at], self._columns[at]))

        table = np.empty((len(which), count_rows(rows.X)))
        n_values, large = count_values(rows.X), large_for_prediction(self.estimator)
        for at, answers in enumerate(map_members(ask, which, n_jobs=self.n_jobs, n_values=n_values, large=large)):
            table[at] = answers
        return table.T

    def _are_linear(self, which: Sequence[int]) -> bool:
        return bool(which) and all(is_linear(self.estimators_[at]) for at in which)

    def _margins(self, rows: SharedRows, which: Sequence[int]) -> Array:
        members = [self.estimators_[at] for at in which]
        matrix = rows.matrix_for(members[0]) if self._are_linear(which) else None
        return self._ask(margins, rows, which) if matrix is None else linear_decisions(members, matrix)

    def _sink_absent(self, scores: Array) -> Array:
        """Put the classes that had no weight below all others."""
        if not self._totals.all():
            scores[:, self._totals == 0] = scores[:, self._totals > 0].min(axis=1, keepdims=True, initial=0) * 2 - 1
        return scores

    def _winners(self, scores: Array, narrow: Callable[[Array, Array], Array] | None = None) -> Array:
        """The best class of each row.

        `narrow` takes the positions of the tied rows and a mask of their leading classes, and thins the mask. Ties that
        are left go to the heavier class, and then to the one seen first.
        """
        # In Fortran order, each step runs along whole columns.
        leaders = keep_best(np.asfortranarray(scores), None if self._totals.all() else self._totals > 0)
        if narrow is not None and (tied := np.flatnonzero(leaders.sum(axis=1, dtype=np.int32) > 1)).size:
            leaders[tied] = narrow(tied, leaders[tied])
        by_preference = np.lexsort((-self._first_rows, self._totals))
        ranks = by_preference.argsort().astype(np.min_scalar_type(self.n_classes_))
        return by_preference[(leaders * ranks).max(axis=1)]


def keep_best(scores: Array, among: Array | None) -> Array:
    """A mask of each row's highest scores, of those that `among` allows."""
    if among is None:
        return scores == scores.max(axis=1, keepdims=True)
    return among & keep_best(np.where(among, scores, -np.inf), None)


def squash(scores: Array) -> Array:
    """Into (-1/3, 1/3), in order, so that adding them breaks ties between whole votes and overturns none."""
    scores = np.nan_to_num(scores)
    return scores / (np.abs(scores) + 1) / 3


def _among(labels: Labels, classes: Array) -> Labels:
    code_of = {label: code for code, label in enumerate(classes.tolist())}
    if strays := [label for label in labels.classes.tolist() if label not in code_of]:
        raise ValueError(f"y must hold only the classes {classes.tolist()}; got {strays}")
    return Labels(classes, np.array([code_of[label] for label in labels.classes.tolist()])[labels.codes], None)

"""An estimator whose training set grows, and what it says about the rows that are still unlabelled."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import sparse

from hardcase import _core
from hardcase._data import Array, Data, Labels, take_rows
from hardcase._schemes.growing_rows import GrowingRows, read_only
from hardcase._schemes.members import ConstantMember, Learner
from hardcase._schemes.rows import hold_rows, select_columns
from hardcase._schemes.scores import decision_table
from hardcase._schemes.shared_rows import SharedRows, stand_in

#: Unlabelled rows are copied out anew once this share of the last copy has been labelled.
_STALE = 1 / 8
#: A class needs this many guessed rows to be fitted on them alone.
_LEAST_GUESSES = 10


class LabelSet:
    """The labelled rows of a scheme, given and guessed."""

    def __init__(self, codes: Array) -> None:
        self.codes = codes.copy()
        #: The round that labelled each row: 0 for a given label, and -1 for none.
        self.rounds = np.minimum(codes, 0).astype(np.intp)
        #: The labelled rows, in the order that they joined.
        self.rows = np.flatnonzero(codes >= 0)
        self.n_given = len(self.rows)

    @property
    def is_full(self) -> bool:
        return len(self.rows) == len(self.codes)

    def add(self, rows: Array, codes: Array, round_number: int) -> None:
        self.codes[rows], self.rounds[rows] = codes, round_number
        self.rows = np.concatenate([self.rows, rows])


class Guesses(NamedTuple):
    rows: Array
    codes: Array
    #: The log-odds of each guess, or without probabilities its lead in decision value.
    confidence: Array

    def take(self, chosen: Array) -> "Guesses":
        return Guesses(self.rows[chosen], self.codes[chosen], self.confidence[chosen])


def label_names(classes: Array) -> Array:
    """What inner estimators are fitted on: the labels if any estimator takes their type, otherwise their codes."""
    is_plain = classes.dtype.kind in "biufU" or all(isinstance(label, str) for label in classes)
    return classes if is_plain else np.arange(len(classes))


def name_codes(predicted: Data, classes: Array) -> Array:
    """The codes of what an estimator that was fitted on `label_names` predicts."""
    names: Array = np.ravel(predicted)
    return np.searchsorted(label_names(classes), names) if len(classes) > 1 else np.zeros(len(names), np.intp)


def named_learner(estimator: Any, name: str, classes: Array) -> Learner:
    """A learner to be fitted on `label_names`, which keeps the estimator's own seeds."""
    return Learner(estimator, name, None if label_names(classes) is classes else classes, reseed=False)


def require_scores(learner: Learner) -> None:
    if not hasattr(learner.estimator, "predict_proba") and not hasattr(learner.estimator, "decision_function"):
        raise TypeError(f"{learner.name} must have predict_proba or decision_function; got {learner.estimator!r}")


def evidence(estimator: Any, X: Data) -> Array:
    """The log probability of each class, up to a constant in each row."""
    if hasattr(estimator, "predict_joint_log_proba"):
        return estimator.predict_joint_log_proba(X)
    with np.errstate(divide="ignore"):
        if hasattr(estimator, "predict_log_proba"):
            return np.asarray(estimator.predict_log_proba(X), float)
        return np.log(estimator.predict_proba(X), dtype=float)


def guesses_from(
    rows: Array, scores: Array, kind: Literal["probabilities", "log_probabilities", "decisions"]
) -> Guesses:
    codes, confidence = _core.best_classes(np.asarray(scores, float), kind)
    return Guesses(rows, codes.view(np.intp), confidence)


class Student:
    """One copy of an estimator, refitted whenever it is asked for after its `LabelSet` has grown.

    `X` may be `SharedRows`, for students that read the same rows.
    """

    def __init__(
        self, learner: Learner, X: Data, labels: Labels, taught: LabelSet, params: Mapping[str, Any] | None = None
    ) -> None:
        self.shared = X if isinstance(X, SharedRows) else SharedRows(hold_rows(X))
        self.taught, self.names = taught, label_names(labels.classes)
        self._learner, self.labels, self._params = learner, labels, params
        self._estimator, self._n_fitted = learner.new(), 0
        self._X = X = self.shared.X if learner.is_pairwise else self.shared.for_fit(self._estimator)
        self._is_matrix = (type(X) is np.ndarray or sparse.issparse(X)) and not learner.is_pairwise
        self._training = GrowingRows(X) if self._is_matrix else None
        self._held_rows, self._held = np.arange(len(taught.codes)), read_only(X) if self._is_matrix else X
        #: With a precomputed kernel, the columns that the estimator reads.
        self.columns: Array | None = None

    @property
    def estimator(self) -> Any:
        rows = self.taught.rows
        if len(self.names) == 1:
            return ConstantMember()
        if self._n_fitted < len(rows):
            self.columns = rows if self._learner.is_pairwise else None
            if self._training is None:
                training = select_columns(take_rows(self._X, rows), self.columns)
            elif self.taught.is_full:
                training, rows = read_only(self._X), np.arange(len(rows))
            else:
                training = self._training.extend(rows[self._n_fitted :])
            arguments = self._learner.arguments(len(self.taught.codes), None, rows, self._params)
            self._learner.fit_copy(self._estimator, training, self.names[self.taught.codes[rows]], arguments)
            if self._X is not self.shared.X:
                self.shared.name_columns(self._estimator)
            self._n_fitted = len(rows)
        return self._estimator

    def afresh(self, codes: Array) -> "Student":
        """A new copy of the estimator, for the rows that have a code."""
        return Student(self._learner, self.shared, self.labels, LabelSet(codes), self._params)

    def on_guesses(self) -> "Student":
        """A copy that cannot have memorised the given labels, if the guesses are enough to do without them."""
        taught = self.taught
        guessed = taught.codes[taught.rows[taught.n_given :]]
        if len(guessed) < taught.n_given or np.bincount(guessed, minlength=len(self.names)).min() < _LEAST_GUESSES:
            return self
        return self.afresh(np.where(taught.rounds > 0, taught.codes, -1))

    def _answering(self) -> Any:
        """The estimator, or what answers for it on rows of `_X`."""
        estimator = self.estimator
        return stand_in(estimator) if self._is_matrix and self.shared.matrix_for(estimator) is not None else estimator

    def _pose(self, rows: Array) -> tuple[Any, Data]:
        # The fit comes first, since it sets the columns.
        return self._answering(), select_columns(take_rows(self._X, rows), self.columns)

    def predict(self, rows: Array) -> Array:
        estimator, X = self._pose(rows)
        return name_codes(estimator.predict(X), self.labels.classes)

    def guess(self, rows: Array) -> Guesses:
        return _guess(*self._pose(rows), rows)

    def guess_unlabeled(self, target: LabelSet) -> Guesses:
        """`guess` for the rows that `target` lacks. Scoring a few rows too many is cheaper than copying the rest."""
        is_open = target.codes < 0
        if not self._is_matrix:
            return self.guess(np.flatnonzero(is_open))
        if len(is_open) - len(target.rows) < (1 - _STALE) * len(self._held_rows):
            self._held_rows = is_open.nonzero()[0]
            self._held = read_only(take_rows(self._X, self._held_rows))
            return _guess(self._answering(), self._held, self._held_rows)
        return _guess(self._answering(), self._held, self._held_rows).take(is_open[self._held_rows].nonzero()[0])


def _guess(estimator: Any, X: Data, rows: Array) -> Guesses:
    if hasattr(estimator, "predict_joint_log_proba"):
        return guesses_from(rows, estimator.predict_joint_log_proba(X), "log_probabilities")
    if not hasattr(estimator, "predict_proba"):
        return guesses_from(rows, decision_table(estimator, X), "decisions")
    guesses = guesses_from(rows, estimator.predict_proba(X), "probabilities")
    has_decisions = hasattr(estimator, "decision_function")
    can_look_closer = has_decisions or hasattr(estimator, "predict_log_proba")
    if can_look_closer and (certain := np.flatnonzero(guesses.confidence == np.inf)).size:
        scores = (decision_table if has_decisions else evidence)(estimator, take_rows(X, certain))
        # Finite log-odds from float64 probabilities are below 750.
        guesses.confidence[certain] = 750 + guesses_from(certain, scores, "decisions").confidence
    return guesses

"""Two different learners that label rows for each other (after Goldman and Zhou, 2000)."""

from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from hardcase._data import Array, Data, Labels, check_flag, check_integer, take_rows
from hardcase._schemes import count_rows, inherit_input_tags, read_rows
from hardcase._schemes.pseudo_labels import Lesson, most_confident, pseudo_label
from hardcase._schemes.safeguard import held_out_rows, is_spoilt, without
from hardcase._schemes.students import Guesses, LabelSet, Student, name_codes, named_learner
from hardcase.semi_supervised._base import SemiSupervisedClassifier

#: The normal quantile of a two-sided 95% interval.
_Z = 1.959963984540054


def wilson_interval(right: Any, total: Any) -> Array:
    """The lower and upper 95% limits of an accuracy. With no rows they are 0 and 1."""
    half = _Z * np.sqrt(right * (total - right) / np.maximum(total, 1) + _Z**2 / 4)
    return (right + _Z**2 / 2 + np.array([-half, half])) / (total + _Z**2)


def _worth(size: float, mislabels: float) -> float:
    """How many clean rows a noisy set is worth (Angluin and Laird, 1988)."""
    return size * max(0, 1 - 2 * mislabels / size) ** 2


def _cells(estimator: Any, X: Data, codes: Array) -> Array:
    """Each row's cell: its leaf if the estimator is a tree, and otherwise its predicted class."""
    last = estimator[-1] if isinstance(estimator, Pipeline) else estimator
    if not hasattr(last, "apply") or hasattr(last, "estimators_"):
        return codes
    leaves = last.apply(X if last is estimator or len(estimator) == 1 else estimator[:-1].transform(X))
    return leaves if leaves.ndim == 1 else codes


class _Audit(NamedTuple):
    """A fitted learner, and its cross-validated accuracy in each cell."""

    estimator: Any
    classes: Array
    #: For each cell up to the last that holds a given label, and then for all others: rows right, and rows.
    tally: Array

    def judge(self, X: Data) -> tuple[Array, Array, Array]:
        """Each row's predicted code, its cell, and the two limits of that cell."""
        codes = name_codes(self.estimator.predict(X), self.classes)
        cells = _cells(self.estimator, X, codes)
        return codes, cells, wilson_interval(*self.tally.take(cells, axis=1, mode="clip"))


def _cross_validate(student: Student, codes: Array, n_folds: int) -> Array:
    """The code that each labelled row gets when held out, or -1. Guesses, which it helped to make, stay out."""
    predicted = np.full(len(codes), -1)
    for rows in held_out_rows(codes, n_folds):
        predicted[rows] = student.afresh(without(codes, rows)).predict(rows)
    return predicted[codes >= 0]


class _Partner:
    def __init__(self, estimator: Any, name: str, X: Data, labels: Labels, n_folds: int) -> None:
        learner = named_learner(estimator, name, labels.classes)
        if learner.is_pairwise:
            raise ValueError(f"{name} must read features, not a precomputed kernel; got {estimator!r}")
        self.name, self.taught, self.mislabels = name, LabelSet(labels.codes), 0.0
        self._student, self._classes = Student(learner, X, labels, self.taught), labels.classes
        self._given = take_rows(X, self.taught.rows)
        self._held_out = _cross_validate(self._student, labels.codes, n_folds)
        self._is_right = self._held_out == labels.codes[self.taught.rows]
        self.interval = wilson_interval(self._is_right.sum(), len(self._is_right))

    def revert_if_spoilt(self) -> bool:
        if is_reverted := is_spoilt(self._student, Student.predict):
            self._student = self._student.afresh(self._student.labels.codes)
            self.taught = self._student.taught
        return is_reverted

    def audit(self) -> _Audit:
        estimator = self._student.estimator
        cells = _cells(estimator, self._given, self._held_out)
        cells, is_right = cells[cells >= 0], self._is_right[cells >= 0]
        tally = np.array([np.bincount(cells, weights, cells.max(initial=0) + 2) for weights in (is_right, None)])
        return _Audit(estimator, self._classes, tally)

    def teach(self, pupil: "_Partner", history: list[dict[str, Any]], number: int) -> Guesses:
        """The rows of each cell that passes both tests, trying the most reliable cells first."""
        rows, size = np.flatnonzero(pupil.taught.codes < 0), len(pupil.taught.rows)
        codes, cells, limits = self.audit().judge(take_rows(self._student.shared.X, rows))
        guesses, bar = Guesses(rows, codes, limits[0]), float(pupil.interval[0])
        passed = np.flatnonzero(limits[0] > bar)
        passed = passed[np.isin(rows[passed], most_confident(guesses.take(passed), self._quota(codes[passed])).rows)]
        distinct, first, counts = np.unique(cells[passed], return_index=True, return_counts=True)
        accepted, limits = [], limits[:, passed[first]]
        for at in np.argsort(-limits[0], kind="stable"):
            (lower, upper), count = limits[:, at].tolist(), int(counts[at])
            mislabels = pupil.mislabels + (1 - lower) * count
            if _worth(size + count, mislabels) > _worth(size, pupil.mislabels):
                size, pupil.mislabels = size + count, mislabels
                accepted.append(distinct[at])
                record = {"round": number, "teacher": self.name, "n_rows": count, "lower": lower, "upper": upper}
                history.append(record | {"pupil_lower": bar})
        return guesses.take(passed[np.isin(cells[passed], accepted)])

    def _quota(self, offered: Array) -> Array:
        """The most rows of each class that keep the mix of the given labels."""
        given = np.bincount(self.taught.codes[self.taught.rounds == 0])
        return np.floor(given * np.min(np.bincount(offered, minlength=len(given)) / given) + 1e-9).astype(np.intp)


class GoldmanZhouClassifier(SemiSupervisedClassifier):
    """Two different learners on the same columns, each labelling rows for the other where it is reliable.

    A learner divides the rows into cells: the leaves of a tree, and for any other estimator its predicted classes.
    Cross-validation on the given labels yields a 95% Wilson interval for the accuracy of each learner and each cell.
    A cell's unlabelled rows go to the other learner if the cell's lower limit is above that learner's lower limit,
    and if they raise m(1 - 2w/m)^2, where m is the size of its training set and w < m/2 its estimated mislabels.
    Only as many rows are offered as keep the class mix of the given labels, surest cells first.
    A row is predicted by the learner whose cell has the higher midpoint. This follows the idea of Goldman and Zhou
    (2000), and is not a replica of their procedure: they ask only that the two intervals overlap, which lets a
    weak learner spoil a strong one.

    Parameters
    ----------
    first, second : classifier
        The two learners. They should make different mistakes.
    n_folds : int, default=10
        The folds of the cross-validation, which is run once, on the given labels alone.
    max_iter : int or None, default=10
        The most rounds.
    safeguard : bool, default=True
        Return a learner to its supervised fit if what it was taught gets more of the given labels wrong than that does
        under five-fold cross-validation.
    unlabeled : "auto", None or a label, default="auto"
        What marks an unlabelled row, beside a missing value.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    estimators_ : list of two classifiers
        The last fit of each learner.
    intervals_ : ndarray of shape (2, 2)
        The lower and upper limit of each one's accuracy.
    labeled_iter_ : ndarray of shape (2, n_samples)
        The round in which each learner got each row: 0 for a given label, and -1 for never.
    reverted_ : ndarray of shape (2,)
        Whether `safeguard` discarded what each learner was taught.
    history_ : list of dict
        For each accepted cell: `round`, `teacher`, `n_rows`, its `lower` and `upper` limits, and `pupil_lower`.
    agreement_ : float
        The share of the unlabelled rows on which the two agree, or NaN if there are none.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    transduction_ : ndarray of shape (n_samples,)
        Each row's given label, or else its prediction.
    n_iter_ : int
        The number of rounds.
    termination_condition_ : {"max_iter", "no_change", "all_labeled"}
        Why they ended.
    unlabeled_ : object
        The marker that `fit` settled on.
    """

    def __init__(
        self,
        first: Any,
        second: Any,
        *,
        n_folds: int = 10,
        max_iter: int | None = 10,
        safeguard: bool = True,
        unlabeled: Any = "auto",
        verbose: bool = False,
    ) -> None:
        self.first = first
        self.second = second
        self.n_folds = n_folds
        self.max_iter = max_iter
        self.safeguard = safeguard
        self.unlabeled = unlabeled
        self.verbose = verbose

    def fit(self, X: Data, y: Data) -> Self:
        """Let the learners teach each other until no cell passes.

        Parameters
        ----------
        X : array-like, frame, sparse matrix or list of length n_samples
            The rows, labelled or not.
        y : array-like of shape (n_samples,)
            Their labels.

        Returns
        -------
        self
        """
        n_folds = check_integer("n_folds", self.n_folds, low=2)
        max_iter = None if self.max_iter is None else check_integer("max_iter", self.max_iter, low=0)
        check_flag("safeguard", self.safeguard)
        X = read_rows(self, X, reset=True)
        labels = self._fit_labels(y, count_rows(X))
        pair = [_Partner(getattr(self, name), name, X, labels, n_folds) for name in ("first", "second")]
        self.history_: list[dict[str, Any]] = []
        lessons = [Lesson(partial(one.teach, other, self.history_), other.taught) for one, other in (pair, pair[::-1])]
        self.n_iter_, self.termination_condition_ = pseudo_label(lessons, max_iter, self.verbose)
        self.reverted_ = np.array([self.safeguard and partner.revert_if_spoilt() for partner in pair], bool)
        self._audits = [partner.audit() for partner in pair]
        self.estimators_ = [audit.estimator for audit in self._audits]
        self.intervals_ = np.array([partner.interval for partner in pair])
        self.labeled_iter_ = np.array([partner.taught.rounds for partner in pair])
        codes, self.agreement_ = labels.codes.copy(), np.nan
        if (rows := np.flatnonzero(codes < 0)).size:
            codes[rows], self.agreement_ = self._decide(take_rows(X, rows))
        self.transduction_ = self.classes_[codes]
        return self

    def _decide(self, X: Data) -> tuple[Array, float]:
        (first, _, first_limits), (second, _, second_limits) = (audit.judge(X) for audit in self._audits)
        codes = np.where(first_limits.sum(axis=0) >= second_limits.sum(axis=0), first, second)
        return codes, float(np.mean(first == second))

    def predict(self, X: Data) -> Array:
        """For each row of `X`, the prediction of the learner whose cell is the more reliable."""
        check_is_fitted(self, "estimators_")
        return self.classes_[self._decide(read_rows(self, X, reset=False))[0]]

    def __sklearn_tags__(self) -> Tags:
        return inherit_input_tags(super().__sklearn_tags__(), [self.first, self.second])

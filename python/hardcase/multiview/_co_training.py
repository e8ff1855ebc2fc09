"""Co-training (Blum and Mitchell, 1998)."""

import math
from functools import partial
from typing import Any

import numpy as np

from hardcase._data import Array, Data, Labels, RandomState, check_choice, check_flag, check_integer, draw_seed
from hardcase._schemes.pseudo_labels import (
    Lesson,
    at_chance,
    class_shares,
    most_confident,
    pseudo_label,
    quota_patience,
    round_quotas,
)
from hardcase._schemes.students import Guesses, LabelSet, Student, require_scores
from hardcase.multiview._base import MultiViewWrapper


class CoTrainingClassifier(MultiViewWrapper):
    """One classifier for each view, each labelling for the others the rows that it is surest of.

    It helps when each view alone could predict the class, and the views err independently.

    Parameters
    ----------
    estimator : classifier or list of classifiers
        One for all the views, or one for each. It must have `predict_proba` or `decision_function`.
    views : list, default=None
        Two or more groups of columns, each a slice, positions, a mask, names, a name prefix, or a function of `X`
        that returns one of those. None is the two halves of `X`.
    variant : {"pool", "two_set"}, default="pool"
        With "pool" the views share one training set, and pick from a random pool that is refilled each round. A row
        that two views pick with different labels is skipped. With "two_set" each view has its own training set, and
        picks from all the rows for the next view's.
    k_best : int, default=None
        The rows that each view picks in a round. None is two for each class.
    pool_size : int, default=None
        The rows in the pool. None is 75 for every four of `k_best`, the proportion in the paper.
    max_iter : int or None, default=30
        The most rounds.
    class_quota : bool or dict, default=True
        Keep the classes of the picks in the proportions of the given labels, or of this dict.
    safeguard : bool, default=True
        Return to the supervised fit if the result gets more of the given labels wrong than that does under five-fold
        cross-validation.
    unlabeled : "auto", None or a label, default="auto"
        What marks an unlabelled row, beside a missing value.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the order in which rows enter the pool, and every `random_state` in `estimator` that is None.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    estimators_ : list of classifiers
        The last fit on each view.
    history_ : dict of ndarray
        One entry for each pick, under "round", "view" (the one that picked it), "row" (its position) and "label".
    labeled_iter_ : ndarray of shape (n_views, n_samples)
        The round in which each row joined each view's training set: 0 for a given label, and -1 for never.
    n_iter_ : int
        The number of rounds.
    termination_condition_ : {"max_iter", "no_change", "all_labeled"}
        Why they ended.
    reverted_ : bool
        Whether `safeguard` discarded what the unlabelled rows taught.
    views_ : list of ndarray
        The positions of each view's columns.
    agreement_ : float
        The share of the unlabelled rows on which all the views predict alike, or NaN if there are none.
    transduction_ : ndarray of shape (n_samples,)
        Each row's given label, or else its prediction.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    """

    def __init__(
        self,
        estimator: Any,
        views: Any = None,
        variant: str = "pool",
        *,
        k_best: int | None = None,
        pool_size: int | None = None,
        max_iter: int | None = 30,
        class_quota: Any = True,
        safeguard: bool = True,
        unlabeled: Any = "auto",
        random_state: RandomState = None,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.views = views
        self.variant = variant
        self.k_best = k_best
        self.pool_size = pool_size
        self.max_iter = max_iter
        self.class_quota = class_quota
        self.safeguard = safeguard
        self.unlabeled = unlabeled
        self.random_state = random_state
        self.verbose = verbose

    def _fit(self, parts: list[Data], labels: Labels) -> None:
        """Let the views label rows for each other, in rounds."""
        is_pooled = check_choice("variant", self.variant, ("pool", "two_set")) == "pool"
        max_iter = None if self.max_iter is None else check_integer("max_iter", self.max_iter, low=0)
        check_flag("safeguard", self.safeguard)
        size = 2 * len(self.classes_) if self.k_best is None else check_integer("k_best", self.k_best)
        pool_size = math.ceil(75 * size / 4) if self.pool_size is None else check_integer("pool_size", self.pool_size)
        order = np.random.default_rng(draw_seed(self.random_state)).permutation(np.flatnonzero(labels.codes < 0))
        picker = _Picker(class_shares(self.class_quota, labels), size)
        sets = [LabelSet(labels.codes)] * len(parts) if is_pooled else [LabelSet(labels.codes) for _ in parts]
        for learner, part, taught in zip(self._learners(len(parts)), parts, sets, strict=True):
            require_scores(learner)
            picker.students.append(Student(learner, part, labels, taught))
        if is_pooled:
            lessons = [Lesson(partial(picker.from_pool, order, pool_size), sets[0])]
        else:
            pupils = [*sets[1:], sets[0]]
            lessons = [Lesson(partial(picker.for_pupil, view, pupil), pupil) for view, pupil in enumerate(pupils)]
        patience = quota_patience(picker.shares, size)
        self.n_iter_, self.termination_condition_ = pseudo_label(lessons, max_iter, self.verbose, patience)
        rounds, views, rows, codes = np.concatenate(picker.history, axis=1)
        self.history_ = {"round": rounds, "view": views, "row": rows, "label": self.classes_[codes]}
        self.labeled_iter_ = np.array([taught.rounds for taught in sets])
        self._note_guesses(self.class_quota, labels, sets[0])
        tested = [student.on_guesses().estimator for student in picker.students if self.safeguard and rows.size]
        self._finish_safely([student.estimator for student in picker.students], parts, labels, tested)


class _Picker:
    """Chooses each round's rows, and keeps the record."""

    def __init__(self, shares: Array | None, size: int) -> None:
        self.shares, self.size = shares, size
        self.students: list[Student] = []
        self.history = [np.empty((4, 0), np.intp)]

    def _pick(self, guesses: Guesses, number: int) -> Guesses:
        """A view that finds all classes equally likely neither labels the row nor vetoes another view's label."""
        guesses = guesses.take(guesses.confidence > at_chance(len(self.students[0].names)))
        return most_confident(guesses, round_quotas(self.shares, number, self.size))

    def _record(self, number: int, view: int, picks: Guesses) -> Guesses:
        self.history.append(np.array(np.broadcast_arrays(number, view, picks.rows, picks.codes)))
        return picks

    def for_pupil(self, view: int, pupil: LabelSet, number: int) -> Guesses:
        guesses = self.students[view].guess_unlabeled(pupil)
        return self._record(number, view, self._pick(guesses, number))

    def from_pool(self, order: Array, pool_size: int, number: int) -> Guesses:
        """The pool is the first rows of `order` that are still unlabelled."""
        pool = np.sort(order[self.students[0].taught.codes[order] < 0][:pool_size])
        picks = [self._pick(student.guess(pool), number) for student in self.students]
        merged = Guesses(*map(np.concatenate, zip(*picks, strict=True)))
        rows, first, inverse = np.unique(merged.rows, return_index=True, return_inverse=True)
        agreed = np.setdiff1d(np.arange(len(rows)), inverse[merged.codes != merged.codes[first][inverse]])
        for view, own in enumerate(picks):
            self._record(number, view, own.take(np.isin(own.rows, rows[agreed])))
        return merged.take(first[agreed])

"""Co-EM (Nigam and Ghani, 2000)."""

from typing import Any

import numpy as np

from hardcase import _core
from hardcase._data import Array, Data, Labels, check_flag, check_integer, check_number, take_rows
from hardcase._schemes import ConstantMember, Learner, count_values
from hardcase._schemes.pseudo_labels import count_rounds
from hardcase._schemes.students import evidence, label_names
from hardcase.multiview._base import MultiViewWrapper, log_probabilities
from hardcase.naive_bayes import NaiveBayes
from hardcase.naive_bayes._soft import SoftFit

#: A copy of a row with less than this share of its weight is left out.
_NEGLIGIBLE = 1e-9


class CoEMClassifier(MultiViewWrapper):
    """One classifier for each view, each fitted in turn on the others' probabilities for all the unlabelled rows.

    Parameters
    ----------
    estimator : classifier or list of classifiers
        One for all the views, or one for each. It must have `predict_proba` and take `sample_weight`. An unlabelled
        row becomes one weighted copy for each class, except that :class:`~hardcase.naive_bayes.NaiveBayes` needs none.
    views : list, default=None
        Two or more groups of columns, each a slice, positions, a mask, names, a name prefix, or a function of `X`
        that returns one of those. None is the two halves of `X`.
    unlabeled_weight : float, default=1.0
        How much an unlabelled row counts beside a labelled one. 0 gives the supervised models.
    max_iter : int, default=20
        The most rounds, each of which fits every view. No objective is sure to improve, so reaching it is no fault.
    tol : float, default=1e-4
        Stop when a round changes no probability by more than this.
    min_spread : float, default=2.0
        Where a view's log probabilities vary less than this from row to row, they are stretched to it before they
        teach. Fainter labels fade in each round, until the larger class has every row. 0 is the paper's method.
    safeguard : bool, default=True
        Return to the supervised fit if the result gets more of the given labels wrong than that does under five-fold
        cross-validation.
    unlabeled : "auto", None or a label, default="auto"
        What marks an unlabelled row, beside a missing value.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    estimators_ : list of classifiers
        The last fit on each view.
    n_iter_ : int
        The number of rounds.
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
        *,
        unlabeled_weight: float = 1.0,
        max_iter: int = 20,
        tol: float = 1e-4,
        min_spread: float = 2.0,
        safeguard: bool = True,
        unlabeled: Any = "auto",
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.views = views
        self.unlabeled_weight = unlabeled_weight
        self.max_iter = max_iter
        self.tol = tol
        self.min_spread = min_spread
        self.safeguard = safeguard
        self.unlabeled = unlabeled
        self.verbose = verbose

    def _fit(self, parts: list[Data], labels: Labels) -> None:
        """Fit the first view on the labelled rows, and then each view in turn on soft labels from the others."""
        share = check_number("unlabeled_weight", self.unlabeled_weight, ends="[)")
        max_iter, tol = check_integer("max_iter", self.max_iter), check_number("tol", self.tol, ends="[)")
        min_spread = check_number("min_spread", self.min_spread, ends="[)")
        check_flag("safeguard", self.safeguard)
        weights, is_known = np.where(labels.known, 1, share), labels.known
        pairs = zip(self._learners(len(parts)), parts, strict=True)
        fits = [_soft_fit(learner, part, self.classes_, weights) for learner, part in pairs]
        table = (labels.codes[:, None] == np.arange(len(self.classes_))).astype(float)
        certain, is_supervised = table[is_known], not weights[~is_known].any()
        opinions: dict[int, Array] = {}
        for number in count_rounds(max_iter, self.verbose):
            self.n_iter_, before = number, table
            for view, fit in enumerate(fits):
                if others := [opinion for other, opinion in opinions.items() if other != view]:
                    table = self._product(np.array(others if len(others) == 1 else [*map(log_probabilities, others)]))
                    table[is_known] = certain
                fit.fit(table * weights[:, None])
                if not is_supervised:
                    opinions[view] = _stretch(fit.log_joint(), min_spread)
            if is_supervised or np.abs(table - before).max() <= tol:
                break
        estimators = [fit.estimator for fit in fits]
        self._finish_safely(estimators, parts, labels, estimators if self.safeguard and not is_supervised else [])


def _stretch(logs: Array, least: float) -> Array:
    """Scale what sets the rows apart, about each class's mean, up to a root mean square of `least`."""
    with np.errstate(invalid="ignore", over="ignore"):
        apart = logs - logs.mean(axis=0)
        apart -= apart.mean(axis=1, keepdims=True)
        spread = np.sqrt(np.mean(apart**2))
    return logs + (least / spread - 1) * apart if _NEGLIGIBLE < spread < least else logs


def _soft_fit(learner: Learner, X: Data, classes: Array, weights: Array) -> "SoftFit | _CopyingFit":
    if type(learner.estimator) is NaiveBayes:
        return SoftFit(learner.new(), X, label_names(classes), weights)
    if not (hasattr(learner.estimator, "predict_proba") and learner.takes_weights):
        raise TypeError(f"{learner.name} must have predict_proba and take sample_weight; got {learner.estimator!r}")
    return _CopyingFit(learner, X, label_names(classes))


class _CopyingFit:
    """`SoftFit` for any estimator that takes weights."""

    def __init__(self, learner: Learner, X: Data, names: Array) -> None:
        self._learner, self._X, self._names = learner, X, names
        self.estimator: Any = ConstantMember()

    def fit(self, table: Array) -> None:
        if len(self._names) == 1:
            return
        rows, codes = np.nonzero(table > _NEGLIGIBLE * table.sum(axis=1, keepdims=True))
        _core.require_memory("a copy of each row for each class", 8 * count_values(self._X) * len(rows) / len(table))
        arguments = self._learner.arguments(len(rows), table[rows, codes], None, None)
        self.estimator = self._learner.new()
        self._learner.fit_copy(self.estimator, take_rows(self._X, rows), self._names[codes], arguments)

    def log_joint(self) -> Array:
        return evidence(self.estimator, self._X)

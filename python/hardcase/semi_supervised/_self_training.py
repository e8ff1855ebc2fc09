"""Self-training (Yarowsky, 1995)."""

import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import MetaEstimatorMixin
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from hardcase._data import Array, Data, Labels, check_choice, check_flag, check_integer, check_number
from hardcase._schemes import SharedRows, count_rows, inherit_input_tags, read_rows
from hardcase._schemes.pseudo_labels import (
    Lesson,
    allot,
    at_chance,
    class_shares,
    most_confident,
    pseudo_label,
    quota_patience,
    round_quotas,
)
from hardcase._schemes.safeguard import is_spoilt
from hardcase._schemes.students import Guesses, LabelSet, Student, name_codes, named_learner, require_scores
from hardcase.semi_supervised._base import SemiSupervisedClassifier

_METHODS = ("fit", "predict", "predict_proba", "predict_log_proba", "decision_function")
#: Under the threshold rule, the class quotas open in this many equal steps.
_STEPS = 10
#: However seldom the first fit predicts a class, it keeps this part of an even share.
_LEAST_SHARE = 1 / 4


def _estimator_has(method: str) -> Callable[[Any], bool]:
    return lambda self: hasattr(getattr(self, "estimator_", self.estimator), method)


class SelfTrainingClassifier(MetaEstimatorMixin, SemiSupervisedClassifier):
    """Any classifier, refitted in rounds on its own most confident guesses.

    Parameters
    ----------
    estimator : classifier
        It must have `predict_proba` or `decision_function`. It gets `X` as it came, so it may be a text pipeline.
    threshold : float or "auto", default="auto"
        With ``criterion="threshold"``, the probability that a guess must exceed. "auto" is 0.75 without quotas, and
        otherwise leaves them to set the pace, as they do for an estimator without probabilities.
    criterion : {"threshold", "k_best"}, default="threshold"
        Whether a round takes the guesses above `threshold`, or the `k_best` most confident.
    k_best : int, default=10
        The rows that a round takes with ``criterion="k_best"``. With quotas, that is on average.
    max_iter : int or None, default=10
        The most rounds.
    verbose : bool, default=False
        Show a progress bar.
    class_quota : "auto", bool or dict, default="auto"
        Keep the classes of the guesses in the proportions of the given labels, or of this dict. Under the threshold
        rule, each round opens a further tenth of the unlabelled rows, and no class gets ahead of the others. "auto" is
        True, except that labels in even numbers are taken to say nothing of the class mix: a class that the first fit
        predicts less often then gets that smaller share. False lets one class run away, as scikit-learn does.
    safeguard : bool, default=True
        Return to the supervised fit if the result gets more of the given labels wrong than that does under five-fold
        cross-validation.
    unlabeled : "auto", None or a label, default="auto"
        What marks an unlabelled row, beside a missing value.

    Attributes
    ----------
    estimator_ : classifier
        The last fit, on the given and the accepted labels.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    transduction_ : ndarray of shape (n_samples,)
        Each row's given or accepted label, or else the last fit's guess.
    labeled_iter_ : ndarray of shape (n_samples,)
        The round that labelled each row: 0 for a given label, and -1 for a row that was never accepted.
    n_iter_ : int
        The number of rounds.
    termination_condition_ : {"max_iter", "no_change", "all_labeled"}
        Why they ended.
    reverted_ : bool
        Whether `safeguard` discarded what the unlabelled rows taught.
    unlabeled_ : object
        The marker that `fit` settled on.

    Examples
    --------
    >>> from hardcase.naive_bayes import NaiveBayes
    >>> from hardcase.semi_supervised import SelfTrainingClassifier
    >>> X, y = [[0.0], [9.0], [0.5], [8.0]], ["low", "high", None, None]
    >>> model = SelfTrainingClassifier(NaiveBayes()).fit(X, y)
    >>> model.transduction_.tolist()
    ['low', 'high', 'low', 'high']
    """

    def __init__(
        self,
        estimator: Any = None,
        threshold: float | str = "auto",
        criterion: str = "threshold",
        k_best: int = 10,
        max_iter: int | None = 10,
        verbose: bool = False,
        *,
        class_quota: Any = "auto",
        safeguard: bool = True,
        unlabeled: Any = "auto",
    ) -> None:
        self.estimator = estimator
        self.threshold = threshold
        self.criterion = criterion
        self.k_best = k_best
        self.max_iter = max_iter
        self.verbose = verbose
        self.class_quota = class_quota
        self.safeguard = safeguard
        self.unlabeled = unlabeled

    def fit(self, X: Data, y: Data, **params: Any) -> Self:
        """Label rows in rounds, and fit on them all.

        Parameters
        ----------
        X : array-like, frame, sparse matrix or list of length n_samples
            The rows, labelled or not.
        y : array-like of shape (n_samples,)
            Their labels.
        **params : dict
            Passed to the estimator's `fit`. A value with an entry for each row follows its rows.

        Returns
        -------
        self
        """
        max_iter = None if self.max_iter is None else check_integer("max_iter", self.max_iter, low=0)
        check_flag("safeguard", self.safeguard)
        X = read_rows(self, X, reset=True)
        labels = self._fit_labels(y, count_rows(X))
        learner = named_learner(self.estimator, "estimator", labels.classes)
        require_scores(learner)
        taught = LabelSet(labels.codes)
        student = Student(learner, X, labels, taught, self._route("fit", params))
        select, patience = self._rule(*self._shares(labels, student), taught)
        lesson = Lesson(lambda number: select(student.guess_unlabeled(taught), number), taught)
        self.n_iter_, self.termination_condition_ = pseudo_label([lesson], max_iter, self.verbose, patience)
        self.reverted_ = bool(self.safeguard) and is_spoilt(student, lambda each, rows: each.guess(rows).codes)
        if self.reverted_:
            student = student.afresh(labels.codes)
            taught = student.taught
        self.estimator_, self._columns = student.estimator, student.columns
        codes = taught.codes
        if not taught.is_full:
            rest = student.guess_unlabeled(taught)
            codes[rest.rows] = rest.codes
        self.transduction_, self.labeled_iter_ = self.classes_[codes], taught.rounds
        return self

    def _shares(self, labels: Labels, student: Student) -> tuple[Array | None, float]:
        """Each class's share of the guesses, and the share of the unlabelled rows that ten rounds open."""
        if not (isinstance(self.class_quota, str) and self.class_quota == "auto"):
            return class_shares(self.class_quota, labels), 1
        counts = np.bincount(labels.codes[student.taught.rows])
        if counts.max() > counts.min() + 1 or student.taught.is_full:
            return counts / counts.sum(), 1
        guesses = student.guess_unlabeled(student.taught)
        guessed = np.bincount(guesses.codes[guesses.confidence > at_chance(len(counts))], minlength=len(counts)) + 1
        parts = (guessed / guessed.mean()).clip(_LEAST_SHARE, 1)
        return parts / parts.sum(), parts.mean()

    def _rule(
        self, shares: Array | None, reach: float, taught: LabelSet
    ) -> tuple[Callable[[Guesses, int], Guesses], int]:
        """What a round accepts, and how many rounds without a pick show that no more will come."""
        if isinstance(self.threshold, str) and self.threshold == "auto":
            least = math.log(3) if shares is None else at_chance(len(shares))
        else:
            threshold = check_number("threshold", self.threshold, high=1, ends="[)")
            least = math.log(threshold / (1 - threshold)) if threshold else -math.inf
        k_best = check_integer("k_best", self.k_best)
        if check_choice("criterion", self.criterion, ("threshold", "k_best")) == "k_best":
            patience = quota_patience(shares, k_best)
            return lambda guesses, number: most_confident(guesses, round_quotas(shares, number, k_best)), patience
        has_probabilities = hasattr(self.estimator, "predict_proba")
        if shares is None and not has_probabilities:
            raise TypeError(
                f'estimator must have predict_proba for criterion="threshold" without class_quota; got {self.estimator}'
            )
        least = least if has_probabilities else -math.inf
        n_open = len(taught.codes) - taught.n_given

        def select(guesses: Guesses, number: int) -> Guesses:
            guesses = guesses.take((guesses.confidence > least).nonzero()[0])
            if shares is None:
                return guesses
            held = np.bincount(taught.codes[taught.rows[taught.n_given :]], minlength=len(shares))
            # No class may run ahead of the one that has the fewest confident rows for its share.
            within_reach = held + np.bincount(guesses.codes, minlength=len(shares)) + 1
            slowest = int((within_reach[shares > 0] / shares[shares > 0]).min(initial=n_open))
            opened = math.ceil(reach * n_open / _STEPS) * number
            return most_confident(guesses, allot(shares, held, min(slowest, opened)))

        return select, 1

    def _route(self, method: str, params: dict[str, Any]) -> dict[str, Any]:
        if params and get_config()["enable_metadata_routing"]:
            return process_routing(self, method, **params).estimator[method]
        return params

    def _ask(self, method: str, X: Data, params: dict[str, Any]) -> Array:
        check_is_fitted(self, "estimator_")
        estimator, X = SharedRows(read_rows(self, X, reset=False)).pose(self.estimator_, self._columns)
        return getattr(estimator, method)(X, **self._route(method, params))

    def predict(self, X: Data, **params: Any) -> Array:
        """The last fit's prediction for each row of `X`. `params` are passed on to it."""
        codes = name_codes(self._ask("predict", X, params), self.classes_)
        return self.classes_[codes]

    @available_if(_estimator_has("predict_proba"))
    def predict_proba(self, X: Data, **params: Any) -> Array:
        """The last fit's probabilities for each row of `X`. `params` are passed on to it."""
        return self._ask("predict_proba", X, params)

    @available_if(_estimator_has("predict_log_proba"))
    def predict_log_proba(self, X: Data, **params: Any) -> Array:
        """The last fit's log probabilities for each row of `X`. `params` are passed on to it."""
        return self._ask("predict_log_proba", X, params)

    @available_if(_estimator_has("decision_function"))
    def decision_function(self, X: Data, **params: Any) -> Array:
        """The last fit's decision values for each row of `X`. `params` are passed on to it."""
        return self._ask("decision_function", X, params)

    def get_metadata_routing(self) -> MetadataRouter:
        """Each method's metadata goes to the same method of the estimator."""
        mapping = MethodMapping()
        for method in _METHODS:
            mapping.add(caller=method, callee=method)
        return MetadataRouter(owner=self).add_self_request(self).add(estimator=self.estimator, method_mapping=mapping)

    def __sklearn_tags__(self) -> Tags:
        return inherit_input_tags(super().__sklearn_tags__(), [self.estimator])

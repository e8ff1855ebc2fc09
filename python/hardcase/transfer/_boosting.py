"""TrAdaBoost (Dai, Yang, Xue and Yu, 2007), for k classes by SAMME's correction (Zhu, Zou, Rosset and Hastie, 2009).

In each of T rounds, e is the weighted error on the target's labelled rows and a = ln((1 - e) / e) + ln(k - 1). A wrong
target row's weight is multiplied by exp(a), and a wrong source row's by 1 / (1 + sqrt(2 ln(n_source) / T)). Rounds
ceil(T / 2) to T vote, each with its a.

A round that is no better than chance on the target has a near 0, so in the paper a source that outweighs the target
and contradicts it is never left behind. Here such a round fades every source row. And the paper's target
weights soon swamp even a helpful source (Al-Stouhi and Reddy, 2011), so each fit caps their total at the source's.
"""

from typing import Any

import numpy as np
from scipy.special import logsumexp, softmax
from sklearn.utils import Tags

from hardcase._data import Array, Data, RandomState, check_integer
from hardcase._schemes import SharedRows, inherit_input_tags, member_seeds, predict_codes, select_rows, votes
from hardcase.transfer._base import Task, WithProbabilities, fit_weighted


class TrAdaBoostClassifier(WithProbabilities):
    """Boosting on a few labelled target rows, which fades out the source rows that contradict them.

    It suits a source of which only a part follows the target's rule. `predict_proba` gives shares of the vote.

    Parameters
    ----------
    estimator : classifier
        One that takes no `sample_weight` is fitted on rows drawn by weight. It should be too simple to fit every row,
        or no weight changes.
    n_estimators : int, default=20
        The number of rounds, of which the later half vote.
    unlabeled : "auto", None or a label, default="auto"
        What marks unlabelled rows beside missing values.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the rounds' estimators and any draw of rows.

    Attributes
    ----------
    estimators_ : list
        The rounds that vote. They predict positions in `classes_`.
    estimator_weights_ : ndarray
        Their votes' weights.
    estimator_errors_ : ndarray
        Every round's weighted error on the target.
    log_weights_ : ndarray of shape (n_samples,)
        The logarithm of each row's weight after the last round: 0 if it was never wrong, and minus infinity if it is
        unlabelled. The lowest are the source rows that contradict the target.
    transduction_ : ndarray of shape (n_samples,)
        Every row's label, given or predicted.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> X, y, domain = [[0], [1], [2], [3], [4], [5], [3], [5]], [0, 0, 1, 1, 1, 1, 0, 1], [0] * 6 + [-1] * 2
    >>> TrAdaBoostClassifier(DecisionTreeClassifier(max_depth=1)).fit(X, y, domain).predict([[2], [5]])
    array([0, 1])
    """

    _needs_target_labels = True

    def __init__(
        self, estimator: Any, n_estimators: int = 20, *, unlabeled: Any = "auto", random_state: RandomState = None
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.unlabeled = unlabeled
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        return inherit_input_tags(super().__sklearn_tags__(), [self.estimator])

    def _fit(self, X: Data, task: Task) -> None:
        n_rounds, n_rivals = check_integer("n_estimators", self.n_estimators), max(len(self.classes_) - 1, 1)
        learner = self._learner(self.estimator, reseed=self.random_state is not None)
        rows = np.flatnonzero(task.is_labeled)
        shared, codes, is_target = SharedRows(select_rows(X, rows)), task.codes[rows], task.is_target[rows]
        # Without a target there is nothing to boost towards.
        n_rounds = n_rounds if is_target.any() else 1
        fading = -np.log1p(np.sqrt(2 * np.log(np.sum(~is_target)) / n_rounds))
        logs, errors, strengths = np.zeros(len(rows)), [], []
        self.estimators_ = []
        for number, seed in enumerate(member_seeds(self.random_state, n_rounds), 1):
            member = fit_weighted(learner, shared, codes, _fitting_weights(logs, is_target), seed)
            is_wrong = predict_codes(*shared.pose(member)) != codes
            errors.append(softmax(logs[is_target]) @ is_wrong[is_target] if is_target.any() else 0.0)
            error = np.clip(errors[-1], 1e-10, n_rivals / (n_rivals + 1) - 1e-3)
            strength = np.log((1 - error) / error * n_rivals)
            logs += np.where(is_target, is_wrong * strength, (is_wrong | (errors[-1] > error)) * fading)
            if 2 * number >= n_rounds:
                self.estimators_.append(member)
                strengths.append(strength)
        self.estimator_errors_, self.estimator_weights_ = np.array(errors), np.array(strengths)
        self.log_weights_ = np.full(len(task.codes), -np.inf)
        self.log_weights_[rows] = logs

    def _probabilities(self, X: Data) -> Array:
        shares = self.estimator_weights_ / self.estimator_weights_.sum()
        voters, shared = zip(shares, self.estimators_, strict=True), SharedRows(X)
        return np.asarray(sum(share * votes(*shared.pose(member), len(self.classes_)) for share, member in voters))


def _fitting_weights(logs: Array, is_target: Array) -> Array:
    """Weights of mean 1. The target's total is at most the source's, or its own at the start if that is more."""
    if is_target.any():
        most = max(logsumexp(logs[~is_target]), np.log(is_target.sum()))
        logs = logs - is_target * max(logsumexp(logs[is_target]) - most, 0)
    return len(logs) * softmax(logs)

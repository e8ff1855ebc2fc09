"""One-vs-one (Friedman, 1996): a member for each pair of classes, which learns from those two alone."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_regressor

from hardcase._data import Array, ClassWeight, Data
from hardcase._schemes import SharedRows, margins, predict_codes, probabilities
from hardcase.multiclass._reduction import Reduction, keep_best, squash


class OneVsOneClassifier(Reduction):
    """One binary model for each pair of classes, and a vote among them.

    Parameters
    ----------
    estimator : estimator
        Any classifier or pipeline, or a regressor. Its copies learn the labels 0 and 1.
    voting : {"plain", "weighted"}, default="plain"
        "plain" gives each pair's winner one vote, and breaks ties by the summed margins. "weighted" sums each class's
        probabilities over its pairs, or its margins if the estimator has no probabilities.
    class_weight : dict or "balanced", optional
        Multiplies the weight of each class's rows, in every member.
    n_jobs : int, optional
        The threads that the members share. By default, all cores.
    verbose : bool, default=False
        Whether to show a progress bar in `fit`.

    Attributes
    ----------
    estimators_ : list of estimators
        The members for the pairs (0, 1), (0, 2), ..., (1, 2), ... of `classes_`. Label 1 is a pair's second class.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.

    Examples
    --------
    >>> from hardcase.multiclass import OneVsOneClassifier
    >>> from sklearn.linear_model import LogisticRegression
    >>> X, y = [[0], [5], [10]], ["low", "middle", "high"]
    >>> OneVsOneClassifier(LogisticRegression()).fit(X, y).predict([[4], [12]]).tolist()
    ['middle', 'high']
    """

    def __init__(
        self,
        estimator: Any,
        *,
        voting: str = "plain",
        class_weight: ClassWeight = None,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self.estimator = estimator
        self.voting = voting
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.verbose = verbose

    @property
    def pairwise_indices_(self) -> list[Array | None] | None:
        """With a precomputed kernel, the rows that each member was fitted on. Otherwise None."""
        return self._columns if any(columns is not None for columns in self._columns) else None

    def predict(self, X: Data) -> Array:
        """The best class of each row."""
        winners = self._in_blocks(X, self._predict)
        return self.classes_[winners]

    def decision_function(self, X: Data) -> Array:
        """A score for each class, as `voting` says, or for two classes one that is positive for the second."""
        scores = self._in_blocks(X, self._scores)
        return scores[:, 1] - scores[:, 0] if self.n_classes_ == 2 else scores

    def _problems(self) -> Sequence[tuple[int, int]]:
        return list(combinations(range(self.n_classes_), 2))

    def _pose(self, problem: tuple[int, int], targets: Array) -> tuple[Array, Array]:
        is_second = targets == problem[1]
        return is_second.astype(np.int32), np.flatnonzero(is_second | (targets == problem[0]))

    def _share_of_rows(self) -> float:
        return 2 / self.n_classes_

    def _count(self, codes: Array, weights: Array | None) -> None:
        super()._count(codes, weights)
        pairs = np.array(self._problems())
        # A class without weight takes part in no contest.
        held = np.flatnonzero(self._totals[pairs].all(axis=1))
        sides = np.tile(np.array([-1, 1], np.float32), len(held)), pairs[held].ravel(), np.arange(len(held) + 1) * 2
        self._contests, self._sides = held.tolist(), sparse.csr_array(sides, (len(held), self.n_classes_)).T.tocsr()

    def _for_each_class(self, leanings: Array) -> Array:
        """Each contest's leaning to its second class, summed for that class and against the first."""
        return (self._sides @ leanings.T).T

    def _wins(self, leanings: Array) -> Array:
        """The same for leanings from -1 to 1, as shares of one vote."""
        return (self._for_each_class(leanings) + np.diff(self._sides.indptr)) / 2

    def _summed_margins(self, rows: SharedRows) -> Array:
        return self._for_each_class(self._margins(rows, self._contests))

    def _votes(self, rows: SharedRows) -> Array:
        if self._are_linear(self._contests):
            return self._wins((self._margins(rows, self._contests) > 0) * np.float32(2) - 1)
        return self._wins(self._ask(_verdicts, rows, self._contests))

    def _scores(self, rows: SharedRows) -> Array:
        if self.voting == "plain":
            return self._sink_absent(self._votes(rows) + squash(self._summed_margins(rows)))
        if hasattr(self.estimator, "predict_proba"):
            return self._sink_absent(self._wins(self._ask(_leanings, rows, self._contests)))
        return self._sink_absent(self._summed_margins(rows))

    def _predict(self, rows: SharedRows) -> Array:
        # Only tied rows need a second answer from the members.
        scores = self._votes(rows) if self.voting == "plain" else self._scores(rows)
        return self._winners(scores, lambda tied, leaders: self._break_ties(rows.take(tied), leaders))

    def _break_ties(self, rows: SharedRows, leaders: Array) -> Array:
        """By summed margins, and where those tie too, as unpruned trees' do, by the contests among the leaders."""
        leanings = self._margins(rows, self._contests)
        leaders = keep_best(self._for_each_class(leanings), leaders)
        is_between_leaders = (abs(self._sides).T @ leaders.T).T == 2
        return keep_best(self._for_each_class(np.where(is_between_leaders, leanings, 0)), leaders)


def _verdicts(member: Any, X: Data) -> Array:
    return 2 * (margins(member, X) > 0 if is_regressor(member) else predict_codes(member, X)) - 1


def _leanings(member: Any, X: Data) -> Array:
    table = probabilities(member, X, 2)
    return table[:, 1] - table[:, 0]

"""Bagging (Breiman, 1996), as the general ensemble with one learner, a random subsample and the mean."""

import warnings
from functools import partial
from typing import Any

from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from hardcase._data import Array, ClassWeight, Data, RandomState, check_flag, check_integer
from hardcase._schemes import decisions, repeat_rows
from hardcase.ensemble._framework import Ensemble, Plan
from hardcase.ensemble._rounds import Rounds
from hardcase.ensemble._subsample import Subsample
from hardcase.tree import DecisionTreeClassifier


class BaggingClassifier(Ensemble):
    """Copies of one estimator, each fitted on a random sample, whose probabilities are averaged.

    Parameters
    ----------
    estimator : estimator, optional
        Any classifier or pipeline. By default, an unpruned `DecisionTreeClassifier`. One without probabilities votes.
    n_estimators : int, default=10
        The number of members.
    max_samples : int or float, optional
        How many rows each member draws, or what share. By default, as many as have a weight above zero.
    max_features : int or float, default=1.0
        How many columns each member draws, or what share.
    bootstrap : bool, default=True
        Draw rows with replacement, in proportion to their weights. Otherwise all are equally likely, and the drawn
        rows keep their weights.
    bootstrap_features : bool, default=False
        Draw columns with replacement.
    oob_score : bool, default=False
        Whether to score each row by the members that did not draw it.
    warm_start : bool, default=False
        Whether `fit` keeps the members that it has, and adds more up to `n_estimators`.
    class_weight : dict or "balanced", optional
        Multiplies the weight of each class's rows.
    n_jobs : int, optional
        The threads that the members share. By default, all cores.
    random_state : int, RandomState or Generator, optional
        Seeds the draws and every member.
    verbose : bool, default=False
        Whether to show a progress bar in `fit`.

    Attributes
    ----------
    estimator_ : estimator
        The estimator that the members are copies of.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    oob_score_ : float
        With `oob_score`, the weighted out-of-bag accuracy.
    oob_decision_function_ : ndarray of shape (n_samples, n_classes)
        With `oob_score`, each row's out-of-bag probabilities, or NaN if every member drew it.

    Examples
    --------
    >>> from hardcase.ensemble import BaggingClassifier
    >>> from sklearn.datasets import load_iris
    >>> model = BaggingClassifier(n_estimators=50, oob_score=True, random_state=0)
    >>> model.fit(*load_iris(return_X_y=True)).oob_score_ > 0.9
    True
    """

    _draws: list[Any]

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 10,
        *,
        max_samples: float | None = None,
        max_features: float = 1.0,
        bootstrap: bool = True,
        bootstrap_features: bool = False,
        oob_score: bool = False,
        warm_start: bool = False,
        class_weight: ClassWeight = None,
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: bool | int = False,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.max_samples = max_samples
        self.max_features = max_features
        self.bootstrap = bootstrap
        self.bootstrap_features = bootstrap_features
        self.oob_score = oob_score
        self.warm_start = warm_start
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @property
    def estimators_samples_(self) -> list[Array]:
        """The rows that each member drew, in order and with repeats. They are drawn again when asked for."""
        return [repeat_rows(draw()[0]) for draw in self._draws]

    @available_if(lambda self: hasattr(self.estimator, "decision_function"))
    def decision_function(self, X: Data) -> Array:
        """The members' mean decision function. A member scores a class that it missed below all others."""
        check_is_fitted(self)
        mean = self._sum(decisions, X) / len(self._members)
        return (mean[:, 1] - mean[:, 0]) / 2 if self.n_classes_ == 2 else mean

    def _templates(self) -> list[Any]:
        return [DecisionTreeClassifier() if self.estimator is None else self.estimator]

    def _plan(self) -> Plan:
        n_kept = len(getattr(self, "_members", [])) if check_flag("warm_start", self.warm_start) else 0
        if self.warm_start and check_flag("oob_score", self.oob_score):
            raise ValueError("oob_score must be False with warm_start, whose earlier members may have seen other rows")
        n_rounds = check_integer("n_estimators", self.n_estimators, low=max(1, n_kept), high=2**31)
        if n_rounds == n_kept:
            warnings.warn("Warm-start fitting without increasing n_estimators does not fit new trees.", stacklevel=3)
        sampler = Subsample(self.max_samples, self.max_features, self.bootstrap, self.bootstrap_features)
        return Plan([("estimator", self._templates()[0])], n_rounds, sampler, n_kept=n_kept)

    def _record(self, rounds: Rounds, seeds: list[int], n_kept: int) -> None:
        [self.estimator_] = self._templates()
        self._draws = [*getattr(self, "_draws", [])[:n_kept], *(partial(rounds.sampler.draw, seed) for seed in seeds)]

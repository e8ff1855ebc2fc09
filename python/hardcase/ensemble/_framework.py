"""The general ensemble (Aggarwal, 2015): each round picks a learner and a training set, and answers are combined."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from hardcase._data import Array, ClassWeight, Data, RandomState, check_flag
from hardcase._schemes import (
    Learner,
    Member,
    SharedRows,
    count_columns,
    count_rows,
    count_values,
    inherit_input_tags,
    map_fits,
    map_members,
    member_seeds,
    probabilities,
    read_rows,
    votes,
)
from hardcase._schemes.known import large_for_prediction
from hardcase.ensemble._fitted_trees import MemberSequence
from hardcase.ensemble._rounds import Rounds

Scorer = Callable[[Any, Data, int], Array]
#: A member that is no better than chance still breaks ties, and decides if none is better.
_LEAST_WEIGHT = 1e-9


class Plan(NamedTuple):
    """An ensemble's three choices, checked."""

    #: They take turns. Each has the name that messages give it.
    estimators: list[tuple[str, Any]]
    n_rounds: int
    sampler: Any
    combine: str = "mean"
    #: One for each estimator.
    weights: Array | None = None
    #: The rounds of an earlier fit to keep.
    n_kept: int = 0
    #: Whether members get new seeds in place of their estimator's own.
    reseeds: bool = True


class Ensemble(MemberSequence, MetaEstimatorMixin, ClassifierMixin, BaseEstimator):
    oob_score: bool
    class_weight: ClassWeight
    n_jobs: int | None
    random_state: RandomState
    verbose: bool | int
    classes_: Array
    estimator_weights_: Array
    _members: list[Member]

    def _plan(self) -> Plan:
        raise NotImplementedError

    def _templates(self) -> list[Any]:
        """The estimators that members are copies of, unchecked."""
        raise NotImplementedError

    def _record(self, rounds: Rounds, seeds: list[int], n_kept: int) -> None:
        """Keep whatever else the new rounds should leave behind."""

    @property
    def estimators_(self) -> list[Any]:
        """The fitted members. Their labels are positions in `classes_`."""
        return [member.estimator for member in self._members]

    @property
    def estimators_features_(self) -> list[Array]:
        """The columns that each member reads."""
        every = np.arange(getattr(self, "n_features_in_", 0))
        return [every if member.columns is None else member.columns for member in self._members]

    @property
    def n_classes_(self) -> int:
        """The number of classes."""
        return len(self.classes_)

    def fit(self, X: Data, y: Data, sample_weight: Data = None, **params: Any) -> Self:
        """Fit the members.

        Parameters
        ----------
        X : array-like, frame, sparse matrix or list of n_samples rows
            Whatever the estimators take.
        y : array-like of shape (n_samples,)
            The labels.
        sample_weight : array-like of shape (n_samples,), optional
            A bootstrap draws rows in proportion to these. Otherwise they are passed on to the members. A row of
            weight 0 is left out.
        **params
            Passed on to each member's `fit`. A value with one entry for each row follows its rows.

        Returns
        -------
        self
        """
        plan, wants_oob = self._plan(), check_flag("oob_score", self.oob_score)
        X = read_rows(self, X, reset=not plan.n_kept)
        rounds = Rounds(X, y, sample_weight, self.class_weight, plan.sampler, params)
        classes, scorer = rounds.labels.classes, probabilities if plan.combine == "mean" else votes
        if plan.n_kept and not np.array_equal(classes, self.classes_):
            raise ValueError(f"y must hold the classes {self.classes_} for a warm start; got {classes}")
        learners = [Learner(each, name, classes, reseed=plan.reseeds).vary_ties() for name, each in plan.estimators]
        if any(learner.is_pairwise for learner in learners) and count_columns(X) != count_rows(X):
            raise ValueError(f"X must be a square matrix, since it is precomputed; got shape {np.shape(X)}")
        for name, estimator in plan.estimators:
            if isinstance(estimator, FrozenEstimator) and classes.tolist() != list(range(len(classes))):
                raise ValueError(f"{name} is frozen, so y must hold the classes 0, 1, 2, ...; got {classes}")
        seeds = member_seeds(self.random_state, plan.n_rounds)

        def play(index: int) -> tuple[Member, float, Array, Array | None]:
            turn = index % len(learners)
            fitted = member, unseen = rounds.fit(learners[turn], seeds[index])
            weight = 1.0 if plan.weights is None else plan.weights[turn]
            if plan.combine == "weighted" and plan.weights is None:
                weight = rounds.merit(learners[turn], seeds[index], fitted)
            if not (wants_oob and len(unseen)):
                return member, weight, unseen[:0], None
            return member, weight, unseen, scorer(*rounds.shared.pose(*member, unseen), len(classes))

        members = list(self._members) if plan.n_kept else []
        weights = self.estimator_weights_.tolist() if plan.n_kept else []
        out_of_bag = np.zeros((count_rows(X) if wants_oob else 0, len(classes)))
        unplayed = range(plan.n_kept, plan.n_rounds)
        played = map_fits(learners, play, unplayed, n_jobs=self.n_jobs, n_values=count_values(X), verbose=self.verbose)
        for member, weight, unseen, scores in played:
            members.append(member)
            weights.append(max(weight, _LEAST_WEIGHT) if plan.weights is None else weight)
            if scores is not None:
                out_of_bag[unseen] += weights[-1] * scores

        for stale in ("oob_score_", "oob_decision_function_"):
            self.__dict__.pop(stale, None)
        if wants_oob:
            self._score_out_of_bag(out_of_bag, rounds)
        self.classes_, self._scorer = classes, scorer
        self._members, self.estimator_weights_ = members, np.array(weights)
        self._record(rounds, seeds[plan.n_kept :], plan.n_kept)
        return self

    def predict_proba(self, X: Data) -> Array:
        """The members' mean probabilities, or each class's share of their votes."""
        check_is_fitted(self)
        total = self._sum(self._scorer, X)
        return total / total.sum(axis=1, keepdims=True)

    def predict_log_proba(self, X: Data) -> Array:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def predict(self, X: Data) -> Array:
        """The most probable class of each row."""
        winners = self.predict_proba(X).argmax(axis=1)
        return self.classes_[winners]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_members")

    def __sklearn_tags__(self) -> Tags:
        return inherit_input_tags(super().__sklearn_tags__(), self._templates())

    def _sum(self, scorer: Scorer, X: Data) -> Array:
        """The weighted sum over members, taken in their order so that threads change nothing."""
        X, n_classes = read_rows(self, X, reset=False), self.n_classes_
        shared, large = SharedRows(X), large_for_prediction(self._members[0].estimator)

        def ask(at: int) -> Array:
            scores, weight = scorer(*shared.pose(*self._members[at]), n_classes), self.estimator_weights_[at]
            return scores if weight == 1 else weight * scores

        every = range(len(self._members))
        answers = map_members(ask, every, n_jobs=self.n_jobs, n_values=count_values(X), large=large)
        total = next(answers).copy("K")
        for scores in answers:
            total += scores
        return total

    def _score_out_of_bag(self, sums: Array, rounds: Rounds) -> None:
        totals = sums.sum(axis=1, keepdims=True)
        weights = np.ones(len(sums)) if rounds.sample_weight is None else rounds.sample_weight
        scored = (totals[:, 0] > 0) & (weights > 0)
        if not scored.any():
            raise ValueError("oob_score must be False, since no member left out any row; got True")
        if n_unscored := np.count_nonzero(weights) - np.count_nonzero(scored):
            message = f"{n_unscored} rows were in every member's training set, so oob_score_ leaves them out."
            warnings.warn(f"{message} Raise n_estimators to score them all.", UserWarning, stacklevel=3)
        self.oob_decision_function_ = np.divide(sums, totals, out=np.full_like(sums, np.nan), where=totals > 0)
        self.oob_score_ = float(np.average(sums.argmax(axis=1) == rounds.labels.codes, weights=weights * scored))
        if (lost := np.setdiff1d(rounds.labels.codes[weights > 0], rounds.labels.codes[scored])).size:
            message = f"No row of {rounds.labels.classes[lost].tolist()} was left out by any member"
            warnings.warn(f"{message}, so oob_score_ is NaN. Cross-validate instead.", UserWarning, stacklevel=3)
            self.oob_score_ = np.nan

"""The ensemble with all three of its choices open."""

from typing import Any, Self

import numpy as np

from hardcase._data import ClassWeight, Data, RandomState, check_choice, check_integer, check_number
from hardcase._schemes import is_estimator
from hardcase.ensemble._framework import Ensemble, Plan


class EnsembleClassifier(Ensemble):
    """An ensemble made by three choices: the learners, the data that each one sees, and how they are combined.

    Parameters
    ----------
    estimators : estimator, list of estimators, or list of (name, estimator)
        The learners, which take turns. Named ones expose their parameters to a search, as ``name__parameter``.
    sampler : "bootstrap", Subsample, resampler or callable, optional
        Derives each round's training set. A resampler has `fit_resample`, and gets a new seed in each round. A
        function takes the labels and a NumPy generator, and returns a count or weight for each row. By default every
        member sees all the data.
    combine : {"mean", "vote", "weighted"}, default="mean"
        The mean probability, in which a member without probabilities counts as its vote; the majority; or a vote
        weighted by each member's log-odds of being right on held-out rows. Those are the rows that its sampler left
        out, or if they are under a tenth, three folds for which it is fitted again.
    n_estimators : int, optional
        The number of rounds. By default one for each learner, or with a sampler the first multiple of that from 100.
    weights : array-like of shape (n_learners,), optional
        Fixed weights for the learners, under any `combine`.
    oob_score : bool, default=False
        Whether to score each row by the members that did not see it.
    class_weight : dict or "balanced", optional
        Multiplies the weight of each class's rows.
    n_jobs : int, optional
        The threads that the members share. By default, all cores.
    random_state : int, RandomState or Generator, optional
        Seeds the sampler and every member. With no sampler, one round for each learner and no `random_state`, the
        learners keep their own seeds.
    verbose : bool, default=False
        Whether to show a progress bar in `fit`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    estimator_weights_ : ndarray of shape (n_estimators,)
        Each member's weight.
    oob_score_ : float
        With `oob_score`, the weighted out-of-bag accuracy.
    oob_decision_function_ : ndarray of shape (n_samples, n_classes)
        With `oob_score`, each row's out-of-bag probabilities, or NaN if every member saw it.

    Examples
    --------
    >>> from hardcase.ensemble import EnsembleClassifier
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.linear_model import RidgeClassifier
    >>> from sklearn.naive_bayes import GaussianNB
    >>> model = EnsembleClassifier([RidgeClassifier(), GaussianNB()], combine="weighted")
    >>> model.fit(*load_iris(return_X_y=True)).estimator_weights_.round().tolist()
    [2.0, 4.0]
    """

    def __init__(
        self,
        estimators: Any,
        sampler: Any = None,
        combine: str = "mean",
        *,
        n_estimators: int | None = None,
        weights: Data = None,
        oob_score: bool = False,
        class_weight: ClassWeight = None,
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: bool | int = False,
    ) -> None:
        self.estimators = estimators
        self.sampler = sampler
        self.combine = combine
        self.n_estimators = n_estimators
        self.weights = weights
        self.oob_score = oob_score
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters, and with `deep` those of the named learners too."""
        params = super().get_params(deep)
        for name, estimator in self._named().items() if deep else ():
            params |= {name: estimator} | {f"{name}__{key}": value for key, value in estimator.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A learner's name replaces that learner."""
        self.estimators = params.pop("estimators", self.estimators)
        if replaced := {name: params.pop(name) for name in self._named() if name in params}:
            self.estimators = [(name, replaced.get(name, estimator)) for name, estimator in self.estimators]
        return super().set_params(**params)

    def _named(self) -> dict[str, Any]:
        listed = self.estimators if isinstance(self.estimators, list | tuple) else []
        pairs = [each for each in listed if isinstance(each, tuple) and len(each) == 2 and is_estimator(each[1])]
        return dict(pairs) if len(pairs) == len(listed) else {}

    def _templates(self) -> list[Any]:
        listed = self.estimators if isinstance(self.estimators, list | tuple) else [self.estimators]
        return list(self._named().values() or listed)

    def _plan(self) -> Plan:
        templates, names = self._templates(), self._named()
        if not templates:
            raise ValueError("estimators must hold at least one estimator; got none")
        taken = super().get_params(deep=False)
        if names and (len(names) < len(self.estimators) or any(name in taken or "__" in name for name in names)):
            listed = [name for name, _ in self.estimators]
            raise ValueError(f"estimators must have distinct names that are no parameters and hold no __; got {listed}")
        n_rounds = len(templates) * (1 if self.sampler is None else -(-100 // len(templates)))
        if self.n_estimators is not None:
            n_rounds = check_integer("n_estimators", self.n_estimators, low=len(templates), high=2**31)
        estimators = [(f"estimators[{at}]", estimator) for at, estimator in enumerate(templates)]
        combine = check_choice("combine", self.combine, ("mean", "vote", "weighted"))
        reseeds = self.sampler is not None or self.random_state is not None or n_rounds > len(templates)
        return Plan(estimators, n_rounds, self.sampler, combine, self._read_weights(len(templates)), reseeds=reseeds)

    def _read_weights(self, n_learners: int) -> Any:
        if self.weights is None:
            return None
        if np.shape(self.weights) != (n_learners,):
            raise ValueError(f"weights must be one for each of the {n_learners} estimators; got {self.weights!r}")
        weights = np.array([check_number("weights", weight, ends="[)") for weight in self.weights])
        if not weights.any():
            raise ValueError("weights must be above zero for some estimator; got all zero")
        return weights / weights.max()

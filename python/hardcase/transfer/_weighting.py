"""Importance weighting (Shimodaira, 2000): source rows count in proportion to how typical of the target they are."""

from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.utils import Tags

from hardcase._data import Array, Data, RandomState, check_choice, check_number
from hardcase._schemes import count_rows, inherit_input_tags, is_estimator, member_seeds, select_rows
from hardcase._schemes.kernels import RbfFeatures
from hardcase.transfer._base import OneEstimator, Task, fit_weighted
from hardcase.transfer._features import kernel_rank
from hardcase.transfer._mean_matching import match_means
from hardcase.transfer._representation import Representation

_N_FOLDS = 5


class ImportanceWeightedClassifier(OneEstimator):
    """A classifier fitted on source rows that are weighted to resemble the target.

    It suits a shift in where the rows lie, with the same classes at each place, and a model too simple to be right
    everywhere. No target labels are needed; any that are given train too, with weight 1.

    Parameters
    ----------
    estimator : classifier
        One that takes no `sample_weight` is fitted on rows drawn by weight.
    method : {"classifier", "kmm"}, default="classifier"
        "classifier" weights a row by the odds that it is the target's. "kmm" is kernel mean matching (Huang et al.,
        2007), which finds the weights that bring the domains' means together in the space of a Gaussian kernel.
    domain_classifier : classifier with probabilities, default=None
        Tells the domains apart for "classifier". It reads `X` as it came, and each row's odds come from a copy that did
        not see the row. By default it is a logistic regression on the kernel.
    gamma : "median" or float, default="median"
        The kernel is `exp(-gamma * distance**2)`. "median" is 1 over the median squared distance.
    max_rank : "auto" or int, default="auto"
        With more rows than this, the kernel is approximated from this many of them. "auto" is from 128 to 256.
    ridge : float, default=1.0
        Added to the kernel's diagonal for "kmm". It trades the match for even weights, so for a larger effective size.
    max_weight : float, default=None
        The largest weight, where 1 is the mean. None is the square root of the number of source rows.
    representation : transformer, default=None
        Gives the numeric features for the kernel. By default they are the input of the last step if `estimator` is a
        pipeline, and otherwise `X`.
    unlabeled : "auto", None or a label, default="auto"
        What marks unlabelled rows beside missing values.
    random_state : int, RandomState, Generator or None, default=0
        Seeds the kernel's sample, the folds, any draw of rows, and every inner `random_state` that is None.

    Attributes
    ----------
    estimator_ : classifier
        The fitted copy. It predicts positions in `classes_`.
    weights_ : ndarray of shape (n_samples,)
        Each row's weight in the fit: a mean of 1 over the labelled source rows, and 0 for unlabelled rows.
    effective_sample_size_ : float
        `sum(w)**2 / sum(w**2)` over the source rows: how many equal rows they are worth. If it is small, the domains
        hardly overlap and weighting will not help.
    transduction_ : ndarray of shape (n_samples,)
        Every row's label, given or predicted.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> X, y = [[0], [1], [2], [3], [4], [5], [4], [5]], [1, 1, 0, 0, 0, 1, -1, -1]
    >>> weights = ImportanceWeightedClassifier(LogisticRegression(), "kmm").fit(X, y).weights_
    >>> bool(weights[5] > 1 > weights[0])
    True
    """

    def __init__(
        self,
        estimator: Any,
        method: str = "classifier",
        *,
        domain_classifier: Any = None,
        gamma: float | str = "median",
        max_rank: int | str = "auto",
        ridge: float = 1.0,
        max_weight: float | None = None,
        representation: Any = None,
        unlabeled: Any = "auto",
        random_state: RandomState = 0,
    ) -> None:
        self.estimator = estimator
        self.method = method
        self.domain_classifier = domain_classifier
        self.gamma = gamma
        self.max_rank = max_rank
        self.ridge = ridge
        self.max_weight = max_weight
        self.representation = representation
        self.unlabeled = unlabeled
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = inherit_input_tags(super().__sklearn_tags__(), [self.estimator])
        tags.input_tags.allow_nan = tags.input_tags.pairwise = False
        return tags

    def _check_parameters(self) -> None:
        check_choice("method", self.method, ("classifier", "kmm"))
        if self.domain_classifier is not None:
            if not (is_estimator(self.domain_classifier) and hasattr(self.domain_classifier, "predict_proba")):
                raise TypeError(f"domain_classifier must be None or have predict_proba; got {self.domain_classifier!r}")
            if self.method == "kmm":
                raise ValueError('domain_classifier must be None with method="kmm", which does not use it')
        if self.gamma != "median":
            check_number("gamma", self.gamma)
        kernel_rank(self.max_rank, 1)
        check_number("ridge", self.ridge)
        if self.max_weight is not None:
            check_number("max_weight", self.max_weight, 1, ends="[]")

    def _fit(self, X: Data, task: Task) -> None:
        self._check_parameters()
        learner, seeds = self._learner(self.estimator), member_seeds(self.random_state, 2)
        source, target = np.flatnonzero(task.is_example), np.flatnonzero(task.is_target)
        largest = np.sqrt(source.size) if self.max_weight is None else min(self.max_weight, source.size)
        self.weights_: Array = task.is_labeled.astype(float)
        pipelines = [self.estimator] if self.domain_classifier is None else []
        representation = Representation(self.representation, pipelines, X, task, self.random_state)
        if target.size:
            both = select_rows(X, np.r_[source, target])
            self.weights_[source] = self._estimate_weights(both, source.size, largest, representation, seeds[0])
        self.effective_sample_size_ = float(source.size**2 / np.sum(self.weights_[source] ** 2))
        self.estimator_ = fit_weighted(learner, X, task.codes, self.weights_, seeds[1])

    def _estimate_weights(
        self, X: Data, n_source: int, largest: float, representation: Representation, seed: int
    ) -> Array:
        """Weights of mean 1 for the first `n_source` rows. The others are the target."""
        if self.domain_classifier is not None:
            return _cap(_held_out_odds(self._seeded(self.domain_classifier), X, n_source, seed), largest)
        rows = representation.transform(X)
        features = RbfFeatures(rows, self.gamma, kernel_rank(self.max_rank, rows.shape[0]), seed).transform(rows)
        if self.method == "kmm":
            return match_means(features[:n_source], features[n_source:].mean(axis=0), self.ridge, largest)
        is_target = np.arange(len(features)) >= n_source
        model = LogisticRegression(solver="newton-cg").fit(features, is_target)
        return _cap(softmax(model.decision_function(features[:n_source])), largest)


def _held_out_odds(classifier: Any, X: Data, n_source: int, seed: int) -> Array:
    is_target = np.arange(count_rows(X)) >= n_source
    if (n_folds := min(_N_FOLDS, n_source, is_target.sum())) < 2:
        raise ValueError("domain_classifier needs at least 2 source rows and 2 target rows, to hold some out; got 1")
    chances = np.empty(len(is_target))
    for train, test in StratifiedKFold(n_folds, shuffle=True, random_state=seed).split(is_target, is_target):
        fitted = clone(classifier).fit(select_rows(X, train), is_target[train].astype(int))
        chances[test] = fitted.predict_proba(select_rows(X, test))[:, 1]
    # A certainty is worth no more than all the rows could show.
    chances = np.clip(chances[:n_source], 1 / len(chances) ** 2, 1 - 1 / len(chances))
    return chances / (1 - chances)


def _cap(weights: Array, largest: float) -> Array:
    """`min(scale * weights, largest)`, with the scale that makes the mean 1."""
    weights = np.maximum(weights, 1e-200)
    falling = np.sort(weights)[::-1]
    # The scale if the first j weights are at the cap. The right j is the one that gives the greatest.
    scales = (len(weights) - largest * np.arange(len(falling))) / np.cumsum(falling[::-1])[::-1]
    return np.minimum(scales.max() * weights, largest)

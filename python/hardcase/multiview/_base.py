"""What the multi-view classifiers share: one estimator for each view, and one way to combine them."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from hardcase._data import Array, Data, Labels, class_costs, take_rows
from hardcase._schemes import Learner, count_rows, inherit_input_tags, is_estimator
from hardcase._schemes.safeguard import did_harm
from hardcase._schemes.scores import decision_table
from hardcase._schemes.seeding import seed_unseeded
from hardcase._schemes.students import LabelSet, Student, evidence, named_learner
from hardcase.multiview._views import HasViews
from hardcase.naive_bayes._model import log_normalize, normalize
from hardcase.semi_supervised._base import SemiSupervisedClassifier

#: What a probability of exactly 0 counts as, so that two views that are certain and opposed still have a product.
_LEAST_LOG = -745.0


def log_probabilities(scores: Array) -> Array:
    """Finite log probabilities from an estimator's `evidence`."""
    return np.nan_to_num(log_normalize(scores), copy=False, neginf=_LEAST_LOG).clip(-1e300)


class MultiViewClassifier(HasViews, SemiSupervisedClassifier):
    """Subclasses implement `_fit`, and end it with `_finish`."""

    def _has_probabilities(self) -> bool:
        return False

    def _costs(self, labels: Labels) -> Array:
        """The factor by which the views' estimators tilt each class's prior."""
        return np.ones(len(labels.classes))

    def fit(self, X: Data, y: Data) -> Self:
        """Learn a classifier for each view, from the labels and from the views' agreement.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_samples, n_features)
            The rows, labelled or not, with the columns of all the views.
        y : array-like of shape (n_samples,)
            Their labels.

        Returns
        -------
        self
        """
        # If this fit fails, the last one's estimators must not answer in the new classes' names.
        self.__dict__.pop("transduction_", None)
        parts = self._split(X, reset=True)
        labels = self._fit_labels(y, count_rows(parts[0]))
        self._note_prior(labels.codes)
        self._fit(parts, labels)
        return self

    def _fit(self, parts: list[Data], labels: Labels) -> None:
        """`parts` holds the columns of each view."""
        raise NotImplementedError

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "transduction_")

    def _note_prior(self, codes: Array) -> None:
        """Each view's probabilities hold the prior of its training `codes`, which their product must count once."""
        labels = Labels(self.classes_, codes, None)
        mass = np.bincount(codes + 1, minlength=len(self.classes_) + 1)[1:] * self._costs(labels)
        self._log_prior = np.log(mass / mass.max(), out=np.zeros_like(mass), where=mass > 0)

    def _note_guesses(self, class_quota: Any, labels: Labels, taught: LabelSet) -> None:
        """Guessed labels change that prior, unless the quota holds them to the mix of two or more given classes."""
        if isinstance(class_quota, Mapping) or not class_quota or not np.ptp(labels.codes[labels.known]):
            self._note_prior(taught.codes)

    def _product(self, logs: Array) -> Array:
        return normalize(logs.sum(axis=0) - (len(logs) - 1) * self._log_prior)[0]

    def _finish(self, estimators: list[Any], parts: list[Data], labels: Labels) -> None:
        self.estimators_ = estimators
        codes, self.agreement_ = labels.codes.copy(), np.nan
        if (rows := np.flatnonzero(codes < 0)).size:
            scores = self._score_views(estimators, [take_rows(part, rows) for part in parts])
            codes[rows] = self._combine(scores).argmax(axis=1)
            each = scores.argmax(axis=2)
            self.agreement_ = float(np.mean((each == each[0]).all(axis=0)))
        self.transduction_ = self.classes_[codes]

    def _score_views(self, estimators: list[Any], parts: list[Data]) -> Array:
        """Log probabilities or decision values, of shape (views, rows, classes)."""
        pairs = zip(estimators, parts, strict=True)
        if self._has_probabilities():
            return np.array([log_probabilities(evidence(estimator, part)) for estimator, part in pairs])
        return np.array([_decisions(estimator, part) for estimator, part in pairs])

    def _combine(self, scores: Array) -> Array:
        return self._product(scores) if self._has_probabilities() else scores.mean(axis=0)

    def _score(self, X: Data) -> Array:
        check_is_fitted(self)
        return self._score_views(self.estimators_, self._split(X, reset=False))

    def predict(self, X: Data) -> Array:
        """The class of each row of `X`, by all the views together."""
        codes = self._combine(self._score(X)).argmax(axis=1)
        return self.classes_[codes]

    def predict_views(self, X: Data) -> Array:
        """The class of each row of `X` by each view alone, of shape (n_samples, n_views)."""
        codes = self._score(X).argmax(axis=2)
        return self.classes_[codes.T]

    @available_if(lambda self: self._has_probabilities())
    def predict_proba(self, X: Data) -> Array:
        """The normalised product of the views' probabilities, with the prior counted once, for each row of `X`."""
        return self._combine(self._score(X))

    @available_if(lambda self: not self._has_probabilities())
    def decision_function(self, X: Data) -> Array:
        """The mean of the views' decision values: one for each row of `X`, or a column for each of over two classes."""
        scores = self._combine(self._score(X))
        return (scores[:, 1] - scores[:, 0]) / 2 if scores.shape[1] == 2 else scores

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _decisions(estimator: Any, X: Data) -> Array:
    """Beside a view that has only decision values, a probability is stretched to their usual range of -1 to 1."""
    if hasattr(estimator, "decision_function"):
        return decision_table(estimator, X)
    return 2 * estimator.predict_proba(X) - 1


class MultiViewWrapper(MultiViewClassifier):
    """A scheme over `estimator`, which is one classifier for all the views or a list with one for each."""

    estimator: Any

    def _given(self) -> list[Any]:
        return list(self.estimator) if isinstance(self.estimator, list | tuple) else [self.estimator]

    def _has_probabilities(self) -> bool:
        return all(hasattr(each, "predict_proba") for each in self._given())

    def _parameters(self, view: int) -> dict[str, Any]:
        given = self._given()
        return given[view % len(given)].get_params() if given and is_estimator(given[view % len(given)]) else {}

    def _reads_categories(self, view: int) -> bool:
        return "categorical_features" in self._parameters(view)

    def _costs(self, labels: Labels) -> Array:
        costs, n_views = super()._costs(labels), len(self.views_)
        for view in range(n_views):
            for key, value in self._parameters(view).items():
                if key.rpartition("__")[2] == "class_weight":
                    given = "balanced" if isinstance(value, str) else value
                    costs *= class_costs(given, labels, name=key) ** (1 / n_views)
        return costs

    def _learners(self, n_views: int) -> list[Learner]:
        given = [seed_unseeded(each, getattr(self, "random_state", None)) for each in self._given()]
        if not isinstance(self.estimator, list | tuple):
            learners = [named_learner(given[0], "estimator", self.classes_)] * n_views
        elif len(given) == n_views:
            learners = [named_learner(each, f"estimator[{at}]", self.classes_) for at, each in enumerate(given)]
        else:
            raise ValueError(f"estimator must be one for all views or one for each of {n_views}; got {len(given)}")
        for learner in learners:
            if learner.is_pairwise:
                raise ValueError(f"{learner.name} must read features, not a precomputed kernel")
        return learners

    def _finish_safely(self, estimators: list[Any], parts: list[Data], labels: Labels, tested: list[Any]) -> None:
        """`_finish`, but with supervised estimators if those in `tested`, which stand for these, are worse."""

        def predict(fitted: list[Any], rows: Array) -> Array:
            return self._combine(self._score_views(fitted, [take_rows(part, rows) for part in parts])).argmax(axis=1)

        def supervised(codes: Array) -> list[Any]:
            pairs = zip(self._learners(len(parts)), parts, strict=True)
            return [Student(learner, part, labels, LabelSet(codes)).estimator for learner, part in pairs]

        self.reverted_ = bool(tested) and did_harm(
            labels.codes,
            predict(tested, np.flatnonzero(labels.known)),
            lambda codes, rows: predict(supervised(codes), rows),
        )
        if self.reverted_:
            self._note_prior(labels.codes)
        self._finish(supervised(labels.codes) if self.reverted_ else estimators, parts, labels)

    def __sklearn_tags__(self) -> Tags:
        return inherit_input_tags(super().__sklearn_tags__(), self._given())

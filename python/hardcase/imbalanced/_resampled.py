"""Resampling inside `fit`, with probabilities for the real mix of classes."""

import warnings
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from hardcase import _core
from hardcase._data import Array, ClassWeight, Data, Labels, check_integer, find_class, read_labels, row_weights
from hardcase._schemes import Learner, count_rows, deal_folds, read_rows, select_rows
from hardcase.imbalanced._wrapper import Wrapper

#: Below this, a model's probabilities for evenly mixed classes are taken to say little more than "none".
_FLOOR = 1e-3


def _has_probabilities(model: "ResampledClassifier") -> bool:
    return hasattr(model.estimator, "predict_proba")


def _only_decides(model: "ResampledClassifier") -> bool:
    return hasattr(model.estimator, "decision_function") and not _has_probabilities(model)


class ResampledClassifier(Wrapper):
    """Fit an estimator on resampled rows, and give probabilities for the real mix of classes.

    Only `fit` resamples, so no new row can reach a test fold. `predict` is the most probable class, which a rare one
    seldom is: wrap this in :class:`CostSensitiveClassifier` to decide by cost. An estimator without probabilities
    keeps its own `predict` and `decision_function`.

    Parameters
    ----------
    estimator : classifier
        What to fit.
    sampler : sampler or list of samplers
        Anything with `fit_resample`. A list is applied in order, such as ``[SMOTE(), EditedNearestNeighbours()]``.
    cv : int or None, default=3
        The number of inner folds on which probabilities are calibrated, each at the price of one more fit. With None,
        or if a class has fewer rows than that, they are only divided by the factor that each class grew by. That is
        right for logistic regression, and too low for a forest.
    class_weight : dict or "balanced", default=None
        Multiplies the weights of each class's rows. Probabilities are then for the weighted mix.
    unlabeled : label or "auto", default=None
        What marks unlabelled rows beside missing values. They pass through the samplers to the estimator.

    Attributes
    ----------
    estimator_ : classifier
        The estimator, fitted on all rows after resampling.
    samplers_ : list
        The fitted samplers.
    calibration_ : tuple or None
        The floor, slope and intercepts found on the inner folds.
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import LogisticRegression
    >>> from hardcase.imbalanced import SMOTE, ResampledClassifier
    >>> X, y = np.random.default_rng(0).normal(size=(1000, 3)), np.arange(1000) < 100
    >>> model = ResampledClassifier(LogisticRegression(), SMOTE(random_state=0)).fit(X, y)
    >>> model.predict_proba(X).mean(axis=0).round(2)
    array([0.9, 0.1])
    """

    def __init__(
        self,
        estimator: Any,
        sampler: Any,
        *,
        cv: int | None = 3,
        class_weight: ClassWeight = None,
        unlabeled: Any = None,
    ) -> None:
        self.estimator = estimator
        self.sampler = sampler
        self.cv = cv
        self.class_weight = class_weight
        self.unlabeled = unlabeled

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Resample the rows and fit the estimator.

        A row's weight follows it, a new row takes its first parent's, and rows of weight 0 are dropped beforehand.
        """
        learner = Learner(self.estimator, reseed=False)
        if learner.is_pairwise:
            raise ValueError(f"estimator must take features, not a precomputed kernel; got {self.estimator!r}")
        n_folds = None if self.cv is None else check_integer("cv", self.cv, low=2)
        X = read_rows(self, X, reset=True)
        labels, y = self._read_targets(y, count_rows(X))
        weights, codes = row_weights(sample_weight, self.class_weight, labels), labels.codes
        if weights is not None and not weights.all():
            X, y, codes, weights = (select_rows(each, np.flatnonzero(weights)) for each in (X, y, codes, weights))

        # For each sampler, its strategy and the sizes of the classes that reach it in the fit on all rows.
        whole: list[tuple[Any, Array]] = []

        def fit_on(rows: Array | None) -> tuple[Any, list[Any], Array]:
            samplers = self._new_samplers()
            part = select_rows(X, rows), select_rows(y, rows), None if weights is None else select_rows(weights, rows)
            for position, sampler in enumerate(samplers):
                strategy, sizes = getattr(sampler, "sampling_strategy", None), self._class_totals(part[1], None)
                if rows is None:
                    whole.append((strategy(part[1]) if callable(strategy) else strategy, sizes))
                    part = _resample(sampler, *part)
                    continue
                if isinstance(whole[position][0], Mapping | Real):
                    sampler.set_params(sampling_strategy=self._scale_strategy(*whole[position], sizes))
                # The fit on all rows has said which classes are small.
                with warnings.catch_warnings(action="ignore", category=UserWarning):
                    part = _resample(sampler, *part)
            return self._fit_estimator(learner, *part), samplers, self._class_totals(*part[1:])

        fitted, self.samplers_, self._resampled_totals = fit_on(None)
        self._real_totals = self._class_totals(y, weights)
        self.calibration_ = None
        sizes = np.bincount(codes[codes >= 0])
        if n_folds and _has_probabilities(self) and sizes[sizes > 0].min() >= n_folds:
            self.calibration_ = self._calibrate(fit_on, X, codes, weights, n_folds)
        self.estimator_ = fitted
        return self

    def _calibrate(
        self, fit_on: Callable[[Array], Any], X: Data, codes: Array, weights: Array | None, n_folds: int
    ) -> tuple[float, float, list[float]]:
        known = np.flatnonzero(codes >= 0)
        # The shuffle is fixed, so that seeded parts give a repeatable whole.
        folds = deal_folds(codes, np.random.default_rng(0).permutation(known), n_folds)
        said = np.zeros((len(codes), len(self.classes_)))
        for fold in range(n_folds):
            try:
                fitted, _, totals = fit_on(np.flatnonzero(folds != fold))
                held_out = np.flatnonzero(folds == fold)
                said[held_out] = _remix(self._probabilities(fitted, select_rows(X, held_out)), totals, totals > 0)
            except ValueError as error:
                error.add_note(f"This was on one of the cv={n_folds} inner folds that calibrate. cv=None skips them.")
                raise
        return _core.fit_calibration(said[known], codes[known], None if weights is None else weights[known], _FLOOR)

    def _new_samplers(self) -> list[Any]:
        given = self.sampler if isinstance(self.sampler, list | tuple) else [self.sampler]
        if not given or not all(hasattr(each, "fit_resample") and not isinstance(each, type) for each in given):
            raise TypeError(f"sampler must be an instance with fit_resample, or a list of them; got {self.sampler!r}")
        return [self._copy(each) for each in given]

    def _scale_strategy(self, strategy: Any, whole: Array, part: Array) -> Any:
        """The sizes or the ratio that change classes of the sizes `part` as `strategy` does those of `whole`."""
        if not isinstance(strategy, Mapping):
            shift = (part.min() / part.max()) / (whole.min() / whole.max()) if whole.min() else 1
            return min(1.0, float(strategy * shift) * (1 + 1e-12))
        codes = {label: find_class(label, self.classes_) for label in strategy}
        return {label: -(-strategy[label] * int(part[at]) // int(whole[at])) for label, at in codes.items()}

    def _class_totals(self, y: Data, weights: Array | None) -> Array:
        labels: Labels = read_labels(y, self.unlabeled_)
        totals = np.zeros(len(self.classes_))
        totals[self.classes_.searchsorted(labels.classes)] = np.bincount(labels.codes + 1, weights)[1:]
        return totals

    @available_if(_has_probabilities)
    def predict_proba(self, X: Data) -> Array:
        """Probabilities for the mix of classes that `fit` was given, of shape (n_samples, n_classes)."""
        X = self._read_fitted(X)
        said, totals = self._probabilities(self.estimator_, X), self._resampled_totals
        if self.calibration_ is None:
            return _remix(said, totals, self._real_totals)
        return _core.calibrate(_remix(said, totals, totals > 0), self.calibration_)

    @available_if(_only_decides)
    def decision_function(self, X: Data) -> Array:
        """The estimator's own scores, where it has no probabilities."""
        X = self._read_fitted(X)
        return self.estimator_.decision_function(X)

    def predict(self, X: Data) -> Array:
        """The most probable class of each row, or the estimator's own choice if it has no probabilities."""
        if _has_probabilities(self):
            best = self.predict_proba(X).argmax(axis=1)
            return self.classes_[best]
        X = self._read_fitted(X)
        return self.classes_[self.classes_.searchsorted(self.estimator_.predict(X))]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = False
        return tags


def _resample(sampler: Any, X: Data, y: Data, weights: Array | None) -> tuple[Data, Data, Array | None]:
    X, y = sampler.fit_resample(X, y)
    if weights is None:
        return X, y, None
    if hasattr(sampler, "parents_"):
        return X, y, np.concatenate([weights, weights[sampler.parents_[:, 0]]])
    if hasattr(sampler, "sample_indices_"):
        return X, y, weights[sampler.sample_indices_]
    if weights.min() == weights.max():
        return X, y, np.full(len(y), weights[0])
    raise TypeError(
        "sampler must trace its rows in sample_indices_ or parents_, to be given unequal sample_weight or "
        f"class_weight; got {sampler!r}"
    )


def _remix(said: Array, old_shares: Array, new_shares: Array) -> Array:
    """Bayes' rule for a change in the shares of the classes."""
    old_shares = old_shares / old_shares.sum()
    factors = np.divide(new_shares / new_shares.sum(), old_shares, out=np.zeros(len(old_shares)), where=old_shares > 0)
    scaled = said * (factors / factors.max())
    return scaled / scaled.sum(axis=1, keepdims=True)

"""What the classifiers that wrap one estimator share."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from hardcase._data import Array, Data, Labels, read_classes, read_labels, read_weights
from hardcase._data.labels import marker_parameters
from hardcase._schemes import Learner, SharedRows, hold_rows, inherit_input_tags, read_rows


class Wrapper(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """Fits `estimator` on the labels as they are, so that `estimator_` can be inspected in the user's terms."""

    estimator: Any
    estimator_: Any
    unlabeled: Any

    def _fit_labels(self, y: Data, n_rows: int) -> tuple[Labels, Data]:
        """The labels, and `y` as it is handed on. Records `classes_` and `unlabeled_`."""
        labels = read_labels(y, self.unlabeled, n_rows)
        if not labels.classes.size:
            raise ValueError(f"y must have at least one labelled row; got no labels in its {n_rows} rows")
        self.classes_: Array = labels.classes
        self.unlabeled_: Any = labels.marker
        if labels.known.all():
            return labels, labels.classes[labels.codes]
        if labels.marker is None and not marker_parameters(self.estimator):
            read_classes(y)
        return labels, hold_rows(y)

    def _copy(self, inner: Any) -> Any:
        """A copy of an estimator or sampler, set to repeat this fit's decision on unlabelled rows."""
        copy = clone(inner)
        if names := marker_parameters(copy):
            copy.set_params(**dict.fromkeys(names, self.unlabeled_))
        return copy

    def _fit_estimator(self, learner: Learner, X: Data, y: Data, weights: Array | None) -> Any:
        fitted, shared = self._copy(self.estimator), SharedRows(hold_rows(X))
        learner.fit_copy(fitted, shared.for_fit(fitted), y, learner.arguments(len(y), weights, None, None))
        shared.name_columns(fitted)
        if strays := [label for label in np.asarray(fitted.classes_).tolist() if label not in self.classes_.tolist()]:
            raise ValueError(f"estimator must know only the classes of y, {self.classes_.tolist()}; got {strays} too")
        return fitted

    def _probabilities(self, fitted: Any, X: Data) -> Array:
        """What a fitted estimator says, with zeros for the classes that it never saw."""
        estimator, X = SharedRows(X).pose(fitted)
        said = np.asarray(estimator.predict_proba(X), np.float64)
        table = np.zeros((len(said), len(self.classes_)))
        table[:, self.classes_.searchsorted(fitted.classes_)] = said
        return table

    def _read_fitted(self, X: Data) -> Data:
        check_is_fitted(self, "estimator_")
        return read_rows(self, X, reset=False)

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Accuracy on the labelled rows. For a rare class, `hardcase.metrics.cost_weighted_accuracy` says more."""
        predicted = self.predict(X)
        labels, weights = read_labels(y, self.unlabeled_, len(predicted)), read_weights(sample_weight, len(predicted))
        known = labels.known if weights is None else labels.known & (weights > 0)
        if not known.any():
            raise ValueError("y must have a labelled row of some weight to score on; got no labels")
        is_right = predicted[known] == labels.classes[labels.codes[known]]
        return float(np.average(is_right, weights=None if weights is None else weights[known]))

    def __sklearn_tags__(self) -> Tags:
        return inherit_input_tags(super().__sklearn_tags__(), [self.estimator])

"""What the classifiers that wrap one estimator share."""

from typing import Any

import numpy as np
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from hardcase._data import Array, Data, Labels, read_classes
from hardcase._data.labels import marker_parameters
from hardcase._schemes import Learner, SharedRows, hold_rows, inherit_input_tags, read_rows
from hardcase._schemes.partly_labeled import PartlyLabeledClassifier


class Wrapper(MetaEstimatorMixin, PartlyLabeledClassifier):
    """Fits `estimator` on the labels as they are, so that `estimator_` can be inspected in the user's terms."""

    estimator: Any
    estimator_: Any

    def _read_targets(self, y: Data, n_rows: int) -> tuple[Labels, Data]:
        """The labels, and `y` as it is handed on. Records `classes_` and `unlabeled_`."""
        labels = self._fit_labels(y, n_rows)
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

    def __sklearn_tags__(self) -> Tags:
        return inherit_input_tags(super().__sklearn_tags__(), [self.estimator])

"""The base of every classifier whose `y` may leave rows unlabelled."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from hardcase._data import Array, Data, Labels, read_labels, read_weights


class PartlyLabeledClassifier(ClassifierMixin, BaseEstimator):
    """Subclasses take `unlabeled`."""

    unlabeled: Any

    def _fit_labels(self, y: Data, n_rows: int) -> Labels:
        """Decide which rows are unlabelled, and record `classes_` and `unlabeled_`."""
        labels = read_labels(y, self.unlabeled, n_rows)
        _require_labels(labels)
        # A fit that fails from here on must not leave the old estimators beside the new classes.
        for stale in ("estimator_", "estimators_"):
            self.__dict__.pop(stale, None)
        self.classes_: Array = labels.classes
        self.unlabeled_: Any = labels.marker
        return labels

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Accuracy on the labelled rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows to predict.
        y : array-like of shape (n_samples,)
            Their labels. Rows that are unlabelled, by the rule that `fit` settled on, are skipped.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts.

        Returns
        -------
        float
            The weighted share of labelled rows that are predicted right.
        """
        check_is_fitted(self)
        predicted = self.predict(X)
        labels = read_labels(y, self.unlabeled_, len(predicted))
        _require_labels(labels)
        weights, known = read_weights(sample_weight, len(predicted)), labels.known
        if weights is not None and not weights[known].any():
            raise ValueError("sample_weight must be above zero in some labelled row; got all weights zero")
        is_right = predicted[known] == labels.classes[labels.codes[known]]
        return float(np.average(is_right, weights=None if weights is None else weights[known]))


def _require_labels(labels: Labels) -> None:
    if not labels.classes.size:
        raise ValueError(f"y must have at least one labelled row; got no labels in its {len(labels.codes)} rows")

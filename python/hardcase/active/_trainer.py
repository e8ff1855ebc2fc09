"""Fitting any classifier on the answers so far."""

import copy
import warnings
from typing import Any

import numpy as np
from sklearn import semi_supervised
from sklearn.base import clone, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from hardcase._data import Array, Data, take_rows
from hardcase._data.labels import marker_parameters
from hardcase._schemes import Learner, SharedRows, count_rows, select_columns
from hardcase._schemes.seeding import seed_unseeded
from hardcase.active._model import Model
from hardcase.active._wide import fit_in_span
from hardcase.semi_supervised._base import SemiSupervisedClassifier
from hardcase.semi_supervised._graph_base import GraphClassifier

#: With fewer answers than this for a class, neither a fit's failure nor its success says much.
_FEW_ANSWERS = 10
_MARKED_BY_MINUS_ONE = (
    semi_supervised.LabelPropagation,
    semi_supervised.LabelSpreading,
    semi_supervised.SelfTrainingClassifier,
)


class Trainer:
    """Makes models from the user's estimator, which it never changes."""

    def __init__(self, estimator: Any, seed: int) -> None:
        self.is_pairwise = Learner(estimator).is_pairwise
        if not hasattr(estimator, "predict") or is_regressor(estimator):
            raise TypeError(f"estimator must be a classifier; got {estimator!r}")
        self.start = Model(estimator) if _is_fitted(estimator) else None
        self._graph: tuple[Data, Any] | None = None
        self._is_frozen = isinstance(estimator, FrozenEstimator)

        parts, markers = [estimator, *estimator.get_params().values()], marker_parameters(estimator)
        self._marks_by_minus_one = any(isinstance(part, _MARKED_BY_MINUS_ONE) for part in parts)
        self._is_semi_supervised = (
            self._marks_by_minus_one
            or any(isinstance(part, SemiSupervisedClassifier) for part in parts)
            or "auto" in markers.values()
        )
        # An unseeded fit would make a resumed run differ from an unbroken one.
        self.template = clone(seed_unseeded(estimator, seed))
        self.template.set_params(**dict.fromkeys(markers, np.nan))
        self._learner = Learner(self.template, reseed=False)

    def model(self, X: Data, rows: Array, labels: Array) -> Model | None:
        """What these answers give: a new fit, the model that the user came with, or nothing yet."""
        classes, counts = np.unique_counts(labels)
        n_classes = len(classes)
        if self.start is not None:
            known = self.start.classes.tolist()
            is_enough = len(rows) >= _FEW_ANSWERS * len(known) or not set(classes.tolist()) <= set(known)
            if self._is_frozen or n_classes < 2 or not is_enough:
                self.start.estimator.predict(take_rows(X, np.arange(1)))  # It checks the columns.
                return self.start
        if n_classes < 2:
            return None
        if counts.min() >= _FEW_ANSWERS:
            return self.fit(X, rows, labels)
        try:
            return self._fit_and_try(X, rows, labels)
        except ValueError as error:
            self.rehearse(X, classes)  # If this fails as well, the fault lies elsewhere, and the user gets the error.
            message = f"estimator needs more answers, so rows are chosen without it for now. It said: {error}"
            warnings.warn(message, UserWarning, stacklevel=2)
            return self.start

    def rehearse(self, X: Data, classes: Array) -> None:
        """Fit on the first rows with made-up labels in plenty, to raise whatever more answers would not cure."""
        plenty = np.arange(max(200, 2 * _FEW_ANSWERS * len(classes)))
        with warnings.catch_warnings(action="ignore"):
            self._fit_and_try(X, plenty % count_rows(X), classes[plenty % len(classes)])

    def _fit_and_try(self, X: Data, rows: Array, labels: Array) -> Model:
        model = self.fit(X, rows, labels)
        if not model.is_logistic:
            model.predict(X, rows[:1])  # Nearest neighbours complain only here.
        return model

    def fit(self, X: Data, rows: Array, labels: Array) -> Model:
        """Fit on the `labels` of `rows`, which may repeat. A semi-supervised estimator gets the other rows too."""
        columns = rows if self.is_pairwise and not self._is_semi_supervised else None
        with warnings.catch_warnings(), self._learner.blas_limit(len(rows)):
            # That is how every run starts, and is no sign of a regression target.
            warnings.filterwarnings("ignore", "The number of unique classes is greater than 50%")
            if self._is_semi_supervised:
                estimator = self._fit_whole(X, self._mark_unlabeled(count_rows(X), rows, labels))
            else:
                estimator = self._fit_answers(select_columns(take_rows(X, rows), columns), labels)
        model = Model(estimator, self, X, rows, labels)
        model.columns, model.is_transductive = columns, self._is_semi_supervised
        return model

    def _fit_answers(self, X: Data, labels: Array) -> Any:
        if (estimator := fit_in_span(self._learner, X, labels)) is None:
            estimator, shared = self._learner.new(), SharedRows(X)
            self._learner.fit_copy(estimator, shared.for_fit(estimator), labels, {})
            shared.name_columns(estimator)
        return estimator

    def _fit_whole(self, X: Data, y: Array) -> Any:
        """The graph of a pool is built once."""
        if self._graph is not None and self._graph[0] is X:
            fitted = self._graph[1]
            if not isinstance(fitted, Pipeline):
                return fitted._relabel(y)
            *transformers, (name, head) = fitted.steps
            return copy.copy(fitted).set_params(steps=[*transformers, (name, head._relabel(y))])
        fitted = self._learner.new().fit(X, y)
        if isinstance(fitted[-1] if isinstance(fitted, Pipeline) else fitted, GraphClassifier):
            self._graph = X, fitted
        return fitted

    def _mark_unlabeled(self, n_rows: int, rows: Array, labels: Array) -> Array:
        if not self._marks_by_minus_one:
            y = np.full(n_rows, None)
        elif -1 in labels.tolist():
            raise TypeError("estimator takes -1 as unlabelled, but it is a class here: use hardcase.semi_supervised")
        else:
            y = np.full(n_rows, -1, np.result_type(labels, np.int8) if labels.dtype.kind in "biuf" else object)
        y[rows] = labels.tolist() if labels.dtype.kind in "US" else list(labels)
        return y


def _is_fitted(estimator: Any) -> bool:
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        return False
    return hasattr(estimator, "classes_")

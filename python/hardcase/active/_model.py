"""Fitting any classifier on the answers so far, and asking it about rows."""

import copy
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import semi_supervised
from sklearn.base import clone, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from hardcase._data import Array, Data, as_matrix, take_rows
from hardcase._schemes import Learner, count_rows, select_columns
from hardcase._schemes.parallel import limit_blas
from hardcase.active._wide import fit_copy, is_ridge_logistic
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
        learner = Learner(estimator)
        if not hasattr(estimator, "predict") or is_regressor(estimator):
            raise TypeError(f"estimator must be a classifier; got {estimator!r}")
        self.is_pairwise, self._blas_limit = learner.is_pairwise, learner.blas_limit
        self.start = Model(estimator) if _is_fitted(estimator) else None
        self._graph: tuple[Data, Any] | None = None
        self._is_frozen = isinstance(estimator, FrozenEstimator)

        parameters = estimator.get_params()
        parts = [estimator, *parameters.values()]
        markers = [key for key in parameters if key.rpartition("__")[2] == "unlabeled"]
        self._marks_by_minus_one = any(isinstance(part, _MARKED_BY_MINUS_ONE) for part in parts)
        self._is_semi_supervised = (
            self._marks_by_minus_one
            or any(isinstance(part, SemiSupervisedClassifier) for part in parts)
            or any(parameters[key] == "auto" for key in markers)
        )
        # An unseeded fit would make a resumed run differ from an unbroken one.
        unseeded = [key for key, value in parameters.items() if key.endswith("random_state") and value is None]
        changes = dict.fromkeys(unseeded, seed % 2**31) | dict.fromkeys(markers, np.nan)
        self.template = estimator if self._is_frozen else clone(estimator).set_params(**changes)

    def model(self, X: Data, rows: Array, labels: Array) -> "Model | None":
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

    def _fit_and_try(self, X: Data, rows: Array, labels: Array) -> "Model":
        model = self.fit(X, rows, labels)
        if not model.is_logistic:
            model.predict(X, rows[:1])  # Nearest neighbours complain only here.
        return model

    def fit(self, X: Data, rows: Array, labels: Array) -> "Model":
        """Fit on the `labels` of `rows`, which may repeat. A semi-supervised estimator gets the other rows too."""
        columns = rows if self.is_pairwise and not self._is_semi_supervised else None
        with warnings.catch_warnings(), self._blas_limit(len(rows)):
            # That is how every run starts, and is no sign of a regression target.
            warnings.filterwarnings("ignore", "The number of unique classes is greater than 50%")
            if self._is_semi_supervised:
                estimator = self._fit_whole(X, self._mark_unlabeled(count_rows(X), rows, labels))
            else:
                estimator = fit_copy(self.template, select_columns(take_rows(X, rows), columns), labels)
        model = Model(estimator, self, X, rows, labels)
        model.columns, model.is_transductive = columns, self._is_semi_supervised
        return model

    def _fit_whole(self, X: Data, y: Array) -> Any:
        """The graph of a pool is built once."""
        if self._graph is not None and self._graph[0] is X:
            fitted = self._graph[1]
            if not isinstance(fitted, Pipeline):
                return fitted._relabel(y)
            *transformers, (name, head) = fitted.steps
            return copy.copy(fitted).set_params(steps=[*transformers, (name, head._relabel(y))])
        fitted = clone(self.template).fit(X, y)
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


class Model:
    """A fitted classifier, and the answers that it learnt from. One that came fitted has none, and no trainer."""

    def __init__(
        self, estimator: Any, trainer: Trainer | None = None, X: Data = None, rows: Any = None, labels: Any = None
    ) -> None:
        self.estimator, self.trainer, self.X = estimator, trainer, X
        self.rows: Array = rows
        self.labels: Array = labels
        #: The columns of a precomputed kernel that it reads.
        self.columns: Array | None = None
        #: Whether it was fitted on every row of `X`.
        self.is_transductive = False
        #: What strategies have worked out from it.
        self.cache: dict[Any, Any] = {}

    @cached_property
    def steps(self) -> list[Any]:
        return unwrap(self.estimator)

    @property
    def head(self) -> Any:
        """The classifier at the end of any pipeline."""
        return self.steps[-1]

    @property
    def classes(self) -> Array:
        return np.asarray(self.estimator.classes_)

    @property
    def is_logistic(self) -> bool:
        return type(self.head) is LogisticRegression and not sparse.issparse(self.head.coef_)

    @property
    def is_ridge_logistic(self) -> bool:
        return self.is_logistic and is_ridge_logistic(self.head)

    @property
    def penalty(self) -> float:
        """λ in that model's λ‖W‖² / 2, where W has a row for each class. Two classes each have half of one vector."""
        return (2 if len(self.classes) == 2 else 1) / self.head.C

    @cached_property
    def has_probabilities(self) -> bool:
        return hasattr(self.head, "predict_proba")

    def refit(self, rows: Array, labels: Array) -> "Model":
        assert self.trainer is not None
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # This model's own fit gave them.
            return self.trainer.fit(self.X, rows, labels)

    def inputs(self, X: Data, rows: Array) -> Data:
        """Rows as the head sees them."""
        X = select_columns(take_rows(X, rows), self.columns)
        for step in self.steps[:-1]:
            X = step.transform(X)
        return X

    def predict(self, X: Data, rows: Array) -> Array:
        if self.is_transductive and X is self.X and hasattr(self.head, "label_distributions_"):
            return self.head.transduction_[rows]
        return np.asarray(self.head.predict(self.inputs(X, rows)))

    def probabilities(self, X: Data, rows: Array) -> Array:
        """A row for each class, since sums and maxima over a short last axis are slow."""
        if self.is_transductive and X is self.X and hasattr(self.head, "label_distributions_"):
            return np.ascontiguousarray(self.head.label_distributions_[rows].T)
        if self.is_logistic:
            return softmax(self.logits(self.inputs(X, rows)))
        return np.ascontiguousarray(np.transpose(self.head.predict_proba(self.inputs(X, rows))))

    def votes(self, X: Data, rows: Array) -> Array:
        return self.classes[:, None] == self.predict(X, rows)

    def logits(self, inputs: Data) -> Array:
        """Those of a logistic model, with a row for each class even if there are two."""
        X = as_matrix(inputs)
        logits = np.ascontiguousarray((X @ self._weights).T) if sparse.issparse(X) else self.head.coef_ @ X.T
        logits += np.reshape(self.head.intercept_, (-1, 1))
        if not np.isfinite(logits[0]).all():
            self.head.predict(inputs)  # It names the cause.
        return logits if len(logits) > 1 else logits * [[-0.5], [0.5]]

    @cached_property
    def _weights(self) -> Array:
        return np.ascontiguousarray(self.head.coef_.T)

    def boundary_distances(self, X: Data, rows: Array) -> Array:
        """The decision value between the winning class and its nearest rival."""
        head, n_classes = self.head, len(self.classes)
        is_pairwise = n_classes > 2 and hasattr(head, "decision_function_shape")
        if is_pairwise:
            # Its scores for classes are counts of votes, which hide how close the closest contest was.
            head = copy.copy(head)
            head.decision_function_shape = "ovo"
        values = np.ascontiguousarray(np.transpose(head.decision_function(self.inputs(X, rows))))
        if values.ndim == 1:
            return np.abs(values)
        if not is_pairwise:
            return top_gap(values)
        worst, start = np.full((n_classes, len(rows)), np.inf), 0
        for first in range(n_classes - 1):
            contests, rivals = values[start : start + n_classes - 1 - first], worst[first + 1 :]
            np.minimum(worst[first], contests.min(axis=0), out=worst[first])
            np.minimum(rivals, -contests, out=rivals)
            start += len(contests)
        return np.abs(worst.max(axis=0))


def one_blas_thread(wanted: bool = True) -> AbstractContextManager[None]:
    """For runs of small products. NumPy's and SciPy's idle threads spin, and between them cost up to sixfold."""
    return limit_blas(1) if wanted else nullcontext()


def unwrap(estimator: Any) -> list[Any]:
    """The transformers that a row passes through, and then the classifier."""
    if isinstance(estimator, FrozenEstimator):
        return unwrap(estimator.estimator)
    if hasattr(estimator, "best_estimator_"):
        return unwrap(estimator.best_estimator_)
    if not isinstance(estimator, Pipeline):
        return [estimator]
    *transformers, last = (step for _, step in estimator.steps)
    return [*(step for step in transformers if hasattr(step, "transform")), *unwrap(last)]


def softmax(logits: Array) -> Array:
    """In place, over the last axis but one."""
    logits -= logits.max(axis=-2, keepdims=True)
    np.exp(logits, out=logits)
    logits /= logits.sum(axis=-2, keepdims=True)
    return logits


def top_gap(table: Array) -> Array:
    """The largest value of each column, less the second largest."""
    first, second = np.maximum(table[0], table[1]), np.minimum(table[0], table[1])
    for row in table[2:]:
        np.maximum(second, np.minimum(first, row), out=second)
        np.maximum(first, row, out=first)
    return first - second


def in_blocks(score: Callable[[Array], Array], rows: Array, size: int) -> Array:
    return np.concatenate([score(rows[start : start + size]) for start in range(0, len(rows), size)])


def _is_fitted(estimator: Any) -> bool:
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        return False
    return hasattr(estimator, "classes_")

"""Asking a fitted classifier about rows."""

import copy
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline

from hardcase._data import Array, Data, as_matrix, take_rows
from hardcase._data.penalty import strength_of
from hardcase._schemes import select_columns
from hardcase._schemes.distributions import softmax, top_gap
from hardcase._schemes.parallel import limit_blas
from hardcase.active._wide import is_ridge_logistic

if TYPE_CHECKING:
    from hardcase.active._trainer import Trainer


class Model:
    """A fitted classifier, and the answers that it learnt from. One that came fitted has none, and no trainer."""

    def __init__(
        self, estimator: Any, trainer: "Trainer | None" = None, X: Data = None, rows: Any = None, labels: Any = None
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
        return (2 if len(self.classes) == 2 else 1) * strength_of(self.head)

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

    def _has_labeled(self, X: Data) -> bool:
        """Whether the fit itself gave every row of `X` its probabilities."""
        return self.is_transductive and X is self.X and hasattr(self.head, "label_distributions_")

    def predict(self, X: Data, rows: Array) -> Array:
        if self._has_labeled(X):
            return self.head.transduction_[rows]
        return np.asarray(self.head.predict(self.inputs(X, rows)))

    def probabilities(self, X: Data, rows: Array) -> Array:
        """With a row for each class."""
        if self._has_labeled(X):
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


def in_blocks(score: Callable[[Array], Array], rows: Array, size: int) -> Array:
    return np.concatenate([score(rows[start : start + size]) for start in range(0, len(rows), size)])

"""What the SVMs share: reading their inputs, predicting, and showing the core's model as fitted attributes."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from hardcase._data import (
    Array,
    ClassWeight,
    Data,
    Labels,
    Matrix,
    class_costs,
    read_features,
    read_weights,
    runtime,
    to_sparse,
)
from hardcase._data.portable import Portable


def read_only(matrix: Matrix) -> Matrix:
    """Fitted attributes are copies, so an edit to one has to fail instead of being lost."""
    (matrix.data if sparse.issparse(matrix) else matrix).flags.writeable = False
    return matrix


class BaseSVM(Portable, ClassifierMixin, BaseEstimator):
    """An estimator whose fitted state is one SVM of the core."""

    class_weight: ClassWeight
    classes_: Array
    n_jobs: int | None
    _model: Any

    def decision_function(self, X: Data) -> Array:
        """The score of each class, or with two classes one score that is positive for `classes_[1]`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes) or (n_samples,)
        """
        scores = self._ask("decision_function", X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Data) -> Array:
        """The class of each row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        codes = self._ask("predict", X)
        return self.classes_.take(codes)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @property
    def _fitted(self) -> Any:
        # check_is_fitted takes longer than a small prediction.
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self._model

    def _forget_fit(self) -> None:
        """A refit that fails must not leave the old model behind new columns or classes."""
        if self.__sklearn_is_fitted__():
            del self._model

    def _ask(self, method: str, X: Data) -> Array:
        return getattr(self._fitted, method)(read_features(self, X, reset=False), runtime(self.n_jobs))

    def _read_weights(self, sample_weight: Data, labels: Labels) -> tuple[Array | None, Array]:
        """The weight of each row, and the cost of each class."""
        if len(labels.classes) < 2:
            raise ValueError(f"y must have at least two classes; got 1 class, {labels.classes.tolist()[0]!r}")
        weights = read_weights(sample_weight, len(labels.codes))
        return weights, class_costs(self.class_weight, labels, weights)


class BaseKernelSVM(BaseSVM):
    """An SVM on the dual solver. Its large fitted attributes are copied out of the core when they are read."""

    kernel: Any
    n_features_in_: int

    @property
    def support_(self) -> Array:
        return self._fitted.support().astype(np.int32)

    @property
    def support_vectors_(self) -> Matrix:
        vectors = self._fitted.vectors()
        if isinstance(vectors, tuple):
            return to_sparse(vectors, (len(self.support_), self.n_features_in_))
        return np.empty((0, 0)) if vectors is None else vectors

    @property
    def intercept_(self) -> Array:
        return read_only(self._fitted.intercepts())

    @property
    def coef_(self) -> Matrix:
        if self._fitted.kernel()["kernel"] != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        weights = self._coefficients().T.tocsr() @ self.support_vectors_
        return read_only(weights.sorted_indices() if sparse.issparse(weights) else weights)

    @property
    def gamma_(self) -> float | None:
        return self._fitted.kernel().get("gamma")

    @property
    def n_iter_(self) -> Array:
        return np.array([steps for steps, _, _ in self._fitted.endings()])

    @property
    def fit_status_(self) -> int:
        return int(any(stop != "converged" for _, _, stop in self._fitted.endings()))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = isinstance(self.kernel, str) and self.kernel == "precomputed"
        tags.input_tags.sparse = not tags.input_tags.pairwise
        return tags

    def _coefficients(self) -> Matrix:
        """A sparse matrix with a row for each support vector and a column for each machine."""
        return to_sparse(self._fitted.dual_coef(), (len(self.support_), len(self.intercept_)))

    def _like_vectors(self, matrix: Matrix) -> Matrix:
        """A sparse matrix as it is if the support vectors are sparse, and otherwise as an array."""
        return read_only(matrix.tocsr() if sparse.issparse(self.support_vectors_) else matrix.toarray())

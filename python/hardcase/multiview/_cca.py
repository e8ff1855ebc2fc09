"""Canonical correlation analysis (Hotelling, 1936; Hardoon, Szedmak and Shawe-Taylor, 2004).

Let C_vw be the covariance of the features of views v and w, and W_v = (C_vv + r_v I)^(-1/2). For two views, the
singular values of W_1 C_12 W_2 are the correlations, and W_v times its singular vectors are the directions. For more,
the eigenvectors of the matrix of all such blocks raise the sum of the pairwise correlations (Kettenring, 1971).
"""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy import linalg
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from hardcase import _core
from hardcase._data import Array, Data, Matrix, RandomState, check_integer, check_number
from hardcase._schemes.kernels import row_blocks
from hardcase.multiview._features import Features, densify, fit_features
from hardcase.multiview._views import HasViews, as_matrices


class Projection(NamedTuple):
    """One view's map to its canonical variates."""

    features: Features
    weights: Array
    offset: Array

    def transform(self, X: Matrix) -> Array:
        return self.features.transform(X, self.weights) - self.offset


def fit_projections(owner: Any, matrices: list[Matrix]) -> tuple[list[Projection], Array]:
    """Each view's projection, to unit variance, and the correlations, by the parameters of an estimator."""
    n_components, n_rows = check_integer("n_components", owner.n_components), matrices[0].shape[0]
    is_auto = isinstance(owner.regularization, str) and owner.regularization == "auto"
    ridge = None if is_auto else check_number("regularization", owner.regularization, ends="[)")
    features = fit_features(owner, matrices)
    ends = np.cumsum([each.rank for each in features])
    spans = [slice(end - each.rank, end) for each, end in zip(features, ends, strict=True)]
    means, covariance, first_rows = _moments(features, matrices)
    whiteners = [_whitener(covariance[span, span], ridge, n_rows) for span in spans]
    if not (n_components := min(n_components, *(whitener.shape[1] for whitener in whiteners))):
        flat = next(view for view, whitener in enumerate(whiteners) if not whitener.size)
        raise ValueError(f"views[{flat}] must vary between rows to correlate; it is constant in {n_rows} sample(s)")
    correlations, vectors = _correlate(covariance, spans, whiteners, n_components)
    directions = [whitener @ vector for whitener, vector in zip(whiteners, vectors, strict=True)]
    # A direction's sign is arbitrary, so fix it by the rows themselves.
    variates = (first_rows - means)[:, spans[0]] @ directions[0]
    signs = np.where(variates[np.abs(variates).argmax(axis=0), np.arange(n_components)] < 0, -1, 1)
    projections = []
    for each, span, direction in zip(features, spans, directions, strict=True):
        variances = np.sum(direction * (covariance[span, span] @ direction), axis=0)
        weights = direction * signs / np.sqrt(np.where(variances > 1e-24, variances, np.inf))
        projections.append(Projection(each, weights, means[span] @ weights))
    return projections, correlations.clip(0, 1)


def _moments(features: list[Features], matrices: list[Matrix]) -> tuple[Array, Array, Array]:
    """The mean and covariance of all the features side by side, and their first block of rows."""
    n_rows, width = matrices[0].shape[0], sum(each.rank for each in features)
    _core.require_memory("the covariance of the views", 40.0 * width**2)
    sums, products, first_rows = np.zeros(width), np.zeros((width, width)), np.empty(0)
    for rows in row_blocks(n_rows, width):
        block = np.hstack([densify(each.transform(X[rows])) for each, X in zip(features, matrices, strict=True)])
        first_rows = first_rows if first_rows.size else block.copy()
        block -= first_rows.mean(axis=0)
        sums += block.sum(axis=0)
        products += block.T @ block
    shift = sums / n_rows
    return first_rows.mean(axis=0) + shift, products / n_rows - np.outer(shift, shift), first_rows


def _whitener(covariance: Array, ridge: float | None, n_rows: int) -> Array:
    """It has a column only for each direction in which the view varies."""
    values, vectors = np.linalg.eigh(covariance)
    kept = values > max(1e-13 * values[-1], 1e-24)
    ridge = 1e-3 + (20 * len(values) / n_rows) ** 2 if ridge is None else ridge
    return vectors[:, kept] / np.sqrt(values[kept] + ridge * values.mean())


def _correlate(covariance: Array, spans: list[slice], whiteners: list[Array], count: int) -> tuple[Array, list[Array]]:
    if len(spans) == 2:
        left, values, right = np.linalg.svd(whiteners[0].T @ covariance[*spans] @ whiteners[1], full_matrices=False)
        return values[:count], [left[:, :count], right[:count].T]
    between = covariance - linalg.block_diag(*(covariance[span, span] for span in spans))
    whitener = linalg.block_diag(*whiteners)
    values, vectors = np.linalg.eigh(whitener.T @ between @ whitener)
    ends = np.cumsum([each.shape[1] for each in whiteners])[:-1]
    return values[::-1][:count] / (len(spans) - 1), np.split(vectors[:, ::-1][:, :count], ends)


class MultiViewCCA(HasViews, TransformerMixin, BaseEstimator):
    """Projects each view on the directions in which the views are most correlated. It needs no labels.

    Parameters
    ----------
    views : list, default=None
        Two or more groups of columns, each a slice, positions, a mask, names, a name prefix, or a function of `X`
        that returns one of those. None is the two halves of `X`.
    kernel : {"linear", "rbf"}, default="linear"
        The kernel of every view.
    n_components : int, default=10
        The most directions for each view. There are never more than the lowest rank of a view.
    regularization : "auto" or float, default="auto"
        This many times a view's mean variance is added to its covariance's diagonal. "auto" is
        0.001 + (20 * features / rows)^2, since views with many features for their rows correlate by chance.
    gamma : "median" or float, default="median"
        The RBF kernel is `exp(-gamma |x - y|^2)`. "median" is 1 over each view's median squared distance.
    max_rank : int, default=500
        The most features for each view. An RBF kernel on more rows is approximated from this many, and a linear view
        of more columns is reduced to this many leading directions.
    random_state : int, RandomState, Generator or None, default=None
        Seeds those approximations.

    Attributes
    ----------
    correlations_ : ndarray of shape (n_components_,)
        The regularised correlations in falling order. With over two views, each is a mean over the pairs.
    n_components_ : int
        The number of directions for each view.
    views_ : list of ndarray
        The positions of each view's columns.

    Examples
    --------
    >>> from hardcase.multiview import MultiViewCCA
    >>> X = [[0, 5, 1], [1, 3, 3], [2, 9, 5], [3, 4, 7]]
    >>> cca = MultiViewCCA([[0, 1], [2]], regularization=0).fit(X)
    >>> cca.correlations_.round(6).tolist(), cca.transform(X).shape
    ([1.0], (4, 2))
    """

    def __init__(
        self,
        views: Any = None,
        kernel: str = "linear",
        *,
        n_components: int = 10,
        regularization: float | str = "auto",
        gamma: float | str = "median",
        max_rank: int = 500,
        random_state: RandomState = None,
    ) -> None:
        self.views = views
        self.kernel = kernel
        self.n_components = n_components
        self.regularization = regularization
        self.gamma = gamma
        self.max_rank = max_rank
        self.random_state = random_state

    def fit(self, X: Data, y: Data = None) -> Self:
        """Find the directions.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_samples, n_features)
            The rows, with the columns of all the views.
        y : None
            Not used.

        Returns
        -------
        self
        """
        self._projections, self.correlations_ = fit_projections(self, as_matrices(self._split(X, reset=True)))
        self.n_components_ = len(self.correlations_)
        return self

    def transform(self, X: Data) -> Array:
        """The variates of the first view, then those of the next, each of mean 0 and variance 1 on the fitted rows.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_samples, n_features)
            The rows to project.

        Returns
        -------
        ndarray of shape (n_samples, n_views * n_components_)
        """
        check_is_fitted(self, "correlations_")
        pairs = zip(self._projections, as_matrices(self._split(X, reset=False)), strict=True)
        return np.hstack([projection.transform(matrix) for projection, matrix in pairs])

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names "view0_cca0", "view0_cca1" and so on, whatever `input_features` are."""
        check_is_fitted(self, "correlations_")
        return np.array([f"view{v}_cca{j}" for v in range(len(self.views_)) for j in range(self.n_components_)], object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

"""Correlation alignment (Sun, Feng and Saenko, 2016).

Each domain is standardised. With C the covariance plus `ridge` times the identity, source rows are then multiplied
by C_source^(-1/2) C_target^(1/2), where both roots are symmetric.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from hardcase import _core
from hardcase._data import Array, Data, Matrix, RandomState, check_integer, check_number
from hardcase._schemes import map_members, member_seeds, predict_codes
from hardcase._schemes.kernels import row_blocks
from hardcase.transfer._base import Task
from hardcase.transfer._features import WIDE, FeatureTransfer, Subspace, bounded

_RANK_IF_WIDE = 256
#: From this many features, and this ridge, the roots are taken in float32. They are then right to four digits.
_LEAST_FOR_FLOAT32, _SAFE_RIDGE = 512, 0.1


class _Domain(NamedTuple):
    centered: Array
    mean: Array
    #: 1 over the standard deviation, or 0 for a constant column.
    factor: Array
    #: A power of the correlation matrix with its ridge.
    root: Array


class CORALClassifier(FeatureTransfer):
    """A classifier fitted on source rows that are given the target's means, scales and correlations.

    It suits a change of instrument that distorts the features, where the class mix stays the same. No target labels
    are needed; any that are given train too. Several sources are pooled.

    Parameters
    ----------
    estimator : classifier
        It is fitted on dense, standardised features.
    ridge : float, default=1.0
        Added to the diagonal of both correlation matrices. With 0 they are matched exactly, and with a large value
        the domains are only standardised.
    n_components : "auto" or int, default="auto"
        If there are more columns than this, the rows are first projected on this many singular directions and on
        the classes' means, so that wide sparse data is never made dense. "auto" keeps up to 1024 columns, and projects
        more on 256. Projected rows are standardised by one factor, to a mean squared length of 1.
    unlabeled : "auto", None or a label, default="auto"
        What marks unlabelled rows beside missing values.
    random_state : int, RandomState, Generator or None, default=0
        Seeds the projection, and every `random_state` in `estimator` that is None.

    Attributes
    ----------
    estimator_ : classifier
        The fitted copy. It predicts positions in `classes_`.
    n_components_ : int
        The number of features that it sees.
    transduction_ : ndarray of shape (n_samples,)
        Every row's label, given or predicted.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> celsius, fahrenheit = [[0], [5], [25], [30]], [[32], [41], [77], [86]]
    >>> y = ["cold", "cold", "hot", "hot"] + [None] * 4
    >>> CORALClassifier(LogisticRegression()).fit(celsius + fahrenheit, y).predict([[40], [80]])
    array(['cold', 'hot'], dtype='<U4')
    """

    def __init__(
        self,
        estimator: Any,
        *,
        ridge: float = 1.0,
        n_components: int | str = "auto",
        unlabeled: Any = "auto",
        random_state: RandomState = 0,
    ) -> None:
        self.estimator = estimator
        self.ridge = ridge
        self.n_components = n_components
        self.unlabeled = unlabeled
        self.random_state = random_state

    def embed_source(self, X: Data) -> Array:
        """As :meth:`embed`, for rows of the source."""
        rows = self._read_queries(X)
        return bounded(lambda X: self._subspace.transform(X, self._source_mean) @ self._alignment, rows)

    def _fit(self, X: Matrix, task: Task) -> Array | None:
        learner, ridge = self._learner(self.estimator), check_number("ridge", self.ridge, ends="[)")
        if self.n_components == "auto":
            rank = WIDE if X.shape[1] <= WIDE else _RANK_IF_WIDE
        else:
            rank = check_integer("n_components", self.n_components)
        self._subspace = Subspace(X, rank, member_seeds(self.random_state, 1)[0], task.codes)
        self.n_components_, is_projected = self._subspace.rank, X.shape[1] > rank
        _core.require_memory(f"aligning n_components={rank}", 64.0 * self.n_components_**2)

        def describe(job: tuple[Array, float]) -> _Domain:
            return _describe(self._subspace.take(X, np.flatnonzero(job[0])), is_projected, ridge, job[1])

        # A single row has no spread, so it is taken to have the source's.
        has_spread = task.is_target.sum() > 1
        jobs = [(~task.is_target, -0.5), (task.is_target if has_spread else ~task.is_target, 0.5)]
        # An eigensolver uses a second thread poorly, so the domains get one each.
        source, target = map_members(describe, jobs, n_jobs=None, n_values=X.shape[0] * self.n_components_)
        self._source_mean, self._mean, self._factor = source.mean, target.mean, target.factor
        self._alignment = source.factor[:, None] * (source.root @ target.root)
        features, codes = source.centered, task.codes[~task.is_target]
        for rows in row_blocks(*features.shape):
            features[rows] = features[rows] @ self._alignment
        if (extra := task.is_target & task.is_labeled).any():
            features, codes = np.r_[features, self._features(X[extra])], np.r_[codes, task.codes[extra]]
        labeled = None if codes.min() >= 0 else np.flatnonzero(codes >= 0)
        self.estimator_ = learner.fit(features, codes, rows=labeled).estimator
        np.multiply(target.centered, target.factor, out=target.centered)
        return predict_codes(self.estimator_, target.centered) if has_spread else None

    def _embed(self, X: Matrix) -> Array:
        features = self._subspace.transform(X, self._mean)
        features *= self._factor
        return features


def _describe(rows: Array, is_projected: bool, ridge: float, exponent: float) -> _Domain:
    """`rows` is centred in place."""
    # Moving the first row to the origin makes a constant column exactly 0.
    first = rows[0].copy()
    rows -= first
    mean = rows.mean(axis=0)
    rows -= mean
    with np.errstate(over="ignore", invalid="ignore"):
        covariance = rows.T @ rows / len(rows)
    if not np.isfinite(covariance).all():
        raise ValueError("X must have values whose squares are finite; got some beyond 1e150. Scale it down.")
    # Singular directions share their units, and standardising each would raise the noise in the minor ones.
    spread = np.sqrt(np.full(len(mean), covariance.trace()) if is_projected else covariance.diagonal())
    factor = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
    return _Domain(rows, first + mean, factor, _power(covariance * factor * factor[:, None], ridge, exponent))


def _power(matrix: Array, ridge: float, exponent: float) -> Array:
    """A power of `matrix + ridge I`, which is 0 in the directions where that is singular."""
    if len(matrix) >= _LEAST_FOR_FLOAT32 and ridge >= _SAFE_RIDGE:
        values, vectors = linalg.eigh(matrix.astype(np.float32).T, overwrite_a=True, check_finite=False, driver="evd")
    else:
        values, vectors = np.linalg.eigh(matrix)
    values += ridge
    is_kept = values > 1e-12 * values[-1]
    half = vectors[:, is_kept] * values[is_kept] ** (exponent / 2)
    return half @ half.T

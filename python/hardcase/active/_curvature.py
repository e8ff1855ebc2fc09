"""The curvature of a logistic model's loss, which says how far one more label can move it.

A Hessian over every weight is too large for wide data. It is then kept only along the leading directions of the
labelled rows, and elsewhere the penalty alone resists a change.
"""

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd, safe_sparse_dot

from hardcase._data import Array, Matrix, as_matrix, squared_norms
from hardcase._schemes.distributions import softmax
from hardcase.active._pool import Pool

#: The most candidates to give one `Subspace`, which holds their products with every reference row.
MOST_CANDIDATES = 1000


class Subspace:
    """The labelled rows, the candidates and the reference rows in at most `size` coordinates, and then a 1."""

    def __init__(self, pool: Pool, rows: Array, reference: Array, size: int, *, center: bool) -> None:
        model = pool._model
        parts = [as_matrix(model.inputs(pool.X, each)) for each in (model.rows, rows, reference)]
        self.labeled_logits, self.logits, self.reference_logits = (model.logits(part).astype(float) for part in parts)
        parts = [part.astype(float) for part in parts]
        if center and not sparse.issparse(parts[0]):
            parts = [part - parts[0].mean(axis=0) for part in parts]
        basis = _leading_directions(parts[0], size, pool.rng) if parts[0].shape[1] > size else np.eye(parts[0].shape[1])
        inside = [part @ basis for part in parts]
        self.labeled, self.rows, self.reference = (np.column_stack([part, np.ones(len(part))]) for part in inside)
        #: What the coordinates leave out of each candidate's products with itself, and with the reference rows.
        self.own_rest: Array = np.zeros(len(rows))
        self.rest: Array | None = None
        if basis.shape[0] > basis.shape[1]:
            self.own_rest = np.maximum(squared_norms(parts[1]) - squared_norms(inside[1]), 0)
            self.rest = safe_sparse_dot(parts[1], parts[2].T, dense_output=True) - inside[1] @ inside[2].T


def _leading_directions(X: Matrix, size: int, rng: np.random.Generator) -> Array:
    """Orthonormal columns, found among the columns of `X` that are in use."""
    used = np.unique(X.indices) if sparse.issparse(X) and X.nnz else np.arange(X.shape[1])
    seed = int(rng.integers(2**31))
    directions = randomized_svd(X[:, used], min(size, X.shape[0], len(used)), n_iter=1, random_state=seed)[2]
    basis = np.zeros((X.shape[1], len(directions)))
    basis[used] = directions.T
    return basis


def softmax_covariance(space: Subspace, weights: Array, penalty: float, *, has_intercept: bool) -> Array:
    """The inverse of H = penalty * I + sum of weight * (diag(p) - pp') ⊗ xx', as (class, column, class, column)."""
    points, shares = space.labeled, softmax(space.labeled_logits.copy())
    n_classes, width = len(shares), points.shape[1]
    hessian = np.zeros((n_classes * width,) * 2)
    for start in range(0, len(points), 2048):
        block = slice(start, start + 2048)
        outer = ((shares[:, block] * np.sqrt(weights[block]))[:, None] * points[block].T).reshape(len(hessian), -1)
        hessian -= outer @ outer.T
    blocks = hessian.reshape(n_classes, width, n_classes, width)
    for label, share in enumerate(shares):
        blocks[label, :, label] += (points.T * (weights * share)) @ points
    # An intercept is free, and a penalty of great weight stands for one that is absent.
    hessian[np.diag_indices_from(hessian)] += np.tile(
        [*[penalty] * (width - 1), 1e-9 if has_intercept else 1e18], n_classes
    )
    # A shift common to all classes changes nothing, so it is pinned, on the scale that rounding errors have.
    blocks += np.diag(np.einsum("cici->i", blocks) + 1)[:, None] / n_classes**2
    return invert(hessian).reshape(blocks.shape)


def invert(matrix: Array) -> Array:
    """A positive definite matrix, whose columns may differ greatly in scale or be dependent to within rounding."""
    scales = np.outer(*[np.diag(matrix) ** -0.5] * 2)
    return np.linalg.inv(matrix * scales + 1e-13 * np.eye(len(matrix))) * scales


def pulls(logits: Array, covariance: Array, weights: Array) -> Array:
    """The vector a by which label c at x moves the logits at any z, as covariance(z, x) @ a.

    It minimises a'Σa / 2 - weights[c] log softmax(f + Σa)[c], where f and Σ are the logits and their covariance at
    x: the old loss as a quadratic, and the new row's exactly. The direction is Newton's, and its length is found by
    bisection. The arguments are (candidate, class) and (candidate, class, class). The result has a column for each c.
    """
    shares, identity = softmax(logits[:, :, None].copy()), np.eye(logits.shape[1])
    slopes = shares * identity - shares * shares.mT
    directions = np.linalg.solve(identity + slopes @ covariance, identity - shares)
    moves = covariance @ directions
    costs = np.einsum("xcl,xcl->xl", directions, moves)[:, None]
    exponents = np.full(costs.shape, -12.0)
    for step in 10 * 0.5 ** np.arange(12):
        lengths = 2**exponents
        gains = np.einsum("xcl,xcl->xl", identity - softmax(logits[:, :, None] + lengths * moves), moves)[:, None]
        exponents += np.where(weights * gains > lengths * costs, step, -step)
    return directions * 2**exponents

"""Any rows as points, and choosing points that lie apart."""

from collections.abc import Callable

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.preprocessing import scale

from hardcase._data import Array, Data, Matrix, as_matrix, squared_norms
from hardcase._schemes import count_columns
from hardcase._schemes.kernels import SquaredDistances


def as_numbers(X: Data) -> Matrix | None:
    """`as_matrix`, or None unless `X` is a table of numbers. Images and the like are flattened."""
    if isinstance(X, np.ndarray) and X.ndim > 2:
        X = X.reshape(len(X), -1)
    try:
        return None if count_columns(X) is None else as_matrix(X)
    except (ValueError, TypeError):
        return None


def split_columns(X: Data) -> list[Array]:
    """The columns of dense data, as floats where they are numbers and else as objects. Texts are one column."""
    held = nw.from_native(X, eager_only=True, allow_series=True, pass_through=True)
    if isinstance(held, nw.DataFrame):
        columns = [column.to_numpy() for column in held.iter_columns()]
    elif getattr(X, "ndim", None) == 2 or (count_columns(X) and len(set(map(len, X))) == 1):
        columns = [np.fromiter(column, object, len(X)) for column in zip(*X, strict=True)]
    else:
        columns = [np.fromiter(X, object, len(X))]
    numbers = [as_numbers(column[:, None]) for column in columns]
    return [column if each is None else each[:, 0] for column, each in zip(columns, numbers, strict=True)]


def embed(X: Data) -> Matrix:
    """Finite points. A table of numbers keeps its scales; elsewhere each column has about the same say."""
    if (numbers := as_numbers(X)) is not None:
        return _fill(numbers)
    parts = []
    for column in split_columns(X):
        if column.dtype.kind in "mM":
            column = np.where(np.isnat(column), np.nan, column.astype(np.int64))
        if column.dtype.kind == "f":
            values = _fill(column[:, None].astype(np.float64))
            parts.append(sparse.csr_matrix(scale(values - values[0])))
        else:
            words = HashingVectorizer(token_pattern=r"\w+", n_features=2**18, alternate_sign=False, norm=None)
            parts.append(TfidfTransformer(sublinear_tf=True).fit_transform(words.transform(map(str, column))))
    return sparse.hstack(parts, format="csr")


def _fill(X: Matrix) -> Matrix:
    """With the column's mean, or zero if sparse, in place of anything that is not finite."""
    is_finite = np.isfinite(X.data if sparse.issparse(X) else X)
    if is_finite.all():
        return X
    if sparse.issparse(X):
        return type(X)((np.where(is_finite, X.data, 0), X.indices, X.indptr), X.shape)
    return np.where(is_finite, X, X.sum(axis=0, where=is_finite) / np.maximum(is_finite.sum(axis=0), 1))


def compact(points: Matrix) -> Matrix:
    """The same distances in float64, without the empty columns or the far origin that would cost time or digits."""
    if not sparse.issparse(points):
        return points - points.mean(axis=0, dtype=np.float64)
    used, indices = np.unique(points.indices, return_inverse=True)
    parts = points.data.astype(np.float64), indices.astype(np.int32), points.indptr.astype(np.int32)
    return sparse.csr_array(parts, (points.shape[0], max(len(used), 1)))


def similarities_to(targets: Matrix, bandwidth: float) -> Callable[[Matrix], Array]:
    """exp(-(distance / bandwidth)²) between `compact` points."""
    # A distance is a difference of squared lengths, so float32 serves only while those are moderate.
    dtype = np.float32 if np.sqrt(squared_norms(targets)).max() < 50 * bandwidth else np.float64
    measure = SquaredDistances((targets / bandwidth).astype(dtype))

    def similarities(points: Matrix) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            table = measure((points / bandwidth).astype(dtype))
        # Underflow is slow. This also catches a far outlier, whose distance overflowed.
        np.fmin(table, 60, out=table)
        return np.exp(np.negative(table, out=table), out=table)

    return similarities


def cover(points: Matrix, weights: Array, n: int, rng: np.random.Generator) -> Array:
    """`n` of the first ``len(weights)`` points, to stand for those beside the later ones, which are already taken.

    Each in turn adds most to the sum over z of weights[z] * max over taken t of exp(-|z - t|² / w). The width w is
    the median squared distance to the nearest taken point, so the view grows finer as points are taken.
    """
    size, points = len(weights), compact(points)
    free, is_first = points[:size], points.shape[0] == size
    gaps = SquaredDistances(free)(free[rng.choice(size, n, replace=False)] if is_first else points[size:]).min(axis=0)
    apart = gaps[gaps > 1e-12 * squared_norms(free)]
    width = np.median(apart) if apart.size else 1.0
    similarities = similarities_to(free, np.sqrt(width))(free)
    covered = (np.zeros(size) if is_first else np.exp(-gaps / width)).astype(similarities.dtype)
    weights, chosen = weights.astype(similarities.dtype), np.empty(n, np.intp)
    # These are kept only up to a constant that they all share.
    gains = weights @ np.maximum(similarities, covered[:, None])
    for turn in range(n):
        chosen[turn] = point = gains.argmax()
        served = np.flatnonzero(similarities[point] > covered)
        before, covered[served] = covered[served, None], similarities[point, served]
        lost = np.minimum(similarities[served], covered[served, None])
        gains -= weights[served] @ np.maximum(lost, before, out=lost)
        gains[point] = -np.inf
    return chosen


def scatter(points: Matrix, weights: Array, n: int, rng: np.random.Generator) -> Array:
    """As `cover`, but each is drawn in proportion to its squared distance from the taken points, as in k-means++."""
    size, points = len(weights), compact(points)
    measure, chosen = SquaredDistances(points[:size]), np.empty(n, np.intp)
    gaps = measure(points[size:]).min(axis=0)
    for turn in range(n):
        urges = weights * gaps / rng.exponential(size=size)
        urges[chosen[:turn]] = -1
        chosen[turn] = urges.argmax()
        np.minimum(gaps, measure(points[chosen[[turn]]])[0], out=gaps)
    return chosen

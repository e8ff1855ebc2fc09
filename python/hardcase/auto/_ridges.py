"""Candidates that are kernel ridge regressions on the classes' indicators, for which leave-one-out is exact and free.

With K the kernel among labelled rows and an unpenalised intercept, the coefficients are A = H Y, where H is
(K + λ diag(1 / weights))⁻¹ with the constant projected out. Leaving out row i changes them to
A - H[:, i] A[i] / H[i, i].

Scores are measured from their mean over all rows, and a held-out score from the mean of its own fit. The intercept
would not do: leaving a row out lowers that of its class, which with few labels makes any model look worse than chance.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import safe_sparse_dot

from hardcase._data import Array, Matrix, runtime, squared_norms
from hardcase._schemes.kernels import SquaredDistances, row_blocks
from hardcase.auto._candidate import Candidate
from hardcase.auto._task import Task, Truth, count_width
from hardcase.auto._views import Batch, Space
from hardcase.graph import smooth_scores
from hardcase.graph._affinity import build_graph

#: The most labelled rows in a kernel. The others serve as held-out rows.
MAX_KERNEL_ROWS = 1000
#: A graph takes one solve for each labelled row, so nodes times labels are capped, as are nodes and their values.
_GRAPH_LABELS, _GRAPH_WORK, _GRAPH_VALUES = 600, 15_000_000, 60_000_000
#: The search among sparse rows is exact, and so quadratic.
_DENSE_NODES, _SPARSE_NODES = 100_000, 25_000


def solve_ridge(kernel: Array, means: Array, truth: Truth, penalty: float) -> tuple[Array, Array]:
    """The coefficients and the leave-one-out scores.

    `means` is each labelled row's mean kernel value with all rows. `penalty` is in units of the kernel's variance.
    """
    size = np.diag(kernel).mean()
    variance = max(size - kernel.mean(), 1e-9 * size) or 1.0
    inverse = np.linalg.inv(kernel + np.diag(penalty * variance / truth.weights))
    sums = inverse.sum(axis=0)
    inverse -= np.outer(sums, sums / sums.sum())
    coefficients, centered = inverse @ np.eye(truth.codes.max() + 1)[truth.codes], kernel - means
    leverages = np.einsum("ij,ij->i", centered, inverse) / np.diag(inverse)
    return coefficients, centered @ coefficients - leverages[:, None] * coefficients


def _mean_row(points: Matrix) -> Array:
    return np.full(points.shape[0], 1 / points.shape[0]) @ points


class Linear(Candidate):
    method = "linear"

    def _features(self, batch: Batch) -> Matrix:
        return batch.points(self.space, self.view)

    def _fit(self, task: Task) -> Array:
        labeled, truth = task.labeled(MAX_KERNEL_ROWS)
        points, center = self._features(labeled).astype(np.float64), _mean_row(self._features(task.survey))
        kernel = safe_sparse_dot(points, points.T, dense_output=True)
        coefficients, held_out = solve_ridge(kernel, points @ center, truth, 0.3)
        self._weights = points.T @ coefficients
        self._offset = center @ self._weights
        return held_out

    def score(self, batch: Batch) -> Array:
        return self._features(batch) @ self._weights - self._offset


class Components(Linear):
    """Linear in the leading principal components, each shrunk by how little it stands out from the first one left.

    Where classes are clusters, those are the directions between them, and finding them takes no label.
    """

    is_semi_supervised = True

    def __init__(self, space: Space, view: int, count: int) -> None:
        super().__init__(space, view)
        variances = space.axes[view].variances
        floor = variances[count] if count < len(variances) else 0
        self._shrinkage = 1 - floor / variances[:count]
        self.method = f"{len(self._shrinkage)} component{'s' * (len(self._shrinkage) > 1)}"

    def _features(self, batch: Batch) -> Array:
        return batch.components(self.space, self.view)[:, : len(self._shrinkage)] * self._shrinkage


class Gaussian(Candidate):
    """The kernel exp(-d²), with distances in units of their root mean square."""

    method = "RBF kernel"

    def _fit(self, task: Task) -> Array:
        labeled, truth = task.labeled(MAX_KERNEL_ROWS)
        points = labeled.points(self.space, self.view).astype(np.float64)
        self._distances = SquaredDistances(points)
        survey = task.survey.points(self.space, self.view)[:2000].astype(np.float64)
        variance = squared_norms(survey).mean() - np.sum(_mean_row(survey) ** 2)
        self._gamma = 0.5 / max(variance, 1e-9)
        means = self._kernel(survey).mean(axis=0)
        self._coefficients, held_out = solve_ridge(self._kernel(points), means, truth, 0.05)
        self._offset = means @ self._coefficients
        return held_out

    def _kernel(self, points: Matrix) -> Array:
        values = self._distances(points.astype(np.float64, copy=False))
        values *= -self._gamma
        return np.exp(values, out=values)

    def score(self, batch: Batch) -> Array:
        points = batch.points(self.space, self.view)
        blocks = row_blocks(points.shape[0], 4 * len(self._coefficients))
        return np.vstack([self._kernel(points[rows]) @ self._coefficients for rows in blocks]) - self._offset


class Graph(Candidate):
    """The kernel D^-½ (L + εI)⁻² D^-½, with L the normalised Laplacian of ten neighbours (Zhou and Belkin 2011).

    Only its block among labelled rows is formed. A row that is not a node gets the mean of its neighbours' scores.
    A smaller `shift`, which is ε, carries labels further. With `n_components`, neighbours are found among that
    many principal components.
    """

    method = "graph"
    is_semi_supervised = True

    def __init__(self, space: Space, view: int, *, shift: float, penalty: float, n_components: int = 0) -> None:
        super().__init__(space, view)
        self._shift, self._penalty, self._n_components = shift, penalty, n_components

    def _features(self, batch: Batch) -> Matrix:
        if not self._n_components:
            return batch.points(self.space, self.view)
        return batch.components(self.space, self.view)[:, : self._n_components].astype(np.float32)

    def _fit(self, task: Task) -> Array:
        labeled, truth = task.labeled(_GRAPH_LABELS)
        example, n_labels = self._features(labeled), len(labeled.rows)
        most = _SPARSE_NODES if sparse.issparse(example) else _DENSE_NODES
        most = min(most, _GRAPH_WORK // n_labels, _GRAPH_VALUES // count_width(labeled.points(self.space, self.view)))
        rows = np.concatenate([labeled.rows, task.sampling.unlabeled[:most]])
        parts = [self._features(task.batch(rows[block])) for block in row_blocks(len(rows), 256)]
        points = sparse.vstack(parts, format="csr") if sparse.issparse(example) else np.vstack(parts)
        del parts
        graph, self._linker, _ = build_graph(points, runtime(None), random_state=task.seed)
        scales = 1 / np.sqrt(np.maximum(graph @ np.ones(len(rows)), 1e-12))
        constant = 1 / scales / np.linalg.norm(1 / scales)

        def smooth(columns: Array) -> Array:
            # The constant function is the intercept's, and would swamp the solver's tolerance.
            columns = columns - np.multiply.outer(constant, constant @ columns)
            return smooth_scores(graph, columns, 1 / (1 + self._shift), tol=1e-5)

        half = _map_columns(smooth, sparse.diags_array(scales[:n_labels], shape=(len(rows), n_labels)).tocsc())
        means = smooth(scales / len(rows)) @ half
        coefficients, held_out = solve_ridge(half.T @ half, means, truth, self._penalty)
        scores = scales[:, None] * smooth(half @ coefficients)
        self._scores = scores - scores.mean(axis=0)
        self._order = np.argsort(rows)
        self._rows = rows[self._order]
        return held_out

    def score(self, batch: Batch) -> Array:
        places = np.searchsorted(self._rows, batch.rows).clip(max=len(self._rows) - 1)
        scores = self._scores[self._order[places]]
        if (is_new := (self._rows[places] != batch.rows) | (not batch.is_fitted)).any():
            links = self._linker.links(self._features(batch)[is_new], runtime(None))
            totals = links @ np.ones(links.shape[1])
            scores[is_new] = links @ self._scores / np.where(totals > 0, totals, 1)[:, None]
        return scores


def _map_columns(function: Callable[[Array], Array], columns: Matrix) -> Array:
    """A few at a time, since the solver holds several copies of them."""
    result = np.empty(columns.shape)
    for start in range(0, columns.shape[1], 32):
        result[:, start : start + 32] = function(columns[:, start : start + 32].toarray(order="C"))
    return result

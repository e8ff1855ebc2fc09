"""Linear machines on each view's features, fitted together. All their weights stand in one column for each output."""

import itertools
import warnings
from typing import Any

import numpy as np
from scipy import linalg, sparse
from sklearn.exceptions import ConvergenceWarning

from hardcase import _core
from hardcase._data import Array, Data, Labels, Matrix, as_matrix, check_integer, draw_seed, runtime
from hardcase._schemes.kernels import row_blocks
from hardcase._schemes.scores import decided_labels
from hardcase.multiview._features import Features, fit_features
from hardcase.naive_bayes._model import log_normalize, normalize


class ViewMachine:
    """One view's classifier. Its outputs are `features.transform(X) @ coef_ + intercept_`."""

    def __init__(self, features: Features, weights: Array, classes: Array) -> None:
        self.features, self.coef_, self.intercept_, self.classes_ = features, weights[:-1], weights[-1], classes

    def _outputs(self, X: Data) -> Array:
        return self.features.transform(as_matrix(X), self.coef_) + self.intercept_

    def decision_function(self, X: Data) -> Array:
        outputs = self._outputs(X)
        return outputs[:, 0] if len(self.classes_) == 2 else outputs

    def predict(self, X: Data) -> Array:
        return decided_labels(self, X)


class SoftmaxMachine(ViewMachine):
    """Its outputs are logits, one for each class."""

    def decision_function(self, X: Data) -> Array:
        outputs = self._outputs(X)
        return outputs[:, 1] - outputs[:, 0] if len(self.classes_) == 2 else outputs

    def predict_log_proba(self, X: Data) -> Array:
        return log_normalize(self._outputs(X))

    def predict_proba(self, X: Data) -> Array:
        return normalize(self._outputs(X))[0]


class Design:
    """The rows of a joint problem. Each view's features end with a constant 1, whose weight is its intercept."""

    def __init__(self, owner: Any, matrices: list[Matrix], labels: Labels) -> None:
        self._matrices, self._classes = matrices, labels.classes
        self.given, self.others = np.flatnonzero(labels.known), np.flatnonzero(~labels.known)
        n_directions = check_integer("n_directions", owner.n_directions, low=0)
        self._features = fit_features(owner, matrices, n_directions if self.others.size else 0)
        self.codes = labels.codes[self.given]
        self.widths = [each.rank + 1 for each in self._features]
        self.is_sparse = owner.kernel == "linear" and any(map(sparse.issparse, matrices))
        self.pairs = list(itertools.combinations(range(len(matrices)), 2))

    def features(self, rows: Array) -> list[Matrix]:
        """Each view's features of some rows."""
        if self.is_sparse:
            ones, pairs = np.ones((len(rows), 1)), zip(self._features, self._matrices, strict=True)
            return [sparse.hstack([sparse.csr_array(each.transform(X[rows])), ones], "csr") for each, X in pairs]
        _core.require_memory("the features of the views", 8.0 * len(rows) * sum(self.widths))
        tables = [np.ones((len(rows), width)) for width in self.widths]
        for table, each, X in zip(tables, self._features, self._matrices, strict=True):
            for block in row_blocks(len(rows), table.shape[1]):
                table[block, :-1] = each.transform(X[rows[block]])
        return tables

    def labeled_rows(self) -> Matrix:
        """A row for each view of each labelled row, whose product with the weights is that view's output."""
        tables = self.features(self.given)
        if self.is_sparse:
            return sparse.block_diag(tables, "csr")
        _core.require_memory("the labelled rows of the views", 16.0 * len(tables) * len(self.given) * sum(self.widths))
        return linalg.block_diag(*tables)

    def signs(self) -> Array:
        """The targets of `labeled_rows`, -1 or 1: one column for two classes, and otherwise one for each."""
        signs = np.where(self.codes[:, None] == np.arange(len(self._classes)), 1.0, -1.0)
        return np.tile(signs[:, 1:] if len(self._classes) == 2 else signs, (len(self.widths), 1))

    def gap_rows(self, rows: Array) -> Matrix:
        """A row for each pair of views of each of `rows`, whose product with the weights is the pair's difference."""
        tables = self.features(rows)
        if not self.is_sparse:
            _core.require_memory("the gaps between views", 32.0 * len(self.pairs) * len(rows) * sum(self.widths))
        grid = [[table * ((at == a) - (at == b)) for at, table in enumerate(tables)] for a, b in self.pairs]
        if not self.is_sparse:
            return np.block(grid)
        gaps = sparse.block_array(grid, format="csr")
        gaps.eliminate_zeros()
        return gaps

    def split(self, weights: Array) -> list[Array]:
        return np.split(weights, np.cumsum(self.widths)[:-1])

    def machines(self, weights: Array, kind: type[ViewMachine] = ViewMachine) -> list[ViewMachine]:
        return [kind(each, own, self._classes) for each, own in zip(self._features, self.split(weights), strict=True)]


def solve_duals(
    owner: Any, rows: Matrix, signs: Array, cost: float, extra: tuple[Array, Array, Array] | None = None
) -> tuple[Array, int, float]:
    """For each column of `signs`, minimise |w|^2 / 2 + sum max(low * g, high * g), where g = target - row.w.

    The first rows bear hinge losses of this `cost`. `extra` holds the targets, lows and highs of the others. Returns
    the weights, the most passes, and the largest duality gap as a share of its objective.
    """
    rows, seed, columns, most_passes, widest = as_matrix(rows), draw_seed(owner.random_state), [], 0, 0.0
    for sign in signs.T:
        hinges = sign, cost * np.minimum(sign, 0), cost * np.maximum(sign, 0)
        targets, low, high = np.array(hinges) if extra is None else np.hstack([hinges, extra])
        weights, duals, passes, converged = _core.solve_linear_dual(
            rows, targets, low, high, owner.tol, owner.max_iter, seed, runtime(None)
        )
        if not converged:
            warn_unconverged(owner.max_iter)
        slopes = targets - rows @ weights
        primal = weights @ weights / 2 + np.maximum(low * slopes, high * slopes).sum()
        widest = max(widest, float(1 - (targets @ duals - weights @ weights / 2) / primal))
        columns.append(weights)
        most_passes = max(most_passes, passes)
    return np.column_stack(columns), most_passes, widest


def warn_unconverged(max_iter: int) -> None:
    message = f"The solver stopped at max_iter={max_iter}. Raise max_iter or tol, or scale the columns alike."
    warnings.warn(message, ConvergenceWarning, stacklevel=5)

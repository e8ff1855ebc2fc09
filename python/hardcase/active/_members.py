"""The members of a committee: copies of a model, each fitted on a bootstrap of the answers."""

from collections.abc import Iterator

import numpy as np
from scipy import optimize, sparse
from sklearn.utils.extmath import safe_sparse_dot

from hardcase._data import Array, Data, as_matrix, class_costs, read_classes
from hardcase._schemes.distributions import softmax
from hardcase.active._model import Model
from hardcase.active._wide import factor_gram

#: The most weights to fit in one problem.
_MOST_WEIGHTS = 2**18


class Members:
    """Each class is drawn from by itself, so that no member misses one."""

    def __init__(self, model: Model, count: int, rng: np.random.Generator) -> None:
        self._model, labels = model, read_classes(model.labels)
        groups = [np.flatnonzero(labels.codes == code) for code in range(len(labels.classes))]
        #: For each member, its places in the model's answers.
        self.draws = np.hstack([group[rng.integers(len(group), size=(count, len(group)))] for group in groups])
        self._refits: list[Model] = []
        # In a pipeline the steps before the classifier have to be refitted as well.
        is_joint = model.is_ridge_logistic and len(model.steps) == 1 and model.head.solver != "liblinear"
        if is_joint:
            X = as_matrix(model.inputs(model.X, model.rows))
            self._columns = np.unique(X.indices) if sparse.issparse(X) else slice(None)
            X = X[:, self._columns]
            is_joint = count * len(groups) * min(X.shape) <= _MOST_WEIGHTS and min(X.shape) <= 2000
        if is_joint:
            repeats = np.array([np.bincount(draw, minlength=len(draw)) for draw in self.draws])
            weights = repeats * class_costs(model.head.class_weight, labels)[labels.codes]
            self._slopes, self._offsets = self._fit_together(X.astype(np.float64), labels.codes, weights)
        else:
            self._refits = [model.refit(model.rows[draw], model.labels[draw]) for draw in self.draws]

    def opinions(self, X: Data, rows: Array, *, as_votes: bool) -> Iterator[Array]:
        """Each member's probabilities or votes, with a row for each class."""
        for member in self._refits:
            yield member.votes(X, rows) if as_votes else member.probabilities(X, rows)
        if not self._refits:
            inputs = self._model.inputs(X, rows)
            self._model.logits(inputs)  # It refuses what the estimator would.
            stacked = np.add(self._slopes @ as_matrix(inputs)[:, self._columns].T, self._offsets, order="C")
            for logits in stacked.reshape(len(self.draws), -1, len(rows)):
                yield np.arange(len(logits))[:, None] == logits.argmax(axis=0) if as_votes else softmax(logits)

    def _fit_together(self, X: Data, codes: Array, weights: Array) -> tuple[Array, Array]:
        """Logistic members differ only in their weights on the rows, so one run of L-BFGS fits them all.

        It minimises the sum of scikit-learn's objectives, to the estimator's own `tol`, from the model's solution.
        """
        head, count, n_classes = self._model.head, len(weights), len(self._model.classes)
        start, wide = head.coef_[:, self._columns], X
        if is_wide := X.shape[1] > X.shape[0]:
            # The solutions lie in the span of the rows, of which `to_basis @ wide` is an orthonormal basis.
            lengths, vectors = factor_gram(safe_sparse_dot(X, X.T, dense_output=True))
            X, to_basis = vectors * lengths, (vectors / lengths).T
            start = start @ wide.T @ to_basis.T
        start = np.column_stack([start, head.intercept_])
        start = np.tile(start if n_classes > 2 else start * [[-0.5], [0.5]], (count, 1))
        total, answers, penalty = weights[0].sum(), np.arange(len(codes)), self._model.penalty

        def objective(flat: Array) -> tuple[float, Array]:
            slopes, offsets = np.hsplit(flat.reshape(start.shape), [-1])
            logits = (slopes @ X.T + offsets).reshape(count, n_classes, -1)
            logits -= logits.max(axis=1, keepdims=True)
            errors = np.exp(logits)
            sums = errors.sum(axis=1)
            loss = np.vdot(weights, np.log(sums) - logits[:, codes, answers])
            errors *= (weights / sums)[:, None]
            errors[:, codes, answers] -= weights
            errors = errors.reshape(len(start), -1)
            gradient = np.column_stack([errors @ X + penalty * slopes, errors.sum(axis=1) * head.fit_intercept])
            return (loss + penalty / 2 * np.square(slopes).sum()) / total, gradient.ravel() / total

        options = {"gtol": head.tol, "ftol": 1e-14, "maxiter": head.max_iter, "maxcor": 5}
        found = optimize.minimize(objective, start.ravel(), jac=True, method="L-BFGS-B", options=options)
        slopes, offsets = np.hsplit(found.x.reshape(start.shape), [-1])
        return slopes @ to_basis @ wide if is_wide else slopes, offsets

"""Candidates that are judged out of bag or by folds."""

from typing import Any

import numpy as np
from sklearn.base import clone

from hardcase._data import Array
from hardcase._schemes import ConstantMember, decisions
from hardcase._schemes.safeguard import held_out_rows
from hardcase.auto._candidate import Candidate
from hardcase.auto._ridges import MAX_KERNEL_ROWS
from hardcase.auto._task import Task, count_width
from hardcase.auto._views import Batch, Space, TableSpace
from hardcase.ensemble import BalancedRandomForestClassifier, RandomForestClassifier

#: The most labelled rows, values and words that a forest takes.
_FOREST_ROWS, _FOREST_VALUES, _FOREST_WORDS = 200_000, 60_000_000, 500
#: Every leaf holds a number for each class, so rows times classes are capped too.
_FOREST_SCORES = 2_000_000
#: Rows are drawn by weight. A tree expects no row more often than this, or the heaviest would never be out of bag.
MOST_DRAWS = 2


class Forest(Candidate):
    """It is one against many candidates that resemble each other, and the safest of them, so it has a head start."""

    method = "forest"
    head_start = 2.5
    _kind: type[RandomForestClassifier] = RandomForestClassifier
    _most_rows = _FOREST_ROWS

    @property
    def features(self) -> str:
        return self.space.name

    def _fit(self, task: Task) -> Array:
        most = min(
            self._most_rows,
            _FOREST_SCORES // task.n_classes,
            _FOREST_VALUES // count_width(task.judged.cells(self.space)),
        )
        labeled, truth = task.labeled(most)
        cells, codes = labeled.cells(self.space), truth.codes
        if isinstance(self.space, TableSpace):
            categorical, self._columns = self.space.columns.is_category, None
        else:
            # Words of few labelled rows would only crowd out the others at each split.
            n_holders = np.bincount(cells.indices, minlength=1)
            count = np.clip(np.count_nonzero(n_holders), 1, _FOREST_WORDS)
            categorical, self._columns = None, np.sort(np.argsort(-n_holders, kind="stable")[:count])
        self._forest = self._kind(
            int(np.clip(3_000_000 // (len(codes) * task.n_classes), 100, 300)),
            oob_score=True,
            max_samples=self._share_drawn(truth.weights.max()),
            categorical_features=categorical if np.any(categorical) else None,
            random_state=task.seed,
        ).fit(self._inputs(labeled), codes, truth.sample_weight)
        # With few labels, a vote of zero is weak evidence.
        self._floor = 10 / len(codes) + 0.1 * np.bincount(codes).min() / len(codes)
        return np.log(np.nan_to_num(self._forest.oob_decision_function_) + self._floor)

    def _share_drawn(self, heaviest: float) -> float | None:
        return MOST_DRAWS / heaviest if heaviest > MOST_DRAWS else None

    def _inputs(self, batch: Batch) -> Any:
        cells = batch.cells(self.space)
        return cells if self._columns is None else cells[:, self._columns]

    def score(self, batch: Batch) -> Array:
        return np.log(self._forest.predict_proba(self._inputs(batch)) + self._floor)


class BalancedForest(Forest):
    method = "balanced forest"
    head_start = 0.0
    _kind = BalancedRandomForestClassifier
    _most_rows = _FOREST_ROWS // 4

    def _share_drawn(self, heaviest: float) -> None:
        """Its draws are fixed by the sizes of the classes, so it suits only weights that are near even."""


class Folded(Candidate):
    """A classifier that takes more labels than a ridge can, judged by three folds."""

    def __init__(self, space: Space, view: int, method: str, estimator: Any, most_rows: int) -> None:
        super().__init__(space, view)
        self.method, self._template, self._most_rows = method, estimator, most_rows

    def _fit(self, task: Task) -> Array:
        labeled, truth = task.labeled(self._most_rows)
        points, self._n_classes = labeled.points(self.space, self.view), task.n_classes
        rows, held_out = np.arange(len(truth.codes)), np.zeros((len(truth.codes), task.n_classes))

        def fit(rows: Array) -> Any:
            estimator, part = clone(self._template).set_params(random_state=task.seed), truth.take(rows)
            try:
                return estimator.fit(points[rows], part.codes, part.sample_weight)
            except ValueError:  # The points are clean, so this is boosting, where no tree beats chance.
                return ConstantMember()

        for fold in held_out_rows(truth.codes[: len(task.judged.rows)], 3):
            held_out[fold] = decisions(fit(np.delete(rows, fold)), points[fold], task.n_classes)
        self._estimator = fit(rows)
        return held_out

    def score(self, batch: Batch) -> Array:
        return decisions(self._estimator, batch.points(self.space, self.view), self._n_classes)


class SelfTraining(Candidate):
    """Linear discriminant analysis of the principal components, refitted on its own soft labels.

    They are scaled to give each class an equal share, without which one class takes over. It is judged by five folds.
    """

    method = "self-training"
    is_semi_supervised = True

    def _fit(self, task: Task) -> Array:
        labeled, (codes, weights) = task.labeled(MAX_KERNEL_ROWS)
        points, targets = labeled.components(self.space, self.view), np.eye(task.n_classes)[codes] * weights[:, None]
        pool = task.survey.components(self.space, self.view)[: max(3000, 100_000 // task.n_classes)]
        held_out = np.zeros(targets.shape)
        for fold in held_out_rows(codes, 5):
            held_out[fold] = points[fold] @ _self_train(pool, np.delete(points, fold, 0), np.delete(targets, fold, 0))
        self._weights = _self_train(pool, points, targets)
        return held_out

    def score(self, batch: Batch) -> Array:
        return batch.components(self.space, self.view) @ self._weights


def _self_train(pool: Array, points: Array, targets: Array) -> Array:
    """The weights of each class. `pool` is centred."""
    covariance, n_classes = pool.T @ pool / len(pool), targets.shape[1]
    ridge = np.eye(len(covariance)) * max(np.trace(covariance) / len(covariance), 1e-30)
    sums, counts = targets.T @ points, targets.sum(axis=0)[:, None]
    means = sums / (counts + 0.5)
    weights = np.linalg.solve(covariance + 3 * ridge, means.T)
    columns = pool.T.astype(np.float32)
    for step in range(11):
        # A row for each class, since sums over a short last axis are slow.
        shares = weights.T.astype(np.float32) @ columns
        shares -= np.einsum("cj,jc->c", means, weights)[:, None] / 2
        if step == 0:
            shares *= 2 / (shares.std() or 1)
        shares = np.exp(np.maximum(shares - shares.max(axis=0), -30))
        for _ in range(4):
            shares /= shares.sum(axis=0)
            shares /= shares.mean(axis=1, keepdims=True) * n_classes
        masses = shares.sum(axis=1, keepdims=True) + counts
        means = (shares @ columns.T + sums) / masses
        between = (means * masses).T @ means / masses.sum()
        weights = np.linalg.solve(covariance - 0.9 * between + 0.3 * ridge, means.T)
    return weights

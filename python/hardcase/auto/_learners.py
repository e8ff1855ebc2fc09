"""Candidates that are judged out of bag or by folds, and the list of all candidates."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier

from hardcase._data import Array
from hardcase._schemes import decisions
from hardcase._schemes.parallel import _libraries
from hardcase.auto._candidate import Candidate
from hardcase.auto._ridges import MAX_KERNEL_ROWS, Components, Gaussian, Graph, Linear
from hardcase.auto._task import Task, count_width, deal_folds
from hardcase.auto._views import RAW, ROBUST, SCALED, Batch, Space, TableSpace
from hardcase.ensemble import BalancedRandomForestClassifier, RandomForestClassifier
from hardcase.svm import SVC, LinearSVC

#: The most labelled rows that each takes, and the most values and words for a forest.
_SVM_ROWS, _FOREST_ROWS, _FOREST_VALUES, _FOREST_WORDS = 15_000, 200_000, 60_000_000, 500
#: Every leaf holds a number for each class, so rows times classes are capped too.
_FOREST_SCORES = 2_000_000
#: A linear SVM has a machine for each class, so rows times classes are capped. A kernel one has one for each pair.
_LINEAR_WORK, _SVM_CLASSES = 2_000_000, 50
#: Boosting is tried if it can take this many rows, within this many values times trees in a round.
_BOOSTING_ROWS, _BOOSTING_WORK = 5000, 4_000_000


def list_candidates(space: Space, task: Task, *, is_semi_supervised: bool) -> list[Candidate]:
    """The forest comes first, as the jury expects, and then the slowest, so that threads finish together."""
    counts, is_table = task.sampling.counts, isinstance(space, TableSpace)
    candidates: list[Candidate] = [Forest(space, RAW)]
    if counts.max() >= 4 * counts.min() >= 20:
        candidates.append(BalancedForest(space, RAW))
    if task.n_labeled > MAX_KERNEL_ROWS and not is_table:
        candidates.append(Folded(space, SCALED, "linear SVM", LinearSVC(), _LINEAR_WORK // task.n_classes))
    if task.n_labeled > MAX_KERNEL_ROWS and is_table:
        if task.n_classes <= _SVM_CLASSES:
            candidates.append(Folded(space, SCALED, "RBF SVM", SVC(C=3), _SVM_ROWS))
        # It grows a tree for each class in each round, but one for two classes.
        n_rows = _BOOSTING_WORK // (count_width(task.survey.points(space, RAW)) * (task.n_classes - 1))
        if min(task.n_labeled, n_rows) >= _BOOSTING_ROWS:
            boosting = HistGradientBoostingClassifier(early_stopping=False, l2_regularization=1)
            candidates.append(Folded(space, RAW, "gradient boosting", boosting, n_rows))
    if is_semi_supervised:
        candidates += [
            Graph(space, SCALED, shift=1e-4, penalty=0.02),
            Graph(space, ROBUST, shift=0.01, penalty=0.02),
            Graph(space, RAW, shift=0.05, penalty=0.05, n_components=30),
            SelfTraining(space, ROBUST),
            *(Components(space, view, task.n_classes + 1) for view in (RAW, SCALED, ROBUST)),
        ]
        if len(space.axes[SCALED].variances) > task.n_classes + 1:
            candidates.append(Components(space, SCALED, 2 * task.n_classes + 3))
    return [*candidates, Gaussian(space, SCALED), Linear(space, ROBUST if is_table or is_semi_supervised else SCALED)]


class Forest(Candidate):
    method = "forest"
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
        labeled, codes = task.labeled(most)
        cells = labeled.cells(self.space)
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
            categorical_features=categorical if np.any(categorical) else None,
            random_state=task.seed,
        ).fit(self._inputs(labeled), codes)
        # With few labels, a vote of zero is weak evidence.
        self._floor = 10 / len(codes) + 0.1 * np.bincount(codes).min() / len(codes)
        return np.log(np.nan_to_num(self._forest.oob_decision_function_) + self._floor)

    def _inputs(self, batch: Batch) -> Any:
        cells = batch.cells(self.space)
        return cells if self._columns is None else cells[:, self._columns]

    def score(self, batch: Batch) -> Array:
        return np.log(self._forest.predict_proba(self._inputs(batch)) + self._floor)


class BalancedForest(Forest):
    method = "balanced forest"
    _kind = BalancedRandomForestClassifier
    _most_rows = _FOREST_ROWS // 4


class Folded(Candidate):
    """A classifier that takes more labels than a ridge can, judged by three folds."""

    def __init__(self, space: Space, view: int, method: str, estimator: Any, most_rows: int) -> None:
        super().__init__(space, view)
        self.method, self._estimator, self._most_rows = method, estimator, most_rows

    def _fit(self, task: Task) -> Array:
        labeled, codes = task.labeled(self._most_rows)
        points, self._n_classes = labeled.points(self.space, self.view), task.n_classes
        template = self._estimator.set_params(random_state=task.seed % 2**32)
        n_judged = min(len(codes), len(task.judged.rows))
        # A row that is alone in its class is never held out, so every fit sees every class.
        folds = np.where(np.bincount(codes)[codes] > 1, deal_folds(codes, 3), -1)
        folds[n_judged:] = -1
        held_out = np.zeros((n_judged, task.n_classes))
        # OpenMP's threads would ignore n_jobs, and hang after a fork.
        with _libraries("openmp").limit(limits=1):
            for fold in np.unique(folds[folds >= 0]):
                fitted, rows = (
                    clone(template).fit(points[folds != fold], codes[folds != fold]),
                    np.flatnonzero(folds == fold),
                )
                held_out[rows] = decisions(fitted, points[rows], task.n_classes)
            self._estimator = template.fit(points, codes)
        return held_out

    def score(self, batch: Batch) -> Array:
        with _libraries("openmp").limit(limits=1):
            return decisions(self._estimator, batch.points(self.space, self.view), self._n_classes)


class SelfTraining(Candidate):
    """Linear discriminant analysis of the principal components, refitted on its own soft labels.

    They are scaled to give each class an equal share, without which one class takes over. It is judged by five folds.
    """

    method = "self-training"
    is_semi_supervised = True

    def _fit(self, task: Task) -> Array:
        labeled, codes = task.labeled(MAX_KERNEL_ROWS)
        points, targets = labeled.components(self.space, self.view), np.eye(task.n_classes)[codes]
        pool = task.survey.components(self.space, self.view)[: max(3000, 100_000 // task.n_classes)]
        folds, held_out = deal_folds(codes, 5), np.zeros(targets.shape)
        for fold in np.unique(folds):
            is_held = folds == fold
            held_out[is_held] = points[is_held] @ _self_train(pool, points[~is_held], targets[~is_held])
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

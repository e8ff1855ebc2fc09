"""Labelling by similarity in the views' shared directions (after Zhou, Zhan and Yang, 2007)."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.utils.metaestimators import available_if

from hardcase._data import Array, Data, Labels, RandomState, as_matrix, check_integer, draw_seed, read_classes
from hardcase._schemes.pseudo_labels import (
    Lesson,
    class_shares,
    most_confident,
    pseudo_label,
    quota_patience,
    round_quotas,
)
from hardcase._schemes.seeding import seed_unseeded
from hardcase._schemes.students import Guesses, LabelSet, Student, guesses_from, named_learner, require_scores
from hardcase.multiview._base import MultiViewClassifier
from hardcase.multiview._cca import Projection, fit_projections
from hardcase.multiview._views import as_matrices

#: A class's mean similarity is taken over at most this many of its given rows.
_MOST_EXAMPLES = 100
#: From a single class, the first round labels this many rows as like it, and as many as unlike it.
_N_SEEDS = 5


def similarity(variates: Array, row: int, weights: Array) -> Array:
    """sum_j weights_j exp(-(P_j(x) - P_j(z))^2), for every row x and one row z."""
    gaps = variates - variates[row]
    gaps *= -gaps
    return np.exp(np.maximum(gaps, -700, out=gaps), out=gaps) @ weights


class ProjectedClassifier(NamedTuple):
    """A classifier of one view, by way of its canonical variates."""

    projection: Projection
    classifier: Any

    @property
    def classes_(self) -> Array:
        return self.classifier.classes_

    def _project(self, X: Data) -> Array:
        return self.projection.transform(as_matrix(X))

    def predict(self, X: Data) -> Array:
        return self.classifier.predict(self._project(X))

    @available_if(lambda self: hasattr(self.classifier, "predict_proba"))
    def predict_proba(self, X: Data) -> Array:
        return self.classifier.predict_proba(self._project(X))

    @available_if(lambda self: hasattr(self.classifier, "decision_function"))
    def decision_function(self, X: Data) -> Array:
        return self.classifier.decision_function(self._project(X))


class _Similarities:
    """Each row's mean similarity to each class, kept up as the classes grow."""

    def __init__(self, variates: Array, weights: Array, taught: LabelSet, n_classes: int, seed: int) -> None:
        self._variates, self._weights, self._taught = variates, weights, taught
        self._sums, self._counts = np.zeros((n_classes, len(variates))), np.zeros(n_classes)
        given = np.random.default_rng(seed).permutation(taught.rows)
        self._waiting = np.concatenate([given[taught.codes[given] == c][:_MOST_EXAMPLES] for c in range(n_classes)])
        self._n_seen = taught.n_given

    def propose(self, quota: Array | int) -> Guesses:
        for row in [*self._waiting, *self._taught.rows[self._n_seen :]]:
            self._sums[self._taught.codes[row]] += similarity(self._variates, row, self._weights)
            self._counts[self._taught.codes[row]] += 1
        self._waiting, self._n_seen = self._waiting[:0], len(self._taught.rows)
        rows = np.flatnonzero(self._taught.codes < 0)
        if self._counts.all():
            means = self._sums[:, rows] / self._counts[:, None]
            return most_confident(guesses_from(rows, means.T + 1e-300, "probabilities"), quota)
        # The rows farthest from the one known class are presumed to be of the other.
        known = int(self._counts.argmax())
        ranked, count = rows[np.argsort(-self._sums[known, rows], kind="stable")], min(_N_SEEDS, (len(rows) + 1) // 2)
        near = ranked[: min(count, len(rows) - count)]
        codes = np.repeat([known, 1 - known], [len(near), count])
        return Guesses(np.concatenate([near, ranked[-count:]]), codes, np.zeros(len(codes)))


class CCACoTrainingClassifier(MultiViewClassifier):
    """Spreads labels by similarity in the directions that the views share. One labelled row is enough.

    With P the canonical variates and rho their correlations, the similarity of rows x and z is the sum of
    rho_j exp(-(P_vj(x) - P_vj(z))^2) over views v and components j. Each round, each class takes the rows whose mean
    similarity to it stands out most. Then a classifier is fitted on each view's variates. This follows the idea of
    Zhou, Zhan and Yang (2007), and is not a replica of their procedure.

    Parameters
    ----------
    views : list, default=None
        Two or more groups of columns, each a slice, positions, a mask, names, a name prefix, or a function of `X`
        that returns one of those. None is the two halves of `X`.
    estimator : classifier, default=None
        Fitted on each view's variates. None is logistic regression.
    kernel, n_components, regularization, gamma, max_rank
        As in :class:`MultiViewCCA`.
    k_best : int, default=None
        The rows that a round labels. None is one for each class.
    max_iter : int, default=30
        The most rounds.
    class_quota : bool or dict, default=True
        Keep the classes of the picks in the proportions of the given labels, or of this dict.
    negative_label : label, default=None
        If only one class is labelled, the five rows least like it start a second class, of this name. None is 0 (or 1
        beside 0), the other truth value, or "not " before a text.
    unlabeled : "auto", None or a label, default="auto"
        What marks an unlabelled row, beside a missing value.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the approximations of CCA, the choice of 100 examples from a class with more, and every `random_state`
        in `estimator` that is None.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    estimators_ : list
        For each view, a classifier of that view's columns.
    correlations_ : ndarray of shape (n_components,)
        The canonical correlations.
    labeled_iter_ : ndarray of shape (n_samples,)
        The round that labelled each row: 0 for a given label, and -1 for none.
    pseudo_labels_ : ndarray of shape (n_picks,)
        The labels of the rows whose `labeled_iter_` is above 0.
    n_iter_ : int
        The number of rounds.
    views_ : list of ndarray
        The positions of each view's columns.
    agreement_ : float
        The share of the unlabelled rows on which all the views predict alike, or NaN if there are none.
    transduction_ : ndarray of shape (n_samples,)
        Each row's given label, or else its prediction.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    """

    def __init__(
        self,
        views: Any = None,
        *,
        estimator: Any = None,
        kernel: str = "linear",
        n_components: int = 10,
        regularization: float | str = "auto",
        gamma: float | str = "median",
        max_rank: int = 500,
        k_best: int | None = None,
        max_iter: int = 30,
        class_quota: Any = True,
        negative_label: Any = None,
        unlabeled: Any = "auto",
        random_state: RandomState = None,
        verbose: bool = False,
    ) -> None:
        self.views = views
        self.estimator = estimator
        self.kernel = kernel
        self.n_components = n_components
        self.regularization = regularization
        self.gamma = gamma
        self.max_rank = max_rank
        self.k_best = k_best
        self.max_iter = max_iter
        self.class_quota = class_quota
        self.negative_label = negative_label
        self.unlabeled = unlabeled
        self.random_state = random_state
        self.verbose = verbose

    def _has_probabilities(self) -> bool:
        return self.estimator is None or hasattr(self.estimator, "predict_proba")

    def _fit(self, parts: list[Data], labels: Labels) -> None:
        """Run CCA on all the rows, label some in rounds, and fit a classifier on each view."""
        # A lone class needs a round to find its negatives.
        max_iter = check_integer("max_iter", self.max_iter, low=int(len(labels.classes) == 1))
        labels = self._with_negatives(labels)
        self.classes_, n_classes = labels.classes, len(labels.classes)
        size = n_classes if self.k_best is None else check_integer("k_best", self.k_best)
        shares = class_shares(self.class_quota, labels)
        estimator = LogisticRegression(max_iter=1000) if self.estimator is None else self.estimator
        learner = named_learner(seed_unseeded(estimator, self.random_state), "estimator", labels.classes)
        require_scores(learner)

        matrices = as_matrices(parts)
        projections, self.correlations_ = fit_projections(self, matrices)
        variates = [projection.transform(matrix) for projection, matrix in zip(projections, matrices, strict=True)]
        taught, weights = LabelSet(labels.codes), np.tile(self.correlations_, len(parts))
        similarities = _Similarities(np.hstack(variates), weights, taught, n_classes, draw_seed(self.random_state))
        lesson = Lesson(lambda number: similarities.propose(round_quotas(shares, number, size)), taught)
        self.n_iter_, _ = pseudo_label([lesson], max_iter, self.verbose, quota_patience(shares, size))
        self.labeled_iter_, self.pseudo_labels_ = taught.rounds, self.classes_[taught.codes[taught.rounds > 0]]
        self._note_guesses(self.class_quota, labels, taught)
        fitted = [Student(learner, each, labels, taught).estimator for each in variates]
        self._finish(list(map(ProjectedClassifier, projections, fitted)), matrices, labels)

    def _with_negatives(self, labels: Labels) -> Labels:
        """Add a second class, without rows, to a lone one."""
        negative = self.negative_label
        if negative is not None and not np.isscalar(negative):
            raise TypeError(f"negative_label must be None or a single label; got {negative!r}")
        if len(labels.classes) > 1 or labels.known.all():
            return labels
        (positive,) = labels.classes.tolist()
        if negative is None and isinstance(positive, str | int | float):
            negative = f"not {positive}" if isinstance(positive, str) else type(positive)(not positive)
        if negative is None or negative in (positive, labels.marker):
            raise ValueError(f"negative_label must name a second class beside {positive!r}; got {negative!r}")
        both = read_classes([positive, negative])
        return Labels(both.classes, np.where(labels.known, both.codes[0], -1), labels.marker)

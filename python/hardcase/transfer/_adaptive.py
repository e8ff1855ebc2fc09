"""The adaptive SVM (Yang, Yan and Hauptmann, 2007).

With f0 the source's score, it fits f = f0 + w.phi(x) on the target's labels, minimising |w|^2 / 2 + C sum hinge(y f).
That is an SVM's dual without a bias, whose linear term is 1 - y f0(x). Several classes get one machine each.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, assert_all_finite

from hardcase import _core
from hardcase._data import Array, Data, check_choice, runtime
from hardcase._schemes import SharedRows, count_columns, decisions, inherit_input_tags, probabilities, select_rows
from hardcase.svm._solver import kernel_options, warn_unless_converged
from hardcase.transfer._base import Task, TransferClassifier
from hardcase.transfer._representation import Representation


class AdaptiveSVC(TransferClassifier):
    """A source model, plus the smallest correction that fits a few labelled target rows.

    It suits a model that is nearly right, above all one whose training data is gone. The source model can be of any
    kind. Both domains must scale their features alike.

    Parameters
    ----------
    source_estimator : classifier
        It is fitted on the source rows, unless it is wrapped in :class:`sklearn.frozen.FrozenEstimator`. Its score is
        its decision function, or else twice its probabilities.
    C : float, default=1.0
        How much the target's labels count. Near 0, the result is the source model.
    kernel : {"rbf", "linear", "poly", "sigmoid"}, default="rbf"
        The kernel of the correction.
    gamma, degree, coef0, tol, max_iter, cache_size : optional
        As for :class:`hardcase.svm.SVC`.
    representation : transformer, default=None
        Gives the numeric features for the kernel. By default they are the input of the last step if
        `source_estimator` is a pipeline, and otherwise `X`.
    unlabeled : "auto", None or a label, default="auto"
        What marks unlabelled rows beside missing values.
    n_jobs : int, default=None
        Threads. None is all usable cores.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    source_estimator_ : classifier
        The source model. It predicts positions in `classes_`.
    support_ : ndarray
        The positions in `X` of the target rows that the correction rests on.
    n_iter_ : ndarray
        The solver's steps for each machine.
    transduction_ : ndarray of shape (n_samples,)
        Every row's label, given or predicted.

    Examples
    --------
    >>> from sklearn.frozen import FrozenEstimator
    >>> from sklearn.linear_model import LogisticRegression
    >>> old = LogisticRegression().fit([[0], [1], [2], [3]], ["low", "low", "high", "high"])
    >>> new = AdaptiveSVC(FrozenEstimator(old), C=10).fit([[2], [3]], ["low", "high"])
    >>> new.predict([[0], [2], [4]]).tolist()
    ['low', 'low', 'high']
    """

    _needs_target_labels = True

    def __init__(
        self,
        source_estimator: Any,
        *,
        C: float = 1.0,
        kernel: str = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        tol: float = 1e-3,
        max_iter: int | str = "auto",
        cache_size: float = 200,
        representation: Any = None,
        unlabeled: Any = "auto",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.source_estimator = source_estimator
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.tol = tol
        self.max_iter = max_iter
        self.cache_size = cache_size
        self.representation = representation
        self.unlabeled = unlabeled
        self.n_jobs = n_jobs
        self.verbose = verbose

    def decision_function(self, X: Data) -> Array:
        """The source's score plus the correction.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows of the target domain, seen in `fit` or new.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            For two classes, one score, which is positive for the second.
        """
        scores = self._scores(self._read_queries(X))
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def __sklearn_tags__(self) -> Tags:
        tags = inherit_input_tags(super().__sklearn_tags__(), [self.source_estimator])
        tags.input_tags.allow_nan = tags.input_tags.pairwise = False
        return tags

    def _source_models(self) -> Sequence[Any]:
        return [self.source_estimator]

    def _fit(self, X: Data, task: Task) -> None:
        kernel = check_choice("kernel", self.kernel, ("rbf", "linear", "poly", "sigmoid"))
        # The options are checked before the source is fitted, and settled when the kernel's width is known.
        kernel_options(self, kernel, count_columns(X) or 1)
        run = runtime(self.n_jobs, self.verbose)
        if isinstance(self.source_estimator, FrozenEstimator):
            self.source_estimator_: Any = self._in_codes(self.source_estimator)
        else:
            learner = self._learner(self.source_estimator, "source_estimator")
            self.source_estimator_ = learner.fit(X, task.codes, rows=np.flatnonzero(task.is_example)).estimator
        self._representation = Representation(self.representation, [self.source_estimator], X, task)
        rows = np.flatnonzero(task.is_target & task.is_labeled)
        self._correction, self.support_, self.n_iter_ = None, rows, np.zeros(0, int)
        if rows.size:
            X = select_rows(X, rows)
            features, scores = self._representation.transform(X), self._source_scores(X)
            signs = 2 * np.eye(len(self.classes_))[task.codes[rows], -scores.shape[1] :] - 1
            options = kernel_options(self, kernel, features.shape[1])
            self._correction = _core.fit_svc_correction(features, signs, scores, None, options, run)
            warn_unless_converged(self, self._correction)
            self.support_ = rows[self._correction.support()]
            self.n_iter_ = np.array([steps for steps, _, _ in self._correction.endings()])

    def _source_scores(self, X: Data) -> Array:
        """A column for each machine. Only the winner's is positive, whatever the source takes as its zero."""
        (model, X), n_classes = SharedRows(X).pose(self.source_estimator_), len(self.classes_)
        if hasattr(model, "decision_function"):
            scores = decisions(model, X, n_classes)
        else:
            scores = 2 * probabilities(model, X, n_classes)
        assert_all_finite(scores, input_name="the scores of source_estimator")
        scores = scores - np.sort(scores, axis=1)[:, -2:].mean(axis=1, keepdims=True)
        return np.ascontiguousarray(scores[:, 1:] if n_classes == 2 else scores)

    def _scores(self, X: Data) -> Array:
        scores = self._source_scores(X)
        if self._correction is None:
            return scores
        run = runtime(self.n_jobs, self.verbose)
        return scores + self._correction.decision_function(self._representation.transform(X), run)

    def _predict_codes(self, X: Data) -> Array:
        scores = self._scores(X)
        return (scores[:, 0] > 0).astype(np.intp) if len(self.classes_) == 2 else scores.argmax(axis=1)

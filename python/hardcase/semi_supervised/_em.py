"""Naive Bayes fitted by expectation-maximisation (Nigam, McCallum, Thrun and Mitchell, 2000).

With s the row weights and lambda the `unlabeled_weight`, each step raises

    sum_L s log P(x, y) + lambda * sum_U s log P(x) + alpha * sum log(smoothed parameters).
"""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from hardcase._data import Array, Data, check_flag, check_integer, check_number, read_weights
from hardcase._schemes import count_rows, hold_rows
from hardcase._schemes.pseudo_labels import count_rounds
from hardcase._schemes.safeguard import did_harm
from hardcase.naive_bayes import NaiveBayes
from hardcase.naive_bayes._classifier import describe_inputs
from hardcase.naive_bayes._model import normalize
from hardcase.naive_bayes._soft import SoftFit
from hardcase.semi_supervised._base import SemiSupervisedClassifier

_MODEL_PARAMETERS = ("model", "alpha", "var_smoothing", "binarize", "categorical_features", "n_jobs")


class EMNaiveBayes(SemiSupervisedClassifier):
    """Naive Bayes that also counts each unlabelled row, shared among the classes by its posterior.

    Parameters
    ----------
    model, alpha, var_smoothing, binarize, categorical_features, n_jobs
        As in :class:`hardcase.naive_bayes.NaiveBayes`.
    unlabeled_weight : float, default=1.0
        How much an unlabelled row counts beside a labelled one. 0 gives the supervised model.
    max_iter : int, default=100
        The most steps.
    tol : float, default=1e-6
        Stop when a step raises the objective by less than this share of its size.
    safeguard : bool, default=True
        Return to the supervised fit if the result gets more of the given labels wrong than that does under five-fold
        cross-validation.
    unlabeled : "auto", None or a label, default="auto"
        What marks an unlabelled row, beside a missing value.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    estimator_ : NaiveBayes
        The fitted model, with its counts and parameters.
    objective_ : ndarray of shape (n_iter_,)
        The penalised log likelihood after each step. It never falls.
    label_distributions_ : ndarray of shape (n_samples, n_classes)
        Each row's posterior, which is certain for a labelled row.
    transduction_ : ndarray of shape (n_samples,)
        Each row's given label, or else its most probable class.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    n_iter_ : int
        The number of steps.
    reverted_ : bool
        Whether `safeguard` discarded what the unlabelled rows taught.
    unlabeled_ : object
        The marker that `fit` settled on.

    Examples
    --------
    The second word is never seen with a label, but it keeps the company of the first.

    >>> from hardcase.semi_supervised import EMNaiveBayes
    >>> X, y = [[3, 0, 0], [0, 0, 3], [2, 2, 0], [0, 0, 4]], ["sport", "food", None, None]
    >>> EMNaiveBayes("multinomial").fit(X, y).predict([[0, 1, 0]]).tolist()
    ['sport']
    """

    def __init__(
        self,
        model: str = "auto",
        unlabeled_weight: float = 1.0,
        *,
        alpha: float = 0.1,
        var_smoothing: float = 0.01,
        binarize: float = 0.0,
        categorical_features: Any = "from_dtype",
        max_iter: int = 100,
        tol: float = 1e-6,
        safeguard: bool = True,
        unlabeled: Any = "auto",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.model = model
        self.unlabeled_weight = unlabeled_weight
        self.alpha = alpha
        self.var_smoothing = var_smoothing
        self.binarize = binarize
        self.categorical_features = categorical_features
        self.max_iter = max_iter
        self.tol = tol
        self.safeguard = safeguard
        self.unlabeled = unlabeled
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Start from the labelled rows, then alternate between posteriors and counts.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_samples, n_features)
            The rows, labelled or not. They may hold missing values and text.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.

        Returns
        -------
        self
        """
        share = check_number("unlabeled_weight", self.unlabeled_weight, ends="[)")
        max_iter, tol = check_integer("max_iter", self.max_iter), check_number("tol", self.tol, ends="[)")
        check_flag("safeguard", self.safeguard)
        labels = self._fit_labels(y, count_rows(hold_rows(X)))
        given = np.flatnonzero(labels.known)
        weights = read_weights(sample_weight, len(labels.codes))
        weights = np.where(labels.known, 1, share) * (1 if weights is None else weights)
        if not weights[given].any():
            raise ValueError("sample_weight must be above zero in some labelled row; got all weights zero")
        estimator = NaiveBayes(**{name: getattr(self, name) for name in _MODEL_PARAMETERS})
        soft = SoftFit(estimator, X, labels.classes, weights)
        certain = np.eye(len(labels.classes))[labels.codes[given]]

        def expect() -> tuple[Array, float]:
            joint = soft.log_joint()
            posterior, likelihood = normalize(joint)
            posterior[given], likelihood[given] = certain, joint[given, labels.codes[given]]
            return posterior, float(np.sum(weights * np.where(weights > 0, likelihood, 0))) + soft.log_penalty()

        def fit_supervised(codes: Array) -> None:
            soft.fit((codes[:, None] == np.arange(len(labels.classes))) * weights[:, None])

        def predict_supervised(codes: Array, rows: Array) -> Array:
            fit_supervised(codes)
            return soft.log_joint()[rows].argmax(axis=1)

        fit_supervised(labels.codes)
        posterior, objective = expect()[0], []
        is_supervised = not weights[~labels.known].any()
        for _ in count_rounds(max_iter, self.verbose):
            soft.fit(table := posterior * weights[:, None])
            posterior, value = expect()
            objective.append(value)
            if is_supervised or (len(objective) > 1 and value - objective[-2] <= tol * abs(value)):
                break
        else:
            message = f"EM was still climbing after max_iter={max_iter} steps. Raise max_iter or tol."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        self.reverted_ = False
        if self.safeguard and not is_supervised:
            taught = soft.log_joint()[given].argmax(axis=1)
            self.reverted_ = did_harm(labels.codes, taught, predict_supervised, weights)
            if self.reverted_:
                fit_supervised(labels.codes)
                posterior = expect()[0]
            else:
                soft.fit(table)
        self.estimator_, self.objective_, self.n_iter_ = estimator, np.array(objective), len(objective)
        self.label_distributions_, self.transduction_ = posterior, self.classes_[posterior.argmax(axis=1)]
        return self

    @property
    def n_features_in_(self) -> int:
        return self.estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> Array:
        return self.estimator_.feature_names_in_

    def predict(self, X: Data) -> Array:
        """The most probable class of each row of `X`."""
        check_is_fitted(self, "estimator_")
        return self.estimator_.predict(X)

    def predict_proba(self, X: Data) -> Array:
        """The posterior of each class, for each row of `X`."""
        check_is_fitted(self, "estimator_")
        return self.estimator_.predict_proba(X)

    def predict_log_proba(self, X: Data) -> Array:
        """The log posterior of each class, for each row of `X`."""
        check_is_fitted(self, "estimator_")
        return self.estimator_.predict_log_proba(X)

    def __sklearn_tags__(self) -> Tags:
        return describe_inputs(super().__sklearn_tags__(), self.model)

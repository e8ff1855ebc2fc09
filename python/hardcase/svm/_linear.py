"""The linear classifier."""

from typing import Any, Self

import numpy as np

from hardcase import _core
from hardcase._data import (
    Array,
    ClassWeight,
    Data,
    RandomState,
    check_choice,
    check_flag,
    check_integer,
    check_number,
    draw_seed,
    read_classes,
    read_features,
    runtime,
)
from hardcase.svm._base import BaseSVM, read_only
from hardcase.svm._solver import is_auto, warn_unless_converged


class LinearSVC(BaseSVM):
    """A linear support vector classifier for wide or long data, with one machine for each class.

    Parameters
    ----------
    penalty : {"l2", "l1"}, default="l2"
        "l1" makes many weights exactly zero, and needs the squared hinge.
    loss : {"squared_hinge", "hinge"}, default="squared_hinge"
    dual : "auto" or bool, default="auto"
        Whether to solve the dual. "auto" does for the hinge, and for "l2" with fewer rows than columns.
    tol : float, default=1e-4
        The stopping tolerance, as in LIBLINEAR.
    C : float, default=1.0
        The cost of a unit of loss.
    multi_class : {"ovr"}, default="ovr"
        Each class is set against the rest.
    fit_intercept : bool, default=True
    intercept_scaling : float, default=1
        The intercept is this times the weight of a constant column of this value, so a larger one penalises it less.
    class_weight : dict, "balanced" or None, default=None
        A factor of `C` for the rows of each class, in every machine.
    verbose : bool, default=False
        Whether to show a progress bar.
    random_state : int, RandomState, Generator or None, default=None
        Decides the order in which coordinates are visited. None is the same as 0, so a fit can be repeated.
    max_iter : int, default=1000
        The most passes over the data, or Newton steps for "l2" in the primal.
    n_jobs : int or None, default=None
        The number of threads; None is all cores. The result does not depend on it.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (n_classes, n_features), or (1, n_features) for two classes
    intercept_ : ndarray of shape (n_classes,), or (1,) for two classes
    n_iter_ : int
        The most iterations that any machine took.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if `X` had column names.

    Examples
    --------
    >>> from hardcase.svm import LinearSVC
    >>> LinearSVC().fit([[-2, 0], [-1, 1], [1, 0], [2, 1]], [0, 0, 1, 1]).predict([[3, 0]])
    array([1])
    """

    _model_kind = "svm.linear"

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: ClassWeight = None,
        verbose: bool = False,
        random_state: RandomState = None,
        max_iter: int = 1000,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty = penalty
        self.loss = loss
        self.dual = dual
        self.tol = tol
        self.C = C
        self.multi_class = multi_class
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit a machine for each class.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            A factor of `C` for each row. 0 removes the row.

        Returns
        -------
        self
        """
        self._forget_fit()
        check_choice("multi_class", self.multi_class, ("ovr",))
        X = read_features(self, X, reset=True)
        labels = read_classes(y, X.shape[0])
        weights, costs = self._read_weights(sample_weight, labels)
        has_intercept = check_flag("fit_intercept", self.fit_intercept)
        options = {
            "c": check_number("C", self.C),
            "squared": check_choice("loss", self.loss, ("squared_hinge", "hinge")) == "squared_hinge",
            "l1": check_choice("penalty", self.penalty, ("l2", "l1")) == "l1",
            "dual": None if is_auto(self.dual) else check_flag("dual", self.dual),
            "intercept_scaling": check_number("intercept_scaling", self.intercept_scaling) if has_intercept else None,
            "class_weight": costs.tolist(),
            "tol": check_number("tol", self.tol),
            "max_iter": check_integer("max_iter", self.max_iter, low=0),
            "seed": 0 if self.random_state is None else draw_seed(self.random_state),
        }
        codes = labels.codes.view(np.uint32)
        self._model = _core.fit_linear_svc(X, codes, weights, options, runtime(self.n_jobs, self.verbose))
        self.classes_ = labels.classes
        warn_unless_converged(self, self._model)
        return self

    @property
    def coef_(self) -> Array:
        return read_only(self._fitted.coef())

    @property
    def intercept_(self) -> Array:
        return read_only(self._fitted.intercepts())

    @property
    def n_iter_(self) -> int:
        return max(iterations for iterations, _, _ in self._fitted.endings())

    def _to_model(self) -> tuple[Any, dict[str, Any]]:
        return self._model, {}

    def _from_model(self, file: bytes, extras: dict[str, Any] | None) -> None:
        self._model = _core.LinearSvc(file)

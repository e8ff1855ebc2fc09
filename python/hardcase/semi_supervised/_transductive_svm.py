"""The transductive SVM."""

from typing import Any, Self

from hardcase import _core
from hardcase._data import Array, ClassWeight, Data, Matrix, check_number, read_features, runtime
from hardcase.semi_supervised._base import SemiSupervisedClassifier
from hardcase.semi_supervised._priors import read_class_prior
from hardcase.svm._base import BaseKernelSVM
from hardcase.svm._solver import is_auto, kernel_options, warn_unless_converged


class TransductiveSVC(SemiSupervisedClassifier, BaseKernelSVM):
    """An SVM whose margin also avoids the unlabelled rows.

    It searches for labels for those rows, in fixed proportions, together with the machine that separates them best.
    That helps when the classes are divided by a sparse region, as in text. With more than two classes, each has a
    machine against the rest, and every machine sees all the unlabelled rows.

    Parameters
    ----------
    kernel : {"linear", "rbf", "poly", "sigmoid", "precomputed"}, default="linear"
    C : float, default=1.0
        The cost of a unit of hinge loss on a labelled row.
    C_unlabeled : float or "auto", default="auto"
        The same on an unlabelled row. "auto" makes all of them together cost as much as the labelled ones, but
        none more than `C`.
    class_prior : dict or array-like of shape (n_classes,), default=None
        Each class's share of the unlabelled rows. None is its share of the labelled ones, so give it if the labelled
        rows were not drawn at random.
    degree : int, default=3
    gamma : {"scale", "auto"} or float, default="scale"
    coef0 : float, default=0.0
        These three define the kernel, as in `hardcase.svm.SVC`.
    shrinking : bool, default=True
    tol : float, default=1e-3
    cache_size : float, default=200
    max_iter : int or "auto", default="auto"
    working_set_size : int or "auto", default="auto"
        These five control the solver, as in `hardcase.svm.SVC`. `max_iter` bounds each of its runs.
    class_weight : dict, "balanced" or None, default=None
        A factor of `C` for the labelled rows of each class.
    unlabeled : "auto", None or a label, default="auto"
        What marks unlabelled rows beside missing values. "auto" is -1 if nothing is missing.
    verbose : bool, default=False
        Whether to show a progress bar.
    n_jobs : int or None, default=None
        The number of threads; None is all cores. The result does not depend on it.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    transduction_ : ndarray of shape (n_samples,)
        The label of each training row: its own, or else the predicted one.
    unlabeled_ : label or None
        The marker that `fit` settled on.
    support_ : ndarray of shape (n_support,)
    support_vectors_ : ndarray or sparse matrix of shape (n_support, n_features)
    dual_coef_ : ndarray or sparse matrix of shape (n_machines, n_support)
        There is one machine for two classes, and otherwise one for each.
    coef_ : ndarray or sparse matrix of shape (n_machines, n_features)
        The weights, if the kernel is linear.
    intercept_ : ndarray of shape (n_machines,)
    gamma_ : float or None
    n_iter_ : ndarray of shape (n_machines,)
        The solver's steps, over all its runs.
    fit_status_ : int
        0 if every machine converged, and otherwise 1.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if `X` had column names.

    Examples
    --------
    The labelled rows alone would put the boundary at 7. The gap in the others is lower down.

    >>> from hardcase.semi_supervised import TransductiveSVC
    >>> X = [[1], [13], [-1], [0], [0.5], [6], [6.5], [8]]
    >>> TransductiveSVC().fit(X, [0, 1, -1, -1, -1, -1, -1, -1]).transduction_
    array([0, 1, 0, 0, 0, 1, 1, 1])
    """

    _model_kind = "semi_supervised.transductive_svm"

    def __init__(
        self,
        kernel: str = "linear",
        *,
        C: float = 1.0,
        C_unlabeled: float | str = "auto",
        class_prior: Data = None,
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 200,
        max_iter: int | str = "auto",
        working_set_size: int | str = "auto",
        class_weight: ClassWeight = None,
        unlabeled: Any = "auto",
        verbose: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.C = C
        self.C_unlabeled = C_unlabeled
        self.class_prior = class_prior
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.tol = tol
        self.cache_size = cache_size
        self.max_iter = max_iter
        self.working_set_size = working_set_size
        self.class_weight = class_weight
        self.unlabeled = unlabeled
        self.verbose = verbose
        self.n_jobs = n_jobs

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit on labelled and unlabelled rows together.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
            Labels, with unlabelled rows marked as `unlabeled` describes.
        sample_weight : array-like of shape (n_samples,), default=None
            A factor of each row's cost. 0 removes the row.

        Returns
        -------
        self
        """
        self._forget_fit()
        X = read_features(self, X, reset=True)
        labels = self._fit_labels(y, X.shape[0])
        weights, costs = self._read_weights(sample_weight, labels)
        options = kernel_options(self, self.kernel, X.shape[1], costs)
        cost = None if is_auto(self.C_unlabeled) else check_number("C_unlabeled", self.C_unlabeled)
        prior, run = read_class_prior(self.class_prior, labels), runtime(self.n_jobs, self.verbose)
        self._model = _core.fit_transductive_svc(X, labels.codes, weights, options, (cost, prior), run)
        warn_unless_converged(self, self._model)
        return self

    @property
    def transduction_(self) -> Array:
        codes = self._fitted.transduction()
        return self.classes_[codes]

    @property
    def dual_coef_(self) -> Matrix:
        return self._like_vectors(self._coefficients().T)

    def _to_model(self) -> tuple[Any, dict[str, Any]]:
        return self._model, {"unlabeled_": self.unlabeled_}

    def _from_model(self, file: bytes, extras: dict[str, Any] | None) -> None:
        self._model = _core.TransductiveSvc(file)
        self.unlabeled_ = None if extras is None else extras["unlabeled_"]
        if extras is None:
            self.set_params(**self._model.kernel())

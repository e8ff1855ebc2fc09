"""The kernel classifier."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from scipy import sparse

from hardcase import _core
from hardcase._data import (
    Array,
    ClassWeight,
    Data,
    Matrix,
    RandomState,
    as_matrix,
    check_choice,
    count_threads,
    draw_seed,
    read_classes,
    read_features,
    runtime,
    to_sparse,
)
from hardcase._data.portable import refuse_to_save
from hardcase.svm._base import BaseKernelSVM
from hardcase.svm._solver import kernel_options, warn_unless_converged

#: The most values to ask of a callable kernel at once when predicting.
BLOCK_VALUES = 2**22


class SVC(BaseKernelSVM):
    """A kernel support vector classifier, with one machine for each pair of classes.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a unit of hinge loss. Lower values give a smoother boundary.
    kernel : {"rbf", "linear", "poly", "sigmoid", "precomputed"} or callable, default="rbf"
        With "precomputed", `X` holds each row's kernel values with all the training rows. A callable takes two sets of
        rows and returns their kernel matrix. It is asked for one block at a time, and `X` may then also be a list of
        any objects.
    degree : int, default=3
        The power in the polynomial kernel.
    gamma : {"scale", "auto"} or float, default="scale"
        The scale of the RBF, polynomial and sigmoid kernels. "scale" is ``1 / (n_features * X.var())``, with rows
        counted by `sample_weight`, and "auto" is ``1 / n_features``.
    coef0 : float, default=0.0
        The constant in the polynomial and sigmoid kernels.
    shrinking : bool, default=True
        Whether to set aside rows that have settled. They are checked again before the fit ends.
    tol : float, default=1e-3
        The largest violation of the optimality conditions to accept, as in LIBSVM.
    cache_size : float, default=200
        The most megabytes of kernel rows to keep, on all threads together.
    class_weight : dict, "balanced" or None, default=None
        A factor of `C` for each class.
    verbose : bool, default=False
        Whether to show a progress bar.
    max_iter : int or "auto", default="auto"
        The most two-variable steps for one machine. "auto" and -1 are 10 million, or 2,000 for each row if that is
        more.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        Whether `decision_function` has a column for each class or for each pair.
    break_ties : bool, default=True
        Whether a tie in votes goes to the class with the larger sum of margins, not to the first.
    random_state : int, RandomState, Generator or None, default=None
        Accepted as in scikit-learn. The fit draws no random numbers.
    working_set_size : int or "auto", default="auto"
        The number of rows that are optimised together, from 2 up. Their kernel matrix is held in memory.
    n_jobs : int or None, default=None
        The number of threads; None is all cores. The result does not depend on it.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    class_weight_ : ndarray of shape (n_classes,)
        The factors of `C`.
    support_ : ndarray of shape (n_support,)
        The positions of the support vectors in `X`, class by class.
    support_vectors_ : ndarray or sparse matrix of shape (n_support, n_features)
        Empty for a precomputed or callable kernel.
    n_support_ : ndarray of shape (n_classes,)
    dual_coef_ : ndarray or sparse matrix of shape (n_classes - 1, n_support)
        Each support vector's coefficient against each other class, in LIBSVM's layout.
    coef_ : ndarray or sparse matrix of shape (n_pairs, n_features)
        The weights, if the kernel is linear.
    intercept_ : ndarray of shape (n_pairs,)
    gamma_ : float or None
        The `gamma` that was used, if the kernel has one.
    n_iter_ : ndarray of shape (n_pairs,)
        The steps that each machine took.
    fit_status_ : int
        0 if every machine converged, and otherwise 1.
    shape_fit_ : tuple of int
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if `X` had column names.

    Examples
    --------
    >>> from hardcase.svm import SVC
    >>> model = SVC(C=10).fit([[0, 0], [1, 1], [0, 1], [1, 0]], ["even", "even", "odd", "odd"])
    >>> model.predict([[0.9, 0.8], [0.1, 0.8]]).tolist()
    ['even', 'odd']
    """

    _model_kind = "svm.kernel"

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str | Callable[[Data, Data], Data] = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: ClassWeight = None,
        verbose: bool = False,
        max_iter: int | str = "auto",
        decision_function_shape: str = "ovr",
        break_ties: bool = True,
        random_state: RandomState = None,
        working_set_size: int | str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.working_set_size = working_set_size
        self.n_jobs = n_jobs

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit a machine for each pair of classes.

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
        self._is_pairwise()
        if self.random_state is not None:
            draw_seed(self.random_state)
        X = self._read_objects(X, reset=True) if callable(self.kernel) else read_features(self, X, reset=True)
        labels = read_classes(y, X.shape[0])
        weights, costs = self._read_weights(sample_weight, labels)
        kernel = "precomputed" if callable(self.kernel) else self.kernel
        options = kernel_options(self, kernel, X.shape[-1], costs)
        codes = labels.codes.view(np.uint32)
        if callable(self.kernel):
            count_threads(self.n_jobs)

            def block(rows: Array, columns: Array) -> Array:
                return self._call_kernel(X[rows], X[columns]).astype(np.float32, copy=False)

            # The function may not be safe to call from several threads.
            self._model = _core.fit_svc_with_kernel(block, codes, weights, options, runtime(1, self.verbose))
            self._support_objects = X[self.support_]
        else:
            self._model = _core.fit_svc(X, codes, weights, options, runtime(self.n_jobs, self.verbose))
            self._support_objects = None
        self.classes_, self.class_weight_, self.shape_fit_ = labels.classes, costs, X.shape
        warn_unless_converged(self, self._model)
        return self

    def decision_function(self, X: Data) -> Array:
        """The scores of the classes or of their pairs.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,), (n_samples, n_classes) or (n_samples, n_pairs)
            With two classes, one value that is positive for `classes_[1]`. With more, "ovr" gives each class's votes
            plus its sum of margins squeezed into (-1/3, 1/3), and "ovo" each pair's output, which is positive for its
            first class.
        """
        if self._is_pairwise() and len(self.n_support_) > 2:
            return self._ask("pair_outputs", X)
        return super().decision_function(X)

    @property
    def n_support_(self) -> Array:
        return np.array(self._fitted.n_support(), np.int32)

    @property
    def dual_coef_(self) -> Matrix:
        entries, n_classes = self._coefficients().tocoo(), len(self.classes_)
        own = np.repeat(np.arange(n_classes), self.n_support_)[entries.row]
        other = np.sum(np.triu_indices(n_classes, 1), axis=0)[entries.col] - own
        shape = (n_classes - 1, entries.shape[0])
        packed = sparse.csr_array((entries.data, (other - (other > own), entries.row)), shape)
        return self._like_vectors(to_sparse((packed.data, packed.indices, packed.indptr), shape))

    def _is_pairwise(self) -> bool:
        return check_choice("decision_function_shape", self.decision_function_shape, ("ovr", "ovo")) == "ovo"

    def _ask(self, method: str, X: Data) -> Array:
        ask = getattr(self._fitted, method)
        if self._support_objects is None:
            return super()._ask(method, X)
        X, step = self._read_objects(X, reset=False), 1 + BLOCK_VALUES // (1 + len(self.support_))
        blocks = (self._call_kernel(X[at : at + step], self._support_objects) for at in range(0, X.shape[0], step))
        return np.concatenate([ask(block, runtime(self.n_jobs)) for block in blocks])

    def _read_objects(self, X: Data, *, reset: bool) -> Matrix:
        """The rows for a callable kernel: a matrix if they are numbers, and otherwise an array of objects."""
        is_table = len(X.shape) == 2 if hasattr(X, "shape") else _is_numeric_table(X)
        return read_features(self, X, reset=reset) if is_table else np.fromiter(X, object, len(X))

    def _call_kernel(self, rows: Matrix, columns: Matrix) -> Array:
        shape = (rows.shape[0], columns.shape[0])
        if 0 in shape:
            return np.empty(shape)
        values = as_matrix(self.kernel(rows, columns), "kernel")
        values = values.toarray() if sparse.issparse(values) else values
        if values.shape != shape:
            raise ValueError(f"kernel must return a matrix of shape {shape} for these rows; got {values.shape}")
        if not (np.abs(values) <= np.finfo(np.float32).max).all():
            raise ValueError("kernel must return values within the range of float32; got NaN, inf or larger ones")
        return values

    def _to_model(self) -> tuple[Any, dict[str, Any]]:
        if self._support_objects is not None:
            refuse_to_save("An SVC with a callable kernel")
        return self._model, {
            name: getattr(self, name) for name in ("class_weight_", "shape_fit_") if hasattr(self, name)
        }

    def _from_model(self, file: bytes, extras: dict[str, Any] | None) -> None:
        self._model, self._support_objects = _core.Svc(file), None
        if extras is None:
            self.set_params(**self._model.kernel(), break_ties=self._model.break_ties())
        elif extras:
            self.class_weight_, self.shape_fit_ = extras["class_weight_"], tuple(extras["shape_fit_"])


def _is_numeric_table(rows: Sequence[Any]) -> bool:
    try:
        table = np.asarray(rows)
    except ValueError:  # The rows differ in length.
        return False
    return table.ndim == 2 and table.dtype.kind in "biuf"

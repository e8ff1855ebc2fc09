"""Transfer component analysis (Pan, Tsang, Kwok and Yang, 2011), in time linear in rows.

K is the kernel on both domains, H centres, and e holds 1 / n_source on source rows and -1 / n_target on target rows.
The components are the leading solutions of KHK w = lambda (Kee'K + mu I) w, and the embedding is KW.

With K = ZZ' and Z'Z = BB', every useful w has Z'w = Ba for a short vector a of the same length as w. Then Kw = Ga
with G = ZB, and the problem becomes G'HG a = lambda (G'ee'G + mu I) a, which needs only Z'Z and two means.

The paper gives every component one variance, which lets a classifier fit noise in the minor ones. Ours are in
proportion to the root of lambda, as in kernel PCA, so that distances stay those of the kernel.
"""

from typing import Any

import numpy as np

from hardcase._data import Array, Matrix, RandomState, check_choice, check_integer, check_number
from hardcase._schemes import member_seeds, predict_codes
from hardcase._schemes.kernels import RbfFeatures, pivoted_root
from hardcase.transfer._base import Task
from hardcase.transfer._features import WIDE, FeatureTransfer, Subspace, kernel_rank

_COMPONENTS = 30


class TCAClassifier(FeatureTransfer):
    """A classifier fitted on a few components that keep the rows' variance but not the difference between domains.

    It suits domains that differ along a few directions which have nothing to do with the class, where the class mix
    stays the same. No target labels are needed; any that are given train too. Several sources are pooled.

    Parameters
    ----------
    estimator : classifier
        It is fitted on the components, which have mean 0 and variances that sum to 1.
    n_components : "auto" or int, default="auto"
        The number of components, or the kernel's rank if that is less. "auto" is 30, but all of them for a linear
        kernel on over 1024 columns, where the classes often differ along minor ones.
    kernel : {"auto", "rbf", "linear"}, default="auto"
        The kernel. "auto" is "linear" on over 1024 columns, where a few rows cannot stand for the rest, unless `gamma`
        is a number; and otherwise "rbf".
    gamma : "median" or float, default="median"
        "rbf" is `exp(-gamma * distance**2)`. "median" is 1 over the median squared distance.
    mu : float, default=1.0
        The smaller it is, the closer the domains' means are brought.
    max_rank : "auto" or int, default="auto"
        The kernel is approximated by one of this rank: from as many rows for "rbf", and from as many singular
        directions and the classes' means for "linear". "auto" is from 128 to 256, or `n_components` if that is more.
    unlabeled : "auto", None or a label, default="auto"
        What marks unlabelled rows beside missing values.
    random_state : int, RandomState, Generator or None, default=0
        Seeds the approximation, and every `random_state` in `estimator` that is None.

    Attributes
    ----------
    estimator_ : classifier
        The fitted copy. It predicts positions in `classes_`.
    n_components_ : int
        The number of components.
    eigenvalues_ : ndarray of shape (n_components_,)
        Each component's variance over its cost in domain difference and size, in falling order.
    transduction_ : ndarray of shape (n_samples,)
        Every row's label, given or predicted.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> X, y = [[0, 0], [1, 1], [4, 1], [5, 0], [0, 9], [1, 8], [4, 8], [5, 9]], [0, 0, 1, 1, -1, -1, -1, -1]
    >>> TCAClassifier(LogisticRegression(), n_components=1, kernel="linear").fit(X, y).transduction_
    array([0, 0, 1, 1, 0, 0, 1, 1])
    """

    def __init__(
        self,
        estimator: Any,
        n_components: int | str = "auto",
        *,
        kernel: str = "auto",
        gamma: float | str = "median",
        mu: float = 1.0,
        max_rank: int | str = "auto",
        unlabeled: Any = "auto",
        random_state: RandomState = 0,
    ) -> None:
        self.estimator = estimator
        self.n_components = n_components
        self.kernel = kernel
        self.gamma = gamma
        self.mu = mu
        self.max_rank = max_rank
        self.unlabeled = unlabeled
        self.random_state = random_state

    def _fit(self, X: Matrix, task: Task) -> Array | None:
        learner, mu = self._learner(self.estimator), check_number("mu", self.mu)
        wanted = _COMPONENTS if self.n_components == "auto" else check_integer("n_components", self.n_components)
        kernel, is_wide = check_choice("kernel", self.kernel, ("auto", "rbf", "linear")), X.shape[1] > WIDE
        max_rank = kernel_rank(self.max_rank, X.shape[0], wanted)
        seed = member_seeds(self.random_state, 1)[0]
        if kernel == "rbf" or (kernel == "auto" and not (is_wide and self.gamma == "median")):
            self._kernel: RbfFeatures | Subspace = RbfFeatures(X, self.gamma, max_rank, seed)
        else:
            if self.gamma != "median":
                check_number("gamma", self.gamma)
            self._kernel = Subspace(X, max_rank, seed, task.codes)
            wanted = self._kernel.rank if is_wide and self.n_components == "auto" else wanted
        features = self._kernel.transform(X)
        mean = features.mean(axis=0)
        features -= mean
        self.eigenvalues_, self._components = _components(features, mean, task.is_target, mu, wanted)
        self.n_components_, self._offset = len(self.eigenvalues_), mean @ self._components
        features = features @ self._components
        self.estimator_ = learner.fit(features, task.codes, rows=np.flatnonzero(task.is_labeled)).estimator
        return predict_codes(self.estimator_, features[task.is_target]) if task.is_target.any() else None

    def _embed(self, X: Matrix) -> Array:
        if isinstance(self._kernel, RbfFeatures):
            return self._kernel.transform(X, self._components) - self._offset
        return self._kernel.transform(X) @ self._components - self._offset


def _components(centered: Array, mean: Array, is_target: Array, mu: float, wanted: int) -> tuple[Array, Array]:
    """The eigenvalues, and the matrix that takes centred kernel features to the components."""
    n_rows, n_target = len(centered), is_target.sum()
    scatter = centered.T @ centered
    difference = np.where(is_target, -1 / max(n_target, 1), 1 / (n_rows - n_target)) @ centered
    factor, order = pivoted_root(scatter + n_rows * np.outer(mean, mean))
    basis = factor.T[order.argsort()]
    # (dd' + mu I)^(-1/2), times sqrt(mu), shrinks the direction of d and leaves the others.
    apart = difference @ basis
    root = np.sqrt(1 + apart @ apart / mu)
    basis -= np.outer(basis @ apart, apart) / (mu * root * (1 + root))
    values, vectors = np.linalg.eigh(basis.T @ scatter @ basis)
    kept = np.flatnonzero(values > 1e-13 * values.max(initial=0))[::-1][:wanted]
    if not kept.size:
        return np.zeros(1), np.zeros((len(mean), 1))
    shares = np.sqrt(values[kept]) / np.sqrt(values[kept]).sum()
    components = basis @ vectors[:, kept] * np.sqrt(shares * n_rows / values[kept])
    # An eigenvector's sign is arbitrary, so it is fixed by the first row.
    return values[kept] / mu, components * np.where(centered[0] @ components < 0, -1, 1)

"""SVM-2K (Farquhar, Hardoon, Meng, Shawe-Taylor and Szedmak, 2005).

It minimises, over one machine f_v = w_v . features_v for each view,

    sum_v (|w_v|^2 / 2 + C sum_L hinge(y f_v)) + sum_i D_i max(0, |f_1(x_i) - f_2(x_i)| - epsilon).

Each absolute value is two hinges, so the dual is that of a linear SVM without a bias, with a linear term.
"""

from typing import Any

import numpy as np
from scipy import sparse

from hardcase._data import Data, Labels, RandomState, check_integer, check_number, draw_seed
from hardcase.multiview._base import MultiViewClassifier
from hardcase.multiview._machines import Design, solve_duals
from hardcase.multiview._views import as_matrices


class SVM2K(MultiViewClassifier):
    """One support vector machine for each view, fitted jointly so that their outputs stay close.

    Each view is first brought to a unit scale as a whole, so `C` and `epsilon` mean the same in all. More than two
    classes are each set against the rest, and with more than two views every pair is held together.

    Parameters
    ----------
    views : list, default=None
        Two or more groups of columns, each a slice, positions, a mask, names, a name prefix, or a function of `X`
        that returns one of those. None is the two halves of `X`.
    kernel : {"linear", "rbf"}, default="linear"
        The kernel of every view.
    C : float, default=1.0
        The cost of each view's hinge loss.
    D : float, default=0.1
        The cost of a labelled row's disagreement. 0 gives independent machines.
    epsilon : float, default=0.1
        How far the outputs may differ at no cost.
    unlabeled_weight : float, default=0.3
        The total cost of the unlabelled rows' disagreement, as a multiple of the labelled rows'. 0 is the paper's form.
    max_unlabeled : int, default=10_000
        The most unlabelled rows to hold the views together on. They are drawn at random.
    n_directions : int, default=20
        If there are unlabelled rows, a linear kernel is multiplied by 0.3 outside this many leading singular directions
        of its view. 0 is the plain kernel.
    gamma : "median" or float, default="median"
        The RBF kernel is `exp(-gamma |x - y|^2)`. "median" is 1 over each view's median squared distance.
    max_rank : int, default=500
        An RBF kernel on more rows is approximated from this many.
    tol : float, default=1e-4
        The solver stops when the optimality conditions hold to within this.
    max_iter : int, default=10_000
        The most passes over the rows.
    unlabeled : "auto", None or a label, default="auto"
        What marks an unlabelled row, beside a missing value.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the draws, and the order in which the solver visits rows.

    Attributes
    ----------
    estimators_ : list
        For each view, a machine with `decision_function` and `predict` on that view's columns.
    dual_gap_ : float
        How far the objective can be above its minimum, as a share of it.
    n_iter_ : int
        The most passes that any machine took.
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
        kernel: str = "linear",
        C: float = 1.0,
        D: float = 0.1,
        epsilon: float = 0.1,
        unlabeled_weight: float = 0.3,
        max_unlabeled: int = 10_000,
        n_directions: int = 20,
        gamma: float | str = "median",
        max_rank: int = 500,
        tol: float = 1e-4,
        max_iter: int = 10_000,
        unlabeled: Any = "auto",
        random_state: RandomState = None,
    ) -> None:
        self.views = views
        self.kernel = kernel
        self.C = C
        self.D = D
        self.epsilon = epsilon
        self.unlabeled_weight = unlabeled_weight
        self.max_unlabeled = max_unlabeled
        self.n_directions = n_directions
        self.gamma = gamma
        self.max_rank = max_rank
        self.tol = tol
        self.max_iter = max_iter
        self.unlabeled = unlabeled
        self.random_state = random_state

    def _fit(self, parts: list[Data], labels: Labels) -> None:
        cost, n_drawn = check_number("C", self.C), check_integer("max_unlabeled", self.max_unlabeled)
        tie, epsilon = check_number("D", self.D, ends="[)"), check_number("epsilon", self.epsilon, ends="[)")
        share = check_number("unlabeled_weight", self.unlabeled_weight, ends="[)")
        check_number("tol", self.tol)
        check_integer("max_iter", self.max_iter)
        matrices = as_matrices(parts)
        design = Design(self, matrices, labels)
        given, rng = design.given, np.random.default_rng(draw_seed(self.random_state))
        drawn = np.sort(rng.permutation(design.others)[: n_drawn if share else 0])
        costs = tie * np.repeat([1, share * len(given) / max(1, len(drawn))], [len(given), len(drawn)])
        costs, gaps = np.tile(costs, 2 * len(design.pairs)), design.gap_rows(np.concatenate([given, drawn]))
        stack = [design.labeled_rows(), gaps, -gaps]
        rows = sparse.vstack(stack, "csr") if design.is_sparse else np.vstack(stack)
        extra = np.full(len(costs), -epsilon), np.zeros(len(costs)), costs
        weights, self.n_iter_, self.dual_gap_ = solve_duals(self, rows, design.signs(), cost, extra)
        self._finish(design.machines(weights), matrices, labels)

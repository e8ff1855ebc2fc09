"""Co-regularisation (Sindhwani, Niyogi and Belkin, 2005; Ganchev, Graça, Blitzer and Taskar, 2008).

With one machine f_v = w_v . features_v for each view and c = coupling * l / u, it minimises

    sum_v (sum_L loss(y, f_v) + alpha |w_v|^2) + c sum_U sum_pairs gap(f_v, f_w).

The gap is (f_v - f_w)^2 beside the squared and the hinge loss. All that is then quadratic is w'Mw, where
M = alpha I + c G'G and G holds the gap rows. Narrow problems factor M; wide ones keep G as rows of the problem.
Beside the softmax loss the gap is the Bhattacharyya distance, -ln sum_y sqrt(p_v(y) p_w(y)).
"""

from typing import Any

import numpy as np
from scipy import linalg, optimize, sparse
from scipy.sparse.linalg import lsqr

from hardcase._data import Array, Data, Labels, Matrix, RandomState, check_choice, check_integer, check_number
from hardcase._schemes.kernels import row_blocks
from hardcase.multiview._base import MultiViewClassifier
from hardcase.multiview._machines import Design, SoftmaxMachine, ViewMachine, solve_duals, warn_unconverged
from hardcase.multiview._views import as_matrices
from hardcase.naive_bayes._model import normalize

#: The most features, over all the views, for which M is formed.
_NARROW = 2500
#: Stands for no bound on a dual variable.
_UNBOUNDED = 1e100


def bhattacharyya(first: Array, second: Array) -> tuple[Array, Array]:
    """From two tables of log probabilities: q, their normalised geometric mean, and each row's distance."""
    middle, log_overlap = normalize((first + second) / 2)
    return middle, -log_overlap


class CoRegularizedClassifier(MultiViewClassifier):
    """One kernel machine for each view, fitted jointly with a penalty for disagreeing on the unlabelled rows.

    Each view is first brought to a unit scale as a whole, so `alpha` means the same in all.

    Parameters
    ----------
    views : list, default=None
        Two or more groups of columns, each a slice, positions, a mask, names, a name prefix, or a function of `X`
        that returns one of those. None is the two halves of `X`.
    loss : {"squared", "hinge", "bhattacharyya"}, default="squared"
        "squared" is Co-RLS and "hinge" an SVM; both penalise the squared difference of the outputs, and set each of
        more than two classes against the rest. "bhattacharyya" is softmax regression with that distance between the
        views' probabilities as the penalty, and alone has `predict_proba`.
    kernel : {"linear", "rbf"}, default="linear"
        The kernel of every view.
    alpha : float, default=1.0
        The cost of each view's squared weights.
    coupling : float, default=0.1
        The mean disagreement on the unlabelled rows costs this many times the number of labelled rows. 0 gives
        independent supervised machines. The default is cautious, and worth a search up to 100.
    n_directions : int, default=20
        If there are unlabelled rows, a linear kernel is multiplied by 0.3 outside this many leading singular directions
        of its view. 0 is the plain kernel.
    gamma : "median" or float, default="median"
        The RBF kernel is `exp(-gamma |x - y|^2)`. "median" is 1 over each view's median squared distance.
    max_rank : int, default=500
        An RBF kernel on more rows is approximated from this many.
    tol : float, default=1e-4
        The tolerance of the iterative solvers.
    max_iter : int, default=10_000
        The most iterations that they take.
    unlabeled : "auto", None or a label, default="auto"
        What marks an unlabelled row, beside a missing value.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the kernel's approximation, and the order in which the hinge solver visits rows.

    Attributes
    ----------
    estimators_ : list
        For each view, a machine with `decision_function` and `predict` on that view's columns.
    n_iter_ : int
        The most iterations that any solve took, which is 1 for a direct one.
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
        loss: str = "squared",
        *,
        kernel: str = "linear",
        alpha: float = 1.0,
        coupling: float = 0.1,
        n_directions: int = 20,
        gamma: float | str = "median",
        max_rank: int = 500,
        tol: float = 1e-4,
        max_iter: int = 10_000,
        unlabeled: Any = "auto",
        random_state: RandomState = None,
    ) -> None:
        self.views = views
        self.loss = loss
        self.kernel = kernel
        self.alpha = alpha
        self.coupling = coupling
        self.n_directions = n_directions
        self.gamma = gamma
        self.max_rank = max_rank
        self.tol = tol
        self.max_iter = max_iter
        self.unlabeled = unlabeled
        self.random_state = random_state

    def _has_probabilities(self) -> bool:
        return self.loss == "bhattacharyya"

    def _fit(self, parts: list[Data], labels: Labels) -> None:
        loss = check_choice("loss", self.loss, ("squared", "hinge", "bhattacharyya"))
        alpha, coupling = check_number("alpha", self.alpha), check_number("coupling", self.coupling, ends="[)")
        check_number("tol", self.tol)
        check_integer("max_iter", self.max_iter)
        matrices = as_matrices(parts)
        design = Design(self, matrices, labels)
        tie = coupling * len(design.given) / len(design.others) if design.others.size else 0
        if loss == "bhattacharyya":
            solve = self._solve_softmax
        else:
            solve = self._solve_wide if design.is_sparse or sum(design.widths) > _NARROW else self._solve_narrow
        weights, self.n_iter_ = solve(design, alpha, tie)
        kind = SoftmaxMachine if loss == "bhattacharyya" else ViewMachine
        self._finish(design.machines(weights, kind), matrices, labels)

    def _solve_narrow(self, design: Design, alpha: float, tie: float) -> tuple[Array, int]:
        metric = alpha * np.eye(sum(design.widths))
        for block in row_blocks(len(design.others), len(metric)) if tie else ():
            gaps = design.gap_rows(design.others[block])
            metric += tie * (gaps.T @ gaps)
        rows = design.labeled_rows()
        if self.loss == "squared":
            return linalg.solve(metric + rows.T @ rows, rows.T @ design.signs(), assume_a="pos"), 1
        # With M = R'R, the variable Rw makes this an ordinary SVM with C = 1/2.
        root = linalg.cholesky(metric)
        weights, passes, _ = solve_duals(self, linalg.solve_triangular(root, rows.T, "T").T, design.signs(), 0.5)
        return linalg.solve_triangular(root, weights), passes

    def _solve_wide(self, design: Design, alpha: float, tie: float) -> tuple[Array, int]:
        labeled, signs = sparse.csr_array(design.labeled_rows()), design.signs()
        gaps = sparse.csr_array(design.gap_rows(design.others)) if tie else labeled[:0]
        n_gaps = gaps.shape[0]
        if self.loss == "squared":
            rows, columns, most = sparse.vstack([labeled, tie**0.5 * gaps], "csr"), [], 1
            for targets in np.pad(signs, ((0, n_gaps), (0, 0))).T:
                weights, ending, steps, *_ = lsqr(rows, targets, alpha**0.5, self.tol / 100, 0, 0, self.max_iter)
                if ending == 7:
                    warn_unconverged(self.max_iter)
                columns.append(weights)
                most = max(most, steps)
            return np.column_stack(columns), most
        # In the dual, a squared penalty is a free variable whose row has a column to itself.
        rows = sparse.block_array([[labeled, None], [gaps, sparse.eye_array(n_gaps) * (alpha / (tie or 1)) ** 0.5]])
        free = np.zeros(n_gaps), np.full(n_gaps, -_UNBOUNDED), np.full(n_gaps, _UNBOUNDED)
        weights, passes, _ = solve_duals(self, rows, signs, 0.5 / alpha, free)
        return weights[: labeled.shape[1]], passes

    def _solve_softmax(self, design: Design, alpha: float, tie: float) -> tuple[Array, int]:
        """The problem is not convex, so it starts from the supervised fit."""
        truth = np.eye(len(self.classes_))[design.codes]
        weights, steps = np.zeros(sum(design.widths) * truth.shape[1]), 0
        labeled = design.features(design.given)
        options = {"maxiter": self.max_iter, "gtol": self.tol / 100, "ftol": 1e-12}
        for others in [[], design.features(design.others)] if tie else [[]]:
            arguments = design, truth, labeled, others, alpha, tie
            result = optimize.minimize(_softmax_loss, weights, arguments, "L-BFGS-B", jac=True, options=options)
            weights, steps = result.x, max(steps, result.nit)
        if result.status == 1:
            warn_unconverged(self.max_iter)
        return weights.reshape(-1, truth.shape[1]), steps


def _softmax_loss(
    flat: Array, design: Design, truth: Array, labeled: list[Matrix], others: list[Matrix], alpha: float, tie: float
) -> tuple[float, Array]:
    """The objective and its gradient, over l. In view v's logits, a distance's slope is (p_v - q) / 2."""
    weights = design.split(flat.reshape(-1, truth.shape[1]))
    value, slopes = alpha * float(flat @ flat), [2 * alpha * own for own in weights]
    for view, rows in enumerate(labeled):
        logits = rows @ weights[view]
        probabilities, log_total = normalize(logits)
        value += log_total.sum() - np.vdot(truth, logits)
        slopes[view] += rows.T @ (probabilities - truth)
    logs, pulls = [], []
    for view, rows in enumerate(others):
        logits = rows @ weights[view]
        probabilities, log_total = normalize(logits)
        logs.append(logits - log_total[:, None])
        pulls.append((len(others) - 1) * probabilities)
    for first, second in design.pairs if others else ():
        middle, distances = bhattacharyya(logs[first], logs[second])
        value += tie * distances.sum()
        pulls[first] -= middle
        pulls[second] -= middle
    for view, rows in enumerate(others):
        slopes[view] += tie / 2 * (rows.T @ pulls[view])
    return float(value) / len(truth), np.concatenate(slopes).ravel() / len(truth)

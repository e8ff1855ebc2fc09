from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs, make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel

from hardcase.semi_supervised import TransductiveSVC
from hardcase.svm import SVC
from tests.reference.svm import best_objective, coefficients
from tests.svm.problems import blobs, words

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


def hide(y, per_class):
    shown = np.concatenate([np.flatnonzero(y == label)[:per_class] for label in np.unique(y)])
    return np.where(np.isin(np.arange(len(y)), shown), y, -1)


@pytest.mark.parametrize("seed", range(8))
def test_the_search_ends_at_a_balanced_labelling_no_better_than_the_best(seed):
    X, y = blobs(12, 3, seed=seed)
    labels, K = hide(y, 2), X @ X.T
    costs, hidden = np.where(labels < 0, 0.5, 1), np.flatnonzero(labels < 0)
    model = TransductiveSVC(tol=1e-7, class_prior={0: 1, 1: 1}).fit(X, labels)
    b, outputs = coefficients(model, 12), model.decision_function(X)

    def signs(positives):
        return np.where((labels == 1) | np.isin(np.arange(12), positives), 1.0, -1.0)

    # No swap helps only if the positive rows are those with the highest outputs.
    found = signs(hidden[np.argsort(outputs[hidden])[4:]])
    assert_array_equal(model.transduction_ == 1, found > 0)
    # The intercept has been moved to keep the balance. The best one puts some row on the margin.
    objective = b @ K @ b / 2 + min(costs @ np.maximum(0, 1 - found * (outputs + shift)) for shift in found - outputs)
    assert objective == pytest.approx(best_objective(K, found, costs), rel=1e-4)
    assert objective >= min(best_objective(K, signs(each), costs) for each in combinations(hidden, 4)) - 1e-5


@pytest.mark.parametrize("n_classes", [2, 3])
def test_unlabelled_text_helps(n_classes):
    X, y = words(900, n_classes=n_classes)
    labels = hide(y, 8)
    supervised = SVC(kernel="linear").fit(X[labels >= 0], y[labels >= 0]).score(X, y)
    model = TransductiveSVC().fit(X, labels)
    assert np.mean(model.transduction_ == y) > supervised + 0.03
    assert_array_equal(model.transduction_, np.where(labels < 0, model.predict(X), labels))
    assert_allclose(np.squeeze((X @ model.coef_.T).toarray() + model.intercept_), model.decision_function(X), atol=1e-9)


def test_the_balance_holds_when_every_row_is_inside_the_margin():
    X, y = words(430)
    labels = np.where(np.arange(430) < 30, y, -1)
    assert TransductiveSVC(C=1e-3, class_prior={0: 3, 1: 1}).fit(X, labels).transduction_[30:].sum() == 100
    share, found = y[:30].mean(), TransductiveSVC(C=1e-3).fit(X, labels).transduction_[30:].mean()
    assert abs(found - share) <= np.sqrt(share * (1 - share) * (1 / 30 + 1 / 400)) + 1 / 400


def test_a_kernel_follows_the_gap_between_two_moons():
    X, y = make_moons(300, noise=0.06, random_state=0)
    labels, params = hide(y, 4), {"C": 100, "tol": 1e-5}
    model = TransductiveSVC("rbf", gamma=4, **params).fit(X, labels)
    assert np.mean(model.transduction_ == y) > max(
        0.97, SVC(C=100, gamma=4).fit(X[labels >= 0], y[labels >= 0]).score(X, y)
    )
    precomputed = TransductiveSVC("precomputed", **params).fit(rbf_kernel(X, gamma=4), labels)
    assert_array_equal(precomputed.transduction_, model.transduction_)


def test_the_prior_decides_which_gap_is_taken():
    X = np.r_[0, 20, np.repeat([0, 10, 20], 30) + np.linspace(-1, 1, 90) % 0.3][:, None]
    labels = ["low", "high", *[None] * 90]
    for prior, n_high in [({"low": 2, "high": 1}, 30), ({"low": 1, "high": 2}, 60), ([2, 1], 60)]:
        assert np.sum(TransductiveSVC(class_prior=prior).fit(X, labels).transduction_[2:] == "high") == n_high
    with pytest.raises(ValueError, match="class_prior must be 2 non-negative numbers with a positive"):
        TransductiveSVC(class_prior={"low": 0, "high": 0}).fit(X, labels)


def test_unlabelled_rows_without_weight_leave_the_supervised_machine():
    X, y = blobs(200)
    labels = hide(y, 20)
    supervised = SVC(tol=1e-6).fit(X[labels >= 0], y[labels >= 0]).decision_function(X)
    model = TransductiveSVC("rbf", tol=1e-6).fit(X, labels, labels >= 0)
    assert_allclose(model.decision_function(X), supervised, atol=1e-4)


def test_a_class_without_weight_is_never_predicted():
    X, y = blobs(150, n_classes=3)
    model = TransductiveSVC(class_weight={1: 0}).fit(X, hide(y, 10))
    assert model.decision_function(X).shape == (150, 3)
    assert set(model.predict(X)) == {0, 2}


def test_the_step_limit_warns():
    X, y = blobs(200)
    with pytest.warns(ConvergenceWarning, match="reached max_iter"):
        TransductiveSVC(max_iter=2).fit(X, hide(y, 20))


def test_ctrl_c_stops_the_search(interrupt):
    X, y = blobs(100_000, 20)
    interrupt(lambda: TransductiveSVC("rbf", C=1000).fit(X, hide(y, 50)))


@pytest.mark.parametrize("n_labelled", [(6, 4), (7, 3), (200, 199), (170, 190)])
def test_an_uneven_draw_of_labels_does_not_cut_a_cluster_beside_a_wide_gap(n_labelled):
    X, y = make_blobs(400, centers=[[-6, 0], [6, 0]], random_state=0)
    shown = np.concatenate([np.flatnonzero(y == label)[:count] for label, count in enumerate(n_labelled)])
    assert TransductiveSVC().fit(X, np.where(np.isin(np.arange(400), shown), y, -1)).score(X, y) == 1


def test_the_balance_counts_weights():
    X = np.r_[-6, 6, np.linspace(-7, -5, 50), np.linspace(5, 7, 10)][:, None]
    model = TransductiveSVC(class_prior={0: 1, 1: 1}).fit(X, [0, 1, *[-1] * 60], [1] * 52 + [5] * 10)
    assert_array_equal(model.transduction_, X[:, 0] > 0)

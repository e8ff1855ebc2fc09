"""Each method against its equations."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.linalg import block_diag
from scipy.sparse.csgraph import maximum_flow
from scipy.spatial.distance import cdist
from sklearn import semi_supervised
from sklearn.datasets import make_blobs, make_moons

from hardcase.graph import affinity_graph
from hardcase.model_selection import hide_labels
from hardcase.semi_supervised import LabelPropagation, LabelSpreading, MinCutClassifier, PoissonLearning
from tests.reference import graph as reference


@st.composite
def problems(draw, most_nodes=80, most_classes=14):
    rng = np.random.default_rng(draw(st.integers(0, 10_000)))
    n_classes = draw(st.integers(2, most_classes))
    n_nodes = draw(st.integers(n_classes + 3, most_nodes))
    y = np.full(n_nodes, -1)
    y[: n_classes + 2] = np.arange(n_classes + 2) % n_classes
    return reference.random_graph(rng, n_nodes, draw(st.sampled_from([0, 0.05, 0.5]))), rng.permutation(y)


def rows_to_one(F):
    return F / F.sum(axis=1, keepdims=True)


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (LabelPropagation(), [1, 0.860942, 0.721884, -0.668693, -0.726444, -1]),
        (LabelPropagation(label_weight=1), [0.689294, 0.593442, 0.497591, -0.460926, -0.500733, -0.689294]),
        (LabelSpreading(alpha=0.5), [0.570982, 0.184229, 0.147210, -0.155324, -0.162647, -0.574785]),
        (PoissonLearning(), [2.181319, 1.872823, 1.564326, -1.520637, -1.648755, -2.255633]),
        (MinCutClassifier(), [1, 1, 1, -1, -1, -1]),
    ],
    ids=repr,
)
def test_the_worked_example(model, expected):
    model.set_params(kernel="precomputed").fit(reference.worked_example(), [1, None, None, None, None, -1])
    assert_allclose(model.scores_ @ [-1, 1], expected, atol=1e-6)
    assert_array_equal(model.transduction_, [1, 1, 1, -1, -1, -1])


@given(problems(), st.floats(0.01, 0.999))
def test_spreading(problem, alpha):
    W, y = problem
    model, F = LabelSpreading("precomputed", alpha=alpha).fit(W, y), reference.smooth(W, reference.one_hot(y), alpha)
    assert_allclose(model.scores_, F, atol=1e-6)
    assert_allclose(model.label_distributions_, rows_to_one(F), atol=1e-4)


@pytest.mark.parametrize("alpha", [0.2, 0.9])
def test_spreading_is_right_where_its_scores_are_far_below_the_tolerance(alpha):
    W, y = np.eye(121, k=1) + np.eye(121, k=-1), np.r_[0, [-1] * 119, 1]
    F = reference.smooth(W, reference.one_hot(y), alpha)
    assert F.sum(axis=1).min() < 1e-12
    assert_allclose(
        LabelSpreading("precomputed", alpha=alpha).fit(W, y).label_distributions_, rows_to_one(F), atol=1e-4
    )


def test_spreading_labels_rows_whose_scores_underflow():
    W, y = sparse.diags_array([1.0, 1.0], offsets=[1, -1], shape=(4000, 4000)), np.r_[0, [-1] * 3998, 1]
    assert_array_equal(LabelSpreading("precomputed", alpha=0.2).fit(W, y).transduction_, np.arange(4000) >= 2000)


@given(problems())
def test_harmonic(problem):
    W, y = problem
    F = reference.harmonic(W, y)
    assert_allclose(LabelPropagation("precomputed", class_mass=False).fit(W, y).label_distributions_, F, atol=1e-5)
    F[y < 0] *= np.bincount(y[y >= 0]) / np.maximum(F.sum(axis=0), 1e-300)
    assert_allclose(LabelPropagation("precomputed").fit(W, y).label_distributions_, rows_to_one(F), atol=1e-3)


@given(problems(), st.sampled_from([1e-3, 1, 1e9]))
def test_soft_constraint(problem, weight):
    W, y = problem
    assert_allclose(
        LabelPropagation("precomputed", label_weight=weight).fit(W, y).scores_, reference.soft(W, y, weight), atol=1e-5
    )


@given(problems())
def test_poisson(problem):
    W, y = problem
    model, F = PoissonLearning("precomputed").fit(W, y), reference.poisson(W, y)
    assert_allclose(model.scores_, F, atol=1e-5 * np.abs(F).max())
    assert_allclose(model.scores_[np.arange(len(y)), model.transduction_], model.scores_.max(axis=1))


@pytest.mark.parametrize("sizes", [[900, 100], [100, 600, 300]])
def test_poisson_priors_decide_how_many_rows_each_class_wins(sizes):
    X, truth = make_blobs(sizes, centers=4 * np.eye(len(sizes), 2), shuffle=False, random_state=0)
    y = hide_labels(truth, 10, random_state=0)
    for prior in (sizes, pd.Series(truth).value_counts()):
        assert_allclose(np.bincount(PoissonLearning(class_prior=prior).fit(X, y).transduction_), sizes, atol=3)


def test_poisson_solves_each_component_by_itself():
    W, first, second = reference.worked_example(), np.array([0, -1, -1, -1, 1, 1]), np.array([-1, 1, -1, -1, -1, 0])
    y = np.r_[first, np.where(second < 0, -1, second + 1), [-1, 3, -1, -1, -1, -1]]
    model = PoissonLearning("precomputed").fit(sparse.block_diag([W, 5 * W, W]), y)
    assert_allclose(model.scores_[:6, :2], reference.poisson(W, first), atol=1e-7)
    assert_allclose(model.scores_[6:12, 1:3], reference.poisson(5 * W, second), atol=1e-7)
    assert_array_equal(model.label_distributions_[12:], [[0, 0, 0, 1]] * 6)


def cut_weight(W, sides):
    return sides @ (W @ (1 - sides))


@given(problems(most_nodes=12, most_classes=2))
def test_the_cut_is_the_lightest_of_all_labellings(problem):
    W, y = problem
    every = np.tile(y, (2 ** np.sum(y < 0), 1))
    every[:, y < 0] = list(itertools.product([0, 1], repeat=np.sum(y < 0)))
    found = MinCutClassifier("precomputed").fit(W, y).transduction_
    assert_array_equal(found[y >= 0], y[y >= 0])
    assert cut_weight(W, found) == pytest.approx(min(cut_weight(W, sides) for sides in every))


def test_a_large_cut_equals_scipys_maximum_flow():
    X, truth = make_moons(1500, noise=0.25, random_state=0)
    W, y = np.round(1000 * affinity_graph(X).toarray()), np.where(np.arange(1500) < 200, truth, -1)
    network = np.pad(W, (0, 2)).astype("i4")
    network[-2, :-2], network[:-2, -1] = 10**6 * (y == 1), 10**6 * (y == 0)
    flow = maximum_flow(sparse.csr_array(network), 1500, 1501).flow_value
    assert cut_weight(W, MinCutClassifier("precomputed").fit(W, y).transduction_) == flow


def test_the_rbf_kernel_equals_scikit_learns():
    X, truth = make_moons(120, noise=0.1, random_state=0)
    y, params = np.where(np.arange(120) < 8, truth, -1), {"kernel": "rbf", "gamma": 20, "alpha": 0.8}
    ours, theirs = (
        LabelSpreading(**params).fit(X, y),
        semi_supervised.LabelSpreading(**params, tol=1e-12, max_iter=999).fit(X, y),
    )
    assert_allclose(ours.label_distributions_, theirs.label_distributions_, atol=1e-5)
    assert_allclose(ours.predict_proba(X + 0.1), theirs.predict_proba(X + 0.1), atol=1e-5)


def test_the_solver_needs_few_iterations_on_a_long_thin_graph():
    X = np.random.default_rng(0).random((30_000, 2)) * [50, 1]
    y = np.where(X[:, 0] < 0.01, 0, np.where(X[:, 0] > 49.99, 1, -1))
    model = LabelPropagation(class_mass=False).fit(X, y)
    assert_allclose(model.scores_[:, 1], X[:, 0] / 50, atol=0.05)
    assert model.n_iter_ < 150


@pytest.mark.parametrize("kernel", ["knn", "rbf"])
def test_class_mass_does_not_force_a_lone_unlabelled_row_to_a_tie(kernel):
    assert LabelPropagation(kernel).fit([[1, 0], [0, 2], [1, 3]], [0, 1, -1]).transduction_.tolist() == [0, 1, 1]


def test_a_callable_kernel_gets_the_fitted_rows_first():
    def nearest_fitted(fitted, others):
        ranks = np.abs(fitted - others.T).argsort(axis=0).argsort(axis=0)
        return (ranks < 2).astype(float)

    model = LabelSpreading(nearest_fitted).fit([[0.0], [1.0], [10.0], [11.0]], [0, -1, 1, -1])
    assert model.predict([[12.0], [-1.0]]).tolist() == [1, 0]


@pytest.mark.parametrize("holder", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("offset", [0, 1e7])
def test_all_pairs_equal_their_direct_weights(holder, metric, offset):
    """Half of the rows are moved by `offset`, where products of rows would lose every digit of their distances."""
    rng = np.random.default_rng(0)
    X = rng.integers(3, size=(300, 9)) * rng.random((300, 9)) + offset * (np.arange(300) % 2)[:, None]
    X[7], y = X[5], np.where(np.arange(150) < 12, np.arange(150) % 3, -1)
    weights = np.exp(-0.5 * cdist(X, X[:150], metric.replace("manhattan", "cityblock")) ** 2)
    model = LabelSpreading("rbf", gamma=0.5, metric=metric).fit(holder(X[:150]), y)
    assert_allclose(model.affinity_matrix_, weights[:150] - np.eye(150), rtol=1e-9, atol=1e-16)
    expected = rows_to_one(weights[150:] @ model.label_distributions_)
    assert_allclose(model.predict_proba(holder(X[150:])), expected, rtol=1e-9)
    assert_allclose(model.predict_proba(holder(X[150:152])), expected[:2], rtol=1e-9)


@pytest.mark.filterwarnings("ignore:.*no label reaches")
@pytest.mark.parametrize("Model", [LabelSpreading, LabelPropagation, PoissonLearning, MinCutClassifier])
@pytest.mark.parametrize("n_classes", [3, 7, 18])
def test_a_dense_graph_equals_the_same_one_stored_sparsely(Model, n_classes):
    """It is directed, with loops, an island and a node without edges."""
    rng = np.random.default_rng(0)
    W = block_diag(rng.random((530, 530)) ** 9, rng.random((9, 9)), 0)
    y = np.where(np.arange(540) < 40, np.arange(540) % n_classes, -1)
    dense, listed = (Model("precomputed", n_jobs=3).fit(each, y) for each in (W, sparse.csr_array(W)))
    assert_allclose(dense.label_distributions_, listed.label_distributions_, atol=1e-6)
    assert_array_equal(dense.unreached_, np.arange(540) >= 530)
    assert_array_equal(Model("precomputed", n_jobs=1).fit(W, y).scores_, dense.scores_)


@pytest.mark.parametrize("alpha", [0.5, 0.92, 0.95, 0.99])
@pytest.mark.parametrize("tol", [1e-3, 1e-8, 0])
def test_the_error_of_spreading_is_within_tol(alpha, tol):
    X, truth = make_moons(400, noise=0.2, random_state=0)
    model = LabelSpreading(alpha=alpha, tol=tol).fit(X, y := np.where(np.arange(400) < 200, truth, -1))
    F = reference.smooth(model.affinity_matrix_.toarray(), reference.one_hot(y), alpha)
    assert_allclose(model.scores_, F, rtol=0, atol=max(tol, 1e-12) * F.max())

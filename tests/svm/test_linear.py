import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm as liblinear
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.feature_selection import SelectFromModel

from hardcase import _core
from hardcase._data import runtime
from hardcase.svm import SVC, LinearSVC
from hardcase.svm._solver import kernel_options
from tests.reference.svm import dual_objective, linear_objective, solve_dual
from tests.svm.problems import blobs, words

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
SOLVERS = [{"dual": True}, {"dual": False}, {"loss": "hinge"}, {"penalty": "l1"}]
TIGHT = {"tol": 1e-7, "max_iter": 200_000}


@given(
    st.sampled_from([blobs, words]),
    st.integers(4, 200),
    st.sampled_from(SOLVERS),
    st.sampled_from([0.05, 1]),
    st.sampled_from([{}, {"fit_intercept": False}, {"intercept_scaling": 3}]),
)
def test_the_objective_is_as_low_as_liblinears(make, n_rows, solver, C, intercept):
    X, y = make(n_rows, seed=n_rows)
    weights, params = (
        np.random.default_rng(0).uniform(0.1, 2, n_rows),
        {"C": C, "max_iter": 200_000, **solver, **intercept},
    )
    ours, theirs = LinearSVC(**params, tol=1e-6), liblinear.LinearSVC(**params, tol=1e-5, random_state=0)
    ours, theirs = (linear_objective(each.fit(X, y, weights), X, y, weights) for each in (ours, theirs))
    assert ours == pytest.approx(theirs, rel=1e-4)


@pytest.mark.parametrize("solver", SOLVERS)
def test_each_class_has_the_machine_that_it_would_have_alone(solver):
    X, y = words(300, n_classes=4)
    model = LinearSVC(**solver).fit(X, y)
    assert_array_equal(model.coef_, [LinearSVC(**solver).fit(X, y == c).coef_[0] for c in range(4)])
    assert_allclose(model.decision_function(X), X @ model.coef_.T + model.intercept_, atol=1e-12)


@pytest.mark.parametrize("solver", SOLVERS)
def test_weights_equal_repeated_rows(solver):
    X, y = blobs(90, n_classes=3)
    counts, params = np.random.default_rng(0).integers(0, 4, 90), {"class_weight": {1: 3}, **solver, **TIGHT}
    repeated = LinearSVC(**params).fit(X.repeat(counts, 0), y.repeat(counts))
    assert_allclose(LinearSVC(**params).fit(X, y, counts).coef_, repeated.coef_, atol=1e-4)


def test_long_data_gives_one_result_on_any_threads():
    X, y = blobs(30_000, 20)
    assert_array_equal(LinearSVC(n_jobs=1).fit(X, y).coef_, LinearSVC(n_jobs=3).fit(X, y).coef_)


def test_columns_of_very_different_scales_cost_no_accuracy():
    X, y = blobs(2000, 6)
    scaled = X * np.logspace(0, 5, 6)
    assert LinearSVC().fit(scaled, y).score(scaled, y) == pytest.approx(LinearSVC().fit(X, y).score(X, y), abs=0.005)


@pytest.mark.parametrize("density", [0.05, 1])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_l1_penalty_gives_one_answer_however_the_columns_are_stored(density, dtype):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(403, 21)) * (rng.random((403, 21)) < density)).astype(dtype)
    y, weights = X @ rng.normal(size=21) > rng.normal(size=403), rng.integers(3, size=403)
    dense, listed = (LinearSVC("l1", **TIGHT).fit(rows, y, weights) for rows in (X, sparse.csr_array(X)))
    assert_allclose(dense.coef_, listed.coef_, atol=1e-5)


@pytest.mark.parametrize("model", [LinearSVC("l1", C=1e-6), SVC(kernel="linear", break_ties=False)])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_missing_value_is_refused_even_under_a_weight_of_zero(model, value):
    X = np.c_[np.arange(9.0), np.zeros(9)]
    model.fit(X, np.arange(9) // 3)
    X[4, 1] = value
    with pytest.raises(ValueError, match="row 4, column 1"):
        model.predict(X)


@pytest.mark.parametrize(("loss", "shape"), [("hinge", (1500, 12)), ("squared_hinge", (60, 80))])
def test_correlated_rows_take_few_passes_in_the_dual(loss, shape):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape) + 3 * rng.normal(size=(shape[0], 1)) + 2
    y = X[:, 0] - X[:, 1] > rng.normal(size=len(X))
    ours = LinearSVC(loss=loss, dual=True, tol=1e-7, max_iter=10**6).fit(X, y)
    theirs = liblinear.LinearSVC(loss=loss, dual=True, tol=1e-7, max_iter=10**7, random_state=0).fit(X, y)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-5)
    assert ours.n_iter_ < 1000 < theirs.n_iter_


def test_the_l1_penalty_selects_features():
    X = np.random.default_rng(0).normal(size=(400, 30))
    selector = SelectFromModel(LinearSVC("l1", C=0.01)).fit(X, X[:, 3] + X[:, 17] > 0)
    assert list(selector.get_support(indices=True)) == [3, 17]


@pytest.mark.parametrize("solver", SOLVERS)
def test_the_iteration_limit_holds_and_warns(solver):
    with pytest.warns(ConvergenceWarning, match="reached max_iter.*Scale the columns"):
        assert LinearSVC(**solver, max_iter=1).fit(*blobs(200)).n_iter_ == 1


@pytest.mark.parametrize(
    ("params", "name"),
    [
        ({"penalty": "l1", "loss": "hinge"}, "loss"),
        ({"penalty": "l1", "dual": True}, "dual"),
        ({"loss": "hinge", "dual": False}, "dual"),
        ({"multi_class": "crammer_singer"}, "multi_class"),
    ],
)
def test_what_is_not_offered_is_refused_by_name(params, name):
    with pytest.raises(ValueError, match=f"^{name} must be"):
        LinearSVC(**params).fit(*blobs(20))


@given(st.integers(1, 25), st.sampled_from([2, 5, "auto"]), st.integers(0, 999))
def test_both_solvers_take_a_linear_term_without_a_bias(n_rows, size, seed):
    rng = np.random.default_rng(seed)
    X, signs, scores = rng.normal(size=(n_rows, 4)) + 1, rng.choice([-1.0, 1.0], n_rows), rng.normal(size=n_rows)
    X[0] *= seed % 2
    K, targets, low, high = X @ X.T, signs - scores, np.minimum(signs, 0), np.maximum(signs, 0)
    best = solve_dual(K, targets, low, high, bias=False)

    weights, b, _, converged = _core.solve_linear_dual(X, targets, low, high, 1e-8, 100_000, 0, runtime(1))
    assert converged
    assert dual_objective(K, targets, b) == pytest.approx(dual_objective(K, targets, best), abs=1e-7)
    assert_allclose(weights, b @ X, atol=1e-9)

    options = kernel_options(SVC(tol=1e-6, working_set_size=size), "linear", 4)
    correction = _core.fit_svc_correction(X, signs[:, None], scores[:, None], None, options, runtime(1))
    assert_allclose(correction.decision_function(X, runtime(1))[:, 0], K @ best, atol=1e-3)


@pytest.mark.parametrize("solver", [{"loss": "hinge"}, {"penalty": "l1"}])
def test_ctrl_c_stops_the_solver(interrupt, solver):
    X, y = blobs(20_000, 20)
    interrupt(lambda: LinearSVC(**solver, C=1e4, tol=1e-300, max_iter=10**9).fit(X + 10, y))


@pytest.mark.parametrize("model", [LinearSVC(), SVC(kernel="linear")])
def test_edits_to_a_fit_are_refused_and_a_failed_refit_leaves_none(model):
    X, y = blobs(20)
    for name in ("coef_", "intercept_"):
        with pytest.raises(ValueError, match="read-only"):
            getattr(model.fit(X, y), name)[0] = 0
    with pytest.raises(ValueError, match="two classes"):
        model.fit(X, np.zeros(20))
    with pytest.raises(NotFittedError):
        model.predict(X)

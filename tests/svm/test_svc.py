import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import svm as libsvm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel
from sklearn.model_selection import cross_val_score

import hardcase
from hardcase.svm import SVC
from tests.reference.svm import best_objective, coefficients, dense, dual_objective
from tests.svm.problems import blobs, words

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
KERNELS = {
    "linear": {},
    "rbf": {"gamma": 0.3},
    "poly": {"gamma": 0.2, "coef0": 1.0, "degree": 3},
    "sigmoid": {"gamma": 0.01, "coef0": -0.5},
}
SIZES = st.sampled_from([2, 3, 10, 50, "auto"])


def assert_same_machine(ours, theirs, X, atol=2e-2):
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=atol)


@given(st.integers(2, 24), st.sampled_from(["linear", "rbf", "poly"]), SIZES, st.booleans(), st.integers(0, 999))
def test_the_objective_is_that_of_a_dense_qp(n_rows, kernel, size, shrinking, seed):
    X, y = blobs(n_rows, seed=seed)
    costs, signs = np.random.default_rng(seed).uniform(0.1, 5, n_rows), 2.0 * y - 1
    model = SVC(kernel=kernel, **KERNELS[kernel], working_set_size=size, shrinking=shrinking, tol=1e-6)
    b, K = coefficients(model.fit(X, y, costs), n_rows), pairwise_kernels(X, metric=kernel, **KERNELS[kernel])
    assert dual_objective(K, signs, b) == pytest.approx(best_objective(K, signs, costs), rel=1e-6)


@given(
    st.sampled_from([blobs, words]),
    st.integers(60, 500),
    st.sampled_from(list(KERNELS)),
    st.sampled_from([0.03, 1, 10]),
    SIZES,
    st.booleans(),
)
def test_the_solution_is_feasible_optimal_and_as_good_as_libsvm(make, n_rows, kernel, C, size, shrinking):
    X, y = make(n_rows, seed=n_rows)
    params, signs = {"kernel": kernel, "C": C, **KERNELS[kernel]}, 2.0 * y - 1
    model = SVC(**params, working_set_size=size, shrinking=shrinking).fit(X, y)
    b, K = coefficients(model, n_rows), pairwise_kernels(X, metric=kernel, **KERNELS[kernel])
    assert abs(b.sum()) < 1e-9
    assert np.all((b * signs >= 0) & (b * signs <= C))
    # Kernel values are float32, here as in LIBSVM.
    slopes, rounding = signs - K @ b, 8 * np.finfo("f4").eps * np.abs(K).max() * np.linalg.norm(b)
    assert slopes[b < np.maximum(C * signs, 0)].max() - slopes[b > np.minimum(C * signs, 0)].min() < 1e-3 + rounding
    theirs = dual_objective(K, signs, coefficients(libsvm.SVC(**params).fit(X, y), n_rows))
    assert dual_objective(K, signs, b) >= theirs * (1 - 1e-5)
    assert_allclose(model.decision_function(X), K @ b + model.intercept_, atol=rounding)


@pytest.mark.parametrize("make", [blobs, words])
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_fitted_attributes_are_those_of_scikit_learn(make, n_classes, kernel):
    X, y = make(60, 80, n_classes)
    params = {"kernel": kernel, "tol": 1e-7, "class_weight": {0: 2}, "break_ties": False}
    ours, theirs = SVC(**params).fit(X, y), libsvm.SVC(**params).fit(X, y)
    names = ["support_", "support_vectors_", "n_support_", "dual_coef_", "intercept_", "class_weight_", "shape_fit_"]
    for name in [*names, "fit_status_", *["coef_"] * (kernel == "linear")]:
        assert sparse.issparse(getattr(ours, name)) == sparse.issparse(getattr(theirs, name)), name
        assert_allclose(dense(getattr(ours, name)), dense(getattr(theirs, name)), atol=1e-3, err_msg=name)
    assert ours.n_iter_.shape == theirs.n_iter_.shape
    assert hasattr(ours, "coef_") == (kernel == "linear")
    X_new = make(200, 80, n_classes, seed=1)[0]
    assert_array_equal(ours.predict(X_new), theirs.predict(X_new))
    for shape in ("ovr", "ovo"):
        assert_same_machine(*(each.set_params(decision_function_shape=shape) for each in (ours, theirs)), X_new, 1e-4)


@pytest.mark.parametrize(("make", "n_columns"), [(blobs, 200), (words, 2000)])
def test_neither_cached_rows_nor_threads_change_a_bit(make, n_columns):
    X, y = make(2500, n_columns)
    fits = [SVC(C=3, cache_size=size, n_jobs=n_jobs).fit(X, y) for size, n_jobs in [(30, 1), (1e-3, 2), (1.5, 3)]]
    assert_array_equal([coefficients(fit, len(y)) for fit in fits[1:]], [coefficients(fits[0], len(y))] * 2)


@pytest.mark.parametrize("make", [blobs, words])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("kernel", KERNELS)
def test_a_row_scores_the_same_in_any_batch_and_storage(make, n_classes, kernel):
    X, y = make(900, 20, n_classes)
    model = SVC(kernel=kernel, **KERNELS[kernel], decision_function_shape="ovo").fit(X, y)
    whole = model.decision_function(X)
    for rows in (slice(0, 1), slice(5, 8), slice(100, 170)):
        assert_array_equal(model.decision_function(X[rows]), whole[rows])
    assert_allclose(model.decision_function(X.toarray() if make is words else sparse.csr_array(X)), whole, atol=1e-9)


@pytest.mark.parametrize("holder", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_distance_from_the_origin_changes_nothing(holder, kernel):
    X, y = blobs(300)
    near, far = (SVC(kernel=kernel, tol=1e-5).fit(holder(X + shift), y) for shift in (0, 1.7e9))
    assert_allclose(far.decision_function(holder(X + 1.7e9)), near.decision_function(X), atol=1e-3)


@pytest.mark.parametrize("holder", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("spacing", [30, 1e3, 3e7, 1e14])
def test_close_rows_stay_apart_in_clusters_far_from_each_other(holder, spacing):
    X, y = blobs(240, 2)
    X[:, 0] += np.arange(240) % 4 * spacing
    K = np.exp(-cdist(X, X, "sqeuclidean"))
    model, exact = SVC(gamma=1, tol=1e-5).fit(holder(X), y), libsvm.SVC(kernel="precomputed", tol=1e-5).fit(K, y)
    for rows in (slice(None), slice(3)):
        assert_allclose(model.decision_function(holder(X[rows])), exact.decision_function(K[rows]), atol=1e-3)


def test_a_row_far_from_every_support_vector_gets_the_intercept():
    model = SVC().fit(*blobs(100))
    assert_allclose(model.decision_function(np.full((1, 5), 1e300)), model.intercept_)


def test_a_very_wide_sparse_matrix_is_not_made_dense():
    X, y = words(400, n_classes=6)
    wide = sparse.csr_matrix((X.data, X.indices * 10_000, X.indptr), (400, 3_000_000))
    for kernel in ("linear", "rbf"):
        on_wide, on_narrow = (SVC(kernel=kernel, gamma=0.3, decision_function_shape="ovo").fit(x, y) for x in (wide, X))
        assert_allclose(on_wide.decision_function(wide), on_narrow.decision_function(X), atol=1e-4)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_weights_equal_repeated_rows(kernel):
    X, y = blobs(120, n_classes=3)
    counts = np.random.default_rng(0).integers(0, 4, 120)
    params = {"kernel": kernel, "tol": 1e-6, "class_weight": "balanced", "decision_function_shape": "ovo"}
    assert_same_machine(
        SVC(**params).fit(X, y, counts), SVC(**params).fit(X.repeat(counts, 0), y.repeat(counts)), X, 1e-3
    )


def test_support_indexes_the_callers_rows_when_some_weigh_nothing():
    X, y = blobs(80)
    model, without = SVC().fit(X, y, np.arange(80) >= 5), SVC().fit(X[5:], y[5:])
    assert_array_equal(model.support_, without.support_ + 5)
    assert_array_equal(model.support_vectors_, X[model.support_])


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("present", [[1, 2, 3], [0, 3], [2]])
def test_classes_without_weight_keep_their_columns_and_never_win(kernel, present):
    X, y = blobs(120, n_classes=4)
    model = pickle.loads(pickle.dumps(SVC(kernel=kernel).fit(X, y, np.isin(y, present))))
    assert model.decision_function(X).shape == (120, 4)
    assert model.dual_coef_.shape == (3, len(model.support_))
    assert list(np.flatnonzero(model.n_support_)) == (present if len(present) > 1 else [])
    assert list(np.unique(model.predict(X))) == present


def test_renaming_classes_changes_nothing_even_where_votes_tie():
    X, y = blobs(150, 2, 5)
    grid, names = np.random.default_rng(0).uniform(-4, 4, (5000, 2)), np.array([3, 0, 4, 2, 1])
    model = SVC(kernel="linear").fit(X, y)
    votes = np.sort(model.decision_function(grid).round())
    assert np.any(votes[:, -1] == votes[:, -2])
    assert_array_equal(SVC(kernel="linear").fit(X, names[y]).predict(grid), names[model.predict(grid)])


def test_precomputed_and_callable_kernels_equal_the_built_in_one():
    X, y = blobs(1500, n_classes=3)
    shapes = []

    def kernel(A, B):
        shapes.append((len(A), len(B)))
        return rbf_kernel(A, B, gamma=0.2)

    params = {"tol": 1e-5, "decision_function_shape": "ovo"}
    built_in, called = SVC(gamma=0.2, **params).fit(X, y), SVC(kernel=kernel, **params).fit(X, y)
    assert max(rows for rows, _ in shapes) <= 512
    assert_same_machine(called, built_in, X, 1e-3)
    K = kernel(X, X)
    precomputed = SVC(kernel="precomputed", **params).fit(K, y)
    assert_allclose(precomputed.decision_function(K[:50]), built_in.decision_function(X[:50]), atol=1e-3)
    assert cross_val_score(SVC(kernel="precomputed"), K[:300, :300], y[:300]).mean() > 0.5


def shared_letters(A, B):
    return [[len(set(a) & set(b)) for b in B] for a in A]


def test_a_callable_kernel_takes_any_objects_and_pickles(tmp_path):
    model = SVC(kernel=shared_letters).fit(["banana", "bandana", "kiwi", "wiki"], [0, 0, 1, 1])
    assert list(pickle.loads(pickle.dumps(model)).predict(["kick", "nab"])) == [1, 0]
    with pytest.raises(TypeError, match=r"kernel cannot go in a model file.*pickle"):
        hardcase.save(model, tmp_path / "model")


@pytest.mark.parametrize(
    ("kernel", "error", "message"),
    [
        (lambda A, B: 1 / 0, ZeroDivisionError, "division"),
        (lambda A, B: A, ValueError, r"kernel must return a matrix of shape \(20, 20\)"),
        (lambda A, B: A @ B.T * np.nan, ValueError, "kernel must return values.*NaN"),
        ("precomputed", ValueError, "square matrix.*20 x 5"),
    ],
)
def test_a_faulty_kernel_is_reported(kernel, error, message):
    with pytest.raises(error, match=message):
        SVC(kernel=kernel).fit(*blobs(20))


@pytest.mark.parametrize("gamma", ["scale", "auto", 1.0])
def test_two_huge_rows_end_with_advice_to_scale(gamma):
    with pytest.warns(ConvergenceWarning, match="Scale the columns"):
        model = SVC(kernel="poly", degree=2, gamma=gamma).fit([[1e5, 1e5 + 1], [1e5 + 2, 1e5]], [0, 1])
    assert model.fit_status_ == 1


@pytest.mark.parametrize(("kernel", "scale"), [("poly", 1e10), ("linear", 1e30), ("rbf", 1e200)])
def test_values_that_would_overflow_are_refused(kernel, scale):
    X, y = blobs(20)
    with pytest.raises(ValueError, match=r"X must be small enough.*scale it"):
        SVC(kernel=kernel, gamma="scale" if kernel == "rbf" else 1).fit(X * scale, y)


def test_the_step_limit_holds_and_warns():
    with pytest.warns(ConvergenceWarning, match="reached max_iter in 3 of 3"):
        model = SVC(max_iter=7).fit(*blobs(900, n_classes=3))
    assert list(model.n_iter_) == [7, 7, 7]


def test_a_fit_that_is_cut_off_on_unscaled_columns_still_classifies():
    X, y = load_breast_cancer(return_X_y=True)
    with pytest.warns(ConvergenceWarning, match="Scale the columns"):
        assert SVC(kernel="linear", C=100).fit(X, y).score(X, y) > 0.94


def test_identical_rows_with_both_labels_are_solved():
    model = SVC().fit(np.ones((900, 3)), np.arange(900) % 3 == 0)
    assert_allclose(model.decision_function(np.ones((1, 3))), -1, atol=1e-3)


def test_probabilities_come_from_calibration():
    X, y = blobs(200)
    assert CalibratedClassifierCV(SVC(), ensemble=False).fit(X, y).predict_proba(X)[y == 1, 1].mean() > 0.6


@pytest.mark.parametrize("n_classes", [2, 5])
def test_ctrl_c_stops_the_solver(interrupt, n_classes):
    X = np.random.default_rng(0).normal(size=(150_000, 20))
    interrupt(lambda: SVC(C=1000).fit(X, np.arange(len(X)) % n_classes))

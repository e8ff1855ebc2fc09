"""Graph classifiers on awkward data."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import normalize

from hardcase.graph import affinity_graph
from hardcase.model_selection import LabeledKFold
from hardcase.neighbors import kneighbors_graph
from hardcase.semi_supervised import LabelPropagation, LabelSpreading, MinCutClassifier, PoissonLearning

SOLVED = [LabelSpreading, LabelPropagation, PoissonLearning]
every = pytest.mark.parametrize("Model", [*SOLVED, MinCutClassifier])
X, TRUTH = make_blobs([40, 40, 40], centers=[[0, 0], [5, 0], [0, 5]], cluster_std=0.9, shuffle=False, random_state=0)
y = np.where(np.arange(120) % 10 == 0, TRUTH, -1)


@every
@pytest.mark.parametrize("kernel", ["knn", "rbf"])
def test_blobs_are_labelled(Model, kernel):
    model = Model(kernel).fit(X, y)
    assert np.mean(model.transduction_ == TRUTH) > 0.95
    assert model.score(X + 0.01, TRUTH) > 0.95
    assert not model.unreached_.any()


@every
@pytest.mark.parametrize("kernel", ["knn", "rbf"])
def test_an_island_gets_the_priors_a_flag_and_a_warning(Model, kernel):
    rows, labels = np.vstack([X[:80], X[80:] + 1000]), np.r_[y[:70], [-1] * 50]
    with pytest.warns(UserWarning, match="^40 rows"):
        model = Model(kernel).fit(rows, labels)
    assert_array_equal(model.unreached_, np.arange(120) >= 80)
    assert_allclose(model.label_distributions_[80:], [[4 / 7, 3 / 7]] * 40)


@every
@pytest.mark.parametrize("params", [{}, {"bandwidth": "global"}, {"kernel": "rbf"}])
def test_a_far_query_follows_the_nearest_rows(Model, params):
    assert_array_equal(Model(**params).fit(X, y).predict([[1000, 0], [0, 1000], [-1000, -1000]]), [1, 2, 0])


@every
@pytest.mark.parametrize("params", [{}, {"bandwidth": "global"}, {"kernel": "rbf"}])
@pytest.mark.parametrize(
    "moved", [X * 1000, X + 1e6, X * 1e-200, X * 1e-309], ids=["scaled", "shifted", "tiny", "subnormal"]
)
def test_units_and_origin_change_nothing(Model, params, moved):
    assert_allclose(
        Model(**params).fit(moved, y).label_distributions_, Model(**params).fit(X, y).label_distributions_, atol=1e-6
    )


@every
@pytest.mark.parametrize("scale", [1e-300, 1e-20, 1e300])
def test_the_scale_of_a_graph_changes_nothing(Model, scale):
    plain, scaled = (Model("precomputed").fit(affinity_graph(X) * factor, y) for factor in (1, scale))
    assert_allclose(scaled.label_distributions_, plain.label_distributions_, atol=1e-6)


@pytest.mark.parametrize("Model", SOLVED)
@pytest.mark.parametrize("label", [-1, 1])
def test_an_outlier_with_vanishing_weights_disturbs_nothing(Model, label):
    model = Model(bandwidth=1.0).fit(np.vstack([X, [[40, 0]]]), np.r_[y, label])
    assert np.mean(model.transduction_[:-1] == TRUTH) > 0.95
    assert model.transduction_[-1] == 1


@every
def test_thirty_copies_of_a_row(Model):
    model = Model().fit(np.vstack([X, [X[45]] * 30]), np.r_[y, [-1] * 30])
    assert_array_equal(model.transduction_[120:], [1] * 30)


@every
def test_a_precomputed_graph_takes_cross_affinities(Model):
    model, links = Model("precomputed").fit(rbf_kernel(X, gamma=1), y), rbf_kernel(X[::7] + 0.1, X, gamma=1)
    expected = links @ model.label_distributions_ / links.sum(axis=1, keepdims=True)
    for given in (links, sparse.coo_array(links)):
        assert_allclose(model.predict_proba(given), expected)
    assert_allclose(Model(lambda a, b: rbf_kernel(a, b, gamma=1)).fit(X, y).predict_proba(X[::7] + 0.1), expected)
    assert_allclose(model.predict_proba(np.zeros((1, 120))), [[1 / 3] * 3])
    with pytest.raises(ValueError, match="negative weight"):
        model.predict(-links)


@every
def test_a_directed_graph_is_averaged_with_its_transpose(Model):
    W = kneighbors_graph(X, 6, include_self=True)
    directed, symmetric = (Model("precomputed").fit(each, y) for each in (W, (W + W.T) / 2))
    assert_array_equal(directed.label_distributions_, symmetric.label_distributions_)


@every
def test_a_negative_weight_is_refused(Model):
    W = affinity_graph(X).tolil()
    W[3, 4] = -0.5
    with pytest.raises(ValueError, match=r"negative weight, -0\.5 at row 3, column 4"):
        Model("precomputed").fit(W, y)


@every
@pytest.mark.parametrize("holder", [list, lambda labels: np.array(labels, object), pd.Series])
@pytest.mark.parametrize("blank", [-1, None, np.nan, ""])
def test_two_string_classes_and_a_blank(Model, holder, blank):
    model = Model().fit([[0], [5], [1]], holder(["a", "b", blank]))
    assert model.classes_.tolist() == ["a", "b"]
    assert model.transduction_[2] == "a"


@every
def test_minus_one_and_one_are_two_classes(Model):
    signs = 2 * TRUTH[:80] - 1
    with pytest.warns(UserWarning, match="nothing is unlabelled"):
        assert np.mean(Model().fit(X[:80], signs).transduction_ == signs) > 0.95


@every
def test_one_class_labels_everything(Model):
    model = Model().fit(X[:40], ["only"] + [None] * 39)
    assert_array_equal(model.label_distributions_, np.ones((40, 1)))
    assert model.predict([[9, 9]]) == ["only"]


@every
def test_a_graph_without_edges(Model):
    with pytest.warns(UserWarning, match="^1 rows"):
        model = Model("precomputed").fit(np.zeros((3, 3)), ["a", None, "b"])
    assert_allclose(model.label_distributions_, [[1, 0], [0.5, 0.5], [0, 1]])


@every
@pytest.mark.parametrize("kernel", ["knn", "precomputed"])
def test_cross_validation_trains_on_unlabelled_rows_and_never_scores_them(Model, kernel):
    rows, truth = make_blobs([20, 20], centers=[[0, 0], [9, 9]], shuffle=False, random_state=0)
    labels = np.where(np.arange(40) % 5 == 0, truth, -1)
    data = affinity_graph(rows) if kernel == "precomputed" else rows
    assert_array_equal(cross_val_score(Model(kernel), data, labels, cv=LabeledKFold(4)), np.ones(4))


@pytest.mark.parametrize("Model", SOLVED)
def test_a_solver_that_is_cut_short_says_so(Model):
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        assert Model(max_iter=1).fit(X, y).n_iter_ == 1


def test_all_pairs_of_too_many_rows_are_refused_at_once():
    with pytest.raises(MemoryError, match="all pairs of 1000000 rows"):
        LabelSpreading("rbf").fit(np.zeros((1_000_000, 1)), np.arange(1_000_000) % 3 - 1)


def test_many_rows_switch_to_an_approximate_search_unless_told_not_to():
    rows, truth = make_blobs(21_000, 40, centers=12, random_state=0)
    labels = np.where(np.arange(21_000) < 200, truth, -1)
    assert 0.99 <= PoissonLearning().fit(rows, labels).neighbor_recall_ < 1
    assert PoissonLearning(algorithm="exact").fit(rows, labels).neighbor_recall_ == 1


@pytest.mark.skipif(sys.platform != "linux", reason="peak memory is read from /proc")
def test_memory_is_linear_at_100_000_rows():
    script = """if True:
        import numpy as np, re
        from hardcase.semi_supervised import LabelSpreading
        peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
        X = np.random.default_rng(0).random((100_000, 3))
        y, before = np.where(np.arange(100_000) < 99, X[:, 0] > 0.5, -1), peak()
        LabelSpreading(n_jobs=2).fit(X, y)
        print(peak() - before)
    """
    assert int(subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout) < 200_000


@pytest.mark.parametrize("Model", SOLVED)
@pytest.mark.parametrize("copies", [6, 25])
@pytest.mark.parametrize("bandwidth", ["local", "global"])
def test_repeated_rows_do_not_cut_the_graph_apart(Model, copies, bandwidth):
    model = Model(bandwidth=bandwidth).fit(np.repeat(X, copies, axis=0), np.repeat(y, copies))
    assert not model.unreached_.any()
    assert np.mean(model.transduction_ == np.repeat(TRUTH, copies)) > 0.95


@pytest.mark.parametrize("Model", SOLVED)
@pytest.mark.parametrize("holder", [np.asarray, sparse.csr_array])
def test_empty_documents_do_not_become_every_rows_neighbours(Model, holder):
    rng, topic = np.random.default_rng(0), np.arange(400) % 2
    rows = np.zeros((410, 900))
    np.put_along_axis(
        rows[:400], rng.integers(0, 300, (400, 16)) + 300 * np.repeat(np.c_[topic, topic * 0 + 2], 8, 1), 1, 1
    )
    model = Model().fit(holder(normalize(rows)), np.r_[topic[:10], [-1] * 400])
    assert np.mean(model.transduction_[:400] == topic) > 0.85


def test_a_tie_between_whole_numbers_is_exact_in_any_batch():
    model = LabelPropagation("rbf", gamma=20).fit([[0], [2], [11]], [0, 1, 0])
    for n_rows in (1, 50):
        assert_array_equal(model.predict_proba([[1]] * n_rows), [[0.5, 0.5]] * n_rows)


def test_gamma_is_refused_where_it_would_do_nothing():
    with pytest.raises(ValueError, match="gamma must be None unless kernel='rbf'"):
        LabelSpreading(gamma=20).fit(X, y)


def test_a_failed_refit_does_not_serve_old_results_under_new_names():
    model = LabelSpreading().fit(X, y).set_params(bandwidth="wide")
    with pytest.raises(ValueError, match="bandwidth"):
        model.fit(X, np.array(["a", "b", "c", None])[y])
    with pytest.raises(NotFittedError):
        model.predict(X)


@pytest.mark.parametrize(
    ("labels", "marker"), [(np.r_[y[:-1], np.nan], "-1"), (np.array(["a", "b", np.nan])[y], "'nan'")]
)
def test_a_class_that_looks_like_a_blank_is_pointed_out(labels, marker):
    with pytest.warns(UserWarning, match=f"unlabeled={marker}"):
        LabelSpreading().fit(X, labels)

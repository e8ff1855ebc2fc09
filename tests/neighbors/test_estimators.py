import gc
import pickle

import numpy as np
import pytest
import sklearn.neighbors
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.manifold import Isomap
from sklearn.pipeline import make_pipeline

import hardcase
from hardcase.neighbors import KNeighborsClassifier, KNeighborsTransformer, NearestNeighbors, kneighbors_graph

rng = np.random.default_rng(0)
X, QUERIES = rng.standard_normal((2, 120, 5))
y = rng.integers(0, 3, 120)


@pytest.mark.parametrize("params", [{}, {"weights": "distance"}, {"p": 1}, {"metric": "cosine", "n_neighbors": 9}])
@pytest.mark.parametrize("queries", [QUERIES, X, None], ids=["new", "fitted", "left out"])
def test_the_classifier_equals_scikit_learns(params, queries):
    ours, theirs = KNeighborsClassifier(**params).fit(X, y), sklearn.neighbors.KNeighborsClassifier(**params).fit(X, y)
    assert_allclose(ours.predict_proba(queries), theirs.predict_proba(queries), atol=1e-9)
    assert_array_equal(ours.predict(queries), theirs.predict(queries))


@pytest.mark.parametrize(("cost", "expected"), [(1.04, "normal"), (1.041, "rare")])
def test_49_rare_votes_beat_51_above_the_cost_ratio_51_to_49(cost, expected):
    model = KNeighborsClassifier(100, class_weight={"rare": cost}).fit(X[:100], ["rare"] * 49 + ["normal"] * 51)
    assert model.predict(QUERIES[:1]) == [expected]


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_a_row_of_zero_weight_is_as_if_absent(weights):
    kept = np.arange(120) % 3 > 0
    weighted = KNeighborsClassifier(weights=weights).fit(X, y, sample_weight=kept)
    without = KNeighborsClassifier(weights=weights).fit(X[kept], y[kept])
    assert_allclose(weighted.predict_proba(X), without.predict_proba(X))
    assert_allclose(weighted.predict_proba(None)[kept], without.predict_proba(None))
    assert_array_equal(weighted.kneighbors(X, 1)[1].ravel(), np.arange(120))


def test_a_voting_rule_set_after_fit_is_used_and_saved(tmp_path):
    model = KNeighborsClassifier().fit(X, y).set_params(n_neighbors=1)
    hardcase.save(model, tmp_path / "model")
    assert_array_equal([model.predict(X), hardcase.load(tmp_path / "model").predict(X)], [y, y])


@pytest.mark.parametrize("mode", ["connectivity", "distance"])
@pytest.mark.parametrize("include_self", [True, False, "auto"])
def test_graphs_equal_scikit_learns(mode, include_self):
    ours, theirs = (
        f(X, 4, mode=mode, include_self=include_self) for f in (kneighbors_graph, sklearn.neighbors.kneighbors_graph)
    )
    assert type(ours) is type(theirs)
    assert_array_equal(ours.indices, theirs.indices)
    assert_allclose(ours.data, theirs.data)


def test_scikit_learn_can_use_the_transformer():
    embed = make_pipeline(KNeighborsTransformer(n_neighbors=8), Isomap(n_neighbors=8, metric="precomputed"))
    assert_allclose(embed.fit_transform(X), Isomap(n_neighbors=8).fit_transform(X), atol=1e-8)


def test_sparse_rows_outlive_changes_to_the_matrix_that_held_them():
    held = sparse.csr_array(X)
    search = NearestNeighbors().fit(held)
    held.data, held.indices = held.data.copy(), held.indices.copy()
    gc.collect()
    assert_array_equal(search.kneighbors()[1], pickle.loads(pickle.dumps(NearestNeighbors().fit(X))).kneighbors()[1])


def test_more_neighbours_than_rows():
    search = NearestNeighbors(4).fit(X[:4])
    assert search.kneighbors(QUERIES)[1].shape == (120, 4)
    with pytest.raises(ValueError, match=r"n_neighbors must be .* below the number of fitted rows.* 4; got 4"):
        search.kneighbors()
    with pytest.raises(ValueError, match=r"n_neighbors must be .* 4; got 5"):
        search.kneighbors(QUERIES, 5)


@pytest.mark.parametrize("holder", [np.asarray, sparse.csr_array])
def test_nan_is_refused_with_its_place(holder):
    holed = X.copy()
    holed[7, 3] = np.nan
    with pytest.raises(ValueError, match="NaN at row 7, column 3"):
        NearestNeighbors().fit(holder(holed))
    with pytest.raises(ValueError, match="NaN at row 7, column 3"):
        NearestNeighbors().fit(X).kneighbors(holder(holed))


@pytest.mark.parametrize(
    "params",
    [{"algorithm": "ball_tree"}, {"p": 3}, {"metric": "precomputed"}, {"metric": "cosine", "algorithm": "kd_tree"}],
)
def test_options_that_we_lack_are_refused_by_name(params):
    with pytest.raises(ValueError, match=f"{next(iter(params))} must be"):
        NearestNeighbors(**params).fit(X)


def test_an_answer_too_large_for_memory_is_refused_at_once():
    with pytest.raises(MemoryError, match="n_neighbors=999999"):
        NearestNeighbors(999_999).fit(np.zeros((1_000_000, 1))).kneighbors()


@pytest.mark.parametrize("algorithm", ["brute", "kd_tree", "approximate"])
def test_ctrl_c(interrupt, algorithm):
    rows = np.random.default_rng(0).random((600_000, 40), "f4")
    interrupt(NearestNeighbors(algorithm=algorithm, metric="manhattan", n_jobs=2).fit(rows).kneighbors)

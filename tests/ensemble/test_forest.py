import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import ensemble as peer
from sklearn.base import clone
from sklearn.datasets import load_digits, make_classification, make_friedman1

import hardcase
from hardcase.ensemble import (
    AdaBoostClassifier,
    BaggingClassifier,
    BalancedRandomForestClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
)
from hardcase.tree import DecisionTreeClassifier, export_text
from tests.reference.splits import scored_splits

X, y = make_classification(400, 8, n_informative=5, n_classes=3, flip_y=0.1, random_state=0)


def forest(n_estimators=20, **params):
    return RandomForestClassifier(n_estimators, random_state=0, **params)


def test_it_is_as_accurate_as_scikit_learns():
    for name, (rows, targets) in {
        "RandomForestClassifier": load_digits(return_X_y=True),
        "RandomForestRegressor": make_friedman1(1000, random_state=0),
    }.items():
        ours, theirs = (
            getattr(module, name)(60, oob_score=True, random_state=0).fit(rows, targets)
            for module in (hardcase.ensemble, peer)
        )
        assert ours.oob_score_ == pytest.approx(theirs.oob_score_, abs=0.015)
        assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=0.025)


@pytest.mark.parametrize("weights", [None, np.arange(400) % 4 * 0.3], ids=["plain", "weighted"])
def test_predictions_and_out_of_bag_scores_follow_from_the_trees_and_their_draws(weights):
    model = forest(40, oob_score=True, min_samples_leaf=3).fit(X, y, weights)
    each = np.array([tree.predict_proba(X) for tree in model.estimators_])
    is_out = np.array([np.bincount(rows, minlength=400) == 0 for rows in model.estimators_samples_])
    expected = np.einsum("trc,tr->rc", each, is_out / is_out.sum(axis=0))
    assert_allclose(model.predict_proba(X), each.mean(axis=0))
    assert_allclose(np.vstack([model.predict_proba(row[None]) for row in X[:9]]), each.mean(axis=0)[:9])
    assert_allclose(model.oob_decision_function_, expected)
    assert model.oob_score_ == np.average(
        expected.argmax(axis=1) == y, weights=None if weights is None else weights > 0
    )
    paths, starts = model.decision_path(X)
    assert paths.toarray()[np.arange(400)[:, None], model.apply(X) + starts[:-1]].all()


def test_with_every_column_it_is_bagging():
    model = forest(5, max_features=None, max_depth=2).fit(X, y)
    for tree, rows in zip(model.estimators_, model.estimators_samples_, strict=True):
        alone = DecisionTreeClassifier(max_depth=2).fit(X[rows], y[rows])
        assert_allclose(tree.predict_proba(X), alone.predict_proba(X))


@pytest.mark.parametrize("per_projection", [1, 3])
def test_each_split_is_the_best_on_its_own_candidate(per_projection):
    rows, labels = np.where(np.random.default_rng(0).random((60, 8)) < 0.05, np.nan, X[:60]), y[:60]
    for member in forest(3, bootstrap=False, features_per_projection=per_projection).fit(rows, labels).estimators_:
        tree, reaches = member.tree_, member.decision_path(rows).toarray().astype(bool)
        assert_array_equal(tree.n_node_samples, reaches.sum(axis=0))
        assert len(tree.projections) > tree.n_leaves / 2 or per_projection == 1
        for node in np.flatnonzero(tree.children_left >= 0):
            terms = tree.projections.get(node, [(tree.feature[node], 1)])
            values = sum(weight * rows[reaches[:, node], column] for column, weight in terms)
            splits = scored_splits(values[:, None], labels[reaches[:, node]], np.ones(len(values)), "gini")
            children = [tree.children_left[node], tree.children_right[node]]
            assert tree.impurity[children] @ tree.n_node_samples[children] == pytest.approx(min(s[0] for s in splits))


def test_projections_find_a_slanted_boundary_whatever_the_units():
    rows = np.random.default_rng(0).normal(size=(3000, 3))
    labels, scaled = rows.sum(axis=1) > 0, rows * [1e-200, 1, 1e200] + [0, 1e6, 0]
    plain, slanted = (
        forest(max_features=8, features_per_projection=size).fit(scaled[:200], labels[:200]) for size in (1, 3)
    )
    assert slanted.score(scaled[200:], labels[200:]) > plain.score(scaled[200:], labels[200:]) + 0.03
    assert " * feature_" in export_text(slanted.estimators_[0])


def test_constant_columns_do_not_count_towards_max_features():
    rows = np.column_stack([X[:, :2], np.zeros((400, 8))])
    roots = {tree.tree_.feature[0] for tree in forest(max_features=2, bootstrap=False).fit(rows, y).estimators_}
    assert roots == {DecisionTreeClassifier().fit(rows, y).tree_.feature[0]}


@pytest.mark.parametrize(("name", "count"), [("sqrt", 8), ("log2", 6), ("breiman", 7), (0.1, 6), (None, 64)])
def test_max_features_by_name(name, count):
    assert forest(1, max_features=name).fit(np.tile(X, 8), y).estimators_[0].max_features_ == count


@pytest.mark.parametrize("kind", [RandomForestClassifier, RandomForestRegressor])
def test_rows_copied_into_cache_give_the_trees_that_sparse_rows_do(kind):
    rng = np.random.default_rng(0)
    rows = rng.integers(400, size=(6000, 100)) * (rng.random((6000, 100)) < 0.5)
    labels = (rows[:, :9].sum(axis=1) // 300) % 3
    dense, held = (kind(2, max_features=9, random_state=0).fit(each, labels) for each in (rows, sparse.csr_array(rows)))
    assert_array_equal(dense.predict(rows + 0.25), held.predict(rows + 0.25))


def test_a_class_weight_of_10000_is_predicted_more():
    counts = [np.sum(forest(class_weight={1: w}).fit(X[:200], y[:200]).predict(X[200:]) == 1) for w in (1, 10, 10_000)]
    assert counts[0] < counts[1] < counts[2]


@pytest.mark.parametrize("max_depth", [None, 3])
def test_without_a_bootstrap_a_heavier_class_loses_no_row(max_depth):
    models = [forest(bootstrap=False, max_depth=max_depth, class_weight={1: w}) for w in (0, 1, 1.5, 10, 10_000)]
    chosen = np.array([model.fit(X[:200], y[:200]).predict(X[200:]) == 1 for model in models])
    assert (chosen[1:] >= chosen[:-1]).all()
    assert 0 == chosen[0].sum() < chosen[1].sum() < chosen[3].sum()
    tilted = models[1].predict_proba(X) * np.where(models[1].classes_ == 1, 10, 1)
    assert_allclose(pickle.loads(pickle.dumps(models[3])).predict_proba(X), tilted / tilted.sum(axis=1, keepdims=True))


@pytest.mark.parametrize(
    "model",
    [
        RandomForestClassifier(20, oob_score=True, class_weight={1: 2}),
        RandomForestClassifier(7, bootstrap=False, class_weight={1: 5}),
        BalancedRandomForestClassifier(40, oob_score=True),
    ],
)
def test_parts_join_into_the_forest_of_one_fit(model):
    model, weights = clone(model).set_params(random_state=3), 1 + np.arange(400) % 2
    parts = [clone(model)._grow_part(X, y, weights, part, 3) for part in range(3)]
    joined, whole = clone(model)._fit_from_parts(X, y, weights, parts), model.fit(X, y, weights)
    assert_array_equal(joined.predict_proba(X), whole.predict_proba(X))
    assert getattr(joined, "oob_score_", None) == getattr(whole, "oob_score_", None)


@pytest.mark.parametrize("params", [{}, {"min_samples_leaf": 5}, {"max_depth": 1}, {"features_per_projection": 2}])
def test_batches_and_single_rows_predict_the_most_probable_class(params):
    model = forest(60, **params).fit(X[:200], y[:200])
    rows = np.where(np.random.default_rng(0).random(X.shape) < 0.05, np.nan, X)
    one_by_one = np.vstack([model.predict_proba(row[None]) for row in rows])
    assert_array_equal(model.predict_proba(rows), one_by_one)
    assert_array_equal(model.predict(rows), one_by_one.argmax(axis=1))


@pytest.mark.parametrize("kind", [RandomForestClassifier, AdaBoostClassifier, BaggingClassifier])
def test_an_ensemble_is_a_sequence_of_its_members(kind):
    model = kind(n_estimators=3)
    assert model
    assert len(model.fit(X, y)) == len(list(model)) == 3
    assert_array_equal(model[-1].apply(X), model.estimators_[2].apply(X))


def test_rows_are_drawn_in_proportion_to_weight_times_cost():
    weights = np.arange(400) % 4
    model = forest(300, max_depth=1, class_weight={0: 3}).fit(X, y, weights)
    chances, counts = weights * np.where(y == 0, 3, 1), np.bincount(np.concatenate(model.estimators_samples_))
    assert counts.sum() == 300 * 300
    assert_allclose(
        np.bincount(chances, counts) / counts.sum(), np.bincount(chances, chances) / chances.sum(), atol=0.005
    )


def test_rows_of_no_weight_are_as_if_absent():
    is_kept = np.arange(400) % 3 > 0
    assert_array_equal(
        forest().fit(X, y, is_kept).predict_proba(X), forest().fit(X[is_kept], y[is_kept]).predict_proba(X)
    )


def test_balanced_subsample_evens_the_classes_in_each_tree():
    for tree in forest(3, class_weight="balanced_subsample").fit(X, y == 0).estimators_:
        assert_allclose(tree.tree_.value[0], [[0.5, 0.5]])


@pytest.mark.parametrize(
    ("max_samples", "weight", "draws"), [(30, 1, 30), (0.25, 1, 100), (0.25, 1e-3, 100), (1.0, 2, 800)]
)
def test_max_samples(max_samples, weight, draws):
    model = forest(1, max_samples=max_samples).fit(X, y, np.full(400, weight))
    assert model.estimators_[0].tree_.weighted_n_node_samples[0] == draws


def test_a_warm_start_gives_the_forest_of_one_fit():
    whole, grown = forest(40, oob_score=True).fit(X, y), forest(10, warm_start=True).fit(X, y)
    grown = pickle.loads(pickle.dumps(grown)).set_params(n_estimators=40, oob_score=True).fit(X, y)
    assert_array_equal(grown.oob_decision_function_, whole.oob_decision_function_)
    with pytest.raises(ValueError, match="same classes"):
        grown.set_params(n_estimators=50).fit(X, y + 1)
    with pytest.raises(ValueError, match="n_estimators must be at least 40"):
        grown.set_params(n_estimators=5).fit(X, y)
    assert_array_equal(grown.predict_proba(X), whole.predict_proba(X))


def test_a_warm_start_refuses_what_would_leak_or_be_lost():
    model = forest(10, warm_start=True).fit(X, y).set_params(n_estimators=11, oob_score=True)
    for arguments in [(X[:300], y[:300]), (X, y, 1 + y)]:
        with pytest.raises(ValueError, match="oob_score needs the same rows"):
            model.fit(*arguments)
    assert not hasattr(model.set_params(oob_score=False, max_samples=0.2).fit(X, y), "estimators_samples_")
    with pytest.raises(ValueError, match="no new category in a warm_start; got 'c'"):
        forest(1, warm_start=True).fit([["a"], ["b"]], [0, 1]).set_params(n_estimators=2).fit([["a"], ["c"]], [0, 1])


@pytest.mark.filterwarnings("ignore:.*rows were drawn by every tree")
def test_there_is_no_out_of_bag_score_without_every_class():
    with pytest.warns(UserWarning, match=r"every row of the classes \[True\]"):
        assert np.isnan(forest(class_weight="balanced", oob_score=True).fit(X, np.arange(400) < 5).oob_score_)


def test_rows_that_every_tree_drew_are_not_scored():
    with pytest.warns(UserWarning, match="drawn by every tree"):
        model = forest(1, oob_score=True).fit(y[:, None], y)
    assert model.oob_score_ == 1
    assert_array_equal(
        np.flatnonzero(np.isnan(model.oob_decision_function_[:, 0])), np.unique(model.estimators_samples_)
    )


def test_a_mixed_table_survives_a_model_file_that_is_smaller_than_scikit_learns(tmp_path):
    frame = pd.DataFrame({"town": np.array(["Ayr", "Bath", "Cork"])[y], "age": np.where(X[:, 0] > 1, np.nan, X[:, 1])})
    model = forest(40, oob_score=True, features_per_projection=2).fit(frame, X[:, 2] + y > 1)
    hardcase.save(model, tmp_path / "mixed")
    loaded = hardcase.load(tmp_path / "mixed")
    assert_array_equal(loaded.predict_proba(frame), model.predict_proba(frame))
    assert_array_equal(loaded.estimators_samples_, model.estimators_samples_)
    assert loaded.oob_score_ == model.oob_score_
    hardcase.save(forest().fit(X, y), tmp_path / "plain")
    assert (tmp_path / "plain").stat().st_size < 0.6 * len(pickle.dumps(peer.RandomForestClassifier(20).fit(X, y)))


@pytest.mark.parametrize("params", [{"oob_score": True}, {"max_samples": 5}])
def test_what_needs_a_bootstrap_says_so(params):
    with pytest.raises(ValueError, match=f"{next(iter(params))} needs bootstrap=True"):
        forest(bootstrap=False, **params).fit(X, y)


def test_a_forest_that_cannot_fit_is_refused():
    with pytest.raises(MemoryError, match="a forest of"):
        forest(10**13).fit(X, y)


def test_ctrl_c_stops_a_fit(interrupt):
    interrupt(lambda: forest(20_000, max_depth=3).fit(np.tile(X, (500, 1)), np.tile(y, 500)))


@pytest.mark.parametrize("per_projection", [1, 3])
def test_wide_sparse_rows_are_split_and_predicted_as_dense_ones(per_projection):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1400, 600)) * (rng.random((1400, 600)) < 2 / np.arange(2, 602))
    X[rng.random(X.shape) < 0.001] = np.nan
    y = (X[:700, :40] > 0).sum(axis=1) % 3
    forest = RandomForestClassifier(15, features_per_projection=per_projection, random_state=0)
    dense, stored = clone(forest).fit(X[:700], y), forest.fit(sparse.csr_array(X[:700]), y)
    np.testing.assert_array_equal(stored.apply(sparse.csr_array(X)), dense.apply(X))
    np.testing.assert_array_equal(stored.predict(sparse.csr_array(X)), dense.predict(X))
    X[1300, 7] = -np.inf
    with pytest.raises(ValueError, match="-inf at row 1300, column 7"):
        stored.predict(sparse.csr_array(X))

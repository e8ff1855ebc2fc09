"""Trees as users meet them, against scikit-learn where both are defined."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import tree as peer
from sklearn.exceptions import NotFittedError

import hardcase
from hardcase.tree import DecisionTreeClassifier, DecisionTreeRegressor, export_text


def continuous(n_rows=600):
    """No two splits tie, and every value is a float32, as scikit-learn needs."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 4)).astype("f4")
    return X, X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(size=n_rows), rng.uniform(0.5, 2, n_rows)


LIMITS = [
    {"max_depth": 3},
    {"min_samples_leaf": 25},
    {"min_samples_leaf": 0.05},
    {"min_samples_split": 0.3},
    {"min_weight_fraction_leaf": 0.05},
    {"max_leaf_nodes": 9},
    {"min_impurity_decrease": 0.02},
    {"min_samples_leaf": 15, "ccp_alpha": 0.015},
]


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error"])
@pytest.mark.parametrize("limits", LIMITS, ids=str)
def test_limits_mean_what_they_do_in_scikit_learn(criterion, limits):
    X, y, weights = continuous()
    name, y = ("Regressor", y) if criterion == "squared_error" else ("Classifier", np.digitize(y, [-0.7, 0.7]))
    ours, theirs = (
        getattr(module, f"DecisionTree{name}")(criterion=criterion, **limits).fit(X, y, weights)
        for module in (hardcase.tree, peer)
    )
    assert (ours.get_n_leaves(), ours.get_depth()) == (theirs.get_n_leaves(), theirs.get_depth())
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)
    assert_allclose(ours.tree_.value[ours.apply(X)], theirs.tree_.value[theirs.apply(X)], atol=1e-9)
    assert_allclose(np.sort(ours.tree_.value, axis=0), np.sort(theirs.tree_.value, axis=0), atol=1e-9)
    assert_array_equal(ours.decision_path(X).sum(axis=1), theirs.decision_path(X).sum(axis=1))
    for options in ({"show_weights": True}, {"max_depth": 1, "spacing": 1, "decimals": 3}):
        assert export_text(ours, **options) == peer.export_text(theirs, **options)


def test_each_alpha_of_the_pruning_path_prunes_to_its_impurity():
    X, y, weights = continuous(200)
    path = DecisionTreeRegressor(min_samples_leaf=8).cost_complexity_pruning_path(X, y, weights)
    expected = peer.DecisionTreeRegressor(min_samples_leaf=8).cost_complexity_pruning_path(X, y, weights)
    assert_allclose([path.ccp_alphas, path.impurities], [expected.ccp_alphas, expected.impurities], atol=1e-9)
    for alpha, impurity in zip(path.ccp_alphas, path.impurities, strict=True):
        predicted = DecisionTreeRegressor(min_samples_leaf=8, ccp_alpha=alpha).fit(X, y, weights).predict(X)
        assert np.average((y - predicted) ** 2, weights=weights) == pytest.approx(impurity)


def test_a_tree_10000_levels_deep_grows_prints_prunes_and_saves(tmp_path):
    X, y = np.arange(10_001.0)[:, None], np.arange(10_001) % 2
    model = DecisionTreeClassifier().fit(X, y)
    hardcase.save(model, tmp_path / "deep")
    assert model.get_depth() == 10_000
    for copy in (hardcase.load(tmp_path / "deep"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.predict(X[::99]), y[::99])
    assert export_text(model, max_depth=2000, spacing=1).endswith("truncated branch of depth 8000\n")
    assert model.set_params(ccp_alpha=0.1).fit(X, y).get_depth() == 0


TABLE = {
    "colour": ["red", "green", "blue", None] * 6,
    "size": [1.0, 2.0, None] * 8,
}
LABELS = np.where(np.isin(TABLE["colour"], ["red", "blue"]) | pd.isna(TABLE["size"]), "yes", "no")


@pytest.mark.parametrize(
    "hold",
    [pd.DataFrame, pl.DataFrame, lambda table: pd.DataFrame(table).astype({"colour": "category"})],
    ids=["pandas", "polars", "category"],
)
def test_frames_need_no_encoding(hold):
    model = DecisionTreeClassifier().fit(hold(TABLE), LABELS)
    assert export_text(model).splitlines() == [
        "|--- colour not in {'blue', 'red'}",
        "|   |--- size is known",
        "|   |   |--- class: no",
        "|   |--- size is missing",
        "|   |   |--- class: yes",
        "|--- colour in {'blue', 'red'}",
        "|   |--- class: yes",
    ]
    assert model.predict(hold({"colour": ["pink", None, "blue"], "size": [9.0] * 3})).tolist() == ["no", "no", "yes"]


def test_a_missing_value_goes_where_it_was_learnt_to_or_else_to_the_heavier_side():
    learnt = DecisionTreeClassifier().fit([[0], [np.nan], [1], [2], [3]], [0, 0, 1, 1, 1])
    assert learnt.predict([[np.nan]]) == 0
    assert export_text(learnt).startswith("|--- feature_0 <= 0.50 or missing\n")
    for weights in ([3, 1], [1, 3]):
        assert DecisionTreeClassifier().fit([[0], [1]], [0, 1], weights).predict([[np.nan]]) == np.argmax(weights)


@pytest.mark.parametrize(
    "values",
    [1.7e9 + np.arange(300), 1 + np.arange(300) * 2.0**-52, np.linspace(-1, 1, 300) * 1.7e308, np.arange(300) * 5e-324],
    ids=["timestamps", "neighbours", "huge", "subnormal"],
)
def test_distinct_values_stay_apart(values):
    X, y = values[:, None], np.random.default_rng(0).integers(2, size=300)
    assert_array_equal(DecisionTreeClassifier().fit(X, y).predict(X), y)


def test_both_zeros_are_one_value():
    assert DecisionTreeClassifier().fit([[0.0], [-0.0]], [0, 1]).get_n_leaves() == 1


@pytest.mark.parametrize("scale", [1e-300, 1e-3, 1e300])
def test_the_scale_of_the_weights_changes_nothing(scale):
    X, y, weights = continuous()
    plain, scaled = (DecisionTreeClassifier(max_depth=3).fit(X, y > 0, w) for w in (weights, weights * scale))
    assert_allclose(scaled.predict_proba(X), plain.predict_proba(X))


def test_a_row_of_any_weight_above_zero_is_fitted():
    X, y, _ = continuous()
    assert_array_equal(DecisionTreeClassifier().fit(X, y > 0, np.logspace(-200, 200, 600)).predict(X), y > 0)


def test_an_offset_or_an_outlier_costs_the_other_values_no_precision():
    X, y, _ = continuous()
    plain = DecisionTreeRegressor(max_depth=4).fit(X, y).predict(X)
    assert_allclose(DecisionTreeRegressor(max_depth=4).fit(X, y + 1e9).predict(X) - 1e9, plain, atol=1e-5)
    spoilt = DecisionTreeRegressor(max_depth=5).fit(np.vstack([X, [[99, 0, 0, 0]]]), np.r_[y, 1e30])
    assert_allclose(spoilt.predict(X), plain, atol=1e-9)


def test_large_whole_weights_cost_values_no_precision():
    X, y = np.arange(100_000)[:, None] % 2, np.random.default_rng(0).normal(size=100_000)
    predicted = DecisionTreeRegressor().fit(X, y, np.full(100_000, 60_000)).predict([[0], [1]])
    assert_allclose(predicted, [y[::2].mean(), y[1::2].mean()], atol=2e-9)


def test_a_heavier_class_is_predicted_more_where_leaves_are_mixed():
    X, y, _ = continuous()
    shares = [
        DecisionTreeClassifier(min_samples_leaf=10, class_weight={1: w}).fit(X, (y > 0) * 1).predict(X).mean()
        for w in (1, 10, 1e4)
    ]
    assert shares[0] < shares[1] <= shares[2]


def test_wide_sparse_rows_are_never_made_dense():
    X = sparse.random_array((3000, 2_000_000), density=2e-6, rng=0, format="csr")
    X = sparse.hstack([X, sparse.csr_array(np.arange(3000)[:, None] % 2.0)], format="csr")
    model = DecisionTreeClassifier().fit(X, np.arange(3000) % 2)
    assert model.tree_.feature[0] == 2_000_000
    assert_array_equal(model.predict(X), np.arange(3000) % 2)


@pytest.mark.parametrize(
    ("kind", "params"),
    [
        (DecisionTreeClassifier, {"splitter": "random"}),
        (DecisionTreeClassifier, {"monotonic_cst": [1]}),
        (DecisionTreeRegressor, {"criterion": "poisson"}),
    ],
)
def test_an_option_that_is_lacking_is_refused_by_name(kind, params):
    with pytest.raises(ValueError, match=next(iter(params))):
        kind(**params).fit([[0], [1]], [0, 1])


def test_infinity_is_placed_and_a_failed_fit_leaves_no_model():
    model = DecisionTreeClassifier().fit([[0, 0], [1, 1]], [0, 1])
    with pytest.raises(ValueError, match="-inf at row 1, column 0"):
        model.predict([[np.nan, 0], [-np.inf, 0]])
    with pytest.raises(ValueError, match="inf at row 0, column 1"):
        model.fit([[0, np.inf], [1, 1]], [0, 1])
    with pytest.raises(NotFittedError):
        model.predict([[0, 0]])


def test_ctrl_c_stops_a_fit(interrupt):
    X = np.arange(400_000.0)[:, None]
    interrupt(lambda: DecisionTreeClassifier().fit(X, np.arange(400_000) % 2))


def test_a_max_features_of_all_columns_breaks_ties_by_the_seed():
    X, y = np.repeat(np.arange(10)[:, None], 5, axis=1), np.arange(10) > 4

    def roots(max_features):
        trees = (DecisionTreeClassifier(max_features=max_features, random_state=seed) for seed in range(40))
        return {tree.fit(X, y).tree_.feature[0] for tree in trees}

    assert roots(None) == {0}
    assert roots(1.0) == roots(5) == set(range(5))

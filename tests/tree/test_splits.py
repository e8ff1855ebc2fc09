"""Every split against an exhaustive search, and what must not change a tree."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from hardcase.tree import DecisionTreeClassifier, DecisionTreeRegressor
from tests.reference.splits import scored_splits, weighted_impurity

CRITERIA = ["gini", "entropy", "squared_error"]
SEEDS = st.integers(0, 2**32)


def make(criterion, **params):
    kind = DecisionTreeRegressor if criterion == "squared_error" else DecisionTreeClassifier
    return kind(criterion=criterion, **params)


def table(rng, n_rows, criterion):
    """Columns with few values and with many, some missing, and a last one of categories."""
    X = np.column_stack(
        [rng.integers(-(k // 3), k, n_rows) for k in (2, 6, 40, 10**6)] + [rng.integers(5, size=n_rows)]
    )
    X = np.where(rng.random(X.shape) < rng.choice([0, 0.2], 5), np.nan, X)
    signal = np.nan_to_num(X[:, rng.integers(5)]) % 7 * rng.integers(2) + rng.integers(3, size=n_rows)
    if criterion == "squared_error":
        return X, signal + rng.integers(2) * rng.normal(size=n_rows)
    return X, signal.astype(int) % rng.integers(2, 5)


def weights_for(rng, n_rows):
    weights = [np.ones(n_rows), rng.integers(4, size=n_rows) * 1.0, rng.lognormal(0, 1, n_rows)][rng.integers(3)]
    weights[0] = 1
    return weights


def assert_same_tree(first, second, ignore=()):
    names = {"children_left", "feature", "threshold", "missing_go_to_left", "n_node_samples"} - set(ignore)
    for name in names:
        assert_array_equal(getattr(first.tree_, name), getattr(second.tree_, name), err_msg=name)
    assert first.tree_.categories == second.tree_.categories
    assert_allclose(first.tree_.value, second.tree_.value, atol=1e-9)


def assert_exhaustive(model, X, y, weights, *, ties_are_exact=False):
    tree, reaches = model.tree_, model.decision_path(X).toarray().astype(bool) & (weights > 0)[:, None]
    limits = model.min_samples_leaf, model.min_weight_fraction_leaf * weights.sum()
    depths = np.zeros(tree.node_count, int)
    for node, rows in enumerate(reaches.T):
        own = weighted_impurity(y[rows], weights[rows], model.criterion)
        assert tree.n_node_samples[node] == rows.sum()
        assert_allclose(
            tree.weighted_n_node_samples[node] * np.r_[1, tree.impurity[node]], [weights[rows].sum(), own], atol=1e-7
        )
        if depths[node] == model.max_depth or len(set(y[rows])) == 1:
            assert tree.children_left[node] == -1
            continue
        splits = list(scored_splits(X[rows], y[rows], weights[rows], model.criterion, [4], *limits))
        if tree.children_left[node] == -1:
            assert not splits
            continue
        children = [tree.children_left[node], tree.children_right[node]]
        depths[children] = depths[node] + 1
        least = min(score for score, *_ in splits)
        best = [(column, left) for score, column, left in splits if score <= least + 1e-9]
        chosen = [(column, left.tolist()) for column, left in best].index(
            (tree.feature[node], reaches[rows, children[0]].tolist())
        )
        assert not ties_are_exact or chosen == 0 or best[0][0] == 4


@pytest.mark.parametrize("criterion", CRITERIA)
@given(
    seed=SEEDS, n_rows=st.integers(2, 40), min_rows=st.sampled_from([1, 1, 3]), share=st.sampled_from([0, 0, 0.1234])
)
@settings(max_examples=30)
def test_every_split_of_a_small_tree_is_the_best(criterion, seed, n_rows, min_rows, share):
    rng = np.random.default_rng(seed)
    (X, y), weights = table(rng, n_rows, criterion), weights_for(rng, n_rows)
    model = make(criterion, categorical_features=[4], min_samples_leaf=min_rows, min_weight_fraction_leaf=share)
    are_whole = criterion == "gini" and not (weights % 1).any()
    assert_exhaustive(model.fit(X, y, weights), X, y, weights, ties_are_exact=are_whole)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("seed", range(3))
def test_the_top_splits_of_a_larger_tree_are_the_best(criterion, seed):
    rng = np.random.default_rng(seed)
    (X, y), weights = table(rng, 500, criterion), weights_for(rng, 500)
    model = make(criterion, categorical_features=[4], max_depth=3, min_samples_leaf=1 + 20 * (seed == 1))
    assert_exhaustive(model.fit(X, y, weights), X, y, weights)


@given(seed=SEEDS)
@settings(max_examples=10)
def test_class_weights_multiply_row_weights(seed):
    rng = np.random.default_rng(seed)
    (X, y), weights, costs = table(rng, 30, "gini"), weights_for(rng, 30), rng.lognormal(size=4)
    model = DecisionTreeClassifier(categorical_features=[4], class_weight=dict(enumerate(costs)))
    assert_exhaustive(model.fit(X, y, weights), X, y, weights * costs[y])


@pytest.mark.parametrize("criterion", CRITERIA)
@given(seed=SEEDS)
@settings(max_examples=15)
def test_row_order_changes_nothing(criterion, seed):
    rng = np.random.default_rng(seed)
    (X, y), weights, order = table(rng, 400, criterion), weights_for(rng, 400), rng.permutation(400)
    first = make(criterion, categorical_features=[4]).fit(X, y, weights)
    second = make(criterion, categorical_features=[4]).fit(X[order], y[order], weights[order])
    assert_same_tree(first, second)
    assert_array_equal(first.tree_.value, second.tree_.value)


@pytest.mark.parametrize("criterion", CRITERIA)
@given(seed=SEEDS)
@settings(max_examples=15)
def test_whole_weights_equal_repeated_rows(criterion, seed):
    rng = np.random.default_rng(seed)
    (X, y), counts = table(rng, 300, criterion), rng.integers(4, size=300)
    costs = {} if criterion == "squared_error" else {"class_weight": "balanced"}
    weighted = make(criterion, categorical_features=[4], **costs).fit(X, y, counts)
    repeated = make(criterion, categorical_features=[4], **costs).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_same_tree(weighted, repeated, ignore=["n_node_samples"])


@pytest.mark.parametrize("criterion", CRITERIA)
@given(seed=SEEDS, min_rows=st.sampled_from([1, 4]), max_features=st.sampled_from([None, 3]))
@settings(max_examples=15)
def test_sparse_rows_give_the_same_tree(criterion, seed, min_rows, max_features):
    rng = np.random.default_rng(seed)
    (X, y), weights = table(rng, 1500, criterion), weights_for(rng, 1500)
    X = np.tile(X, 4) * (rng.random((1500, 20)) < rng.choice([0, 0.01, 0.3, 1], 20))
    params = {"min_samples_leaf": min_rows, "max_features": max_features, "random_state": 0}
    dense, held = make(criterion, **params).fit(X, y, weights), sparse.csr_array(X)
    assert_same_tree(make(criterion, **params).fit(held, y, weights), dense)
    assert_array_equal(dense.apply(held), dense.apply(X))


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("params", [{}, {"max_features": 2}, {"max_leaf_nodes": 10**6}], ids=str)
def test_threads_and_order_of_growth_change_nothing(criterion, params):
    X, y = table(np.random.default_rng(1), 40_000, criterion)
    shared = {"categorical_features": [4], "random_state": 0, "max_depth": 14}
    alone = make(criterion, n_jobs=1, max_features=params.get("max_features"), **shared).fit(X, y)
    assert_same_tree(make(criterion, n_jobs=3, **shared, **params).fit(X, y), alone)


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_many_categories_are_parted_as_well_as_their_means_in_order(criterion):
    rng = np.random.default_rng(0)
    codes = rng.integers(300, size=5000)
    y = (rng.random(5000) < rng.random(300)[codes]).astype(int)
    means = np.bincount(codes, y) / np.bincount(codes)
    by_subset = make(criterion, max_depth=1, categorical_features=[0]).fit(codes[:, None], y)
    by_mean = make(criterion, max_depth=1).fit(means[codes, None], y)
    assert_allclose(np.sort(by_subset.tree_.impurity), np.sort(by_mean.tree_.impurity))

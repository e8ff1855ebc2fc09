"""Streamed trees against the tree grown in memory."""

import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import hardcase
from hardcase.batches import from_arrays
from hardcase.tree import BOATClassifier, DecisionTreeClassifier, RainForestClassifier, avc_sets, export_text
from tests.reference.trees import assert_same_tree, table

BOTH = pytest.mark.parametrize("kind", [RainForestClassifier, BOATClassifier])
PARAMETERS = st.fixed_dictionaries(
    {"max_depth": st.sampled_from([3, 6, None]), "random_state": st.just(0)},
    optional={
        "criterion": st.just("entropy"),
        "min_samples_leaf": st.sampled_from([7, 0.01]),
        "min_weight_fraction_leaf": st.just(0.02),
        "max_features": st.just("sqrt"),
        "max_leaf_nodes": st.just(9),
        "ccp_alpha": st.just(0.002),
        "class_weight": st.sampled_from(["balanced", {"a": 3.3}, {"c": 0}]),
    },
)


def counting(batches):
    def counted():
        counted.n_calls += 1
        return batches()

    counted.n_calls = 0
    return counted


def steps(n_rows, seed=0):
    """Sharp splits, which every bootstrap finds."""
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, 5), np.float32)
    return X, np.where(X[:, 0] < 0.6, X[:, 1] < 0.15, X[:, 2] < 0.8) ^ (rng.random(n_rows) < 0.05)


@BOTH
@settings(max_examples=20)
@given(
    seed=st.integers(0, 99),
    limit=st.sampled_from(["40KB", "200KB", "1GB"]),
    batch_size=st.sampled_from([700, 5000]),
    order=st.sampled_from(["shuffled", "by class", "by town"]),
    is_weighted=st.booleans(),
    parameters=PARAMETERS,
)
def test_the_tree_is_the_one_grown_in_memory(kind, seed, limit, batch_size, order, is_weighted, parameters):
    X, y, weights = table(2500, seed, 2 + seed % 4)
    weights = weights if is_weighted else None
    expected = DecisionTreeClassifier(**parameters).fit(X, y, weights)
    keys = {"shuffled": np.random.default_rng(seed).random(len(y)), "by class": y, "by town": X["town"].fillna("")}
    rows = np.argsort(np.asarray(keys[order]))[::-1]
    source = counting(from_arrays(X.iloc[rows], y[rows], weights[rows] if is_weighted else None, batch_size=batch_size))
    model = kind(memory_limit=limit, **parameters).fit_batches(source)
    assert_same_tree(model, expected)
    assert model.n_scans_ == source.n_calls


def test_rainforest_rescans_while_counts_fit_and_then_spills():
    X, y = np.random.default_rng(0).standard_normal((40_000, 4)), np.random.default_rng(1).integers(2, size=40_000)
    y = y | (X[:, 0] * X[:, 1] > 0.2)
    shallow, deep = (RainForestClassifier(max_depth=depth, memory_limit="1MB").fit(X, y) for depth in (2, None))
    assert (shallow.n_spilled_, deep.n_spilled_ > 0) == (0, True)
    assert_same_tree(deep, DecisionTreeClassifier().fit(X, y))


@pytest.mark.parametrize("parameters", [{}, {"max_leaf_nodes": 300}])
def test_a_deep_narrow_tree_does_not_scan_the_source_for_every_level(parameters):
    X, y = np.arange(600.0)[:, None], np.arange(600) % 2
    model = RainForestClassifier(memory_limit="20KB", **parameters).fit(X, y)
    assert model.n_scans_ <= 34
    assert_same_tree(model, DecisionTreeClassifier(**parameters).fit(X, y))


@pytest.mark.parametrize("other", [np.zeros(300), pd.array([1] * 300, "Int64")])
def test_nulls_and_zero_weights_at_the_start_change_nothing(other):
    X = pd.DataFrame({"flag": np.array([None] * 110 + [True, False] * 95, object), "other": other})
    y, weights = np.arange(300) % 2, np.array([Decimal(0)] * 100 + [Decimal("0.5")] * 200)
    model = RainForestClassifier().fit_batches(from_arrays(X, y, weights, batch_size=100))
    assert model.schema_.categories == {}
    assert_same_tree(model, DecisionTreeClassifier().fit(X, y, weights))


def test_one_node_whose_counts_do_not_fit_is_counted_a_few_columns_at_a_time():
    X = np.random.default_rng(0).standard_normal((3000, 40))
    y = np.argmax(X[:, :20], axis=1)
    model = RainForestClassifier(max_depth=1, memory_limit="60KB").fit(X, y)
    assert model.n_scans_ > 4
    assert_same_tree(model, DecisionTreeClassifier(max_depth=1).fit(X, y))


def test_boat_takes_two_scans_where_splits_are_stable():
    X, y = steps(300_000)
    model = BOATClassifier(max_depth=2, memory_limit="12MB", random_state=0).fit(X, y)
    assert (model.n_scans_, model.n_verified_, model.n_rebuilt_) == (2, 3, 0)
    assert model.n_spilled_ < len(y) / 10
    assert_same_tree(model, DecisionTreeClassifier(max_depth=2).fit(X, y))


@pytest.mark.parametrize("max_depth", [1, 4])
def test_boat_survives_a_sample_that_is_made_to_mislead(max_depth):
    """A few heavy rows, which the sample misses, decide the true root."""
    X, y = steps(60_000)
    X[:4, 4], y[:4], weights = [2, 2, -1, -1], [True, True, False, False], np.r_[np.full(4, 6e4), np.ones(59_996)]
    X[:4, :4] = X[0, :4]
    model = BOATClassifier(max_depth=max_depth, sample_size=2000, memory_limit="2MB", random_state=0).fit(X, y, weights)
    assert model.tree_.feature[0] == 4
    assert (model.n_verified_, model.n_rebuilt_, model.n_scans_) == (0, 1, 3 if max_depth == 1 else 2)
    assert_same_tree(model, DecisionTreeClassifier(max_depth=max_depth).fit(X, y, weights))


@BOTH
def test_what_the_last_batch_brings_is_learned(kind):
    X = [[None, None]] * 3 + [["b", 1], ["c", 2.5]] * 3 + [["a", 2**40 + 1], ["a", 2**40]]
    y = [5] * 3 + [7, 5] * 3 + [-3, 6]
    model = kind().fit_batches(lambda: ((X[at : at + 3], y[at : at + 3]) for at in [0, 99, 3, 6, 9]))
    assert_same_tree(model, DecisionTreeClassifier().fit(X, y))
    assert model.predict(X).tolist() == y


@BOTH
@pytest.mark.parametrize("hold", [pl.from_pandas, lambda X: X.astype({"town": "category"}), lambda X: X.to_numpy()])
def test_rows_are_taken_as_people_hold_them(kind, hold):
    X, y, _ = table(1500)
    model = kind(max_depth=5, memory_limit="60KB").fit_batches(from_arrays(hold(X), pd.Series(y), batch_size=400))
    assert_same_tree(model, DecisionTreeClassifier(max_depth=5).fit(hold(X), y))


@BOTH
@pytest.mark.parametrize("limit", ["100KB", "1GB"])
def test_sparse_rows_and_memory_maps(kind, limit, tmp_path):
    X = sparse.random(3000, 12, 0.3, random_state=0, format="csc")
    y = X @ np.arange(12) > 9
    np.save(tmp_path / "X.npy", X.toarray())
    for rows in (X, np.load(tmp_path / "X.npy", mmap_mode="r")):
        assert_same_tree(kind(memory_limit=limit).fit(rows, y), DecisionTreeClassifier().fit(X, y))


def test_bins_that_would_pass_the_limit_are_refused():
    X = np.random.default_rng(0).random((3000, 50))
    with pytest.raises(ValueError, match="memory_limit must be at least"):
        RainForestClassifier(max_bins=3000, memory_limit="1MB").fit(X, X[:, 0] > 0.5)


@BOTH
def test_wide_sparse_rows_stay_sparse_or_are_refused(kind):
    X = sparse.random(200, 10**5, 1e-4, "csr", random_state=np.random.default_rng(0))
    y, weights = np.repeat(["b", "c", "a", "b"], 50), np.arange(200) // 60 / 3
    expected = DecisionTreeClassifier(class_weight="balanced").fit(X, y, weights)
    assert_same_tree(kind(class_weight="balanced").fit(X, y, weights), expected)
    source = counting(from_arrays(X, y, weights, batch_size=50))
    model = kind(class_weight="balanced").fit_batches(source)
    assert_same_tree(model, expected)
    assert model.n_scans_ == source.n_calls == 1
    with pytest.raises(ValueError, match=r"In rows 0 to 49: .* at most 4096 columns .* memory_limit"):
        model.set_params(memory_limit="1MB").fit_batches(source)
    with pytest.raises(ValueError, match="In batch 1: X must have the columns that it had at first"):
        model.set_params(memory_limit="1GB").fit_batches(lambda: [(X, y), (X[:, :9], y)])
    with pytest.raises(ValueError, match="free of infinity"):
        model.fit_batches(lambda: [(X * np.inf, y)])
    assert_same_tree(model, expected)


@pytest.mark.parametrize(("limit", "last"), [("300KB", sparse.csr_array), ("1GB", np.asarray)])
def test_sparse_batches_that_turn_out_too_many_or_mixed_cost_no_further_scan(limit, last):
    X = sparse.random(3000, 12, 0.3, "csr", random_state=0)
    y = X @ np.arange(12) > 9
    batches = [(X[:1000], y[:1000]), (X[1000:2000], y[1000:2000]), (last(X[2000:].toarray()), y[2000:])]
    source = counting(lambda: batches)
    model = BOATClassifier(memory_limit=limit, class_weight="balanced").fit_batches(source)
    assert_same_tree(model, DecisionTreeClassifier(class_weight="balanced").fit(X, y))
    assert model.n_scans_ == source.n_calls == 2


@BOTH
def test_sparse_rows_may_hold_categories(kind):
    X, y = sparse.csr_array(np.random.default_rng(0).integers(4, size=(300, 3))), np.arange(300) % 3
    expected = DecisionTreeClassifier(categorical_features=[1]).fit(X.toarray(), y)
    assert_same_tree(kind(categorical_features=[1]).fit(X, y), expected)
    assert_same_tree(kind(categorical_features=[1]).fit_batches(from_arrays(X, y)), expected)


def test_bins_are_exact_on_few_values_and_close_on_many():
    X, y, weights = table(20_000)
    few = X[["count", "town", "flag"]]
    model = RainForestClassifier(max_bins=255, memory_limit="200KB").fit(few, y, weights)
    assert_same_tree(model, DecisionTreeClassifier().fit(few, y, weights))
    binned = RainForestClassifier(max_bins=32, max_depth=6, memory_limit="200KB").fit(X, y)
    assert binned.n_scans_ == 2
    assert binned.score(X, y) > DecisionTreeClassifier(max_depth=6).fit(X, y).score(X, y) - 0.01
    # Rows reach the leaves in which they were counted.
    reached = np.bincount(binned.apply(X), minlength=binned.tree_.node_count)
    np.testing.assert_array_equal(reached, binned.tree_.n_node_samples * (binned.tree_.feature == -2))
    backwards = from_arrays(X.iloc[::-1], y[::-1], batch_size=3000)
    assert_same_tree(RainForestClassifier(max_bins=32, max_depth=6).fit_batches(backwards), binned)


@BOTH
def test_it_predicts_in_batches_and_saves_as_a_tree(kind, tmp_path, capsys):
    X, y, _ = table(1000)
    model = kind(max_depth=4, memory_limit="50KB", spill_dir=tmp_path, verbose=True).fit(X, y)
    assert "rows read" in capsys.readouterr().err
    parts = list(model.predict_batches(lambda: [X[:600], X[:0], (X[600:], None)]))
    assert [len(part) for part in parts] == [600, 0, 400]
    np.testing.assert_array_equal(np.concatenate(parts), model.predict(X))
    hardcase.save(model, tmp_path / "tree.hardcase")
    for copy in (hardcase.load(tmp_path / "tree.hardcase"), pickle.loads(pickle.dumps(model))):
        assert (type(copy), copy.n_scans_) == (kind, model.n_scans_)
        assert export_text(copy) == export_text(DecisionTreeClassifier(max_depth=4).fit(X, y))


def test_avc_sets_equal_a_cross_tabulation():
    X, y, weights = table(500)
    sets = avc_sets(X, y, weights)
    assert list(sets) == list(X.columns)
    for name, (values, classes, counts) in sets.items():
        expected = pd.DataFrame({"v": X[name], "y": y, "w": weights}).groupby(["v", "y"], dropna=False)["w"].sum()
        expected = expected.unstack(fill_value=0).sort_index()
        np.testing.assert_allclose(counts, expected)
        assert list(classes) == list(expected.columns)
        assert pd.Series(values).dropna().tolist() == expected.index.dropna().tolist()


def test_avc_sets_count_the_zeros_of_sparse_rows():
    X, y = np.random.default_rng(0).integers(-1, 3, (50, 3)) * [1, 0, 1] + [0, 0, 5], np.arange(50) % 3
    for dense, stored in zip(avc_sets(X, y).values(), avc_sets(sparse.csr_array(X), y).values(), strict=True):
        np.testing.assert_array_equal(stored.values, dense.values)
        np.testing.assert_array_equal(stored.counts, dense.counts, strict=True)

"""The samplers that only select rows, and the strategies of all samplers."""

import imblearn
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from hardcase import imbalanced
from hardcase.imbalanced import (
    EditedNearestNeighbours,
    OneSidedSelection,
    RandomOverSampler,
    RandomUnderSampler,
    TomekLinks,
)
from tests.imbalanced.test_smote import nearest, overlapping

WORDS = ["auto", "all", "not minority", "not majority"]
SIZES = st.sampled_from([(150, 40, 20), (30, 200), (50, 51, 49, 52), (3000, 25), (20, 2500, 30)])


def kept(sampler, X, y):
    rows, labels = sampler.fit_resample(X, y)
    assert_array_equal(rows, X[sampler.sample_indices_])
    assert_array_equal(labels, y[sampler.sample_indices_])
    return sampler.sample_indices_


@given(st.integers(0, 99), SIZES, st.sampled_from([*WORDS, "majority", [1]]))
def test_tomek_links_are_those_of_imbalanced_learn(seed, sizes, strategy):
    X, y = overlapping(seed, sizes)
    peer = imblearn.under_sampling.TomekLinks(sampling_strategy=strategy)
    assert_array_equal(kept(TomekLinks(sampling_strategy=strategy), X, y), kept(peer, X, y))


@given(st.integers(0, 99), SIZES, st.sampled_from([*WORDS, [0]]), st.integers(1, 6), st.sampled_from(["all", "mode"]))
def test_edited_rows_are_those_of_imbalanced_learn(seed, sizes, strategy, k, kind):
    X, y = overlapping(seed, sizes)
    params = {"sampling_strategy": strategy, "n_neighbors": k, "kind_sel": kind}
    peer = imblearn.under_sampling.EditedNearestNeighbours(**params)
    assert_array_equal(kept(EditedNearestNeighbours(**params), X, y), np.sort(kept(peer, X, y)))


@given(st.integers(0, 99), SIZES)
def test_ties_go_to_the_earlier_row_and_no_row_is_its_own_neighbour(seed, sizes):
    X, y = overlapping(seed, np.minimum(sizes, 400))
    X = X.round()
    neighbors, first = nearest(X, 3), nearest(X, 1)[:, 0]
    edited = kept(EditedNearestNeighbours(sampling_strategy=[1]), X, y)
    assert_array_equal(edited, np.flatnonzero((y != 1) | (y[neighbors] == 1).all(axis=1)))
    is_linked = (first[first] == np.arange(len(y))) & (y[first] != y)
    assert_array_equal(kept(TomekLinks(sampling_strategy="all"), X, y), np.flatnonzero(~is_linked))


@pytest.mark.parametrize("n_flags", [2, 6, 12])
def test_indicator_columns_leave_the_neighbours_exact(n_flags):
    X, y = overlapping(sizes=(2400, 200), n_columns=2)
    X = np.hstack([X, np.eye(n_flags)[np.random.default_rng(0).integers(n_flags, size=len(y))]])
    edited = kept(EditedNearestNeighbours(), X, y)
    assert_array_equal(edited, np.flatnonzero((y == 1) | (y[nearest(X, 3)] == 0).all(axis=1)))


@pytest.mark.parametrize("seed", range(4))
def test_one_sided_selection_is_the_brute_force_result_for_some_seed_row(seed):
    X, y = overlapping(seed, (80, 15))
    distances, rare = cdist(X, X), np.flatnonzero(y == 1)

    def by_definition(start):
        store = np.flatnonzero((y == 1) | (np.arange(len(y)) == start) | (distances[rare].min(0) < distances[start]))
        first, labels = nearest(X[store], 1)[:, 0], y[store]
        return store[~((first[first] == np.arange(len(store))) & (labels[first] == 1) & (labels == 0))].tolist()

    assert kept(OneSidedSelection(random_state=seed), X, y).tolist() in map(by_definition, np.flatnonzero(y == 0))


@pytest.mark.parametrize("sampler", [TomekLinks(), EditedNearestNeighbours(), OneSidedSelection(n_seeds_S=9)], ids=repr)
def test_two_rows_are_enough(sampler):
    assert sampler.fit_resample([[0], [1]], ["a", "b"]) == ([[0]], ["a"])


@pytest.mark.parametrize(
    ("name", "strategy"),
    [
        *((name, word) for name in ("over.SMOTE", "over.RandomOverSampler") for word in [*WORDS, "minority", {1: 77}]),
        *(("under.RandomUnderSampler", word) for word in [*WORDS, "majority", {0: 7}, lambda y: {0: len(y) // 3}]),
        *((name, ratio) for name in ("over.SMOTE", "under.RandomUnderSampler") for ratio in (0.37, 1.0)),
    ],
)
def test_strategies_mean_what_they_do_in_imbalanced_learn(name, strategy):
    X, y = overlapping(sizes=(150, 40) if isinstance(strategy, float) else (150, 40, 20))
    side, name = name.split(".")
    ours = getattr(imbalanced, name)(sampling_strategy=strategy)
    theirs = getattr(getattr(imblearn, f"{side}_sampling"), name)(sampling_strategy=strategy)
    assert_array_equal(np.bincount(ours.fit_resample(X, y)[1]), np.bincount(theirs.fit_resample(X, y)[1]))
    assert ours.sampling_strategy_ == theirs.sampling_strategy_


@pytest.mark.parametrize(
    ("sampler", "message"),
    [
        (RandomOverSampler(sampling_strategy={1: 5}), "at least the 40 rows that class 1 has"),
        (RandomUnderSampler(sampling_strategy={1: 50}), "at most the 40 rows that class 1 has"),
        (RandomUnderSampler(sampling_strategy={"1": 5}), r"classes, from \[0, 1, 2\]"),
        (RandomUnderSampler(sampling_strategy=0.5), "only for two classes"),
        (RandomUnderSampler(sampling_strategy="minority"), "one of 'auto'"),
        (TomekLinks(sampling_strategy={0: 5}), "or a list"),
        (RandomOverSampler(costs={0: 0}), "above zero for every class"),
        (RandomOverSampler(costs="balanced", sampling_strategy="all"), "beside costs"),
    ],
)
def test_impossible_strategies_are_refused(sampler, message):
    with pytest.raises(ValueError, match=message):
        sampler.fit_resample(*overlapping())


def test_counts_follow_costs():
    X, y = overlapping()
    costs = {0: 2, 1: 5, 2: 16}
    repeated = kept(RandomOverSampler(costs=costs), X, y)
    assert np.bincount(y[repeated]).tolist() == [150, 100, 160]
    assert set(np.bincount(repeated)[y == 1]) == {2, 3}
    drawn = kept(RandomUnderSampler(costs=costs), X, y)
    assert np.bincount(y[np.unique(drawn)]).tolist() == [19, 12, 20]
    assert np.bincount(y[kept(RandomUnderSampler(costs="balanced"), X, y)]).tolist() == [20] * 3
    with pytest.raises(MemoryError, match="lower sampling_strategy or costs"):
        RandomOverSampler(costs={0: 1e-300, 1: 1e300}).fit_resample(X, y)


@pytest.mark.parametrize("replacement", [False, True])
def test_every_row_is_as_likely_to_stay(replacement):
    X, y = overlapping(sizes=(10, 4))
    draws = [kept(RandomUnderSampler(replacement=replacement, random_state=seed), X, y) for seed in range(400)]
    assert_allclose(np.bincount(np.concatenate(draws)) / 400, np.where(y, 1, 0.4), atol=0.09)
    assert any(len(set(rows)) < 8 for rows in draws) == replacement


def test_shrinkage_adds_the_noise_of_imbalanced_learn_to_numbers_only():
    X, y = overlapping(sizes=(6000, 50))
    noises = []
    for sampler in (RandomOverSampler(shrinkage=2), imblearn.over_sampling.RandomOverSampler(shrinkage=2)):
        made = sampler.set_params(random_state=0).fit_resample(X, y)[0]
        noises.append((made - X[sampler.sample_indices_])[len(y) :].std(axis=0))
    assert_allclose(*noises, rtol=0.05)
    frame, sampler = pd.DataFrame({"a": X[:, 0], "town": [*"xy" * 3025]}), RandomOverSampler(shrinkage={1: 1})
    assert sampler.fit_resample(frame, y)[0]["town"].tolist() == frame["town"][sampler.sample_indices_].tolist()
    with pytest.raises(ValueError, match="shrinkage must be None for sparse"):
        sampler.fit_resample(sparse.csr_array(X), y)

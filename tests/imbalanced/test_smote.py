import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from imblearn import over_sampling
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from hardcase.imbalanced import ADASYN, SMOTE, BorderlineSMOTE


def overlapping(seed=0, sizes=(150, 40, 20), n_columns=3):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    return rng.normal(size=(len(y), n_columns)) + 0.8 * y[:, None], y


def nearest(points, k, y=None):
    """Each row's k nearest others by brute force, of its own class if `y` is given."""
    distances = cdist(points, points)
    distances[np.eye(len(points), dtype=bool) if y is None else (y[:, None] != y) | np.eye(len(y), dtype=bool)] = np.inf
    return distances.argsort(axis=1, kind="stable")[:, :k]


def steps(X, new, parents):
    """How far each new row is along its segment, which it must lie on."""
    first, way = X[parents[:, 0]], X[parents[:, 1]] - X[parents[:, 0]]
    share = np.sum((new - first) * way, axis=1) / np.sum(way**2, axis=1)
    assert_allclose(first + share[:, None] * way, new, atol=1e-12)
    return share


@given(st.sampled_from([SMOTE, BorderlineSMOTE, ADASYN]), st.integers(0, 99), st.integers(1, 7), st.integers(41, 300))
@pytest.mark.filterwarnings("ignore:No row of class")
def test_new_rows_lie_between_neighbours_of_their_class(kind, seed, k, size):
    X, y = overlapping(seed)
    count = {"n_neighbors" if kind is ADASYN else "k_neighbors": k}
    sampler = kind(sampling_strategy={1: size, 2: size}, random_state=seed, **count)
    made, labels = sampler.fit_resample(X, y)
    assert_array_equal(made[: len(X)], X)
    assert np.bincount(labels).tolist() == [150, size, size]
    assert sampler.sampling_strategy_ == {1: size - 40, 2: size - 20}
    first, second = sampler.parents_.T
    assert_array_equal(labels[len(X) :], y[first])
    assert (nearest(X, k, y)[first] == second[:, None]).any(axis=1).all()
    assert np.all(np.abs(steps(X, made[len(X) :], sampler.parents_) - 0.5) <= 0.5 + 1e-9)


def test_rows_are_used_evenly_and_steps_and_neighbours_are_uniform():
    X, y = overlapping()
    smote = SMOTE(sampling_strategy={2: 20_027}, random_state=0)
    made = smote.fit_resample(X, y)[0]
    first, second = smote.parents_.T
    assert set(np.bincount(first)[y[: first.max() + 1] == 2]) == {1000, 1001}
    assert_allclose(np.histogram(steps(X, made[len(X) :], smote.parents_), 5, (0, 1))[0], 4001, rtol=0.05)
    assert_allclose((nearest(X, 5, y)[first] == second[:, None]).mean(axis=0), 0.2, atol=0.01)


def test_the_rows_in_danger_are_those_of_imbalanced_learn():
    X, y = overlapping()
    ours, theirs = BorderlineSMOTE(), over_sampling.BorderlineSMOTE()
    ours.fit_resample(X, y)
    theirs.fit_resample(X, y)
    for label in (1, 2):
        assert_array_equal(ours.in_danger_indices[label], theirs.in_danger_indices[label])
    assert set(ours.parents_[:, 0]) == {*ours.in_danger_indices[1], *ours.in_danger_indices[2]}


def test_the_second_kind_goes_at_most_half_way_to_another_class():
    X, y = overlapping()
    sampler = BorderlineSMOTE(kind="borderline-2", random_state=0)
    made, labels = sampler.fit_resample(X, y)
    first, second = sampler.parents_.T
    shares, crosses = steps(X, made[len(X) :], sampler.parents_), y[first] != y[second]
    assert (nearest(X, 5)[first] == second[:, None]).any(axis=1).all()
    assert 0.45 < shares[crosses].max() <= 0.5 < shares[~crosses].max()
    assert np.bincount(labels).tolist() == [150] * 3


def test_adasyn_uses_rows_in_proportion_to_their_foreign_neighbours():
    X, y = overlapping()
    sampler = ADASYN(sampling_strategy={1: 1040}, random_state=0)
    sampler.fit_resample(X, y)
    foreign = (y[nearest(X, 5)] != 1).sum(axis=1) * (y == 1)
    assert np.abs(np.bincount(sampler.parents_[:, 0], minlength=len(y)) - 1000 * foreign / foreign.sum()).max() < 1


@pytest.mark.parametrize("kind", [BorderlineSMOTE, ADASYN])
def test_separated_classes_get_plain_smote(kind):
    X, y = overlapping(sizes=(60, 20))
    X += 100 * y[:, None]
    with pytest.warns(UserWarning, match="No row of class 1 .* plain SMOTE"):
        made = kind(random_state=0).fit_resample(X, y)[0]
    assert_array_equal(made, SMOTE(random_state=0).fit_resample(X, y)[0])


@pytest.mark.parametrize(
    ("size", "message"), [(3, "only 3 rows, .* 2 neighbours, not 5"), (1, "only 1 row, .* repeats")]
)
@pytest.mark.parametrize("kind", [SMOTE, BorderlineSMOTE, ADASYN])
@pytest.mark.filterwarnings("ignore:No row of class")
def test_a_small_class_is_named_and_still_grows(kind, size, message):
    X, y = overlapping(sizes=(7, size))
    with pytest.warns(UserWarning, match=f"Class 'fraud' has {message}"):
        made, labels = kind().fit_resample(X, np.array(["ok", "fraud"])[y])
    assert np.sum(labels == "fraud") == 7
    assert np.all((X[y == 1].min(axis=0) <= made[len(y) :]) & (made[len(y) :] <= X[y == 1].max(axis=0)))


@pytest.mark.parametrize(("dtype", "low", "high"), [("u1", 10, 20), ("i8", 0, 1), ("f8", -1.7e308, 1.7e308)])
def test_new_values_neither_wrap_nor_truncate_nor_overflow(dtype, low, high):
    X = np.array([[low], [high]] * 21, dtype)
    new = SMOTE(k_neighbors=1, random_state=0).fit_resample(X, [1, 1] + [0] * 40)[0][42:]
    assert np.all((low < new) & (new < high))
    assert len(np.unique(new)) == 38


@pytest.mark.parametrize("holder", [np.asarray, sparse.csr_array])
def test_a_value_is_missing_only_where_the_first_parent_lacks_it(holder):
    X, y = overlapping()
    X[::5, 0] = X[::7, 2] = np.nan
    smote = SMOTE(random_state=0)
    made = sparse.csr_array(smote.fit_resample(holder(X), y)[0]).toarray()
    first, second = smote.parents_.T
    assert_array_equal(np.isnan(made[len(X) :]), np.isnan(X[first]))
    filled = np.where(np.isnan(X), np.nanmean(X, axis=0), X)
    assert (nearest(filled, 5, y)[first] == second[:, None]).any(axis=1).all()


@pytest.mark.parametrize("n_levels", [3, 100])
def test_mixed_rows_use_standardised_distances_and_the_mode_of_the_neighbours(n_levels):
    X, y = overlapping()
    X[:, 0] *= 1e6
    codes = np.random.default_rng(1).integers(n_levels, size=len(y))
    frame = pd.DataFrame(X, columns=list("abc")).assign(town=pd.Categorical(codes * 10))
    smote = SMOTE(random_state=0)
    made = smote.fit_resample(frame, y)[0].iloc[len(y) :]
    first, second = smote.parents_.T
    neighbors = nearest(np.hstack([X / X.std(axis=0), np.eye(n_levels)[codes]]), 5, y)[first]
    assert (neighbors == second[:, None]).any(axis=1).all()
    for own, votes, found in zip(codes[first].tolist(), codes[neighbors].tolist(), made["town"], strict=True):
        assert found == 10 * max(votes, key=lambda vote, own=own, votes=votes: (votes.count(vote), vote == own))


def test_every_holder_of_a_mixed_table_gives_the_same_rows():
    X, y = overlapping()
    rows = [[number, None if number > 2 else "xyz"[int(other * 3) % 3]] for number, other, _ in X.tolist()]
    expected = SMOTE(random_state=0).fit_resample(rows, y)[0]
    assert {row[1] for row in expected[len(y) :]} == {None, *"xyz"}
    assert SMOTE(random_state=0).fit_resample(np.array(rows, object), y)[0].tolist() == expected
    polars = pl.DataFrame(rows, {"a": pl.Float64, "b": pl.Enum(list("zyx"))}, orient="row")
    assert list(map(list, SMOTE(random_state=0).fit_resample(polars, y)[0].rows())) == expected
    pandas = SMOTE(random_state=0).fit_resample(pd.DataFrame(rows, index=np.arange(len(y)) % 7), y)[0]
    assert pandas.astype(object).where(pandas.notna(), None).to_numpy().tolist() == expected
    numbered = np.array([[number, {"x": 5, "y": 70, "z": 900, None: np.nan}[town]] for number, town in rows])
    made = SMOTE(random_state=0, categorical_features=[1]).fit_resample(numbered, y)[0].tolist()
    assert [[number, {5: "x", 70: "y", 900: "z"}.get(town)] for number, town in made] == expected


def test_memory_does_not_grow_with_the_number_of_categories():
    # Dense indicators for the rare rows alone would take 90 GB.
    n_rows, rng = 1_000_000, np.random.default_rng(0)
    X, y = np.column_stack([rng.normal(size=n_rows), np.arange(n_rows)]), np.arange(n_rows) < 12_000
    smote = SMOTE(sampling_strategy={True: 12_100}, categorical_features=[1])
    assert np.all(smote.fit_resample(X, y)[0][n_rows:, 1] < 12_000)


@pytest.mark.parametrize("holder", [np.asarray, sparse.csr_array])
def test_a_count_that_cannot_fit_is_refused_with_what_to_change(holder):
    X, y = overlapping()
    with pytest.raises(MemoryError, match="lower sampling_strategy"):
        SMOTE(sampling_strategy={1: 10**13}).fit_resample(holder(X), y)


def test_ctrl_c_stops_the_search(interrupt):
    X = np.random.default_rng(0).standard_normal((800_000, 32), np.float32)
    interrupt(lambda: SMOTE(n_jobs=1).fit_resample(X, np.arange(len(X)) < 300_000))


def test_integers_that_floats_cannot_hold_are_warned_of_unless_they_are_categories():
    X, y = overlapping()
    frame = pd.DataFrame({"a": X[:, 0], "ns": 17 * 10**17 + np.arange(len(y))})
    for held, name in [(frame, "'ns'"), (frame[["ns"]].to_numpy(), "X")]:
        with pytest.warns(UserWarning, match=f"{name} has integers beyond"):
            SMOTE().fit_resample(held, y)
    assert set(SMOTE(categorical_features=["ns"]).fit_resample(frame, y)[0]["ns"]) == set(frame["ns"])

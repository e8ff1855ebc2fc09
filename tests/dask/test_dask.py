"""A cluster of separate processes against one machine."""

import os
import threading

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from distributed import Client, LocalCluster
from scipy import sparse

from hardcase import dask as cluster
from hardcase.ensemble import BalancedRandomForestClassifier, RandomForestClassifier, RandomForestRegressor
from hardcase.naive_bayes import NaiveBayes
from hardcase.svm import SVC
from hardcase.tree import BOATClassifier, DecisionTreeClassifier, RainForestClassifier
from tests.reference.trees import assert_same_tree, table

X, Y, WEIGHTS = table(6000)
NUMBERS = X[["plain", "count", "time"]].to_numpy()


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path_factory.mktemp("dask"))}
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as local, Client(local) as client:
        yield client


@pytest.mark.parametrize(
    ("model", "n_parts"),
    [
        (DecisionTreeClassifier(), 1),
        (RainForestClassifier(max_depth=4, class_weight="balanced", memory_limit="100KB"), 7),
        (BOATClassifier(max_features=3, min_samples_leaf=0.02, criterion="entropy", random_state=3), 3),
    ],
)
def test_a_frame_gives_the_tree_of_one_machine(client, model, n_parts):
    rows = X.assign(y=Y, w=WEIGHTS).sort_values(["y", "town"], ascending=False, ignore_index=True)
    frame = dd.from_pandas(rows, npartitions=n_parts)
    assert cluster.fit(model, frame[list(X)], frame["y"], client, sample_weight=frame["w"]) is model
    shared = {name: getattr(model, name) for name in DecisionTreeClassifier().get_params()}
    assert_same_tree(model, DecisionTreeClassifier(**shared).fit(X, Y, WEIGHTS))


@pytest.mark.parametrize(
    "hold", [lambda y: y, lambda y: da.from_array(y, chunks=1700), lambda y: dd.from_array(y, chunksize=2500)]
)
def test_labels_are_lined_up_with_any_chunks(client, hold):
    rows = da.from_array(NUMBERS, chunks=((1000, 0, 4999, 1), 2))
    model = cluster.fit(RainForestClassifier(max_depth=3, max_bins=16), rows, hold(Y))
    assert_same_tree(model, RainForestClassifier(max_depth=3, max_bins=16).fit(NUMBERS, Y))
    frame = dd.from_pandas(X, npartitions=3)
    assert_same_tree(cluster.fit(model, frame, hold(Y)), RainForestClassifier(max_depth=3, max_bins=16).fit(X, Y))


def test_counts_move_and_rows_do_not(client):
    rows = da.random.default_rng(0).standard_normal((400_000, 10), chunks=(100_000, 10))
    model = cluster.fit(RainForestClassifier(max_depth=2), rows, rows[:, 0] + rows[:, 1] * rows[:, 2] > 0)
    assert len(model.bytes_moved_) == model.n_scans_ - 1
    assert sum(model.bytes_moved_) < rows.nbytes / 10
    assert not hasattr(model.fit(NUMBERS, Y), "bytes_moved_")


@pytest.mark.parametrize("kind", [RandomForestClassifier, BalancedRandomForestClassifier, RandomForestRegressor])
def test_a_forest_is_that_of_one_machine(client, kind):
    y = WEIGHTS if kind is RandomForestRegressor else Y
    parameters = {"n_estimators": 41, "max_depth": 4, "oob_score": True, "random_state": 0}
    model = cluster.fit(kind(**parameters), dd.from_pandas(X, npartitions=3), y)
    expected = kind(**parameters).fit(X, y)
    np.testing.assert_array_equal(model.apply(X), expected.apply(X))
    np.testing.assert_array_equal(model.predict(X), expected.predict(X))
    assert model.oob_score_ == expected.oob_score_


def test_any_estimator_predicts_by_partition(client):
    svm, bayes = SVC().fit(NUMBERS[:300, :2], Y[:300]), NaiveBayes().fit(X, Y)
    predicted = cluster.predict(svm, da.from_array(NUMBERS[:, :2], chunks=((2000, 0, 4000), 1)))
    assert predicted.shape == (6000,)
    np.testing.assert_array_equal(predicted.compute(), svm.predict(NUMBERS[:, :2]))
    probabilities = cluster.predict_proba(bayes, dd.from_pandas(X, npartitions=4))
    np.testing.assert_allclose(probabilities.compute(), bayes.predict_proba(X))


def test_bad_input_is_named(client):
    rows = da.from_array(np.where(np.arange(6000)[:, None] == 4321, np.inf, NUMBERS), chunks=(2000, 3))
    with pytest.raises(ValueError, match=r"inf at row 321, column 0 in partition 2"):
        cluster.fit(RainForestClassifier(), rows, Y)
    with pytest.raises(ValueError, match="inconsistent numbers of samples: 6000 rows and 5999"):
        cluster.fit(RainForestClassifier(), rows, Y[1:])
    with pytest.raises(TypeError, match="tree classifiers or forests; got a SVC"):
        cluster.fit(SVC(), rows, Y)
    with pytest.raises(TypeError, match="Dask array or frame"):
        cluster.fit(RainForestClassifier(), NUMBERS, Y)


def test_a_lost_worker_changes_nothing(client, monkeypatch):
    ask, n_asked = cluster._fit._Workers.ask, iter(range(1000))

    def lose_a_worker(self, question):
        if next(n_asked) == 2:
            holder = next(iter(client.who_has(self._parts).values()))[0]
            # It dies with this question's tasks queued behind it, and the partitions that it holds.
            client.run(lambda: threading.Timer(0.02, os._exit, [1]).start(), workers=[holder])
        return ask(self, question)

    monkeypatch.setattr(cluster._fit._Workers, "ask", lose_a_worker)
    before = set(client.nthreads())
    model = cluster.fit(RainForestClassifier(max_depth=6), dd.from_pandas(X, npartitions=6), Y)
    assert before - set(client.nthreads())
    assert_same_tree(model, DecisionTreeClassifier(max_depth=6).fit(X, Y))


def test_a_forest_joins_sparse_partitions(client):
    rows = np.nan_to_num(NUMBERS[:600])
    chunks = da.from_array(rows, chunks=(200, 3)).map_blocks(sparse.csr_array)
    fitted = cluster.fit(RandomForestClassifier(4, random_state=0), chunks, Y[:600], client)
    expected = RandomForestClassifier(4, random_state=0).fit(rows, Y[:600])
    np.testing.assert_array_equal(fitted.predict_proba(rows), expected.predict_proba(rows))

import datetime as dt
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression

from hardcase.active import ActiveLearner, Committee, Diverse, RandomQuery, Representative, Uncertainty
from hardcase.active._fingerprint import fingerprint
from hardcase.naive_bayes import NaiveBayes
from tests.active.helpers import STRATEGIES, blobs, first, label_batches

X, y = blobs()
FIXTURE = Path(__file__).parent / "fixtures" / "run-format-1.json"
FIXTURE_POOL = [[row * 0.5, ["red", "grün", None][row % 3]] for row in range(12)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.json"


@pytest.mark.parametrize(
    ("estimator", "strategy"), [*((LogisticRegression(), each) for each in STRATEGIES), (ExtraTreesClassifier(3), None)]
)
def test_query_answer_half_save_load_query(estimator, strategy, path):
    learner = ActiveLearner(estimator, X, first(y, 6), strategy, max_candidates=90)
    batch = learner.query(6)
    learner.teach(batch[:3], y[batch[:3]])
    learner.skip(batch[3])
    learner.query(3)
    learner.save(path)
    loaded = ActiveLearner.load(path, estimator, X)
    assert (loaded.history_, loaded.strategy, loaded.skipped_) == (learner.history_, learner.strategy, batch[3])
    assert_array_equal(label_batches(loaded, y, 2, size=6), label_batches(learner, y, 2, size=6))


def test_format_1_still_loads_and_is_still_written(path):
    learner = ActiveLearner.load(FIXTURE, NaiveBayes(), FIXTURE_POOL)
    assert (learner.labeled_.tolist(), learner.labels_.tolist()) == ([0, 1, 7], ["no", "sí", "no"])
    assert (learner.pending_.size, learner.skipped_.tolist(), learner.unlabeled_) == (2, [4], "?")
    assert learner.strategy == Diverse(Representative(Committee(3, "vote"), beta=0.5), oversampling=4)
    learner.save(path)
    assert json.loads(path.read_text()) == json.loads(FIXTURE.read_text())


@pytest.mark.parametrize(
    "labels",
    [
        [True, False],
        [2**70, -1],
        [1.0, 2.0],
        ["\x1b\ud800", "é\n"],
        [b"\xff", b"a"],
        [dt.date(2020, 1, 2), dt.date(2021, 3, 4)],
        np.array([3, 4], np.uint8),
        np.array([3, 4], "M8[ns]"),
    ],
    ids=ascii,
)
def test_labels_come_back_in_their_type(labels, path):
    learner = ActiveLearner(NaiveBayes(), X)
    learner.teach([0, 1], labels)
    learner.save(path)
    learner.save(path)
    assert_array_equal(ActiveLearner.load(path, NaiveBayes(), X).labels_, learner.labels_, strict=True)
    assert list(learner.labels_) == list(labels)


def test_the_fingerprint_follows_the_values_and_not_the_container():
    whole, words, dates = np.arange(12).reshape(6, 2), ["a", "", "é"], [dt.datetime(2020, 1, 2), None]
    table = {"a": [1, None], "b": ["x", None], "c": dates}
    pools = [
        [whole, whole.tolist(), np.asfortranarray(whole, np.float32), pd.DataFrame(whole), pl.DataFrame(whole)],
        [whole[::-1]],
        [whole.reshape(4, 3)],
        [whole + np.eye(6, 2) * 1e-9],
        [sparse.csr_array(whole), sparse.coo_matrix(whole * 1.0)],
        [sparse.csr_array(whole[:, ::-1])],
        [words, np.array(words), pd.Series(words), pl.Series(words), tuple(words)],
        [["", "a", "é"]],
        [whole + 2**62, pd.DataFrame(whole + 2**62), (whole + 2**62).tolist()],
        [whole[::-1] + 2**62],
        [["it failed at 0x1"]],
        [["it failed at 0x2"]],
        [pd.DataFrame(table), pl.DataFrame(table)],
        [pd.DataFrame(table | {"b": ["y", None]})],
        [[["a", "b"], ["c"]]],
        [[["a"], ["b", "c"]]],
        [[{"a": 1}, object()], [{"a": 1}, object()]],
        [np.zeros((2, 40, 40))],
        [np.zeros((2, 40, 40)) + (np.arange(1600) == 820).reshape(40, 40)],
    ]
    found = [{json.dumps(fingerprint(each)) for each in alike} for alike in pools]
    assert [len(each) for each in found] == [1] * len(pools)
    assert len(set.union(*found)) == len(pools)


def test_another_pool_is_refused(path):
    ActiveLearner(NaiveBayes(), X).save(path)
    with pytest.raises(ValueError, match="values or their order differ"):
        ActiveLearner.load(path, NaiveBayes(), X[::-1])
    with pytest.raises(ValueError, match=r"shape is \(119, 4\), not \(120, 4\)"):
        ActiveLearner.load(path, NaiveBayes(), X[1:])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2}, "upgrade hardcase"),
        ({"kind": "other"}, "no saved run"),
        ({"pending": [12]}, "damaged"),
        ({"pending": [0]}, "damaged"),
        ({"history": [{"rows": [1, 2], "labels": ["a"]}]}, "damaged"),
        ({"history": [{"rows": [1], "labels": [["a"]]}]}, "damaged"),
        ({"strategy": {"name": "print", "settings": {}}}, "damaged"),
        ({"random": {"seed": -1, "queries": 0}}, "damaged"),
        ({"max_candidates": "all"}, "damaged"),
    ],
)
def test_a_bad_file_is_refused(change, message, path):
    path.write_text(json.dumps(json.loads(FIXTURE.read_text()) | change))
    with pytest.raises(ValueError, match=message):
        ActiveLearner.load(path, NaiveBayes(), FIXTURE_POOL)


def test_a_strategy_of_ones_own_is_asked_for_again(path):
    class Mine(Uncertainty):
        pass

    ActiveLearner(NaiveBayes(), X, strategy=Diverse(Mine())).save(path)
    with pytest.raises(ValueError, match=r"'Mine'.* pass strategy="):
        ActiveLearner.load(path, NaiveBayes(), X)
    assert ActiveLearner.load(path, NaiveBayes(), X, strategy=Mine()).strategy == Mine()


def test_answers_in_a_file_are_never_overwritten_by_accident(path):
    shutil.copy(FIXTURE, path)
    fresh = ActiveLearner(NaiveBayes(), FIXTURE_POOL)
    with pytest.raises(FileExistsError, match=r"ActiveLearner\.load"):
        fresh.run(pytest.fail, path=path)

    one, other = (ActiveLearner.load(path, NaiveBayes(), FIXTURE_POOL) for _ in range(2))
    one.run(lambda row: "no", 1, path=path)
    with pytest.raises(FileExistsError):
        other.save(path)

    path.write_text(path.read_text()[:-20])
    with pytest.raises(ValueError, match="damaged"):
        ActiveLearner.load(path, NaiveBayes(), FIXTURE_POOL)
    with pytest.raises(FileExistsError):
        fresh.save(path)
    fresh.save(path, overwrite=True)
    assert not ActiveLearner.load(path, NaiveBayes(), FIXTURE_POOL).history_


def test_skips_in_a_file_are_dropped_only_on_purpose(path):
    stale, current = ActiveLearner(NaiveBayes(), X), ActiveLearner(NaiveBayes(), X)
    current.skip([3, 4, 5])
    current.save(path)
    with pytest.raises(FileExistsError):
        stale.save(path)
    current.forget(3)
    current.teach(4, 0)
    current.save(path)
    assert ActiveLearner.load(path, NaiveBayes(), X).skipped_.tolist() == [5]


def test_a_path_that_cannot_be_written_fails_before_the_first_question(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"run\.json"):
        ActiveLearner(NaiveBayes(), X).run(pytest.fail, path=tmp_path / "absent" / "run.json")


def test_a_failed_write_leaves_the_old_file_and_no_litter(path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    learner = ActiveLearner(NaiveBayes(), X, first(y, 3))
    learner.save(path)
    before = path.read_bytes()
    learner.teach(5, 1)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        learner.save(path)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


@pytest.mark.skipif(os.name != "posix", reason="it needs fork and SIGKILL")
def test_a_killed_process_loses_no_acknowledged_answer(path):
    # Each line of input starts a worker that resumes the run, and reports every question that it is asked.
    script = """
import os, sys, numpy as np
from hardcase.active import ActiveLearner
from hardcase.naive_bayes import NaiveBayes
for _ in sys.stdin:
    if not os.fork():
        learner = ActiveLearner.load(sys.argv[1], NaiveBayes(), np.arange(5000.0)[:, None])
        learner.run(lambda row: os.write(1, b"%d %d\\n" % (os.getpid(), row)) and row % 3, path=sys.argv[1])
    os.wait()
    os.write(1, b"ended\\n")
"""
    pool, acknowledged = np.arange(5000.0)[:, None], set()
    ActiveLearner(NaiveBayes(), pool, strategy=RandomQuery()).save(path)
    with subprocess.Popen(
        [sys.executable, "-c", script, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as parent:
        for moment in range(15):
            os.write(parent.stdin.fileno(), b"\n")
            lines = [parent.stdout.readline() for _ in range(3)]
            time.sleep(moment * 0.0003)
            os.kill(int(lines[0].split()[0]), signal.SIGKILL)
            # A question acknowledges the answer before it.
            acknowledged |= {int(line.split()[1]) for line in [*lines, *iter(parent.stdout.readline, b"ended\n")][:-1]}
            loaded = ActiveLearner.load(path, NaiveBayes(), pool)
            assert acknowledged <= set(loaded.labeled_)
            assert_array_equal(loaded.labels_, loaded.labeled_ % 3)

import threading
import time

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from threadpoolctl import threadpool_info

from hardcase._data import count_threads
from hardcase._schemes import (
    Learner,
    decisions,
    draw_counts,
    hold_rows,
    map_members,
    member_seeds,
    probabilities,
    select_columns,
    select_rows,
)
from hardcase.imbalanced import CostSensitiveClassifier
from hardcase.semi_supervised import SelfTrainingClassifier
from hardcase.svm import SVC

y = np.arange(30) % 3
X = np.random.default_rng(0).normal(size=(30, 3)) + 3 * np.eye(3)[y]
LARGE = 10**6


@pytest.mark.parametrize("holder", [np.array, np.ndarray.tolist, pd.DataFrame, pl.DataFrame, sparse.csr_array])
@pytest.mark.parametrize("columns", [[2, 0], [1, 1]])
def test_selections_keep_their_container(holder, columns):
    taken = select_columns(select_rows(hold_rows(holder(X)), np.array([4, 4, 1])), np.array(columns))
    assert type(taken) is type(holder(X))
    assert_array_equal(taken.toarray() if sparse.issparse(taken) else np.asarray(taken), X[[4, 4, 1]][:, columns])


def test_rows_of_a_series_go_by_position():
    assert select_rows(hold_rows(pd.Series(["a", "b"], index=[1, 0])), np.array([0])).tolist() == ["a"]


@pytest.mark.parametrize("estimator", [LogisticRegression(), RidgeClassifier()], ids=repr)
@pytest.mark.parametrize("seen", [[0, 2], [1], [0, 1, 2]])
def test_columns_line_up_when_a_member_misses_a_class(estimator, seen):
    member = Learner(estimator).fit(X, y, np.isin(y, seen) * 1.0).estimator
    for scores in (probabilities, decisions):
        assert_array_equal(scores(member, X, 3).argmax(axis=1), member.predict(X))
    assert_allclose(probabilities(member, X, 3)[:, seen].sum(axis=1), 1)


@pytest.mark.parametrize("routing", [False, True])
def test_weights_reach_the_last_step_of_a_pipeline(routing):
    weights = np.arange(30.0)
    with sklearn.config_context(enable_metadata_routing=routing):
        last = LogisticRegression().set_fit_request(sample_weight=True) if routing else LogisticRegression()
        member = Learner(make_pipeline(FunctionTransformer(), last)).fit(X, y, weights).estimator
    assert_allclose(member[-1].coef_, LogisticRegression().fit(X, y, sample_weight=weights).coef_)


def test_weights_are_never_dropped():
    learner = Learner(KNeighborsClassifier())
    assert learner.fit(X, y, 2.0 * (y > 0)).estimator.n_samples_fit_ == 20
    with pytest.raises(TypeError, match="estimator must take sample_weight"):
        learner.fit(X, y, y + 1.0)


def test_a_members_class_weight_follows_the_labels():
    learner = Learner(LogisticRegression(class_weight={"spam": 5}), classes=np.array(["ham", "spam"]))
    assert learner.new().class_weight == {0: 1, 1: 5}


def test_a_copy_is_seeded_throughout_and_shares_only_what_is_frozen():
    frozen = FrozenEstimator(PCA(random_state=1).fit(X))
    original = make_pipeline(frozen, PCA(), LogisticRegression(random_state=1))
    copy = Learner(original).new(5)
    assert (copy[0] is frozen, copy[1].random_state, copy[2].random_state) == (True, 5, 6)
    assert [step.random_state for step in original] == [1, None, 1]


def test_small_members_move_to_threads_once_they_prove_slow():
    def work(seconds):
        end = time.thread_time() + seconds
        while time.thread_time() < end:
            pass
        return threading.current_thread() is threading.main_thread()

    assert list(map_members(work, [0.02, 0, 0], n_jobs=2, n_values=1000)) == [True, False, False]


def test_ctrl_c_stops_the_core_on_other_threads(interrupt):
    rows = np.random.default_rng(0).normal(size=(30_000, 20))
    learner, before = Learner(SVC(C=1e6)), set(threading.enumerate())
    fits = map_members(lambda _: learner.fit(rows, np.arange(30_000) % 2), range(2), n_jobs=2, n_values=LARGE)
    interrupt(lambda: list(fits))
    for thread in set(threading.enumerate()) - before:
        thread.join(5)
        assert not thread.is_alive()


def test_draws_follow_the_weights():
    counts = draw_counts(np.random.default_rng(0), 4, 10**9, np.array([1e308, 0, 0.5e308, 0]))
    assert_allclose(counts / 10**9, [2 / 3, 0, 1 / 3, 0], rtol=1e-3)
    assert member_seeds(0, 9)[:3] == member_seeds(0, 3)


def test_members_run_at_once_in_order_and_share_the_threads():
    both, before = threading.Barrier(2, timeout=30), threadpool_info()

    def work(item):
        both.wait()
        return item, count_threads(None), sklearn.get_config()["assume_finite"]

    with sklearn.config_context(assume_finite=True):
        results = list(map_members(work, [0, 1], n_jobs=6, n_values=LARGE))
    assert results == [(0, 3, True), (1, 3, True)]
    assert threadpool_info() == before
    assert list(map_members(lambda item: item, range(50), n_jobs=3, n_values=LARGE)) == list(range(50))


def test_an_error_stops_the_remaining_members():
    started = []
    with pytest.raises(ZeroDivisionError):
        list(map_members(lambda item: started.append(item) or 1 / item, range(1000), n_jobs=2, n_values=LARGE))
    assert len(started) < 10


def test_ctrl_c_does_not_wait_for_members(interrupt):
    release = threading.Event()
    interrupt(lambda: list(map_members(lambda _: release.wait(10), range(4), n_jobs=2, n_values=LARGE)))
    release.set()


@pytest.mark.parametrize("scheme", [SelfTrainingClassifier, CostSensitiveClassifier])
def test_a_failed_refit_does_not_pair_the_old_estimator_with_the_new_classes(scheme):
    model = scheme(LogisticRegression()).fit(X, y)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(X * np.nan, y + 10)
    with pytest.raises(NotFittedError):
        model.predict(X)

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from hardcase.active import Committee, Diverse, ExpectedModelChange, RandomQuery, Strategy, StreamLearner
from hardcase.naive_bayes import NaiveBayes
from hardcase.svm import SVC
from tests.active.helpers import blobs, texts

pytestmark = pytest.mark.filterwarnings("error")


def feed(learner, rows, y):
    wanted = []
    for x, label in zip(rows, y, strict=True):
        wanted.append(learner.wants(x))
        if wanted[-1]:
            learner.teach(x, label)
    return np.array(wanted)


@pytest.mark.parametrize(
    ("estimator", "strategy", "rate"),
    [
        (SVC(), None, 0.1),
        (NaiveBayes(), Committee(2), 0.05),
        (NaiveBayes(), ExpectedModelChange(), 0.1),
        (DummyClassifier(), None, 0.3),
        (SVC(), RandomQuery(), 0.5),
        (SVC(), None, 1),
    ],
)
def test_the_rate_is_never_passed_and_is_nearly_all_spent(estimator, strategy, rate):
    learner = StreamLearner(estimator, strategy, rate, random_state=0)
    spent = feed(learner, *blobs(1500)).cumsum()
    assert (spent <= rate * np.arange(1, 1501)).all()
    assert spent[-1] > rate * 1500 - 25
    assert (learner.n_seen_, learner.n_wanted_) == (1500, spent[-1])


def test_rows_near_the_boundary_are_the_ones_wanted():
    X, y = blobs(2000, 2)
    wanted, distances = feed(StreamLearner(SVC(), random_state=0), X, y), np.abs(X[:, 0] - X[:, 1])
    assert np.median(distances[wanted]) < 0.3 * np.median(distances)


def test_memory_is_bounded_and_a_rare_class_survives():
    X, y = blobs(3000, 2)
    learner = StreamLearner(NaiveBayes(), rate=0.1, max_labels=20, random_state=0)
    learner.teach(X[0], 9)
    sizes = []
    for part in (slice(1000), slice(1000, None)):
        feed(learner, X[part], y[part])
        assert (learner.estimator_.classes_.tolist(), learner.estimator_.class_count_.sum()) == ([0, 1, 9], 20)
        sizes.append(len(pickle.dumps(learner)))
    assert sizes[1] < 1.2 * sizes[0]


def test_every_form_of_row_gives_the_same_decisions():
    X, y = blobs(80)
    frame, buffer = pd.DataFrame(X, columns=list("abcd")), np.empty(4)
    forms = [
        X.tolist(),
        (np.copyto(buffer, x) or buffer for x in X),
        X[:, None],
        sparse.csr_matrix(X),
        sparse.csr_array(X),
        (row for _, row in frame.iterrows()),
        (frame[at : at + 1] for at in range(80)),
        pl.from_pandas(frame).iter_slices(1),
    ]
    learners = [StreamLearner(SVC(), rate=0.25, random_state=0) for _ in forms]
    assert len({tuple(feed(learner, rows, y)) for learner, rows in zip(learners, forms, strict=True)}) == 1
    assert_allclose(learners[1].estimator_.intercept_, learners[0].estimator_.intercept_)


def test_raw_text():
    X, y = texts()
    learner = StreamLearner(make_pipeline(TfidfVectorizer(), NaiveBayes()), rate=0.2, random_state=0)
    feed(learner, X, y)
    assert learner.estimator_.score(X, y) > 0.9


def test_a_fitted_model_decides_from_the_start():
    X, y = blobs(600, 2)
    learner = StreamLearner(LogisticRegression().fit(X, y), random_state=0)
    wanted, distances = np.array([learner.wants(x) for x in X]), np.abs(X[:, 0] - X[:, 1])
    assert np.median(distances[wanted]) < 0.3 * np.median(distances)


def test_a_refused_answer_changes_nothing():
    X, y = blobs()
    learner = StreamLearner(LogisticRegression(), rate=0.2, random_state=0)
    with pytest.raises(NotFittedError):
        learner.estimator_  # noqa: B018
    feed(learner, X, y)
    before = learner.estimator_
    for x, label, message in [
        (X[:2], 0, "one row"),
        ([1], 0, "4 values"),
        (X[0], "a", "sort"),
        (X[0] * np.nan, 0, "NaN"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            learner.teach(x, label)
    learner.teach(X[0], None)
    assert learner.estimator_ is before


@pytest.mark.parametrize(
    "settings",
    [{"rate": 0}, {"rate": 1.5}, {"max_labels": 1}, {"strategy": Diverse()}, {"estimator": SVC(kernel="precomputed")}],
)
def test_bad_settings_are_refused_by_name(settings):
    with pytest.raises((ValueError, TypeError), match=f"^{next(iter(settings))} must"):
        StreamLearner(**{"estimator": SVC()} | settings)


@pytest.mark.parametrize(("n_taught", "bad"), [(0, np.nan), (4, np.inf), (4, "text")])
def test_a_bad_row_is_refused_before_there_is_a_model(n_taught, bad):
    (X, y), learner = blobs(), StreamLearner(LogisticRegression(), rate=0.2, random_state=0)
    for row in range(n_taught):
        learner.teach(X[row], y[row])
    with pytest.raises(ValueError, match=r"NaN|infinity|string"):
        learner.teach([bad, 1, 1, 1], 0)
    feed(learner, X, y)
    assert learner.estimator_.score(X, y) > 0.8


def test_polars_rows_may_infer_different_types():
    learner = StreamLearner(NaiveBayes())
    for value, label in [(None, 0), (4, 0), (4.5, 1)]:
        learner.teach(pl.DataFrame({"a": [value], "b": [label]}), label)
    assert learner.estimator_.theta_[:, 0].tolist() == [4, 4.5]


def test_a_strategy_that_needs_no_model_is_still_consulted():
    class Largest(Strategy):
        needs_model = False

        def scores(self, pool, rows):
            return pool.X[rows, 0]

    learner = StreamLearner(LogisticRegression(), Largest(), random_state=0)
    assert np.mean([x[0] for x in np.random.default_rng(0).random((1000, 1)) if learner.wants(x)]) > 0.85

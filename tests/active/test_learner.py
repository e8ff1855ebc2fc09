import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import semi_supervised
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from hardcase._data.penalty import with_strength
from hardcase.active import ActiveLearner, Committee, Diverse, RandomQuery, Reply, Step, Strategy, Uncertainty
from hardcase.naive_bayes import NaiveBayes
from hardcase.neighbors import KNeighborsClassifier
from hardcase.semi_supervised import LabelSpreading, SelfTrainingClassifier
from hardcase.svm import SVC
from tests.active.helpers import STRATEGIES, blobs, first, label_batches, texts

pytestmark = pytest.mark.filterwarnings("error")
X, y = blobs()


def new(known=None, **settings):
    return ActiveLearner(LogisticRegression(), X, known, random_state=0, **settings)


def state(learner):
    return learner.history_, learner.pending_.tolist(), learner.skipped_.tolist(), learner.labels_.tolist()


def test_without_labels_each_cluster_is_asked_about():
    X, y = blobs(400, 4, gap=30)
    learner = ActiveLearner(SVC(), X, random_state=0)
    assert sorted(y[learner.query(4)]) == [0, 1, 2, 3]
    with pytest.raises(NotFittedError, match="at least two classes"):
        learner.estimator_  # noqa: B018


def test_with_one_known_class_a_rare_second_is_sought_far_away():
    X, y = np.random.default_rng(0).standard_normal((1000, 2)), np.arange(1000) >= 990
    X[y] += 30
    for seed in range(5):
        assert y[label_batches(ActiveLearner(SVC(), X, first(y, 20), random_state=seed), y, 5, size=1)].any()


@pytest.mark.parametrize("strategy", STRATEGIES, ids=repr)
def test_a_class_first_seen_late_just_works(strategy):
    names = np.array(["b", "c", "d"])[y]
    learner = new(strategy=strategy)
    label_batches(learner, names, 8, size=2)
    learner.teach(learner.query(1), ["a longer name"])
    label_batches(learner, names, 1)
    assert learner.classes_.tolist() == learner.estimator_.classes_.tolist() == ["a longer name", "b", "c", "d"]


def test_the_model_is_a_plain_fit_on_the_answers_as_corrected():
    estimator = LogisticRegression()
    learner = ActiveLearner(estimator, X, first(y, 9))
    learner.teach([40, 20], [77, y[20]])
    assert learner.estimator_.classes_.tolist() == [0, 1, 2, 77]
    learner.teach(40, y[40])
    learner.forget(0)
    rows = [*range(1, 9), 20, 40]
    assert (learner.labeled_.tolist(), learner.classes_.tolist()) == (rows, [0, 1, 2])
    assert_allclose(learner.estimator_.coef_, clone(estimator).fit(X[rows], y[rows]).coef_, rtol=1e-12)
    assert learner.history_[1:] == [Step((40, 20), (77, 2), 11), Step((40,), (1,), 11), Step((0,), (None,), 10)]
    assert not hasattr(estimator, "coef_")


@pytest.mark.parametrize(
    "labels",
    [y.astype(np.int8), y > 0, y.astype(float), y.astype(str), y.astype(bytes), y.astype("M8[D]"), y - 1],
    ids=lambda labels: labels.dtype.name,
)
@pytest.mark.parametrize("estimator", [NaiveBayes(), LabelSpreading()], ids=repr)
def test_predictions_are_of_the_labels_own_kind(estimator, labels):
    learner = ActiveLearner(estimator, X, random_state=0)
    label_batches(learner, labels, 4)
    predicted = learner.estimator_.predict(X)
    assert np.mean(predicted == labels) > 0.8
    assert learner.labels_.dtype.kind == labels.dtype.kind
    assert predicted.dtype == labels.dtype or labels.dtype.kind in "SUM"


def test_minus_one_is_asked_about_once_and_then_remembered():
    marked = np.where(np.arange(120) < 9, y, -1)
    with pytest.raises(ValueError, match=r"unlabeled=-1 .* unlabeled=np.nan"):
        new(marked)
    learner = new(marked, unlabeled=-1)
    learner.teach([0, 50, 51], [-1, -1, 2])
    assert (learner.labeled_.tolist(), learner.skipped_.tolist()) == ([*range(9), 51], [50])
    with pytest.warns(UserWarning, match="nothing to ask"):
        assert new(marked, unlabeled=np.nan).classes_.tolist() == [-1, 0, 1, 2]


def test_pending_rows_come_first_unless_fresh_ones_are_wanted():
    learner = new(first(y, 9))
    batch = learner.query(6).tolist()
    assert learner.query(6).tolist() == batch
    learner.teach(batch[:2], y[batch[:2]])
    learner.skip(batch[2])
    again = learner.query(5).tolist()
    assert again[:3] == batch[3:]
    assert len({*batch, *again, *learner.query(4, fresh=True)}) == 12
    assert repr(learner) == "<ActiveLearner: 120 rows, 11 labelled, 9 pending, 1 skipped>"


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("teach", ([20, 120], [0, 1]), "from 0 to 119; got 120"),
        ("teach", ([20, -1], [0, 1]), "got -1"),
        ("teach", ([20, 21], [0]), "same length; got 2 and 1"),
        ("teach", ([20, 21], 0), "same length"),
        ("teach", ([20.0], [0]), "must be an integer"),
        ("teach", (y == 0, y), "must be an integer"),
        ("teach", (None, 0), "must be an integer"),
        ("teach", ([20, 20], [0, 1]), "must agree"),
        ("teach", ([20, 21], ["0", None]), "sort together"),
        ("teach", ([20], [0.5]), "continuous"),
        ("skip", ([20, 0],), "no answer"),
        ("skip", ([20, 500],), "got 500"),
        ("forget", ([0, 500],), "got 500"),
        ("query", (-1,), "n must"),
        ("run", (y,), "oracle must"),
        ("run", (y.item, -1), "budget must"),
        ("run", (y.item, 5, 0), "batch_size must"),
    ],
)
def test_bad_input_changes_nothing(method, arguments, message):
    learner = new(first(y, 9))
    learner.query(3)
    before = state(learner)
    with pytest.raises((ValueError, TypeError), match=message):
        getattr(learner, method)(*arguments)
    assert state(learner) == before


def test_bad_arguments_are_refused_at_the_start():
    for estimator in (LinearRegression(), StandardScaler(), LogisticRegression, None):
        with pytest.raises(TypeError, match="estimator must"):
            ActiveLearner(estimator, X)
    with pytest.raises(ValueError, match="120 rows and 3 labels"):
        new([0, 1, None])
    with pytest.raises(TypeError, match="strategy must"):
        new(strategy="margin")


@given(st.lists(st.tuples(st.sampled_from(["query", "teach", "skip", "forget"]), st.integers(0, 7), st.integers(0, 2))))
def test_every_row_is_always_in_one_state(moves):
    learner, rows = ActiveLearner(NaiveBayes(), X[:8], strategy=RandomQuery(), random_state=0), {}
    for move, row, label in moves:
        if move == "query":
            batch = learner.query(row).tolist()
            assert len(set(batch)) == min(row, sum(rows.get(each, "pending") == "pending" for each in range(8)))
            assert all(rows.setdefault(each, "pending") == "pending" for each in batch)
        elif move == "teach":
            learner.teach(row, rows.__setitem__(row, label) or label)
        elif move == "forget":
            learner.forget(row)
            rows.pop(row, None)
        elif not isinstance(rows.get(row), int):
            learner.skip(row)
            rows[row] = "skipped"
    found = dict(zip(learner.labeled_, learner.labels_, strict=True))
    assert found | dict.fromkeys(learner.pending_, "pending") | dict.fromkeys(learner.skipped_, "skipped") == rows
    assert learner.classes_.tolist() == sorted(set(found.values()))


def test_a_run_asks_each_row_once_and_spends_its_budget_exactly():
    asked = []
    learner = new().run(lambda row: asked.append(row) or (y[row] if row % 4 else None), budget=23, batch_size=10)
    assert len(asked) == len(set(asked))
    assert learner.labeled_.tolist() == sorted(row for row in asked if row % 4)
    assert learner.skipped_.tolist() == sorted(row for row in asked if not row % 4)
    assert (len(learner.labeled_), learner.pending_.size, learner.stop_reason_) == (23, 0, "budget")
    assert learner.run(y.item, batch_size=50).stop_reason_ == "exhausted"
    assert learner.query(5).tolist() == []


def test_an_oracle_that_raises_keeps_every_earlier_answer():
    asked, learner = [], new()
    with pytest.raises(ZeroDivisionError):
        learner.run(lambda row: asked.append(row) or y[row] + 0 // (8 - len(asked)), batch_size=5)
    assert (learner.labeled_.tolist(), learner.query(1)[0]) == (sorted(asked[:7]), asked[7])


def test_undo_goes_back_over_answers_and_skips_and_batches():
    replies, asked = iter([Reply.UNDO, 9, Reply.SKIP, 1, Reply.UNDO, Reply.UNDO, Reply.UNDO, 0, 1, Reply.QUIT]), []
    learner = new().run(lambda row: asked.append(row) or next(replies), budget=4, batch_size=2)
    a, b, c, d = dict.fromkeys(asked)
    assert asked == [a, a, b, c, d, c, b, a, b, c]
    assert dict(zip(learner.labeled_, learner.labels_, strict=True)) == {a: 0, b: 1}
    assert (learner.pending_[0], learner.skipped_.size, learner.stop_reason_) == (c, 0, "quit")


def test_a_run_stops_when_predictions_settle():
    X, y = blobs(2000, gap=8)
    learner = ActiveLearner(SVC(), X, random_state=0).run(y.item, batch_size=2, tol=0.001)
    assert learner.stop_reason_ == "settled"
    assert 30 <= len(learner.labeled_) < 100
    noise = np.random.default_rng(0).integers(3, size=2000)
    assert ActiveLearner(SVC(), X, random_state=0).run(noise.item, 100, tol=0.001).stop_reason_ == "budget"


def test_the_learning_curve_replays_the_scores_seen_at_the_time():
    learner, seen = new(first(y, 1)), []
    for _ in range(4):
        label_batches(learner, y, 1)
        seen.append(learner.estimator_.score(X, y))
    sizes, scores = learner.learning_curve(X, y)
    assert (sizes.tolist(), scores.tolist()) == ([6, 11, 16, 21], seen)
    assert learner.learning_curve(X, y, scoring="f1_macro", n_points=1)[0].tolist() == [21]


@pytest.mark.parametrize("strategy", STRATEGIES, ids=repr)
def test_raw_text_works_through_a_pipeline(strategy):
    X, y = texts()
    learner = ActiveLearner(
        make_pipeline(TfidfVectorizer(), LogisticRegression(**with_strength(1 / 30))), X, None, strategy, 0
    )
    label_batches(learner, y, 3, size=6)
    assert learner.estimator_.score(X, y) > 0.9


@pytest.mark.parametrize("hold", [list, np.array, pd.Series, pl.Series])
@pytest.mark.parametrize("is_wrapped", [False, True])
def test_raw_text_in_any_container_is_spread_from_the_start(hold, is_wrapped):
    (X, y), estimator = texts(), make_pipeline(TfidfVectorizer(), NaiveBayes())
    learner = ActiveLearner(SelfTrainingClassifier(estimator) if is_wrapped else estimator, hold(X), random_state=0)
    assert sorted(y[label_batches(learner, y, 3, size=3)[:3]]) == ["fruit", "sport", "weather"]
    assert learner.estimator_.score(X, y) > 0.9


@pytest.mark.parametrize("strategy", STRATEGIES, ids=repr)
def test_sparse_rows_are_never_made_dense(strategy, monkeypatch):
    documents, y = texts()
    X = sparse.hstack([TfidfVectorizer().fit_transform(documents), sparse.csr_array((90, 5000))], "coo")
    for kind in (sparse.csr_array, sparse.csr_matrix):
        monkeypatch.setattr(kind, "toarray", lambda self, to=kind.toarray: to(self) if self.shape[1] < 5000 else 1 / 0)
    learner = ActiveLearner(LogisticRegression(**with_strength(1 / 30)), X, None, strategy, random_state=0)
    label_batches(learner, y, 3, size=6)
    assert learner.estimator_.score(X, y) > 0.9


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("is_encoded", [False, True])
def test_tables_with_categories_and_gaps(frame, is_encoded):
    table = frame({"colour": ["red", "green", "blue"] * 40, "size": [None, *X[1:, 0].tolist()], "one": [1] * 120})
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["colour"]))
    learner = ActiveLearner(make_pipeline(encoder, SVC()) if is_encoded else NaiveBayes(), table, random_state=0)
    assert len(set(y[label_batches(learner, y, 4, size=4)[:4]])) == 3
    assert learner.estimator_.score(table, y) > 0.9


@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(StandardScaler(), SelectKBest(k=3), "passthrough", make_pipeline(StandardScaler(), SVC())),
        GridSearchCV(make_pipeline(SVC()), {"svc__C": [1, 2]}, cv=2),
        make_pipeline(StandardScaler(), LabelSpreading()),
        semi_supervised.LabelSpreading(gamma=1),
    ],
)
@pytest.mark.parametrize("strategy", [None, Committee(2)])
def test_nested_and_semi_supervised_estimators(estimator, strategy):
    assert len(ActiveLearner(estimator, X).query(3)) == 3
    learner = ActiveLearner(estimator, X, first(y, 12), strategy, random_state=0)
    label_batches(learner, y, 2)
    assert learner.estimator_.score(X, y) > 0.85


def test_a_graph_is_built_once_and_earlier_models_are_left_alone():
    learner = ActiveLearner(make_pipeline(StandardScaler(), LabelSpreading()), X, first(y, 6))
    early = learner.estimator_[-1]
    scores = early.scores_.copy()
    learner.teach(range(6, 12), y[6:12])
    assert learner.estimator_[-1].affinity_matrix_ is early.affinity_matrix_
    assert_array_equal(early.scores_, scores)
    assert_allclose(
        learner.estimator_.predict_proba(X), clone(learner.estimator_).fit(X, first(y, 12)).predict_proba(X)
    )


@pytest.mark.parametrize("strategy", [Uncertainty(), Committee(3)])
def test_a_precomputed_kernel_gives_the_batch_of_its_rows(strategy):
    given, plain = (
        ActiveLearner(SVC(kernel=kernel), rows, first(y, 12), strategy, random_state=0)
        for kernel, rows in [("precomputed", X @ X.T), ("linear", X)]
    )
    assert_array_equal(given.query(4), plain.query(4))
    assert_allclose(given.learning_curve(X @ X.T, y), plain.learning_curve(X, y))


@pytest.mark.parametrize("strategy", STRATEGIES, ids=repr)
def test_a_fitted_model_stands_in_until_the_answers_can_replace_it(strategy):
    start = LogisticRegression().fit(*blobs(seed=1))
    learner = ActiveLearner(start, X, strategy=strategy)
    learner.teach(range(29), y[:29])
    assert (len(learner.query(3)), learner.estimator_) == (3, start)
    learner.teach(29, y[29])
    assert_allclose(learner.estimator_.coef_, clone(start).fit(X[:30], y[:30]).coef_, rtol=1e-12)
    assert 7 in ActiveLearner(start, X, first([0, 7] * 60, 2), strategy).estimator_.classes_


def test_a_frozen_model_chooses_for_good():
    start = LogisticRegression().fit(*blobs(seed=1))
    learner = ActiveLearner(FrozenEstimator(start), X, first(y, 60), Uncertainty("confidence"))
    assert_array_equal(learner.query(5), 60 + start.predict_proba(X[60:]).max(axis=1).argsort()[:5])


@pytest.mark.parametrize("estimator", [KNeighborsClassifier(), QuadraticDiscriminantAnalysis()], ids=repr)
def test_a_model_that_needs_more_answers_is_waited_for(estimator):
    learner = ActiveLearner(estimator, X, first(y, 3), random_state=0)
    with pytest.warns(UserWarning, match="needs more answers"):
        label_batches(learner, y, 8)
    assert learner.estimator_.score(X, y) > 0.8


@pytest.mark.parametrize("estimator", [LogisticRegression(C=-1), SVC(C=-1)])
def test_a_bad_parameter_is_not_taken_for_a_want_of_answers(estimator):
    learner = ActiveLearner(estimator, X)
    learner.teach(range(3), y[:3])
    with pytest.raises(ValueError, match="C"):
        learner.query()
    assert learner.labels_.tolist() == [0, 1, 2]


def test_a_row_that_the_model_cannot_read_is_reported_in_its_words():
    with pytest.raises(ValueError, match="contains NaN"):
        ActiveLearner(LogisticRegression(), np.vstack([X[:-1], np.full(4, np.nan)]), first(y, 9)).query()


def test_max_candidates_bounds_the_rows_scored():
    class Counts(Strategy):
        def scores(self, pool, rows):
            sizes.append(len(rows))
            return -pool.probabilities(rows).max(axis=1)

    sizes = []
    learner = new(first(y, 9), strategy=Diverse(Counts()), max_candidates=20)
    assert (len(learner.query(5)), len(learner.query(30, fresh=True)), sizes) == (5, 30, [20, 30])


def test_a_pickled_learner_goes_on_alike():
    learner = new()
    label_batches(learner, y, 2)
    assert_array_equal(label_batches(pickle.loads(pickle.dumps(learner)), y, 2), label_batches(learner, y, 2))


def test_a_curve_of_log_loss_starts_once_every_class_is_known():
    X, y = np.random.default_rng(0).normal(size=(30, 2)), np.arange(30) % 3
    learner = ActiveLearner(LogisticRegression(), X)
    for rows in ([0, 1], [3, 4], [2], [5, 6]):
        learner.teach(rows, y[rows])
    assert learner.learning_curve(X, y)[0].tolist() == [2, 4, 5, 7]
    assert learner.learning_curve(X, y, scoring="neg_log_loss")[0].tolist() == [5, 7]

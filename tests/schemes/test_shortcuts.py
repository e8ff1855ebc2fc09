"""Every shortcut for a known estimator gives what the estimator's own methods give."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.svm import SVC

from hardcase._data.penalty import with_strength
from hardcase._schemes import Learner, SharedRows, known, select_columns, select_rows
from hardcase._schemes.logistic import is_plain_logistic
from hardcase.ensemble import AdaBoostClassifier, BaggingClassifier
from hardcase.imbalanced import CostSensitiveClassifier
from hardcase.multiclass import OneVsOneClassifier, OneVsRestClassifier
from hardcase.naive_bayes import NaiveBayes
from hardcase.semi_supervised import SelfTrainingClassifier
from hardcase.tree import DecisionTreeClassifier

rng = np.random.default_rng(0)
y = np.arange(90) % 3
X = np.abs(rng.normal(size=(90, 5)) + np.eye(3, 5)[y])
NAMES = list("abcde")
METHODS = ["predict", "predict_proba", "decision_function"]
HOLDERS = {
    "pandas": lambda X: pd.DataFrame(X, columns=NAMES),
    "mixed types": lambda X: pd.DataFrame(X, columns=NAMES).assign(a=X[:, 0] > 1, b=(9 * X[:, 1]).astype(np.int8)),
    "unnamed": pd.DataFrame,
    "polars": lambda X: pl.DataFrame(X, schema=NAMES),
    "nullable": lambda X: pd.DataFrame(X, columns=NAMES).astype("Float64"),
    "arrow": lambda X: pa.table(dict(zip(NAMES, X.T, strict=True))),
    "list": np.ndarray.tolist,
}


def assert_same_answers(posed, rows, expected, X):
    for method in METHODS:
        assert hasattr(posed, method) == hasattr(expected, method)
        if hasattr(expected, method):
            assert_allclose(getattr(posed, method)(rows), getattr(expected, method)(X), rtol=1e-7, atol=1e-9)


@pytest.mark.filterwarnings("error::UserWarning", "ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("kind", sorted(known._READ_NUMBERS, key=repr), ids=repr)
def test_a_member_ends_up_as_if_it_had_the_frame(kind, holder):
    frame, learner = HOLDERS[holder](X), Learner(kind())
    shared = SharedRows(frame)
    for rows, columns in [(None, None), (np.flatnonzero(y > 0), np.array([1, 3, 4])), (None, np.array([2, 3, 4]))]:
        member = learner.fit(shared, y, rows=rows, columns=columns, seed=0)
        own = select_columns(frame, columns)
        expected = learner.new(0).fit(select_rows(own, rows), select_rows(y, rows))
        assert vars(member.estimator).keys() == vars(expected).keys()
        assert_array_equal(getattr(member.estimator, "feature_names_in_", 0), getattr(expected, "feature_names_in_", 0))
        assert getattr(member.estimator, "schema_", None) == getattr(expected, "schema_", None)
        assert_same_answers(member.estimator, own, expected, own)
        assert_same_answers(*shared.pose(*member), expected, own)
        assert isinstance(shared.pose(*member)[1], np.ndarray)


class OwnLogistic(LogisticRegression):
    def fit(self, X, y, sample_weight=None):
        assert isinstance(X, pd.DataFrame)
        return super().fit(X, y, sample_weight)

    def decision_function(self, X):
        assert isinstance(X, pd.DataFrame)
        return super().decision_function(X)


@pytest.mark.filterwarnings("error::UserWarning", "ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "scheme",
    [
        lambda member: BaggingClassifier(member, 3, max_features=4, random_state=0),
        lambda member: BaggingClassifier(member, 3, bootstrap_features=True, random_state=0),
        lambda member: AdaBoostClassifier(member, n_estimators=3, random_state=0),
        OneVsOneClassifier,
        OneVsRestClassifier,
        SelfTrainingClassifier,
        CostSensitiveClassifier,
    ],
)
def test_a_subclass_gets_the_frame_and_gives_the_same_scheme(scheme):
    frame = HOLDERS["pandas"](X)
    labels = np.where(np.arange(90) < 30, y, -1) if scheme is SelfTrainingClassifier else y
    quick, plain = (scheme(kind()).fit(frame, labels) for kind in (LogisticRegression, OwnLogistic))
    assert_same_answers(pickle.loads(pickle.dumps(quick)), frame, plain, frame)
    members = [getattr(each, "estimators_", None) or [each.estimator_] for each in (quick, plain)]
    for ours, theirs in zip(*members, strict=True):
        assert_array_equal(ours.feature_names_in_, theirs.feature_names_in_)


@pytest.mark.parametrize(
    "estimator", [DecisionTreeClassifier(categorical_features=["b"]), NaiveBayes(categorical_features=["b"])], ids=repr
)
def test_columns_that_a_member_picks_by_name_reach_it(estimator):
    frame = HOLDERS["mixed types"](X)
    member, expected = Learner(estimator).fit(frame, y), clone(estimator).fit(frame, y)
    assert_same_answers(*SharedRows(frame).pose(*member), expected, frame)


@pytest.mark.parametrize("dtype", ["Sparse[float]", "category", object])
def test_a_frame_of_any_other_type_goes_as_it_came(dtype):
    frame = HOLDERS["pandas"](X).astype(dtype)
    assert SharedRows(frame).for_fit(LogisticRegression()) is frame


def test_a_member_still_refuses_other_columns():
    member = Learner(LogisticRegression()).fit(HOLDERS["pandas"](X), y)
    posed, rows = SharedRows(pd.DataFrame(X, columns=NAMES[::-1])).pose(*member)
    with pytest.raises(ValueError, match="feature names should match"):
        posed.predict(rows)


@pytest.mark.parametrize("holder", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_linear_members_refuse_what_is_not_finite(holder, bad):
    spoilt, learner = X.copy(), Learner(LogisticRegression())
    spoilt[4, 2] = bad
    posed, rows = SharedRows(holder(spoilt)).pose(*learner.fit(X, y))
    for job in (lambda: posed.predict(rows), lambda: learner.fit(holder(spoilt), y)):
        with pytest.raises(ValueError, match="Input X contains"):
            job()


def test_a_linear_model_with_probabilities_of_its_own_keeps_them():
    member = Learner(SGDClassifier(loss="modified_huber")).fit(X, y, seed=0)
    assert_same_answers(*SharedRows(X).pose(*member), member.estimator, X)


@pytest.mark.parametrize("settings", [{}, {**with_strength(0.03), "tol": 1e-2}, {"fit_intercept": False}], ids=repr)
@pytest.mark.parametrize("weights", [None, rng.random(90)], ids=["even", "weighted"])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    ("rows", "error"),
    [
        (X, 1e-8),
        ((3 * X).astype(int), 1e-8),
        (sparse.csr_matrix(X * [1, 0, 1, 1, 0] * (X > 0.5)), 1e-8),
        (X.astype(np.float32), 1e-3),
        (sparse.csr_array(X, dtype=np.float32), 1e-3),
    ],
    ids=["dense", "integers", "sparse", "float32", "sparse32"],
)
def test_logistic_members_are_scikit_learns(rows, error, n_classes, weights, settings, monkeypatch):
    expected = LogisticRegression(**settings).fit(rows, y % n_classes, sample_weight=weights)
    learner = Learner(LogisticRegression(**settings))
    assert learner.takes_weights
    monkeypatch.setattr(LogisticRegression, "fit", None)
    member = learner.fit(rows, y % n_classes, weights)
    for name in ("coef_", "intercept_", "n_iter_", "classes_"):
        assert_allclose(getattr(member.estimator, name), getattr(expected, name), atol=error, strict=True)
    assert vars(member.estimator).keys() == vars(expected).keys()
    posed, held = SharedRows(rows).pose(*member)
    assert_allclose(posed.predict_proba(held), expected.predict_proba(rows), atol=error, strict=True)


@pytest.mark.parametrize(
    "settings", [{"C": -1}, {"solver": "saga"}, {"l1_ratio": 1.0}, {"class_weight": "balanced"}, {"warm_start": True}]
)
def test_any_other_logistic_regression_is_left_to_its_own_fit(settings):
    assert is_plain_logistic(LogisticRegression())
    assert not is_plain_logistic(LogisticRegression(**settings))


def test_a_logistic_member_that_runs_out_of_steps_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        assert Learner(LogisticRegression(max_iter=2)).fit(X, y).estimator.n_iter_ == [2]


def test_libsvms_random_folds_stay_off_threads():
    assert Learner(SVC()).is_thread_safe
    assert not Learner(SVC(probability=True)).is_thread_safe


@pytest.mark.parametrize("dtype", [float, int])
@pytest.mark.parametrize("scheme", [AdaBoostClassifier, BaggingClassifier, OneVsOneClassifier, OneVsRestClassifier])
def test_a_member_that_sorts_in_place_never_gets_the_callers_unsorted_rows(scheme, dtype):
    """Two such members on threads would scramble the values."""
    counts = np.ceil(3 * X).astype(dtype)
    held = sparse.csr_array(
        (counts[:, ::-1].ravel(), np.tile(np.arange(5, dtype="i4")[::-1], 90), 5 * np.arange(91, dtype="i4"))
    )
    found = scheme(SVC(random_state=0)).fit(held, y).predict(held)
    assert_array_equal(held.data, counts[:, ::-1].ravel())
    assert held.indices[:5].tolist() == [4, 3, 2, 1, 0]
    assert np.mean(found == y) > 0.4

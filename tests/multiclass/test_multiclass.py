from itertools import combinations, permutations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import multiclass as peer
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import make_classification, make_multilabel_classification
from sklearn.dummy import DummyClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier, SGDClassifier
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

from hardcase.multiclass import OneVsOneClassifier, OneVsRestClassifier, _reduction

X, y = make_classification(200, 8, n_informative=6, n_classes=5, random_state=0)
QUERIES = np.random.default_rng(0).normal(size=(300, 8))
both = pytest.mark.parametrize("scheme", [OneVsRestClassifier, OneVsOneClassifier])


@both
@pytest.mark.parametrize("estimator", [LogisticRegression(), RidgeClassifier(), SVC()], ids=repr)
def test_scores_equal_scikit_learns(scheme, estimator):
    ours, theirs = scheme(estimator).fit(X, y), getattr(peer, scheme.__name__)(estimator).fit(X, y)
    for method in ("predict", "decision_function", "predict_proba"):
        assert hasattr(ours, method) == hasattr(theirs, method)
        if hasattr(ours, method):
            assert_allclose(getattr(ours, method)(QUERIES), getattr(theirs, method)(QUERIES), atol=1e-9)


@both
def test_a_regressor_decides_at_one_half(scheme):
    # On targets of 0 and 1, least squares is ridge classification without a penalty.
    expected = scheme(RidgeClassifier(alpha=0)).fit(X[:, :5], y).predict(QUERIES[:, :5])
    assert_array_equal(scheme(LinearRegression()).fit(X[:, :5], y).predict(QUERIES[:, :5]), expected)


def test_plain_votes_against_the_rest_are_counted_by_hand():
    model = OneVsRestClassifier(RidgeClassifier(), voting="plain").fit(X, y)
    votes = np.zeros((len(QUERIES), 5))
    for own, member in zip(np.eye(5), model.estimators_, strict=True):
        votes += np.where(member.predict(QUERIES)[:, None], own, 1 - own)
    assert_array_equal(model.decision_function(QUERIES).round(), votes)
    assert_array_equal(model.decision_function(QUERIES).argmax(axis=1), model.predict(QUERIES))


def test_pairwise_votes_total_the_number_of_pairs():
    assert_allclose(OneVsOneClassifier(GaussianNB()).fit(X, y).decision_function(QUERIES).round().sum(axis=1), 10)
    model = OneVsOneClassifier(GaussianNB(), voting="weighted").fit(X, y)
    assert_allclose(model.decision_function(QUERIES).sum(axis=1), 10)
    first = sum(
        GaussianNB().fit(X[np.isin(y, [0, c])], y[np.isin(y, [0, c])]).predict_proba(QUERIES)[:, 0] for c in range(1, 5)
    )
    assert_allclose(model.decision_function(QUERIES)[:, 0], first, atol=1e-12)


def test_a_pair_votes_by_its_own_threshold():
    always_second = FixedThresholdClassifier(GaussianNB(), threshold=0.0)
    assert set(OneVsOneClassifier(always_second).fit(X, y).predict(QUERIES)) == {4}


class RockPaperScissors(ClassifierMixin, BaseEstimator):
    """Its one column says what a row is. Each beats the one before it, and paper does so by `paper_margin`."""

    def __init__(self, paper_margin=1):
        self.paper_margin = paper_margin

    def fit(self, X, y):
        first, second = X[y == 0][0, 0], X[y == 1][0, 0]
        self.classes_ = np.array([0, 1])
        self.margin_ = (1 if (second - first) % 3 == 1 else -1) * (self.paper_margin if first + second == 1 else 1)
        return self

    def decision_function(self, X):
        return np.full(len(X), self.margin_)

    def predict(self, X):
        return (self.decision_function(X) > 0).astype(int)


@pytest.mark.parametrize("voting", ["plain", "weighted"])
@pytest.mark.parametrize(
    ("paper_margin", "hands", "winner"), [(2, [0, 0, 1, 2], 1), (1, [0, 1, 2, 2], 2), (1, [1, 0, 2], 1)]
)
def test_a_cycle_has_one_winner_whatever_the_classes_are_called(voting, paper_margin, hands, winner):
    rows, model = np.array(hands)[:, None], OneVsOneClassifier(RockPaperScissors(paper_margin), voting=voting)
    for names in map(np.array, permutations("abc")):
        assert model.fit(rows, names[hands]).predict(rows[:1]) == names[winner]


def test_two_classes_that_tie_on_hard_votes_go_by_their_own_contest():
    model = OneVsOneClassifier(DecisionTreeClassifier(random_state=0)).fit(X, y)
    votes = model.decision_function(QUERIES).round()
    leaders = [tuple(np.flatnonzero(row == row.max())) for row in votes]
    members, predicted = dict(zip(combinations(range(5), 2), model.estimators_, strict=True)), model.predict(QUERIES)
    tied = [row for row, pair in enumerate(leaders) if len(pair) == 2]
    assert len(tied) > 10
    assert_array_equal(
        predicted[tied], [leaders[row][members[leaders[row]].predict(QUERIES[[row]])[0]] for row in tied]
    )


@pytest.mark.parametrize("hands", [[0, 1, 2, 2, 1, 2, 0], [2, 0, 1]])
def test_when_every_member_says_no_the_classes_get_their_shares(hands):
    rows = np.zeros((len(hands), 1))
    for names in map(np.array, permutations("abc")):
        model = OneVsRestClassifier(DummyClassifier(strategy="constant", constant=0)).fit(rows, names[hands])
        shares = model.predict_proba(rows[:1])[0]
        assert_allclose(shares[np.searchsorted(model.classes_, names)], np.bincount(hands) / len(hands))
        assert model.predict(rows[:1]) == names[2] == model.classes_[shares.argmax()]


@pytest.mark.parametrize("estimator", [LogisticRegression(), SGDClassifier(loss="modified_huber", random_state=0)])
def test_saturated_probabilities_still_follow_the_margins(estimator):
    model, far = OneVsRestClassifier(estimator).fit(X, y), QUERIES * 1e5
    assert_allclose(model.predict_proba(far).sum(axis=1), 1)
    assert_array_equal(model.predict_proba(far).argmax(axis=1), model.decision_function(far).argmax(axis=1))
    assert_array_equal(model.predict(far), model.decision_function(far).argmax(axis=1))


@both
@pytest.mark.parametrize("kept", [[1, 3, 4], [2]])
@pytest.mark.parametrize("estimator", [RidgeClassifier(), GaussianNB()], ids=repr)
def test_classes_of_zero_weight_are_as_if_absent(scheme, estimator, kept):
    rows = np.isin(y, kept)
    model = scheme(estimator).fit(X, y, sample_weight=rows)
    expected = scheme(estimator).fit(X[rows], y[rows]).predict(QUERIES) if len(kept) > 1 else 2
    assert_array_equal(model.predict(QUERIES), expected)
    if hasattr(model, "decision_function"):
        assert_array_equal(model.decision_function(QUERIES).argmax(axis=1), expected)


@both
def test_a_precomputed_kernel_is_cut_both_ways(scheme):
    weights = np.arange(200) % 3
    linear = scheme(SVC(kernel="linear", C=0.1)).fit(X, y, weights).decision_function(QUERIES)
    model = scheme(SVC(kernel="precomputed", C=0.1)).fit(X @ X.T, y, weights)
    assert_allclose(model.decision_function(QUERIES @ X.T), linear, atol=5e-3)


@both
def test_raw_text_and_weights_reach_a_pipeline(scheme):
    texts, topics = ["goal match", "vote law", "rain sun", "goal"], ["sport", "politics", "weather", "weather"]
    model = scheme(make_pipeline(CountVectorizer(), MultinomialNB())).fit(texts, topics, sample_weight=[3, 3, 3, 0.1])
    assert model.predict(["goal", "new law", "sun"]).tolist() == topics[:3]


@both
def test_batches_add_up_to_the_whole(scheme):
    counts, order, weights = np.abs(X), np.argsort(y), np.arange(200) % 3
    model = scheme(MultinomialNB(), class_weight={0: 3})
    for rows in np.array_split(order, 7):
        model.partial_fit(counts[rows], y[rows], classes=range(5), sample_weight=weights[rows])
        assert set(model.predict(counts)) <= set(range(y[rows].max() + 1))
    whole = scheme(MultinomialNB(), class_weight={0: 3}).fit(counts, y, weights)
    assert_array_equal(model.predict(np.abs(QUERIES)), whole.predict(np.abs(QUERIES)))
    with pytest.raises(ValueError, match=r"only the classes .* got \[7\]"):
        model.partial_fit(counts[:1], [7])


@pytest.mark.parametrize("holder", [np.array, np.ndarray.tolist, sparse.csr_array])
@pytest.mark.parametrize("estimator", [LogisticRegression(), DecisionTreeClassifier(random_state=0)], ids=repr)
@pytest.mark.filterwarnings("ignore:Label not")
def test_a_matrix_of_labels_is_learnt_column_by_column(estimator, holder):
    rows, marks = make_multilabel_classification(60, random_state=0)
    marks[:, 2] = 0
    ours, theirs = OneVsRestClassifier(estimator), peer.OneVsRestClassifier(estimator).fit(rows[:40], marks[:40])
    predicted = ours.fit(rows[:40], holder(marks[:40])).predict(rows)
    assert_array_equal(predicted.toarray() if holder is sparse.csr_array else predicted, theirs.predict(rows))
    assert_allclose(ours.predict_proba(rows), theirs.predict_proba(rows))
    with pytest.raises(ValueError, match="matrix of 0 and 1"):
        ours.fit(rows, holder(2 * marks))


@both
def test_blocks_of_rows_change_nothing(scheme, monkeypatch):
    model = scheme(SVC()).fit(X, y)
    expected = model.decision_function(QUERIES)
    monkeypatch.setattr(_reduction, "_BLOCK", 700)
    assert_array_equal(model.decision_function(QUERIES), expected)


def test_members_that_share_a_random_generator_are_reproducible():
    wide, classes = make_classification(150, 400, n_informative=6, n_classes=4, random_state=0)
    estimator = LinearSVC(C=0.01, tol=0.1, dual=True, random_state=0)
    one, *more = (
        OneVsRestClassifier(estimator, n_jobs=n).fit(wide, classes).decision_function(wide) for n in (1, None, 2)
    )
    assert_array_equal(more, [one, one])

import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import log_softmax
from sklearn import semi_supervised as peers
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier, SGDClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, Normalizer, StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

from hardcase._schemes.pseudo_labels import most_confident, round_quotas
from hardcase._schemes.students import Guesses, guesses_from
from hardcase.naive_bayes import NaiveBayes
from hardcase.semi_supervised import SelfTrainingClassifier
from tests.reference.views import log_odds, two_views


@pytest.mark.parametrize("holder", [np.asarray, sparse.csr_matrix, pd.DataFrame, np.ndarray.tolist])
@pytest.mark.parametrize("criterion", ["threshold", "k_best"])
def test_without_quotas_it_is_scikit_learn(holder, criterion):
    X, _, y = two_views()
    estimator = LogisticRegression(solver="newton-cholesky", tol=1e-10)
    ours = SelfTrainingClassifier(estimator, criterion=criterion, class_quota=False).fit(holder(X), y)
    peer = peers.SelfTrainingClassifier(estimator, criterion=criterion).fit(X, y)
    assert_array_equal(ours.labeled_iter_, peer.labeled_iter_)
    assert_array_equal(ours.transduction_, np.where(peer.labeled_iter_ < 0, peer.predict(X), peer.transduction_))
    assert (ours.n_iter_, ours.termination_condition_) == (peer.n_iter_, peer.termination_condition_)
    assert_allclose(ours.predict_proba(holder(X)), peer.predict_proba(X), atol=1e-7)


@pytest.mark.parametrize("criterion", ["threshold", "k_best"])
def test_replaying_each_round_reproduces_its_picks(criterion):
    X, _, y = two_views()
    model = SelfTrainingClassifier(GaussianNB(), 0.75, criterion, k_best=6, class_quota=True).fit(X, y)
    rounds, labels = model.labeled_iter_, model.transduction_
    assert_array_equal(labels[y >= 0], y[y >= 0])
    assert_array_equal(rounds == 0, y >= 0)
    assert rounds.max() >= 8
    for number in range(1, rounds.max() + 1):
        known = (rounds >= 0) & (rounds < number)
        guess, odds = log_odds(GaussianNB().fit(X[known], labels[known]), X)
        for label in range(3):
            picked = np.flatnonzero((rounds == number) & (labels == label))
            ranked = [row for row in np.argsort(-odds) if not known[row] and guess[row] == label]
            assert set(picked) == set(ranked[: len(picked)])
            assert len(picked) == 2 if criterion == "k_best" else np.all(odds[picked] > np.log(3))


@pytest.mark.parametrize(("quota", "shares"), [(True, [1, 1, 1]), ({0: 3, 1: 1, 2: 0}, [3, 1, 0])])
def test_no_class_runs_ahead_of_its_quota(quota, shares):
    X, truth, y = two_views(600)
    kept = (truth != 1) | (np.arange(600) < 120)
    model = SelfTrainingClassifier(NaiveBayes(), class_quota=quota).fit(X[kept], y[kept])
    counts = np.bincount(model.transduction_[model.labeled_iter_ > 0], minlength=3)
    assert counts.sum() > 60
    assert_allclose(counts, counts.sum() * np.divide(shares, sum(shares)), atol=3)


@pytest.mark.parametrize("estimator", [GaussianNB(), make_pipeline(GaussianNB()), LogisticRegression(C=1e9, tol=1e-9)])
def test_rows_are_ranked_where_probabilities_round_to_one(estimator):
    X, y = np.array([[-1, -1.1, 1, 1.1, 300, 500, 400]]).T, [0, 0, 1, 1, -1, -1, -1]
    model = SelfTrainingClassifier(estimator, criterion="k_best", k_best=1, class_quota=False).fit(X, y)
    assert model.labeled_iter_[4:].tolist() == [3, 1, 2]


def test_texts_go_through_a_pipeline_and_keep_their_labels():
    texts = ["goal match", "soup bread", "goal referee", "bread cheese", "referee whistle", "cheese wine"]
    pipeline = make_pipeline(CountVectorizer(), NaiveBayes())
    model = SelfTrainingClassifier(pipeline).fit(texts, ["sport", "food", None, None, None, None])
    assert model.predict(["whistle", "wine"]).tolist() == ["sport", "food"]
    assert model.estimator_.classes_.tolist() == ["food", "sport"]


def test_an_estimator_without_probabilities_is_ranked_by_its_decisions():
    X, truth, y = two_views()
    model = SelfTrainingClassifier(RidgeClassifier()).fit(X, y)
    assert model.n_iter_ > 5
    assert model.score(X, truth) > 0.8
    assert not hasattr(model, "predict_proba")
    with pytest.raises(TypeError, match="must have predict_proba for"):
        model.set_params(class_quota=False).fit(X, y)
    with pytest.raises(TypeError, match="predict_proba or decision_function"):
        SelfTrainingClassifier(LinearRegression()).fit(X, y)


def test_a_precomputed_kernel_is_cut_both_ways():
    X, _, y = two_views()
    on_kernel = SelfTrainingClassifier(SVC(kernel="precomputed")).fit(X @ X.T, y)
    assert_array_equal(on_kernel.predict(X @ X.T), SelfTrainingClassifier(SVC(kernel="linear")).fit(X, y).predict(X))


@pytest.mark.parametrize("holder", [np.array, sparse.csr_array])
def test_a_step_that_works_in_place_harms_nothing(holder):
    X, _, y = two_views()
    held = holder(X)
    copying, in_place = (
        SelfTrainingClassifier(make_pipeline(StandardScaler(copy=copy, with_mean=False), NaiveBayes())).fit(held, y)
        for copy in (True, False)
    )
    assert_array_equal(in_place.labeled_iter_, copying.labeled_iter_)
    assert_array_equal(sparse.csr_array(held).toarray(), X)


@pytest.mark.parametrize(
    "estimator",
    [
        SVC(),
        LinearSVC(),
        SGDClassifier(),
        LogisticRegression(),
        RidgeClassifier(),
        DecisionTreeClassifier(),
        KNeighborsClassifier(),
        make_pipeline(TfidfTransformer(), NaiveBayes()),
        make_pipeline(Normalizer(copy=False), NaiveBayes()),
        make_pipeline(MaxAbsScaler(copy=False), NaiveBayes()),
    ],
    ids=repr,
)
@pytest.mark.parametrize("dtype", [np.float32, float])
def test_estimators_take_sparse_rows_in_any_column_order(estimator, dtype):
    X, truth, y = two_views(gap=5)
    held = sparse.csr_matrix(X.clip(0), dtype=dtype)[:, [5, 4, 3, 2, 1, 0]]
    before = held.copy()
    assert not held.has_sorted_indices
    assert np.mean(SelfTrainingClassifier(estimator, max_iter=2).fit(held, y).transduction_ == truth) > 0.9
    assert_array_equal(held.data, before.data)


@pytest.mark.parametrize("routing", [False, True])
def test_weights_follow_their_rows(routing):
    X, _, y = two_views()
    weights = np.linspace(1, 2, len(y))
    with sklearn.config_context(enable_metadata_routing=routing):
        estimator = NaiveBayes().set_fit_request(sample_weight=True) if routing else NaiveBayes()
        model = SelfTrainingClassifier(estimator).fit(X, y, sample_weight=weights)
    used = model.labeled_iter_ >= 0
    assert_allclose(model.estimator_.class_count_, np.bincount(model.transduction_[used], weights[used]))


def test_with_no_unlabelled_rows_it_is_the_estimator():
    X, truth, _ = two_views()
    model = SelfTrainingClassifier(NaiveBayes()).fit(X, truth)
    assert (model.n_iter_, model.termination_condition_) == (0, "all_labeled")
    assert_array_equal(model.predict_proba(X), NaiveBayes().fit(X, truth).predict_proba(X))


@pytest.mark.parametrize("estimator", [NaiveBayes(), LogisticRegression()])
def test_one_labelled_class_labels_every_row(estimator):
    X = two_views()[0][:5]
    model = SelfTrainingClassifier(estimator).fit(X, ["a", None, None, None, None])
    assert model.transduction_.tolist() == model.predict(X).tolist() == ["a"] * 5


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 4)), max_size=60), st.tuples(*[st.integers(0, 6)] * 3))
def test_picks_are_a_stable_sort_by_class(pairs, quota):
    codes, confidence = np.array(pairs, int).reshape(-1, 2).T
    ranked = sorted(range(len(pairs)), key=lambda row: -confidence[row])
    expected = [row for code in range(3) for row in [r for r in ranked if codes[r] == code][: quota[code]]]
    guesses = Guesses(np.arange(len(pairs)), codes, 1.0 * confidence)
    assert most_confident(guesses, np.array(quota)).rows.tolist() == sorted(expected)


def test_a_rare_class_gets_its_turn():
    assert sum(round_quotas(np.array([0.95, 0.05]), number, 2) for number in range(1, 31)).tolist() == [57, 3]


def test_confidence_is_the_log_odds():
    logs = log_softmax(np.random.default_rng(0).normal(size=(50, 4)), axis=1)
    top = np.exp(logs.max(axis=1))
    assert_allclose(guesses_from(np.arange(50), logs + 7, "log_probabilities").confidence, np.log(top / (1 - top)))
    by_odds = guesses_from(np.arange(50), np.exp(logs), "probabilities")
    assert_allclose(by_odds.confidence, np.log(top / (1 - top)))
    assert_array_equal(by_odds.codes, logs.argmax(axis=1))
    certain = guesses_from(np.arange(1), np.array([[-np.inf, 0, -np.inf]]), "log_probabilities")
    assert (certain.codes[0], certain.confidence[0]) == (1, np.inf)


def test_a_timid_estimator_is_paced_by_the_quotas_alone():
    X, _, y = two_views()
    timid = LogisticRegression(C=0.01)
    assert SelfTrainingClassifier(timid, 0.75).fit(X, y).labeled_iter_.max() == 0
    assert np.mean(SelfTrainingClassifier(timid).fit(X, y).labeled_iter_ > 0) > 0.7


def test_labels_in_even_numbers_do_not_force_even_classes():
    X, truth, y = two_views(1200, n_classes=2, per_class=10, gap=1.8)
    kept = (truth == 0) | (np.arange(1200) < 150)
    auto, even = (
        SelfTrainingClassifier(LogisticRegression(), class_quota=quota, safeguard=False).fit(X[kept], y[kept])
        for quota in ("auto", True)
    )
    assert auto.score(X[kept], truth[kept]) > max(0.85, even.score(X[kept], truth[kept]) + 0.1)

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from scipy.spatial.distance import cdist
from scipy.special import log_softmax
from sklearn import svm
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.naive_bayes import GaussianNB

from hardcase._data.penalty import with_strength
from hardcase.active import (
    ActiveLearner,
    Committee,
    Diverse,
    ExpectedErrorReduction,
    ExpectedModelChange,
    ExpectedVarianceReduction,
    RandomQuery,
    Representative,
    Strategy,
    Uncertainty,
)
from hardcase.active._geometry import cover
from hardcase.svm import SVC
from tests.active.helpers import STRATEGIES, blobs, first, label_batches, pool_of

pytestmark = pytest.mark.filterwarnings("error")


def scores(strategy, pool):
    return strategy.scores(pool, pool.candidates)


@dataclass(frozen=True)
class Fixed(Strategy):
    values: object

    def scores(self, pool, rows):
        return np.asarray(self.values)[rows]


@pytest.mark.parametrize("estimator", [LogisticRegression(), GaussianNB()], ids=repr)
@pytest.mark.parametrize("hold", [np.asarray, np.float32, np.ndarray.tolist])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_uncertainty_follows_its_formulas(estimator, hold, n_classes):
    X, y = blobs(n_classes=n_classes)
    pool = pool_of(estimator, hold(X), y, 20)
    p = np.sort(pool.estimator.predict_proba(hold(X[20:])))
    expected = {"margin": p[:, -2] - p[:, -1], "confidence": 1 - p[:, -1], "entropy": stats.entropy(p, axis=1)}
    for measure, values in expected.items():
        assert_allclose(scores(Uncertainty(measure), pool), values, atol=1e-6)


def test_blocks_and_sparse_rows_change_no_score():
    X, y = blobs(60_000)
    for held in (X, sparse.csr_array(X)):
        pool = pool_of(LogisticRegression(), held, y, 20)
        assert_allclose(pool.probabilities(pool.candidates), pool.estimator.predict_proba(X[20:]), atol=1e-12)


def test_with_two_classes_every_measure_ranks_alike():
    pool = pool_of(LogisticRegression(), *blobs(n_classes=2), 20)
    measures = ["margin", "confidence", "entropy", "certainty", "boundary"]
    assert len({tuple(np.argsort(scores(Uncertainty(measure), pool))) for measure in measures}) == 1


def test_certainty_is_refused_for_three_classes():
    with pytest.raises(ValueError, match="needs two classes; got 3"):
        scores(Uncertainty("certainty"), pool_of(LogisticRegression(), *blobs(), 20))


@pytest.mark.parametrize("kind", [SVC, svm.SVC])
def test_an_svm_is_asked_about_its_nearest_boundary(kind):
    X, y = blobs(n_classes=2)
    pool = pool_of(kind(), X, y, 20)
    assert_allclose(scores(Uncertainty(), pool), -np.abs(pool.estimator.decision_function(X[20:])))

    X, y = blobs(n_classes=4)
    pool, contests = pool_of(kind(), X, y, 20), np.full((100, 4, 4), np.inf)
    ahead, behind = np.triu_indices(4, 1)
    contests[:, ahead, behind] = kind(decision_function_shape="ovo").fit(X[:20], y[:20]).decision_function(X[20:])
    contests[:, behind, ahead] = -contests[:, ahead, behind]
    assert_allclose(scores(Uncertainty(), pool), -np.abs(contests.min(axis=2).max(axis=1)))
    assert pool.estimator.decision_function_shape == "ovr"


def test_other_decision_functions_give_the_gap_between_the_top_two():
    X, y = blobs()
    pool = pool_of(RidgeClassifier(), X, y, 20)
    values = np.sort(pool.estimator.decision_function(X[20:]))
    assert_allclose(scores(Uncertainty(), pool), values[:, -2] - values[:, -1])


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    ("estimator", "hold"),
    [
        (GaussianNB(), np.asarray),
        (LogisticRegression(tol=1e-8, max_iter=500, **with_strength(1 / 3)), np.asarray),
        (LogisticRegression(class_weight="balanced", fit_intercept=False, tol=1e-8), sparse.csr_array),
    ],
)
@pytest.mark.parametrize("n_columns", [4, 30])
def test_a_committee_scores_the_disagreement_of_plain_refits(estimator, hold, n_classes, n_columns):
    X, y = blobs(120, n_classes, n_columns)
    X[:20, 3] = 0
    y[:20] = [1, *np.where(y[1:20] == 1, 0, y[1:20])]  # A plain bootstrap would often miss class 1.
    pool = pool_of(estimator, hold(X), y, 20)
    for strategy in (Committee(), Committee(measure="vote")):
        found, draws = scores(strategy, pool), pool._model.cache[strategy].draws
        assert len(set(map(tuple, draws))) == 10
        assert all(sorted(y[draw]) == sorted(y[:20]) for draw in draws)
        tables = np.array([clone(estimator).fit(X[draw], y[draw]).predict_proba(X[20:]) for draw in draws])
        if strategy.measure == "vote":
            expected = [stats.entropy(np.bincount(votes)) for votes in tables.argmax(axis=2).T]
        else:
            expected = stats.entropy(tables, tables.mean(axis=0), axis=2).mean(axis=0)
        assert_allclose(found, expected, atol=1e-5)


def test_model_change_is_the_expected_length_of_finite_difference_gradients():
    X, y = blobs(30)
    pool = pool_of(LogisticRegression(), X, y, 20)
    weights = np.column_stack([pool.estimator.coef_, pool.estimator.intercept_])
    steps, expected = 1e-6 * np.eye(weights.size).reshape(-1, *weights.shape), []
    for x in np.column_stack([X[20:], np.ones(10)]):
        gradients = [(log_softmax((weights + step) @ x) - log_softmax((weights - step) @ x)) / 2e-6 for step in steps]
        expected.append(np.exp(log_softmax(weights @ x)) @ np.linalg.norm(gradients, axis=0))
    assert_allclose(scores(ExpectedModelChange(), pool), expected, rtol=1e-6)


@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array, lambda X: X + 1e9])
@pytest.mark.parametrize("bandwidth", [None, 1.5])
def test_representativeness_matches_a_double_loop(hold, bandwidth):
    X, y = blobs(60)
    pool, rest = pool_of(GaussianNB() if hold is not sparse.csr_array else RidgeClassifier(), hold(X), y, 20), X[20:]
    width = bandwidth or np.sort(cdist(rest, rest))[:, 10].mean()
    density = [np.mean([np.exp(-np.sum((x - z) ** 2) / width**2) for z in rest if (x != z).any()]) for x in rest]
    inner = scores(Uncertainty(), pool)
    expected = (inner - inner.min()) * np.square(density)
    assert_allclose(scores(Representative(beta=2, bandwidth=bandwidth), pool), expected, rtol=1e-4)
    assert_array_equal(np.argsort(scores(Representative(beta=0), pool)), np.argsort(inner))


def test_density_is_found_only_for_the_best_rows():
    pool = pool_of(LogisticRegression(), *blobs(4020), 20)
    some, whole = (scores(Representative(bandwidth=2, max_reference=None, top_share=share), pool) for share in (0.1, 1))
    top = np.argsort(scores(Uncertainty(), pool))[2000:]
    assert set(np.flatnonzero(some)) == set(top) >= set(np.argsort(whole)[-10:])
    assert_allclose(some[top], whole[top], rtol=1e-4)


@pytest.mark.parametrize("wrapper", [Representative, Diverse])
def test_an_outlier_does_not_win_on_negative_scores(wrapper):
    X, y = blobs()
    X[-1], values = 100, np.linspace(-9, -1, 120)
    assert ActiveLearner(GaussianNB(), X, first(y, 9), Fixed(values)).query(1) == [119]
    assert 119 not in ActiveLearner(GaussianNB(), X, first(y, 9), wrapper(Fixed(values))).query(2)


def test_cover_is_the_plain_greedy_choice():
    rng = np.random.default_rng(0)
    points, weights, taken = rng.standard_normal((65, 3)), rng.random(60), list(range(60, 65))
    distances = cdist(points[:60], points, "sqeuclidean")
    similarity = np.exp(-distances / np.median(distances[:, taken].min(axis=1)))
    for _ in range(12):
        taken.append(max(range(60), key=lambda point: weights @ similarity[:, [*taken, point]].max(axis=1)))
    assert cover(points, weights, 12, rng).tolist() == taken[5:]


def test_a_diverse_batch_takes_one_row_from_each_group_that_has_no_label():
    group = np.arange(140) % 7
    X = 50 * np.eye(7)[group] + np.random.default_rng(0).standard_normal((140, 7))
    # Unwrapped, the whole batch would come from group 0.
    learner = ActiveLearner(GaussianNB(), X, first(group, 2), Diverse(Fixed(-group)), random_state=0)
    assert sorted(group[learner.query(4)]) == [2, 3, 4, 5]


def test_large_batches_are_made_in_rounds():
    X, y = blobs(3000)
    for known in (None, first(y, 1), first(y, 9)):
        assert len(set(ActiveLearner(LogisticRegression(), X, known).query(330))) == 330


def test_ties_and_random_queries_favour_no_position():
    X, y = blobs(20)
    for strategy in (RandomQuery(), Fixed(np.zeros(20))):
        learner, counts = ActiveLearner(GaussianNB(), X, first(y, 9), strategy, random_state=0), np.zeros(20)
        for _ in range(300):
            counts[rows := learner.query(2)] += 1
            learner.forget(rows)
        assert stats.chisquare(counts[9:]).pvalue > 0.01


@pytest.mark.parametrize("strategy", STRATEGIES, ids=repr)
@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array])
def test_six_distinct_rows_from_ten_at_two_positions(strategy, hold):
    X = hold(np.tile([[0.0, 1.0], [1.0, 0.0]], (6, 1)))
    for known in ([None] * 12, first([0] * 12, 1), first([0, 1] * 6, 2)):
        batch = ActiveLearner(LogisticRegression(), X, known, strategy, random_state=0).query(6)
        assert len(set(batch)) == 6
        assert all(known[row] is None for row in batch)


@pytest.mark.parametrize("strategy", STRATEGIES, ids=repr)
def test_every_strategy_empties_the_pool_without_a_repeat(strategy):
    X, y = blobs(23)
    asked = label_batches(ActiveLearner(LogisticRegression(), X, None, strategy, random_state=0), y, 5, size=7)
    assert sorted(asked) == list(range(23))


@pytest.mark.parametrize("estimator", [LogisticRegression(), SVC()], ids=repr)
def test_the_default_beats_random_rows_on_digits(estimator):
    X, y = load_digits(return_X_y=True)
    accuracy = {}
    for strategy in (None, RandomQuery()):
        learner = ActiveLearner(estimator, X[:1200] / 16, strategy=strategy, random_state=0)
        label_batches(learner, y, 8, size=10)
        accuracy[strategy] = learner.estimator_.score(X[1200:] / 16, y[1200:])
    assert accuracy[None] > accuracy[RandomQuery()] + 0.03


class OnlyPredicts(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.classes_, self.model_ = np.unique(y), GaussianNB().fit(X, y)
        return self

    def predict(self, X):
        return self.model_.predict(X)


@pytest.mark.parametrize(
    ("strategy", "estimator"),
    [
        (ExpectedModelChange(), SVC()),
        (Diverse(ExpectedErrorReduction()), SVC()),
        (ExpectedVarianceReduction(), SVC()),
        (Uncertainty("boundary"), GaussianNB()),
        (None, OnlyPredicts()),
    ],
)
def test_a_mismatch_is_refused_before_anyone_labels(strategy, estimator):
    X, y = blobs()
    with pytest.raises(TypeError, match=r"needs an estimator with \w+"):
        ActiveLearner(estimator, X, strategy=strategy)
    assert len(ActiveLearner(estimator, X, first(y, 12), Committee(3)).query(3)) == 3


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (Uncertainty, "measure", "gap"),
        (Committee, "n_members", 1),
        (Committee, "measure", "kl"),
        (ExpectedErrorReduction, "loss", "log"),
        (ExpectedErrorReduction, "max_candidates", 0),
        (ExpectedVarianceReduction, "regularization", 0),
        (Representative, "beta", -1),
        (Representative, "bandwidth", np.nan),
        (Diverse, "oversampling", 0.5),
        (Diverse, "strategy", Uncertainty),
    ],
)
def test_bad_settings_are_refused_by_name(kind, name, value):
    with pytest.raises((TypeError, ValueError), match=f"^{name} must"):
        kind(**{name: value})


def test_a_faulty_strategy_of_ones_own_is_named_and_changes_nothing():
    class Repeats(Fixed):
        def choose(self, pool, rows, scores, n):
            return np.arange(n)

    X, y = blobs()
    faults = [(Fixed(np.full(120, np.nan)), "finite"), (Fixed(X), "one number"), (Repeats(y), "distinct rows of pool")]
    for strategy, message in faults:
        learner = ActiveLearner(GaussianNB(), X, first(y, 9), strategy)
        with pytest.raises(ValueError, match=message):
            learner.query(2)
        assert not learner.pending_.size

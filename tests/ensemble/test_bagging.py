import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, clone
from sklearn.datasets import make_classification
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import VotingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from hardcase import tree
from hardcase.ensemble import BaggingClassifier, EnsembleClassifier, Subsample

X, y = make_classification(150, 6, n_informative=4, n_classes=3, random_state=0)
LEARNERS = [("bayes", GaussianNB()), ("linear", LogisticRegression()), ("near", KNeighborsClassifier())]


@pytest.mark.parametrize("estimator", [GaussianNB(var_smoothing=0), KNeighborsClassifier(3)], ids=repr)
@pytest.mark.parametrize(
    "draws", [{}, {"max_samples": 0.5, "bootstrap": False, "max_features": 3}, {"bootstrap_features": True}], ids=str
)
def test_bagging_equals_refitting_on_its_stored_draws(estimator, draws):
    model = BaggingClassifier(estimator, 25, oob_score=True, random_state=0, **draws).fit(X, y)
    answers, is_out = [], []
    for rows, columns in zip(model.estimators_samples_, model.estimators_features_, strict=True):
        assert (len(rows), len(columns)) == (150 * draws.get("max_samples", 1), draws.get("max_features", 6))
        answers.append(clone(estimator).fit(X[rows][:, columns], y[rows]).predict_proba(X[:, columns]))
        is_out.append(~np.isin(np.arange(150), rows)[:, None])
    assert_allclose(model.predict_proba(X), np.mean(answers, axis=0))
    out_of_bag = np.mean(answers, axis=0, where=np.array(is_out))
    assert_allclose(model.oob_decision_function_, out_of_bag)
    assert model.oob_score_ == pytest.approx(np.mean(model.oob_decision_function_.argmax(axis=1) == y))


def test_bagging_is_a_case_of_the_general_ensemble():
    tree = DecisionTreeClassifier()
    general = EnsembleClassifier(tree, Subsample(max_features=0.5), n_estimators=10, random_state=0).fit(X, y)
    bagging = BaggingClassifier(tree, max_features=0.5, random_state=0).fit(X, y)
    assert_array_equal(general.predict_proba(X), bagging.predict_proba(X))


@pytest.mark.parametrize("bootstrap", [False, True])
@pytest.mark.parametrize("max_samples", [None, 0.6])
@pytest.mark.parametrize("estimator", [GaussianNB(), KNeighborsClassifier()], ids=repr)
def test_rows_of_zero_weight_are_as_if_absent(estimator, max_samples, bootstrap):
    kept = np.arange(150) % 4 > 0
    model = BaggingClassifier(estimator, max_samples=max_samples, bootstrap=bootstrap, random_state=0)
    without = clone(model).fit(X[kept], y[kept]).predict_proba(X)
    assert_allclose(model.fit(X, y, sample_weight=kept).predict_proba(X), without)


def test_weights_equal_repeated_rows_in_distribution():
    weights = np.array([1, 2, 3, 4, 0])
    model = BaggingClassifier(DummyClassifier(), 400, max_samples=1.0, random_state=0)
    counts = [np.bincount(rows, minlength=5) for rows in model.fit(X[:5], y[:5], weights).estimators_samples_]
    assert_allclose(np.mean(counts, axis=0), weights, atol=0.25)
    assert_allclose(np.var(counts, axis=0), weights * (1 - weights / 10), rtol=0.25)


@pytest.mark.parametrize("estimator", [LogisticRegression(), RidgeClassifier()], ids=repr)
def test_columns_line_up_when_draws_miss_classes(estimator):
    rows, names = 10 * np.eye(4), np.array(["a", "b", "c", "d"])
    model = BaggingClassifier(estimator, 60, max_samples=3, random_state=0).fit(rows, names)
    assert {len(member.classes_) for member in model.estimators_} == {1, 2, 3}
    assert_array_equal(model.predict(rows), names)
    assert_array_equal(model.decision_function(rows).argmax(axis=1), range(4))


def test_rows_that_no_member_left_out_are_not_scored():
    with pytest.warns(UserWarning, match="Raise n_estimators"):
        model = BaggingClassifier(n_estimators=1, oob_score=True, random_state=0).fit(X, y)
    is_out = ~np.isin(np.arange(150), model.estimators_samples_[0])
    assert_array_equal(np.isfinite(model.oob_decision_function_[:, 0]), is_out)
    assert model.oob_score_ == pytest.approx(model.score(X[is_out], y[is_out]))
    with pytest.raises(ValueError, match="oob_score must be False"):
        BaggingClassifier(bootstrap=False, oob_score=True).fit(X, y)


def test_a_warm_start_gives_the_model_of_one_fit():
    warm = BaggingClassifier(n_estimators=3, warm_start=True, random_state=0).fit(X, y)
    first, cold = warm.estimators_[0], BaggingClassifier(n_estimators=8, random_state=0).fit(X, y)
    assert warm.set_params(n_estimators=8).fit(X, y).estimators_[0] is first
    assert_array_equal(warm.predict_proba(X), cold.predict_proba(X))
    assert_array_equal(warm.estimators_samples_, cold.estimators_samples_)
    with pytest.raises(ValueError, match="for a warm start"):
        warm.fit(X, y + 1)
    with pytest.raises(ValueError, match="n_estimators must be at least 8"):
        warm.set_params(n_estimators=2).fit(X, y)


@pytest.mark.parametrize("frame", [pd.DataFrame, lambda X, columns: pl.DataFrame(X, columns)])
def test_columns_of_a_frame_can_be_drawn_twice(frame):
    model, table = (
        BaggingClassifier(GaussianNB(), bootstrap_features=True, random_state=0),
        frame(X, columns=list("abcdef")),
    )
    assert_allclose(clone(model).fit(table, y).predict_proba(table), model.fit(X, y).predict_proba(X))


def test_raw_text_is_bagged():
    model = BaggingClassifier(make_pipeline(CountVectorizer(), MultinomialNB()), random_state=0)
    texts, topics = ["goal match", "vote law"] * 9, ["sport", "politics"] * 9
    assert model.fit(texts, topics).predict(["late goal", "new law"]).tolist() == topics[:2]
    with pytest.raises(ValueError, match="X has no columns"):
        model.set_params(max_features=0.5).fit(texts, topics)


def test_a_precomputed_kernel_is_bagged():
    linear = BaggingClassifier(SVC(kernel="linear", C=0.1), random_state=0).fit(X, y)
    model = BaggingClassifier(SVC(kernel="precomputed", C=0.1), random_state=0).fit(X @ X.T, y)
    assert_allclose(model.decision_function(X[:9] @ X.T), linear.decision_function(X[:9]), atol=1e-3)


def test_more_draws_than_fit_in_memory_are_refused():
    with pytest.raises(MemoryError, match="repeating the drawn rows"):
        BaggingClassifier(KNeighborsClassifier(), max_samples=10**15).fit(X, y)


@pytest.mark.parametrize(("combine", "voting"), [("mean", "soft"), ("vote", "hard")])
@pytest.mark.parametrize("weights", [None, [1, 0, 2.5]])
def test_fixed_combinations_equal_scikit_learns(combine, voting, weights):
    expected = VotingClassifier(LEARNERS, voting=voting, weights=weights).fit(X, y).predict(X)
    assert_array_equal(EnsembleClassifier(LEARNERS, combine=combine, weights=weights).fit(X, y).predict(X), expected)


@pytest.mark.parametrize("sampler", [None, "bootstrap"])
def test_learnt_weights_ignore_members_that_only_memorise(sampler):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(600, 300))
    labels = (rows[:, 0] > 0).astype(int)
    learners = [KNeighborsClassifier(1), KNeighborsClassifier(1, p=1), DecisionTreeClassifier(max_depth=1)]
    model = EnsembleClassifier(learners, sampler, "weighted", n_estimators=3, random_state=0).fit(
        rows[:300], labels[:300]
    )
    assert model.score(rows[300:], labels[300:]) > 0.97
    by_hand = np.average([each.predict(rows) for each in model.estimators_], axis=0, weights=model.estimator_weights_)
    assert_allclose(model.predict_proba(rows)[:, 1], by_hand)


class Balance(BaseEstimator):
    """Ten random rows of each class, as a resampler that says which, or does not."""

    def __init__(self, tells=True, random_state=None):
        self.tells = tells
        self.random_state = random_state

    def __call__(self, y, rng):
        chosen = [rng.choice(np.flatnonzero(y == label), 10, replace=False) for label in np.unique(y)]
        return np.bincount(np.concatenate(chosen), minlength=len(y))

    def fit_resample(self, X, y):
        rows = np.flatnonzero(self(y, np.random.default_rng(self.random_state)))
        if self.tells:
            self.sample_indices_ = rows
        return X[rows], y[rows]


@pytest.mark.parametrize("sampler", [Balance(), Balance(tells=False), Balance().__call__])
def test_a_sampler_gives_each_round_its_own_rows(sampler):
    model = EnsembleClassifier(GaussianNB(), sampler, n_estimators=4, class_weight={"c": 2}, random_state=0)
    members = model.fit(X, np.array(["a", "b", "c"])[y]).estimators_
    assert_array_equal([member.class_count_ for member in members], [[10, 10, 20]] * 4)
    assert len({member.theta_[0, 0] for member in members}) == 4


def test_weights_that_cannot_follow_their_rows_are_refused():
    with pytest.raises(TypeError, match="sample_indices_"):
        EnsembleClassifier(GaussianNB(), Balance(tells=False)).fit(X, y, sample_weight=y + 1)
    with pytest.raises(ValueError, match="sampler must return"):
        EnsembleClassifier(GaussianNB(), lambda y, rng: [0, 1]).fit(X, y)


def test_named_learners_are_searched_and_replaced():
    grid = {"linear__C": [1e-9, 1.0], "bayes": [DummyClassifier()]}
    best = GridSearchCV(EnsembleClassifier(LEARNERS[:2]), grid, cv=2).fit(X, y).best_estimator_
    assert (type(best.estimators_[0]), best.estimators_[1].C) == (DummyClassifier, 1.0)
    with pytest.raises(ValueError, match="distinct names"):
        EnsembleClassifier(LEARNERS * 2).fit(X, y)


def test_a_frozen_learner_is_used_as_it_is_if_its_labels_are_positions():
    bayes = GaussianNB().fit(X, y)
    assert_allclose(
        EnsembleClassifier([FrozenEstimator(bayes)]).fit(X[:20], y[:20]).predict_proba(X), bayes.predict_proba(X)
    )
    with pytest.raises(ValueError, match="is frozen"):
        EnsembleClassifier([FrozenEstimator(GaussianNB().fit(X, y + 1))]).fit(X, y + 1)


def test_learners_keep_their_seeds_unless_the_ensemble_needs_its_own():
    tree = DecisionTreeClassifier(random_state=7)
    assert EnsembleClassifier([tree]).fit(X, y).estimators_[0].random_state == 7
    assert len({each.random_state for each in EnsembleClassifier([tree], n_estimators=3).fit(X, y).estimators_}) == 3


def test_threads_change_nothing_on_data_large_enough_to_use_them():
    rows, labels = make_classification(2000, 20, n_informative=4, n_classes=3, random_state=0)
    model = BaggingClassifier(GaussianNB(), 30, max_features=0.5, oob_score=True, random_state=0)
    one, many = (clone(model).set_params(n_jobs=n_jobs).fit(rows, labels) for n_jobs in (1, 3))
    assert_array_equal(one.predict_proba(rows), many.predict_proba(rows))
    assert_array_equal(one.oob_decision_function_, many.oob_decision_function_)


def test_the_default_tree_takes_categories_and_missing_values():
    table = pd.DataFrame({"colour": ["red", "blue", None] * 20, "size": [1.0, np.nan] * 30})
    labels = ["warm", "cold", "unknown"] * 20
    assert BaggingClassifier(random_state=0).fit(table, labels).predict(table).tolist() == labels


@pytest.mark.filterwarnings("ignore:.*every member's training set")
def test_the_out_of_bag_score_is_nan_if_it_would_miss_a_whole_class():
    rows, is_rare = np.random.default_rng(0).random((300, 2)), np.arange(300) < 3
    with pytest.warns(UserWarning, match=r"No row of \[True\]"):
        model = BaggingClassifier(class_weight="balanced", oob_score=True, random_state=0).fit(rows, is_rare)
    assert np.isnan(model.oob_score_)


def test_a_warm_start_that_adds_nothing_warns():
    model = BaggingClassifier(warm_start=True).fit(X, y)
    with pytest.warns(UserWarning, match="without increasing n_estimators"):
        model.fit(X, y)


def test_trees_that_drew_other_categories_each_read_a_frame_their_own_way():
    frame = pd.DataFrame({"kind": ["rare", *"abc" * 13], "size": np.arange(40) % 7})
    model = BaggingClassifier(n_estimators=20, random_state=0).fit(frame, np.arange(40) % 3 == 0)
    assert len({len(tree.schema_.categories[0]) for tree in model}) == 2
    assert_allclose(model.predict_proba(frame), np.mean([tree.predict_proba(frame) for tree in model], axis=0))


@pytest.mark.parametrize("member", [None, make_pipeline(tree.DecisionTreeClassifier())], ids=["default", "pipeline"])
def test_our_trees_share_out_the_columns_that_tie(member):
    copies = np.repeat(np.arange(40.0)[:, None], 4, axis=1)
    model = BaggingClassifier(member, 40, random_state=0).fit(copies, np.arange(40) < 20)
    trees = [each if member is None else each[-1] for each in model]
    assert {int(each.feature_importances_.argmax()) for each in trees} == {0, 1, 2, 3}

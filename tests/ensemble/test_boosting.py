import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble as peer
from sklearn import tree as peer_tree
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import recall_score
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import hardcase
from hardcase.ensemble import AdaBoostClassifier
from hardcase.tree import DecisionTreeClassifier

TREES = pytest.mark.parametrize("tree", [DecisionTreeClassifier, peer_tree.DecisionTreeClassifier], ids=["ours", "any"])


def problem(n_classes=2, n_rows=300, **params):
    X, y = make_classification(n_rows, 6, n_informative=4, n_redundant=0, n_classes=n_classes, random_state=0, **params)
    return X.astype("f4"), y


@TREES
@pytest.mark.parametrize("n_classes", [2, 3])
def test_it_equals_scikit_learns(tree, n_classes):
    (X, y), weights = problem(n_classes), np.random.default_rng(0).uniform(0.5, 2, 300)
    ours = AdaBoostClassifier(tree(max_depth=1), n_estimators=15, learning_rate=0.7).fit(X, y, weights)
    theirs = peer.AdaBoostClassifier(n_estimators=15, learning_rate=0.7).fit(X, y, weights)
    assert ours.termination_condition_ == "n_estimators"
    for name in ("estimator_weights_", "estimator_errors_", "feature_importances_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name))
    for name in ("predict", "predict_proba", "decision_function"):
        assert_allclose(getattr(ours, name)(X), getattr(theirs, name)(X), atol=1e-12)
        staged = [list(getattr(each, f"staged_{name}")(X)) for each in (ours, theirs)]
        assert_allclose(*staged, atol=1e-12)


def test_the_exponential_loss_is_the_product_of_the_rounds_normalisers():
    X, y = problem()
    model = AdaBoostClassifier().fit(X, y)
    margins = (2 * y - 1) * model.decision_function(X) * model.estimator_weights_.sum() / 4
    errors = model.estimator_errors_
    assert np.exp(-margins).mean() == pytest.approx(np.prod(2 * np.sqrt(errors * (1 - errors))))


@TREES
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("depth", "rate"), [(1, 3), (1, 1e4), (5, 1), (7, 3)])
def test_weights_stay_finite_and_an_early_stop_has_a_reason(tree, depth, rate):
    X, y = problem(flip_y=0.1)
    model = AdaBoostClassifier(tree(max_depth=depth), n_estimators=120, learning_rate=rate, random_state=0).fit(X, y)
    assert np.isfinite(model.estimator_weights_).all()
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert len(model.estimators_) == 120 or model.termination_condition_ != "n_estimators"
    assert model.termination_condition_ != "perfect" or model.score(X, y) == 1


@TREES
@pytest.mark.parametrize("n_estimators", [4, 6, 50])
def test_rounds_that_overshoot_are_cut_back_with_a_warning(tree, n_estimators):
    X, y = make_classification(600, 6, flip_y=0.1, random_state=0)
    with pytest.warns(ConvergenceWarning, match="lower learning_rate"):
        model = AdaBoostClassifier(tree(max_depth=1), n_estimators=n_estimators, learning_rate=3).fit(X, y)
    assert model.termination_condition_ == "collapsed"
    assert model.score(X, y) >= tree(max_depth=1).fit(X, y).score(X, y)


@TREES
def test_stumps_on_xor_suggest_deeper_trees_which_are_perfect(tree):
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    with pytest.raises(ValueError, match="deeper trees"):
        AdaBoostClassifier(tree(max_depth=1)).fit(X, y)
    model = AdaBoostClassifier(tree(max_depth=2)).fit(X, y)
    assert (model.termination_condition_, len(model.estimators_), model.score(X, y)) == ("perfect", 1, 1)


def test_a_later_round_at_chance_is_dropped_with_a_warning():
    with pytest.warns(ConvergenceWarning, match="1 of 50 rounds.*deeper trees"):
        assert AdaBoostClassifier().fit([[0], [0], [0]], [0, 0, 1]).termination_condition_ == "chance"


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_an_estimator_without_weights_gets_draws_that_may_miss_a_class():
    X, y = problem(3)
    y = np.where(np.arange(300) == 0, "a", np.array(["b", "c", "d"])[y])
    model = AdaBoostClassifier(KNeighborsClassifier(), n_estimators=5, random_state=0)
    model.fit(X, y, np.r_[1e-9, np.ones(299)])
    assert 0 not in model.estimators_[0].classes_
    assert model.predict_proba(X).shape == (300, 4)
    assert model.score(X, y) > 0.8


def test_text_reaches_a_pipeline_and_such_a_model_has_no_file(tmp_path):
    texts, y = ["win cash", "cash prize", "lunch today", "meet today"], ["spam", "spam", "ham", "ham"]
    model = AdaBoostClassifier(make_pipeline(CountVectorizer(), MultinomialNB())).fit(texts, y)
    assert model.predict(["prize", "lunch"]).tolist() == ["spam", "ham"]
    with pytest.raises(TypeError, match="pickle"):
        hardcase.save(model, tmp_path / "model")


def test_stumps_take_categories_and_missing_values():
    frame = pd.DataFrame({"kind": list("abcd") * 10, "size": [1, 2, 3, 4, None] * 8})
    y = frame["kind"].isin(["a", "d"]) | frame["size"].isna()
    assert_array_equal(AdaBoostClassifier().fit(frame, y).predict(frame), y)


def test_a_heavier_class_is_predicted_more():
    X, y = problem(flip_y=0.3)
    shares = [AdaBoostClassifier(class_weight={1: w}).fit(X, y).predict(X).mean() for w in (1, 5, 10_000)]
    assert shares[0] < shares[1] < shares[2]


@TREES
def test_balanced_rounds_see_even_classes_and_find_the_rare_one(tree):
    X, y = problem(n_rows=8000, weights=[0.97], flip_y=0)
    plain, balanced = (
        AdaBoostClassifier(tree(max_depth=1), balanced=flag, random_state=0).fit(X[:4000], y[:4000])
        for flag in (False, True)
    )
    assert {each.tree_.n_node_samples[0] for each in balanced.estimators_} == {2 * y[:4000].sum()}
    scores = [recall_score(y[4000:], each.predict(X[4000:]), average="macro") for each in (plain, balanced)]
    assert scores[1] > scores[0] + 0.1


def test_ctrl_c_stops_a_fit(interrupt):
    interrupt(lambda: AdaBoostClassifier(n_estimators=10**7, learning_rate=0.01).fit(*problem(n_rows=2000)))

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.metrics import balanced_accuracy_score

import hardcase
from hardcase.ensemble import BalancedRandomForestClassifier as Forest
from hardcase.ensemble import RandomForestClassifier


def rare(n_rows=3000, seed=0):
    """Rows, labels of which about 4% are true, and the probabilities that they were drawn with."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    truth = expit(2 * X[:, 0] + X[:, 1] - 5.2)
    return X, rng.random(n_rows) < truth, truth


def test_it_finds_the_rare_class_with_truer_probabilities_than_a_plain_forest():
    (X, y, known), (X_test, y_test, truth) = rare(), rare(5000, 1)
    ours, plain = Forest(random_state=0).fit(X, y), RandomForestClassifier(random_state=0).fit(X, y)
    said = ours.predict_proba(X_test)[:, 1]
    assert said.mean() / truth.mean() == pytest.approx(y.mean() / known.mean(), rel=0.1)
    assert np.mean((said - truth) ** 2) < np.mean((plain.predict_proba(X_test)[:, 1] - truth) ** 2)
    assert_array_equal(ours.predict(X_test), said > y.mean())
    best = balanced_accuracy_score(y_test, truth > y.mean())
    assert balanced_accuracy_score(y_test, ours.predict(X_test)) > best - 0.03


def test_out_of_bag_rows_do_not_leak():
    y = np.random.default_rng(0).random(2000) < 0.5
    assert Forest(50, oob_score=True, random_state=0).fit(np.arange(2000)[:, None], y).oob_score_ == pytest.approx(
        0.5, abs=0.04
    )


def test_out_of_bag_probabilities_are_platt_scaled_votes_of_the_trees_that_left_a_row_out():
    X, y, _ = rare(600)
    forest = Forest(40, oob_score=True, random_state=0).fit(X, y)
    is_out = np.array([~np.isin(np.arange(600), rows) for rows in forest.estimators_samples_])
    each = np.ma.array([tree.predict_proba(X)[:, 1] for tree in forest.estimators_], mask=~is_out)
    votes = each.reshape(8, len(forest.ratios), -1).mean(axis=0).mean(axis=0).data
    said, logits = forest.oob_decision_function_, np.log((votes + 1 / 40) / (1 - votes + 1 / 40))
    found = np.log(said[:, 1] / said[:, 0])
    assert_allclose(np.polyval(np.polyfit(logits, found, 1), logits), found, atol=1e-9)
    assert said[:, 1].sum() == pytest.approx(y.sum())


def drawn(forest, y):
    return [np.bincount(y[rows], minlength=y.max() + 1).tolist() for rows in forest.estimators_samples_]


def test_trees_draw_by_their_ratios_or_by_the_strategy():
    X, y = rare(1000)[0], np.repeat([0, 1, 2], [950, 10, 40])
    assert drawn(Forest(4, ratios=[1, 3, 100]).fit(X, y), y) == [
        [20, 10, 20],
        [60, 10, 40],
        [950, 10, 40],
        [20, 10, 20],
    ]
    assert drawn(Forest(1, sampling_strategy="all").fit(X, y), y) == [[10, 10, 10]]
    assert drawn(Forest(1, sampling_strategy={0: 77}).fit(X, y), y) == [[77, 10, 40]]


def test_weights_are_chances_within_a_class_and_set_the_mix():
    X, y, _ = rare(1000)
    weights = np.where(y, 5, np.arange(1000) % 3)
    forest = Forest(100, oob_score=True, random_state=0).fit(X, y, weights)
    rows = np.concatenate(forest.estimators_samples_)
    assert_allclose(np.bincount(weights[rows[~y[rows]]]) / np.sum(~y[rows]), [0, 1 / 3, 2 / 3], atol=0.015)
    assert weights @ forest.oob_decision_function_[:, 1] == pytest.approx(weights @ y)


def test_class_weights_move_decisions_and_no_probability():
    X, y, _ = rare(1000)
    forests = [Forest(50, class_weight={True: cost}, random_state=0).fit(X, y) for cost in (0.1, 1, 10, 10_000)]
    assert np.all(np.diff([forest.predict(X).sum() for forest in forests]) > 0)
    assert_array_equal(forests[0].predict_proba(X), forests[3].predict_proba(X))
    assert_array_equal(Forest(50, class_weight="balanced", random_state=0).fit(X, y).costs_, forests[1].costs_)


def test_a_large_class_is_calibrated_on_a_sample_that_stands_for_it():
    X, y, _ = rare(60_000)
    said = Forest(15, oob_score=lambda *_: 0, ratios=[1], random_state=0)
    with pytest.warns(UserWarning, match="drawn by every tree"):
        said = said.fit(X, y).oob_decision_function_[:, 1]
    assert np.nanmean(said) == pytest.approx(y.mean(), rel=0.05)


@pytest.mark.parametrize("n_rare", [0, 1, 2])
def test_the_smallest_classes_still_give_probabilities(n_rare):
    X = np.arange(50.0)[:, None] + 100 * (np.arange(50) < n_rare)[:, None]
    y = np.arange(50) < n_rare
    forest = Forest(random_state=0).fit(X, y)
    assert_allclose(forest.predict_proba(X).sum(axis=1), 1)
    assert forest.predict(X)[:n_rare].all()


def test_a_warm_start_equals_one_fit_and_needs_the_same_rows():
    X, y, _ = rare(500)
    forest = Forest(10, warm_start=True, random_state=0).fit(X, y).set_params(n_estimators=25).fit(X, y)
    assert_array_equal(forest.predict_proba(X), Forest(25, random_state=0).fit(X, y).predict_proba(X))
    with pytest.raises(ValueError, match="same rows"):
        forest.set_params(n_estimators=30).fit(X[1:], y[1:])


def test_pickles_and_files_hold_the_trees_once(tmp_path):
    X, y, _ = rare(1000)
    forest = Forest(50).fit(X, y)
    hardcase.save(forest, tmp_path / "model")
    assert len(pickle.dumps(forest)) < 1.2 * (tmp_path / "model").stat().st_size
    for copy in (hardcase.load(tmp_path / "model"), pickle.loads(pickle.dumps(forest))):
        assert_array_equal(copy.predict(X), forest.predict(X))
        assert_array_equal(copy.apply(X), forest.apply(X))
        assert drawn(copy, y.astype(int)) == drawn(forest, y.astype(int))


@pytest.mark.parametrize("params", [{"replacement": False}, {"max_samples": 0.5}, {"ratios": []}, {"ratios": [0]}])
def test_what_calibration_cannot_serve_is_refused(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        Forest(**params).fit(*rare(100)[:2])


@pytest.mark.filterwarnings("ignore:1 rows were drawn by every tree")
def test_a_class_that_is_never_out_of_bag_leaves_no_score():
    X, y = np.arange(60.0)[:, None], np.digitize(np.arange(60), [30, 59])
    with pytest.warns(UserWarning, match=r"oob_score_ is NaN, .* classes \[2\]"):
        assert np.isnan(Forest(oob_score=True, random_state=0).fit(X, y).oob_score_)

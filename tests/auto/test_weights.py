"""What sample_weight does to a fit and to its report."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hardcase import AutoClassifier

RNG = np.random.default_rng(0)
TRUTH = np.arange(300) % 3
X = RNG.standard_normal((300, 3)) + 2 * np.eye(3)[TRUTH]
Y = np.where(np.arange(300) < 60, TRUTH, np.nan)


def fit(X, y, weights=None, **params):
    return AutoClassifier(random_state=0, **params).fit(X, y, sample_weight=weights)


@pytest.mark.parametrize("unit", [1e-300, 0.1, 1e300])
def test_equal_weights_on_the_labels_change_nothing(unit):
    plain, weighted = fit(X, Y), fit(X, Y, unit * np.where(np.isnan(Y), 1 + np.arange(300), 1))
    assert_array_equal(weighted.label_distributions_, plain.label_distributions_)
    assert weighted.report_ == plain.report_


def test_a_row_of_zero_weight_is_left_out_yet_labelled():
    is_kept = np.arange(300) % 4 > 0
    model, without = fit(X, Y, is_kept), fit(X[is_kept], Y[is_kept])
    assert_allclose(model.predict_proba(X), without.predict_proba(X), atol=1e-9)
    assert_array_equal(model.transduction_, np.where(is_kept | (Y >= 0), model.transduction_, without.predict(X)))
    assert_array_equal(model.transduction_[:60], Y[:60])
    assert_array_equal(np.sort(model.suggest(300)), np.flatnonzero(is_kept & np.isnan(Y)))


def test_a_class_of_zero_weight_keeps_its_column_and_is_never_predicted():
    model = fit(X, Y, Y != 1)
    assert model.classes_.tolist() == [0, 1, 2]
    assert_allclose(model.predict_proba(X)[:, [0, 2]], fit(X[Y != 1], Y[Y != 1]).predict_proba(X), atol=1e-9)
    assert list(model.report_.class_shares) == [0, 2]


@pytest.mark.parametrize(("balanced", "same"), [(None, {1: 5}), ("balanced", "balanced")])
def test_one_weight_for_a_whole_class_is_its_cost(balanced, same):
    model = fit(X, Y, np.where(Y == 1, 5, 1), class_weight=balanced)
    assert_allclose(model.label_distributions_, fit(X, Y, class_weight=same).label_distributions_, atol=1e-9)


@pytest.mark.parametrize(("n_rows", "n_labels"), [(600, 200), (5000, 5000)])
def test_heavy_rows_outvote_light_ones_and_set_the_estimate(n_rows, n_labels):
    rng = np.random.default_rng(0)
    rows, is_heavy = rng.standard_normal((n_rows, 3)), rng.random(n_rows) < 0.35
    rule = rows[:, 0] > 0
    model = fit(rows, np.where(np.arange(n_rows) < n_labels, rule == is_heavy, np.nan), np.where(is_heavy, 100, 1))
    assert model.score(rows, rule) > 0.9
    assert model.report_.metric == "cost-weighted accuracy"
    assert model.report_.accuracy > 0.85


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("n_labels", "spread"), [(200, 2), (1200, 2), (200, 0.1)])
def test_uneven_weights_on_texts_with_a_rare_class(n_labels, spread):
    rng = np.random.default_rng(0)
    truth = rng.random(1200) < 0.1
    texts = [" ".join(f"w{word}" for word in rng.integers(60, size=8) + 50 * is_rare) for is_rare in truth]
    model = fit(texts, np.where(np.arange(1200) < n_labels, truth, np.nan), rng.lognormal(0, spread, 1200))
    assert any(each.name == "balanced forest" for each in model.report_.candidates) == (spread < 1)
    assert model.score(texts, truth) > 0.97


def test_a_forest_is_judged_on_its_heaviest_rows_too():
    rng = np.random.default_rng(0)
    rows, is_heavy = rng.standard_normal((1000, 2)), rng.random(1000) < 0.08
    report = fit(rows, (rows[:, 0] > 0) == is_heavy, np.where(is_heavy, 1000, 1)).report_
    assert next(each.score for each in report.candidates if each.name == "forest") > 0.9


def test_weights_that_span_every_float_give_a_distribution():
    model = fit(X, Y, 10 ** np.random.default_rng(0).uniform(-300, 300, 300))
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert 0 <= model.report_.interval[0] <= model.report_.interval[1] <= 1


@pytest.mark.parametrize(
    ("weights", "message"),
    [(np.isnan(Y), r"two classes; got only \[\]"), (Y == 2, r"got only \[2.0\]"), (-np.ones(300), "non-negative")],
)
def test_weights_that_leave_nothing_to_learn_are_refused(weights, message):
    with pytest.raises(ValueError, match=f"sample_weight .*{message}"):
        fit(X, Y, weights)


def test_one_vast_weight_leaves_accuracies_at_most_one():
    for row in range(6):
        report = fit(X, Y, np.where(np.arange(300) == row, 1e12, 1.0)).report_
        assert report.interval[0] <= report.accuracy <= 1

"""What AutoClassifier makes of few labels, on data whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import load_digits, make_classification, make_moons
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import balanced_accuracy_score

from hardcase import AutoClassifier
from hardcase.active import ActiveLearner
from hardcase.auto import _ridges
from hardcase.model_selection import hide_labels


def fit(X, y, **params):
    return AutoClassifier(unlabeled=-1, random_state=0, **params).fit(X, y)


def normals(n_rows, share, gap, seed=0, n_columns=4):
    """Two unit normals, with `share` of the rows in class 1."""
    rng = np.random.default_rng(seed)
    truth = (rng.random(n_rows) < share).astype(int)
    return rng.standard_normal((n_rows, n_columns)) + gap * truth[:, None] / n_columns**0.5, truth


@pytest.fixture(scope="module")
def digits():
    X, truth = load_digits(return_X_y=True)
    y = hide_labels(truth[:1400], 4, random_state=0)
    return fit(X[:1400], y), X, y, truth


def test_unlabeled_rows_are_used_where_they_help(digits):
    model, X, y, truth = digits
    forest = RandomForestClassifier(random_state=0).fit(X[:1400][y >= 0], y[y >= 0])
    assert np.mean(model.transduction_ == truth[:1400]) > forest.score(X[:1400], truth[:1400]) + 0.07
    assert model.score(X[1400:], truth[1400:]) > forest.score(X[1400:], truth[1400:]) + 0.05
    assert model.report_.unlabeled_helped is True
    assert_array_equal(model.transduction_[y >= 0], y[y >= 0])
    assert_array_equal(model.transduction_, model.label_distributions_.argmax(axis=1))


def test_clusters_that_mislead_are_passed_over():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((1000, 12)) + 6 * rng.integers(2, size=(1000, 1))
    X[:, 0] = rng.standard_normal(1000)
    truth = (X[:, 0] > 0).astype(int)
    X[:, 1:6] = rng.standard_normal((1000, 5))
    assert np.mean(fit(X, hide_labels(truth, 25, random_state=0)).transduction_ == truth) > 0.93


def test_one_label_a_class_is_enough_for_clear_clusters_and_promises_nothing():
    X, truth = normals(400, 0.5, 5)
    model = fit(X, hide_labels(truth, 1, random_state=0))
    assert np.mean(model.transduction_ == truth) > 0.95
    assert np.isnan(model.report_.accuracy)
    assert (model.report_.interval, model.report_.unlabeled_helped) == ((0, 1), None)
    assert "nan" not in str(model.report_)


def test_balanced_labels_over_an_unbalanced_pool():
    """The best rule for even classes errs on 16% of these rows, and the best for their true mix on 7%."""
    errors, shares = [], []
    for seed in range(6):
        X, truth = normals(1500, 0.1, 2, seed)
        model = fit(X, hide_labels(truth, 20, random_state=seed))
        errors.append(np.mean(model.transduction_ != truth))
        shares.append(model.report_.class_shares[1])
    assert np.mean(errors) < 0.13
    assert np.mean(shares) == pytest.approx(0.1, abs=0.08)


def test_labels_from_the_boundary_are_not_taken_for_a_tiny_class():
    X, truth = normals(2000, 0.25, 2)
    doubtful = np.argsort(np.abs(X.sum(axis=1) / 2 - 1.5))[:900:8]
    y = hide_labels(truth, 4, random_state=0)
    y[doubtful] = truth[doubtful]
    assert fit(X, y).report_.class_shares[1] > 0.15


@pytest.mark.parametrize(("n_labels", "error"), [(300, 0.06), (3000, 0.04)])
def test_probabilities_are_near_the_true_ones(n_labels, error):
    X, truth = normals(3000, 0.3, 2)
    new = normals(2000, 0.3, 2, seed=1)[0]
    exact = 1 / (1 + 7 / 3 * np.exp(2 - new.sum(axis=1)))
    model = fit(X, np.where(np.arange(3000) < n_labels, truth, -1))
    assert np.abs(model.predict_proba(new)[:, 1] - exact).mean() < error


def test_the_interval_covers_the_accuracy_and_is_of_use():
    covered, widths = [], []
    for seed in range(30):
        X, truth = make_classification(400, 8, n_informative=4, weights=[0.5 + seed % 3 / 8], random_state=seed)
        y = hide_labels(truth, 20, random_state=seed)
        model = fit(X, y)
        low, high = model.report_.interval
        covered.append(low <= np.mean((model.transduction_ == truth)[y < 0]) <= high)
        widths.append(high - low)
    assert np.mean(covered) >= 0.8
    assert np.mean(widths) < 0.25


def test_random_labels_promise_no_more_than_chance():
    reports = [
        fit(X, hide_labels(y, 30, random_state=0)).report_ for X, y in (normals(400, 0.5, 0, s) for s in range(8))
    ]
    assert np.mean([report.accuracy for report in reports]) < 0.65
    assert sum(report.unlabeled_helped is True for report in reports) <= 1


def test_with_every_label_it_is_a_supervised_classifier():
    X, truth = make_classification(8000, 10, n_informative=6, random_state=0)
    model, forest = fit(X[:5000], truth[:5000]), RandomForestClassifier(30, random_state=0).fit(X[:5000], truth[:5000])
    assert model.score(X[5000:], truth[5000:]) >= forest.score(X[5000:], truth[5000:])
    assert model.report_.accuracy == pytest.approx(model.score(X[5000:], truth[5000:]), abs=0.02)
    assert not any(each.uses_unlabeled for each in model.report_.candidates)
    assert model.suggest(5).size == 0


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("share", [0.5, 0.9])
def test_many_labels_on_a_column_that_says_little_neither_fail_nor_warn(share):
    place = np.arange(5000)
    truth = (place % 2) ^ (place >= share * 5000)
    assert fit((place % 2)[:, None], truth).score((place % 2)[:, None], truth) == pytest.approx(share)


def test_class_weights_move_the_decision():
    (X, truth), (new, answers) = normals(1500, 0.03, 2), normals(5000, 0.03, 2, seed=1)
    balanced = fit(X, truth, class_weight="balanced")
    assert balanced_accuracy_score(answers, balanced.predict(new)) > 0.81  # The best possible is 0.84.
    assert balanced.report_.metric == "balanced accuracy"
    assert balanced.report_.accuracy == pytest.approx(0.84, abs=0.06)
    never, plain, often = (fit(X, truth, class_weight={1: cost}).predict(new).sum() for cost in (0, 1, 10))
    assert 0 == never < plain < often
    with pytest.raises(ValueError, match="class_weight must be above zero"):
        fit(X, truth, class_weight={0: 0, 1: 0})


def test_rows_beyond_the_graph_are_labeled_as_new_rows_are(monkeypatch):
    monkeypatch.setattr(_ridges, "_DENSE_NODES", 500)
    X, truth = make_moons(3000, noise=0.05, random_state=0)
    assert np.mean(fit(X, hide_labels(truth, 5, random_state=0)).transduction_ == truth) > 0.98


def test_the_thread_count_changes_nothing_with_unlabeled_rows(digits):
    model, X, y, _ = digits
    for n_jobs in (1, 3):
        assert_array_equal(fit(X[:1400], y, n_jobs=n_jobs).label_distributions_, model.label_distributions_)


def test_ctrl_c_stops_a_fit(interrupt):
    X, truth = normals(400_000, 0.5, 1, n_columns=20)
    interrupt(lambda: fit(X, truth), after=1)


def test_suggestions_are_distinct_unlabeled_doubtful_and_repeatable(digits):
    model, _, y, truth = digits
    rows = model.suggest(20)
    assert len(set(rows)) == 20
    assert np.all(y[rows] == -1)
    is_wrong = model.transduction_ != truth[:1400]
    assert is_wrong[rows].mean() > 2 * is_wrong.mean()
    assert_array_equal(model.suggest(20), rows)
    assert_array_equal(np.sort(model.suggest(5000)), np.flatnonzero(y < 0))
    with pytest.raises(ValueError, match="n must be at least 0"):
        model.suggest(-1)


def test_an_active_learner_can_start_it_from_no_labels():
    X, truth = normals(300, 0.5, 5)
    learner = ActiveLearner(AutoClassifier(), X, [None] * 300, random_state=0).run(truth.__getitem__, 20)
    assert learner.estimator_.score(X, truth) > 0.97


def test_the_report_lists_every_candidate(digits):
    report = digits[0].report_
    frame = pd.DataFrame(report.candidates)
    assert frame.weight.sum() == pytest.approx(1)
    assert frame.weight.is_monotonic_decreasing
    assert report.interval[0] < report.accuracy < report.interval[1]
    assert str(report).count("\n") < 20
    assert report._repr_html_().count("<tr>") == len(frame) + 1
    for shown in (str(report), report._repr_html_()):
        assert f"{report.accuracy:.1%}" in shown


def test_a_users_text_stays_text_in_the_report():
    X, truth = normals(60, 0.5, 3)
    report = fit(pd.DataFrame({"x": X[:, 0], "<script>\x1b[2J\n": 1}), truth).report_
    assert "&lt;script&gt;" in report._repr_html_()
    assert "<script>" not in report._repr_html_()
    assert "\x1b" not in str(report)

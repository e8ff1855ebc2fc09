import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from hardcase.multiview import CoBoostClassifier
from hardcase.multiview._rules import RuleSearch, RuleVoter
from tests.reference.views import two_views


@given(st.integers(0, 999))
def test_the_search_finds_the_best_of_all_rules(seed):
    rng = np.random.default_rng(seed)
    X = np.c_[rng.integers(-4, 5, (25, 2)), rng.normal(size=25), rng.random((25, 2)) < 0.15]
    signed = rng.dirichlet(np.ones(25)) * rng.choice([-1, 1], 25)

    def masses(covered):
        return np.array([signed[covered & (signed > 0)].sum(), -signed[covered & (signed < 0)].sum()])

    def bound(covered):
        return 1 - masses(covered).sum() + 2 * np.sqrt(masses(covered).prod())

    sides = [side for column in X.T[:3] for cut in column for side in (column > cut, column <= cut)]
    (rule,) = RuleSearch(X, 32).best(signed[:, None], 0.01)
    covered = (X[:, rule["column"]] > rule["cut"]) == rule["above"]
    assert bound(covered) == pytest.approx(min(map(bound, [*sides, *(X.T[3:] > 0)])))
    assert rule["vote"] == pytest.approx(np.log(np.divide(*masses(covered) + 0.01)) / 2)


def test_with_its_targets_frozen_no_step_raises_a_views_loss():
    X, _, y = two_views(n_classes=2)
    model = CoBoostClassifier(n_estimators=25, unlabeled_weight=2).fit(X, y)
    parts, scores, falls = np.hsplit(X, 2), np.zeros((2, len(y))), []
    for number in range(25):
        for view in range(2):
            other = scores[1 - view]
            targets = np.where(y >= 0, 2 * y - 1, np.sign(other) * (np.abs(other) > 1e-9))
            for sign in (-1, 1):
                own = np.flatnonzero((targets == sign) & (y < 0))
                leads = np.sort(np.abs(other[own]))[::-1][: int(np.ceil((number + 1) / 25 / 2 * len(own)))]
                targets[own[np.abs(other[own]) < leads.min(initial=np.inf) - 1e-9]] = 0
            guessed = np.array([max(5, np.sum((targets == target) & (y < 0))) for target in targets])
            weights = np.where(y >= 0, 1, 2 * 5 / guessed) * (targets != 0)
            before = weights @ np.exp(-targets * scores[view])
            rules = model.estimators_[view].rules_[: number + 1]
            scores[view] = RuleVoter(rules, model.classes_).decision_function(parts[view])
            falls.append(before - weights @ np.exp(-targets * scores[view]))
    assert min(falls) > 0
    assert_allclose(model.decision_function(X), scores.mean(axis=0))


def test_with_no_unlabeled_rows_each_view_is_boosted_alone():
    X, y, _ = two_views()
    first, second = (CoBoostClassifier([[0, 1], other], n_estimators=9).fit(X, y) for other in ([2], [3, 4]))
    assert_array_equal(first.estimators_[0].rules_, second.estimators_[0].rules_)


def test_a_spelling_is_learnt_from_its_contexts():
    # The columns are four spellings and then four contexts, and each row has one of each.
    pairs = [(0, 4), (2, 6), *[(0, 5), (1, 5), (2, 7), (3, 7)] * 5]
    X, y = np.eye(8)[np.array(pairs)].sum(axis=1), ["person", "place"] + [None] * 20
    spellings = CoBoostClassifier().fit(X, y).estimators_[0]
    assert spellings.predict(np.eye(4)).tolist() == ["person", "person", "place", "place"]


def test_many_rounds_on_separable_rows_stay_finite():
    X, truth, y = two_views(30, gap=20)
    model = CoBoostClassifier(n_estimators=600).fit(X, y)
    assert np.isfinite(model.decision_function(X)).all()
    assert_array_equal(model.transduction_, truth)

import itertools
import operator
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from hardcase.rules import AssociativeClassifier, RuleClassifier

OPERATORS = {"<=": operator.le, ">": operator.gt, "==": operator.eq, "!=": operator.ne}
each_learner = pytest.mark.parametrize("kind", [RuleClassifier, AssociativeClassifier])


def passes(X, column, test, value):
    missing = np.isnan(X[:, column])
    if value is None:
        return missing == (test == "is missing")
    return OPERATORS[test](X[:, column], value) & ~missing


def covered(X, conditions):
    return np.all([np.ones(len(X), bool), *(passes(X, *condition) for condition in conditions)], axis=0)


def messy(seed, n_rows=120, n_classes=3):
    """Two numeric columns with ties and zeros, two categorical ones, missing values and noisy classes."""
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.integers(-4, 5, (n_rows, 2)), rng.integers(3, size=(n_rows, 2))]).astype(float)
    y = np.where(rng.random(n_rows) < 0.2, rng.integers(n_classes, size=n_rows), (X[:, 0] > 1) * 1 + (X[:, 2] == 0))
    X[rng.random(X.shape) < 0.08] = np.nan
    return X, y % n_classes, rng.choice([0, 0.5, 1, 3], n_rows) if seed % 2 else np.ones(n_rows)


def every_condition(X, categorical):
    for column in range(X.shape[1]):
        tests = ("==", "!=") if column in categorical else ("<=", ">")
        yield from itertools.product([column], tests, np.unique(X[~np.isnan(X[:, column]), column]))
        yield from itertools.product([column], ("is missing", "is not missing"), [None])


@given(st.integers(0, 999), st.sampled_from(["foil", "laplace"]), st.sampled_from([1, 2]))
def test_each_condition_wins_an_exhaustive_scan(seed, criterion, length):
    X, y, weights = messy(seed, n_classes=2)
    model = RuleClassifier(criterion, pruning=0, max_conditions=length, categorical_features=[2, 3]).fit(X, y, weights)
    weights, is_open = weights / weights[weights > 0].mean(), weights > 0

    def score(rows, part, label):
        p, whole = weights[rows & part & (y == label)].sum(), weights[rows & part].sum()
        before = weights[rows & (y == label)].sum() / weights[rows].sum()
        if p <= before * whole * (1 + 1e-9):
            return 0
        return p * np.log2(p / whole / before) if criterion == "foil" else (p + 1) / (whole + 2)

    tests = [passes(X, *condition) for condition in every_condition(X, [2, 3])]
    for rule in model.rules_[:-1]:
        # A second condition may have swallowed the first, so any best first one that holds the rule's rows will do.
        rows, best = covered(X, rule.conditions), max(score(is_open, test, rule.label) for test in tests)
        firsts = [test & is_open for test in tests if score(is_open, test, rule.label) > best * (1 - 1e-9)]
        assert any(
            np.array_equal(first, rows & is_open)
            or score(first, rows, rule.label) == pytest.approx(max(score(first, test, rule.label) for test in tests))
            for first in firsts
            if not (rows & is_open & ~first).any()
        )
        is_open &= ~rows


@pytest.mark.parametrize("criterion", ["foil", "laplace"])
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_on_many_distinct_values_every_rule_is_grown_as_a_full_scan_grows_it(criterion, n_jobs):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(30_000, 6)), rng.uniform(0.5, 2, 30_000)
    X[:, 1] *= rng.random(len(X)) < 0.8
    y = X[:, :3].sum(axis=1) + rng.normal(0, 0.3, len(X)) > 1
    rules = RuleClassifier(criterion, pruning=0, max_conditions=5, n_jobs=n_jobs).fit(X, y, weights).rules_
    weights, orders = weights / weights.mean(), [np.argsort(sign * column) for column in X.T for sign in (1, -1)]

    def narrowed(rows):
        before, best = weights[rows & y].sum() / weights[rows].sum(), (0, None)
        for at, order in enumerate(order[rows[order]] for order in orders):
            p, whole = np.cumsum((weights * y)[order]), np.cumsum(weights[order])
            scores = p * np.log(p / whole / before + 1e-99) if criterion == "foil" else (p + 1) / (whole + 2)
            scores = scores[:-1] * (np.diff(X[order, at // 2]) != 0)
            best = max(best, (scores.max(), order[: scores.argmax() + 1]), key=operator.itemgetter(0))
        return np.isin(np.arange(len(X)), best[1])

    is_open = np.ones(len(X), bool)
    assert len(rules) > 8
    for rule in rules[:8]:
        grown, rows = is_open, covered(X, rule.conditions) & is_open
        while grown.sum() > rows.sum():
            grown = narrowed(grown)
        assert_array_equal(rows, grown)
        is_open &= ~rows


@given(st.integers(0, 999), st.sampled_from([0.02, 0.1, 0.3]), st.sampled_from([0.5, 0.7]), st.integers(1, 3))
def test_associative_rules_are_those_that_enumerating_all_patterns_gives(seed, support, confidence, length):
    X, y, _ = messy(seed)
    # Unequal weights that are exact in binary keep ties in confidence rare, and sums exact.
    weights = np.random.default_rng(seed).integers(2**20, 2**21, len(y)) / 2**20
    model = AssociativeClassifier(min_support=support, min_confidence=confidence, max_length=length)
    rules = model.set_params(categorical_features=range(4)).fit(X, y, weights).rules_

    def totals(rows):
        return np.bincount(y[rows], weights[rows], 3)

    least = support * totals(np.ones(len(y), bool))
    items = [each for each in every_condition(X, range(4)) if each[1] in ("==", "is missing")]
    items = [each for each in items if (totals(~passes(X, *each)) >= least).any()]
    patterns = (covered(X, each) for size in range(1, length + 1) for each in itertools.combinations(items, size))
    found = [(rows, totals(rows)) for rows in patterns if rows.any()]
    found = [(rows, t) for rows, t in found if t.max() >= max(confidence * t.sum(), least[t.argmax()])]
    is_open, error, kept = np.ones(len(y), bool), 0, []
    errors = [np.ptp([totals(is_open).sum(), totals(is_open).max()])]
    for rows, whole in sorted(found, key=lambda each: (-each[1].max() / each[1].sum(), -each[1].max())):
        fresh = totals(rows & is_open)
        if fresh.argmax() == whole.argmax() and fresh.max() >= least[fresh.argmax()] / 4:
            kept.append(np.flatnonzero(rows).tolist())
            error, is_open = error + fresh.sum() - fresh.max(), is_open & ~rows
            errors.append(error + totals(is_open).sum() - totals(is_open).max())
    expected = kept[: np.argmin(np.round(errors, 9))]
    assert [np.flatnonzero(covered(X, rule.conditions)).tolist() for rule in rules[:-1]] == expected


@each_learner
@given(seed=st.integers(0, 999))
def test_the_printed_rules_are_the_model(kind, seed):
    X, y, weights = messy(seed, 300)
    model = kind(categorical_features=[2, 3]).fit(X, y, weights)
    deciders = np.argmax([covered(X, rule.conditions) for rule in model.rules_], axis=0)
    assert_array_equal(model.apply(X), deciders)
    assert_array_equal(model.predict(X), np.array([rule.label for rule in model.rules_])[deciders])
    for position, rule in enumerate(model.rules_):
        rows = (deciders == position) & (weights > 0)
        assert rule.coverage == rows.sum()
        if rows.any():
            assert rule.precision == pytest.approx(np.mean(y[rows] == rule.label))
            smoothed = np.bincount(y[rows], weights[rows], 3) / weights[weights > 0].mean() + 2 / 3
            assert_allclose(model.predict_proba(X[rows])[0], smoothed / smoothed.sum())


@each_learner
@pytest.mark.parametrize("seed", [1, 3])
def test_sparse_rows_the_scale_of_weights_and_removed_rows_change_nothing(kind, seed):
    X, y, weights = messy(seed, 400)
    expected = kind().fit(X, y, weights).rules_
    assert len(expected) > 2
    assert kind().fit(sparse.csr_array(X), y, weights).rules_ == expected
    assert kind().fit(X[weights > 0], y[weights > 0], weights[weights > 0] * 2.0**-700).rules_ == expected


@each_learner
def test_a_planted_rule_for_a_rare_class_is_found_and_printed(kind):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "amount due\n": rng.integers(100, size=5000),
            "country": rng.choice(["DE", "FR", "it's", "US", None], 5000),
            "noise": rng.normal(size=5000),
        }
    )
    y = np.where((frame["amount due\n"] >= 96) & (frame["country"] == "it's"), "fraud", "ok")
    model = kind().fit(frame, y)
    assert_array_equal(model.predict(frame), y)
    assert model.predict(frame.assign(country="unseen")).tolist() == ["ok"] * 5000 or kind is AssociativeClassifier
    assert str(pickle.loads(pickle.dumps(model.rules_))).splitlines() == list(model.rules_)
    assert "'amount due\\n' " in str(model.rules_)
    if kind is RuleClassifier:
        count = np.sum(y == "fraud")
        assert model.rules_ == (
            f"if 'amount due\\n' > 95.5 and country == \"it's\" then 'fraud'  (coverage {count}, precision 100.0%)",
            f"else 'ok'  (coverage {5000 - count}, precision 100.0%)",
        )


@each_learner
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_noise_gives_no_rules(kind, class_weight):
    rng = np.random.default_rng(0)
    assert len(kind(class_weight=class_weight).fit(rng.normal(size=(2000, 10)), np.arange(2000) < 100).rules_) == 1


@each_learner
def test_costs_buy_a_rule_that_is_mostly_wrong(kind):
    X, y = np.arange(1000)[:, None] // 100, np.isin(np.arange(1000), range(900, 1000, 4))
    assert not kind().fit(X, y).predict(X).any()
    assert_array_equal(kind(class_weight="balanced").fit(X, y).predict(X), X[:, 0] == 9)


def test_without_pruning_the_rules_fit_the_training_rows():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 3)), rng.integers(3, size=300)
    assert RuleClassifier(pruning=0).fit(X, y).score(X, y) == 1


def test_exploding_patterns_are_refused_if_asked_for_and_otherwise_shortened():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(500, 300))
    y = X[:, 7] ^ X[:, 200]
    with pytest.raises(ValueError, match=r"min_support .* max_patterns=2000000 .* max_length=2; got 0.000001"):
        AssociativeClassifier(min_support=1e-6).fit(X, y)
    rules = AssociativeClassifier().fit(X, y).rules_
    assert {condition.column for rule in rules for condition in rule.conditions} == {7, 200}


def test_ctrl_c_stops_covering(interrupt):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300_000, 4)), rng.integers(2, size=300_000)
    interrupt(lambda: RuleClassifier(pruning=0, n_jobs=1).fit(X, y))


def test_a_boolean_column_reads_as_one():
    frame = pd.DataFrame({"b": pd.array([True, False, None, False] * 50, "boolean")})
    assert RuleClassifier().fit(frame, [1, 0, 0, 0] * 50).rules_[0].startswith("if b == True then 1")

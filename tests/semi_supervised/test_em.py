import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp
from sklearn.exceptions import ConvergenceWarning
from sklearn.naive_bayes import MultinomialNB

from hardcase.naive_bayes import NaiveBayes
from hardcase.semi_supervised import EMNaiveBayes
from tests.reference.views import two_views

MODELS = ["auto", "multinomial", "bernoulli", "categorical", "gaussian"]


def table(seed=0):
    X, truth, y = two_views(60, per_class=2, seed=seed)
    X = np.round(X).clip(0, 3)
    X[:, 0] = X[:, 0] > 0
    X[np.random.default_rng(seed).random(X.shape) < 0.1] = np.nan
    return X, truth, y


@given(st.sampled_from(MODELS), st.integers(0, 99), st.sampled_from([0.1, 1.0, 3.0]), st.sampled_from([1e-6, 0.3]))
def test_the_objective_never_falls(model, seed, weight, floor):
    X, _, y = table(seed)
    objective = EMNaiveBayes(model, weight, var_smoothing=floor, max_iter=999, tol=1e-5).fit(X, y).objective_
    assert len(objective) > 1
    assert np.diff(objective).min() > -1e-7


def test_steps_and_objective_match_a_plain_implementation():
    X, _, y = table()
    X, known = np.nan_to_num(X), y >= 0
    plain, objective = MultinomialNB(alpha=0.1).fit(X[known], y[known]), []
    for _ in range(4):
        weights = np.where(known[:, None], y[:, None] == np.arange(3), 0.5 * plain.predict_proba(X))
        plain.fit(X.repeat(3, axis=0), np.tile(np.arange(3), len(y)), weights.ravel())
        joint = plain.predict_joint_log_proba(X)
        likelihood = joint[known, y[known]].sum() + 0.5 * logsumexp(joint[~known], axis=1).sum()
        objective.append(likelihood + 0.1 * plain.feature_log_prob_.sum())
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        model = EMNaiveBayes("multinomial", 0.5, max_iter=4).fit(X, y)
    assert_allclose(model.objective_, objective)
    assert_allclose(model.predict_proba(X), plain.predict_proba(X))
    assert_array_equal(model.transduction_, np.where(known, y, plain.predict(X)))


@pytest.mark.parametrize("model", MODELS)
def test_without_unlabelled_weight_or_rows_it_is_supervised(model):
    X, _, y = table()
    expected = NaiveBayes(model).fit(X[:6], y[:6]).predict_proba(X)
    assert_allclose(EMNaiveBayes(model, 0).fit(X, y).predict_proba(X), expected, atol=1e-9)
    assert_allclose(EMNaiveBayes(model).fit(X[:6], y[:6]).predict_proba(X), expected, atol=1e-9)


def test_unlabelled_rows_of_a_mixed_table_help():
    X, truth, y = two_views(600, per_class=2)
    frame = pd.DataFrame(X).add_prefix("x").assign(x0=np.where(X[:, 0] > 1.2, "high", "low"))
    supervised = NaiveBayes().fit(frame[:6], y[:6]).score(frame, truth)
    assert EMNaiveBayes().fit(frame, y).score(frame, truth) > max(0.95, supervised + 0.05)

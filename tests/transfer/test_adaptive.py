import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC, LinearSVC

from hardcase.transfer import AdaptiveSVC
from tests.transfer.shifts import gaussians, moved, stacked


def test_a_vanishing_cost_gives_the_sources_scores():
    Xs, ys, Xt, yt = moved(2)
    source = LogisticRegression().fit(Xs, ys)
    model = AdaptiveSVC(FrozenEstimator(source), C=1e-12).fit(Xt, 1 - yt)
    assert_allclose(model.decision_function(Xt), source.decision_function(Xt), atol=1e-9)


@pytest.mark.parametrize("source", [LogisticRegression(), GaussianNB(), SVC(break_ties=True)], ids=repr)
def test_a_vanishing_cost_gives_the_sources_classes(source):
    (Xs, ys), (Xt, yt) = gaussians(np.eye(4), 30), gaussians(np.eye(4), 30, seed=1)
    model = AdaptiveSVC(source, C=1e-12).fit(*stacked(Xs, ys, Xt, yt, 50))
    assert_array_equal(model.predict(Xt), source.fit(Xs, ys).predict(Xt))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_silent_source_gives_the_svm_without_a_bias(n_classes):
    X, y = gaussians(2 * np.eye(n_classes), 30)
    silent = FrozenEstimator(DummyClassifier(strategy="uniform").fit(X, y))
    model = AdaptiveSVC(silent, kernel="linear", tol=1e-5).fit(X, y)
    peer = LinearSVC(loss="hinge", fit_intercept=False, tol=1e-8, max_iter=100_000, random_state=0).fit(X, y)
    assert_allclose(model.decision_function(X), peer.decision_function(X), atol=1e-3)


def test_the_correction_solves_the_dual():
    (Xs, ys), (Xt, yt) = gaussians([[0, 0], [2, 0]], 30), gaussians([[1, 0], [2, 2]], 20, seed=1)
    model = AdaptiveSVC(LogisticRegression(), C=2, gamma=0.5, tol=1e-5).fit(*stacked(Xs, ys, Xt, yt, 40))
    f0, signs, K = LogisticRegression().fit(Xs, ys).decision_function(Xt), 2 * yt - 1, rbf_kernel(Xt, gamma=0.5)
    Q, linear = K * np.outer(signs, signs), 1 - signs * f0
    dual = minimize(
        lambda a: (a @ Q @ a / 2 - linear @ a, Q @ a - linear), np.zeros(40), jac=True, bounds=[(0, 2)] * 40, tol=1e-14
    ).x
    assert_allclose(model.decision_function(Xt), f0 + K @ (dual * signs), atol=1e-3)
    assert_array_equal(np.sort(model.support_), 60 + np.flatnonzero(dual > 1e-6))


def test_few_labels_beat_the_source_alone_and_the_target_alone():
    centers = 6 * np.eye(8)
    Xs, ys = gaussians(centers, 30)
    centers[0] = centers[1] * 0.9 - centers[2]
    Xt, yt = gaussians(centers, 50, seed=1)
    rows = np.r_[np.flatnonzero(yt == 0)[:6], np.flatnonzero(yt == 1)[:6]]
    source = LinearSVC().fit(Xs, ys)
    adapted = AdaptiveSVC(FrozenEstimator(source), C=10, gamma=0.1).fit(Xt[rows], yt[rows])
    assert adapted.score(Xt, yt) > max(source.score(Xt, yt), SVC().fit(Xt[rows], yt[rows]).score(Xt, yt)) + 0.05


def test_the_cap_on_steps_warns():
    X, y, domains = stacked(*gaussians(np.eye(2), 30), *gaussians(np.eye(2), 30, seed=1), 60)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        AdaptiveSVC(LogisticRegression(), max_iter=1).fit(X, y, domains)


def test_a_frozen_models_classes_keep_their_meaning_and_type():
    Xs, ys, Xt, yt = moved()
    model = AdaptiveSVC(FrozenEstimator(LogisticRegression().fit(Xs, ys - 1)))
    with pytest.raises(ValueError, match="also a class of a frozen model"):
        model.fit(Xt, yt - 1)
    predicted = model.fit(Xt, np.r_[yt[:20] - 1, [np.nan] * 100]).predict(Xt)
    assert predicted.dtype == ys.dtype
    assert np.mean(predicted == yt - 1) > 0.95

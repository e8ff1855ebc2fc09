"""The closed forms and gradients, against brute force."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime, minimize
from scipy.special import log_softmax
from sklearn.linear_model import Ridge

from hardcase import AutoClassifier
from hardcase._data import read_labels
from hardcase.auto._blend import blend, judge
from hardcase.auto._calibration import Evidence, _Likelihood, calibrate
from hardcase.auto._ridges import Graph, solve_ridge
from hardcase.auto._task import Sampling, Task, Truth
from hardcase.auto._views import SCALED
from hardcase.graph import affinity_graph, normalized_affinity


def even(codes):
    return Truth(codes, np.ones(len(codes)))


def test_leave_one_out_equals_refitting():
    rng = np.random.default_rng(0)
    points, center, codes = rng.standard_normal((15, 4)), rng.standard_normal(4), np.arange(15) % 3
    weights = rng.exponential(size=15)
    held_out = solve_ridge(points @ points.T, points @ center, Truth(codes, weights), 0.3)[1]
    for row in range(15):
        others = np.arange(15) != row
        ridge = Ridge(0.3 * points.var(axis=0).sum()).fit(points[others], np.eye(3)[codes[others]], weights[others])
        assert_allclose(held_out[row], ridge.coef_ @ (points[row] - center), atol=1e-10)


def test_the_graph_candidate_equals_ridge_on_the_whole_kernel():
    X = np.random.default_rng(0).standard_normal((120, 3))
    y = np.where(np.arange(120) < 12, np.arange(120) % 3, np.nan)
    model = AutoClassifier(random_state=0).fit(X, y)
    sampling = Sampling(read_labels(y, None), None, 3, 0)
    space, task = model._spaces[0], Task(model._columns.encode(X, X), sampling)
    trial = Graph(space, SCALED, shift=0.01, penalty=0.02).fit(task)

    graph = affinity_graph(space.view(X, SCALED)).astype(float)
    half = np.linalg.inv(1.01 * np.eye(120) - normalized_affinity(graph).toarray())
    features, rows = half / np.sqrt(graph @ np.ones(120))[:, None], task.judged.rows
    ridge = Ridge(0.02 * features[rows].var(axis=0).sum()).fit(features[rows], np.eye(3)[y[rows].astype(int)])
    assert_allclose(trial.probe, (features - features.mean(axis=0))[task.probe.rows] @ ridge.coef_.T, atol=2e-3)


def test_each_candidate_is_judged_at_its_best_temperature():
    rng = np.random.default_rng(0)
    codes = rng.choice(3, 200, p=[0.6, 0.3, 0.1])
    scores = rng.standard_normal((3, 200)) + np.eye(3)[:, codes]
    weights = rng.exponential(size=200)

    def loss(point):
        return -log_softmax(point[0] * scores + point[1:, None], axis=0)[codes, np.arange(200)] @ weights

    assert judge(scores[None], Truth(codes, weights), scores[None], np.zeros(1)).losses.sum() == pytest.approx(
        minimize(loss, np.zeros(4)).fun, abs=0.1
    )


def test_independent_witnesses_are_weighed_by_their_evidence():
    """With unit noise, the log-odds are the sum of each score times its gap."""
    rng = np.random.default_rng(0)
    codes, gaps = rng.integers(2, size=5000), np.array([2.0, 1.0, 0.0])
    leanings = rng.standard_normal((3, 5000)) + gaps[:, None] * codes
    scores = np.stack([-leanings, leanings], axis=1)
    merits = judge(scores, even(codes), scores, np.zeros(3))
    assert_allclose(blend(scores, even(codes), merits)[0], gaps / 3, atol=0.04)


def test_only_the_witness_of_the_heavy_rows_is_believed():
    rng = np.random.default_rng(0)
    codes, is_heavy = rng.integers(2, size=4000), np.arange(4000) < 1000
    leanings = rng.standard_normal((2, 4000)) + 2 * codes * np.array([is_heavy, ~is_heavy])
    scores, truth = np.stack([-leanings, leanings], axis=1), Truth(codes, 4 * is_heavy + 1e-3)
    assert blend(scores, truth, judge(scores, truth, scores, np.zeros(2)))[0][0] > 0.93


def evidence(counts, shares, n_unlabeled=4000):
    rng = np.random.default_rng(0)
    codes, hidden = np.repeat([0, 1, 2], counts), rng.choice(3, n_unlabeled, p=shares)
    held_out, probe = (rng.standard_normal((3, len(each))) + 2 * np.eye(3)[:, each] for each in (codes, hidden))
    return Evidence(held_out, even(codes), probe, np.array(counts), n_unlabeled, np.full(3, 1 / 3))


def test_the_gradient_of_the_calibration():
    found = evidence([5, 9, 3], [0.2, 0.3, 0.5], 50)
    found.truth.weights[:5] = 0.2, 0.3, 0.5, 1, 3
    likelihood, point = _Likelihood(found), np.array([0.3, 0.1, -0.4, 0.8])
    numeric = approx_fprime(point, lambda at: likelihood._evaluate(at, np.ones(3))[0])
    assert_allclose(likelihood._evaluate(point, np.ones(3))[1], numeric, atol=1e-4)


@pytest.mark.parametrize("counts", [[100, 100, 100], [120, 100, 80], [240, 45, 15]])
def test_the_mix_of_classes_is_found_however_the_labels_were_drawn(counts):
    assert_allclose(calibrate(evidence(counts, [0.8, 0.15, 0.05])).shares, [0.8, 0.15, 0.05], atol=0.05)

"""The joint problems, against generic optimisers on objectives that are written out in full."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, optimize, sparse
from scipy.special import log_softmax, rel_entr
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import LinearSVC

from hardcase.multiview import SVM2K, CoRegularizedClassifier
from hardcase.multiview._co_regularized import bhattacharyya
from hardcase.multiview._features import StressedFeatures
from tests.reference.views import two_views, word_views

X, _, Y = two_views(24, n_classes=2, per_class=4, width=2, gap=1.5)
L, SIGNS = Y >= 0, 2.0 * Y[Y >= 0] - 1
FEATURES = [np.c_[(part - part.mean(axis=0)) / part.var(axis=0).sum() ** 0.5, np.ones(24)] for part in np.hsplit(X, 2)]
MARGINS = np.tile(SIGNS, 2)[:, None] * linalg.block_diag(*(each[L] for each in FEATURES))
GAPS = np.c_[FEATURES[0], -FEATURES[1]]
EXACT = {"tol": 1e-9, "max_iter": 1_000_000}
holders = pytest.mark.parametrize("holder", [np.asarray, sparse.csr_array])


def weights(model):
    return np.vstack([np.vstack([each.coef_, each.intercept_]) for each in model.estimators_])


def minimise_with_hinges(metric, rows, targets, costs):
    """argmin w'Mw + costs . max(0, targets - rows w), with a slack for each hinge."""
    width = len(metric)
    result = optimize.minimize(
        lambda z: (z[:width] @ metric @ z[:width] + costs @ z[width:], np.r_[2 * metric @ z[:width], costs]),
        np.r_[np.zeros(width), np.ones(len(rows))],
        jac=True,
        method="SLSQP",
        bounds=[(None, None)] * width + [(0, None)] * len(rows),
        constraints=optimize.LinearConstraint(np.c_[rows, np.eye(len(rows))], targets),
        tol=1e-13,
    )
    return result.x[:width]


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@holders
def test_co_rls_solves_the_kernel_system(holder, kernel):
    model = CoRegularizedClassifier(kernel=kernel, gamma=0.5, alpha=0.3, coupling=4, **EXACT).fit(holder(X), Y)
    K1, K2 = (
        [each @ each.T for each in FEATURES]
        if kernel == "linear"
        else [rbf_kernel(part, gamma=0.5) + 1 for part in np.hsplit(X, 2)]
    )
    J, cH, gI = np.diag(L * 1.0), 4 * 8 / 16 * np.diag(~L), 0.3 * np.eye(24)
    system = np.block([[(J + cH) @ K1 + gI, -cH @ K2], [-cH @ K1, (J + cH) @ K2 + gI]])
    a1, a2 = np.split(linalg.solve(system, np.tile(L * (2.0 * Y - 1), 2)), 2)
    assert_allclose(model.decision_function(X), (K1 @ a1 + K2 @ a2) / 2, atol=1e-6)


@holders
def test_the_hinge_loss_matches_a_generic_optimiser(holder):
    model = CoRegularizedClassifier(loss="hinge", alpha=0.3, coupling=4, **EXACT).fit(holder(X), Y)
    metric = 0.3 * np.eye(6) + 2 * GAPS[~L].T @ GAPS[~L]
    assert_allclose(weights(model).ravel(), minimise_with_hinges(metric, MARGINS, 1, np.ones(16)), atol=1e-5)


@holders
def test_the_bhattacharyya_loss_matches_a_generic_optimiser(holder):
    def objective(flat):
        logs = [log_softmax(each @ own, axis=1) for each, own in zip(FEATURES, flat.reshape(2, 3, 2), strict=True)]
        distances = -np.log(np.exp((logs[0] + logs[1]) / 2).sum(axis=1))
        return 0.3 * flat @ flat - sum(each[L, Y[L]].sum() for each in logs) + 4 * 8 * distances[~L].mean()

    model = CoRegularizedClassifier(loss="bhattacharyya", alpha=0.3, coupling=4, **EXACT).fit(holder(X), Y)
    assert_allclose(weights(model).ravel(), optimize.minimize(objective, np.zeros(12)).x, atol=1e-4)


def test_the_bhattacharyya_distance_is_the_mean_divergence_from_the_geometric_mean():
    first, second = log_softmax(np.random.default_rng(0).normal(size=(2, 20, 4)), axis=2)
    q, distances = bhattacharyya(first, second)
    assert_allclose(distances, (rel_entr(q, np.exp(first)) + rel_entr(q, np.exp(second))).sum(axis=1) / 2)


@holders
@pytest.mark.parametrize("share", [0, 3])
def test_svm2k_matches_a_generic_optimiser_with_no_duality_gap(holder, share):
    model = SVM2K(C=2, D=0.7, epsilon=0.2, unlabeled_weight=share, **EXACT).fit(holder(X), Y)
    costs = np.r_[np.full(16, 2), np.tile(0.7 * np.where(L, 1, share * 8 / 16), 2)]
    expected = minimise_with_hinges(np.eye(6) / 2, np.r_[MARGINS, GAPS, -GAPS], np.repeat([1, -0.2], [16, 48]), costs)
    assert_allclose(weights(model).ravel(), expected, atol=1e-5)
    assert abs(model.dual_gap_) < 1e-7


@holders
@pytest.mark.parametrize(
    ("model", "alone"),
    [
        (CoRegularizedClassifier(alpha=1, coupling=0), Ridge(1)),
        (CoRegularizedClassifier(loss="hinge", alpha=1, coupling=0), LinearSVC(C=0.5, loss="hinge")),
        (CoRegularizedClassifier(loss="bhattacharyya", alpha=1, coupling=0), LogisticRegression(C=1)),
        (SVM2K(C=1, D=0), LinearSVC(C=1, loss="hinge")),
    ],
    ids=["squared", "hinge", "bhattacharyya", "svm2k"],
)
def test_without_coupling_the_views_are_independent(holder, model, alone):
    machines = model.set_params(**EXACT).fit(holder(X), Y).estimators_
    for machine, part, features in zip(machines, np.hsplit(X, 2), FEATURES, strict=True):
        alone.set_params(fit_intercept=False, **EXACT).fit(features[L], SIGNS)
        assert_allclose(machine.decision_function(part), features @ alone.coef_.ravel(), atol=1e-5)


@pytest.mark.parametrize("loss", ["squared", "hinge", "bhattacharyya"])
def test_with_no_unlabeled_rows_the_coupling_does_nothing(loss):
    loose, tight = (CoRegularizedClassifier(loss=loss, coupling=c, random_state=0).fit(X[L], Y[L]) for c in (0, 50))
    assert_allclose(weights(tight), weights(loose))


@pytest.mark.parametrize(
    "model",
    [SVM2K(), *(CoRegularizedClassifier(loss=loss) for loss in ("squared", "hinge", "bhattacharyya"))],
    ids=repr,
)
def test_a_solver_at_its_cap_warns(model):
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        model.set_params(max_iter=1).fit(sparse.csr_array(X), Y)


@pytest.mark.parametrize("model", [SVM2K(), CoRegularizedClassifier(), CoRegularizedClassifier(loss="hinge")], ids=repr)
def test_on_wide_views_the_defaults_beat_the_labeled_rows_alone(model):
    X, truth, y = word_views(n_labels=20)
    alone = 1 - model.set_params(random_state=0).fit(X[:20], y[:20]).score(X, truth)
    assert 1 - model.fit(X, y).score(X, truth) < alone / 2


@holders
def test_stressed_features_give_the_stated_kernel(holder):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(60, 8)) * 0.7 ** np.arange(8)
    rows -= rows.mean(axis=0)
    left, sizes, _ = np.linalg.svd(rows, full_matrices=False)
    kernel = left * np.where(np.arange(8) < 3, 1, 0.3) * sizes**2 @ left.T
    features, weights = StressedFeatures(holder(rows), 3, 0), rng.normal(size=(11, 2))
    Z = sparse.csr_array(features.transform(holder(rows))).toarray()
    assert_allclose(Z @ Z.T, kernel * 60 / kernel.trace(), atol=1e-9)
    assert_allclose(features.transform(holder(rows), weights), Z @ weights)

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, sparse
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics.pairwise import pairwise_kernels

from hardcase.transfer import CORALClassifier, ImportanceWeightedClassifier, TCAClassifier
from tests.transfer.shifts import gaussians, moved, stacked


def correlated(n_columns=5):
    rng = np.random.default_rng(0)
    Xs, Xt = (rng.normal(size=(n, n_columns)) @ rng.normal(size=(n_columns, n_columns)) + n for n in (60, 45))
    return Xs, np.arange(60) % 2, Xt, np.arange(45) % 2


def test_without_a_ridge_coral_matches_the_covariances():
    Xs, _, Xt, _ = parts = correlated()
    model = CORALClassifier(LogisticRegression(), ridge=0).fit(*stacked(*parts))
    source, target = model.embed_source(Xs), model.embed(Xt)
    assert_allclose(np.cov(source.T, bias=True), np.cov(target.T, bias=True), atol=1e-9)
    assert_allclose(np.cov(target.T, bias=True), np.corrcoef(Xt.T))
    assert_allclose(np.r_[source.mean(axis=0), target.mean(axis=0)], 0, atol=1e-9)


@pytest.mark.parametrize("ridge", [0.01, 1, 100])
def test_coral_trains_on_the_papers_map(ridge):
    Xs, ys, Xt, _ = parts = correlated()
    roots = [linalg.sqrtm(np.corrcoef(X.T) + ridge * np.eye(5)) for X in (Xs, Xt)]
    expected = (Xs - Xs.mean(axis=0)) / Xs.std(axis=0) @ np.linalg.solve(*roots)
    model = CORALClassifier(RidgeClassifier(), ridge=ridge).fit(*stacked(*parts))
    assert_allclose(model.embed_source(Xs), expected, atol=1e-9)
    assert_allclose(model.estimator_.coef_, RidgeClassifier().fit(expected, ys).coef_, atol=1e-9)


def test_coral_undoes_any_units_and_survives_constant_and_repeated_columns():
    Xs, ys, Xt, yt = moved()
    Xs, Xt = (np.c_[X, X[:, 0], np.full(len(X), 0.1)] for X in (Xs, Xt))
    changed = Xt * [1e-6, 5, 1e9, 1, 2, 3] + [0, 1e9, 0, 7, 0, 0]
    one, two = (CORALClassifier(LogisticRegression(), ridge=0).fit(*stacked(Xs, ys, X, yt)) for X in (Xt, changed))
    assert_allclose(two.predict_proba(changed), one.predict_proba(Xt), atol=1e-4)
    assert two.score(changed, yt) > 0.95


@pytest.mark.parametrize("mu", [0.01, 1, 100])
@pytest.mark.parametrize(("kernel", "options"), [("rbf", {"gamma": 0.1}), ("linear", {})])
def test_tca_matches_a_dense_solver(kernel, options, mu):
    X, y, domains = stacked(*moved(n_rows=10))
    model = TCAClassifier(LogisticRegression(), 3, kernel=kernel, mu=mu, **options).fit(X, y, domains)
    K, e = pairwise_kernels(X, metric=kernel, **options), np.where(domains < 0, -1, 1) / 30
    scatter = K @ (np.eye(60) - 1 / 60) @ K
    values, vectors = linalg.eigh(scatter, np.outer(K @ e, K @ e) + mu * np.eye(60))
    values, vectors = values[::-1][:3], vectors[:, ::-1][:, :3]
    W = vectors / np.sqrt(values)
    assert_allclose(W.T @ scatter @ W, np.eye(3), atol=1e-8)
    assert_allclose(model.eigenvalues_, values, rtol=1e-6)

    embedded = model.embed(X)
    embedded /= np.linalg.norm(embedded, axis=0)
    assert_allclose(np.abs(embedded), np.abs(K @ W - (K @ W).mean(axis=0)), atol=1e-6)
    assert np.sum((e @ embedded) ** 2) == pytest.approx(np.sum((W.T @ K @ e) ** 2), rel=1e-4)


def test_tca_is_capped_at_the_rank():
    X, y, domains = stacked(*moved())
    model = TCAClassifier(LogisticRegression(), kernel="linear").fit(np.c_[X, X], y, domains)
    assert model.n_components_ == 4


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_tca_drops_the_direction_in_which_the_domains_differ(kernel):
    (Xs, ys), (Xt, yt) = gaussians([[0, 0], [4, 1]], 300), gaussians([[0, 9], [4, 10]], 300, seed=1)
    model = TCAClassifier(LogisticRegression(), 1, kernel=kernel, mu=0.01).fit(*stacked(Xs, ys, Xt, yt))
    assert model.score(Xt, yt) > 0.93 > 0.88 > LogisticRegression().fit(Xs, ys).score(Xt, yt)


@pytest.mark.parametrize(
    "model",
    [
        CORALClassifier(RidgeClassifier(), n_components=10),
        TCAClassifier(RidgeClassifier(), kernel="linear", max_rank=10),
        TCAClassifier(RidgeClassifier(), max_rank=50),
        ImportanceWeightedClassifier(LogisticRegression(), "kmm", max_rank=50),
    ],
    ids=["coral", "linear tca", "tca", "kmm"],
)
def test_wide_sparse_data_stays_sparse_and_no_pairs_are_stored(model):
    Xs, ys, Xt, yt = moved(n_rows=1500)
    X, y, domains = stacked(Xs, ys, Xt, yt)
    X = sparse.hstack([X, sparse.random_array((9000, 20_000), density=1e-4, rng=0)], "csr")
    tracemalloc.start()
    try:
        model.fit(X, y, domains)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 4 * 4500**2
    assert np.mean(model.transduction_[4500:] == yt) > 0.95


def test_corals_projection_keeps_a_class_signal_of_little_variance():
    (Xs, ys), (Xt, yt) = (gaussians([[0], [4]], 500, seed, 30) for seed in (0, 1))
    Xs[:, 1:4], Xt[:, 1:4] = 4 * Xs[:, 1:4], 4 * Xt[:, 1:4]
    model = CORALClassifier(RidgeClassifier(), n_components=3).fit(*stacked(Xs, ys, Xt, yt))
    assert model.score(Xt, yt) > 0.95


def test_on_wide_data_tca_keeps_a_class_signal_of_little_variance():
    (Xs, ys), (Xt, yt) = (gaussians([[0], [7]], 200, seed, 1100) for seed in (0, 1))
    Xs[:, 1:41], Xt[:, 1:41] = 6 * Xs[:, 1:41], 6 * Xt[:, 1:41]
    rows = stacked(Xs, ys, Xt, yt)
    assert TCAClassifier(RidgeClassifier(), 30, kernel="rbf").fit(*rows).score(Xt, yt) < 0.8
    assert TCAClassifier(RidgeClassifier()).fit(*rows).score(Xt, yt) > 0.95


def test_corals_roots_of_many_columns_are_right_to_four_digits():
    rng = np.random.default_rng(0)
    Xs, Xt = (rng.normal(size=(300, 512)) + 3 * rng.normal(size=(300, 1)) for _ in range(2))
    roots = [linalg.sqrtm(np.corrcoef(X.T) + 0.1 * np.eye(512)) for X in (Xs, Xt)]
    model = CORALClassifier(RidgeClassifier(), ridge=0.1).fit(*stacked(Xs, np.arange(300) % 2, Xt, np.zeros(300)))
    expected = (Xs - Xs.mean(axis=0)) / Xs.std(axis=0) @ np.linalg.solve(*roots)
    assert linalg.norm(model.embed_source(Xs) - expected) < 1e-4 * linalg.norm(expected)

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import LinearConstraint, minimize
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from hardcase.transfer import ImportanceWeightedClassifier, TrAdaBoostClassifier
from hardcase.transfer._mean_matching import match_means
from tests.transfer.shifts import gaussians, moved, stacked


def curved(n_rows=600):
    """One curved boundary, which the domains see different parts of."""
    rng = np.random.default_rng(0)
    Xs, Xt = rng.normal(size=(n_rows, 2)), rng.normal([1, 0], [0.4, 1], (n_rows, 2))
    return Xs, (Xs[:, 1] > Xs[:, 0] ** 2 - 1) * 1, Xt, (Xt[:, 1] > Xt[:, 0] ** 2 - 1) * 1


@pytest.mark.parametrize("ridge", [1, 1e-3, 1e-8])
@pytest.mark.parametrize(("offset", "largest"), [(0, 1000), (1, 1000), (1, 3), (30, 1000)])
def test_mean_matching_solves_the_dense_programme(offset, largest, ridge):
    rng, n = np.random.default_rng(0), 40
    rows = np.r_[rng.normal(size=(n, 2)), rng.normal(offset, 0.7, (25, 2))]
    K = rbf_kernel(rows, gamma=0.5)
    values, vectors = np.linalg.eigh(K)
    Z = vectors * np.sqrt(values.clip(0))
    Q, kappa = K[:n, :n] + ridge * np.eye(n), n * K[:n, n:].mean(axis=1)

    def objective(b):
        return b @ Q @ b / 2 - kappa @ b

    total = LinearConstraint(np.ones(n), n, n)
    options = {"maxiter": 1000, "ftol": 1e-12}
    best = minimize(
        objective,
        np.ones(n),
        jac=lambda b: Q @ b - kappa,
        bounds=[(0, largest)] * n,
        constraints=total,
        options=options,
    )
    weights = match_means(Z[:n], Z[n:].mean(axis=0), ridge, largest)
    assert 0 <= weights.min() <= weights.max() <= largest
    assert weights.mean() == pytest.approx(1)
    assert objective(weights) == pytest.approx(best.fun, rel=1e-5)
    assert objective(weights) <= objective(np.ones(n))


@pytest.mark.parametrize(
    "options", [{}, {"method": "kmm"}, {"domain_classifier": LogisticRegression()}], ids=["kernel", "kmm", "given"]
)
def test_weights_follow_the_true_density_ratio(options):
    rng = np.random.default_rng(0)
    Xs, Xt = rng.normal(size=(1500, 1)), rng.normal(0.5, 1, (1000, 1))
    model = ImportanceWeightedClassifier(LogisticRegression(), **options)
    weights = model.fit(*stacked(Xs, np.arange(1500) % 2, Xt, np.zeros(1000, int))).weights_
    assert np.median(np.abs(weights[:1500] / np.exp(0.5 * Xs[:, 0] - 0.125) - 1)) < 0.1
    assert weights[:1500].mean() == pytest.approx(1)
    assert not weights[1500:].any()
    assert model.effective_sample_size_ == pytest.approx(weights.sum() ** 2 / np.sum(weights**2))
    assert model.effective_sample_size_ == pytest.approx(1500 * np.exp(-0.25), rel=0.1)


@pytest.mark.parametrize("method", ["classifier", "kmm"])
def test_weighting_mends_a_model_that_is_too_simple(method):
    Xs, ys, Xt, yt = parts = curved()
    model = ImportanceWeightedClassifier(LogisticRegression(), method).fit(*stacked(*parts))
    assert model.score(Xt, yt) > LogisticRegression().fit(Xs, ys).score(Xt, yt) + 0.08


@pytest.mark.parametrize("method", ["classifier", "kmm"])
@pytest.mark.parametrize("largest", [1, 1.5, 3, np.inf])
def test_weights_are_capped_with_a_mean_of_one(method, largest):
    model = ImportanceWeightedClassifier(KNeighborsClassifier(), method, max_weight=largest)
    weights = model.fit(*stacked(*curved(200))).weights_[:200]
    assert weights.mean() == pytest.approx(1)
    assert weights.max() <= largest + 1e-9


def test_a_domain_classifier_that_memorises_is_asked_about_rows_it_never_saw():
    Xs, *_ = parts = curved(300)
    forest = RandomForestClassifier(20, random_state=0)
    weights = (
        ImportanceWeightedClassifier(LogisticRegression(), domain_classifier=forest).fit(*stacked(*parts)).weights_
    )
    assert np.average(Xs[:, 0], weights=weights[:300]) == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_source_weights_never_rise_and_target_weights_never_fall(n_classes):
    centers = 2 * np.eye(n_classes)
    X, y, domains = stacked(*gaussians(centers, 40), *gaussians(centers + 1, 20, seed=1), 30)
    rounds = []

    class Recorded(DecisionTreeClassifier):
        def fit(self, X, y, sample_weight):
            rounds.append((sample_weight, super().fit(X, y, sample_weight).predict(X) != y))
            return self

    model = TrAdaBoostClassifier(Recorded(max_depth=2), 9, random_state=0).fit(X, y, domains)
    is_target, weights = domains[y >= 0] < 0, np.ones(np.sum(y >= 0))
    for (given, is_wrong), reported in zip(rounds, model.estimator_errors_, strict=True):
        for side in (is_target, ~is_target):
            assert_allclose(given[side] / given[side].sum(), weights[side] / weights[side].sum())
        source_total = weights[~is_target].sum()
        target_total = min(weights[is_target].sum(), max(source_total, 30))
        assert given[is_target].sum() / given[~is_target].sum() == pytest.approx(target_total / source_total)
        error = np.average(is_wrong[is_target], weights=weights[is_target])
        assert reported == pytest.approx(error)
        rise, fall = (
            (1 - error) / max(error, 1e-10) * (n_classes - 1),
            1 / (1 + np.sqrt(2 * np.log(40 * n_classes) / 9)),
        )
        assert fall < 1 < rise
        weights = weights * np.where(is_target, rise, fall) ** is_wrong
    assert_allclose(np.exp(model.log_weights_[y >= 0]), weights)
    assert len(model.estimators_) == len(model.estimator_weights_) == 5


def test_boosting_fades_the_part_of_the_source_that_contradicts_the_target():
    Xs, ys, Xt, yt = moved(3, 100)
    is_misleading = (np.arange(300) % 5 < 3) & (ys < 2)
    X, y, domains = stacked(Xs, np.where(is_misleading, 1 - ys, ys), Xt, yt, 15)
    model = TrAdaBoostClassifier(LogisticRegression()).fit(X, y, domains)
    assert LogisticRegression().fit(X[y >= 0], y[y >= 0]).score(Xt, yt) < 0.7
    assert model.score(Xt, yt) > 0.85
    assert model.log_weights_[:300][is_misleading].mean() < model.log_weights_[:300][~is_misleading].mean() - 2


def test_boosting_leaves_behind_a_large_source_that_is_wholly_wrong():
    Xs, ys, Xt, yt = moved(2, 300)
    model = TrAdaBoostClassifier(LogisticRegression()).fit(*stacked(Xs, 1 - ys, Xt, yt, 10))
    assert (model.estimator_errors_[0], model.estimator_errors_[-1]) == (pytest.approx(1), 0)
    assert model.score(Xt, yt) > 0.8


def test_many_rounds_stay_finite_and_repeatable():
    X, y, domains = stacked(*moved(), 12)
    one, two = (TrAdaBoostClassifier(DecisionTreeClassifier(max_depth=1), 60, random_state=0) for _ in range(2))
    assert_allclose(one.fit(X, y, domains).predict_proba(X).sum(axis=1), 1)
    assert_array_equal(one.predict_proba(X), two.fit(X, y, domains).predict_proba(X))

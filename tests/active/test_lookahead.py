import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import BernoulliNB, GaussianNB, MultinomialNB

from hardcase.active import ActiveLearner, ExpectedErrorReduction, ExpectedVarianceReduction, _lookahead, _performance
from hardcase.active._lookahead import look_ahead
from hardcase.graph import affinity_graph
from hardcase.naive_bayes import NaiveBayes
from hardcase.neighbors import KNeighborsClassifier
from hardcase.semi_supervised import LabelPropagation, LabelSpreading, PoissonLearning
from tests.active.helpers import blobs, first, pool_of


def refits(estimator, X, y, n_labels, x):
    """The probabilities of all rows after giving row x each label, by plain fits from the start."""
    tables, rows = [], [*range(n_labels), x]
    for label in np.unique(y):
        if hasattr(estimator, "unlabeled"):
            partial = first(y, n_labels)
            partial[x] = label
            tables.append(clone(estimator).fit(X, partial).label_distributions_)
        else:
            tables.append(clone(estimator).fit(X[rows], [*y[:n_labels], label]).predict_proba(X))
    return np.array(tables)


def cases():
    X, y = blobs(45, gap=1.5)
    counts = np.random.default_rng(0).poisson(0.5 + np.eye(3, 12)[y]).astype(float)
    island, gaps = X + 100 * (np.arange(45) >= 38)[:, None], np.where(counts == 3, np.nan, counts)
    for estimator in (MultinomialNB(), MultinomialNB(fit_prior=False), BernoulliNB(), NaiveBayes()):
        yield estimator, sparse.csr_array(counts), y
    yield NaiveBayes("multinomial"), gaps, y
    yield NaiveBayes("multinomial", class_weight="balanced"), counts, y
    for estimator in (GaussianNB(), NaiveBayes(), KNeighborsClassifier(4), PoissonLearning()):
        yield estimator, X, y
    for weight in (np.inf, 0.7):
        for class_mass in (True, False):
            yield LabelPropagation(label_weight=weight, class_mass=class_mass, n_neighbors=5), island, y
    yield LabelPropagation("precomputed", label_weight=2), sparse.triu(affinity_graph(X), format="csr"), y
    yield LabelPropagation("rbf"), X, y % 2
    yield LabelSpreading(n_neighbors=5), island, y


@pytest.mark.filterwarnings("ignore:.*no label reaches")
@pytest.mark.parametrize(
    ("estimator", "X", "y"), list(cases()), ids=lambda each: repr(each) if hasattr(each, "fit") else ""
)
def test_scores_equal_full_refits(estimator, X, y):
    pool, rows = pool_of(estimator, X, y, 14), np.array([15, 22, 31, 40, 44])
    errors, entropies, variances = [], [], []
    for x, p in zip(rows, pool.probabilities(rows), strict=True):
        tables = refits(estimator, X, y, 14, x)[:, pool.candidates[pool.candidates != x]]
        errors.append(-p @ (1 - tables.max(axis=2)).mean(axis=1))
        entropies.append(-p @ stats.entropy(tables, axis=2).mean(axis=1))
        variances.append(p @ np.square(tables - np.tensordot(p, tables, 1)).sum(axis=2).mean(axis=1))
    assert_allclose(ExpectedErrorReduction().scores(pool, rows), errors, atol=1e-6)
    assert_allclose(ExpectedErrorReduction("entropy").scores(pool, rows), entropies, atol=1e-5)
    assert_allclose(ExpectedVarianceReduction().scores(pool, rows), variances, atol=1e-6)


@pytest.mark.parametrize("estimator", [LogisticRegression(), NaiveBayes(), LabelPropagation(), LabelSpreading()])
def test_closed_forms_refit_nothing(estimator, monkeypatch):
    X, y = blobs()
    learner = ActiveLearner(estimator, X, first(y, 12), ExpectedErrorReduction())
    monkeypatch.setattr(learner.estimator_.__class__, "fit", None)
    monkeypatch.setattr(_lookahead, "refitted", None)
    assert len(learner.query(3)) == 3


def test_refits_keep_to_their_budget():
    pool = pool_of(KNeighborsClassifier(20), *blobs(n_classes=4), 20)
    outcomes = list(look_ahead(pool, pool.candidates[:5], pool.candidates, max_refits=15))
    assert [len(each.tables) for each in outcomes] == [3] * 5
    assert_allclose([each.chances.sum() for each in outcomes], 1)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    ("settings", "change", "most_weights"),
    [
        ({}, np.asarray, 1000),
        ({"C": 0.05, "class_weight": {0: 2.0}}, np.asarray, 1000),
        ({"fit_intercept": False}, sparse.csr_array, 1000),
        ({"C": 1e-6}, lambda X: 1000 * X + 1e4, 1000),
        ({}, lambda X: sparse.hstack([X, sparse.random_array((300, 4000), density=0.003, rng=0) / 2], "csr"), 30),
    ],
)
def test_the_logistic_update_is_close_to_a_refit(n_classes, settings, change, most_weights, monkeypatch):
    monkeypatch.setattr(_lookahead, "_MOST_WEIGHTS", most_weights)
    X, y = blobs(300, n_classes, gap=1)
    X = change(X)
    estimator = LogisticRegression(
        solver="newton-cg" if sparse.issparse(X) else "newton-cholesky", tol=1e-6, **settings
    )
    pool, rows = pool_of(estimator, X, y, 150), np.arange(150, 154)
    before = pool.estimator.predict_proba(X[160:])
    found = np.array([each.tables.mT for each in look_ahead(pool, rows, np.arange(160, 300), 0)]) - before
    true = np.array([refits(estimator, X, y, 150, x)[:, 160:] for x in rows]) - before
    assert np.linalg.norm(found - true) < 0.1 * np.linalg.norm(true)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(("n_columns", "most_columns"), [(4, 256), (40, 20)])
def test_variance_reduction_is_the_drop_in_the_trace(n_classes, n_columns, most_columns, monkeypatch):
    monkeypatch.setattr(_performance, "_MOST_COLUMNS", most_columns)
    X, y = blobs(40, n_classes, n_columns)
    pool, points, expected = pool_of(LogisticRegression(), X, y, 15), np.column_stack([X, np.ones(40)]), np.zeros(25)
    for p in pool.estimator.predict_proba(X).T[n_classes == 2 :]:
        s, outer = (p * (1 - p))[:, None, None], points[:, :, None] * points[:, None]
        F, A = 0.3 * np.eye(n_columns + 1) + (s * outer)[:15].sum(axis=0), (s**2 * outer)[15:].mean(axis=0)
        expected += [np.trace(A @ np.linalg.inv(F) - A @ np.linalg.inv(F + each)) for each in (s * outer)[15:]]
    assert_allclose(ExpectedVarianceReduction(0.3).scores(pool, pool.candidates), expected, rtol=1e-7)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("strategy", [ExpectedErrorReduction(), ExpectedVarianceReduction()])
@pytest.mark.parametrize("scale", [0, 1e-9, 1e4, 1e12])
def test_logistic_scores_stay_finite_on_any_scale(strategy, scale):
    X, y = blobs(60, gap=20)
    pool = pool_of(LogisticRegression(C=1e6), np.column_stack([X, X, np.ones(60)]) * scale, y, 6)
    assert np.isfinite(strategy.scores(pool, pool.candidates)).all()


def test_a_sample_of_the_pool_ranks_like_all_of_it():
    pool = pool_of(LogisticRegression(), *blobs(5000), 12)
    sampled, whole = (
        ExpectedErrorReduction(max_reference=size).scores(pool, np.arange(12, 52)) for size in (1000, None)
    )
    assert np.corrcoef(sampled, whole)[0, 1] > 0.95

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.cluster import DBSCAN, KMeans
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import LinearSVC

from hardcase._data import runtime
from hardcase.transfer import LocallyWeightedEnsemble
from hardcase.transfer._clusters import _gaps
from hardcase.transfer._graphs import Neighborhood, cluster_means, is_broad, normalized_cut, random_walk_mean
from hardcase.transfer._precedent import Precedent
from tests.transfer.shifts import gaussians, moved, stacked

MEMBERS = [LogisticRegression(), GaussianNB()]


class Lookup(BaseEstimator):
    """A model whose probabilities are a table, indexed by the first column."""

    def __init__(self, table):
        self.table = table

    def fit(self, X=None, y=None):
        self.classes_ = np.arange(self.table.shape[1])
        return self

    def predict_proba(self, X):
        return self.table[X[:, 0].astype(int)]


class SecondColumn(ClusterMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.labels_ = X[:, 1].astype(int)
        return self


def plain_average(Xs, ys, Xt):
    return np.mean([member.fit(Xs, ys).predict_proba(Xt) for member in MEMBERS], axis=0)


def drifted(counts, seed=0, bias=0.0):
    """The target's classes lie far apart, but mostly along a direction that the source does not know."""
    Xs, ys = gaussians([[-3, 0], [3, 0]], 200, seed, 30)
    return Xs, ys, *gaussians([[bias - 0.8, -5], [bias + 0.8, 5]], counts, seed + 1, 30)


@given(st.integers(0, 2**32), st.integers(2, 30), st.integers(1, 4), st.integers(2, 4), st.sampled_from([0, 0.4, 0.7]))
def test_the_result_is_the_papers_with_explicit_sets(seed, n_rows, n_members, n_classes, threshold):
    rng = np.random.default_rng(seed)
    tables, clusters = rng.dirichlet(np.ones(n_classes), (n_members, n_rows)), rng.integers(3, size=n_rows)
    X = np.c_[np.arange(n_rows), clusters].astype(float)
    members = [FrozenEstimator(Lookup(table).fit()) for table in tables]
    model = LocallyWeightedEnsemble(members, SecondColumn(), threshold=threshold, metric="euclidean").fit(X)

    def like(values, row):
        return set(np.flatnonzero(values == values[row]))

    def similarity(votes, row):
        return 2 * len(like(votes, row) & like(clusters, row)) / (len(like(votes, row)) + len(like(clusters, row)))

    s = np.array([[similarity(votes, row) for votes in tables.argmax(axis=2)] for row in range(n_rows)])
    weighted = np.array([np.average(tables[:, row], axis=0, weights=s[row]) for row in range(n_rows)])
    is_reliable, expected = s.mean(axis=1) >= threshold, weighted.copy()
    for row in np.flatnonzero(~is_reliable):
        if (peers := is_reliable & (clusters == clusters[row])).any():
            expected[row] = weighted[peers].mean(axis=0)
    assert_allclose(model.similarities_, s)
    assert_allclose(model.weights_, s / s.sum(axis=1, keepdims=True))
    assert_allclose(model.predict_proba(X), expected)
    assert_array_equal(model.adjusted_, (expected != weighted).any(axis=1))


@pytest.mark.parametrize("clusterer", ["graph", "spherical", KMeans(2)], ids=str)
def test_a_threshold_of_zero_adjusts_no_row(clusterer):
    rows = stacked(*drifted(300))
    model = LocallyWeightedEnsemble(MEMBERS, clusterer, random_state=0)
    assert model.fit(*rows).adjusted_.any()
    assert not model.set_params(threshold=0).fit(*rows).adjusted_.any()


@pytest.mark.parametrize("clusterer", ["graph", "spherical", KMeans(2)], ids=str)
def test_clusters_mend_scattered_errors_in_fitted_and_in_new_rows(clusterer):
    Xs, ys, Xt, yt = parts = drifted(300)
    model = LocallyWeightedEnsemble(MEMBERS, clusterer, random_state=0).fit(*stacked(*parts))
    assert np.mean(plain_average(Xs, ys, Xt).argmax(axis=1) == yt) < 0.85
    assert model.score(Xt, yt) > 0.97
    assert model.score(*drifted(100, seed=5)[2:]) > 0.97
    verdict = model.explain(Xt)
    for field in ("weights", "similarities", "clusters", "adjusted"):
        assert_array_equal(getattr(verdict, field), getattr(model, f"{field}_"))


@pytest.mark.parametrize("bias", [-0.7, 0, 0.7])
@pytest.mark.parametrize("counts", [(400, 400), (700, 100), (100, 700)], ids=str)
def test_the_gain_needs_neither_even_classes_nor_unbiased_members(counts, bias):
    _, _, Xt, yt = parts = drifted(counts, bias=bias)
    assert LocallyWeightedEnsemble(MEMBERS, random_state=0).fit(*stacked(*parts)).score(Xt, yt) > 0.96


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("counts", [(400, 400), (760, 40), (800, 0)], ids=str)
@pytest.mark.parametrize("n_columns", [2, 30])
@pytest.mark.parametrize("distance", [1, 3])
def test_no_harm_where_clusters_cut_across_classes(distance, n_columns, counts, seed):
    centers = [[-distance, 0], [distance, 0]]
    (Xs, ys), (Xt, yt) = gaussians(centers, 200, seed, n_columns), gaussians(centers, counts, seed + 9, n_columns)
    Xt[:, 1] += np.resize([-4, 4], len(yt))
    model = LocallyWeightedEnsemble(MEMBERS, random_state=0).fit(*stacked(Xs, ys, Xt, yt))
    assert model.score(Xt, yt) >= np.mean(plain_average(Xs, ys, Xt).argmax(axis=1) == yt) - 0.02


def test_without_trusted_clusters_the_answer_is_the_plain_average():
    (Xs, ys), (Xt, yt) = (gaussians([[-1], [1]], 200, seed, 30) for seed in (0, 1))
    model = LocallyWeightedEnsemble(MEMBERS).fit(*stacked(Xs, ys, Xt, yt))
    assert set(model.clusters_) == {-1}
    assert_allclose(model.predict_proba(Xt), plain_average(Xs, ys, Xt))


def test_clusters_are_not_trusted_if_the_sources_classes_are_not_clusters():
    Xs, ys, Xt, yt = drifted(300)
    Xs[:, 2:] *= 10
    frozen = [FrozenEstimator(LogisticRegression().fit(*drifted(300)[:2]))]
    assert LocallyWeightedEnsemble(frozen).fit(Xt).adjusted_.any()
    assert not LocallyWeightedEnsemble(frozen).fit(*stacked(Xs, ys, Xt, yt)).adjusted_.any()


def test_impure_source_clusters_and_noise_give_the_plain_average():
    Xs, ys, Xt, yt = drifted(300)
    Xs[:, 5] += np.resize([-20, 20], len(ys))
    for model in (
        LocallyWeightedEnsemble(MEMBERS, KMeans(2), min_purity=0.7),
        LocallyWeightedEnsemble(MEMBERS, DBSCAN()),
    ):
        assert_allclose(model.fit(*stacked(Xs, ys, Xt, yt)).predict_proba(Xt), plain_average(Xs, ys, Xt))


def test_a_source_that_misleads_gets_little_weight():
    Xs, ys, Xt, yt = moved(2, 100)
    X, y, domains = stacked(np.r_[Xs, Xs], np.r_[ys, Xs[:, 3] > 0], Xt, yt)
    domains[200:400] = 7
    model = LocallyWeightedEnsemble([LogisticRegression()], "spherical").fit(X, y, domains)
    assert (model.weights_[:, 0] > model.weights_[:, 1]).all()
    assert model.score(Xt, yt) > 0.98


@pytest.mark.parametrize("lacking", [[0], [0, 2]])
def test_sources_that_lack_a_class_do_not_outvote_the_one_that_has_it(lacking):
    Xs, ys, Xt, yt = moved()
    kept = ~np.isin(ys, lacking)
    X, y, domains = stacked(np.r_[Xs, Xs[kept], Xs[kept]], np.r_[ys, ys[kept], ys[kept]], Xt, yt)
    domains[: -len(yt)] = np.repeat([0, 1, 2], [len(ys), kept.sum(), kept.sum()])
    assert LocallyWeightedEnsemble([LogisticRegression()]).fit(X, y, domains).score(Xt, yt) > 0.95


def test_frozen_models_need_no_source_and_keep_their_own_labels():
    Xs, ys, Xt, yt = moved()
    names = np.array(["c", "a", "b"])
    old = [LinearSVC().fit(Xs, names[ys]), LogisticRegression().fit(Xs[ys > 0], names[ys[ys > 0]])]
    before = old[0].coef_.copy()
    model = LocallyWeightedEnsemble([FrozenEstimator(each) for each in old]).fit(Xt)
    assert list(model.classes_) == ["a", "b", "c"]
    assert np.mean(model.transduction_ == names[yt]) > 0.95
    assert_array_equal(old[0].coef_, before)
    with pytest.raises(TypeError, match="labels of one type"):
        model.fit(Xt, yt)
    with pytest.raises(ValueError, match="FrozenEstimator"):
        LocallyWeightedEnsemble(old).fit(Xs, names[ys], np.full(len(ys), -1))


def test_empty_texts_are_left_to_the_members():
    Xs, ys, Xt, yt = drifted(300)
    Xt[:5] = 0
    model = LocallyWeightedEnsemble(MEMBERS, metric="cosine").fit(*stacked(Xs, ys, Xt, yt))
    assert_array_equal(model.clusters_[:5], -1)
    assert model.adjusted_.any()
    assert_allclose(model.predict_proba(Xt[:5]), plain_average(Xs, ys, Xt[:5]))


def test_smoothing_and_the_cut_match_their_definitions():
    rng = np.random.default_rng(0)
    W = np.triu(rng.random((12, 12)), 1)
    W, values, parts = W + W.T, rng.random((12, 3)), np.arange(12) < 4
    expected = 0.1 * np.linalg.solve(np.eye(12) - 0.9 * W / W.sum(axis=1)[:, None], values)
    assert_allclose(random_walk_mean(sparse.csr_array(W), values, 0.9, 1), expected, atol=1e-5)
    cut = W[parts][:, ~parts].sum()
    assert normalized_cut(sparse.csr_array(W), parts * 1) == pytest.approx(cut / W[parts].sum() + cut / W[~parts].sum())


@pytest.mark.parametrize(("hump", "explained"), [("standard_normal", 2 / np.pi), ("random", 3 / 4)])
def test_the_gap_of_one_hump_is_at_most_three_quarters(hump, explained):
    points = getattr(np.random.default_rng(0), hump)((50_000, 1))
    clusters = (points[:, 0] > points.mean()) * 1
    assert_allclose(_gaps(points, clusters, cluster_means(points, clusters, 2)), explained, atol=0.005)


def test_one_estimator_in_place_of_a_list_is_named():
    with pytest.raises(TypeError, match="estimators must be a list"):
        LocallyWeightedEnsemble(LogisticRegression()).fit(*stacked(*moved()))


def test_sources_of_one_class_each_are_pooled():
    Xs, ys, Xt, yt = moved()
    X, y, _ = stacked(Xs, ys, Xt, yt)
    assert LocallyWeightedEnsemble([LogisticRegression()]).fit(X, y, y).score(Xt, yt) > 0.95
    with pytest.raises(ValueError, match="share too few classes"):
        LocallyWeightedEnsemble([FrozenEstimator(LogisticRegression().fit(Xs, ys > 0))]).fit(Xt, yt)


def test_a_target_of_few_neighborhoods_gets_the_plain_average():
    assert set(LocallyWeightedEnsemble(MEMBERS).fit(*stacked(*drifted(25))).clusters_) == {-1}


def topics(leanings, seed, n_rows=150):
    """Clusters in 40 columns that touch a little. Each leans to a class along the first column."""
    centers = np.c_[leanings, 3.9 * np.eye(len(leanings), 39, 4 * seed)]
    return gaussians(centers, n_rows, seed)


@pytest.mark.parametrize("seed", range(1, 6))
def test_a_topic_that_the_members_half_mistake_is_not_made_a_class(seed):
    (Xs, topic), (Xt, _) = topics([-2, -2, 2, 2], 0), topics([-2.5, -0.2], seed, 400)
    ys, yt = topic // 2, np.zeros(len(Xt), int)
    model = LocallyWeightedEnsemble(MEMBERS, random_state=0).fit(*stacked(Xs, ys, Xt, yt))
    assert_allclose(model.predict_proba(Xt), plain_average(Xs, ys, Xt))


def test_a_group_is_broad_if_it_holds_regions_that_a_walk_keeps_apart():
    X, topic = gaussians([[0], [7], [14]], 200, n_columns=30)
    graph = Neighborhood(X, 10, "euclidean", 0, runtime(1)).graph(runtime(1))
    assert [is_broad(graph, rows) for rows in (topic == 0, topic < 2, topic != 1, topic < 0)] == [0, 1, 1, 0]


@pytest.mark.parametrize(
    ("line", "is_confirmed"), [([2, 1], True), ([0.2, 2], False), ([4, 4], False), ([-2, 0], False)]
)
def test_the_source_confirms_only_clusters_that_differ_as_its_classes_do(line, is_confirmed):
    precedent = Precedent(*gaussians([[0, 0], [3, 0]], 200), sparse.csr_array((400, 400)))
    assert precedent.confirms(*gaussians([[0, 0], line], 200, 1), np.arange(2)) is is_confirmed


def test_a_large_sparse_target_is_clustered_on_a_sample(monkeypatch):
    monkeypatch.setattr("hardcase.transfer._ensemble._SPARSE_SAMPLE", 400)
    Xs, ys, Xt, yt = drifted(600)
    X, y, domains = stacked(sparse.csr_array(Xs), ys, sparse.csr_array(Xt), yt)
    model = LocallyWeightedEnsemble([LogisticRegression()], random_state=0).fit(X, y, domains)
    assert model._neighborhood.n_rows == 400
    assert np.mean(model.transduction_[400:] == yt) > 0.97 > 0.85 > LogisticRegression().fit(Xs, ys).score(Xt, yt)
    assert_array_equal(model.explain(X[400:]).clusters, model.clusters_)

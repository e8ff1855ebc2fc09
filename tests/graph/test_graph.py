import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, sparse

from hardcase.graph import (
    affinity_graph,
    fiedler_vector,
    laplacian,
    normalized_affinity,
    smooth_scores,
    spectral_bipartition,
)
from tests.reference import graph as reference

seeds = st.integers(0, 10_000)


@given(seeds, st.integers(1, 12), st.sampled_from(["local", "global", 0.7]))
def test_heat_graphs_equal_their_dense_construction(seed, k, bandwidth):
    X = np.random.default_rng(seed).standard_normal((40, 3))
    W = affinity_graph(X, k, bandwidth)
    assert W.has_canonical_format
    assert_allclose(W.toarray(), reference.heat_graph(X, k, bandwidth), atol=1e-14)


@pytest.mark.parametrize("bandwidth", ["local", "global"])
@pytest.mark.parametrize("n_others", [0, 20])
def test_copies_give_no_nan_and_no_loop(bandwidth, n_others):
    X = np.vstack([np.ones((30, 2)), np.random.default_rng(0).standard_normal((n_others, 2))])
    W = affinity_graph(X, 10, bandwidth)
    assert np.all((W.data > 0) & (W.data <= 1))
    assert not W.diagonal().any()
    assert np.diff(W.indptr).min() >= 10


def test_an_outlier_keeps_its_edges():
    assert affinity_graph([[0], [1], [2], [1e9]], 2, bandwidth=1.0)[[3]].sum() > 0


def test_few_rows_are_all_joined():
    assert affinity_graph([[0], [1], [3]], n_neighbors=10).nnz == 6
    assert affinity_graph([[0]]).nnz == 0


def test_the_worked_example():
    W = reference.worked_example()
    assert_allclose(laplacian(W).diagonal(), [1.5, 1.6, 1.6, 1.7, 1.7, 1.5])
    assert_allclose(
        linalg.eigvalsh(laplacian(W).toarray()), [0, 0.188184, 2.084006, 2.285298, 2.469025, 2.573487], atol=1e-6
    )
    S = [0.516398, 0.387298, 0.062622, 0.5, 0.121268, 0.470588, 0.438357, 0.500979]
    assert_allclose(sparse.triu(normalized_affinity(W)).data, S, atol=1e-6)
    assert_allclose(fiedler_vector(W), [0.408401, 0.441825, 0.371319, -0.371334, -0.405048, -0.445163], atol=1e-6)
    assert_array_equal(spectral_bipartition(W), [0, 0, 0, 1, 1, 1])


@given(seeds, st.integers(2, 60))
def test_the_fiedler_value_matches_a_dense_solver(seed, n_nodes):
    W = reference.random_graph(np.random.default_rng(seed), n_nodes)
    vector, L = fiedler_vector(W), reference.laplacian(W)
    assert vector @ L @ vector == pytest.approx(linalg.eigvalsh(L)[1], rel=1e-7)
    assert abs(2 * spectral_bipartition(W, split="median").sum() - n_nodes) <= 1


def test_a_disconnected_graph_is_split_between_its_components():
    W = sparse.block_diag([np.ones((size, size)) for size in (2, 5, 1, 2)])
    assert_array_equal(spectral_bipartition(W), [0] * 2 + [1] * 5 + [0] * 3)


@given(seeds, st.floats(0.01, 0.999), st.integers(1, 15))
def test_smoothing_matches_a_dense_solve(seed, alpha, n_columns):
    rng = np.random.default_rng(seed)
    W, scores = reference.random_graph(rng, 50), rng.standard_normal((50, n_columns))
    assert_allclose(smooth_scores(W, scores, alpha), reference.smooth(W, scores, alpha), atol=1e-6)


def test_a_node_without_edges_has_an_empty_row():
    assert_allclose(normalized_affinity([[0, 2, 0], [2, 0, 0], [0, 0, 7]]).toarray(), [[0, 1, 0], [1, 0, 0], [0, 0, 0]])


@pytest.mark.parametrize("function", [laplacian, normalized_affinity, spectral_bipartition])
@pytest.mark.parametrize(
    ("W", "message"),
    [
        ([[0, -1], [-1, 0]], "negative weight, -1.0 at row 0, column 1"),
        ([[0, 1]], "square"),
        ([[0, np.nan], [1, 0]], "NaN"),
    ],
)
def test_bad_graphs_are_refused(function, W, message):
    with pytest.raises(ValueError, match=message):
        function(W)

"""Every engine against brute force in float64."""

import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from hardcase.neighbors import NearestNeighbors
from tests.reference.neighbors import all_distances, neighbors

METRICS = ["euclidean", "manhattan", "cosine"]
KINDS = {
    "normal": lambda rng, shape: rng.standard_normal(shape),
    "float32": lambda rng, shape: rng.standard_normal(shape, "f4"),
    "ties": lambda rng, shape: rng.integers(0, 3, shape),
    "copies": lambda rng, shape: rng.integers(0, 9, (4, shape[1]))[rng.integers(0, 4, shape[0])],
    "constant": lambda rng, shape: np.ones(shape),
    "far away": lambda rng, shape: 1.7e9 + rng.integers(0, 50, shape),
    "far apart": lambda rng, shape: rng.standard_normal(shape) + 1e7 * rng.integers(0, 3, (shape[0], 1)),
    "mixed scales": lambda rng, shape: rng.standard_normal(shape) * np.logspace(-6, 6, shape[1]),
    "outliers": lambda rng, shape: rng.standard_normal(shape) * np.where(rng.random((shape[0], 1)) < 0.05, 1e30, 1),
    "mostly zero": lambda rng, shape: rng.integers(-3, 4, shape) * (rng.random(shape) < 0.1),
}


def assert_exact(X, queries, k, metric, **params):
    distances, indices = NearestNeighbors(k, metric=metric, **params).fit(X).kneighbors(queries)
    table = all_distances(X, queries, metric)
    expected = np.argsort(table, axis=1, kind="stable")[:, :k]
    close = {"rtol": 1e-13, "atol": 1e-14 * (metric == "cosine")}
    assert_allclose(distances, np.take_along_axis(table, expected, axis=1), **close)
    assert_allclose(distances, np.take_along_axis(table, indices, axis=1), **close)
    assert np.all((np.diff(distances) > 0) | (np.diff(indices) > 0))
    # Sums of small whole numbers are exact in any order, so there the ties must fall alike too.
    if X.dtype.kind == "i":
        assert_array_equal(indices, expected)


@given(st.data())
def test_any_small_problem(data):
    rng = np.random.default_rng(data.draw(st.integers(0, 1000)))
    n_rows, n_columns = data.draw(st.integers(2, 300)), data.draw(st.integers(1, 70))
    rows = KINDS[data.draw(st.sampled_from(list(KINDS)))](rng, (n_rows + 20, n_columns))
    k, X, queries = data.draw(st.integers(1, n_rows - 1)), rows[20:], rows[:20]
    for metric in METRICS:
        for algorithm in ["brute"] if metric == "cosine" else ["brute", "kd_tree"]:
            assert_exact(X, None, k, metric, algorithm=algorithm)
            assert_exact(X, sparse.csr_array(queries), k, metric, algorithm=algorithm)
        assert_exact(sparse.csr_array(X), None, k, metric)
        assert_exact(sparse.csr_array(X), queries, k, metric)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("metric", METRICS)
def test_several_blocks(kind, metric):
    X = KINDS[kind](np.random.default_rng(0), (700, 5))
    assert_exact(X, None, 7, metric, algorithm="brute", n_jobs=3)
    assert_exact(X, None, 7, metric, n_jobs=3)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_enough_rows_and_columns_for_byte_codes(kind, metric):
    rows = KINDS[kind](np.random.default_rng(0), (8060, 61))
    assert_exact(rows[60:], rows[:120], 10, metric)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("metric", METRICS)
def test_a_few_queries_share_the_rows_among_threads(kind, metric):
    rows = KINDS[kind](np.random.default_rng(0), (12_010, 40))
    assert_exact(rows[10:], rows[:20], 10, metric, n_jobs=3)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("has_dense_column", [False, True])
def test_text_like_rows(metric, has_dense_column):
    """Common and rare words, empty rows, and rows that share a word with fewer than k others."""
    rng = np.random.default_rng(0)
    X = rng.integers(1, 4, (900, 600)) * (rng.random((900, 600)) < 0.3 / np.arange(1, 601))
    X[:, -1] = has_dense_column * rng.integers(2000, 2005, 900)
    assert_exact(sparse.csr_matrix(X), None, 6, metric)


@pytest.mark.parametrize("metric", METRICS)
def test_a_sparse_graph_of_several_blocks(metric):
    """Each pair of blocks meets once. A few rows are empty, and many are copies."""
    rng = np.random.default_rng(0)
    X = rng.integers(1, 4, (1900, 60)) * (rng.random((1900, 60)) < 2 / np.arange(3, 63))
    X[::100], X[1::40] = 0, X[1]
    assert_exact(sparse.csr_matrix(X), None, 6, metric, n_jobs=3)


@pytest.mark.parametrize("holder", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("power", [-1000, -400, 400, 1000])
def test_magnitudes_whose_squares_leave_float64(holder, metric, power):
    X = np.random.default_rng(0).standard_normal((100, 3))
    distances, indices = NearestNeighbors(3, metric=metric).fit(holder(X * 2.0**power)).kneighbors()
    expected = neighbors(X, None, 3, metric)
    assert_array_equal(indices, expected[1])
    assert_allclose(distances / (1 if metric == "cosine" else 2.0**power), expected[0], atol=1e-14)


@pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
def test_a_query_too_far_out_to_square(algorithm):
    distances, indices = NearestNeighbors(2, algorithm=algorithm).fit(np.eye(200, 2)).kneighbors([[3e300, 4e300]])
    assert_allclose(distances, [[5e300, 5e300]])
    assert_array_equal(indices, [[0, 1]])


@pytest.mark.parametrize("level", ["avxvnni", "avx2", "sse2"])
def test_lesser_instruction_sets_give_the_same_bits(level, tmp_path):
    script = """if True:
        import sys, numpy as np
        from hardcase.neighbors import NearestNeighbors
        X = np.random.default_rng(0).standard_normal((6000, 70))
        jobs = [(X, "euclidean"), (X[:900], "manhattan"), (X[:900], "cosine"), (X[:, :3], "euclidean")]
        np.save(sys.argv[1], np.vstack([np.hstack(NearestNeighbors(metric=m).fit(X).kneighbors()) for X, m in jobs]))
    """
    for name in ("best", level):
        subprocess.run(
            [sys.executable, "-c", script, tmp_path / name], env=os.environ | {"HARDCASE_SIMD": name}, check=True
        )
    assert_array_equal(np.load(tmp_path / "best.npy"), np.load(tmp_path / f"{level}.npy"))

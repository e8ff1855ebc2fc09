import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hardcase.neighbors import NearestNeighbors


@pytest.fixture(scope="module")
def rows():
    """Six dimensions, bent into forty columns."""
    rng = np.random.default_rng(0)
    return np.tanh(rng.standard_normal((12_000, 6)) @ rng.standard_normal((6, 40)) / 2) + rng.normal(
        0, 0.1, (12_000, 40)
    )


def share_found(indices, truth):
    return (indices[:, :, None] == truth[:, None, :]).any(axis=1).mean()


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("target", [0.8, 0.99])
@pytest.mark.parametrize("is_graph", [True, False])
def test_recall_meets_its_target_and_its_estimate(rows, metric, target, is_graph):
    X, queries = rows[2000:], None if is_graph else rows[:2000]
    search = NearestNeighbors(10, metric=metric, algorithm="approximate", target_recall=target).fit(X)
    indices, estimate = search.kneighbors(queries, return_distance=False, return_recall=True)
    recall = share_found(indices, NearestNeighbors(10, metric=metric).fit(X).kneighbors(queries)[1])
    assert target <= recall < 1
    assert estimate == pytest.approx(recall, abs=(1 - target) / 4 + 0.003)


def test_distances_are_exact_and_threads_change_nothing(rows):
    one, three = (NearestNeighbors(algorithm="approximate", n_jobs=n).fit(rows).kneighbors() for n in (1, 3))
    assert_array_equal(one, three)
    assert_allclose(one[0], np.linalg.norm(rows[:, None] - rows[one[1]], axis=2))
    assert not np.any(one[1] == np.arange(len(rows))[:, None])


def test_rows_without_structure_are_searched_exactly():
    X = np.random.default_rng(0).standard_normal((3000, 60))
    indices, recall = NearestNeighbors(algorithm="approximate").fit(X).kneighbors(None, None, False, return_recall=True)
    assert recall == 1
    assert_array_equal(indices, NearestNeighbors().fit(X).kneighbors()[1])


def test_a_query_whose_cells_hold_too_few_rows_still_gets_all_its_neighbours(rows):
    indices = NearestNeighbors(150, algorithm="approximate", target_recall=0.05).fit(rows).kneighbors()[1]
    assert np.all(np.diff(np.sort(indices)) > 0)


def test_copies_of_a_few_rows(rows):
    distances = NearestNeighbors(algorithm="approximate").fit(np.tile(rows[:20], (100, 1))).kneighbors()[0]
    assert not distances.any()

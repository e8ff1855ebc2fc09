"""Ten nearest neighbours, exact and approximate."""

from functools import partial

import numpy as np
import pytest
from sklearn.metrics import pairwise_distances

from benches import data
from benches.harness import THREADS, libraries, load, seconds_to_stop

K = 10
ROWS = {
    "fashion-30000x784": partial(data.fashion, 30_000),
    "fashion-70000x784": data.fashion,
    "full-rank-40000x64": partial(data.clusters, 40_000, 64, latent=64),
    "clusters-200000x50": partial(data.clusters, 200_000, 50),
    "clusters-20000x16": partial(data.clusters, 20_000, 16),
    "clusters-200000x4": partial(data.clusters, 200_000, 4),
    "clusters-200x20": partial(data.clusters, 200, 20),
}
DESCENTS = {"pynndescent": ("pynndescent.NNDescent", {}), "rinnd": ("rinnd.RINND", {"graph_only": True})}


def recall(found, X, queries=None):
    """The share of neighbours that are no further than the true tenth, in float64, on a sample of 200 rows.

    Without `queries`, `found` lists the neighbours of each row of `X`, and may list the row itself as well.
    """
    rows = np.random.default_rng(0).permutation(len(found))[:200]
    distances = pairwise_distances((X if queries is None else queries)[rows].astype(float), X.astype(float))
    if queries is None:
        distances[np.arange(len(rows)), rows] = np.inf
    is_near = distances <= np.partition(distances, K - 1)[:, [K - 1]] * (1 + 1e-9)
    return np.mean([min(K, near[np.unique(found[row])].sum()) for near, row in zip(is_near, rows, strict=True)]) / K


def searcher(library, **params):
    """A function that indexes rows, and returns a function from queries and a count to neighbours."""
    if library == "scipy":
        tree = load("scipy.spatial.KDTree")
        return lambda X: partial(tree(X).query, workers=THREADS)
    model = load(f"{library}.neighbors.NearestNeighbors")(n_neighbors=K, n_jobs=THREADS, **params)
    return lambda X: model.fit(X).kneighbors


def race_graph(race, library, X, **params):
    index = searcher(library, **params)
    # Asked about no rows, hardcase leaves each row out of its own list. The others need one more neighbour for that.
    arguments = () if library == "hardcase" else (X, K + 1)
    race(lambda: index(X)(*arguments)[1], recall=partial(recall, X=X))


@libraries("sklearn", "sklearnex")
@pytest.mark.parametrize("rows", ["fashion-30000x784", "full-rank-40000x64"])
def test_exact_graph(race, rows, library):
    race_graph(race, library, ROWS[rows]()[0])


@libraries("sklearn", "sklearnex", "scipy")
@pytest.mark.parametrize("rows", ["clusters-20000x16", "clusters-200000x4", "clusters-200x20"])
def test_exact_graph_of_few_columns(race, rows, library):
    race_graph(race, library, ROWS[rows]()[0])


@libraries("sklearn", "sklearnex")
def test_exact_queries(race, library):
    X, _, queries, _ = data.split(data.fashion(), 5_000)
    index = searcher(library)
    race(lambda: index(X)(queries, K)[1], recall=partial(recall, X=X, queries=queries))


@libraries("sklearn", "sklearnex", "scipy")
@pytest.mark.parametrize("n_columns", [4, 64])
def test_200_queries_one_at_a_time(race, n_columns, library):
    X, _, queries, _ = data.split(data.clusters(20_200, n_columns), 200)
    search = searcher(library)(X)
    race(lambda: [search(row[None], K)[1][0] for row in queries], recall=partial(recall, X=X, queries=queries))


@libraries("sklearn", "sparse_dot_topn")
def test_exact_graph_of_text(race, library):
    # Rows have unit length, so cosine, Euclidean distance and the dot product all rank them alike.
    X = data.text(20_000)[0]
    if library != "sparse_dot_topn":
        race_graph(race, library, X, metric="cosine")
        return
    multiply = load("sparse_dot_topn.sp_matmul_topn")
    race(lambda: multiply(X, X.T, K + 1, n_threads=THREADS), recall=lambda top: recall(top.tolil().rows, X))


@libraries(*DESCENTS)
@pytest.mark.parametrize("rows", ["fashion-70000x784", "clusters-200000x50"])
def test_approximate_graph(race, rows, library):
    X = ROWS[rows]()[0]
    if library == "hardcase":
        race_graph(race, library, X, algorithm="approximate")
        return
    path, params = DESCENTS[library]
    # Neighbour descent needs longer lists than it is asked for to come near a recall of 0.99.
    descend = partial(load(path), n_neighbors=16, n_jobs=THREADS, random_state=0, **params)
    descend(X[:5_000])  # pynndescent compiles itself on first use.
    race(lambda: descend(X).neighbor_graph[0][:, : K + 1], recall=partial(recall, X=X))


@pytest.mark.parametrize("algorithm", ["brute", "kd_tree", "approximate"])
def test_ctrl_c(race, algorithm):
    X, index = data.clusters(1_000_000, 50, latent=50)[0], searcher("hardcase", algorithm=algorithm)
    race(lambda: seconds_to_stop(lambda: index(X)()), seconds_to_stop=float)

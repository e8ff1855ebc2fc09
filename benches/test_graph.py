"""Labelling every row from ten labels a class, over a graph of ten neighbours."""

from functools import lru_cache

import numpy as np
import pytest

from benches import data
from benches.harness import THREADS, libraries, load, seconds_to_stop

#: Our class and its parameters, then graphlearning's.
METHODS = {
    "spreading": (("LabelSpreading", {"alpha": 0.99}), ("randomwalk", {"alpha": 0.99})),
    "harmonic": (("LabelPropagation", {"class_mass": False}), ("laplace", {})),
    "poisson": (("PoissonLearning", {}), ("poisson", {})),
}


def few_labels(y, per_class=10):
    partial = np.full(len(y), -1)
    for label in np.unique(y):
        partial[np.flatnonzero(y == label)[:per_class]] = label
    return partial


@lru_cache(1)
def fashion_graph():
    return load("hardcase.graph.affinity_graph")(data.fashion()[0]).astype(float)


def ours(method, **params):
    name, settings = METHODS[method][0]
    return load(f"hardcase.semi_supervised.{name}")(n_jobs=THREADS, **settings, **params)


def graphlearning(method):
    """A function from a graph and partial labels to all labels."""
    name, settings = METHODS[method][1]
    learner, matrix = load(f"graphlearning.ssl.{name}"), load("scipy.sparse.csr_matrix")
    return lambda W, y: learner(matrix(W), **settings).fit_predict(np.flatnonzero(y >= 0), y[y >= 0])


def race_labels(race, label, rows, y):
    partial = few_labels(y)
    race(lambda: label(rows, partial), accuracy=lambda found: np.mean((found == y)[partial < 0]))


def transduce(model):
    return lambda rows, y: model.fit(rows, y).transduction_


@libraries("graphlearning")
@pytest.mark.parametrize("method", METHODS)
def test_precomputed_fashion(race, method, library):
    label = transduce(ours(method, kernel="precomputed")) if library == "hardcase" else graphlearning(method)
    race_labels(race, label, fashion_graph(), data.fashion()[1])


def test_precomputed_fashion_min_cut(race):
    model = load("hardcase.semi_supervised.MinCutClassifier")(kernel="precomputed", n_jobs=THREADS)
    race_labels(race, transduce(model), fashion_graph(), data.fashion()[1])


@libraries("graphlearning")
@pytest.mark.parametrize("method", METHODS)
def test_end_to_end_fashion(race, method, library):
    if library == "hardcase":
        race_labels(race, transduce(ours(method)), *data.fashion())
        return
    # rinnd finds the neighbours, since it is faster than any search that graphlearning has.
    descend, weigh, solve = load("rinnd.RINND"), load("graphlearning.weightmatrix.knn"), graphlearning(method)

    def label(X, y):
        found = descend(X, n_neighbors=16, graph_only=True, n_jobs=THREADS, random_state=0).neighbor_graph
        return solve(weigh(None, 10, knn_data=[found[0], found[1].astype(float)]), y)

    race_labels(race, label, *data.fashion())


@libraries("sklearn")
@pytest.mark.parametrize("name", ["LabelSpreading", "LabelPropagation"])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_200_rows(race, name, library):
    model = load(f"{library}.semi_supervised.{name}")(kernel="knn", n_neighbors=10)
    race_labels(race, transduce(model), *data.clusters(200, 20, n_classes=3))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("n_rows", [100_000, 1_000_000])
def test_50_columns_to_labels(race, n_rows, method):
    race_labels(race, transduce(ours(method)), *data.clusters(n_rows, 50))


def test_ctrl_c(race):
    X, y = data.clusters(1_000_000, 50)
    model, partial = ours("harmonic"), few_labels(y)
    race(lambda: seconds_to_stop(lambda: model.fit(X, partial)), seconds_to_stop=float)

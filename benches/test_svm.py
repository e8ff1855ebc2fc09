"""Kernel, linear and transductive SVMs."""

import warnings
from functools import partial

import numpy as np
import pytest
from scipy import sparse

from benches import data
from benches.harness import libraries, load, seconds_to_stop


def indicators(n_rows):
    """A table of 20 categorical columns, one-hot encoded."""
    X, y = data.clusters(n_rows, 20, 2)
    columns = np.clip((X + 1) * 4, 0, 7).astype(np.int32) + 8 * np.arange(20, dtype=np.int32)
    offsets = np.arange(0, columns.size + 1, 20, dtype=np.int32)
    return sparse.csr_matrix((np.ones(columns.size), columns.ravel(), offsets), (n_rows, 160)), y


# Each has 2,000 more rows than its name says, to test on.
ROWS = {
    "clusters-100x10": partial(data.clusters, 2_100, 10, 3),
    "clusters-500x50": partial(data.clusters, 2_500, 50, 2),
    "clusters-5000x20": partial(data.clusters, 7_000, 20, 2),
    "clusters-80000x20": partial(data.clusters, 82_000, 20, 2),
    "clusters-500000x50": partial(data.clusters, 502_000, 50, 2),
    "30-classes-15000x16": partial(data.clusters, 17_000, 16, 30),
    "one-hot-20000x160": partial(indicators, 22_000),
    "text-5000x50000": partial(data.text, 7_000, n_classes=4),
    "text-20000x50000": partial(data.text, 22_000),
    "fashion-10000x784": partial(data.fashion, 12_000),
    "fashion-60000x784": partial(data.fashion, 62_000),
}


def race_fit(race, model, rows):
    X, y, X_test, y_test = data.split(ROWS[rows](), 2_000)
    with warnings.catch_warnings(action="ignore"):
        race(lambda: model.fit(X, y), accuracy=lambda fitted: fitted.score(X_test, y_test))


@libraries("sklearn", "sklearnex")
@pytest.mark.parametrize("rows", ["clusters-100x10", "clusters-500x50", "clusters-5000x20", "30-classes-15000x16"])
def test_fit(race, rows, library):
    race_fit(race, load(f"{library}.svm.SVC")(C=10), rows)


@libraries("sklearnex")
@pytest.mark.parametrize(
    "rows", ["clusters-80000x20", "one-hot-20000x160", "text-5000x50000", "fashion-10000x784", "fashion-60000x784"]
)
def test_fit_large(race, rows, library):
    race_fit(race, load(f"{library}.svm.SVC")(C=10, cache_size=1000), rows)


@libraries("sklearn", "sklearnex")
@pytest.mark.parametrize("kernel", ["linear", "poly"])
def test_fit_other_kernels(race, kernel, library):
    race_fit(race, load(f"{library}.svm.SVC")(kernel=kernel), "clusters-5000x20")


@libraries("sklearnex")
@pytest.mark.parametrize("rows", ["fashion-10000x784", "30-classes-15000x16", "text-5000x50000"])
def test_predict(race, rows, library):
    X, y, X_test, y_test = data.split(ROWS[rows](), 2_000)
    model = load(f"{library}.svm.SVC")(C=10).fit(X, y)
    race(lambda: model.predict(X_test), accuracy=lambda predicted: np.mean(predicted == y_test))


@libraries("sklearn", "sklearnex")
def test_200_predictions_one_at_a_time(race, library):
    X, y, X_test, y_test = data.split(ROWS["clusters-5000x20"](), 200)
    model = load(f"{library}.svm.SVC")(C=10).fit(X, y)
    race(lambda: [model.predict(row[None])[0] for row in X_test], accuracy=lambda found: np.mean(found == y_test))


@libraries("sklearn")
@pytest.mark.parametrize(
    ("rows", "solver"),
    [
        ("text-20000x50000", "default"),
        ("text-20000x50000", "hinge"),
        ("text-20000x50000", "l1"),
        ("clusters-500000x50", "default"),
        ("clusters-500x50", "default"),
    ],
)
def test_linear(race, rows, solver, library):
    params = {"default": {}, "hinge": {"loss": "hinge"}, "l1": {"penalty": "l1"}}[solver]
    race_fit(race, load(f"{library}.svm.LinearSVC")(**params, random_state=0), rows)


@pytest.mark.parametrize(
    ("rows", "kernel", "n_classes"),
    [("text-18100", "linear", 2), ("text-18100", "linear", 10), ("clusters-10000", "rbf", 2)],
)
def test_transductive(race, rows, kernel, n_classes):
    X, y = (
        data.text(18_100, n_classes=n_classes, length=200)
        if rows == "text-18100"
        else data.clusters(10_000, 50, n_classes)
    )
    labels = np.where(np.arange(len(y)) < 100, y, -1)
    supervised = load("hardcase.svm.SVC")(kernel=kernel).fit(X[:100], y[:100]).score(X[100:], y[100:])
    model = load("hardcase.semi_supervised.TransductiveSVC")(kernel)
    race(
        lambda: model.fit(X, labels).transduction_,
        accuracy=lambda found: np.mean(found[100:] == y[100:]),
        supervised=lambda _: supervised,
    )


def test_ctrl_c(race):
    X, y = ROWS["clusters-500000x50"]()
    race(lambda: seconds_to_stop(lambda: load("hardcase.svm.SVC")(C=1000).fit(X, y)), seconds_to_stop=float)

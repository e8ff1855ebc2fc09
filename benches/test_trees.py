"""Trees, forests and AdaBoost."""

import pickle
from functools import partial

import numpy as np
import pytest

from benches import data
from benches.harness import THREADS, libraries, load, seconds_to_stop


def coarse(n_rows):
    """Sixteen values in each of 16 columns, and 26 classes."""
    X, y = data.clusters(n_rows, 16, n_classes=26)
    return np.clip(np.round(8 + 2.5 * (X - X.mean(axis=0)) / X.std(axis=0)), 0, 15), y


ROWS = {
    "fashion-60000x784": lambda: data.split(data.fashion(), 10_000),
    "continuous-100000x30": lambda: data.split(data.clusters(125_000, 30, n_classes=2), 25_000),
    "coarse-20000x16": lambda: data.split(coarse(45_000), 25_000),
    "text-10000x50000": lambda: data.split(data.text(12_000), 2_000),
    "small-200x20": lambda: data.split(data.clusters(1_200, 20, n_classes=3), 1_000),
}


def make(library, name, **params):
    model = load(f"{library}.{name}")(random_state=0, **params)
    return model.set_params(n_jobs=THREADS) if "n_jobs" in model.get_params() else model


def race_fit(race, model, X, y, X_test, y_test):
    race(
        lambda: model.fit(X, y),
        score=lambda fitted: fitted.score(X_test, y_test),
        file_mb=lambda fitted: len(pickle.dumps(fitted)) / 1e6,
    )


@libraries("sklearn")
@pytest.mark.parametrize("rows", ["continuous-100000x30", "text-10000x50000", "small-200x20"])
def test_tree(race, rows, library):
    race_fit(race, make(library, "tree.DecisionTreeClassifier"), *ROWS[rows]())


@libraries("sklearn")
def test_100_boosted_stumps(race, library):
    race_fit(race, make(library, "ensemble.AdaBoostClassifier", n_estimators=100), *ROWS["continuous-100000x30"]())


@libraries("sklearn", "sklearnex")
@pytest.mark.parametrize("rows", ROWS)
def test_forest_of_20(race, rows, library):
    race_fit(race, make(library, "ensemble.RandomForestClassifier", n_estimators=20), *ROWS[rows]())


@libraries("sklearn", "sklearnex")
def test_regression_forest_of_20(race, library):
    X = data.clusters(40_000, 21)[0]
    rows = data.split((np.ascontiguousarray(X[:, 1:]), X[:, 0]), 20_000)
    race_fit(race, make(library, "ensemble.RandomForestRegressor", n_estimators=20), *rows)


@libraries("sklearn", "sklearnex")
@pytest.mark.parametrize(("n_rows", "batch"), [(25_000, 25_000), (100, 1)])
def test_prediction_by_100_trees(race, n_rows, batch, library):
    X, y, X_test, y_test = ROWS["coarse-20000x16"]()
    model = make(library, "ensemble.RandomForestClassifier").fit(X, y)
    race(
        lambda: np.concatenate([model.predict(X_test[start : start + batch]) for start in range(0, n_rows, batch)]),
        score=lambda predicted: np.mean(predicted == y_test[:n_rows]),
    )


@pytest.mark.parametrize("name", ["tree.DecisionTreeClassifier", "ensemble.RandomForestClassifier"])
def test_ctrl_c(race, name):
    fit = partial(make("hardcase", name).fit, *data.clusters(2_000_000, 30))
    race(lambda: seconds_to_stop(fit), seconds_to_stop=float)

"""AutoClassifier's time, accuracy and honesty, beside a forest on the labelled rows."""

import numpy as np
import pytest
from sklearn import datasets
from sklearn.ensemble import RandomForestClassifier

from benches import data
from benches.harness import THREADS, libraries
from hardcase import AutoClassifier
from hardcase.model_selection import hide_labels

SIZES = {
    "small": lambda: data.clusters(2000, 50),
    "texts": lambda: data.text(2000),
    "fashion": data.fashion,
    "million": lambda: data.clusters(1_000_000, 20),
}
SMALL_SETS = [
    lambda: datasets.load_digits(return_X_y=True),
    lambda: datasets.load_breast_cancer(return_X_y=True),
    lambda: datasets.load_wine(return_X_y=True),
    lambda: datasets.make_classification(1500, n_informative=5, weights=[0.85], random_state=0),
    lambda: data.clusters(1500, 30, n_classes=4),
]


def fit(X, y):
    return AutoClassifier(unlabeled=-1, random_state=0, n_jobs=THREADS).fit(X, y)


@libraries("sklearn")
@pytest.mark.parametrize("per_class", [10, 100])
@pytest.mark.parametrize("size", SIZES)
def test_label_every_row(race, size, per_class, library):
    """The forest does far less, and is here for its accuracy."""
    X, truth = SIZES[size]()
    y = hide_labels(truth, per_class, random_state=0)

    def label():
        if library == "hardcase":
            return fit(X, y).transduction_
        return RandomForestClassifier(random_state=0, n_jobs=THREADS).fit(X[y >= 0], y[y >= 0]).predict(X)

    race(label, accuracy=lambda found: np.mean((found == truth)[y < 0]))


@pytest.mark.parametrize("size", SIZES)
def test_every_row_labelled(race, size):
    X, y, X_test, y_test = data.split(SIZES[size](), 500)
    race(lambda: fit(X, y), accuracy=lambda model: model.score(X_test, y_test))


@pytest.mark.parametrize("per_class", [3, 20])
def test_coverage_of_the_interval(race, per_class):
    def trial(X, truth, seed):
        y = hide_labels(truth, per_class, random_state=seed)
        model = fit(X, y)
        return *model.report_.interval, np.mean((model.transduction_ == truth)[y < 0])

    race(
        lambda: np.transpose([trial(*load(), seed) for load in SMALL_SETS for seed in range(20)]),
        coverage=lambda found: np.mean((found[0] <= found[2]) & (found[2] <= found[1])),
        width=lambda found: np.mean(found[1] - found[0]),
    )

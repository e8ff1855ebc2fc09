"""How often the interval of `compare_with_supervised` holds the true gain, on data where that can be measured."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin

from hardcase.model_selection import LabeledKFold, compare_with_supervised, hide_labels

N_DRAWS = 100


class TwoMeans(ClassifierMixin, BaseEstimator):
    """The nearer class mean, after some rounds of k-means on the unlabelled rows. It is quick enough to simulate."""

    def fit(self, X, y):
        self.classes_, guess = np.arange(2), y
        for _ in range(5):
            self.means_ = np.array([X[guess == label].mean(axis=0) for label in self.classes_])
            guess = np.where(y < 0, self.predict(X), y)
        return self

    def predict(self, X):
        return ((X - self.means_.mean(axis=0)) @ (self.means_[1] - self.means_[0]) > 0).astype(int)


def draw(n_rows, shape, rng):
    """Two Gaussian classes. Stretching them sideways makes k-means cut across both, so unlabelled rows mislead."""
    y, X = np.arange(n_rows) % 2, rng.standard_normal((n_rows, 50))
    X[:, 0] += 2.5 * y
    X[:, 1] *= {"round": 1, "stretched": 3}[shape]
    return X, y


def covers_and_verdict(shape, per_class, seed):
    rng = np.random.default_rng(seed)
    (X, truth), fresh = draw(400, shape, rng), draw(4_000, shape, rng)
    y = hide_labels(truth, per_class, random_state=seed)
    result = compare_with_supervised(TwoMeans(), X, y, baseline=TwoMeans(), scoring=accuracy, random_state=seed)
    # The truth is what models with a fold's share of the labels gain on fresh rows.
    gains = [
        TwoMeans().fit(X[rows], y[rows]).score(*fresh) - TwoMeans().fit(X[known], y[known]).score(*fresh)
        for rows, _ in LabeledKFold().split(X, y)
        for known in [rows[y[rows] >= 0]]
    ]
    return result.interval[0] <= np.mean(gains) <= result.interval[1], result.verdict


def accuracy(model, X, y):
    return np.mean(model.predict(X) == y)


@pytest.mark.parametrize("per_class", [5, 20, 80])
@pytest.mark.parametrize("shape", ["round", "stretched"])
def test_interval_coverage(race, shape, per_class):
    race(
        lambda: [covers_and_verdict(shape, per_class, seed) for seed in range(N_DRAWS)],
        coverage=lambda draws: np.mean([covers for covers, _ in draws]),
        helped=lambda draws: np.mean([verdict == "helped" for _, verdict in draws]),
        hurt=lambda draws: np.mean([verdict == "hurt" for _, verdict in draws]),
    )

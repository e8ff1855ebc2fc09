"""Naive Bayes beside the scikit-learn class of each model."""

import numpy as np
import pytest

from benches import data
from benches.harness import libraries, load

PEERS = {
    "multinomial": ("MultinomialNB", {"alpha": 0.1}),
    "bernoulli": ("BernoulliNB", {"alpha": 0.1}),
    "categorical": ("CategoricalNB", {"alpha": 0.1}),
    "gaussian": ("GaussianNB", {}),
}
SIZES = {"small": 200, "large": 50_000}


def case(library, model, size):
    if model in ("multinomial", "bernoulli"):
        X, y = data.text(SIZES[size], 2000 if size == "small" else 50_000)
    else:
        X, y = data.clusters(SIZES[size], 40)
        X = np.digitize(X, [-0.6, -0.2, 0.2, 0.6]) if model == "categorical" else X
    if library == "hardcase":
        return load("hardcase.naive_bayes.NaiveBayes")(model), X, y
    name, params = PEERS[model]
    return load(f"sklearn.naive_bayes.{name}")(**params), X, y


@libraries("sklearn")
@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("model", PEERS)
def test_fit(race, library, model, size):
    estimator, X, y = case(library, model, size)
    race(lambda: estimator.fit(X, y), accuracy=lambda fitted: fitted.score(X, y))


@libraries("sklearn")
@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("model", PEERS)
def test_predict_proba(race, library, model, size):
    estimator, X, y = case(library, model, size)
    estimator.fit(X, y)
    race(lambda: estimator.predict_proba(X))

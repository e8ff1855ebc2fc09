"""Active learning: the wait for a batch beside scikit-activeml, and the labels that each strategy saves."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.naive_bayes import MultinomialNB

from benches import data
from benches.harness import libraries, load
from hardcase import active
from hardcase.naive_bayes import NaiveBayes
from hardcase.semi_supervised import LabelPropagation
from hardcase.svm import SVC

pytestmark = pytest.mark.filterwarnings("ignore")
BATCH = 10
STRATEGIES = {
    "random": active.RandomQuery(),
    "margin": active.Uncertainty(),
    "entropy": active.Uncertainty("entropy"),
    "committee": active.Committee(),
    "change": active.ExpectedModelChange(),
    "error": active.ExpectedErrorReduction(),
    "variance": active.ExpectedVarianceReduction(),
    "representative": active.Representative(),
    "default": active.Diverse(),
}


def partly_labelled(rows, per_class=8):
    X, y = rows
    known = np.concatenate([np.flatnonzero(y == label)[:per_class] for label in np.unique(y)])
    return X, np.where(np.isin(np.arange(len(y)), known), y, np.nan)


def peer(path):
    return load(f"skactiveml.{path}")


def peer_query(name, estimator, X, y):
    """The nearest counterpart, given the same samples of the pool as ours where it can take them."""
    peer("pool.Clue")  # The import is not timed.
    rng, known, classes = np.random.default_rng(0), np.flatnonzero(y == y), np.unique(y[y == y])
    free = rng.permutation(np.flatnonzero(y != y))

    def wrap(rows=None):
        wrapped = peer("classifier.SklearnClassifier")(clone(estimator), classes=classes)
        return wrapped if rows is None else wrapped.fit(X[rows], y[rows])

    def margin(**weights):
        return peer("pool.UncertaintySampling")("margin_sampling").query(X, y, wrap(), batch_size=BATCH, **weights)

    def committee():
        groups = [known[y[known] == label] for label in classes]
        members = [wrap(np.concatenate([rng.choice(each, len(each)) for each in groups])) for _ in range(10)]
        return peer("pool.QueryByCommittee")().query(X, y, members, fit_ensemble=False, batch_size=BATCH)

    def error():
        rows = np.concatenate([known, free[:100]])
        return peer("pool.MonteCarloEER")().query(X[rows], y[rows], wrap(), X_eval=X[free[100:1100]], batch_size=BATCH)

    return {
        "random": lambda: peer("pool.RandomSampling")().query(X, y, batch_size=BATCH),
        "margin": margin,
        "entropy": lambda: peer("pool.UncertaintySampling")("entropy").query(X, y, wrap(), batch_size=BATCH),
        "committee": committee,
        "change": lambda: peer("pool.Badge")().query(X, y, wrap(), batch_size=BATCH),
        "error": error,
        "representative": lambda: margin(utility_weight=rbf_kernel(X, X[free[:1000]]).mean(axis=1)),
        "default": lambda: peer("pool.Clue")().query(X, y, wrap(), batch_size=BATCH),
    }.get(name) or pytest.skip("it has this only for regression")


def our_query(name, estimator, X, y):
    learner = active.ActiveLearner(estimator, X, y, STRATEGIES[name], random_state=0)
    again = learner.labeled_[:1], learner.labels_[:1]

    def one_round():
        learner.teach(*again)  # The model has to be refitted.
        learner.forget(learner.query(BATCH))

    return one_round


@libraries("scikit-activeml")
@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("shape", ["2000x16x3", "16000x16x26", "20000x784x10"])
def test_query(race, library, strategy, shape):
    """One batch, the fit included. The shape is rows, columns and classes."""
    X, y = partly_labelled(data.clusters(*map(int, shape.split("x"))))
    race((our_query if library == "hardcase" else peer_query)(strategy, LogisticRegression(), X, y))


@pytest.mark.parametrize("n_rows", [250_000, 1_000_000])
@pytest.mark.parametrize("start", ["cold", "warm"])
def test_large_pool(race, n_rows, start):
    X, y = partly_labelled(data.clusters(n_rows, 20))
    race(our_query("default", LogisticRegression(), X, None if start == "cold" else y))


@pytest.mark.parametrize("strategy", ["default", "error"])
@pytest.mark.parametrize("model", ["text-logistic", "text-bayes", "bayes", "graph"])
def test_other_models(race, model, strategy):
    estimators = {"text-logistic": LogisticRegression(), "text-bayes": MultinomialNB(), "graph": LabelPropagation()}
    X, y = partly_labelled(data.text(20_000) if model.startswith("text") else data.clusters(20_000, 16))
    race(our_query(strategy, estimators.get(model, NaiveBayes()), X, y))


@libraries("scikit-activeml")
def test_stream(race, library):
    X, y, X_test, y_test = data.split(data.clusters(4000, 16, 3), 2000)

    def ours():
        learner = active.StreamLearner(LogisticRegression(), rate=0.1, random_state=0)
        for x, label in zip(X, y, strict=True):
            if learner.wants(x):
                learner.teach(x, label)
        return learner.estimator_

    def theirs():
        strategy, rows = kind(budget=0.1, random_state=0), []
        model = peer("classifier.SklearnClassifier")(LogisticRegression(), classes=np.unique(y), random_state=0)
        model.fit(X[:1], [np.nan])
        for row in range(len(X)):
            strategy.update(X[[row]], wanted := strategy.query(X[[row]], model))
            if len(wanted):
                rows.append(row)
                model.fit(X[rows], y[rows])
        return model

    kind = None if library == "hardcase" else peer("stream.VariableUncertainty")
    race(ours if library == "hardcase" else theirs, accuracy=lambda model: model.score(X_test, y_test))


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("model", ["logistic", "svm", "bayes", "forest"])
def test_savings(race, model, strategy):
    """Test accuracy after 150 labels from none: the mean of three seeds on each of three pools."""
    if model != "logistic" and strategy not in ("random", "margin", "default"):
        pytest.skip("measured with logistic regression")
    estimators = {"svm": SVC(), "bayes": NaiveBayes(), "forest": RandomForestClassifier(30)}
    pixels, digits = load_digits(return_X_y=True)
    pools = {
        "digits": data.split((pixels / 16, digits), 600),
        "fashion": data.split(data.fashion(4000), 1000),
        "clusters": data.split(data.clusters(4000, 16, 26), 1000),
    }

    def accuracy(X, y, X_test, y_test, seed):
        estimator = estimators.get(model, LogisticRegression(tol=1e-3))
        learner = active.ActiveLearner(estimator, X, None, STRATEGIES[strategy], seed)
        return learner.run(y.item, 150, BATCH).estimator_.score(X_test, y_test)

    race(
        lambda: {name: np.mean([accuracy(*pool, seed) for seed in range(3)]) for name, pool in pools.items()},
        **{name: lambda found, name=name: found[name] for name in pools},
    )

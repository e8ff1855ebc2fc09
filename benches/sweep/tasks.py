"""What is asked of a model. A task takes a model and rows, and yields its steps in order, each as a name and a job."""

from functools import cache

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.metrics import balanced_accuracy_score, r2_score

from benches import data
from hardcase import active

N_CLASSES, N_LABELS = 4, 40


@cache
def rows(kind, n_rows):
    """Twice `n_rows`, half of them new. A "frame" has only numbers, and a "table" also categories and gaps."""
    if kind == "sparse":
        X, y = data.text(2 * n_rows, 3000, N_CLASSES, 30)
    else:
        X, y = data.clusters(2 * n_rows, 37 if kind in ("dense", "frame") else 13, N_CLASSES, 9)
    X = X.astype(float)
    if kind not in ("dense", "sparse"):
        X = pd.DataFrame(X).add_prefix("x")
    if kind == "table":
        X = X.assign(**{name: pd.qcut(X[name], 11, labels=list("abcdefghijk")) for name in X.columns[:5]})
        X["x5"] = X["x5"].mask(X.index % 20 == 0)
    return data.split((X, y), n_rows)


def score(task, result, y_new):
    """R² or balanced accuracy, if `result` is a prediction for the new rows."""
    if not isinstance(result, np.ndarray) or result.shape != y_new.shape or task is relations:
        return None
    if task is regression:
        return r2_score(y_new, result)
    return balanced_accuracy_score(rare(y_new) if task is imbalanced else y_new, result)


def few(y):
    return np.where(np.arange(len(y)) < N_LABELS, y, -1)


def supervised(model, X, y, X_new, **metadata):
    yield "fit", lambda: model.fit(X, y, **metadata)
    method = next(name for name in ("predict", "transform", "kneighbors") if hasattr(model, name))
    yield "predict", lambda: getattr(model, method)(X_new)
    row = X_new[:1]
    yield "one row", lambda: getattr(model, method)(row)


def search(model, X, y, X_new):
    """An index may put off its work until it is asked, so only the sum of the two counts."""
    (_, fit), (_, predict), one_row = supervised(model, X, y, X_new)
    yield "fit+predict", lambda: (fit(), predict())[1]
    yield one_row


def regression(model, X, y, X_new):
    return supervised(model, X, y + np.random.default_rng(0).normal(0, 0.3, len(y)), X_new)


def rare(y):
    return ((y == 0) & (np.arange(len(y)) % 3 == 0)).astype(int)


def imbalanced(model, X, y, X_new):
    return supervised(model, X, rare(y), X_new)


def sampling(model, X, y, _):
    y = rare(y)
    yield "resample", lambda: model.fit_resample(X, y)


def semi_supervised(model, X, y, X_new):
    return supervised(model, X, few(y), X_new)


def transfer(model, X, y, X_new, n_labels=0):
    """The second half of the rows is the target."""
    place = np.arange(len(y)) - len(y) // 2
    return supervised(model, X, np.where(place < n_labels, y, -1), X_new, sample_domain=np.where(place < 0, 0, -1))


def transfer_with_labels(model, X, y, X_new):
    return transfer(model, X, y, X_new, N_LABELS)


def relations(model, X, y, _):
    """As many pairs as rows, of a tenth as many entities, in networks of three random relations."""
    n_entities, rng = len(y) // 10, np.random.default_rng(0)
    network = {name: sparse.random_array((n_entities,) * 2, density=4 / n_entities, rng=rng) for name in "abc"}
    pairs = rng.integers(n_entities, size=(2, len(y), 2))
    return transfer_with_labels(
        model.set_params(source_relations=network, target_relations=network), pairs[0], y % 2, pairs[1]
    )


def query(model, X, y, _):
    """One round of ten, with its refit. `model` is a strategy and an estimator."""
    (strategy, estimator), y = model, np.where(few(y) < 0, np.nan, y)
    if not isinstance(strategy, active.Strategy):
        yield "query", lambda: strategy.query(X, y, estimator, batch_size=10)
        return
    learner = active.ActiveLearner(estimator, X, y, strategy, random_state=0)
    yield "query", lambda: (learner.teach([0], y[:1]), learner.forget(learner.query(10)))


def stream(model, X, y, _):
    def run():
        learner = active.StreamLearner(model, random_state=0)
        for x, label in zip(X, y, strict=True):
            if learner.wants(x):
                learner.teach(x, label)

    yield "stream", run

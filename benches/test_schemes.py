"""Multiclass reductions and bagging. Unless a name says "own", both sides wrap the same scikit-learn estimator."""

from functools import partial

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

from benches import data
from benches.harness import THREADS, libraries, load

#: The member, the data, and how many of its rows are held out.
CASES = {
    "logistic-300x20": (LogisticRegression(), partial(data.clusters, 400, 20), 100),
    "logistic-30000x50": (LogisticRegression(), partial(data.clusters, 50_000, 50), 20_000),
    "svc-3000x20": (SVC(), partial(data.clusters, 4_000, 20), 1_000),
    "tree-5000x20": (DecisionTreeClassifier(random_state=0), partial(data.clusters, 25_000, 20), 20_000),
    "gaussian-20000x20": (GaussianNB(), partial(data.clusters, 30_000, 20), 10_000),
    "multinomial-text-10000": (MultinomialNB(alpha=0.1), partial(data.text, 15_000), 5_000),
    "liblinear-text-10000": (LinearSVC(random_state=0), partial(data.text, 15_000), 5_000),
}
SCHEMES = {
    "rest": ("multiclass.OneVsRestClassifier", {}),
    "pairs": ("multiclass.OneVsOneClassifier", {}),
    "bagging": ("ensemble.BaggingClassifier", {"n_estimators": 10, "random_state": 0}),
}
#: scikit-learn uses one process unless asked, and either way may be the faster.
contenders = libraries("sklearn", "sklearn_processes")


def build(library, scheme, member, **params):
    path, defaults = SCHEMES[scheme]
    n_jobs = THREADS if library == "sklearn_processes" else None
    return load(f"{library.removesuffix('_processes')}.{path}")(member, n_jobs=n_jobs, **defaults | params)


def prepare(library, scheme, case):
    member, rows, n_test = CASES[case]
    return build(library, scheme, member), *data.split(rows(), n_test)


def fit_quickly(model, X, y):
    """A fit that is not timed. Small logistic regressions are several times slower on more than one BLAS thread."""
    with threadpool_limits(1):
        model.fit(X, y)


@contenders
@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("scheme", SCHEMES)
def test_fit(race, scheme, case, library):
    model, X, y, X_test, y_test = prepare(library, scheme, case)
    if library == "sklearn_processes":
        model.fit(X[:200], y[:200])  # Starts the processes.
    race(lambda: model.fit(X, y), accuracy=lambda fitted: fitted.score(X_test, y_test))


@contenders
@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("scheme", SCHEMES)
def test_predict(race, scheme, case, library):
    model, X, y, X_test, y_test = prepare(library, scheme, case)
    fit_quickly(model, X, y)
    race(lambda: model.predict(X_test), accuracy=lambda predicted: np.mean(predicted == y_test))


@contenders
@pytest.mark.parametrize("step", ["fit", "predict"])
@pytest.mark.parametrize(
    ("scheme", "member", "case"),
    [
        ("bagging", "tree.DecisionTreeClassifier", "tree-5000x20"),
        ("bagging", "tree.DecisionTreeClassifier", "logistic-300x20"),
        ("rest", "svm.SVC", "svc-3000x20"),
        ("pairs", "svm.SVC", "svc-3000x20"),
    ],
    ids=lambda value: value.rpartition(".")[2],
)
def test_own_members(race, scheme, member, case, step, library):
    model, X, y, X_test, y_test = prepare(library, scheme, case)
    model.set_params(estimator=load(f"{library.removesuffix('_processes')}.{member}")()).fit(X, y)
    job = partial(model.fit, X, y) if step == "fit" else partial(model.predict, X_test)
    race(job, accuracy=lambda _: model.score(X_test, y_test))


@libraries("sklearn")
@pytest.mark.parametrize("case", ["logistic-300x20", "tree-5000x20"])
@pytest.mark.parametrize("scheme", SCHEMES)
def test_20_rows_one_at_a_time(race, scheme, case, library):
    model, X, y, X_test, _ = prepare(library, scheme, case)
    fit_quickly(model, X, y)
    race(lambda: [model.predict(row[None]) for row in X_test[:20]])

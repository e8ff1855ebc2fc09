"""Self-training, EM and the multi-view methods: time, memory, and error beside the labelled rows alone."""

import os
import time
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.tree import DecisionTreeClassifier

from benches import data
from benches.harness import libraries, load
from hardcase import multiview, semi_supervised
from hardcase.model_selection import hide_labels
from hardcase.naive_bayes import NaiveBayes

METHODS = {
    "self-training": semi_supervised.SelfTrainingClassifier(NaiveBayes()),
    "self-training-logistic": semi_supervised.SelfTrainingClassifier(LogisticRegression(max_iter=1000)),
    "goldman-zhou": semi_supervised.GoldmanZhouClassifier(DecisionTreeClassifier(min_samples_leaf=3), NaiveBayes()),
    "em": semi_supervised.EMNaiveBayes(),
    "co-training": multiview.CoTrainingClassifier(NaiveBayes()),
    "two-set": multiview.CoTrainingClassifier(NaiveBayes(), variant="two_set"),
    "co-em": multiview.CoEMClassifier(NaiveBayes()),
    "cca-co-training": multiview.CCACoTrainingClassifier(),
    "svm2k": multiview.SVM2K(),
    "co-rls": multiview.CoRegularizedClassifier(),
    "co-hinge": multiview.CoRegularizedClassifier(loss="hinge"),
    "bhattacharyya": multiview.CoRegularizedClassifier(loss="bhattacharyya"),
    "co-boost": multiview.CoBoostClassifier(),
}
KERNEL_METHODS = ["cca-co-training", "svm2k", "co-rls", "co-hinge", "bhattacharyya"]


def method(name, views=None, **params):
    model = clone(METHODS[name]).set_params(**params)
    settings = {"views": views, "random_state": 0, "first__random_state": 0}
    return model.set_params(**{key: value for key, value in settings.items() if key in model.get_params()})


def few_labels(y, per_class, seed=0):
    return hide_labels(y, per_class, random_state=seed)


class Timed(ClassifierMixin, BaseEstimator):
    """Adds up the seconds that are spent inside an estimator."""

    seconds = 0

    def __init__(self, kind=None):
        self.kind = kind

    def _timed(self, job, *args):
        start = time.perf_counter()
        result = job(*args)
        Timed.seconds += time.perf_counter() - start
        return result

    def fit(self, X, y):
        self.inner_ = self._timed(self.kind().fit, X, y)
        self.classes_ = self.inner_.classes_
        return self

    def predict_proba(self, X):
        return self._timed(self.inner_.predict_proba, X)


@libraries("sklearn")
@pytest.mark.parametrize("criterion", ["threshold", "k_best"])
@pytest.mark.parametrize("rows", ["small", "dense", "sparse"])
def test_self_training_overhead(race, library, rows, criterion):
    """Both make the same picks in the same rounds. `outside_ms` is the least time spent outside the estimator."""
    X, truth = data.text(18_000, 5_000) if rows == "sparse" else data.clusters(50_000 if rows == "dense" else 500, 100)
    inner, y = Timed(MultinomialNB if rows == "sparse" else GaussianNB), few_labels(truth, 20)
    settings = {"criterion": criterion, "k_best": 20, "threshold": 0.12 if rows == "sparse" else 0.999}
    settings |= {"class_quota": False, "safeguard": False} if library == "hardcase" else {}
    model, outside = load(f"{library}.semi_supervised.SelfTrainingClassifier")(inner, **settings), []

    def job():
        Timed.seconds, start = 0, time.perf_counter()
        model.fit(X, y)
        outside.append(time.perf_counter() - start - Timed.seconds)

    race(job, outside_ms=lambda _: 1000 * min(outside), rounds=lambda _: model.n_iter_)


@libraries("sklearn")
@pytest.mark.parametrize("quota", [False, True])
@pytest.mark.parametrize("n_rows", [500, 50_000])
def test_self_training_alone(race, library, n_rows, quota):
    rng, rows = np.random.default_rng(0), np.arange(n_rows)
    X, y, fixed = (
        rng.random((n_rows, 100), np.float32),
        np.where(rows < 200, rows % 10, -1),
        rng.dirichlet([1] * 10, n_rows),
    )

    class Idle(ClassifierMixin, BaseEstimator):
        def fit(self, X, y):
            self.classes_ = np.arange(10)
            return self

        def predict_proba(self, X):
            return fixed[: len(X)]

    settings = {"class_quota": quota, "safeguard": False} if library == "hardcase" else {}
    model = load(f"{library}.semi_supervised.SelfTrainingClassifier")(Idle(), criterion="k_best", **settings)
    race(lambda: model.fit(X, y))


@pytest.mark.parametrize("name", ["em", "co-em"])
def test_documents(race, name):
    X, truth = data.text(18_000, 30_000, 20, 120)
    model, y = method(name, [slice(0, None, 2), slice(1, None, 2)]), few_labels(truth, 20)
    counts = (X > 0).astype(float)
    race(lambda: model.fit(counts, y), accuracy=lambda m: np.mean(m.transduction_ == truth), rounds=lambda m: m.n_iter_)


@pytest.mark.parametrize(
    "case",
    [f"{name} {rows}" for rows in ("dense", "sparse") for name in METHODS] + [f"{name} rbf" for name in KERNEL_METHODS],
)
def test_many_rows(race, case):
    """100,000 rows of three classes, with 40 dense columns or 20,000 sparse ones."""
    name, rows = case.split()
    X, truth = data.text(100_000, 20_000, 3, 30) if rows == "sparse" else data.clusters(100_000, 40, 3)
    model = method(name, [slice(0, None, 2), slice(1, None, 2)], **({"kernel": "rbf"} if rows == "rbf" else {}))
    y = few_labels(truth, 30)
    race(lambda: model.fit(X, y), accuracy=lambda fitted: np.mean(fitted.transduction_ == truth))


@libraries("sklearn")
@pytest.mark.parametrize("n_rows", [300, 20_000])
def test_cca(race, library, n_rows):
    X = data.clusters(n_rows, 60)[0].astype(float)
    if library == "hardcase":
        model, job = multiview.MultiViewCCA(regularization=0), lambda: model.fit_transform(X)
    else:
        model = load("sklearn.cross_decomposition.CCA")(10)
        job = lambda: np.hstack(model.fit_transform(*np.hsplit(X, 2)))  # noqa: E731
    race(job, correlation=lambda Z: np.diag(np.corrcoef(Z.T), 10).mean())


def tasks(name):
    """Rows, classes, two views and six draws of labels, from a file in HARDCASE_BENCH_DATA or generated.

    A file holds `y` and either `X` or the CSR arrays `X_data`, `X_indices`, `X_indptr` and `X_shape`. With
    `view_sizes`, its values count as present or absent, and the first half of its views stands against the second.
    `labeled_100` lists the labelled rows of each draw; without it there are five for each class.
    """
    if name == "generated":
        X, y = data.text(2000, 4000, 4, 200)
        return (X > 0).astype(float), y, [slice(0, None, 2), slice(1, None, 2)], [few_labels(y, 5, s) for s in SEEDS]
    file, views = np.load(FOLDER / f"{name}.npz"), None
    y, parts = file["y"].astype(int), [file.get(f"X_{part}") for part in ("data", "indices", "indptr")]
    X = file["X"].astype(float) if "X" in file else sparse.csr_matrix(tuple(parts), tuple(file["X_shape"]), float)
    if "view_sizes" in file:
        cut = int(file["view_sizes"][: len(file["view_sizes"]) // 2].sum())
        X, views = sparse.csr_matrix(X > 0, dtype=float), [slice(cut), slice(cut, None)]
    if "labeled_100" in file:
        return X, y, views, [np.where(np.isin(np.arange(len(y)), rows), y, -1) for rows in file["labeled_100"][-6:]]
    return X, y, views, [few_labels(y, 5, seed) for seed in SEEDS]


SEEDS = range(100, 106)
FOLDER = Path(os.environ.get("HARDCASE_BENCH_DATA", "benches"))
SETS = ["generated", *sorted(path.stem for prefix in ("mv", "ssl") for path in FOLDER.glob(f"{prefix}_*.npz"))]


@pytest.mark.parametrize("rows", SETS)
@pytest.mark.parametrize("name", METHODS)
def test_error(race, name, rows):
    """Percent error on the unlabelled rows, and that of the same method when it is fitted without them."""
    X, truth, views, draws = tasks(rows)
    model = method(name, views)

    def errors(y):
        known = y >= 0
        guesses = model.fit(X, y).transduction_, model.fit(X[known], y[known]).predict(X)
        return [100 * np.mean((guess != truth)[~known]) for guess in guesses]

    race(lambda: np.mean([errors(y) for y in draws], axis=0), error=lambda e: e[0], labelled_only=lambda e: e[1])

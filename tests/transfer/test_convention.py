"""What all transfer methods share: domains, labels, containers and bad input."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.random_projection import GaussianRandomProjection
from sklearn.svm import SVC

from hardcase.ensemble import RandomForestClassifier
from hardcase.model_selection import DomainKFold
from hardcase.transfer import (
    AdaptiveSVC,
    CORALClassifier,
    ImportanceWeightedClassifier,
    LocallyWeightedEnsemble,
    TCAClassifier,
    TrAdaBoostClassifier,
)
from tests.transfer.shifts import moved, stacked

METHODS = {
    "graph": lambda base: LocallyWeightedEnsemble([base], random_state=0),
    "spherical": lambda base: LocallyWeightedEnsemble([base], "spherical", random_state=0),
    "odds": ImportanceWeightedClassifier,
    "kmm": lambda base: ImportanceWeightedClassifier(base, "kmm"),
    "coral": CORALClassifier,
    "tca": TCAClassifier,
    "linear tca": lambda base: TCAClassifier(base, kernel="linear"),
    "tradaboost": lambda base: TrAdaBoostClassifier(base, 4, random_state=0),
    "adaptive": AdaptiveSVC,
}
LINEAR = LogisticRegression(solver="newton-cholesky")
every_method = pytest.mark.parametrize("method", METHODS)


def scores(model, X):
    return model.predict_proba(X) if hasattr(model, "predict_proba") else model.decision_function(X)


@every_method
@pytest.mark.parametrize("base", [LINEAR, SVC(), KNeighborsClassifier()], ids=["linear", "no proba", "no weights"])
def test_the_target_is_labeled_and_given_labels_are_kept(method, base):
    _, _, Xt, yt = parts = moved()
    X, y, domains = stacked(*parts, 12)
    names = np.array(["a", "b", "c", None])
    model = METHODS[method](base).fit(X, names[y], domains)
    assert_array_equal(model.transduction_[:132], names[y[:132]])
    assert_array_equal(model.transduction_[132:], model.predict(Xt[12:]))
    assert model.score(Xt, names[yt]) > 0.9
    assert model.score(X, names[y]) == model.score(X[:132], names[y[:132]])


@every_method
def test_sparse_rows_frames_and_pickles_give_the_same_scores(method):
    X, y, domains = stacked(*moved(), 12)
    X[np.abs(X) < 0.3] = 0
    model = METHODS[method](LINEAR).fit(X, y, domains)
    expected = scores(model, X)
    assert_array_equal(scores(pickle.loads(pickle.dumps(model)), X), expected)
    for held in (sparse.csr_array(X), sparse.csc_matrix(X), pd.DataFrame(X, columns=list("abcd"))):
        assert_allclose(scores(clone(model).fit(held, pd.Series(y), pd.Series(domains)), held), expected, atol=1e-3)


@pytest.mark.parametrize("method", ["graph", "adaptive"])
def test_threads_change_nothing_and_progress_shows(method, capsys):
    X, y, domains = stacked(*moved(n_rows=500), 600)
    one, two = (METHODS[method](LINEAR).set_params(n_jobs=n, verbose=n > 1).fit(X, y, domains) for n in (1, 2))
    assert "it/s" in capsys.readouterr().err
    assert_array_equal(scores(one, X), scores(two, X))


@pytest.mark.parametrize("method", [name for name in METHODS if name not in ("tradaboost", "adaptive")])
def test_without_domains_the_unlabeled_rows_are_the_target(method):
    X, y, domains = stacked(*moved())
    marked, implied = (METHODS[method](LINEAR).fit(X, y, each) for each in (domains, None))
    assert_array_equal(scores(implied, X), scores(marked, X))


@every_method
def test_unlabeled_source_rows_are_labeled_too(method):
    parts = moved()
    X, y, domains = stacked(*parts, 12)
    y[:20] = -1
    assert np.mean(METHODS[method](LINEAR).fit(X, y, domains).transduction_[:20] == parts[1][:20]) > 0.9


@every_method
def test_no_target_rows_warns_and_learns_from_the_source(method):
    Xs, ys, Xt, yt = moved()
    with pytest.warns(UserWarning, match="no target rows"):
        model = METHODS[method](LINEAR).fit(Xs, ys)
    assert model.score(Xt, yt) > 0.9


@every_method
@pytest.mark.parametrize("n_target", [1, 2, 3])
def test_a_tiny_target_gives_finite_scores(method, n_target):
    Xs, ys, Xt, yt = moved()
    model = METHODS[method](LINEAR).fit(*stacked(Xs, ys, Xt[:n_target], yt[:n_target], 1))
    assert np.isfinite(scores(model, Xt)).all()


@every_method
def test_constant_rows_give_finite_scores(method):
    X, y, domains = stacked(*moved(), 12)
    assert np.isfinite(scores(METHODS[method](LogisticRegression()).fit(np.ones_like(X), y, domains), X)).all()


@every_method
def test_no_source_rows_is_refused_and_leaves_no_model(method):
    X, y, domains = stacked(*moved(), 12)
    model = METHODS[method](LINEAR).fit(X, y, domains)
    with pytest.raises(ValueError, match="needs labelled source rows"):
        model.fit(X, y, np.full(len(y), -1))
    with pytest.raises(NotFittedError):
        model.predict(X)


@pytest.mark.parametrize("method", ["tradaboost", "adaptive"])
def test_missing_target_labels_are_named(method):
    with pytest.raises(ValueError, match=r"needs labelled target rows.*got 120 target rows with no labels"):
        METHODS[method](LINEAR).fit(*stacked(*moved()))


@pytest.mark.parametrize("method", ["graph", "odds", "kmm", "tca", "tradaboost", "adaptive"])
def test_a_class_that_only_the_target_has_is_learned_from_its_labels(method):
    Xs, ys, Xt, yt = moved()
    model = METHODS[method](LINEAR).fit(*stacked(Xs[ys != 1], ys[ys != 1], Xt, yt, 60))
    assert list(model.classes_) == [0, 1, 2]
    assert np.mean(model.predict(Xt[60:])[yt[60:] == 1] == 1) > 0.8


@pytest.mark.parametrize(
    ("domains", "message"),
    [
        ([0, -1], "one id for each of the 240 rows"),
        ([0.0] * 239 + [np.nan], "missing value at row 239"),
        ([0.5] * 240, "one domain id for each row"),
        (["mail", "inbox"] * 120, "must be integers, negative for the target"),
        ([True, False] * 120, "must be integers, negative for the target"),
    ],
)
def test_bad_domains_are_refused(domains, message):
    X, y, _ = stacked(*moved())
    with pytest.raises((TypeError, ValueError), match=f"sample_domain .*{message}"):
        CORALClassifier(LINEAR).fit(X, y, domains)


@pytest.mark.parametrize("method", ["odds", "coral", "tradaboost"])
def test_estimators_that_cannot_be_refitted_on_features_are_refused(method):
    X, y, domains = stacked(*moved(), 12)
    with pytest.raises(TypeError, match="must not be frozen"):
        METHODS[method](FrozenEstimator(clone(LINEAR).fit(X[:120], y[:120]))).fit(X, y, domains)
    with pytest.raises(ValueError, match="precomputed"):
        METHODS[method](SVC(kernel="precomputed")).fit(X, y, domains)


@pytest.mark.parametrize("method", ["graph", "spherical", "odds", "kmm", "tradaboost", "adaptive"])
def test_a_text_pipeline_works_inside(method):
    texts = ["cheap pills now", "buy cheap pills", "lunch at noon", "meet at noon"] * 3
    texts += ["cheap watches", "noon meeting", "pills and watches", "meeting at lunch"]
    y = ["spam", "spam", "ham", "ham"] * 3 + ["spam", "ham", None, None]
    model = METHODS[method](make_pipeline(TfidfVectorizer(), LogisticRegression())).fit(texts, y, [0] * 12 + [-1] * 4)
    assert list(model.transduction_[-2:]) == ["spam", "ham"]
    assert list(model.predict(["buy pills", "lunch"])) == ["spam", "ham"]


@every_method
@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("routing", [False, True])
def test_a_search_over_a_pipeline_passes_the_domains_on(method, routing):
    X, y, domains = stacked(*moved(), 12)
    domains[:120] = np.arange(120) % 2
    # With every row labelled, only the domains say what the target is: a fit without them would warn.
    X, y, domains = X[:132], y[:132], domains[:132]
    pipeline = make_pipeline(StandardScaler(), METHODS[method](LINEAR))
    step = pipeline.steps[-1][0]
    metadata = {"sample_domain": domains} if routing else {"groups": domains, f"{step}__sample_domain": domains}
    with sklearn.config_context(enable_metadata_routing=routing):
        search = GridSearchCV(pipeline, {f"{step}__unlabeled": [None, -1]}, cv=DomainKFold(), error_score="raise")
        search.fit(X, y, **metadata)
    assert search.n_splits_ == 2
    assert search.best_score_ > 0.8


def test_importing_changes_no_global_setting():
    code = (
        "import sklearn; before = sklearn.get_config(); import hardcase.transfer; assert sklearn.get_config() == before"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    "model",
    [
        CORALClassifier(RandomForestClassifier(3)),
        TCAClassifier(RandomForestClassifier(3)),
        ImportanceWeightedClassifier(RandomForestClassifier(3), domain_classifier=RandomForestClassifier(3)),
        ImportanceWeightedClassifier(LogisticRegression(), representation=GaussianRandomProjection(2)),
    ],
    ids=lambda model: type(model).__name__,
)
def test_one_seed_repeats_a_fit_around_unseeded_estimators(model):
    rows, labels = np.random.default_rng(0).standard_normal((100, 4)), np.r_[np.arange(50) % 2, [-1] * 50]
    np.testing.assert_array_equal(*(model.fit(rows, labels).predict_proba(rows) for _ in range(2)))

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_selector
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from hardcase import multiview
from hardcase.ensemble import RandomForestClassifier
from hardcase.multiview import CoEMClassifier, CoTrainingClassifier
from hardcase.naive_bayes import NaiveBayes
from tests.reference.views import two_views

NAMES = ["page_a", "page_b", "page_c", "link_a", "link_b", "link_c"]
MODELS = [
    CoTrainingClassifier(NaiveBayes("gaussian"), random_state=0),
    CoTrainingClassifier(NaiveBayes("gaussian"), variant="two_set"),
    CoEMClassifier(NaiveBayes("gaussian")),
    *(multiview.CoRegularizedClassifier(loss=loss, random_state=0) for loss in ("squared", "hinge", "bhattacharyya")),
    multiview.CoBoostClassifier(n_estimators=20),
    multiview.CCACoTrainingClassifier(),
    multiview.SVM2K(random_state=0),
]


@pytest.mark.parametrize(
    "views",
    [
        None,
        [slice(3), slice(-3, None)],
        [[0, 1, 2], range(-3, 0)],
        [np.arange(6) < 3, np.arange(6) >= 3],
        (NAMES[:3], pd.Index(NAMES[3:])),
        ["page", "link_"],
        [make_column_selector("page"), lambda X: slice(3, X.shape[1])],
    ],
)
def test_every_way_to_name_views(views):
    X, _, y = two_views()
    model = CoEMClassifier(NaiveBayes(), views, max_iter=1).fit(pd.DataFrame(X, columns=NAMES), y)
    assert_array_equal(model.views_, [[0, 1, 2], [3, 4, 5]])
    assert model.estimators_[1].feature_names_in_.tolist() == NAMES[3:]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ([], "must select some"),
        (slice(6, 9), "must select some"),
        (make_column_selector("nothing"), "must select some"),
        ([2, 6], "got 6"),
        (["link_a", "lnk_b"], "'lnk_b', which is unknown"),
        ("title", "'title', which is unknown"),
        ([True, False], "a mask of 6 columns"),
        ([0.5], "must be a slice"),
        (slice("link_a", None), "must be a slice"),
    ],
)
def test_a_bad_view_is_refused_by_name(second, message):
    X, _, y = two_views()
    with pytest.raises((ValueError, TypeError), match=rf"views\[1\] .*{message}"):
        CoEMClassifier(NaiveBayes(), ["page", second]).fit(pd.DataFrame(X, columns=NAMES), y)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("scheme", [CoTrainingClassifier, CoEMClassifier])
def test_a_text_column_has_its_own_pipeline(frame, scheme):
    X = frame({"text": ["goal", "soup", "referee", "bread", None], "size": [1.0, 9.0, 1.1, 9.1, 1.05]})
    estimators = [NaiveBayes(), make_pipeline(CountVectorizer(), NaiveBayes())]
    model = scheme(estimators, ["size", "text"]).fit(X, ["sport", "food", None, None, None])
    assert model.estimators_[1].predict(["referee", "bread"]).tolist() == ["sport", "food"]
    assert model.predict(X).tolist() == ["sport", "food", "sport", "food", "sport"]


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("views", [None, [[0, 4], [1, 5], [2, 3]]], ids=["two", "three"])
def test_each_model_exposes_its_views_and_their_agreement(model, n_classes, views):
    X, truth, y = two_views(n_classes=n_classes, per_class=8, gap=4)
    names = np.array(["c", "b", "a", None])
    model = clone(model).set_params(views=views).fit(X, names[y])
    each = np.column_stack([fit.predict(X[:, view]) for fit, view in zip(model.estimators_, model.views_, strict=True)])
    assert_array_equal(model.predict_views(X), each)
    assert model.agreement_ == np.mean([len(set(row)) == 1 for row in each[y < 0]])
    assert_array_equal(model.transduction_, np.where(y < 0, model.predict(X), names[y]))
    assert model.score(X, names[truth]) > 0.9


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_a_view_too_wide_to_be_dense_stays_sparse(model, monkeypatch):
    X, truth, y = two_views(60, gap=4)
    wide = sparse.hstack([sparse.csr_array(X), sparse.csr_array((60, 5000))], "csr")
    to_dense = sparse.csr_array.toarray

    def checked(self, *args, **kwargs):
        assert self.shape[0] == 1 or self.shape[1] < 5000
        return to_dense(self, *args, **kwargs)

    monkeypatch.setattr(sparse.csr_array, "toarray", checked)
    assert clone(model).set_params(views=[slice(3), slice(3, None)]).fit(wide, y).score(wide, truth) > 0.9


@pytest.mark.parametrize("scheme", [CoTrainingClassifier, CoEMClassifier])
def test_with_no_unlabeled_rows_probabilities_are_the_supervised_product(scheme):
    X, y, _ = two_views()
    product = np.prod([NaiveBayes().fit(part, y).predict_proba(part) for part in np.hsplit(X, 2)], axis=0)
    model = scheme(NaiveBayes()).fit(X, y)
    assert_allclose(model.predict_proba(X), product / product.sum(axis=1, keepdims=True))
    assert np.isnan(model.agreement_)


@pytest.mark.parametrize("scheme", [CoTrainingClassifier, CoEMClassifier])
@pytest.mark.parametrize("costs", [None, "balanced", {0: 3}])
@pytest.mark.parametrize("views", [None, [[0, 1], [2], [3, 4, 5]]])
def test_the_prior_is_counted_once(scheme, costs, views):
    X, truth, _ = two_views(gap=1)
    y, bayes = np.minimum(truth, 1), NaiveBayes(class_weight=costs)
    assert_allclose(scheme(bayes, views).fit(X, y).predict_proba(X), bayes.fit(X, y).predict_proba(X))


@pytest.mark.parametrize("class_quota", [False, {0: 9, 1: 1}])
def test_so_is_the_prior_that_guesses_have_moved(class_quota):
    X, truth, _ = two_views(gap=1)
    y = np.where(np.arange(len(X)) < 30, np.minimum(truth, 1), -1)
    model = CoTrainingClassifier(NaiveBayes(), class_quota=class_quota, safeguard=False, max_iter=9, random_state=0)
    history = model.fit(X, y).history_
    y[history["row"]] = history["label"]
    assert_allclose(model.predict_proba(X), NaiveBayes().fit(X[y >= 0], y[y >= 0]).predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("scheme", [CoTrainingClassifier, multiview.CCACoTrainingClassifier])
def test_one_seed_repeats_a_fit_around_an_unseeded_estimator(scheme):
    X, _, y = two_views(gap=1)
    model = scheme(estimator=RandomForestClassifier(5), max_iter=3, random_state=0)
    assert_allclose(model.fit(X, y).predict_proba(X), model.fit(X, y).predict_proba(X))
    assert model.estimator.random_state is None


def test_a_failed_fit_leaves_no_old_model_to_answer_in_new_names():
    X, truth, y = two_views()
    model = CoEMClassifier(NaiveBayes()).fit(X, y)
    with pytest.raises(ValueError, match="max_iter"):
        model.set_params(max_iter=0).fit(X, truth + 10)
    with pytest.raises(NotFittedError):
        model.predict(X)


@pytest.mark.parametrize(
    ("dtype", "estimator"), [(str, NaiveBayes()), ("category", make_pipeline(NaiveBayes()))], ids=["text", "category"]
)
def test_a_lone_column_of_categories_stays_a_table(dtype, estimator):
    X = pd.DataFrame({"size": [1.0, 9.0, 1.1, 9.1], "kind": pd.Series(list("abab"), dtype=dtype)})
    assert CoEMClassifier(estimator, ["size", "kind"]).fit(X, [0, 1, -1, -1]).transduction_.tolist() == [0, 1, 0, 1]


def test_decision_values_are_averaged():
    X, y, _ = two_views(n_classes=2)
    mean = np.mean([RidgeClassifier().fit(part, y).decision_function(part) for part in np.hsplit(X, 2)], axis=0)
    assert_allclose(CoTrainingClassifier(RidgeClassifier()).fit(X, y).decision_function(X), mean)


def test_views_that_are_certain_and_opposed_split_the_probability():
    model = CoTrainingClassifier(DecisionTreeClassifier()).fit([[0, 0], [1, 1], [2, 2]], [0, 1, 2])
    assert_allclose(model.predict_proba([[0, 1]]), [[0.5, 0.5, 0]])

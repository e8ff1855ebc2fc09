import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, log_loss, make_scorer, recall_score
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from hardcase.metrics import cost_weighted_accuracy, geometric_mean_score, labeled_scorer

#: True class, predicted class and weight.
ROWS = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3), st.integers(1, 3)), min_size=1, max_size=30)
METRICS = pytest.mark.parametrize("metric", [cost_weighted_accuracy, geometric_mean_score])


@given(ROWS)
def test_cost_weighted_accuracy_follows_its_definition(rows):
    y, predicted, weights = np.array(rows).T
    costs = np.array([1, 2, 5, 0.5])
    recalls = recall_score(y, predicted, labels=np.unique(y), average=None, sample_weight=weights)
    scores = [
        cost_weighted_accuracy(y, predicted, costs=c, sample_weight=weights)
        for c in ("balanced", None, dict(enumerate(costs)))
    ]
    assert_allclose(
        scores,
        [recalls.mean(), *(accuracy_score(y, predicted, sample_weight=w) for w in (weights, weights * costs[y]))],
    )


@given(ROWS)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")
def test_geometric_means_follow_their_definitions_on_repeated_rows(rows):
    def score(average, **params):
        return geometric_mean_score(*np.array(rows).T[:2], average=average, sample_weight=weights, **params)

    weights = np.array(rows)[:, 2]
    y, predicted, _ = np.repeat(rows, weights, axis=0).T
    classes = np.union1d(y, predicted)
    is_true, is_said = y == classes[:, None], predicted == classes[:, None]

    def rates(axis):
        pairs = (is_true, is_said), (~is_true, ~is_said)
        return np.array([(true & said).sum(axis) / np.maximum(1, true.sum(axis)) for true, said in pairs])

    each = rates(1)
    assert_allclose(score("multiclass"), each[0].prod() ** (1 / len(classes)))
    assert_allclose(score("multiclass", correction=0.01), np.where(each[0], each[0], 0.01).prod() ** (1 / len(classes)))
    assert_allclose(score(None) ** 2, each.prod(0))
    assert_allclose(score(None, labels=[*classes[::-1], 9]) ** 2, [*each.prod(0)[::-1], 0])
    assert_allclose(score("micro") ** 2, rates(None).prod())
    assert_allclose(score("macro") ** 2, each.mean(1).prod())
    assert_allclose(score("weighted") ** 2, (each @ is_true.mean(1)).prod())


def test_the_binary_geometric_mean_is_of_sensitivity_and_specificity():
    score = geometric_mean_score(list("aaaabb"), list("aaabba"), average="binary", pos_label="b")
    assert score == pytest.approx((3 / 4 * 1 / 2) ** 0.5)


def test_a_class_that_is_only_predicted_is_warned_of():
    with pytest.warns(UndefinedMetricWarning, match="no rows in y_true"):
        assert geometric_mean_score([0, 0, 1], [0, 2, 1]) == 0


@METRICS
@pytest.mark.parametrize(
    ("y", "predicted"),
    [
        (["a", "a", "b", ""], np.array(["a", "b", "b", "c"])),
        (pd.Series(["a", "a", "b", None], dtype="category"), pl.Series(["a", "b", "b", None])),
        (np.array([-1, -1, 1, np.nan]), np.array([-1, 1, 1, 1], "i1")),
        (pl.Series([False, False, True, None]), [0, 1, 1, 0]),
        (np.array(["2020", "2020", "2021", "NaT"], "M8[ns]"), np.array(["2020", "2021", "2021", "2020"], "M8[D]")),
    ],
)
def test_labels_of_any_type_score_alike_and_missing_ones_are_skipped(metric, y, predicted):
    assert metric(y, predicted, sample_weight=[1, 3, 1, 9]) == metric([0, 0, 0, 0, 1], [0, 1, 1, 1, 1])


@METRICS
@pytest.mark.parametrize(
    ("y", "predicted", "message"),
    [
        ([0, 1], [0], "as long as y_true, 2; got 1"),
        ([], [], "no labels"),
        ([None], [0], "no labels"),
        ([0, 1], [0, None], "none at row 1"),
        ([0, 1], ["0", "1"], "one kind; got 0 and '0'"),
        ([0, 1], [0.2, 0.9], "continuous"),
    ],
)
def test_bad_labels_are_refused(metric, y, predicted, message):
    with pytest.raises((TypeError, ValueError), match=message):
        metric(y, predicted)


@pytest.mark.parametrize(
    ("metric", "params"),
    [
        (cost_weighted_accuracy, {"costs": {"A": 2}}),
        (geometric_mean_score, {"average": "samples"}),
        (geometric_mean_score, {"correction": -1}),
        (geometric_mean_score, {"labels": "a"}),
        (geometric_mean_score, {"pos_label": 1, "average": "binary"}),
    ],
)
def test_bad_parameters_are_refused_by_name(metric, params):
    with pytest.raises(ValueError, match=f"{next(iter(params))} must"):
        metric(["a", "b"], ["a", "b"], **params)


X, Y = np.array([[0.0], [1], [4], [5], [2], [3]]), np.array([0, 0, 1, 1, 1, 0])


@pytest.mark.parametrize("holder", [np.asarray, np.ndarray.tolist, sparse.coo_matrix, pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("blank", [-1, None, np.nan])
def test_a_scorer_sees_only_labelled_rows(holder, blank):
    model = LogisticRegression().fit(holder(X), Y)
    y, weights = [0, blank, 1, blank, 1, 0], [1, 2, 3, 4, 5, 6]
    assert labeled_scorer()(model, holder(X), y, sample_weight=weights) == pytest.approx(4 / 15)


@pytest.mark.parametrize(
    "scorer",
    [
        labeled_scorer("neg_log_loss"),
        labeled_scorer(log_loss, response_method="predict_proba", greater_is_better=False),
        labeled_scorer(make_scorer(log_loss, response_method="predict_proba", greater_is_better=False)),
        labeled_scorer(labeled_scorer("neg_log_loss")),
    ],
    ids=["name", "metric", "scorer", "twice"],
)
def test_a_metric_may_be_given_in_any_form(scorer):
    model = LogisticRegression().fit(X, Y)
    expected = -log_loss(Y[:4], model.predict_proba(X[:4]))
    assert pickle.loads(pickle.dumps(scorer))(model, X, [*Y[:4], -1, -1]) == pytest.approx(expected)


class Marked(DummyClassifier):
    def fit(self, X, y):
        self.unlabeled_ = 9
        return super().fit(X, y)


@pytest.mark.parametrize(
    "wrap", [lambda m: m, lambda m: make_pipeline(StandardScaler(), m), lambda m: GridSearchCV(m, {}, cv=2)]
)
def test_the_fitted_estimator_decides_which_rows_are_unlabelled(wrap):
    y = [0, -1, 9, 9, 9, 1]
    assert labeled_scorer()(wrap(Marked()).fit(X, [0, 0, 0, 0, 1, 1]), X, y) == 1 / 3
    assert labeled_scorer()(wrap(DummyClassifier()).fit(X, [0, 0, 0, 0, 1, 1]), X, y) == 1 / 5
    assert labeled_scorer()(wrap(DummyClassifier()).fit(X, [0, 0, 0, 0, -1, -1]), X, y) == 1 / 6


def test_weights_are_routed_to_the_scorer():
    with sklearn.config_context(enable_metadata_routing=True):
        scorer = labeled_scorer(make_scorer(accuracy_score).set_score_request(sample_weight=True))
        model, folds = DummyClassifier().set_fit_request(sample_weight=False), [([0], [1, 2, 3])]
        result = cross_validate(
            model, X[:4], np.array([0, 0, -1, 1]), cv=folds, scoring=scorer, params={"sample_weight": np.arange(4)}
        )
    assert result["test_score"] == [1 / 4]


def test_a_scorer_refuses_what_it_cannot_use():
    with pytest.raises(ValueError, match="LabeledKFold"):
        labeled_scorer()(DummyClassifier().fit(X, Y), X, [-1] * 6)
    with pytest.raises(TypeError, match="to take average"):
        labeled_scorer("f1", average="macro")
    with pytest.raises(TypeError, match="metric must"):
        labeled_scorer(None)

import numpy as np
import pandas as pd
import pytest
from imblearn import combine
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline

from hardcase.imbalanced import (
    SMOTE,
    CostSensitiveClassifier,
    EditedNearestNeighbours,
    RandomOverSampler,
    RandomUnderSampler,
    ResampledClassifier,
)
from hardcase.semi_supervised import LabelSpreading
from tests.imbalanced.test_smote import overlapping

WRAPPERS = {
    "resampled": lambda estimator, **params: ResampledClassifier(estimator, RandomOverSampler(), **params),
    "costs": CostSensitiveClassifier,
}
each_wrapper = pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)


class Recorder(DummyClassifier):
    def fit(self, X, y, sample_weight=None):
        self.seen_ = X, y, sample_weight
        return super().fit(X, y, sample_weight)


@pytest.mark.parametrize("estimator", [LogisticRegression(), RandomForestClassifier(15, random_state=0)], ids=repr)
def test_noise_is_found_to_be_noise(estimator):
    X, y = np.random.default_rng(0).normal(size=(800, 8)), np.arange(800) % 10 == 0
    model = ResampledClassifier(estimator, SMOTE(random_state=0))
    said = cross_val_predict(model, X, y, cv=3, method="predict_proba")[:, 1]
    assert roc_auc_score(y, said) == pytest.approx(0.5, abs=0.09)
    assert said.mean() == pytest.approx(0.1, abs=0.01)


@pytest.mark.parametrize("cv", [None, 3])
@pytest.mark.parametrize(
    "sampler", [RandomOverSampler(), RandomUnderSampler(sampling_strategy={False: 9000})], ids=repr
)
def test_probabilities_are_the_true_ones(sampler, cv):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(12_000, 2))
    truth = expit(1.5 * X[:, 0] - 3.5)
    model = ResampledClassifier(LogisticRegression(), sampler.set_params(random_state=0), cv=cv)
    assert np.abs(model.fit(X, rng.random(len(X)) < truth).predict_proba(X)[:, 1] - truth).mean() < 0.005


def test_weights_follow_their_rows_through_a_chain():
    X, y = overlapping()
    weights = np.arange(len(y)) % 11.0
    model = ResampledClassifier(Recorder(), [SMOTE(random_state=0), EditedNearestNeighbours(sampling_strategy="all")])
    seen, _, seen_weights = model.fit(X, y, weights).estimator_.seen_
    made = SMOTE(random_state=0).fit_resample(X[weights > 0], y[weights > 0])[0]
    smote, cleaner = model.samplers_
    assert_array_equal(seen, made[cleaner.sample_indices_])
    sources = np.r_[np.arange(np.count_nonzero(weights)), smote.parents_[:, 0]][cleaner.sample_indices_]
    assert_array_equal(seen_weights, weights[weights > 0][sources])
    assert_allclose(model.predict_proba(X[:1])[0], np.bincount(y, weights) / weights.sum(), atol=0.003)


def test_a_sampler_that_traces_nothing_works_without_unequal_weights():
    X, y = overlapping()
    model = ResampledClassifier(LogisticRegression(), combine.SMOTEENN(random_state=0))
    assert model.fit(X, y, np.full(len(y), 2)).score(X, y) > 0.75
    with pytest.raises(TypeError, match="sampler must trace its rows"):
        model.fit(X, y, 1 + y)


def test_a_class_too_small_for_folds_is_corrected_by_its_growth_and_warned_of_once():
    X, y = overlapping(sizes=(98, 2))
    with pytest.warns(UserWarning, match="only 2 rows") as caught:
        model = ResampledClassifier(DummyClassifier(), SMOTE()).fit(X, y)
    assert (len(caught), model.calibration_) == (1, None)
    assert_allclose(model.predict_proba(X[:1]), [[0.98, 0.02]])


def test_an_estimator_without_probabilities_keeps_its_decisions():
    X, y = overlapping()
    model = ResampledClassifier(RidgeClassifier(), SMOTE(random_state=0)).fit(X, y)
    plain = RidgeClassifier().fit(*SMOTE(random_state=0).fit_resample(X, y))
    assert not hasattr(model, "predict_proba")
    assert_array_equal(model.decision_function(X), plain.decision_function(X))
    assert_array_equal(model.predict(X), plain.predict(X))
    with pytest.raises(TypeError, match="must have predict_proba"):
        CostSensitiveClassifier(RidgeClassifier()).fit(X, y)


@each_wrapper
def test_a_text_pipeline_works_inside(wrap):
    texts, y = ["see you at lunch"] * 30 + ["win cash now"] * 6, ["ham"] * 30 + ["spam"] * 6
    model = wrap(make_pipeline(CountVectorizer(), LogisticRegression())).fit(texts, y, sample_weight=np.full(36, 2))
    assert model.predict(["see you at lunch", "win cash now"]).tolist() == ["ham", "spam"]


@each_wrapper
@pytest.mark.parametrize("blank", [None, -1])
def test_unlabelled_rows_reach_an_estimator_that_takes_them(wrap, blank):
    X, y = overlapping()
    partial = [label if row < 100 else blank for row, label in enumerate(y.tolist())]
    model = wrap(LabelSpreading(), unlabeled=blank).fit(X, partial)
    assert len(model.estimator_.transduction_) >= len(y)
    assert model.score(X, partial) == model.score(X[:100], y[:100]) > 0.6
    with pytest.raises(ValueError, match="hardcase.semi_supervised" if blank is None else "only the classes of y"):
        wrap(LogisticRegression(), unlabeled=blank).fit(X, partial)


@each_wrapper
def test_class_weights_raise_a_class_and_zero_weights_remove_it(wrap):
    X, y = overlapping()
    plain, heavy = (wrap(LogisticRegression(), class_weight=each).fit(X, y).predict(X) for each in (None, {1: 100}))
    assert np.sum(heavy == 1) > np.sum(plain == 1)
    model = wrap(LogisticRegression()).fit(X, y, sample_weight=y != 1)
    assert (model.classes_.tolist(), set(model.predict(X))) == ([0, 1, 2], {0, 2})


def test_decisions_minimise_the_expected_cost_and_leave_probabilities_alone():
    X, y = overlapping()
    fitted, matrix = LogisticRegression().fit(X, y), [[-1, 1, 4], [9, 0, 1], [2, 30, 0.5]]
    said = fitted.predict_proba(X)
    named = pd.DataFrame(matrix).iloc[::-1, [1, 2, 0]]
    expected = [min(range(3), key=lambda j, p=p: sum(p[i] * matrix[i][j] for i in range(3))) for p in said]
    for costs, decisions in [
        (matrix, expected),
        (named, expected),
        ({1: 3, 2: 0.5}, (said * [1, 3, 0.5]).argmax(axis=1)),
        ("balanced", (said / np.bincount(y)).argmax(axis=1)),
    ]:
        model = CostSensitiveClassifier(FrozenEstimator(fitted), costs).fit(X, y)
        assert_array_equal(model.predict_proba(X), said)
        assert_array_equal(model.predict(X), decisions)


@pytest.mark.parametrize("costs", [np.eye(2), [1, 2, 3], np.full((3, 3), np.nan), {7: 1}, {1: -1}, "cheap", None])
def test_bad_costs_are_refused(costs):
    with pytest.raises(ValueError, match="costs"):
        CostSensitiveClassifier(DummyClassifier(), costs).fit(*overlapping())


@pytest.mark.parametrize(
    "sampler",
    [
        RandomUnderSampler(sampling_strategy=lambda y: {0: 300}),
        SMOTE(sampling_strategy=40 / 360 + 0.001),
        RandomUnderSampler(sampling_strategy=40 / 360 + 0.001),
        [SMOTE(), RandomUnderSampler(sampling_strategy={0: 360, 1: 359})],
    ],
)
def test_a_strategy_that_suits_all_rows_suits_the_inner_folds(sampler):
    X, y = overlapping(sizes=(360, 40))
    said = ResampledClassifier(LogisticRegression(), sampler).fit(X, y).predict_proba(X)
    assert said[:, 1].mean() == pytest.approx(0.1, abs=0.01)


def test_costs_by_boolean_labels_and_weights_beside_a_frozen_estimator():
    X, y = overlapping(sizes=(90, 10))
    y, named = y > 0, pd.DataFrame([[9, 0], [0, 1]], index=[True, False], columns=[False, True])
    frozen = FrozenEstimator(LogisticRegression().fit(X, y))
    assert CostSensitiveClassifier(frozen, named).fit(X, y).cost_matrix_.tolist() == [[0, 1], [9, 0]]
    assert_allclose(CostSensitiveClassifier(frozen).fit(X, y, np.where(y, 9, 1)).cost_matrix_, [[0, 1], [1, 0]])

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import make_circles
from sklearn.dummy import DummyClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.semi_supervised import LabelSpreading, SelfTrainingClassifier

from hardcase._data import read_labels
from hardcase.model_selection import Comparison, compare_with_supervised, hide_labels

pytestmark = pytest.mark.filterwarnings("error")
TRUTH = np.arange(60) % 3
X = np.eye(3)[TRUTH]
Y = hide_labels(TRUTH, 10, random_state=0)


class Scripted(ClassifierMixin, BaseEstimator):
    """Reads the class off one-hot rows, or always says the first class, by whether it was given unlabelled rows."""

    def __init__(self, right_with=True, right_without=True, unlabeled="auto"):
        self.right_with, self.right_without, self.unlabeled = right_with, right_without, unlabeled

    def fit(self, X, y):
        labels = read_labels(y, self.unlabeled)
        self.classes_, self.unlabeled_ = labels.classes, labels.marker
        self.is_right_ = self.right_without if labels.known.all() else self.right_with
        return self

    def predict(self, X):
        return self.classes_[np.asarray(X.argmax(axis=1)).ravel() * self.is_right_]


def compare(*arguments, **params):
    return compare_with_supervised(*arguments, **{"n_repeats": 1, "random_state": 0} | params)


def test_rings_are_helped_by_their_unlabelled_rows():
    rings, truth = make_circles(400, noise=0.03, factor=0.5, random_state=0)
    result = compare(
        LabelSpreading("knn", alpha=0.99, max_iter=5000), rings, hide_labels(truth, 10, random_state=0), n_repeats=2
    )
    assert (result.verdict, result.n_tested, result.n_unlabeled) == ("helped", 20, 380)
    assert_array_equal(result.scores, np.ones(10))


@pytest.mark.parametrize(
    ("right_with", "right_without", "verdict", "gain"),
    [(True, False, "helped", 2 / 3), (False, True, "hurt", -2 / 3), (True, True, "unclear", 0)],
)
def test_verdicts(right_with, right_without, verdict, gain):
    result = compare(Scripted(right_with), X, Y, baseline=Scripted(right_without=right_without))
    assert (result.verdict, result.baseline, result.gain) == (verdict, "Scripted", pytest.approx(gain))


@pytest.mark.parametrize("holder", [np.asarray, sparse.csr_matrix])
def test_beating_a_weak_version_of_itself_is_not_enough(holder):
    result = compare(Scripted(right_without=False), holder(X), Y)
    assert (result.verdict, result.baseline) == ("unclear", "logistic regression")
    assert_allclose(result.baseline_scores["the same estimator"], 1 / 3)


@pytest.mark.parametrize("names", [[-1, 0, 1], ["a", "b", "c"]])
@pytest.mark.parametrize("holder", [list, pd.Series])
def test_no_model_guesses_again_which_rows_are_unlabelled(names, holder):
    y = holder([None if code < 0 else names[code] for code in Y])
    result = compare(make_pipeline(FunctionTransformer(), Scripted()), X, y)
    assert_array_equal([result.scores, *result.baseline_scores.values()], np.ones((3, 5)))


def test_the_estimator_names_the_mark():
    assert compare(Scripted(unlabeled=9), X, np.where(Y < 0, 9, Y)).n_unlabeled == 30


class Precomputed(Scripted):
    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = True
        return tags

    def fit(self, X, y):
        assert X.shape == (len(y), len(y))
        self.votes_ = np.asarray(y)[:, None] == np.arange(3)
        return super().fit(X, y)

    def predict(self, X):
        return super().predict(X @ self.votes_.astype(float))


@pytest.mark.parametrize("holder", [np.asarray, sparse.coo_array])
def test_a_precomputed_graph_is_split_on_both_axes(holder):
    result = compare(Precomputed(), holder(X @ X.T), Y)
    assert_array_equal([result.scores, *result.baseline_scores.values()], np.ones((2, 5)))


def test_raw_text_goes_to_the_estimator_as_it_came():
    texts = [["red rose", "blue sky", "green leaf"][code] for code in TRUTH]
    result = compare(make_pipeline(CountVectorizer(), SelfTrainingClassifier(MultinomialNB())), texts, Y)
    assert (list(result.baseline_scores), result.gain, result.scores.mean()) == (["the same estimator"], 0, 1)


def test_the_interval_is_the_corrected_t_interval():
    result = Comparison(np.array([0.6, 0.7, 0.8, 0.9, 1]), {"b": np.full(5, 0.5)}, "accuracy", 0.95, 5, 500, 9000)
    radius = 2.776445 * (0.025 * (1 / 5 + 1 / 4)) ** 0.5
    assert_allclose(result.interval, [0.3 - radius, 0.3 + radius], atol=1e-6)
    assert str(result).splitlines() == [
        "The unlabelled rows helped.",
        "Mean accuracy on 500 held-out labels, over 5 folds:",
        "  with 9,000 unlabelled rows  0.800",
        "  without: b                  0.500",
        "Gain over b: +0.300 (95% interval +0.006 to +0.594)",
    ]


def test_a_few_labels_that_agree_prove_nothing():
    result = Comparison(np.ones(15), {"b": np.full(15, 0.75)}, "accuracy", 0.95, 2, 8, 100)
    assert result.verdict == "unclear"
    assert (1 - (result.interval[1] - result.gain)) ** 8 == pytest.approx(0.025)


@pytest.mark.parametrize(
    ("estimator", "y", "params", "message"),
    [
        (Scripted(), TRUTH, {}, "must have unlabelled rows"),
        (Scripted(), [None] * 60, {}, "no labels"),
        (DummyClassifier(), Y, {}, "must be semi-supervised"),
        (Scripted(), Y, {"scoring": lambda y, predicted: np.nan}, "smaller n_splits"),
        (Scripted(), Y, {"confidence": 95}, "confidence must"),
        (Scripted(), Y, {"baseline": DummyClassifier(strategy="constant")}, "labelled rows alone"),
    ],
)
def test_a_comparison_that_would_mislead_is_refused(estimator, y, params, message):
    with pytest.raises(ValueError, match=message):
        compare(estimator, X, y, **params)

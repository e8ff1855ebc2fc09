import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.neighbors import KNeighborsClassifier

from hardcase._schemes.safeguard import did_harm, held_out_rows
from hardcase.multiview import CoEMClassifier, CoTrainingClassifier
from hardcase.naive_bayes import NaiveBayes
from hardcase.semi_supervised import EMNaiveBayes, SelfTrainingClassifier
from tests.reference.views import two_views

schemes = pytest.mark.parametrize(
    "scheme",
    [
        SelfTrainingClassifier(NaiveBayes()),
        EMNaiveBayes(),
        CoTrainingClassifier(NaiveBayes(), k_best=20, random_state=0),
        CoTrainingClassifier(NaiveBayes(), variant="two_set", k_best=20),
        CoEMClassifier(NaiveBayes()),
    ],
    ids=repr,
)


@schemes
def test_clusters_that_cut_across_the_classes_leave_the_supervised_fit(scheme):
    X, truth, y = two_views(900, n_classes=2, per_class=40, width=20, gap=2)
    X[:, np.arange(40) % 20 > 1] += np.random.default_rng(1).choice([-3, 3], (900, 1))
    alone = clone(scheme).fit(X[:80], y[:80])
    assert clone(scheme).set_params(safeguard=False).fit(X, y).score(X, truth) < alone.score(X, truth) - 0.1
    assert scheme.fit(X, y).reverted_
    assert_allclose(scheme.predict_proba(X), alone.predict_proba(X), atol=1e-9)
    assert_array_equal(scheme.transduction_[80:], alone.predict(X[80:]))


@schemes
def test_a_fit_that_did_no_harm_is_left_as_it_is(scheme):
    X, _, y = two_views(600, n_classes=2, per_class=20, width=30, gap=1.3)
    assert not scheme.fit(X, y).reverted_
    assert_array_equal(scheme.predict_proba(X), clone(scheme).set_params(safeguard=False).fit(X, y).predict_proba(X))


def test_folds_hold_out_each_row_once_but_never_a_whole_class():
    codes = np.array([0, 1, -1, 0, 2, 1, 0, -1, 0])
    assert [rows.tolist() for rows in held_out_rows(codes, 3)] == [[0, 8], [1, 3], [5, 6]]


@pytest.mark.parametrize(
    ("n_wrong", "n_missed", "expected"), [(1, 0, False), (2, 0, True), (4, 3, False), (5, 3, True)]
)
def test_harm_is_over_one_mistake_more_than_cross_validation_makes(n_wrong, n_missed, expected):
    codes = np.arange(20) % 2

    def supervised(shown, rows):
        assert np.all(shown[rows] == -1)
        return codes[rows] ^ (rows < n_missed)

    assert did_harm(codes, codes ^ (np.arange(20) < n_wrong), supervised) is expected


def test_an_estimator_that_cannot_spare_a_fold_still_fits():
    X, _, y = two_views(n_classes=2, gap=0)
    assert not SelfTrainingClassifier(KNeighborsClassifier(10), class_quota=False, threshold=0).fit(X, y).reverted_

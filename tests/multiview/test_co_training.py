import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier

from hardcase.multiview import CoEMClassifier, CoTrainingClassifier
from hardcase.naive_bayes import NaiveBayes
from hardcase.semi_supervised import EMNaiveBayes
from tests.reference.views import log_odds, two_views, word_views


def best_of_each_class(part, labels, candidates):
    known = list(labels)
    guess, odds = log_odds(GaussianNB().fit(part[known], list(labels.values())), part)
    ranked = sorted(candidates, key=lambda row: -odds[row])
    return {row: label for label in range(3) for row in [row for row in ranked if guess[row] == label][:2]}


def picks(model, number, view):
    history = model.history_
    chosen = (history["round"] == number) & (history["view"] == view)
    return dict(zip(history["row"][chosen], history["label"][chosen], strict=True))


def test_the_pool_version_replays():
    X, _, y = two_views(gap=1)
    model = CoTrainingClassifier(GaussianNB(), pool_size=14, max_iter=8, safeguard=False, random_state=0).fit(X, y)
    waiting = np.random.default_rng(0).permutation(np.flatnonzero(y < 0)).tolist()
    labels, n_conflicts = dict(enumerate(y[:15])), 0
    for number in range(1, 9):
        first, second = (best_of_each_class(part, labels, waiting[:14]) for part in np.hsplit(X, 2))
        conflicts = {row for row in first if second.get(row, first[row]) != first[row]}
        n_conflicts += len(conflicts)
        for view, own in enumerate([first, second]):
            kept = {row: label for row, label in own.items() if row not in conflicts}
            assert picks(model, number, view) == kept
            assert np.all(model.labeled_iter_[:, list(kept)] == number)
            labels |= kept
        waiting = [row for row in waiting if row not in labels]
    assert n_conflicts > 0
    assert model.estimators_[0].class_count_.sum() == len(labels)


def test_the_two_set_version_replays():
    X, _, y = two_views()
    model = CoTrainingClassifier(GaussianNB(), variant="two_set", max_iter=8).fit(X, y)
    sets = [dict(enumerate(y[:15])) for _ in range(2)]
    for number in range(1, 9):
        for view, part in enumerate(np.hsplit(X, 2)):
            pupil = sets[1 - view]
            expected = best_of_each_class(part, sets[view], set(range(len(y))) - set(pupil))
            assert picks(model, number, view) == expected
            pupil |= expected
    for estimator, rounds, labels in zip(model.estimators_, model.labeled_iter_, sets, strict=True):
        assert_array_equal(estimator.class_count_, np.bincount(list(labels.values())))
        assert set(np.flatnonzero(rounds >= 0)) == set(labels)


@pytest.mark.parametrize("variant", ["pool", "two_set"])
def test_a_small_pool_drains_the_unlabeled_rows_once(variant):
    X, _, y = two_views(60, gap=9)
    model = CoTrainingClassifier(NaiveBayes(), None, variant, pool_size=4, max_iter=None).fit(X, y)
    assert model.termination_condition_ == "all_labeled"
    assert [each.class_count_.sum() for each in model.estimators_] == [60, 60]


def test_quotas_give_the_papers_one_and_three():
    X, _, y = two_views(400, n_classes=2)
    model = CoTrainingClassifier(NaiveBayes(), k_best=4, max_iter=5, class_quota={0: 3, 1: 1}, random_state=0).fit(X, y)
    assert np.bincount(model.history_["label"]).tolist() == [30, 10]


def test_a_list_of_estimators_must_fit_the_views():
    X, _, y = two_views()
    with pytest.raises(ValueError, match="one for each of 2; got 3"):
        CoTrainingClassifier([NaiveBayes()] * 3).fit(X, y)
    with pytest.raises(TypeError, match=r"estimator\[1\] must have predict_proba and take sample_weight"):
        CoEMClassifier([NaiveBayes(), KNeighborsClassifier()]).fit(X, y)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("estimator", [NaiveBayes("multinomial"), MultinomialNB(alpha=0.1)], ids=["soft", "copied"])
def test_on_identical_views_each_half_round_of_co_em_is_a_step_of_em(estimator):
    X, _, y = two_views()
    X = np.round(X).clip(0)
    model = CoEMClassifier(estimator, [slice(None)] * 2, unlabeled_weight=0.7, max_iter=3, tol=0, min_spread=0).fit(
        X, y
    )
    for fitted, steps in zip(model.estimators_, (4, 5), strict=True):
        em = EMNaiveBayes("multinomial", 0.7, max_iter=steps, tol=0).fit(X, y)
        assert_allclose(fitted.predict_proba(X), em.predict_proba(X), atol=1e-7)


def test_co_em_stops_once_its_labels_settle():
    X, truth, y = two_views(gap=6)
    model = CoEMClassifier(NaiveBayes()).fit(X, y)
    assert model.n_iter_ < 10
    assert_array_equal(model.transduction_, truth)


def test_faint_labels_do_not_fade_into_one_class():
    X, truth, y = word_views()
    assert CoEMClassifier(NaiveBayes(), min_spread=0, safeguard=False).fit(X / 30, y).score(X / 30, truth) < 0.6
    assert CoEMClassifier(NaiveBayes(), safeguard=False).fit(X / 30, y).score(X / 30, truth) > 0.9

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import binomtest
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from hardcase.naive_bayes import NaiveBayes
from hardcase.semi_supervised import GoldmanZhouClassifier
from tests.reference.views import two_views

TREE = DecisionTreeClassifier(min_samples_leaf=4, random_state=0)
WEAK = DecisionTreeClassifier(max_depth=1, random_state=0)


def wilson(is_right):
    return binomtest(int(is_right.sum()), len(is_right)).proportion_ci(method="wilson")


def held_out(estimator, X, y):
    return cross_val_predict(estimator, X, y, cv=LeaveOneOut()) == y


def test_the_first_lesson_is_recomputed_from_scratch():
    X, _, y = two_views(300, per_class=14, gap=2)
    model = GoldmanZhouClassifier(TREE, WEAK, n_folds=42, max_iter=1).fit(X, y)
    leaves, is_right = TREE.fit(X[:42], y[:42]).apply(X), held_out(TREE, X[:42], y[:42])
    bar = wilson(held_out(WEAK, X[:42], y[:42]))
    intervals = {leaf: wilson(is_right[leaves[:42] == leaf]) for leaf in np.unique(leaves)}
    guesses = TREE.predict(X)
    offered = [row for row in range(42, 300) if intervals[leaves[row]].low > bar.low]
    offered.sort(key=lambda row: -intervals[leaves[row]].low)
    quota = np.bincount(guesses[offered], minlength=3).min()
    offered = [row for label in range(3) for row in [row for row in offered if guesses[row] == label][:quota]]
    size, mislabels, accepted = 42, 0, []
    for leaf, (low, _) in sorted(intervals.items(), key=lambda item: -item[1].low):
        rows = [row for row in offered if leaves[row] == leaf]
        m, w = size + len(rows), mislabels + (1 - low) * len(rows)
        if w < m / 2 and m * (1 - 2 * w / m) ** 2 > size * (1 - 2 * mislabels / size) ** 2:
            size, mislabels, accepted = m, w, accepted + rows
    assert 0 < len(accepted) < 258
    assert np.flatnonzero(model.labeled_iter_[1] == 1).tolist() == sorted(accepted)


@pytest.mark.parametrize("strong", [NaiveBayes(), make_pipeline(StandardScaler(), TREE)], ids=["bayes", "tree"])
@pytest.mark.parametrize("pupil", [0, 1])
def test_every_accepted_cell_passes_both_tests(strong, pupil):
    X, truth, y = two_views(400, per_class=20)
    model = GoldmanZhouClassifier(*((strong, WEAK) if pupil else (WEAK, strong))).fit(X, y)
    assert model.score(X, truth) > 0.8
    assert np.sum(model.labeled_iter_[pupil] > 0) > 100
    for teacher, rounds in zip(["second", "first"], model.labeled_iter_, strict=True):
        cells = [cell for cell in model.history_ if cell["teacher"] == teacher]
        sizes = np.cumsum([60, *(cell["n_rows"] for cell in cells)])
        mislabels = np.cumsum([0, *(cell["n_rows"] * (1 - cell["lower"]) for cell in cells)])
        assert sizes[-1] == np.sum(rounds >= 0)
        assert all(cell["upper"] > cell["lower"] > cell["pupil_lower"] for cell in cells)
        assert np.all(mislabels < sizes / 2)
        assert np.all(np.diff(sizes * (1 - 2 * mislabels / sizes) ** 2) > 0)


def test_with_no_unlabelled_rows_the_more_reliable_cell_decides():
    X, y, _ = two_views(45, gap=1.5)
    fresh = two_views(200, gap=1.5, seed=1)[0]
    model = GoldmanZhouClassifier(TREE, NaiveBayes(), n_folds=45).fit(X, y)
    tree, bayes = TREE.fit(X, y), NaiveBayes().fit(X, y)
    midpoints = []
    for at, (estimator, cell) in enumerate([(tree, tree.apply), (bayes, bayes.predict)]):
        is_right = held_out(estimator, X, y)
        assert_allclose(model.intervals_[at], wilson(is_right))
        cells = tree.apply(X) if estimator is tree else cross_val_predict(bayes, X, y, cv=LeaveOneOut())
        each = {name: sum(wilson(is_right[cells == name])) for name in np.unique(cells)}
        midpoints.append([each[name] for name in cell(fresh)])
    expected = np.where(np.greater_equal(*midpoints), tree.predict(fresh), bayes.predict(fresh))
    assert_array_equal(model.predict(fresh), expected)

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.semi_supervised import LabelSpreading

from hardcase._data import read_labels
from hardcase.metrics import labeled_scorer
from hardcase.model_selection import LabeledKFold


def folds_of(y, *arguments, **params):
    return [(train.tolist(), test.tolist()) for train, test in LabeledKFold(*arguments, **params).split(y, y)]


@given(st.lists(st.sampled_from([-1, 0, 1, 2, 3, None]), max_size=30), st.integers(2, 4), st.booleans())
@pytest.mark.filterwarnings("ignore:A class with one")
def test_folds_are_even_and_training_sets_read_as_the_whole(more, n_splits, shuffle):
    y = [0, 1, 1, 1, 1, *more]
    whole, folds = read_labels(y, "auto"), folds_of(y, n_splits, shuffle=shuffle, random_state=0 if shuffle else None)
    testable = [row for row, label in enumerate(y) if whole.known[row] and y.count(label) > 1]
    assert sorted(row for _, test in folds for row in test) == testable
    counts = np.array([np.bincount(whole.codes[test], minlength=5) for _, test in folds])
    assert len(counts) == n_splits
    assert np.ptp(counts, axis=0).max() <= 1
    assert np.ptp(counts.sum(axis=1)) <= 1
    for train, test in folds:
        assert sorted(train + test) == list(range(len(y)))
        part = read_labels([y[row] for row in train], "auto")
        assert part.marker == whole.marker
        assert_array_equal(part.codes, whole.codes[train])


def test_separable_rows_with_eight_labels_score_one():
    truth = np.arange(40) % 2
    X, y = np.random.default_rng(0).normal(10 * truth[:, None], 1, (40, 2)), np.r_[truth[:8], [-1] * 32]
    params = {"cv": LabeledKFold(), "scoring": labeled_scorer("accuracy"), "error_score": "raise"}
    assert_array_equal(cross_val_score(LabelSpreading(gamma=0.5), X, y, **params), [1] * 5)
    assert GridSearchCV(LabelSpreading(), {"gamma": [0.1, 0.5]}, **params).fit(X, y).best_score_ == 1


@pytest.mark.parametrize("holder", [list, pd.Series, pl.Series])
def test_any_mark_gives_the_same_folds(holder):
    expected = folds_of([0, -1, 1, 0, 1], 2)
    assert folds_of(holder(["a", None, "b", "a", "b"]), 2) == expected
    assert folds_of(holder([-1, 9, 1, -1, 1]), 2, unlabeled=9) == expected


def test_a_seed_fixes_the_shuffle():
    first, again, other = (folds_of([0, 1] * 20, shuffle=True, random_state=seed) for seed in (0, 0, 1))
    assert first == again != other


def test_a_lone_label_is_reported():
    with pytest.warns(UserWarning, match=r"never tested: \['b'\]"):
        assert folds_of(["a", "b", "a"], 2) == [([1, 2], [0]), ([0, 1], [2])]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: LabeledKFold(1), "n_splits must be at least 2"),
        (lambda: LabeledKFold(random_state=0), "unless shuffle=True"),
        (lambda: folds_of([0, 0, 1, 1, -1, -1]), "at most the 4 labelled rows"),
        (lambda: folds_of([-1] * 9), "no labels"),
        (lambda: LabeledKFold().split([0]), "y must be given"),
        (lambda: LabeledKFold().split([0], [0, 1]), "inconsistent"),
    ],
)
def test_impossible_folds_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()

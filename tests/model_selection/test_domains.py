import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

from hardcase.model_selection import DomainKFold
from hardcase.transfer import CORALClassifier


@given(st.integers(0, 2**32), st.sampled_from([None, 2, 3]))
def test_each_labelled_source_row_is_tested_once_without_its_domain(seed, n_splits):
    rng = np.random.default_rng(seed)
    domains = np.r_[0, 1, 2, rng.integers(-2, 6, 40)]
    y = np.r_[0, 1, 2, rng.integers(-1, 3, 40)]
    splitter = DomainKFold(n_splits)
    folds = list(splitter.split(domains, y, domains))
    assert len(folds) == splitter.get_n_splits(domains, y, sample_domain=domains)
    assert sorted(np.concatenate([test for _, test in folds])) == list(np.flatnonzero((y >= 0) & (domains >= 0)))
    for train, test in folds:
        assert_array_equal(train, np.flatnonzero(~np.isin(domains, domains[test])))


def test_domains_can_be_names():
    folds = DomainKFold().split(range(4), groups=pd.Series(["b", "a", "b", "c"], dtype="category"))
    assert [test.tolist() for _, test in folds] == [[1], [0, 2], [3]]


@pytest.mark.parametrize(
    ("n_splits", "groups", "message"),
    [
        (None, None, "needs each row's domain"),
        (None, [0, 0, -1], "at least 2 labelled source domains to split; got 1"),
        (3, [0, 1, 1], "at least 3 labelled source domains"),
        (None, [0, 1], "inconsistent numbers"),
        (None, [0, 1, None], "missing value at row 2"),
        (1, [0, 1, 2], "n_splits"),
    ],
)
def test_bad_input_is_named(n_splits, groups, message):
    with pytest.raises(ValueError, match=message):
        DomainKFold(n_splits).split(range(3), [0, 1, 0], groups)


@pytest.mark.parametrize("classes", [[0, 1], [-1, 1], ["a", "b"], [False, True]], ids=str)
def test_a_rehearsal_lets_a_method_adapt_to_the_held_out_domain_without_its_labels(classes):
    codes, domains = np.arange(120) % 2, np.repeat([5, 8, -1], 40)
    X = (6 * codes + 100 * domains + np.random.default_rng(0).normal(size=120))[:, None]
    X2, y2, domains2, folds = DomainKFold(unlabeled=None).rehearse(X, np.array(classes)[codes], domains)
    for train, test in folds:
        target = train[domains2[train] < 0]
        assert_array_equal(X2[target], X2[test])
        assert pd.isna(y2[target]).all()
        assert not np.isin(X2[np.setdiff1d(train, target)], X2[test]).any()
    model, metadata = CORALClassifier(LogisticRegression()), {"sample_domain": domains2}
    assert list(cross_val_score(model, X2, y2, cv=folds, params=metadata, scoring="accuracy")) == [1, 1]

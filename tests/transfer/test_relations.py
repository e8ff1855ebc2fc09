import pickle
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.model_selection import GridSearchCV

from hardcase.model_selection import LabeledKFold
from hardcase.transfer import RelationTransfer
from hardcase.transfer._relations import _all_maps, _Network

N = 60


def network(seed, n_pairs=300):
    """Three random relations, and pairs whose class says if the walk "a, b reversed" or the walk "c, c" joins them."""
    rng = np.random.default_rng(seed)
    a, b, c = (rng.random((N, N)) < 0.07 for _ in range(3))
    pairs = rng.integers(N, size=(n_pairs, 2))
    return (a, b, c), pairs, np.where(a @ b.T, 1, 2 * (c @ c))[*pairs.T]


def task(target_seed, n_labels):
    (a, b, c), source_pairs, ys = network(0)
    (x, y, z), target_pairs, yt = network(target_seed)
    unrelated = np.random.default_rng(9).random((N, N)) < 0.07
    target = {"z": sparse.coo_array(z), "unrelated": unrelated, "y": sparse.csc_matrix(y.T), "x": x}
    labels = np.r_[ys, np.where(np.arange(300) < n_labels, yt, -1)]
    rows = np.r_[source_pairs, target_pairs], labels, np.repeat([0, -1], 300)
    return RelationTransfer({"a": a, "b": b, "c": c}, target), rows, yt


def test_on_a_renamed_copy_the_best_loss_is_at_most_the_sources():
    model, rows, _ = task(0, 300)
    model.fit(*rows)
    assert model.mapping_loss_ <= model.source_loss_ + 1e-12
    assert model.mapping_ == {"a": ("x", False), "b": ("y", True), "c": ("z", False)}


def test_few_labels_in_a_new_network_find_the_rules():
    model, (X, y, domains), truth = task(1, 40)
    model.fit(X, y, domains)
    assert np.mean(model.transduction_[300:] == truth) > 0.97
    assert [model.walks_[at] for at in model.coef_[1:].argmax(axis=1)] == [("x", "y"), ("z", "z")]
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X[340:]), model.transduction_[340:])
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)


def test_features_count_walks():
    relations, pairs, _ = network(0)
    steps = [step * 1 for relation in relations for step in (relation, relation.T)]
    counts = [*steps, *(first @ second for first, second in product(steps, repeat=2))]
    features = _Network(dict(enumerate(relations)), "relations").features(pairs)
    assert_allclose(features[:, :-1], np.log1p([count[*pairs.T] for count in counts]).T)


def test_every_one_to_one_map_is_tried_once():
    directed = np.eye(3, k=1)
    maps = _all_maps(2, _Network({"a": directed, "b": directed, "symmetric": np.eye(3)}, "target"), 100)
    expected = [each for each in product([-1, 0, 1, 2, 3, 4], repeat=2) if each[0] // 2 != each[1] // 2 or each[0] < 0]
    assert sorted(map(tuple, maps)) == expected


def test_a_search_tunes_it_on_the_targets_labels():
    model, (X, y, domains), _ = task(1, 40)
    folds = [(np.r_[:300, train + 300], test + 300) for train, test in LabeledKFold(2).split(X[300:], y[300:])]
    search = GridSearchCV(model, {"C": [1, 10]}, cv=folds, error_score="raise").fit(X, y, sample_domain=domains)
    assert search.best_score_ > 0.9


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"source_relations": dict.fromkeys(range(40), np.eye(N))}, "max_maps is 100000, but there are more"),
        ({"target_relations": {}}, "target_relations must be a dict"),
        ({"target_relations": {"a": np.eye(N), "b": np.eye(N, 3)}}, r"square matrices of one size.*\(60, 3\) for 'b'"),
        ({"target_relations": {"a": -np.eye(N)}}, "non-negative"),
        ({"target_relations": {"a": np.eye(5)}}, "positions among the 5 entities of target_relations"),
        ({"C": 0}, "C must be"),
    ],
)
def test_bad_parameters_are_named(change, message):
    model, rows, _ = task(1, 25)
    with pytest.raises((TypeError, ValueError), match=message):
        model.set_params(**change).fit(*rows)


def test_bad_rows_are_named():
    model, (X, y, domains), _ = task(1, 25)
    for rows, message in [
        ((X + 0.5, y, domains), "positions among"),
        ((np.c_[X, X], y, domains), "two columns"),
        ((X[:300], y[:300]), "needs target rows"),
        ((X[300:], y[300:], domains[300:]), "needs labelled source rows"),
        ((X, np.where(domains < 0, -1, y), domains), "needs labelled target rows"),
        ((X, np.r_[-1, y[1:]], domains), "label every source pair"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(*rows)

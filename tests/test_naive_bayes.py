import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import softmax
from sklearn import naive_bayes as peers

from hardcase.naive_bayes import NaiveBayes

MODELS = ["auto", "multinomial", "bernoulli", "categorical", "gaussian"]


def counts(n_rows=200, n_classes=3, seed=0):
    rng = np.random.default_rng(seed)
    y = np.arange(n_rows) % n_classes
    return rng.binomial(3, rng.uniform(0.3, 0.7, (n_classes, 6))[y]).astype(float), y


def mixed(n_rows=120):
    rng = np.random.default_rng(0)
    y = np.arange(n_rows) % 3
    columns = {
        "size": rng.normal(y, 1),
        "flag": rng.random(n_rows) < 0.2 + 0.3 * y,
        "colour": np.array(list("abcd"))[y + rng.integers(2, size=n_rows)],
    }
    return pd.DataFrame(columns), y


@pytest.mark.parametrize("n_classes", [2, 7, 20])
@pytest.mark.parametrize("holder", [np.asarray, np.float32, sparse.csr_array])
@pytest.mark.parametrize(
    ("ours", "peer"),
    [
        (NaiveBayes("multinomial"), peers.MultinomialNB(alpha=0.1)),
        (NaiveBayes("bernoulli", binarize=1), peers.BernoulliNB(alpha=0.1, binarize=1)),
        (NaiveBayes("gaussian"), peers.GaussianNB(var_smoothing=0)),
    ],
    ids=["multinomial", "bernoulli", "gaussian"],
)
def test_agrees_with_scikit_learn(ours, peer, holder, n_classes):
    X, y = counts(12_000, n_classes)
    weights = np.random.default_rng(0).random(len(y))
    expected = peer.fit(X, y, weights).predict_joint_log_proba(X)
    assert_allclose(ours.fit(holder(X), y, weights).predict_joint_log_proba(holder(X)), expected)
    assert_allclose(ours.predict_log_proba(holder(X[:99])), peer.predict_log_proba(X[:99]))
    for name in ("class_count_", "feature_count_", "feature_log_prob_", "theta_", "var_"):
        assert hasattr(ours, name) == hasattr(peer, name)
        assert_allclose(getattr(ours, name, 0), getattr(peer, name, 0))


def test_mixed_columns_multiply():
    X, y = mixed()
    codes = np.unique(X["colour"], return_inverse=True)[1][:, None]
    parts = [
        (peers.GaussianNB(var_smoothing=0), X[["size"]]),
        (peers.BernoulliNB(alpha=0.1), X[["flag"]]),
        (peers.CategoricalNB(alpha=0.1), codes),
    ]
    expected = softmax(sum(peer.fit(part, y).predict_joint_log_proba(part) for peer, part in parts), axis=1)
    for table in (X, pl.from_pandas(X), X.to_numpy(object), X.to_numpy(object).tolist()):
        model = NaiveBayes().fit(table, y)
        assert_allclose(model.predict_proba(table), expected)
    assert model.feature_models_.tolist() == ["gaussian", "bernoulli", "categorical"]
    assert model.categories_ == {2: list("abcd")}
    assert_allclose(model.category_count_[2], parts[2][0].category_count_[0])


def test_sparse_data_is_multinomial_unless_it_is_negative():
    X, y = counts()
    assert set(NaiveBayes().fit(sparse.csr_array(X), y).feature_models_) == {"multinomial"}
    assert set(NaiveBayes().fit(sparse.csr_array(-X), y).feature_models_) == {"gaussian"}
    with pytest.raises(ValueError, match=r"Negative values.*got -3"):
        NaiveBayes("multinomial").fit(-X, y)


@pytest.mark.parametrize("model", MODELS)
def test_costs_change_only_the_prior(model):
    X, y = counts()
    plain = NaiveBayes(model).fit(X, y).predict_proba(X) * [1, 7, 0.5]
    costly = NaiveBayes(model, class_weight={1: 7, 2: 0.5}).fit(X, y)
    assert_allclose(costly.predict_proba(X), plain / plain.sum(axis=1, keepdims=True))
    balanced = NaiveBayes(model, class_weight="balanced").fit(X, y == 0)
    assert_allclose(np.exp(balanced.class_log_prior_), 0.5)


@given(st.sampled_from(MODELS), st.integers(0, 99))
def test_weights_are_repeated_rows(model, seed):
    X, y = counts(15, seed=seed)
    X[seed % 15, 0] = np.nan
    repeats = np.r_[1, 1, 1, np.random.default_rng(seed).integers(3, size=12)]
    repeated = NaiveBayes(model).fit(X.repeat(repeats, axis=0), y.repeat(repeats))
    assert_allclose(NaiveBayes(model).fit(X, y, repeats).predict_proba(X), repeated.predict_proba(X), atol=1e-9)


@given(st.sampled_from(MODELS), st.integers(0, 99), st.lists(st.integers(1, 29), unique=True, max_size=4))
def test_batches_equal_one_fit_whatever_they_bring(model, seed, cuts):
    X, y = counts(30, seed=seed)
    X[:, 1], X[:20, 2], X[:10, 3] = X[:, 1] > 1, X[:20, 2] > 1, np.nan
    y = np.array(["b", "ccc", "a"])[np.sort(y)]
    streamed = NaiveBayes(model)
    for rows in np.split(np.arange(30), sorted(cuts)):
        streamed.partial_fit(X[rows], y[rows].tolist())
    whole = NaiveBayes(model).fit(X, y)
    assert_array_equal(streamed.classes_, whole.classes_)
    assert_array_equal(streamed.feature_models_, whole.feature_models_)
    assert_allclose(streamed.predict_proba(X), whole.predict_proba(X), atol=1e-9)


def test_a_declared_class_has_a_column_of_zeros():
    X, y = counts()
    assert not NaiveBayes().partial_fit(X, y, classes=[0, 1, 2, 9]).predict_proba(X)[:, 3].any()


@pytest.mark.parametrize(("bad", "label"), [(np.inf, 5), (1e200, 5), (1.0, None), (1.0, "text")])
def test_a_refused_batch_changes_nothing(bad, label):
    X, y = mixed()
    model = NaiveBayes().fit(X, y)
    before = model.predict_proba(X)
    with pytest.raises((ValueError, TypeError), match=r"^[Xy] must"):
        model.partial_fit(X[:1].assign(size=bad, colour="new"), [label])
    assert_array_equal(model.predict_proba(X), before)
    assert model.categories_ == {2: list("abcd")}


@pytest.mark.parametrize("model", ["auto", "bernoulli", "categorical", "gaussian"])
def test_a_missing_value_drops_out(model):
    X, y = counts()
    X[:, 0] = X[:, 0] > 1
    blanked = X.copy()
    blanked[:, 0] = np.nan
    expected = NaiveBayes(model).fit(X[:, 1:], y).predict_proba(X[:, 1:])
    assert_allclose(NaiveBayes(model).fit(X, y).predict_proba(blanked), expected)
    assert_allclose(NaiveBayes(model).fit(blanked, y).predict_proba(X), expected)
    blanked[:99, 0] = X[:99, 0]
    partly, known = (NaiveBayes(model).fit(*part) for part in [(blanked[:, :1], y), (X[:99, :1], y[:99])])
    assert_allclose(*(each.predict_joint_log_proba(X[:, :1]) - each.class_log_prior_ for each in (partly, known)))


def test_an_unseen_category_is_missing():
    X, y = mixed()
    model = NaiveBayes().fit(X, y)
    assert_allclose(model.predict_proba(X.assign(colour="z")), model.predict_proba(X.assign(colour=None)))


@pytest.mark.parametrize("holder", [np.asarray, sparse.csr_array])
def test_units_offsets_and_constant_columns_change_nothing(holder):
    X, y = counts()
    X[5, 0] = np.nan
    moved = np.c_[X * [1, 1e-9, 1e9, 1, 1, 1] + [1.7e9, 0, 0, -1e12, 0, 0], np.full(len(y), 0.1)]
    model = NaiveBayes("gaussian").fit(holder(moved), y)
    moved[:, -1] = 50
    assert_allclose(model.predict_proba(holder(moved)), NaiveBayes("gaussian").fit(X, y).predict_proba(X))


@pytest.mark.parametrize("first", [0, 1])
def test_integer_categories_are_read_like_any_others(first):
    X, y = counts()
    model = NaiveBayes("categorical").fit(X.astype(int) + first, y)
    X[:2, 0] = -1, 9
    assert_array_equal(model.predict_proba(X.astype(int)), model.predict_proba(X))


@pytest.mark.parametrize("holder", [np.asarray, sparse.csr_array])
def test_a_column_of_flags_reads_any_later_value_as_a_flag(holder):
    X, y = counts()
    expected = NaiveBayes("bernoulli").fit(X > 1, y).predict_proba(X - 1)
    assert_allclose(NaiveBayes().fit(X > 1, y).predict_proba(holder(X - 1)), expected)

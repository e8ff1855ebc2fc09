import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_classification
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from hardcase.ensemble import bias_variance

X, y = make_classification(200, 6, flip_y=0.2, random_state=0)
HALVES = X[:100], y[:100], X[100:], y[100:]


@pytest.mark.parametrize("estimator", [DecisionTreeRegressor(), DecisionTreeClassifier(max_depth=2)], ids=repr)
def test_squared_loss_is_bias_plus_variance_in_every_row(estimator):
    loss, bias, variance = bias_variance(estimator, *HALVES, loss="squared", n_rounds=20, per_row=True, random_state=0)
    assert variance.mean() > 0.01
    assert_allclose(loss, bias + variance, atol=1e-12)


def test_zero_one_variance_helps_where_the_mode_is_wrong():
    loss, bias, variance = bias_variance(DecisionTreeClassifier(), *HALVES, n_rounds=20, per_row=True, random_state=0)
    assert set(bias[variance < 0.5]) == {0, 1}
    assert set(bias[variance == 0.5]) == {0.5}
    assert_allclose(loss, bias + (1 - 2 * bias) * variance, atol=1e-12)


@pytest.mark.parametrize(("train_size", "factor"), [(None, 1 / 100), (20, (100 - 20) / 99 / 20)])
def test_the_variance_of_a_mean_has_its_closed_form_far_from_zero(train_size, factor):
    targets = 1e9 + X[:100, 0]
    arguments = DummyRegressor(), X[:100], targets, X[:1], [targets.mean() + 3], "squared"
    result = bias_variance(*arguments, n_rounds=1000, train_size=train_size, random_state=0)
    assert result.variance == pytest.approx(targets.var() * factor, rel=0.15)
    assert result.bias == pytest.approx(9, rel=0.02)


def test_a_majority_vote_has_the_binomial_variance():
    # Two or three of three draws from a, a, b are b with probability 7/27.
    result = bias_variance(DummyClassifier(), X[:3], list("aab"), X[:3], list("abc"), n_rounds=1000, random_state=0)
    assert_allclose(result, [2 / 3, 2 / 3, 7 / 27], atol=0.04)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"estimator": DummyRegressor()}, 'loss must be "squared"'),
        ({"y_test": y[100:].astype(str)}, "y_test must hold some of the classes"),
        ({"y_test": y[:3]}, "inconsistent numbers"),
        ({"train_size": 101}, "train_size must be at most 100"),
        ({"n_rounds": 1}, "n_rounds must be at least 2"),
    ],
)
def test_bad_arguments_are_named(changes, message):
    arguments = dict(zip(["X", "y", "X_test", "y_test"], HALVES, strict=True), estimator=DummyClassifier())
    with pytest.raises(ValueError, match=message):
        bias_variance(**arguments | changes)

"""Splitting an estimator's loss into bias and variance (Geman et al., 1992; Domingos, 2000).

With g the prediction of a model fitted on a random training set:

    squared:   E(y - g)^2 = (y - E g)^2 + Var g
    zero-one:  bias = [mode g != y],  variance = P(g != mode g)

For two classes, the zero-one loss of a row is bias + (1 - 2 bias) variance.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_array, check_consistent_length

from hardcase._data import (
    Array,
    Data,
    Labels,
    RandomState,
    check_choice,
    check_flag,
    check_integer,
    find_class,
    read_classes,
)
from hardcase._schemes import (
    Learner,
    Member,
    SharedRows,
    count_rows,
    count_values,
    hold_rows,
    map_fits,
    member_seeds,
    probabilities,
    select_columns,
    select_rows,
    votes,
)


class BiasVariance(NamedTuple):
    """What `bias_variance` returns: three means over the test rows, or three arrays with `per_row`."""

    #: The expected loss.
    loss: Any
    #: The loss of the mean or modal prediction, which includes the noise in the labels.
    bias: Any
    #: The expected loss of a prediction against that mean or mode.
    variance: Any


def bias_variance(
    estimator: Any,
    X: Data,
    y: Data,
    X_test: Data,
    y_test: Data,
    loss: str = "zero_one",
    *,
    n_rounds: int = 100,
    train_size: int | None = None,
    per_row: bool = False,
    n_jobs: int | None = None,
    random_state: RandomState = None,
    verbose: bool | int = False,
) -> BiasVariance:
    """Estimate how much of an estimator's loss is systematic, and how much comes from the luck of its training set.

    Parameters
    ----------
    estimator : estimator
        A classifier, or for the squared loss also a regressor. Copies of it are fitted.
    X, y : array-like
        The rows that training sets are drawn from.
    X_test, y_test : array-like
        The rows on which the loss is measured. Noise in `y_test` counts as bias.
    loss : {"zero_one", "squared"}, default="zero_one"
        For a classifier, the squared loss is that of its probabilities, summed over classes: the Brier score.
    n_rounds : int, default=100
        The number of training sets.
    train_size : int, optional
        Draw this many rows without replacement, which is close to independent sets if `X` is much larger. By default
        each set is a bootstrap sample.
    per_row : bool, default=False
        Whether to return a value for each test row in place of the means.
    n_jobs : int, optional
        The threads that the fits share. By default, all cores.
    random_state : int, RandomState or Generator, optional
        Seeds the draws and each copy.
    verbose : bool, default=False
        Whether to show a progress bar.

    Returns
    -------
    BiasVariance
        The named tuple ``(loss, bias, variance)``.

    Examples
    --------
    >>> from hardcase.ensemble import bias_variance
    >>> from sklearn.dummy import DummyRegressor
    >>> always_zero = DummyRegressor(strategy="constant", constant=0)
    >>> bias_variance(always_zero, [[0], [1]], [2, 4], [[0]], [3], loss="squared")
    BiasVariance(loss=9.0, bias=9.0, variance=0.0)
    """
    is_squared = check_choice("loss", loss, ("zero_one", "squared")) == "squared"
    per_row, X, X_test = check_flag("per_row", per_row), hold_rows(X), hold_rows(X_test)
    n_rows, learner = count_rows(X), Learner(estimator)
    size = n_rows if train_size is None else check_integer("train_size", train_size, high=n_rows)
    seeds = member_seeds(random_state, check_integer("n_rounds", n_rounds, low=2, high=2**31))
    if is_classifier(estimator):
        truth, refit = _classification(estimator, X, y, X_test, y_test, probabilities if is_squared else votes)
    elif is_squared:
        truth, refit = _regression(learner, X, y, X_test, y_test)
    else:
        raise ValueError(f'loss must be "squared" unless estimator is a classifier; got {loss!r} for {estimator!r}')

    def play(seed: int) -> Array:
        return refit(np.sort(np.random.default_rng(seed).choice(n_rows, size, replace=train_size is None)), seed)

    n_values = count_values(X) * size // n_rows + count_values(X_test)
    predictions = map_fits([learner], play, seeds, n_jobs=n_jobs, n_values=n_values, verbose=verbose)
    parts = (_split_squared if is_squared else _split_zero_one)(predictions, truth)
    return parts if per_row else BiasVariance(*(float(part.mean()) for part in parts))


_Refit = Callable[[Array, int], Array]


def _classification(estimator: Any, X: Data, y: Data, X_test: Data, y_test: Data, scorer: Any) -> tuple[Array, _Refit]:
    """The truth as one column for each class. A last one stands for the test classes that `y` lacks."""
    labels = read_classes(y, count_rows(X))
    n_classes, learner = len(labels.classes), Learner(estimator, classes=labels.classes)
    truth = np.zeros((count_rows(X_test), n_classes + 1))
    truth[np.arange(len(truth)), _codes_among(read_classes(y_test, len(truth)), labels.classes)] = 1
    training, test = SharedRows(X), SharedRows(X_test)

    def refit(rows: Array, seed: int) -> Array:
        return scorer(*test.pose(*learner.fit(training, labels.codes, rows=rows, seed=seed)), n_classes + 1)

    return truth, refit


def _codes_among(labels: Labels, classes: Array) -> Array:
    found = [find_class(label, classes) for label in labels.classes]
    if all(code is None for code in found):
        raise ValueError(
            f"y_test must hold some of the classes of y, {classes.tolist()}; got {labels.classes.tolist()}"
        )
    return np.array([len(classes) if code is None else code for code in found])[labels.codes]


def _regression(learner: Learner, X: Data, y: Data, X_test: Data, y_test: Data) -> tuple[Array, _Refit]:
    y = check_array(y, dtype=np.float64, ensure_2d=False, input_name="y")
    truth = check_array(y_test, dtype=np.float64, ensure_2d=False, input_name="y_test")
    check_consistent_length(X, y)
    check_consistent_length(X_test, truth)
    truth = truth.reshape(len(truth), -1)
    if y[0].size != truth[0].size:
        raise ValueError(f"y_test must have {y[0].size} values in each row, as y has; got {truth[0].size}")

    def refit(rows: Array, seed: int) -> Array:
        member = Member(learner.new(seed), rows if learner.is_pairwise else None)
        member.estimator.fit(select_columns(select_rows(X, rows), member.columns), y[rows])
        return np.reshape(member.estimator.predict(select_columns(X_test, member.columns)), truth.shape)

    return truth, refit


def _split_squared(predictions: Iterator[Array], truth: Array) -> BiasVariance:
    """Welford's update, since sums of squares lose the variance of targets far from zero."""
    mean, spread, loss = (np.zeros_like(truth) for _ in range(3))
    count = 0
    for count, predicted in enumerate(predictions, 1):
        step = predicted - mean
        mean += step / count
        spread += step * (predicted - mean)
        loss += (predicted - truth) ** 2
    return BiasVariance(loss.sum(axis=1) / count, ((mean - truth) ** 2).sum(axis=1), spread.sum(axis=1) / count)


def _split_zero_one(predictions: Iterator[Array], truth: Array) -> BiasVariance:
    shares = sum(predictions, np.zeros_like(truth))
    shares /= shares.sum(axis=1, keepdims=True)
    # Classes that tie for the mode share it, so that their names do not matter.
    modes = shares == shares.max(axis=1, keepdims=True)
    bias = 1 - (modes * truth).sum(axis=1) / modes.sum(axis=1)
    return BiasVariance(1 - (shares * truth).sum(axis=1), bias, 1 - shares.max(axis=1))

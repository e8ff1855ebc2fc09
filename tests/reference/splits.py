"""The best split of a node, by trying every one."""

from itertools import product

import numpy as np


def weighted_impurity(y, weights, criterion):
    total = weights.sum()
    if criterion == "squared_error":
        return np.sum(weights * (y - np.average(y, weights=weights)) ** 2)
    shares = np.bincount(y, weights) / total
    shares = shares[shares > 0]
    return total * (1 - np.sum(shares**2) if criterion == "gini" else -np.sum(shares * np.log2(shares)))


def partitions(values, is_categorical):
    """Each way to send rows left, in the order that ties are broken in."""
    is_missing = np.isnan(values)
    distinct = np.unique(values[~is_missing])
    for missing_left in [False, True][: 1 + is_missing.any()]:
        if is_categorical:
            lefts = (np.isin(values, distinct[list(mask)]) for mask in product([False, True], repeat=len(distinct)))
        else:
            lefts = (values <= value for value in distinct)
        yield from (left | (is_missing & missing_left) for left in lefts)


def scored_splits(X, y, weights, criterion, categorical=(), min_rows=1, min_weight=0):
    """The children's weighted impurity, the column and the rows sent left, for every split within the limits."""
    for column in range(X.shape[1]):
        for left in partitions(X[:, column], column in categorical):
            if all(side.sum() >= min_rows and weights[side].sum() >= min_weight for side in (left, ~left)):
                yield sum(weighted_impurity(y[side], weights[side], criterion) for side in (left, ~left)), column, left

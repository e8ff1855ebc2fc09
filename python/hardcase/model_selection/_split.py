"""Folds over the labelled rows."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_consistent_length

from hardcase._data import Array, Data, Labels, RandomState, check_flag, check_integer, draw_seed, read_labels


class LabeledKFold(BaseCrossValidator):
    """Stratified folds of the labelled rows. Unlabelled rows always train and are never tested.

    Every training set has every class and every unlabelled row, so an estimator reads its labels as it would read the
    whole of `y`. For that, a class's only labelled row always trains too, with a warning.

    Parameters
    ----------
    n_splits : int, default=5
        The number of folds, at least 2. A class may have fewer labelled rows than this.
    shuffle : bool, default=False
        Whether to shuffle each class's rows. Otherwise a fold tests a run of them.
    random_state : int, RandomState, Generator or None, default=None
        The seed of the shuffle.
    unlabeled : "auto", None or a label, default="auto"
        What marks unlabelled rows beside missing values. Give it the estimator's own value.

    Examples
    --------
    >>> y = ["a", "a", "b", "b", None]
    >>> [(train.tolist(), test.tolist()) for train, test in LabeledKFold(2).split(range(5), y)]
    [([1, 3, 4], [0, 2]), ([0, 2, 4], [1, 3])]
    """

    def __init__(
        self, n_splits: int = 5, *, shuffle: bool = False, random_state: RandomState = None, unlabeled: Any = "auto"
    ) -> None:
        self.n_splits = check_integer("n_splits", n_splits, low=2)
        self.shuffle = check_flag("shuffle", shuffle)
        if not shuffle and random_state is not None:
            raise ValueError(f"random_state must be None unless shuffle=True; got {random_state!r}")
        self.random_state = random_state
        self.unlabeled = unlabeled

    def split(self, X: Data, y: Data = None, groups: Data = None) -> Iterator[tuple[Array, Array]]:
        """Yield the positions of the training rows and the test rows of each fold. `groups` is ignored."""
        if y is None:
            raise ValueError("y must be given, to tell the labelled rows from the others; got None")
        if groups is not None:
            warnings.warn("The groups parameter is ignored by LabeledKFold", stacklevel=2)
        check_consistent_length(X, y)
        rng = np.random.default_rng(draw_seed(self.random_state)) if self.shuffle else None
        return deal_folds(read_labels(y, self.unlabeled), self.n_splits, [rng])

    def get_n_splits(self, X: Data = None, y: Data = None, groups: Data = None) -> int:
        """The number of folds."""
        return self.n_splits


def rows_by_class(labels: Labels, rng: np.random.Generator | None) -> list[Array]:
    """The positions of each class's rows, shuffled if there is a generator."""
    rows = np.flatnonzero(labels.known)
    if not rows.size:
        raise ValueError(f"y must have a labelled row; got no labels in {len(labels.codes)} rows")
    rows = rows if rng is None else rng.permutation(rows)
    codes = labels.codes[rows]
    return np.split(rows[np.argsort(codes, kind="stable")], np.cumsum(np.bincount(codes))[:-1])


def deal_folds(
    labels: Labels, n_splits: int, shuffles: list[np.random.Generator | None]
) -> Iterator[tuple[Array, Array]]:
    """The training and test rows of `n_splits` folds, once for each of `shuffles`."""
    sizes = np.array([len(rows) for rows in rows_by_class(labels, None)])
    if n_splits > (n_testable := sizes[sizes > 1].sum()):
        raise ValueError(
            f"n_splits must be at most the {n_testable} labelled rows in classes that have two or more; got {n_splits}"
        )
    if lone := labels.classes[sizes == 1].tolist():
        warnings.warn(f"A class with one labelled row always trains and is never tested: {lone}", stacklevel=3)
    for rng in shuffles:
        fold_of, dealt = np.full(len(labels.codes), -1), 0
        for rows in rows_by_class(labels, rng):
            if len(rows) > 1:
                # Dealing on from where the last class stopped keeps the folds within one row of each other.
                fold_of[rows] = np.sort((dealt + np.arange(len(rows))) % n_splits)
                dealt += len(rows)
        for fold in range(n_splits):
            yield np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold)

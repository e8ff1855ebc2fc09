"""Whether teaching itself has left a scheme worse than it began, by the evidence of the given labels.

A scheme's mistakes on labels that it was fitted on flatter it, while cross-validation is hard on the supervised
model. If the first still outnumber the second, the unlabelled rows have pulled the scheme away from its classes.
"""

from collections.abc import Callable, Iterator

import numpy as np

from hardcase._data import Array
from hardcase._schemes.draws import deal_folds
from hardcase._schemes.students import Student

_N_FOLDS = 5


def held_out_rows(codes: Array, n_folds: int) -> Iterator[Array]:
    """Stratified folds of the labelled rows. The only row of a class is in none, so that every fit sees every class."""
    given = np.flatnonzero(codes >= 0)
    dealt = given[np.bincount(codes[given])[codes[given]] > 1]
    folds = deal_folds(codes, dealt, n_folds)[dealt]
    return (dealt[folds == fold] for fold in range(min(n_folds, len(dealt))))


def without(codes: Array, rows: Array) -> Array:
    hidden = codes.copy()
    hidden[rows] = -1
    return hidden


def did_harm(
    codes: Array, taught: Array, supervised: Callable[[Array, Array], Array], weights: Array | None = None
) -> bool:
    """Whether `taught`, a scheme's codes for the labelled rows, holds more mistakes than cross-validation finds.

    `supervised(codes, rows)` fits on the rows that have a code, and predicts `rows`.
    """
    weights, given = np.ones(len(codes)) if weights is None else weights, codes >= 0
    codes, is_wrong = np.where(weights > 0, codes, -1), taught != codes[given]
    # One mistake more is no evidence.
    excess = weights[given] @ is_wrong - weights[codes >= 0].mean()
    if excess <= 0:
        return False
    folds = list(held_out_rows(codes, _N_FOLDS))
    # A row that is alone in its class could not have been predicted.
    excess -= weights @ (without(codes, np.concatenate([np.empty(0, np.intp), *folds])) >= 0)
    try:
        for rows in folds:
            if excess > 0:
                excess -= weights[rows] @ (supervised(without(codes, rows), rows) != codes[rows])
    except ValueError:  # The estimator needs all the labels that there are, so there is nothing to compare with.
        return False
    return bool(excess > 0)


def is_spoilt(student: Student, predict: Callable[[Student, Array], Array]) -> bool:
    """`did_harm`, for one estimator and the guesses that it was taught."""
    taught = student.taught
    return len(taught.rows) > taught.n_given and did_harm(
        student.labels.codes,
        predict(student, taught.rows[: taught.n_given]),
        lambda codes, rows: predict(student.afresh(codes), rows),
    )

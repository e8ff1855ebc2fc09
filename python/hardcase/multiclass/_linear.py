"""The margins of many linear members as one matrix product, which reads and checks the rows once."""

from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression, Perceptron, RidgeClassifier, SGDClassifier
from sklearn.svm import LinearSVC
from sklearn.utils.validation import assert_all_finite, check_array

from hardcase._data import Array, Data

#: Exactly these, since a subclass may decide in its own way.
_LINEAR = {LinearSVC, LogisticRegression, Perceptron, RidgeClassifier, SGDClassifier}


def are_linear(members: list[Any]) -> bool:
    return bool(members) and all(type(each) in _LINEAR and isinstance(each.coef_, np.ndarray) for each in members)


def linear_margins(members: list[Any], X: Data) -> Array:
    X = check_array(X, accept_sparse="csr", ensure_all_finite=False, input_name="X")
    with np.errstate(invalid="ignore", over="ignore"):
        margins = np.vstack([member.coef_ for member in members]) @ X.T
    # NaN and infinity in a row reach its margins, which are fewer to look through.
    if not np.isfinite(margins).all():
        assert_all_finite(X, input_name="X")
        margins = np.nan_to_num(margins)
    margins += np.hstack([member.intercept_ for member in members])[:, None]
    return margins.T

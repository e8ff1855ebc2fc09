"""The margins of many linear members as one matrix product, which reads and checks the rows once."""

from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression, Perceptron, RidgeClassifier, SGDClassifier
from sklearn.svm import LinearSVC
from sklearn.utils.validation import check_array

from hardcase._data import Array, Data

#: Exactly these, since a subclass may decide in its own way.
_LINEAR = {LinearSVC, LogisticRegression, Perceptron, RidgeClassifier, SGDClassifier}


def are_linear(members: list[Any]) -> bool:
    return bool(members) and all(type(each) in _LINEAR and isinstance(each.coef_, np.ndarray) for each in members)


def linear_margins(members: list[Any], X: Data) -> Array:
    X = check_array(X, accept_sparse="csr", input_name="X")
    margins = X @ np.vstack([member.coef_ for member in members]).T
    return margins + np.hstack([member.intercept_ for member in members], dtype=np.float64)

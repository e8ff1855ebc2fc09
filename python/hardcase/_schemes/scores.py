"""What any member says about rows, in columns that line up with the scheme's classes even if it missed some."""

from typing import Any

import numpy as np
from sklearn.base import is_regressor

from hardcase._data import Array, Data


def predict_codes(member: Any, X: Data) -> Array:
    return np.asarray(member.predict(X), np.intp).ravel()


def votes(member: Any, X: Data, n_classes: int) -> Array:
    """One for the predicted class of each row, and zero for the others."""
    codes = predict_codes(member, X)
    table = np.zeros((len(codes), n_classes))
    table[np.arange(len(codes)), codes] = 1
    return table


def probabilities(member: Any, X: Data, n_classes: int) -> Array:
    """Its probabilities, which are 0 for a class that it never saw, or its votes if it has none."""
    if not hasattr(member, "predict_proba"):
        return votes(member, X, n_classes)
    return _align(member.predict_proba(X), member, n_classes, 0.0)


def decision_table(member: Any, X: Data) -> Array:
    """Its decision function, with a column for each of its own classes: (-f, f) for two."""
    scores = np.asarray(member.decision_function(X), float)
    if scores.ndim == 1:
        return np.column_stack([-scores, scores])
    # Three classes make three pairs, so the shape alone does not tell.
    if getattr(member, "decision_function_shape", None) == "ovo":
        raise ValueError(
            f"estimator must give one decision value for each class; got one for each pair from {member!r}"
        )
    if scores.shape[1] != len(member.classes_):
        raise ValueError(
            f"estimator must give one decision value for each of its {len(member.classes_)} classes; "
            f"got {scores.shape[1]} from {member!r}"
        )
    return scores


def decided_labels(member: Any, X: Data) -> Array:
    return member.classes_[decision_table(member, X).argmax(axis=1)]


def decisions(member: Any, X: Data, n_classes: int) -> Array:
    """`decision_table` for all the classes. One that it never saw scores below all others."""
    scores = decision_table(member, X)
    lowest = 0.0 if scores.shape[1] == n_classes else np.minimum(scores.min(axis=1, keepdims=True), 0) - 1
    return _align(scores, member, n_classes, lowest)


def margins(member: Any, X: Data) -> Array:
    """How far a member that knows the codes 0 and 1 leans to 1. Swapping the two codes only changes the sign."""
    if hasattr(member, "decision_function"):
        # A binary member need not have `classes_`.
        return decisions(member, X, 2)[:, 1] if hasattr(member, "classes_") else np.ravel(member.decision_function(X))
    if is_regressor(member):
        return 2 * np.ravel(member.predict(X)) - 1
    table = probabilities(member, X, 2)
    return table[:, 1] - table[:, 0]


def _align(scores: Array, member: Any, n_classes: int, fill: Any) -> Array:
    scores, codes = np.asarray(scores, np.float64), np.asarray(member.classes_, np.intp)
    if codes.tolist() == list(range(n_classes)):
        return scores
    table = np.full((len(scores), n_classes), fill)
    table[:, codes] = scores
    return table

"""The strength of `LogisticRegression`'s penalty, which is `1 / C` up to scikit-learn 1.9 and `alpha` from 1.10."""

from typing import Any

from sklearn.linear_model import LogisticRegression

#: The parameter that sets it in the installed release.
STRENGTH = "alpha" if hasattr(LogisticRegression(), "alpha") else "C"


def strength_of(estimator: Any) -> float:
    """1.10 still takes `C`, and holds a word there when it is not given. A `C` of zero or less gives NaN."""
    if STRENGTH == "alpha" and isinstance(estimator.C, str):
        return estimator.alpha
    return 1 / estimator.C if estimator.C > 0 else float("nan")


def with_strength(strength: float) -> dict[str, float]:
    """The parameter that gives a new estimator this strength."""
    return {STRENGTH: strength if STRENGTH == "alpha" else 1 / strength}

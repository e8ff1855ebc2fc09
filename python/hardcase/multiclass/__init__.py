"""Many classes from any estimator that separates two."""

from hardcase.multiclass._one_vs_one import OneVsOneClassifier
from hardcase.multiclass._one_vs_rest import OneVsRestClassifier

__all__ = ["OneVsOneClassifier", "OneVsRestClassifier"]

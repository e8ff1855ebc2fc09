"""Classifiers that learn from unlabelled rows by way of two or more views, which are groups of the columns of `X`."""

from hardcase.multiview._co_em import CoEMClassifier
from hardcase.multiview._co_training import CoTrainingClassifier

__all__ = ["CoEMClassifier", "CoTrainingClassifier"]

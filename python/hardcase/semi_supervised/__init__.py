"""Classifiers that also learn from unlabelled rows."""

from hardcase.semi_supervised._graph import LabelPropagation, LabelSpreading, MinCutClassifier, PoissonLearning

__all__ = ["LabelPropagation", "LabelSpreading", "MinCutClassifier", "PoissonLearning"]

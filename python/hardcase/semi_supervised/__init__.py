"""Classifiers that also learn from unlabelled rows."""

from hardcase.semi_supervised._em import EMNaiveBayes
from hardcase.semi_supervised._goldman_zhou import GoldmanZhouClassifier
from hardcase.semi_supervised._graph import LabelPropagation, LabelSpreading, MinCutClassifier, PoissonLearning
from hardcase.semi_supervised._self_training import SelfTrainingClassifier
from hardcase.semi_supervised._transductive_svm import TransductiveSVC

__all__ = [
    "EMNaiveBayes",
    "GoldmanZhouClassifier",
    "LabelPropagation",
    "LabelSpreading",
    "MinCutClassifier",
    "PoissonLearning",
    "SelfTrainingClassifier",
    "TransductiveSVC",
]

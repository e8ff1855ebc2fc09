"""Rare classes: making rows, removing rows, and deciding by cost."""

from hardcase.imbalanced._cleaning import EditedNearestNeighbours, OneSidedSelection, TomekLinks
from hardcase.imbalanced._costs import CostSensitiveClassifier
from hardcase.imbalanced._random import RandomOverSampler, RandomUnderSampler
from hardcase.imbalanced._resampled import ResampledClassifier
from hardcase.imbalanced._smote import ADASYN, SMOTE, BorderlineSMOTE

__all__ = [
    "ADASYN",
    "SMOTE",
    "BorderlineSMOTE",
    "CostSensitiveClassifier",
    "EditedNearestNeighbours",
    "OneSidedSelection",
    "RandomOverSampler",
    "RandomUnderSampler",
    "ResampledClassifier",
    "TomekLinks",
]

"""Classifiers that learn from unlabelled rows by way of two or more views, which are groups of the columns of `X`."""

from hardcase.multiview._cca import MultiViewCCA
from hardcase.multiview._cca_co_training import CCACoTrainingClassifier
from hardcase.multiview._co_boost import CoBoostClassifier
from hardcase.multiview._co_em import CoEMClassifier
from hardcase.multiview._co_regularized import CoRegularizedClassifier
from hardcase.multiview._co_training import CoTrainingClassifier
from hardcase.multiview._svm2k import SVM2K

__all__ = [
    "SVM2K",
    "CCACoTrainingClassifier",
    "CoBoostClassifier",
    "CoEMClassifier",
    "CoRegularizedClassifier",
    "CoTrainingClassifier",
    "MultiViewCCA",
]

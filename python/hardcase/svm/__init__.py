"""Support vector machines, with scikit-learn's parameters and fitted attributes."""

from hardcase.svm._linear import LinearSVC
from hardcase.svm._svc import SVC

__all__ = ["SVC", "LinearSVC"]

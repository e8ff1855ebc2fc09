"""Learning on source domains to classify a target domain."""

from hardcase.transfer._adaptive import AdaptiveSVC
from hardcase.transfer._boosting import TrAdaBoostClassifier
from hardcase.transfer._coral import CORALClassifier
from hardcase.transfer._ensemble import LocallyWeightedEnsemble
from hardcase.transfer._relations import RelationTransfer
from hardcase.transfer._tca import TCAClassifier
from hardcase.transfer._weighting import ImportanceWeightedClassifier

__all__ = [
    "AdaptiveSVC",
    "CORALClassifier",
    "ImportanceWeightedClassifier",
    "LocallyWeightedEnsemble",
    "RelationTransfer",
    "TCAClassifier",
    "TrAdaBoostClassifier",
]

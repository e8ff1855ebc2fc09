"""Evaluation when only some rows have labels, or rows come from several domains."""

from hardcase.model_selection._compare import Comparison, compare_with_supervised
from hardcase.model_selection._domains import DomainKFold, Rehearsal
from hardcase.model_selection._hide import hide_labels
from hardcase.model_selection._split import LabeledKFold

__all__ = ["Comparison", "DomainKFold", "LabeledKFold", "Rehearsal", "compare_with_supervised", "hide_labels"]

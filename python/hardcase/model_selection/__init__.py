"""Evaluation when only some rows have labels."""

from hardcase.model_selection._compare import Comparison, compare_with_supervised
from hardcase.model_selection._hide import hide_labels
from hardcase.model_selection._split import LabeledKFold

__all__ = ["Comparison", "LabeledKFold", "compare_with_supervised", "hide_labels"]

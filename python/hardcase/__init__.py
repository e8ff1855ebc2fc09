"""Classification when the data is hard: few labels, rare classes, many rows."""

from hardcase._core import __version__, instruction_set
from hardcase._persist import load, save
from hardcase.auto import AutoClassifier

__all__ = ["AutoClassifier", "__version__", "instruction_set", "load", "save"]

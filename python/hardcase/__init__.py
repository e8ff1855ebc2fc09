"""Classification when the data is hard: few labels, rare classes, many rows."""

from hardcase._core import __version__, instruction_set
from hardcase._persist import load, save

__all__ = ["__version__", "instruction_set", "load", "save"]

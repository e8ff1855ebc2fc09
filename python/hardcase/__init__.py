"""Classification when the data is hard: few labels, rare classes, many rows."""

from hardcase._core import __version__, instruction_set

__all__ = ["__version__", "instruction_set"]

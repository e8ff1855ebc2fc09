"""Sources of rows for models that learn in batches.

A source is any function without arguments that returns a fresh iterator of ``(X, y)`` or ``(X, y, weights)``.
"""

from hardcase.batches._arrays import from_arrays
from hardcase.batches._batch import Batches
from hardcase.batches._parquet import from_parquet

__all__ = ["Batches", "from_arrays", "from_parquet"]

from typing import Any

from hardcase._data.runtime import Runtime
from hardcase._data.types import Array, Matrix

def class_sums(
    x: Matrix, statistics: tuple[Any, ...], membership: tuple[Array, Array | None, int] | Array, runtime: Runtime
) -> Array: ...
def class_scores(
    x: Matrix, statistics: tuple[Any, ...], parameters: Array, intercepts: Array, runtime: Runtime
) -> Array: ...
def column_ranges(x: Matrix, runtime: Runtime) -> Array: ...

"""Names for the types that cross the public interface."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
#: Whatever a user holds: an array, a list, a frame, a series or a sparse matrix.
Data: TypeAlias = Any
#: What the core reads in place: a C-ordered array or a canonical CSR matrix, of float32 or float64.
Matrix: TypeAlias = Any
ClassWeight: TypeAlias = Mapping[Any, float] | str | None
RandomState: TypeAlias = int | np.random.RandomState | np.random.Generator | None

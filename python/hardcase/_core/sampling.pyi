from typing import Any, TypeAlias

from numpy.typing import NDArray

_Array: TypeAlias = NDArray[Any]
_Rows: TypeAlias = tuple[Any, _Array, _Array, bool]
_Map: TypeAlias = tuple[float, float, list[float]]

def smote(
    rows: _Rows,
    new_rows: list[int],
    seed: int,
    runtime: tuple[int | None, Any],
    *,
    k_neighbors: int,
    border: tuple[int, bool] | None = None,
    adaptive: bool = False,
) -> tuple[Any, _Array, list[tuple[int, int, _Array]]]: ...
def clean(
    rows: _Rows,
    targets: list[bool],
    runtime: tuple[int | None, Any],
    *,
    edited: tuple[int, bool] | None = None,
    one_sided: tuple[int, int, int] | None = None,
) -> _Array: ...
def fit_calibration(said: _Array, y: _Array, sample_weight: _Array | None, floor: float) -> _Map: ...
def calibrate(said: _Array, map: _Map) -> _Array: ...

from typing import Any, TypeAlias, final

from numpy.typing import NDArray

from .ensemble import Forest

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

@final
class BalancedForest:
    def __new__(cls, file: bytes) -> BalancedForest: ...
    @staticmethod
    def fit(examples: Any, plan: Any, start: Forest | None, runtime: Any) -> BalancedForest: ...
    @staticmethod
    def grow(examples: Any, plan: Any, first: int, last: int, runtime: Any) -> Forest: ...
    @staticmethod
    def draws(examples: Any, plan: Any) -> list[_Array]: ...
    def out_of_bag(self, examples: Any, plan: Any, runtime: Any) -> _Array: ...
    def predict_proba(self, x: Any, runtime: Any) -> _Array: ...
    def forest(self) -> Forest: ...
    def costs(self) -> list[float]: ...

from os import PathLike
from typing import Any, TypedDict, type_check_only

@type_check_only
class Description(TypedDict):
    n_columns: int
    names: list[str] | None
    categories: dict[int, list[Any]]
    classes: list[Any] | None
    python: str | None

def write_model(path: str | PathLike[str], file: bytes, description: Description) -> None: ...
def read_model(path: str | PathLike[str]) -> tuple[str, Description, bytes]: ...

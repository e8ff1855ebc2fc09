"""Dependencies that only some features need."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal


@contextmanager
def needs_extra(extra: Literal["dask", "parquet", "plot"]) -> Iterator[None]:
    """Goes around the imports of an extra, so that a missing one names its install command."""
    try:
        yield
    except ImportError as error:
        advice = f'This needs the {extra} extra. Install it with: pip install "hardcase[{extra}]"'
        raise type(error)(f"{advice}\n({error})", name=error.name) from error

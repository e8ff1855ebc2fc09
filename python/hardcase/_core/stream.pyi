from collections.abc import Callable
from typing import Any

from .tree import Tree

def fit_stream(
    origin: Any, resources: Any, decide: Callable[[int], Any], runtime: Any
) -> tuple[Tree, int, int, int, int]: ...
def answer(question: bytes, part: int, source: Any, runtime: Any) -> bytes: ...
def merge_answers(question: bytes, first: bytes, second: bytes) -> bytes: ...

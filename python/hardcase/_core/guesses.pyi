from typing import Literal

from hardcase._data.types import Array

def best_classes(
    scores: Array, kind: Literal["probabilities", "log_probabilities", "decisions"]
) -> tuple[Array, Array]: ...
def most_confident(classes: Array, confidence: Array, quotas: list[int]) -> Array: ...

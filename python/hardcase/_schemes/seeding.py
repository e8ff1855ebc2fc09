"""A scheme's `random_state` repeats its result, even around an estimator that was given none."""

from typing import Any

from sklearn.base import clone

from hardcase._data import RandomState, draw_seed
from hardcase._schemes.members import is_estimator


def seed_unseeded(estimator: Any, random_state: RandomState) -> Any:
    """`estimator`, or a copy of it with a seed for every `random_state` that is None."""
    if random_state is None or not is_estimator(estimator):
        return estimator
    parameters = estimator.get_params()
    keys = [key for key, value in parameters.items() if key.endswith("random_state") and value is None]
    return clone(estimator).set_params(**dict.fromkeys(keys, draw_seed(random_state) % 2**31)) if keys else estimator

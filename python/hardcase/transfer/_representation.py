"""Numeric features by which to compare rows, when the models themselves may read texts or mixed tables."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from hardcase._data import Data, Matrix, RandomState, as_matrix
from hardcase._schemes import is_estimator, select_rows
from hardcase._schemes.seeding import seed_unseeded
from hardcase.transfer._base import Task


class Representation:
    """A fitted copy of `transformer`; or else the preprocessing of the first pipeline in `models`; or else `X`."""

    def __init__(
        self, transformer: Any, models: Sequence[Any], X: Data, task: Task, random_state: RandomState = None
    ) -> None:
        if transformer is None:
            transformer = next((steps for steps in map(_preprocessing, models) if steps is not None), None)
        elif not (is_estimator(transformer) and hasattr(transformer, "transform")):
            raise TypeError(f"representation must be None or a transformer; got {transformer!r}")
        self._transformer = None
        if transformer is not None:
            self._transformer = clone(seed_unseeded(transformer, random_state))
            parts = [transformer, *filter(is_estimator, transformer.get_params().values())]
            if any(get_tags(part).target_tags.required for part in parts) and task.is_labeled.any():
                rows = np.flatnonzero(task.is_labeled)
                self._transformer.fit(select_rows(X, rows), task.codes[rows])
            else:
                # All rows, so that the words and categories that only the target has are kept.
                self._transformer.fit(X, None)

    def transform(self, X: Data) -> Matrix:
        try:
            return as_matrix(X if self._transformer is None else self._transformer.transform(X))
        except (TypeError, ValueError) as error:
            error.add_note(
                "Rows are compared by numeric features. Pass a transformer that gives them as representation."
            )
            raise


def _preprocessing(model: Any) -> Any:
    if isinstance(model, FrozenEstimator):
        steps = _preprocessing(model.estimator)
        return None if steps is None else FrozenEstimator(steps)
    return model[:-1] if isinstance(model, Pipeline) and len(model) > 1 else None

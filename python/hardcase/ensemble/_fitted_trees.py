"""The members of an ensemble, as a sequence of estimators."""

from collections.abc import Iterator, Sequence
from copy import copy
from typing import Any

import numpy as np

from hardcase import _core
from hardcase.tree._classes import BaseDecisionTree


class MemberSequence:
    """An ensemble can be counted, indexed and iterated as its `estimators_` can."""

    def __len__(self: Any) -> int:
        return len(self.estimators_)

    def __getitem__(self: Any, index: int | slice) -> Any:
        return self.estimators_[index]

    def __iter__(self: Any) -> Iterator[Any]:
        return iter(self.estimators_)

    def __bool__(self) -> bool:
        # Or `estimator or default` would ask an unfitted ensemble for its length.
        return True


class FittedTrees(Sequence[Any]):
    """Wraps each tree when it is asked for. It reads the ensemble's columns, and its classes are codes."""

    def __init__(self, ensemble: Any, template: BaseDecisionTree, trees: list[_core.Tree], max_features: int) -> None:
        self._template, self._trees, self._max_features = copy(template), trees, max_features
        names = {"schema_", "n_features_in_", "feature_names_in_"} & vars(ensemble).keys()
        self._template.__dict__.update({name: getattr(ensemble, name) for name in names})
        if hasattr(ensemble, "classes_"):
            self._template.classes_ = np.arange(len(ensemble.classes_))

    def __len__(self) -> int:
        return len(self._trees)

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return [self[position] for position in range(len(self))[index]]
        return copy(self._template)._adopt(self._trees[index], self._max_features)

    def __repr__(self) -> str:
        return f"<{len(self)} fitted {self._template!r}>"

"""What every method that is tried has in common."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from hardcase._data import Array
from hardcase.auto._task import Task
from hardcase.auto._views import Batch, Space


class Trial(NamedTuple):
    """A candidate's scores, with a column for each class."""

    #: Of the judged rows, each from a fit that did not see its label.
    held_out: Array
    #: Of the probe's unlabelled rows.
    probe: Array
    head_start: float = 0.0


class Candidate(ABC):
    """One method on one view of one block of columns. Its scores may have any scale and offset."""

    method: str
    is_semi_supervised = False
    #: The log-odds in its favour before any label is seen.
    head_start = 0.0

    def __init__(self, space: Space, view: int) -> None:
        self.space, self.view = space, view

    @property
    def features(self) -> str:
        return self.space.view_names[self.view]

    @property
    def uses_unlabeled(self) -> bool:
        return self.is_semi_supervised or self.view == self.space.learnt_view

    def fit(self, task: Task) -> Trial:
        held_out = self._fit(task)[: len(task.judged.rows)]
        if (unseen := task.judged.rows[len(held_out) :]).size:
            held_out = np.vstack([held_out, self.score(task.batch(unseen))])
        return Trial(held_out, self.score(task.probe) if task.probe.rows.size else held_out[:0], self.head_start)

    @abstractmethod
    def _fit(self, task: Task) -> Array:
        """Learn from some of the first labelled rows, and return their held-out scores."""

    @abstractmethod
    def score(self, batch: Batch) -> Array:
        """How far each row leans to each class."""

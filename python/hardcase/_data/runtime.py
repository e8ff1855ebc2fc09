"""Threads, seeds and progress bars for calls into the core."""

import sys
from contextvars import ContextVar
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from hardcase import _core
from hardcase._data.parameters import check_integer
from hardcase._data.types import RandomState


class ProgressBars:
    """One bar for each stage that the core reports."""

    def __init__(self) -> None:
        self._bar: Any = None
        self._stage = ""

    def show(self, stage: str, done: int, total: int) -> None:
        if stage != self._stage:
            from tqdm.auto import tqdm  # It probes for a notebook, which quiet fits should not wait for.

            self.close(finished=True)
            self._bar, self._stage = tqdm(desc=stage, total=total or None), stage
        self._bar.total = total or None
        self._bar.update(done - self._bar.n)

    def close(self, finished: bool) -> None:
        if self._bar is not None:
            # A stage can end between two reports.
            if finished and self._bar.total:
                self._bar.update(self._bar.total - self._bar.n)
            self._bar.close()
        self._bar, self._stage = None, ""


class Runtime(NamedTuple):
    """How the core runs a job. Without a thread count it looks up the default, and only if the job is large."""

    threads: int | None
    display: ProgressBars | None


#: What a job gets unless it asks otherwise. A scheme sets it so that its members share the cores and can be stopped.
ambient: ContextVar[Runtime] = ContextVar("ambient", default=Runtime(None, None))  # noqa: B039


def runtime(n_jobs: int | None, verbose: bool | int = False) -> Runtime:
    threads, display = ambient.get()
    return Runtime(threads if n_jobs is None else count_threads(n_jobs), ProgressBars() if verbose else display)


def count_threads(n_jobs: int | None) -> int:
    """None and -1 are the usable cores, capped by OMP_NUM_THREADS; -2 is one fewer, as in joblib."""
    if n_jobs is None and (shared := ambient.get().threads):
        return shared
    count = -1 if n_jobs is None else check_integer("n_jobs", n_jobs, low=-sys.maxsize)
    if count == 0:
        raise ValueError("n_jobs must be None, positive, or negative to count back from all cores; got 0")
    return count if count > 0 else max(1, _core.default_threads() + 1 + count)


def draw_seed(random_state: RandomState) -> int:
    """The seed of the core's streams. An integer is its own seed, so Rust gives the same model from it."""
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**63))
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int(check_random_state(random_state).randint(2**63, dtype=np.int64))
    if not isinstance(random_state, Integral):
        raise TypeError(f"random_state must be None, an integer, a RandomState or a Generator; got {random_state!r}")
    return check_integer("random_state", random_state, low=0, high=2**64 - 1)

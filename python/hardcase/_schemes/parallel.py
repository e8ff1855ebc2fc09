"""Working on many members at once."""

import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager
from contextvars import copy_context
from functools import cache
from typing import Any, TypeVar

from sklearn import config_context, get_config
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import ThreadpoolController

from hardcase._data import Runtime, count_threads, runtime
from hardcase._data.runtime import ProgressBars, ambient

T = TypeVar("T")
R = TypeVar("R")

#: On fewer values, a member's time goes on Python code, which threads only take turns at.
_WORTH_THREADS = 30_000
_BLAS_IS_LIMITED = threading.Lock()


def map_members(
    work: Callable[[T], R],
    items: Sequence[T],
    *,
    n_jobs: int | None,
    n_values: int,
    thread_safe: bool = True,
    verbose: bool | int = False,
) -> Iterator[R]:
    """The result of `work` for each item, in order. Only a few are held at once, so they can be summed as they come.

    `n_values` is `count_values` of the data that an item works on. The members share `n_jobs` threads. Work that is
    not `thread_safe` runs in processes, and only if `n_jobs` asks for them, since they take seconds to start.
    """
    threads, display = runtime(n_jobs, verbose)
    workers = 1 if n_values < _WORTH_THREADS else min(count_threads(n_jobs), len(items))
    results: Any
    if workers <= 1 or (not thread_safe and n_jobs is None):
        share = Runtime(threads, ambient.get().display)
        results = (copy_context().run(_run_with, share, work, item) for item in items)
    elif thread_safe:
        results = _on_threads(work, items, workers, count_threads(n_jobs) // workers)
    else:
        results = Parallel(workers, return_as="generator")(delayed(work)(item) for item in items)
    try:
        with closing(results):
            for done, result in enumerate(results, 1):
                if display is not None:
                    display.show("members", done, len(items))
                yield result
    finally:
        if display is not None:
            display.close(finished=False)


def _run_with(share: Runtime, work: Callable[[T], R], item: T) -> R:
    ambient.set(share)
    return work(item)


class _Brake(ProgressBars):
    """Signals reach only the main thread, so the core's jobs on other threads are stopped from their display."""

    def __init__(self) -> None:
        super().__init__()
        self.is_on = False
        self._outer = ambient.get().display

    def show(self, stage: str, done: int, total: int) -> None:
        if self.is_on:
            raise CancelledError
        if self._outer is not None:
            self._outer.show(stage, done, total)


def _on_threads(work: Callable[[T], R], items: Sequence[T], workers: int, threads_each: int) -> Iterator[R]:
    config, brake = get_config(), _Brake()

    def run(item: T) -> R:
        # Both settings belong to the thread.
        with config_context(**config), _libraries("openmp").limit(limits=threads_each):
            return _run_with(Runtime(threads_each, brake), work, item)

    pending: deque[Future[R]] = deque()
    pool = ThreadPoolExecutor(workers, "hardcase")
    # scikit-learn swaps the warning filters as it goes, and threads can put them back in the wrong order.
    with warnings.catch_warnings(), _limit_blas(threads_each):
        try:
            for item in items:
                pending.append(pool.submit(copy_context().run, run, item))
                if len(pending) > 3 * workers:
                    yield _wait_for(pending.popleft())
            while pending:
                yield _wait_for(pending.popleft())
        finally:
            brake.is_on = True
            pool.shutdown(wait=False, cancel_futures=True)


def _wait_for(future: Future[R]) -> R:
    # A signal does not always wake a thread that waits without a timeout.
    while not future.done():
        wait([future], timeout=0.05)
    return future.result()


@contextmanager
def _limit_blas(threads: int) -> Iterator[None]:
    """The limit is one for the process, so only the first of several callers sets and restores it."""
    with ExitStack() as stack:
        if _BLAS_IS_LIMITED.acquire(blocking=False):
            stack.callback(_BLAS_IS_LIMITED.release)
            stack.enter_context(_libraries("blas").limit(limits=threads))
        yield


@cache
def _libraries(interface: str) -> Any:
    return ThreadpoolController().select(user_api=interface)

"""Working on many members at once."""

import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager
from contextvars import copy_context
from functools import cache
from typing import Any, TypeVar

from sklearn import get_config, set_config
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import ThreadpoolController

from hardcase._data import Runtime, count_threads, runtime
from hardcase._data.runtime import ProgressBars, ambient
from hardcase._schemes.known import LARGE

T = TypeVar("T")
R = TypeVar("R")

#: Members always run in turn on fewer values than this. On more, they do until they take `_SLOW` seconds each.
_TINY, _SLOW = 300, 0.01
_BLAS_IS_LIMITED = threading.Lock()


def map_members(
    work: Callable[[T], R],
    items: Sequence[T],
    *,
    n_jobs: int | None,
    n_values: int,
    large: int = LARGE,
    thread_safe: bool = True,
    verbose: bool | int = False,
) -> Iterator[R]:
    """The result of `work` for each item, in order. Only a few are held at once, so they can be summed as they come.

    `n_values` is `count_values` of the data that an item works on. From `large` values, the members share `n_jobs`
    threads without first proving slow. Work that is not `thread_safe` runs in processes, and only if `n_jobs` asks for
    them, since they take seconds to start.
    """
    threads, display = runtime(n_jobs, verbose)
    share = Runtime(threads, ambient.get().display)
    results: Any
    n_threads = 1 if len(items) <= 1 or n_values < _TINY else count_threads(n_jobs)
    if n_threads == 1 or (not thread_safe and n_jobs is None):
        results = _in_turn(work, items, share)
    elif not thread_safe:
        results = Parallel(min(n_threads, len(items)), return_as="generator")(delayed(work)(item) for item in items)
    elif n_values < large:
        results = _in_turn_until_slow(work, items, share, n_threads)
    else:
        results = _on_threads(work, items, n_threads)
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


def _in_turn(work: Callable[[T], R], items: Sequence[T], share: Runtime) -> Iterator[R]:
    return (copy_context().run(_run_with, share, work, item) for item in items)


def _in_turn_until_slow(work: Callable[[T], R], items: Sequence[T], share: Runtime, n_threads: int) -> Iterator[R]:
    # On small matrices, BLAS spends longer waking its threads than multiplying.
    with limit_blas(1):
        started = time.thread_time()
        for done, result in enumerate(_in_turn(work, items, share), 1):
            yield result
            if done < len(items) and time.thread_time() - started > _SLOW * done:
                yield from _on_threads(work, items[done:], n_threads)
                break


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


def _on_threads(work: Callable[[T], R], items: Sequence[T], n_threads: int) -> Iterator[R]:
    workers = min(n_threads, len(items))
    threads_each, config, brake = n_threads // workers, get_config(), _Brake()
    share, openmp = Runtime(threads_each, brake), _libraries("openmp")

    def prepare_thread() -> None:
        set_config(**config)
        openmp.limit(limits=threads_each)

    pending: deque[Future[R]] = deque()
    pool = ThreadPoolExecutor(workers, "hardcase", prepare_thread)
    # scikit-learn swaps the warning filters as it goes, and threads can put them back in the wrong order.
    with warnings.catch_warnings(), limit_blas(threads_each):
        try:
            for item in items:
                pending.append(pool.submit(copy_context().run, _run_with, share, work, item))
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
def limit_blas(threads: int) -> Iterator[None]:
    """The limit is one for the process, so only the first of several callers sets and restores it."""
    with ExitStack() as stack:
        if _BLAS_IS_LIMITED.acquire(blocking=False):
            stack.callback(_BLAS_IS_LIMITED.release)
            stack.enter_context(_libraries("blas").limit(limits=threads))
        yield


@cache
def _libraries(interface: str) -> Any:
    return _loaded_libraries().select(user_api=interface)


_loaded_libraries = cache(ThreadpoolController)

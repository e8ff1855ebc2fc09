"""What a benchmark imports. The `race` fixture and the closing table are in conftest.py."""

import ctypes
import gc
import importlib
import platform
import re
import signal
import threading
import time
from pathlib import Path

import pytest

from hardcase._data import count_threads

#: Give this to every contender's `n_jobs`. Like BLAS and OpenMP, it follows OMP_NUM_THREADS.
THREADS = count_threads(None)


def libraries(*peers):
    """Run a benchmark for hardcase and for each peer, named in its `library` argument."""
    return pytest.mark.parametrize("library", ["hardcase", *peers])


def load(path):
    """The object at a dotted path. The benchmark is skipped if that is in a peer that is not installed."""
    module, name = path.rsplit(".", 1)
    package = module.partition(".")[0]
    if package != "hardcase":
        pytest.importorskip(package)
    return getattr(importlib.import_module(module), name)


def seconds_to_stop(job, moments=(0.1, 0.4, 1.0, 2.0)):
    """The longest that `job` runs on after Ctrl-C, pressed once at each of `moments`. It must outlast them all."""
    previous, delays = signal.signal(signal.SIGINT, signal.default_int_handler), []
    for moment in moments:
        timer = threading.Timer(moment, signal.raise_signal, [signal.SIGINT])
        start = time.perf_counter()
        timer.start()
        try:
            with pytest.raises(KeyboardInterrupt):
                job()
        finally:
            timer.cancel()
        delays.append(time.perf_counter() - start - moment)
    signal.signal(signal.SIGINT, previous)
    return max(delays)


def with_peak_memory(job):
    """The job's result, and the most megabytes that it added to the resident set. That needs Linux and glibc."""
    if platform.libc_ver()[0] != "glibc":
        return job(), None
    # Pages that an earlier job freed would be reused unseen, so they go back to the system first.
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
    before = high_water_mark()
    result = job()
    return result, high_water_mark() - before


def high_water_mark():
    return int(re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6

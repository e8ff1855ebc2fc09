import signal
import threading
import time

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
# For a longer search: pytest --hypothesis-profile=thorough
settings.register_profile("thorough", deadline=None, database=None, max_examples=3000)
settings.load_profile("seeded")


@pytest.fixture
def interrupt():
    """Press Ctrl-C during a job that would take a minute or more, and require that it stops."""

    def run(job, after=0.3):
        # Test workers may be started with the signal ignored.
        previous = signal.signal(signal.SIGINT, signal.default_int_handler)
        # The timer is a Python thread, so it fires only if the job has released the GIL.
        timer = threading.Timer(after, signal.raise_signal, [signal.SIGINT])
        start = time.monotonic()
        timer.start()
        try:
            with pytest.raises(KeyboardInterrupt):
                job()
        finally:
            timer.cancel()
            signal.signal(signal.SIGINT, previous)
        assert time.monotonic() - start < after + 5, "the job ran on after Ctrl-C"

    return run

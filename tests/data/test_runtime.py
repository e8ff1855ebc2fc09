import os
import subprocess
import sys

import numpy as np
import pytest

import hardcase
from hardcase._data import count_threads, draw_seed, runtime


@pytest.fixture
def cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    return count_threads(None)


def test_n_jobs_counts_as_in_joblib(cores):
    assert 1 <= cores <= os.cpu_count()
    assert [count_threads(n) for n in (-1, -2, -9999, 7)] == [cores, max(1, cores - 1), 1, 7]


@pytest.mark.parametrize(("text", "cap"), [("1", 1), (" 1,4", 1), ("9999", 9999), ("0", 9999), ("", 9999), ("x", 9999)])
def test_omp_num_threads_caps_only_the_default(cores, monkeypatch, text, cap):
    monkeypatch.setenv("OMP_NUM_THREADS", text)
    assert [count_threads(n) for n in (None, -1, 3)] == [min(cores, cap), min(cores, cap), 3]


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="this platform has no affinity masks")
def test_the_default_follows_the_affinity_mask(cores):
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert count_threads(None) == 1
    finally:
        os.sched_setaffinity(0, allowed)


@pytest.mark.parametrize("bad", [0, 1.5, "2", True])
def test_bad_n_jobs_is_refused(bad):
    with pytest.raises((TypeError, ValueError), match=f"n_jobs must .* got {bad!r}"):
        runtime(bad)


@pytest.mark.parametrize("source", [np.random.RandomState, np.random.default_rng])
def test_a_generator_gives_repeatable_seeds_and_moves_on(source):
    generator = source(0)
    assert draw_seed(source(0)) == draw_seed(generator) != draw_seed(generator)


def test_an_integer_is_its_own_seed_and_none_is_fresh():
    assert draw_seed(np.uint64(2**64 - 1)) == 2**64 - 1
    assert draw_seed(None) != draw_seed(None)


@pytest.mark.parametrize("bad", [-1, 2**64, 0.5, "0"])
def test_bad_seeds_are_refused(bad):
    with pytest.raises((TypeError, ValueError), match=f"random_state must .* got {bad!r}"):
        draw_seed(bad)


def test_only_finished_stages_fill_their_bars(capsys):
    assert runtime(None).display is None
    bars = runtime(None, verbose=True).display
    bars.show("first", 3, 10)
    bars.show("second", 2, 7)
    bars.close(finished=False)
    shown = capsys.readouterr().err
    assert all(part in shown for part in ("first: 100%", "10/10", "2/7"))
    assert "7/7" not in shown


@pytest.mark.skipif(not hardcase.instruction_set().startswith("avx"), reason="there is no lesser level to choose")
def test_the_environment_can_lower_the_instruction_set():
    command = [sys.executable, "-c", "import hardcase; print(hardcase.instruction_set())"]
    assert subprocess.check_output(command, env=os.environ | {"HARDCASE_SIMD": "sse2"}, text=True).strip() == "sse2"


@pytest.mark.parametrize("n_rows", [300, 50_000], ids=["fits end", "a fit polls"])
def test_python_can_exit_while_a_daemon_thread_fits(n_rows):
    script = f"""
import sys, threading, time, numpy as np
from hardcase.svm import SVC

class SlowExit:
    def __del__(self, sleep=time.sleep):
        sleep(0.3)

sys.slow_exit = SlowExit()
X, y = np.random.default_rng(0).random(({n_rows}, 10)), np.arange({n_rows}) % 2
fits = map(SVC(C=1000).fit, [X] * 10**5, [y] * 10**5)
threading.Thread(target=list, args=[fits], daemon=True).start()
time.sleep(0.2)
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=300)
    assert (ended.returncode, ended.stderr) == (0, "")

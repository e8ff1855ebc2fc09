"""Each fault names its cause, leaves no file open or on disk, and leaves the earlier fit as it was."""

import signal

import numpy as np
import pandas as pd
import psutil
import pytest

from hardcase.batches import from_arrays
from hardcase.tree import BOATClassifier, RainForestClassifier

X = np.random.default_rng(0).standard_normal((6000, 4))
Y = np.random.default_rng(1).integers(2, size=6000)
X.flags.writeable = Y.flags.writeable = False


@pytest.fixture(params=[RainForestClassifier, BOATClassifier, lambda **more: RainForestClassifier(max_bins=9, **more)])
def model(request, tmp_path):
    model = request.param(memory_limit="100KB", spill_dir=tmp_path).fit([[0], [1]], ["no", "yes"])
    yield model
    assert not list(tmp_path.iterdir())
    assert not [file for file in psutil.Process().open_files() if file.path.startswith(str(tmp_path))]
    assert model.predict([[1]]).tolist() == ["yes"]


def six(spoil=lambda X, y: (X, y), from_scan=0):
    """Six batches, of which the one at position 4 is spoiled from some scan on."""
    scans = iter(range(10_000))

    def batches():
        is_spoiled = next(scans) >= from_scan
        for index, (rows, y) in enumerate(from_arrays(X, Y, batch_size=1000)()):
            yield spoil(rows, y) if is_spoiled and index == 4 else (rows, y)

    return batches


def test_an_iterator_that_can_be_read_only_once(model):
    once = six()()
    with pytest.raises(TypeError, match=r"function that returns a fresh iterator.*got a generator"):
        model.fit_batches(once)
    with pytest.raises(ValueError, match=r"start afresh for every scan.*batch 0.*spent iterator"):
        model.fit_batches(lambda: once)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda X, y: (X[1:], y[1:]),
        lambda X, y: (np.where(X[0, 0] == X, np.nextafter(X, 9), X), y),
        lambda X, y: (np.where(X[0, 0] == X, np.inf, X), y),
        lambda X, y: (X[:, ::-1], y),
        lambda X, y: (X, y[::-1]),
        lambda X, y: (X, y + 5),
        lambda X, y: (X, y, np.full(len(y), 1e300)),
    ],
)
def test_a_source_that_changes(model, spoil):
    with pytest.raises(ValueError, match=r"the same in every scan.*batch 4"):
        model.fit_batches(six(spoil, from_scan=1))


def test_a_source_may_change_its_order_and_its_batches():
    rng = np.random.default_rng(0)

    def batches():
        return ((X[rows], Y[rows]) for rows in np.array_split(rng.permutation(len(Y)), rng.integers(1, 9)))

    assert RainForestClassifier(memory_limit="100KB").fit_batches(batches).score(X, Y) == 1


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda X, y: (X[:, 1:], y), "columns that it had at first"),
        (lambda X, y: (pd.DataFrame(X, columns=list("abcd")), y), "columns that it had at first"),
        (lambda X, y: ([["text", 1, 2, 3]] * len(y), y), "column 0 of X must hold categories in all batches or"),
        (lambda X, y: (X, y.astype(str)), "labels that sort together"),
        (lambda X, y: (X, y[1:]), "inconsistent numbers"),
        (lambda X, y: (X, np.where(y, y, np.nan)), "a label in every row"),
        (lambda X, y: (X, y, -np.ones(len(y))), "non-negative"),
        (lambda X, y: (np.where(X[7, 2] == X, np.inf, X), y), "inf at row 7, column 2"),
        (lambda X, y: X, r"must be \(X, y\)"),
    ],
)
def test_a_bad_batch(model, spoil, cause):
    with pytest.raises((ValueError, TypeError), match=cause) as raised:
        model.fit_batches(six(spoil))
    assert "batch 4" in str(raised.value)


@pytest.mark.parametrize("error", [KeyboardInterrupt(), ConnectionError("gone")])
def test_what_a_source_raises_comes_out_as_it_is(model, error):
    def fail(X, y):
        raise error

    with pytest.raises(type(error)) as raised:
        model.fit_batches(six(fail, from_scan=1))
    assert raised.value is error
    assert isinstance(error, KeyboardInterrupt) or "batch 4" in error.__notes__[-1]


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="Windows has no interval timers")
def test_ctrl_c_while_only_spill_files_are_read(model):
    """The timer starts once the source has been read for the last time, with seconds of work to go."""
    rng = np.random.default_rng(0)
    rows, y = rng.random((400_000, 4), np.float32), rng.integers(2, size=400_000)
    scans = iter(range(10_000))

    def batches():
        yield rows, y
        if next(scans) == 1:
            signal.setitimer(signal.ITIMER_REAL, 0.05)

    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            model.fit_batches(batches)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def test_a_full_disk(model, tmp_path):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        with pytest.raises(OSError, match="cannot write a spill file") as raised:
            model.fit(X, Y)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert str(tmp_path) in str(raised.value)


@pytest.mark.parametrize(
    ("parameters", "error", "cause"),
    [
        ({"memory_limit": "1KB"}, ValueError, r"memory_limit must be at least \d+ bytes for 4 columns"),
        ({"memory_limit": "plenty"}, ValueError, "memory_limit must be a number of bytes"),
        ({"memory_limit": 0.5}, TypeError, "memory_limit"),
        ({"spill_dir": "no such folder"}, FileNotFoundError, "no such folder"),
        ({"max_depth": 0}, ValueError, "max_depth"),
        ({"class_weight": "even"}, ValueError, "class_weight"),
    ],
)
def test_bad_parameters_are_refused_by_the_first_batch(model, parameters, error, cause):
    def batches():
        yield X, Y
        pytest.fail("The scan went on.")

    with pytest.raises(error, match=cause):
        model.set_params(**parameters).fit_batches(batches)


def test_a_source_without_rows_or_weight(model):
    with pytest.raises(ValueError, match=r"the source must be from 1 to \d+ rows; got 0"):
        model.fit_batches(lambda: [(X[:0], Y[:0])])
    with pytest.raises(ValueError, match="all weights zero"):
        model.fit(X, Y, np.zeros(len(Y)))

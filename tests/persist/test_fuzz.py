"""Mutated files are refused with a ValueError, or load as something usable. `fuzz/` goes deeper into the Rust side."""

import copy
import json
import signal
import sys
import warnings
import zlib
from contextlib import contextmanager, suppress

import numpy as np
import psutil
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import hardcase
from hardcase import _core, active
from hardcase.naive_bayes import NaiveBayes
from tests.persist.test_fixtures import FIXTURES, X, y

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap on memory")
FUZZ = settings(suppress_health_check=list(HealthCheck))
MODELS = sorted(FIXTURES.glob("*.python.hardcase"))

WORDS = ["array", "dict", "estimator", "objects", "scalar", "tuple", "<f8", "<U0", "<U99999999", "|O", "Committee", ""]
NUMBERS = [0, 1, -1, 0.5, 2**31, 2**40, 2**63, 2**64, 10**400, 1e308, np.nan, np.inf]
VALUES = st.recursive(
    st.sampled_from([None, True, *NUMBERS, *WORDS]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(WORDS), inner, max_size=2),
    max_leaves=5,
)


@contextmanager
def capped():
    """A gigabyte more of memory, and ten seconds of processor time."""
    import resource

    limits = resource.getrlimit(resource.RLIMIT_DATA)
    previous = signal.signal(signal.SIGPROF, lambda *_: pytest.fail("the file caused a hang"))
    resource.setrlimit(resource.RLIMIT_DATA, (psutil.Process().memory_info().data + 2**30, limits[1]))
    signal.setitimer(signal.ITIMER_PROF, 10)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous)
        resource.setrlimit(resource.RLIMIT_DATA, limits)


def places(value):
    """Every container and key inside a JSON value."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else []:
        yield value, key
        yield from places(value[key])


def mutate(document, data):
    """Delete, replace or transplant one or two parts."""
    document = copy.deepcopy(document)
    for _ in range(data.draw(st.integers(1, 2))):
        everywhere = list(places(document))
        (holder, key), (donor, donor_key) = (everywhere[data.draw(st.integers(0, len(everywhere) - 1))] for _ in "ab")
        match data.draw(st.sampled_from(["replace", "replace", "transplant", "delete"])):
            case "replace":
                holder[key] = data.draw(VALUES)
            case "transplant":
                holder[key] = copy.deepcopy(donor[donor_key])
            case "delete":
                del holder[key]
    return json.dumps(document)


def load_and_use(path):
    with capped():
        try:
            model = hardcase.load(path)
        except ValueError:
            return
        # Parameters are checked when they are used, as in any estimator.
        with suppress(ValueError, TypeError):
            assert len(model.predict(X)) == len(X)


@pytest.mark.parametrize("source", MODELS, ids=lambda path: path.name.partition(".")[0])
@FUZZ
@given(st.lists(st.tuples(st.integers(0, 2**20), st.integers(0, 255)), min_size=1, max_size=3))
def test_any_bytes_under_a_right_checksum(source, tmp_path, edits):
    file = bytearray(source.read_bytes())
    for place, byte in edits:
        file[24 + place * 7919 % (len(file) - 24)] = byte
    file[12:16] = zlib.crc32(file[24:]).to_bytes(4, "little")
    (tmp_path / "model").write_bytes(file)
    load_and_use(tmp_path / "model")


@pytest.mark.parametrize("source", MODELS, ids=lambda path: path.name.partition(".")[0])
@FUZZ
@given(st.data())
def test_any_python_state(source, tmp_path, data):
    _, description, model = _core.read_model(source)
    (path := tmp_path / "model").unlink(missing_ok=True)
    _core.write_model(path, model, description | {"python": mutate(json.loads(description["python"]), data)})
    load_and_use(path)


@pytest.mark.parametrize(
    "strategy",
    [active.Diverse(), active.Representative(active.Committee()), active.ExpectedErrorReduction()],
    ids=lambda strategy: type(strategy).__name__,
)
def test_any_saved_run(strategy, tmp_path):
    path, pool = tmp_path / "run.json", X[:30]
    learner = active.ActiveLearner(NaiveBayes(), pool, None, strategy, random_state=0)
    learner.teach(range(8), y[:8])
    learner.skip(learner.query(2)[0])
    learner.save(path)
    document = json.loads(path.read_text())

    @settings(FUZZ, max_examples=4 * FUZZ.max_examples)
    @given(st.data())
    def load_and_go_on(data):
        path.write_text(mutate(document, data))
        with capped():
            try:
                resumed = active.ActiveLearner.load(path, NaiveBayes(), pool)
            except ValueError:
                return
            rows = resumed.query(3).tolist()
        assert len(set(rows) - set(resumed.labeled_.tolist())) == 3

    load_and_go_on()

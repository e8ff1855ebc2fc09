import datetime
import json
import pickle
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal, assert_equal
from sklearn.exceptions import NotFittedError

import hardcase
from hardcase import _core
from hardcase._persist.values import from_json, to_json
from hardcase.ensemble import BaggingClassifier
from hardcase.neighbors import KNeighborsClassifier

X = np.array([[0.0, 1], [1, 0], [5, 5]])


def fitted(y=("a", "b", "c"), **params):
    return KNeighborsClassifier(1, **params).fit(X, y)


@pytest.fixture
def path(tmp_path):
    hardcase.save(fitted(), tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize(
    ("labels", "in_rust"),
    [
        (np.array(["a", "é", "😀"]), ["a", "é", "😀"]),
        (np.array(["a", "b", "c"], object), ["a", "b", "c"]),
        (np.array([b"a", b"b", b"c"]), ["a", "b", "c"]),
        (np.array([False, True, True]), [False, True]),
        (np.array([-1, 0, 9], "i1"), [-1, 0, 9]),
        (np.array([0, 1, 2], "f4"), [0.0, 1.0, 2.0]),
        (np.array([0, 0, 2**63], "u8"), ["0", str(2**63)]),
        (np.array(["2020-01", "2020-02", "2020-02"], "M8[M]"), ["2020-01", "2020-02"]),
        (np.array([datetime.date(2020, 1, day) for day in (1, 2, 2)]), ["2020-01-01", "2020-01-02"]),
    ],
    ids=lambda value: str(getattr(value, "dtype", "")),
)
def test_classes_keep_their_type(labels, in_rust, path):
    hardcase.save(fitted(labels), path)
    assert_array_equal(hardcase.load(path).predict(X), labels, strict=True)
    assert repr(_core.read_model(path)[1]["classes"]) == repr(in_rust)


SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.floats(width=32).map(np.float32)


@given(
    st.recursive(SCALARS, lambda each: st.lists(each) | st.tuples(each, each) | st.dictionaries(st.integers(), each))
)
def test_parameters_come_back_as_they_were(value):
    assert repr(from_json(json.loads(json.dumps(to_json(value, "value"))))) == repr(value)


@pytest.mark.parametrize("generator", [np.random.RandomState(1), np.random.default_rng(1)], ids=["legacy", "new"])
def test_a_generator_goes_on_where_it_was(generator):
    generator.normal()
    restored = from_json(json.loads(json.dumps(to_json(generator, "random_state"))))
    assert_equal(restored.normal(size=3), generator.normal(size=3))


def test_a_path_comes_back_as_its_text(tmp_path):
    assert from_json(to_json(tmp_path, "spill_dir")) == str(tmp_path)


class Custom(KNeighborsClassifier):
    pass


@pytest.mark.parametrize(
    "estimator",
    [BaggingClassifier(), Custom(1).fit(X, [0, 1, 2]), fitted().set_params(weights=np.exp), "model"],
    ids=["bagging", "subclass", "function", "text"],
)
def test_what_is_not_portable_is_refused_and_the_old_file_kept(estimator, path):
    before = path.read_bytes()
    with pytest.raises(TypeError, match="Use pickle"):
        hardcase.save(estimator, path)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


def test_an_unfitted_model_and_bad_paths_are_refused(path):
    with pytest.raises(NotFittedError):
        hardcase.save(KNeighborsClassifier(), path)
    with pytest.raises(FileNotFoundError, match="nowhere"):
        hardcase.save(fitted(), path.parent / "nowhere" / "model")
    with pytest.raises(OSError, match="not a regular file"):
        hardcase.save(fitted(), path.parent)
    with pytest.raises(FileNotFoundError, match="nothing"):
        hardcase.load(path.parent / "nothing")


def test_a_full_disk_leaves_the_old_file(path):
    resource, before = pytest.importorskip("resource"), path.read_bytes()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            hardcase.save(fitted([1, 2, 3]), path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda file: file[:-1], "truncated"),
        (lambda file: b"", "truncated"),
        (lambda file: file + b"\n", "damaged"),
        (lambda file: file[:-1] + bytes([file[-1] ^ 1]), "checksum"),
        (lambda file: file[:8] + b"\2" + file[9:], "format 2 .* upgrade"),
        (lambda file: pickle.dumps(X), "not a hardcase model"),
    ],
)
def test_a_bad_file_says_what_is_wrong(spoil, message, path):
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(ValueError, match=message):
        hardcase.load(path)


def test_the_layout_is_as_documented(path):
    file = path.read_bytes()
    assert struct.unpack("<8sIIQ", file[:24]) == (b"HARDCASE", 1, zlib.crc32(file[24:]), len(file) - 24)


@pytest.mark.parametrize(
    "edit",
    [
        lambda state: state.replace('"neighbors"', '"os"'),
        lambda state: state.replace("KNeighborsClassifier", "kneighbors_graph"),
        lambda state: state.replace("<U1", "O"),
        lambda state: state.replace("[3]", "[1, 3]"),
        lambda state: state.replace("n_neighbors", "unknown"),
        lambda state: state[:-1],
        lambda state: "[" * 100_000,
    ],
)
def test_only_listed_types_are_built_from_a_file(edit, path):
    _, description, file = _core.read_model(path)
    _core.write_model(path, file, description | {"python": edit(description["python"])})
    with pytest.raises(ValueError, match="cannot load the model"):
        hardcase.load(path)


def test_a_file_without_pythons_part_loads(path):
    _, description, file = _core.read_model(path)
    _core.write_model(path, file, description | {"python": None, "classes": [7, 8, 9]})
    assert hardcase.load(path).predict(X).tolist() == [7, 8, 9]

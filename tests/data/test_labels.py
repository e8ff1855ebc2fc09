import collections
import datetime as dt
import enum
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.exceptions import DataConversionWarning

from hardcase._data import read_classes, read_labels

pytestmark = pytest.mark.filterwarnings("error")


def decode(labels):
    classes = labels.classes.tolist()
    return [None if code < 0 else classes[code] for code in labels.codes]


def masked(values, dtype):
    filler = next((value for value in values if value is not None), 0)
    return np.ma.array([filler if v is None else v for v in values], dtype, mask=[v is None for v in values])


def pandas(dtype):
    return lambda values: pd.Series(pd.array(values, dtype), index=np.arange(len(values))[::-1])


ANY = {
    "list": list,
    "tuple": tuple,
    "deque": collections.deque,
    "objects": lambda values: np.array(values, object),
    "pandas objects": lambda values: pd.Series(values, dtype=object),
    "pandas category": lambda values: pd.Series(values, dtype=object).astype("category"),
    "polars": pl.Series,
    "arrow": lambda values: pa.chunked_array([values]),
}
KINDS = {
    # Beyond 2**53, a detour through floats would merge neighbours.
    "integers": (
        st.integers(-3, 3) | st.integers(2**62, 2**62 + 3),
        {
            "Int64": pandas("Int64"),
            "pandas arrow": pandas("int64[pyarrow]"),
            "extension array": lambda values: pd.array(values, "Int64"),
            "index": lambda values: pd.Index(values, dtype="Int64"),
            "categorical": lambda values: pd.Categorical(pd.array(values, "Int64")),
            "masked": lambda values: masked(values, "i8"),
        },
    ),
    "floats": (
        st.integers(-3, 3).map(float),
        {
            "float16": lambda values: np.array(values, "f2"),
            "big-endian": lambda values: np.array(values, ">f8"),
            "Float64": pandas("Float64"),
            "pandas sparse": lambda values: pd.Series(values, dtype="Sparse[float]"),
            "polars NaN": lambda values: pl.Series(np.array(values, float)),
        },
    ),
    "booleans": (st.booleans(), {"boolean": pandas("boolean"), "masked": lambda values: masked(values, bool)}),
    "strings": (
        st.sampled_from(["a", "B", " a", "é", "猫", "nan", "None", "-1", "10", "9"]),
        {
            "fixed width": lambda values: np.array([value or " " for value in values]),
            "StringDType": lambda values: np.array([value or "" for value in values], "T"),
            "nullable StringDType": lambda values: np.array(values, np.dtypes.StringDType(na_object=None)),
            "str": pandas("str"),
            "string": pandas("string"),
            "polars categorical": lambda values: pl.Series(values, dtype=pl.Categorical),
            "polars enum": lambda values: pl.Series(values, dtype=pl.Enum(sorted({*values} - {None})[::-1])),
        },
    ),
    "bytes": (st.sampled_from([b"a", b"\xff", b"ab"]), {"S": lambda values: np.array([v or b"" for v in values])}),
    "dates": (st.dates(dt.date(2020, 1, 1), dt.date(2020, 1, 4)), {"M8": lambda values: np.array(values, "M8[D]")}),
}


@pytest.mark.parametrize(("kind", "holder"), [(k, h) for k, (_, own) in KINDS.items() for h in [*ANY, *own]])
@settings(max_examples=20)
@given(data=st.data())
def test_every_container_gives_back_its_labels(kind, holder, data):
    if holder == "str":
        pytest.importorskip("pandas", "3", reason='pandas 2 turns None into "None"')
    label, holders = KINDS[kind]
    values = data.draw(st.lists(label | st.none(), min_size=1, max_size=8))
    held = (ANY | holders)[holder](values)
    labels = read_labels(held, None, len(values))
    assert [(type(each), each) for each in decode(labels)] == [(type(each), each) for each in values]
    assert labels.classes.tolist() == sorted(set(values) - {None})
    assert labels.codes.dtype == np.int32


@pytest.mark.parametrize("dtype", ["?", "u1", "i2", "u8", "f4", "U3", "S3", "T", "M8[ns]", "m8[s]"])
def test_arrays_keep_their_dtype_and_are_left_alone(dtype):
    y = np.array([1, 0, 1, 1]).astype(dtype)
    y.flags.writeable = False
    labels = read_labels(y, "auto")
    assert labels.classes.dtype == y.dtype
    assert_array_equal(labels.classes[labels.codes], y)


class Size(enum.IntEnum):
    SMALL = 1
    LARGE = 2


@pytest.mark.parametrize(
    "y",
    [
        [Size.LARGE, Size.SMALL],
        [-5, 2**63 + 1, 2**63 + 2],
        ["a\0", "a"],
        pd.Series(pd.date_range("2020", periods=2, tz="Asia/Tokyo")),
        pd.Series(pd.cut([1, 9], 2)),
    ],
    ids=["enum", "huge", "NUL", "time zone", "interval"],
)
def test_labels_that_no_dtype_holds_stay_as_they_are(y):
    assert [(type(each), each) for each in decode(read_classes(y))] == [(type(each), each) for each in y]


@pytest.mark.parametrize("holder", [list, ANY["objects"], pd.Series])
@pytest.mark.parametrize("blank", [-1, "-1", None, np.nan, np.float32("nan"), pd.NA, pd.NaT, "", " \t"], ids=repr)
def test_two_names_and_a_blank_are_two_classes(holder, blank):
    assert decode(read_labels(holder(["a", "b", blank]), "auto")) == ["a", "b", None]


@pytest.mark.parametrize(
    ("y", "unlabeled", "expected", "marker"),
    [
        ([0, 1, -1], "auto", [0, 1, None], -1),
        (np.array([0.0, 1, -1]), "auto", [0, 1, None], -1),
        (np.array(["a", "b", -1]), "auto", ["a", "b", None], -1),
        (np.array([b"a", b"b", b"-1"]), "auto", [b"a", b"b", None], -1),
        ([True, False, -1], "auto", [True, False, None], -1),
        ([-1, -1], "auto", [None, None], -1),
        ([0, 1, -1, None], "auto", [0, 1, -1, None], None),
        (pl.Series([1, -1, None]), "auto", [1, -1, None], None),
        (np.array([0, 1, 255], "u1"), "auto", [0, 1, 255], None),
        ([0, 1, -1], None, [0, 1, -1], None),
        ([0, 1, -1], np.nan, [0, 1, -1], None),
        ([1, -1, None], -1, [1, None, None], -1),
        ([0, 1, -1], 0, [None, 1, -1], 0),
        ([0, 1, 9], "9", [0, 1, None], "9"),
        (np.array([0, 1, 9]), "9", [0, 1, None], "9"),
        ([0, 1, "?"], "?", [0, 1, None], "?"),
        (np.array([0.5, 1, 2]), 0.5, [None, 1, 2], 0.5),
        (np.array(["1970", "2020"], "M8[D]"), dt.date(1970, 1, 1), [None, dt.date(2020, 1, 1)], dt.date(1970, 1, 1)),
    ],
)
def test_which_rows_are_unlabelled(y, unlabeled, expected, marker):
    labels = read_labels(y, unlabeled)
    assert (decode(labels), labels.marker) == (expected, marker)


@given(st.lists(st.sampled_from([-1, 0, 1, None]), max_size=6), st.data())
def test_a_stored_marker_decides_any_subset_alike(more, data):
    y = [0, 1, *more]
    whole = read_labels(y, "auto")
    rows = data.draw(st.lists(st.integers(0, len(y) - 1)))
    marker = pickle.loads(pickle.dumps(whole.marker))
    assert decode(read_labels([y[row] for row in rows], marker)) == [decode(whole)[row] for row in rows]


@pytest.mark.parametrize("y", [[-1, 1], np.array([-1.0, 1.0]), ["-1", "1"]])
def test_minus_one_and_one_are_two_classes(y):
    with pytest.warns(UserWarning, match="nothing is unlabelled"):
        assert decode(read_labels(y, "auto")) == list(y)


@pytest.mark.parametrize(
    "column",
    [
        [[1], [None], [2]],
        pd.DataFrame({"y": pd.array([1, None, 2])}),
        pl.DataFrame({"y": [1, None, 2]}),
        np.ma.masked_equal([[1], [7], [2]], 7),
    ],
)
def test_a_column_is_read_with_a_warning(column):
    with pytest.warns(DataConversionWarning):
        assert decode(read_labels(column, None)) == [1, None, 2]


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (None, "y is None"),
        ([0, 1], "3 rows and 2 labels"),
        ([-1, 0, 0], "only -1 and 0.*unlabeled=-1.*unlabeled=None"),
        ([0, 1, 0.5], "continuous.*0.5"),
        (np.array([0, 1, np.inf]), "got inf"),
        (["a", 1, 2], "mix of int and str"),
        (["a", -1, None], "mark all unlabelled rows alike"),
        (np.eye(3), r"shape \(3, 3\)"),
        (pd.DataFrame(np.eye(3)), r"shape \(3, 3\)"),
        ([[0], [1, 2], []], "single label in each row"),
        (pl.Series([[0], [1, 2], []]), "single label in each row"),
        ("label", "got str"),
        ({0, 1, 2}, "got set"),
        (sparse.eye_array(3).tocsr(), "got csr_array"),
    ],
)
def test_bad_labels_are_refused_with_the_cause(y, message):
    with pytest.raises((TypeError, ValueError), match=message):
        read_labels(y, "auto", 3)


def test_a_marker_is_one_value():
    with pytest.raises(TypeError, match=r"unlabeled must be .* got \[-1, 9\]"):
        read_labels([0, 1], [-1, 9])


def test_supervised_labels_may_be_minus_one_but_not_missing():
    assert decode(read_classes([-1, 0, 1])) == [-1, 0, 1]
    with pytest.raises(ValueError, match=r"2 missing.*row 1.*hardcase\.semi_supervised"):
        read_classes(["a", "", None])


@pytest.mark.parametrize("y", [[0, 1, -1], ["a", "b", -1], np.array(["a", "b", "-1"]), [0, -1], [-1.0, -1.0]])
def test_a_doubtful_minus_one_is_asked_about(y):
    with pytest.raises(ValueError, match=r"unlabeled=-1 if .* unlabeled=np.nan if it is a class"):
        read_labels(y, None, ask=True)
    assert not read_labels(y, -1, ask=True).known[-1]


@pytest.mark.parametrize(
    ("y", "unlabeled"), [([0, 1, -1], np.nan), ([0, 1, -1, None], None), ([-1, 1], None), ([0, 1, 2], None)]
)
def test_a_clear_minus_one_is_a_class(y, unlabeled):
    labels = read_labels(y, unlabeled, ask=True)
    assert (decode(labels), labels.marker) == (y, None)


@pytest.mark.parametrize(
    ("dtype", "values"), [("i1", [-1, 3, 127]), ("u1", [0, 255]), ("u8", [2, 7]), (">i4", [-2, 0]), ("i8", [1, 2**40])]
)
def test_long_integer_labels_are_ranked_as_numpy_ranks_them(dtype, values):
    y = np.random.default_rng(0).choice(values, 3000).astype(dtype)
    labels, (classes, codes) = read_labels(y, None), np.unique(y, return_inverse=True)
    assert (labels.classes.dtype, labels.classes.tolist()) == (classes.dtype, classes.tolist())
    assert labels.codes.tolist() == codes.tolist()

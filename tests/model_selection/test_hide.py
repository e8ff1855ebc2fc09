import copy

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from hardcase._data import read_labels
from hardcase.model_selection import hide_labels

pytestmark = pytest.mark.filterwarnings("error")
CODES = np.array([0, 1, 1, 0, 1, 1, 0, 1])
NAMES = {
    "int8": np.int8([3, 127]),
    "uint8": np.uint8([0, 255]),
    "uint64": np.uint64([0, 2**64 - 1]),
    "signs": np.array([-1, 1]),
    "-1 and 0": np.array([-1, 0]),
    "one class": np.array([1, 1]),
    "bool": np.array([False, True]),
    "float32": np.float32([-1, 1]),
    "one letter": np.array(["a", "b"]),
    "text -1": np.array(["-1", "x"]),
    "bytes": np.array([b"a", b"b"]),
    "dates": np.array(["2020", "2021"], "M8[ns]"),
}
HOLDERS = {
    "array": np.array,
    "list": list,
    "pandas": lambda y: pd.Series(y, np.arange(8)[::-1] // 2, name="kind"),
    "category": lambda y: pd.Series(y.tolist() if y.dtype.kind == "S" else y, dtype="category"),
    "polars": lambda y: pl.Series("kind", y),
}


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("names", NAMES)
def test_any_labels_read_back_with_two_kept_in_each_class(names, holder):
    if (names, holder) == ("bytes", "pandas"):
        pytest.importorskip("pandas", "3", reason="pandas 2 cannot mask a series of fixed-width bytes")
    y = HOLDERS[holder](NAMES[names][CODES])
    truth, before = read_labels(y, None), copy.deepcopy(y)
    hidden = hide_labels(y, 2, random_state=0)
    found = read_labels(hidden, "auto")
    assert_array_equal(found.classes, truth.classes)
    assert (found.classes.dtype.kind == "b") == (names == "bool")
    assert_array_equal(np.bincount(found.codes[found.known]), 2)
    assert_array_equal(found.codes[found.known], truth.codes[found.known])
    assert list(y) == list(before)
    assert type(hidden) is (np.ndarray if holder == "list" else type(y))
    assert getattr(hidden, "name", None) == getattr(y, "name", None)
    if holder == "pandas":
        assert hidden.index.equals(y.index)


@pytest.mark.parametrize("holder", ["array", "pandas", "polars"])
@pytest.mark.parametrize(("dtype", "expected"), [("i1", "i1"), ("i8", "i8"), ("u1", "i8")])
def test_integers_get_the_mark_of_scikit_learn(holder, dtype, expected):
    hidden = np.asarray(hide_labels(HOLDERS[holder](CODES.astype(dtype)), 1))
    assert_array_equal(np.sort(hidden), np.array([-1] * 6 + [0, 1], expected), strict=True)


@given(st.lists(st.sampled_from([0, 1, 2, None]), max_size=40), st.floats(0.01, 1), st.integers(1, 5))
def test_counts_are_met_and_larger_draws_contain_smaller_ones(more, fraction, per_class):
    def kept(**amount):
        return read_labels(hide_labels(y, random_state=1, **amount), "auto").known

    y = [0, 1, *more]
    codes = read_labels(y, None).codes
    sizes = np.bincount(codes[codes >= 0])
    assert_array_equal(np.bincount(codes[kept(per_class=per_class)]), np.minimum(sizes, per_class))
    assert_array_equal(np.bincount(codes[kept(fraction=fraction)]), np.maximum(1, np.round(sizes * fraction)))
    assert np.all(kept(per_class=per_class) <= kept(per_class=per_class + 1))


def test_minus_one_beside_two_classes_needs_a_decision():
    y = [-1, -1, 0, 1]
    with pytest.raises(ValueError, match="ambiguous"):
        hide_labels(y, 1)
    assert hide_labels(y, 1, unlabeled=-1).tolist() == y
    assert hide_labels(y, 1, unlabeled=None).tolist() in ([-1, None, 0, 1], [None, -1, 0, 1])
    assert hide_labels([9, 0, 1], 1, unlabeled=9).tolist() == [None, 0, 1]


@pytest.mark.parametrize(
    "amount", [{}, {"per_class": 1, "fraction": 0.5}, {"per_class": 0}, {"per_class": 0.1}, {"fraction": 10}]
)
def test_bad_amounts_are_refused(amount):
    with pytest.raises((TypeError, ValueError), match=next(iter(amount), "exactly one")):
        hide_labels(CODES, **amount)

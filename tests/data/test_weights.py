import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils import compute_class_weight

from hardcase._data import class_costs, read_classes, read_labels, read_weights, row_weights

pytestmark = pytest.mark.filterwarnings("error")
ABB = read_classes(["a", "b", "b"])


@pytest.mark.parametrize(
    "held",
    [
        [1, 0, 1],
        np.array([True, False, True]),
        np.array([1, 9, 0, 9, 1], ">f8")[::2],
        np.frombuffer(b"\0" + np.array([1.0, 0, 1]).tobytes(), offset=1),
        pd.Series([1, 0, 1], index=[2, 0, 1], dtype="Int8"),
        pl.Series([1, 0, 1]),
    ],
)
def test_any_container_gives_plain_float64(held):
    weights = read_weights(held, 3)
    assert_array_equal(weights, np.array([1.0, 0, 1]), strict=True)
    assert weights.flags.c_contiguous
    assert weights.flags.aligned


def test_one_number_weighs_every_row():
    assert_array_equal(read_weights(2, 3), [2, 2, 2])


@pytest.mark.parametrize(
    ("held", "message"),
    [
        ([1, -2, 1], "-2.0 at row 1"),
        ([1, 1, np.inf], "inf at row 2"),
        ([1, None, 1], "nan at row 1"),
        (pd.Series([1, None, 1], dtype="Int8"), "nan at row 1"),
        (pl.Series([1, None, 1]), "nan at row 1"),
        (np.ma.masked_equal([1, 7, 1], 7), "nan at row 1"),
        ([0, 0, 0], "all weights zero"),
        ([1e308] * 3, "finite sum"),
        ([1, 1], r"shape \(3,\).*\(2,\)"),
        ("balanced", "real numbers"),
        ([1j, 1, 1], "real numbers"),
        ({"a": 1}, "real numbers"),
    ],
)
def test_bad_weights_are_refused_with_the_cause(held, message):
    with pytest.raises((TypeError, ValueError), match=f"sample_weight must .*{message}"):
        read_weights(held, 3)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(1, 4)), min_size=1))
def test_balanced_costs_count_a_weight_as_repeated_rows(rows):
    y, counts = np.array(rows).T
    expected = compute_class_weight("balanced", classes=np.unique(y), y=np.repeat(y, counts))
    assert_allclose(class_costs("balanced", read_classes(y), counts.astype(float)), expected)


def test_balancing_ignores_unlabelled_rows_and_weightless_classes():
    labels = read_labels(["a", "b", "b", "b", "c", None], None)
    assert_allclose(row_weights([1, 1, 1, 1, 0, 5], "balanced", labels), [2, 2 / 3, 2 / 3, 2 / 3, 0, 5])
    assert_array_equal(row_weights(None, "balanced", read_labels([None], None)), [1])


def test_costs_multiply_weights_without_changing_them():
    weights = np.array([1.0, 2, 3])
    assert_array_equal(row_weights(weights, {"b": 10}, ABB), [1, 20, 30])
    assert_array_equal(weights, [1, 2, 3])
    assert row_weights(None, None, ABB) is None


@pytest.mark.parametrize("key", [dt.date(2021, 1, 1), pd.Timestamp("2021"), np.datetime64("2021"), "2021-01-01"])
@pytest.mark.parametrize("unit", ["D", "ns"])
def test_dates_are_keys_in_any_spelling(key, unit):
    assert_array_equal(class_costs({key: 5}, read_classes(np.array(["2020", "2021"], f"M8[{unit}]"))), [1, 5])


def test_a_fold_may_lack_a_class():
    assert_array_equal(class_costs({"a": 2, "b": 3, "c": 4}, ABB), [2, 3])


@pytest.mark.parametrize(
    ("class_weight", "message"),
    [
        ({"B": 2}, r"keys, from \['a', 'b'\]; got \['B'\]"),
        ({"a": -1}, r"\['a'\] must be in \[0, inf\)"),
        ({"a": np.nan}, "got nan"),
        ({"a": 0, "b": 0}, "some row a weight above zero"),
        ({"a": 1e300}, "finite sum"),
        ("balance", "got 'balance'"),
        (np.ones(2), "must be a dict"),
    ],
)
def test_bad_costs_are_refused_with_the_cause(class_weight, message):
    with pytest.raises(ValueError, match=f"class_weight.*{message}"):
        row_weights([1e10, 1, 1], class_weight, ABB)

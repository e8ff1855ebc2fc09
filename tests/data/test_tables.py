from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator

from hardcase._data.tables import fit_table, read_table

nan = np.nan
COLUMNS = {
    "size": [1.5, None, 3.0, 4.0],
    "colour": ["red", "blue", None, "red"],
    "paid": [True, False, None, True],
    "count": [7, None, 5, 7],
}
ENCODED = [[1.5, 1, 1, 7], [nan, 0, 0, nan], [3, nan, nan, 5], [4, 1, 1, 7]]
ROWS = [list(row) for row in zip(*COLUMNS.values(), strict=True)]
HOLDERS = {
    "list": ROWS,
    "blanks": [[" " if cell is None else cell for cell in row] for row in ROWS],
    "pandas blanks": pd.DataFrame(COLUMNS, dtype=object).fillna(""),
    "objects": np.array(ROWS, object),
    "pandas": pd.DataFrame(COLUMNS),
    "pandas objects": pd.DataFrame(COLUMNS, dtype=object),
    "pandas nullable": pd.DataFrame(COLUMNS).convert_dtypes(),
    "pandas arrow": pd.DataFrame(COLUMNS).convert_dtypes(dtype_backend="pyarrow"),
    "pandas category": pd.DataFrame(COLUMNS).astype({"colour": pd.CategoricalDtype(["red", "unused", "blue"])}),
    "polars": pl.DataFrame(COLUMNS),
    "polars category": pl.DataFrame(COLUMNS).cast({"colour": pl.Categorical, "size": pl.Decimal(5, 2)}),
    "polars enum": pl.DataFrame(COLUMNS).cast({"colour": pl.Enum(["red", "unused", "blue"])}),
}


def fitted(X, categorical_features="from_dtype"):
    estimator = BaseEstimator()
    fit_table(estimator, X, categorical_features)
    return estimator


@pytest.mark.filterwarnings("ignore:X .* feature names")
@pytest.mark.parametrize("holder", HOLDERS)
def test_every_holder_gives_one_encoding(holder):
    estimator = BaseEstimator()
    assert_array_equal(fit_table(estimator, HOLDERS[holder]), ENCODED)
    assert estimator.schema_.categories == {1: ["blue", "red"]}
    assert_array_equal(estimator.schema_.n_categories, [0, 2, 0, 0])
    for other in HOLDERS.values():
        assert_array_equal(read_table(estimator, other), ENCODED)
    assert fitted(HOLDERS[holder], [1, 2, 3]).schema_.categories == {1: ["blue", "red"], 2: [False, True], 3: [5, 7]}


@pytest.mark.parametrize("holder", [name for name in HOLDERS if name.startswith("p")])
def test_long_frames_are_encoded_alike(holder):
    long = (pl if holder.startswith("polars") else pd).concat([HOLDERS[holder]] * 300)
    assert_array_equal(read_table(fitted(long), long), ENCODED * 300)


@pytest.mark.parametrize("frame", [pd.DataFrame, lambda columns: pd.DataFrame(columns).convert_dtypes(), pl.DataFrame])
def test_frames_of_numbers_keep_their_missing_values(frame):
    columns = {name: values for name, values in COLUMNS.items() if name != "colour"}
    assert_array_equal(fit_table(BaseEstimator(), frame(columns)), np.delete(ENCODED, 1, axis=1))


@given(st.one_of(*(st.lists(st.none() | kind, min_size=2) for kind in (st.text("aZé😀 "), st.integers(-3, 2**60)))))
def test_codes_are_ranks_and_the_rest_is_nan(cells):
    seen = sorted({cell for cell in cells[1:] if cell is not None and str(cell).strip()})
    rows = np.array(cells, object)[:, None]
    expected = [seen.index(cell) if cell in seen else nan for cell in cells]
    assert_array_equal(read_table(fitted(rows[1:], [0]), rows)[:, 0], expected)


@pytest.mark.parametrize("listed", [["colour", "count"], [3, 1], [False, True, False, True]])
def test_columns_are_listed_by_name_position_or_mask(listed):
    assert list(fitted(HOLDERS["polars"], listed).schema_.categories) == [1, 3]


@pytest.mark.parametrize("listed", [["nothing"], [4], [-1], [True], "colour", 1, [0.5], {"non": "sense"}])
def test_a_wrong_list_is_refused(listed):
    with pytest.raises(ValueError, match="categorical_features must be"):
        fitted(HOLDERS["pandas"], listed)


def test_numbers_are_read_in_place_and_coded_in_a_copy():
    X = np.array([[10, 0.5], [30, nan], [nan, 2], [20, 1]], "f4")
    assert read_table(fitted(X), X) is X
    assert_array_equal(read_table(fitted(X, [0]), X), [[0, 0.5], [2, nan], [nan, 2], [1, 1]])
    assert X[0, 0] == 10


def test_sparse_data_stays_sparse_and_has_no_categories():
    X = sparse.csr_array(np.eye(3))
    assert read_table(fitted(X, []), X) is X
    frame = pd.DataFrame(np.eye(3), columns=["a", "b", "sparse"]).astype(pd.SparseDtype(float, 0))
    assert (read_table(fitted(frame), frame).nnz, fitted(frame).schema_.names) == (3, ["a", "b", "sparse"])
    with pytest.raises(ValueError, match="dense"):
        fitted(X, [0])
    with pytest.raises(ValueError, match="dense"):
        read_table(fitted(np.eye(3), [0]), X)


def test_intervals_are_categories_by_their_text():
    X = pd.DataFrame({"age": pd.cut([5, 50, nan], [0, 18, 99])})
    assert fitted(X).schema_.categories == {0: ["(0, 18]", "(18, 99]"]}
    assert_array_equal(read_table(fitted(X), X), [[0], [1], [nan]])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_dates_and_large_integers_stay_distinct_categories(frame):
    X = frame({"day": [date(2021, 1, 1), None, date(2020, 1, 1)], "id": [2**53 + 1, 2**53, 0], "x": [0.5] * 3})
    if frame is pd.DataFrame:
        X = X.astype({"day": "M8[s]", "id": "category"})
    estimator = BaseEstimator()
    assert_array_equal(fit_table(estimator, X, [0, 1]), [[1, 2, 0.5], [nan, 1, 0.5], [0, 0, 0.5]])
    assert_array_equal(read_table(estimator, X), fit_table(estimator, X, [0, 1]))


@pytest.mark.parametrize(
    ("cells", "listed", "message"),
    [
        (["a", 1], "from_dtype", "text or numbers, not both"),
        (["a", "b"], None, "must hold numbers"),
        (pd.to_datetime(["2020", "2021"]), "from_dtype", "must hold numbers"),
        ([1.0, np.inf], [0], "finite"),
        ([{}, "a"], "from_dtype", "a string or a number"),
    ],
)
def test_a_bad_column_is_named(cells, listed, message):
    with pytest.raises((TypeError, ValueError), match=f"column 'x' of X.*{message}"):
        fitted(pd.DataFrame({"x": cells}), listed)


def test_later_rows_must_match_the_fit():
    estimator = fitted(pd.DataFrame({"zip": ["10001"], "n": [1]}))
    with pytest.raises(TypeError, match="'zip' of X must hold text, as in fit; got 10001"):
        read_table(estimator, pd.DataFrame({"zip": [10001], "n": [1]}))
    with pytest.raises(ValueError, match="same order"):
        read_table(estimator, pd.DataFrame({"n": [1], "zip": ["10001"]}))
    with pytest.raises(ValueError, match="expecting 4 features"):
        read_table(fitted(ROWS), [[1, "red"]])
    with pytest.raises(ValueError, match="2D array"):
        read_table(fitted(ROWS), ROWS[0])

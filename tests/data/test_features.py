import datetime as dt
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator

from hardcase._data import as_matrix, read_features, take_rows, to_sparse

pytestmark = pytest.mark.filterwarnings("error")


def unaligned(X):
    moved = np.zeros(X.nbytes + 1, "u1")[1:].view(X.dtype).reshape(X.shape)
    moved[:] = X
    return moved


def is_readable_in_place(array):
    return type(array) is np.ndarray and array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative


@given(
    hnp.arrays(
        hnp.boolean_dtypes() | hnp.floating_dtypes() | hnp.integer_dtypes(sizes=(8, 16, 32)) | st.just(np.dtype("u4")),
        hnp.array_shapes(min_dims=2, max_dims=2),
    ),
    st.sampled_from([np.asarray, np.asfortranarray, unaligned, lambda X: X[::-1].copy()[::-1], np.ma.array]),
)
def test_no_dtype_or_layout_changes_a_value(X, layout):
    with np.errstate(invalid="ignore"):  # Signalling NaNs.
        matrix = as_matrix(layout(X))
        assert_array_equal(matrix.astype(float), X.astype(float))
    assert is_readable_in_place(matrix)
    assert matrix.dtype == (np.float32 if np.can_cast(X.dtype, np.float32) else np.float64)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_c_ordered_floats_and_canonical_csr_are_not_copied(dtype, tmp_path):
    X = np.arange(12, dtype=dtype).reshape(4, 3)
    np.save(tmp_path / "X.npy", X)
    for held in X[1:], np.load(tmp_path / "X.npy", mmap_mode="r"), X.view(np.matrix), memoryview(X):
        assert np.shares_memory(as_matrix(held), held)
    assert np.shares_memory(as_matrix(pd.DataFrame(X, copy=False)), X)
    for held in X, sparse.csr_array(X), sparse.csr_matrix(X):
        assert as_matrix(held) is held


@given(
    st.lists(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 5)), max_size=6), min_size=1, max_size=4),
    st.sampled_from(["?", "u1", "i8", "f4", "f8"]),
    st.sampled_from(["csr", "csc", "coo", "lil", "dok", "bsr", "dia"]),
)
def test_sparse_data_becomes_canonical_and_is_left_alone(rows, dtype, form):
    columns, values = np.array([entry for row in rows for entry in row], int).reshape(-1, 2).T
    X = sparse.csr_array((values.astype(dtype), columns, np.cumsum([0, *map(len, rows)])), (len(rows), 4))
    X = X.asformat(form)
    before = pickle.loads(pickle.dumps(X))
    matrix = as_matrix(X)
    assert_array_equal(matrix.toarray(), before.toarray())
    assert matrix.format == "csr"
    assert matrix.dtype.kind == "f"
    assert is_readable_in_place(matrix.data)
    assert is_readable_in_place(matrix.indices)
    assert len(matrix.data) == len(matrix.indices) == matrix.indptr[-1]
    assert all(np.all(np.diff(row) > 0) for row in np.split(matrix.indices, matrix.indptr))
    if form in ("csr", "csc"):
        assert_array_equal(X.data, before.data)
        assert_array_equal(X.indices, before.indices)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_narrow_columns_are_not_widened(frame):
    matrix = as_matrix(frame({"a": np.float32([0.1]), "b": np.uint8([255])}))
    assert_array_equal(matrix, np.float32([[0.1, 255]]), strict=True)


def test_a_frame_of_sparse_columns_stays_sparse():
    frame = pd.DataFrame(np.eye(3)).astype(pd.SparseDtype(float, 0))
    assert_array_equal(as_matrix(frame).toarray(), np.eye(3))


SECOND = 1_700_000_001
COLUMNS = {
    "list": lambda: [[0.5, SECOND], [1, None]],
    "objects": lambda: np.array([[Decimal("0.5"), SECOND], [True, pd.NA]]),
    "masked": lambda: np.ma.masked_equal([[0.5, SECOND], [1, 7]], 7),
    "pandas nullable": lambda: pd.DataFrame({"a": np.float32([0.5, 1]), "b": pd.array([SECOND, None], "Int32")}),
    "pandas arrow": lambda: pd.DataFrame({"a": np.float32([0.5, 1]), "b": pd.array([SECOND, None], "int64[pyarrow]")}),
    "pandas objects": lambda: pd.DataFrame({"a": [Decimal("0.5"), 1], "b": [SECOND, pd.NA]}),
    "pandas blanks": lambda: pd.DataFrame({"a": [0.5, 1], "b": [SECOND, ""]}),
    "pandas category": lambda: pd.DataFrame({"a": np.float32([0.5, 1]), "b": pd.Categorical([SECOND, None])}),
    "polars": lambda: pl.DataFrame({"a": [0.5, 1], "b": [SECOND, None]}, {"a": pl.Float32, "b": pl.Int32}),
    "polars decimal": lambda: pl.DataFrame({"a": [Decimal("0.5"), Decimal(1)], "b": [SECOND, None]}),
    "arrow": lambda: pa.table({"a": np.float32([0.5, 1]), "b": [SECOND, None]}),
}


@pytest.mark.parametrize("holder", COLUMNS)
def test_mixed_columns_keep_every_digit_and_missing_values_become_nan(holder):
    assert_array_equal(as_matrix(COLUMNS[holder]()), [[0.5, SECOND], [1, np.nan]])


@pytest.mark.parametrize("frame", [pl.DataFrame, lambda columns: pd.DataFrame(columns).convert_dtypes()])
def test_nullable_flags_are_numbers(frame):
    assert_array_equal(as_matrix(frame({"a": [True, None], "b": [False, True]})), [[1, 0], [np.nan, 1]])


@pytest.mark.parametrize(
    "frame",
    [pd.DataFrame, pl.DataFrame, lambda c: pd.DataFrame(c, dtype=object), lambda c: pd.DataFrame(c, dtype="category")],
)
@pytest.mark.parametrize(
    "column",
    [["a", "b"], ["01", "02"], [dt.date(2020, 1, 1)] * 2, [dt.datetime(2020, 1, 1)] * 2, [dt.timedelta(1)] * 2],
    ids=["text", "digits", "date", "datetime", "duration"],
)
def test_a_column_of_text_or_dates_is_refused_by_name(frame, column):
    with pytest.raises((TypeError, ValueError), match="column 'joined' of X must hold numbers"):
        as_matrix(frame({"age": [1, 2], "joined": column}))


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([["1", "2"]], "W must hold numbers; got text"),
        (np.array([[1, "2"]], object), "W must hold numbers; got '2'"),
        (np.array([[1, {}]], object), "W must hold numbers.*dict"),
        ([[10**400]], "W must hold numbers.*too large"),
        (np.zeros((2, 2), "M8[D]"), r"W must hold numbers; got datetime64\[D\]"),
        (np.eye(2) * 1j, "W must hold real numbers"),
        (sparse.eye_array(2) * 1j, "W must hold real numbers"),
        ([[1, 2], [3]], "W must have rows of one length"),
        (None, "W must be a 2D array.*NoneType"),
        ("data.csv", "W must be a 2D array.*str"),
        (pl.LazyFrame({"a": [1]}), "Collect it"),
        ([1, 2], "Reshape your data"),
        (pd.Series([1, 2]), "Reshape your data"),
        (sparse.coo_array(np.ones(2)), "Expected 2D"),
        (np.ones((2, 2, 2)), "dim 3"),
        (np.ones((0, 2)), "0 sample"),
        (pl.DataFrame(schema={"a": pl.Float64}), "0 sample"),
        (sparse.csr_array((2, 0)), "0 feature"),
    ],
)
def test_bad_features_are_refused_with_the_cause(X, message):
    with pytest.raises((TypeError, ValueError), match=message):
        as_matrix(X, "W")


def test_a_copy_that_cannot_fit_is_refused_before_it_starts():
    with pytest.raises(MemoryError, match="copy of X needs"):
        as_matrix(np.broadcast_to(np.uint8(1), (10**7, 10**7)))


@pytest.mark.parametrize("holder", [np.asarray, np.ndarray.tolist, sparse.csr_array, pd.DataFrame, pl.DataFrame])
def test_the_width_is_recorded_and_checked(holder):
    estimator = BaseEstimator()
    read_features(estimator, holder(np.ones((2, 3))), reset=True)
    assert read_features(estimator, holder(np.ones((1, 3))), reset=False).shape == (1, 3)
    with pytest.raises(ValueError, match=r"X has 4 features|unseen at fit time"):
        read_features(estimator, holder(np.ones((1, 4))), reset=False)
    assert estimator.n_features_in_ == 3


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_names_are_recorded_checked_and_forgotten(frame):
    estimator, X = BaseEstimator(), frame({"a": [1], "b": [2]})
    read_features(estimator, X, reset=True)
    assert list(estimator.feature_names_in_) == ["a", "b"]
    with pytest.raises(ValueError, match="same order"):
        read_features(estimator, X[["b", "a"]], reset=False)
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        read_features(estimator, np.ones((1, 2)), reset=False)
    read_features(estimator, np.ones((1, 5)), reset=True)
    assert not hasattr(estimator, "feature_names_in_")


@pytest.mark.parametrize(
    "holder",
    [np.asarray, np.ndarray.tolist, sparse.csr_matrix, pl.DataFrame, lambda X: pd.DataFrame(X, index=[2, 1, 0])],
)
def test_rows_are_taken_by_position_in_their_own_container(holder):
    X, rows = np.arange(6).reshape(3, 2), np.array([2, 0, 2])
    taken = take_rows(holder(X), rows)
    assert type(taken) is type(holder(X))
    assert_array_equal(taken.toarray() if sparse.issparse(taken) else taken, X[rows])


@pytest.mark.parametrize(("interface", "kind"), [("sparray", sparse.csr_array), ("spmatrix", sparse.csr_matrix)])
def test_sparse_output_follows_the_configuration(interface, kind):
    with sklearn.config_context(sparse_interface=interface):
        assert type(to_sparse((np.ones(1), np.array([1]), np.array([0, 1])), (1, 2))) is kind


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_unsorted_sparse_rows_are_sorted_in_a_copy(dtype):
    held = sparse.random_array((3000, 40), density=0.2, format="csr", dtype=dtype, rng=0)[:, ::-1]
    before, matrix = held.indices.copy(), as_matrix(held)
    assert matrix.has_canonical_format
    assert not held.has_sorted_indices
    assert np.array_equal(matrix.toarray(), held.toarray())
    assert np.array_equal(held.indices, before)

"""The rules that every public estimator keeps."""

import inspect
import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

from tests.contract.registry import exemptions, public_estimators

# Samplers have a contract of their own, in test_samplers.py.
ESTIMATORS = [each for each in public_estimators() if not hasattr(each, "fit_resample")]


def each(condition=lambda estimator: True):
    return pytest.mark.parametrize("estimator", list(filter(condition, ESTIMATORS)), ids=repr, indirect=True)


def takes(parameter):
    return lambda estimator: parameter in estimator.get_params(deep=False)


def is_semi_supervised(estimator):
    return takes("unlabeled")(estimator) and estimator.unlabeled == "auto"


def is_supervised(estimator):
    return is_classifier(estimator) and not takes("unlabeled")(estimator)


def takes_an_estimator(estimator):
    return "LogisticRegression" in repr(estimator)


def blobs(n_rows=90, n_columns=4):
    """Three overlapping classes of small whole numbers, which every dtype holds exactly."""
    rng = np.random.default_rng(0)
    y = np.arange(n_rows) % 3
    return (rng.integers(0, 40, (n_rows, n_columns)) + 25 * np.eye(3, n_columns)[y]).astype(float), y


def output(fitted, X):
    """The most detailed thing that an estimator says about rows."""
    for method in ("predict_proba", "decision_function", "predict", "transform"):
        if hasattr(fitted, method):
            result = getattr(fitted, method)(X)
            return result.toarray() if sparse.issparse(result) else np.asarray(result)
    return np.hstack(fitted.kneighbors(X))


def fit_output(estimator, X, y, **fit_params):
    return output(clone(estimator).fit(X, y, **fit_params), X)


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=exemptions)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@each()
def test_column_names_are_checked(estimator):
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@each()
def test_every_parameter_is_documented(estimator):
    documented = inspect.getdoc(estimator)
    assert [name for name in estimator.get_params(deep=False) if name not in documented] == []


@each(is_classifier)
@pytest.mark.parametrize("routing", [False, True])
def test_searches_over_pipelines(estimator, routing):
    with sklearn.config_context(enable_metadata_routing=routing):
        search = GridSearchCV(make_pipeline(StandardScaler(), estimator), {}, cv=2, error_score="raise").fit(*blobs())
    assert search.best_score_ > 0.45


def read_only_map(X, folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


HOLDERS = {
    "float32": lambda X, _: X.astype("f4"),
    "float16": lambda X, _: X.astype("f2"),
    "uint8": lambda X, _: X.astype("u1"),
    "int64": lambda X, _: X.astype("i8"),
    "big-endian": lambda X, _: X.astype(">f8"),
    "object": lambda X, _: X.astype(object),
    "fortran": lambda X, _: np.asfortranarray(X),
    "strided": lambda X, _: np.repeat(X[::-1], 2, axis=1)[::-1, ::2],
    "memory map": read_only_map,
    "list": lambda X, _: X.tolist(),
    "pandas": lambda X, _: pd.DataFrame(X, columns=list("abcd")).astype({"a": "int32", "b": "Float64"}),
    "polars": lambda X, _: pl.DataFrame(X, schema=list("abcd")).cast({"a": pl.Int16}),
}


@each()
@pytest.mark.parametrize("holder", HOLDERS)
def test_any_holder_gives_the_same_result(estimator, holder, tmp_path):
    X, y = blobs()
    assert_allclose(fit_output(estimator, HOLDERS[holder](X, tmp_path), y), fit_output(estimator, X, y), atol=1e-5)


def unsorted_with_duplicates(X):
    n_rows, n_columns = X.shape
    columns = np.tile(np.arange(n_columns)[::-1], 2 * n_rows)
    halves = np.tile(X[:, ::-1] / 2, 2).ravel()
    return sparse.csr_matrix((halves, columns, np.arange(n_rows + 1) * 2 * n_columns), X.shape)


@each(lambda estimator: get_tags(estimator).input_tags.sparse)
@pytest.mark.parametrize("holder", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array, unsorted_with_duplicates])
def test_sparse_data_gives_the_same_result_and_is_left_alone(estimator, holder):
    X, y = blobs()
    X[X < 15] = 0
    held = holder(X)
    before = held.data.copy()
    assert_allclose(fit_output(estimator, held, y), fit_output(estimator, X, y), atol=5e-3)
    assert_array_equal(held.data, before)


@each(lambda estimator: get_tags(estimator).input_tags.sparse)
def test_wide_sparse_data_is_never_made_dense(estimator, monkeypatch):
    X, y = (part[:300] for part in large(estimator))
    spread = sparse.csr_array((np.ones(12), (range(12), np.arange(12) * 400)), (12, 4800))
    wide = sparse.csr_array(X / 40) @ spread
    # Newton's method would make a square table of the columns.
    for value in estimator.get_params().values():
        for member in value if isinstance(value, list) else [value]:
            if isinstance(member, LogisticRegression):
                member.set_params(solver="lbfgs", max_iter=5)
    sizes = [0]

    def watch(toarray):
        return lambda matrix, *args, **options: sizes.append(np.prod(matrix.shape)) or toarray(matrix, *args, **options)

    for kind in [getattr(sparse, f"{form}_{api}") for form in ("csr", "csc", "coo") for api in ("array", "matrix")]:
        monkeypatch.setattr(kind, "toarray", watch(kind.toarray))
    fit_output(estimator, wide, y)
    assert max(sizes) < np.prod(wide.shape) / 4


def takes_raw_tables(estimator):
    family = type(estimator).__module__.split(".")[1]
    return is_classifier(estimator) and (
        family in ("auto", "naive_bayes", "rules", "tree") or "Forest" in repr(estimator)
    )


@each(takes_raw_tables)
@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
def test_text_columns_are_learnt_and_an_unseen_category_is_missing(estimator, library):
    X, y = blobs()
    table = {"size": [None if row % 7 == 0 else X[row, 3] for row in range(90)], "kind": ["pqr"[code] for code in y]}
    assert estimator.fit(library.DataFrame(table), y).score(library.DataFrame(table), y) > 0.9
    unseen, missing, _ = output(estimator, library.DataFrame({"size": [9.0] * 3, "kind": ["new", None, "p"]}))
    assert_allclose(unseen, missing)


@each(lambda estimator: is_classifier(estimator) and not takes_an_estimator(estimator))
def test_timestamps_a_second_apart_stay_apart(estimator):
    y = np.arange(90) % 3
    seconds = np.repeat(y[:, None], 4, axis=1) * 1.0 + np.random.default_rng(0).random((90, 4)) / 4
    near, far = (clone(estimator).fit(X, y).score(X, y) for X in (seconds, 1.7e9 + seconds))
    assert far >= near - 0.05


@each(is_classifier)
@pytest.mark.parametrize(
    "names",
    [
        np.array(["a", "b", "c"]),
        np.array(["a", "b", "c"], object),
        np.array([3, 70, 200], "u1"),
        np.array([0.0, 2.0, 4.0]),
        np.array(["2020-01-01", "2021-01-01", "2022-01-01"], "M8[D]"),
    ],
    ids=lambda names: str(names.dtype),
)
def test_predictions_have_the_type_of_the_labels(estimator, names):
    X, y = blobs()
    predicted = clone(estimator).fit(X, names[y]).predict(X)
    assert predicted.dtype == names.dtype
    assert_array_equal(predicted, names[estimator.fit(X, y).predict(X)])


@each(is_supervised)
@pytest.mark.parametrize("blank", [None, np.nan, ""])
def test_supervised_estimators_refuse_missing_labels(estimator, blank):
    X, y = blobs()
    with pytest.raises(ValueError, match=r"row 89.*hardcase\.semi_supervised"):
        estimator.fit(X, [*np.array(["a", "b", "c"])[y[:-1]], blank])


@each(is_semi_supervised)
@pytest.mark.parametrize("blank", [-1, None, np.nan, pd.NA, " "])
def test_unlabelled_rows_are_labelled_and_never_scored(estimator, blank):
    X, y = blobs()
    partial = ["abc"[label] if row < 30 else blank for row, label in enumerate(y)]
    estimator.fit(X, partial)
    assert list(estimator.classes_) == ["a", "b", "c"]
    assert estimator.unlabeled_ == (-1 if isinstance(blank, int) else None)
    assert_array_equal(
        estimator.transduction_ == "b", clone(estimator).fit(X, np.r_[y[:30], [-1] * 60]).transduction_ == 1
    )
    assert estimator.score(X, partial) == estimator.score(X[:30], partial[:30])


@each(is_semi_supervised)
def test_no_labels_is_refused(estimator):
    X, y = blobs()
    with pytest.raises(ValueError, match="no labels"):
        estimator.fit(X, np.full(len(y), np.nan))


@each(is_semi_supervised)
def test_minus_one_beside_one_class_is_never_guessed_in_silence(estimator):
    X, y = blobs()
    with pytest.raises(ValueError, match="ambiguous"):
        estimator.fit(X, np.where(y == 0, 0, -1))
    with pytest.warns(UserWarning, match="nothing is unlabelled"):
        assert estimator.fit(X, np.where(y == 0, 1, -1)).classes_.tolist() == [-1, 1]


@each(is_semi_supervised)
def test_a_named_marker_is_kept_for_scoring(estimator):
    X, y = blobs()
    estimator.set_params(unlabeled=9).fit(X, partial := np.where(np.arange(90) < 45, y - 1, 9))
    assert (estimator.classes_.tolist(), estimator.unlabeled_) == ([-1, 0, 1], 9)
    assert estimator.score(X, partial) == np.mean(estimator.predict(X[:45]) == partial[:45])


@each(is_supervised)
def test_a_row_of_zero_weight_has_no_say(estimator):
    X, y = blobs()
    weights, wrong = np.arange(90) >= 18, np.r_[y[:18][::-1], y[18:]]
    first, second = (output(clone(estimator).fit(X, labels, sample_weight=weights), X) for labels in (y, wrong))
    assert_allclose(first, second, atol=1e-6)


@each(is_supervised)
def test_a_heavier_class_is_predicted_no_less(estimator):
    X, y = blobs(300)
    plain = clone(estimator).fit(X[:150], y[:150]).predict(X[150:])
    heavy = estimator.set_params(class_weight={1: 100}).fit(X[:150], y[:150]).predict(X[150:])
    assert np.sum(heavy == 1) >= np.sum(plain == 1)


@each(is_supervised)
def test_a_class_of_zero_weight_is_never_predicted(estimator):
    X, y = blobs()
    estimator.fit(X, y, sample_weight=y != 1)
    assert list(estimator.classes_) == [0, 1, 2]
    assert set(estimator.predict(X)) == {0, 2}


@each(is_supervised)
@pytest.mark.parametrize("bad", [-1, np.nan, np.inf])
def test_bad_weights_are_refused(estimator, bad):
    X, y = blobs()
    with pytest.raises(ValueError, match=r"sample_weight .* at row 0"):
        estimator.fit(X, y, sample_weight=np.r_[bad, np.ones(89)])


@each(lambda estimator: hasattr(estimator, "predict_proba"))
@pytest.mark.parametrize("scale", [0, 1e-300, 1, -1e6, 1e30, 1e300])
def test_probabilities_are_a_distribution_for_any_finite_input(estimator, scale):
    X, y = blobs()
    probabilities = estimator.fit(X, y).predict_proba(X * scale)
    assert np.all(probabilities >= 0)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_array_equal(estimator.predict(X * scale), probabilities.argmax(axis=1))


def large(estimator):
    """Enough rows to be split between threads."""
    X, y = blobs(1500, 12)
    return X, np.where(np.arange(len(y)) < 90, y, -1) if is_semi_supervised(estimator) else y


@each(takes("n_jobs"))
def test_the_thread_count_changes_nothing(estimator):
    one, *more = (fit_output(estimator.set_params(n_jobs=n_jobs), *large(estimator)) for n_jobs in (1, 2, 5))
    assert_array_equal(more, [one, one])


@each(takes("n_jobs"))
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="this platform cannot fork")
def test_threads_work_after_fork(estimator):
    arguments = estimator.set_params(n_jobs=2), *large(estimator)
    expected = fit_output(*arguments)
    with multiprocessing.get_context("fork").Pool(1) as child:
        assert_array_equal(child.apply_async(fit_output, arguments).get(timeout=120), expected)


@each()
def test_one_model_serves_many_python_threads_and_pickles(estimator):
    X, y = large(estimator)
    expected = output(estimator.fit(X, y), X)
    with ThreadPoolExecutor(3) as threads:
        results = list(threads.map(output, [estimator, estimator, pickle.loads(pickle.dumps(estimator))], [X] * 3))
    assert_array_equal(results, [expected] * 3)


@each()
def test_fits_on_python_threads_and_in_joblib_workers_do_not_disturb_each_other(estimator):
    X, y = large(estimator)
    jobs = [joblib.delayed(fit_output)(estimator, X[start:][:600], y[start:][:600]) for start in (0, 3, 6)]
    expected = joblib.Parallel(1)(jobs)
    for backend in ("threading", "loky"):
        # Workers get their arrays as read-only memory maps.
        found = joblib.Parallel(2, backend=backend, max_nbytes=1000)(jobs)
        assert_allclose(found, expected, atol=1e-6)


def iterates(estimator):
    is_closed_form = getattr(estimator, "loss", None) == "squared"
    return takes("max_iter")(estimator) and takes("tol")(estimator) and not is_closed_form


@each(iterates)
def test_a_solver_at_its_cap_says_what_to_change(estimator):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        estimator.set_params(max_iter=1, tol=1e-12).fit(*large(estimator))


@each(takes("verbose"))
def test_a_progress_bar_shows_only_when_asked_for(estimator, capsys):
    fit_output(estimator, *blobs())
    assert tuple(capsys.readouterr()) == ("", "")
    fit_output(estimator.set_params(verbose=True), *blobs())
    assert "it/s" in capsys.readouterr().err


@each()
def test_a_nonsense_parameter_is_refused_by_name(estimator):
    for name in estimator.get_params(deep=False).keys() - {"verbose"}:
        with pytest.raises((TypeError, ValueError), match=name):
            fit_output(clone(estimator).set_params(**{name: {"non": "sense"}}), *blobs())


@each()
def test_infinite_features_are_refused(estimator):
    X, y = blobs()
    X[7, 2] = np.inf
    with pytest.raises(ValueError, match="inf"):
        estimator.fit(X, y)


@each(lambda estimator: not takes_an_estimator(estimator))
def test_data_too_large_for_memory_is_refused_before_the_work_starts(estimator):
    X = np.broadcast_to(np.uint8(1), (10**6, 10**6))
    with pytest.raises(MemoryError):
        estimator.fit(X, np.arange(10**6) % 3)

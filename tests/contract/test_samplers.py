"""The rules that every public sampler keeps."""

import inspect
import multiprocessing
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from imblearn.base import is_sampler
from imblearn.pipeline import make_pipeline
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from tests.contract.registry import public_estimators
from tests.contract.test_contract import HOLDERS, blobs, takes, unsorted_with_duplicates

SAMPLERS = [each for each in public_estimators() if hasattr(each, "fit_resample")]


def each(condition=lambda sampler: True):
    return pytest.mark.parametrize("sampler", list(filter(condition, SAMPLERS)), ids=repr, indirect=True)


@pytest.fixture
def sampler(request):
    return clone(request.param).set_params(**({"random_state": 0} if takes("random_state")(request.param) else {}))


def skewed(n_rows=300, n_columns=4):
    X, y = blobs(n_rows, n_columns)
    kept = np.arange(n_rows) < n_rows * np.array([1, 0.5, 0.25])[y]
    return X[kept], y[kept]


def resample(sampler, X, y):
    X, y = clone(sampler).fit_resample(X, y)
    return np.asarray(X.toarray() if sparse.issparse(X) else X, float), np.asarray(y)


def assert_same(found, expected):
    assert_allclose(found[0], expected[0], atol=1e-4)
    assert_array_equal(found[1], expected[1])


@each()
@pytest.mark.parametrize(
    "check",
    [
        "check_estimator_cloneable",
        "check_estimator_repr",
        "check_estimators_overwrite_params",
        "check_estimators_fit_returns_self",
        "check_do_not_raise_errors_in_init_or_set_params",
        "check_no_attributes_set_in_init",
        "check_parameters_default_constructible",
        "check_dont_overwrite_parameters",
        "check_get_params_invariance",
        "check_set_params",
        "check_fit_check_is_fitted",
        "check_n_features_in",
        "check_requires_y_none",
        "check_valid_tag_types",
    ],
)
def test_scikit_learn_checks(sampler, check):
    getattr(estimator_checks, check)(type(sampler).__name__, sampler)


@each()
def test_every_parameter_is_documented(sampler):
    assert [name for name in sampler.get_params() if name not in inspect.getdoc(sampler)] == []


@each()
def test_a_nonsense_parameter_is_refused_by_name(sampler):
    for name in sampler.get_params().keys() - {"verbose"}:
        with pytest.raises((TypeError, ValueError), match=name):
            clone(sampler).set_params(**{name: {"non": "sense"}}).fit_resample(*skewed())


@each()
@pytest.mark.parametrize("routing", [False, True])
def test_searches_over_imbalanced_learn_pipelines(sampler, routing):
    X, y = skewed()
    pipeline = make_pipeline(StandardScaler(), sampler, LogisticRegression()).set_output(transform="pandas")
    with sklearn.config_context(enable_metadata_routing=routing):
        search = GridSearchCV(pipeline, {}, cv=2, error_score="raise").fit(pd.DataFrame(X, columns=list("abcd")), y)
    assert is_sampler(sampler)
    assert search.best_score_ > 0.6
    assert search.best_estimator_[:-1].get_feature_names_out().tolist() == list("abcd")


@each()
@pytest.mark.parametrize("holder", HOLDERS)
def test_any_holder_gives_the_same_rows(sampler, holder, tmp_path):
    X, y = skewed()
    assert_same(resample(sampler, HOLDERS[holder](X, tmp_path), y), resample(sampler, X, y))


def sparse_frame(X):
    return pd.DataFrame(X).astype(pd.SparseDtype(float, 0))


@each()
@pytest.mark.parametrize("holder", [sparse.csr_array, sparse.csc_matrix, unsorted_with_duplicates, sparse_frame])
def test_sparse_rows_give_the_same_rows_and_stay_sparse(sampler, holder):
    X, y = skewed()
    X[X < 15] = 0
    held = holder(X)
    assert_same(resample(sampler, held, y), resample(sampler, X, y))
    made = sampler.fit_resample(held, y)[0]
    assert made.sparse.density < 0.9 if holder is sparse_frame else type(made) is type(held.tocsr())


@each()
@pytest.mark.parametrize("library", [pd, pl])
def test_mixed_frames_come_back_as_frames(sampler, library):
    X, y = skewed()
    cells = {"a": X[:, 0], "b": [None, *X[1:, 1]], "town": [None, *"xyz" * 58], "flag": X[:, 2] > 20}
    frame, labels = library.DataFrame(cells), library.Series(np.array(["p", "q", "r"])[y]).rename("label")
    made, made_labels = sampler.fit_resample(frame, labels)
    assert (type(made), list(made.columns), list(made.dtypes)) == (type(frame), list(cells), list(frame.dtypes))
    assert (type(made_labels), made_labels.name, made_labels.dtype) == (type(labels), "label", labels.dtype)
    assert len(made) == len(made_labels) != len(frame)
    if library is pd:
        assert made.index.equals(made_labels.index)
        assert made.index.is_unique


@each()
@pytest.mark.parametrize("blank", [None, np.nan, -1])
def test_unlabelled_rows_pass_through_and_change_nothing(sampler, blank):
    X, y = skewed()
    sampler.set_params(unlabeled=-1 if blank == -1 else None)
    made, labels = sampler.fit_resample(np.vstack([X[:20] + 0.25, X]), [blank] * 20 + y.tolist())
    assert_array_equal(made[:20], X[:20] + 0.25)
    assert_same((made[20:], labels[20:]), resample(sampler, X, y))


@each()
def test_the_input_is_left_alone_and_a_pickle_repeats_the_result(sampler):
    X, y = skewed()
    X.flags.writeable = y.flags.writeable = False
    made = sampler.fit_resample(X, y)
    assert not np.shares_memory(made[0], X)
    assert_same(pickle.loads(pickle.dumps(sampler)).fit_resample(X, y), made)


@each()
@pytest.mark.parametrize(("labels", "message"), [([1] * 4, "1 class"), ([0, 1], "inconsistent"), ([0.5] * 4, "contin")])
def test_bad_labels_are_refused(sampler, labels, message):
    with pytest.raises(ValueError, match=message):
        sampler.fit_resample(np.eye(4), labels)


@each(takes("n_jobs"))
def test_infinite_features_are_refused(sampler):
    X, y = skewed()
    X[3, 0], X[7, 2] = np.nan, -np.inf
    with pytest.raises(ValueError, match="-inf at row 7, column 2"):
        sampler.fit_resample(X, y)


@each(takes("n_jobs"))
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="this platform cannot fork")
def test_neither_the_thread_count_nor_a_fork_changes_anything(sampler):
    data = skewed(4000, 160)
    expected = resample(sampler.set_params(n_jobs=1), *data)
    assert_array_equal(resample(sampler.set_params(n_jobs=3), *data)[0], expected[0])
    with multiprocessing.get_context("fork").Pool(1) as child:
        assert_array_equal(child.apply_async(resample, (sampler, *data)).get(timeout=120)[0], expected[0])


@each(takes("verbose"))
def test_a_progress_bar_shows_only_when_asked_for(sampler, capsys):
    sampler.fit_resample(*skewed())
    assert tuple(capsys.readouterr()) == ("", "")
    sampler.set_params(verbose=True).fit_resample(*skewed())
    assert "it/s" in capsys.readouterr().err

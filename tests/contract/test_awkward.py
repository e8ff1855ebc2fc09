"""Generated and degenerate input: every estimator answers soundly, or refuses with an error of the promised kind."""

import warnings
from contextlib import contextmanager, suppress
from numbers import Real

import numpy as np
import pandas as pd
import polars as pl
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.linalg import LinAlgWarning
from sklearn.base import clone, is_classifier
from sklearn.utils import get_tags

from tests.contract.test_contract import blobs, each, fit_output, is_semi_supervised, output

FEW = settings(
    max_examples=settings().max_examples // 6, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
)

COLUMNS = {
    "noise": lambda rng, n: rng.normal(size=n),
    "constant": lambda rng, n: np.full(n, 3.0),
    "zero": lambda rng, n: np.zeros(n),
    "two values": lambda rng, n: rng.integers(0, 2, n),
    "row number": lambda rng, n: np.arange(n),
    "timestamp": lambda rng, n: 1.7e9 + rng.integers(0, 9, n),
    "tiny": lambda rng, n: rng.random(n) * 1e-30,
    "one outlier": lambda rng, n: np.r_[1e12, rng.random(n - 1)],
}


@st.composite
def degenerate(draw):
    """Few rows, flat columns, copies of rows and classes of one row."""
    n_rows, rng = draw(st.sampled_from([24, 12, 5, 3, 2, 1])), np.random.default_rng(draw(st.integers(0, 99)))
    kinds = draw(st.lists(st.sampled_from(list(COLUMNS)), min_size=1, max_size=6))
    X = np.column_stack([COLUMNS[kind](rng, n_rows) for kind in kinds]).astype(float)
    X = X[np.arange(n_rows) % draw(st.sampled_from([n_rows, 2, 1]))]
    y = draw(st.sampled_from([np.arange(n_rows) % 2, np.arange(n_rows) == 0, np.arange(n_rows) % 5, np.zeros(n_rows)]))
    return X, y.astype(float), draw(st.sampled_from([n_rows, n_rows // 2, 2]))


@contextmanager
def refusal_allowed():
    """A refusal has to be deliberate: NumPy's errors about shapes and singular matrices are ValueErrors too."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        warnings.filterwarnings("ignore", category=LinAlgWarning, module="sklearn")
        try:
            yield
        except (ValueError, TypeError, MemoryError) as error:
            if not any(word in str(error) for word in ("must", "needs", "require")):
                raise


def assert_sound(fitted, X):
    assert np.isfinite(output(fitted, X)).all()
    if is_classifier(fitted):
        assert set(fitted.predict(X)) <= set(fitted.classes_)
    if hasattr(fitted, "predict_proba"):
        assert_allclose(fitted.predict_proba(X).sum(axis=1), 1)


@each()
@FEW
@given(degenerate(), st.booleans())
def test_degenerate_data_is_handled_or_refused(estimator, data, is_sparse):
    X, y, n_labeled = data
    X = sparse.csr_array(X) if is_sparse and get_tags(estimator).input_tags.sparse else X
    y = np.where(np.arange(len(y)) < n_labeled, y, np.nan) if is_semi_supervised(estimator) else y
    with refusal_allowed():
        assert_sound(clone(estimator).fit(X, y), X)


LAYOUTS = [
    np.asfortranarray,
    lambda X: np.repeat(X, 3, axis=0)[::3],
    lambda X: np.frombuffer(b"\0" + X.tobytes(), X.dtype, offset=1).reshape(X.shape),
    lambda X: X.astype(X.dtype.newbyteorder()),
    np.ma.masked_array,
    lambda X: pd.DataFrame(X, index=np.arange(len(X))[::-1] // 2),
    lambda X: pd.DataFrame(X, columns=list("abcd")).convert_dtypes(),
    lambda X: pd.DataFrame(X, columns=list("abcd")).convert_dtypes(dtype_backend="pyarrow"),
    lambda X: pl.DataFrame(X, schema=list("abcd")),
]
NAMES = [["a", "b", "c"], [5, 60, 700], [1.0, 2.0, 3.0]]
LABEL_HOLDERS = [
    tuple,
    lambda y: np.array(y, object),
    lambda y: pd.Series(y, index=np.arange(len(y))[::-1]),
    lambda y: pd.Categorical(y, sorted(set(y), reverse=True)),
    lambda y: pd.Series(y).convert_dtypes(),
    pl.Series,
]


def gives_scores(fitted):
    return hasattr(fitted, "predict_proba") or hasattr(fitted, "decision_function")


@each(is_classifier)
@FEW
@given(
    st.sampled_from(["i1", "u2", "i4", "u8", "f4", "f8"]),
    st.sampled_from(LAYOUTS),
    st.sampled_from(NAMES),
    st.sampled_from(LABEL_HOLDERS),
)
def test_any_mix_of_dtype_layout_and_labels_gives_the_same_result(estimator, dtype, layout, names, hold_labels):
    X, y = blobs(45)
    held = layout(X.astype(dtype))
    fitted = clone(estimator).fit(held, hold_labels([names[code] for code in y]))
    assert fitted.classes_.tolist() == names
    found = output(fitted, held) if gives_scores(fitted) else fitted.classes_.searchsorted(fitted.predict(held))
    assert_allclose(found, fit_output(estimator, X, y), atol=1e-4)


#: Asking for a vast amount of these is asking for a long job, which Ctrl-C stops.
AMOUNTS_OF_WORK = {"max_iter", "n_estimators", "n_rounds"}


@each()
def test_extreme_parameters_are_handled_or_refused(estimator):
    X, y = blobs(30)
    y = np.where(np.arange(30) < 24, y, -1) if is_semi_supervised(estimator) else y
    for name, usual in estimator.get_params(deep=False).items():
        if name != "verbose" and (usual is None or isinstance(usual, Real)):
            for value in [0, -1, 1e-300, 1e300, np.nan] + [2**40, 2**70] * (name not in AMOUNTS_OF_WORK):
                with warnings.catch_warnings(), suppress(ValueError, TypeError, MemoryError):
                    warnings.simplefilter("ignore", UserWarning)
                    assert np.isfinite(fit_output(clone(estimator).set_params(**{name: value}), X, y)).all(), name

"""Every portable estimator, and the files that cross between the languages.

An estimator joins by being exported. Its fixture is written on the first run and then kept, so that later releases
go on reading it. `rust/hardcase/tests/portable/mod.rs` is the Rust side.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import hardcase
from hardcase._data.portable import Portable
from tests.contract.registry import public_estimators

FIXTURES = Path(__file__).parents[2] / "rust/hardcase/tests/fixtures"
X, y = np.hsplit(np.loadtxt(FIXTURES / "rows.txt"), [3])
y = y.ravel().astype(int)
PORTABLE = [each for each in public_estimators() if isinstance(each, Portable)]


def small(estimator):
    wanted = {"n_estimators": 5, "random_state": 0}
    return clone(estimator).set_params(**{name: wanted[name] for name in wanted.keys() & estimator.get_params()})


@pytest.mark.parametrize("kind", dict.fromkeys(map(type, PORTABLE)), ids=lambda kind: kind.__name__)
def test_each_class_has_a_fixture(kind):
    path = FIXTURES / f"{kind.__name__}.python.hardcase"
    if not path.exists():
        fitted = small(kind()).fit(X[:60], y[:60])
        hardcase.save(fitted, path)
        np.savetxt(path.with_suffix(".txt"), fitted.predict(X), fmt="%.17g")
        pytest.fail(f"{path.name} was missing and has been written: commit it")
    assert type(hardcase.load(path)) is kind


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.hardcase")), ids=lambda path: path.stem)
def test_a_fixture_predicts_as_it_did_when_written(path):
    assert_allclose(hardcase.load(path).predict(X), np.loadtxt(path.with_suffix(".txt")), atol=1e-6)


@pytest.mark.parametrize("estimator", PORTABLE, ids=repr)
def test_a_loaded_model_is_the_saved_one(estimator, tmp_path):
    frame = pd.DataFrame(X, columns=["a", "b", "ç"])
    fitted = small(estimator).fit(frame, y.astype("u1") * 2)
    hardcase.save(fitted, tmp_path / "model")
    loaded = hardcase.load(tmp_path / "model")
    assert repr(loaded) == repr(fitted)
    assert [name for name in vars(fitted) if name.endswith("_") and not hasattr(loaded, name)] == []
    assert_array_equal(loaded.feature_names_in_, fitted.feature_names_in_, strict=True)
    for method in ("predict", "predict_proba", "decision_function"):
        if hasattr(fitted, method):
            assert_array_equal(getattr(loaded, method)(frame), getattr(fitted, method)(frame), strict=True)

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from hardcase.active import ActiveLearner

COLUMNS = [f"c{column}" for column in range(300)]


@pytest.mark.parametrize(
    "holder", [np.asarray, np.float32, sparse.csr_array, lambda X: pd.DataFrame(X, columns=COLUMNS)]
)
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("settings", [{}, {"fit_intercept": False, "class_weight": "balanced", "C": 0.1}], ids=str)
def test_a_wide_logistic_fit_is_the_estimators_own(holder, n_classes, settings):
    X = np.random.default_rng(0).normal(size=(60, 300))
    X[1], y = X[0], np.array(list("abcd"))[np.arange(45) % n_classes]
    estimator = LogisticRegression(tol=1e-6, **settings)
    fitted = ActiveLearner(estimator, holder(X), [*y, *[None] * 15], random_state=0).estimator_
    plain = clone(estimator).fit(holder(X[:45]), y)
    assert fitted.n_iter_ < plain.n_iter_
    assert_allclose(fitted.predict_proba(holder(X)), plain.predict_proba(holder(X)), atol=5e-3)
    assert fitted.get_params() | {"random_state": None} == plain.get_params()
    assert_array_equal(getattr(fitted, "feature_names_in_", []), getattr(plain, "feature_names_in_", []))


def test_a_missing_value_gets_the_estimators_own_error():
    X = np.ones((30, 300))
    X[0, 0] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        ActiveLearner(LogisticRegression(), X, [0, 1] * 10 + [None] * 10).query()

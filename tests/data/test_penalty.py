import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from hardcase._data.penalty import strength_of, with_strength


@pytest.mark.filterwarnings("ignore:'C' was deprecated")
@pytest.mark.parametrize(("settings", "strength"), [({}, 1), ({"C": 4}, 0.25), (with_strength(5), 5)])
def test_the_strength_is_the_one_that_the_fit_balances(settings, strength):
    X, y = np.array([[-2.0], [-1.0], [0.5], [1.0], [3.0]]), np.array([0, 1, 0, 1, 1])
    fitted = LogisticRegression(tol=1e-10, **settings).fit(X, y)
    pull = (y - fitted.predict_proba(X)[:, 1]) @ X[:, 0]
    assert strength_of(fitted) == pytest.approx(strength) == pull / fitted.coef_[0, 0]

import pytest
from sklearn.base import clone

from tests.contract.registry import exemptions


@pytest.fixture
def estimator(request):
    if reason := exemptions(request.param).get(request.function.__name__):
        pytest.skip(reason)
    seeds = {name: 0 for name in request.param.get_params() if name.endswith("random_state")}
    return clone(request.param).set_params(**seeds)

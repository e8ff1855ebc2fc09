"""The sweep of benchmarks leaves no public class out."""

import inspect
import pkgutil

from sklearn.base import BaseEstimator

from benches.sweep.cases import CASES
from hardcase.active import Strategy, StreamLearner
from tests.contract.registry import public_modules


def test_every_estimator_sampler_and_strategy_is_timed():
    exported = [getattr(module, name) for module in public_modules() for name in module.__all__]
    kinds = BaseEstimator | Strategy | StreamLearner
    public = {each for each in exported if inspect.isclass(each) and issubclass(each, kinds)} - {Strategy}
    timed = {pkgutil.resolve_name(f"hardcase.{case.name.split()[0]}") for case in CASES}
    assert public == timed, "List each in benches/sweep/cases.py."

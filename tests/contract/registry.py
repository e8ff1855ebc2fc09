"""Finds every public estimator, so that a new one joins the contract suite by being exported.

A family adds detail in a `cases_<family>.py` beside this file, with either of:

- `INSTANCES`: the estimators to test. A class without one is tested at its defaults.
- `EXEMPTIONS`: `{class name: {check or test name: reason}}`.
"""

import importlib
import inspect
import pkgutil
from pathlib import Path

from sklearn.base import BaseEstimator

import hardcase

CASES = [importlib.import_module(f"tests.contract.{p.stem}") for p in sorted(Path(__file__).parent.glob("cases_*.py"))]


def public_modules():
    names = [each.name for each in pkgutil.iter_modules(hardcase.__path__) if not each.name.startswith("_")]
    return [hardcase, *(importlib.import_module(f"hardcase.{name}") for name in names)]


def public_estimators():
    exported = [getattr(module, name) for module in public_modules() for name in module.__all__]
    classes = [each for each in exported if inspect.isclass(each) and issubclass(each, BaseEstimator)]
    listed = [instance for cases in CASES for instance in getattr(cases, "INSTANCES", [])]
    return [
        instance
        for kind in dict.fromkeys(classes)
        for instance in [each for each in listed if type(each) is kind] or [kind()]
    ]


def exemptions(estimator):
    tables = (getattr(cases, "EXEMPTIONS", {}).get(type(estimator).__name__, {}) for cases in CASES)
    return {check: reason for table in tables for check, reason in table.items()}

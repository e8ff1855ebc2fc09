"""Timing one library on one case."""

import re
import time

import sklearn
from sklearn.base import BaseEstimator
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OrdinalEncoder

from benches.harness import THREADS, with_peak_memory
from benches.sweep import tasks
from benches.sweep.cases import build

#: The peers whose `n_jobs` means threads. To the others it means processes, which only cost time at these sizes.
THREADED = re.compile("Forest|Neighbo|Label|Tomek|OneSided")


def measure(case, kind, n_rows, library):
    """Each step's seconds, megabytes and score. A peer has no steps where it refuses the rows."""
    is_ours = library == "hardcase"
    X, y, X_new, y_new = tasks.rows(kind, n_rows)
    try:
        # skada needs metadata routing, and turns it on for good when it is imported.
        with sklearn.config_context(enable_metadata_routing=library == "skada"):
            model = case.makers[library]()
            settings = {"random_state": 0} | ({"n_jobs": THREADS} if THREADED.search(case.name) else {})
            if isinstance(model, BaseEstimator):
                model.set_params(**{name: settings[name] for name in settings.keys() & model.get_params()})
            if kind == "table" and not is_ours:
                model = behind_encoder(model, X)
            runs = {step: best_time(job) for step, job in case.task(model, X, y, X_new)}
    except Exception:
        if is_ours:
            raise
        return {}
    return {
        step: {"seconds": seconds, "mb": peak, "score": tasks.score(case.task, result, y_new)}
        for step, (seconds, peak, result) in runs.items()
    }


def best_time(job):
    """The least seconds of several runs, or of one if that is long; the megabytes that the first added; its result."""

    def once():
        start = time.perf_counter()
        result = job()
        return time.perf_counter() - start, result

    (first, result), peak = with_peak_memory(once)
    times = [once()[0]] if first < 0.2 else []
    while times and sum(times) < 0.02:
        times.append(once()[0])
    return min([first, *times]), peak, result


def behind_encoder(peer, X):
    """No peer reads a table as it is."""
    categorical, numeric = (list(X.select_dtypes(kind)) for kind in ("category", "number"))
    encoder = make_column_transformer((OrdinalEncoder(), categorical), (SimpleImputer(), numeric))
    return build("imblearn.pipeline.make_pipeline", encoder, peer)

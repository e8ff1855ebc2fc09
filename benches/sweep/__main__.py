"""Times every public estimator, sampler and strategy beside its peers, and lists the worst ratios and growths.

Times are added to a file, and what it already holds is skipped, so a sweep can be run in slices. OMP_NUM_THREADS sets
the threads and HARDCASE_SIMD the instruction set; the file keeps each choice apart.
"""

import argparse
import gc
import itertools
import json
import re
import time
import warnings
from pathlib import Path

import pandas as pd
import sklearn
from sklearn.base import BaseEstimator
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OrdinalEncoder

import hardcase
from benches.harness import THREADS, with_peak_memory
from benches.sweep.cases import CASES, build
from benches.sweep.tasks import rows

SIZES = ["small", "middle", "large"]
SETTING = {"threads": THREADS, "simd": hardcase.instruction_set()}
KEY = ["case", "kind", "size", *SETTING]
#: The peers whose `n_jobs` means threads. To the others it means processes, which only cost time at these sizes.
THREADED = re.compile("Forest|Neighbo|Label|Tomek|OneSided")


def best_time(job):
    """The least seconds of several runs, or of one if that is long, and the megabytes that the first added."""

    def once():
        start = time.perf_counter()
        job()
        return time.perf_counter() - start

    first, peak = with_peak_memory(once)
    times = [once()] if first < 0.2 else []
    while times and sum(times) < 0.02:
        times.append(once())
    return min([first, *times]), peak


def behind_encoder(peer, X):
    """No peer reads a table as it is."""
    categorical, numeric = (list(X.select_dtypes(kind)) for kind in ("category", "number"))
    encoder = make_column_transformer((OrdinalEncoder(), categorical), (SimpleImputer(), numeric))
    return build("imblearn.pipeline.make_pipeline", encoder, peer)


def measure(case, kind, n_rows, library):
    """Each step's seconds and megabytes. A peer has no steps where it refuses the rows."""
    is_ours = library == "hardcase"
    X, y, X_new, _ = rows(kind, n_rows)
    try:
        # skada needs metadata routing, and turns it on for good when it is imported.
        with sklearn.config_context(enable_metadata_routing=library == "skada"):
            model = case.makers[library]()
            settings = {"random_state": 0} | ({"n_jobs": THREADS} if THREADED.search(case.name) else {})
            if isinstance(model, BaseEstimator):
                model.set_params(**{name: settings[name] for name in settings.keys() & model.get_params()})
            if kind == "table" and not is_ours:
                model = behind_encoder(model, X)
            return {step: best_time(job) for step, job in case.task(model, X, y, X_new)}
    except Exception:
        if is_ours:
            raise
        return {}


def sweep(args, known):
    """Yields the records that `known` lacks, and adds them to it.

    One library does all of a case before the next starts, and then rests, since idle BLAS and OpenMP threads spin.
    """
    contests = [(case, library) for case in CASES for library in case.makers]
    for case, library in contests:
        rest = 0
        for kind, (place, size) in itertools.product(case.kinds, enumerate(SIZES)):
            key = (case.name, kind, size, *SETTING.values(), library)
            is_due = key not in known or args.again == "all" or args.again == library
            if not (is_due and re.search(args.pattern, " ".join(key[:3]))):
                continue
            if library != "hardcase" and size == "large":
                smaller = known.get((*key[:2], "middle", *key[3:]), {"steps": {}})["steps"]
                if not 0 < sum(seconds for seconds, _ in smaller.values()) < args.patience:
                    continue
            n_rows, rest = (200, case.n_rows, 10 * case.n_rows)[place], 0.1
            steps = measure(case, kind, n_rows, library)
            known[key] = dict(zip([*KEY, "library"], key, strict=True), n_rows=n_rows, steps=steps)
            yield known[key]
        time.sleep(rest)


def report(records, pattern, count):
    cells = [
        {**record, "step": step, "ms": 1e3 * seconds, "mb": peak}
        for record in records
        if re.search(pattern, " ".join(record[name] for name in KEY[:3]))
        for step, (seconds, peak) in record["steps"].items()
    ]
    if not cells:
        raise SystemExit(f"Nothing that matches {pattern!r} has been timed.")
    table = pd.DataFrame(cells).drop(columns="steps").set_index([*KEY, "step"])
    peers = table[table["library"] != "hardcase"].sort_values("ms").groupby(level=[*KEY, "step"]).first()
    ours = table[table["library"] == "hardcase"].drop(columns="library").join(peers[["library", "ms"]], rsuffix="_peer")
    ours["ratio"] = ours.ms_peer / ours.ms
    ours["growth"] = ours.ms / ours.query("size == 'middle'").ms.rename({"middle": "large"}, level="size")
    for title, column in (
        ("Fastest peer's time over ours", "ratio"),
        ("Time at ten times the rows", "growth"),
        ("Longest", "ms"),
        ("Most memory", "mb"),
    ):
        worst = ours.dropna(subset=column).sort_values(column, ascending=column == "ratio").head(count).reset_index()
        print(
            f"\n{title}\n{worst.drop(columns='size').to_string(index=False, na_rep='', float_format='{:.3g}'.format)}"
        )
    print(f"\n{len(ours)} times, {ours.ratio.count()} beside a peer; median ratio {ours.ratio.median():.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pattern", nargs="?", default="", help="selects, as in 'svm.* sparse (small|middle)'")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="start nothing after this long")
    parser.add_argument("--patience", type=float, default=0.1, help="peers slower at the middle size skip the large")
    parser.add_argument("--again", metavar="LIBRARY", help="time this library anew, or 'all'")
    parser.add_argument("--show", type=int, default=15, help="how many of the worst to list")
    parser.add_argument("--file", type=Path, default=Path(".benchmarks/sweep.jsonl"))
    args = parser.parse_args()
    args.file.parent.mkdir(exist_ok=True)
    with args.file.open("a+") as file:
        file.seek(0)
        known = {tuple(record[name] for name in [*KEY, "library"]): record for record in map(json.loads, file)}
        deadline = time.monotonic() + args.seconds
        warnings.simplefilter("ignore")
        gc.freeze()
        for record in sweep(args, known) if args.seconds else ():
            print(json.dumps(record), file=file, flush=True)
            if time.monotonic() > deadline:
                print("Stopped after", *(record[name] for name in KEY[:3]))
                break
    if args.show:
        report(known.values(), args.pattern, args.show)


if __name__ == "__main__":
    main()

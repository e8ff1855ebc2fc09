"""Times every public estimator, sampler and strategy beside its peers, and lists the worst ratios and growths.

Times are added to a file, and what it already holds is skipped, so a sweep can be run in slices. OMP_NUM_THREADS sets
the threads and HARDCASE_SIMD our instruction set; the file keeps each choice apart.
"""

import argparse
import gc
import itertools
import json
import re
import time
import warnings
from pathlib import Path

import hardcase
from benches.harness import THREADS
from benches.sweep.cases import CASES
from benches.sweep.measure import measure
from benches.sweep.report import compare, report

SIZES = ["small", "middle", "large"]
KEY = ["case", "kind", "size", "threads", "simd", "library"]


def sweep(args, known):
    """Yields the records that are due, and puts them in `known`.

    One library does all of a case before the next starts, and then rests, since idle BLAS and OpenMP threads spin.
    """
    close = close_races(known, args.below)
    contests = [(case, library) for case in CASES for library in case.makers]
    for case, library in contests:
        rest, setting = 0, (THREADS, hardcase.instruction_set() if library == "hardcase" else None, library)
        for kind, (place, size) in itertools.product(case.kinds, enumerate(SIZES)):
            key = (case.name, kind, size, *setting)
            is_new = key not in known or args.again in ("all", library)
            if not ((is_new or key[:3] in close) and is_selected(key, args.pattern)):
                continue
            if library != "hardcase" and size == "large":
                smaller = known.get((case.name, kind, "middle", *setting), {"steps": {}})["steps"]
                if not 0 < sum(figures["seconds"] for figures in smaller.values()) < args.patience:
                    continue
            n_rows, rest = (200, case.n_rows, 10 * case.n_rows)[place], 0.1
            steps = measure(case, kind, n_rows, library)
            for step, figures in () if is_new else known[key]["steps"].items():
                steps[step]["seconds"] = min(steps[step]["seconds"], figures["seconds"])
            known[key] = dict(zip(KEY, key, strict=True), n_rows=n_rows, steps=steps)
            yield known[key]
        time.sleep(rest)


def close_races(known, ratio):
    """The case, kind and size of each race in this setting that has a step below `ratio`."""
    if not ratio:
        return set()
    ours = compare(known.values())
    close = ours[(ours.ratio < ratio) & (ours.threads == THREADS) & (ours.simd == hardcase.instruction_set())]
    return set(close[KEY[:3]].itertuples(index=False, name=None))


def is_selected(key, pattern):
    return re.search(pattern, " ".join(key[:3]))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pattern", nargs="?", default="", help="selects, as in 'svm.* sparse (small|middle)'")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="start nothing after this long")
    parser.add_argument("--patience", type=float, default=0.1, help="peers slower at the middle size skip the large")
    parser.add_argument("--again", metavar="LIBRARY", help="time this library anew, or 'all'")
    parser.add_argument("--below", type=float, metavar="RATIO", help="rerun closer races; each side keeps its best")
    parser.add_argument("--show", type=int, default=15, help="how many of the worst to list")
    parser.add_argument("--file", type=Path, default=Path(".benchmarks/sweep.jsonl"))
    args = parser.parse_args()
    args.file.parent.mkdir(exist_ok=True)
    with args.file.open("a+") as file:
        file.seek(0)
        known = {tuple(record[name] for name in KEY): record for record in map(json.loads, file)}
        deadline = time.monotonic() + args.seconds
        warnings.simplefilter("ignore")
        gc.freeze()
        for record in sweep(args, known) if args.seconds else ():
            print(json.dumps(record), file=file, flush=True)
            if time.monotonic() > deadline:
                print("Stopped after", *(record[name] for name in KEY[:3]))
                break
    selected = [record for key, record in known.items() if is_selected(key, args.pattern)]
    if not selected:
        raise SystemExit(f"Nothing that matches {args.pattern!r} has been timed.")
    report(compare(selected), args.show)


if __name__ == "__main__":
    main()

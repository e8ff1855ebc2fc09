"""Label scikit-learn's bundled digits from a few labels, beside a model that sees only those."""

import argparse
import time
from collections.abc import Callable, Sequence

import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

from hardcase import AutoClassifier
from hardcase._data import Array
from hardcase.model_selection import hide_labels


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m hardcase", description=__doc__)
    parser.add_argument(
        "--labels", type=int, default=3, choices=range(1, 101), metavar="N", help="labels a class: 1 to 100"
    )
    parser.add_argument("--seed", type=int, default=0, help="chooses which rows keep their labels")
    options = parser.parse_args(arguments)
    if not 0 <= options.seed < 2**64:
        parser.error(f"--seed must be from 0 to 2**64 - 1; got {options.seed}")

    pixels, truth = load_digits(return_X_y=True)
    X, y = pixels / 16, hide_labels(truth, options.labels, random_state=options.seed)
    known, model = y >= 0, AutoClassifier(unlabeled=-1, random_state=options.seed)
    methods: dict[str, Callable[[], Array]] = {
        "Logistic regression, labelled rows only": lambda: LogisticRegression().fit(X[known], y[known]).predict(X),
        "hardcase AutoClassifier, all rows": lambda: model.fit(X, y).transduction_,
    }
    print(f"{len(y):,} handwritten digits, {known.sum()} of them labelled. On the other {np.sum(~known):,}:\n")
    print(f"{'':40}{'accuracy':>9}{'time':>9}")
    for name, label in methods.items():
        start = time.perf_counter()
        found = label()
        milliseconds = 1000 * (time.perf_counter() - start)
        print(f"{name:40}{np.mean((found == truth)[~known]):9.1%}{milliseconds:6.0f} ms")
    print(f"\nIts own report, made without the hidden labels:\n\n{model.report_}")
    print(f"\nThe rows to label next: {model.suggest(5).tolist()}")


if __name__ == "__main__":
    main()

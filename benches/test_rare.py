"""Samplers, the balanced forest and the rule learners."""

from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, balanced_accuracy_score, brier_score_loss

from benches import data
from benches.harness import THREADS, libraries, load, seconds_to_stop


def one_rare(rows):
    """A tenth of the rows are the rare class."""
    X, y = rows()
    return X, (y == 6).astype(int)


@cache
def mixed(n_rows):
    """A frame of six numeric and six categorical columns, in which a tenth of the rows are the rare class."""
    X, y = one_rare(partial(data.clusters, n_rows, 12))
    frame = pd.DataFrame(X).add_prefix("x")
    return frame.assign(**{name: pd.qcut(frame[name], 8, labels=list("abcdefgh")) for name in frame.columns[6:]}), y


ROWS = {
    "fashion-70000x784": partial(one_rare, data.fashion),
    "clusters-200000x8": partial(one_rare, partial(data.clusters, 200_000, 8)),
    "clusters-50000x24": partial(one_rare, partial(data.clusters, 50_000, 24)),
    "clusters-500x20": partial(one_rare, partial(data.clusters, 500, 20)),
    "text-20000": partial(one_rare, partial(data.text, 20_000)),
}


@pytest.fixture
def make(library):
    """Makes a sampler by name. "imblearn+oneDAL" is imbalanced-learn on scikit-learn-intelex's neighbours."""

    def sampler(name, **params):
        if library == "hardcase":
            return load(f"hardcase.imbalanced.{name}")(n_jobs=THREADS, **params)
        side = "over" if "SMOTE" in name or name == "ADASYN" else "under"
        made = load(f"imblearn.{side}_sampling.{name}")(**params)
        search = load(f"{'sklearnex' if 'oneDAL' in library else 'sklearn'}.neighbors.NearestNeighbors")
        counts = {key: count for key, count in made.get_params().items() if key.endswith("_neighbors") and count}
        made.set_params(**{key: search(n_neighbors=count + 1, n_jobs=THREADS) for key, count in counts.items()})
        return made.set_params(n_jobs=THREADS) if side == "under" else made

    return sampler


def race_sampler(race, sampler, X, y):
    race(lambda: sampler.fit_resample(X, y), growth=lambda result: len(result[1]) / len(y))


@libraries("imblearn", "imblearn+oneDAL")
@pytest.mark.parametrize("rows", ROWS)
def test_smote(race, make, rows):
    race_sampler(race, make("SMOTE"), *ROWS[rows]())


@libraries("imblearn", "imblearn+oneDAL")
@pytest.mark.parametrize("name", ["BorderlineSMOTE", "ADASYN", "EditedNearestNeighbours"])
def test_variants(race, make, name):
    race_sampler(race, make(name), *ROWS["clusters-50000x24"]())


@libraries("imblearn")
@pytest.mark.parametrize("name", ["TomekLinks", "OneSidedSelection"])
def test_links(race, make, name):
    race_sampler(race, make(name), *ROWS["clusters-50000x24"]())


@libraries("imblearn")
def test_smote_of_a_mixed_frame(race, make, library):
    sampler = make("SMOTE") if library == "hardcase" else make("SMOTENC", categorical_features="auto")
    race_sampler(race, sampler, *mixed(50_000))


@libraries("imblearn")
@pytest.mark.parametrize("name", ["BalancedRandomForestClassifier", "RUSBoostClassifier"])
@pytest.mark.parametrize("n_rows", [2_000, 200_000])
def test_balanced_ensembles(race, name, n_rows, library):
    """Each library's defaults, on a class of 1%."""
    X, y = data.clusters(n_rows + 50_000, 24, n_classes=100)
    X, y, X_test, y_test = data.split((X, y == 0), 50_000)
    if name == "BalancedRandomForestClassifier":
        model = load(f"{library}.ensemble.{name}")(n_jobs=THREADS, random_state=0)
    elif library == "hardcase":
        model = load("hardcase.ensemble.AdaBoostClassifier")(balanced=True, random_state=0)
    else:
        model = load(f"{library}.ensemble.{name}")(random_state=0)
    race(
        lambda: model.fit(X, y),
        balanced_accuracy=lambda fitted: balanced_accuracy_score(y_test, fitted.predict(X_test)),
        average_precision=lambda fitted: average_precision_score(y_test, fitted.predict_proba(X_test)[:, 1]),
        brier=lambda fitted: brier_score_loss(y_test, fitted.predict_proba(X_test)[:, 1]),
    )


@pytest.mark.parametrize("name", ["rules.RuleClassifier", "rules.AssociativeClassifier", "tree.DecisionTreeClassifier"])
def test_rules_beside_a_pruned_tree(race, name):
    X, y, X_test, y_test = data.split(mixed(60_000), 10_000)
    model = load(f"hardcase.{name}")(**({"ccp_alpha": 1e-4} if "tree" in name else {}))
    race(
        lambda: model.fit(X, y),
        accuracy=lambda fitted: np.mean(fitted.predict(X_test) == y_test),
        rules=lambda fitted: fitted.get_n_leaves() if "tree" in name else len(fitted.rules_),
    )


def test_ctrl_c(race):
    X, y = one_rare(partial(data.clusters, 1_000_000, 50, latent=50))
    sampler = load("hardcase.imbalanced.BorderlineSMOTE")()
    race(lambda: seconds_to_stop(lambda: sampler.fit_resample(X, y)), seconds_to_stop=float)

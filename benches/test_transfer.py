"""Transfer methods beside skada, at scale, and beside the source-only model on each kind of shift."""

from functools import cache

import numpy as np
import pytest
import sklearn
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.naive_bayes import MultinomialNB

from benches import data
from benches.harness import libraries, load
from hardcase import transfer


def halves(X, y):
    half = len(y) // 2
    return X[:half], y[:half], X[half:], y[half:]


def biased_sample(n_rows, n_columns=20):
    """The same rule in both domains, but the source was mostly drawn from one side of the space."""
    X, y = data.clusters(2 * n_rows, n_columns, 3, 4)
    score = (X[:, 0] - X[:, 0].mean()) / X[:, 0].std()
    order = np.argsort(2 * score + np.random.default_rng(0).logistic(size=len(y)))
    rows = np.random.default_rng(0).permuted(order.reshape(2, -1), axis=1)[:, : n_rows // 2].ravel()
    return halves(X[rows].astype(float), y[rows])


def new_instrument(n_rows, n_columns=100, draw=0):
    """Each of the target's columns has its own gain and offset."""
    Xs, ys, Xt, yt = halves(*(part[-n_rows:] for part in data.clusters((draw + 1) * n_rows, n_columns)))
    rng = np.random.default_rng(draw)
    return Xs.astype(float), ys, Xt * rng.lognormal(0, 0.5, n_columns) + rng.normal(0, 0.5, n_columns), yt


def nuisance(n_rows, n_columns=50):
    """The target is moved along one direction."""
    Xs, ys, Xt, yt = halves(*data.clusters(n_rows, n_columns))
    return Xs.astype(float), ys, Xt + np.random.default_rng(0).normal(0, 0.4, n_columns), yt


def new_rule(n_rows):
    """Two of the ten classes swap their names."""
    Xs, ys, Xt, yt = halves(*data.clusters(n_rows, 50))
    return Xs, ys, Xt, np.where(yt < 2, 1 - yt, yt)


def new_class_mix(n_rows):
    """Nine in ten of the target's rows of the odd classes are gone."""
    Xs, ys, Xt, yt = halves(*data.clusters(n_rows, 50))
    return Xs, ys, *thin(Xt, yt, 0.1)


def thin(X, y, share):
    kept = (y % 2 == 0) | (np.random.default_rng(0).random(len(y)) < share)
    return X[kept], y[kept]


@cache
def new_topics(n_rows, seed=0, n_words=5000, length=80):
    """Texts of two classes. A class has two topics in each domain, and all its topics share a few words."""
    rng = np.random.default_rng(seed)
    y, topic = rng.integers(2, size=n_rows), rng.integers(2, size=n_rows) + 2 * (np.arange(n_rows) >= n_rows // 2)
    zipf = 1 / np.arange(30, n_words + 30)
    ranks = rng.choice(n_words, (n_rows, length), p=zipf / zipf.sum())
    # A word comes from the language, the class, the class in this domain, or the topic.
    vocabularies = np.column_stack([0 * y, 1 + y, 3 + 2 * y + topic // 2, 7 + 4 * y + topic])
    chosen = np.take_along_axis(vocabularies, rng.choice(4, ranks.shape, p=[0.45, 0.1, 0.3, 0.15]), axis=1)
    words = np.array([rng.permutation(n_words) for _ in range(15)])[chosen, ranks]
    counts = sparse.coo_matrix((np.ones(words.size), (np.arange(n_rows).repeat(length), words.ravel())))
    return halves(sparse.csr_matrix(TfidfTransformer(sublinear_tf=True).fit_transform(counts.tocsr())), y)


def new_garments(source=([0], [7]), target=([2, 6], [5, 9])):
    """Fashion-MNIST, where each of two classes is made of other garments in the target."""
    X, y = data.fashion(12_000)
    parts = []
    for rows, groups in ((slice(4000), source), (slice(4000, None), target)):
        kept = np.isin(y[rows], np.concatenate(groups))
        parts += [X[rows][kept], np.isin(y[rows][kept], groups[1]).astype(int)]
    return parts


def stacked(Xs, ys, Xt, yt, n_labels=0):
    """`X, y, sample_domain`, with labels on the first `n_labels` target rows."""
    X = sparse.vstack([Xs, Xt], "csr") if sparse.issparse(Xs) else np.r_[Xs, Xt]
    return X, np.r_[ys, np.where(np.arange(len(yt)) < n_labels, yt, -1)], np.repeat([0, -1], [len(ys), len(yt)])


def label_target(model, X, y, domains):
    model.fit(X, y, sample_domain=domains)
    return model.transduction_[domains < 0] if hasattr(model, "transduction_") else model.predict(X[domains < 0])


@pytest.fixture
def routing():
    """skada needs metadata routing, and turns it on for good when it is imported."""
    with sklearn.config_context(enable_metadata_routing=True):
        yield


def race_to_label(race, model, shift):
    rows = stacked(*shift)
    race(lambda: label_target(model, *rows), accuracy=lambda labels: np.mean(labels == shift[3]))


def ridge():
    """A quick classifier, so that the time is mostly the transfer method's."""
    return RidgeClassifier().set_fit_request(sample_weight=True)


@libraries("skada")
@pytest.mark.parametrize("n_rows", [400, 2000, 6000])
def test_kmm(race, routing, library, n_rows):
    ours = library == "hardcase"
    model = transfer.ImportanceWeightedClassifier(ridge(), "kmm") if ours else load("skada.KMMReweight")(ridge())
    race_to_label(race, model, biased_sample(n_rows))


@libraries("skada")
@pytest.mark.parametrize(("n_rows", "n_columns"), [(400, 20), (20_000, 100), (4000, 800)])
def test_coral(race, routing, library, n_rows, n_columns):
    model = load("hardcase.transfer.CORALClassifier" if library == "hardcase" else "skada.CORAL")(ridge())
    # One small draw moves the accuracy by two points either way, so it is a mean over enough draws for 20,000 rows.
    shifts = [new_instrument(n_rows, n_columns, seed) for seed in range(20_000 // n_rows if n_rows < 1000 else 1)]
    accuracy, rows = np.mean([label_target(model, *stacked(*each)) == each[3] for each in shifts]), stacked(*shifts[0])
    race(lambda: label_target(model, *rows), accuracy=lambda _: accuracy)


@libraries("skada")
@pytest.mark.parametrize("n_rows", [400, 2000, 4000])
def test_tca(race, routing, library, n_rows):
    kind = load("hardcase.transfer.TCAClassifier" if library == "hardcase" else "skada.TransferComponentAnalysis")
    race_to_label(race, kind(ridge(), n_components=30), nuisance(n_rows))


METHODS = {
    "ensemble": lambda base: transfer.LocallyWeightedEnsemble([base], random_state=0),
    "odds": transfer.ImportanceWeightedClassifier,
    "kmm": lambda base: transfer.ImportanceWeightedClassifier(base, "kmm"),
    "coral": transfer.CORALClassifier,
    "tca": transfer.TCAClassifier,
}


@pytest.mark.parametrize("method", ["kmm", "coral", "tca", "ensemble"])
@pytest.mark.parametrize("kind", ["dense", "text"])
def test_100000_rows(race, kind, method):
    shift = nuisance(100_000, 100) if kind == "dense" else halves(*data.text(100_000))
    race_to_label(race, METHODS[method](RidgeClassifier()), shift)


SHIFTS = {
    "biased-sample": lambda: biased_sample(3000),
    "new-instrument": lambda: new_instrument(3000),
    "nuisance": lambda: nuisance(3000),
    "new-topics": lambda: new_topics(3000),
    "new-rule": lambda: new_rule(3000),
    "new-class-mix": lambda: new_class_mix(3000),
}


@pytest.mark.parametrize("shift", SHIFTS)
def test_which_family(race, shift):
    """Every method around one logistic regression. The last four have 100 target labels, which are not scored."""
    Xs, ys, Xt, yt = parts = SHIFTS[shift]()
    base, blind, told = LogisticRegression(max_iter=500), stacked(*parts), stacked(*parts, 100)
    known = told[1] >= 0

    def accuracies():
        found = {"source": base.fit(Xs, ys).predict(Xt)}
        found |= {name: label_target(make(base), *blind) for name, make in METHODS.items()}
        found["target"] = base.fit(Xt[:100], yt[:100]).predict(Xt)
        found["pooled"] = base.fit(told[0][known], told[1][known]).predict(Xt)
        found["tradaboost"] = label_target(transfer.TrAdaBoostClassifier(base), *told)
        found["adaptive"] = label_target(transfer.AdaptiveSVC(base), *told)
        return {name: np.mean((labels == yt)[100:]) for name, labels in found.items()}

    names = ["source", *METHODS, "target", "pooled", "tradaboost", "adaptive"]
    race(accuracies, **{name: lambda found, name=name: found[name] for name in names})


TARGETS = {
    "topics": lambda: new_topics(4000),
    "garments": new_garments,
    # T-shirts and sneakers against shirts and boots: the plainest clusters cut across the classes.
    "crossed": lambda: new_garments(([0, 7], [6, 9]), ([0, 7], [6, 9])),
}


@pytest.mark.parametrize("share", [1, 0.3, 0.1, 0])
@pytest.mark.parametrize("target", TARGETS)
def test_skewed_targets(race, target, share):
    """The ensemble beside the plain average of its members, as the target's second class shrinks to `share`."""
    Xs, ys, Xt, yt = TARGETS[target]()
    Xt, yt = thin(Xt, yt, share)
    members, rows = [LogisticRegression(max_iter=500), MultinomialNB(alpha=0.1)], stacked(Xs, ys, Xt, yt)

    def accuracy(clusterer):
        model = transfer.LocallyWeightedEnsemble(members, clusterer, random_state=0)
        return np.mean(label_target(model, *rows) == yt)

    race(
        lambda: accuracy("graph"),
        average=lambda _: np.mean(sum(each.fit(Xs, ys).predict_proba(Xt) for each in members).argmax(axis=1) == yt),
        graph=float,
        spherical=lambda _: accuracy("spherical"),
    )

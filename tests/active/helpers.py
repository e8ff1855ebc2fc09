import numpy as np

from hardcase.active import (
    ActiveLearner,
    Committee,
    Diverse,
    ExpectedErrorReduction,
    ExpectedModelChange,
    ExpectedVarianceReduction,
    Pool,
    RandomQuery,
    Representative,
    Uncertainty,
)

STRATEGIES = [
    RandomQuery(),
    Uncertainty("entropy"),
    Committee(3),
    ExpectedModelChange(),
    ExpectedErrorReduction(max_candidates=12),
    ExpectedVarianceReduction(max_candidates=12),
    Representative(Committee(2, "vote"), beta=0.5),
    Diverse(),
    Diverse(Representative(RandomQuery())),
    Representative(Diverse(ExpectedErrorReduction(), oversampling=2)),
]


def blobs(n_rows=120, n_classes=3, n_columns=4, gap=2.5, seed=0):
    y = np.arange(n_rows) % n_classes
    return np.random.default_rng(seed).standard_normal((n_rows, n_columns)) + gap * np.eye(n_classes, n_columns)[y], y


def first(y, n_labels):
    return [*y[:n_labels], *[None] * (len(y) - n_labels)]


def texts(n_rows=90):
    rng, y = np.random.default_rng(0), np.array(["fruit", "sport", "weather"] * (n_rows // 3))
    words = {"fruit": "apple pear plum ripe", "sport": "goal team match score", "weather": "rain wind cloud frost"}
    return [" ".join(rng.choice(f"{words[label]} the today".split(), 8)) for label in y], y


def pool_of(estimator, X, y, n_labels):
    """What a strategy would see with the first rows labelled."""
    model = ActiveLearner(estimator, X, first(y, n_labels), RandomQuery(), random_state=0)._model()
    return Pool(X, np.arange(n_labels, len(y)), np.arange(n_labels), np.random.default_rng(0), estimator, model)


def label_batches(learner, y, n_batches, size=5):
    batches = []
    for _ in range(n_batches):
        batches.append(rows := learner.query(size))
        learner.teach(rows, y[rows])
    return np.concatenate(batches)

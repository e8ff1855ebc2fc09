"""Whether the unlabelled rows helped."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
from scipy import sparse, stats
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler
from sklearn.utils import check_consistent_length, get_tags

from hardcase._data import (
    Array,
    Data,
    Labels,
    RandomState,
    as_matrix,
    check_integer,
    check_number,
    draw_seed,
    read_labels,
    take_rows,
)
from hardcase._data.labels import marker_parameters
from hardcase._data.penalty import with_strength
from hardcase.metrics import labeled_scorer
from hardcase.model_selection._split import deal_folds

_SENTENCES = {
    "helped": "The unlabelled rows helped.",
    "hurt": "The labelled rows alone did better.",
    "unclear": "These labels cannot tell whether the unlabelled rows helped.",
}


@dataclass(frozen=True, repr=False, eq=False)
class Comparison:
    """The result of `compare_with_supervised`. It prints as a short report.

    Attributes
    ----------
    scores : ndarray of shape (n_repeats * n_splits,)
        The estimator's score on each fold, having trained with the unlabelled rows.
    baseline_scores : dict of str to ndarray
        Each baseline's scores on the same folds, having trained without them.
    metric : str
        What the scores measure.
    confidence : float
        The level of `interval`.
    n_splits : int
        The folds in each repeat.
    n_tested : int
        The labelled rows that were scored.
    n_unlabeled : int
        The unlabelled rows.
    """

    scores: Array
    baseline_scores: dict[str, Array]
    metric: str
    confidence: float
    n_splits: int
    n_tested: int
    n_unlabeled: int

    @property
    def baseline(self) -> str:
        """The name of the baseline with the best mean score."""
        return max(self.baseline_scores, key=lambda name: self.baseline_scores[name].mean())

    @property
    def gain(self) -> float:
        """The estimator's mean score less that of `baseline`."""
        return float(self.scores.mean() - self.baseline_scores[self.baseline].mean())

    @property
    def interval(self) -> tuple[float, float]:
        """The confidence interval of `gain`."""
        # Folds share training rows, so the variance of the mean of m differences is not s²/m but about
        # s² (1/m + tested / trained): the corrected resampled t interval (Nadeau and Bengio 2003).
        differences, tail = self.scores - self.baseline_scores[self.baseline], (1 - self.confidence) / 2
        variance = differences.var(ddof=1) * (1 / len(differences) + 1 / (self.n_splits - 1))
        radius = stats.t.isf(tail, len(differences) - 1) * math.sqrt(variance)
        # Folds that all agree have no variance, yet n rows miss a kind of row with share p with chance (1 - p)^n.
        # Such rows may move a score from 0 to 1 by p, so the radius is at least the p that makes that chance `tail`.
        radius = max(float(radius), 1 - tail ** (1 / self.n_tested))
        return self.gain - radius, self.gain + radius

    @property
    def verdict(self) -> Literal["helped", "hurt", "unclear"]:
        """Where `interval` lies: above zero ("helped"), below it ("hurt") or across it ("unclear")."""
        low, high = self.interval
        return "helped" if low > 0 else "hurt" if high < 0 else "unclear"

    def __repr__(self) -> str:
        low, high = self.interval
        table = {f"with {self.n_unlabeled:,} unlabelled rows": self.scores}
        table |= {f"without: {name}": scores for name, scores in self.baseline_scores.items()}
        width = max(map(len, table))
        return "\n".join(
            [
                _SENTENCES[self.verdict],
                f"Mean {self.metric} on {self.n_tested:,} held-out labels, over {len(self.scores)} folds:",
                *(f"  {name:{width}}  {scores.mean():.3f}" for name, scores in table.items()),
                f"Gain over {self.baseline}: {self.gain:+.3f} "
                f"({self.confidence * 100:g}% interval {low:+.3f} to {high:+.3f})",
            ]
        )


def compare_with_supervised(
    estimator: Any,
    X: Data,
    y: Data,
    *,
    baseline: Any = None,
    scoring: str | Callable[..., Any] = "accuracy",
    n_splits: int = 5,
    n_repeats: int = 3,
    confidence: float = 0.95,
    random_state: RandomState = None,
) -> Comparison:
    """Measure whether an estimator with the unlabelled rows beats the best baseline without them.

    All are cross-validated on the same shuffled `LabeledKFold` folds, so the only labels needed are those in `y`.
    Each is fitted `n_splits * n_repeats` times, on a clone.

    Parameters
    ----------
    estimator : classifier
        A semi-supervised classifier, or a pipeline that ends in one. Its `unlabeled` parameter says which rows are
        unlabelled, and is taken as "auto" if it has none.
    X : array-like, frame or sparse matrix of shape (n_samples, ...)
        Whatever the estimator takes. A precomputed graph or kernel is split on both axes.
    y : array-like of shape (n_samples,)
        Labels, of which some are unknown.
    baseline : classifier, default=None
        What to beat. By default there are two: the estimator itself without the unlabelled rows and, if `X` holds
        finite numeric features, logistic regression on scaled ones.
    scoring : str or callable, default="accuracy"
        Anything that `hardcase.metrics.labeled_scorer` takes. Higher is better.
    n_splits : int, default=5
        The number of folds.
    n_repeats : int, default=3
        How many times the folds are dealt. More narrow the interval a little; only more labels narrow it much.
    confidence : float, default=0.95
        The level of the interval.
    random_state : int, RandomState, Generator or None, default=None
        The seed of the folds.

    Returns
    -------
    Comparison
        The scores, the gain, its interval and a verdict.
    """
    n_splits, n_repeats = check_integer("n_splits", n_splits, low=2), check_integer("n_repeats", n_repeats)
    confidence, scorer = check_number("confidence", confidence, 0, 1), labeled_scorer(scoring)
    estimator = clone(estimator)
    check_consistent_length(X, y)
    labels = read_labels(y, next(iter(marker_parameters(estimator).values()), "auto"))
    if labels.known.all():
        raise ValueError("y must have unlabelled rows to compare with; got none. hide_labels makes some.")
    rng = np.random.default_rng(draw_seed(random_state))
    folds = list(deal_folds(labels, n_splits, [rng] * n_repeats))
    score = partial(_score_fold, scorer, labels)
    scores = _cross_validate(_with_marker(estimator, labels.marker), X, y, folds, score)

    labeled_folds = [(train[labels.known[train]], test) for train, test in folds]
    # No fold of a baseline has an unlabelled row, so any class can stand there and keep the labels' own dtype.
    filled, baseline_scores = labels.classes[labels.codes], {}
    baselines = _default_baselines(estimator, X, labels) if baseline is None else {type(baseline).__name__: baseline}
    for name, model in baselines.items():
        try:
            with warnings.catch_warnings():
                if baseline is None:
                    # These models are our choice, and some complain of having no unlabelled rows.
                    warnings.simplefilter("ignore", UserWarning)
                baseline_scores[name] = _cross_validate(_with_marker(model, None), X, filled, labeled_folds, score)
        except ValueError as error:
            error.add_note(f"This came from {name} on the labelled rows alone. `baseline` names another model.")
            raise

    metric = scoring if isinstance(scoring, str) else getattr(scoring, "__name__", "score")
    n_tested = sum(len(test) for _, test in folds[:n_splits])
    return Comparison(scores, baseline_scores, metric, confidence, n_splits, n_tested, int(np.sum(~labels.known)))


def _with_marker(estimator: Any, marker: Any) -> Any:
    """A clone that is told the decision on the whole of `y`, which a part of it might not repeat."""
    return clone(estimator).set_params(**dict.fromkeys(marker_parameters(estimator), marker))


def _default_baselines(estimator: Any, X: Data, labels: Labels) -> dict[str, Any]:
    baselines = {"the same estimator": estimator}
    if get_tags(estimator).input_tags.pairwise or len(labels.classes) < 2:
        return baselines
    try:
        features = as_matrix(take_rows(X, np.flatnonzero(labels.known)))
    except (TypeError, ValueError):  # Text or a mixed table, which only the estimator knows how to read.
        return baselines
    if not np.isfinite(features.data if sparse.issparse(features) else features).all():
        return baselines
    # Centring would make sparse rows dense, and rows of unit length need a far weaker penalty.
    scaler, strength = (Normalizer(), 0.01) if sparse.issparse(features) else (StandardScaler(), 1.0)
    logistic = LogisticRegression(max_iter=1000, **with_strength(strength))
    return baselines | {"logistic regression": make_pipeline(scaler, logistic)}


def _cross_validate(model: Any, X: Data, y: Data, folds: list[tuple[Array, Array]], score: Any) -> Array:
    return cross_validate(model, X, y, cv=folds, scoring=score, error_score="raise")["test_score"]


def _score_fold(scorer: Callable[..., float], labels: Labels, fitted: Any, X: Data, y: Data) -> float:
    if len(fitted.classes_) > len(labels.classes):
        raise ValueError(
            "estimator must be semi-supervised and know the mark of unlabelled rows; got one that learned it as a "
            f"class, among {fitted.classes_.tolist()}"
        )
    if not math.isfinite(score := scorer(fitted, X, y)):
        raise ValueError(
            f"scoring must be finite on every fold; got {score} on one of {len(y)} rows. A smaller n_splits puts more "
            "rows of each class in a fold."
        )
    return score

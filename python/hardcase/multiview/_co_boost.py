"""CoBoost (Collins and Singer, 1999).

Each view's score g_v is boosted in turn on sum_i weight_i exp(-t_i g_v(x_i)). The target t is the label of a labelled
row, and for an unlabelled one the class that the other views predict. The paper takes every such guess from the start,
when most are noise. We take the surest of each class, in a share that grows evenly to a half by the last round.
"""

from typing import Any

import numpy as np

from hardcase._data import Array, Data, Labels, check_integer, check_number
from hardcase._schemes.pseudo_labels import count_rounds, most_confident
from hardcase._schemes.students import guesses_from
from hardcase.multiview._base import MultiViewClassifier
from hardcase.multiview._rules import RuleSearch, RuleVoter
from hardcase.multiview._views import as_matrices

#: The share of a labelled row that is added to a rule's right and wrong weights, to keep its vote finite.
_SMOOTHING = 0.1
#: Scores that differ by less are equal but for rounding.
_TIE = 1e-9


class CoBoostClassifier(MultiViewClassifier):
    """Boosts simple rules on each view, towards the labels and towards the other views' predictions.

    A rule votes on the rows where one column is on one side of a cut, and abstains on the rest. More than two classes
    each get their own rules, against the rest.

    Parameters
    ----------
    views : list, default=None
        Two or more groups of columns, each a slice, positions, a mask, names, a name prefix, or a function of `X`
        that returns one of those. None is the two halves of `X`.
    n_estimators : int, default=100
        The rounds, each of which adds a rule to every view.
    unlabeled_weight : float, default=0.1
        The total weight of each class's guessed rows, as a multiple of its labelled rows'. 0 boosts each view by
        itself. The paper gives every row the same weight, so that many unlabelled rows swamp the labels.
    max_bins : int, default=32
        The most pieces that the cuts divide a column's non-zero values into.
    unlabeled : "auto", None or a label, default="auto"
        What marks an unlabelled row, beside a missing value.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    estimators_ : list
        For each view, a classifier of that view's columns. Its `rules_` is a structured array with the fields
        "column", "cut", "above", "output" and "vote".
    views_ : list of ndarray
        The positions of each view's columns.
    agreement_ : float
        The share of the unlabelled rows on which all the views predict alike, or NaN if there are none.
    transduction_ : ndarray of shape (n_samples,)
        Each row's given label, or else its prediction.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    """

    def __init__(
        self,
        views: Any = None,
        *,
        n_estimators: int = 100,
        unlabeled_weight: float = 0.1,
        max_bins: int = 32,
        unlabeled: Any = "auto",
        verbose: bool = False,
    ) -> None:
        self.views = views
        self.n_estimators = n_estimators
        self.unlabeled_weight = unlabeled_weight
        self.max_bins = max_bins
        self.unlabeled = unlabeled
        self.verbose = verbose

    def _fit(self, parts: list[Data], labels: Labels) -> None:
        """Add rules to the views in turn."""
        n_rounds, max_bins = check_integer("n_estimators", self.n_estimators), check_integer("max_bins", self.max_bins)
        share = check_number("unlabeled_weight", self.unlabeled_weight, ends="[)")
        matrices, is_known = as_matrices(parts), labels.known
        searches, given = [RuleSearch(matrix, max_bins) for matrix in matrices], np.bincount(labels.codes[is_known])
        outputs = np.arange(len(self.classes_))[1 if len(self.classes_) == 2 else 0 :]
        scores = np.zeros((len(parts), len(labels.codes), len(outputs)))
        rules: list[list[Array]] = [[] for _ in parts]
        for number in count_rounds(n_rounds, self.verbose):
            for view, search in enumerate(searches):
                others = sum(scores[other] for other in range(len(parts)) if other != view)
                codes = np.where(is_known, labels.codes, _surest(np.asarray(others), is_known, number / n_rounds / 2))
                # Each class's guesses weigh the same in total however many they are, or one class would take over.
                guessed = np.bincount(codes[~is_known] + 1, minlength=len(given) + 1)[1:]
                each = np.append(share * given / np.maximum(guessed, given), 0)
                row_weights = np.where(is_known, 1, each[codes])[:, None]
                targets = np.where(codes[:, None] == outputs, 1.0, -1.0) * (row_weights > 0)
                exponents = np.where(targets != 0, -targets * scores[view], -np.inf)
                weights = row_weights * np.exp(exponents - exponents.max(axis=0))
                rules[view].append(search.best(targets * weights / weights.sum(axis=0), _SMOOTHING / given.sum()))
                scores[view] += search.votes(rules[view][-1])
        self._finish([RuleVoter(np.concatenate(each), self.classes_) for each in rules], matrices, labels)


def _surest(scores: Array, is_known: Array, share: float) -> Array:
    """The best class of this `share` of each class's unlabelled rows, and of any that tie with them; else -1."""
    table = np.hstack([-scores, scores]) if scores.shape[1] == 1 else scores
    guesses = guesses_from(np.arange(len(scores)), table, "decisions")
    guesses = guesses.take(np.flatnonzero(~is_known & (guesses.confidence > _TIE)))
    chosen = most_confident(guesses, np.ceil(share * np.bincount(guesses.codes, minlength=table.shape[1])).astype(int))
    least, codes = np.full(table.shape[1], np.inf), np.full(len(scores), -1)
    np.minimum.at(least, chosen.codes, chosen.confidence)
    codes[guesses.rows] = np.where(guesses.confidence >= least[guesses.codes] - _TIE, guesses.codes, -1)
    return codes

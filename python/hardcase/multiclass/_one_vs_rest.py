"""One-vs-rest (Rifkin and Klautau, 2004): member c separates class c from all others, and the largest score wins."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import LabelBinarizer
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from hardcase._data import Array, ClassWeight, Data, read_weights, to_sparse
from hardcase._schemes import SharedRows, count_columns, probabilities
from hardcase.multiclass._reduction import Reduction, estimator_has, keep_best, squash


class OneVsRestClassifier(Reduction):
    """One binary model for each class, which separates it from all the others.

    `y` may also be a matrix of 0 and 1 with a column for each label. Each row then gets every label whose member says
    yes.

    Parameters
    ----------
    estimator : estimator
        Any classifier or pipeline, or a regressor. Its copies learn the labels 0 and 1.
    voting : {"weighted", "plain"}, default="weighted"
        What `decision_function` gives: the members' margins, or votes. A yes is a vote for the member's class and a
        no is one for every other, with the margins added to break ties. Both have the same winner.
    class_weight : dict or "balanced", optional
        Multiplies the weight of each class's rows, in every member.
    n_jobs : int, optional
        The threads that the members share. By default, all cores.
    verbose : bool, default=False
        Whether to show a progress bar in `fit`.

    Attributes
    ----------
    estimators_ : list of estimators
        One for each class, or just one for two classes.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    multilabel_ : bool
        Whether `y` was a matrix.

    Examples
    --------
    >>> from hardcase.multiclass import OneVsRestClassifier
    >>> from sklearn.linear_model import LogisticRegression
    >>> X, y = [[0, 5], [5, 0], [5, 5]], ["north", "east", "both"]
    >>> OneVsRestClassifier(LogisticRegression()).fit(X, y).predict([[6, -1]]).tolist()
    ['east']
    """

    def __init__(
        self,
        estimator: Any,
        *,
        voting: str = "weighted",
        class_weight: ClassWeight = None,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self.estimator = estimator
        self.voting = voting
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.verbose = verbose

    @property
    def label_binarizer_(self) -> Any:
        """A `LabelBinarizer` that turns labels into the members' targets."""
        return LabelBinarizer(sparse_output=True).fit(np.eye(2, self.n_classes_) if self.multilabel_ else self.classes_)

    def predict(self, X: Data) -> Data:
        """The best class of each row, or a matrix of 0 and 1 if `y` was one."""
        answers = self._in_blocks(X, self._predict)
        if not self.multilabel_:
            return self.classes_[answers]
        if not self._is_y_sparse:
            return answers
        held = sparse.csr_array(answers)
        return to_sparse((held.data, held.indices, held.indptr), held.shape)

    @available_if(estimator_has("predict_proba"))
    def predict_proba(self, X: Data) -> Array:
        """Each member's probability of yes, scaled to sum to 1 unless `y` was a matrix.

        Where every member gives exactly 0, they are the softmax of the margins, or without those the class shares.
        """
        return self._in_blocks(X, lambda rows: self._chances(rows) if self.multilabel_ else self._distribution(rows))

    @available_if(lambda self: self.voting == "plain" or hasattr(self.estimator, "decision_function"))
    def decision_function(self, X: Data) -> Array:
        """A score for each class, as `voting` says, or for two classes one that is positive for the second."""
        scores = self._in_blocks(X, self._class_margins)
        if self.multilabel_:
            return scores
        if self.n_classes_ == 2:
            return scores[:, 1]
        if self.voting == "weighted":
            return scores
        says_no = scores <= 0
        return 1 + says_no.sum(axis=1, keepdims=True) - 2 * says_no + squash(scores)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _problems(self) -> Sequence[int]:
        return [1] if self.n_classes_ == 2 and not self.multilabel_ else range(self.n_classes_)

    def _pose(self, problem: int, targets: Any) -> tuple[Array, None]:
        is_yes = targets == problem if targets.ndim == 1 else targets[:, [problem]].toarray().ravel()
        return is_yes.astype(np.int32), None

    def _start(self, classes: Array) -> None:
        super()._start(classes)
        self.multilabel_ = False

    def _read_targets(self, y: Data, sample_weight: Data, n_rows: int) -> tuple[Any, Array | None]:
        is_table = hasattr(y, "shape") or (isinstance(y, list | tuple) and len(y) > 0)
        if not is_table or (count_columns(y) or 1) == 1:
            return super()._read_targets(y, sample_weight, n_rows)
        if self.class_weight is not None:
            raise ValueError(f"class_weight must be None when y is a matrix of labels; got {self.class_weight!r}")
        entries = y.tocsc().data if sparse.issparse(y) else np.asarray(y)
        if np.shape(y)[0] != n_rows or not np.isin(entries, [0, 1]).all():
            raise ValueError(
                f"y must be one label for each of the {n_rows} rows, or a matrix of 0 and 1 with that many rows; "
                f"got something else, of shape {np.shape(y)}"
            )
        marks = sparse.csc_array(y if sparse.issparse(y) else entries.astype(bool), dtype=bool)
        weights = read_weights(sample_weight, n_rows)
        self._start(np.arange(marks.shape[1]))
        self.multilabel_, self._is_y_sparse = True, sparse.issparse(y)
        self._totals[:] = 1
        return marks, weights

    def _predict(self, rows: SharedRows) -> Array:
        # A logistic model's probabilities rise with its margins, which are quicker.
        by_margin = type(self.estimator) is LogisticRegression or not hasattr(self.estimator, "predict_proba")
        if self.multilabel_:
            return (self._class_margins(rows) > 0 if by_margin else self._chances(rows) > 0.5).astype(int)
        return self._winners(self._class_margins(rows)) if by_margin else self._likeliest(self._chances(rows), rows)

    def _likeliest(self, chances: Array, rows: SharedRows) -> Array:
        if not hasattr(self.estimator, "decision_function"):
            return self._winners(chances)
        return self._winners(chances, lambda tied, leaders: keep_best(self._class_margins(rows.take(tied)), leaders))

    def _class_margins(self, rows: SharedRows) -> Array:
        scores = self._margins(rows, range(len(self.estimators_)))
        return self._sink_absent(np.hstack([-scores, scores]) if scores.shape[1] == 1 else scores)

    def _chances(self, rows: SharedRows) -> Array:
        if type(self.estimator) is LogisticRegression and all(hasattr(each, "coef_") for each in self.estimators_):
            chances = expit(self._class_margins(rows), dtype=np.float64)
        else:
            chances = self._ask(_chance_of_yes, rows, range(len(self.estimators_)))
            chances = np.hstack([1 - chances, chances]) if chances.shape[1] == 1 else chances
        chances[:, self._totals == 0] = 0
        return chances

    def _distribution(self, rows: SharedRows) -> Array:
        chances = self._chances(rows)
        winners = self._likeliest(chances, rows)
        if (all_no := ~chances.any(axis=1)).any():
            chances[all_no] = self._totals
            if hasattr(self.estimator, "decision_function"):
                scores = np.clip(self._class_margins(rows)[all_no].astype(float), -1e300, 1e300)
                chances[all_no] = softmax(np.where(self._totals > 0, scores, -np.inf), axis=1)
        chances /= chances.sum(axis=1, keepdims=True)
        # Probabilities saturate and tie. The winner gets the last bit, so that `predict` is their argmax.
        tied = np.flatnonzero(winners != chances.argmax(axis=1))
        chances[tied, winners[tied]] = np.nextafter(chances[tied, winners[tied]], 1)
        return chances


def _chance_of_yes(member: Any, X: Data) -> Array:
    return probabilities(member, X, 2)[:, 1]

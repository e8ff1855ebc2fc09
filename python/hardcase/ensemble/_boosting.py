"""AdaBoost."""

import warnings
from collections.abc import Iterator
from functools import reduce
from itertools import accumulate
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags

from hardcase import _core
from hardcase._data import (
    Array,
    ClassWeight,
    Data,
    RandomState,
    check_flag,
    check_integer,
    check_number,
    draw_seed,
    read_classes,
    row_weights,
    runtime,
)
from hardcase._data.portable import Portable, refuse_to_save
from hardcase._data.tables import fit_table, read_table
from hardcase._schemes import (
    Learner,
    Member,
    SharedRows,
    count_rows,
    draw_counts,
    inherit_input_tags,
    predict_codes,
    read_rows,
    repeat_rows,
    votes,
)
from hardcase._schemes.distributions import softmax
from hardcase._schemes.pseudo_labels import count_rounds
from hardcase.ensemble._fitted_trees import FittedTrees, MemberSequence
from hardcase.tree._classes import DecisionTreeClassifier
from hardcase.tree._inputs import read_examples, read_growth, require_fit


class AdaBoostClassifier(MemberSequence, ClassifierMixin, Portable, BaseEstimator):
    """AdaBoost over any classifier, in its multiclass form SAMME.

    Each round fits on weighted rows, gets a vote that grows with its accuracy, and raises the weights of the rows
    that it got wrong. Over `hardcase.tree.DecisionTreeClassifier`, all rounds run in Rust on columns coded once.

    Parameters
    ----------
    estimator : classifier, optional
        What each round fits; by default a tree of depth 1. If it takes no ``sample_weight``, it is fitted on rows
        drawn in proportion to their weights.
    n_estimators : int, default=50
        The most rounds.
    learning_rate : float, default=1.0
        What every vote is multiplied by.
    balanced : bool, default=False
        RUSBoost, for rare classes: all classes start with the same weight, and each round is fitted on as many rows
        of each as the rarest has. A round no better than chance is then dropped, and boosting goes on.
    class_weight : dict, "balanced" or None, default=None
        The cost of each class, which multiplies the first weights of its rows.
    random_state : int, Generator or RandomState, optional
        Seeds each round.
    n_jobs : int, optional
        Threads for our own trees; by default, all cores. No result depends on it.
    verbose : bool, default=False
        Whether fitting shows a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    estimator_ : classifier
        What the rounds are copies of.
    estimator_weights_, estimator_errors_ : ndarray of shape (len(estimators_),)
        The vote and the weighted error of each round that was kept.
    termination_condition_ : {"n_estimators", "perfect", "chance", "collapsed"}
        Why boosting ended: every round was run; one made no mistake, and outvotes all others; one was no better than
        chance; or the rounds overshot, and were cut back to the least training error. The last two also warn.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` was a frame.

    Examples
    --------
    >>> from hardcase.ensemble import AdaBoostClassifier
    >>> X, y = [[0], [1], [2], [3]], [0, 1, 1, 0]
    >>> list(AdaBoostClassifier(n_estimators=3).fit(X, y).staged_score(X, y))
    [0.75, 0.75, 1.0]
    """

    _model_kind = "ensemble.boosted"
    #: The core's trees, or else the members of any other kind.
    _rounds: Any
    classes_: Any

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        balanced: bool = False,
        class_weight: ClassWeight = None,
        random_state: RandomState = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.balanced = balanced
        self.class_weight = class_weight
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Run the rounds.

        Parameters
        ----------
        X : whatever `estimator` takes
            The rows.
        y : array-like of shape (n_samples,)
            Their classes.
        sample_weight : array-like of shape (n_samples,), optional
            Their weights in the first round.

        Returns
        -------
        self
        """
        for stale in ("_rounds", "schema_"):
            self.__dict__.pop(stale, None)
        n_rounds = check_integer("n_estimators", self.n_estimators)
        rate = check_number("learning_rate", self.learning_rate)
        if check_flag("balanced", self.balanced) and self.class_weight is not None:
            raise ValueError(
                f"class_weight must be None with balanced=True, which undoes it; got {self.class_weight!r}"
            )
        estimator = self._template()
        # A tree's own class weights would have to be worked out again in each round.
        is_ours = type(estimator) is DecisionTreeClassifier and estimator.class_weight is None
        (self._boost_trees if is_ours else self._boost_members)(estimator, X, y, sample_weight, n_rounds, rate)
        advice = {
            "chance": "the next was no better than chance. Try deeper trees, or a lower learning_rate",
            "collapsed": "later ones overshot, or put all the weight on a few rows. Try a lower learning_rate",
        }.get(self.termination_condition_)
        if advice:
            message = f"Boosting stopped after {len(self.estimator_weights_)} of {n_rounds} rounds: {advice}."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def _template(self) -> Any:
        return DecisionTreeClassifier(max_depth=1) if self.estimator is None else self.estimator

    def _boost_trees(self, tree: Any, X: Data, y: Data, sample_weight: Data, n_rounds: int, rate: float) -> None:
        matrix = fit_table(self, X, tree.categorical_features)
        examples, self.classes_ = read_examples(self, matrix, y, sample_weight, self.class_weight)
        growth = read_growth(tree, matrix.shape)._replace(seed=draw_seed(self.random_state))
        boosted = _core.Boosted.fit(examples, growth, n_rounds, rate, self.balanced, runtime(self.n_jobs, self.verbose))
        self._max_features = growth.max_features
        self._adopt(boosted, boosted.rounds(), boosted.stop())

    def _boost_members(self, estimator: Any, X: Data, y: Data, sample_weight: Data, n_rounds: int, rate: float) -> None:
        X = read_rows(self, X, reset=True)
        labels = read_classes(y, count_rows(X))
        learner, rng = Learner(estimator, classes=labels.classes), np.random.default_rng(draw_seed(self.random_state))
        weights = row_weights(sample_weight, self.class_weight, labels)
        samme = _core.Samme(labels.codes.view(np.uint32), weights, rate, self.balanced)
        members: list[Member] = []
        shared, scores = SharedRows(X), []
        for _ in count_rounds(n_rounds, self.verbose):
            seed = int(rng.integers(2**31))
            weights = samme.undersample(seed)
            if learner.takes_weights:
                member = learner.fit(shared, labels.codes, weights, seed=seed)
            else:
                rows = repeat_rows(draw_counts(rng, len(weights), int(np.count_nonzero(weights)), weights))
                member = learner.fit(shared, labels.codes, rows=rows, seed=seed)
            predicted = predict_codes(*shared.pose(*member))
            if score := samme.judge(predicted.astype(np.uint32)):
                members.append(member)
                scores.append(score)
            if samme.stop() != "n_estimators":
                break
        self.classes_ = labels.classes
        stop, count = samme.finish()
        self._adopt(members[:count], scores[:count], stop)

    def _adopt(self, rounds: Any, scores: list[tuple[float, float]], stop: str) -> None:
        self.estimator_errors_, self.estimator_weights_ = np.array(scores).T.copy()
        self._rounds, self.termination_condition_, self.estimator_ = rounds, stop, clone(self._template())

    @property
    def estimators_(self) -> Any:
        """The fitted estimator of each round. Their classes are positions in ``classes_``."""
        if isinstance(rounds := require_fit(self, "_rounds"), _core.Boosted):
            return FittedTrees(self, self.estimator_, rounds.trees(), self._max_features)
        return [member.estimator for member in rounds]

    @property
    def n_classes_(self) -> int:
        """The number of classes."""
        return len(self.classes_)

    @property
    def feature_importances_(self) -> Array:
        """The mean of the rounds' importances, weighted by their votes."""
        return np.average([each.feature_importances_ for each in self.estimators_], 0, self.estimator_weights_)

    def _votes(self, X: Data) -> Iterator[Array]:
        """Each round's vote, in the column of the class that it predicts."""
        if isinstance(rounds := require_fit(self, "_rounds"), _core.Boosted):
            matrix, codes = read_table(self, X), np.arange(self.n_classes_)
            ballots = (tree.predict(matrix, runtime(self.n_jobs))[:, None] == codes for tree in rounds.trees())
        else:
            shared = SharedRows(read_rows(self, X, reset=False))
            ballots = (votes(*shared.pose(*member), self.n_classes_) for member in rounds)
        return map(np.multiply, ballots, self.estimator_weights_)

    def _staged_shares(self, X: Data) -> Iterator[Array]:
        """After each round, each class's share of the votes so far."""
        return map(_as_shares, accumulate(self._votes(X)))

    def _shares(self, X: Data) -> Array:
        if isinstance(rounds := require_fit(self, "_rounds"), _core.Boosted):
            return _as_shares(rounds.votes(read_table(self, X), runtime(self.n_jobs)))
        return _as_shares(reduce(np.add, self._votes(X)))

    def _decide(self, shares: Array) -> Array:
        """A vote counts 1 for its class and -1 / (k - 1) for each other."""
        if self.n_classes_ == 2:
            return 2 * (shares[:, 1] - shares[:, 0])
        return shares - (1 - shares) / max(1, self.n_classes_ - 1)

    def _probabilities(self, shares: Array) -> Array:
        return softmax(np.multiply(shares.T, self.n_classes_ / max(1, self.n_classes_ - 1) ** 2, order="C")).T

    def _labels(self, shares: Array) -> Array:
        return self.classes_[self._probabilities(shares).argmax(axis=1)]

    def predict(self, X: Data) -> Array:
        """The class with the most votes."""
        return self._labels(self._shares(X))

    def decision_function(self, X: Data) -> Array:
        """The mean vote for each class; for two classes, one margin that is positive for the second."""
        return self._decide(self._shares(X))

    def predict_proba(self, X: Data) -> Array:
        """The softmax of the decision function over k - 1, as in scikit-learn. It ranks well but is not calibrated."""
        return self._probabilities(self._shares(X))

    def predict_log_proba(self, X: Data) -> Array:
        """The logarithm of `predict_proba`."""
        return np.log(self.predict_proba(X))

    def staged_predict(self, X: Data) -> Iterator[Array]:
        """`predict` after each round."""
        return map(self._labels, self._staged_shares(X))

    def staged_decision_function(self, X: Data) -> Iterator[Array]:
        """`decision_function` after each round."""
        return map(self._decide, self._staged_shares(X))

    def staged_predict_proba(self, X: Data) -> Iterator[Array]:
        """`predict_proba` after each round."""
        return map(self._probabilities, self._staged_shares(X))

    def staged_score(self, X: Data, y: Data, sample_weight: Data = None) -> Iterator[float]:
        """The accuracy after each round."""
        return (accuracy_score(y, predicted, sample_weight=sample_weight) for predicted in self.staged_predict(X))

    def _to_model(self) -> tuple[Any, dict[str, Any]]:
        if not isinstance(self._rounds, _core.Boosted):
            refuse_to_save(f"AdaBoostClassifier over {self.estimator_!r}")
        return self._rounds, {"max_features": self._max_features}

    def _from_model(self, file: bytes, extras: dict[str, Any] | None) -> None:
        boosted = _core.Boosted(file)
        if extras is None:
            self.n_estimators = len(boosted.rounds())
        self._max_features = extras["max_features"] if extras else self.n_features_in_
        self._adopt(boosted, boosted.rounds(), boosted.stop())

    def __sklearn_is_fitted__(self) -> bool:
        return "_rounds" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        return inherit_input_tags(super().__sklearn_tags__(), [self._template()])


def _as_shares(tally: Array) -> Array:
    return tally / np.einsum("rc->r", tally)[:, None]

"""The two rule learners."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags

from hardcase import _core
from hardcase._data import Array, ClassWeight, Data, Runtime, check_choice, check_integer, check_number, runtime
from hardcase._data.tables import fit_table, read_table
from hardcase.rules._text import describe
from hardcase.tree._inputs import Examples, accept_tables, read_examples, require_fit, store_parameters


class _RuleList(ClassifierMixin, BaseEstimator):
    def _learn(self, examples: Examples, how: Runtime) -> _core.RuleList:
        raise NotImplementedError

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Learn the rules.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_samples, n_features)
            The rows, which may hold missing values, categories and text.
        y : array-like of shape (n_samples,)
            Their classes.
        sample_weight : array-like of shape (n_samples,), optional
            How much each row counts. Only the ratios matter, and 0 removes a row.

        Returns
        -------
        self
        """
        # A fit that fails must not leave the old rules to read the new columns.
        self.__dict__.pop("_model", None)
        matrix = fit_table(self, X, self.categorical_features)
        examples, classes = read_examples(self, matrix, y, sample_weight, self.class_weight)
        self._model = self._learn(examples, runtime(self.n_jobs, self.verbose))
        self._probabilities = np.array([rule[2] for rule in self._model.rules()])
        self.classes_: Array = np.asarray(classes)
        self.rules_ = describe(self._model, self.schema_, self.classes_, X)
        return self

    def apply(self, X: Data) -> Array:
        """For each row, the position in `rules_` of the rule that decides it."""
        return require_fit(self, "_model").apply(read_table(self, X), runtime(self.n_jobs)).astype(np.intp)

    def predict_proba(self, X: Data) -> Array:
        """Each class's share of the training weight that the row's rule decides, smoothed by two rows."""
        deciders = self.apply(X)
        return self._probabilities[deciders]

    def predict(self, X: Data) -> Array:
        """The class of the first rule that holds for each row."""
        deciders = self.apply(X)
        return self.classes_[self._probabilities.argmax(axis=1)[deciders]]

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        return accept_tables(super().__sklearn_tags__())


class RuleClassifier(_RuleList):
    """Rules by sequential covering, for the rarest class first (Clark and Boswell 1991; Quinlan 1990).

    A rule gains the best condition of all until it is pure, and is then cut back to the conditions that tell more
    bits about the class than it takes to name them. Its rows are removed, and the next rule is grown on the rest.

    Parameters
    ----------
    criterion : {"foil", "laplace"}, default="foil"
        What makes a condition the best: FOIL's gain, or the Laplace estimate of precision, which gives narrower rules.
    pruning : float, default=0.7
        Multiplies the bits that a condition costs. More gives fewer and shorter rules; at 0 they grow until pure.
    max_conditions : int, default=None
        The most conditions in a rule.
    class_weight : dict or "balanced", default=None
        The cost of each class, which multiplies the weights of its rows. Rules for a costly class may be less precise.
    categorical_features : "from_dtype", None, or mask, positions or names, default="from_dtype"
        The columns that hold categories; by default, those of text or of categorical type.
    n_jobs : int, default=None
        The number of threads; by default, all cores.
    verbose : bool, default=False
        Whether to show progress bars.

    Attributes
    ----------
    rules_ : Rules
        The rules in order, which print one on each line with their coverage and precision.
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.

    Examples
    --------
    >>> from hardcase.rules import RuleClassifier
    >>> X = [[amount, country] for amount in range(0, 500, 10) for country in ("DE", "FR", "XX")]
    >>> y = ["fraud" if amount > 300 and country == "XX" else "ok" for amount, country in X]
    >>> RuleClassifier().fit(X, y).rules_
    if x1 == 'XX' and x0 > 305 then 'fraud'  (coverage 19, precision 100.0%)
    else 'ok'  (coverage 131, precision 100.0%)
    """

    def __init__(
        self,
        criterion: str = "foil",
        *,
        pruning: float = 0.7,
        max_conditions: int | None = None,
        class_weight: ClassWeight = None,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        store_parameters(self, locals())

    def _learn(self, examples: Examples, how: Runtime) -> _core.RuleList:
        laplace = check_choice("criterion", self.criterion, ("foil", "laplace")) == "laplace"
        longest = None if self.max_conditions is None else check_integer("max_conditions", self.max_conditions)
        return _core.RuleList.cover(examples, laplace, check_number("pruning", self.pruning, ends="[)"), longest, how)


class AssociativeClassifier(_RuleList):
    """Rules picked from all frequent patterns, with support measured within each class (Liu, Hsu and Ma 1998).

    Numbers are cut into intervals where the class changes. Every combination of intervals and categories that is
    frequent in a class is a candidate. The most confident are kept, for as long as they lower the training error.

    Parameters
    ----------
    min_support : float, default=None
        The least share of its own class that a rule covers, so that a rare class gets rules too. None is 0.01.
    min_confidence : float, default=0.5
        The least share of a rule's weight that is in its class.
    max_length : int, default=None
        The most columns that a rule tests. None is 4, or with the default `min_support` as many as `max_patterns`
        allows.
    max_patterns : int, default=2_000_000
        The most patterns that are counted. A `min_support` or `max_length` that needs more is refused at once.
    class_weight : dict or "balanced", default=None
        The cost of each class, which multiplies the weights of its rows. Rules for a costly class may be less precise.
    categorical_features : "from_dtype", None, or mask, positions or names, default="from_dtype"
        The columns that hold categories; by default, those of text or of categorical type.
    n_jobs : int, default=None
        The number of threads; by default, all cores.
    verbose : bool, default=False
        Whether to show progress bars.

    Attributes
    ----------
    rules_ : Rules
        The rules in order, which print one on each line with their coverage and precision.
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    """

    def __init__(
        self,
        *,
        min_support: float | None = None,
        min_confidence: float = 0.5,
        max_length: int | None = None,
        max_patterns: int = 2_000_000,
        class_weight: ClassWeight = None,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        store_parameters(self, locals())

    def _learn(self, examples: Examples, how: Runtime) -> _core.RuleList:
        limits = (
            0.01 if self.min_support is None else check_number("min_support", self.min_support, 0, 1, "(]"),
            check_number("min_confidence", self.min_confidence, 0, 1, "[]"),
            4 if self.max_length is None else check_integer("max_length", self.max_length),
            check_integer("max_patterns", self.max_patterns),
            self.min_support is None and self.max_length is None,
        )
        return _core.RuleList.mine(examples, limits, how)

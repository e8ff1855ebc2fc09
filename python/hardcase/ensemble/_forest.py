"""Random forests."""

import warnings
from collections.abc import Callable
from numbers import Integral
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone, is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags

from hardcase import _core
from hardcase._data import (
    Array,
    ClassWeight,
    Data,
    Matrix,
    RandomState,
    check_flag,
    check_integer,
    check_number,
    runtime,
)
from hardcase._data.portable import Portable
from hardcase._data.tables import fit_table, read_table
from hardcase.ensemble._fitted_trees import FittedTrees, MemberSequence
from hardcase.tree._classes import BaseDecisionTree, DecisionTreeClassifier, DecisionTreeRegressor
from hardcase.tree._docs import SHARED
from hardcase.tree._inputs import (
    Examples,
    Growth,
    accept_tables,
    read_examples,
    read_growth,
    require_fit,
    store_parameters,
)
from hardcase.tree._structure import paths_through

_PARAMETERS = f"""features_per_projection : int, default=1
        Above 1, each of the ``max_features`` candidates is a sum of this many standardised columns with random
        coefficients: Breiman's Forest-RC.
    bootstrap : bool, default=True
        Whether each tree draws its rows with replacement, in proportion to their weights, or takes them all.
    max_samples : int or float, optional
        The number of draws, or their share of the rows or of the total ``sample_weight``, whichever is more. By
        default there are as many as rows of some weight.
    oob_score : bool or callable, default=False
        Whether to score each row with the trees that did not draw it. A callable takes ``(y, predicted)``.
    warm_start : bool, default=False
        Whether another fit keeps the trees and adds to them, up to ``n_estimators``.
    {SHARED["parameters"]}"""


class Plan(NamedTuple):
    n_estimators: int
    growth: Growth
    #: None for no bootstrap.
    draws: int | None
    balanced: bool


class BaseForest(MemberSequence, Portable, BaseEstimator):
    """What forests for classes and for values share."""

    _model_kind = "ensemble.forest"
    _core_class: ClassVar[Any] = _core.Forest
    _tree_class: ClassVar[type[BaseDecisionTree]]
    _plan_class: ClassVar[Any] = Plan
    _out_of_bag_name: ClassVar[str]
    _out_of_bag_metric: ClassVar[Callable[[Array, Array], float]]
    #: What `estimators_samples_` needs to repeat the draws, if they are known.
    _plan: Plan | None
    _n_rows: int
    _chances: Array | None

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Grow the forest.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_samples, n_features)
            The rows, which may hold missing values, categories and text.
        y : array-like of shape (n_samples,)
            Their classes, or values.
        sample_weight : array-like of shape (n_samples,), optional
            Each row's chance of being drawn, or without a bootstrap its weight in every tree.

        Returns
        -------
        self
        """
        is_warm = check_flag("warm_start", self.warm_start) and self.__sklearn_is_fitted__()
        return self._fit(*self._read_fit(X, y, sample_weight, is_warm), self._forest if is_warm else None, is_warm)

    def _grow_part(self, X: Data, y: Data, sample_weight: Data, part: int, n_parts: int) -> _core.Forest:
        """One of `n_parts` runs of the trees that `fit` grows. It leaves the estimator unfitted."""
        examples, _, plan = self._read_fit(X, y, sample_weight, is_warm=False)
        first, last = (plan.n_estimators * end // n_parts for end in (part, part + 1))
        return self._core_class.grow(examples, plan, first, last, runtime(self.n_jobs, self.verbose))

    def _fit_from_parts(self, X: Data, y: Data, sample_weight: Data, parts: list[_core.Forest]) -> Self:
        """`fit`, given what `_grow_part` made of the same rows with the same integer `random_state`."""
        return self._fit(*self._read_fit(X, y, sample_weight, is_warm=False), _core.Forest.join(parts), is_warm=False)

    @property
    def _scores(self) -> bool:
        return callable(self.oob_score) or check_flag("oob_score", self.oob_score)

    def _read_rows(
        self, X: Data, y: Data, sample_weight: Data, class_weight: ClassWeight, is_warm: bool
    ) -> tuple[Examples, Array | None, Growth]:
        if not is_warm:
            # A fit that fails must not leave the old trees to read the new columns.
            self.__dict__.pop("_forest", None)
        matrix = self._read_more(X) if is_warm else fit_table(self, X, self.categorical_features)
        examples, classes = read_examples(self, matrix, y, sample_weight, class_weight)
        growth = read_growth(self, matrix.shape, self.features_per_projection)
        return examples, classes, self._continue(growth, classes) if is_warm else growth

    def _read_fit(self, X: Data, y: Data, sample_weight: Data, is_warm: bool) -> tuple[Examples, Array | None, Any]:
        """The examples, their classes and the plan."""
        bootstrap, scores = check_flag("bootstrap", self.bootstrap), self._scores
        if not bootstrap and (scores or self.max_samples is not None):
            raise ValueError(f"{'oob_score' if scores else 'max_samples'} needs bootstrap=True; got bootstrap=False")
        class_weight = getattr(self, "class_weight", None)
        by_subsample = isinstance(class_weight, str) and class_weight == "balanced_subsample"
        if by_subsample:
            class_weight = None if bootstrap else "balanced"
        examples, classes, growth = self._read_rows(X, y, sample_weight, class_weight, is_warm)
        total = 0.0 if examples.weights is None or self.max_samples is None else examples.weights.sum()
        examples = _fold_costs(examples) if bootstrap else examples
        draws = self._count_draws(examples, total) if bootstrap else None
        n_estimators = check_integer("n_estimators", self.n_estimators)
        return examples, classes, Plan(n_estimators, growth, draws, by_subsample and bootstrap)

    def _fit(
        self, examples: Examples, classes: Array | None, plan: Any, start: _core.Forest | None, is_warm: bool
    ) -> Self:
        is_repeatable = not is_warm or self._draws_as_before(examples, plan)
        if self._scores and not is_repeatable:
            raise ValueError(
                "oob_score needs the same rows, weights and max_samples in every fit of a warm_start, to know which "
                "rows the earlier trees drew; got others"
            )
        forest = _core.Forest.fit(examples, plan, start, runtime(self.n_jobs, self.verbose))
        if classes is not None:
            self.classes_ = classes
        chances = examples.weights.copy() if plan.draws is not None and examples.weights is not None else None
        self._adopt(forest, plan if is_repeatable else None, len(examples.target), chances)
        if self._scores:
            self._score_out_of_bag(forest.out_of_bag(examples, plan, runtime(self.n_jobs)), examples)
        return self

    def _read_more(self, X: Data) -> Matrix:
        """The rows of a warm start, whose categories must have the codes that the earlier trees know."""
        if self.schema_.categories:
            fit_table(fresh := clone(self), X, self.categorical_features)
            for column, categories in fresh.schema_.categories.items():
                if new := set(categories) - set(self.schema_.categories.get(column, [])):
                    raise ValueError(
                        f"X must have no new category in a warm_start; got {min(new)!r} in column {column}"
                    )
        return read_table(self, X)

    def _draws_as_before(self, examples: Examples, plan: Plan) -> bool:
        if self._plan is None or (self._plan.draws, self._n_rows) != (plan.draws, len(examples.target)):
            return False
        if self._chances is None or examples.weights is None:
            return plan.draws is None or self._chances is examples.weights
        return np.array_equal(self._chances, examples.weights)

    def _continue(self, growth: Growth, classes: Array | None) -> Growth:
        """A warm start keeps its seed, so that the draws of the earlier trees can be repeated."""
        if classes is not None and not np.array_equal(classes, self.classes_):
            raise ValueError(f"y must have the same classes for a warm_start, {self.classes_}; got {classes}")
        if self.n_estimators == len(self._forest.trees()):
            warnings.warn("Warm-start fitting without increasing n_estimators does not fit new trees.", stacklevel=3)
        return growth if self._plan is None else growth._replace(seed=self._plan.growth.seed)

    def _count_draws(self, examples: Examples, total_weight: float) -> int:
        n_rows = len(examples.target) if examples.weights is None else int(np.count_nonzero(examples.weights))
        if self.max_samples is None:
            return n_rows
        if isinstance(self.max_samples, Integral):
            return check_integer("max_samples", self.max_samples)
        return max(1, int(min(check_number("max_samples", self.max_samples) * max(n_rows, total_weight), 2.0**62)))

    def _adopt(self, forest: _core.Forest, plan: Plan | None, n_rows: int, chances: Array | None) -> None:
        self._forest, self._plan, self._n_rows, self._chances, self.n_outputs_ = forest, plan, n_rows, chances, 1
        for stale in ("oob_score_", self._out_of_bag_name):
            self.__dict__.pop(stale, None)

    def _score_out_of_bag(self, table: Array, examples: Examples) -> None:
        """`table` holds each row's probabilities, or its value, from the trees that did not draw it."""
        counts = np.ones(len(table), bool) if examples.weights is None else examples.weights > 0
        if (is_unknown := np.isnan(table[:, 0])).any():
            warnings.warn(
                f"{is_unknown.sum()} rows were drawn by every tree, so they are NaN in {self._out_of_bag_name} and "
                "left out of oob_score_. Use more trees, or fewer draws for each.",
                stacklevel=4,
            )
        is_scored = counts & ~is_unknown
        if is_classifier(self):
            y, predicted = self.classes_[examples.target], self._decide(table)
            if is_scored.any() and (lost := np.setdiff1d(y[counts], y[is_scored]).tolist()):
                warnings.warn(
                    f"oob_score_ is NaN, because every tree drew every row of the classes {lost}. {self._if_lost}",
                    stacklevel=4,
                )
                is_scored[:] = False
        else:
            y = examples.target
            table = predicted = table[:, 0]
        setattr(self, self._out_of_bag_name, table)
        metric = self.oob_score if callable(self.oob_score) else type(self)._out_of_bag_metric
        self.oob_score_ = metric(y[is_scored], predicted[is_scored]) if is_scored.any() else np.nan

    def apply(self, X: Data) -> Array:
        """The leaf that each row reaches in each tree, of shape (n_samples, n_estimators)."""
        return require_fit(self, "_forest").apply(read_table(self, X), runtime(self.n_jobs)).astype(np.intp)

    def decision_path(self, X: Data) -> tuple[Matrix, Array]:
        """The trees' decision paths side by side, and the column at which each starts and the last ends."""
        trees, matrix = require_fit(self, "_forest").trees(), read_table(self, X)
        paths = [paths_through(tree, matrix, self.n_jobs) for tree in trees]
        return sparse.hstack(paths, format="csr"), np.cumsum([0, *(path.shape[1] for path in paths)])

    @property
    def estimator_(self) -> BaseDecisionTree:
        """An unfitted tree with the parameters of the members."""
        require_fit(self, "_forest")
        tree = self._tree_class()
        shared = tree.get_params().keys() & vars(self).keys() - {"class_weight", "random_state", "verbose"}
        return tree.set_params(**{name: getattr(self, name) for name in shared})

    @property
    def estimators_(self) -> FittedTrees:
        """The fitted trees, as a read-only sequence. Their classes are positions in ``classes_``."""
        trees = require_fit(self, "_forest").trees()
        count = self._plan.growth.max_features if self._plan else self.n_features_in_
        return FittedTrees(self, self.estimator_, trees, count)

    @property
    def estimators_samples_(self) -> list[Array]:
        """The rows that each tree drew, ascending and with repeats. Each call draws them again."""
        require_fit(self, "_forest")
        if self._plan is None:
            raise AttributeError(
                "estimators_samples_ is not known for a forest that Rust saved, or grown on changing rows"
            )
        target = self._drawn_target()
        blank = Examples(np.zeros((len(target), 1)), target, self._chances, None, np.zeros(1, np.uint32))
        draws = self._core_class.draws(blank, self._plan, runtime(self.n_jobs))
        return [np.repeat(np.arange(len(target)), counts) for counts in draws]

    def _drawn_target(self) -> Array:
        """As much of the target as the draws depend on."""
        return np.zeros(self._n_rows)

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of the fall in impurity, averaged over the trees."""
        return require_fit(self, "_forest").feature_importances()

    def _to_model(self) -> tuple[Any, dict[str, Any]]:
        plan = self._plan and [self._plan.n_estimators, list(self._plan.growth), *self._plan[2:]]
        scores = {name: vars(self)[name] for name in ("oob_score_", self._out_of_bag_name) if name in vars(self)}
        return self._forest, {"plan": plan, "n_rows": self._n_rows, "chances": self._chances, "scores": scores}

    def _from_model(self, file: bytes, extras: dict[str, Any] | None) -> None:
        self._restore(_core.Forest(file), extras)

    def _restore(self, forest: _core.Forest, extras: dict[str, Any] | None) -> None:
        if extras is None:
            self.n_estimators = len(forest.trees())
            self._adopt(forest, None, 0, None)
            return
        plan = extras["plan"] and self._plan_class(extras["plan"][0], Growth(*extras["plan"][1]), *extras["plan"][2:])
        self._adopt(forest, plan, extras["n_rows"], extras["chances"])
        for name in extras["scores"].keys() & {"oob_score_", self._out_of_bag_name}:
            setattr(self, name, extras["scores"][name])

    def __sklearn_is_fitted__(self) -> bool:
        return "_forest" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        return accept_tables(super().__sklearn_tags__())


def _fold_costs(examples: Examples) -> Examples:
    """A bootstrap needs only each row's chance, which can then be kept without keeping the labels."""
    if examples.costs is None:
        return examples
    chances = (examples.costs / (examples.costs.max() or 1))[examples.target]
    chances *= 1 if examples.weights is None else examples.weights
    if not chances.any():
        raise ValueError("class_weight must be above zero for some row; got all weights zero")
    return examples._replace(weights=chances, costs=None)


class RandomForestClassifier(ClassifierMixin, BaseForest):
    __doc__ = f"""Breiman's random forest for classes, with exact splits on numbers, categories and missing values.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    criterion : {{"gini", "entropy", "log_loss"}}, default="gini"
        The impurity that splits lower. The last two are the same.
    max_features : int, float, {{"sqrt", "log2", "breiman"}} or None, default="sqrt"
        {SHARED["max_features"]}
    class_weight : dict, "balanced", "balanced_subsample" or None, default=None
        The cost of each class, which multiplies its rows' chances of being drawn, or without a bootstrap its votes.
        "balanced_subsample" leaves the draws alone, and balances the classes within each tree.
    {_PARAMETERS}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    oob_score_ : float
        With ``oob_score``, the accuracy out of bag.
    oob_decision_function_ : ndarray of shape (n_samples, n_classes)
        With ``oob_score``, each row's probabilities from the trees that did not draw it; NaN if there are none.
    {SHARED["attributes"]}

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from hardcase.ensemble import RandomForestClassifier
    >>> forest = RandomForestClassifier(oob_score=True, random_state=0).fit(*load_iris(return_X_y=True))
    >>> forest.oob_score_ > 0.93
    True
    """

    _tree_class = DecisionTreeClassifier
    _out_of_bag_name = "oob_decision_function_"
    _out_of_bag_metric = accuracy_score
    #: The advice for a class that has no row out of bag.
    _if_lost = 'Try class_weight="balanced_subsample", or BalancedRandomForestClassifier.'

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        features_per_projection: int = 1,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: bool | Callable[[Array, Array], float] = False,
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: bool | int = 0,
        warm_start: bool = False,
        class_weight: ClassWeight = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: None = None,
        categorical_features: Any = "from_dtype",
    ) -> None:
        store_parameters(self, locals())

    @property
    def n_classes_(self) -> int:
        """The number of classes."""
        return len(self.classes_)

    def _decide(self, probabilities: Array) -> Array:
        return self.classes_[probabilities.argmax(axis=1)]

    def predict(self, X: Data) -> Array:
        """The class of highest mean probability."""
        codes = require_fit(self, "_forest").predict(read_table(self, X), runtime(self.n_jobs))
        return self.classes_[codes]

    def predict_proba(self, X: Data) -> Array:
        """The mean of the trees' probabilities, of shape (n_samples, n_classes)."""
        return require_fit(self, "_forest").predict_proba(read_table(self, X), runtime(self.n_jobs))

    def predict_log_proba(self, X: Data) -> Array:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))


class RandomForestRegressor(RegressorMixin, BaseForest):
    __doc__ = f"""Breiman's random forest for values, with exact splits on numbers, categories and missing values.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    criterion : {{"squared_error"}}, default="squared_error"
        The impurity that splits lower. No other is supported.
    max_features : int, float, {{"sqrt", "log2", "breiman"}} or None, default=1.0
        {SHARED["max_features"]}
    {_PARAMETERS}

    Attributes
    ----------
    oob_score_ : float
        With ``oob_score``, the R² out of bag.
    oob_prediction_ : ndarray of shape (n_samples,)
        With ``oob_score``, each row's value from the trees that did not draw it; NaN if there are none.
    {SHARED["attributes"]}

    Examples
    --------
    >>> from hardcase.ensemble import RandomForestRegressor
    >>> forest = RandomForestRegressor(random_state=0).fit([[x] for x in range(50)], range(0, 100, 2))
    >>> forest.predict([[20.25]]).round(-1)
    array([40.])
    """

    _tree_class = DecisionTreeRegressor
    _out_of_bag_name = "oob_prediction_"
    _out_of_bag_metric = r2_score

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        features_per_projection: int = 1,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: bool | Callable[[Array, Array], float] = False,
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: bool | int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: None = None,
        categorical_features: Any = "from_dtype",
    ) -> None:
        store_parameters(self, locals())

    def predict(self, X: Data) -> Array:
        """The mean of the trees' values."""
        return require_fit(self, "_forest").predict_values(read_table(self, X), runtime(self.n_jobs))

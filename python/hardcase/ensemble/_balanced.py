"""A forest for rare classes, whose probabilities are true."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.metrics import balanced_accuracy_score

from hardcase import _core
from hardcase._data import (
    Array,
    ClassWeight,
    Data,
    Labels,
    RandomState,
    check_choice,
    check_flag,
    check_integer,
    check_number,
    runtime,
)
from hardcase._data.tables import read_table
from hardcase.ensemble._forest import RandomForestClassifier
from hardcase.imbalanced._strategy import count_classes, target_sizes
from hardcase.tree._docs import SHARED
from hardcase.tree._inputs import Examples, Growth, require_fit, store_parameters


class Plan(NamedTuple):
    n_estimators: int
    growth: Growth
    ratios: list[float]
    sizes: list[int] | None


class BalancedRandomForestClassifier(RandomForestClassifier):
    __doc__ = f"""A random forest for rare classes, with true probabilities, that decides by cost.

    Each tree draws a bootstrap of the rare rows and only a few times as many common ones. The votes are calibrated
    to the real mix of classes on the rows that each tree left out. `predict` is the class whose probability is highest
    relative to its share of the rows, which aims at balanced accuracy, and so is not the most probable class.

    Parameters
    ----------
    n_estimators : int, default=500
        The number of trees.
    criterion : {{"entropy", "gini", "log_loss"}}, default="entropy"
        The impurity that splits lower.
    max_features : int, float, {{"sqrt", "log2", "breiman"}} or None, default="sqrt"
        {SHARED["max_features"]}
    ratios : sequence of float, default=(1, 2, 4, 8, 16)
        For each tree in turn, the most rows that it draws of a class, over the size of the rare class. With several
        rare classes, that size is the geometric mean over all classes but the largest.
    sampling_strategy : str, float, dict or callable, default=None
        In place of `ratios`, the rows that every tree draws, as for :class:`~hardcase.imbalanced.RandomUnderSampler`.
    class_weight : dict, "balanced", "balanced_subsample" or None, default=None
        A dict multiplies the costs of the decision, and changes no probability. The others all mean balanced costs.
    oob_score : bool or callable, default=False
        Whether to score each row with the trees that did not draw it. A callable takes ``(y, predicted)``.
    warm_start : bool, default=False
        Whether another fit on the same rows keeps the trees and adds to them, up to ``n_estimators``.
    features_per_projection : int, default=1
        As for :class:`RandomForestClassifier`.
    replacement, bootstrap, max_samples
        As in imbalanced-learn. Calibration needs each class drawn once, with replacement, so `replacement` must be
        True and `max_samples` None, and that draw is the bootstrap whatever `bootstrap` says.
    {SHARED["parameters"]}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    costs_ : ndarray of shape (n_classes,)
        What `predict` multiplies the probabilities by.
    oob_score_ : float
        With ``oob_score``, the balanced accuracy out of bag.
    oob_decision_function_ : ndarray of shape (n_samples, n_classes)
        With ``oob_score``, each row's probabilities from the trees that did not draw it; NaN if there are none.
    {SHARED["attributes"]}

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from hardcase.ensemble import BalancedRandomForestClassifier
    >>> X, y = make_classification(2000, weights=[0.95], flip_y=0, random_state=0)
    >>> forest = BalancedRandomForestClassifier(oob_score=True, random_state=0).fit(X, y)
    >>> forest.oob_decision_function_.mean(axis=0).round(2), bool(forest.oob_score_ > 0.85)
    (array([0.95, 0.05]), True)
    """

    _model_kind = "ensemble.balanced"
    _core_class = _core.BalancedForest
    _plan_class = Plan
    _out_of_bag_metric = balanced_accuracy_score
    _if_lost = "Each class needs at least two rows."
    _plan: Any
    #: With the plan, what `estimators_samples_` needs to repeat the draws.
    _codes: Array | None

    def __init__(
        self,
        n_estimators: int = 500,
        *,
        criterion: str = "entropy",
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
        ratios: Sequence[float] = (1, 2, 4, 8, 16),
        sampling_strategy: Any = None,
        replacement: bool = True,
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: bool | int = 0,
        warm_start: bool = False,
        class_weight: ClassWeight = None,
        ccp_alpha: float = 0.0,
        max_samples: None = None,
        monotonic_cst: None = None,
        categorical_features: Any = "from_dtype",
    ) -> None:
        store_parameters(self, locals())

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Grow the forest and calibrate it.

        `X` may hold missing values, categories and text. `sample_weight` is a row's chance of being drawn within its
        class, and its weight in the mix that probabilities are for.
        """
        return super().fit(X, y, sample_weight)

    def _read_fit(self, X: Data, y: Data, sample_weight: Data, is_warm: bool) -> tuple[Examples, Array | None, Plan]:
        check_flag("bootstrap", self.bootstrap)
        check_choice("replacement", self.replacement, [True])
        check_choice("max_samples", self.max_samples, [None])
        is_balanced = isinstance(self.class_weight, str) and self.class_weight in ("balanced", "balanced_subsample")
        class_weight = None if is_balanced else self.class_weight
        examples, classes, growth = self._read_rows(X, y, sample_weight, class_weight, is_warm)
        labels = Labels(np.asarray(classes), examples.target.view(np.int32), None)
        n_estimators = check_integer("n_estimators", self.n_estimators)
        return examples, classes, Plan(n_estimators, growth, *self._read_draws(labels, y))

    def _fit(
        self, examples: Examples, classes: Array | None, plan: Any, start: _core.Forest | None, is_warm: bool
    ) -> Self:
        scores, is_known = self._scores, is_warm and self._codes is not None and plan[2:] == self._plan[2:]
        if is_warm and not (is_known and np.array_equal(examples.target, np.asarray(self._codes))):
            raise ValueError("warm_start needs the same rows, ratios and sampling_strategy as the earlier trees had")
        model = _core.BalancedForest.fit(examples, plan, start, runtime(self.n_jobs, self.verbose))
        self.classes_ = np.asarray(classes)
        codes = examples.target.astype(np.min_scalar_type(len(self.classes_)))
        self._keep(model, codes)
        self._adopt(model.forest(), plan, len(codes), None if examples.weights is None else examples.weights.copy())
        if scores:
            self._score_out_of_bag(model.out_of_bag(examples, plan, runtime(self.n_jobs)), examples)
        return self

    def _read_draws(self, labels: Labels, y: Data) -> tuple[list[float], list[int] | None]:
        if not isinstance(self.ratios, list | tuple | range | np.ndarray):
            raise TypeError(f"ratios must be a sequence of numbers; got {self.ratios!r}")
        ratios = [check_number("ratios", ratio, ends="(]") for ratio in self.ratios]
        if self.sampling_strategy is None:
            return ratios, None
        targets = target_sizes(self.sampling_strategy, "under", labels, y)
        return ratios, [targets.get(code, size) for code, size in enumerate(count_classes(labels).tolist())]

    def _keep(self, model: _core.BalancedForest, codes: Array | None) -> None:
        self._model, self._codes, self.costs_ = model, codes, np.array(model.costs())

    def _decide(self, probabilities: Array) -> Array:
        return self.classes_[(probabilities * self.costs_).argmax(axis=1)]

    def predict(self, X: Data) -> Array:
        """The class of highest probability times `costs_`."""
        return self._decide(self.predict_proba(X))

    def predict_proba(self, X: Data) -> Array:
        """Probabilities for the mix of classes that `fit` was given, of shape (n_samples, n_classes)."""
        require_fit(self, "_forest")
        return self._model.predict_proba(read_table(self, X), runtime(self.n_jobs))

    def _drawn_target(self) -> Array:
        return np.asarray(self._codes, np.uint32)

    def _to_model(self) -> tuple[Any, dict[str, Any]]:
        return self._model, super()._to_model()[1] | {"codes": self._codes}

    def _from_model(self, file: bytes, extras: dict[str, Any] | None) -> None:
        self._keep(_core.BalancedForest(file), extras["codes"] if extras else None)
        self._restore(self._model.forest(), extras)

    def __getstate__(self) -> dict[str, Any]:
        # The model holds the forest, which would otherwise be pickled twice.
        state = dict(super().__getstate__())
        return state | {"_forest": True} if "_forest" in state else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state | {"_forest": state["_model"].forest()} if "_forest" in state else state)

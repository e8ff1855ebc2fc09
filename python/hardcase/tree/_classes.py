"""Single trees."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.utils import Bunch, Tags

from hardcase import _core
from hardcase._data import Array, ClassWeight, Data, Matrix, RandomState, runtime
from hardcase._data.portable import Portable
from hardcase._data.tables import fit_table, read_table
from hardcase.tree._docs import SHARED
from hardcase.tree._inputs import accept_tables, read_examples, read_growth, require_fit, store_parameters
from hardcase.tree._structure import Tree, paths_through


class BaseDecisionTree(Portable, BaseEstimator):
    """What trees for classes and for values share."""

    _model_kind = "tree.tree"
    n_outputs_: int
    tree_: Tree

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Grow the tree.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_samples, n_features)
            The rows, which may hold missing values, categories and text.
        y : array-like of shape (n_samples,)
            Their classes, or values.
        sample_weight : array-like of shape (n_samples,), optional
            A whole weight counts as that many copies of the row, except towards the limits that count rows.

        Returns
        -------
        self
        """
        # A fit that fails must not leave the old tree to read the new columns.
        self.__dict__.pop("tree_", None)
        matrix = fit_table(self, X, self.categorical_features)
        examples, classes = read_examples(self, matrix, y, sample_weight, getattr(self, "class_weight", None))
        growth = read_growth(self, matrix.shape)
        model = _core.Tree.fit(examples, growth, runtime(self.n_jobs, self.verbose))
        if classes is not None:
            self.classes_ = classes
        return self._adopt(model, growth.max_features)

    def _adopt(self, model: _core.Tree, max_features: int) -> Self:
        self.__dict__.pop("bytes_moved_", None)
        self.tree_, self.max_features_, self.n_outputs_ = Tree(model), max_features, 1
        return self

    @property
    def _model(self) -> _core.Tree:
        return require_fit(self, "tree_")._model

    def apply(self, X: Data) -> Array:
        """The leaf that each row reaches, as a position in the arrays of ``tree_``."""
        return self._model.apply(read_table(self, X), runtime(self.n_jobs)).astype(np.intp)

    def decision_path(self, X: Data) -> Matrix:
        """A sparse matrix of shape (n_samples, n_nodes), with a 1 for each node that a row passes."""
        return paths_through(self._model, read_table(self, X), self.n_jobs)

    def get_depth(self) -> int:
        """The most splits between the root and a leaf."""
        return require_fit(self, "tree_").max_depth

    def get_n_leaves(self) -> int:
        """The number of leaves."""
        return require_fit(self, "tree_").n_leaves

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of the fall in impurity."""
        return self._model.feature_importances()

    def cost_complexity_pruning_path(self, X: Data, y: Data, sample_weight: Data = None) -> Bunch:
        """Each ``ccp_alpha`` at which the unpruned tree on these rows loses a subtree.

        Returns
        -------
        Bunch
            ``ccp_alphas``, ascending from 0, and ``impurities``, the weighted impurity of the leaves at each.
        """
        path = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)._model.pruning_path()
        alphas, impurities = np.array(path).T
        return Bunch(ccp_alphas=alphas, impurities=impurities)

    def _to_model(self) -> tuple[Any, dict[str, Any]]:
        return self._model, {"max_features": self.max_features_}

    def _from_model(self, file: bytes, extras: dict[str, Any] | None) -> None:
        self._adopt(_core.Tree(file), extras["max_features"] if extras else self.n_features_in_)

    def __sklearn_is_fitted__(self) -> bool:
        return "tree_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        return accept_tables(super().__sklearn_tags__())


class DecisionTreeClassifier(ClassifierMixin, BaseDecisionTree):
    __doc__ = f"""A decision tree for classes, with exact splits on numbers, categories and missing values.

    The tree does not depend on the order of the rows. Of equally good splits, it takes the one on the first column.

    Parameters
    ----------
    criterion : {{"gini", "entropy", "log_loss"}}, default="gini"
        The impurity that splits lower. The last two are the same.
    splitter : {{"best"}}, default="best"
        Random splits are not supported.
    max_features : int, float, {{"sqrt", "log2", "breiman"}} or None, default=None
        {SHARED["max_features"]}
    class_weight : dict, "balanced" or None, default=None
        The cost of each class, which multiplies the weights of its rows.
    {SHARED["parameters"]}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    tree_ : Tree
        The nodes.
    max_features_ : int
        The number that ``max_features`` stands for.
    {SHARED["attributes"]}

    Examples
    --------
    >>> from hardcase.tree import DecisionTreeClassifier
    >>> X = [["red", 1.5], ["green", None], ["red", 0.5], ["blue", 2.0]]
    >>> DecisionTreeClassifier().fit(X, ["stop", "go", "stop", "go"]).predict([["red", None]]).tolist()
    ['stop']
    """

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: RandomState = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: ClassWeight = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: None = None,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        store_parameters(self, locals())

    @property
    def n_classes_(self) -> int:
        """The number of classes."""
        return len(self.classes_)

    def predict(self, X: Data) -> Array:
        """The heaviest class in each row's leaf."""
        codes = self._model.predict(read_table(self, X), runtime(self.n_jobs))
        return self.classes_[codes]

    def predict_proba(self, X: Data) -> Array:
        """Each class's share of the weight in each row's leaf, of shape (n_samples, n_classes)."""
        return self._model.predict_proba(read_table(self, X), runtime(self.n_jobs))

    def predict_log_proba(self, X: Data) -> Array:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))


class DecisionTreeRegressor(RegressorMixin, BaseDecisionTree):
    __doc__ = f"""A decision tree for values, with exact splits on numbers, categories and missing values.

    Parameters
    ----------
    criterion : {{"squared_error"}}, default="squared_error"
        The impurity that splits lower. No other is supported.
    splitter : {{"best"}}, default="best"
        Random splits are not supported.
    max_features : int, float, {{"sqrt", "log2", "breiman"}} or None, default=None
        {SHARED["max_features"]}
    {SHARED["parameters"]}

    Attributes
    ----------
    tree_ : Tree
        The nodes.
    max_features_ : int
        The number that ``max_features`` stands for.
    {SHARED["attributes"]}

    Examples
    --------
    >>> from hardcase.tree import DecisionTreeRegressor
    >>> DecisionTreeRegressor(max_depth=1).fit([[0], [1], [2], [3]], [1, 2, 7, 9]).predict([[0.2], [5]])
    array([1.5, 8. ])
    """

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: RandomState = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        monotonic_cst: None = None,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        store_parameters(self, locals())

    def predict(self, X: Data) -> Array:
        """The weighted mean of the values in each row's leaf."""
        return self._model.predict_values(read_table(self, X), runtime(self.n_jobs))

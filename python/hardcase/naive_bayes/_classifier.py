"""The naive Bayes estimator."""

import copy
import dataclasses
import math
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from hardcase import _core
from hardcase._data import (
    Array,
    ClassWeight,
    Data,
    Labels,
    Matrix,
    as_matrix,
    check_choice,
    check_number,
    class_costs,
    read_classes,
    read_weights,
    runtime,
)
from hardcase._data.tables import Schema, fit_table, read_table
from hardcase.naive_bayes._families import Bernoulli, Categorical, Family, Gaussian, HardLabels, Multinomial
from hardcase.naive_bayes._model import Model, Part, log_normalize, normalize

_MODELS = ("auto", "multinomial", "bernoulli", "categorical", "gaussian")


class NaiveBayes(ClassifierMixin, BaseEstimator):
    """Naive Bayes for counts, flags, categories, measurements and tables that mix them.

    The posterior of a class is proportional to its cost, its weight and the product of P(value | class) over the
    columns. A missing value or an unseen category drops out of that product.

    Parameters
    ----------
    model : {"auto", "multinomial", "bernoulli", "categorical", "gaussian"}, default="auto"
        The distribution of the numeric columns. "auto" is multinomial for sparse data with no negative value.
        Otherwise it is Bernoulli for each column of zeros and ones, and Gaussian for the others.
    alpha : float, default=0.1
        The count added to each word, flag value and category in each class.
    var_smoothing : float, default=0.01
        A class's variance in a Gaussian column is at least this share of the column's variance over all classes.
    binarize : float, default=0.0
        With ``model="bernoulli"``, values above this count as 1 and the others as 0.
    categorical_features : "from_dtype", None, or array-like of bool, int or str, default="from_dtype"
        The columns that are categorical whatever `model` is. "from_dtype" takes those of text or categorical type.
    class_weight : dict, "balanced" or None, default=None
        The cost of each class. It multiplies the prior and leaves P(value | class) as it is.
    n_jobs : int, default=None
        The number of threads. By default, all cores. No result depends on it.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    class_count_ : ndarray of shape (n_classes,)
        The total `sample_weight` of each class.
    class_log_prior_ : ndarray of shape (n_classes,)
        The log prior of each class, with its cost.
    feature_models_ : ndarray of shape (n_features,)
        The name of each column's distribution.
    feature_count_, feature_log_prob_ : ndarray of shape (n_classes, n_numeric_features)
        In a multinomial or Bernoulli model, the weighted counts and their smoothed log probabilities.
    theta_, var_ : ndarray of shape (n_classes, n_numeric_features)
        Otherwise, the mean and the variance of each numeric column.
    categories_ : dict of int to list
        The categories of each categorical column, by position.
    category_count_ : dict of int to ndarray of shape (n_classes, n_categories)
        Their weighted counts.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` had any.

    Examples
    --------
    >>> from hardcase.naive_bayes import NaiveBayes
    >>> X = [["red", 1.0], ["red", 1.4], ["blue", 5.2], ["blue", None]]
    >>> model = NaiveBayes().fit(X, ["apple", "apple", "whale", "whale"])
    >>> model.feature_models_.tolist()
    ['categorical', 'gaussian']
    >>> model.predict([["green", 4.0]]).tolist()
    ['whale']
    """

    schema_: Schema
    #: Whether every column's categories are 0, 1, 2, ...
    _reads_codes = False

    def __init__(
        self,
        model: str = "auto",
        *,
        alpha: float = 0.1,
        var_smoothing: float = 0.01,
        binarize: float = 0.0,
        categorical_features: Any = "from_dtype",
        class_weight: ClassWeight = None,
        n_jobs: int | None = None,
    ) -> None:
        self.model = model
        self.alpha = alpha
        self.var_smoothing = var_smoothing
        self.binarize = binarize
        self.categorical_features = categorical_features
        self.class_weight = class_weight
        self.n_jobs = n_jobs

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Count the rows.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_samples, n_features)
            The rows. They may hold missing values and text.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.

        Returns
        -------
        self
        """
        return self._count(X, y, None, sample_weight, is_first=True)

    def partial_fit(self, X: Data, y: Data, classes: Data = None, sample_weight: Data = None) -> Self:
        """Count more rows. The result is that of one `fit` on all the batches, and a refused batch changes nothing.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_samples, n_features)
            The rows. They may bring new categories.
        y : array-like of shape (n_samples,)
            Their labels, which may bring new classes.
        classes : array-like, default=None
            Classes to give a column to even before a row has shown them.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.

        Returns
        -------
        self
        """
        return self._count(X, y, classes, sample_weight, is_first=not self.__sklearn_is_fitted__())

    def _count(self, X: Data, y: Data, classes: Data, sample_weight: Data, *, is_first: bool) -> Self:
        draft = copy.copy(self)
        matrix = draft._read_first(X) if is_first else draft._read_more(X)
        labels, weights = read_classes(y, matrix.shape[0]), read_weights(sample_weight, matrix.shape[0])
        if is_first:
            draft._start(matrix, labels.classes, weights)
        if classes is not None:
            draft._admit(read_classes(classes).classes)
        codes = draft._admit(labels.classes)[labels.codes]
        if weights is not None and not weights.all():
            counted = np.flatnonzero(weights)
            matrix, codes, weights = matrix[counted], codes[counted], weights[counted]
        model, threads = draft._model, runtime(self.n_jobs)
        model.survey(matrix, None, threads)
        model.add(model.split(matrix), HardLabels(codes.view(np.uint32), weights, len(draft.classes_)), threads)
        draft._estimate()
        tables = draft.schema_.categories.values()
        draft._reads_codes = len(tables) == matrix.shape[1] and all(each == list(range(len(each))) for each in tables)
        self.__dict__ = draft.__dict__
        return self

    def _read_first(self, X: Data) -> Matrix:
        if check_choice("model", self.model, _MODELS) != "categorical":
            return fit_table(self, X, self.categorical_features)
        if not isinstance(self.categorical_features, str) or self.categorical_features != "from_dtype":
            raise ValueError(
                f'categorical_features must be left out with model="categorical"; got {self.categorical_features!r}'
            )
        shape = X.shape if hasattr(X, "shape") else np.asarray(X, object).shape
        return fit_table(self, X, np.arange(shape[1]) if len(shape) == 2 and shape[0] else None)

    def _start(self, matrix: Matrix, classes: Array, weights: Array | None) -> None:
        """Choose the families of an empty model."""
        alpha = check_number("alpha", self.alpha)
        floor = check_number("var_smoothing", self.var_smoothing, low=1e-12, high=1, ends="[]")
        threshold = check_number("binarize", self.binarize, low=-math.inf)
        family: Family
        if self.model == "multinomial" or (self.model == "auto" and _holds_counts(matrix, weights)):
            family = Multinomial(alpha)
        elif self.model == "bernoulli":
            family = Bernoulli(alpha, threshold)
        else:
            family = Gaussian(floor, alpha if self.model == "auto" else None)
        numeric, categorical = Part(family, None), None
        if columns := sorted(self.schema_.categories):
            others = np.setdiff1d(np.arange(matrix.shape[1]), columns)
            numeric = Part(family, others)
            categories = Categorical(alpha, self.schema_.n_categories[columns])
            categorical = Part(categories, np.array(columns) if others.size else None)
        self._model: Model = Model(numeric if len(columns) < matrix.shape[1] else None, categorical)
        self.classes_: Array = classes
        self._reads_codes = False

    def _read_more(self, X: Data) -> Matrix:
        """Encode a later batch, into a copy of the model that has room for its new categories."""
        matrix, old = read_table(self, X), self.schema_.categories
        self._model = self._model.fork()
        categorical = self._model.categorical
        if categorical is None or not np.isnan(categorical.select(matrix)).any():
            return matrix
        batch, columns = NaiveBayes(), sorted(old)
        fit_table(batch, X, columns)
        merged = {column: sorted({*old[column], *batch.schema_.categories[column]}) for column in columns}
        self.schema_ = dataclasses.replace(self.schema_, categories=merged)
        positions = [np.searchsorted(np.array(merged[j], object), np.array(old[j], object)) for j in columns]
        assert isinstance(categorical.family, Categorical)
        categorical.family.widen(self.schema_.n_categories[columns], positions)
        return read_table(self, X)

    def _admit(self, classes: Array) -> Array:
        """The codes of some classes, after adding those that are new."""
        old = self.classes_
        if classes is old:
            return np.arange(len(old), dtype=np.int32)
        if old.dtype.kind == classes.dtype.kind or {old.dtype.kind, classes.dtype.kind} <= set("biuf"):
            merged = read_classes(np.concatenate([old, classes]))
        else:  # NumPy would turn numbers beside text into text.
            merged = read_classes(np.concatenate([old, classes], dtype=object))
        if len(merged.classes) > len(old):
            if self._model.class_count.size:
                self._model.widen(len(merged.classes), merged.codes[: len(old)])
            self.classes_ = merged.classes
        return merged.codes[len(old) :]

    def _estimate(self) -> None:
        each_class = Labels(self.classes_, np.arange(len(self.classes_)), None)
        self._model.estimate(class_costs(self.class_weight, each_class, self._model.class_count))

    def predict_joint_log_proba(self, X: Data) -> Array:
        """log P(row, class), leaving out a multinomial's coefficient, which is the same for all classes.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_samples, n_features)
            The rows to score.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        model = self._fitted()
        return model.log_joint(model.split(self._encode(X)), runtime(self.n_jobs))

    def _encode(self, X: Data) -> Matrix:
        """`read_table`, but an array of categories that are their own codes is not recoded column by column."""
        is_bare = self._reads_codes and type(X) is np.ndarray and self.schema_.names is None
        if is_bare and X.dtype.kind in "iuf" and X.shape[1:] == (self.schema_.n_columns,):
            return as_matrix(X)
        return read_table(self, X)

    def predict_log_proba(self, X: Data) -> Array:
        """The log posterior of each class, which tells rows apart even where their probabilities round to 1.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_samples, n_features)
            The rows to score.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return log_normalize(self.predict_joint_log_proba(X))

    def predict_proba(self, X: Data) -> Array:
        """The posterior of each class.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_samples, n_features)
            The rows to score.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return normalize(self.predict_joint_log_proba(X))[0]

    def predict(self, X: Data) -> Array:
        """The most probable class.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_samples, n_features)
            The rows to classify.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        # NumPy's argmax is several times slower across short rows.
        codes, _ = _core.best_classes(self.predict_joint_log_proba(X), "decisions")
        return self.classes_[codes.view(np.intp)]

    def _fitted(self) -> Model:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError("This NaiveBayes instance is not fitted yet. Call fit first.")
        return self._model

    def _numeric(self, *kinds: type) -> Any:
        part = self._fitted().numeric
        if part is None or not isinstance(part.family, kinds):
            raise AttributeError(f"this model has no {' or '.join(kind.__name__ for kind in kinds)} columns")
        return part.family

    @property
    def class_count_(self) -> Array:
        return self._fitted().class_count

    @property
    def class_log_prior_(self) -> Array:
        return self._fitted().log_prior

    @property
    def feature_models_(self) -> Array:
        part, names = self._fitted().numeric, np.full(self.n_features_in_, "categorical")
        if part is not None:
            is_binary = part.family.is_binary if isinstance(part.family, Gaussian) else False
            columns = slice(None) if part.columns is None else part.columns
            names[columns] = np.where(is_binary, "bernoulli", type(part.family).__name__.lower())
        return names

    @property
    def feature_count_(self) -> Array:
        return self._numeric(Multinomial, Bernoulli).counts[0]

    @property
    def feature_log_prob_(self) -> Array:
        return self._numeric(Multinomial, Bernoulli).log_prob

    @property
    def theta_(self) -> Array:
        return self._numeric(Gaussian).mean

    @property
    def var_(self) -> Array:
        return self._numeric(Gaussian).variance

    @property
    def categories_(self) -> dict[int, list[Any]]:
        return self.schema_.categories

    @property
    def category_count_(self) -> dict[int, Array]:
        if (part := self._fitted().categorical) is None:
            return {}
        assert isinstance(part.family, Categorical)
        columns = zip(sorted(self.categories_.items()), part.family.starts, strict=True)
        return {j: part.family.counts[0, :, start : start + len(table)] for (j, table), start in columns}

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Tags:
        return describe_inputs(super().__sklearn_tags__(), self.model)


def describe_inputs(tags: Tags, model: Any) -> Tags:
    tags.input_tags.allow_nan = True
    tags.input_tags.sparse = model != "categorical"
    tags.input_tags.categorical = model == "categorical"
    tags.input_tags.positive_only = model == "multinomial"
    tags.classifier_tags.poor_score = model in ("multinomial", "bernoulli")
    return tags


def _holds_counts(matrix: Matrix, weights: Array | None) -> bool:
    if not sparse.issparse(matrix):
        return False
    counted = matrix if weights is None or weights.all() else matrix[np.flatnonzero(weights)]
    return not (counted.data < 0).any()

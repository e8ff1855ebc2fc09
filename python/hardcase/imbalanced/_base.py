"""What all samplers share."""

from typing import Any, ClassVar, NamedTuple, Self

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin
from sklearn.utils import Tags

from hardcase._data import Array, Data, Labels, Matrix, check_choice, read_labels, take_rows
from hardcase._data.tables import Schema, fit_table
from hardcase._schemes import count_rows
from hardcase.imbalanced._strategy import Direction, count_classes, target_sizes


class Sampler(OneToOneFeatureMixin, BaseEstimator):
    """Changes the rows of a training set. Subclasses take `sampling_strategy` and `unlabeled`."""

    #: imbalanced-learn's name for the same mark as the `estimator_type` tag.
    _estimator_type = "sampler"
    _direction: ClassVar[Direction]
    sampling_strategy: Any
    unlabeled: Any

    def fit(self, X: Data, y: Data) -> Self:
        """Read the rows and settle `sampling_strategy_`, without resampling. The arguments are `fit_resample`'s."""
        self._fit_labels(y, count_rows(self._read(X)))
        return self

    def fit_resample(self, X: Data, y: Data) -> tuple[Data, Data]:
        """Resample a training set.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their labels. Unlabelled rows are passed through, and are nobody's neighbour.

        Returns
        -------
        X, y
            In the containers that they came in; sparse rows as CSR. Rows keep their order, and new ones follow.
        """
        rows = self._read(X)
        labels, targets = self._fit_labels(y, count_rows(rows))
        return self._resample(X, y, rows, labels, targets)

    def _read(self, X: Data) -> Data:
        """The rows as `_resample` takes them. Records their width and names."""
        raise NotImplementedError

    def _resample(self, X: Data, y: Data, rows: Data, labels: Labels, targets: dict[int, int]) -> tuple[Data, Data]:
        raise NotImplementedError

    def _targets(self, labels: Labels, y: Data) -> dict[int, int]:
        return target_sizes(self.sampling_strategy, self._direction, labels, y)

    def _fit_labels(self, y: Data, n_rows: int) -> tuple[Labels, dict[int, int]]:
        labels = read_labels(y, self.unlabeled, n_rows)
        if (n_classes := len(labels.classes)) < 2:
            raise ValueError(f"y must have at least 2 classes to resample; got {n_classes} class in {n_rows} samples")
        targets, names = self._targets(labels, y), labels.classes.tolist()
        held = count_classes(labels).tolist() if self._direction == "over" else [0] * n_classes
        self.sampling_strategy_ = {names[code]: size - held[code] for code, size in targets.items()}
        self.unlabeled_ = labels.marker
        return labels, targets

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.target_tags.required = "sampler", True
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


class Table(NamedTuple):
    """Rows as the core's samplers take them."""

    matrix: Matrix
    codes: Array
    n_categories: Array
    standardize: bool


class NeighborSampler(Sampler):
    """A sampler that measures distances. Subclasses also take `categorical_features` and `standardize`."""

    categorical_features: Any
    standardize: bool | str
    schema_: Schema

    def _read(self, X: Data) -> Matrix:
        return fit_table(self, X, self.categorical_features)

    def _table(self, X: Data, matrix: Matrix, labels: Labels) -> Table:
        standardize = check_choice("standardize", self.standardize, ("auto", True, False))
        is_mixed = bool(self.schema_.categories)
        n_categories = count_categories(X, self.schema_)
        return Table(matrix, labels.codes, n_categories, is_mixed if standardize == "auto" else bool(standardize))


def count_categories(X: Data, schema: Schema) -> Array:
    """`Schema.n_categories`, where a frame's Boolean columns have two, since there is nothing between them."""
    counts = schema.n_categories
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        counts[np.array([dtype == nw.Boolean for dtype in frame.schema.values()]) & (counts == 0)] = 2
    return counts


def take_renumbered(X: Data, rows: Array) -> Data:
    """`take_rows` for positions that repeat, which would leave a pandas index with duplicates."""
    taken = take_rows(X, rows)
    return taken.reset_index(drop=True) if hasattr(taken, "iloc") else taken

"""Trees from more rows than memory holds."""

import os
import re
from collections.abc import Iterator
from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from hardcase import _core
from hardcase._data import Array, ClassWeight, Data, RandomState, check_integer, read_classes, runtime
from hardcase.batches import Batches, from_arrays
from hardcase.batches._batch import count_rows, named_batches, naming
from hardcase.tree._classes import DecisionTreeClassifier
from hardcase.tree._docs import SHARED
from hardcase.tree._inputs import costs_from_totals, read_growth, require_fit, store_parameters
from hardcase.tree._scans import Reader, Vocabulary, fits_in_memory

_RESOURCES = """memory_limit : int or str, default="1GB"
        The bytes for rows and counts, as a number or as in ``"256MB"`` or ``"2GiB"``. The source's own batches and
        the tree come on top. The tree does not depend on it.
    spill_dir : path, optional
        Where rows are written when they have to be; by default, the system's temporary folder. The files have no
        names, so none is left behind however the fit ends."""

_TREE = f"""criterion, splitter, max_features, class_weight
        As for `DecisionTreeClassifier`.
    {SHARED["parameters"]}"""

_ATTRIBUTES = f"""n_scans_ : int
        The passes that the fit made over the source.
    n_spilled_ : int
        The rows that it wrote to disk, each as often as it did.
    classes_ : ndarray of shape (n_classes,)
        The sorted labels of all batches.
    tree_ : Tree
        The nodes.
    {SHARED["attributes"]}"""


class Resources(NamedTuple):
    max_bins: int | None
    #: None for RainForest.
    sample_size: int | None
    memory_limit: int
    spill_dir: str | None
    seed: int


class StreamedTree(DecisionTreeClassifier):
    """What RainForest and BOAT share."""

    #: The fitted attributes that say what the fit took, in the order in which the core gives them.
    _effort: tuple[str, ...] = ("n_scans_", "n_spilled_")
    memory_limit: int | str
    spill_dir: str | os.PathLike[str] | None

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Grow the tree from arrays, frames or memory maps, a slice at a time.

        Parameters
        ----------
        X : array-like, frame, memory map or sparse matrix of shape (n_samples, n_features)
            The rows, which may hold missing values, categories and text.
        y : array-like of shape (n_samples,)
            Their classes.
        sample_weight : array-like of shape (n_samples,), optional
            Their weights.

        Returns
        -------
        self
        """
        limit = self._sparse_limit()
        if count_rows(X) == 0 or (sparse.issparse(X) and fits_in_memory(X.nnz, X.shape[0], X.shape[-1], limit)):
            return self._fit_in_memory(X, y, sample_weight)
        return self.fit_batches(from_arrays(X, y, sample_weight))

    def fit_batches(self, batches: Batches) -> Self:
        """Grow the tree from a source that is read several times.

        Parameters
        ----------
        batches : callable
            It returns a fresh iterator of ``(X, y)`` or ``(X, y, weights)``, as those of `hardcase.batches` do. Every
            call must give the same rows, in any order. Sparse batches stay sparse if all of them fit in
            `memory_limit`. Otherwise they are counted zeros and all, and may have up to 4,096 columns.

        Returns
        -------
        self
        """
        vocabulary = self._vocabulary()
        reader = Reader(batches, vocabulary)
        if rows := reader.gather_sparse(self._sparse_limit()):
            return self._fit_in_memory(*rows)
        return self._fit_origin(reader, vocabulary)

    def _sparse_limit(self) -> int:
        """The bytes within which sparse rows stay sparse. There are none for bins or categories, which need batches."""
        resources, named = self._resources(0), self.categorical_features
        has_categories = not (named is None or isinstance(named, str))
        return 0 if has_categories or resources.max_bins is not None else resources.memory_limit

    def _fit_in_memory(self, X: Data, y: Data, sample_weight: Data) -> Self:
        # On a copy, so that a fit that fails leaves the earlier one as it was.
        self.__dict__ = DecisionTreeClassifier.fit(copy(self), X, y, sample_weight).__dict__
        return self._record((1, 0, 0, 0))

    def _vocabulary(self) -> Vocabulary:
        """An empty one, once the parameters have been checked as far as they can be without rows."""
        self._resources(0)
        read_growth(copy(self).set_params(random_state=0), (1, 1))
        if isinstance(self.class_weight, str):
            costs_from_totals(self.class_weight, read_classes([0]).classes, None)
        return Vocabulary(self.categorical_features, weighs=isinstance(self.class_weight, str))

    def _fit_origin(self, origin: Any, vocabulary: Vocabulary) -> Self:
        """Grow the tree from a `Reader` that fills `vocabulary` in its first scan, or from workers."""
        seed = read_growth(self, (1, 1)).seed
        fitted: dict[str, Any] = {}

        def decide(n_rows: int) -> tuple[Any, ...]:
            labels, (schema, category_ranks) = vocabulary.sort_classes(), vocabulary.sort_columns()
            growth = read_growth(self, (n_rows, schema.n_columns))._replace(seed=seed)
            totals = vocabulary.totals[np.argsort(labels.codes)]
            fitted.update(classes_=labels.classes, schema_=schema, max_features_=growth.max_features)
            costs = costs_from_totals(self.class_weight, labels.classes, totals)
            return growth, costs.tolist(), labels.codes.tolist(), category_ranks

        model, *effort = _core.fit_stream(origin, self._resources(seed), decide, runtime(self.n_jobs, self.verbose))
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(fitted, n_features_in_=fitted["schema_"].n_columns)
        if self.schema_.names:
            self.feature_names_in_ = np.array(self.schema_.names, object)
        return self._adopt(model, self.max_features_)._record(tuple(effort))

    def _record(self, effort: tuple[int, ...]) -> Self:
        self.__dict__.update(zip(self._effort, effort, strict=False))
        return self

    def _method(self) -> tuple[int | None, int | None]:
        raise NotImplementedError

    def _resources(self, seed: int) -> Resources:
        if not isinstance(self.spill_dir, str | os.PathLike | None):
            raise TypeError(f"spill_dir must be a path or None; got {self.spill_dir!r}")
        folder = None if self.spill_dir is None else os.fspath(self.spill_dir)
        return Resources(*self._method(), _count_bytes(self.memory_limit), folder, seed)

    def predict_batches(self, batches: Batches) -> Iterator[Array]:
        """`predict` for each batch in turn, as it is read. An empty batch gives an empty array.

        Parameters
        ----------
        batches : callable
            It returns an iterator of ``X``, or of tuples that start with it.
        """
        require_fit(self, "tree_")

        def predict(name: str, batch: Any) -> Array:
            X = batch[0] if isinstance(batch, tuple) else batch
            with naming(name):
                return self.classes_[:0] if count_rows(X) == 0 else self.predict(X)

        return (predict(name, batch) for name, batch in named_batches(batches))

    def _to_model(self) -> tuple[Any, dict[str, Any]]:
        model, extras = super()._to_model()
        return model, extras | {"effort": tuple(getattr(self, name) for name in self._effort)}

    def _from_model(self, file: bytes, extras: dict[str, Any] | None) -> None:
        super()._from_model(file, extras)
        self._record(extras["effort"] if extras else ())


def _count_bytes(limit: Any) -> int:
    if not isinstance(limit, str):
        return check_integer("memory_limit", limit)
    if not (match := re.fullmatch(r"(\d{1,18}(?:\.\d+)?) *(?:([KMGT])(I?))?B?", limit.strip().upper())):
        raise ValueError(f'memory_limit must be a number of bytes, or a size such as "256MB" or "2GiB"; got {limit!r}')
    unit = (1024 if match[3] else 1000) ** " KMGT".index(match[2] or " ")
    return check_integer("memory_limit", int(float(match[1]) * unit))


class RainForestClassifier(StreamedTree):
    __doc__ = f"""The tree of `DecisionTreeClassifier`, from more rows than memory holds.

    It counts the rows of each node by value and class. It reads the source again, about twice for each level, while
    those counts fit in memory; then it writes the rows to disk in parts, and finishes each in memory.

    Parameters
    ----------
    max_bins : int, optional
        An approximation: each number is first rounded to the nearest of this many for its column, up to 65535. The
        rounded rows take a byte a value up to 255, and the source is scanned only twice. By default the tree is exact.
    {_RESOURCES}
    {_TREE}

    Attributes
    ----------
    {_ATTRIBUTES}

    Examples
    --------
    >>> from hardcase.tree import RainForestClassifier
    >>> def batches():
    ...     yield [["red", 1.5], ["green", 0.5]], ["stop", "go"]
    ...     yield [["amber", 0.5], ["red", None]], ["wait", "stop"]
    >>> RainForestClassifier().fit_batches(batches).predict([["amber", 1.0]]).tolist()
    ['wait']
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
        max_bins: int | None = None,
        memory_limit: int | str = "1GB",
        spill_dir: str | os.PathLike[str] | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        store_parameters(self, locals())

    def _method(self) -> tuple[int | None, int | None]:
        return None if self.max_bins is None else check_integer("max_bins", self.max_bins, 2, 65535), None


class BOATClassifier(StreamedTree):
    __doc__ = f"""The tree of `DecisionTreeClassifier`, from two or three scans of more rows than memory holds.

    Trees from bootstraps of a sample guess the top splits, each within an interval. One scan counts all of them, and
    stores the rows that are needed again. A guess is then proved from the counts, or its branch is rebuilt as
    `RainForestClassifier` would, so a wrong guess costs time and never changes the tree.

    Parameters
    ----------
    sample_size : int, default=100000
        The rows in the sample, if `memory_limit` allows.
    {_RESOURCES}
    {_TREE}

    Attributes
    ----------
    n_verified_, n_rebuilt_ : int
        The guessed splits that were proved, and those whose branch was rebuilt. Rows that fit in memory need neither.
    {_ATTRIBUTES}

    Examples
    --------
    >>> import numpy as np
    >>> from hardcase.tree import BOATClassifier
    >>> X = np.random.default_rng(0).random((200_000, 4))
    >>> model = BOATClassifier(max_depth=2, memory_limit="10MB").fit(X, (X[:, 0] > 0.7) & (X[:, 1] > 0.4))
    >>> model.n_scans_, model.n_verified_, model.n_rebuilt_
    (2, 2, 0)
    """

    _effort = (*StreamedTree._effort, "n_verified_", "n_rebuilt_")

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
        sample_size: int = 100_000,
        memory_limit: int | str = "1GB",
        spill_dir: str | os.PathLike[str] | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        store_parameters(self, locals())

    def _method(self) -> tuple[int | None, int | None]:
        return None, check_integer("sample_size", self.sample_size)

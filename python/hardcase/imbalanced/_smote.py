"""New rows between neighbours of a rare class."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse

from hardcase import _core
from hardcase._data import Array, Data, Labels, Matrix, RandomState, check_choice, check_integer, draw_seed, runtime
from hardcase.imbalanced._base import NeighborSampler, take_renumbered
from hardcase.imbalanced._restore import restore
from hardcase.imbalanced._strategy import count_classes


class _Synthesizer(NeighborSampler):
    _direction = "over"
    #: Why a class can have no rows to focus on; None if all rows are used anyway.
    _lack_of_focus: str | None = None
    random_state: RandomState
    n_jobs: int | None
    verbose: bool

    def _options(self) -> dict[str, Any]:
        """The keyword arguments of `_core.smote`."""
        raise NotImplementedError

    def _record_focus(self, label: Any, rows: Array) -> None:
        pass

    def _resample(self, X: Data, y: Data, rows: Matrix, labels: Labels, targets: dict[int, int]) -> tuple[Data, Data]:
        options, table, sizes = self._options(), self._table(X, rows, labels), count_classes(labels).tolist()
        new_rows = [targets.get(code, size) - size for code, size in enumerate(sizes)]
        made, parents, growth = _core.smote(
            table, new_rows, draw_seed(self.random_state), runtime(self.n_jobs, self.verbose), **options
        )
        self.parents_ = parents.reshape(-1, 2)
        for code, n_neighbors, focused in growth:
            label, wanted = labels.classes.tolist()[code], options["k_neighbors"]
            if n_neighbors < wanted:
                outcome = f"draws among {n_neighbors} neighbours, not {wanted}" if n_neighbors else "repeats it"
                message = f"Class {label!r} has only {sizes[code]} row{'s' * (sizes[code] > 1)}, so"
                warnings.warn(f"{message} {type(self).__name__} {outcome}.", UserWarning, stacklevel=3)
            if focused.size:
                self._record_focus(label, focused)
            elif self._lack_of_focus:
                message = f"No row of class {label!r} {self._lack_of_focus}, so plain SMOTE is used for it."
                warnings.warn(message, UserWarning, stacklevel=3)
        sources = np.concatenate([np.arange(rows.shape[0]), self.parents_[:, 0]])
        if sparse.issparse(rows):
            made = type(rows)(made, shape=(len(sources), rows.shape[1]))
        return restore(X, made, table.n_categories, sources), take_renumbered(y, sources)


class SMOTE(_Synthesizer):
    """Make rare rows at random points between neighbours of the same class (Chawla et al. 2002).

    Numeric, categorical and mixed tables, missing values and sparse rows are all taken. A new row's numbers lie on
    the segment between its two parents, and its categories are the most common among the first parent's neighbours.
    It lacks a value only where that parent does. Every row of a class is first parent equally often, within one.

    Parameters
    ----------
    sampling_strategy : str, float, dict or callable, default="auto"
        Which classes grow to the size of the largest: "auto" or "not majority", "minority", "not minority" or "all".
        Or, for two classes, the wanted ratio of rare to common rows. Or the wanted size by class, as a dict or as a
        function from `y` to one.
    random_state : int, RandomState or Generator, default=None
        The seed of all draws.
    k_neighbors : int, default=5
        The second parent is one of this many nearest rows. A smaller class uses all its rows, with a warning.
    categorical_features : "from_dtype", None, or mask, positions or names, default="from_dtype"
        The columns that hold categories; by default, those of text or of categorical type.
    standardize : bool or "auto", default="auto"
        Whether distances count each numeric column in its standard deviations. "auto" does so beside categories.
    unlabeled : label or "auto", default=None
        What marks unlabelled rows beside missing values.
    n_jobs : int, default=None
        The number of threads; by default, all cores.
    verbose : bool, default=False
        Whether to show progress bars.

    Attributes
    ----------
    parents_ : ndarray of shape (n_new, 2)
        The parents of each new row, as positions in the input.
    sampling_strategy_ : dict
        The number of new rows, by class.

    Examples
    --------
    >>> from hardcase.imbalanced import SMOTE
    >>> smote = SMOTE(k_neighbors=1, random_state=0)
    >>> X, y = smote.fit_resample([[0], [1], [2], [3], [10], [20]], [0, 0, 0, 0, 1, 1])
    >>> y, smote.parents_.tolist()
    ([0, 0, 0, 0, 1, 1, 1, 1], [[4, 5], [5, 4]])
    """

    def __init__(
        self,
        *,
        sampling_strategy: Any = "auto",
        random_state: RandomState = None,
        k_neighbors: int = 5,
        categorical_features: Any = "from_dtype",
        standardize: bool | str = "auto",
        unlabeled: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.sampling_strategy = sampling_strategy
        self.random_state = random_state
        self.k_neighbors = k_neighbors
        self.categorical_features = categorical_features
        self.standardize = standardize
        self.unlabeled = unlabeled
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _options(self) -> dict[str, Any]:
        return {"k_neighbors": check_integer("k_neighbors", self.k_neighbors)}


class BorderlineSMOTE(_Synthesizer):
    """SMOTE from the rare rows that lie near other classes (Han et al. 2005).

    A row is in danger if at least half of its neighbours, but not all, are of other classes. Only those rows are
    first parents. A class without any gets plain SMOTE, with a warning.

    Parameters
    ----------
    m_neighbors : int, default=10
        How many neighbours decide whether a row is in danger.
    kind : {"borderline-1", "borderline-2"}, default="borderline-1"
        Whether the second parent is of the same class, or of any. A new row goes at most half way to another class.
    random_state, k_neighbors, sampling_strategy, categorical_features, standardize, unlabeled, n_jobs, verbose
        As for :class:`SMOTE`.

    Attributes
    ----------
    in_danger_indices : dict
        The positions of the rows in danger, by class.
    parents_, sampling_strategy_
        As for :class:`SMOTE`.
    """

    _lack_of_focus = "lies on a border with other classes"

    def __init__(
        self,
        *,
        sampling_strategy: Any = "auto",
        random_state: RandomState = None,
        k_neighbors: int = 5,
        m_neighbors: int = 10,
        kind: str = "borderline-1",
        categorical_features: Any = "from_dtype",
        standardize: bool | str = "auto",
        unlabeled: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.sampling_strategy = sampling_strategy
        self.random_state = random_state
        self.k_neighbors = k_neighbors
        self.m_neighbors = m_neighbors
        self.kind = kind
        self.categorical_features = categorical_features
        self.standardize = standardize
        self.unlabeled = unlabeled
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _options(self) -> dict[str, Any]:
        crosses = check_choice("kind", self.kind, ("borderline-1", "borderline-2")) == "borderline-2"
        border = check_integer("m_neighbors", self.m_neighbors), crosses
        return {"k_neighbors": check_integer("k_neighbors", self.k_neighbors), "border": border}

    def _resample(self, X: Data, y: Data, rows: Matrix, labels: Labels, targets: dict[int, int]) -> tuple[Data, Data]:
        self.in_danger_indices: dict[Any, Array] = {}
        return super()._resample(X, y, rows, labels, targets)

    def _record_focus(self, label: Any, rows: Array) -> None:
        self.in_danger_indices[label] = rows


class ADASYN(_Synthesizer):
    """SMOTE in which a row is first parent in proportion to its neighbours of other classes (He et al. 2008).

    The wanted counts are reached exactly. A class that has no such neighbours gets plain SMOTE, with a warning.

    Parameters
    ----------
    n_neighbors : int, default=5
        How many neighbours are counted among all rows, and how many of the row's own class can be second parent.
    random_state, sampling_strategy, categorical_features, standardize, unlabeled, n_jobs, verbose
        As for :class:`SMOTE`.

    Attributes
    ----------
    parents_, sampling_strategy_
        As for :class:`SMOTE`.
    """

    _lack_of_focus = "has a neighbour of another class"

    def __init__(
        self,
        *,
        sampling_strategy: Any = "auto",
        random_state: RandomState = None,
        n_neighbors: int = 5,
        categorical_features: Any = "from_dtype",
        standardize: bool | str = "auto",
        unlabeled: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.sampling_strategy = sampling_strategy
        self.random_state = random_state
        self.n_neighbors = n_neighbors
        self.categorical_features = categorical_features
        self.standardize = standardize
        self.unlabeled = unlabeled
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _options(self) -> dict[str, Any]:
        return {"k_neighbors": check_integer("n_neighbors", self.n_neighbors), "adaptive": True}

"""Removing rows that their neighbours contradict, or that add nothing."""

from typing import Any

from hardcase import _core
from hardcase._data import Data, Labels, Matrix, RandomState, check_choice, check_integer, draw_seed, runtime, take_rows
from hardcase.imbalanced._base import NeighborSampler


class _Cleaner(NeighborSampler):
    _direction = "clean"
    n_jobs: int | None
    verbose: bool

    def _options(self) -> dict[str, Any]:
        """The keyword arguments of `_core.clean`."""
        return {}

    def _resample(self, X: Data, y: Data, rows: Matrix, labels: Labels, targets: dict[int, int]) -> tuple[Data, Data]:
        may_lose = [code in targets for code in range(len(labels.classes))]
        kept = _core.clean(
            self._table(X, rows, labels), may_lose, runtime(self.n_jobs, self.verbose), **self._options()
        )
        self.sample_indices_ = kept
        return take_rows(X, kept), take_rows(y, kept)


class TomekLinks(_Cleaner):
    """Remove rows whose nearest neighbour is of another class and has them as its own nearest (Tomek 1976).

    Parameters
    ----------
    sampling_strategy : str or list, default="auto"
        The classes that may lose rows: "auto" or "not minority", "majority", "not majority", "all", or a list.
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
    sample_indices_ : ndarray of shape (n_kept,)
        The positions of the rows that stay, ascending.
    sampling_strategy_ : dict
        Its keys are the classes that may lose rows.

    Examples
    --------
    >>> from hardcase.imbalanced import TomekLinks
    >>> TomekLinks().fit_resample([[0], [1], [5], [6], [9]], [0, 0, 0, 1, 1])
    ([[0], [1], [6], [9]], [0, 0, 1, 1])
    """

    def __init__(
        self,
        *,
        sampling_strategy: Any = "auto",
        categorical_features: Any = "from_dtype",
        standardize: bool | str = "auto",
        unlabeled: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.sampling_strategy = sampling_strategy
        self.categorical_features = categorical_features
        self.standardize = standardize
        self.unlabeled = unlabeled
        self.n_jobs = n_jobs
        self.verbose = verbose


class EditedNearestNeighbours(_Cleaner):
    """Remove rows whose neighbours are of other classes (Wilson 1972).

    Parameters
    ----------
    n_neighbors : int, default=3
        How many neighbours are asked.
    kind_sel : {"all", "mode"}, default="all"
        Whether a row stays only if all of them are of its class, or if that is the most common among them.
    sampling_strategy, categorical_features, standardize, unlabeled, n_jobs, verbose
        As for :class:`TomekLinks`.

    Attributes
    ----------
    sample_indices_, sampling_strategy_
        As for :class:`TomekLinks`.
    """

    def __init__(
        self,
        *,
        sampling_strategy: Any = "auto",
        n_neighbors: int = 3,
        kind_sel: str = "all",
        categorical_features: Any = "from_dtype",
        standardize: bool | str = "auto",
        unlabeled: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.sampling_strategy = sampling_strategy
        self.n_neighbors = n_neighbors
        self.kind_sel = kind_sel
        self.categorical_features = categorical_features
        self.standardize = standardize
        self.unlabeled = unlabeled
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _options(self) -> dict[str, Any]:
        needs_all = check_choice("kind_sel", self.kind_sel, ("all", "mode")) == "all"
        return {"edited": (check_integer("n_neighbors", self.n_neighbors), needs_all)}


class OneSidedSelection(_Cleaner):
    """Remove common rows that are far from the rarest class, and then Tomek links (Kubat and Matwin 1997).

    A class keeps a few random rows, and the rows that a vote among those and the rarest class gets wrong. The ratio
    of the classes is not controlled.

    Parameters
    ----------
    random_state : int, RandomState or Generator, default=None
        The seed of all draws.
    n_neighbors : int, default=None
        How many neighbours vote. None is 1.
    n_seeds_S : int, default=1
        How many random rows each class starts with.
    sampling_strategy, categorical_features, standardize, unlabeled, n_jobs, verbose
        As for :class:`TomekLinks`.

    Attributes
    ----------
    sample_indices_, sampling_strategy_
        As for :class:`TomekLinks`.
    """

    def __init__(
        self,
        *,
        sampling_strategy: Any = "auto",
        random_state: RandomState = None,
        n_neighbors: int | None = None,
        n_seeds_S: int = 1,
        categorical_features: Any = "from_dtype",
        standardize: bool | str = "auto",
        unlabeled: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.sampling_strategy = sampling_strategy
        self.random_state = random_state
        self.n_neighbors = n_neighbors
        self.n_seeds_S = n_seeds_S
        self.categorical_features = categorical_features
        self.standardize = standardize
        self.unlabeled = unlabeled
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _options(self) -> dict[str, Any]:
        voters = 1 if self.n_neighbors is None else check_integer("n_neighbors", self.n_neighbors)
        return {"one_sided": (voters, check_integer("n_seeds_S", self.n_seeds_S), draw_seed(self.random_state))}

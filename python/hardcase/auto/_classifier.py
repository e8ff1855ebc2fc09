"""The estimator."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.dummy import DummyClassifier
from sklearn.utils import Tags, gen_batches

from hardcase import _core
from hardcase._data import (
    Array,
    ClassWeight,
    Data,
    Labels,
    RandomState,
    check_integer,
    class_costs,
    count_threads,
    draw_seed,
    read_labels,
    read_weights,
)
from hardcase._data.tables import fit_table, read_table
from hardcase._schemes import map_members
from hardcase._schemes.distributions import top_gap
from hardcase._schemes.parallel import limit_blas
from hardcase.active import ActiveLearner, Diverse, Pool, Strategy
from hardcase.auto._candidate import Candidate
from hardcase.auto._cells import as_table, refuse_infinity
from hardcase.auto._columns import Columns, Encoded
from hardcase.auto._report import CandidateScore, Report
from hardcase.auto._roster import list_candidates
from hardcase.auto._task import Sampling, Task, count_width
from hardcase.auto._verdict import Jury
from hardcase.auto._views import RAW, ROBUST, SCALED, Batch, Space, TableSpace, WordSpace, find_axes
from hardcase.semi_supervised._base import SemiSupervisedClassifier
from hardcase.tree._inputs import accept_tables, require_fit

#: The principal components in which suggested rows are kept apart.
_EMBEDDING_WIDTH = 16
#: Judging the candidates takes time and memory in the square of the number of classes.
_MAX_CLASSES = 1000


class AutoClassifier(SemiSupervisedClassifier):
    """Classify a table as it is, from few labels or many, using the unlabelled rows as far as they help.

    It prepares the columns, fits labelled-only and semi-supervised candidates, weighs them by held-out labels, and
    calibrates their blend to the estimated mix of classes, which need not be that of the labels.

    Parameters
    ----------
    class_weight : dict, "balanced" or None, default=None
        The cost of missing a row of each class, by which the probabilities are multiplied. "balanced" is one over the
        class's share of the rows, which aims at balanced accuracy. Only with None are the probabilities calibrated.
    unlabeled : None, "auto" or a label, default=None
        What marks unlabelled rows beside missing values. If `y` holds -1 and nothing missing, pass -1 if it marks
        them and ``np.nan`` if it is a class.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the samples, the folds, the forests and `suggest`.
    n_jobs : int, default=None
        Threads. None is all usable cores.
    verbose : bool, default=False
        Show progress bars.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    transduction_ : ndarray of shape (n_samples,)
        The label of every fitted row. A given label is kept.
    label_distributions_ : ndarray of shape (n_samples, n_classes)
        Every fitted row's probabilities, which are 1 for a given label.
    embedding_ : ndarray of shape (n_samples, n_components) or None
        Every fitted row's leading principal components, in which `suggest` keeps rows apart. None if there is no row
        to suggest.
    report_ : hardcase.auto.Report
        Each candidate's score and weight, the estimated accuracy, and whether the unlabelled rows helped.
    unlabeled_ : object
        The marker of unlabelled rows that `fit` settled on, or None.

    Examples
    --------
    >>> from hardcase import AutoClassifier
    >>> X = [[1.0, "red"], [1.2, "red"], [None, "red"], [7.5, "blue"], [8.0, "blue"], [8.1, None]]
    >>> model = AutoClassifier(random_state=0).fit(X, ["small", None, None, "large", None, None])
    >>> model.transduction_.tolist()
    ['small', 'small', 'small', 'large', 'large', 'large']
    >>> model.predict([[7.7, "green"]]).tolist()
    ['large']
    """

    def __init__(
        self,
        class_weight: ClassWeight = None,
        unlabeled: Any = None,
        random_state: RandomState = None,
        *,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.class_weight = class_weight
        self.unlabeled = unlabeled
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        return accept_tables(super().__sklearn_tags__())

    def __sklearn_is_fitted__(self) -> bool:
        return "report_" in vars(self)

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Label every row, and learn to label new ones.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_samples, n_features), or a sequence of texts
            All rows, labelled or not. Columns may hold numbers, times, categories, free text and missing values.
        y : array-like of shape (n_samples,)
            The labels, with None, NaN or a blank string where there is none.
        sample_weight : array-like of shape (n_samples,), default=None
            What a mistake on each labelled row costs, beside the others. 0 leaves a row out, labelled or not. An
            unlabelled row has no loss, so any other weight on it changes nothing.

        Returns
        -------
        self
            The fitted estimator.
        """
        # If this fit fails, the last one's results must not be served for the new columns.
        for stale in ("report_", "transduction_", "label_distributions_", "embedding_"):
            self.__dict__.pop(stale, None)
        count_threads(self.n_jobs)
        self._seed = draw_seed(self.random_state)
        X, self._spelled = as_table(X)
        matrix = refuse_infinity(fit_table(self, X), self.schema_)
        labels = read_labels(y, self.unlabeled, matrix.shape[0], ask=True)
        weights = read_weights(sample_weight, matrix.shape[0])
        _check_classes(labels)
        self.classes_, self.unlabeled_ = labels.classes, labels.marker
        sampling = Sampling(labels, weights, count_width(matrix), self._seed)
        self._learnt_classes, costs = sampling.classes, self._costs(labels, sampling)

        self._columns = Columns(X, self.schema_, matrix, np.union1d(sampling.survey, sampling.labeled[:2000]))
        task = Task(self._columns.encode(X, matrix), sampling)
        # Candidates and blocks of rows share out the threads, so no result depends on how many there are.
        with limit_blas(1):
            candidates = self._propose(task)
            report = self._choose(task, candidates, costs)
            self._transduce(task, labels)
        self.report_ = report
        return self

    def _costs(self, labels: Labels, sampling: Sampling) -> Array:
        """The candidates weigh rows only within a class. Between classes, the mean weight is one more cost."""
        if sampling.n_classes < 2:
            found = labels.classes[sampling.classes].tolist()
            raise ValueError(f"sample_weight must be above zero in labelled rows of two classes; got only {found}")
        costs = class_costs(self.class_weight, labels)[sampling.classes] * sampling.class_weights
        if not costs.any():
            raise ValueError(f"class_weight must be above zero for some class; got {self.class_weight!r}")
        return costs

    def _map(self, work: Callable[[Any], Any], items: Sequence[Any], n_rows: int) -> list[Any]:
        # A row here costs about as much as a hundred values do a single model.
        return list(map_members(work, items, n_jobs=self.n_jobs, n_values=100 * n_rows, verbose=self.verbose))

    def _propose(self, task: Task) -> list[Candidate]:
        sampling, columns = task.sampling, self._columns
        kinds = [TableSpace] * (columns.is_category.size > 0) + [WordSpace] * columns.has_words
        self._spaces: list[Space] = [kind(columns, task.encoded, sampling.survey) for kind in kinds]
        is_semi_supervised = 10 * len(sampling.unlabeled) >= task.n_labeled

        def measure(job: tuple[Space, tuple[int, ...]]) -> None:
            space, views = job
            for view in views:
                space.axes[view] = find_axes(task.survey.points(space, view), task.seed)

        # Topics are made of the components of tf-idf, so those views go in turn. `suggest` needs them too.
        groups = [(SCALED, ROBUST), (RAW,)] if is_semi_supervised else [(SCALED,)] * (sampling.unlabeled.size > 0)
        jobs = [(space, views) for space in self._spaces for views in groups]
        self._map(measure, jobs, len(sampling.survey))
        return [
            c for space in self._spaces for c in list_candidates(space, task, is_semi_supervised=is_semi_supervised)
        ]

    def _choose(self, task: Task, candidates: list[Candidate], costs: Array) -> Report:
        sampling = task.sampling
        # A candidate that warns is judged as it stands, and the user has none of its settings to change.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            trials = self._map(lambda candidate: candidate.fit(task), candidates, len(sampling.survey))
        jury = Jury(trials, task.truth, sampling.counts, len(sampling.unlabeled))
        is_balanced = isinstance(self.class_weight, str)
        is_plain = self.class_weight is None and not np.ptp(costs) and task.truth.sample_weight is None
        given = None if is_plain or is_balanced else costs
        uses_unlabeled = np.array([candidate.uses_unlabeled for candidate in candidates])
        decision = baseline = jury.decide(np.arange(len(candidates)), given, is_balanced=is_balanced)
        if uses_unlabeled.any():
            baseline = jury.decide(np.flatnonzero(~uses_unlabeled), given, is_balanced=is_balanced)

        factors = decision.weights * jury.scales
        self._members = [(candidate, factor) for candidate, factor in zip(candidates, factors, strict=True) if factor]
        self._calibration = decision.calibration
        found = zip(candidates, jury.candidate_accuracies(decision.stakes), decision.weights.tolist(), strict=True)
        scores = [CandidateScore(c.method, c.features, c.uses_unlabeled, score, weight) for c, score, weight in found]
        return Report(
            candidates=tuple(sorted(scores, key=lambda each: (-each.weight, -each.score))),
            metric="balanced accuracy" if is_balanced else "accuracy" if is_plain else "cost-weighted accuracy",
            accuracy=jury.accuracy(decision, decision.stakes),
            interval=jury.interval(decision),
            supervised_accuracy=jury.accuracy(baseline, decision.stakes),
            unlabeled_helped=jury.compare(decision, baseline) if decision.weights[uses_unlabeled].any() else False,
            class_shares=dict(zip(self.classes_[sampling.classes].tolist(), decision.shares.tolist(), strict=True)),
            ignored_columns=self._columns.ignored,
            n_labeled=task.n_labeled,
            n_unlabeled=len(sampling.unlabeled),
        )

    def _transduce(self, task: Task, labels: Labels) -> None:
        known, self._unlabeled = labels.known, task.sampling.unlabeled
        table = np.zeros((len(known), len(self.classes_)))
        table[known, labels.codes[known]] = 1
        if not known.all():
            rows = np.flatnonzero(~known)
            table[rows] = self._in_batches(self._probabilities, task.encoded, rows, is_fitted=True)
        self.embedding_: Array | None = None
        if self._unlabeled.size:
            self.embedding_ = self._in_batches(self._embed, task.encoded, np.arange(len(known)), is_fitted=True)
        self.label_distributions_: Array = table
        self.transduction_: Array = self.classes_[table.argmax(axis=1)]

    def _embed(self, batch: Batch) -> Array:
        """A few numbers for each row, in which the table and the words have the same say."""
        parts = [
            batch.components(space, SCALED)[:, :_EMBEDDING_WIDTH]
            / space.axes[SCALED].variances[:_EMBEDDING_WIDTH].sum() ** 0.5
            for space in self._spaces
        ]
        return np.hstack(parts, dtype=np.float32)

    def _in_batches(self, work: Callable[[Batch], Array], encoded: Encoded, rows: Array, *, is_fitted: bool) -> Array:
        width = count_width(encoded.matrix) + len(self.classes_)
        blocks = list(gen_batches(len(rows), int(np.clip(2**22 // width, 256, 2**15))))
        return np.vstack(self._map(lambda at: work(Batch(encoded, rows[at], is_fitted=is_fitted)), blocks, len(rows)))

    def _probabilities(self, batch: Batch) -> Array:
        scores = np.zeros((len(batch.rows), len(self._learnt_classes)))
        for candidate, factor in self._members:
            scores += factor * candidate.score(batch)
        table = np.zeros((len(scores), len(self.classes_)))
        table[:, self._learnt_classes] = self._calibration.probabilities(scores.T.copy()).T
        return table

    def predict_proba(self, X: Data) -> Array:
        """The probability of each class.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_queries, n_features), or a sequence of texts
            The new rows. For the fitted ones, use `label_distributions_`. An unseen category counts as missing.

        Returns
        -------
        ndarray of shape (n_queries, n_classes)
            In the order of `classes_`.
        """
        require_fit(self, "report_")
        X, _ = as_table(X, self._spelled, expects_text=self.n_features_in_ == len(self.schema_.categories) == 1)
        matrix = refuse_infinity(read_table(self, X, self._columns.unread), self.schema_)
        encoded = self._columns.encode(X, matrix)
        with limit_blas(1):
            return self._in_batches(self._probabilities, encoded, np.arange(encoded.matrix.shape[0]), is_fitted=False)

    def predict(self, X: Data) -> Array:
        """The most likely class of each new row.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_queries, n_features), or a sequence of texts
            The new rows. For the fitted ones, use `transduction_`.

        Returns
        -------
        ndarray of shape (n_queries,)
            The labels.
        """
        probabilities = self.predict_proba(X)
        return self.classes_[probabilities.argmax(axis=1)]

    def suggest(self, n: int = 10) -> Array:
        """The rows to label next: those that the model is least sure of, and unlike each other and the labelled ones.

        Parameters
        ----------
        n : int, default=10
            How many.

        Returns
        -------
        ndarray of shape (n,)
            Distinct positions of unlabelled rows in the `X` of the fit: fewer, or none, if there are not so many.
        """
        require_fit(self, "report_")
        n = check_integer("n", n, low=0)
        if self.embedding_ is None:
            return np.empty(0, np.intp)
        # Only which rows may be asked about matters here, since the strategy brings its own scores.
        marks, strategy = np.zeros(len(self.embedding_)), Diverse(_Margins(self.label_distributions_))
        marks[self._unlabeled] = np.nan
        return ActiveLearner(DummyClassifier(), self.embedding_, marks, strategy, self._seed).query(n)


@dataclass(frozen=True, eq=False)
class _Margins(Strategy):
    """`Uncertainty`, from probabilities that are already known."""

    distributions: Array

    @property
    def needs_model(self) -> bool:
        return False

    def scores(self, pool: Pool, rows: Array) -> Array:
        return -top_gap(self.distributions[rows].T)


def _check_classes(labels: Labels) -> None:
    n_classes = len(labels.classes)
    if n_classes > _MAX_CLASSES:
        raise ValueError(
            f"y must have at most {_MAX_CLASSES:,} classes; got {n_classes:,}. If they are not identifiers or "
            "measurements, use hardcase.neighbors.KNeighborsClassifier."
        )
    _core.require_memory("every row's probabilities", 24.0 * len(labels.codes) * n_classes)
    if n_classes < 2:
        found = f"one class, {labels.classes.tolist()[0]!r}" if labels.classes.size else "no labels"
        raise ValueError(
            f"y must have labels of at least two classes; got {found}. hardcase.active.ActiveLearner chooses rows to "
            "label from such a start: ActiveLearner(AutoClassifier(), X, y).query(10)."
        )

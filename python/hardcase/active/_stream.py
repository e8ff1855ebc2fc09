"""Selective sampling from a stream."""

import copy
from collections import Counter, deque
from itertools import islice
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.exceptions import NotFittedError

from hardcase._data import Array, Data, RandomState, check_integer, check_number, draw_seed, read_labels
from hardcase._schemes import count_columns, count_rows
from hardcase.active._geometry import as_numbers
from hardcase.active._heterogeneity import Uncertainty
from hardcase.active._ledger import as_labels, listed
from hardcase.active._model import Model
from hardcase.active._pool import Pool
from hardcase.active._strategy import Strategy, check_strategy, checked_scores
from hardcase.active._trainer import Trainer

#: The model that decides is refitted once this share of its answers is new, so that a label costs constant time.
_STALE_SHARE = 0.05
#: Unspent labels beyond this many lower the threshold.
_RESERVE = 10
_ONLY_ROW = np.zeros(1, np.intp)


class StreamLearner:
    """Decides for each arriving row whether it is worth a label (Cohn, Atlas and Ladner 1994).

    A row is wanted if its score is among the best `rate` of recent scores. Until there is a model, rows are wanted at
    random. At no moment has it wanted more than `rate` of the rows seen.

    Parameters
    ----------
    estimator : classifier or pipeline
        It is cloned and never changed. One that is already fitted stands in at first, as in `ActiveLearner`.
    strategy : Strategy or None, default=None
        One that scores a row by itself: `Uncertainty`, which is the default, `Committee`, `ExpectedModelChange`,
        `RandomQuery` or your own.
    rate : float, default=0.1
        The share of rows to label, above 0 and at most 1.
    max_labels : int, default=10_000
        The most answers to keep and fit on. The oldest goes first, unless it is the last of its class.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the decisions, and every `random_state` in `estimator` that is None.

    Attributes
    ----------
    n_seen_ : int
        The number of calls of `wants`.
    n_wanted_ : int
        How many of them said yes.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from sklearn.linear_model import LogisticRegression
    >>> from hardcase.active import StreamLearner
    >>> X, truth = make_blobs(500, centers=2, random_state=0)
    >>> learner = StreamLearner(LogisticRegression(), rate=0.1, random_state=0)
    >>> for x, label in zip(X, truth):
    ...     if learner.wants(x):
    ...         learner.teach(x, label)
    >>> learner.n_wanted_ <= 50 and learner.estimator_.score(X, truth) > 0.9
    True
    """

    def __init__(
        self,
        estimator: Any,
        strategy: Strategy | None = None,
        rate: float = 0.1,
        *,
        max_labels: int = 10_000,
        random_state: RandomState = None,
    ) -> None:
        seed = draw_seed(random_state)
        self._trainer, self._rng = Trainer(estimator, seed), np.random.default_rng(seed)
        if self._trainer.is_pairwise:
            raise TypeError(f"estimator must take rows, since a stream has no precomputed kernel; got {estimator!r}")
        self.strategy = Uncertainty() if strategy is None else check_strategy(strategy)
        if self.strategy.needs_pool:
            raise TypeError(f"strategy must score a row by itself, since a stream keeps no pool; got {strategy!r}")
        self.strategy.check(estimator)
        self.rate = check_number("rate", rate, high=1, ends="(]")
        self.max_labels = check_integer("max_labels", max_labels, low=2)
        self.n_seen_ = self.n_wanted_ = self._n_taught = self._n_scored = 0
        self._recent = np.empty(round(min(max(200, 20 / self.rate), 100_000)))
        self._answers: deque[tuple[Data, Any]] = deque()
        self._counts: Counter[Any] = Counter()
        #: The number of answers taught at the last fit, and its result.
        self._last_fit: tuple[int, Model | None] = (0, self._trainer.start)
        self._judge, self._refit_at = self._trainer.start, 0

    @property
    def estimator_(self) -> Any:
        """The classifier, fitted on every answer that is kept."""
        if (model := self._model()) is None:
            raise NotFittedError("there is no model yet: it takes answers in at least two classes")
        return model.estimator

    def wants(self, x: Data) -> bool:
        """Whether to ask for this row's label. Call it once for each arrival.

        Parameters
        ----------
        x : row
            A sequence of values, a text, or a frame or sparse matrix of one row.

        Returns
        -------
        bool
        """
        row = self._read_row(x)
        if self.strategy.needs_model and self._n_taught >= self._refit_at:
            self._judge = self._model()
            self._refit_at = self._n_taught + 1 + int(_STALE_SHARE * len(self._answers))
        if self._judge is None and self.strategy.needs_model:
            standing = self._rng.random()
        else:
            pool = Pool(row, _ONLY_ROW, _ONLY_ROW[:0], self._rng, self._trainer.template, self._judge)
            standing = self._rank(checked_scores(self.strategy, pool, _ONLY_ROW)[0])
        self.n_seen_ += 1
        unspent = self.rate * self.n_seen_ - self.n_wanted_
        is_wanted = bool(unspent >= 1 and standing < self.rate * max(1, unspent / _RESERVE))
        self.n_wanted_ += is_wanted
        return is_wanted

    def teach(self, x: Data, label: Any) -> None:
        """Record an answer, whether or not it was wanted. If it is refused, nothing changes.

        Parameters
        ----------
        x : row
            As for `wants`. It is copied.
        label : label
            Its class, which may be new. A missing value is ignored.
        """
        row, [label] = copy.deepcopy(self._read_row(x)), listed(read_labels([label], None))
        if label is None:
            return
        if label not in self._counts:
            read_labels([*self._counts, label], None)
            if len(self._counts) == self.max_labels:
                raise ValueError(f"max_labels must be at least the number of classes; got {self.max_labels}")
            self._refit_at = 0
        self._vet(row)
        self._answers.append((row, label))
        self._counts[label] += 1
        self._n_taught += 1
        if len(self._answers) > self.max_labels:
            oldest = next(at for at, (_, each) in enumerate(self._answers) if self._counts[each] > 1)
            self._counts[self._answers[oldest][1]] -= 1
            del self._answers[oldest]

    def _vet(self, row: Data) -> None:
        """Let the estimator refuse a row now, since it would spoil every later fit."""
        if (model := self._last_fit[1]) is not None:
            model.predict(row, _ONLY_ROW)
            return
        others = [each for each, _ in islice(self._answers, 50)]
        if (numbers := as_numbers(row)) is None:
            is_doubtful = bool(others) and as_numbers(others[0]) is not None
        else:
            is_doubtful = not np.isfinite(numbers.data if sparse.issparse(numbers) else numbers).all()
        if is_doubtful:
            self._trainer.rehearse(_stack((row, *others)), np.arange(2))

    def _model(self) -> Model | None:
        if self._last_fit[0] != self._n_taught:
            rows, labels = zip(*self._answers, strict=True)
            self._last_fit = (
                self._n_taught,
                self._trainer.model(_stack(rows), np.arange(len(rows)), as_labels(list(labels))),
            )
        return self._last_fit[1]

    def _rank(self, score: float) -> float:
        """The share of recent scores that beat this one. Ties fall at random, so it is uniform in a steady stream."""
        recent = self._recent[: self._n_scored]
        ahead = np.count_nonzero(recent > score) + self._rng.random() * (1 + np.count_nonzero(recent == score))
        self._recent[self._n_scored % len(self._recent)] = score
        self._n_scored += 1
        return float(ahead / (len(recent) + 1))

    def _read_row(self, x: Data) -> Data:
        """A batch of one row."""
        if sparse.issparse(x):
            row = sparse.csr_array(x.reshape(1, -1) if x.ndim == 1 else x)
        elif isinstance(x, np.ndarray):
            row = np.atleast_2d(x)
        elif hasattr(x, "iloc") and x.ndim == 1:
            row = x.to_frame().T.infer_objects()
        else:
            row = x if hasattr(x, "columns") else [x]
        if count_rows(row) != 1:
            raise ValueError(f"x must be one row; got {count_rows(row)}")
        if self._answers and _form(row) != _form(self._answers[0][0]):
            raise ValueError(f"x must be like the rows before it, {_form(self._answers[0][0])}; got {_form(row)}")
        return row


def _form(row: Data) -> str:
    if hasattr(row, "columns"):
        return f"a {type(row).__module__.partition('.')[0]} frame with columns {list(row.columns)}"
    width = count_columns(row)
    return (
        "a text or other object"
        if width is None
        else f"{'sparse' if sparse.issparse(row) else 'dense'} with {width} values"
    )


def _stack(rows: tuple[Data, ...]) -> Data:
    if sparse.issparse(rows[0]):
        return sparse.vstack(rows, format="csr")
    if hasattr(rows[0], "columns"):
        frames = [nw.from_native(row, eager_only=True) for row in rows]
        if frames[0].implementation.is_polars():  # Each row has inferred its own types, which narwhals cannot widen.
            return nw.get_native_namespace(frames[0]).concat(rows, how="vertical_relaxed")
        return nw.concat(frames).to_native()
    stacked: list[Array] = [row[0] for row in rows]
    return np.array(stacked) if all(isinstance(row, np.ndarray) for row in rows) else stacked

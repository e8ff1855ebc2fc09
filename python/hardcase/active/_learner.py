"""The loop of asking, learning and saving."""

import warnings
from collections.abc import Callable
from itertools import islice
from os import PathLike
from typing import Any, Self

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.metrics import check_scoring

from hardcase._data import Array, Data, RandomState, check_flag, check_integer, check_number, draw_seed, read_labels
from hardcase._schemes import count_rows, hold_rows, select_columns
from hardcase.active._fingerprint import fingerprint
from hardcase.active._ledger import Ledger, Step, listed, read_positions
from hardcase.active._model import Model
from hardcase.active._oracles import Reply
from hardcase.active._pool import Pool
from hardcase.active._saving import Run, read_run, write_run
from hardcase.active._strategy import Strategy, check_strategy, select
from hardcase.active._trainer import Trainer
from hardcase.active._wrappers import Diverse, explore


class ActiveLearner:
    """Chooses which rows of a pool to label, and keeps the answers.

    Parameters
    ----------
    estimator : classifier or pipeline
        It is cloned and never changed. A semi-supervised one is fitted on the whole pool, and any other on the answers.
        One that is already fitted stands in until there are ten answers for each class that it knows, or a class that
        it does not; a `sklearn.frozen.FrozenEstimator` stays for good.
    X : array-like, sparse matrix or list of length n_samples
        The pool, in any form that `estimator` takes, raw text included. It is not copied.
    y : array-like of shape (n_samples,), default=None
        The labels known so far, with a missing value in the other rows.
    strategy : Strategy or None, default=None
        How rows are chosen. None is ``Diverse(Uncertainty())``. It can be replaced between queries.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the strategy, and every `random_state` in `estimator` that is None.
    unlabeled : label, "auto" or None, default=None
        A value that marks unlabelled rows, as missing values do. If `y` holds -1 and nothing missing, pass -1 if it
        marks them and ``np.nan`` if it is a class.
    max_candidates : int or None, default=None
        The most rows, drawn afresh at random, that one query considers. It bounds the wait for a slow model.

    Attributes
    ----------
    unlabeled_ : label or None
        The marker that was settled on.
    stop_reason_ : {"budget", "exhausted", "settled", "quit"} or None
        Why the last `run` ended.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.linear_model import LogisticRegression
    >>> from hardcase.active import ActiveLearner
    >>> X, truth = load_iris(return_X_y=True)
    >>> learner = ActiveLearner(LogisticRegression(C=10, max_iter=500), X, random_state=0)
    >>> for _ in range(4):
    ...     rows = learner.query(5)
    ...     learner.teach(rows, truth[rows])
    >>> learner.estimator_.score(X, truth) > 0.9
    True
    """

    def __init__(
        self,
        estimator: Any,
        X: Data,
        y: Data = None,
        strategy: Strategy | None = None,
        random_state: RandomState = None,
        *,
        unlabeled: Any = None,
        max_candidates: int | None = None,
    ) -> None:
        self.X = hold_rows(X)
        self.max_candidates = None if max_candidates is None else check_integer("max_candidates", max_candidates)
        self._seed, self._n_queries = draw_seed(random_state), 0
        self._trainer = Trainer(estimator, self._seed)
        self.strategy = Diverse() if strategy is None else strategy
        self.stop_reason_: str | None = None
        self._ledger = Ledger()
        self._fingerprint: dict[str, Any] | None = None
        #: The length of the history at the last fit, and its result.
        self._last_fit: tuple[int, Model | None] = (-1, None)

        labels = read_labels([], unlabeled) if y is None else read_labels(y, unlabeled, count_rows(self.X), ask=True)
        self.unlabeled_: Any = labels.marker
        known = np.flatnonzero(labels.known)
        self._ledger.record(known.tolist(), listed(labels._replace(codes=labels.codes[known])))
        if len(known) == count_rows(self.X):
            message = (
                "y labels every row, so there is nothing to ask. Mark unlabelled rows with None, or set unlabeled."
            )
            warnings.warn(message, UserWarning, stacklevel=2)

    @property
    def strategy(self) -> Strategy:
        """How rows are chosen."""
        return self._strategy

    @strategy.setter
    def strategy(self, strategy: Strategy) -> None:
        check_strategy(strategy).check(self._trainer.template)
        self._strategy = strategy

    @property
    def estimator_(self) -> Any:
        """The classifier, fitted on every answer so far. It is refitted when it is next needed, not by `teach`."""
        if (model := self._model()) is None:
            raise NotFittedError(
                f"there is no model yet, from {len(self._ledger.answers)} answers in {len(self.classes_)} classes: "
                "it takes at least two classes, so query and teach more rows"
            )
        return model.estimator

    @property
    def classes_(self) -> Array:
        """The sorted classes among the answers."""
        return self._ledger.classes

    @property
    def labeled_(self) -> Array:
        """The positions of the rows with an answer, in rising order."""
        return self._ledger.labeled()[0]

    @property
    def labels_(self) -> Array:
        """The answer for each row of `labeled_`."""
        return self._ledger.labeled()[1]

    @property
    def pending_(self) -> Array:
        """The positions that were asked about and await an answer, oldest first."""
        return np.array(list(self._ledger.pending), np.intp)

    @property
    def skipped_(self) -> Array:
        """The positions that are not to be asked about again."""
        return np.array(sorted(self._ledger.skipped), np.intp)

    @property
    def history_(self) -> list[Step]:
        """Every change to the answers, oldest first. Any labels in `y` are the first."""
        return list(self._ledger.history)

    def query(self, n: int = 1, *, fresh: bool = False) -> Array:
        """The rows to label next. They are pending until they are taught or skipped.

        Parameters
        ----------
        n : int, default=1
            The size of the batch.
        fresh : bool, default=False
            Whether to pass over pending rows, as when someone else is labelling those. Otherwise they come first, so
            asking twice gives the same batch.

        Returns
        -------
        ndarray of shape (n,)
            Distinct positions in `X`: fewer, or none, when the pool runs out.
        """
        n, ledger = check_integer("n", n, low=0), self._ledger
        batch = [] if check_flag("fresh", fresh) else list(islice(ledger.pending, n))
        if len(batch) < n:
            added = self._choose(n - len(batch)).tolist()
            ledger.pending.update(dict.fromkeys(added))
            batch += added
        return np.array(batch, np.intp)

    def teach(self, positions: Data, labels: Data) -> None:
        """Record answers, for any rows. If one is refused, nothing changes.

        Parameters
        ----------
        positions : int or array-like of int
            Rows of `X`. A row that has an answer gets the new one.
        labels : label or array-like of the same length
            A new class is welcome at any time. A missing value skips its row, unless that has an answer, which stays.
        """
        rows = read_positions(positions, count_rows(self.X))
        is_single = isinstance(labels, str | bytes) or not hasattr(labels, "__len__") or getattr(labels, "ndim", 1) == 0
        answers = listed(read_labels(np.atleast_1d(labels) if is_single else labels, self.unlabeled_))
        if len(rows) != len(answers):
            raise ValueError(f"positions and labels must have the same length; got {len(rows)} and {len(answers)}")
        given = [(row, label) for row, label in zip(rows, answers, strict=True) if label is not None]
        self._ledger.record([row for row, _ in given], [label for _, label in given])
        self.skip([row for row in rows if row not in self._ledger.answers])

    def skip(self, positions: Data) -> None:
        """Set rows aside without an answer, so that they are not asked about again.

        Parameters
        ----------
        positions : int or array-like of int
            Rows of `X` that have no answer.
        """
        rows = read_positions(positions, count_rows(self.X))
        if answered := [row for row in rows if row in self._ledger.answers]:
            raise ValueError(f"positions must have no answer to be skipped; got {answered[0]}. Call forget first.")
        self._ledger.skipped.update(rows)
        self._ledger.release(rows)

    def forget(self, positions: Data) -> None:
        """Return answered, skipped or pending rows to the pool.

        Parameters
        ----------
        positions : int or array-like of int
            Rows of `X`.
        """
        rows = read_positions(positions, count_rows(self.X))
        answered = [row for row in rows if row in self._ledger.answers]
        self._ledger.record(answered, [None] * len(answered))
        self._ledger.skipped.difference_update(rows)
        self._ledger.forgotten.update(rows)
        self._ledger.release(rows)

    def run(
        self,
        oracle: Callable[[int], Any],
        budget: int | None = None,
        batch_size: int = 10,
        *,
        path: str | PathLike[str] | None = None,
        tol: float | None = None,
    ) -> Self:
        """Query, ask and learn until there is a reason to stop, which `stop_reason_` then gives.

        If `oracle` raises, the error passes through, every earlier answer is kept, and its row stays pending.

        Parameters
        ----------
        oracle : callable
            Takes one position and returns that row's label, or a `Reply`. A missing value skips the row.
        budget : int or None, default=None
            The most labels to gather in this call. Skipped and undone answers cost nothing.
        batch_size : int, default=10
            The number of questions between fits.
        path : str, path-like or None, default=None
            Where to `save`, at the start and after every answer, before the next question is put.
        tol : float or None, default=None
            Stop once predictions have settled: three times running, ten or more new labels changed at most this share
            of the predictions for 2,000 fixed rows of the pool.

        Returns
        -------
        self
        """
        if not callable(oracle):
            raise TypeError(f"oracle must be a function from a row's position to its label; got {oracle!r:.80}")
        batch_size, answers = check_integer("batch_size", batch_size), self._ledger.answers
        goal = len(answers) + (count_rows(self.X) + 1 if budget is None else check_integer("budget", budget, low=0))
        watch = None if tol is None else _Watch(self.X, check_number("tol", tol, high=1, ends="[)"), self._seed)

        def keep() -> None:
            if path is not None:
                self.save(path)

        keep()
        self.stop_reason_ = None
        asked: list[int] = []
        while self.stop_reason_ is None:
            if len(answers) >= goal:
                self.stop_reason_ = "budget"
            elif watch is not None and watch.has_settled(self._model(), len(answers)):
                self.stop_reason_ = "settled"
            elif not (batch := self.query(min(batch_size, goal - len(answers))).tolist()):
                self.stop_reason_ = "exhausted"
            else:
                self._ask(oracle, batch, asked, keep)
        return self

    def learning_curve(self, X: Data, y: Data, *, scoring: Any = None, n_points: int = 20) -> tuple[Array, Array]:
        """How the model improved, found by refitting it at points of `history_`.

        Parameters
        ----------
        X : array-like, sparse matrix or list of length n_samples
            Test rows. They should not be ones that a strategy chose, which are harder than most.
        y : array-like of shape (n_samples,)
            Their labels.
        scoring : str, callable or None, default=None
            As in scikit-learn. None is the estimator's `score`.
        n_points : int, default=20
            The most fits, spread evenly over the history and ending at its last step.

        Returns
        -------
        n_labels : ndarray of shape (n_fits,)
            The number of answers at each point that had a model. One that still lacked a class is left out if
            `scoring` refuses it, as the log loss does.
        scores : ndarray of shape (n_fits,)
        """
        history, scorer = self._ledger.history, check_scoring(self._trainer.template, scoring)
        points = np.linspace(len(history) - 1, 0, min(check_integer("n_points", n_points), len(history))).round()
        replay, sizes, scores = Ledger(), [], []
        for index, step in enumerate(history):
            replay.record(step.positions, step.labels)
            if index in points and (model := self._trainer.model(self.X, *replay.labeled())) is not None:
                try:
                    scores.append(scorer(model.estimator, select_columns(X, model.columns), y))
                except ValueError:
                    # A score of probabilities needs a column for each class. The last model's failure is the user's.
                    if index == points[0] or set(model.classes.tolist()) >= set(self.classes_.tolist()):
                        raise
                    continue
                sizes.append(step.n_labeled)
        return np.array(sizes, np.intp), np.array(scores, np.float64)

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write the run as JSON: all but the estimator and the pool.

        At every moment `path` holds either its old contents or the whole new file, which is on disk on return.

        Parameters
        ----------
        path : str or path-like
        overwrite : bool, default=False
            Whether to replace a saved run that holds answers or skips which this learner has not seen.

        Raises
        ------
        FileExistsError
            If answers in the file would be lost.
        """
        state = self._seed, self._n_queries, self.unlabeled_, self.max_candidates
        write_run(
            path, Run(self._identify_pool(), self._ledger, self.strategy, *state), check_flag("overwrite", overwrite)
        )

    @classmethod
    def load(cls, path: str | PathLike[str], estimator: Any, X: Data, *, strategy: Strategy | None = None) -> Self:
        """Resume a saved run. Reading the file runs no code from it.

        Parameters
        ----------
        path : str or path-like
        estimator : classifier or pipeline
            With the same one as before, the run goes on as if it had never stopped.
        X : array-like, sparse matrix or list
            The same pool, in the same order.
        strategy : Strategy or None, default=None
            Replaces the saved strategy. One of your own has to be given again.

        Returns
        -------
        ActiveLearner

        Raises
        ------
        ValueError
            If `X` is another pool, or the file is damaged or from a later release.
        """
        run = read_run(path, fingerprint(hold_rows(X)), strategy)
        learner = cls(
            estimator, X, None, run.strategy, run.seed, unlabeled=run.marker, max_candidates=run.max_candidates
        )
        learner._fingerprint, learner._ledger, learner._n_queries = run.pool, run.ledger, run.n_queries
        return learner

    def __repr__(self) -> str:
        ledger = self._ledger
        return (
            f"<ActiveLearner: {count_rows(self.X)} rows, {len(ledger.answers)} labelled, "
            f"{len(ledger.pending)} pending, {len(ledger.skipped)} skipped>"
        )

    def _identify_pool(self) -> dict[str, Any]:
        self._fingerprint = self._fingerprint or fingerprint(self.X)
        return self._fingerprint

    def _model(self) -> Model | None:
        if self._last_fit[0] != len(self._ledger.history):
            self._last_fit = len(self._ledger.history), self._trainer.model(self.X, *self._ledger.labeled())
        return self._last_fit[1]

    def _choose(self, n: int) -> Array:
        ledger, is_free = self._ledger, np.ones(count_rows(self.X), bool)
        seen = np.array(sorted([*ledger.answers, *ledger.pending, *ledger.skipped]), np.intp)
        is_free[seen] = False
        candidates = np.flatnonzero(is_free)
        if not (n := min(n, len(candidates))):
            return candidates
        if (model := self._model() if self.strategy.needs_model else None) is not None:
            model.cache.clear()  # A resumed run starts without it.
        rng = np.random.default_rng([self._seed, self._n_queries])
        pool = Pool(self.X, candidates, seen, rng, self._trainer.template, model)
        pool.candidates = pool._sample(candidates, self.max_candidates and max(self.max_candidates, n))
        is_cold = model is None and self.strategy.needs_model
        chosen = explore(pool, n, has_answers=bool(ledger.answers)) if is_cold else select(self.strategy, pool, n)
        self._n_queries += 1
        return chosen

    def _ask(self, oracle: Callable[[int], Any], batch: list[int], asked: list[int], keep: Callable[[], None]) -> None:
        """Put a batch to the oracle. `asked` holds the rows that it has dealt with in this run, for undoing."""
        while batch:
            reply = oracle(batch[0])
            if reply is Reply.QUIT:
                self.stop_reason_ = "quit"
                batch.clear()
            elif reply is not Reply.UNDO:
                self.teach(batch[0], None if reply is Reply.SKIP else reply)
                asked.append(batch.pop(0))
            elif asked:
                self.forget(row := asked.pop())
                self._ledger.pending = {row: None} | self._ledger.pending
                # Going back over a skip frees no budget, so the batch is drawn again from the pending rows.
                batch.clear()
            keep()


class _Watch:
    """Tells when new labels have stopped changing the predictions (Bloodgood and Vijay-Shanker 2009)."""

    def __init__(self, X: Data, tol: float, seed: int) -> None:
        self._X, self._tol = X, tol
        self._rows = np.random.default_rng(seed).choice(count_rows(X), min(count_rows(X), 2000), replace=False)
        self._predictions: Array | None = None
        self._next_check = self._calm_checks = 0

    def has_settled(self, model: Model | None, n_labels: int) -> bool:
        if model is not None and model.trainer is not None and n_labels >= self._next_check:
            predictions = model.predict(self._X, self._rows)
            # A model that gives every row one class is steady only because it has yet to learn.
            is_calm = self._predictions is not None and (predictions != predictions[0]).any()
            is_calm = is_calm and np.mean(predictions != self._predictions) <= self._tol
            self._calm_checks = self._calm_checks + 1 if is_calm else 0
            self._predictions, self._next_check = predictions, n_labels + 10
        return self._calm_checks >= 3

"""The domain of each row, and folds that hold out whole domains."""

from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

import numpy as np
from sklearn.model_selection import BaseCrossValidator, GroupKFold
from sklearn.utils import check_consistent_length

from hardcase._data import Array, Data, check_integer, read_labels, take_rows
from hardcase.model_selection._hide import marked_classes


class Domains(NamedTuple):
    #: The distinct ids, sorted.
    ids: Array
    #: For each row, the position of its id.
    codes: Array
    #: For each row, whether its id is a negative number.
    is_target: Array


def read_domains(sample_domain: Data, n_rows: int, name: str = "sample_domain") -> Domains:
    try:
        ids, codes, _ = read_labels(sample_domain, None)
    except (TypeError, ValueError) as error:
        raise type(error)(f"{name} must hold one domain id for each row. Read as labels, it gave: {error}") from error
    if len(codes) != n_rows:
        raise ValueError(f"{name} must have one id for each of the {n_rows} rows; got {len(codes)}")
    if codes.min(initial=0) < 0:
        raise ValueError(f"{name} must have an id in every row; got a missing value at row {codes.argmin()}")
    return Domains(ids, codes, (ids < 0)[codes] if ids.dtype.kind in "if" else np.zeros(n_rows, bool))


class Rehearsal(NamedTuple):
    """What :meth:`DomainKFold.rehearse` returns."""

    X: Data
    y: Array
    sample_domain: Array
    folds: list[tuple[Array, Array]]


class DomainKFold(BaseCrossValidator):
    """Folds that hold out whole domains, so that a score says how a model does on a domain that it never saw.

    The labelled rows of the held-out domains are tested, and none of their rows train. The target, whose ids are
    negative, and any domain without labels always train. To tune a transfer method, use :meth:`rehearse`.

    Parameters
    ----------
    n_splits : int, default=None
        The number of folds, between which domains are shared out by size. None gives each domain its own.
    unlabeled : "auto", None or a label, default="auto"
        What marks unlabelled rows beside missing values. Give it the estimator's own value.

    Examples
    --------
    >>> domains = [0, 0, 1, 1, -1]
    >>> folds = DomainKFold().split(range(5), ["a", "b", "a", "b", None], domains)
    >>> [(train.tolist(), test.tolist()) for train, test in folds]
    [([2, 3, 4], [0, 1]), ([0, 1, 4], [2, 3])]
    """

    __metadata_request__split: ClassVar = {"groups": True, "sample_domain": True}

    def __init__(self, n_splits: int | None = None, *, unlabeled: Any = "auto") -> None:
        self.n_splits = None if n_splits is None else check_integer("n_splits", n_splits, low=2)
        self.unlabeled = unlabeled

    def split(
        self, X: Data, y: Data = None, groups: Data = None, sample_domain: Data = None
    ) -> Iterator[tuple[Array, Array]]:
        """Yield the positions of the training rows and the test rows of each fold.

        The domains are `sample_domain`, or else `groups`, which is what a search passes when metadata routing is off.
        Names serve as well as numbers.
        """
        _, is_labeled, held_out = self._hold_out(X, y, groups, sample_domain)
        return ((np.flatnonzero(~is_held), np.flatnonzero(is_held & is_labeled)) for is_held in held_out)

    def get_n_splits(self, X: Data = None, y: Data = None, groups: Data = None, sample_domain: Data = None) -> int:
        """The number of folds."""
        return self.n_splits or len(self._hold_out(X, y, groups, sample_domain)[2])

    def rehearse(self, X: Data, y: Data, sample_domain: Data) -> Rehearsal:
        """Data and folds in which the held-out domains play the target, to score or tune a transfer method.

        A fold trains on the other sources and on an unlabelled copy of the held-out rows, marked as the target. It
        tests on the labelled originals. The true target is left out, so search with `refit=False`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_domain : array-like of shape (n_samples,)
            Their domains.

        Returns
        -------
        X, y, sample_domain
            The sources' rows twice over: as they are, and as an unlabelled target.
        folds : list of (train, test)
            The value for `cv`.
        """
        domains, is_labeled, held_out = self._hold_out(X, y, None, sample_domain)
        labels, rows = read_labels(y, self.unlabeled), np.flatnonzero(~domains.is_target)
        blank = np.full(len(rows), -1)
        marked = marked_classes(labels.classes, False)
        if labels.classes.dtype.kind in "iub":
            # Scorers do not take numbers that are held as objects.
            marked = marked.astype(float)
        folds = [
            (np.flatnonzero(np.r_[~is_held[rows], is_held[rows]]), np.flatnonzero((is_held & is_labeled)[rows]))
            for is_held in held_out
        ]
        y_twice = marked[np.r_[labels.codes[rows], blank]]
        return Rehearsal(take_rows(X, np.tile(rows, 2)), y_twice, np.r_[domains.codes[rows], blank], folds)

    def _hold_out(self, X: Data, y: Data, groups: Data, sample_domain: Data) -> tuple[Domains, Array, list[Array]]:
        """The domains, whether each row is labelled, and for each fold whether each row is held out."""
        name, ids = ("groups", groups) if sample_domain is None else ("sample_domain", sample_domain)
        if ids is None:
            raise ValueError("DomainKFold needs each row's domain: pass groups=, or sample_domain= with routing on")
        check_consistent_length(X, y, ids)
        domains = read_domains(ids, len(ids), name)
        is_labeled = np.ones(len(ids), bool) if y is None else read_labels(y, self.unlabeled).known
        testable = domains.codes[is_labeled & ~domains.is_target]
        sources = np.unique(testable)
        if len(sources) < (least := self.n_splits or 2):
            raise ValueError(f"{name} must have at least {least} labelled source domains to split; got {len(sources)}")
        held: Any = sources
        if self.n_splits is not None:
            held = (testable[test] for _, test in GroupKFold(self.n_splits).split(testable, groups=testable))
        return domains, is_labeled, [np.isin(domains.codes, codes) for codes in held]

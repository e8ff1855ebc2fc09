"""One round of an ensemble: derive a training set, and fit a learner on it."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from hardcase import _core
from hardcase._data import Array, ClassWeight, Data, class_costs, read_classes, read_weights, row_weights
from hardcase._schemes import (
    Learner,
    Member,
    SharedRows,
    count_columns,
    count_rows,
    count_values,
    deal_folds,
    hold_rows,
    predict_codes,
    repeat_rows,
    select_rows,
)
from hardcase.ensemble._subsample import Draws, Subsample

_FOLDS = 3


class Round(NamedTuple):
    member: Member
    #: The rows that the member did not learn from.
    unseen: Array


class Rounds:
    """The data of a fit, and the sampler that derives each member's training set from it."""

    def __init__(
        self, X: Data, y: Data, sample_weight: Data, class_weight: ClassWeight, sampler: Any, params: dict[str, Any]
    ) -> None:
        self.X, self.shared, self._n_rows, self._params = X, SharedRows(X), count_rows(X), params
        self.labels = read_classes(y, self._n_rows)
        self.sample_weight = read_weights(sample_weight, self._n_rows)
        self._costs = class_costs(class_weight, self.labels, self.sample_weight)
        self._weights = row_weights(self.sample_weight, class_weight, self.labels)
        sampler = Subsample() if isinstance(sampler, str) and sampler == "bootstrap" else sampler
        if isinstance(sampler, Subsample):
            total = self._n_rows if self.sample_weight is None else self.sample_weight.sum()
            sampler = Draws(sampler, self._n_rows, count_columns(X), self._weights, total)
        elif isinstance(sampler, type) or not (
            sampler is None or callable(sampler) or hasattr(sampler, "fit_resample")
        ):
            raise TypeError(
                f'sampler must be None, "bootstrap", a Subsample, a function or have fit_resample; got {sampler!r}'
            )
        self.sampler = sampler

    def fit(self, learner: Learner, seed: int, present: Array | None = None) -> Round:
        """Fit one member, on the rows that are `present` if that mask is given."""
        weights, columns = self._weights, None
        if present is not None:
            weights = present * (1.0 if weights is None else weights)
        if isinstance(self.sampler, Draws):
            if learner.is_pairwise and not self.sampler.keeps_columns:
                raise ValueError("max_features and bootstrap_features must be at their defaults for a precomputed X")
            counts, columns = self.sampler.draw(seed, present)
            weights = None if self.sampler.replace_rows else weights
        elif hasattr(self.sampler, "fit_resample"):
            return self._fit_resampled(learner, seed, weights)
        elif self.sampler is not None:
            drawn = self.sampler(self.labels.classes[self.labels.codes], np.random.default_rng(seed))
            counts = _read_counts(drawn, self._n_rows)
        else:
            counts = np.ones(self._n_rows, np.intp)
        return self._fit_counts(learner, seed, counts, weights, columns)

    def merit(self, learner: Learner, seed: int, fitted: Round) -> float:
        """log((k - 1) a / (1 - a)) for held-out accuracy a, or 0 if that is no better than chance.

        If members erred independently and evenly, the vote with these weights would be the Bayes rule (Shapley and
        Grofman, 1984). A member that saw most rows is judged by cross-validation instead.
        """
        codes, weights = self.labels.codes, np.ones(self._n_rows) if self._weights is None else self._weights
        trials = [(fitted.member, fitted.unseen[weights[fitted.unseen] > 0])]
        if len(trials[0][1]) < 0.1 * np.count_nonzero(weights) and np.count_nonzero(weights) > 1:
            held_out = (self._folds == fold for fold in range(_FOLDS))
            trials = [(self.fit(learner, seed, ~mask).member, np.flatnonzero(mask)) for mask in held_out]
        trials = [(member, rows) for member, rows in trials if len(rows)]
        if not trials:
            return 0.0
        rows = np.concatenate([rows for _, rows in trials])
        guesses = np.concatenate([predict_codes(*self.shared.pose(*member, at)) for member, at in trials])
        n_right = np.average(guesses == codes[rows], weights=weights[rows]) * len(rows)
        n_rivals = max(1, np.count_nonzero(np.bincount(codes, weights)) - 1)
        return max(0.0, float(np.log(n_rivals * (n_right + 0.5) / (len(rows) - n_right + 0.5))))

    @cached_property
    def _folds(self) -> Array:
        """Rows without weight are in no fold."""
        rows = np.arange(self._n_rows) if self._weights is None else np.flatnonzero(self._weights)
        return deal_folds(self.labels.codes, rows, _FOLDS)

    def _fit_counts(
        self, learner: Learner, seed: int, counts: Array, weights: Array | None, columns: Array | None = None
    ) -> Round:
        """Counts become weights if the learner takes them, since a bootstrap has only 63% distinct rows."""
        is_whole = counts.dtype.kind != "f" or (counts == counts.round()).all()
        rows = None
        if is_whole and (counts.max() <= 1 or not learner.takes_weights):
            copies = counts.sum(dtype=float) / self._n_rows
            _core.require_memory("repeating the drawn rows", 8 * copies * (count_values(self.X) + self._n_rows))
            rows = None if (counts == 1).all() else repeat_rows(counts.astype(np.intp))
        else:
            weights = counts * (1.0 if weights is None else weights)
        member = learner.fit(
            self.shared, self.labels.codes, weights, rows=rows, columns=columns, seed=seed, params=self._params
        )
        return Round(member, np.flatnonzero(counts == 0 if weights is None else counts * weights == 0))

    def _fit_resampled(self, learner: Learner, seed: int, weights: Array | None) -> Round:
        rows, sampler = np.arange(self._n_rows) if weights is None else np.flatnonzero(weights), clone(self.sampler)
        sampler.set_params(**{key: seed for key in sampler.get_params() if key.endswith("random_state")})
        classes = self.labels.classes
        X, y = sampler.fit_resample(select_rows(self.X, rows), classes[self.labels.codes[rows]])
        if hasattr(sampler, "sample_indices_") and len(sampler.sample_indices_) == len(y):
            counts = np.bincount(rows[sampler.sample_indices_], minlength=self._n_rows)
            return self._fit_counts(learner, seed, counts, weights)
        if self.sample_weight is not None and np.ptp(self.sample_weight[rows]):
            raise TypeError(f"sampler must have sample_indices_, for unequal sample_weight to follow; got {sampler!r}")
        codes = np.searchsorted(classes, np.asarray(y))
        scale = 1.0 if self.sample_weight is None else self.sample_weight[rows[0]]
        costs = None if self._weights is None else scale * self._costs[codes]
        member = learner.fit(hold_rows(X), codes, costs, seed=seed, params=self._params)
        return Round(member, np.setdiff1d(np.arange(self._n_rows), rows))


def _read_counts(drawn: Any, n_rows: int) -> Array:
    try:
        counts = read_weights(np.atleast_1d(drawn), n_rows)
    except (TypeError, ValueError) as error:
        raise ValueError(f"sampler must return a count or weight for each row, like sample_weight: {error}") from error
    return np.asarray(counts)

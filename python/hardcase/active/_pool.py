"""What a strategy sees."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import get_tags

from hardcase._data import Array, Data, Matrix, take_rows
from hardcase._schemes import count_columns
from hardcase.active._geometry import embed
from hardcase.active._model import Model, in_blocks, unwrap


class Pool:
    """The state of a run at one query. A learner makes it and hands it to its strategy.

    Attributes
    ----------
    X : array-like, sparse matrix or list
        Every row, as the learner was given them. In a stream it holds only the row that has just arrived.
    candidates : ndarray of shape (n_candidates,)
        The positions in `X` that may be asked about, in rising order.
    seen : ndarray of shape (n_seen,)
        The positions that are answered, pending or skipped.
    rng : numpy.random.Generator
        The source of any randomness. A strategy that uses no other resumes from a saved run exactly.
    """

    def __init__(
        self, X: Data, candidates: Array, seen: Array, rng: np.random.Generator, template: Any, model: Model | None
    ) -> None:
        self.X, self.candidates, self.seen, self.rng = X, candidates, seen, rng
        self._template, self._fitted = template, model

    @property
    def estimator(self) -> Any:
        """The fitted classifier."""
        return self._model.estimator

    def probabilities(self, rows: Array) -> Array:
        """The classifier's probabilities at some positions.

        Parameters
        ----------
        rows : ndarray of shape (n_rows,)

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The columns follow ``estimator.classes_``.
        """
        return self._in_blocks(lambda block: self._model.probabilities(self.X, block).T, rows)

    def features(self, rows: Array) -> Matrix:
        """Rows as points to measure distances between.

        They are what the last step of a pipeline sees. If that is not numeric, numbers are standardised and text is
        counted by word, so compare only the rows of one call.

        Parameters
        ----------
        rows : ndarray of shape (n_rows,)

        Returns
        -------
        ndarray or sparse matrix of shape (n_rows, n_features)
            Finite floats. Sparse data stays sparse.
        """
        if self._fitted is not None:
            return embed(self._fitted.inputs(self.X, rows))
        X = take_rows(self.X, rows)
        try:
            for step in unwrap(self._template)[:-1]:
                if get_tags(step).target_tags.required:
                    break
                X = clone(step).fit_transform(X)
        except (ValueError, TypeError):
            pass  # A step needs labels or more rows. If it is broken instead, the first fit will say so.
        return embed(X)

    @property
    def _model(self) -> Model:
        if self._fitted is None:
            raise AttributeError("there is no model for a strategy whose needs_model is False")
        return self._fitted

    def _sample(self, rows: Array, size: int | None) -> Array:
        """At most `size` of the rows, in their order."""
        if size is None or len(rows) <= size:
            return rows
        return rows[np.sort(self.rng.choice(len(rows), size, replace=False, shuffle=False))]

    def _in_blocks(self, score: Callable[[Array], Array], rows: Array) -> Array:
        """Logistic models are scored here, in blocks that fit the cache. Others cost too much for each call."""
        n_classes = len(self._model.classes)
        width = self.X.nnz // self.X.shape[0] if sparse.issparse(self.X) else count_columns(self.X) or 100
        if self._model.is_logistic and len(self._model.steps) == 1:
            return in_blocks(score, rows, max(256, 2**17 // (n_classes + width // 2)))
        return in_blocks(score, rows, max(256, 2**22 // (n_classes**2 + width)))

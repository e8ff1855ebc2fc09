"""Weak rules for boosting, which vote where one column is on one side of a cut and abstain elsewhere."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import assert_all_finite

from hardcase._data import Array, Data, Matrix, as_matrix
from hardcase._schemes.kernels import row_blocks
from hardcase._schemes.scores import decided_labels
from hardcase.multiview._features import densify

#: One rule: its column, its cut, which side it covers, which output it votes on, and its vote.
RULE = np.dtype([("column", np.intp), ("cut", float), ("above", bool), ("output", np.intp), ("vote", float)])
#: Cuts are quantiles of about this many non-zero values.
_SAMPLE = 500_000


class RuleSearch:
    """Finds the best rule over a view in one pass over its non-zero values, each of which is binned once."""

    def __init__(self, X: Matrix, max_bins: int) -> None:
        assert_all_finite(X, input_name="X")
        X = sparse.csr_array(X, copy=True)
        X.eliminate_zeros()
        # Complex numbers sort by their real part first, so column + value * i orders all the cuts in one array.
        keys = _cuts(X[:: 1 + X.nnz // _SAMPLE], max_bins)
        self._columns, self._cuts = keys.real.astype(np.intp), keys.imag.copy()
        slots = np.empty_like(X.indices, np.result_type(X.indices, np.min_scalar_type(-len(keys))))
        for block in row_blocks(X.nnz, 1) if X.nnz else ():
            slots[block] = np.searchsorted(keys, _keys(X.indices[block], X.data[block]))
        self._binned = sparse.csr_array((np.ones(X.nnz), slots, X.indptr), (X.shape[0], len(keys))).T
        self._starts = np.searchsorted(self._columns, np.arange(X.shape[1]))
        self._zeros = np.searchsorted(keys, _keys(np.arange(X.shape[1]), 0))
        self._by_column = X.tocsc()
        # That a rare word is absent says next to nothing, though on a few labelled rows it can seem decisive.
        is_rare = (2 * np.diff(self._by_column.indptr) < X.shape[0])[self._columns]
        covers_zero = np.concatenate([self._cuts >= 0, self._cuts < 0])
        self._is_allowed = ~(np.tile(is_rare, 2) & covers_zero)

    def best(self, signed: Array, smoothing: float) -> Array:
        """A rule for each column of `signed`, which holds each row's weight times its target of -1 or 1.

        It minimises W0 + 2 sqrt(W+ W-), which is the total weight less (sqrt(W+) - sqrt(W-))^2.
        """
        n_outputs = signed.shape[1]
        weights = np.hstack([np.maximum(signed, 0), np.maximum(-signed, 0)])
        totals, bins = (np.ones(len(weights)) @ weights)[:, None], (self._binned @ weights).T.copy()
        bins[:, self._zeros] += totals - np.add.reduceat(bins, self._starts, axis=1)
        # Every column's bins now add up to the total, so taking that off restarts the running sum.
        bins[:, self._starts[1:]] -= totals
        below = np.cumsum(bins, axis=1)
        sides = np.hstack([below, totals - below])
        sides *= sides > 1e-10
        roots = np.sqrt(sides)
        gains = np.abs(roots[:n_outputs] - roots[n_outputs:]) * self._is_allowed
        # Rules that cover the same rows differ only by rounding, and the first of them should win.
        chosen, outputs = (gains >= gains.max(axis=1, keepdims=True) - 1e-9).argmax(axis=1), np.arange(n_outputs)
        rules, cut = np.empty(n_outputs, RULE), chosen % len(self._cuts)
        rules["column"], rules["cut"], rules["above"] = self._columns[cut], self._cuts[cut], chosen != cut
        odds = (sides[outputs, chosen] + smoothing) / (sides[outputs + n_outputs, chosen] + smoothing)
        rules["output"], rules["vote"] = outputs, np.log(odds) / 2
        return rules

    def votes(self, rules: Array) -> Array:
        return _votes(self._by_column, rules)


def _keys(columns: Array, values: Array | float) -> Array:
    keys = columns.astype(complex)
    keys.imag = values
    return keys


def _cuts(X: Matrix, max_bins: int) -> Array:
    """For each column: cuts around zero, at infinity, and between its other values, which are fewer if it is rare."""
    values, counts = np.sort(_keys(X.indices, X.data)), np.bincount(X.indices, minlength=X.shape[1])
    n_cuts = np.minimum(np.where(2 * counts > X.shape[0], counts, counts // 20), max_bins) - 1
    columns = np.repeat(np.arange(X.shape[1]), n_cuts := np.maximum(n_cuts, 0))
    nth = np.arange(1, len(columns) + 1) - (np.cumsum(n_cuts) - n_cuts)[columns]
    at = (np.cumsum(counts) - counts)[columns] + nth * counts[columns] // (n_cuts[columns] + 1)
    middles = _keys(columns, values.imag[at - 1] / 2 + values.imag[at] / 2)
    below_zero = _keys(np.unique(X.indices[X.data < 0]), -np.finfo(float).tiny)
    return np.unique(np.concatenate([middles, below_zero, *(_keys(np.arange(X.shape[1]), cut) for cut in (0, np.inf))]))


def _votes(X: Matrix, rules: Array) -> Array:
    """Each rule's vote on each row."""
    return ((densify(X[:, rules["column"]]) > rules["cut"]) == rules["above"]) * rules["vote"]


class RuleVoter(NamedTuple):
    """One view's classifier: the sum of the votes of its rules."""

    rules_: Array
    classes_: Array

    def decision_function(self, X: Data) -> Array:
        X = as_matrix(X)
        assert_all_finite(X, input_name="X")
        placement = np.eye(self.rules_["output"].max() + 1)[self.rules_["output"]]
        blocks = row_blocks(X.shape[0], len(self.rules_))
        scores = np.concatenate([_votes(X[rows], self.rules_) @ placement for rows in blocks])
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Data) -> Array:
        return decided_labels(self, X)

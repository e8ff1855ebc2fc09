"""A training set that grows from round to round."""

import numpy as np
from scipy import sparse

from hardcase._data import Array, Data


def read_only(X: Data) -> Data:
    """Rows that serve for many rounds must not be changed by a step with copy=False."""
    if sparse.issparse(X):
        return type(X)((read_only(X.data), X.indices, X.indptr), X.shape)
    view = X.view()
    view.flags.writeable = False
    return view


class GrowingRows:
    """Rows of an array or a CSR matrix, each copied only once however often the set grows."""

    def __init__(self, X: Data) -> None:
        self._X, self._n_rows = X, 0
        # Pages cost nothing until they are written.
        if sparse.issparse(X):
            self._parts = [np.empty_like(part) for part in (X.data, X.indices, X.indptr)]
            self._parts[2][0] = 0
        else:
            self._parts = [np.empty(X.shape, X.dtype)]

    def extend(self, rows: Array) -> Data:
        """All the rows so far."""
        start, end = self._n_rows, self._n_rows + len(rows)
        self._n_rows = end
        if not sparse.issparse(self._X):
            # The default mode would copy through a buffer.
            self._X.take(rows, axis=0, out=self._parts[0][start:end], mode="clip")
            return read_only(self._parts[0][:end])
        (data, indices, ends), new = self._parts, self._X[rows]
        ends[start : end + 1] = ends[start] + new.indptr
        data[ends[start] : ends[end]], indices[ends[start] : ends[end]] = new.data, new.indices
        return type(new)((read_only(data[: ends[end]]), indices[: ends[end]], ends[: end + 1]), (end, new.shape[1]))

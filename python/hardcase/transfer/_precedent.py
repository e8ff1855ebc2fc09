"""What the labelled sources say about a clustering of the target."""

import itertools

import numpy as np
from sklearn.metrics import roc_auc_score

from hardcase._data import Array, Matrix
from hardcase.transfer._graphs import cluster_means, is_broad, normalized_cut

_LEAST_AUC = 3 / 4
_MOST_SQUARED_STRETCH = 2


class Precedent:
    """A sample of the sources' rows, their class codes, and their neighbour graph."""

    def __init__(self, rows: Matrix, codes: Array, graph: Matrix) -> None:
        self._rows, self._codes, self._graph = rows, codes, graph
        self.cut = normalized_cut(graph, codes) if graph.nnz else 0

    def has_broad_class(self) -> bool:
        return any(is_broad(self._graph, self._codes == code) for code in np.unique(self._codes))

    def confirms(self, rows: Matrix, codes: Array, classes: Array) -> bool:
        """Whether the target's `rows`, labelled by `codes`, differ between any two `classes` as the sources' do.

        The line between the two centres must rank the sources' rows, and be not much longer than the sources' own.
        """
        n_classes = max(codes.max(), self._codes.max()) + 1
        target, source = cluster_means(rows, codes, n_classes), cluster_means(self._rows, self._codes, n_classes)
        scores = self._rows @ target.T
        for first, second in itertools.combinations(np.intersect1d(classes, self._codes), 2):
            own, theirs = (np.sum((means[first] - means[second]) ** 2) for means in (target, source))
            pair = np.isin(self._codes, [first, second])
            auc = roc_auc_score(self._codes[pair] == first, scores[pair, first] - scores[pair, second])
            if auc < _LEAST_AUC or own > _MOST_SQUARED_STRETCH * theirs:
                return False
        return True

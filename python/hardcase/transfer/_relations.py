"""Relational transfer for link prediction: our own design, after Mihalkova, Huynh and Mooney (2007).

A pair's features are log(1 + the number of walks) along each sequence of one or two relations, inverses included. A
logistic regression on them is a set of weighted two-step rules. Each way to rename the source's relations as the
target's turns the source's rules into rules for the target. The one with the least log-loss on the target's labelled
pairs is kept, and refined by minimising that loss plus |w - w_mapped|^2 / (2C) (Chelba and Acero, 2004).
"""

import warnings
from collections.abc import Iterator, Mapping
from itertools import islice, product
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, gen_batches

from hardcase import _core
from hardcase._data import Array, Data, Matrix, as_matrix, check_integer, check_number, read_features
from hardcase._schemes.kernels import row_blocks
from hardcase.transfer._base import Task, WithProbabilities

#: The step to which a source relation is mapped if it has no counterpart.
_NOTHING = -1


class _Network:
    """A domain's relations. Step 2r follows relation r, and step 2r + 1 follows it backwards."""

    def __init__(self, relations: Mapping[Any, Data], name: str) -> None:
        if not (isinstance(relations, Mapping) and relations):
            raise TypeError(f"{name} must be a dict of one or more square matrices; got {relations!r:.80}")
        self.name, self.relations, self.steps = name, list(relations), list[Matrix]()
        for key, given in relations.items():
            matrix = sparse.csr_array(as_matrix(given, f"{name}[{key!r}]"), dtype=float)
            self.n_entities = (self.steps[0] if self.steps else matrix).shape[0]
            if matrix.shape != (self.n_entities, self.n_entities):
                raise ValueError(
                    f"{name} must be square matrices of one size, with a row for every entity of any kind; got shape "
                    f"{matrix.shape} for {key!r}"
                )
            if not np.all(np.isfinite(matrix.data) & (matrix.data >= 0)):
                raise ValueError(f"{name}[{key!r}] must be finite and non-negative; got {matrix.data.min()} in it")
            self.steps += [matrix, matrix.T.tocsr()]

    def step_name(self, step: int) -> str:
        return f"{self.relations[step // 2]}{' reversed' * (step % 2)}"

    def walks(self) -> list[tuple[int, ...]]:
        return [walk for length in (1, 2) for walk in product(range(len(self.steps)), repeat=length)]

    def features(self, pairs: Array) -> Array:
        """One column for each of `walks`, and a last one of ones."""
        if (is_stray := (pairs < 0) | (pairs >= self.n_entities) | (pairs != pairs.round())).any():
            raise ValueError(
                f"X must hold positions among the {self.n_entities} entities of {self.name}; got {pairs[is_stray][0]:g}"
            )
        n_steps = len(self.steps)
        _core.require_memory("counting walks", 8.0 * len(pairs) * (n_steps + 1) ** 2)
        features = np.ones((len(pairs), n_steps * (n_steps + 1) + 1))
        most_links = sum(np.diff(step.indptr).max() for step in self.steps)
        for rows in gen_batches(len(pairs), max(1, 2**24 // max(1, int(most_links)))):
            heads, tails = pairs[rows].astype(np.intp).T
            leaving = [step[heads] for step in self.steps]
            arriving = [self.steps[step ^ 1][tails] for step in range(n_steps)]
            counts = [step[heads, tails] for step in self.steps]
            counts += [first.multiply(second).sum(axis=1) for first, second in product(leaving, arriving)]
            features[rows, :-1] = np.log1p(np.column_stack(counts))
        return features


class RelationTransfer(WithProbabilities):
    """Link prediction in a target network, from rules that were learned in a source network of other relations.

    A row of `X` is a pair of entities, as two positions in its own domain's matrices, and `y` says whether or how they
    are linked. The target needs a few labelled pairs. Keep the relation to be predicted out of the matrices.

    Parameters
    ----------
    source_relations, target_relations : dict of {array-like, sparse matrix}
        Each relation by name: a square matrix whose entry (i, j) is above 0 if it holds from entity i to entity j.
    C : float, default=1.0
        How far the target's labels may move the weights from the mapped ones. It also bounds the source's weights, as
        in a logistic regression.
    max_maps : int, default=100_000
        Every map is tried, so more than this many are refused. That allows five relations on each side, or six if
        the target's are symmetric.
    unlabeled : "auto", None or a label, default="auto"
        What marks unlabelled pairs beside missing values.

    Attributes
    ----------
    mapping_ : dict
        For each source relation: the target's relation and whether it is reversed, or None.
    source_loss_, mapping_loss_ : float
        The mean log-loss of the source's rules on the source's pairs, and, once mapped, on the target's.
    walks_ : list of tuple of str
        The target's sequences of relations.
    coef_ : ndarray of shape (n_classes, n_walks)
        The weight of each for each class.
    intercept_ : ndarray of shape (n_classes,)
        The score of a pair that no walk joins.
    transduction_ : ndarray of shape (n_samples,)
        Every pair's label, given or predicted.

    Examples
    --------
    >>> import numpy as np
    >>> parent_of = np.eye(5, k=1)
    >>> X = [[0, 2], [1, 3], [0, 1], [2, 0], [2, 0], [0, 2]]
    >>> model = RelationTransfer({"parent of": parent_of}, {"reports to": parent_of.T})
    >>> model.fit(X, [1, 1, 0, 0, 0, 1], sample_domain=[0, 0, 0, 0, -1, -1]).mapping_
    {'parent of': ('reports to', True)}
    >>> model.predict([[2, 4], [4, 2]])
    array([1, 0])
    """

    _needs_target_labels = True

    def __init__(
        self,
        source_relations: Mapping[Any, Data],
        target_relations: Mapping[Any, Data],
        *,
        C: float = 1.0,
        max_maps: int = 100_000,
        unlabeled: Any = "auto",
    ) -> None:
        self.source_relations = source_relations
        self.target_relations = target_relations
        self.C = C
        self.max_maps = max_maps
        self.unlabeled = unlabeled

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        return tags

    def _read(self, X: Data, *, reset: bool) -> Array:
        pairs = read_features(self, X, reset=reset)
        if sparse.issparse(pairs) or pairs.shape[1] != 2:
            raise ValueError(f"X must be a dense table of two columns, one for each entity; got shape {pairs.shape}")
        return pairs

    def _check_task(self, task: Task, needs_source: bool) -> None:
        if not task.is_target.any():
            raise ValueError("RelationTransfer needs target rows, marked by a negative sample_domain; got none")
        super()._check_task(task, needs_source)
        if not task.is_labeled[~task.is_target].all():
            raise ValueError("y must label every source pair, since only the target's are predicted; got some missing")

    def _fit(self, X: Array, task: Task) -> None:
        C, max_maps = check_number("C", self.C), check_integer("max_maps", self.max_maps)
        source = _Network(self.source_relations, "source_relations")
        self._target = target = _Network(self.target_relations, "target_relations")
        maps = _all_maps(len(source.relations), target, max_maps)

        features, codes = source.features(X[task.is_example]), task.codes[task.is_example]
        rules = _fit_softmax(features, codes, np.zeros((features.shape[1], len(self.classes_))), C)
        self.source_loss_ = float(_mean_loss(features @ rules, codes))

        known = task.is_target & task.is_labeled
        features, codes = target.features(X[known]), task.codes[known]
        blocks = row_blocks(len(maps), max(features.shape) * len(self.classes_))
        losses = np.concatenate([_mean_loss(features @ _rename(rules, maps[at], target), codes) for at in blocks])
        best = maps[losses.argmin()]
        self.mapping_loss_ = float(losses.min())
        self.mapping_ = {
            name: None if step == _NOTHING else (target.relations[step // 2], bool(step % 2))
            for name, step in zip(source.relations, best, strict=True)
        }
        weights = _fit_softmax(features, codes, _rename(rules, best[None], target)[0], C)
        self.walks_ = [tuple(map(target.step_name, walk)) for walk in target.walks()]
        self.coef_, self.intercept_ = weights[:-1].T, weights[-1]

    def _probabilities(self, X: Array) -> Array:
        blocks = row_blocks(len(X), len(self.walks_))
        scores = np.concatenate([self._target.features(X[rows])[:, :-1] @ self.coef_.T for rows in blocks])
        return softmax(scores + self.intercept_, axis=1)


def _all_maps(n_relations: int, target: _Network, max_maps: int) -> Array:
    """For each one-to-one map, the target's step for each source relation."""
    # A symmetric relation is its own inverse.
    options = [at for at, step in enumerate(target.steps) if at % 2 == 0 or (step != target.steps[at - 1]).nnz]

    def extend(chosen: tuple[int, ...], left: list[int]) -> Iterator[tuple[int, ...]]:
        if len(chosen) == n_relations:
            yield chosen
            return
        for step in (_NOTHING, *left):
            yield from extend((*chosen, step), [other for other in left if other // 2 != step // 2])

    maps = list(islice(extend((), options), max_maps + 1))
    if len(maps) > max_maps:
        raise ValueError(
            f"max_maps is {max_maps}, but there are more ways to map {n_relations} source_relations to "
            f"{len(target.relations)} target_relations. Leave some relations out, or raise it."
        )
    return np.array(maps)


def _rename(rules: Array, maps: Array, target: _Network) -> Array:
    """The source's weights on the target's features, of shape (maps, features, classes)."""
    n_steps, n_features = len(target.steps), len(target.walks()) + 1
    steps = np.stack([maps, np.where(maps == _NOTHING, _NOTHING, maps ^ 1)], axis=2).reshape(len(maps), -1)
    first, second = steps[:, :, None], steps[:, None, :]
    pairs = np.where((first == _NOTHING) | (second == _NOTHING), _NOTHING, n_steps * (first + 1) + second)
    columns = np.c_[steps, pairs.reshape(len(maps), -1), np.full(len(maps), n_features - 1)]
    # Rules that lose a relation land in a last column, which is dropped.
    renamed = np.zeros((len(maps), n_features + 1, rules.shape[1]))
    renamed[np.arange(len(maps))[:, None], columns] = rules
    return renamed[:, :-1]


def _mean_loss(scores: Array, codes: Array) -> Array:
    return -log_softmax(scores, axis=-1)[..., np.arange(len(codes)), codes].mean(axis=-1)


def _fit_softmax(features: Array, codes: Array, prior: Array, C: float) -> Array:
    """The weights that minimise the summed log-loss plus |weights - prior|^2 / (2C)."""
    truth = np.eye(prior.shape[1])[codes]

    def objective(flat: Array) -> tuple[float, Array]:
        move = flat.reshape(prior.shape)
        logs = log_softmax(features @ (prior + move), axis=1)
        slope = features.T @ (np.exp(logs) - truth) + move / C
        return (flat @ flat / (2 * C) - np.sum(truth * logs)) / len(codes), slope.ravel() / len(codes)

    result = minimize(
        objective,
        np.zeros(prior.size),
        method="L-BFGS-B",
        jac=True,
        options={"maxiter": 2000, "gtol": 1e-7, "ftol": 1e-12},
    )
    if result.status == 1:
        warnings.warn("The rules' weights did not converge. Lower C.", ConvergenceWarning, stacklevel=2)
    return prior + result.x.reshape(prior.shape)

"""What the model would say about some reference rows, were a candidate given each label in turn."""

import copy
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.naive_bayes import BernoulliNB, ComplementNB, GaussianNB, MultinomialNB
from sklearn.utils.extmath import safe_sparse_dot

from hardcase import _core
from hardcase._data import Array, Data, as_matrix, class_costs, read_classes, runtime, take_rows
from hardcase._schemes.distributions import softmax
from hardcase.active._curvature import MOST_CANDIDATES, Subspace, pulls, softmax_covariance
from hardcase.active._model import Model
from hardcase.active._pool import Pool
from hardcase.graph import smooth_scores
from hardcase.naive_bayes import NaiveBayes
from hardcase.semi_supervised import LabelPropagation, LabelSpreading

#: The side of the largest Hessian to invert.
_MOST_WEIGHTS = 1000
#: The most values in the columns of one solve on a graph.
_MOST_GRAPH_VALUES = 2**22


class Outcomes(NamedTuple):
    """The futures of one candidate."""

    #: The probability of each label that was tried.
    chances: Array
    #: The probabilities after each: (label, class, reference row).
    tables: Array


def look_ahead(pool: Pool, rows: Array, reference: Array, max_refits: int) -> Iterator[Outcomes]:
    """The outcomes for each of `rows`, by a closed form if the model has one. A pipeline's other steps then stay."""
    model, chances = pool._model, pool.probabilities(rows)
    if model.is_ridge_logistic:
        blocks = np.split(rows, range(MOST_CANDIDATES, len(rows), MOST_CANDIDATES))
        return map(Outcomes, chances, (each for block in blocks for each in _logistic(pool, block, reference)))
    if _is_multinomial(model.head):
        return map(Outcomes, chances, _multinomial(pool, rows, reference))
    if type(model.head) is LabelSpreading:
        return map(Outcomes, chances, _spreading(model, rows, reference))
    if type(model.head) is LabelPropagation:
        return map(Outcomes, chances, _harmonic(model, rows, reference))
    if type(model.head) in (NaiveBayes, BernoulliNB, ComplementNB, GaussianNB, MultinomialNB):
        return _recounted(pool, rows, reference, chances)
    return refitted(pool, rows, reference, chances, max(2, max_refits // len(rows)))


def refitted(pool: Pool, rows: Array, reference: Array, chances: Array, n_labels: int) -> Iterator[Outcomes]:
    model = pool._model
    for row, shares in zip(rows, chances, strict=True):
        tried, tables = _likeliest(shares, n_labels), []
        for label in tried:
            future = model.refit(np.append(model.rows, row), np.concatenate([model.labels, model.classes[[label]]]))
            tables.append(future.probabilities(pool.X, reference))
        yield Outcomes(shares[tried] / shares[tried].sum(), np.array(tables))


def _likeliest(shares: Array, most: int | None = None) -> Array:
    return np.argsort(-shares, kind="stable")[: np.count_nonzero(shares > 1e-9)][:most]


def _logistic(pool: Pool, rows: Array, reference: Array) -> Iterator[Array]:
    """The loss on the old labels is replaced by its quadratic approximation, so this is close, not exact."""
    model, n_classes = pool._model, len(pool._model.classes)
    penalty = model.penalty
    labels = read_classes(model.labels)
    costs = class_costs(model.head.class_weight, labels)
    space = Subspace(pool, rows, reference, max(1, _MOST_WEIGHTS // n_classes - 1), center=model.head.fit_intercept)
    covariance = softmax_covariance(space, costs[labels.codes], penalty, has_intercept=model.head.fit_intercept)

    # How the weights of class c move for a unit pull on class d at x: (x, c, column, d).
    responses = np.tensordot(space.rows, covariance, (1, 3))
    own = np.einsum("xi,xcid->xcd", space.rows, responses) + np.multiply.outer(
        space.own_rest / penalty, np.eye(n_classes)
    )
    forces = pulls(space.logits.T, own, costs)
    points, logits = np.ascontiguousarray(space.reference.T, np.float32), space.reference_logits.astype(np.float32)
    for at, force in enumerate(forces):
        changes, basis = (responses[at] @ force).transpose(2, 0, 1), points
        if space.rest is not None:
            changes = np.dstack([changes, force.T / penalty])
            basis = np.vstack([points, space.rest[at]], dtype=np.float32)
        tables = (changes.reshape(n_classes**2, -1).astype(np.float32) @ basis).reshape(n_classes, n_classes, -1)
        tables += logits
        yield softmax(tables)


def _is_multinomial(head: Any) -> bool:
    """Whether it is multinomial naive Bayes, with priors in proportion to the counts of the classes."""
    if type(head) is MultinomialNB:
        return head.fit_prior and head.class_prior is None and np.min(head.alpha) > 0
    return type(head) is NaiveBayes and head.class_weight is None and (head.feature_models_ == "multinomial").all()


def _multinomial(pool: Pool, rows: Array, reference: Array) -> Iterator[Array]:
    """With smoothed counts N of class c, adding x to it changes only its own log P(z, c), by

    z · log(1 + x / N) - sum(z) log(1 + sum(x) / sum(N)) + log(1 + 1 / rows of c).
    """
    model = pool._model
    head, inputs = model.head, model.inputs(pool.X, reference)
    joint, counts = np.ascontiguousarray(head.predict_joint_log_proba(inputs).T), head.feature_count_ + head.alpha
    others, candidates = _as_counts(inputs).T.tocsr(), _as_counts(model.inputs(pool.X, rows))
    lengths, totals, diagonal = others.sum(axis=0), counts.sum(axis=1), np.arange(len(joint))
    for start, stop in zip(candidates.indptr, candidates.indptr[1:], strict=False):
        words, x = candidates.indices[start:stop], candidates.data[start:stop]
        change = safe_sparse_dot(np.log1p(x / counts[:, words]), others[words])
        change += np.log1p(1 / head.class_count_)[:, None] - np.outer(np.log1p(x.sum() / totals), lengths)
        tables = np.tile(joint, (len(joint), 1, 1))
        tables[diagonal, diagonal] += change
        yield softmax(tables)


def _as_counts(X: Data) -> Any:
    counts = sparse.csr_array(as_matrix(X), dtype=np.float64, copy=True)
    np.nan_to_num(counts.data, copy=False)
    return counts


def _recounted(pool: Pool, rows: Array, reference: Array, chances: Array) -> Iterator[Outcomes]:
    """Any naive Bayes model is a set of sums, to which one row can be added."""
    model = pool._model
    others, candidates = model.inputs(pool.X, reference), model.inputs(pool.X, rows)
    fork = copy.copy if type(model.head) is NaiveBayes else copy.deepcopy
    for at, shares in enumerate(chances):
        x, tried = take_rows(candidates, np.array([at])), _likeliest(shares)
        tables = [fork(model.head).partial_fit(x, model.classes[[label]]).predict_proba(others).T for label in tried]
        yield Outcomes(shares[tried], np.array(tables))


def _spreading(model: Model, rows: Array, reference: Array) -> Iterator[Array]:
    """The scores are linear in the labels, so a new one adds its own spread to its class."""
    head = model.head
    scores, diagonal = head.scores_[reference].T, np.arange(len(model.classes))
    for _, sources in _unit_columns(rows, len(head.scores_)):
        spread = smooth_scores(head.affinity_matrix_, sources, head.alpha, tol=head.tol, n_jobs=head.n_jobs)
        for influence in spread[reference].T:
            tables = np.tile(scores, (len(scores), 1, 1))
            tables[diagonal, diagonal] += influence
            yield _normalize(tables, _next_priors(model))


def _harmonic(model: Model, rows: Array, reference: Array) -> Iterator[Array]:
    """F += G[:, x] (onehot(c) - F[x]) / (G[x, x] + 1 / C) (Zhu, Lafferty and Ghahramani 2003).

    G is the inverse of the Laplacian once each labelled row is tied to the ground with the label weight C.
    """
    head, run = model.head, runtime(model.head.n_jobs)
    n_rows, priors = len(head.scores_), _next_priors(model)
    inverse = _core.Pseudoinverse(_grounded(head.affinity_matrix_, model.rows, head.label_weight), run)
    components, is_free = inverse.components(), np.ones(n_rows, bool)
    is_free[model.rows] = False
    scores, totals = head.scores_[reference].T, head.scores_[is_free].sum(axis=0)
    for block, sources in _unit_columns(rows, n_rows + 1):
        is_reached = components[block] == components[-1]
        sources[-1] = -1
        potentials, _ = inverse.apply(sources * is_reached, head.tol, run)
        for row, potential, has_path in zip(block, potentials.T, is_reached, strict=True):
            influence = components[:-1] == components[row]
            if has_path:
                influence = influence * (potential[:-1] - potential[-1])
                influence /= influence[row] + 1 / head.label_weight
            surprises = np.eye(len(totals)) - head.scores_[row]
            tables = scores + surprises[:, :, None] * influence[reference]
            if head.class_mass:
                masses = totals - head.scores_[row] + surprises * (influence[is_free].sum() - influence[row])
                masses += priors * (len(model.rows) + 1)
                tables *= np.divide(priors, masses, out=np.zeros_like(masses), where=masses > 1e-7)[:, :, None]
            yield _normalize(tables, priors)


def _grounded(affinity: Data, labeled: Array, weight: float) -> Any:
    """The graph with one more node, the ground. At an infinite weight the labelled rows merge into it."""
    graph, n_rows = sparse.coo_array(affinity), affinity.shape[0]
    node = np.arange(n_rows)
    if math.isinf(weight):
        node[labeled] = n_rows
    # The core averages a graph with its transpose, so a tie in one direction has twice its weight.
    ties = np.full(len(labeled), 0.0 if math.isinf(weight) else 2 * weight)
    ends = np.append(node[graph.row], labeled), np.append(node[graph.col], np.full(len(labeled), n_rows))
    return as_matrix(sparse.csr_array((np.append(graph.data, ties), ends), (n_rows + 1, n_rows + 1)))


def _unit_columns(rows: Array, n_nodes: int) -> Iterator[tuple[Array, Array]]:
    size = max(4, _MOST_GRAPH_VALUES // n_nodes)
    for block in np.split(rows, range(size, len(rows), size)):
        columns = np.zeros((n_nodes, len(block)))
        columns[block, np.arange(len(block))] = 1
        yield block, columns


def _next_priors(model: Model) -> Array:
    """The shares of the classes, in a row for each label that may come next."""
    return (model.head.class_prior_ * len(model.rows) + np.eye(len(model.classes))) / (len(model.rows) + 1)


def _normalize(tables: Array, priors: Array) -> Array:
    """Scores as distributions. A row that no label reaches has the priors."""
    np.maximum(tables, 0, out=tables)
    totals = tables.sum(axis=1, keepdims=True)
    return np.divide(tables, totals, out=np.repeat(priors[:, :, None], tables.shape[2], axis=2), where=totals > 0)

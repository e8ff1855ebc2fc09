"""Rows laid out on a plane, coloured by what a model made of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_array, check_is_fitted

from hardcase._data import Array, Data, as_matrix, check_integer
from hardcase.auto import AutoClassifier
from hardcase.graph import affinity_graph
from hardcase.plot._canvas import (
    GREY,
    LITERAL,
    add_legend,
    codes_among,
    dot,
    lead,
    legible,
    name_axes,
    open_axes,
    palette,
    scatter,
    scatter_labeled,
)
from hardcase.semi_supervised._graph_base import GraphClassifier
from hardcase.transfer import LocallyWeightedEnsemble

_COMPONENTS = ["principal component 1", "principal component 2"]


def graph(
    estimator: GraphClassifier | AutoClassifier,
    y: Data = None,
    *,
    positions: Data = None,
    max_edges: int = 20_000,
    ax: Axes | None = None,
) -> Axes:
    """The graph of a fitted graph classifier, with each row in the colour of the label that reached it.

    A row is paler where its two best classes are closer, and grey if no label reached it. Heavier edges are darker.

    Parameters
    ----------
    estimator : LabelSpreading, LabelPropagation, PoissonLearning, MinCutClassifier or AutoClassifier
        A fitted one, or a pipeline that ends in one. An `AutoClassifier` blends several graphs with other methods, so
        its rows are shown joined to their neighbours in its ``embedding_``, which is also where they are drawn.
    y : array-like of shape (n_samples,), optional
        The labels of the fit, to ring the rows that had one.
    positions : array-like of shape (n_samples, 2), optional
        Where to draw each row, such as a t-SNE embedding. By default, the fitted rows if they have two columns, and
        otherwise their principal components. A precomputed graph has no default.
    max_edges : int, default=20_000
        Of more edges than this, the heaviest are drawn.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    estimator = estimator[-1] if isinstance(estimator, Pipeline) else estimator
    affinities, rows, columns, is_lost = _graph_of(estimator)
    if positions is None and rows is None:
        raise ValueError("positions must be given for a precomputed graph, whose rows have no features; got None")
    shares = estimator.label_distributions_
    points, axis_names = _lay_out(rows, positions, len(shares), columns)
    names, codes = codes_among(estimator, y, len(points))
    ends, weights = _edges(affinities, check_integer("max_edges", max_edges, low=0))
    colors = palette(len(names))

    ax = open_axes(ax)
    # Many edges share the ink of a few, or they would hide the rows.
    darkness = (0.3 + 0.7 * weights / weights.max(initial=0)) * min(1, 1500 / max(len(weights), 1))
    inks = np.column_stack([np.tile(GREY, (len(weights), 1)), darkness])
    ax.add_collection(LineCollection(list(points[ends]), colors=inks, linewidths=0.5, rasterized=len(ends) > 5000))
    fills = _fade(colors[shares.argmax(axis=1)], 0.45 + 0.55 * lead(shares))
    scatter(ax, points, np.where(is_lost[:, None], GREY, fills))
    scatter_labeled(ax, points[codes >= 0], colors[codes[codes >= 0]])
    name_axes(ax, axis_names)
    entries = [(name, dot(color)) for name, color in zip(names, colors, strict=True)]
    entries += [("labelled", dot("white", markeredgecolor="black", markersize=8))] * bool((codes >= 0).any())
    add_legend(ax, entries + [("not reached", dot(GREY))] * bool(is_lost.any()))
    return ax


def local_weights(
    estimator: LocallyWeightedEnsemble,
    X: Data,
    *,
    member: int | None = None,
    names: Sequence[Any] | None = None,
    positions: Data = None,
    ax: Axes | None = None,
) -> Axes:
    """Which member a locally weighted ensemble trusts at each row of the target.

    A row has the colour of its heaviest member, paler for a smaller lead, and is grey if two tie. A ring marks a row
    where the members agreed too little with the cluster, so that the cluster decided in their place.

    Parameters
    ----------
    estimator : LocallyWeightedEnsemble
        A fitted one.
    X : array-like of shape (n_samples, n_features)
        Rows of the target, seen in the fit or new.
    member : int, optional
        A position in ``estimators_``, to show that one member's weight on a colour scale.
    names : sequence of str, optional
        A name for each of ``estimators_``.
    positions : array-like of shape (n_samples, 2), optional
        Where to draw each row. By default, `X` if it has two columns, and otherwise its principal components. Rows
        that are not numbers, such as texts, have no default.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    if not isinstance(estimator, LocallyWeightedEnsemble):
        raise TypeError(f"estimator must be a LocallyWeightedEnsemble; got {estimator!r}")
    verdict = estimator.explain(X)
    weights, (n_rows, n_members) = verdict.weights, verdict.weights.shape
    names = [f"member {at}" for at in range(n_members)] if names is None else list(names)
    if len(names) != n_members:
        raise ValueError(f"names must have one for each of the {n_members} members; got {len(names)}")
    member = None if member is None else check_integer("member", member, low=0, high=n_members - 1)
    points, axis_names = _lay_out(X, positions, n_rows, getattr(estimator, "feature_names_in_", None))

    ax, entries = open_axes(ax), []
    if member is None:
        colors, leads = palette(n_members), lead(weights)
        is_tied = leads < 1e-9
        fills = _fade(colors[weights.argmax(axis=1)], 0.45 + 0.55 * leads / max(leads.max(), 1e-9))
        scatter(ax, points, np.where(is_tied[:, None], GREY, fills), largest=24)
        entries = [(name, dot(color)) for name, color in zip(names, colors, strict=True)]
        entries += [("tied", dot(GREY))] * bool(is_tied.any())
    else:
        marks = scatter(ax, points, None, largest=24, c=weights[:, member], vmin=0, vmax=1)
        ax.figure.colorbar(marks, ax=ax).set_label(f"weight of {legible(names[member])}", **LITERAL)
    if verdict.adjusted.any():
        rings = np.column_stack([np.zeros((n_rows, 3)), verdict.adjusted])
        scatter(ax, points, "none", largest=24, edgecolors=rings, linewidths=0.4)
        entries.append(("cluster decided", dot("white", markeredgecolor="black", markeredgewidth=0.4)))
    name_axes(ax, axis_names)
    add_legend(ax, entries)
    return ax


def _graph_of(estimator: Any) -> tuple[Any, Data, Any, Array]:
    """Its affinities, its rows' features and their names if it has any, and which rows no label reached."""
    if not isinstance(estimator, GraphClassifier | AutoClassifier):
        raise TypeError(
            f"estimator must be a graph classifier, such as LabelSpreading, or an AutoClassifier; got {estimator!r}"
        )
    check_is_fitted(estimator, "transduction_")
    if isinstance(estimator, GraphClassifier):
        rows = None if estimator.kernel == "precomputed" else estimator.X_
        return estimator.affinity_matrix_, rows, getattr(estimator, "feature_names_in_", None), estimator.unreached_
    if (rows := estimator.embedding_) is None:
        raise ValueError("estimator must have had unlabelled rows to have a graph; got an AutoClassifier with none")
    return affinity_graph(rows), rows, _COMPONENTS, np.zeros(len(rows), bool)


def _lay_out(X: Data, positions: Data, n_rows: int, columns: Any) -> tuple[Array, list[Any]]:
    """A point for each row, and the names of the two axes."""
    if positions is not None:
        points = check_array(positions, dtype=np.float64, input_name="positions")
        if points.shape != (n_rows, 2):
            raise ValueError(f"positions must have shape ({n_rows}, 2); got {points.shape}")
        return points, list(getattr(positions, "columns", ["", ""]))
    try:
        rows = as_matrix(X)
    except ValueError as error:
        raise ValueError("positions must be given unless X is a table of numbers; got None") from error
    if min(rows.shape) > 2:
        return PCA(2, random_state=0).fit_transform(rows), _COMPONENTS
    shown = rows[:, :2].toarray() if sparse.issparse(rows) else rows[:, :2]
    names = [f"x{j}" if columns is None else columns[j] for j in range(shown.shape[1])]
    return np.column_stack([shown, np.zeros(n_rows)])[:, :2], [*names, ""][:2]


def _edges(affinities: Any, most: int) -> tuple[Array, Array]:
    """The two ends of each edge, and its weight. A graph that was given may hold an edge in one direction only."""
    affinities = sparse.coo_array(affinities)
    upper = sparse.coo_array(sparse.triu(affinities, 1) + sparse.tril(affinities, -1).T)
    kept = np.argpartition(-upper.data, most)[:most] if most < upper.nnz else slice(None)
    return np.column_stack([upper.row[kept], upper.col[kept]]), upper.data[kept]


def _fade(colors: Array, strength: Array) -> Array:
    """Towards white, yet opaque, so that edges do not show through."""
    return 1 - (1 - colors) * strength[:, None]

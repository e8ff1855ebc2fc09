"""A tree drawn from left to right, which leaves room for long names."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.patches import Patch
from matplotlib.textpath import TextToPath

from hardcase._data import Array, check_integer
from hardcase.plot._canvas import GREY, LITERAL, LONGEST_LEGEND, add_legend, legible, open_axes, palette
from hardcase.tree import Tree
from hardcase.tree._classes import BaseDecisionTree
from hardcase.tree._export import _conditions, _names
from hardcase.tree._inputs import require_fit

_MOST_TIPS = 256
# Lengths are in ems, so that the whole picture scales with its font.
_ROW, _BAR, _GAP, _KEY, _KEY_LINE = 2.6, 3.0, 0.6, 5.0, 1.7


class _Node(NamedTuple):
    number: int
    depth: int
    #: What leads to it from its parent.
    condition: str
    #: Counted in tips from the top.
    row: float
    parent_row: float = 0


def tree(
    decision_tree: BaseDecisionTree,
    *,
    feature_names: Sequence[str] | None = None,
    class_names: Sequence[str] | None = None,
    max_depth: int | None = 3,
    decimals: int = 2,
    ax: Axes | None = None,
) -> Axes:
    """A fitted tree, with its conditions in the names of its columns and categories.

    Each node is a bar of its classes' shares, or for a regressor a colour for its mean. A branch is thicker where more
    weight takes it.

    Parameters
    ----------
    decision_tree : a tree of hardcase.tree
        A fitted one, which may be a member of a forest.
    feature_names, class_names : sequence of str, optional
        As for :func:`hardcase.tree.export_text`.
    max_depth : int or None, default=3
        Deeper branches are cut short, and end in an ellipsis. At most 256 branches can be drawn.
    decimals : int, default=2
        The digits after the point. A number below 0.1 keeps two significant ones.
    ax : matplotlib.axes.Axes, optional
        Where to draw; the text shrinks to fit it. By default, a new figure as large as the tree needs.

    Returns
    -------
    matplotlib.axes.Axes
    """
    if not isinstance(decision_tree, BaseDecisionTree):
        raise TypeError(f"decision_tree must be a tree of hardcase.tree; got {decision_tree!r}")
    arrays = require_fit(decision_tree, "tree_")
    deepest = arrays.max_depth if max_depth is None else check_integer("max_depth", max_depth, low=0)
    decimals = check_integer("decimals", decimals, low=0)
    default_names = decision_tree.schema_.names or [f"feature_{j}" for j in range(arrays.n_features)]
    columns = [legible(name, 30) for name in _names("feature_names", feature_names, default_names)]
    classes = _names("class_names", class_names, decision_tree.classes_) if hasattr(decision_tree, "classes_") else []
    nodes, tips = _arrange(decision_tree, deepest, columns, decimals)
    verdicts = [_describe(arrays, tip.number, classes, decimals) for tip in tips]

    # Each level is as wide as its longest condition.
    widths = np.zeros(max(node.depth for node in nodes) + 1)
    for node in nodes:
        widths[node.depth] = max(widths[node.depth], _measure(node.condition) + 3 * _GAP * bool(node.depth) + _BAR)
    ends = widths.cumsum()
    width = max(ends[tip.depth] + _GAP + _measure(text) for tip, text in zip(tips, verdicts, strict=True)) + _GAP
    keys = classes if len(classes) <= LONGEST_LEGEND else []
    key_width = _KEY + max((_measure(legible(name)) for name in keys), default=0)
    width = max(width, key_width)
    keys_in_line = int(width // key_width)
    height, em = (len(tips) + 0.4) * _ROW + _KEY_LINE * -(-len(keys) // keys_in_line), mpl.rcParams["font.size"] * 0.9
    size = np.array([width, height]) * em / 72
    ax = open_axes(ax, tuple(size * min(1, 100 / size.max()) + 0.1))
    ax.set(xlim=(0, width), ylim=(height - 0.8 * _ROW, -0.8 * _ROW))
    ax.set_axis_off()
    if engine := ax.figure.figure.get_layout_engine():
        engine.execute(ax.figure.figure)
    em *= min(1, *(np.array(ax.bbox.size) / ax.figure.dpi / size))

    style: dict[str, Any] = {"fontsize": em, "in_layout": False} | LITERAL
    _draw_branches(ax, arrays, nodes[1:], ends, em)
    _draw_bars(ax, arrays, nodes, ends, classes)
    for node in nodes[1:]:
        ax.text(ends[node.depth - 1] + 2 * _GAP, node.row * _ROW - 0.55, node.condition, va="baseline", **style)
    for tip, text in zip(tips, verdicts, strict=True):
        ax.text(ends[tip.depth] + _GAP, tip.row * _ROW, text, va="center", **style)
    entries = [(name, Patch(color=color)) for name, color in zip(keys, palette(len(keys)), strict=True)]
    add_legend(ax, entries, loc="lower left", ncols=keys_in_line, fontsize=em, frameon=False, borderaxespad=0)
    return ax


def _arrange(estimator: BaseDecisionTree, deepest: int, columns: list[str], decimals: int) -> tuple[list[_Node], ...]:
    """The nodes to draw, root first, and those of them whose children are not drawn."""
    arrays = estimator.tree_
    tips: list[_Node] = []

    def place(index: int, depth: int, condition: str) -> list[_Node]:
        if len(tips) == _MOST_TIPS or depth == _MOST_TIPS:
            raise ValueError(f"max_depth must leave at most {_MOST_TIPS} branches to draw; got {deepest}")
        if depth == deepest or arrays.children_left[index] < 0:
            tips.append(_Node(index, depth, condition, len(tips)))
            return tips[-1:]
        digits = _enough(decimals, arrays.threshold[index])
        left, right = (legible(each, 70) for each in _conditions(estimator, index, columns, digits))
        above = place(int(arrays.children_left[index]), depth + 1, left)
        below = place(int(arrays.children_right[index]), depth + 1, right)
        row = (above[0].row + below[0].row) / 2
        above[0], below[0] = above[0]._replace(parent_row=row), below[0]._replace(parent_row=row)
        return [_Node(index, depth, condition, row), *above, *below]

    return place(0, 0, ""), tips


def _describe(arrays: Tree, node: int, classes: list[str], decimals: int) -> str:
    values, n_rows = arrays.value[node, 0], int(arrays.n_node_samples[node])
    verdict = (
        f"{legible(classes[values.argmax()])}: {values.max():.0%}"
        if classes
        else f"{values[0]:.{_enough(decimals, values[0])}f}"
    )
    return f"{verdict} of {n_rows:,} row{'s' * (n_rows != 1)}{' …' * int(arrays.children_left[node] >= 0)}"


def _enough(decimals: int, value: float) -> int:
    """`decimals`, or as many as keep two significant digits of a small value."""
    return max(decimals, 1 - int(np.floor(np.log10(abs(value))))) if 1e-15 < abs(value) < 0.1 else decimals


def _measure(text: str) -> float:
    """The width of a line in ems, with room for hinting."""
    font = mpl.font_manager.FontProperties(size=100)
    return 1.06 * TextToPath().get_text_width_height_descent(text, font, ismath=False)[0] / 100


def _draw_branches(ax: Axes, arrays: Tree, nodes: list[_Node], ends: Array, em: float) -> None:
    paths = []
    for node in nodes:
        start, y0, y1 = ends[node.depth - 1], node.parent_row * _ROW, node.row * _ROW
        paths.append([(start, y0), (start + _GAP, y0), (start + _GAP, y1), (ends[node.depth] - _BAR, y1)])
    shares = arrays.weighted_n_node_samples[[node.number for node in nodes]] / arrays.weighted_n_node_samples[0]
    ax.add_collection(LineCollection(paths, colors=[GREY], linewidths=em * (0.06 + 0.4 * shares), joinstyle="round"))


def _draw_bars(ax: Axes, arrays: Tree, nodes: list[_Node], ends: Array, classes: list[str]) -> None:
    values = arrays.value[[node.number for node in nodes], 0]
    if classes:
        shares, colors = values, np.tile(palette(len(classes)), (len(nodes), 1))
    else:
        shares, colors = np.ones_like(values), mpl.colormaps["viridis"](mpl.colors.Normalize()(values[:, 0]))
    boxes = []
    for node, row in zip(nodes, shares, strict=True):
        rights, y = ends[node.depth] - _BAR * (1 - row.cumsum()), node.row * _ROW
        for left, right in zip(rights - _BAR * row, rights, strict=True):
            boxes.append([(left, y - 0.6), (right, y - 0.6), (right, y + 0.6), (left, y + 0.6)])
    ax.add_collection(PolyCollection(boxes, facecolors=colors, linewidths=0, zorder=3))

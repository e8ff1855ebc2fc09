"""A tree as text."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from hardcase._data import check_flag, check_integer
from hardcase.tree._classes import BaseDecisionTree
from hardcase.tree._inputs import require_fit


def export_text(
    decision_tree: BaseDecisionTree,
    *,
    feature_names: Sequence[str] | None = None,
    class_names: Sequence[str] | None = None,
    max_depth: int | None = 10,
    spacing: int = 3,
    decimals: int = 2,
    show_weights: bool = False,
) -> str:
    """The rules of a fitted tree, in scikit-learn's layout, with the names of its columns and categories.

    Parameters
    ----------
    decision_tree : DecisionTreeClassifier or DecisionTreeRegressor
        A fitted tree, which may be a member of a forest.
    feature_names : sequence of str, optional
        By default, the names of the frame that it was fitted on, or ``feature_0`` and so on.
    class_names : sequence of str, optional
        In the order of ``classes_``, which is the default.
    max_depth : int or None, default=10
        Deeper branches are cut short.
    spacing : int, default=3
        The width of one level.
    decimals : int, default=2
        The digits after the point.
    show_weights : bool, default=False
        Whether leaves show the weight of each class.

    Returns
    -------
    str
        A line for each branch and leaf. Where a node met missing values in fitting, a branch says "or missing".

    Examples
    --------
    >>> from hardcase.tree import DecisionTreeClassifier, export_text
    >>> tree = DecisionTreeClassifier().fit([["tea"], ["milk"], ["soup"]], ["hot", "cold", "hot"])
    >>> print(export_text(tree, feature_names=["dish"]), end="")
    |--- dish in {'milk'}
    |   |--- class: cold
    |--- dish not in {'milk'}
    |   |--- class: hot
    """
    if not isinstance(decision_tree, BaseDecisionTree):
        raise TypeError(f"decision_tree must be a tree of hardcase.tree; got {decision_tree!r}")
    tree = require_fit(decision_tree, "tree_")
    deepest = math.inf if max_depth is None else check_integer("max_depth", max_depth, low=0)
    spacing, decimals = check_integer("spacing", spacing), check_integer("decimals", decimals, low=0)
    default_names = decision_tree.schema_.names or [f"feature_{j}" for j in range(tree.n_features)]
    columns = _names("feature_names", feature_names, default_names)
    classes = _names("class_names", class_names, decision_tree.classes_) if hasattr(decision_tree, "classes_") else None
    show_weights = check_flag("show_weights", show_weights)
    heights = np.ones(tree.node_count, int)
    for node in np.flatnonzero(tree.children_left >= 0)[::-1]:
        heights[node] += max(heights[tree.children_left[node]], heights[tree.children_right[node]])

    def describe_leaf(node: int) -> str:
        values = tree.value[node, 0]
        if classes is None:
            return f"value: [{values[0]:.{decimals}f}]"
        weights = ", ".join(f"{weight:.{decimals}f}" for weight in values * tree.weighted_n_node_samples[node])
        return f"{f'weights: [{weights}] ' if show_weights else ''}class: {classes[values.argmax()]}"

    lines = []
    stack: list[tuple[int, int | str]] = [(0, 0)]
    while stack:
        depth, item = stack.pop()
        indent = ("|" + " " * spacing) * depth + "|" + "-" * spacing
        if isinstance(item, str):
            lines.append(f"{indent} {item}\n")
        elif heights[item] == 1:
            lines.append(f"{indent} {describe_leaf(item)}\n")
        elif depth > deepest:
            lines.append(f"{indent} truncated branch of depth {heights[item]}\n")
        else:
            left, right = _conditions(decision_tree, item, columns, decimals)
            stack += [(depth + 1, int(tree.children_right[item])), (depth, right)]
            stack += [(depth + 1, int(tree.children_left[item])), (depth, left)]
    return "".join(lines)


def _names(argument: str, given: Any, default: Any) -> list[str]:
    names = [str(name) for name in (default if given is None else given)]
    if len(names) != len(default):
        raise ValueError(f"{argument} must have {len(default)} names; got {len(names)}")
    return names


def _conditions(estimator: BaseDecisionTree, node: int, columns: list[str], decimals: int) -> tuple[str, str]:
    """What sends a row left, and what right."""
    tree = estimator.tree_
    column, threshold, missing_left = tree.feature[node], tree.threshold[node], tree.missing_go_to_left[node]
    if node in tree.categories:
        # A file written by Rust need not name its categories.
        table = dict(enumerate(estimator.schema_.categories.get(column, [])))
        listed = "{" + ", ".join(repr(table.get(code, code)) for code in tree.categories[node]) + "}"
        inside, outside = f"{columns[column]} in {listed}", f"{columns[column]} not in {listed}"
        return (outside, inside) if missing_left else (inside, outside)
    if node in tree.projections:
        name = " ".join(f"{weight:+.{decimals + 1}g} * {columns[j]}" for j, weight in tree.projections[node])
    else:
        name = columns[column]
    if threshold == math.inf:
        return f"{name} is known", f"{name} is missing"
    left, right = f"{name} <= {threshold:.{decimals}f}", f"{name} >  {threshold:.{decimals}f}"
    if not tree.missing_seen[node]:
        return left, right
    return (f"{left} or missing", right) if missing_left else (left, f"{right} or missing")

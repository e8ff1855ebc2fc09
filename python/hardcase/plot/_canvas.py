"""What all pictures share: their axes, colours, marks for rows, and text that is shown as it is written."""

from collections.abc import Iterable, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import pyplot
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D

from hardcase._data import Array, Data, find_class, read_labels
from hardcase._schemes.distributions import top_gap

#: Without these, matplotlib reads "$5 to $10" as mathematics, or hands it to TeX.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
GREY = (0.55, 0.55, 0.55)
LONGEST_LEGEND = 24


def open_axes(ax: Axes | None, size: tuple[float, float] | None = None) -> Axes:
    if ax is None:
        return pyplot.subplots(figsize=size, layout="constrained")[1]
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be one matplotlib Axes, or None for a new figure; got {type(ax).__name__}")
    return ax


def legible(value: Any, longest: int = 40) -> str:
    """One short line. Control characters are spelt out, since fonts have no glyph for them and SVG forbids them."""
    text = "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(value)[: longest + 1])
    return text if len(text) <= longest else text[: longest - 1] + "…"


def palette(n_colors: int) -> Array:
    """RGB rows: the style's own colours if it has enough, less its greys, which stand for no class."""
    cycle = to_rgba_array([*mpl.rcParams["axes.prop_cycle"].by_key().get("color", []), "navy", "gold"])[:, :3]
    hues = cycle[np.ptp(cycle, axis=1) > 0.1]
    return (
        hues[:n_colors] if n_colors <= len(hues) else mpl.colormaps["turbo"](np.linspace(0.05, 0.95, n_colors))[:, :3]
    )


def lead(shares: Array) -> Array:
    """How far each row's largest share is ahead of its second, from 0 to 1."""
    return top_gap(np.vstack([shares.T, np.zeros(len(shares))])).clip(0, 1)


def dot(color: Any, **style: Any) -> Line2D:
    """A legend's key."""
    return Line2D([], [], **{"linestyle": "", "marker": "o", "color": color} | style)


def add_legend(ax: Axes, entries: Sequence[tuple[Any, Artist]], **style: Any) -> None:
    """A legend that would hide the picture is left out."""
    if 0 < len(entries) <= LONGEST_LEGEND:
        # The names go in afterwards, since some releases of matplotlib drop those that start with an underscore.
        keys, blanks = [key for _, key in entries], [" "] * len(entries)
        usual: dict[str, Any] = {"loc": "best", "ncols": -(-len(entries) // 8), "fontsize": "small"}
        legend = ax.legend(keys, blanks, **usual | style)
        for text, (name, _) in zip(legend.get_texts(), entries, strict=True):
            text.set(text=legible(name), **LITERAL)


def name_axes(ax: Axes, names: Iterable[Any]) -> None:
    across, up = map(legible, names)
    ax.set_xlabel(across, **LITERAL)
    ax.set_ylabel(up, **LITERAL)


def scatter(ax: Axes, points: Array, colors: Any, *, largest: float = 16, **style: Any) -> Any:
    """Marks that shrink as they crowd, and that past a few thousand are pixels even in a vector file."""
    size = np.clip(largest * np.sqrt(500 / max(len(points), 1)), 1, largest)
    style = {"linewidths": 0, "zorder": 2, "rasterized": len(points) > 5000} | style
    return ax.scatter(points[:, 0], points[:, 1], s=size, facecolors=colors, **style)


def scatter_labeled(ax: Axes, points: Array, colors: Array) -> None:
    is_few = len(points) <= 50
    outline = {"edgecolors": "black", "linewidths": 1 if is_few else 0.3 * (len(points) <= 2000)}
    scatter(ax, points, colors, largest=70 if is_few else 20, zorder=3, **outline)


def codes_among(estimator: Any, y: Data, n_rows: int) -> tuple[list[Any], Array]:
    """The estimator's classes and then any others in `y`, and each row's position among them, or -1 if unlabelled."""
    classes = np.asarray(estimator.classes_)
    # A supervised model or a pipeline has settled on no marker, and is often drawn beside one that has.
    marker = getattr(estimator, "unlabeled_", -1 if read_labels(classes, -1).known.all() else None)
    labels = read_labels(np.full(n_rows, np.nan) if y is None else y, marker, n_rows)
    names, recode = list(classes), []
    for label in labels.classes:
        if (code := find_class(label, classes)) is None:
            code = len(names)
            names.append(label)
        recode.append(code)
    return names, np.array([*recode, -1])[labels.codes]

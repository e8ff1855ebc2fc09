"""Scores side by side."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from hardcase._data import Array, Data
from hardcase.active import ActiveLearner
from hardcase.ensemble import BiasVariance
from hardcase.plot._canvas import LITERAL, add_legend, legible, name_axes, open_axes, palette


def learning_curves(
    learners: ActiveLearner | Mapping[Any, ActiveLearner | Sequence[ActiveLearner]],
    X: Data,
    y: Data,
    *,
    scoring: Any = None,
    n_points: int = 20,
    ax: Axes | None = None,
) -> Axes:
    """The test score of active learners against the number of labels that they had.

    Parameters
    ----------
    learners : ActiveLearner or dict
        One learner, or a dict from a name to a learner or a list of them. A list, such as one strategy under several
        seeds, is drawn as its mean in a band from its worst to its best, over the label counts that all of it covers.
    X, y : array-like
        Test rows and their labels.
    scoring, n_points : optional
        As for :meth:`hardcase.active.ActiveLearner.learning_curve`, which refits each learner `n_points` times.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    named = learners if isinstance(learners, Mapping) else {"": learners}
    groups = {name: list(runs) if isinstance(runs, Sequence) else [runs] for name, runs in named.items()}
    if not (groups and all(runs and all(isinstance(run, ActiveLearner) for run in runs) for runs in groups.values())):
        raise TypeError(f"learners must be an ActiveLearner, or a dict of them or of lists; got {learners!r:.80}")
    curves = [
        _align(name, [run.learning_curve(X, y, scoring=scoring, n_points=n_points) for run in runs])
        for name, runs in groups.items()
    ]

    ax, entries = open_axes(ax), []
    for name, (sizes, scores), color in zip(groups, curves, palette(len(groups)), strict=True):
        entries.append((name, ax.plot(sizes, scores.mean(axis=0), color=color, marker=".")[0]))
        if len(scores) > 1:
            ax.fill_between(sizes, scores.min(axis=0), scores.max(axis=0), color=color, alpha=0.15, linewidth=0)
    name_axes(ax, ["labels", scoring if isinstance(scoring, str) else "score"])
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    add_legend(ax, entries if named is learners else [])
    return ax


def _align(name: Any, curves: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    """The label counts that all runs cover, and a row of scores for each run."""
    # Answers can be changed or taken back, so a count may come twice. Its last score stands.
    runs = [np.array(sorted(dict(zip(*curve, strict=True)).items())).reshape(-1, 2).T for curve in curves]
    sizes = np.unique(np.concatenate([run[0] for run in runs]))
    for counts, _ in runs:
        sizes = sizes[(sizes >= counts.min(initial=np.inf)) & (sizes <= counts.max(initial=0))]
    if not sizes.size:
        raise ValueError(f"learners must have a model at some shared number of labels; got none for {name!r}")
    return sizes, np.array([np.interp(sizes, *run) for run in runs])


def bias_variance(results: Mapping[Any, BiasVariance], *, ax: Axes | None = None) -> Axes:
    """The bias, variance and loss of several models.

    The bars stand side by side, since under the zero-one loss bias and variance do not add up to the loss.

    Parameters
    ----------
    results : dict
        From a model's name, or the value of a parameter, to what :func:`hardcase.ensemble.bias_variance` returned.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    if not (isinstance(results, Mapping) and results and all(isinstance(v, BiasVariance) for v in results.values())):
        raise TypeError(f"results must be a dict of results of hardcase.ensemble.bias_variance; got {results!r:.80}")
    loss, bias, variance = np.array([[np.mean(part) for part in result] for result in results.values()]).T
    rows, colors = np.arange(len(results)), palette(2)

    ax = open_axes(ax)
    entries = [
        ("bias", ax.barh(rows - 0.18, bias, 0.36, color=colors[0])[0]),
        ("variance", ax.barh(rows + 0.18, variance, 0.36, color=colors[1])[0]),
        ("loss", ax.plot(loss, rows, "D", color=ax.xaxis.label.get_color())[0]),
    ]
    ax.set_yticks(rows, [legible(name) for name in results], **LITERAL)
    ax.yaxis.set_inverted(True)
    ax.set_xlabel("mean over the test rows")
    add_legend(ax, entries)
    return ax

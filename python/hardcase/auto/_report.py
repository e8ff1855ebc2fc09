"""What a fit found, as data, as text and as HTML."""

import math
from dataclasses import dataclass
from html import escape
from typing import Any, NamedTuple

CONFIDENCE = 0.9
_HEADINGS = ("candidate", "features", "unlabelled rows", "held out", "weight")
_MOST_NAMED = 6


class CandidateScore(NamedTuple):
    """One method that :class:`~hardcase.AutoClassifier` tried."""

    #: The method.
    name: str
    #: The form in which it saw the columns.
    features: str
    #: Whether it learnt from unlabelled rows, beyond the scales of columns.
    uses_unlabeled: bool
    #: Its held-out score, in the report's `metric`.
    score: float
    #: Its share of the blend.
    weight: float


@dataclass(frozen=True, repr=False)
class Report:
    """What :class:`~hardcase.AutoClassifier` tried, and how well the result should do.

    It prints as a table, and shows as one in a notebook. A score is NaN if no class has two labels.

    Attributes
    ----------
    candidates : tuple of CandidateScore
        The heaviest first. ``pandas.DataFrame(report.candidates)`` makes a frame of them.
    metric : {"accuracy", "balanced accuracy", "cost-weighted accuracy"}
        What the scores are, which follows `class_weight` and `sample_weight`.
    accuracy : float
        The estimated score on the unlabelled rows, and on new rows like them.
    interval : tuple of float
        A 90% interval for that score.
    supervised_accuracy : float
        The same estimate for a blend of only the candidates that do not use unlabelled rows.
    unlabeled_helped : bool or None
        Whether the held-out labels show a gain over that blend. None if there are too few to tell.
    class_shares : dict
        Each class's estimated share of the unlabelled rows.
    ignored_columns : dict
        "constant", "empty" or "identifier" for each column that was not used, by name or position.
    n_labeled, n_unlabeled : int
        The numbers of rows.
    """

    candidates: tuple[CandidateScore, ...]
    metric: str
    accuracy: float
    interval: tuple[float, float]
    supervised_accuracy: float
    unlabeled_helped: bool | None
    class_shares: dict[Any, float]
    ignored_columns: dict[Any, str]
    n_labeled: int
    n_unlabeled: int

    def __repr__(self) -> str:
        rows = [_HEADINGS, *self._rows()]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map("{:{}{}}".format, row, "<<<>>", widths)) for row in rows]
        return "\n".join([*self._sentences(), "", *lines])

    def _repr_html_(self) -> str:
        def row(cells: tuple[str, ...], tag: str) -> str:
            return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

        body = "".join(row(cells, "td") for cells in self._rows())
        text = "<br>".join(map(escape, self._sentences()))
        return f"<div><p>{text}</p><table><thead>{row(_HEADINGS, 'th')}</thead><tbody>{body}</tbody></table></div>"

    def _rows(self) -> list[tuple[str, ...]]:
        return [
            (name, features, "used" if uses_unlabeled else "-", _percent(score), _percent(weight, 0))
            for name, features, uses_unlabeled, score, weight in self.candidates
        ]

    def _sentences(self) -> list[str]:
        rows = f"{self.n_labeled:,} labelled and {self.n_unlabeled:,} unlabelled rows"
        sentences = [f"{rows}, in {len(self.class_shares):,} classes."]
        if math.isnan(self.accuracy):
            sentences.append(f"No estimate of {self.metric}: that takes two labels in a class.")
        else:
            low, high = map(_percent, self.interval)
            sentences.append(
                f"Estimated {self.metric} {_percent(self.accuracy)}; {CONFIDENCE:.0%} interval {low} to {high}."
            )
            if self.n_unlabeled:
                verdict = {True: "Yes", False: "No", None: "Too close to tell"}[self.unlabeled_helped]
                without = _percent(self.supervised_accuracy)
                sentences.append(f"Did the unlabelled rows help? {verdict}: {without} without them.")
        if self.ignored_columns:
            named = [f"{column!r} ({fault})" for column, fault in list(self.ignored_columns.items())[:_MOST_NAMED]]
            n_more = len(self.ignored_columns) - len(named)
            sentences.append(f"Ignored columns: {', '.join(named)}{f' and {n_more:,} more' * (n_more > 0)}.")
        return sentences


def _percent(share: float, digits: int = 1) -> str:
    return "-" if math.isnan(share) else f"{share:.{digits}%}"

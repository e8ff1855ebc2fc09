"""Rules in the user's terms."""

from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from hardcase import _core
from hardcase._data import Array, Data
from hardcase._data.tables import Schema


class Condition(NamedTuple):
    """A test of one column. A missing value or an unseen category passes only "is missing"."""

    #: The column's name, or its position if it has none.
    column: str | int
    #: One of "<=", ">", "==", "!=", "is missing" and "is not missing".
    operator: str
    #: The threshold or the category, or None.
    value: Any

    def __str__(self) -> str:
        name = self.column if isinstance(self.column, str) else f"x{self.column}"
        # Quoted, a name cannot break the line or pass for a part of the rule.
        text = f"{name if name.replace('-', '_').isidentifier() else repr(name)} {self.operator}"
        if self.value is None:
            return text
        return f"{text} {repr(self.value).removesuffix('.0') if isinstance(self.value, float) else repr(self.value)}"


class Rule(str):
    """One rule: a line of text, with its parts as attributes.

    Attributes
    ----------
    conditions : tuple of Condition
        What must all hold. The last rule has none.
    label : label
        The class that it predicts.
    coverage : int
        The number of training rows for which it is the first rule to hold.
    precision : float
        The share of those rows that are of its class, whatever they weigh; NaN if there are none.
    """

    conditions: tuple[Condition, ...]
    label: Any
    coverage: int
    precision: float


class Rules(tuple[Rule, ...]):
    """A tuple of :class:`Rule` that prints one on each line. The first that holds for a row decides."""

    def __repr__(self) -> str:
        return "\n".join(self)


def describe(model: _core.RuleList, schema: Schema, classes: Array, X: Data) -> Rules:
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    dtypes = frame.schema.values() if isinstance(frame, nw.DataFrame) else []
    flags = {column for column, dtype in enumerate(dtypes) if dtype == nw.Boolean}

    def condition(column: int, operator: str, number: float) -> Condition:
        value = schema.categories[column][int(number)] if operator in ("==", "!=") else number
        if column in flags and operator in ("<=", ">"):
            operator, value = "==", operator == ">"
        return Condition(
            schema.names[column] if schema.names else column, operator, value if number == number else None
        )

    rules, labels = [], classes.tolist()
    for tests, counts, probabilities in model.rules():
        conditions, code, coverage = (
            tuple(condition(*test) for test in tests),
            int(np.argmax(probabilities)),
            sum(counts),
        )
        precision = counts[code] / coverage if coverage else np.nan
        head = f"if {' and '.join(map(str, conditions))} then" if conditions else "else"
        figures = f"coverage {coverage}, precision {precision:.1%}" if coverage else "coverage 0"
        rule = Rule(f"{head} {labels[code]!r}  ({figures})")
        rule.conditions, rule.label, rule.coverage, rule.precision = conditions, labels[code], coverage, precision
        rules.append(rule)
    return Rules(rules)

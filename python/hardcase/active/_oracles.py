"""What an oracle can reply, and one that asks at the terminal."""

import enum
import sys
import unicodedata
from collections.abc import Callable, Iterable
from numbers import Real
from typing import TYPE_CHECKING, Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from hardcase._data import Data, read_classes, take_rows
from hardcase._schemes import count_columns
from hardcase.active._ledger import listed

if TYPE_CHECKING:
    from hardcase.active._learner import ActiveLearner

_MOST_CHARACTERS = 4000


class Reply(enum.Enum):
    """What an oracle can return in place of a label."""

    #: Set this row aside for good.
    SKIP = "skip"
    #: Take back the last answer or skip of this run, and ask about that row again.
    UNDO = "undo"
    #: End the run. This row stays pending.
    QUIT = "quit"


_COMMANDS = {f"/{name}": reply for reply in Reply for name in (reply.value, reply.value[0])}


def terminal_oracle(
    learner: "ActiveLearner", classes: Iterable[Any] = (), *, show: Callable[[int], Any] | None = None
) -> Callable[[int], Any]:
    """An oracle that shows each row and reads its class from the keyboard.

    Type a class, or its number in the list unless some class is itself a number. ``/s`` skips, ``/u`` undoes and
    ``/q`` quits, as do Ctrl-C and Ctrl-D. A new class has to be confirmed. Control characters in the data are shown
    as escapes such as ``\\x1b``, so they cannot act on the terminal.

    Parameters
    ----------
    learner : ActiveLearner
        The learner whose rows are shown, and whose classes are offered.
    classes : iterable of labels, default=()
        Classes to offer from the start.
    show : callable or None, default=None
        Takes a position and returns what to show, such as the text that the row's features came from. None shows the
        first 4,000 characters of the row itself.

    Returns
    -------
    callable
        The oracle for `ActiveLearner.run`.
    """
    if isinstance(classes, str | bytes):
        raise TypeError(f"classes must be a list of labels; got {classes!r}")
    # Classes are only ever added, so that a number never changes its meaning under the typist's fingers.
    menu = dict.fromkeys(listed(read_classes(list(classes))))

    def ask(position: int) -> Any:
        menu.update(dict.fromkeys(listed(read_classes(learner.classes_))))
        text = _describe_row(learner.X, position) if show is None else str(show(position))
        print(f"\nRow {position} ({len(learner.labeled_)} labelled)")
        print("\n".join(f"  | {_escape(line)}" for line in text.split("\n")))
        try:
            return _read_reply(list(menu))
        except (EOFError, KeyboardInterrupt):
            print()
            return Reply.QUIT

    return ask


def _read_reply(classes: list[Any]) -> Any:
    names = [_escape(_name(label)) for label in classes]
    numbers = [] if any(name.isdecimal() for name in names) else [str(at + 1) for at in range(len(names))]
    replies = dict(zip(numbers, classes, strict=False)) | dict(zip(names, classes, strict=True)) | _COMMANDS
    offers = [f"[{number}] {name}" for number, name in zip(numbers, names, strict=False)] or names
    print("  ".join([*offers, "(/s skip, /u undo, /q quit)"]))
    while True:
        typed = _escape(input("class> ").strip())
        if typed in replies:
            return replies[typed]
        if (label := _new_class(typed, classes)) is None:
            print("Type one of the classes, or /s, /u or /q.")
        elif input(f"Add the new class {typed}? [y/N] ").strip().lower() in ("y", "yes"):
            return label


def _name(label: Any) -> str:
    if isinstance(label, bytes):
        return label.decode(errors="backslashreplace")
    # Whole numbers are floats only because NaN marked the unlabelled rows.
    return str(int(label) if isinstance(label, float | np.floating) else label).strip()


def _new_class(typed: str, classes: list[Any]) -> Any:
    """The label that the text stands for, in the type of the other classes, or None if there is none."""
    if not typed or typed.startswith("/"):
        return None
    if all(isinstance(label, str) for label in classes):
        return typed
    is_numeric = all(isinstance(label, Real) and not isinstance(label, bool) for label in classes)
    return int(typed) if is_numeric and typed.removeprefix("-").isdecimal() else None


def _describe_row(X: Data, position: int) -> str:
    held = take_rows(X, np.array([position]))
    if sparse.issparse(held):
        text = ", ".join(f"{column}: {value:g}" for column, value in zip(held.indices, held.data, strict=True))
    elif hasattr(held, "columns"):
        # As objects, a row of integers and floats keeps both.
        cells = held.astype(object).iloc[0] if hasattr(held, "iloc") else nw.from_native(held, eager_only=True).row(0)
        text = "\n".join(f"{name}: {cell}" for name, cell in zip(held.columns, cells, strict=True))
    else:
        row = next(iter(held))
        text = str(row) if count_columns(held) is None else ", ".join(map(str, row))
    rest = len(text) - _MOST_CHARACTERS
    return text if rest <= 0 else f"{text[:_MOST_CHARACTERS]}\n... and {rest:,} more characters"


def _escape(text: str) -> str:
    """Text that a terminal will only print. Spaces of any width stay, and so do the joiners that scripts need."""
    shown = "".join(
        each
        if each.isprintable() or each in "\u200c\u200d" or unicodedata.category(each) == "Zs"
        else each.encode("unicode_escape").decode()
        for each in text
    )
    encoding = sys.stdout.encoding or "utf-8"
    return shown.encode(encoding, "backslashreplace").decode(encoding)

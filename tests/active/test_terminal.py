import io
import os
import re
import select
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from hardcase.active import ActiveLearner, Reply, terminal_oracle
from hardcase.naive_bayes import NaiveBayes

TEXTS = [f"mail {row} \x1b[2J\x9b\r\x07\u202e\nclass> café" for row in range(8)]
SCRIPT = f"""
import fcntl, signal, sys, termios
from hardcase.active import *
from hardcase.naive_bayes import NaiveBayes
fcntl.ioctl(0, termios.TIOCSCTTY, 0)
signal.signal(signal.SIGINT, signal.default_int_handler)
learner = ActiveLearner(NaiveBayes(), {TEXTS!a}, strategy=RandomQuery(), random_state=0)
oracle = terminal_oracle(learner, ["ham", "spam"])
for _ in range(3):
    print("ended by", learner.run(oracle, batch_size=2, path=sys.argv[1]).stop_reason_)
"""


def test_a_person_at_a_real_terminal(tmp_path):
    keyboard, terminal = pytest.importorskip("pty").openpty()
    command, streams = [sys.executable, "-X", "utf8", "-c", SCRIPT, tmp_path / "run.json"], (terminal,) * 3
    process = subprocess.Popen(command, 0, None, *streams, start_new_session=True)
    transcript = []

    def press(keys, until="\nclass> "):
        os.write(keyboard, keys.encode())
        screen = b""
        while not screen.endswith(until.encode()):
            assert select.select([keyboard], [], [], 60)[0], screen
            screen += os.read(keyboard, 4096)
        transcript.append(screen.decode())
        return int(transcript[-1].split("Row ")[1].split()[0]) if "Row " in transcript[-1] else None

    try:
        a, b, c = press(""), press("ham\n"), press("/s\n")
        assert [press("/u\n"), press("/undo\n"), press("2\n"), press("/skip\n")] == [b, a, b, c]
        assert press("\n") is press("spma\n", "[y/N] ") is press("\n") is press("eggs\n", "[y/N] ") is None
        d = press("y\n")
        assert "[1] ham  [2] spam  [3] eggs" in transcript[-1]
        assert [press("/q\n"), press("\x04")] == [d, d]
        # `input` misses a signal that comes between its prompt and its read, which no person is quick enough to send.
        time.sleep(0.5)
        press("\x03", "ended by quit\r\n")
        assert process.wait(60) == 0
    finally:
        process.kill()
        os.close(keyboard)
        os.close(terminal)
    screen = "".join(transcript).replace("\r\n", "\n")
    assert f"  | mail {a} \\x1b[2J\\x9b\\r\\x07\\u202e\n  | class> café\n" in screen
    assert not set("\x1b\x9b\r\x07\u202e") & set(screen)
    learner = ActiveLearner.load(tmp_path / "run.json", NaiveBayes(), TEXTS)
    assert dict(zip(learner.labeled_, learner.labels_, strict=True)) == {a: "spam", c: "eggs"}
    assert (learner.skipped_.tolist(), learner.pending_[0]) == ([b], d)


def test_the_guides_script_can_be_left_and_started_again(tmp_path, monkeypatch, capsys):
    guide = (Path(__file__).parents[2] / "docs/guide/active.md").read_text("utf8")
    (script,) = re.findall(r"```python\n(.*?)```", guide, re.DOTALL)
    monkeypatch.chdir(tmp_path)
    Path("messages.txt").write_text("\n".join(f"{word} offer{row}" for row in range(15) for word in ("lunch", "prize")))
    sittings = []
    for typed in ("1\n2\n1\n/q\n", "2\n" * 9):
        monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
        exec(script, names := {})
        learner = names["learner"]
        sittings.append(dict(zip(learner.labeled_, learner.labels_, strict=True)))
    assert sorted(sittings[0].values()) == ["ham", "ham", "spam"]
    assert sittings[0].items() < sittings[1].items()
    assert len(sittings[1]) == 12
    assert "[1] ham  [2] spam  (/s skip, /u undo, /q quit)" in "".join(capsys.readouterr())


@pytest.fixture
def ask(monkeypatch):
    def run(typed, X=("a", "b"), classes=(), **settings):
        monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
        return terminal_oracle(ActiveLearner(NaiveBayes(), X), classes, **settings)(0)

    return run


@pytest.mark.parametrize(
    ("classes", "typed", "label"),
    [
        ([5, 1], "1\n", 1),
        ([2.0, 0.0], "2\n", 2.0),
        ([0, 1], "cat\n-3\ny\n", -3),
        ([True, False], "maybe\nFalse\n", False),
        (["s", "q"], " q \n", "q"),
        (["2", "a"], "2\n", "2"),
        ([], "/x\n7\nyes\n", "7"),
        (["a"], "b\n", Reply.QUIT),
    ],
)
def test_what_is_typed_becomes_a_label_of_the_right_type(ask, classes, typed, label):
    reply = ask(typed, classes=classes)
    assert (reply, type(reply)) == (label, type(label))


@pytest.mark.parametrize(
    ("X", "shown"),
    [
        (np.array([[1.5, 2]]), "| 1.5, 2.0\n"),
        (sparse.csr_array([[0, 0, 0.25]]), "| 2: 0.25\n"),
        (pd.DataFrame({"age\x1b": [31], "height": [1.8]}), "| age\\x1b: 31\n  | height: 1.8\n"),
        (pl.DataFrame({"age": [31], "height": [1.8]}), "| age: 31\n  | height: 1.8\n"),
        (pd.Series(["a\u3000b\ud800"], index=[7], dtype=object), "| a\u3000b\\ud800\n"),
        (["x" * 5000], "x\n  | ... and 1,000 more characters\n"),
    ],
)
def test_rows_are_shown_as_text(ask, capsys, X, shown):
    ask("", X)
    assert shown in capsys.readouterr().out


def test_classes_and_a_custom_view_are_escaped_too(ask, capsys):
    assert ask("1\n", classes=["\x1b[31m"], show=lambda row: f"\x08{row}") == "\x1b[31m"
    assert "| \\x080\n[1] \\x1b[31m" in capsys.readouterr().out

"""Saved runs: a JSON file that is replaced whole, and is tied to its pool."""

import dataclasses
import json
import os
import shutil
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np

from hardcase._data import check_integer
from hardcase._persist.values import from_json, to_json
from hardcase.active._heterogeneity import Committee, ExpectedModelChange, Uncertainty
from hardcase.active._ledger import Ledger, read_positions
from hardcase.active._performance import ExpectedErrorReduction, ExpectedVarianceReduction
from hardcase.active._strategy import RandomQuery, Strategy
from hardcase.active._wrappers import Diverse, Representative

KIND, FORMAT = "hardcase.active", 1
_STRATEGIES: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        Committee,
        Diverse,
        ExpectedErrorReduction,
        ExpectedModelChange,
        ExpectedVarianceReduction,
        RandomQuery,
        Representative,
        Uncertainty,
    )
}


class Run(NamedTuple):
    pool: dict[str, Any]
    ledger: Ledger
    strategy: Strategy
    #: The random state is these two: each query draws from a stream of its own.
    seed: int
    n_queries: int
    marker: Any
    max_candidates: int | None


def write_run(path: str | os.PathLike[str], run: Run, overwrite: bool) -> None:
    history = [
        {"rows": list(step.positions), "labels": list(map(_write_label, step.labels))} for step in run.ledger.history
    ]
    document = {
        "kind": KIND,
        "format": FORMAT,
        "pool": run.pool,
        "strategy": _write_strategy(run.strategy),
        "random": {"seed": run.seed, "queries": run.n_queries},
        "unlabeled": _write_label(run.marker),
        "max_candidates": run.max_candidates,
        "pending": list(run.ledger.pending),
        "skipped": sorted(run.ledger.skipped),
        "history": history,
    }
    target = Path(path).resolve()
    if not overwrite and target.is_file() and _holds_other_answers(target, document, run.ledger):
        raise FileExistsError(
            f"{os.fspath(path)} holds answers or skips that this learner has not seen. Resume it with "
            "ActiveLearner.load, or choose another path, or discard them with save(path, overwrite=True)."
        )
    _replace(target, json.dumps(document) + "\n")


def _holds_other_answers(path: Path, document: dict[str, Any], ledger: Ledger) -> bool:
    contents = path.read_bytes()
    try:
        old = json.loads(contents)
        if not (old["history"] or old["skipped"]):
            return False
        is_ours = old["format"] == FORMAT and old["pool"] == document["pool"]
        unseen = set(old["skipped"]).difference(ledger.skipped, ledger.forgotten, ledger.answers)
        return bool(unseen) or not (is_ours and old["history"] == document["history"][: len(old["history"])])
    except (ValueError, LookupError, TypeError, RecursionError):
        return KIND.encode() in contents[:100]  # A damaged run may yet be mended by hand.


def _replace(path: Path, text: str) -> None:
    draft = path.with_name(f".{uuid4().hex}.tmp")
    try:
        with draft.open("x", encoding="ascii") as file:
            if path.exists():
                shutil.copymode(path, draft)
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        draft.unlink(missing_ok=True)
    if os.name == "posix":  # The new name is safe from a power cut only once its folder is written.
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def read_run(path: str | os.PathLike[str], pool: dict[str, Any], strategy: Strategy | None) -> Run:
    """The run in a file, which must belong to `pool`. A `strategy` replaces the file's."""
    contents = Path(path).read_bytes()
    try:
        return _read_document(json.loads(contents), pool, strategy)
    except _Refusal as error:
        raise ValueError(f"cannot load {os.fspath(path)}: {error}") from None
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError) as error:
        raise ValueError(f"cannot load {os.fspath(path)}: it is damaged, or is no saved run: {error!r:.200}") from error


class _Refusal(Exception):
    """The file is sound, but cannot be used as asked."""


def _read_document(document: Any, pool: dict[str, Any], strategy: Strategy | None) -> Run:
    if document["kind"] != KIND:
        raise ValueError(f"its kind is {document['kind']!r}")
    if check_integer("format", document["format"]) > FORMAT:
        raise _Refusal(f"it has format {document['format']}, and this release reads up to {FORMAT}: upgrade hardcase")
    if document["pool"] != pool:
        saved, given = ((each["rows"], each["columns"]) for each in (document["pool"], pool))
        difference = (
            "its values or their order differ, or one is sparse"
            if saved == given
            else f"its shape is {given}, not {saved}"
        )
        raise _Refusal(f"X must be the pool that the run was saved with, but {difference}")
    ledger = Ledger()
    for step in document["history"]:
        ledger.record(read_positions(step["rows"], pool["rows"]), from_json(step["labels"]))
    ledger.pending = dict.fromkeys(read_positions(document["pending"], pool["rows"]))
    ledger.skipped = set(read_positions(document["skipped"], pool["rows"]))
    groups = ledger.answers.keys(), ledger.pending.keys(), ledger.skipped
    if len(set().union(*groups)) != sum(map(len, groups)):
        raise ValueError("a row is more than one of answered, pending and skipped")
    return Run(
        pool,
        ledger,
        _read_strategy(document["strategy"]) if strategy is None else strategy,
        check_integer("seed", document["random"]["seed"], low=0, high=2**64 - 1),
        check_integer("queries", document["random"]["queries"], low=0),
        from_json(document["unlabeled"]),
        None if document["max_candidates"] is None else check_integer("max_candidates", document["max_candidates"]),
    )


def _write_label(label: Any) -> Any:
    if label is None or type(label) in (str, int, float, bool):
        return label
    return to_json(np.bytes_(label) if isinstance(label, bytes) else label, "the labels")


def _write_strategy(strategy: Any) -> dict[str, Any]:
    name = type(strategy).__name__
    if _STRATEGIES.get(name) is not type(strategy):
        return {"name": name, "settings": None}
    settings = {field.name: getattr(strategy, field.name) for field in dataclasses.fields(strategy)}
    plain = {
        key: _write_strategy(value) if key == "strategy" else np.asarray(value).item()
        for key, value in settings.items()
    }
    return {"name": name, "settings": plain}


def _read_strategy(description: dict[str, Any]) -> Strategy:
    name, settings = description["name"], description["settings"]
    if settings is None:
        raise _Refusal(f"it used {name!r}, a strategy of your own, so pass strategy= again")
    return _STRATEGIES[name](
        **{key: _read_strategy(value) if key == "strategy" else value for key, value in settings.items()}
    )

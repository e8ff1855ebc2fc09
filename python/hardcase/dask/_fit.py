"""Trees from counts that workers send, and forests whose trees they share out."""

from collections import defaultdict
from collections.abc import Iterator
from copy import deepcopy
from functools import partial, reduce
from typing import Any

import distributed
from sklearn.base import clone

from hardcase import _core
from hardcase._data import Data, check_integer, draw_seed, runtime
from hardcase.batches._batch import Named
from hardcase.dask._partitions import align, join
from hardcase.ensemble._forest import BaseForest
from hardcase.tree import DecisionTreeClassifier, RainForestClassifier
from hardcase.tree._scans import Reader, Vocabulary
from hardcase.tree._streamed import StreamedTree


def fit(estimator: Any, X: Data, y: Data, client: Any = None, *, sample_weight: Data = None) -> Any:
    """Fit a tree or a forest on a cluster, to the very model that one machine would give.

    For a tree, workers count their own rows and the counts are merged. Rows move only as a sample, and from nodes so
    small that their counts would be as large. For a forest, each worker gets all rows and grows its share of the
    trees. Either way the cluster holds the partitions during the fit, on disk where they pass its memory, and a lost
    worker's are computed again.

    Parameters
    ----------
    estimator : estimator
        A `DecisionTreeClassifier`, `RainForestClassifier`, `BOATClassifier`, or any of this package's forests. For a
        tree, ``n_jobs`` is the threads of each task, by default 1, and ``memory_limit`` bounds each set of counts.
    X : Dask array or frame of shape (n_samples, n_features)
        The rows.
    y : Dask array or series, or array-like, of shape (n_samples,)
        Their targets.
    client : distributed.Client, optional
        By default, the current one.
    sample_weight : Dask array or series, or array-like, of shape (n_samples,), optional
        Their weights.

    Returns
    -------
    estimator
        The same one, fitted. A tree also gets ``bytes_moved_``, a list with the bytes of the questions and the
        answers that passed between this process and the workers in each scan.
    """
    if not isinstance(estimator, DecisionTreeClassifier | BaseForest):
        raise TypeError(
            f"estimator must be one of hardcase's tree classifiers or forests; got a {type(estimator).__name__}. Fit "
            "others on one machine, and predict with hardcase.dask.predict."
        )
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None")
    client = client or distributed.get_client()
    columns = {"y": y} if sample_weight is None else {"y": y, "sample_weight": sample_weight}
    parts = align(X, columns, client)
    return (_fit_forest if isinstance(estimator, BaseForest) else _fit_tree)(estimator, parts, client)


def _fit_tree(estimator: Any, parts: list[Any], client: Any) -> Any:
    tree = estimator if isinstance(estimator, StreamedTree) else RainForestClassifier(**estimator.get_params())
    vocabulary = tree._vocabulary()
    for found in client.gather([client.submit(_discover, vocabulary, *each, pure=False) for each in enumerate(parts)]):
        vocabulary.absorb(found)
    workers = _Workers(client, parts, vocabulary, tree.n_jobs or 1)
    tree._fit_origin(workers, vocabulary)
    tree.n_scans_ += 1
    if tree is not estimator:
        vars(estimator).pop("feature_names_in_", None)
        vars(estimator).update({k: v for k, v in vars(tree).items() if k.endswith("_") and k not in tree._effort})
    estimator.bytes_moved_ = workers.bytes_moved
    return estimator


def _reader(vocabulary: Vocabulary, index: int, part: tuple[Any, ...]) -> Reader:
    def batches() -> Iterator[Named]:
        yield Named(part).called(f"partition {index}")

    return Reader(batches, vocabulary)


def _discover(empty: Vocabulary, index: int, part: tuple[Any, ...]) -> Vocabulary:
    vocabulary = deepcopy(empty)
    for _ in _reader(vocabulary, index, part).scan():
        pass
    return vocabulary


def _answer(question: bytes, known: Vocabulary, index: int, part: tuple[Any, ...], n_jobs: int) -> bytes:
    # Tasks of one worker share `known`, and a partition that has changed would add to it.
    vocabulary = deepcopy(known)
    vocabulary.weighs = False
    return _core.answer(question, index, _reader(vocabulary, index, part), runtime(n_jobs))


def _merge(question: bytes, first: bytes, second: bytes) -> bytes:
    return _core.merge_answers(question, first, second)


class _Workers:
    """What the core asks for counts. Each worker merges those of its own partitions, and sends one answer."""

    def __init__(self, client: Any, parts: list[Any], vocabulary: Vocabulary, n_jobs: int) -> None:
        self._client, self._parts, self._n_jobs = client, parts, n_jobs
        # What a task returns can be computed again after a worker is lost, which scattered data cannot.
        self._vocabulary = client.submit(deepcopy, vocabulary, pure=False)
        self.bytes_moved: list[int] = []

    def ask(self, question: bytes) -> bytes:
        shared, holders = self._client.submit(bytes, question, pure=False), self._client.who_has(self._parts)
        answers: dict[Any, list[Any]] = defaultdict(list)
        for index, part in enumerate(self._parts):
            holder = min(holders.get(part.key, ()), default=None)
            submit = partial(self._client.submit, workers=holder, allow_other_workers=holder is not None, pure=False)
            own = answers[holder]
            own.append(submit(_answer, shared, self._vocabulary, index, part, self._n_jobs))
            if len(own) == 2:
                own[:] = [submit(_merge, shared, *own)]
        self.bytes_moved.append(len(question) * len(answers))
        return reduce(partial(_merge, question), (self._fetch(answer) for [answer] in answers.values()))

    def _fetch(self, future: Any) -> bytes:
        answer = future.result()
        self.bytes_moved[-1] += len(answer)
        return answer


def _fit_forest(estimator: Any, parts: list[Any], client: Any) -> Any:
    if estimator.warm_start:
        raise ValueError("warm_start must be False on a cluster; got True")
    forest = clone(estimator).set_params(random_state=draw_seed(estimator.random_state))
    workers = list(client.nthreads())[: check_integer("n_estimators", forest.n_estimators)] or [None]
    rows = client.submit(_join_parts, parts, pure=False)
    grown = [
        client.submit(
            _grow, forest, rows, at, len(workers), workers=worker, allow_other_workers=bool(worker), pure=False
        )
        for at, worker in enumerate(workers)
    ]
    fitted = client.submit(_assemble, forest, rows, grown, pure=False).result()
    parameters = estimator.get_params(deep=False)
    vars(estimator).clear()
    vars(estimator).update(vars(fitted) | parameters)
    return estimator


def _join_parts(parts: list[tuple[Any, ...]]) -> tuple[Any, ...]:
    X, y, *weights = (join(list(column)) for column in zip(*parts, strict=True))
    return X, y, weights[0] if weights else None


def _grow(forest: Any, rows: tuple[Any, ...], part: int, n_parts: int) -> _core.Forest:
    return clone(forest)._grow_part(*rows, part, n_parts)


def _assemble(forest: Any, rows: tuple[Any, ...], grown: list[_core.Forest]) -> Any:
    return clone(forest)._fit_from_parts(*rows, grown)

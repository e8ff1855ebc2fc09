"""What every transfer method shares: the calling convention, and the way from scores to labels."""

import warnings
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from hardcase._data import Array, Data, read_labels
from hardcase._schemes import (
    Learner,
    SharedRows,
    count_rows,
    decisions,
    draw_counts,
    predict_codes,
    probabilities,
    read_rows,
    repeat_rows,
    select_rows,
)
from hardcase._schemes.seeding import seed_unseeded
from hardcase.model_selection._domains import read_domains
from hardcase.semi_supervised._base import SemiSupervisedClassifier


class Task(NamedTuple):
    """For each row: its class code or -1, the code of its domain, and whether that is the target."""

    codes: Array
    domains: Array
    is_target: Array

    @property
    def is_labeled(self) -> Array:
        return self.codes >= 0

    @property
    def is_example(self) -> Array:
        """Whether a row is a labelled one of a source."""
        return self.is_labeled & ~self.is_target


class Frozen:
    """A fitted model that answers in a scheme's class codes, as the members that the scheme fits do."""

    def __init__(self, model: Any, codes: Array) -> None:
        self.model, self.classes_ = model, codes

    def predict(self, X: Data) -> Array:
        known = np.asarray(self.model.classes_)
        order = known.argsort()
        return self.classes_[order[known.searchsorted(self.model.predict(X), sorter=order)]]

    @property
    def predict_proba(self) -> Any:
        return self.model.predict_proba

    @property
    def decision_function(self) -> Any:
        return self.model.decision_function


class TransferClassifier(SemiSupervisedClassifier):
    """A classifier for the target domain. Subclasses implement `_fit`, and `_predict_codes` on what `_read` gives."""

    __metadata_request__fit: ClassVar = {"sample_domain": True}
    _needs_target_labels = False

    def fit(self, X: Data, y: Data = None, sample_domain: Data = None) -> Self:
        """Learn from the sources and adapt to the target.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows of all domains.
        y : array-like of shape (n_samples,)
            Their labels, where known. It can be left out if no label is needed, as with frozen models.
        sample_domain : array-like of shape (n_samples,), default=None
            An integer id: 0 or more for a source, and negative for the target. By default the unlabelled rows are the
            target and the others are one source; or, if every model is frozen, all rows are the target.

        Returns
        -------
        self
            The fitted estimator.
        """
        # A fit that fails must not leave the old one half replaced and still in use.
        self.__dict__.pop("transduction_", None)
        X = self._read(X, reset=True)
        task = self._read_task(y, sample_domain, count_rows(X))
        codes = task.codes.copy()
        found = self._fit(X, task)
        if found is not None:
            codes[task.is_target & ~task.is_labeled] = found[~task.is_labeled[task.is_target]]
        if (rest := np.flatnonzero(codes < 0)).size:
            codes[rest] = self._predict_codes(select_rows(X, rest))
        self.transduction_: Array = self.classes_[codes]
        return self

    def predict(self, X: Data) -> Array:
        """The class of each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows of the target domain, seen in `fit` or new.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from `classes_`.
        """
        rows = self._read_queries(X)
        return self.classes_[self._predict_codes(rows)]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "transduction_")

    def _read(self, X: Data, *, reset: bool) -> Data:
        return read_rows(self, X, reset=reset)

    def _read_queries(self, X: Data) -> Data:
        check_is_fitted(self)
        return self._read(X, reset=False)

    def _fit(self, X: Data, task: Task) -> Array | None:
        """Return the class codes of the target's rows, if they come at no further cost."""
        raise NotImplementedError

    def _predict_codes(self, X: Data) -> Array:
        raise NotImplementedError

    def _source_models(self) -> Sequence[Any]:
        """The estimators that may be frozen."""
        return []

    def _seeded(self, estimator: Any) -> Any:
        return seed_unseeded(estimator, getattr(self, "random_state", None))

    def _learner(self, estimator: Any, name: str = "estimator", *, reseed: bool = False) -> Learner:
        """With `reseed` each copy gets a seed of its own. Otherwise only the seeds that are None are set."""
        learner = Learner(estimator if reseed else self._seeded(estimator), name, self.classes_, reseed=reseed)
        if learner.is_pairwise:
            raise ValueError(f"{name} must take features, not a precomputed kernel or distances; got {estimator!r}")
        if isinstance(estimator, FrozenEstimator):
            raise TypeError(f"{name} must not be frozen, since {type(self).__name__} works by fitting it")
        return learner

    def _in_codes(self, frozen: FrozenEstimator) -> Frozen:
        position = {label: code for code, label in enumerate(self.classes_.tolist())}
        return Frozen(frozen.estimator, np.array([position[label] for label in np.asarray(frozen.classes_).tolist()]))

    def _read_task(self, y: Data, sample_domain: Data, n_rows: int) -> Task:
        models = self._source_models()
        frozen = [model for model in models if isinstance(model, FrozenEstimator)]
        needs_source = not frozen or len(frozen) < len(models)
        if not frozen:
            codes = self._fit_labels(y, n_rows).codes
        else:
            codes = self._fit_labels_beside(frozen, np.full(n_rows, np.nan) if y is None else y, n_rows)
        if sample_domain is None:
            task = Task(codes, np.zeros(n_rows, int), (codes < 0) | (not needs_source))
        else:
            ids, domains, is_target = read_domains(sample_domain, n_rows)
            if ids.dtype.kind not in "iuf":
                raise TypeError(
                    f"sample_domain must be integers, negative for the target; got {ids[:3].tolist()}. To mark the "
                    "target alone, pass numpy.where(is_target, -1, 0)."
                )
            task = Task(codes, domains, is_target)
        self._check_task(task, needs_source)
        return task

    def _fit_labels_beside(self, frozen: list[FrozenEstimator], y: Data, n_rows: int) -> Array:
        """`_fit_labels`, where the classes are those of `y` and of the frozen models together."""
        for model in frozen:
            check_is_fitted(model.estimator)
        labels = read_labels(y, self.unlabeled, n_rows)
        known = [np.asarray(model.classes_) for model in frozen] + [labels.classes] * bool(labels.classes.size)
        if len({each.dtype.kind in "biuf" for each in known}) > 1:
            found = " and ".join(str(each[:3].tolist()) for each in known)
            raise TypeError(f"y and the frozen models must have labels of one type; got {found}")
        if self.unlabeled == "auto" and labels.marker == -1 and not read_labels(np.concatenate(known), -1).known.all():
            raise ValueError(
                "y holds -1, which is also a class of a frozen model: pass unlabeled=None if it is that class, and "
                "mark unlabelled rows with None or NaN"
            )
        if labels.classes.dtype.kind == "f" and labels.classes.size and known[0].dtype.kind in "iu":
            # They were floats only to sit beside NaN.
            known[-1] = labels.classes.astype(np.int64)
        merged = read_labels(np.concatenate(known), None)
        self.classes_, self.unlabeled_ = merged.classes, labels.marker
        return np.append(merged.codes[len(merged.codes) - labels.classes.size :], np.intp(-1))[labels.codes]

    def _check_task(self, task: Task, needs_source: bool) -> None:
        name = type(self).__name__
        if needs_source and not task.is_example.any():
            advice = " If a model is fitted already, wrap it in sklearn.frozen.FrozenEstimator."
            raise ValueError(
                f"{name} needs labelled source rows, whose sample_domain is 0 or more; got none."
                + advice * bool(self._source_models())
            )
        if not task.is_target.any():
            warnings.warn(
                f"There are no target rows, so {name} learns from the source alone. Mark the target by a negative "
                "sample_domain.",
                UserWarning,
                stacklevel=4,
            )
        elif self._needs_target_labels and not task.is_labeled[task.is_target].any():
            raise ValueError(
                f"{name} needs labelled target rows, marked by a negative sample_domain; got {task.is_target.sum()} "
                "target rows with no labels. LocallyWeightedEnsemble and CORALClassifier need none."
            )


class WithProbabilities(TransferClassifier):
    """A method whose answer is a distribution, from `_probabilities`."""

    def predict_proba(self, X: Data) -> Array:
        """The probability of each class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows of the target domain, seen in `fit` or new.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.
        """
        return self._probabilities(self._read_queries(X))

    def _probabilities(self, X: Data) -> Array:
        raise NotImplementedError

    def _predict_codes(self, X: Data) -> Array:
        return self._probabilities(X).argmax(axis=1)


class OneEstimator(TransferClassifier):
    """A method that fits one copy of `estimator`, and answers as that does on `_features`."""

    estimator: Any
    estimator_: Any

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, X: Data) -> Array:
        """The estimator's probabilities for rows of the target domain, in the order of `classes_`."""
        rows = self._read_queries(X)
        return probabilities(*self._pose(rows), len(self.classes_))

    @available_if(lambda self: hasattr(self.estimator, "decision_function"))
    def decision_function(self, X: Data) -> Array:
        """The estimator's scores for rows of the target domain: one for two classes, or else one for each class."""
        rows = self._read_queries(X)
        return one_column_if_binary(decisions(*self._pose(rows), len(self.classes_)))

    def _features(self, X: Data) -> Data:
        return X

    def _pose(self, X: Data) -> tuple[Any, Data]:
        return SharedRows(self._features(X)).pose(self.estimator_)

    def _predict_codes(self, X: Data) -> Array:
        return predict_codes(*self._pose(X))


def one_column_if_binary(scores: Array) -> Array:
    return (scores[:, 1] - scores[:, 0]) / 2 if scores.shape[1] == 2 else scores


def fit_weighted(learner: Learner, X: Data, codes: Array, weights: Array, seed: int) -> Any:
    """A copy fitted with these weights, or on rows drawn by them if it takes none."""
    if learner.takes_weights or np.ptp(weights[weights > 0]) == 0:
        return learner.fit(X, codes, weights, seed=seed).estimator
    counts = draw_counts(np.random.default_rng(seed), len(weights), round(weights.sum()), weights)
    return learner.fit(X, codes, rows=repeat_rows(counts), seed=seed).estimator

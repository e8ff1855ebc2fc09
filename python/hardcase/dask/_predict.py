"""Prediction, partition by partition."""

from typing import Any

import dask
import dask.array as da
import numpy as np
from sklearn.utils.validation import check_is_fitted

from hardcase._data import Array, Data
from hardcase.batches._batch import count_rows, naming
from hardcase.dask._partitions import split_rows


def predict(estimator: Any, X: Data) -> Any:
    """The predictions of any fitted estimator, as a lazy Dask array with a chunk for each partition.

    Parameters
    ----------
    estimator : estimator
        It is sent to each worker once.
    X : Dask array or frame of shape (n_samples, n_features)
        The rows.

    Returns
    -------
    Dask array of shape (n_samples,)
    """
    check_is_fitted(estimator)
    return _by_partition(estimator, "predict", X, np.empty(0, getattr(estimator, "classes_", np.empty(0)).dtype))


def predict_proba(estimator: Any, X: Data) -> Any:
    """`predict` for the probabilities, as a Dask array of shape (n_samples, n_classes)."""
    check_is_fitted(estimator)
    if not hasattr(estimator, "predict_proba"):
        raise TypeError(f"estimator must have predict_proba; got a {type(estimator).__name__} that has none")
    return _by_partition(estimator, "predict_proba", X, np.empty((0, len(estimator.classes_))))


def _by_partition(estimator: Any, method: str, X: Data, empty: Array) -> Any:
    model = dask.delayed(estimator, traverse=False)
    chunks = [
        da.from_delayed(dask.delayed(_call)(model, method, index, part, empty), (length, *empty.shape[1:]), meta=empty)
        for index, (part, length) in enumerate(zip(*split_rows(X), strict=True))
    ]
    return da.concatenate(chunks, allow_unknown_chunksizes=True)


def _call(estimator: Any, method: str, index: int, part: Data, empty: Array) -> Array:
    with naming(f"partition {index}"):
        return empty if count_rows(part) == 0 else getattr(estimator, method)(part).astype(empty.dtype, copy=False)

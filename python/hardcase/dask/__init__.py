"""Fitting and predicting on Dask arrays and frames. It needs the ``dask`` extra."""

from hardcase._data import needs_extra

with needs_extra("dask"):
    from hardcase.dask._fit import fit
    from hardcase.dask._predict import predict, predict_proba

__all__ = ["fit", "predict", "predict_proba"]

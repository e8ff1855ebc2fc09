//! `hardcase::guesses` for Python. Class codes and positions are `numpy.uintp`.

use hardcase::guesses::{self, Scores};
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use crate::runtime::to_py_err;

type Vector<'py, T> = Bound<'py, PyArray1<T>>;

#[pyfunction]
fn best_classes<'py>(
    py: Python<'py>,
    scores: PyReadonlyArray2<'py, f64>,
    kind: &str,
) -> PyResult<(Vector<'py, usize>, Vector<'py, f64>)> {
    let kind = match kind {
        "probabilities" => Scores::Probabilities,
        "log_probabilities" => Scores::LogProbabilities,
        _ => Scores::Decisions,
    };
    let (classes, confidence) = guesses::best_classes(scores.as_array(), kind).map_err(to_py_err)?;
    Ok((classes.into_pyarray(py), confidence.into_pyarray(py)))
}

#[pyfunction]
fn most_confident<'py>(
    py: Python<'py>,
    classes: PyReadonlyArray1<'py, usize>,
    confidence: PyReadonlyArray1<'py, f64>,
    quotas: Vec<usize>,
) -> PyResult<Vector<'py, usize>> {
    let kept = guesses::most_confident(classes.as_slice()?, confidence.as_slice()?, &quotas);
    Ok(kept.map_err(to_py_err)?.into_pyarray(py))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(best_classes, module)?)?;
    module.add_function(wrap_pyfunction!(most_confident, module)?)
}

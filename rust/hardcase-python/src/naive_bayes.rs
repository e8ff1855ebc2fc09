//! `hardcase::naive_bayes` for Python.

use hardcase::naive_bayes::{self, Membership, Statistics};
use numpy::{IntoPyArray, PyArray2, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::data::Matrix;
use crate::runtime::Runtime;

type Table<'py> = Bound<'py, PyArray2<f64>>;

/// A name, and the fields of that variant of [`Statistics`].
enum HeldStatistics<'py> {
    Counts,
    Flags(f64),
    Moments(PyReadonlyArray1<'py, f64>, PyReadonlyArray1<'py, bool>),
    Categories(PyReadonlyArray1<'py, u32>),
}

impl<'py> FromPyObject<'_, 'py> for HeldStatistics<'py> {
    type Error = PyErr;

    fn extract(tuple: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        Ok(match tuple.get_item(0)?.extract::<String>()?.as_str() {
            "counts" => Self::Counts,
            "flags" => Self::Flags(tuple.get_item(1)?.extract()?),
            "moments" => Self::Moments(tuple.get_item(1)?.extract()?, tuple.get_item(2)?.extract()?),
            "categories" => Self::Categories(tuple.get_item(1)?.extract()?),
            other => return Err(PyValueError::new_err(format!("statistics must be of a known kind; got {other}"))),
        })
    }
}

impl HeldStatistics<'_> {
    fn view(&self) -> PyResult<Statistics<'_>> {
        Ok(match self {
            Self::Counts => Statistics::Counts,
            Self::Flags(threshold) => Statistics::Flags { threshold: *threshold },
            Self::Moments(origin, is_flag) => {
                Statistics::Moments { origin: origin.as_slice()?, is_flag: is_flag.as_slice()? }
            }
            Self::Categories(sizes) => Statistics::Categories { sizes: sizes.as_slice()? },
        })
    }
}

#[derive(FromPyObject)]
enum HeldMembership<'py> {
    Hard(PyReadonlyArray1<'py, u32>, Option<PyReadonlyArray1<'py, f64>>, usize),
    Soft(PyReadonlyArray2<'py, f64>),
}

#[pyfunction]
fn class_sums<'py>(
    py: Python<'py>,
    x: Matrix,
    statistics: HeldStatistics,
    membership: HeldMembership,
    runtime: Runtime,
) -> PyResult<Table<'py>> {
    let membership = match &membership {
        HeldMembership::Hard(classes, weights, n_classes) => Membership::Hard {
            classes: classes.as_slice()?,
            weights: weights.as_ref().map(|weights| weights.as_slice()).transpose()?,
            n_classes: *n_classes,
        },
        HeldMembership::Soft(table) => Membership::Soft(table.as_array()),
    };
    let (x, statistics) = (x.features()?, statistics.view()?);
    Ok(runtime.run(py, |ctx| naive_bayes::class_sums(x, statistics, membership, ctx))?.into_pyarray(py))
}

#[pyfunction]
fn class_scores<'py>(
    py: Python<'py>,
    x: Matrix,
    statistics: HeldStatistics,
    parameters: PyReadonlyArray2<f64>,
    intercepts: PyReadonlyArray1<f64>,
    runtime: Runtime,
) -> PyResult<Table<'py>> {
    let (x, statistics) = (x.features()?, statistics.view()?);
    let (parameters, intercepts) = (parameters.as_array(), intercepts.as_slice()?);
    Ok(runtime.run(py, |ctx| naive_bayes::class_scores(x, statistics, parameters, intercepts, ctx))?.into_pyarray(py))
}

#[pyfunction]
fn column_ranges<'py>(py: Python<'py>, x: Matrix, runtime: Runtime) -> PyResult<Table<'py>> {
    let x = x.features()?;
    Ok(runtime.run(py, |ctx| naive_bayes::column_ranges(x, ctx))?.into_pyarray(py))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(class_sums, module)?)?;
    module.add_function(wrap_pyfunction!(class_scores, module)?)?;
    module.add_function(wrap_pyfunction!(column_ranges, module)?)
}

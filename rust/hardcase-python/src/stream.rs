//! `hardcase::stream` for Python.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use hardcase::stream::{Batch, Method, Origin, Source, StreamParams, Values, Workers};
use hardcase::{Error, Result};
use numpy::{PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::runtime::{Runtime, to_py_err};
use crate::tree::{Growth, Tree};

/// `hardcase.tree._scans.Coded`.
#[derive(FromPyObject)]
struct Coded<'py> {
    matrix: Floats<'py>,
    codes: PyReadonlyArray1<'py, u32>,
    weights: Option<PyReadonlyArray1<'py, f64>>,
    n_categories: PyReadonlyArray1<'py, u32>,
}

#[derive(FromPyObject)]
enum Floats<'py> {
    Single(PyReadonlyArray2<'py, f32>),
    Double(PyReadonlyArray2<'py, f64>),
}

impl Coded<'_> {
    fn batch(&self) -> PyResult<Batch<'_>> {
        let x: Values<'_> = match &self.matrix {
            Floats::Single(x) => x.as_array().into(),
            Floats::Double(x) => x.as_array().into(),
        };
        let batch = Batch::new(x, self.codes.as_slice()?).categories(self.n_categories.as_slice()?);
        self.weights.as_ref().map_or(Ok(batch), |weights| Ok(batch.weights(weights.as_slice()?)))
    }
}

/// An exception passes through the core inside an I/O error, and comes out as itself.
fn raised(error: PyErr) -> Error {
    Error::Io(error.into())
}

/// An object with the methods of [`Source`], or with that of [`Workers`].
struct Foreign(Py<PyAny>);

impl Source for Foreign {
    fn scan(&mut self, visit: &mut (dyn FnMut(Batch<'_>) -> Result<()> + Send)) -> Result<()> {
        Python::attach(|py| {
            for item in self.0.bind(py).call_method0("scan").and_then(|items| items.try_iter()).map_err(raised)? {
                let coded: Coded<'_> = item.and_then(|item| item.extract()).map_err(raised)?;
                let batch = coded.batch().map_err(raised)?;
                py.detach(|| visit(batch))?;
            }
            Ok(())
        })
    }

    fn name(&self, batch: usize) -> String {
        Python::attach(|py| self.0.call_method1(py, "name", (batch,))?.extract(py)).unwrap_or_default()
    }
}

impl Workers for Foreign {
    fn ask(&mut self, question: &[u8]) -> Result<Vec<u8>> {
        Python::attach(|py| self.0.call_method1(py, "ask", (question,))?.extract(py)).map_err(raised)
    }
}

/// `hardcase.tree._streamed.Resources`.
#[derive(FromPyObject)]
struct Resources {
    max_bins: Option<usize>,
    sample_size: Option<usize>,
    memory_limit: usize,
    spill_dir: Option<PathBuf>,
    seed: u64,
}

/// The parameters, the costs, and the ranks of the classes and of each column's categories.
type Decided = (Growth, Vec<f64>, Vec<u32>, BTreeMap<usize, Vec<u32>>);

/// Surveys `origin`, has `decide` turn the number of rows into what is [`Decided`], and grows the tree. With it come
/// the scans, the rows spilled, and the guesses verified and rebuilt.
#[pyfunction]
fn fit_stream(
    py: Python<'_>,
    origin: Py<PyAny>,
    resources: Resources,
    decide: Py<PyAny>,
    runtime: Runtime,
) -> PyResult<(Tree, usize, u64, usize, usize)> {
    let Resources { max_bins, sample_size, memory_limit, spill_dir, seed } = resources;
    let method = sample_size.map_or(Method::RainForest { max_bins }, |sample_size| Method::Boat { sample_size });
    let params = StreamParams { method, memory_limit, spill_dir, seed };
    let (is_remote, mut foreign) = (origin.bind(py).hasattr("ask")?, Foreign(origin));
    let streamed = runtime.run(py, |ctx| {
        let mut origin = if is_remote { Origin::Workers(&mut foreign) } else { Origin::Source(&mut foreign) };
        let mut survey = params.survey(origin.reborrow(), ctx)?;
        let decided = Python::attach(|py| decide.call1(py, (survey.n_rows(),))?.extract(py));
        let (growth, costs, class_ranks, category_ranks): Decided = decided.map_err(raised)?;
        survey.rank_classes(class_ranks)?;
        category_ranks.into_iter().try_for_each(|(column, ranks)| survey.rank_categories(column, ranks))?;
        params.grow(survey, &growth.into(), Some(&costs), origin, ctx)
    })?;
    Ok((Tree(Arc::new(streamed.tree)), streamed.n_scans, streamed.n_spilled, streamed.n_verified, streamed.n_rebuilt))
}

#[pyfunction]
fn answer<'py>(
    py: Python<'py>,
    question: &[u8],
    part: usize,
    source: Py<PyAny>,
    runtime: Runtime,
) -> PyResult<Bound<'py, PyBytes>> {
    let mut source = Foreign(source);
    Ok(PyBytes::new(py, &runtime.run(py, |ctx| hardcase::stream::answer(question, part, &mut source, ctx))?))
}

#[pyfunction]
fn merge_answers<'py>(py: Python<'py>, question: &[u8], first: &[u8], second: &[u8]) -> PyResult<Bound<'py, PyBytes>> {
    Ok(PyBytes::new(py, &py.detach(|| hardcase::stream::merge(question, first, second)).map_err(to_py_err)?))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(fit_stream, module)?)?;
    module.add_function(wrap_pyfunction!(answer, module)?)?;
    module.add_function(wrap_pyfunction!(merge_answers, module)?)
}

//! `hardcase::graph` for Python.

use hardcase::data::Features;
use hardcase::graph::{self, Bandwidth, Convergence, Graph, HeatKernel, Labeling, Method, PropagationParams, Stopping};
use ndarray::Array2;
use numpy::{IntoPyArray, PyArray1, PyArray2, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use crate::data::{Matrix, csr_parts};
use crate::neighbors::{NeighborIndex, Search};
use crate::runtime::Runtime;

/// A number of neighbours; a bandwidth; and whether all pairs are joined.
#[derive(FromPyObject, IntoPyObject)]
struct Kernel(usize, Width, bool);

#[derive(FromPyObject, IntoPyObject)]
enum Width {
    Named(String),
    Length(f64),
}

impl From<Kernel> for HeatKernel {
    fn from(Kernel(n_neighbors, width, complete): Kernel) -> Self {
        let bandwidth = match width {
            Width::Named(name) if name == "local" => Bandwidth::Local,
            Width::Named(_) => Bandwidth::Global,
            Width::Length(length) => Bandwidth::Fixed(length),
        };
        Self { n_neighbors, bandwidth, complete }
    }
}

/// A dict with a method's name and its fields.
fn read_method(rule: &Bound<'_, PyAny>) -> PyResult<Method> {
    let field = |name| rule.get_item(name);
    Ok(match field("name")?.extract::<String>()?.as_str() {
        "spreading" => Method::Spreading { alpha: field("alpha")?.extract()? },
        "harmonic" => Method::Harmonic {
            label_weight: field("label_weight")?.extract()?,
            class_mass: field("class_mass")?.extract()?,
        },
        "poisson" => Method::Poisson { class_prior: field("class_prior")?.extract()? },
        _ => Method::MinCut,
    })
}

#[derive(IntoPyObject)]
struct Labeled<'py> {
    distributions: Bound<'py, PyArray2<f64>>,
    scores: Bound<'py, PyArray2<f64>>,
    unreached: Bound<'py, PyArray1<bool>>,
    priors: Bound<'py, PyArray1<f64>>,
    n_iter: usize,
    error: f64,
    converged: bool,
}

#[pyfunction]
fn graph_search(n_rows: usize) -> Search {
    graph::index_params(n_rows).into()
}

#[pyfunction]
fn heat_graph<'py>(
    py: Python<'py>,
    index: &NeighborIndex,
    kernel: Kernel,
    runtime: Runtime,
) -> PyResult<(Bound<'py, PyAny>, Width, f64)> {
    // The copy takes the search structure with it when it goes, leaving the memory to the solver.
    let affinity = runtime.run(py, |ctx| HeatKernel::from(kernel).fit(&(*index.0).clone(), ctx))?;
    let width = match affinity.kernel.bandwidth {
        Bandwidth::Fixed(length) => Width::Length(length),
        _ => Width::Named("local".into()),
    };
    let weights = match affinity.graph.into_weights() {
        Features::Sparse64(weights) => csr_parts(py, weights)?,
        Features::Dense64(weights) => Array2::from(weights).into_pyarray(py).into_any(),
        _ => unreachable!("a graph's weights are f64"),
    };
    Ok((weights, width, affinity.recall))
}

#[pyfunction]
fn heat_links<'py>(
    py: Python<'py>,
    index: &NeighborIndex,
    kernel: Kernel,
    x: Matrix,
    runtime: Runtime,
) -> PyResult<Bound<'py, PyAny>> {
    let x = x.features()?;
    csr_parts(py, runtime.run(py, |ctx| HeatKernel::from(kernel).links(&index.0, x, ctx))?)
}

#[pyfunction]
fn heat_average<'py>(
    py: Python<'py>,
    index: &NeighborIndex,
    kernel: Kernel,
    x: Matrix,
    distributions: PyReadonlyArray2<f64>,
    priors: Vec<f64>,
    runtime: Runtime,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let (kernel, x, distributions) = (HeatKernel::from(kernel), x.features()?, distributions.as_array());
    Ok(runtime.run(py, |ctx| kernel.average(&index.0, x, distributions, &priors, ctx))?.into_pyarray(py))
}

#[pyfunction]
fn clean_graph<'py>(py: Python<'py>, weights: Matrix, runtime: Runtime) -> PyResult<Bound<'py, PyAny>> {
    let weights = weights.features()?;
    csr_parts(py, runtime.run(py, |ctx| Graph::new(weights, ctx)?.into_sparse(ctx))?)
}

#[pyfunction]
fn propagate<'py>(
    py: Python<'py>,
    weights: Matrix,
    y: PyReadonlyArray1<i32>,
    #[pyo3(from_py_with = read_method)] method: Method,
    tol: f64,
    max_iter: usize,
    runtime: Runtime,
) -> PyResult<Labeled<'py>> {
    let (params, weights) = (PropagationParams { method, stopping: Stopping { tol, max_iter } }, weights.features()?);
    let y: Vec<Option<u32>> = y.as_array().iter().map(|&class| class.try_into().ok()).collect();
    let labeling = runtime.run(py, |ctx| params.fit(&Graph::new(weights, ctx)?, &y, ctx))?;
    let Convergence { n_iter, error, converged } = labeling.convergence;
    Ok(Labeled {
        distributions: labeling.distributions.into_pyarray(py),
        scores: labeling.scores.into_pyarray(py),
        unreached: labeling.unreached.into_pyarray(py),
        priors: labeling.priors.into_pyarray(py),
        n_iter,
        error,
        converged,
    })
}

#[pyfunction]
fn average_distributions<'py>(
    py: Python<'py>,
    distributions: PyReadonlyArray2<f64>,
    priors: Vec<f64>,
    links: Matrix,
    runtime: Runtime,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let (distributions, links) = (distributions.as_array(), links.features()?);
    Ok(runtime.run(py, |ctx| Labeling::average(distributions, &priors, &links, ctx))?.into_pyarray(py))
}

#[pyfunction]
fn smooth_scores<'py>(
    py: Python<'py>,
    weights: Matrix,
    scores: PyReadonlyArray2<f64>,
    alpha: f64,
    tol: f64,
    runtime: Runtime,
) -> PyResult<(Bound<'py, PyArray2<f64>>, bool)> {
    let (weights, mut scores) = (weights.features()?, scores.as_array().as_standard_layout().into_owned());
    let stopping = Stopping { tol, ..Default::default() };
    let ended =
        runtime.run(py, |ctx| graph::smooth_scores(&Graph::new(weights, ctx)?, &mut scores, alpha, stopping, ctx))?;
    Ok((scores.into_pyarray(py), ended.converged))
}

#[pyclass(frozen, module = "hardcase._core")]
struct Pseudoinverse(graph::Pseudoinverse);

#[pymethods]
impl Pseudoinverse {
    #[new]
    fn new(py: Python<'_>, weights: Matrix, runtime: Runtime) -> PyResult<Self> {
        let weights = weights.features()?;
        runtime.run(py, |ctx| graph::Pseudoinverse::new(&Graph::new(weights, ctx)?, ctx)).map(Self)
    }

    fn components<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<u32>> {
        PyArray1::from_slice(py, self.0.components())
    }

    fn apply<'py>(
        &self,
        py: Python<'py>,
        columns: PyReadonlyArray2<f64>,
        tol: f64,
        runtime: Runtime,
    ) -> PyResult<(Bound<'py, PyArray2<f64>>, bool)> {
        let mut columns = columns.as_array().to_owned();
        let ended = runtime.run(py, |ctx| self.0.apply(&mut columns, Stopping { tol, ..Default::default() }, ctx))?;
        Ok((columns.into_pyarray(py), ended.converged))
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Pseudoinverse>()?;
    module.add_function(wrap_pyfunction!(average_distributions, module)?)?;
    module.add_function(wrap_pyfunction!(clean_graph, module)?)?;
    module.add_function(wrap_pyfunction!(graph_search, module)?)?;
    module.add_function(wrap_pyfunction!(heat_average, module)?)?;
    module.add_function(wrap_pyfunction!(heat_graph, module)?)?;
    module.add_function(wrap_pyfunction!(heat_links, module)?)?;
    module.add_function(wrap_pyfunction!(propagate, module)?)?;
    module.add_function(wrap_pyfunction!(smooth_scores, module)?)
}

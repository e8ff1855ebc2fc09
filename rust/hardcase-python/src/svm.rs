//! `hardcase::svm` for Python.

use std::sync::OnceLock;

use hardcase::Error;
use hardcase::data::{Dense, Features, Real};
use hardcase::svm::{self, Convergence, Expansion, Gamma, Kernel, Loss, Penalty, Stop};
use numpy::{Element, IntoPyArray, PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2, ToPyArray};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::data::{Matrix, csr_parts};
use crate::persist::portable_methods;
use crate::runtime::Runtime;

type Weights<'py> = Option<PyReadonlyArray1<'py, f64>>;
type Scores<'py> = PyResult<Bound<'py, PyArray2<f64>>>;
type Classes<'py> = PyResult<Bound<'py, PyArray1<u32>>>;

fn slice<'a>(weights: &'a Weights) -> PyResult<Option<&'a [f64]>> {
    Ok(weights.as_ref().map(|weights| weights.as_slice()).transpose()?)
}

/// The fields of `SvcParams`, which Python has checked. A `gamma` of `None` is the scale rule.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct KernelOptions {
    c: f64,
    kernel: String,
    gamma: Option<f64>,
    coef0: f64,
    degree: u32,
    class_weight: Option<Vec<f64>>,
    tol: f64,
    max_iter: Option<u64>,
    working_set_size: Option<usize>,
    shrinking: bool,
    cache_size: f64,
    break_ties: bool,
}

impl From<KernelOptions> for svm::SvcParams {
    fn from(options: KernelOptions) -> Self {
        let KernelOptions { c, coef0, degree, tol, max_iter, working_set_size, shrinking, cache_size, .. } = options;
        let gamma = options.gamma.map_or(Gamma::Scale, Gamma::Value);
        let kernel = match options.kernel.as_str() {
            "linear" => Kernel::Linear,
            "poly" => Kernel::Polynomial { gamma, coef0, degree },
            "rbf" => Kernel::Rbf { gamma },
            "sigmoid" => Kernel::Sigmoid { gamma, coef0 },
            _ => Kernel::Precomputed,
        };
        let (class_weight, break_ties) = (options.class_weight, options.break_ties);
        Self { c, kernel, class_weight, tol, max_iter, working_set_size, shrinking, cache_size, break_ties }
    }
}

/// The steps, the violation and the reason for stopping of each machine.
fn endings(all: &[Convergence]) -> Vec<(u64, f64, &'static str)> {
    let name = |stop| match stop {
        Stop::Converged => "converged",
        Stop::MaxIter => "max_iter",
        Stop::Precision => "precision",
    };
    all.iter().map(|each| (each.iterations, each.violation, name(each.stop))).collect()
}

/// The kernel as scikit-learn's parameters.
fn kernel_parameters<'py>(py: Python<'py>, expansion: &Expansion) -> PyResult<Bound<'py, PyDict>> {
    let (name, gamma, coef0, degree) = match expansion.kernel() {
        Kernel::Linear => ("linear", None, None, None),
        Kernel::Polynomial { gamma, coef0, degree } => ("poly", Some(gamma), Some(coef0), Some(degree)),
        Kernel::Rbf { gamma } => ("rbf", Some(gamma), None, None),
        Kernel::Sigmoid { gamma, coef0 } => ("sigmoid", Some(gamma), Some(coef0), None),
        Kernel::Precomputed => ("precomputed", None, None, None),
    };
    let parameters = PyDict::new(py);
    parameters.set_item("kernel", name)?;
    gamma.map(|gamma| parameters.set_item("gamma", gamma)).transpose()?;
    coef0.map(|coef0| parameters.set_item("coef0", coef0)).transpose()?;
    degree.map(|degree| parameters.set_item("degree", degree)).transpose()?;
    Ok(parameters)
}

/// A copy of the support vectors: an array, the parts of a CSR matrix, or `None`.
fn support_vectors<'py>(py: Python<'py>, expansion: &Expansion) -> PyResult<Option<Bound<'py, PyAny>>> {
    fn array<'py, T: Element + Real>(py: Python<'py>, rows: &Dense<T>) -> PyResult<Bound<'py, PyAny>> {
        Ok(rows.values().to_pyarray(py).reshape(rows.shape())?.into_any())
    }
    let convert = |vectors: &Features| match vectors {
        Features::Dense32(rows) => array(py, rows),
        Features::Dense64(rows) => array(py, rows),
        Features::Sparse32(rows) => csr_parts(py, rows.view()),
        Features::Sparse64(rows) => csr_parts(py, rows.view()),
    };
    expansion.vectors().map(convert).transpose()
}

/// A class for a model, with the methods that all have, those of an `expansion` and `predict` if named, and its own.
macro_rules! model_class {
    ($name:ident { $($own:tt)* }) => {
        #[pyclass(frozen, module = "hardcase._core")]
        struct $name(svm::$name);

        portable_methods!(svm::$name, impl $name {
            fn decision_function<'py>(&self, py: Python<'py>, x: Matrix<'py>, runtime: Runtime) -> Scores<'py> {
                let x = x.features()?;
                Ok(runtime.run(py, |ctx| self.0.decision_function(&x, ctx))?.into_pyarray(py))
            }

            $($own)*
        });
    };
    ($name:ident predict { $($own:tt)* }) => {
        model_class!($name {
            fn predict<'py>(&self, py: Python<'py>, x: Matrix<'py>, runtime: Runtime) -> Classes<'py> {
                let x = x.features()?;
                Ok(runtime.run(py, |ctx| self.0.predict(&x, ctx))?.into_pyarray(py))
            }

            $($own)*
        });
    };
    ($name:ident expansion $($more:ident)? { $($own:tt)* }) => {
        model_class!($name $($more)? {
            fn endings(&self) -> Vec<(u64, f64, &'static str)> {
                endings(self.0.expansion().convergence())
            }

            fn intercepts<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
                self.0.expansion().intercepts().to_pyarray(py)
            }

            fn kernel<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
                kernel_parameters(py, self.0.expansion())
            }

            fn support<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<u32>> {
                self.0.expansion().support().to_pyarray(py)
            }

            fn vectors<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
                support_vectors(py, self.0.expansion())
            }

            fn dual_coef<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
                csr_parts(py, self.0.expansion().dual_coef().view())
            }

            $($own)*
        });
    };
}

model_class!(Svc expansion predict {
    fn n_support(&self) -> &[u32] {
        self.0.n_support()
    }

    fn break_ties(&self) -> bool {
        self.0.break_ties()
    }

    fn pair_outputs<'py>(&self, py: Python<'py>, x: Matrix<'py>, runtime: Runtime) -> Scores<'py> {
        let x = x.features()?;
        Ok(runtime.run(py, |ctx| self.0.expansion().evaluate(&x, ctx))?.into_pyarray(py))
    }
});

model_class!(TransductiveSvc expansion predict {
    fn transduction<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<u32>> {
        self.0.transduction().to_pyarray(py)
    }
});

model_class!(Correction expansion {});

model_class!(LinearSvc predict {
    fn endings(&self) -> Vec<(u64, f64, &'static str)> {
        endings(self.0.convergence())
    }

    fn intercepts<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
        self.0.intercepts().to_pyarray(py)
    }

    fn coef<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray2<f64>> {
        self.0.coef().to_pyarray(py)
    }
});

#[pyfunction]
fn fit_svc(
    py: Python<'_>,
    x: Matrix<'_>,
    y: PyReadonlyArray1<'_, u32>,
    weights: Weights<'_>,
    options: KernelOptions,
    runtime: Runtime,
) -> PyResult<Svc> {
    let (x, y, weights, params) = (x.features()?, y.as_slice()?, slice(&weights)?, svm::SvcParams::from(options));
    runtime.run(py, |ctx| params.fit(&x, y, weights, ctx)).map(Svc)
}

/// `kernel` takes two arrays of positions, and returns a C-ordered float32 array of that shape.
#[pyfunction]
fn fit_svc_with_kernel(
    py: Python<'_>,
    kernel: Py<PyAny>,
    y: PyReadonlyArray1<'_, u32>,
    weights: Weights<'_>,
    options: KernelOptions,
    runtime: Runtime,
) -> PyResult<Svc> {
    let (y, weights, params, raised) =
        (y.as_slice()?, slice(&weights)?, svm::SvcParams::from(options), OnceLock::new());
    let call = |rows: &[usize], columns: &[usize], out: &mut [f32]| {
        let called = Python::attach(|py| {
            let values = kernel.bind(py).call1((rows.to_pyarray(py), columns.to_pyarray(py)))?;
            let values = values.extract::<PyReadonlyArray2<f32>>()?;
            out.iter_mut().zip(values.as_slice()?).for_each(|(out, value)| *out = *value);
            Ok(())
        });
        called.map_err(|error: PyErr| {
            drop(raised.set(error));
            Error::Cancelled
        })
    };
    let result = runtime.run(py, |ctx| params.fit_with_kernel(&call, y, weights, ctx));
    raised.into_inner().map_or(result.map(Svc), Err)
}

/// `y` is -1 for unlabelled rows, and `unlabeled` is their cost and the class prior.
#[pyfunction]
fn fit_transductive_svc(
    py: Python<'_>,
    x: Matrix<'_>,
    y: PyReadonlyArray1<'_, i32>,
    weights: Weights<'_>,
    options: KernelOptions,
    unlabeled: (Option<f64>, Option<Vec<f64>>),
    runtime: Runtime,
) -> PyResult<TransductiveSvc> {
    let y = Vec::from_iter(y.as_array().iter().map(|&class| u32::try_from(class).ok()));
    let params = svm::TransductiveSvcParams { svc: options.into(), c_unlabeled: unlabeled.0, class_prior: unlabeled.1 };
    let (x, weights) = (x.features()?, slice(&weights)?);
    runtime.run(py, |ctx| params.fit(&x, &y, weights, ctx)).map(TransductiveSvc)
}

#[pyfunction]
fn fit_svc_correction(
    py: Python<'_>,
    x: Matrix<'_>,
    signs: PyReadonlyArray2<'_, f64>,
    scores: PyReadonlyArray2<'_, f64>,
    weights: Weights<'_>,
    options: KernelOptions,
    runtime: Runtime,
) -> PyResult<Correction> {
    let (x, signs, scores, weights) = (x.features()?, signs.as_array(), scores.as_array(), slice(&weights)?);
    let params = svm::SvcParams::from(options);
    runtime.run(py, |ctx| params.fit_correction(&x, signs, scores, weights, ctx)).map(Correction)
}

/// The fields of `LinearSvcParams`.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct LinearOptions {
    c: f64,
    squared: bool,
    l1: bool,
    dual: Option<bool>,
    intercept_scaling: Option<f64>,
    class_weight: Option<Vec<f64>>,
    tol: f64,
    max_iter: u64,
    seed: u64,
}

#[pyfunction]
fn fit_linear_svc(
    py: Python<'_>,
    x: Matrix<'_>,
    y: PyReadonlyArray1<'_, u32>,
    weights: Weights<'_>,
    options: LinearOptions,
    runtime: Runtime,
) -> PyResult<LinearSvc> {
    let LinearOptions { c, squared, l1, dual, intercept_scaling, class_weight, tol, max_iter, seed } = options;
    let loss = if squared { Loss::SquaredHinge } else { Loss::Hinge };
    let penalty = if l1 { Penalty::L1 } else { Penalty::L2 };
    let params = svm::LinearSvcParams { c, loss, penalty, dual, intercept_scaling, class_weight, tol, max_iter, seed };
    let (x, y, weights) = (x.features()?, y.as_slice()?, slice(&weights)?);
    runtime.run(py, |ctx| params.fit(&x, y, weights, ctx)).map(LinearSvc)
}

/// The weights, the solution, the passes made, and whether they were enough.
type Solved<'py> = (Bound<'py, PyArray1<f64>>, Bound<'py, PyArray1<f64>>, u64, bool);

#[pyfunction]
#[expect(clippy::too_many_arguments, reason = "they are the fields of `LinearDual`")]
fn solve_linear_dual<'py>(
    py: Python<'py>,
    x: Matrix<'py>,
    targets: PyReadonlyArray1<'py, f64>,
    low: PyReadonlyArray1<'py, f64>,
    high: PyReadonlyArray1<'py, f64>,
    tol: f64,
    max_iter: u64,
    seed: u64,
    runtime: Runtime,
) -> PyResult<Solved<'py>> {
    let (x, targets, low, high) = (x.features()?, targets.as_slice()?, low.as_slice()?, high.as_slice()?);
    let dual = svm::LinearDual { targets, low, high, tol, max_iter, seed };
    let (weights, values, ending) = runtime.run(py, |ctx| dual.solve(&x, ctx))?;
    Ok((weights.into_pyarray(py), values.into_pyarray(py), ending.iterations, ending.stop == Stop::Converged))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Svc>()?;
    module.add_class::<LinearSvc>()?;
    module.add_class::<Correction>()?;
    module.add_class::<TransductiveSvc>()?;
    module.add_function(wrap_pyfunction!(fit_svc, module)?)?;
    module.add_function(wrap_pyfunction!(fit_svc_with_kernel, module)?)?;
    module.add_function(wrap_pyfunction!(fit_svc_correction, module)?)?;
    module.add_function(wrap_pyfunction!(solve_linear_dual, module)?)?;
    module.add_function(wrap_pyfunction!(fit_linear_svc, module)?)?;
    module.add_function(wrap_pyfunction!(fit_transductive_svc, module)?)
}

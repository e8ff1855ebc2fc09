//! `hardcase::tree` for Python.

use std::sync::Arc;

use hardcase::tree::{Criterion, MaxFeatures, Split, Training, TreeParams};
use numpy::{IntoPyArray, PyArray1, PyArray2, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::data::Matrix;
use crate::persist::portable_methods;
use crate::runtime::Runtime;

/// `hardcase.tree._inputs.Examples`.
#[derive(FromPyObject)]
pub struct Examples<'py> {
    matrix: Matrix<'py>,
    target: Target<'py>,
    weights: Option<PyReadonlyArray1<'py, f64>>,
    costs: Option<PyReadonlyArray1<'py, f64>>,
    n_categories: PyReadonlyArray1<'py, u32>,
}

#[derive(FromPyObject)]
enum Target<'py> {
    Classes(PyReadonlyArray1<'py, u32>),
    Values(PyReadonlyArray1<'py, f64>),
}

impl Examples<'_> {
    pub fn training(&self) -> PyResult<Training<'_>> {
        let mut training = match &self.target {
            Target::Classes(y) => Training::classes(self.matrix.features()?, y.as_slice()?),
            Target::Values(y) => Training::values(self.matrix.features()?, y.as_slice()?),
        };
        if let Some(weights) = &self.weights {
            training = training.weights(weights.as_slice()?);
        }
        if let Some(costs) = &self.costs {
            training = training.costs(costs.as_slice()?);
        }
        Ok(training.categories(self.n_categories.as_slice()?))
    }
}

/// `hardcase.tree._inputs.Growth`.
#[derive(FromPyObject)]
pub struct Growth {
    entropy: bool,
    max_depth: Option<usize>,
    min_samples_split: usize,
    min_samples_leaf: usize,
    min_weight_fraction_leaf: f64,
    max_leaf_nodes: Option<usize>,
    min_impurity_decrease: f64,
    ccp_alpha: f64,
    max_features: usize,
    features_per_projection: usize,
    seed: u64,
    in_order: bool,
}

impl From<Growth> for TreeParams {
    fn from(growth: Growth) -> Self {
        Self {
            criterion: if growth.entropy { Criterion::Entropy } else { Criterion::Variance },
            max_depth: growth.max_depth,
            min_samples_split: growth.min_samples_split,
            min_samples_leaf: growth.min_samples_leaf,
            min_weight_fraction_leaf: growth.min_weight_fraction_leaf,
            max_leaf_nodes: growth.max_leaf_nodes,
            min_impurity_decrease: growth.min_impurity_decrease,
            ccp_alpha: growth.ccp_alpha,
            max_features: if growth.in_order { MaxFeatures::All } else { MaxFeatures::Count(growth.max_features) },
            features_per_projection: growth.features_per_projection,
            seed: growth.seed,
        }
    }
}

/// Runs a prediction on `x` without the GIL, and hands its array to NumPy.
pub fn predict<'py, A: IntoPyArray + Send>(
    py: Python<'py>,
    x: &Matrix<'py>,
    runtime: &Runtime,
    job: impl FnOnce(hardcase::data::Features<'_>, &hardcase::Context) -> hardcase::Result<A> + Send,
) -> PyResult<Bound<'py, PyAny>> {
    let x = x.features()?;
    Ok(runtime.run(py, |ctx| job(x, ctx))?.into_pyarray(py).into_any())
}

#[pyclass(frozen, module = "hardcase._core")]
pub struct Tree(pub Arc<hardcase::tree::Tree>);

portable_methods!(
    hardcase::tree::Tree,
    impl Tree {
        #[staticmethod]
        fn fit(py: Python<'_>, examples: Examples<'_>, growth: Growth, runtime: Runtime) -> PyResult<Self> {
            let (training, params) = (examples.training()?, TreeParams::from(growth));
            runtime.run(py, |ctx| params.fit(&training, ctx)).map(Arc::new).map(Self)
        }

        fn apply<'py>(&self, py: Python<'py>, x: Matrix<'py>, runtime: Runtime) -> PyResult<Bound<'py, PyAny>> {
            predict(py, &x, &runtime, |x, ctx| self.0.apply(x, ctx))
        }

        fn predict_proba<'py>(&self, py: Python<'py>, x: Matrix<'py>, runtime: Runtime) -> PyResult<Bound<'py, PyAny>> {
            predict(py, &x, &runtime, |x, ctx| self.0.predict_proba(x, ctx))
        }

        fn predict_values<'py>(&self, py: Python<'py>, x: Matrix<'py>, runtime: Runtime) -> PyResult<Bound<'py, PyAny>> {
            predict(py, &x, &runtime, |x, ctx| self.0.predict_values(x, ctx))
        }

        fn predict<'py>(&self, py: Python<'py>, x: Matrix<'py>, runtime: Runtime) -> PyResult<Bound<'py, PyAny>> {
            predict(py, &x, &runtime, |x, ctx| self.0.predict(x, ctx))
        }

        fn decision_path<'py>(&self, py: Python<'py>, x: Matrix<'py>, runtime: Runtime) -> PyResult<Bound<'py, PyAny>> {
            let x = x.features()?;
            crate::data::csr_parts(py, runtime.run(py, |ctx| self.0.decision_path(x, ctx))?)
        }

        /// Nodes, columns and classes, of which values have 1.
        fn shape(&self) -> (usize, usize, usize) {
            (self.0.n_nodes(), self.0.n_columns(), self.0.n_classes().unwrap_or(1))
        }

        fn depth(&self) -> usize {
            self.0.depth()
        }

        fn node_values<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray2<f64>>> {
            Ok(self.0.node_values().map_err(crate::runtime::to_py_err)?.into_pyarray(py))
        }

        fn feature_importances<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
            self.0.feature_importances().into_pyarray(py)
        }

        fn pruning_path(&self, py: Python<'_>) -> Vec<(f64, f64)> {
            py.detach(|| self.0.pruning_path())
        }

        /// The arrays of scikit-learn's trees, and by node the splits that they cannot hold.
        fn arrays<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
            let (arrays, categories, projections) = (PyDict::new(py), PyDict::new(py), PyDict::new(py));
            let (nodes, mut features, mut thresholds) = (self.0.nodes(), Vec::new(), Vec::new());
            for (id, node) in nodes.clone().enumerate() {
                let (feature, threshold) = match node.split {
                    None => (-2, -2.0),
                    Some(Split::Threshold { column, threshold }) => (column as isize, threshold),
                    Some(Split::Categories { column, listed }) => {
                        categories.set_item(id, listed).map(|()| (column as isize, f64::NAN))?
                    }
                    Some(Split::Projection { terms, threshold }) => {
                        projections.set_item(id, terms).map(|()| (-3, threshold))?
                    }
                };
                features.push(feature);
                thresholds.push(threshold);
            }
            let children = |side: usize| nodes.clone().map(move |node| node.children.map_or(-1, |ids| ids[side] as isize));
            arrays.set_item("children_left", PyArray1::from_iter(py, children(0)))?;
            arrays.set_item("children_right", PyArray1::from_iter(py, children(1)))?;
            arrays.set_item("feature", features.into_pyarray(py))?;
            arrays.set_item("threshold", thresholds.into_pyarray(py))?;
            arrays.set_item("impurity", PyArray1::from_iter(py, nodes.clone().map(|node| node.impurity)))?;
            arrays.set_item("n_node_samples", PyArray1::from_iter(py, nodes.clone().map(|node| node.n_rows as isize)))?;
            arrays.set_item("weighted_n_node_samples", PyArray1::from_iter(py, nodes.clone().map(|node| node.weight)))?;
            arrays.set_item("missing_seen", PyArray1::from_iter(py, nodes.clone().map(|node| node.missing_seen)))?;
            arrays
                .set_item("missing_go_to_left", PyArray1::from_iter(py, nodes.map(|node| u8::from(node.missing_left))))?;
            arrays.set_item("categories", categories)?;
            arrays.set_item("projections", projections)?;
            Ok(arrays)
        }
    }
);

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Tree>()
}

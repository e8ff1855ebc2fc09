//! `hardcase::ensemble` for Python.

use hardcase::ensemble::{BoostParams, ForestParams, Resampling, Stop};
use numpy::{IntoPyArray, PyArray1, PyArray2, PyReadonlyArray1};
use pyo3::prelude::*;

use crate::data::Matrix;
use crate::persist;
use crate::runtime::{Runtime, to_py_err};
use crate::tree::{Examples, Growth, Tree, predict};

/// `hardcase.ensemble._forest.Plan`.
#[derive(FromPyObject)]
pub struct Plan {
    n_estimators: usize,
    growth: Growth,
    draws: Option<usize>,
    balanced: bool,
}

impl From<Plan> for ForestParams {
    fn from(Plan { n_estimators, growth, draws, balanced }: Plan) -> Self {
        let resampling = if draws.is_some() { Resampling::Bootstrap { draws, balanced } } else { Resampling::None };
        Self { n_estimators, tree: growth.into(), resampling }
    }
}

fn trees(forest: &hardcase::ensemble::Forest) -> Vec<Tree> {
    forest.trees().iter().cloned().map(Tree).collect()
}

#[pyclass(frozen, module = "hardcase._core")]
pub struct Forest(pub hardcase::ensemble::Forest);

#[pymethods]
impl Forest {
    #[new]
    fn new(py: Python<'_>, file: &[u8]) -> PyResult<Self> {
        persist::from_bytes(py, file).map(Self)
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<persist::Reduced<'py>> {
        persist::reduce(this.as_any(), &this.get().0)
    }

    #[staticmethod]
    fn fit(
        py: Python<'_>,
        examples: Examples<'_>,
        plan: Plan,
        start: Option<&Self>,
        runtime: Runtime,
    ) -> PyResult<Self> {
        let (training, params) = (examples.training()?, ForestParams::from(plan));
        let forest = runtime.run(py, |ctx| match start {
            Some(start) => params.extend(&start.0, &training, ctx),
            None => params.fit(&training, ctx),
        });
        forest.map(Self)
    }

    /// The trees from `first` to before `last`.
    #[staticmethod]
    fn grow(
        py: Python<'_>,
        examples: Examples<'_>,
        plan: Plan,
        first: usize,
        last: usize,
        runtime: Runtime,
    ) -> PyResult<Self> {
        let (training, params) = (examples.training()?, ForestParams::from(plan));
        runtime.run(py, |ctx| hardcase::ensemble::Forest::new(params.grow(&training, first..last, ctx)?)).map(Self)
    }

    #[staticmethod]
    fn join(parts: Vec<PyRef<'_, Self>>) -> PyResult<Self> {
        let trees = parts.iter().flat_map(|part| part.0.trees()).cloned().collect();
        hardcase::ensemble::Forest::new(trees).map(Self).map_err(to_py_err)
    }

    /// For each tree, how many times it draws each row.
    #[staticmethod]
    fn draws<'py>(
        py: Python<'py>,
        examples: Examples<'_>,
        plan: Plan,
        runtime: Runtime,
    ) -> PyResult<Vec<Bound<'py, PyArray1<u32>>>> {
        let (training, params) = (examples.training()?, ForestParams::from(plan));
        let draws = runtime.run(py, |ctx| params.draws(&training, 0..params.n_estimators, ctx))?;
        Ok(draws.into_iter().map(|counts| counts.into_pyarray(py)).collect())
    }

    fn out_of_bag<'py>(
        &self,
        py: Python<'py>,
        examples: Examples<'_>,
        plan: Plan,
        runtime: Runtime,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let (training, params) = (examples.training()?, ForestParams::from(plan));
        Ok(runtime.run(py, |ctx| params.out_of_bag(&self.0, &training, ctx))?.into_pyarray(py))
    }

    fn apply<'py>(&self, py: Python<'py>, x: Matrix<'py>, runtime: Runtime) -> PyResult<Bound<'py, PyAny>> {
        predict(py, &x, &runtime, |x, ctx| self.0.apply(x, ctx))
    }

    fn expect<'py>(&self, py: Python<'py>, x: Matrix<'py>, runtime: Runtime) -> PyResult<Bound<'py, PyAny>> {
        predict(py, &x, &runtime, |x, ctx| self.0.expect(x, ctx))
    }

    fn predict<'py>(&self, py: Python<'py>, x: Matrix<'py>, runtime: Runtime) -> PyResult<Bound<'py, PyAny>> {
        predict(py, &x, &runtime, |x, ctx| self.0.predict(x, ctx))
    }

    fn trees(&self) -> Vec<Tree> {
        trees(&self.0)
    }

    fn feature_importances<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
        py.detach(|| self.0.feature_importances()).into_pyarray(py)
    }
}

fn name(stop: Stop) -> &'static str {
    match stop {
        Stop::Rounds => "n_estimators",
        Stop::Perfect => "perfect",
        Stop::Chance => "chance",
        Stop::Collapsed => "collapsed",
    }
}

#[pyclass(frozen, module = "hardcase._core")]
struct Boosted(hardcase::ensemble::Boosted);

#[pymethods]
impl Boosted {
    #[new]
    fn new(py: Python<'_>, file: &[u8]) -> PyResult<Self> {
        persist::from_bytes(py, file).map(Self)
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<persist::Reduced<'py>> {
        persist::reduce(this.as_any(), &this.get().0)
    }

    #[staticmethod]
    fn fit(
        py: Python<'_>,
        examples: Examples<'_>,
        growth: Growth,
        n_estimators: usize,
        learning_rate: f64,
        balanced: bool,
        runtime: Runtime,
    ) -> PyResult<Self> {
        let (training, params) =
            (examples.training()?, BoostParams { n_estimators, learning_rate, balanced, tree: growth.into() });
        runtime.run(py, |ctx| params.fit(&training, ctx)).map(Self)
    }

    fn votes<'py>(&self, py: Python<'py>, x: Matrix<'py>, runtime: Runtime) -> PyResult<Bound<'py, PyAny>> {
        predict(py, &x, &runtime, |x, ctx| self.0.votes(x, ctx))
    }

    fn trees(&self) -> Vec<Tree> {
        trees(self.0.forest())
    }

    /// The error and the vote of each round.
    fn rounds(&self) -> Vec<(f64, f64)> {
        self.0.rounds().iter().map(|round| (round.error, round.vote)).collect()
    }

    fn stop(&self) -> &'static str {
        name(self.0.stop())
    }
}

#[pyclass(module = "hardcase._core")]
struct Samme(hardcase::ensemble::Samme);

#[pymethods]
impl Samme {
    #[new]
    fn new(
        y: PyReadonlyArray1<u32>,
        weights: Option<PyReadonlyArray1<f64>>,
        learning_rate: f64,
        balanced: bool,
    ) -> PyResult<Self> {
        let weights = weights.as_ref().map(|weights| weights.as_slice()).transpose()?;
        let samme = hardcase::ensemble::Samme::new(y.as_slice()?, weights, learning_rate).map_err(to_py_err)?;
        Ok(Self(if balanced { samme.balanced() } else { samme }))
    }

    fn undersample<'py>(&mut self, py: Python<'py>, seed: u64) -> Bound<'py, PyArray1<f64>> {
        PyArray1::from_slice(py, &self.0.undersample(seed))
    }

    fn finish(&self) -> PyResult<(&'static str, usize)> {
        self.0.finish().map(|(stop, count)| (name(stop), count)).map_err(to_py_err)
    }

    /// The error and the vote of the round, unless it is to be dropped.
    fn judge(&mut self, predicted: PyReadonlyArray1<u32>) -> PyResult<Option<(f64, f64)>> {
        Ok(self.0.judge(predicted.as_slice()?).map_err(to_py_err)?.map(|round| (round.error, round.vote)))
    }

    fn stop(&self) -> &'static str {
        name(self.0.stop())
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Boosted>()?;
    module.add_class::<Forest>()?;
    module.add_class::<Samme>()
}

//! `hardcase::ensemble` for Python.

use hardcase::ensemble::{BalancedForestParams, BoostParams, ForestParams, Resampling, Stop};
use hardcase::tree::Training;
use numpy::{IntoPyArray, PyArray1, PyArray2, PyReadonlyArray1};
use pyo3::prelude::*;

use crate::data::Matrix;
use crate::persist::portable_methods;
use crate::runtime::{Runtime, to_py_err};
use crate::tree::{Examples, Growth, Tree, predict};

/// `hardcase.ensemble._forest.Plan`.
#[derive(FromPyObject)]
struct Plan {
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

/// For each tree, how many times it draws each row.
type Draws<'py> = PyResult<Vec<Bound<'py, PyArray1<u32>>>>;

fn draws<'py>(py: Python<'py>, params: &ForestParams, training: &Training<'_>, runtime: &Runtime) -> Draws<'py> {
    let draws = runtime.run(py, |ctx| params.draws(training, 0..params.n_estimators, ctx))?;
    Ok(draws.into_iter().map(|counts| counts.into_pyarray(py)).collect())
}

fn trees(forest: &hardcase::ensemble::Forest) -> Vec<Tree> {
    forest.trees().iter().cloned().map(Tree).collect()
}

#[pyclass(frozen, module = "hardcase._core")]
struct Forest(hardcase::ensemble::Forest);

portable_methods!(
    hardcase::ensemble::Forest,
    impl Forest {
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

        #[staticmethod]
        fn draws<'py>(py: Python<'py>, examples: Examples<'_>, plan: Plan, runtime: Runtime) -> Draws<'py> {
            draws(py, &plan.into(), &examples.training()?, &runtime)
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

        fn predict_proba<'py>(&self, py: Python<'py>, x: Matrix<'py>, runtime: Runtime) -> PyResult<Bound<'py, PyAny>> {
            predict(py, &x, &runtime, |x, ctx| self.0.predict_proba(x, ctx))
        }

        fn predict_values<'py>(&self, py: Python<'py>, x: Matrix<'py>, runtime: Runtime) -> PyResult<Bound<'py, PyAny>> {
            predict(py, &x, &runtime, |x, ctx| self.0.predict_values(x, ctx))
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
);

/// `hardcase.ensemble._balanced.Plan`.
#[derive(FromPyObject)]
struct BalancedPlan {
    n_estimators: usize,
    growth: Growth,
    ratios: Vec<f64>,
    sizes: Option<Vec<usize>>,
}

impl From<BalancedPlan> for BalancedForestParams {
    fn from(BalancedPlan { n_estimators, growth, ratios, sizes }: BalancedPlan) -> Self {
        Self { n_estimators, tree: growth.into(), ratios, sizes }
    }
}

#[pyclass(frozen, module = "hardcase._core")]
struct BalancedForest(hardcase::ensemble::BalancedForest);

portable_methods!(
    hardcase::ensemble::BalancedForest,
    impl BalancedForest {
        #[staticmethod]
        fn fit(
            py: Python<'_>,
            examples: Examples<'_>,
            plan: BalancedPlan,
            start: Option<&Forest>,
            runtime: Runtime,
        ) -> PyResult<Self> {
            let (training, params) = (examples.training()?, BalancedForestParams::from(plan));
            let grow = |ctx: &hardcase::Context| match start {
                Some(start) => params.extend(&start.0, &training, ctx),
                None => params.fit(&training, ctx),
            };
            runtime.run(py, grow).map(Self)
        }

        /// The trees from `first` to before `last`.
        #[staticmethod]
        fn grow(
            py: Python<'_>,
            examples: Examples<'_>,
            plan: BalancedPlan,
            first: usize,
            last: usize,
            runtime: Runtime,
        ) -> PyResult<Forest> {
            let (training, params) = (examples.training()?, BalancedForestParams::from(plan));
            runtime.run(py, |ctx| hardcase::ensemble::Forest::new(params.grow(&training, first..last, ctx)?)).map(Forest)
        }

        #[staticmethod]
        fn draws<'py>(py: Python<'py>, examples: Examples<'_>, plan: BalancedPlan, runtime: Runtime) -> Draws<'py> {
            let training = examples.training()?;
            draws(py, &BalancedForestParams::from(plan).forest_params(&training).map_err(to_py_err)?, &training, &runtime)
        }

        fn out_of_bag<'py>(
            &self,
            py: Python<'py>,
            examples: Examples<'_>,
            plan: BalancedPlan,
            runtime: Runtime,
        ) -> PyResult<Bound<'py, PyArray2<f64>>> {
            let (training, params) = (examples.training()?, BalancedForestParams::from(plan));
            Ok(runtime.run(py, |ctx| params.out_of_bag(&self.0, &training, ctx))?.into_pyarray(py))
        }

        fn predict_proba<'py>(&self, py: Python<'py>, x: Matrix<'py>, runtime: Runtime) -> PyResult<Bound<'py, PyAny>> {
            predict(py, &x, &runtime, |x, ctx| self.0.predict_proba(x, ctx))
        }

        fn forest(&self) -> Forest {
            Forest(self.0.forest().clone())
        }

        fn costs(&self) -> Vec<f64> {
            self.0.costs().to_vec()
        }
    }
);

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

portable_methods!(
    hardcase::ensemble::Boosted,
    impl Boosted {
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
);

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
    module.add_class::<BalancedForest>()?;
    module.add_class::<Boosted>()?;
    module.add_class::<Forest>()?;
    module.add_class::<Samme>()
}

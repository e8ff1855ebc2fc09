//! `hardcase::neighbors` for Python.

use hardcase::data::Features;
use hardcase::neighbors::{
    Algorithm, Index, IndexParams, KNeighborsClassifier, KNeighborsParams, Metric, Voting, Weights,
};
use ndarray::Array2;
use numpy::{IntoPyArray, PyArray2, PyReadonlyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::data::{Matrix, Pinned};
use crate::persist::portable_methods;
use crate::runtime::Runtime;

const METRICS: [(&str, Metric); 3] =
    [("euclidean", Metric::Euclidean), ("manhattan", Metric::Manhattan), ("cosine", Metric::Cosine)];
const ALGORITHMS: [(&str, Algorithm); 4] = [
    ("auto", Algorithm::Auto),
    ("brute", Algorithm::Brute),
    ("kd_tree", Algorithm::KdTree),
    ("approximate", Algorithm::Approximate),
];
const WEIGHTS: [(&str, Weights); 2] = [("uniform", Weights::Uniform), ("distance", Weights::Distance)];

fn by_name<T: Copy>(table: &[(&str, T)], name: &str) -> PyResult<T> {
    let found = table.iter().find(|entry| entry.0 == name);
    found.map(|entry| entry.1).ok_or_else(|| PyValueError::new_err(format!("unknown option {name:?}")))
}

fn name_of<T: PartialEq>(table: &[(&str, T)], value: T) -> String {
    table.iter().filter(|entry| entry.1 == value).map(|entry| entry.0).collect()
}

/// `IndexParams` as a dict.
#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
pub struct Search {
    metric: String,
    algorithm: String,
    target_recall: f64,
    max_candidates: Option<usize>,
    seed: u64,
}

impl Search {
    fn params(&self) -> PyResult<IndexParams> {
        let Self { target_recall, max_candidates, seed, .. } = *self;
        let (metric, algorithm) = (by_name(&METRICS, &self.metric)?, by_name(&ALGORITHMS, &self.algorithm)?);
        Ok(IndexParams { metric, algorithm, target_recall, max_candidates, seed })
    }
}

impl From<IndexParams> for Search {
    fn from(IndexParams { metric, algorithm, target_recall, max_candidates, seed }: IndexParams) -> Self {
        let (metric, algorithm) = (name_of(&METRICS, metric), name_of(&ALGORITHMS, algorithm));
        Self { metric, algorithm, target_recall, max_candidates, seed }
    }
}

/// Distances, indices and recall.
type Found<'py> = (Bound<'py, PyArray2<f64>>, Bound<'py, PyArray2<isize>>, f64);

fn search<'py>(py: Python<'py>, index: &Index, x: Option<Matrix>, k: usize, runtime: Runtime) -> PyResult<Found<'py>> {
    let queries = x.as_ref().map(Matrix::features).transpose()?;
    let (distances, indices, recall): (_, Array2<isize>, _) = runtime.run(py, |ctx| {
        let found = queries.map_or_else(|| index.graph(k, ctx), |queries| index.query(queries, k, ctx))?;
        Ok((found.distances, found.indices.mapv(|row| row as isize), found.recall))
    })?;
    Ok((distances.into_pyarray(py), indices.into_pyarray(py), recall))
}

#[pyclass(frozen, module = "hardcase._core")]
pub struct NeighborIndex(pub Pinned<Index<'static>>);

#[pymethods]
impl NeighborIndex {
    #[new]
    #[pyo3(signature = (x, search, runtime = Runtime::default()))]
    fn new(x: &Bound<'_, PyAny>, search: Search, runtime: Runtime) -> PyResult<Self> {
        let params = search.params()?;
        Pinned::new(x, |rows| runtime.run(x.py(), |ctx| params.fit(rows, ctx))).map(Self)
    }

    fn __getnewargs__(&self) -> (Option<&Py<PyAny>>, Search) {
        (self.0.source(), Search::from(*self.0.params()))
    }

    fn search<'py>(
        &self,
        py: Python<'py>,
        x: Option<Matrix>,
        n_neighbors: usize,
        runtime: Runtime,
    ) -> PyResult<Found<'py>> {
        search(py, &self.0, x, n_neighbors, runtime)
    }
}

#[pyclass(frozen, module = "hardcase._core")]
struct NeighborVotes(Pinned<KNeighborsClassifier<'static>>);

/// A number of neighbours and the name of their weights.
#[derive(FromPyObject, IntoPyObject)]
struct Rule(usize, String);

impl Rule {
    fn voting(&self) -> PyResult<Voting> {
        Ok(Voting { n_neighbors: self.0, weights: by_name(&WEIGHTS, &self.1)? })
    }
}

portable_methods!(KNeighborsClassifier<'static>, impl NeighborVotes {
    #[staticmethod]
    fn fit(
        x: &Bound<'_, PyAny>,
        y: PyReadonlyArray1<i32>,
        sample_weight: Option<PyReadonlyArray1<f64>>,
        rule: Rule,
        search: Search,
        runtime: Runtime,
    ) -> PyResult<Self> {
        let params = KNeighborsParams { voting: rule.voting()?, index: search.params()? };
        let (y, weights) =
            (bytemuck::cast_slice(y.as_slice()?), sample_weight.as_ref().map(|w| w.as_slice()).transpose()?);
        Pinned::new(x, |rows| runtime.run(x.py(), |ctx| params.fit(rows, y, weights, ctx))).map(Self)
    }

    fn with_rule(&self, py: Python<'_>, rule: Rule) -> PyResult<Self> {
        let voting = rule.voting()?;
        Ok(Self(self.0.derive(py, |model| model.clone().with_voting(voting))))
    }

    fn settings(&self) -> (Rule, Search, usize) {
        let (voting, index) = (self.0.voting(), self.0.index());
        (Rule(voting.n_neighbors, name_of(&WEIGHTS, voting.weights)), (*index.params()).into(), index.rows().n_rows())
    }

    fn search<'py>(
        &self,
        py: Python<'py>,
        x: Option<Matrix>,
        n_neighbors: usize,
        runtime: Runtime,
    ) -> PyResult<Found<'py>> {
        search(py, self.0.index(), x, n_neighbors, runtime)
    }

    fn vote<'py>(
        &self,
        py: Python<'py>,
        x: Option<Matrix>,
        rule: Rule,
        runtime: Runtime,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let (queries, voting): (Option<Features>, _) = (x.as_ref().map(Matrix::features).transpose()?, rule.voting()?);
        Ok(runtime.run(py, |ctx| self.0.vote(queries.as_ref(), voting, ctx))?.into_pyarray(py))
    }
});

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<NeighborIndex>()?;
    module.add_class::<NeighborVotes>()
}

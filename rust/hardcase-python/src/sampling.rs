//! `hardcase::sampling` for Python.

use hardcase::data::Features;
use hardcase::sampling::{Agreement, Calibration, Cleaner, Focus, SmoteParams, Table};
use hardcase::{Context, Result};
use numpy::{Element, IntoPyArray, PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use crate::data::{Matrix, csr_parts};
use crate::runtime::{Runtime, to_py_err};

/// The rows, their class codes (-1 for none), each column's number of categories, and whether to standardise.
#[derive(FromPyObject)]
struct Rows<'py>(Matrix<'py>, PyReadonlyArray1<'py, i32>, PyReadonlyArray1<'py, u32>, bool);

impl Rows<'_> {
    fn table(&self, py: Python<'_>, runtime: &Runtime) -> PyResult<Table<'_>> {
        let (x, y, categories, standardize) = (self.0.features()?, self.1.as_slice()?, self.2.as_slice()?, self.3);
        runtime.run(py, |ctx| {
            let y: Vec<Option<u32>> = y.iter().map(|&code| code.try_into().ok()).collect();
            let table = Table::new(x, &y, ctx)?.categories(categories)?;
            Ok(if standardize { table.standardized() } else { table })
        })
    }
}

/// Positions as NumPy indexes with them. NumPy's allocator asks for huge pages, which are far quicker to map.
fn positions<'py>(py: Python<'py>, rows: &[u32]) -> PyResult<Bound<'py, PyArray1<isize>>> {
    let array = PyArray1::zeros(py, rows.len(), false);
    array.readwrite().as_slice_mut()?.iter_mut().zip(rows).for_each(|(out, &row)| *out = row as isize);
    Ok(array)
}

fn written<'py, T: Element>(
    py: Python<'py>,
    shape: (usize, usize),
    runtime: &Runtime,
    write: impl FnOnce(&mut [T], &Context) -> Result<()> + Send,
) -> PyResult<Bound<'py, PyAny>> {
    // Unlike `zeros`, this does not clear memory that the allocator reuses.
    let array = py.import("numpy")?.call_method1("empty", (shape, T::get_dtype(py)))?;
    let mut guard = array.cast::<PyArray2<T>>()?.readwrite();
    let values = guard.as_slice_mut()?;
    runtime.run(py, |ctx| write(values, ctx))?;
    Ok(array)
}

/// The rows, the parents as one flat array, and each grown class's code, number of neighbours and focused rows.
type Made<'py> = (Bound<'py, PyAny>, Bound<'py, PyArray1<isize>>, Vec<(u32, usize, Bound<'py, PyArray1<isize>>)>);

#[pyfunction]
#[pyo3(signature = (rows, new_rows, seed, runtime, *, k_neighbors, border = None, adaptive = false))]
fn smote<'py>(
    rows: Rows<'py>,
    new_rows: Vec<usize>,
    seed: u64,
    runtime: Runtime,
    k_neighbors: usize,
    border: Option<(usize, bool)>,
    adaptive: bool,
) -> PyResult<Made<'py>> {
    let py = rows.1.py();
    let unfocused = if adaptive { Focus::Adaptive } else { Focus::Even };
    let focus = border.map_or(unfocused, |(m_neighbors, crosses)| Focus::Border { m_neighbors, crosses });
    let table = rows.table(py, &runtime)?;
    let synthesis = runtime.run(py, |ctx| SmoteParams { k_neighbors, focus, seed }.plan(&table, &new_rows, ctx))?;
    let shape = (table.rows().n_rows() + synthesis.parents().len(), table.rows().n_columns());
    let made = match rows.0 {
        Matrix::Dense32(_) => written::<f32>(py, shape, &runtime, |out, ctx| synthesis.write(out, ctx))?,
        Matrix::Dense64(_) => written::<f64>(py, shape, &runtime, |out, ctx| synthesis.write(out, ctx))?,
        _ => match runtime.run(py, |ctx| synthesis.rows(ctx))? {
            Features::Sparse32(made) => csr_parts(py, made)?,
            Features::Sparse64(made) => csr_parts(py, made)?,
            _ => unreachable!("sparse rows give sparse rows"),
        },
    };
    let growth =
        synthesis.growth().iter().map(|each| Ok((each.class, each.n_neighbors, positions(py, &each.focused)?)));
    Ok((made, positions(py, synthesis.parents().as_flattened())?, growth.collect::<PyResult<_>>()?))
}

#[pyfunction]
#[pyo3(signature = (rows, targets, runtime, *, edited = None, one_sided = None))]
fn clean<'py>(
    rows: Rows<'py>,
    targets: Vec<bool>,
    runtime: Runtime,
    edited: Option<(usize, bool)>,
    one_sided: Option<(usize, usize, u64)>,
) -> PyResult<Bound<'py, PyArray1<isize>>> {
    let cleaner = match (edited, one_sided) {
        (Some((n_neighbors, true)), _) => Cleaner::Edited { n_neighbors, agreement: Agreement::All },
        (Some((n_neighbors, false)), _) => Cleaner::Edited { n_neighbors, agreement: Agreement::Mode },
        (None, Some((n_neighbors, n_seeds, seed))) => Cleaner::OneSided { n_neighbors, n_seeds, seed },
        (None, None) => Cleaner::TomekLinks,
    };
    let py = rows.1.py();
    let table = rows.table(py, &runtime)?;
    positions(py, &runtime.run(py, |ctx| cleaner.kept(&table, &targets, ctx))?)
}

/// The floor, the slope and the intercepts.
type Map = (f64, f64, Vec<f64>);

#[pyfunction]
fn fit_calibration(
    said: PyReadonlyArray2<f64>,
    y: PyReadonlyArray1<i32>,
    sample_weight: Option<PyReadonlyArray1<f64>>,
    floor: f64,
) -> PyResult<Map> {
    let (py, said, y) = (said.py(), said.as_array(), bytemuck::cast_slice(y.as_slice()?));
    let weights = sample_weight.as_ref().map(|weights| weights.as_slice()).transpose()?;
    let found = Runtime::default().run(py, |ctx| Calibration::fit(said, y, weights, floor, ctx))?;
    Ok((found.floor, found.slope, found.intercepts))
}

#[pyfunction]
fn calibrate<'py>(said: PyReadonlyArray2<'py, f64>, map: Map) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let calibration = Calibration { floor: map.0, slope: map.1, intercepts: map.2 };
    Ok(calibration.apply(said.as_array().to_owned()).map_err(to_py_err)?.into_pyarray(said.py()))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(smote, module)?)?;
    module.add_function(wrap_pyfunction!(clean, module)?)?;
    module.add_function(wrap_pyfunction!(fit_calibration, module)?)?;
    module.add_function(wrap_pyfunction!(calibrate, module)?)
}

//! NumPy arrays and SciPy matrices as the core's views, and back.

use std::borrow::Cow;

use hardcase::data::{Csr, Features, Real};
use numpy::{Element, IntoPyArray, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::intern;
use pyo3::prelude::*;

use crate::runtime::{Runtime, to_py_err};

/// A float32 or float64 matrix, dense or CSR, as `hardcase._data.as_matrix` returns it.
pub enum Matrix<'py> {
    Dense32(PyReadonlyArray2<'py, f32>),
    Dense64(PyReadonlyArray2<'py, f64>),
    Sparse32(Sparse<'py, f32>),
    Sparse64(Sparse<'py, f64>),
}

impl<'py> FromPyObject<'_, 'py> for Matrix<'py> {
    type Error = PyErr;

    // Deriving this would build an exception for each variant that fails, which shows in one-row predictions.
    fn extract(x: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        if let Ok(dense) = x.extract() {
            Ok(Self::Dense64(dense))
        } else if let Ok(dense) = x.extract() {
            Ok(Self::Dense32(dense))
        } else if x.getattr(intern!(x.py(), "data"))?.extract::<PyReadonlyArray1<f32>>().is_ok() {
            x.extract().map(Self::Sparse32)
        } else {
            x.extract().map(Self::Sparse64)
        }
    }
}

impl Matrix<'_> {
    /// Borrows the values. Only the row offsets of sparse data, and 64-bit column indices, are copied.
    pub fn features(&self) -> PyResult<Features<'_>> {
        Ok(match self {
            Self::Dense32(x) => x.as_array().into(),
            Self::Dense64(x) => x.as_array().into(),
            Self::Sparse32(x) => x.csr()?.into(),
            Self::Sparse64(x) => x.csr()?.into(),
        })
    }
}

/// A SciPy CSR matrix in canonical form.
#[derive(FromPyObject)]
pub struct Sparse<'py, T: Element> {
    indptr: Indices<'py>,
    indices: Indices<'py>,
    data: PyReadonlyArray1<'py, T>,
    shape: (usize, usize),
}

#[derive(FromPyObject)]
enum Indices<'py> {
    Narrow(PyReadonlyArray1<'py, i32>),
    Wide(PyReadonlyArray1<'py, i64>),
}

impl<T: Element + Real> Sparse<'_, T> {
    pub fn csr(&self) -> PyResult<Csr<'_, T>> {
        let (indptr, indices) = self.positions()?;
        Csr::new(indptr, indices, self.data.as_slice()?, self.shape.1).map_err(to_py_err)
    }

    fn sorted<'py>(&self, py: Python<'py>, runtime: Runtime) -> PyResult<Bound<'py, PyAny>> {
        let ((indptr, indices), values, width) = (self.positions()?, self.data.as_slice()?, self.shape.1);
        csr_parts(py, runtime.run(py, |ctx| Csr::sorted(&indptr, &indices, values, width, ctx))?)
    }

    /// Negative indices wrap to huge ones, which the core refuses.
    fn positions(&self) -> PyResult<(Vec<usize>, Cow<'_, [u32]>)> {
        let indptr: Vec<usize> = match &self.indptr {
            Indices::Narrow(offsets) => offsets.as_array().iter().map(|&offset| offset as usize).collect(),
            Indices::Wide(offsets) => offsets.as_array().iter().map(|&offset| offset as usize).collect(),
        };
        let indices: Cow<[u32]> = match &self.indices {
            Indices::Narrow(columns) => bytemuck::cast_slice(columns.as_slice()?).into(),
            Indices::Wide(columns) => columns.as_array().iter().map(|&j| j.try_into().unwrap_or(u32::MAX)).collect(),
        };
        Ok((indptr, indices))
    }
}

#[pyfunction]
fn sorted_rows<'py>(py: Python<'py>, x: Matrix, runtime: Runtime) -> PyResult<Bound<'py, PyAny>> {
    match x {
        Matrix::Sparse32(x) => x.sorted(py, runtime),
        Matrix::Sparse64(x) => x.sorted(py, runtime),
        _ => Err(pyo3::exceptions::PyTypeError::new_err("X must be sparse")),
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(sorted_rows, module)?)
}

/// Hands the arrays over as the `(data, indices, indptr)` that SciPy's constructors take, without copying values.
pub fn csr_parts<'py, T: Element + Real>(py: Python<'py>, csr: Csr<'_, T>) -> PyResult<Bound<'py, PyAny>> {
    let (indptr, indices, values) = csr.into_parts();
    // SciPy widens the columns too if the offsets come as 64-bit.
    let offsets = match i32::try_from(values.len()) {
        Ok(_) => indptr.into_iter().map(|offset| offset as i32).collect::<Vec<_>>().into_pyarray(py).into_any(),
        Err(_) => indptr.into_iter().map(|offset| offset as i64).collect::<Vec<_>>().into_pyarray(py).into_any(),
    };
    let columns = bytemuck::cast_vec::<u32, i32>(indices).into_pyarray(py);
    Ok((values.into_pyarray(py), columns, offsets).into_pyobject(py)?.into_any())
}

/// A model that reads its rows from Python's arrays, together with references that keep those arrays alive.
pub struct Pinned<Model> {
    // Fields drop in order, so the model goes before the arrays.
    model: Model,
    /// The matrix, and then the arrays of a sparse one, whose attributes could be replaced.
    owners: Vec<Py<PyAny>>,
}

impl<Model> Pinned<Model> {
    /// Builds a model on the rows of `x`. `fit` must put them nowhere but in the model.
    #[expect(unsafe_code, reason = "a Python class cannot have a lifetime")]
    pub fn new(x: &Bound<'_, PyAny>, fit: impl FnOnce(Features<'static>) -> PyResult<Model>) -> PyResult<Self> {
        let (matrix, mut owners) = (x.extract::<Matrix>()?, vec![x.clone().unbind()]);
        if let Matrix::Sparse32(_) | Matrix::Sparse64(_) = matrix {
            owners.extend([x.getattr("indices")?.unbind(), x.getattr("data")?.unbind()]);
        }
        // SAFETY: the rows point only into the buffers of `owners`, which outlive the model. NumPy does not move or
        // free the buffer of an array that has other references.
        let rows = unsafe { std::mem::transmute::<Features<'_>, Features<'static>>(matrix.features()?) };
        Ok(Self { model: fit(rows)?, owners })
    }

    /// Another model on the same rows.
    pub fn derive(&self, py: Python<'_>, change: impl FnOnce(&Model) -> Model) -> Self {
        Self { model: change(&self.model), owners: self.owners.iter().map(|owner| owner.clone_ref(py)).collect() }
    }

    /// The matrix that the rows came from.
    pub fn source(&self) -> Option<&Py<PyAny>> {
        self.owners.first()
    }
}

/// Wraps a model that has its own rows.
impl<Model> From<Model> for Pinned<Model> {
    fn from(model: Model) -> Self {
        Self { model, owners: Vec::new() }
    }
}

impl<Model> std::ops::Deref for Pinned<Model> {
    type Target = Model;

    fn deref(&self) -> &Model {
        &self.model
    }
}

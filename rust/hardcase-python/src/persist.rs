//! `hardcase::persist` for Python.

use std::collections::BTreeMap;
use std::path::PathBuf;

use hardcase::persist::{Header, ModelFile, Portable, Schema, Table};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyType};

use crate::runtime::to_py_err;

/// `#[pymethods]` for a frozen class whose only field is a portable model, or a pointer made `From` one. It adds a
/// constructor from the bytes of a model file, and pickling as those bytes.
macro_rules! portable_methods {
    ($model:ty, impl $class:ident { $($methods:tt)* }) => {
        #[pymethods]
        impl $class {
            #[new]
            fn new(py: Python<'_>, file: &[u8]) -> PyResult<Self> {
                $crate::persist::from_bytes::<$model>(py, file).map(|model| Self(model.into()))
            }

            fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<$crate::persist::Reduced<'py>> {
                $crate::persist::reduce::<$model>(this.as_any(), &this.get().0)
            }

            $($methods)*
        }
    };
}
pub(crate) use portable_methods;

/// A class, and the argument that rebuilds one of its objects.
pub type Reduced<'py> = (Bound<'py, PyType>, (Bound<'py, PyBytes>,));

/// What `__reduce__` returns for `object`, which wraps `model`.
pub fn reduce<'py, M: Portable + Sync>(object: &Bound<'py, PyAny>, model: &M) -> PyResult<Reduced<'py>> {
    let bytes = object.py().detach(|| ModelFile::new(model, &Schema::new(model.n_columns()))?.to_bytes());
    Ok((object.get_type(), (PyBytes::new(object.py(), &bytes.map_err(to_py_err)?),)))
}

/// The checked model in the bytes of a file.
pub fn from_bytes<M: Portable + Send>(py: Python<'_>, file: &[u8]) -> PyResult<M> {
    py.detach(|| ModelFile::from_bytes(file)?.model()).map_err(to_py_err)
}

/// A `Table` as a list.
#[derive(FromPyObject, IntoPyObject)]
enum Entries {
    Boolean(Vec<bool>),
    Integer(Vec<i64>),
    Float(Vec<f64>),
    Text(Vec<String>),
}

impl From<Entries> for Table {
    fn from(entries: Entries) -> Self {
        match entries {
            Entries::Boolean(entries) => entries.into(),
            Entries::Integer(entries) => entries.into(),
            Entries::Float(entries) => entries.into(),
            Entries::Text(entries) => entries.into(),
        }
    }
}

impl From<&Table> for Entries {
    fn from(table: &Table) -> Self {
        match table.clone() {
            Table::Boolean(entries) => Self::Boolean(entries),
            Table::Integer(entries) => Self::Integer(entries),
            Table::Float(entries) => Self::Float(entries),
            Table::Text(entries) => Self::Text(entries),
        }
    }
}

/// What Python adds to a model in a file, as a dict.
#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
struct Description {
    n_columns: usize,
    names: Option<Vec<String>>,
    categories: BTreeMap<usize, Entries>,
    classes: Option<Entries>,
    python: Option<String>,
}

#[pyfunction]
fn write_model(py: Python<'_>, path: PathBuf, file: &[u8], description: Description) -> PyResult<()> {
    let write = || {
        let Description { n_columns, names, categories, classes, python } = description;
        let mut schema = names.into_iter().try_fold(Schema::new(n_columns), Schema::with_names)?;
        for (column, entries) in categories {
            schema = schema.with_categories(column, entries)?;
        }
        let mut file = ModelFile::from_bytes(file)?;
        file.header.schema = classes.into_iter().try_fold(schema, Schema::with_classes)?;
        file.header.python = python;
        file.write(path)
    };
    py.detach(write).map_err(to_py_err)
}

#[pyfunction]
fn read_model(py: Python<'_>, path: PathBuf) -> PyResult<(String, Description, Bound<'_, PyBytes>)> {
    let read = || ModelFile::read(path).and_then(|file| Ok((file.to_bytes()?, file.header)));
    let (bytes, Header { kind, schema, python }) = py.detach(read).map_err(to_py_err)?;
    let description = Description {
        n_columns: schema.n_columns(),
        names: schema.names().map(Vec::from),
        categories: schema.categories().iter().map(|(&column, table)| (column, table.into())).collect(),
        classes: schema.classes().map(Entries::from),
        python,
    };
    Ok((kind, description, PyBytes::new(py, &bytes)))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(write_model, module)?)?;
    module.add_function(wrap_pyfunction!(read_model, module)?)
}

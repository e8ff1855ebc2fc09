//! `hardcase._core`: conversions between Python and the `hardcase` crate, and no algorithm.

mod data;
mod runtime;

use pyo3::prelude::*;

#[pymodule]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    runtime::register(module)?;
    Ok(())
}

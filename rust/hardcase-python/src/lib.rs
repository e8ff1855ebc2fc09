//! `hardcase._core`: conversions between Python and the `hardcase` crate, and no algorithm.

mod allocator;
mod data;
mod ensemble;
mod graph;
mod guesses;
mod naive_bayes;
mod neighbors;
mod persist;
mod rules;
mod runtime;
mod sampling;
mod stream;
mod svm;
mod tree;

use pyo3::prelude::*;

#[pymodule]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    runtime::register(module)?;
    data::register(module)?;
    ensemble::register(module)?;
    graph::register(module)?;
    guesses::register(module)?;
    naive_bayes::register(module)?;
    neighbors::register(module)?;
    persist::register(module)?;
    stream::register(module)?;
    svm::register(module)?;
    tree::register(module)?;
    rules::register(module)?;
    sampling::register(module)?;
    Ok(())
}

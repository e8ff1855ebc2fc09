//! Running a job of the core: the GIL, threads, signals, progress and errors.

use std::ops::ControlFlow;
use std::sync::OnceLock;

use hardcase::{Context, Error, Progress};
use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyValueError};
use pyo3::prelude::*;

/// A thread count, or `None` for the default, and a progress display, or `None`.
#[derive(Default, FromPyObject)]
pub struct Runtime(Option<usize>, Option<Py<PyAny>>);

impl Runtime {
    /// Runs `job` without the GIL. An exception from a signal handler or the display cancels it and is raised.
    pub fn run<T: Send>(
        &self,
        py: Python<'_>,
        job: impl FnOnce(&Context) -> hardcase::Result<T> + Send,
    ) -> PyResult<T> {
        let raised = OnceLock::new();
        let ctx =
            self.0.map_or_else(Context::default, Context::with_threads).observe(|progress| {
                match Python::attach(|py| py.check_signals().and_then(|()| self.show(py, progress))) {
                    Ok(()) => ControlFlow::Continue(()),
                    Err(error) => {
                        raised.get_or_init(|| error);
                        ControlFlow::Break(())
                    }
                }
            });
        let result = py.detach(|| job(&ctx));
        if let Some(display) = &self.1 {
            self.show(py, ctx.progress())?;
            display.call_method1(py, "close", (result.is_ok(),))?;
        }
        drop(ctx);
        raised.into_inner().map_or_else(|| result.map_err(to_py_err), Err)
    }

    fn show(&self, py: Python<'_>, Progress { stage, done, total }: Progress) -> PyResult<()> {
        match &self.1 {
            Some(display) if !stage.is_empty() => display.call_method1(py, "show", (stage, done, total)).map(drop),
            _ => Ok(()),
        }
    }
}

/// The one place where errors of the core become Python exceptions.
pub fn to_py_err(error: Error) -> PyErr {
    match error {
        Error::Memory { .. } => PyMemoryError::new_err(error.to_string()),
        Error::Cancelled => PyKeyboardInterrupt::new_err(()),
        Error::Io(error) => error.into(),
        _ => PyValueError::new_err(error.to_string()),
    }
}

#[pyfunction]
fn default_threads() -> usize {
    Context::default().threads()
}

#[pyfunction]
fn instruction_set() -> &'static str {
    hardcase::instruction_set()
}

#[pyfunction]
fn require_memory(job: &str, n_bytes: f64) -> PyResult<()> {
    hardcase::require_memory(job, n_bytes).map_err(to_py_err)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(default_threads, module)?)?;
    module.add_function(wrap_pyfunction!(instruction_set, module)?)?;
    module.add_function(wrap_pyfunction!(require_memory, module)?)
}

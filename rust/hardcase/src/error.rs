//! The one error type.

use std::fmt::Display;

/// The result of any fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed.
///
/// ```
/// let error = hardcase::Error::invalid("alpha", "between 0 and 1", 2.5);
/// assert_eq!(error.to_string(), "alpha must be between 0 and 1; got 2.5");
/// ```
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An argument breaks a requirement.
    #[error("{argument} must be {requirement}; got {value}")]
    Invalid {
        /// The argument's name.
        argument: &'static str,
        /// What it has to be.
        requirement: String,
        /// What it was.
        value: String,
    },
    /// The work was refused before it started, because it cannot fit in memory.
    #[error("{job} needs {:.1} GB of memory, and {:.1} GB is available", .needed / 1e9, .available / 1e9)]
    Memory {
        /// What was asked for.
        job: String,
        /// Bytes that it needs.
        needed: f64,
        /// Bytes that the process can still take.
        available: f64,
    },
    /// A model file is damaged, is of another kind, or comes from a later release.
    #[error("cannot load the model: {0}")]
    ModelFile(String),
    /// The observer of the [`Context`](crate::Context) asked to stop.
    #[error("cancelled")]
    Cancelled,
    /// The operating system refused something.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl Error {
    /// An [`Error::Invalid`], which reads "`argument` must be `requirement`; got `value`".
    pub fn invalid(argument: &'static str, requirement: impl Display, value: impl Display) -> Self {
        Self::Invalid { argument, requirement: requirement.to_string(), value: value.to_string() }
    }
}

/// Fails unless `holds`. State the condition positively, so that NaN fails it.
pub(crate) fn ensure(
    holds: bool,
    argument: &'static str,
    requirement: impl Display,
    value: impl Display,
) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::invalid(argument, requirement, value)) }
}

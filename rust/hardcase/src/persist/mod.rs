//! Model files, which Python and Rust both read and write.
//!
//! A file holds one [`Portable`] model and a [`Schema`], which says how a raw row becomes the numbers that the model
//! reads and what its classes are called. Loading runs no code and checks every index.
//!
//! ```
//! use hardcase::persist::{self, Portable, Schema, Value};
//!
//! #[derive(serde::Serialize, serde::Deserialize)]
//! struct Threshold {
//!     n_columns: usize,
//!     column: usize,
//!     at: f64,
//! }
//!
//! impl Portable for Threshold {
//!     const KIND: &str = "example.threshold";
//!     fn n_columns(&self) -> usize {
//!         self.n_columns
//!     }
//!     fn n_classes(&self) -> Option<usize> {
//!         Some(2)
//!     }
//!     fn checked(self) -> hardcase::Result<Self> {
//!         persist::require(self.column < self.n_columns, "the column is out of range")?;
//!         Ok(self)
//!     }
//! }
//!
//! let folder = tempfile::tempdir()?;
//! let path = folder.path().join("fraud.hardcase");
//! let schema = Schema::new(2).with_categories(0, vec!["web", "shop"])?.with_classes(vec!["fine", "fraud"])?;
//! persist::save(&path, &Threshold { n_columns: 2, column: 1, at: 500.0 }, &schema)?;
//!
//! let (model, schema) = persist::load::<Threshold>(&path)?;
//! let row = schema.encode(&["web".into(), 720.0.into()])?;
//! assert_eq!(schema.class(u32::from(row[model.column] > model.at)), Some(Value::Text("fraud")));
//! # Ok::<(), hardcase::Error>(())
//! ```

mod container;
pub mod packed;
mod rows;
mod schema;
#[cfg(test)]
mod tests;

use std::fmt::Display;
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use container::{FORMAT, Header, ModelFile};
pub use schema::{Schema, Table, Value};

use crate::{Error, Result};

/// A model that can be saved. The [module's example](self) implements it.
///
/// Fields are stored by name, so a later release can add one with `#[serde(default)]`. Long vectors of numbers go
/// through [`packed`], and [`Features`](crate::data::Features) can be a field as it is.
pub trait Portable: Serialize + DeserializeOwned {
    /// The name of this kind of model in a file, as `"module.name"`. It never changes.
    const KIND: &str;

    /// The width of the rows that the model reads.
    fn n_columns(&self) -> usize;

    /// The number of classes, or `None` if the model predicts numbers.
    fn n_classes(&self) -> Option<usize>;

    /// Checks a model that has just been read, and rebuilds whatever it does not store.
    ///
    /// The file may hold anything. Once this succeeds, no use of the model may panic, loop for ever, or allocate by a
    /// count that nothing in the file backs.
    fn checked(self) -> Result<Self>;
}

/// Writes a model, so that `path` holds either its old contents or the whole new file at every moment.
/// See the [module's example](self).
pub fn save<M: Portable>(path: impl AsRef<Path>, model: &M, schema: &Schema) -> Result<()> {
    ModelFile::new(model, schema)?.write(path)
}

/// Reads a model of a known kind. See the [module's example](self).
///
/// # Errors
/// [`Error::ModelFile`] if the file is truncated, damaged, from a later release or of another kind.
pub fn load<M: Portable>(path: impl AsRef<Path>) -> Result<(M, Schema)> {
    let file = ModelFile::read(path)?;
    Ok((file.model()?, file.header.schema))
}

/// Fails with [`Error::ModelFile`] unless `holds`, for use in [`Portable::checked`].
///
/// ```
/// let error = hardcase::persist::require(3 < 2, "a child is out of range").unwrap_err();
/// assert_eq!(error.to_string(), "cannot load the model: its contents are invalid: a child is out of range");
/// ```
pub fn require(holds: bool, fault: impl Display) -> Result<()> {
    if holds { Ok(()) } else { Err(invalid(fault)) }
}

fn invalid(fault: impl Display) -> Error {
    Error::ModelFile(format!("its contents are invalid: {fault}"))
}

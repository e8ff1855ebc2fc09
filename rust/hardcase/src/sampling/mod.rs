//! Changing the mix of classes: making rare rows, removing common ones, and undoing the effect on probabilities.
//!
//! Every sampler reads a [`Table`], which may hold categories, missing values, sparse rows and unlabelled rows.
//!
//! ```
//! use hardcase::sampling::{SmoteParams, Table};
//! use hardcase::{Context, ndarray::array};
//!
//! let (x, ctx) = (array![[0.0], [1.0], [5.0], [6.0], [7.0], [8.0]], Context::default());
//! let table = Table::new(&x, &[1, 1, 0, 0, 0, 0], &ctx)?;
//! let synthesis = SmoteParams::default().plan(&table, &[0, 2], &ctx)?;
//! assert_eq!(synthesis.rows(&ctx)?.n_rows(), 8);
//! # Ok::<(), hardcase::Error>(())
//! ```

mod calibration;
mod cleaning;
mod smote;
mod space;
mod synthesis;
mod table;

pub use calibration::Calibration;
pub use cleaning::{Agreement, Cleaner};
pub use smote::{Focus, SmoteParams};
pub use synthesis::{Growth, Synthesis};
pub use table::Table;

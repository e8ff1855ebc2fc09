//! Rows inside a model, which come back through the constructors that check them.

use std::borrow::Cow;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::packed;
use crate::Result;
use crate::data::{Csr, Dense, Features, Real};
use crate::error::ensure;

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
struct StoredDense<'a, T: Real> {
    n_rows: usize,
    n_columns: usize,
    #[serde(with = "packed")]
    values: Cow<'a, [T]>,
}

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
struct StoredCsr<'a, T: Real> {
    n_columns: usize,
    #[serde(with = "packed")]
    indptr: Vec<u64>,
    #[serde(with = "packed")]
    indices: Cow<'a, [u32]>,
    #[serde(with = "packed")]
    values: Cow<'a, [T]>,
}

/// Without columns, no values would back the number of rows.
fn check_width(n_columns: usize) -> Result<()> {
    ensure((1..=i32::MAX as usize).contains(&n_columns), "n_columns", "from 1 to 2147483647", n_columns)
}

impl<T: Real> Serialize for Dense<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (n_rows, n_columns) = self.shape();
        StoredDense { n_rows, n_columns, values: self.values().into() }.serialize(serializer)
    }
}

impl<'de, T: Real> Deserialize<'de> for Dense<'_, T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let StoredDense { n_rows, n_columns, values } = StoredDense::deserialize(deserializer)?;
        check_width(n_columns).and_then(|()| Dense::new(values, n_rows, n_columns)).map_err(D::Error::custom)
    }
}

impl<T: Real> Serialize for Csr<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let indptr = self.indptr().iter().map(|&offset| offset as u64).collect();
        let (indices, values) = (self.indices().into(), self.values().into());
        StoredCsr { n_columns: self.shape().1, indptr, indices, values }.serialize(serializer)
    }
}

impl<'de, T: Real> Deserialize<'de> for Csr<'_, T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let StoredCsr { n_columns, indptr, indices, values } = StoredCsr::deserialize(deserializer)?;
        let indptr = Vec::from_iter(indptr.into_iter().map(|offset| offset.try_into().unwrap_or(usize::MAX)));
        check_width(n_columns).and_then(|()| Csr::new(indptr, indices, values, n_columns)).map_err(D::Error::custom)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Features", rename_all = "snake_case")]
enum StoredFeatures<'a> {
    Dense32(Dense<'a, f32>),
    Dense64(Dense<'a, f64>),
    Sparse32(Csr<'a, f32>),
    Sparse64(Csr<'a, f64>),
}

impl Serialize for Features<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        StoredFeatures::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for Features<'_> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        StoredFeatures::deserialize(deserializer)
    }
}

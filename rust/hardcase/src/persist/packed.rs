//! Long vectors of numbers as their little-endian bytes, for `#[serde(with = "packed")]`.
//!
//! It takes a `Vec` or a boxed slice of any [`Pod`] type whose layout is the same everywhere: numbers of a stated
//! width, or `#[repr(C)]` structs of them, but not `usize`.
//!
//! ```
//! #[derive(serde::Serialize, serde::Deserialize)]
//! struct Linear {
//!     #[serde(with = "hardcase::persist::packed")]
//!     weights: Vec<f32>,
//! }
//! ```

use std::ops::Deref;

use bytemuck::Pod;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serializer};
use serde_bytes::Bytes;

const _: () = assert!(cfg!(target_endian = "little"), "model files are little-endian");

/// MessagePack's byte strings end at 4 GiB, so a vector is a list of them.
const CHUNK: usize = if cfg!(test) { 20 } else { 1 << 30 };

/// Writes the values. See the [module's example](self).
pub fn serialize<T: Pod, S: Serializer>(values: &[T], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(bytemuck::cast_slice(values).chunks(CHUNK).map(Bytes::new))
}

/// Reads the values. See the [module's example](self).
pub fn deserialize<'de, T, C, D>(deserializer: D) -> Result<C, D::Error>
where
    T: Pod,
    C: Deref<Target = [T]> + From<Vec<T>>,
    D: Deserializer<'de>,
{
    let chunks = Vec::<&Bytes>::deserialize(deserializer)?;
    let n_bytes: usize = chunks.iter().map(|chunk| chunk.len()).sum();
    if !n_bytes.is_multiple_of(size_of::<T>()) {
        return Err(D::Error::custom(format_args!("{n_bytes} bytes are not values of {} each", size_of::<T>())));
    }
    let mut values = bytemuck::zeroed_vec(n_bytes / size_of::<T>());
    chunks.iter().fold(bytemuck::cast_slice_mut::<T, u8>(&mut values), |unfilled, chunk| {
        let (next, rest) = unfilled.split_at_mut(chunk.len());
        next.copy_from_slice(chunk);
        rest
    });
    Ok(values.into())
}

//! The bytes of a model file.
//!
//! | Bytes | Contents |
//! |---|---|
//! | 8 | `HARDCASE` |
//! | 4 | the format's version |
//! | 4 | the CRC-32 of the payload |
//! | 8 | the length of the payload |
//! | the rest | the payload: the header and then the model, each one MessagePack value |
//!
//! The three numbers are little-endian.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use super::{Portable, Schema, invalid, require};
use crate::{Error, Result, require_memory};

/// The version of the format that this release writes, and the latest that it reads.
pub const FORMAT: u32 = 1;

const MAGIC: &[u8; 8] = b"HARDCASE";
const PREFIX_LEN: usize = 24;
/// Models are flat, and the decoder recurses once for each level that a file nests.
const DEEPEST: usize = 32;

/// What a file says about its model. See [`ModelFile`] for an example.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Header {
    /// The model's [`Portable::KIND`].
    pub kind: String,
    /// Its columns and classes.
    pub schema: Schema,
    /// The estimator's class and parameters as JSON, if Python wrote the file. Rust has no need of it.
    pub python: Option<String>,
}

/// A file whose model is still encoded, for a program that accepts several kinds or keeps models in memory.
///
/// ```no_run
/// let file = hardcase::persist::ModelFile::read("fraud.hardcase")?;
/// println!("a {} that reads {} columns", file.header.kind, file.header.schema.n_columns());
/// # Ok::<(), hardcase::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct ModelFile<'a> {
    /// What the file says about its model.
    pub header: Header,
    body: Cow<'a, [u8]>,
}

impl<'a> ModelFile<'a> {
    /// Encodes a model. If the schema does not name the classes, their indices are their names.
    pub fn new<M: Portable>(model: &M, schema: &Schema) -> Result<Self> {
        let schema = match (schema.classes(), model.n_classes()) {
            (None, Some(count)) => schema.clone().with_classes(Vec::from_iter(0..count as i64))?,
            _ => schema.clone(),
        };
        schema.check_describes(model.n_columns(), model.n_classes())?;
        Ok(Self { header: Header { kind: M::KIND.into(), schema, python: None }, body: encode(model)?.into() })
    }

    /// Checks the bytes of a file and reads its header.
    pub fn from_bytes(bytes: &'a [u8]) -> Result<Self> {
        let checksum = check_prefix(bytes, bytes.len() as u64)?;
        let payload = &bytes[PREFIX_LEN..];
        if crc32fast::hash(payload) != checksum {
            return Err(Error::ModelFile("the file is damaged: its checksum does not match".into()));
        }
        // Only the decoder over a stream can say where a value ends.
        let mut body = payload;
        let mut skipper = rmp_serde::Deserializer::new(&mut body);
        skipper.set_max_depth(DEEPEST);
        IgnoredAny::deserialize(&mut skipper).map_err(invalid)?;
        Ok(Self { header: decode(payload)?, body: body.into() })
    }

    /// Reads and checks a file. One that is no model is refused from its first bytes.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let named = |error| name_file(error, path);
        let (mut file, mut bytes) = (File::open(path).map_err(named)?, Vec::new());
        let size = file.metadata().map_err(named)?.len();
        Read::take(&mut file, PREFIX_LEN as u64).read_to_end(&mut bytes).map_err(named)?;
        check_prefix(&bytes, size)?;
        require_memory("loading this model", 2.0 * size as f64)?;
        file.read_to_end(&mut bytes).map_err(named)?;
        let ModelFile { header, body } = ModelFile::from_bytes(&bytes)?;
        let body_start = bytes.len() - body.len();
        bytes.drain(..body_start);
        Ok(Self { header, body: bytes.into() })
    }

    /// Decodes and checks the model.
    pub fn model<M: Portable>(&self) -> Result<M> {
        if self.header.kind != M::KIND {
            return Err(Error::ModelFile(format!("the file holds a {:?}, not a {:?}", self.header.kind, M::KIND)));
        }
        let blame_file = |error| if matches!(error, Error::Invalid { .. }) { invalid(error) } else { error };
        let model = decode::<M>(&self.body)?.checked().map_err(blame_file)?;
        self.header.schema.check_describes(model.n_columns(), model.n_classes()).map_err(blame_file)?;
        Ok(model)
    }

    /// The bytes of the file.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        Ok([&self.head()?, &*self.body].concat())
    }

    /// Writes beside `path` and then renames, so that a failure leaves any earlier file as it was.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        replace_file(path.as_ref(), &[&self.head()?, &self.body]).map_err(|error| name_file(error, path.as_ref()))
    }

    /// Everything before the model.
    fn head(&self) -> Result<Vec<u8>> {
        let header = encode(&self.header)?;
        let mut checksum = crc32fast::Hasher::new();
        checksum.update(&header);
        checksum.update(&self.body);
        let length = (header.len() + self.body.len()) as u64;
        Ok([&MAGIC[..], &FORMAT.to_le_bytes(), &checksum.finalize().to_le_bytes(), &length.to_le_bytes(), &header]
            .concat())
    }
}

/// Checks the start of a file of `size` bytes, and returns the checksum that it promises.
fn check_prefix(start: &[u8], size: u64) -> Result<u32> {
    let refuse = |reason: String| Err(Error::ModelFile(reason));
    if !MAGIC.starts_with(&start[..start.len().min(MAGIC.len())]) {
        return refuse("this is not a hardcase model file".into());
    }
    if start.len() < PREFIX_LEN {
        return refuse(format!("the file is truncated: it has only {} bytes", start.len()));
    }
    let number = |at: usize, len: usize| start[at..][..len].iter().rfold(0, |high, &low| high << 8 | u64::from(low));
    let (format, checksum, expected) = (number(8, 4), number(12, 4), number(16, 8).saturating_add(PREFIX_LEN as u64));
    if format > u64::from(FORMAT) {
        return refuse(format!("the file has format {format} and this release reads up to {FORMAT}: upgrade hardcase"));
    }
    require(format > 0, "there is no format 0")?;
    if size != expected {
        let fault = if size < expected { "truncated" } else { "damaged" };
        return refuse(format!("the file is {fault}: it has {size} bytes and should have {expected}"));
    }
    Ok(checksum as u32)
}

fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    rmp_serde::to_vec_named(value).map_err(|error| Error::invalid("model", "one that can be saved", error))
}

/// Decoding from a slice checks each length against the bytes that are left before it allocates.
fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let mut decoder = rmp_serde::Deserializer::from_read_ref(bytes);
    decoder.set_max_depth(DEEPEST);
    T::deserialize(&mut decoder).map_err(invalid)
}

fn replace_file(path: &Path, parts: &[&[u8]]) -> io::Result<()> {
    // Saving to a link replaces the file that it points to.
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let existing = fs::metadata(&path).ok();
    if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "not a regular file"));
    }
    // A plain `open` gives the permissions of any new file, where a temporary one would be private.
    let mut draft =
        tempfile::Builder::new().make_in(path.parent().unwrap_or(&path), |draft| File::create_new(draft))?;
    if let Some(existing) = existing {
        draft.as_file().set_permissions(existing.permissions())?;
    }
    parts.iter().try_for_each(|part| draft.as_file_mut().write_all(part))?;
    draft.as_file().sync_all()?;
    draft.persist(&path)?;
    Ok(())
}

fn name_file(error: io::Error, path: &Path) -> Error {
    io::Error::new(error.kind(), format!("{}: {error}", path.display())).into()
}

//! Coded rows on disk, in files that have no name, so that none outlives the process however it ends.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::path::{Path, PathBuf};

use bytemuck::{cast_slice, cast_slice_mut};

use super::scheme::Cell;
use super::wave::{Members, Wave};
use crate::Result;

/// Chunks of up to a tile: the number of rows, their classes, their amounts if they have any, and then each column.
pub(super) struct Store {
    file: File,
    folder: PathBuf,
    pub n_rows: u64,
}

impl Store {
    pub fn new(folder: &Path) -> Result<Self> {
        let file = tempfile::tempfile_in(folder).map_err(|error| explain(&error, "create", folder))?;
        Ok(Self { file, folder: folder.into(), n_rows: 0 })
    }

    pub fn append<T: Cell>(&mut self, wave: &Wave<T>, members: &Members) -> Result<()> {
        let (mut head, mut cells) = (Vec::<u32>::new(), Vec::<T>::new());
        for (index, rows) in members.rows.chunks(wave.tile_rows).enumerate() {
            head.clear();
            head.push(rows.len() as u32);
            head.extend(rows.iter().map(|row| row.class));
            let amounts = members.amounts.chunks(wave.tile_rows).nth(index).unwrap_or_default();
            head.extend(cast_slice::<u64, u32>(amounts));
            cells.clear();
            for column in (0..wave.width).map(|column| wave.column(column)) {
                cells.extend(rows.iter().map(|row| column[row.offset as usize]));
            }
            let written = self.file.write_all(cast_slice(&head)).and_then(|()| self.file.write_all(cast_slice(&cells)));
            written.map_err(|error| explain(&error, "write", &self.folder))?;
        }
        self.n_rows += members.rows.len() as u64;
        Ok(())
    }

    /// Reads every row into `wave`, and calls `drain` whenever that is full. It leaves the file ready to append to.
    pub fn pour<T: Cell>(
        &self,
        wave: &mut Wave<T>,
        is_weighted: bool,
        mut drain: impl FnMut(&mut Wave<T>) -> Result<()>,
    ) -> Result<()> {
        let failed = |error: io::Error| explain(&error, "read", &self.folder);
        let (mut file, mut cells) = (BufReader::new(&self.file), Vec::<T>::new());
        file.rewind().map_err(failed)?;
        while !file.fill_buf().map_err(failed)?.is_empty() {
            let mut head = [0; 4];
            file.read_exact(&mut head).map_err(failed)?;
            let (len, tile_rows) = (u32::from_ne_bytes(head) as usize, wave.tile_rows);
            if !wave.has_room(len) {
                drain(wave)?;
            }
            let slot = wave.reserve(len, len).pop().ok_or_else(|| failed(io::ErrorKind::InvalidData.into()))?;
            file.read_exact(cast_slice_mut(slot.classes)).map_err(failed)?;
            if is_weighted {
                file.read_exact(cast_slice_mut(slot.amounts)).map_err(failed)?;
            } else {
                slot.amounts.fill(1);
            }
            if len == tile_rows {
                file.read_exact(cast_slice_mut(slot.cells)).map_err(failed)?;
            } else {
                cells.resize(slot.cells.len() / tile_rows * len, T::MISSING);
                file.read_exact(cast_slice_mut(&mut cells)).map_err(failed)?;
                for (to, from) in slot.cells.chunks_exact_mut(tile_rows).zip(cells.chunks_exact(len)) {
                    to[slot.rows.clone()].copy_from_slice(from);
                }
            }
        }
        Ok(())
    }
}

fn explain(error: &io::Error, action: &str, folder: &Path) -> io::Error {
    let advice = "Free some space there, or choose another spill_dir.";
    io::Error::new(error.kind(), format!("cannot {action} a spill file in {}: {error}. {advice}", folder.display()))
}

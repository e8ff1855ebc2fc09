//! The coded rows that are in hand at one time.
//!
//! Batches of any size are repacked into tiles, each of which lies column by column and fits in a core's cache.

use std::ops::Range;

use super::scheme::{Cell, Scheme};
use super::source::{Batch, CHUNK, Print};
use crate::context::lock;
use crate::{Context, Result};

/// Not a power of two, so that the columns of a tile fall in different cache sets.
const MOST_TILE_ROWS: usize = 8000;
const MOST_TILES: usize = 32;

/// The size of the waves of one fit.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub(super) struct Tiling {
    pub tile_rows: usize,
    n_tiles: usize,
}

impl Tiling {
    /// Waves of up to `n_rows`, in several tiles where they are large enough to share among threads.
    pub fn new(n_rows: usize) -> Self {
        let tile_rows = (n_rows / 8).clamp(n_rows.clamp(1, CHUNK), MOST_TILE_ROWS);
        Self { tile_rows, n_tiles: (n_rows / tile_rows).clamp(1, MOST_TILES) }
    }
}

/// A row of a wave: where its first cell is, and its class.
#[derive(Clone, Copy, Debug)]
pub(super) struct Member {
    pub offset: u32,
    pub class: u32,
}

/// Some rows of a wave.
#[derive(Clone, Debug, Default)]
pub(super) struct Members {
    pub rows: Vec<Member>,
    /// Empty where every row counts once.
    pub amounts: Vec<u64>,
}

/// The room for some rows of one tile.
pub(super) struct Slot<'a, T> {
    /// The whole tile.
    pub cells: &'a mut [T],
    pub rows: Range<usize>,
    pub classes: &'a mut [u32],
    pub amounts: &'a mut [u64],
}

pub(super) struct Tile<'a, T> {
    pub cells: &'a [T],
    pub classes: &'a [u32],
    pub amounts: &'a [u64],
    pub first_cell: usize,
}

pub(super) struct Wave<T> {
    pub tile_rows: usize,
    pub width: usize,
    cells: Vec<T>,
    classes: Vec<u32>,
    amounts: Vec<u64>,
    /// The rows in each tile.
    lens: Vec<usize>,
}

impl<T: Cell> Wave<T> {
    pub fn new(Tiling { tile_rows, n_tiles }: Tiling, width: usize) -> Self {
        let n_rows = tile_rows * n_tiles;
        let cells = bytemuck::zeroed_vec(n_rows * width);
        Self { tile_rows, width, cells, classes: vec![0; n_rows], amounts: vec![0; n_rows], lens: vec![0; n_tiles] }
    }

    /// The cells of one column, to be indexed by [`Member::offset`].
    #[inline]
    pub fn column(&self, column: usize) -> &[T] {
        &self.cells[column * self.tile_rows..]
    }

    pub fn tiles(&self) -> Vec<Tile<'_, T>> {
        let size = self.tile_rows * self.width;
        let tile = |(index, &len): (usize, &usize)| Tile {
            cells: &self.cells[index * size..][..size],
            classes: &self.classes[index * self.tile_rows..][..len],
            amounts: &self.amounts[index * self.tile_rows..][..len],
            first_cell: index * size,
        };
        self.lens.iter().enumerate().filter(|(_, len)| **len > 0).map(tile).collect()
    }

    pub fn clear(&mut self) {
        self.lens.fill(0);
    }

    /// Whether some tile has room for this many rows.
    pub fn has_room(&self, n_rows: usize) -> bool {
        self.lens.iter().any(|len| len + n_rows <= self.tile_rows)
    }

    /// Takes room for up to `wanted` rows, in pieces of at least `least`.
    pub fn reserve(&mut self, mut wanted: usize, least: usize) -> Vec<Slot<'_, T>> {
        let (tile_rows, mut slots) = (self.tile_rows, Vec::new());
        let targets = self.classes.chunks_exact_mut(tile_rows).zip(self.amounts.chunks_exact_mut(tile_rows));
        let tiles = self.cells.chunks_exact_mut(tile_rows * self.width).zip(targets);
        for ((cells, (classes, amounts)), len) in tiles.zip(&mut self.lens) {
            let rows = *len..tile_rows.min(*len + wanted);
            if rows.len() >= least {
                (*len, wanted) = (rows.end, wanted - rows.len());
                slots.push(Slot {
                    cells,
                    classes: &mut classes[rows.clone()],
                    amounts: &mut amounts[rows.clone()],
                    rows,
                });
            }
        }
        slots
    }

    /// Codes as many rows of a batch from `first` on as there is room for, and returns their print.
    pub fn add(&mut self, batch: &Batch<'_>, first: usize, scheme: &Scheme, ctx: &Context) -> Result<Print> {
        let (tile_rows, print) = (self.tile_rows, std::sync::Mutex::new(Print::default()));
        let slots = self.reserve(batch.shape().0 - first, 1).into_iter().scan(first, |next, slot| {
            *next += slot.rows.len();
            Some((*next - slot.rows.len(), slot))
        });
        ctx.for_each(slots, |(first, slot)| {
            scheme.encode_targets(batch, first, slot.classes, slot.amounts)?;
            for done in (0..slot.rows.len()).step_by(CHUNK) {
                let rows = first + done..first + slot.rows.len().min(done + CHUNK);
                let (own, _) = batch.read(rows, |column, values| {
                    let start = column * tile_rows + slot.rows.start + done;
                    scheme.encode(column, values, &mut slot.cells[start..start + values.len()]);
                    Ok(())
                })?;
                lock(&print).add(own);
            }
            Ok(())
        })?;
        Ok(*lock(&print))
    }
}

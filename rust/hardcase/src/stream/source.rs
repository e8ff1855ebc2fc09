//! Sources of batches, and the check that one gives the same rows in every scan.

use std::ops::Range;

use ndarray::{ArrayView1, ArrayView2, s};
use serde::{Deserialize, Serialize};

use super::lanes::update;
use crate::data::{Real, check_each_weight, check_length};
use crate::error::ensure;
use crate::tree::{check_categories, ordinal};
use crate::{Error, Result};

/// Rows are read this many at a time, column by column, which suits either layout.
pub(super) const CHUNK: usize = 512;
/// A changed source names the batch that differs, if it is among this many.
const MOST_REMEMBERED: usize = 1 << 20;

/// Rows that can be read again and again, batch by batch. The [module](super) has an example.
///
/// Every scan must give the same rows, in any order and in batches of any size.
pub trait Source {
    /// Calls `visit` with each batch, and stops at its first error. Errors of the source's own go in [`Error::Io`].
    fn scan(&mut self, visit: &mut (dyn FnMut(Batch<'_>) -> Result<()> + Send)) -> Result<()>;

    /// What messages call a batch of the latest scan.
    fn name(&self, batch: usize) -> String {
        format!("batch {batch}")
    }
}

/// One batch is a source by itself, which suits rows that are mapped into memory.
impl Source for Batch<'_> {
    fn scan(&mut self, visit: &mut (dyn FnMut(Batch<'_>) -> Result<()> + Send)) -> Result<()> {
        visit(*self)
    }
}

/// A view of dense `f32` or `f64` rows in any layout. One that is column by column is read fastest.
///
/// ```
/// let x = hardcase::ndarray::array![[1.0_f32, 2.0]];
/// let values = hardcase::stream::Values::from(x.t());
/// ```
#[derive(Clone, Copy, Debug)]
pub enum Values<'a> {
    /// `f32`.
    Single(ArrayView2<'a, f32>),
    /// `f64`.
    Double(ArrayView2<'a, f64>),
}

impl<'a> From<ArrayView2<'a, f32>> for Values<'a> {
    fn from(view: ArrayView2<'a, f32>) -> Self {
        Self::Single(view)
    }
}

impl<'a> From<ArrayView2<'a, f64>> for Values<'a> {
    fn from(view: ArrayView2<'a, f64>) -> Self {
        Self::Double(view)
    }
}

/// Some rows of a [`Source`], with their classes. NaN is a missing value.
///
/// ```
/// use hardcase::{ndarray::array, stream::Batch};
///
/// let x = array![[0.5, 2.0], [f64::NAN, 0.0]];
/// let batch = Batch::new(x.view(), &[0, 1]).weights(&[1.0, 3.0]).categories(&[0, 3]);
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Batch<'a> {
    x: Values<'a>,
    pub(super) y: &'a [u32],
    pub(super) weights: Option<&'a [f64]>,
    categories: &'a [u32],
}

impl<'a> Batch<'a> {
    /// Rows and their classes, counted from zero. A class may first occur in any batch.
    pub fn new(x: impl Into<Values<'a>>, y: &'a [u32]) -> Self {
        Self { x: x.into(), y, weights: None, categories: &[] }
    }

    /// A weight for each row; 0 removes it.
    pub fn weights(self, weights: &'a [f64]) -> Self {
        Self { weights: Some(weights), ..self }
    }

    /// For each column, the number of its categories so far, or 0 if it is numeric. The number may grow.
    pub fn categories(self, categories: &'a [u32]) -> Self {
        Self { categories, ..self }
    }

    pub(super) fn shape(&self) -> (usize, usize) {
        match self.x {
            Values::Single(x) => x.dim(),
            Values::Double(x) => x.dim(),
        }
    }

    pub(super) fn n_categories(&self, column: usize) -> u32 {
        self.categories.get(column).copied().unwrap_or(0)
    }

    #[inline]
    pub(super) fn weight(&self, row: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[row])
    }

    pub(super) fn value(&self, row: usize, column: usize) -> f64 {
        match self.x {
            Values::Single(x) => x[[row, column]].into(),
            Values::Double(x) => x[[row, column]],
        }
    }

    /// Fails unless the parts fit each other, and the rows are this wide.
    pub(super) fn check(&self, width: usize) -> Result<()> {
        let (n_rows, found) = self.shape();
        ensure(found == width, "X", format_args!("{width} columns wide, as at first"), found)?;
        check_categories(self.categories, width)?;
        check_length("y", self.y.len(), n_rows)?;
        self.weights.map_or(Ok(()), |weights| check_each_weight(weights, n_rows))
    }

    /// Calls `visit` with each column of up to [`CHUNK`] rows. Returns their print, and a hash of each row's numbers.
    pub(super) fn read(
        &self,
        rows: Range<usize>,
        mut visit: impl FnMut(usize, &[f64]) -> Result<()>,
    ) -> Result<(Print, [u64; CHUNK])> {
        let (mut values, mut numbers, mut categories) = ([0.0; CHUNK], [0; CHUNK], [0; CHUNK]);
        let values = &mut values[..rows.len()];
        for column in 0..self.shape().1 {
            match self.x {
                Values::Single(x) => widen(x.slice(s![rows.clone(), column]), values),
                Values::Double(x) => widen(x.slice(s![rows.clone(), column]), values),
            }
            add_hashes(values, column, if self.n_categories(column) > 0 { &mut categories } else { &mut numbers });
            visit(column, values)?;
        }
        let target = |row: usize| scramble(ordinal(self.weight(row)) ^ u64::from(self.y[row]));
        let whole = |(at, row): (usize, usize)| scramble(numbers[at].wrapping_add(categories[at]) ^ target(row));
        let hash = rows.clone().enumerate().map(whole).fold(0, u64::wrapping_add);
        Ok((Print { n_rows: rows.len() as u64, hash }, numbers))
    }
}

fn widen<T: Real>(column: ArrayView1<'_, T>, out: &mut [f64]) {
    match column.as_slice() {
        Some(values) => update(
            values,
            out,
            #[inline(always)]
            |value, _| value.into(),
        ),
        None => out.iter_mut().enumerate().for_each(|(row, out)| *out = column[row].into()),
    }
}

/// A missing value adds nothing, so it does not matter whether its column is known to be categorical yet.
fn add_hashes(values: &[f64], column: usize, hashes: &mut [u64]) {
    let factor = scramble(column as u64) | 1;
    update(
        values,
        hashes,
        #[inline(always)]
        move |value, hash| {
            let bits = !ordinal(value);
            hash.wrapping_add((bits ^ bits >> 32).wrapping_mul(factor))
        },
    );
}

/// A permutation of the words that leaves no pattern.
#[inline(always)]
pub(super) fn scramble(word: u64) -> u64 {
    let round = |word: u64| (word ^ word >> 32).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    round(round(round(word)))
}

/// What some rows hash to, in any order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Print {
    pub n_rows: u64,
    hash: u64,
}

impl Print {
    pub fn add(&mut self, other: Self) {
        (self.n_rows, self.hash) = (self.n_rows + other.n_rows, self.hash.wrapping_add(other.hash));
    }
}

/// The print of a whole scan, and those of its parts by number.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Prints {
    pub whole: Print,
    parts: Vec<(usize, Print)>,
}

impl Prints {
    /// Scans `source`, passing over empty batches, and says in which batch `visit` failed.
    pub fn of(source: &mut dyn Source, mut visit: impl FnMut(&Batch<'_>) -> Result<Print> + Send) -> Result<Self> {
        let (mut prints, mut n_batches, mut has_failed) = (Self::default(), 0, false);
        let scanned = source.scan(&mut |batch| {
            if batch.shape().0 > 0 || !batch.y.is_empty() {
                prints.add(n_batches, visit(&batch).inspect_err(|_| has_failed = true)?);
            }
            n_batches += 1;
            Ok(())
        });
        match scanned {
            Err(Error::Invalid { argument, requirement, value }) if has_failed => {
                Err(Error::invalid(argument, requirement, format_args!("{value} in {}", source.name(n_batches))))
            }
            other => other.map(|()| prints),
        }
    }

    pub fn add(&mut self, part: usize, print: Print) {
        self.whole.add(print);
        if self.parts.len() < MOST_REMEMBERED {
            self.parts.push((part, print));
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.whole.add(other.whole);
        self.parts.extend(other.parts);
        self.parts.sort_by_key(|&(part, _)| part);
    }

    /// Fails unless this scan gave the rows that the `first` did.
    pub fn check(&self, first: &Self, name: impl Fn(usize) -> String) -> Result<()> {
        if self.whole == first.whole {
            return Ok(());
        } else if self.whole.n_rows == 0 {
            let found = format!("nothing in place of {} when it was read again, as from a spent iterator", name(0));
            return Err(Error::invalid("the source", "able to start afresh for every scan", found));
        }
        let same = self.parts.iter().zip(&first.parts).take_while(|(now, before)| now.1 == before.1).count();
        let part = self.parts.get(same).or(first.parts.get(same)).map_or(same, |&(part, _)| part);
        let (now, before) = (self.whole.n_rows, first.whole.n_rows);
        Err(changed(format_args!("a change from {} on ({before} rows at first, and then {now})", name(part))))
    }
}

pub(super) fn changed(found: impl std::fmt::Display) -> Error {
    Error::invalid("the source", "the same in every scan", found)
}

//! The first scan: what the rows hold, and a sample of them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::scheme::double;
use super::source::{Batch, CHUNK, Print, Prints, Source, scramble};
use super::{Method, StreamParams};
use crate::error::ensure;
use crate::tree::{Weighing, check_codes, infinity, ordinal};
use crate::{Context, Result, simd};

const MOST_CLASSES: u32 = 1 << 20;
/// Batches are surveyed this many values at a time, which bounds the scratch for a huge one.
const STRETCH_VALUES: usize = 1 << 22;

/// What the values of one column have been so far.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Extent {
    pub least: f64,
    pub greatest: f64,
    pub n_categories: u32,
    /// Whether some value needs more than an `f32`.
    pub is_double: bool,
}

impl Extent {
    const EMPTY: Self = Self { least: f64::INFINITY, greatest: f64::NEG_INFINITY, n_categories: 0, is_double: false };

    fn of(values: &[f64], n_categories: u32) -> Self {
        // Ordinals, since the compiler may not reorder a reduction of floats. That of NaN wraps round to zero.
        let (least, greatest, is_double) = simd::vectorized(
            #[inline(always)]
            move || {
                let (mut least, mut greatest, mut is_double) = (u64::MAX, 0, 0);
                for &value in values {
                    (least, greatest) = (least.min(ordinal(value)), greatest.max(ordinal(value).wrapping_add(1)));
                    is_double |= u64::from((f64::from(value as f32) - value).abs() > 0.0);
                }
                (least, greatest, is_double > 0)
            },
        );
        let own = Self { least: double(least), greatest: double(greatest.wrapping_sub(1)), n_categories, is_double };
        if greatest > 0 { own } else { Self { n_categories, ..Self::EMPTY } }
    }

    fn merge(&mut self, other: Self) {
        (self.least, self.greatest) = (self.least.min(other.least), self.greatest.max(other.greatest));
        self.n_categories = self.n_categories.max(other.n_categories);
        self.is_double |= other.is_double;
    }

    /// [`Self::of`] some values of a batch from `first` on, if they are valid.
    fn checked(batch: &Batch<'_>, first: usize, column: usize, values: &[f64]) -> Result<Self> {
        let count = batch.n_categories(column);
        let extent = Self::of(values, count);
        if extent.least == f64::NEG_INFINITY || extent.greatest == f64::INFINITY {
            let at = values.iter().take_while(|value| !value.is_infinite()).count();
            return Err(infinity(values[at], (first + at, column)));
        } else if count > 0 {
            check_codes(values.iter().copied(), count, column)?;
        }
        Ok(extent)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Sampled {
    pub values: Box<[f64]>,
    pub class: u32,
    pub weight: f64,
}

/// What one scan of a [`Source`] has found. [`StreamParams::survey`] has an example.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Survey {
    pub(super) prints: Prints,
    pub(super) extents: Vec<Extent>,
    /// For each class, its rows of some weight.
    pub(super) class_rows: Vec<u64>,
    pub(super) weighing: Weighing,
    /// The rows with the lowest tickets, which is a uniform sample however the rows were split up.
    pub(super) sample: BTreeMap<u64, Sampled>,
    sample_size: usize,
    /// The number that the tree is to give each class of the source, and likewise each category of each column.
    pub(super) class_ranks: Vec<u32>,
    pub(super) category_ranks: BTreeMap<usize, Vec<u32>>,
}

impl Survey {
    /// Surveys a source, or one `part` of several.
    pub(super) fn of(source: &mut dyn Source, params: &StreamParams, part: usize, ctx: &Context) -> Result<Self> {
        let (mut survey, mut position) = (Self::default(), scramble(params.seed ^ scramble(part as u64)));
        // Bins have to be the same for any order of the rows, so there a ticket comes from what the row holds.
        let by_content = matches!(params.method, Method::RainForest { max_bins: Some(_) });
        ctx.begin("rows surveyed", 0);
        let prints = Prints::of(source, |batch| {
            let (n_rows, width) = batch.shape();
            survey.add_targets(batch, params)?;
            let (mut print, stretch) = (Print::default(), (STRETCH_VALUES / width).next_multiple_of(CHUNK).max(CHUNK));
            for first in (0..n_rows).step_by(stretch) {
                let (end, bar) = (n_rows.min(first + stretch), survey.bar());
                let chunks = ctx.map((first..end).step_by(CHUNK), |first| {
                    let (rows, mut extents) = (first..end.min(first + CHUNK), Vec::with_capacity(width));
                    let (print, hashes) = batch.read(rows.clone(), |column, values| {
                        Extent::checked(batch, first, column, values).map(|extent| extents.push(extent))
                    })?;
                    let source =
                        |row: usize| if by_content { hashes[row - first] } else { position.wrapping_add(row as u64) };
                    let tickets = rows.map(|row| (scramble(source(row)), row));
                    let drawn: Vec<_> =
                        tickets.filter(|&(ticket, row)| ticket < bar && batch.weight(row) > 0.0).collect();
                    Ok((print, extents, drawn))
                })?;
                let mut drawn = Vec::new();
                for (own_print, extents, own_drawn) in chunks {
                    print.add(own_print);
                    survey.extents.iter_mut().zip(extents).for_each(|(extent, own)| extent.merge(own));
                    drawn.extend(own_drawn);
                }
                survey.draw(batch, drawn);
                params.check_memory(&survey)?;
                ctx.advance(end - first);
            }
            position = position.wrapping_add(n_rows as u64);
            Ok(print)
        })?;
        Ok(Self { prints, ..survey })
    }

    fn add_targets(&mut self, batch: &Batch<'_>, params: &StreamParams) -> Result<()> {
        let (n_rows, width) = batch.shape();
        if self.extents.is_empty() {
            ensure(width > 0, "X", "at least 1 column wide", 0)?;
            (self.extents, self.sample_size) = (vec![Extent::EMPTY; width], params.sample_size(width));
        }
        batch.check(self.extents.len())?;
        let largest = batch.y.iter().copied().max().unwrap_or(0);
        ensure(
            largest < MOST_CLASSES,
            "y",
            format_args!("class indices counted from zero, below {MOST_CLASSES}"),
            largest,
        )?;
        self.class_rows.resize(self.class_rows.len().max(largest as usize + 1), 0);
        (0..n_rows).for_each(|row| self.class_rows[batch.y[row] as usize] += u64::from(batch.weight(row) > 0.0));
        self.weighing.merge(batch.weights.map_or(Weighing::of_ones(n_rows), Weighing::of));
        Ok(())
    }

    /// A ticket has to be below this to join the sample.
    fn bar(&self) -> u64 {
        let highest = self.sample.last_key_value().filter(|_| self.sample.len() >= self.sample_size);
        highest.map_or(u64::MAX, |(&ticket, _)| ticket)
    }

    fn draw(&mut self, batch: &Batch<'_>, mut drawn: Vec<(u64, usize)>) {
        drawn.sort_unstable();
        for (ticket, row) in drawn {
            if ticket < self.bar() && !self.sample.contains_key(&ticket) {
                let values = (0..self.extents.len()).map(|column| batch.value(row, column)).collect();
                self.admit(ticket, Sampled { values, class: batch.y[row], weight: batch.weight(row) });
            }
        }
    }

    fn admit(&mut self, ticket: u64, row: Sampled) {
        self.sample.insert(ticket, row);
        if self.sample.len() > self.sample_size {
            self.sample.pop_last();
        }
    }

    pub(super) fn merge(&mut self, other: Self) -> Result<()> {
        if self.extents.is_empty() {
            (self.extents, self.sample_size) = (other.extents.clone(), other.sample_size);
        }
        let (width, found) = (self.extents.len(), other.extents.len());
        ensure(found == 0 || found == width, "X", format_args!("{width} columns wide in every part"), found)?;
        self.prints.merge(other.prints);
        self.extents.iter_mut().zip(other.extents).for_each(|(extent, other)| extent.merge(other));
        self.class_rows.resize(self.class_rows.len().max(other.class_rows.len()), 0);
        self.class_rows.iter_mut().zip(other.class_rows).for_each(|(count, other)| *count += other);
        self.weighing.merge(other.weighing);
        other.sample.into_iter().for_each(|(ticket, row)| self.admit(ticket, row));
        Ok(())
    }

    /// The number of rows, those of no weight included.
    pub fn n_rows(&self) -> u64 {
        self.prints.whole.n_rows
    }

    /// One more than the highest class.
    pub fn n_classes(&self) -> usize {
        self.class_rows.len()
    }

    /// Has the tree call class `c` of the source `ranks[c]`.
    ///
    /// A source that numbers its labels as it meets them can so give the tree that sorted labels would.
    pub fn rank_classes(&mut self, ranks: Vec<u32>) -> Result<()> {
        check_ranks(&ranks, self.n_classes()).map(|()| self.class_ranks = ranks)
    }

    /// [`Self::rank_classes`] for the categories of a column.
    pub fn rank_categories(&mut self, column: usize, ranks: Vec<u32>) -> Result<()> {
        check_ranks(&ranks, self.extents.get(column).map_or(0, |extent| extent.n_categories as usize))?;
        self.category_ranks.insert(column, ranks);
        Ok(())
    }
}

fn check_ranks(ranks: &[u32], count: usize) -> Result<()> {
    let mut sorted = ranks.to_vec();
    sorted.sort_unstable();
    let found = format!("{} others", ranks.len());
    ensure(sorted.into_iter().eq(0..count as u32), "ranks", format_args!("the numbers below {count}, each once"), found)
}

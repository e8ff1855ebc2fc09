//! Values as cells: unsigned integers in the same order, of the narrowest type that serves every column.
//!
//! A cell is the rank of a category, the number of a bin, or the bits of an exact number. The greatest is missing.

use bytemuck::Pod;
use serde::{Deserialize, Serialize};

use super::Survey;
use super::bins::Bins;
use super::lanes::update;
use super::ruler::Ruler;
use super::source::{Batch, CHUNK, changed};
use crate::tree::{Grid, ordinal};
use crate::{Context, Result};

pub(super) trait Cell: Pod + Ord + Into<u64> + Send + Sync {
    const MISSING: Self;

    /// The low bits.
    fn from_word(word: u64) -> Self;
}

macro_rules! cells {
    ($($cell:ty),*) => {$(
        impl Cell for $cell {
            const MISSING: Self = Self::MAX;

            #[inline(always)]
            fn from_word(word: u64) -> Self {
                word as Self
            }
        }
    )*};
}
cells!(u8, u16, u32, u64);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Coding {
    /// The rank of each category.
    Categories(Vec<u32>),
    Bins(Bins),
    /// With the ruler of the root.
    Exact(Ruler),
}

/// The cells from `low` to `high` of one column.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Range {
    pub low: u64,
    pub high: u64,
    /// For exact numbers, about how a node's rows are spread over them.
    pub ruler: Option<Box<Ruler>>,
}

/// How the rows of one fit are coded.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Scheme {
    pub codings: Vec<Coding>,
    pub cell_bytes: usize,
    /// Whether some number needs more than an `f32`.
    pub is_double: bool,
    pub n_classes: usize,
    /// For each class of the source, its rank, and whether it has any cost.
    pub classes: Vec<(u32, bool)>,
    /// Whether a row can count for more than 1.
    pub is_weighted: bool,
    pub grid: Grid,
}

impl Scheme {
    /// `costs` go by rank.
    pub fn new(survey: &Survey, max_bins: Option<usize>, costs: &[f64], ctx: &Context) -> Result<Self> {
        let is_double = survey.extents.iter().any(|extent| extent.is_double);
        let codings = ctx.map(survey.extents.iter().enumerate(), |(column, extent)| {
            if extent.n_categories > 0 {
                let ranks = survey.category_ranks.get(&column).cloned();
                return Ok(Coding::Categories(ranks.unwrap_or_else(|| (0..extent.n_categories).collect())));
            }
            let sampled = survey.sample.values().map(|row| row.values[column]);
            let mut sample: Vec<f64> =
                sampled.chain([extent.least, extent.greatest]).filter(|v| v.is_finite()).collect();
            sample.sort_unstable_by_key(|&value| ordinal(value));
            let running = Vec::from_iter(1..=sample.len() as u64);
            let exact = || Coding::Exact(Ruler::new(sample.first().copied().unwrap_or(0.0), &running, |at| sample[at]));
            Ok(max_bins.map_or_else(exact, |most| Coding::Bins(Bins::new(&sample, most))))
        })?;
        let bytes = |coding: &Coding| match coding.n_codes() {
            Some(..=0xff) => 1,
            Some(..=0xffff) => 2,
            None if is_double => 8,
            _ => 4,
        };
        let ranks = (0..survey.n_classes()).map(|class| survey.class_ranks.get(class).copied().unwrap_or(class as u32));
        Ok(Self {
            cell_bytes: codings.iter().map(bytes).max().unwrap_or(1),
            codings,
            is_double,
            n_classes: costs.len(),
            classes: ranks.map(|rank| (rank, costs.get(rank as usize).is_some_and(|&cost| cost > 0.0))).collect(),
            is_weighted: !survey.weighing.counts_rows(),
            grid: survey.weighing.grid(),
        })
    }

    pub fn width(&self) -> usize {
        self.codings.len()
    }

    pub fn missing(&self) -> u64 {
        u64::MAX >> (64 - 8 * self.cell_bytes)
    }

    /// For each column, its number of categories, or 0.
    pub fn n_categories(&self) -> Vec<u32> {
        let count = |coding: &Coding| if let Coding::Categories(ranks) = coding { ranks.len() as u32 } else { 0 };
        self.codings.iter().map(count).collect()
    }

    /// All cells that the values of a column can have.
    pub fn range(&self, column: usize) -> Range {
        let coding = &self.codings[column];
        let ruler = if let Coding::Exact(ruler) = coding { Some(Box::new(*ruler)) } else { None };
        Range { low: 0, high: coding.n_codes().map_or(self.missing(), |count| count as u64) - 1, ruler }
    }

    /// The part of a column's range from `low` to `high`, which are cells that stand for values, or past all such.
    pub fn narrow(&self, column: usize, range: &Range, low: u64, high: u64) -> Range {
        let (low, high) = (low.clamp(range.low, range.high), high.clamp(range.low, range.high));
        let value =
            |cell: u64, end: f64| Some(self.decode(column, cell)).filter(|value| value.is_finite()).unwrap_or(end);
        let ruler =
            range.ruler.as_ref().map(|ruler| Box::new(ruler.within(value(low, f64::MIN), value(high, f64::MAX))));
        Range { low, high, ruler }
    }

    /// Codes up to [`CHUNK`] values of a column.
    pub fn encode<T: Cell>(&self, column: usize, values: &[f64], cells: &mut [T]) {
        match &self.codings[column] {
            Coding::Categories(ranks) => {
                for (cell, &value) in cells.iter_mut().zip(values) {
                    let rank = ranks.get(value as usize).filter(|_| !value.is_nan());
                    *cell = rank.map_or(T::MISSING, |&rank| T::from_word(rank.into()));
                }
            }
            Coding::Bins(bins) => {
                let found = &mut [0; CHUNK][..values.len()];
                bins.find(values, found);
                update(
                    found,
                    cells,
                    #[inline(always)]
                    |bin, _| T::from_word(bin.into()),
                );
                update(
                    values,
                    cells,
                    #[inline(always)]
                    |value, cell| if value.is_nan() { T::MISSING } else { cell },
                );
            }
            Coding::Exact(_) => update(
                values,
                cells,
                #[inline(always)]
                |value, _| T::from_word(exact_cell(value, size_of::<T>() == 8)),
            ),
        }
    }

    /// [`Self::encode`] for one number or category, where there are no bins.
    pub fn cell(&self, column: usize, value: f64) -> u64 {
        match &self.codings[column] {
            _ if value.is_nan() => self.missing(),
            Coding::Categories(ranks) => ranks[value as usize].into(),
            _ => exact_cell(value, self.is_double),
        }
    }

    /// Writes the classes and amounts of a batch's rows from `first` on. A row that does not count has no amount.
    pub fn encode_targets(
        &self,
        batch: &Batch<'_>,
        first: usize,
        classes: &mut [u32],
        amounts: &mut [u64],
    ) -> Result<()> {
        let one = self.grid.amount(1.0);
        for ((class, amount), row) in classes.iter_mut().zip(amounts).zip(first..) {
            let known = self.classes.get(batch.y[row] as usize);
            let &(rank, has_cost) = known.ok_or_else(|| changed(format_args!("a new class at row {row}")))?;
            (*class, *amount) =
                (rank, if has_cost { batch.weights.map_or(one, |w| self.grid.amount(w[row])) } else { 0 });
        }
        Ok(())
    }

    /// The value that a cell stands for.
    #[inline]
    pub fn decode(&self, column: usize, cell: u64) -> f64 {
        match &self.codings[column] {
            _ if cell == self.missing() => f64::NAN,
            Coding::Categories(_) => cell as f64,
            Coding::Bins(bins) => bins.values[cell as usize],
            Coding::Exact(_) if self.is_double => double(cell),
            Coding::Exact(_) => single(cell as u32).into(),
        }
    }
}

impl Coding {
    /// How many cells there are, if they are few enough to count one by one.
    pub fn n_codes(&self) -> Option<usize> {
        match self {
            Self::Categories(ranks) => Some(ranks.len()),
            Self::Bins(bins) => Some(bins.values.len()),
            Self::Exact(_) => None,
        }
    }
}

/// The number that has this [`exact_cell`].
#[inline(always)]
pub(super) fn double(cell: u64) -> f64 {
    f64::from_bits(cell ^ (!(cell as i64 >> 63) as u64 | 1 << 63))
}

#[inline(always)]
pub(super) fn single(cell: u32) -> f32 {
    f32::from_bits(cell ^ (!(cell as i32 >> 31) as u32 | 1 << 31))
}

/// The [`ordinal`] of a value, or its like in 32 bits.
#[inline(always)]
fn exact_cell(value: f64, is_double: bool) -> u64 {
    let bits = (value as f32 + 0.0).to_bits();
    let narrow = if value.is_nan() { u32::MAX } else { bits ^ ((bits as i32 >> 31) as u32 | 1 << 31) };
    if is_double { ordinal(value) } else { narrow.into() }
}

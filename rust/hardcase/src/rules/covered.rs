//! The rows that a growing rule covers, counted by bucket.
//!
//! A condition costs a count of the rows that it drops, or of those that it keeps if they are fewer. So a whole rule
//! counts fewer rows than it starts with, however long it grows. And since the rules of a class begin much alike, it
//! is often enough to count the few rows in which one differs from an earlier one.

use std::collections::HashMap;
use std::mem::{Discriminant, discriminant};
use std::ops::{Add, Sub};

use bytemuck::{Pod, Zeroable};

use super::Test;
use super::buckets::{Bucket, Buckets, Column};
use super::cases::Cases;
use crate::{Context, Result};

/// Reading a value from the rows takes about as long as passing over this many of a sorted column.
const ENTRIES_PER_READ: usize = 16;

/// The weights of the class and of the rest among some rows.
#[derive(Clone, Copy, Default, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Tally {
    pub positive: f64,
    pub negative: f64,
}

impl Tally {
    #[inline]
    pub fn weight(self) -> f64 {
        self.positive + self.negative
    }

    pub fn laplace(self) -> f64 {
        (self.positive + 1.0) / (self.weight() + 2.0)
    }

    #[inline]
    pub fn is_mixed(self) -> bool {
        self.positive > 0.0 && self.negative > 0.0
    }
}

impl Add for Tally {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        Self { positive: self.positive + other.positive, negative: self.negative + other.negative }
    }
}

impl Sub for Tally {
    type Output = Self;

    #[inline]
    fn sub(self, part: Self) -> Self {
        Self { positive: self.positive - part.positive, negative: self.negative - part.negative }
    }
}

/// The rows as one class against the rest.
pub(super) struct Contest<'a> {
    pub cases: &'a Cases<'a>,
    pub buckets: &'a Buckets,
    /// Each row's weight, negated outside the class. All are multiples of one power of two, so their sums are exact.
    signed: Vec<f64>,
}

impl<'a> Contest<'a> {
    pub fn new(cases: &'a Cases<'a>, buckets: &'a Buckets, class: u32) -> Self {
        // The weights sum to the number of rows.
        let step = cases.rows.len().next_power_of_two() as f64 * f64::EPSILON;
        let signed = |(weight, &y): (&f64, _)| (weight / step).round().max(1.0) * if y == class { step } else { -step };
        Self { cases, buckets, signed: cases.weights.iter().zip(cases.y).map(signed).collect() }
    }

    #[inline]
    pub fn tally(&self, row: u32) -> Tally {
        let signed = self.signed[row as usize];
        Tally { positive: signed.max(0.0), negative: (-signed).max(0.0) }
    }

    fn total(&self, rows: &[u32]) -> Tally {
        rows.iter().fold(Tally::default(), |sum, &row| sum + self.tally(row))
    }
}

/// The columns of a rule's conditions in order, each with its kind of test.
type Outline = Vec<(u32, Discriminant<Test>)>;

/// The flags and the tallies that the latest rule of each outline had.
#[derive(Default)]
pub(super) struct Precedents(HashMap<Outline, (Vec<u8>, Vec<Tally>)>);

#[derive(Clone)]
pub(super) struct Covered<'a> {
    pub contest: &'a Contest<'a>,
    /// Ascending.
    pub rows: Vec<u32>,
    pub all: Tally,
    /// The columns in which some of the rows are not zero.
    pub columns: Vec<&'a Column>,
    /// For every row, 1 if it is covered and otherwise 0; then zeros, up to a whole word.
    flags: Vec<u8>,
    /// For every bucket.
    tallies: Vec<Tally>,
    outline: Outline,
}

impl<'a> Covered<'a> {
    pub fn new(contest: &'a Contest<'a>, rows: Vec<u32>, ctx: &Context) -> Result<Self> {
        let mut flags = vec![0; contest.signed.len().next_multiple_of(8)];
        rows.iter().for_each(|&row| flags[row as usize] = 1);
        let (columns, tallies) =
            (contest.buckets.columns.iter().collect(), vec![Tally::default(); contest.buckets.len()]);
        let mut covered =
            Self { contest, all: contest.total(&rows), rows, columns, flags, tallies, outline: Vec::new() };
        covered.recount(&covered.rows.clone(), ctx).map(|()| covered)
    }

    #[inline]
    pub fn holds(&self, row: u32) -> bool {
        self.flags[row as usize] > 0
    }

    #[inline]
    pub fn tallies(&self, column: &Column) -> &[Tally] {
        &self.tallies[column.span()]
    }

    /// The buckets of a column that hold any of the rows, with those rows.
    #[inline]
    pub fn filled<'c>(&self, column: &'c Column) -> impl Iterator<Item = (&'c Bucket, Tally)> {
        column.buckets.iter().zip(self.tallies(column).iter().copied()).filter(|each| each.1.weight() > 0.0)
    }

    /// Keeps the rows that pass a test of this column.
    pub fn narrow(&mut self, column: &Column, test: Test, precedents: &mut Precedents, ctx: &Context) -> Result<()> {
        let zero_passes = test.passes(0.0);
        let differs = |value: f64| test.passes(value) != zero_passes;
        // A flag is doubled if its row fares otherwise than a zero would.
        if ENTRIES_PER_READ * self.rows.len() < column.n_entries() {
            for row in self.rows.iter().map(|&row| row as usize) {
                self.flags[row] <<= u8::from(differs(self.contest.cases.x.value(row, column.index as usize)));
            }
        } else {
            let flags = &mut self.flags[..];
            for bucket in &column.buckets {
                let entries = column.entries(bucket);
                match [bucket.least, bucket.greatest].map(differs) {
                    [false, false] => {}
                    [true, true] => entries.for_each(|(_, row)| flags[row as usize] <<= 1),
                    _ => entries.for_each(|(value, row)| flags[row as usize] <<= u8::from(differs(value))),
                }
            }
        }
        let mut changed = self.retain(|flag| (flag == 1) == zero_passes);
        if self.rows.len() < changed.len() {
            self.tallies.fill(Tally::default());
            changed.clone_from(&self.rows);
        }
        self.outline.push((column.index, discriminant(&test)));
        let (buckets, n_bytes) = (self.contest.buckets, self.flags.len() + size_of_val(&self.tallies[..]));
        // Comparing or copying a byte takes about an eighth of the time that counting a value does.
        if 8 * buckets.n_values(changed.len()) < n_bytes {
            return self.recount(&changed, ctx);
        }
        if let Some((flags, tallies)) = precedents.0.remove(&self.outline) {
            let differing = differences(&flags, &self.flags);
            if differing.len() < changed.len() {
                (changed, self.tallies) = (differing, tallies);
            }
        }
        self.recount(&changed, ctx)?;
        // They may take as much memory as the sorted columns.
        if precedents.0.len() * n_bytes > 16 * buckets.n_values(self.flags.len()) {
            precedents.0.clear();
        }
        precedents.0.insert(self.outline.clone(), (self.flags.clone(), self.tallies.clone()));
        Ok(())
    }

    /// Drops some of the rows.
    pub fn remove(&mut self, rows: &[u32], ctx: &Context) -> Result<()> {
        rows.iter().for_each(|&row| self.flags[row as usize] = 0);
        self.retain(|flag| flag > 0);
        self.recount(rows, ctx)
    }

    /// Keeps the rows whose flags say so, and returns the others. It leaves the tallies as they were.
    fn retain(&mut self, stays: impl Fn(u8) -> bool) -> Vec<u32> {
        let (rows, flags) = (&mut self.rows[..], &mut self.flags[..]);
        let (mut dropped, mut n_kept) = (vec![0; rows.len()], 0);
        for at in 0..rows.len() {
            let row = rows[at];
            let is_kept = stays(flags[row as usize]);
            (rows[n_kept], dropped[at - n_kept], flags[row as usize]) = (row, row, is_kept.into());
            n_kept += usize::from(is_kept);
        }
        dropped.truncate(rows.len() - n_kept);
        self.rows.truncate(n_kept);
        self.all = if dropped.len() < n_kept {
            self.all - self.contest.total(&dropped)
        } else {
            self.contest.total(&self.rows)
        };
        dropped
    }

    /// Adds those of the `changed` rows that are covered to the tallies, and takes the others out.
    fn recount(&mut self, changed: &[u32], ctx: &Context) -> Result<()> {
        let (Contest { buckets, signed, .. }, flags) = (self.contest, &self.flags);
        let weigh = |row: usize| (usize::from(signed[row] < 0.0), signed[row].copysign(f64::from(flags[row]) - 0.5));
        buckets.count(changed, weigh, bytemuck::cast_slice_mut(&mut self.tallies), ctx)?;
        self.columns.retain(|column| {
            let (Some(zero), tallies) = (column.zero, &mut self.tallies[column.span()]) else { return true };
            tallies[zero] = Tally::default();
            tallies[zero] = tallies.iter().fold(self.all, |rest, &tally| rest - tally);
            tallies[zero] != self.all
        });
        Ok(())
    }
}

/// The positions at which two lists of flags differ, compared eight at a time.
fn differences(a: &[u8], b: &[u8]) -> Vec<u32> {
    let mut positions = Vec::new();
    for ((a, b), first) in a.as_chunks().0.iter().zip(b.as_chunks().0).zip((0..).step_by(8)) {
        let mut bits = u64::from_le_bytes(*a) ^ u64::from_le_bytes(*b);
        while bits != 0 {
            positions.push(first + bits.trailing_zeros() / 8);
            bits &= bits - 1;
        }
    }
    positions
}

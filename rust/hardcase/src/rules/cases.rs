//! The training rows as both learners read them.

use crate::data::{Features, with_rows};
use crate::tree::{Training, check_codes, check_no_infinity, ordinal};
use crate::{Context, Result, require_memory};

pub(super) struct Cases<'a> {
    pub x: Features<'a>,
    pub y: &'a [u32],
    /// The rows of some weight.
    pub rows: Vec<u32>,
    /// For every row, its weight times its class's cost. Their mean over `rows` is 1.
    pub weights: Vec<f64>,
    /// For each class, its total weight and its number of rows.
    pub totals: Vec<(f64, usize)>,
    categories: &'a [u32],
    /// The columns of sparse rows.
    transposed: Option<Features<'static>>,
}

impl<'a> Cases<'a> {
    pub fn new(training: &'a Training<'_>, ctx: &Context) -> Result<Self> {
        let (n_classes, x, categories) = (training.check()?, training.x.view(), training.categories);
        let (y, width) = (training.labels()?, x.n_columns());
        check_no_infinity(&x, ctx)?;
        let stored = with_rows!(&x, rows => rows.values().len() as f64);
        require_memory("sorting the columns", 44.0 * stored + 32.0 * (x.n_rows() + width) as f64)?;

        let mut weights = training.relative_weights()?.unwrap_or_else(|| vec![1.0; y.len()]);
        let rows: Vec<u32> = (0..).zip(&weights).filter(|each| *each.1 > 0.0).map(|each| each.0).collect();
        let (mean, mut totals) = (weights.iter().sum::<f64>() / rows.len() as f64, vec![(0.0, 0); n_classes]);
        for &row in &rows {
            let (weight, total) = (&mut weights[row as usize], &mut totals[y[row as usize] as usize]);
            // A class that weighs next to nothing must still scale to a finite amount of evidence. The last bits are
            // rounded away, so that the scale of the weights breaks no tie.
            *weight = f64::from_bits(((*weight / mean).max(1e-150).to_bits() + (1 << 17)) >> 18 << 18);
            *total = (total.0 + *weight, total.1 + 1);
        }
        let transposed = with_rows!(&x, _ => None, rows => Some(rows.try_transpose(ctx)?.into()));
        Ok(Self { x, y, rows, weights, totals, categories, transposed })
    }

    pub fn is_categorical(&self, column: usize) -> bool {
        self.categories.get(column).is_some_and(|&count| count > 0)
    }

    /// Runs of columns that each hold enough values to be worth a thread.
    pub fn blocks(&self) -> Vec<std::ops::Range<usize>> {
        let (mut blocks, mut first, mut held) = (Vec::new(), 0, 0);
        for column in 0..self.x.n_columns() {
            let stored = |by_column: &Features| with_rows!(by_column, _ => 0, rows => rows.row(column).0.len());
            held += self.transposed.as_ref().map_or(self.y.len(), stored);
            if held >= 1 << 15 || column + 1 == self.x.n_columns() {
                blocks.push(first..column + 1);
                (first, held) = (column + 1, 0);
            }
        }
        blocks
    }

    /// The values of a column with their rows, ascending and with NaN last. Zeros are left out, as in sparse rows.
    pub fn sorted(&self, column: usize) -> Result<Vec<(f64, u32)>> {
        let mut entries = Vec::new();
        let mut add = |row: usize, value: f64| {
            if value != 0.0 && self.weights[row] > 0.0 {
                entries.push((if value.is_nan() { f64::NAN } else { value }, row as u32));
            }
        };
        match &self.transposed {
            Some(by_column) => by_column.row(column).for_each(add),
            None => (0..self.y.len()).for_each(|row| add(row, self.x.value(row, column))),
        }
        if self.is_categorical(column) {
            check_codes(entries.iter().map(|entry| entry.0), self.categories[column], column)?;
        }
        entries.sort_unstable_by_key(|entry| ordinal(entry.0));
        Ok(entries)
    }
}

/// `weight * log2(weight)`, from which entropies in bits are summed.
#[inline]
pub(super) fn bits(weight: f64) -> f64 {
    if weight > 0.0 { weight * weight.log2() } else { 0.0 }
}

/// A threshold in the middle half of the gap from `low` to `high`, with few digits so that it prints exactly.
pub(super) fn threshold(low: f64, high: f64) -> f64 {
    let (middle, leeway) = (low / 2.0 + high / 2.0, high / 4.0 - low / 4.0);
    let mut rounded = (0..17).filter_map(|digits| format!("{middle:.digits$e}").parse::<f64>().ok());
    rounded.find(|&near| (near - middle).abs() <= leeway && low <= near && near < high).unwrap_or(low)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn thresholds_are_short() {
        assert_eq!([(12.0, 13.0), (0.3121, 0.3377), (0.0, 7298.0)].map(|(a, b)| threshold(a, b)), [12.5, 0.32, 4000.0]);
    }

    proptest! {
        #![proptest_config(crate::seeded_cases(500))]

        #[test]
        fn a_threshold_separates_any_two_numbers(a: f64, b: f64) {
            for (low, high) in [(a.min(b), a.max(b).next_up()), (a, a.next_up())] {
                prop_assert!((low..high).contains(&threshold(low, high)));
            }
        }
    }
}

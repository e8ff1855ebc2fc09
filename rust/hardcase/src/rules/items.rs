//! Columns cut into items, each with the set of its rows as bits.
//!
//! A category is an item, and so is being missing. Numbers are cut where the class changes, for as long as a cut
//! saves bits (Fayyad and Irani 1993).

use std::ops::Range;

use super::cases::{Cases, bits, threshold};
use super::{Condition, Test};
use crate::{Context, Result, require_memory};

/// Cuts nest this deep at most, which gives 64 intervals.
const DEEPEST_CUT: usize = 6;
/// Up to this many values are each an item, since a flag that says nothing alone may say much beside another.
const FEW_VALUES: usize = 5;

pub(super) struct Item {
    pub column: u32,
    /// One test, or the two ends of an interval.
    tests: Vec<Test>,
    pub rows: Vec<u64>,
}

impl Item {
    pub fn conditions(&self) -> impl Iterator<Item = Condition> {
        self.tests.iter().map(|&test| Condition { column: self.column, test })
    }
}

/// Where rows sit in a set of bits: class by class, each starting a word.
pub(super) struct Layout {
    /// The bit of each row.
    places: Vec<u32>,
    /// The weight at each bit.
    weights: Vec<f64>,
    /// The words of each class, and its rows' one weight if they have only one.
    classes: Vec<(Range<usize>, Option<f64>)>,
    /// The set of all rows.
    pub everything: Vec<u64>,
    /// For each class, the weight at which a set is frequent in it.
    pub least: Vec<f64>,
}

impl Layout {
    pub fn new(cases: &Cases, min_support: f64) -> Self {
        let mut n_words = 0;
        let words = cases.totals.iter().map(|total| {
            n_words..{
                n_words += total.1.div_ceil(64);
                n_words
            }
        });
        let words: Vec<Range<usize>> = words.collect();
        let (mut places, mut weights, mut everything) =
            (vec![0; cases.y.len()], vec![0.0; 64 * n_words], vec![0; n_words]);
        let mut next: Vec<usize> = words.iter().map(|words| 64 * words.start).collect();
        for row in cases.rows.iter().map(|&row| row as usize) {
            let place = &mut next[cases.y[row] as usize];
            (places[row], weights[*place]) = (*place as u32, cases.weights[row]);
            everything[*place / 64] |= 1 << (*place % 64);
            *place += 1;
        }
        let with_weight = |(words, end): (Range<usize>, usize)| {
            let own = &weights[64 * words.start..end];
            (words, own.iter().all(|weight| *weight == own[0]).then(|| own.first().copied().unwrap_or(0.0)))
        };
        let classes = words.into_iter().zip(next).map(with_weight).collect();
        // Sums of weights round, and a support that is met exactly must count.
        let least =
            |total: &(f64, usize)| if total.1 > 0 { min_support * total.0 * (1.0 - 1e-9) } else { f64::INFINITY };
        Self { places, weights, classes, everything, least: cases.totals.iter().map(least).collect() }
    }

    /// Writes each class's weight among the rows in both sets, and returns how many rows those are.
    pub fn weigh(&self, a: &[u64], b: &[u64], totals: &mut [f64]) -> u32 {
        crate::simd::vectorized(
            #[inline(always)]
            || {
                let mut n_rows = 0;
                for ((words, uniform), total) in self.classes.iter().zip(totals) {
                    let (a, b, mut count) = (&a[words.clone()], &b[words.clone()], 0);
                    for (a, b) in a.iter().zip(b) {
                        count += u64::from((a & b).count_ones());
                    }
                    n_rows += count;
                    *total = count as f64 * uniform.unwrap_or(0.0);
                    if uniform.is_none() && count > 0 {
                        for ((a, b), weights) in a.iter().zip(b).zip(&self.weights.as_chunks::<64>().0[words.clone()]) {
                            let mut both = a & b;
                            while both != 0 {
                                *total += weights[both.trailing_zeros() as usize];
                                both &= both - 1;
                            }
                        }
                    }
                }
                n_rows as u32
            },
        )
    }

    /// Whether rows of these weights are frequent in some class.
    pub fn is_frequent(&self, totals: &[f64]) -> bool {
        totals.iter().zip(&self.least).any(|(total, least)| total >= least)
    }
}

/// The items that are frequent in some class and whose absence is too, in the order of their columns.
pub(super) fn frequent_items(cases: &Cases, layout: &Layout, ctx: &Context) -> Result<Vec<Item>> {
    let blocks = cases.blocks();
    let cut = |column| Column::new(cases, layout, column).map(|column| column.ranges());
    let ranges = ctx.map(blocks.clone(), |columns| columns.map(cut).collect::<Result<Vec<_>>>())?.concat();
    let count: usize = ranges.iter().map(Vec::len).sum();
    let job = format_args!("keeping the rows of {count} frequent items (raise min_support to have fewer)");
    require_memory(job, 8.0 * count as f64 * layout.everything.len() as f64)?;
    let items = ctx.map(blocks, |columns| {
        let mut items = Vec::new();
        for column in columns.filter(|&column| !ranges[column].is_empty()) {
            let entries = cases.sorted(column)?;
            items.extend(ranges[column].iter().map(|tests| item(layout, column, &entries, tests)));
        }
        Ok(items)
    })?;
    Ok(items.into_iter().flatten().collect())
}

fn item(layout: &Layout, column: usize, entries: &[(f64, u32)], tests: &[Test]) -> Item {
    // Zeros are not listed, so an item that holds them starts full and loses the listed rows that fail.
    let passes = |value: f64| tests.iter().all(|test| test.passes(value));
    let has_zeros = passes(0.0);
    let mut rows = if has_zeros { layout.everything.clone() } else { vec![0; layout.everything.len()] };
    for equals in entries.chunk_by(|a, b| a.0 == b.0).filter(|equals| passes(equals[0].0) != has_zeros) {
        for place in equals.iter().map(|entry| layout.places[entry.1 as usize] as usize) {
            rows[place / 64] ^= 1 << (place % 64);
        }
    }
    Item { column: column as u32, tests: tests.to_vec(), rows }
}

/// Rows of one value and class.
#[derive(Clone, Copy)]
struct Cell {
    value: f64,
    class: usize,
    weight: f64,
}

struct Column<'a> {
    cases: &'a Cases<'a>,
    layout: &'a Layout,
    is_categorical: bool,
    /// In the order of their values, with NaN last.
    cells: Vec<Cell>,
}

impl<'a> Column<'a> {
    fn new(cases: &'a Cases<'a>, layout: &'a Layout, column: usize) -> Result<Self> {
        let cell = |&(value, row): &(f64, u32)| Cell {
            value,
            class: cases.y[row as usize] as usize,
            weight: cases.weights[row as usize],
        };
        let (mut cells, mut zeros): (Vec<Cell>, _) =
            (cases.sorted(column)?.iter().map(cell).collect(), cases.totals.clone());
        cells.iter().for_each(|cell| zeros[cell.class] = (zeros[cell.class].0 - cell.weight, zeros[cell.class].1 - 1));
        let zeros = zeros.iter().enumerate().filter(|each| each.1.1 > 0);
        let at = cells.partition_point(|cell| cell.value < 0.0);
        cells.splice(at..at, zeros.map(|(class, total)| Cell { value: 0.0, class, weight: total.0.max(0.0) }));
        Ok(Self { cases, layout, is_categorical: cases.is_categorical(column), cells })
    }

    /// The tests of each of its items.
    fn ranges(&self) -> Vec<Vec<Test>> {
        let (present, missing) = self.cells.split_at(self.cells.partition_point(|cell| !cell.value.is_nan()));
        let mut groups = vec![(missing, vec![Test::Missing])];
        if self.is_categorical {
            let categories = present.chunk_by(|a, b| a.value == b.value);
            groups.extend(categories.map(|cells| (cells, vec![Test::Is(cells[0].value as u32)])));
        } else {
            let places = (1..present.len()).filter(|&at| present[at - 1].value < present[at].value);
            let mut cuts: Vec<usize> = places.take(FEW_VALUES).collect();
            if cuts.len() == FEW_VALUES {
                cuts.clear();
                self.cut(present, 0..present.len(), 0, &mut cuts);
            }
            let limit = |&at: &usize| threshold(present[at - 1].value, present[at].value);
            let limits: Vec<f64> = cuts.iter().map(limit).collect();
            for (part, ends) in [&[0], &cuts[..], &[present.len()]].concat().windows(2).enumerate() {
                let above = part.checked_sub(1).map(|before| Test::Above(limits[before]));
                let tests: Vec<Test> = above.into_iter().chain(limits.get(part).copied().map(Test::AtMost)).collect();
                groups.push((&present[ends[0]..ends[1]], if tests.is_empty() { vec![Test::Present] } else { tests }));
            }
        }
        groups.retain(|(cells, _)| {
            let own = self.totals(cells);
            let rest: Vec<f64> = self.cases.totals.iter().zip(&own).map(|(all, own)| all.0 - own).collect();
            self.layout.is_frequent(&own) && self.layout.is_frequent(&rest)
        });
        groups.into_iter().map(|group| group.1).collect()
    }

    fn totals(&self, cells: &[Cell]) -> Vec<f64> {
        let mut totals = vec![0.0; self.cases.totals.len()];
        cells.iter().for_each(|cell| totals[cell.class] += cell.weight);
        totals
    }

    /// A class's weight as a number of rows: a costly row still tells only as much as any.
    fn evidence(&self, class: usize, weight: f64) -> f64 {
        let (total, n_rows) = self.cases.totals[class];
        if weight > 0.0 { weight / total * n_rows as f64 } else { 0.0 }
    }

    /// The number of rows, the entropy of their classes in bits a row, and the number of classes.
    fn summary(&self, cells: &[Cell]) -> (f64, f64, f64) {
        let amounts: Vec<f64> = self.totals(cells).iter().enumerate().map(|(c, &w)| self.evidence(c, w)).collect();
        let n_rows: f64 = amounts.iter().sum();
        let entropy = (bits(n_rows) - amounts.iter().copied().map(bits).sum::<f64>()) / n_rows;
        (n_rows, entropy, amounts.iter().filter(|&&amount| amount > 0.0).count() as f64)
    }

    /// Adds the positions at which `span` of `all` is cut, ascending.
    fn cut(&self, all: &[Cell], span: Range<usize>, depth: usize, cuts: &mut Vec<usize>) {
        let cells = &all[span.clone()];
        let Some(at) = self.best_cut(cells).filter(|_| depth < DEEPEST_CUT) else { return };
        let [(n, h, k), (n1, h1, k1), (n2, h2, k2)] =
            [cells, &cells[..at], &cells[at..]].map(|part| self.summary(part));
        let places = cells.windows(2).filter(|pair| pair[0].value < pair[1].value).count() as f64;
        let cost = places.log2() + (3_f64.powf(k.min(600.0)) - 2.0).log2() - (k * h - k1 * h1 - k2 * h2);
        if n * h - n1 * h1 - n2 * h2 > cost {
            self.cut(all, span.start..span.start + at, depth + 1, cuts);
            cuts.push(span.start + at);
            self.cut(all, span.start + at..span.end, depth + 1, cuts);
        }
    }

    /// The cut of least entropy among those that leave both sides frequent.
    fn best_cut(&self, cells: &[Cell]) -> Option<usize> {
        let whole = self.totals(cells);
        let amount = |class: usize, weight: f64| self.evidence(class, weight);
        let n_rows: f64 = whole.iter().enumerate().map(|(class, &weight)| amount(class, weight)).sum();
        let (mut left, mut n_left, mut best) = (vec![0.0; whole.len()], 0.0, (f64::INFINITY, None));
        // Each class's part of the two entropies, and their sum.
        let mut terms: Vec<f64> =
            whole.iter().enumerate().map(|(class, &weight)| bits(amount(class, weight))).collect();
        let mut sum: f64 = terms.iter().sum();
        for (pair, at) in cells.windows(2).zip(1..) {
            let Cell { value, class, weight } = pair[0];
            left[class] += weight;
            n_left += amount(class, weight);
            let term = bits(amount(class, left[class])) + bits(amount(class, whole[class] - left[class]));
            sum += term - std::mem::replace(&mut terms[class], term);
            if value < pair[1].value {
                let entropy = bits(n_left) + bits(n_rows - n_left) - sum;
                let right_is_frequent =
                    || whole.iter().zip(&left).zip(&self.layout.least).any(|((w, l), least)| w - l >= *least);
                if entropy < best.0 - 1e-9 && self.layout.is_frequent(&left) && right_is_frequent() {
                    best = (entropy, Some(at));
                }
            }
        }
        best.1
    }
}

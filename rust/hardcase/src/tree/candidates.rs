//! Trying one column, or one projection, on the rows of a node.

use fearless_simd::Level;

use super::categories::Subsets;
use super::codes::{Cached, Column, Columns, Storage, gather, widen};
use super::entries::{SLACK, Selection, range_of};
use super::model::{Term, project};
use super::node::Summary;
use super::search::{Missing, Search};
use super::sparse::Transposed;
use crate::data::with_rows;

/// Projections are rounded down to this many keys over their range in a node.
const PROJECTED: Column = Column { missing: 1 << 31, is_categorical: false };

#[derive(Clone, Debug)]
pub(super) enum Source {
    Column(usize),
    Projection(Box<[Term]>),
}

#[derive(Clone, Debug)]
pub(super) enum Test {
    /// Keys up to this one go left.
    Threshold(Missing, u32),
    /// These keys go left.
    Subset(Vec<u32>),
}

/// The best split of a node so far.
#[derive(Clone, Debug)]
pub(super) struct Found {
    pub gain: f64,
    pub source: Source,
    pub test: Test,
}

/// The rows of one node.
#[derive(Clone, Copy)]
pub(super) struct Rows<'a> {
    pub columns: &'a Columns<'a>,
    pub rows: &'a [u32],
    pub amounts: &'a [u64],
    pub summary: &'a Summary,
    /// Where the rows have been copied to, in which case `rows` holds offsets in the copy.
    pub cached: Option<&'a Cached>,
    /// For sparse data, the entries of these rows and perhaps of others.
    pub transposed: Option<&'a Transposed>,
    /// For sparse data, where each of these rows is in `rows`; for other rows, anything.
    pub positions: &'a [u32],
}

impl Rows<'_> {
    pub fn kind(&self, source: &Source) -> Column {
        match source {
            Source::Column(column) => self.columns.kinds[*column],
            Source::Projection(_) => PROJECTED,
        }
    }
}

/// The buffers that one thread tries candidates in.
pub(super) struct Finder {
    level: Level,
    /// What [`Self::load`] wrote, and some slack.
    pub keys: Vec<u32>,
    /// The keys of the last dense candidate that was the best, and their range.
    kept: (Vec<u32>, (u32, u32)),
    stored: Vec<(u32, u32)>,
    projected: Vec<f64>,
    selection: Selection,
    search: Search,
    subsets: Subsets,
}

impl Finder {
    pub fn new(level: Level, most_rows: usize) -> Self {
        let (selection, search, subsets) = Default::default();
        let keys = || vec![0; most_rows + SLACK];
        Self {
            level,
            keys: keys(),
            kept: (keys(), (0, 0)),
            stored: vec![],
            projected: vec![],
            selection,
            search,
            subsets,
        }
    }

    /// Replaces `best` if `source` has a better split. Returns whether it varies among the rows.
    #[inline]
    pub fn improve(&mut self, node: &Rows<'_>, source: Source, best: &mut Option<Found>) -> bool {
        let (scorer, kind) = (&node.summary.scorer, node.kind(&source));
        let floor = best.as_ref().map_or(f64::NEG_INFINITY, |best| best.gain);
        let entries = match (&node.columns.storage, &source) {
            (Storage::Sparse(codes), &Source::Column(column)) => {
                self.find_stored(node, column as u32);
                if self.stored.is_empty() {
                    return false;
                }
                // Zeros stay together, so most columns of text can part too little weight to matter.
                let amount = self.stored.iter().map(|&(at, _)| node.amounts[at as usize]).sum();
                if scorer.rules_out(amount, floor) {
                    return self.stored.iter().any(|&(_, key)| key != codes.zeros[column]);
                }
                let all = node.summary.entries(&self.keys, (0, 0), node.amounts);
                self.selection.take_sparse(&all, &self.stored, codes.zeros[column], &scorer.totals)
            }
            _ => {
                let range = self.load(node, &source);
                node.summary.entries(&self.keys, range, node.amounts)
            }
        };
        if entries.range.0 == entries.range.1 {
            return false;
        }
        let found = if kind.is_categorical {
            self.subsets.best(self.level, scorer, &entries, floor).map(|(gain, left)| (gain, Test::Subset(left)))
        } else {
            let cut = self.search.best(self.level, scorer, &entries, kind.missing, floor);
            cut.place.map(|(missing, threshold)| (cut.gain, Test::Threshold(missing, threshold)))
        };
        if let Some((gain, test)) = found {
            *best = Some(Found { gain, source, test });
            self.kept.1 = entries.range;
            std::mem::swap(&mut self.keys, &mut self.kept.0);
        }
        true
    }

    /// [`Self::load`] for the dense candidate that [`Self::improve`] last took, without reading it again.
    pub fn recall(&mut self) -> (u32, u32) {
        std::mem::swap(&mut self.keys, &mut self.kept.0);
        self.kept.1
    }

    /// Writes the key of every row, and returns the least and the greatest.
    #[inline]
    pub fn load(&mut self, node: &Rows<'_>, source: &Source) -> (u32, u32) {
        let column = match source {
            Source::Column(column) => *column,
            Source::Projection(terms) => return self.load_projection(node, terms),
        };
        match (&node.columns.storage, node.cached) {
            (_, Some(cached)) => gather(&cached.codes, column, node.rows, &mut self.keys),
            (Storage::Dense { by_column, .. }, _) => gather(&by_column[column], 0, node.rows, &mut self.keys),
            (Storage::Sparse(codes), _) => {
                self.find_stored(node, column as u32);
                self.keys[..node.rows.len()].fill(codes.zeros[column]);
                self.stored.iter().for_each(|&(at, key)| self.keys[at as usize] = key);
            }
        }
        range_of(&self.keys[..node.rows.len()])
    }

    /// Lists the positions and keys of the entries that the node's rows store in this column.
    #[inline]
    fn find_stored(&mut self, node: &Rows<'_>, column: u32) {
        let entries = node.transposed.map_or(&[][..], |transposed| transposed.column(column));
        self.stored.resize(entries.len(), (0, 0));
        let (last, mut len) = (node.rows.len() - 1, 0);
        for &(row, key) in entries {
            let at = node.positions[row as usize];
            self.stored[len] = (at, key);
            len += usize::from(node.rows[(at as usize).min(last)] == row);
        }
        self.stored.truncate(len);
    }

    fn load_projection(&mut self, node: &Rows<'_>, terms: &[Term]) -> (u32, u32) {
        self.projected.clear();
        let rows = node.rows.iter();
        with_rows!(
            &node.columns.x,
            x => self.projected.extend(rows.map(|&row| {
                let values = x.row(row as usize);
                project(terms, |column| widen(values[column as usize]))
            })),
            _ => self.projected.extend(rows.map(|&row| project(terms, |column| node.columns.value(row, column)))),
        );
        let (mut low, mut high) = (f64::INFINITY, f64::NEG_INFINITY);
        for &value in &self.projected {
            (low, high) = (if value < low { value } else { low }, if value > high { value } else { high });
        }
        let scale = f64::from(PROJECTED.missing - 1) / (high - low);
        for (key, &value) in self.keys.iter_mut().zip(&self.projected) {
            *key = if value.is_nan() { PROJECTED.missing } else { ((value - low) * scale) as i32 as u32 };
        }
        range_of(&self.keys[..node.rows.len()])
    }
}

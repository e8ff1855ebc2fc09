//! Trying one column, or one projection, on the rows of a node.

use fearless_simd::Level;

use super::categories::Subsets;
use super::codes::{Cached, Column, Columns, Storage, gather};
use super::entries::{SLACK, Selection, range_of};
use super::model::Term;
use super::node::{Summary, ends};
use super::search::{Missing, Search};
use super::sparse::{SparseCodes, Transposed};

/// Projections are rounded down to this many keys over their range in a node.
const PROJECTED: Column = Column { missing: 1 << 31, is_categorical: false };
const MOST_PARTED_IN_ALL_WAYS: usize = 7;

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

    /// Adds the positions and keys of the entries that these sparse rows store in a column.
    #[inline]
    fn add_stored(&self, column: u32, stored: &mut Vec<(u32, u32)>) {
        let entries = self.transposed.map_or(&[][..], |transposed| transposed.column(column));
        let (last, mut len) = (self.rows.len() - 1, stored.len());
        stored.resize(len + entries.len(), (0, 0));
        for &(row, key) in entries {
            let at = self.positions[row as usize];
            stored[len] = (at, key);
            len += usize::from(self.rows[(at as usize).min(last)] == row);
        }
        stored.truncate(len);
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

    /// A gain that no split of the node can pass, at which a search of `n_candidates` can stop.
    pub fn ceiling(&mut self, node: &Rows<'_>, n_candidates: usize) -> f64 {
        let (len, scorer) = (node.rows.len(), &node.summary.scorer);
        // Two rows can be parted in only one way.
        let ceiling = if len == 2 { f64::NEG_INFINITY } else { scorer.ceiling() };
        // A few more can be parted in so few that some candidate is likely to find the best.
        if ceiling < f64::INFINITY || len > MOST_PARTED_IN_ALL_WAYS || n_candidates < 2 * len {
            return ceiling;
        }
        self.keys[..len].iter_mut().zip(0..).for_each(|(key, position)| *key = position);
        let entries = node.summary.entries(&self.keys, (0, len as u32 - 1), node.amounts);
        self.subsets.best_of_all(self.level, scorer, &entries)
    }

    /// Replaces `best` if `source` has a better split. Returns whether it varies among the rows.
    #[inline]
    pub fn improve(&mut self, node: &Rows<'_>, source: Source, best: &mut Option<Found>) -> bool {
        let (scorer, kind) = (&node.summary.scorer, node.kind(&source));
        let floor = best.as_ref().map_or(f64::NEG_INFINITY, |best| best.gain);
        let entries = if let Storage::Sparse(codes) = &node.columns.storage {
            self.find_stored(node, &source);
            if self.stored.is_empty() {
                return false;
            }
            // Zeros stay together, so most columns of text can part too little weight to matter.
            let amount = self.stored.iter().map(|&(at, _)| node.amounts[at as usize]).sum();
            if scorer.rules_out(amount, floor) {
                return self.stored.iter().any(|&(at, key)| match &source {
                    Source::Column(column) => key != codes.zeros[*column],
                    Source::Projection(terms) => node.columns.project(node.rows[at as usize], terms) != 0.0,
                });
            }
            let zero = self.key_stored(node, &source, codes);
            let all = node.summary.entries(&self.keys, (0, 0), node.amounts);
            self.selection.take_sparse(&all, &self.stored, zero, &scorer.totals)
        } else {
            let range = self.load(node, &source);
            node.summary.entries(&self.keys, range, node.amounts)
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
        match (&node.columns.storage, source) {
            (Storage::Dense { by_column, .. }, &Source::Column(column)) => match node.cached {
                Some(cached) => gather(&cached.codes, column, node.rows, &mut self.keys),
                None => gather(&by_column[column], 0, node.rows, &mut self.keys),
            },
            (Storage::Dense { .. }, Source::Projection(terms)) => {
                node.columns.project_all(node.rows, terms, &mut self.projected);
                round_to_keys(&self.projected, &mut self.keys);
            }
            (Storage::Sparse(codes), _) => {
                self.find_stored(node, source);
                let zero = self.key_stored(node, source, codes);
                self.keys[..node.rows.len()].fill(zero);
                self.stored.iter().for_each(|&(at, key)| self.keys[at as usize] = key);
            }
        }
        range_of(&self.keys[..node.rows.len()])
    }

    /// Lists the positions of the rows that store an entry in any column of `source`; for one column, with their keys.
    #[inline]
    fn find_stored(&mut self, node: &Rows<'_>, source: &Source) {
        self.stored.clear();
        match source {
            Source::Column(column) => node.add_stored(*column as u32, &mut self.stored),
            Source::Projection(terms) => {
                terms.iter().for_each(|&(column, _)| node.add_stored(column, &mut self.stored));
                self.stored.sort_by_key(|&(at, _)| at);
                self.stored.dedup_by_key(|&mut (at, _)| at);
            }
        }
    }

    /// Gives the listed rows their keys if they have none yet, and returns the key of all other rows.
    #[inline]
    fn key_stored(&mut self, node: &Rows<'_>, source: &Source, codes: &SparseCodes) -> u32 {
        let terms = match source {
            Source::Column(column) => return codes.zeros[*column],
            Source::Projection(terms) => terms,
        };
        self.projected.clear();
        self.projected.extend(self.stored.iter().map(|&(at, _)| node.columns.project(node.rows[at as usize], terms)));
        self.projected.extend((self.stored.len() < node.rows.len()).then_some(0.0));
        round_to_keys(&self.projected, &mut self.keys);
        self.stored.iter_mut().zip(&self.keys).for_each(|(entry, &key)| entry.1 = key);
        self.keys[self.stored.len()]
    }
}

fn round_to_keys(projected: &[f64], keys: &mut [u32]) {
    let (low, high) = ends(projected);
    let scale = f64::from(PROJECTED.missing - 1) / (high - low);
    for (key, &value) in keys.iter_mut().zip(projected) {
        *key = if value.is_nan() { PROJECTED.missing } else { ((value - low) * scale) as i32 as u32 };
    }
}

//! Descending a tree with rows that are nearly all zeros.
//!
//! Trees of such rows are deep, since each split takes only a few rows aside. So the rows go down as a set of bits. At
//! each node only those that store its column are looked at, and all the others follow zero together.

use crate::data::{Csr, Real};
use crate::tree::Tree;
use crate::tree::model::{FLAG, Node, Rule};

/// The most rows in a block.
pub(super) const ROWS: usize = 64 * WORDS;
const WORDS: usize = 4;

/// A bit for each row of a block.
type RowSet = [u64; WORDS];

#[inline(always)]
fn for_each_row(set: RowSet, mut visit: impl FnMut(usize)) {
    // One loop for all words mispredicts its end once, and not once for each.
    let mut filled = (0..WORDS).fold(0_u32, |filled, word| filled | u32::from(set[word] != 0) << word);
    let mut set = set;
    while filled != 0 {
        let word = filled.trailing_zeros() as usize % WORDS;
        visit(64 * word + set[word].trailing_zeros() as usize);
        set[word] &= set[word] - 1;
        filled &= !(u32::from(set[word] == 0) << word);
    }
}

/// A block of rows, and which of them store each column.
pub(super) struct SparseBlock<'a, T: Real> {
    x: &'a Csr<'a, T>,
    first: usize,
    /// For each column, its place in `sets`. The first of those is empty.
    slots: Vec<u32>,
    sets: Vec<RowSet>,
    /// The columns that have a place of their own.
    columns: Vec<u32>,
    stack: Vec<(usize, RowSet)>,
}

impl<'a, T: Real> SparseBlock<'a, T> {
    pub fn new(x: &'a Csr<'a, T>) -> Self {
        Self { x, first: 0, slots: vec![0; x.shape().1], sets: Vec::new(), columns: Vec::new(), stack: Vec::new() }
    }

    /// Moves on to these rows, of which there are at most [`ROWS`].
    pub fn fill(&mut self, rows: std::ops::Range<usize>) {
        self.columns.iter().for_each(|&column| self.slots[column as usize] = 0);
        let n_stored = self.x.indptr()[rows.end] - self.x.indptr()[rows.start];
        let most = n_stored.min(self.slots.len()) + 1;
        self.columns.resize(most, 0);
        self.sets.clear();
        self.sets.resize(most, [0; WORDS]);
        let (slots, sets, columns, mut count) = (&mut self.slots[..], &mut self.sets[..], &mut self.columns[..], 0);
        for (at, row) in rows.clone().enumerate() {
            for &column in self.x.row(row).0 {
                // Whether a column is new cannot be foreseen, so this has no branch.
                let slot = &mut slots[column as usize];
                columns[count] = column;
                count += usize::from(*slot == 0);
                *slot = std::hint::select_unpredictable(*slot == 0, count as u32, *slot);
                sets[*slot as usize][at / 64 % WORDS] |= 1 << (at % 64);
            }
        }
        self.columns.truncate(count);
        self.first = rows.start;
    }

    /// The leaves of some rows of the block.
    pub fn descend(&mut self, tree: &Tree, rows: &[u32], leaves: &mut [u32]) {
        let mut all = [0; WORDS];
        rows.iter().for_each(|&row| all[row as usize / 64] |= 1 << (row % 64));
        self.stack.push((0, all));
        while let Some((mut id, mut rows)) = self.stack.pop() {
            while let Some(children) = tree.nodes[id].children().filter(|_| rows != [0; WORDS]) {
                let node = &tree.nodes[id];
                let (storing, zero_goes_right) = (self.storing(tree, node), tree.goes_right(node, |_| 0.0));
                let storing: RowSet = std::array::from_fn(|word| storing[word] & rows[word]);
                if storing != [0; WORDS] {
                    let mut aside = [0; WORDS];
                    for_each_row(storing, |row| {
                        let value = |column: u32| self.x.value(self.first + row, column as usize);
                        aside[row / 64] |= u64::from(tree.goes_right(node, value) != zero_goes_right) << (row % 64);
                    });
                    rows = std::array::from_fn(|word| rows[word] & !aside[word]);
                    self.stack.push((children[usize::from(!zero_goes_right)], aside));
                }
                id = children[0] + usize::from(zero_goes_right);
            }
            for_each_row(rows, |row| leaves[row] = id as u32);
        }
    }

    /// The rows that store any column of a split.
    #[inline(always)]
    fn storing(&self, tree: &Tree, node: &Node) -> RowSet {
        let set = |column: u32| self.sets[self.slots[column as usize] as usize];
        match node.rule().map(|rule| &tree.rules[rule]) {
            None => set(node.index & !FLAG),
            Some(Rule::Categories { column, .. }) => set(*column),
            Some(Rule::Projection(terms)) => {
                terms.iter().fold([0; WORDS], |any, term| std::array::from_fn(|word| any[word] | set(term.0)[word]))
            }
        }
    }
}

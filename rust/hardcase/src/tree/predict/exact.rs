//! Descending a tree as it is stored, which serves every tree and every value.
//!
//! All rows take one step before any takes the next, without a branch, so no step waits for another's memory and none
//! is mispredicted.

use std::hint::select_unpredictable;

use crate::data::{Real, widen};
use crate::simd::prefetch;
use crate::tree::Tree;
use crate::tree::model::{FLAG, Node};

/// A row on its way down.
#[derive(Clone, Copy)]
pub(super) struct Walker {
    row: u32,
    /// Where its values start in the block.
    start: u32,
    id: u32,
    goes_on: bool,
}

impl Tree {
    /// Where the row at `start` goes from the node `id`. At a leaf it stays.
    #[inline(always)]
    fn step<T: Real, const PLAIN: bool>(&self, nodes: &[Node], id: u32, block: &[T], start: usize) -> u32 {
        let node = &nodes[id as usize];
        // A leaf's index is no column.
        let cell = |column: u32| widen(block[start + select_unpredictable(node.left == 0, 0, column) as usize]);
        let next = if PLAIN {
            node.left + u32::from(cell(node.index & !FLAG) > node.number)
        } else {
            (node.left & !FLAG) + u32::from(self.goes_right(node, cell))
        };
        select_unpredictable(node.left == 0, id, next)
    }

    /// The leaves of some rows of the block. `PLAIN` promises that there is no rule and no missing value.
    pub(super) fn descend<T: Real, const PLAIN: bool>(
        &self,
        block: &[T],
        rows: &[u32],
        active: &mut Vec<Walker>,
        leaves: &mut [u32],
    ) {
        let (nodes, width) = (&self.nodes[..], self.n_columns);
        // A stump, as boosting has hundreds of.
        if nodes.len() == 3 {
            leaves
                .iter_mut()
                .zip(0..)
                .for_each(|(leaf, row)| *leaf = self.step::<T, PLAIN>(nodes, 0, block, row * width));
            return;
        }
        super::warm(nodes, rows.len());
        active.clear();
        active.extend(rows.iter().map(|&row| Walker { row, start: row * width as u32, id: 0, goes_on: true }));
        let mut active = &mut active[..];
        // Rows that have arrived are dropped only now and then, and at first not before most trees are that deep.
        let mut steps = nodes.len().ilog2() * 3 / 4 + 1;
        while !active.is_empty() {
            for _ in 0..steps {
                for Walker { start, id, .. } in active.iter_mut() {
                    *id = self.step::<T, PLAIN>(nodes, *id, block, *start as usize);
                }
            }
            active.iter_mut().for_each(|walker| walker.goes_on = nodes[walker.id as usize].left != 0);
            let mut kept = 0;
            for at in 0..active.len() {
                let walker = active[at];
                (leaves[walker.row as usize], active[kept]) = (walker.id, walker);
                kept += usize::from(walker.goes_on);
            }
            (active, steps) = (&mut active[..kept], 4);
        }
    }
}

/// For each tree, the leaves of a few rows.
///
/// Few rows find few nodes in cache, so the time is spent waiting. Here it is the trees that step together, and each
/// asks for its next node a whole round before it reads it: a row waits once for each level, not once for each node.
pub(super) fn descend_all<T: Real>(trees: &[&Tree], block: &[T], n_rows: usize) -> Vec<u32> {
    let mut ids = vec![0; trees.len() * n_rows];
    let mut active = Vec::with_capacity(ids.len());
    for tree in trees {
        let first = active.len();
        active.extend((0..n_rows).map(|row| (*tree, row * tree.n_columns, first + row)));
    }
    while !active.is_empty() {
        let mut kept = 0;
        for at in 0..active.len() {
            let walker @ (tree, start, slot) = active[at];
            let next = tree.step::<T, false>(&tree.nodes, ids[slot], block, start);
            prefetch(&tree.nodes, next as usize);
            active[kept] = walker;
            kept += usize::from(std::mem::replace(&mut ids[slot], next) != next);
        }
        active.truncate(kept);
    }
    ids
}

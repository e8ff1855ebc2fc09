//! Sending rows down trees.
//!
//! A block of rows stays in cache while every tree passes over it. Its rows all take one step before any takes the
//! next, without a branch, so no step waits for another's memory and none is mispredicted.

use std::borrow::Borrow;
use std::hint::{black_box, select_unpredictable};

use ndarray::{Array2, ArrayView1};

use super::Tree;
use super::codes::widen;
use super::model::{FLAG, Node};
use crate::data::{Csr, Features, Real, with_rows};
use crate::{Context, Error, Result, require_memory};

const BLOCK_BYTES: usize = 480 << 10;
/// Fewer rows than this cannot keep the processor busy on one tree.
const FEW_ROWS: usize = 8;

/// A row on its way down.
#[derive(Clone, Copy, Default)]
struct Walker {
    row: u32,
    /// Where its values start in the block.
    start: u32,
    id: u32,
    goes_on: bool,
}

impl Tree {
    /// The leaf that each row reaches.
    ///
    /// # Errors
    /// Like the methods that follow, it fails on rows of another width and on infinite values.
    pub fn apply<'a>(&self, x: impl Into<Features<'a>>, ctx: &Context) -> Result<Vec<u32>> {
        let leaves = walk(&[self], &x.into(), 1, ctx, |_, _, leaves, out| out.copy_from_slice(leaves))?;
        Ok(leaves.into_raw_vec_and_offset().0)
    }

    /// For each row, the probability of each class, or the value in a single column.
    pub fn expect<'a>(&self, x: impl Into<Features<'a>>, ctx: &Context) -> Result<Array2<f64>> {
        walk(&[self], &x.into(), self.width(), ctx, |_, _, leaves, out| self.add_leaves(leaves, out))
    }

    /// The most probable class of each row; the lowest of equals.
    pub fn predict<'a>(&self, x: impl Into<Features<'a>>, ctx: &Context) -> Result<Vec<u32>> {
        self.require_classes()?;
        Ok(self.apply(x, ctx)?.into_iter().map(|leaf| self.class_of(leaf)).collect())
    }

    pub(crate) fn require_classes(&self) -> Result<()> {
        crate::error::ensure(self.n_classes > 0, "the model", "fitted on classes to predict one", "one for values")
    }

    #[inline]
    pub(crate) fn class_of(&self, leaf: u32) -> u32 {
        let leaf = &self.nodes[leaf as usize];
        let heaviest =
            self.parts_of(leaf).iter().reduce(|best, part| if part.weight > best.weight { part } else { best });
        heaviest.map_or(leaf.index, |part| part.class)
    }

    /// Adds the leaf's probabilities, or its value.
    #[inline]
    pub(crate) fn add_leaf(&self, leaf: u32, out: &mut [f64]) {
        let leaf = &self.nodes[leaf as usize];
        if self.n_classes == 0 {
            out[0] += leaf.number;
        } else if leaf.index & FLAG == 0 {
            out[leaf.index as usize] += 1.0;
        } else {
            self.parts_of(leaf).iter().for_each(|part| out[part.class as usize] += part.weight / leaf.number);
        }
    }

    pub(crate) fn add_leaves(&self, leaves: &[u32], out: &mut [f64]) {
        leaves.iter().zip(out.chunks_exact_mut(self.width())).for_each(|(&leaf, out)| self.add_leaf(leaf, out));
    }

    /// Where the row at `start` goes from the node `id`. At a leaf it stays.
    #[inline(always)]
    fn step<T: Real, const PLAIN: bool>(&self, nodes: &[Node], id: u32, block: &[T], start: usize) -> u32 {
        let node = &nodes[id as usize];
        let index = select_unpredictable(node.left == 0, 0, node.index & !FLAG) as usize;
        let next = if PLAIN {
            node.left + u32::from(widen(block[start + index]) > node.number)
        } else {
            let value = if node.left & FLAG == 0 {
                widen(block[start + index])
            } else {
                self.rules[index].value(&block[start..])
            };
            (node.left & !FLAG) + u32::from((value > node.number) | (value.is_nan() & (node.index & FLAG != 0)))
        };
        select_unpredictable(node.left == 0, id, next)
    }

    /// `PLAIN` promises that there is no rule and no missing value.
    fn descend<T: Real, const PLAIN: bool>(&self, block: &[T], active: &mut [Walker], leaves: &mut [u32]) {
        let (nodes, width) = (&self.nodes[..], self.n_columns);
        // A stump, as boosting has hundreds of.
        if nodes.len() == 3 {
            leaves
                .iter_mut()
                .zip(0..)
                .for_each(|(leaf, row)| *leaf = self.step::<T, PLAIN>(nodes, 0, block, row * width));
            return;
        }
        if nodes.len() <= 64 * leaves.len() {
            // So many rows will meet much of the tree, which arrives far sooner in order than node by node.
            black_box(nodes.iter().step_by(4).fold(0, |sum, node| sum ^ node.left));
        }
        let mut active = &mut active[..leaves.len()];
        active
            .iter_mut()
            .zip(0..)
            .for_each(|(slot, row)| *slot = Walker { row, start: row * width as u32, id: 0, goes_on: true });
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

/// For each tree, the leaves of a few rows. Here it is the trees that step together, so that their misses overlap.
fn descend_all<T: Real>(trees: &[&Tree], block: &[T], n_rows: usize) -> Vec<u32> {
    let mut ids = vec![0; trees.len() * n_rows];
    for (trees, ids) in trees.chunks(32).zip(ids.chunks_mut(32 * n_rows)) {
        let mut has_moved = true;
        while std::mem::take(&mut has_moved) {
            for (tree, ids) in trees.iter().zip(ids.chunks_exact_mut(n_rows)) {
                for (row, id) in ids.iter_mut().enumerate() {
                    let next = tree.step::<T, false>(&tree.nodes, *id, block, row * tree.n_columns);
                    has_moved |= std::mem::replace(id, next) != next;
                }
            }
        }
    }
    ids
}

/// The first of the greatest.
pub(crate) fn heaviest(scores: ArrayView1<'_, f64>) -> u32 {
    scores
        .iter()
        .zip(0..)
        .fold((f64::NEG_INFINITY, 0), |best, (&score, at)| if score > best.0 { (score, at) } else { best })
        .1
}

type Visit<'a, O> = dyn Fn(usize, usize, &[u32], &mut [O]) + Sync + 'a;

/// Fills a table of `width` cells for each row. For each block of rows and each tree in turn, `visit` gets the tree's
/// position, the block's first row, the leaves that its rows reach, and their cells.
pub(crate) fn walk<O: Clone + Default + Send>(
    trees: &[impl Borrow<Tree>],
    x: &Features<'_>,
    width: usize,
    ctx: &Context,
    visit: impl Fn(usize, usize, &[u32], &mut [O]) + Sync,
) -> Result<Array2<O>> {
    let trees: Vec<&Tree> = trees.iter().map(Borrow::borrow).collect();
    x.check_width(trees[0].n_columns)?;
    require_memory("the predictions", x.n_rows() as f64 * width as f64 * size_of::<O>() as f64)?;
    let mut out = Array2::default((x.n_rows(), width));
    let job = Walk { trees: &trees, x, width, ctx, visit: &visit };
    let cells = out.as_slice_mut().unwrap_or_default();
    with_rows!(x, rows => job.run(Blocks::Dense(rows.values()), cells), rows => job.run(Blocks::Sparse(rows), cells))?;
    Ok(out)
}

#[derive(Clone, Copy)]
enum Blocks<'a, T: Real> {
    Dense(&'a [T]),
    /// Spread over a buffer of zeros, a block at a time.
    Sparse(&'a Csr<'a, T>),
}

struct Walk<'a, O> {
    trees: &'a [&'a Tree],
    x: &'a Features<'a>,
    width: usize,
    ctx: &'a Context<'a>,
    visit: &'a Visit<'a, O>,
}

impl<O: Send> Walk<'_, O> {
    fn run<T: Real>(&self, blocks: Blocks<'_, T>, out: &mut [O]) -> Result<()> {
        let (n_rows, n_columns) = (self.x.n_rows(), self.x.n_columns());
        let row_bytes = n_columns * size_of::<T>();
        let in_cache = (BLOCK_BYTES / row_bytes).clamp(((16 << 20) / row_bytes).clamp(1, 256), 4096);
        let shared = if n_rows * self.trees.len() < 4096 { n_rows } else { n_rows.div_ceil(self.ctx.threads()) };
        let len = in_cache.min(shared).max(1);
        let scratch = || (vec![Walker::default(); len], vec![0; len], Vec::new());
        let items = out.chunks_mut(len * self.width).enumerate();
        self.ctx.for_each_with(items, scratch, |(active, leaves, spread), (index, out)| {
            let rows = index * len..n_rows.min((index + 1) * len);
            let (block, stored) = match blocks {
                Blocks::Dense(values) => {
                    let block = &values[rows.start * n_columns..rows.end * n_columns];
                    (block, block)
                }
                Blocks::Sparse(x) => {
                    spread.resize(len * n_columns, T::default());
                    scatter(x, rows.clone(), spread, |value| value);
                    (&spread[..], &x.values()[x.indptr()[rows.start]..x.indptr()[rows.end]])
                }
            };
            let is_finite = all(stored, f64::is_finite);
            if !is_finite && !all(stored, |value| !value.is_infinite()) {
                return Err(first_infinity(self.x));
            }
            let leaves = &mut leaves[..rows.len()];
            let at_once = if rows.len() < FEW_ROWS { descend_all(self.trees, block, rows.len()) } else { Vec::new() };
            for (position, tree) in self.trees.iter().enumerate() {
                match is_finite && tree.rules.is_empty() {
                    _ if rows.len() < FEW_ROWS => {
                        leaves.copy_from_slice(&at_once[position * rows.len()..][..rows.len()])
                    }
                    true => tree.descend::<T, true>(block, active, leaves),
                    false => tree.descend::<T, false>(block, active, leaves),
                }
                (self.visit)(position, rows.start, leaves, out);
                if position % 128 == 127 {
                    self.ctx.check()?;
                }
            }
            if let Blocks::Sparse(x) = blocks {
                scatter(x, rows, spread, |_| T::default());
            }
            Ok(())
        })
    }
}

fn scatter<T: Real>(x: &Csr<'_, T>, rows: std::ops::Range<usize>, out: &mut [T], write: impl Fn(T) -> T) {
    for (row, out) in rows.zip(out.chunks_exact_mut(x.shape().1)) {
        let (columns, values) = x.row(row);
        columns.iter().zip(values).for_each(|(&column, &value)| out[column as usize] = write(value));
    }
}

/// Without an early exit, so that it vectorises.
fn all<T: Real>(values: &[T], holds: impl Fn(f64) -> bool) -> bool {
    crate::simd::vectorized(
        #[inline(always)]
        || values.iter().fold(true, |all, &value| all & holds(widen(value))),
    )
}

/// Fails on the first infinity, giving its place. NaN passes.
pub(crate) fn check_no_infinity(x: &Features<'_>, ctx: &Context) -> Result<()> {
    with_rows!(x, rows => ctx.for_each(rows.values().chunks(1 << 19), |values| {
        if all(values, |value| !value.is_infinite()) { Ok(()) } else { Err(first_infinity(x)) }
    }))
}

fn first_infinity(x: &Features<'_>) -> Error {
    let found = (0..x.n_rows()).find_map(|row| {
        let mut found = None;
        x.row(row).for_each(|column, value| {
            if value.is_infinite() {
                found.get_or_insert_with(|| format!("{value} at row {row}, column {column}"));
            }
        });
        found
    });
    Error::invalid("X", "free of infinity (NaN is a missing value)", found.unwrap_or_default())
}

//! Sending rows down trees.
//!
//! A block of rows stays in cache while every tree passes over it. Many rows under many trees take the trees'
//! [routes](route); the rest, and the rows that a route gives back, take the [exact] steps.

mod exact;
mod route;

use std::borrow::Borrow;

use ndarray::Array2;

use self::exact::descend_all;
use self::route::Keys;
pub(super) use self::route::LazyRoute;
use super::Tree;
use super::codes::widen;
use super::model::FLAG;
use crate::data::{Csr, Features, Real, with_rows};
use crate::simd::prefetch;
use crate::{Context, Error, Result, require_memory};

const BLOCK_BYTES: usize = 480 << 10;
/// Fewer rows than this cannot keep the processor busy on one tree.
const FEW_ROWS: usize = 12;
/// Routes save about as much on each tree as it costs to make keys of this many columns.
const COLUMNS_PER_TREE: usize = 8;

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
    #[inline(always)]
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
}

/// Fetches a tree that so many rows will meet much of, since it arrives far sooner in order than node by node.
fn warm<N: Copy>(nodes: &[N], n_rows: usize) {
    if nodes.len() <= 64 * n_rows {
        (0..nodes.len()).step_by(64 / size_of::<N>()).for_each(|id| prefetch(nodes, id));
    }
}

type Visit<'a, O> = dyn Fn(usize, usize, &[u32], &mut [O]) + Sync + 'a;
type IsOpen<'a, O> = dyn Fn(&[O], usize) -> bool + Sync + 'a;

/// Fills a table of `width` cells for each row. For each block of rows and each tree in turn, `visit` gets the tree's
/// position, the block's first row, the leaves that its rows reach, and their cells.
pub(crate) fn walk<O: Clone + Default + Send>(
    trees: &[impl Borrow<Tree>],
    x: &Features<'_>,
    width: usize,
    ctx: &Context,
    visit: impl Fn(usize, usize, &[u32], &mut [O]) + Sync,
) -> Result<Array2<O>> {
    walk_while(trees, x, width, ctx, &visit, None)
}

/// [`walk`], in which a row may stop once `is_open` fails for its cells and the number of trees to come, of which
/// there are fewer than half. Each of those then gives it some leaf or other.
pub(crate) fn walk_while<O: Clone + Default + Send>(
    trees: &[impl Borrow<Tree>],
    x: &Features<'_>,
    width: usize,
    ctx: &Context,
    visit: &Visit<'_, O>,
    is_open: Option<&IsOpen<'_, O>>,
) -> Result<Array2<O>> {
    let trees: Vec<&Tree> = trees.iter().map(Borrow::borrow).collect();
    x.check_width(trees[0].n_columns)?;
    require_memory("the predictions", x.n_rows() as f64 * width as f64 * size_of::<O>() as f64)?;
    let mut out = Array2::default((x.n_rows(), width));
    let job = Walk { trees: &trees, x, width, ctx, visit, is_open };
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
    is_open: Option<&'a IsOpen<'a, O>>,
}

impl<O: Send> Walk<'_, O> {
    fn run<T: Real>(&self, blocks: Blocks<'_, T>, out: &mut [O]) -> Result<()> {
        let (n_rows, n_columns) = (self.x.n_rows(), self.x.n_columns());
        let is_routed = n_rows >= 4 * FEW_ROWS
            && n_columns <= COLUMNS_PER_TREE * self.trees.len()
            // A route is made once and then kept, but a single small call should not wait for those of huge trees.
            && (16..=256 * n_rows).contains(&self.trees[0].nodes.len());
        let is_routed = is_routed && self.trees[0].route().is_some();
        let row_bytes = n_columns * if is_routed { size_of::<u32>() } else { size_of::<T>() };
        // Wide rows overflow the cache, which is the lesser evil only if each would otherwise fetch many trees.
        let least_rows = (8 * self.trees.len()).clamp(32, 256);
        let in_cache = (BLOCK_BYTES / row_bytes).clamp(((16 << 20) / row_bytes).clamp(1, least_rows), 4096);
        let threads = if n_rows * self.trees.len() < 4096 { 1 } else { self.ctx.threads() };
        let len = n_rows.div_ceil(n_rows.div_ceil(in_cache).max(1).next_multiple_of(threads)).max(1);
        if is_routed && threads > 1 {
            // Or else all threads would wait on the same tree.
            self.ctx.for_each(self.trees.chunks(8), |trees| {
                trees.iter().for_each(|tree| _ = tree.route());
                Ok(())
            })?;
        }
        let scratch = || (Vec::new(), Keys::default());
        let items = out.chunks_mut(len * self.width).enumerate();
        self.ctx.for_each_with(items, scratch, |(spread, keys), (index, out)| {
            let rows = index * len..n_rows.min((index + 1) * len);
            let (block, stored) = match blocks {
                Blocks::Dense(values) => {
                    let block = &values[rows.start * n_columns..rows.end * n_columns];
                    (block, block)
                }
                Blocks::Sparse(x) => {
                    spread.resize(len * n_columns, T::default());
                    scatter(x, rows.clone(), spread, |value| value);
                    (&spread[..rows.len() * n_columns], &x.values()[x.indptr()[rows.start]..x.indptr()[rows.end]])
                }
            };
            let is_finite = all(stored, f64::is_finite);
            if !is_finite && !all(stored, |value| !value.is_infinite()) {
                return Err(first_infinity(self.x));
            }
            if rows.len() < FEW_ROWS {
                let leaves = descend_all(self.trees, block, rows.len());
                (0..)
                    .zip(leaves.chunks(rows.len()))
                    .for_each(|(tree, leaves)| (self.visit)(tree, rows.start, leaves, out));
            } else {
                let keys = is_routed.then(|| keys.fill(block, n_columns, !is_finite));
                self.pass_trees(block, is_finite, keys, rows.start, out)?;
            }
            if let Blocks::Sparse(x) = blocks {
                scatter(x, rows, spread, |_| T::default());
            }
            Ok(())
        })
    }

    fn pass_trees<T: Real>(
        &self,
        block: &[T],
        is_finite: bool,
        mut keys: Option<&mut Keys>,
        first: usize,
        out: &mut [O],
    ) -> Result<()> {
        let mut open: Vec<u32> = (0..(out.len() / self.width) as u32).collect();
        let (leaves, walkers, count) = (&mut vec![0; open.len()][..], &mut Vec::new(), self.trees.len());
        for (position, tree) in self.trees.iter().enumerate() {
            if let Some(is_open) = self.is_open.filter(|_| 2 * position > count && position % 6 == 0) {
                open.retain(|&row| is_open(&out[row as usize * self.width..][..self.width], count - position));
            }
            if open.is_empty() {
                break;
            } else if open.len() < leaves.len() {
                // Children follow their parents, so the last node is a leaf.
                leaves.fill(tree.nodes.len() as u32 - 1);
            }
            if let Some((route, keys)) = keys.as_mut().and_then(|keys| Some((tree.route()?, keys))) {
                route.descend(keys, &open, leaves);
                warm(&tree.nodes, open.len() / 16);
                if leaves.contains(&route.undecided()) {
                    let mut given_back = open.clone();
                    given_back.retain(|&row| leaves[row as usize] == route.undecided());
                    tree.descend::<T, false>(block, &given_back, walkers, leaves);
                }
            } else if is_finite && tree.rules.is_empty() {
                tree.descend::<T, true>(block, &open, walkers, leaves);
            } else {
                tree.descend::<T, false>(block, &open, walkers, leaves);
            }
            (self.visit)(position, first, leaves, out);
            if position % 128 == 127 {
                self.ctx.check()?;
            }
        }
        Ok(())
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

//! Sending rows down trees.
//!
//! A block of rows stays in cache while every tree passes over it. Many rows under enough nodes take the trees'
//! [routes](route); the rest, and the rows that a route gives back, take the [exact] steps. Rows of text and the
//! like go down as [sets](sparse).

mod exact;
mod route;
mod sparse;

use std::borrow::Borrow;
use std::ops::Range;

use ndarray::Array2;

use self::exact::descend_all;
use self::route::Keys;
pub(super) use self::route::LazyRoute;
use self::sparse::SparseBlock;
use super::Tree;
use super::checks::has_missing;
use super::model::FLAG;
use crate::data::{Csr, Features, Real, with_rows};
use crate::error::ensure;
use crate::simd::prefetch;
use crate::{Context, Result, require_memory};

const BLOCK_BYTES: usize = 480 << 10;
/// Fewer rows than this cannot keep the processor busy on one tree.
const FEW_ROWS: usize = 12;
/// Routes save about as much on each level of a tree as it costs to make keys of this many columns.
const COLUMNS_PER_LEVEL: usize = 3;
/// Sparse rows go down as sets if they have this many columns, and this many for each stored value.
const WIDE_SPARSE: (usize, usize) = (512, 16);

impl Tree {
    /// The leaf that each row reaches.
    ///
    /// # Errors
    /// Like the methods that follow, it fails on rows of another width and on infinite values.
    pub fn apply<'a>(&self, x: impl Into<Features<'a>>, ctx: &Context) -> Result<Vec<u32>> {
        let leaves = walk(&[self], &x.into(), 1, ctx, |_, _, leaves, out| out.copy_from_slice(leaves))?;
        Ok(leaves.into_raw_vec_and_offset().0)
    }

    /// For each row, each class's share of the weight in its leaf. It fails on a tree of values.
    pub fn predict_proba<'a>(&self, x: impl Into<Features<'a>>, ctx: &Context) -> Result<Array2<f64>> {
        self.require_classes()?;
        walk(&[self], &x.into(), self.width(), ctx, |_, _, leaves, out| self.add_leaves(leaves, out))
    }

    /// For each row, the mean value in its leaf. It fails on a tree of classes.
    pub fn predict_values<'a>(&self, x: impl Into<Features<'a>>, ctx: &Context) -> Result<Vec<f64>> {
        self.require_values()?;
        Ok(self.apply(x, ctx)?.into_iter().map(|leaf| self.nodes[leaf as usize].number).collect())
    }

    /// The most probable class of each row; the lowest of equals.
    pub fn predict<'a>(&self, x: impl Into<Features<'a>>, ctx: &Context) -> Result<Vec<u32>> {
        self.require_classes()?;
        Ok(self.apply(x, ctx)?.into_iter().map(|leaf| self.class_of(leaf)).collect())
    }

    pub(crate) fn require_classes(&self) -> Result<()> {
        ensure(self.n_classes > 0, "the model", "fitted on classes to predict one", "one for values")
    }

    pub(crate) fn require_values(&self) -> Result<()> {
        ensure(self.n_classes == 0, "the model", "fitted on values to predict one", "one for classes")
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
    with_rows!(x, rows => job.run(Blocks::Dense(rows.values()), cells), rows => job.run_sparse(rows, cells))?;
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
    /// The rows in each block: up to `most`, and such that the threads get equal shares.
    fn block_rows(&self, most: usize) -> usize {
        let n_rows = self.x.n_rows();
        n_rows.div_ceil(n_rows.div_ceil(most).max(1).next_multiple_of(self.threads())).max(1)
    }

    fn threads(&self) -> usize {
        if self.x.n_rows() * self.trees.len() < 4096 { 1 } else { self.ctx.threads() }
    }

    fn run_sparse<T: Real>(&self, x: &Csr<'_, T>, out: &mut [O]) -> Result<()> {
        let (n_rows, n_columns) = x.shape();
        if n_rows < FEW_ROWS || n_columns < WIDE_SPARSE.0.max(WIDE_SPARSE.1 * x.values().len() / n_rows) {
            return self.run(Blocks::Sparse(x), out);
        }
        let len = self.block_rows(sparse::ROWS);
        let items = out.chunks_mut(len * self.width).zip((0..n_rows).step_by(len));
        self.ctx.for_each_with(
            items,
            || SparseBlock::new(x),
            |block, (out, first)| {
                let rows = first..n_rows.min(first + len);
                stores_missing(x, &rows)?;
                block.fill(rows);
                self.pass_trees(first, out, |tree, open, leaves| block.descend(tree, open, leaves))
            },
        )
    }

    fn run<T: Real>(&self, blocks: Blocks<'_, T>, out: &mut [O]) -> Result<()> {
        let (n_rows, n_columns) = (self.x.n_rows(), self.x.n_columns());
        let is_routed = n_rows >= 4 * FEW_ROWS
            && n_columns <= COLUMNS_PER_LEVEL * self.trees[0].nodes.len().ilog2() as usize * self.trees.len()
            // A route is made once and then kept, but a single small call should not wait for those of huge trees.
            && (16..=256 * n_rows).contains(&self.trees[0].nodes.len());
        let is_routed = is_routed && self.trees[0].route().is_some();
        let row_bytes = n_columns * if is_routed { size_of::<u32>() } else { size_of::<T>() };
        // Wide rows overflow the cache, which is the lesser evil only if each would otherwise fetch many trees.
        let least_rows = (8 * self.trees.len()).clamp(32, 256);
        let in_cache = (BLOCK_BYTES / row_bytes).clamp(((16 << 20) / row_bytes).clamp(1, least_rows), 4096);
        let len = self.block_rows(in_cache);
        if is_routed && self.threads() > 1 {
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
            let (block, is_finite) = match blocks {
                Blocks::Dense(values) => {
                    let block = &values[rows.start * n_columns..rows.end * n_columns];
                    (block, !has_missing(block, |entry| (rows.start + entry / n_columns, entry % n_columns))?)
                }
                Blocks::Sparse(x) => {
                    let is_finite = !stores_missing(x, &rows)?;
                    spread.resize(len * n_columns, T::default());
                    scatter(x, rows.clone(), spread, |value| value);
                    (&spread[..rows.len() * n_columns], is_finite)
                }
            };
            if rows.len() < FEW_ROWS {
                let leaves = descend_all(self.trees, block, rows.len());
                (0..)
                    .zip(leaves.chunks(rows.len()))
                    .for_each(|(tree, leaves)| (self.visit)(tree, rows.start, leaves, out));
            } else {
                let (mut keys, walkers) = (is_routed.then(|| keys.fill(block, n_columns, !is_finite)), &mut Vec::new());
                self.pass_trees(rows.start, out, |tree, open, leaves| {
                    if let Some((route, keys)) = keys.as_mut().and_then(|keys| Some((tree.route()?, keys))) {
                        route.descend(keys, open, leaves);
                        warm(&tree.nodes, open.len() / 16);
                        if leaves.contains(&route.undecided()) {
                            let mut given_back = open.to_vec();
                            given_back.retain(|&row| leaves[row as usize] == route.undecided());
                            tree.descend::<T, false>(block, &given_back, walkers, leaves);
                        }
                    } else if is_finite && tree.rules.is_empty() {
                        tree.descend::<T, true>(block, open, walkers, leaves);
                    } else {
                        tree.descend::<T, false>(block, open, walkers, leaves);
                    }
                })?;
            }
            if let Blocks::Sparse(x) = blocks {
                scatter(x, rows, spread, |_| T::default());
            }
            Ok(())
        })
    }

    /// Visits each tree with the leaves that `descend` finds in it for the rows of a block that are still open.
    fn pass_trees(
        &self,
        first: usize,
        out: &mut [O],
        mut descend: impl FnMut(&Tree, &[u32], &mut [u32]),
    ) -> Result<()> {
        let mut open: Vec<u32> = (0..(out.len() / self.width) as u32).collect();
        let (leaves, count) = (&mut vec![0; open.len()][..], self.trees.len());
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
            descend(tree, &open, leaves);
            (self.visit)(position, first, leaves, out);
            if position % 128 == 127 {
                self.ctx.check()?;
            }
        }
        Ok(())
    }
}

/// [`has_missing`] for some sparse rows.
fn stores_missing<T: Real>(x: &Csr<'_, T>, rows: &Range<usize>) -> Result<bool> {
    let (start, end) = (x.indptr()[rows.start], x.indptr()[rows.end]);
    has_missing(&x.values()[start..end], |entry| x.position_of(start + entry))
}

fn scatter<T: Real>(x: &Csr<'_, T>, rows: Range<usize>, out: &mut [T], write: impl Fn(T) -> T) {
    for (row, out) in rows.zip(out.chunks_exact_mut(x.shape().1)) {
        let (columns, values) = x.row(row);
        columns.iter().zip(values).for_each(|(&column, &value)| out[column as usize] = write(value));
    }
}

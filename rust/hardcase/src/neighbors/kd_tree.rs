//! Exact search in few dimensions: a k-d tree (Friedman, Bentley & Finkel 1977) with vectorised leaves.
//!
//! Splits fall on whole leaves, so the shape follows from the number of rows and no links are stored. Eight queries
//! from one leaf walk the tree together, one in each vector lane, and each is pruned by its own bound. Boxes and
//! points sum their columns in the same order, so rounding cannot put a point nearer than its box.

use std::ops::Range;

use fearless_simd::{dispatch, f64x8, prelude::*};

use super::Metric;
use super::best::{Best, Neighbor};
use super::screen::set_bits;
use super::search::{Search, all_rows};
use crate::data::{Dense, Features, Real, with_rows};
use crate::simd::level;
use crate::{Context, Result, Stream, require_memory};

const LEAF: usize = 32;
const PACKET: usize = 8;

/// One column of one leaf, padded with NaN.
#[derive(Clone, Copy, Debug)]
#[repr(align(64))]
struct Column([f64; LEAF]);

/// A node's number in pre-order, and its leaves.
#[derive(Clone, Debug)]
struct Node(usize, Range<usize>);

impl Node {
    fn children(&self) -> Option<[Self; 2]> {
        let Self(number, leaves) = self;
        let (half, middle) = (leaves.len() / 2, leaves.start + leaves.len() / 2);
        (half > 0).then(|| [Self(number + 1, leaves.start..middle), Self(number + 2 * half, middle..leaves.end)])
    }
}

#[derive(Clone, Debug)]
pub(super) struct KdTree {
    width: usize,
    /// The rows, leaf by leaf.
    order: Vec<u32>,
    columns: Vec<Column>,
    /// For each node and column, the least and greatest value.
    boxes: Vec<[f64; 2]>,
    /// For each node, its earliest row, which decides whether it can win a tie.
    earliest: Vec<u32>,
}

/// The state of eight queries.
struct Packet {
    points: Vec<[f64; PACKET]>,
    best: [Best; PACKET],
    stack: Vec<(Node, [f64; PACKET])>,
    /// Boxes and leaves measured.
    steps: usize,
}

impl KdTree {
    /// `None` for rows that a tree cannot serve: sparse ones, or ones whose squares leave the range of `f64`.
    pub fn new(rows: &Features, ctx: &Context) -> Result<Option<Self>> {
        let (n_leaves, width) = (rows.n_rows().div_ceil(LEAF), rows.n_columns());
        require_memory("a k-d tree of X", 9.0 * (n_leaves * LEAF) as f64 * (width + 2) as f64)?;
        let order = with_rows!(rows, dense => arrange(dense, ctx)?, _ => return Ok(None));
        let mut columns = vec![Column([f64::NAN; LEAF]); n_leaves * width];
        ctx.for_each(order.chunks(128 * LEAF).zip(columns.chunks_mut(128 * width)), |(order, columns)| {
            for (position, &row) in order.iter().enumerate() {
                let leaf = &mut columns[position / LEAF * width..][..width];
                rows.row(row as usize).for_each(|j, value| leaf[j].0[position % LEAF] = value);
            }
            Ok(())
        })?;
        let (boxes, earliest) = (vec![[0.0; 2]; (2 * n_leaves - 1) * width], vec![0; 2 * n_leaves - 1]);
        let mut tree = Self { width, order, columns, boxes, earliest };
        tree.enclose(&tree.root());
        let largest = tree.boxes[..width].as_flattened().iter().fold(0.0, |largest, value| value.abs().max(largest));
        Ok((largest == 0.0 || (1e-100..1e100).contains(&largest)).then_some(tree))
    }

    fn root(&self) -> Node {
        Node(0, 0..self.order.len().div_ceil(LEAF))
    }

    fn enclose(&mut self, node: &Node) {
        let (number, width) = (node.0, self.width);
        let Some(children) = node.children() else {
            let rows = self.order[node.1.start * LEAF..].iter().take(LEAF);
            self.earliest[number] = rows.fold(u32::MAX, |earliest, &row| earliest.min(row));
            for (bounds, column) in
                self.boxes[number * width..][..width].iter_mut().zip(&self.columns[node.1.start * width..])
            {
                // The padding fails both comparisons.
                *bounds = column.0.iter().fold([column.0[0]; 2], |[low, high], &value| {
                    [if value < low { value } else { low }, if value > high { value } else { high }]
                });
            }
            return;
        };
        children.iter().for_each(|child| self.enclose(child));
        let [left, right] = children.map(|child| child.0);
        self.earliest[number] = self.earliest[left].min(self.earliest[right]);
        for j in 0..width {
            let (a, b) = (self.boxes[left * width + j], self.boxes[right * width + j]);
            self.boxes[number * width + j] = [a[0].min(b[0]), a[1].max(b[1])];
        }
    }

    /// The boxes and leaves that a typical query measures, found by trying a few packets.
    pub fn steps_per_query(&self, rows: &Features, metric: Metric) -> usize {
        let starts = Stream::new(0, 0).spread(self.order.len() / PACKET, 12);
        let mut packet = self.packet(self.order.len().min(10));
        for start in &starts {
            self.walk(&mut packet, rows, &self.order[start * PACKET..][..PACKET], metric);
        }
        packet.steps / (PACKET * starts.len()).max(1)
    }

    fn packet(&self, k: usize) -> Packet {
        let best = std::array::from_fn(|_| Best::new(k));
        Packet { points: vec![[0.0; PACKET]; self.width], best, stack: Vec::new(), steps: 0 }
    }

    pub fn search(&self, search: &Search) -> Result<()> {
        let (ctx, queries) = (search.ctx, search.queries);
        let order = match queries {
            _ if search.is_graph => self.order.clone(),
            // Any arrangement that keeps near queries together will do, so they get a tree's order of their own.
            Features::Dense32(dense) => arrange(dense, ctx)?,
            Features::Dense64(dense) => arrange(dense, ctx)?,
            _ => all_rows(queries.n_rows()),
        };
        ctx.begin("neighbours", order.len());
        ctx.for_each_with(
            order.chunks(256),
            || self.packet(search.k),
            |packet, chosen| {
                let mut neighbors = Vec::with_capacity(chosen.len() * search.k);
                for chosen in chosen.chunks(PACKET) {
                    ctx.check()?;
                    self.walk(packet, queries, chosen, search.metric);
                    for (&query, best) in chosen.iter().zip(&packet.best) {
                        neighbors
                            .extend(best.as_slice().iter().map(|&neighbor| without_overflow(search, query, neighbor)));
                    }
                }
                search.store(chosen, &neighbors);
                ctx.advance(chosen.len());
                Ok(())
            },
        )
    }

    fn walk(&self, packet: &mut Packet, queries: &Features, chosen: &[u32], metric: Metric) {
        for (lane, &query) in chosen.iter().enumerate() {
            packet.best[lane].clear();
            packet.points.iter_mut().for_each(|column| column[lane] = 0.0);
            queries.row(query as usize).for_each(|j, value| packet.points[j][lane] = value);
        }
        if metric == Metric::Manhattan {
            dispatch!(level(), simd => self.walk_with::<_, false>(simd, packet, chosen.len()));
        } else {
            dispatch!(level(), simd => self.walk_with::<_, true>(simd, packet, chosen.len()));
        }
    }

    #[inline(always)]
    fn walk_with<S: Simd, const SQUARED: bool>(&self, simd: S, packet: &mut Packet, n_queries: usize) {
        // Unused lanes have a bound that nothing meets.
        let mut worst: [f64; PACKET] = std::array::from_fn(|lane| if lane < n_queries { f64::INFINITY } else { -1.0 });
        let mut worst_row = [f64::INFINITY; PACKET];
        packet.stack.push((self.root(), [0.0; PACKET]));
        while let Some((node, gaps)) = packet.stack.pop() {
            let (gaps, bounds) = (f64x8::load_array(simd, gaps), f64x8::load_array(simd, worst));
            let wins_ties = f64x8::load_array(simd, worst_row).simd_gt(f64::from(self.earliest[node.0]));
            let active = gaps.simd_lt(bounds) | (gaps.simd_eq(bounds) & wins_ties);
            if active.all_false() {
                continue;
            }
            if let Some([left, right]) = node.children() {
                let to_left = self.gaps::<S, SQUARED>(simd, left.0, &packet.points);
                let to_right = self.gaps::<S, SQUARED>(simd, right.0, &packet.points);
                let lead = active.select(to_left - to_right, f64x8::splat(simd, 0.0)).reduce_sum();
                let (left, right) = ((left, to_left.to_array()), (right, to_right.to_array()));
                packet.stack.extend(if lead > 0.0 { [left, right] } else { [right, left] });
                packet.steps += 2;
                continue;
            }
            for lane in set_bits(active.to_bitmask()) {
                self.scan_leaf::<S, SQUARED>(simd, node.1.start, &packet.points, lane, &mut packet.best[lane]);
                let Neighbor { distance, row } = packet.best[lane].worst();
                (worst[lane], worst_row[lane]) = (distance, row.into());
                packet.steps += 1;
            }
        }
    }

    /// Each query's distance to a node's box.
    #[inline(always)]
    fn gaps<S: Simd, const SQUARED: bool>(&self, simd: S, node: usize, points: &[[f64; PACKET]]) -> f64x8<S> {
        let mut sum = f64x8::splat(simd, 0.0);
        for (&[low, high], &values) in self.boxes[node * self.width..].iter().zip(points) {
            let values = f64x8::load_array(simd, values);
            let gap = values.max(low).min(high) - values;
            sum += if SQUARED { gap * gap } else { gap.abs() };
        }
        if SQUARED { sum.sqrt() } else { sum }
    }

    #[inline(always)]
    fn scan_leaf<S: Simd, const SQUARED: bool>(
        &self,
        simd: S,
        leaf: usize,
        points: &[[f64; PACKET]],
        lane: usize,
        best: &mut Best,
    ) {
        let mut sums = [f64x8::splat(simd, 0.0); LEAF / 8];
        for (column, values) in self.columns[leaf * self.width..].iter().zip(points) {
            for (sum, &part) in sums.iter_mut().zip(column.0.as_chunks::<8>().0) {
                let gap = f64x8::load_array(simd, part) - values[lane];
                *sum += if SQUARED { gap * gap } else { gap.abs() };
            }
        }
        // Neighbouring sums can share a root, and then tie.
        let worst = best.worst().distance;
        let limit = if SQUARED { worst * worst * (1.0 + 4.0 * f64::EPSILON) } else { worst };
        let (mut near, mut totals) = (0, [0.0; LEAF]);
        for (part, sum) in sums.into_iter().enumerate() {
            near |= sum.simd_le(limit).to_bitmask() << (8 * part);
            sum.store_slice(&mut totals[8 * part..][..8]);
        }
        for position in set_bits(near) {
            let distance = if SQUARED { totals[position].sqrt() } else { totals[position] };
            best.offer(Neighbor { distance, row: self.order[leaf * LEAF + position] });
        }
    }
}

/// A query so far out that its squares overflow is equally far from every row, so only the figure needs mending.
fn without_overflow(search: &Search, query: u32, neighbor: Neighbor) -> Neighbor {
    if neighbor.distance.is_finite() {
        return neighbor;
    }
    let mut ruler = search.ruler();
    ruler.start_from(search.queries.row(query as usize));
    Neighbor { distance: ruler.distance_to(neighbor.row), ..neighbor }
}

/// The rows in the order of the leaves.
fn arrange<T: Real>(rows: &Dense<T>, ctx: &Context) -> Result<Vec<u32>> {
    let mut keys: Vec<Key> = (0..rows.shape().0 as Key).collect();
    let mut parts = vec![&mut keys[..]];
    while parts[0].len() > 4096 {
        parts = ctx.map(parts, |part| Ok(split(rows, part)))?.into_iter().flatten().collect();
    }
    ctx.for_each(parts, |part| {
        let mut pending = vec![part];
        while let Some(part) = pending.pop() {
            if part.len() > LEAF {
                pending.extend(split(rows, part));
            }
        }
        Ok(())
    })?;
    Ok(keys.into_iter().map(|key| key as u32).collect())
}

/// A row in the low half, under its value in the column being split.
type Key = u64;

/// Halves the leaves along the column of greatest mean deviation in a sample, which outliers sway less than range.
fn split<'a, T: Real>(rows: &Dense<T>, keys: &'a mut [Key]) -> [&'a mut [Key]; 2] {
    let row = |key: Key| rows.row(key as u32 as usize);
    let sample = || keys.iter().step_by(keys.len() / keys.len().isqrt().max(16)).map(|&key| row(key));
    let spread = |j: usize| {
        let (count, sum) = sample().fold((0.0, 0.0), |(count, sum), row| (count + 1.0, sum + row[j].into()));
        (sample().map(|row| (row[j].into() - sum / count).abs()).sum::<f64>(), sum / count, j)
    };
    let (_, center, column) = (0..rows.shape().1).map(spread).max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default();
    for key in keys.iter_mut() {
        // Boxes come from the true values, so rounding here can only cost speed. These bits sort as the floats do.
        let bits = ((row(*key)[column].into() - center) as f32).to_bits();
        let ordered = if bits >> 31 == 0 { bits | 1 << 31 } else { !bits };
        *key = Key::from(ordered) << 32 | Key::from(*key as u32);
    }
    let middle = keys.len().div_ceil(LEAF) / 2 * LEAF;
    keys.select_nth_unstable(middle);
    keys.split_at_mut(middle).into()
}

//! Exact search in few dimensions: a k-d tree (Friedman, Bentley & Finkel 1977) with vectorised leaves.
//!
//! A split halves the leaves, unless that would cut through many equal values, as of a flag: then it goes around them,
//! so that the two boxes are apart. Eight queries from one leaf walk the tree together, one in each vector lane, and
//! each is pruned by its own bound. Boxes and points sum their columns in the same order, so rounding cannot put a
//! point nearer than its box.

use fearless_simd::{dispatch, f64x8, prelude::*};

use super::Metric;
use super::best::{Best, Neighbor};
use super::search::{Search, all_rows};
use crate::data::{Dense, Features, Real, with_rows};
use crate::simd::{level, set_bits};
use crate::{Context, Result, Stream, require_memory};

const LEAF: usize = 32;
const PACKET: usize = 8;

/// One column of one leaf, padded with NaN.
#[derive(Clone, Copy, Debug)]
#[repr(align(64))]
struct Column([f64; LEAF]);

/// Nodes are numbered in pre-order, so a left child follows its parent.
#[derive(Clone, Copy, Debug)]
enum Node {
    Branch { right: u32 },
    Leaf { number: u32, first: u32 },
}

/// Where a leaf starts among the arranged rows, how many it has, and how deep it lies.
#[derive(Clone, Copy)]
struct Leaf {
    first: usize,
    len: usize,
    depth: usize,
}

#[derive(Clone, Debug)]
pub(super) struct KdTree {
    width: usize,
    /// The rows, leaf by leaf.
    pub order: Vec<u32>,
    columns: Vec<Column>,
    nodes: Vec<Node>,
    /// For each node and column, the least and greatest value.
    boxes: Vec<[f64; 2]>,
    /// For each node, its earliest row, which decides whether it can win a tie.
    earliest: Vec<u32>,
}

/// The state of eight queries.
struct Packet {
    points: Vec<[f64; PACKET]>,
    best: [Best; PACKET],
    stack: Vec<(usize, [f64; PACKET])>,
    /// Boxes and leaves measured.
    steps: usize,
}

impl KdTree {
    /// `None` for rows that a tree cannot serve: sparse ones, or ones whose squares leave the range of `f64`.
    pub fn new(rows: &Features, ctx: &Context) -> Result<Option<Self>> {
        let width = rows.n_columns();
        require_memory("a k-d tree of X", 11.0 * (rows.n_rows() + LEAF) as f64 * (width + 2) as f64)?;
        let (order, leaves) = with_rows!(rows, dense => arrange(dense, ctx)?, _ => return Ok(None));
        let mut columns = vec![Column([f64::NAN; LEAF]); leaves.len() * width];
        let mut boxes = vec![[0.0; 2]; leaves.len() * width];
        let blocks = columns.chunks_mut(128 * width).zip(boxes.chunks_mut(128 * width));
        ctx.for_each(leaves.chunks(128).zip(blocks), |(leaves, (columns, boxes))| {
            for (leaf, columns) in leaves.iter().zip(columns.chunks_exact_mut(width)) {
                for (position, &row) in order[leaf.first..][..leaf.len].iter().enumerate() {
                    rows.row(row as usize).for_each(|j, value| columns[j].0[position] = value);
                }
            }
            for (bounds, column) in boxes.iter_mut().zip(columns) {
                // The padding fails both comparisons.
                *bounds = column.0.iter().fold([column.0[0]; 2], |[low, high], &value| {
                    [if value < low { value } else { low }, if value > high { value } else { high }]
                });
            }
            Ok(())
        })?;
        let n_nodes = 2 * leaves.len() - 1;
        let (nodes, earliest) = (Vec::with_capacity(n_nodes), vec![0; n_nodes]);
        let mut tree = Self { width, order, columns, nodes, boxes: vec![[0.0; 2]; n_nodes * width], earliest };
        tree.link(&leaves, &boxes, 0, 0);
        let largest = tree.boxes[..width].as_flattened().iter().fold(0.0, |largest, value| value.abs().max(largest));
        Ok((largest == 0.0 || (1e-100..1e100).contains(&largest)).then_some(tree))
    }

    /// Adds the node at `depth` whose first leaf is `next`, and all below it. Returns the leaf that follows them.
    fn link(&mut self, leaves: &[Leaf], leaf_boxes: &[[f64; 2]], next: usize, depth: usize) -> usize {
        let (node, width, leaf) = (self.nodes.len(), self.width, leaves[next]);
        self.nodes.push(Node::Leaf { number: next as u32, first: leaf.first as u32 });
        if leaf.depth == depth {
            self.earliest[node] = self.order[leaf.first..][..leaf.len].iter().copied().fold(u32::MAX, u32::min);
            self.boxes[node * width..][..width].copy_from_slice(&leaf_boxes[next * width..][..width]);
            return next + 1;
        }
        let middle = self.link(leaves, leaf_boxes, next, depth + 1);
        let (left, right) = (node + 1, self.nodes.len());
        let end = self.link(leaves, leaf_boxes, middle, depth + 1);
        self.nodes[node] = Node::Branch { right: right as u32 };
        self.earliest[node] = self.earliest[left].min(self.earliest[right]);
        for j in 0..width {
            let (a, b) = (self.boxes[left * width + j], self.boxes[right * width + j]);
            self.boxes[node * width + j] = [a[0].min(b[0]), a[1].max(b[1])];
        }
        end
    }

    /// The boxes and leaves that a typical query measures, found by trying a few packets.
    pub fn steps_per_query(&self, rows: &Features, metric: Metric, ctx: &Context) -> Result<usize> {
        let starts = Stream::new(0, 0).spread(self.order.len() / PACKET, 12);
        let mut packet = self.packet(self.order.len().min(10));
        for start in &starts {
            ctx.check()?;
            self.walk(&mut packet, rows, &self.order[start * PACKET..][..PACKET], metric);
        }
        Ok(packet.steps / (PACKET * starts.len()).max(1))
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
            Features::Dense32(dense) => arrange(dense, ctx)?.0,
            Features::Dense64(dense) => arrange(dense, ctx)?.0,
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
        packet.stack.push((0, [0.0; PACKET]));
        while let Some((node, gaps)) = packet.stack.pop() {
            let (gaps, bounds) = (f64x8::load_array(simd, gaps), f64x8::load_array(simd, worst));
            let wins_ties = f64x8::load_array(simd, worst_row).simd_gt(f64::from(self.earliest[node]));
            let active = gaps.simd_lt(bounds) | (gaps.simd_eq(bounds) & wins_ties);
            if active.all_false() {
                continue;
            }
            let leaf = match self.nodes[node] {
                Node::Leaf { number, first } => [number as usize, first as usize],
                Node::Branch { right } => {
                    let to_left = self.gaps::<S, SQUARED>(simd, node + 1, &packet.points);
                    let to_right = self.gaps::<S, SQUARED>(simd, right as usize, &packet.points);
                    let lead = active.select(to_left - to_right, f64x8::splat(simd, 0.0)).reduce_sum();
                    let (left, right) = ((node + 1, to_left.to_array()), (right as usize, to_right.to_array()));
                    packet.stack.extend(if lead > 0.0 { [left, right] } else { [right, left] });
                    packet.steps += 2;
                    continue;
                }
            };
            for lane in set_bits(active.to_bitmask()) {
                self.scan_leaf::<S, SQUARED>(simd, leaf, &packet.points, lane, &mut packet.best[lane]);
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
        [leaf, first]: [usize; 2],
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
            best.offer(Neighbor { distance, row: self.order[first + position] });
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

/// The rows in the order of the leaves, and the leaves from left to right.
fn arrange<T: Real>(rows: &Dense<T>, ctx: &Context) -> Result<(Vec<u32>, Vec<Leaf>)> {
    type Part<'a> = (&'a mut [Key], usize, usize);
    let halves = |(keys, first, depth)| -> [Part; 2] {
        let [left, right] = split(rows, keys);
        let middle = first + left.len();
        [(left, first, depth + 1), (right, middle, depth + 1)]
    };
    let mut keys: Vec<Key> = (0..rows.shape().0 as Key).collect();
    let (mut small, mut large): (Vec<Part>, Vec<Part>) = (Vec::new(), vec![(&mut keys[..], 0, 0)]);
    while !large.is_empty() {
        small.extend(large.extract_if(.., |part| part.0.len() <= 4096));
        large = ctx.map(large, |part| Ok(halves(part)))?.into_iter().flatten().collect();
    }
    let leaves = ctx.map(small, |part| {
        let (mut pending, mut leaves) = (vec![part], Vec::new());
        while let Some((keys, first, depth)) = pending.pop() {
            match keys.len() {
                len @ ..=LEAF => leaves.push(Leaf { first, len, depth }),
                _ => pending.extend(halves((keys, first, depth))),
            }
        }
        Ok(leaves)
    })?;
    let mut leaves = leaves.concat();
    leaves.sort_unstable_by_key(|leaf| leaf.first);
    Ok((keys.into_iter().map(|key| key as u32).collect(), leaves))
}

/// A row in the low half, under its value in the column being split.
type Key = u64;

/// Splits along the column of greatest mean deviation in a sample, which outliers sway less than range.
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
    let (len, mut middle) = (keys.len(), keys.len().div_ceil(LEAF) / 2 * LEAF);
    let median = *keys.select_nth_unstable(middle).1 >> 32;
    // Going around a tie leaves a leaf part empty, which only a larger node can afford.
    if len > 8 * LEAF {
        let ties = |keys: &[Key]| keys.iter().filter(|&key| key >> 32 == median).count();
        let (low, high) = (middle - ties(&keys[..middle]), middle + ties(&keys[middle..]));
        let edge = if middle - low <= high - middle { low } else { high };
        if 8 * (high - low) >= len && 32 * edge.min(len - edge) >= len {
            let (start, end) = if edge < middle { (0, middle) } else { (middle, len) };
            keys[start..end].select_nth_unstable(edge - start);
            middle = edge;
        }
    }
    keys.split_at_mut(middle).into()
}

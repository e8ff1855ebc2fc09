//! BOAT's guess at the top of the tree: the splits on which trees from bootstraps of a sample agree.

use std::collections::VecDeque;

use ndarray::Array2;

use super::Survey;
use super::avc::Probe;
use super::budget::Budget;
use super::inquiry::{Inquiry, Ranges};
use super::pass::Request;
use super::route::{Kind, Side, Step, Test};
use super::scheme::Scheme;
use crate::ensemble::ForestParams;
use crate::tree::{NodeInfo, Split, Training, TreeParams};
use crate::{Context, Result};

const N_BOOTSTRAPS: usize = 20;
const MOST_DEPTH: usize = 8;
/// Each split has a file for its waiting rows, and adds one for a leaf.
const MOST_SPLITS: usize = 31;
/// An interval is widened by this share of the rows on each side, to take in the buckets that bounds cannot rule out.
const MARGIN: f64 = 0.01;

/// The request of the second scan. A step with a test has probes; a step without one has a target if it is to be stored.
pub(super) struct Coarse {
    pub request: Request,
    /// For each step, the search that its probes are for.
    pub inquiries: Vec<Option<Inquiry>>,
}

/// A node on which the trees have agreed so far.
struct Guess {
    depth: usize,
    /// The node in each tree.
    nodes: Vec<usize>,
    /// The sampled rows that reach it.
    rows: Vec<usize>,
    ranges: Ranges,
}

impl Coarse {
    pub fn new(
        survey: &Survey,
        scheme: &Scheme,
        budget: &Budget<'_>,
        tree: (&TreeParams, &[f64]),
        ctx: &Context,
    ) -> Result<Self> {
        let cells = sample_cells(survey, scheme, ctx)?;
        let forest = bootstrap(survey, scheme, &cells, tree, ctx)?;
        let trees: Vec<Vec<NodeInfo<'_>>> =
            forest.iter().flat_map(|f| f.trees()).map(|tree| tree.nodes().collect()).collect();
        let ranges = (0..scheme.width()).map(|column| Some(scheme.range(column))).collect();
        let root = Guess { depth: 0, nodes: vec![0; trees.len()], rows: (0..cells.nrows()).collect(), ranges };
        let (mut queue, mut room) = (VecDeque::from([root]), budget.room / 2);
        let mut coarse = Self { request: Request::default(), inquiries: Vec::new() };
        while let Some(guess) = queue.pop_front() {
            let (router, n_steps) = (&mut coarse.request.router, coarse.inquiries.len() + 1 + queue.len());
            let nodes: Vec<&NodeInfo<'_>> = trees.iter().zip(&guess.nodes).map(|(tree, &id)| &tree[id]).collect();
            let (inquiry, target) = (Inquiry::new(guess.ranges.clone()), router.add_target());
            let n_rows = survey.n_rows() * guess.rows.len() as u64 / cells.nrows() as u64;
            let probes: Vec<Probe> =
                inquiry.pending.iter().map(|stretch| budget.buckets(stretch, target, n_rows)).collect();
            let bytes: usize = probes.iter().map(|probe| probe.n_bytes(scheme)).sum();
            let test =
                agree(&nodes, &cells, &guess.rows, scheme).filter(|_| bytes <= room && n_steps / 2 < MOST_SPLITS);
            let Some(test) = test else {
                let target = Some(target).filter(|_| tree.0.max_depth != Some(guess.depth));
                router.steps.push(Step { target, ..Step::default() });
                coarse.inquiries.push(None);
                continue;
            };
            for (index, side) in [Side::Left, Side::Right].into_iter().enumerate() {
                let goes_here = |&row: &usize| test.side(cells[[row, test.column]], scheme.missing()) == side;
                queue.push_back(Guess {
                    depth: guess.depth + 1,
                    nodes: nodes.iter().filter_map(|node| Some(node.children?[index])).collect(),
                    rows: guess.rows.iter().copied().filter(goes_here).collect(),
                    ranges: narrow(&guess.ranges, &test, side, scheme),
                });
            }
            let (children, waiting) = ([Some(n_steps), Some(n_steps + 1)], Some(router.add_target()));
            router.steps.push(Step { target: Some(target), test: Some(test), children, waiting });
            coarse.request.probes.extend(probes);
            coarse.inquiries.push(Some(inquiry));
            room -= bytes;
        }
        coarse.request.probes.sort_by_key(|probe| probe.column);
        Ok(coarse)
    }
}

fn sample_cells(survey: &Survey, scheme: &Scheme, ctx: &Context) -> Result<Array2<u64>> {
    let mut cells = Array2::zeros((survey.sample.len(), scheme.width()));
    for (mut cells, row) in cells.outer_iter_mut().zip(survey.sample.values()) {
        cells.indexed_iter_mut().for_each(|(column, cell)| *cell = scheme.cell(column, row.values[column]));
        ctx.check()?;
    }
    Ok(cells)
}

/// `None` if no sampled row has any cost.
fn bootstrap(
    survey: &Survey,
    scheme: &Scheme,
    cells: &Array2<u64>,
    (params, costs): (&TreeParams, &[f64]),
    ctx: &Context,
) -> Result<Option<crate::ensemble::Forest>> {
    let mut x = Array2::zeros(cells.dim());
    for (mut values, cells) in x.outer_iter_mut().zip(cells.outer_iter()) {
        values.indexed_iter_mut().for_each(|(column, value)| *value = scheme.decode(column, cells[column]));
        ctx.check()?;
    }
    let rows = survey.sample.values().map(|row| (scheme.classes[row.class as usize].0, row.weight));
    let (y, weights): (Vec<u32>, Vec<f64>) = rows.unzip();
    if y.iter().all(|&class| costs[class as usize] == 0.0) {
        return Ok(None);
    }
    let max_depth = Some(params.max_depth.map_or(MOST_DEPTH, |depth| depth.min(MOST_DEPTH)));
    let tree = TreeParams { criterion: params.criterion, max_depth, seed: params.seed, ..TreeParams::default() };
    let n_categories = scheme.n_categories();
    let training = Training::classes(&x, &y).weights(&weights).costs(costs).categories(&n_categories);
    ForestParams { n_estimators: N_BOOTSTRAPS, tree, ..ForestParams::default() }.fit(&training, ctx).map(Some)
}

/// A test that fits the splits of all these nodes, if they share a column and it leaves most of the rows a side.
fn agree(nodes: &[&NodeInfo<'_>], cells: &Array2<u64>, rows: &[usize], scheme: &Scheme) -> Option<Test> {
    let column_of = |node: &&NodeInfo<'_>| match node.split? {
        Split::Threshold { column, .. } | Split::Categories { column, .. } => Some(column),
        Split::Projection { .. } => None,
    };
    let column =
        nodes.first().and_then(column_of).filter(|&first| nodes.iter().all(|node| column_of(node) == Some(first)))?;
    let side = |cell: u64| {
        let value = scheme.decode(column, cell);
        let goes_left = |node: &&NodeInfo<'_>| match node.split {
            Some(Split::Threshold { threshold, .. }) if !value.is_nan() => value <= threshold,
            Some(Split::Categories { listed, .. }) if !value.is_nan() => {
                listed.contains(&(cell as u32)) != node.missing_left
            }
            _ => node.missing_left,
        };
        match nodes.iter().filter(|node| goes_left(node)).count() {
            0 => Side::Right,
            count if count == nodes.len() => Side::Left,
            _ => Side::Waiting,
        }
    };
    let mut sampled: Vec<u64> = rows.iter().map(|&row| cells[[row, column]]).collect();
    sampled.sort_unstable();
    let known = &sampled[..sampled.partition_point(|&cell| cell < scheme.missing())];
    let seen_side = |cell: u64| if sampled.binary_search(&cell).is_ok() { side(cell) } else { Side::Waiting };
    let kind = if let Some(count) = scheme.codings[column].n_codes() {
        Kind::Table((0..count as u64).map(seen_side).collect())
    } else {
        let margin = (MARGIN * known.len() as f64) as usize;
        let n_left = known.partition_point(|&cell| side(cell) == Side::Left);
        let n_before_right = known.partition_point(|&cell| side(cell) != Side::Right);
        let start = n_left.checked_sub(margin + 1).map_or(0, |at| known[at] + 1);
        Kind::Interval(start..known.get(n_before_right + margin).copied().unwrap_or(scheme.missing()))
    };
    let test = Test { column, kind, missing: seen_side(scheme.missing()) };
    let n_waiting = sampled.iter().filter(|&&cell| test.side(cell, scheme.missing()) == Side::Waiting).count();
    (2 * n_waiting < rows.len()).then_some(test)
}

/// The ranges of one side, wherever in its interval the threshold turns out to be.
fn narrow(ranges: &Ranges, test: &Test, side: Side, scheme: &Scheme) -> Ranges {
    let mut narrowed = ranges.clone();
    if let (Kind::Interval(interval), Some(range)) = (&test.kind, &ranges[test.column]) {
        let (low, high) = if side == Side::Left { (0, interval.end) } else { (interval.start, u64::MAX) };
        narrowed[test.column] = Some(scheme.narrow(test.column, range, low, high));
    }
    narrowed
}

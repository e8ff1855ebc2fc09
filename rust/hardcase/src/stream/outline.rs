//! The tree while it grows: the counts of each node, and what has become of it.

use std::collections::{BTreeMap, BinaryHeap};

use super::inquiry::{Cut, Inquiry, Parting, Ranges};
use super::route::{Kind, Router, Side, Step, Test};
use super::scheme::Scheme;
use crate::tree::{Builder, Judge, Question, Tree};

pub(super) const ROOT: usize = 0;

pub(super) enum Fate {
    Open(Inquiry),
    Leaf,
    /// The cut, and the left child, which the right one follows.
    Split(Cut, usize),
    /// All that lies below it has been grown in memory.
    Grown(Tree),
}

pub(super) struct Node {
    parent: usize,
    pub depth: usize,
    pub seed: u64,
    /// The amount of every class, and then the number of rows.
    pub counts: Vec<u64>,
    pub fate: Fate,
}

impl Node {
    pub fn n_rows(&self) -> u64 {
        self.counts[self.counts.len() - 1]
    }
}

pub(super) struct Outline<'a> {
    pub judge: Judge<'a>,
    scheme: &'a Scheme,
    pub nodes: Vec<Node>,
}

impl<'a> Outline<'a> {
    /// The root's `counts` need to be right only in their number of rows, until it is first counted.
    pub fn new(judge: Judge<'a>, scheme: &'a Scheme, counts: Vec<u64>) -> Self {
        let fate = Fate::Open(Inquiry::new((0..scheme.width()).map(|column| Some(scheme.range(column))).collect()));
        let root = Node { parent: ROOT, depth: 0, seed: judge.params.seed, counts, fate };
        Self { judge, scheme, nodes: vec![root] }
    }

    pub fn inquiry(&self, id: usize) -> Option<&Inquiry> {
        if let Fate::Open(inquiry) = &self.nodes[id].fate { Some(inquiry) } else { None }
    }

    /// Makes an open node a leaf or a split, if it is known which.
    pub fn conclude(&mut self, id: usize) {
        let (Some(inquiry), Node { depth, seed, counts, .. }) = (self.inquiry(id), &self.nodes[id]) else { return };
        let node = self.judge.node(counts);
        if node.may_split(*depth) && !inquiry.pending.is_empty() {
            return;
        }
        let Some(cut) = inquiry.best().filter(|cut| node.may_split(*depth) && node.is_worth(cut.gain)).cloned() else {
            self.nodes[id].fate = Fate::Leaf;
            return;
        };
        let right = counts.iter().zip(&cut.left).map(|(all, left)| all - left).collect();
        let child = |side: usize, counts| {
            let fate = Fate::Open(Inquiry::new(narrow(&inquiry.ranges, &cut, side, self.scheme)));
            Node { parent: id, depth: depth + 1, seed: Judge::child_seeds(*seed)[side], counts, fate }
        };
        let (children, left) = ([child(0, cut.left.clone()), child(1, right)], self.nodes.len());
        self.nodes.extend(children);
        self.nodes[id].fate = Fate::Split(cut, left);
        (left..left + 2).for_each(|child| self.conclude(child));
    }

    /// The open nodes at or below these, from left to right. Where leaves are limited, only those that may yet count.
    pub fn frontier(&self, tops: &[usize]) -> Vec<usize> {
        let (chosen, mut open) = (self.chosen(), Vec::new());
        let mut stack: Vec<usize> = if chosen.is_some() { vec![ROOT] } else { tops.iter().rev().copied().collect() };
        while let Some(id) = stack.pop() {
            match self.nodes[id].fate {
                Fate::Open(_) => open.push(id),
                Fate::Split(_, left) if chosen.as_ref().is_none_or(|chosen| chosen[id]) => {
                    stack.extend([left + 1, left])
                }
                _ => {}
            }
        }
        open
    }

    /// Where leaves are limited, which of the known splits best-first growth takes. Further splits only displace them.
    fn chosen(&self) -> Option<Vec<bool>> {
        let most_leaves = self.judge.params.max_leaf_nodes?;
        let (mut chosen, mut queue, mut fresh) = (vec![false; self.nodes.len()], BinaryHeap::new(), ROOT..ROOT + 1);
        for round in 1..most_leaves {
            for id in fresh {
                if let Node { fate: Fate::Split(cut, left), counts, .. } = &self.nodes[id] {
                    // The older of two equal nodes comes first.
                    queue.push((self.judge.node(counts).priority(cut.gain), !round, !id, *left));
                }
            }
            let Some((.., id, left)) = queue.pop() else { break };
            (chosen[!id], fresh) = (true, left..left + 2);
        }
        Some(chosen)
    }

    /// The lowest node that has all of these at or below it.
    pub fn common_ancestor(&self, ids: &[usize]) -> usize {
        let meet = |mut a: usize, mut b: usize| {
            // A child comes after its parent.
            while a != b {
                (a, b) = (self.nodes[a.max(b)].parent, a.min(b));
            }
            a
        };
        ids.iter().copied().reduce(meet).unwrap_or(ROOT)
    }

    /// A router for rows that have reached `top`, which sends those of each node below it to a target.
    pub fn router(&self, top: usize, targets: impl Iterator<Item = (usize, usize)>) -> Router {
        let mut router = Router { steps: vec![Step::default()], ..Router::default() };
        let mut steps = BTreeMap::from([(top, 0)]);
        for (id, target) in targets {
            let path = std::iter::successors(Some(id), |&id| Some(self.nodes[id].parent));
            let path: Vec<usize> = path.take_while(|id| !steps.contains_key(id)).collect();
            for &child in path.iter().rev() {
                let (parent, step) = (self.nodes[child].parent, router.steps.len());
                if let Fate::Split(cut, left) = &self.nodes[parent].fate {
                    let above = &mut router.steps[steps[&parent]];
                    above.test.get_or_insert_with(|| self.test(cut));
                    above.children[child - left] = Some(step);
                }
                router.steps.push(Step::default());
                steps.insert(child, step);
            }
            router.steps[steps[&id]].target = Some(target);
            router.n_targets = router.n_targets.max(target + 1);
        }
        router
    }

    pub fn test(&self, cut: &Cut) -> Test {
        let kind = match &cut.parting {
            Parting::Between(low, _) => Kind::Interval(low + 1..low + 1),
            Parting::Among([left, _]) => {
                let mut sides = vec![Side::Right; self.scheme.range(cut.column).high as usize + 1];
                left.iter().for_each(|&category| sides[category as usize] = Side::Left);
                Kind::Table(sides)
            }
        };
        Test {
            column: cut.column,
            kind,
            missing: if cut.missing_right == Some(false) { Side::Left } else { Side::Right },
        }
    }

    pub fn finish(mut self) -> Tree {
        let (chosen, mut builder) = (self.chosen(), Builder::new(&self.judge, self.scheme.width()));
        let mut stack = vec![(ROOT, 0)];
        while let Some((id, place)) = stack.pop() {
            match std::mem::replace(&mut self.nodes[id].fate, Fate::Leaf) {
                Fate::Split(Cut { column, parting, missing_right, .. }, left)
                    if chosen.as_ref().is_none_or(|c| c[id]) =>
                {
                    let value = |cell: u64| self.scheme.decode(column, cell);
                    let question = match parting {
                        Parting::Between(low, high) => Question::Between(value(low), high.map(value)),
                        Parting::Among(sides) => {
                            Question::Among(sides.map(|side| side.iter().map(|&c| c as u32).collect()))
                        }
                    };
                    let counts = [id, left, left + 1].map(|id| &self.nodes[id].counts[..]);
                    let new = builder.split(place, (column, question), missing_right, counts);
                    stack.extend([(left + 1, new + 1), (left, new)]);
                }
                Fate::Grown(branch) => builder.graft(place, &branch),
                _ => builder.leaf(place, &self.nodes[id].counts),
            }
        }
        builder.finish()
    }
}

/// The ranges of the left child, 0, or of the right one.
fn narrow(ranges: &Ranges, cut: &Cut, side: usize, scheme: &Scheme) -> Ranges {
    let mut narrowed = ranges.clone();
    if let (&Parting::Between(below, above), Some(range)) = (&cut.parting, &ranges[cut.column]) {
        let ends = if side == 0 { Some((0, below)) } else { above.map(|above| (above, u64::MAX)) };
        narrowed[cut.column] = ends.map(|(low, high)| scheme.narrow(cut.column, range, low, high));
    }
    narrowed
}

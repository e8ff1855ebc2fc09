//! A fitted tree, as it is stored.

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use super::predict::LazyRoute;

/// The top bit of a field, which [`Node`] gives a meaning of its own.
pub(super) const FLAG: u32 = 1 << 31;

/// All that prediction reads, in sixteen bytes. Children lie side by side, after their parent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Node {
    /// The threshold of a split: greater values go right. In a leaf, the value, or for classes the weight.
    pub number: f64,
    /// The column or the rule of a split, flagged if missing values go right. In a leaf, its only class, or, flagged,
    /// the first of its [`Part`]s.
    pub index: u32,
    /// The left child, flagged if `index` names a rule; 0 in a leaf.
    pub left: u32,
}

impl Node {
    pub fn children(&self) -> Option<[usize; 2]> {
        let left = (self.left & !FLAG) as usize;
        (left != 0).then_some([left, left + 1])
    }

    /// The column of a split that has no rule.
    pub fn column(&self) -> Option<u32> {
        (self.left & FLAG == 0).then_some(self.index & !FLAG)
    }

    pub fn rule(&self) -> Option<usize> {
        (self.left & FLAG != 0).then_some((self.index & !FLAG) as usize)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Stats {
    pub weight: f64,
    pub impurity: f64,
    pub n_rows: u32,
    /// 1 in a split that met missing values in fitting.
    pub missing_seen: u32,
}

/// One class of a leaf that holds several.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Part {
    pub weight: f64,
    pub class: u32,
    /// How many more parts of the same leaf follow.
    pub more: u32,
}

/// A column and its coefficient.
pub(super) type Term = (u32, f64);

/// Fitting and prediction both call this, so they agree to the last bit.
#[inline(always)]
pub(super) fn project(terms: &[Term], value: impl Fn(u32) -> f64) -> f64 {
    terms.iter().fold(0.0, |sum, &(column, coefficient)| sum + coefficient * value(column))
}

/// What a split compares with its threshold, where that is not simply a column.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Rule {
    /// Zero for the listed categories, which ascend. Any other is missing, so the threshold is on the far side of zero.
    Categories {
        column: u32,
        listed: Box<[u32]>,
    },
    Projection(Box<[Term]>),
}

pub(super) enum Operand {
    Column(u32),
    Rule(Rule),
}

impl Rule {
    #[inline]
    pub fn value(&self, cell: impl Fn(u32) -> f64) -> f64 {
        match self {
            Self::Categories { column, listed } => {
                let value = cell(*column);
                let is_listed = (f64::from(value as u32) == value) & listed.binary_search(&(value as u32)).is_ok();
                f64::from_bits(u64::from(!is_listed) * f64::NAN.to_bits())
            }
            Self::Projection(terms) => project(terms, cell),
        }
    }
}

/// A decision tree for classes or for values. Node 0 is the root.
///
/// ```
/// use hardcase::tree::{Training, TreeParams};
/// use hardcase::{Context, ndarray::array};
///
/// let (x, ctx) = (array![[0.0], [0.0], [1.0]], Context::default());
/// let tree = TreeParams::default().fit(&Training::classes(&x, &[0, 1, 1]), &ctx)?;
/// assert_eq!((tree.n_nodes(), tree.n_columns(), tree.n_classes()), (3, 1, Some(2)));
/// assert_eq!(tree.apply(&x, &ctx)?, [1, 1, 2]);
/// assert_eq!(tree.predict_proba(&x, &ctx)?, array![[0.5, 0.5], [0.5, 0.5], [0.0, 1.0]]);
/// assert_eq!(tree.predict(&x, &ctx)?, [0, 0, 1]);
/// # Ok::<(), hardcase::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tree {
    pub(super) n_columns: usize,
    /// 0 for values.
    pub(super) n_classes: usize,
    #[serde(with = "crate::persist::packed")]
    pub(super) nodes: Vec<Node>,
    #[serde(with = "crate::persist::packed")]
    pub(super) stats: Vec<Stats>,
    #[serde(with = "crate::persist::packed")]
    pub(super) parts: Vec<Part>,
    pub(super) rules: Vec<Rule>,
    /// Prediction fills this in, so a tree that has predicted is cloned before it is changed.
    #[serde(skip)]
    pub(super) route: LazyRoute,
}

impl Tree {
    /// A tree whose root has yet to be filled in.
    pub(super) fn seedling(n_columns: usize, n_classes: usize) -> Self {
        let (nodes, stats) = (vec![Node::default()], vec![Stats::default()]);
        Self { n_columns, n_classes, nodes, stats, parts: Vec::new(), rules: Vec::new(), route: LazyRoute::default() }
    }

    /// The number of nodes, leaves included.
    pub fn n_nodes(&self) -> usize {
        self.nodes.len()
    }

    /// The width of the rows.
    pub fn n_columns(&self) -> usize {
        self.n_columns
    }

    /// The number of classes, or `None` if the tree predicts values.
    pub fn n_classes(&self) -> Option<usize> {
        Some(self.n_classes).filter(|&count| count > 0)
    }

    /// How many numbers the tree gives for a row.
    pub(crate) fn width(&self) -> usize {
        self.n_classes.max(1)
    }

    pub(crate) fn n_bytes(&self) -> usize {
        size_of_val(&self.nodes[..])
            + size_of_val(&self.stats[..])
            + size_of_val(&self.parts[..])
            + 64 * self.rules.len()
    }

    /// Whether a split sends a row right, given the row's value in each column.
    #[inline(always)]
    pub(super) fn goes_right(&self, split: &Node, cell: impl Fn(u32) -> f64) -> bool {
        let value = match split.rule() {
            None => cell(split.index & !FLAG),
            Some(rule) => self.rules[rule].value(cell),
        };
        (value > split.number) | (value.is_nan() & (split.index & FLAG != 0))
    }

    /// Makes `id` a split with two blank children, and returns the left one.
    pub(super) fn branch(&mut self, id: usize, operand: Operand, threshold: f64, missing_right: bool) -> usize {
        let left = self.nodes.len();
        let (index, flag) = match operand {
            Operand::Column(column) => (column, 0),
            Operand::Rule(rule) => {
                self.rules.push(rule);
                (self.rules.len() as u32 - 1, FLAG)
            }
        };
        let index = if missing_right { index | FLAG } else { index };
        self.nodes[id] = Node { number: threshold, index, left: left as u32 | flag };
        self.nodes.extend([Node::default(); 2]);
        self.stats.extend([Stats::default(); 2]);
        left
    }

    /// Makes `id` a leaf with these classes and their weights.
    pub(super) fn settle(&mut self, id: usize, classes: impl ExactSizeIterator<Item = (u32, f64)>) {
        let (count, mut node) =
            (classes.len() as u32, Node { index: self.parts.len() as u32 | FLAG, ..Node::default() });
        for ((class, weight), more) in classes.zip((0..count).rev()) {
            node.number += weight;
            if count == 1 {
                node.index = class;
            } else {
                self.parts.push(Part { weight, class, more });
            }
        }
        self.nodes[id] = node;
    }

    /// The parts of a leaf of classes; none if it has one class.
    #[inline]
    pub(super) fn parts_of(&self, leaf: &Node) -> &[Part] {
        if leaf.index & FLAG == 0 {
            return &[];
        }
        let parts = &self.parts[(leaf.index & !FLAG) as usize..];
        &parts[..=parts[0].more as usize]
    }

    /// The classes of a leaf, and their weights.
    pub(super) fn classes_of(&self, leaf: &Node) -> impl Iterator<Item = (u32, f64)> {
        let only = (leaf.index & FLAG == 0).then_some((leaf.index, leaf.number));
        only.into_iter().chain(self.parts_of(leaf).iter().map(|part| (part.class, part.weight)))
    }

    /// Copies `other` over the node `to`, numbering children as their parents are met depth
    /// first. A split for which `is_cut` holds becomes a leaf.
    pub(super) fn graft(&mut self, to: usize, other: &Self, is_cut: impl Fn(usize) -> bool) {
        let mut stack = vec![(0, to)];
        while let Some((from, to)) = stack.pop() {
            let node = other.nodes[from];
            self.stats[to] = other.stats[from];
            match node.children() {
                Some([left, right]) if !is_cut(from) => {
                    let operand = match node.rule() {
                        Some(rule) => Operand::Rule(other.rules[rule].clone()),
                        None => Operand::Column(node.index & !FLAG),
                    };
                    let new = self.branch(to, operand, node.number, node.index & FLAG != 0);
                    stack.extend([(right, new + 1), (left, new)]);
                }
                None if self.n_classes == 0 || node.index & FLAG == 0 => self.nodes[to] = node,
                _ => self.merge_leaves(to, other, from),
            }
        }
    }

    /// Makes `to` a leaf that holds all that the subtree of `other` at `from` does.
    fn merge_leaves(&mut self, to: usize, other: &Self, from: usize) {
        let (mut stack, mut classes, mut mean) = (vec![from], Vec::new(), 0.0);
        while let Some(id) = stack.pop() {
            let node = &other.nodes[id];
            match node.children() {
                Some(children) => stack.extend(children),
                None if self.n_classes == 0 => {
                    mean += node.number * (other.stats[id].weight / other.stats[from].weight)
                }
                None => classes.extend(other.classes_of(node)),
            }
        }
        self.stats[to].missing_seen = 0;
        if self.n_classes == 0 {
            self.nodes[to] = Node { number: mean, ..Node::default() };
        } else {
            classes.sort_by_key(|&(class, _)| class);
            let runs = classes.chunk_by(|a, b| a.0 == b.0);
            let merged: Vec<_> = runs.map(|run| (run[0].0, run.iter().map(|part| part.1).sum())).collect();
            self.settle(to, merged.into_iter());
        }
    }

    /// A copy in the one numbering that all trees have, without what lies below the splits for which `is_cut` holds.
    pub(super) fn renumbered(&self, is_cut: impl Fn(usize) -> bool) -> Self {
        let mut tree = Self::seedling(self.n_columns, self.n_classes);
        tree.graft(0, self, is_cut);
        tree
    }
}

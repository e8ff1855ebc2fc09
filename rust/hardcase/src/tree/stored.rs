//! Trees in model files.

use super::Tree;
use super::model::{FLAG, Node, Rule};
use crate::persist::{Portable, require};
use crate::{Result, require_memory};

impl Portable for Tree {
    const KIND: &str = "tree.tree";

    fn n_columns(&self) -> usize {
        self.n_columns
    }

    fn n_classes(&self) -> Option<usize> {
        Self::n_classes(self)
    }

    fn checked(self) -> Result<Self> {
        self.check().map(|()| self)
    }
}

impl Tree {
    pub(crate) fn check(&self) -> Result<()> {
        let below_flag = 1..FLAG as usize;
        require(
            below_flag.contains(&self.n_columns) && self.n_classes < FLAG as usize,
            "a tree has an impossible size",
        )?;
        require_memory("a row of this model", 16.0 * self.n_columns as f64)?;
        let is_sized = below_flag.contains(&self.nodes.len()) && self.stats.len() == self.nodes.len();
        require(is_sized, "a tree's nodes and statistics do not match")?;
        let is_sound = self.stats.iter().all(|stats| is_weight(stats.weight) && stats.impurity.is_finite());
        require(is_sound, "a node's weight or impurity is impossible")?;
        require(self.rules.iter().all(|rule| self.is_sound_rule(rule)), "a rule is malformed")?;

        // One parent for each node, and before it, rules out cycles and the shared subtrees that a walk would multiply.
        let (mut n_parents, mut n_parts) = (vec![0_u32; self.nodes.len()], 0);
        for (id, node) in self.nodes.iter().enumerate() {
            let Some([left, right]) = node.children() else {
                require(node.left == 0 && self.is_sound_leaf(node, &mut n_parts), "a leaf is malformed")?;
                continue;
            };
            require(id < left && right < self.nodes.len(), "a child is out of range")?;
            [left, right].into_iter().for_each(|child| n_parents[child] += 1);
            let limit = if node.rule().is_some() { self.rules.len() } else { self.n_columns };
            require(((node.index & !FLAG) as usize) < limit && !node.number.is_nan(), "a split is malformed")?;
        }
        require(n_parents[1..].iter().all(|&count| count == 1), "the nodes do not form a tree")
    }

    fn is_sound_rule(&self, rule: &Rule) -> bool {
        let exists = |column: u32| (column as usize) < self.n_columns;
        match rule {
            Rule::Categories { column, listed } => exists(*column) && listed.is_sorted(),
            Rule::Projection(terms) => {
                !terms.is_empty() && terms.iter().all(|term| exists(term.0) && term.1.is_finite())
            }
        }
    }

    /// `n_parts` counts those of the leaves so far, which together cannot have more than there are.
    fn is_sound_leaf(&self, leaf: &Node, n_parts: &mut usize) -> bool {
        if self.n_classes == 0 {
            return leaf.number.abs() <= 1e151;
        }
        if leaf.index & FLAG != 0 {
            let start = (leaf.index & !FLAG) as usize;
            let Some(count) = self.parts.get(start).map(|first| first.more as usize + 1) else { return false };
            *n_parts += count;
            if start + count > self.parts.len() || *n_parts > self.parts.len() {
                return false;
            }
        }
        let total: f64 = self.classes_of(leaf).map(|(_, weight)| weight).sum();
        total == leaf.number
            && self.classes_of(leaf).all(|(class, weight)| (class as usize) < self.n_classes && is_weight(weight))
            && is_weight(total)
    }
}

fn is_weight(weight: f64) -> bool {
    weight > 0.0 && weight.is_finite()
}

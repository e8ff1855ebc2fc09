//! Cost-complexity pruning (Breiman et al. 1984).
//!
//! The cost of a tree is the weighted impurity of its leaves plus `alpha` for each. As `alpha` rises, subtrees fall
//! in a fixed order. Bottom up, a node absorbs those below it that would outlast it, which takes `n log² n` in all.

use std::collections::BinaryHeap;

use super::Tree;

/// A subtree that falls as one. Non-negative floats sort as their bits do.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Fall {
    alpha_bits: u64,
    n_splits: u32,
}

impl Fall {
    fn alpha(&self) -> f64 {
        f64::from_bits(self.alpha_bits)
    }
}

impl Tree {
    fn risk(&self, id: usize) -> f64 {
        self.stats[id].impurity * (self.stats[id].weight / self.stats[0].weight)
    }

    /// For each split the `alpha` at which it falls, unless one above it has; and the falls that do happen.
    fn falls(&self) -> (Vec<f64>, BinaryHeap<Fall>) {
        let mut alphas = vec![0.0; self.nodes.len()];
        let mut below: Vec<BinaryHeap<Fall>> = self.nodes.iter().map(|_| BinaryHeap::new()).collect();
        for (id, node) in self.nodes.iter().enumerate().rev() {
            let Some([left, right]) = node.children() else { continue };
            let mut falls = std::mem::take(&mut below[left]);
            falls.append(&mut std::mem::take(&mut below[right]));
            let (mut saved, mut n_splits) = ((self.risk(id) - self.risk(left) - self.risk(right)).max(0.0), 1);
            while let Some(later) = falls.peek().filter(|fall| fall.alpha() >= saved / f64::from(n_splits)) {
                (saved, n_splits) = (saved + later.alpha() * f64::from(later.n_splits), n_splits + later.n_splits);
                falls.pop();
            }
            alphas[id] = saved / f64::from(n_splits);
            falls.push(Fall { alpha_bits: alphas[id].to_bits(), n_splits });
            below[id] = falls;
        }
        (alphas, below.swap_remove(0))
    }

    /// The smallest subtree of least cost, where a leaf costs `alpha`.
    ///
    /// ```
    /// use hardcase::tree::{Training, TreeParams};
    /// use hardcase::{Context, ndarray::array};
    ///
    /// let x = array![[0.0], [1.0], [2.0], [3.0]];
    /// let tree = TreeParams::default().fit(&Training::values(&x, &[0.0, 1.0, 8.0, 8.0]), &Context::default())?;
    /// assert_eq!(tree.pruning_path(), [(0.0, 0.0), (0.125, 0.125), (14.0625, 14.1875)]);
    /// assert_eq!((tree.n_nodes(), tree.pruned(0.125).n_nodes()), (5, 3));
    /// # Ok::<(), hardcase::Error>(())
    /// ```
    pub fn pruned(&self, alpha: f64) -> Self {
        let alphas = self.falls().0;
        self.renumbered(|id| alphas[id] <= alpha)
    }

    /// Zero and each `alpha` at which a subtree falls, ascending, with the weighted impurity of the leaves from there.
    /// [`Self::pruned`] has an example.
    pub fn pruning_path(&self) -> Vec<(f64, f64)> {
        let mut impurity = (0..self.nodes.len()).filter(|&id| self.nodes[id].left == 0).map(|id| self.risk(id)).sum();
        let mut path = vec![(0.0, impurity)];
        for fall in self.falls().1.into_sorted_vec() {
            impurity += fall.alpha() * f64::from(fall.n_splits);
            path.push((fall.alpha(), impurity));
        }
        path
    }
}

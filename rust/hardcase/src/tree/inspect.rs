//! Reading a fitted tree.

use ndarray::Array2;

use super::Tree;
use super::model::{FLAG, Rule};
use crate::data::{Csr, Features};
use crate::{Context, Result, require_memory};

/// The question that a node asks of a row.
///
/// ```
/// use hardcase::tree::{Split, Training, TreeParams};
/// use hardcase::{Context, ndarray::array};
///
/// let x = array![[1.0], [2.0], [4.0]];
/// let tree = TreeParams::default().fit(&Training::classes(&x, &[0, 0, 1]), &Context::default())?;
/// assert_eq!(tree.nodes().next().unwrap().split, Some(Split::Threshold { column: 0, threshold: 3.0 }));
/// # Ok::<(), hardcase::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Split<'a> {
    /// Values up to the threshold go left.
    Threshold {
        /// The column.
        column: usize,
        /// Infinite if only missing values go right.
        threshold: f64,
    },
    /// The listed categories go the other way from missing values, and all others go with them.
    Categories {
        /// The column.
        column: usize,
        /// Ascending.
        listed: &'a [u32],
    },
    /// Sums up to the threshold go left. A sum is missing if any of its values is.
    Projection {
        /// Columns and their coefficients.
        terms: &'a [(u32, f64)],
        /// Infinite if only missing sums go right.
        threshold: f64,
    },
}

/// One node of a [`Tree`].
///
/// ```
/// use hardcase::tree::{Training, TreeParams};
/// use hardcase::{Context, ndarray::array};
///
/// let x = array![[7.0, 1.0], [7.0, 2.0]];
/// let tree = TreeParams::default().fit(&Training::classes(&x, &[0, 1]), &Context::default())?;
/// let root = tree.nodes().next().unwrap();
/// assert_eq!((root.children, root.n_rows, root.impurity), (Some([1, 2]), 2, 0.5));
/// assert_eq!(tree.node_values()?, array![[0.5, 0.5], [1.0, 0.0], [0.0, 1.0]]);
/// assert_eq!(tree.decision_path(&x, &Context::default())?.indices(), [0, 1, 0, 2]);
/// assert_eq!((tree.depth(), tree.feature_importances()), (1, vec![0.0, 1.0]));
/// # Ok::<(), hardcase::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NodeInfo<'a> {
    /// The left and the right child, unless this is a leaf.
    pub children: Option<[usize; 2]>,
    /// What decides between them.
    pub split: Option<Split<'a>>,
    /// Whether missing values go left.
    pub missing_left: bool,
    /// Whether the split met any in fitting. If not, they go to the heavier child.
    pub missing_seen: bool,
    /// The distinct rows that reached the node.
    pub n_rows: usize,
    /// Their weight.
    pub weight: f64,
    /// Their impurity.
    pub impurity: f64,
}

impl Tree {
    /// Every node, the root first. [`NodeInfo`] has an example of this and of the methods that follow.
    pub fn nodes(&self) -> impl ExactSizeIterator<Item = NodeInfo<'_>> + Clone {
        self.nodes.iter().zip(&self.stats).map(|(node, stats)| {
            let (children, threshold) = (node.children(), node.number);
            let split = children.map(|_| match node.rule().map(|rule| &self.rules[rule]) {
                None => Split::Threshold { column: (node.index & !FLAG) as usize, threshold },
                Some(Rule::Categories { column, listed }) => Split::Categories { column: *column as usize, listed },
                Some(Rule::Projection(terms)) => Split::Projection { terms, threshold },
            });
            let missing_left = children.is_some() && node.index & FLAG == 0;
            let (n_rows, weight, impurity) = (stats.n_rows as usize, stats.weight, stats.impurity);
            NodeInfo { children, split, missing_left, missing_seen: stats.missing_seen != 0, n_rows, weight, impurity }
        })
    }

    /// For each node, the share of each class in it, or its mean value.
    pub fn node_values(&self) -> Result<Array2<f64>> {
        require_memory("the values of every node", 8.0 * self.nodes.len() as f64 * self.width() as f64)?;
        let (width, mut values) = (self.width(), Array2::zeros((self.nodes.len(), self.width())));
        let cells = values.as_slice_mut().unwrap_or_default();
        for (id, node) in self.nodes.iter().enumerate().rev() {
            let (own, later) = cells[id * width..].split_at_mut(width);
            let Some(children) = node.children() else {
                self.add_leaf(id as u32, own);
                continue;
            };
            for child in children {
                let share = self.stats[child].weight / self.stats[id].weight;
                own.iter_mut().zip(&later[(child - id - 1) * width..]).for_each(|(own, value)| *own += share * value);
            }
        }
        Ok(values)
    }

    /// For each node, its parent and its depth.
    fn lineage(&self) -> Vec<(u32, usize)> {
        let mut lineage = vec![(0, 0); self.nodes.len()];
        for (id, node) in self.nodes.iter().enumerate() {
            node.children().into_iter().flatten().for_each(|child| lineage[child] = (id as u32, lineage[id].1 + 1));
        }
        lineage
    }

    /// The most splits between the root and a leaf.
    pub fn depth(&self) -> usize {
        self.lineage().into_iter().map(|(_, depth)| depth).max().unwrap_or(0)
    }

    /// For each row, a 1 in the column of every node that it passes.
    pub fn decision_path<'a>(&self, x: impl Into<Features<'a>>, ctx: &Context) -> Result<Csr<'static, f32>> {
        let (leaves, lineage, mut indptr, mut len) = (self.apply(x, ctx)?, self.lineage(), vec![0], 0);
        for &leaf in &leaves {
            len += lineage[leaf as usize].1 + 1;
            indptr.push(len);
        }
        require_memory("the decision paths", 24.0 * len as f64)?;
        let mut indices = vec![0; len];
        for (mut id, span) in leaves.into_iter().zip(indptr.windows(2)) {
            for slot in indices[span[0]..span[1]].iter_mut().rev() {
                (*slot, id) = (id, lineage[id as usize].0);
            }
        }
        Ok(Csr::from_valid(indptr, indices, vec![1.0; len], self.nodes.len()))
    }

    /// Each column's share of the fall in impurity; all zero without one. A projection's columns share its fall evenly.
    pub fn feature_importances(&self) -> Vec<f64> {
        let mut falls = vec![0.0; self.n_columns];
        let risk = |id: usize| self.stats[id].weight / self.stats[0].weight * self.stats[id].impurity;
        for (id, node) in self.nodes().enumerate() {
            let Some(([left, right], split)) = node.children.zip(node.split) else { continue };
            let fall = (risk(id) - risk(left) - risk(right)).max(0.0);
            match split {
                Split::Threshold { column, .. } | Split::Categories { column, .. } => falls[column] += fall,
                Split::Projection { terms, .. } => {
                    terms.iter().for_each(|&(column, _)| falls[column as usize] += fall / terms.len() as f64);
                }
            }
        }
        let total = falls.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        falls.iter().map(|fall| fall / total).collect()
    }
}

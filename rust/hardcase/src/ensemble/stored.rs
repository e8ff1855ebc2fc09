//! Forests and boosted trees in model files.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serializer};

use super::forest::LEAST_COST;
use super::{Boosted, Forest};
use crate::Result;
use crate::persist::{Portable, require};
use crate::tree::Tree;

pub(super) fn serialize<S: Serializer>(trees: &[Arc<Tree>], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(trees.iter().map(Arc::as_ref))
}

pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Arc<Tree>>, D::Error> {
    Ok(Vec::deserialize(deserializer)?.into_iter().map(Arc::new).collect())
}

impl Portable for Forest {
    const KIND: &str = "ensemble.forest";

    fn n_columns(&self) -> usize {
        self.trees[0].n_columns()
    }

    fn n_classes(&self) -> Option<usize> {
        self.trees[0].n_classes()
    }

    fn checked(self) -> Result<Self> {
        self.trees.iter().try_for_each(|tree| tree.check())?;
        let forest = Self { costs: self.costs, ..Self::new(self.trees)? };
        require(
            forest.costs.is_empty() || Some(forest.costs.len()) == forest.n_classes(),
            "each class must have a cost",
        )?;
        require(forest.costs.iter().all(|cost| (LEAST_COST..=1.0).contains(cost)), "a cost is out of range")?;
        Ok(forest)
    }
}

impl Portable for Boosted {
    const KIND: &str = "ensemble.boosted";

    fn n_columns(&self) -> usize {
        self.forest.n_columns()
    }

    fn n_classes(&self) -> Option<usize> {
        self.forest.n_classes()
    }

    fn checked(self) -> Result<Self> {
        let forest = self.forest.checked()?;
        require(forest.n_classes().is_some(), "boosted trees must predict classes")?;
        let are_sound = self.rounds.iter().all(|round| round.vote > 0.0 && round.vote < 1e100);
        require(are_sound && self.rounds.len() == forest.trees.len(), "each tree must have a positive vote")?;
        Ok(Self { forest, ..self })
    }
}

//! Classification by the weighted votes of the nearest rows (Cover & Hart 1967).

use std::borrow::Cow;

use ndarray::Array2;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Index, IndexParams};
use crate::data::{Features, check_classes, check_weights, most_likely};
use crate::error::ensure;
use crate::persist::{Portable, packed};
use crate::{Context, Result, require_memory};

/// How a neighbour's distance enters its vote.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Weights {
    /// Not at all.
    #[default]
    Uniform,
    /// The vote is divided by it. Neighbours at distance zero, if there are any, vote alone.
    Distance,
}

/// Who votes, and how. The default is five equal neighbours.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Voting {
    /// How many neighbours vote.
    pub n_neighbors: usize,
    /// How their distances count.
    pub weights: Weights,
}

impl Default for Voting {
    fn default() -> Self {
        Self { n_neighbors: 5, weights: Weights::Uniform }
    }
}

/// The parameters of a [`KNeighborsClassifier`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct KNeighborsParams {
    /// Who votes, and how.
    pub voting: Voting,
    /// How the neighbours are found.
    pub index: IndexParams,
}

impl KNeighborsParams {
    /// Keeps the rows, without a copy unless some have no weight. A row's weight multiplies its vote, and a row of
    /// weight zero is as if absent.
    ///
    /// # Errors
    /// Fails as [`IndexParams::fit`] does, or if `y` or `sample_weight` does not suit the rows.
    pub fn fit<'a>(
        &self,
        x: impl Into<Features<'a>>,
        y: &[u32],
        sample_weight: Option<&[f64]>,
        ctx: &Context,
    ) -> Result<KNeighborsClassifier<'a>> {
        ensure(self.voting.n_neighbors > 0, "n_neighbors", "at least 1", 0)?;
        let index = self.index.fit(x, ctx)?;
        let (n_classes, mut weighted) = (check_classes(y, index.rows().n_rows())?, None);
        if let Some(weights) = sample_weight {
            check_weights(weights, y.len())?;
            let rows: Vec<usize> = (0..y.len()).filter(|&row| weights[row] > 0.0).collect();
            if rows.len() < y.len() {
                weighted = Some((self.index.fit(index.rows().select(&rows), ctx)?, rows));
            }
        }
        let (classes, weights) = (y.to_vec(), sample_weight.unwrap_or_default().to_vec());
        Ok(KNeighborsClassifier { voting: self.voting, index, classes, n_classes, weights, weighted })
    }
}

/// A classifier that lets the nearest fitted rows vote.
///
/// ```
/// use hardcase::neighbors::{KNeighborsParams, Voting};
/// use hardcase::{Context, ndarray::array};
///
/// let (x, y, ctx) = (array![[0.0], [1.0], [2.0], [9.0]], [0, 0, 1, 1], Context::default());
/// let params = KNeighborsParams { voting: Voting { n_neighbors: 3, ..Default::default() }, ..Default::default() };
///
/// assert_eq!(params.fit(&x, &y, None, &ctx)?.predict(&array![[1.2]], &ctx)?, [0]);
/// let costly = params.fit(&x, &y, Some(&[1.0, 1.0, 6.0, 6.0]), &ctx)?;
/// assert_eq!(costly.predict(&array![[1.2]], &ctx)?, [1]);
/// # Ok::<(), hardcase::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct KNeighborsClassifier<'a> {
    voting: Voting,
    index: Index<'a>,
    classes: Vec<u32>,
    n_classes: usize,
    /// Empty if all rows weigh the same.
    weights: Vec<f64>,
    /// If some rows have no weight, an index of the others and their positions.
    weighted: Option<(Index<'static>, Vec<usize>)>,
}

impl<'a> KNeighborsClassifier<'a> {
    /// The index of all fitted rows.
    pub fn index(&self) -> &Index<'a> {
        &self.index
    }

    /// The voting rule of the fit.
    pub fn voting(&self) -> Voting {
        self.voting
    }

    /// The same model under another voting rule.
    pub fn with_voting(self, voting: Voting) -> Self {
        Self { voting, ..self }
    }

    /// The same model, with a copy of the rows if they were borrowed.
    pub fn into_owned(self) -> KNeighborsClassifier<'static> {
        let Self { voting, index, classes, n_classes, weights, weighted } = self;
        KNeighborsClassifier { voting, index: index.into_owned(), classes, n_classes, weights, weighted }
    }

    /// The class with the most votes for each row; the lowest of any that tie.
    pub fn predict<'x>(&self, x: impl Into<Features<'x>>, ctx: &Context) -> Result<Vec<u32>> {
        Ok(most_likely(&self.predict_proba(x, ctx)?))
    }

    /// Each class's share of the votes for each row.
    pub fn predict_proba<'x>(&self, x: impl Into<Features<'x>>, ctx: &Context) -> Result<Array2<f64>> {
        self.vote(Some(&x.into()), self.voting, ctx)
    }

    /// [`Self::predict_proba`] under any voting rule. Without `x`, each fitted row is judged by the others.
    ///
    /// # Errors
    /// Fails as [`Index::query`] and [`Index::graph`] do.
    pub fn vote(&self, x: Option<&Features>, voting: Voting, ctx: &Context) -> Result<Array2<f64>> {
        let k = voting.n_neighbors;
        let found = match (x, &self.weighted) {
            (Some(x), None) => self.index.query(x, k, ctx)?,
            (None, None) => self.index.graph(k, ctx)?,
            (Some(x), Some((index, _))) => index.query(x, k, ctx)?,
            (None, Some((index, _))) => index.query(self.index.rows(), k.saturating_add(1), ctx)?,
        };
        let shape = (found.indices.nrows(), self.n_classes);
        require_memory("the table of probabilities", 8.0 * shape.0 as f64 * shape.1 as f64)?;
        let (mut shares, chunk) = (Array2::zeros(shape), (1_usize << 14).div_ceil(k));
        let position = |&index: &u32| self.weighted.as_ref().map_or(index as usize, |(_, rows)| rows[index as usize]);
        let parts = shares.as_slice_mut().unwrap_or_default().chunks_mut(chunk * shape.1).zip((0..).step_by(chunk));
        ctx.for_each_with(parts, Vec::new, |voters, (shares, first)| {
            for (shares, query) in shares.chunks_exact_mut(shape.1).zip(first..) {
                let (rows, distances) = (found.indices.row(query), found.distances.row(query));
                let neighbors = rows.iter().map(position).zip(distances.iter().copied());
                voters.clear();
                voters.extend(neighbors.filter(|&(row, _)| x.is_some() || row != query).take(k));
                self.count(voters, voting.weights, shares);
            }
            Ok(())
        })?;
        Ok(shares)
    }

    /// Writes each class's share of the votes of some rows, which come with their distances, nearest first.
    fn count(&self, voters: &[(usize, f64)], weights: Weights, shares: &mut [f64]) {
        // Votes relative to the nearest and the heaviest cannot overflow.
        let nearest = voters[0].1;
        let vote = |&(row, distance): &(usize, f64)| {
            let is_full = weights == Weights::Uniform || distance == nearest;
            self.weights.get(row).unwrap_or(&1.0) * if is_full { 1.0 } else { nearest / distance }
        };
        let heaviest = voters.iter().map(vote).fold(0.0, f64::max);
        let unit = if heaviest > 1e100 { heaviest } else { 1.0 };
        voters.iter().for_each(|voter| shares[self.classes[voter.0] as usize] += vote(voter) / unit);
        let total: f64 = shares.iter().sum();
        shares.iter_mut().for_each(|share| *share /= total);
    }
}

/// What a model file holds: the arguments of the fit, which loading repeats with all its checks.
#[derive(Serialize, Deserialize)]
struct Stored<'a, Rows> {
    params: KNeighborsParams,
    rows: Rows,
    #[serde(with = "packed")]
    classes: Cow<'a, [u32]>,
    #[serde(with = "packed")]
    weights: Cow<'a, [f64]>,
}

impl Serialize for KNeighborsClassifier<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let params = KNeighborsParams { voting: self.voting, index: *self.index.params() };
        let (classes, weights) = (Cow::from(&self.classes), Cow::from(&self.weights));
        Stored { params, rows: self.index.rows(), classes, weights }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for KNeighborsClassifier<'_> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Stored { params, rows, classes, weights } = Stored::<Features>::deserialize(deserializer)?;
        let weights = (!weights.is_empty()).then_some(&weights[..]);
        params.fit(rows, &classes, weights, &Context::with_threads(1)).map_err(serde::de::Error::custom)
    }
}

impl Portable for KNeighborsClassifier<'_> {
    const KIND: &'static str = "neighbors.classifier";

    fn n_columns(&self) -> usize {
        self.index.rows().n_columns()
    }

    fn n_classes(&self) -> Option<usize> {
        Some(self.n_classes)
    }

    fn checked(self) -> Result<Self> {
        Ok(self)
    }
}

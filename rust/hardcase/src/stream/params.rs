//! How a tree is grown from batches.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::avc::FEWEST_BUCKETS;
use super::boat::Verdicts;
use super::budget::Budget;
use super::coarse::Coarse;
use super::outline::{Outline, ROOT};
use super::rainforest::{Grower, Job};
use super::scheme::Scheme;
use super::store::Store;
use super::{Origin, Survey};
use crate::error::ensure;
use crate::tree::{Judge, Tree, TreeParams};
use crate::{Context, Result, require_memory};

/// The rows that the root's rulers are made from.
const RULER_SAMPLE: usize = 1 << 10;
/// A sample for bins aims to take this much, which is not counted against the limit.
const BIN_SAMPLE_BYTES: usize = 1 << 24;
const MOST_BINS: usize = 0xffff;

/// How to save on scans of the source. Without bins, the tree is the same for each.
///
/// ```
/// use hardcase::stream::{Method, StreamParams};
///
/// let params = StreamParams { method: Method::Boat { sample_size: 100_000 }, ..StreamParams::default() };
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Method {
    /// Reads the source again while the counts fit in memory, about twice for each level.
    RainForest {
        /// If set, each number is first rounded to the nearest of this many for its column. The rounded rows are
        /// copied to disk, so the source is scanned twice.
        max_bins: Option<usize>,
    },
    /// Guesses the top of the tree from a sample, and stores the rows below it. It scans the source two or three times.
    Boat {
        /// The rows in the sample, if memory allows.
        sample_size: usize,
    },
}

/// The resources of a fit. No tree depends on them. The [module](super) has an example.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StreamParams {
    /// The algorithm.
    pub method: Method,
    /// The bytes for rows and counts. The source's own batch and the tree come on top.
    pub memory_limit: usize,
    /// Where rows are written when they have to be; by default, the system's temporary folder.
    pub spill_dir: Option<PathBuf>,
    /// Seeds the sample.
    pub seed: u64,
}

impl Default for StreamParams {
    fn default() -> Self {
        Self { method: Method::RainForest { max_bins: None }, memory_limit: 1_000_000_000, spill_dir: None, seed: 0 }
    }
}

/// A tree, and what it took. The [module](super) has an example.
#[derive(Clone, Debug, PartialEq)]
pub struct Streamed {
    /// The tree that [`TreeParams::fit`] gives on the same rows.
    pub tree: Tree,
    /// The passes over the source, the survey included.
    pub n_scans: usize,
    /// The rows written to disk, each as often as it was.
    pub n_spilled: u64,
    /// BOAT's guessed splits that held.
    pub n_verified: usize,
    /// Those that did not, or could not be proved to.
    pub n_rebuilt: usize,
}

impl StreamParams {
    /// Grows a tree, with a cost for each class if `costs` are given.
    ///
    /// # Errors
    /// Fails as [`TreeParams::fit`] does; if the source fails, or changes between scans; if the memory limit is too
    /// small to work in; and if a spill file cannot be written.
    pub fn fit(
        &self,
        tree: &TreeParams,
        costs: Option<&[f64]>,
        mut origin: Origin<'_>,
        ctx: &Context,
    ) -> Result<Streamed> {
        tree.check(true, 1)?;
        self.grow(self.survey(origin.reborrow(), ctx)?, tree, costs, origin, ctx)
    }

    /// The first scan of [`Self::fit`] by itself, for parameters that depend on what it finds.
    ///
    /// ```
    /// use hardcase::stream::{Batch, Origin, StreamParams};
    /// use hardcase::{Context, ndarray::array, tree::TreeParams};
    ///
    /// let (x, params, ctx) = (array![[0.0], [1.0], [2.0]], StreamParams::default(), Context::default());
    /// let mut source = Batch::new(x.view(), &[0, 0, 1]);
    /// let mut survey = params.survey(Origin::Source(&mut source), &ctx)?;
    /// assert_eq!((survey.n_rows(), survey.n_classes()), (3, 2));
    /// survey.rank_classes(vec![1, 0])?;
    /// let tree = TreeParams { min_samples_leaf: survey.n_rows() as usize / 3, ..TreeParams::default() };
    /// let streamed = params.grow(survey, &tree, None, Origin::Source(&mut source), &ctx)?;
    /// assert_eq!(streamed.tree.predict(&x, &ctx)?, [1, 1, 0]);
    /// # Ok::<(), hardcase::Error>(())
    /// ```
    pub fn survey(&self, mut origin: Origin<'_>, ctx: &Context) -> Result<Survey> {
        match self.method {
            Method::RainForest { max_bins } => {
                let bins = max_bins.unwrap_or(2);
                ensure((2..=MOST_BINS).contains(&bins), "max_bins", format_args!("from 2 to {MOST_BINS}"), bins)?;
            }
            Method::Boat { sample_size } => ensure(sample_size > 0, "sample_size", "at least 1", 0)?,
        }
        if let Some(folder) = self.spill_dir.as_ref().filter(|_| origin.is_local()) {
            Store::new(folder)?;
        }
        let survey = origin.survey(self, ctx)?;
        let most = u32::MAX.into();
        ensure(
            (1..=most).contains(&survey.n_rows()),
            "the source",
            format_args!("from 1 to {most} rows"),
            survey.n_rows(),
        )?;
        ensure(
            survey.class_rows.iter().any(|&count| count > 0),
            "sample_weight",
            "above zero in some row",
            "all weights zero",
        )?;
        self.check_memory(&survey).map(|()| survey)
    }

    /// The rest of [`Self::fit`], after [`Self::survey`] with the same parameters. `costs` go by rank.
    pub fn grow(
        &self,
        mut survey: Survey,
        tree: &TreeParams,
        costs: Option<&[f64]>,
        mut origin: Origin<'_>,
        ctx: &Context,
    ) -> Result<Streamed> {
        tree.check(true, survey.extents.len())?;
        ensure(
            tree.features_per_projection == 1,
            "features_per_projection",
            "1 for batches",
            tree.features_per_projection,
        )?;
        let costs = costs.map_or_else(|| vec![1.0; survey.n_classes()], <[f64]>::to_vec);
        let max_bins = if let Method::RainForest { max_bins } = self.method { max_bins } else { None };
        let scheme = Scheme::new(&survey, max_bins, &costs, ctx)?;
        let mut counts = vec![0; survey.n_classes()];
        scheme.classes.iter().zip(&survey.class_rows).for_each(|(&(rank, _), &count)| counts[rank as usize] = count);
        let judge = Judge::new(tree, &costs, &counts, scheme.grid)?;
        counts.push(counts.iter().zip(&costs).map(|(&count, &cost)| if cost > 0.0 { count } else { 0 }).sum());
        let budget = Budget::new(&scheme, self.memory_limit, survey.n_rows());
        let job = format!("a memory_limit of {} bytes", self.memory_limit);
        require_memory(job, self.memory_limit.min(budget.to_keep(survey.n_rows())) as f64)?;

        let is_boat = matches!(self.method, Method::Boat { .. }) && origin.is_local();
        let guesses = is_boat && survey.n_rows() > budget.most_kept() && tree.max_leaf_nodes.is_none();
        let coarse = guesses.then(|| Coarse::new(&survey, &scheme, &budget, (tree, &costs), ctx)).transpose()?;
        survey.sample.clear();
        ctx.begin("rows read", 0);
        let mut grower = Grower {
            outline: Outline::new(judge, &scheme, counts),
            copies: is_boat || max_bins.is_some(),
            origin: origin.reborrow(),
            spill_dir: &self.spill_dir.clone().unwrap_or_else(std::env::temp_dir),
            prints: &survey.prints,
            scheme: &scheme,
            budget,
            ctx,
            n_scans: 1,
            n_spilled: 0,
        };
        let (jobs, Verdicts { n_verified, n_rebuilt }) = match coarse {
            Some(coarse) => grower.verify(coarse)?,
            None => (vec![Job { top: ROOT, nodes: vec![ROOT], stores: None }], Verdicts::default()),
        };
        grower.run(jobs)?;
        let Grower { outline, n_scans, n_spilled, .. } = grower;
        Ok(Streamed { tree: outline.finish(), n_scans, n_spilled, n_verified, n_rebuilt })
    }

    /// The rows that the survey keeps. For bins it cannot depend on the memory limit, since the tree would.
    pub(super) fn sample_size(&self, width: usize) -> usize {
        let affordable =
            |bytes_per_value: usize| (Budget::room(self.memory_limit) / (width * bytes_per_value + 200)).max(1);
        match self.method {
            Method::RainForest { max_bins: Some(bins) } => (BIN_SAMPLE_BYTES / 8 / width).clamp(4 * bins, 128 * bins),
            Method::RainForest { max_bins: None } => RULER_SAMPLE.min(affordable(8)),
            Method::Boat { sample_size } => sample_size.min(affordable(32)),
        }
    }

    /// Fails unless there is room for a few rows, for the counts of any one column, and for the bins.
    pub(super) fn check_memory(&self, survey: &Survey) -> Result<()> {
        let (width, n_classes) = (survey.extents.len(), survey.n_classes());
        let bins = if let Method::RainForest { max_bins } = self.method { max_bins.unwrap_or(0) } else { 0 };
        let n_values = survey.extents.iter().map(|extent| extent.n_categories as usize).fold(bins, usize::max);
        let n_values = n_values.min(survey.class_rows.iter().sum::<u64>() as usize).max(FEWEST_BUCKETS);
        let for_sample = (8 * width * survey.sample.len()).saturating_sub(BIN_SAMPLE_BYTES);
        let for_bins = if bins > 0 { 24 * width * bins.min(survey.sample.len()) + for_sample } else { 0 };
        let least = 1024 * (width + 4) + 16 * (n_values + 1) * (n_classes + 3) + for_bins;
        let needed = format_args!(
            "at least {least} bytes for {width} columns, {n_classes} classes and {n_values} values in a column"
        );
        ensure(self.memory_limit >= least, "memory_limit", needed, self.memory_limit)
    }
}

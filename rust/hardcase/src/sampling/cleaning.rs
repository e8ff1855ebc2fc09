//! Removing rows that their neighbours contradict, or that add nothing.

use std::cmp::Reverse;

use ndarray::ArrayView1;

use super::Table;
use super::table::Pool;
use crate::error::ensure;
use crate::{Context, Result, Stream};

/// How many rows are tried to tell whether a shortcut pays.
const TRIAL: usize = 256;

/// How many of a row's neighbours must share its class for it to stay.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Agreement {
    /// All of them.
    #[default]
    All,
    /// More than are in any other class; the lowest of equal classes wins.
    Mode,
}

/// A way to choose rows to remove. Equally distant rows count in the order of their positions.
///
/// ```
/// use hardcase::sampling::{Agreement, Cleaner, Table};
/// use hardcase::{Context, ndarray::array};
///
/// let (x, ctx) = (array![[0.0], [1.0], [2.0], [5.0], [5.5], [9.0]], Context::default());
/// let table = Table::new(&x, &[0, 0, 0, 0, 1, 1], &ctx)?;
/// // Only class 0 may lose rows.
/// assert_eq!(Cleaner::TomekLinks.kept(&table, &[true, false], &ctx)?, [0, 1, 2, 4, 5]);
/// let edited = Cleaner::Edited { n_neighbors: 1, agreement: Agreement::All };
/// assert_eq!(edited.kept(&table, &[true, true], &ctx)?, [0, 1, 2, 5]);
/// # Ok::<(), hardcase::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cleaner {
    /// Removes rows of different classes that are each other's nearest neighbour (Tomek 1976).
    TomekLinks,
    /// Removes rows whose neighbours disagree with them (Wilson 1972).
    Edited {
        /// How many neighbours are asked, or all other rows if there are fewer.
        n_neighbors: usize,
        /// How many must agree.
        agreement: Agreement,
    },
    /// Keeps, of each class, a few random rows and those that they and the rarest class misclassify. Then removes
    /// Tomek links among what is left (Kubat and Matwin 1997).
    OneSided {
        /// How many neighbours vote.
        n_neighbors: usize,
        /// How many random rows each class starts with.
        n_seeds: usize,
        /// The seed of their draw.
        seed: u64,
    },
}

impl Cleaner {
    /// The rows that stay, ascending. Only a class whose entry in `targets` is true can lose any.
    ///
    /// # Errors
    /// Fails if a parameter is zero, or `targets` does not have one entry for each class.
    pub fn kept(&self, table: &Table, targets: &[bool], ctx: &Context) -> Result<Vec<u32>> {
        let (n_classes, given) = (table.members.len(), targets.len());
        ensure(given == n_classes, "targets", format_args!("a flag for each of {n_classes} classes"), given)?;
        if let Self::Edited { n_neighbors, .. } | Self::OneSided { n_neighbors, .. } = *self {
            ensure(n_neighbors > 0, "n_neighbors", "at least 1", 0)?;
        }
        let (mut stays, mut rows) = (vec![true; table.y.len()], table.rows_where(|_| true));
        let removed = match *self {
            Self::TomekLinks => linked(table, &rows, ctx)?,
            Self::Edited { n_neighbors, agreement } => {
                contradicted(table, &rows, targets, n_neighbors, agreement, ctx)?
            }
            Self::OneSided { n_neighbors, n_seeds, seed } => {
                ensure(n_seeds > 0, "n_seeds", "at least 1", 0)?;
                for class in (0..n_classes).filter(|&class| targets[class]) {
                    let redundant = redundant(table, class, n_neighbors, n_seeds, Stream::new(seed, class), ctx)?;
                    redundant.iter().for_each(|&row| stays[row as usize] = false);
                }
                rows.retain(|&row| stays[row as usize]);
                linked(table, &rows, ctx)?
            }
        };
        removed.iter().for_each(|&row| stays[row as usize] = !targets[table.y[row as usize] as usize]);
        Ok((0..).zip(stays).filter_map(|(row, stays)| stays.then_some(row)).collect())
    }
}

/// Both ends of every Tomek link among `rows`.
fn linked(table: &Table, rows: &[u32], ctx: &Context) -> Result<Vec<u32>> {
    if rows.len() < 2 {
        return Ok(Vec::new());
    }
    // Every link has an end outside the largest class, so most rows of that class need no search.
    let class = |row: u32| table.y[row as usize];
    let largest = table.largest_class() as u32;
    let (pool, seekers) = (table.pool(rows, ctx)?, rows.iter().copied().filter(|&row| class(row) != largest));
    let mut nearest = vec![u32::MAX; table.y.len()];
    let search = |seekers: &[u32], nearest: &mut [u32]| {
        let found = pool.nearest_others(seekers, 1, ctx)?;
        seekers.iter().zip(found).for_each(|(&row, found)| nearest[row as usize] = found);
        Ok::<_, crate::Error>(())
    };
    let seekers: Vec<u32> = seekers.collect();
    let seekers = if 2 * seekers.len() > rows.len() { rows } else { &seekers };
    search(seekers, &mut nearest)?;
    let mut unasked: Vec<u32> = seekers.iter().map(|&row| nearest[row as usize]).collect();
    unasked.retain(|&row| nearest[row as usize] == u32::MAX);
    unasked.sort_unstable();
    unasked.dedup();
    search(&unasked, &mut nearest)?;
    let is_linked = |&row: &u32| {
        let other = nearest[row as usize];
        other != u32::MAX && nearest[other as usize] == row && class(other) != class(row)
    };
    Ok(rows.iter().copied().filter(is_linked).collect())
}

/// The rows of the `targets` classes whose neighbours among `rows` disagree with them.
fn contradicted(
    table: &Table,
    rows: &[u32],
    targets: &[bool],
    n_neighbors: usize,
    agreement: Agreement,
    ctx: &Context,
) -> Result<Vec<u32>> {
    let k = n_neighbors.min(rows.len() - 1);
    if k == 0 {
        return Ok(Vec::new());
    }
    let doubted = |pool: &Pool, rows: &[u32]| {
        pool.nearest_others(rows, k, ctx).map(|neighbors| judge(table, rows, &neighbors, agreement, false))
    };
    let (mut suspects, largest) = (table.rows_where(|class| targets[class]), table.largest_class());
    // More rows of its own class can only help a row. So one that stands among the other classes and a sample of its
    // own stands among all rows, and where a class is rare, that clears most rows at a fraction of the cost.
    let (common, mut stream) = (&table.members[largest], Stream::new(0, 0));
    let mut sample = |count| stream.spread(common.len(), count).into_iter().map(|at| common[at]).collect::<Vec<_>>();
    let n_rare = rows.len() - common.len();
    let n_sampled = (n_rare * rows.len()).isqrt() / 2 + k;
    let share = (n_rare + n_sampled) as f64 / rows.len() as f64;
    if targets[largest] && common.len() >= 8 * TRIAL && share < 0.4 {
        let mut few = [table.rows_where(|class| class != largest), sample(n_sampled)].concat();
        few.sort_unstable();
        let pool = table.pool(&few, ctx)?;
        if share + doubted(&pool, &sample(TRIAL))?.len() as f64 / (TRIAL as f64) < 0.5 {
            suspects.retain(|&row| table.y[row as usize] as usize != largest);
            suspects.extend(doubted(&pool, common)?);
            suspects.sort_unstable();
        }
    }
    doubted(&table.pool(rows, ctx)?, &suspects)
}

/// The rows of `class` that a few of them, together with the rarest class, already classify correctly.
fn redundant(
    table: &Table,
    class: usize,
    n_neighbors: usize,
    n_seeds: usize,
    mut stream: Stream,
    ctx: &Context,
) -> Result<Vec<u32>> {
    let rarest = table.members.iter().filter(|members| !members.is_empty()).min_by_key(|members| members.len());
    let mut members = table.members[class].clone();
    // Against itself, the rarest class would have no row to tell it from.
    let Some(rarest) = rarest.filter(|&rarest| *rarest != members && members.len() > n_seeds) else {
        return Ok(Vec::new());
    };
    stream.shuffle(&mut members);
    let (seeds, others) = members.split_at_mut(n_seeds);
    let mut store = [seeds, &rarest[..]].concat();
    store.sort_unstable();
    others.sort_unstable();
    let neighbors = table.pool(&store, ctx)?.nearest(others, n_neighbors.min(store.len()), ctx)?;
    Ok(judge(table, others, &neighbors, Agreement::Mode, true))
}

/// The `rows` whose `neighbors` agree with them, or those whose neighbours do not.
fn judge(
    table: &Table,
    rows: &[u32],
    neighbors: &ndarray::Array2<u32>,
    agreement: Agreement,
    agreed: bool,
) -> Vec<u32> {
    let mut votes = Vec::new();
    let mut agrees = |row: u32, neighbors: ArrayView1<u32>| {
        let class = table.y[row as usize];
        votes.clear();
        votes.extend(neighbors.iter().map(|&row| table.y[row as usize]));
        if agreement == Agreement::All {
            return votes.iter().all(|&vote| vote == class);
        }
        votes.sort_unstable();
        votes.chunk_by(u32::eq).min_by_key(|party| Reverse(party.len())).is_some_and(|party| party[0] == class)
    };
    rows.iter()
        .zip(neighbors.outer_iter())
        .filter(|(row, list)| agrees(**row, *list) == agreed)
        .map(|each| *each.0)
        .collect()
}

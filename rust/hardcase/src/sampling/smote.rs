//! Choosing the parents of synthetic rows.
//!
//! A new row is `x + r (z - x)`, where the base `x` is a row of the class, `z` is one of its nearest neighbours, and
//! one uniform `r` serves all columns (Chawla et al. 2002). The variants differ in how often each row is the base.

use ndarray::{Array2, ArrayView1};

use super::table::Pool;
use super::{Growth, Synthesis, Table};
use crate::data::with_rows;
use crate::error::ensure;
use crate::{Context, Result, Stream, require_memory};

/// Which rows of a class are the bases of new rows. If a focus finds none, all are.
///
/// ```
/// use hardcase::sampling::{Focus, SmoteParams};
///
/// let params = SmoteParams { focus: Focus::Border { m_neighbors: 10, crosses: false }, ..SmoteParams::default() };
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Focus {
    /// All, equally often: SMOTE.
    #[default]
    Even,
    /// Those with at least half, but not all, of their neighbours in other classes: Borderline-SMOTE (Han et al. 2005).
    Border {
        /// How many neighbours are asked.
        m_neighbors: usize,
        /// Whether the second parent may be of another class. The new row then goes at most half of the way to it.
        crosses: bool,
    },
    /// Each in proportion to how many of its `k_neighbors` are in other classes: ADASYN (He et al. 2008).
    Adaptive,
}

/// The parameters of SMOTE and its variants. See the [module](super) for an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SmoteParams {
    /// The second parent is one of this many nearest rows, or of all the others in a smaller class. The default is 5.
    pub k_neighbors: usize,
    /// Which rows are first parents.
    pub focus: Focus,
    /// The seed of all draws.
    pub seed: u64,
}

impl Default for SmoteParams {
    fn default() -> Self {
        Self { k_neighbors: 5, focus: Focus::Even, seed: 0 }
    }
}

impl SmoteParams {
    /// Chooses the parents of `new_rows[class]` new rows for each class.
    ///
    /// # Errors
    /// Fails if a parameter is zero, a class that is to grow has no rows, or the result cannot fit in memory.
    pub fn plan<'t>(&self, table: &'t Table<'t>, new_rows: &[usize], ctx: &Context) -> Result<Synthesis<'t>> {
        self.check(table, new_rows)?;
        let labeled = if self.focus == Focus::Even { Vec::new() } else { table.rows_where(|_| true) };
        let everyone = if labeled.len() > 1 { Some(table.pool(&labeled, ctx)?) } else { None };
        let mut synthesis = Synthesis::with_capacity(table, new_rows.iter().sum());
        for (class, &count) in new_rows.iter().enumerate().filter(|&(_, &count)| count > 0) {
            let (members, mut stream) = (&table.members[class], Stream::new(self.seed, class));
            let mut shares = match &everyone {
                Some(pool) => self.shares(table, pool, labeled.len(), members, ctx)?,
                None => Vec::new(),
            };
            let focused: Vec<u32> =
                members.iter().zip(&shares).filter(|each| *each.1 > 0).map(|each| *each.0).collect();
            if focused.is_empty() {
                shares = vec![1; members.len()];
            }
            let uses = allot(&shares, count, &mut stream);
            let (bases, uses): (Vec<u32>, Vec<usize>) = members.iter().zip(uses).filter(|each| each.1 > 0).unzip();

            let crosses = matches!(self.focus, Focus::Border { crosses: true, .. }) && !focused.is_empty();
            let n_neighbors = self.k_neighbors.min(if crosses { labeled.len() } else { members.len() } - 1);
            let neighbors = match &everyone {
                _ if n_neighbors == 0 => Array2::from_shape_fn((1, 1), |_| members[0]),
                Some(pool) if crosses => pool.nearest_others(&bases, n_neighbors, ctx)?,
                _ => table.pool(members, ctx)?.nearest_others(&bases, n_neighbors, ctx)?,
            };
            for ((&base, uses), neighbors) in bases.iter().zip(uses).zip(neighbors.outer_iter()) {
                synthesis.add_family(base, neighbors, uses, &mut stream);
            }
            synthesis.growth.push(Growth { class: class as u32, n_neighbors, focused });
            ctx.check()?;
        }
        Ok(synthesis)
    }

    fn check(&self, table: &Table, new_rows: &[usize]) -> Result<()> {
        ensure(self.k_neighbors > 0, "k_neighbors", "at least 1", 0)?;
        ensure(!matches!(self.focus, Focus::Border { m_neighbors: 0, .. }), "m_neighbors", "at least 1", 0)?;
        let (n_classes, given) = (table.members.len(), new_rows.len());
        ensure(given == n_classes, "new_rows", format_args!("a count for each of {n_classes} classes"), given)?;
        let mut bytes = with_rows!(&table.x, rows => size_of_val(rows.values()) as f64);
        for (members, &count) in table.members.iter().zip(new_rows).filter(|&(_, &count)| count > 0) {
            ensure(!members.is_empty(), "new_rows", "zero for a class without rows", count)?;
            let row_bytes = with_rows!(
                &table.x,
                rows => size_of_val(rows.row(0)) as f64,
                rows => {
                    let stored: usize = members.iter().map(|&row| rows.row(row as usize).0.len()).sum();
                    // A new row has the entries of both its parents.
                    12.0 * (2 * stored / members.len() + 1).min(rows.shape().1) as f64
                },
            );
            // The plan, and the caller's labels and parents.
            bytes += count as f64 * (row_bytes + 56.0 + 4.0 * table.categorical.len() as f64);
        }
        let total: f64 = new_rows.iter().map(|&count| count as f64).sum();
        require_memory(format_args!("making {total} new rows (lower sampling_strategy to make fewer)"), bytes)
    }

    /// How much each of a class's `members` is to be used, judged by its neighbours among all `n_rows` rows.
    fn shares(&self, table: &Table, pool: &Pool, n_rows: usize, members: &[u32], ctx: &Context) -> Result<Vec<usize>> {
        let asked = if let Focus::Border { m_neighbors, .. } = self.focus { m_neighbors } else { self.k_neighbors };
        let (asked, class) = (asked.min(n_rows - 1), table.y[members[0] as usize]);
        let share = |neighbors: ArrayView1<u32>| {
            let strangers = neighbors.iter().filter(|&&row| table.y[row as usize] != class).count();
            if self.focus == Focus::Adaptive { strangers } else { (2 * strangers >= asked && strangers < asked).into() }
        };
        Ok(pool.nearest_others(members, asked, ctx)?.outer_iter().map(share).collect())
    }
}

/// Splits `total` in proportion to `shares`, each part being rounded up or down so as to be right on average.
///
/// This is systematic sampling, in a random order so that a pattern in the rows plays no part.
fn allot(shares: &[usize], total: usize, stream: &mut Stream) -> Vec<usize> {
    let mut order: Vec<usize> = (0..shares.len()).collect();
    stream.shuffle(&mut order);
    let whole: usize = shares.iter().sum();
    let (mut parts, mut carried) = (vec![0; shares.len()], stream.below(whole) as u128);
    for row in order {
        carried += shares[row] as u128 * total as u128;
        parts[row] = (carried / whole as u128) as usize;
        carried -= parts[row] as u128 * whole as u128;
    }
    parts
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_cases(200))]

        #[test]
        fn parts_add_up_and_are_within_one_of_exact(
            mut shares in prop::collection::vec(0..6_usize, 0..30), total in 0..500_usize, seed: u64,
        ) {
            shares.push(1);
            let (parts, whole) = (allot(&shares, total, &mut Stream::new(seed, 0)), shares.iter().sum::<usize>());
            prop_assert_eq!(parts.iter().sum::<usize>(), total);
            prop_assert!(parts.iter().zip(&shares).all(|(part, share)| (part * whole).abs_diff(share * total) < whole));
        }
    }

    #[test]
    fn impossible_requests_are_refused() {
        let (x, ctx) = (ndarray::array![[0.0], [1.0], [2.0]], Context::default());
        let table = Table::new(&x, &[0, 0, 2], &ctx).unwrap();
        let message = |new_rows: &[usize]| SmoteParams::default().plan(&table, new_rows, &ctx).unwrap_err().to_string();
        assert!(message(&[1, 1]).contains("each of 3 classes"));
        assert!(message(&[0, 1, 0]).contains("class without rows"));
        assert!(message(&[usize::MAX, 0, usize::MAX]).contains("GB of memory"));
        assert!(table.clone().categories(&[2]).unwrap_err().to_string().ends_with("got 2 at row 2"));
    }
}

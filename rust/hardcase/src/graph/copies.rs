//! Keeping repeated rows in touch with the rest of the graph.
//!
//! A row with many copies has only those for neighbours, so data with few distinct values would fall apart into one
//! island for each. Such a row keeps one copy, and spends its other places on the nearest distinct rows.

use crate::neighbors::{Index, Neighbors};
use crate::{Context, Result};

/// Mends each row of a graph's neighbours in which copies take half of the places or more.
pub(super) fn look_past_copies(found: &mut Neighbors, index: &Index, ctx: &Context) -> Result<()> {
    let (n, k) = found.indices.dim();
    // Ties go to the earliest row, so a row's first neighbour is the original of its copies, or its own first copy.
    let original = |i: usize| if found.distances[[i, 0]] == 0.0 { i.min(found.indices[[i, 0]] as usize) } else { i };
    let crowded: Vec<(usize, usize)> =
        (0..n).filter(|&i| found.distances[[i, (k - 1) / 2]] == 0.0).map(|i| (i, original(i))).collect();
    if crowded.is_empty() {
        return Ok(());
    }
    let distinct: Vec<usize> = (0..n).filter(|&i| original(i) == i).collect();
    let mut asked: Vec<usize> = crowded.iter().map(|&(_, original)| original).collect();
    asked.sort_unstable();
    asked.dedup();
    let count = k.min(distinct.len());
    let others =
        index.params().fit(index.rows().select(&distinct), ctx)?.query(index.rows().select(&asked), count, ctx)?;
    for (i, original) in crowded {
        let query = asked.partition_point(|&row| row < original);
        let nearest = others.distances.row(query).into_iter().zip(others.indices.row(query));
        let apart: Vec<_> = nearest.filter(|&(&distance, _)| distance > 0.0).take(k - 1).collect();
        // With too few distinct rows to fill the list, the places before stay with whatever is not named again.
        let is_named = |row: u32| apart.iter().any(|&(_, &position)| distinct[position as usize] == row as usize);
        let kept = found.distances.row(i).into_iter().zip(found.indices.row(i)).filter(|&(_, &row)| !is_named(row));
        let mut row: Vec<(f64, u32)> = kept.take(k - apart.len()).map(|(&distance, &row)| (distance, row)).collect();
        row.extend(apart.iter().map(|&(&distance, &position)| (distance, distinct[position as usize] as u32)));
        row.sort_by(|a, b| a.0.total_cmp(&b.0));
        row.into_iter()
            .enumerate()
            .for_each(|(place, entry)| (found.distances[[i, place]], found.indices[[i, place]]) = entry);
    }
    Ok(())
}

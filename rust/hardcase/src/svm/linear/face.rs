//! Conjugate gradients on the free variables of the dual.
//!
//! Near the end, few variables are off their bounds. Where their rows are strongly correlated, coordinate steps undo
//! each other for thousands of passes, while conjugate gradients need about one for each column.

use super::Design;
use super::dual::Coordinate;
use crate::simd::{sum_pairs, vectorized};
use crate::{Context, Result};

/// A free variable's part of the search.
struct Free {
    position: usize,
    slope: f64,
    direction: f64,
}

/// Takes up to `most` steps on those `candidates` that are free, until no slope is above `goal`. A variable that
/// meets a bound stays there. Returns the number of rows visited.
pub(super) fn descend(
    design: Design,
    coordinates: &mut [Coordinate],
    candidates: &[usize],
    weights: &mut [f64],
    goal: f64,
    most: u64,
    ctx: &Context,
) -> Result<u64> {
    let is_free = |&&position: &&usize| {
        coordinates[position].variable.is_free() && coordinates[position].inverse_curvature.is_finite()
    };
    let start =
        |&position: &usize| Free { position, slope: coordinates[position].slope(design, weights), direction: 0.0 };
    let mut free = Vec::from_iter(candidates.iter().filter(is_free).map(start));
    let (mut change, mut last_size, mut visits) = (vec![0.0; weights.len()], f64::INFINITY, free.len());
    for _ in 0..most {
        ctx.check()?;
        if free.iter().all(|each| each.slope.abs() <= goal) {
            break;
        }
        let scaled = |each: &Free| each.slope * coordinates[each.position].inverse_curvature;
        let size: f64 = free.iter().map(|each| each.slope * scaled(each)).sum();
        let (mut curvature, mut room) = (0.0, f64::INFINITY);
        change.fill(0.0);
        vectorized(
            #[inline(always)]
            || {
                for each in &mut free {
                    let Coordinate { row, variable, ridge, .. } = coordinates[each.position];
                    each.direction = scaled(each) + size / last_size * each.direction;
                    design.add(&mut change, each.direction, row);
                    curvature += ridge * each.direction * each.direction;
                    let bound = if each.direction > 0.0 { variable.high } else { variable.low };
                    room = room.min(((bound - variable.value) / each.direction).abs());
                }
                curvature += sum_pairs(&change, &change, |a, b| a * b);
            },
        );
        // The factor makes sure that the variable with the least room lands on its bound.
        let step = (size / curvature).min(room * (1.0 + 4.0 * f64::EPSILON));
        if !(step.is_finite() && curvature.is_finite()) {
            break;
        }
        vectorized(
            #[inline(always)]
            || {
                weights.iter_mut().zip(&change).for_each(|(weight, change)| *weight += step * change);
                for each in &mut free {
                    let coordinate = &mut coordinates[each.position];
                    coordinate.variable.shift(step * each.direction);
                    each.slope = coordinate.slope(design, weights);
                }
            },
        );
        let before = free.len();
        free.retain(|each| coordinates[each.position].variable.is_free());
        (visits, last_size) = (visits + before, if free.len() < before { f64::INFINITY } else { size });
    }
    Ok(visits as u64)
}

//! From the outputs of binary machines to classes.

use ndarray::Array2;

use crate::data::heaviest;

/// The output of the machine for a class that had no weight, against all the others.
pub(super) const NEVER: f64 = -1e30;

/// The pairs of classes, in the order of their machines.
pub(super) fn pairs(n_classes: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..n_classes).flat_map(move |first| (first + 1..n_classes).map(move |second| (first, second)))
}

/// The class that each machine sets against the rest. Two classes need only one machine.
pub(super) fn singled_out(n_classes: usize) -> std::ops::Range<usize> {
    usize::from(n_classes == 2)..n_classes
}

/// Each class's votes, plus its sum of margins squeezed into `(-1/3, 1/3)` if asked. A pair's output is positive
/// for its first class.
pub(super) fn count(outputs: &[f64], with_margins: bool, scores: &mut [f64]) {
    let mut margins = vec![0.0; scores.len()];
    scores.fill(0.0);
    for ((first, second), &output) in pairs(scores.len()).zip(outputs) {
        let wins = f64::from(u8::from(output >= 0.0));
        (scores[first], scores[second]) = (scores[first] + wins, scores[second] + (1.0 - wins));
        (margins[first], margins[second]) = (margins[first] + output, margins[second] - output);
    }
    if with_margins {
        scores.iter_mut().zip(margins).for_each(|(score, margin)| *score += margin / (3.0 * (margin.abs() + 1.0)));
    }
}

/// The first class with the highest score. A single score is that of class 1 against class 0.
pub(super) fn winner(scores: &[f64]) -> u32 {
    if let [score] = scores { u32::from(*score > 0.0) } else { heaviest(scores.into()) }
}

/// The [`winner`] of each row.
pub(super) fn winners(scores: &Array2<f64>) -> Vec<u32> {
    scores.as_slice().unwrap_or_default().chunks(scores.ncols()).map(winner).collect()
}

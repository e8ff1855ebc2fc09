//! The search against a full scan on every instruction set, and trees that a file could hold.

use proptest::prelude::*;

use super::amounts::{Group, Units};
use super::entries::{SLACK, range_of};
use super::gain::Measure;
use super::model::{FLAG, Node};
use super::node::Summary;
use super::search::{Missing, Search};
use super::{Training, Tree, TreeParams};
use crate::ndarray::Array2;
use crate::{Context, Stream, seeded_cases, simd};

const MISSING: u32 = 1 << 31;

/// The fall in weighted impurity, from the weight, sum and sum of squares of each class on each side.
fn fall(measure: Measure, sides: &[Vec<[f64; 3]>; 2]) -> f64 {
    let impurity = |classes: &[[f64; 3]]| {
        let weight: f64 = classes.iter().map(|class| class[0]).sum();
        let shares = classes.iter().filter(|class| class[0] > 0.0).map(|class| class[0] / weight);
        match measure {
            Measure::Gini => weight * shares.map(|share| share * (1.0 - share)).sum::<f64>(),
            Measure::Entropy => -weight * shares.map(|share| share * share.log2()).sum::<f64>(),
            Measure::SquaredError => classes[0][2] - classes[0][1].powi(2) / weight,
        }
    };
    let both: Vec<[f64; 3]> = sides[0].iter().zip(&sides[1]).map(|(a, b)| [0, 1, 2].map(|at| a[at] + b[at])).collect();
    impurity(&both) - impurity(&sides[0]) - impurity(&sides[1])
}

proptest! {
    #![proptest_config(seeded_cases(150))]

    #[test]
    fn the_search_finds_what_a_full_scan_does(
        seed: u64,
        measure in prop::sample::select(vec![Measure::Gini, Measure::Entropy, Measure::SquaredError]),
        most_len in prop::sample::select(vec![4, 40, 150, 700]),
        span in prop::sample::select(vec![2, 17, 300, 1 << 30]),
        most_amount in prop::sample::select(vec![1, 5, 1 << 36]),
        n_classes in 2..5_u32,
        min_rows in prop::sample::select(vec![1, 1, 7]),
        has_missing: bool,
        has_signal: bool,
    ) {
        let mut stream = Stream::new(seed, 0);
        let n_classes = if measure == Measure::SquaredError { 1 } else { n_classes };
        let (mut rows, mut groups) = (Vec::new(), Vec::new());
        for class in 0..n_classes {
            let (start, len) = (rows.len(), 2 + stream.below(most_len));
            for _ in 0..len {
                let key = stream.below(span - usize::from(has_signal) * class as usize * span / 6) as u32;
                let value = stream.normal() + f64::from(has_signal) * f64::from(key) / span as f64;
                let key = if has_missing && stream.below(9) == 0 { MISSING } else { key };
                rows.push((key, class as usize, 1 + stream.below(most_amount) as u64, value));
            }
            groups.push(Group { class, len: len as u32, amount: rows[start..].iter().map(|row| row.2).sum() });
        }
        let costs: Vec<f64> = (0..n_classes).map(|class| if class == 1 { 0.3 } else { 1.0 }).collect();
        let units = Units { costs, weight: 1.0, per_amount: if most_amount > 5 { 0.5_f64.powi(36) } else { 1.0 } };
        let (mut keys, amounts): (Vec<u32>, Vec<u64>) = rows.iter().map(|row| (row.0, row.2)).unzip();
        let (range, mut summary) = (range_of(&keys), Summary::default());
        prop_assume!(range.0 < range.1);
        keys.extend((0..SLACK).map(|_| stream.below(2 * span) as u32));
        (summary.scorer.measure, summary.scorer.min_rows, summary.scorer.min_weight) = (measure, min_rows, 1e-300);
        summary.of_classes(&groups, &units);
        if measure == Measure::SquaredError {
            summary.add_values(rows.iter().map(|row| row.3), &amounts, &units);
        }
        summary.finish(rows.len());

        let score = |(missing, threshold): (Missing, u32)| {
            let (mut sides, mut lens) = ([(); 2].map(|()| vec![[0.0; 3]; n_classes as usize]), [0, 0]);
            for &(key, class, amount, value) in &rows {
                let side = usize::from(if key == MISSING { missing == Missing::Right } else { key > threshold });
                let (weight, sums) = (amount as f64 * units.costs[class], &mut sides[side][class]);
                *sums = [sums[0] + weight, sums[1] + weight * value, sums[2] + weight * value * value];
                lens[side] += 1;
            }
            (lens[0].min(lens[1]) >= min_rows).then(|| fall(measure, &sides))
        };
        let known = rows.iter().filter(|row| row.0 != MISSING);
        let best = known.flat_map(|row| [(Missing::Right, row.0), (Missing::Left, row.0)]).filter_map(score).reduce(f64::max);
        let entries = summary.entries(&keys, range, &amounts);
        let search = |(_, level)| Search::default().best(level, &summary.scorer, &entries, MISSING, f64::NEG_INFINITY);
        let cuts: Vec<_> = simd::levels().into_iter().map(search).collect();
        prop_assert!(cuts.iter().all(|cut| (cut.gain, cut.place) == (cuts[0].gain, cuts[0].place)));
        prop_assert_eq!(cuts[0].place.is_some(), best.is_some());
        if let Some((place, best)) = cuts[0].place.zip(best) {
            let tolerance = 1e-10 * summary.scorer.weight;
            prop_assert!((score(place).unwrap() - best).abs() < tolerance);
            prop_assert!((summary.decrease(cuts[0].gain) - best).abs() < tolerance);
        }
    }

    #[test]
    fn a_damaged_tree_is_refused_or_works(seed: u64) {
        let (x, mut tree) = mixed_tree();
        let mut stream = Stream::new(seed, 0);
        let (id, flag) = (stream.below(tree.nodes.len()), FLAG * stream.below(2) as u32);
        let (number, node) = (stream.below(tree.nodes.len() + 2) as u32 | flag, tree.nodes[id]);
        match stream.below(5) {
            0 => tree.nodes[id] = Node { index: number, ..node },
            1 => tree.nodes[id] = Node { left: number, ..node },
            2 => tree.nodes[id] = Node { number: [f64::NAN, -1.0, 0.0][id % 3], ..node },
            3 => tree.parts[0].more = number,
            _ => tree.parts[0].class = number,
        }
        if tree.check().is_ok() {
            let sums = tree.predict_proba(&x, &Context::default()).unwrap().sum_axis(crate::ndarray::Axis(1));
            prop_assert!(sums.iter().all(|sum| (sum - 1.0).abs() < 1e-12));
            prop_assert!(tree.pruned(0.01).depth() <= tree.depth() && tree.node_values().is_ok());
        }
    }
}

fn mixed_tree() -> (Array2<f64>, Tree) {
    let mut stream = Stream::new(0, 0);
    let x = Array2::from_shape_fn((60, 2), |_| stream.below(4) as f64);
    let y: Vec<u32> = (0..60).map(|_| stream.below(3) as u32).collect();
    let tree = TreeParams::default().fit(&Training::classes(&x, &y).categories(&[4, 0]), &Context::default()).unwrap();
    assert!(tree.check().is_ok() && !tree.rules.is_empty());
    (x, tree)
}

#[test]
fn inputs_that_do_not_fit_are_refused_by_name() {
    let (x, y) = (crate::ndarray::array![[0.0], [1.5]], [0, 1]);
    let fault =
        |training: Training<'_>| TreeParams::default().fit(&training, &Context::default()).unwrap_err().to_string();
    assert!(fault(Training::classes(&x, &y).categories(&[2])).ends_with("categorical column 0; got 1.5"));
    assert!(fault(Training::classes(&x, &y).categories(&[0, 0])).starts_with("categories"));
    assert!(fault(Training::classes(&x, &y).costs(&[1.0])).starts_with("class_weight"));
    assert!(fault(Training::classes(&x, &y).costs(&[0.0, 1.0]).weights(&[1.0, 0.0])).starts_with("class_weight"));
    assert!(fault(Training::values(&x, &[0.0, f64::NAN])).ends_with("NaN at row 1"));
}

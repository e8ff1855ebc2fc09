use ndarray::{Array1, array};
use proptest::prelude::*;

use super::*;
use crate::data::Csr;

/// Small whole numbers, so that every sum is exact in any order.
fn whole_numbers(shape: (usize, usize), seed: u64) -> Array2<f64> {
    let mut state = seed;
    Array2::from_shape_simple_fn(shape, || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        [0.0, 0.0, 0.0, 0.0, 1.0, 2.0, 3.0, 5.0][(state >> 61) as usize]
    })
}

fn to_sparse(x: &Array2<f64>) -> Csr<'static, f32> {
    let (mut offsets, mut columns, mut values) = (vec![0], Vec::new(), Vec::new());
    for row in x.rows() {
        for (column, &value) in (0..).zip(row).filter(|&(_, &value)| value != 0.0) {
            columns.push(column);
            values.push(value as f32);
        }
        offsets.push(values.len());
    }
    Csr::new(offsets, columns, values, x.ncols()).unwrap()
}

fn by_definition(x: &Array2<f64>, statistics: Statistics) -> Array2<f64> {
    let width = x.ncols();
    Array2::from_shape_fn((x.nrows(), statistics.count_for(&x.into()).unwrap()), |(row, at)| {
        let (value, column, power) = (x[[row, at % width]], at % width, 1 + at / width);
        match statistics {
            Statistics::Categories { .. } => f64::from(x[[row, at / 3]] == (at % 3) as f64),
            Statistics::Flags { .. } if power == 2 => f64::from(value.is_nan()),
            Statistics::Moments { .. } if power == 3 => f64::from(value.is_nan()),
            _ if value.is_nan() => 0.0,
            Statistics::Counts => value,
            Statistics::Flags { threshold } => f64::from(value > threshold),
            Statistics::Moments { origin, is_flag } => {
                (if is_flag[column] { value.min(1.0) } else { value } - origin[column]).powi(power as i32)
            }
        }
    })
}

proptest! {
    #![proptest_config(crate::seeded_cases(40))]

    #[test]
    fn sums_and_scores_are_products_with_the_statistics(
        n_rows in 1_usize..900, width in 1_usize..30, n_classes in 1_usize..52, seed: u64, has_gaps: bool,
    ) {
        let x = whole_numbers((n_rows, width), seed).mapv(|value| if has_gaps && value == 5.0 { f64::NAN } else { value });
        let origin = whole_numbers((1, width), !seed).into_raw_vec_and_offset().0;
        let (is_flag, sizes) = ((0..width).map(|column| column % 4 == 3).collect::<Vec<_>>(), vec![3; width]);
        let (soft, ctx) = (whole_numbers((n_rows, n_classes), seed / 3), Context::with_threads(2));
        let classes: Vec<u32> = (0..n_rows).map(|row| (row * 7 % n_classes) as u32).collect();
        let weights = soft.column(0).to_vec();
        let hard = Array2::from_shape_fn(soft.dim(), |(row, at)| weights[row] * f64::from(classes[row] == at as u32));
        let intercepts = soft.row(0).to_vec();
        for statistics in [
            Statistics::Counts,
            Statistics::Flags { threshold: 1.0 },
            Statistics::Moments { origin: &origin, is_flag: &is_flag },
            Statistics::Categories { sizes: &sizes },
        ] {
            let truth = by_definition(&x, statistics);
            let parameters = whole_numbers((truth.ncols(), n_classes), seed / 5);
            for rows in [Features::from(&x), to_sparse(&x).into()] {
                if rows.is_sparse() && matches!(statistics, Statistics::Categories { .. }) {
                    continue;
                }
                let labels = Membership::Hard { classes: &classes, weights: Some(&weights), n_classes };
                prop_assert_eq!(class_sums(&rows, statistics, labels, &ctx)?, hard.t().dot(&truth));
                prop_assert_eq!(class_sums(&rows, statistics, Membership::Soft(soft.view()), &ctx)?, soft.t().dot(&truth));
                let scores = class_scores(&rows, statistics, parameters.view(), &intercepts, &ctx)?;
                prop_assert_eq!(scores, truth.dot(&parameters) + Array1::from(intercepts.clone()));
            }
        }
    }
}

#[test]
fn blocks_cover_every_row_and_threads_change_nothing() {
    let x = whole_numbers((30_001, 10), 0) / 7.0;
    let (soft, parameters) = (x.slice(s![.., ..3]), x.slice(s![..10, ..3]));
    let results = [1, 3].map(Context::with_threads).map(|ctx| {
        let sums = class_sums(&x, Statistics::Counts, Membership::Soft(soft), &ctx).unwrap();
        (sums, class_scores(&x, Statistics::Counts, parameters, &[0.0; 3], &ctx).unwrap())
    });
    assert!(blocks(&(&x).into(), 30).len() > 1 && results[0] == results[1]);
    assert!((&results[0].0 - soft.t().dot(&x)).iter().all(|error| error.abs() < 1e-8));
    assert!((&results[0].1 - x.dot(&parameters)).iter().all(|error| error.abs() < 1e-12));
}

#[test]
fn ranges_count_the_zeros_of_sparse_rows() {
    let x = array![[2.0, 0.0, f64::NAN, f64::NAN], [3.0, 4.0, -1.0, f64::NAN]];
    for rows in [Features::from(&x), to_sparse(&x).into()] {
        let ranges = column_ranges(rows, &Context::default()).unwrap();
        assert_eq!(ranges.slice(s![.., ..3]), array![[2.0, 0.0, -1.0], [3.0, 4.0, -1.0]]);
        assert!(ranges.column(3).iter().all(|end| end.is_nan()));
    }
}

#[test]
fn arguments_that_do_not_fit_are_refused() {
    let (x, ctx) = (array![[1.0, 2.0]], Context::default());
    let labels = |classes| Membership::Hard { classes, weights: None, n_classes: 2 };
    let refusal = |x: &Array2<f64>, statistics, membership| class_sums(x, statistics, membership, &ctx).unwrap_err();
    assert!(refusal(&(&x / 0.0), Statistics::Counts, labels(&[0])).to_string().ends_with("got inf"));
    assert!(refusal(&x, Statistics::Counts, labels(&[2])).to_string().starts_with("y must"));
    assert!(refusal(&x, Statistics::Counts, labels(&[0, 1])).to_string().starts_with("y must"));
    assert!(refusal(&x, Statistics::Categories { sizes: &[2, 0] }, labels(&[0])).to_string().starts_with("sizes"));
    assert!(class_scores(&x, Statistics::Counts, x.view(), &[0.0; 2], &ctx).is_err());
}

//! The solver and the kernel tiles against their definitions.

use ndarray::Array2;
use proptest::prelude::*;

use super::gram::Gram;
use super::solver::{Settings, Solver, Variable};
use super::*;
use crate::data::Csr;
use crate::persist::{ModelFile, Portable, Schema};
use crate::simd::PANEL;
use crate::{Context, Stream};

const KERNELS: [Kernel<f64>; 3] = [
    Kernel::Rbf { gamma: 0.3 },
    Kernel::Polynomial { gamma: 0.2, coef0: 1.0, degree: 3 },
    Kernel::Sigmoid { gamma: 0.1, coef0: -0.2 },
];

/// Rows whose later columns are mostly zero, both dense and sparse.
fn rows(n_rows: usize, width: usize, stream: &mut Stream) -> (Array2<f64>, Csr<'static, f64>) {
    let mut value = |column: usize| if stream.below(column + 1) < 2 { stream.normal() } else { 0.0 };
    let dense = Array2::from_shape_fn((n_rows, width), |(_, column)| value(column));
    let (mut indptr, mut indices, mut values) = (vec![0], Vec::new(), Vec::new());
    for row in dense.rows() {
        indices.extend((0..width as u32).filter(|&column| row[column as usize] != 0.0));
        values.extend(row.iter().filter(|&&value| value != 0.0));
        indptr.push(values.len());
    }
    (dense, Csr::new(indptr, indices, values, width).unwrap())
}

fn exact(kernel: Kernel<f64>, x: &Array2<f64>, a: usize, b: usize) -> f64 {
    let product = |a: usize, b: usize| x.row(a).dot(&x.row(b));
    match kernel {
        Kernel::Rbf { gamma } => (-gamma * (product(a, a) + product(b, b) - 2.0 * product(a, b))).exp(),
        Kernel::Polynomial { gamma, coef0, degree } => (gamma * product(a, b) + coef0).powi(degree as i32),
        Kernel::Sigmoid { gamma, coef0 } => (gamma * product(a, b) + coef0).tanh(),
        Kernel::Linear | Kernel::Precomputed => product(a, b),
    }
}

proptest! {
    #![proptest_config(crate::seeded_cases(24))]

    #[test]
    fn tiles_equal_the_definition(n_rows in 1..110_usize, width in 1..60_usize) {
        let (dense, sparse) = rows(n_rows, width, &mut Stream::new(0, width));
        let (all, stride) = (Vec::from_iter(0..n_rows), n_rows.next_multiple_of(PANEL));
        for (x, kernel) in [Features::from(&dense), sparse.into()].iter().flat_map(|x| KERNELS.map(|k| (x, k))) {
            let mut out = vec![0.0; n_rows * stride];
            Gram::new(kernel, x, &Context::default()).unwrap().block(&all)(&all, &mut out).unwrap();
            for (a, b) in ndarray::indices((n_rows, n_rows)) {
                let expected = exact(kernel, &dense, a, b);
                prop_assert!((f64::from(out[a * stride + b]) - expected).abs() < 4e-6 * expected.abs().max(1.0));
            }
        }
    }

    #[test]
    fn warm_starts_reach_the_optimum_of_each_new_problem(
        n_rows in 1..300_usize,
        size in proptest::option::of(2..40_usize),
        bias: bool,
        shrinking: bool,
    ) {
        let (mut stream, ctx) = (Stream::new(1, n_rows), Context::with_threads(2));
        let dense = rows(n_rows, 6, &mut stream).0;
        let x = Features::from(&dense);
        let gram = Gram::new(KERNELS[0], &x, &ctx).unwrap();
        let settings =
            Settings { bias, tol: 1e-5, max_steps: 1 << 30, working_set_size: size, shrinking, cache_bytes: 0, most_at_once: 0 };
        let mut targets = vec![0.0; n_rows];
        let at_rest = vec![Variable::new(1.0, 1.0); n_rows];
        let mut solver = Solver::new(&gram, (0..n_rows).collect(), at_rest, targets.clone(), settings);
        for _ in 0..3 {
            let mut start = Vec::new();
            for (position, target) in targets.iter_mut().enumerate() {
                let (change, low, high) = (stream.normal(), -stream.unit(), stream.below(3) as f64);
                *target += change;
                solver.move_target(position, change);
                start.push(Variable { value: solver.variables()[position].value.clamp(low, high), low, high });
            }
            solver.restart(start, &ctx).unwrap();
            let offset = solver.solve(&ctx).unwrap().bias;
            let must_vanish = if bias { solver.terms().map(|term| term.1).sum() } else { offset };
            prop_assert!(must_vanish.abs() < 1e-9);
            for (row, variable) in solver.variables().iter().enumerate() {
                let output: f64 = solver.terms().map(|(other, b)| b * exact(KERNELS[0], &dense, row, other)).sum();
                let slope = targets[row] - output - offset;
                prop_assert!((variable.low..=variable.high).contains(&variable.value));
                prop_assert!(!(variable.can_rise() && slope > 3e-5 || variable.can_fall() && slope < -3e-5));
            }
        }
    }
}

/// Changes each byte of a stored model in turn. Whatever still loads must predict or fail, and never panic.
fn survives_damage<M: Portable>(model: &M, predict: impl Fn(&M) -> bool) {
    let file = ModelFile::new(model, &Schema::new(model.n_columns())).unwrap();
    assert!(predict(&file.model().unwrap()));
    let bytes = rmp_serde::to_vec_named(model).unwrap();
    for (position, change) in (0..bytes.len()).flat_map(|position| [1, 2, 0x40].map(|change| (position, change))) {
        let mut damaged = bytes.clone();
        damaged[position] ^= change;
        if let Ok(Ok(model)) = rmp_serde::from_slice(&damaged).map(M::checked) {
            predict(&model);
        }
    }
}

#[test]
fn damaged_models_never_panic() {
    let ((dense, sparse), ctx) = (rows(7, 7, &mut Stream::new(2, 0)), Context::with_threads(1));
    let y = [0, 1, 2, 0, 1, 2, 0];
    for kernel in [Kernel::default(), Kernel::Linear, Kernel::Precomputed] {
        let x: Features = if kernel == Kernel::default() { sparse.view().into() } else { (&dense).into() };
        let svc = SvcParams { kernel, max_iter: Some(99), ..SvcParams::default() };
        survives_damage(&svc.fit(&x, &y, None, &ctx).unwrap(), |model| model.predict(&x, &ctx).is_ok());
        let transductive = TransductiveSvcParams { svc, ..TransductiveSvcParams::default() };
        let model = transductive.fit(&x, &y.map(Some), None, &ctx).unwrap();
        survives_damage(&model, |model| model.predict(&x, &ctx).is_ok());
    }
    let linear = LinearSvcParams::default().fit(&dense, &y, None, &ctx).unwrap();
    survives_damage(&linear, |model| model.predict(&dense, &ctx).is_ok());
}

#[test]
fn bad_arguments_are_refused_by_name() {
    let (x, ctx) = (ndarray::array![[0.0], [1.0]], Context::default());
    let refusal = |params: SvcParams, y: &[u32]| params.fit(&x, y, None, &ctx).unwrap_err().to_string();
    let plain = SvcParams::default;
    assert!(refusal(SvcParams { c: f64::NAN, ..plain() }, &[0, 1]).starts_with("C must"));
    assert!(refusal(SvcParams { working_set_size: Some(1), ..plain() }, &[0, 1]).starts_with("working_set_size"));
    assert!(refusal(SvcParams { class_weight: Some(vec![1.0]), ..plain() }, &[0, 1]).starts_with("class_weight"));
    let kernel = Kernel::Rbf { gamma: Gamma::Value(-1.0) };
    assert!(refusal(SvcParams { kernel, ..plain() }, &[0, 1]).starts_with("gamma must"));
    assert!(refusal(plain(), &[0, 0]).starts_with("y must") && refusal(plain(), &[0]).starts_with("y must"));
}

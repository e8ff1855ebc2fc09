//! Neighbours and graphs through the public interface, which embedders reach without Python's checks.

use std::ops::ControlFlow;

use hardcase::data::{Csr, Features};
use hardcase::graph::{Bandwidth, Graph, HeatKernel, Method, PropagationParams};
use hardcase::ndarray::{Array2, ArrayView1, array};
use hardcase::neighbors::{Algorithm, IndexParams, KNeighborsParams, Metric};
use hardcase::{Context, Error, Stream};

mod portable;

/// Small whole numbers, so that sums are exact and ties are many.
fn rows(n_rows: usize, n_columns: usize) -> Array2<f64> {
    let mut stream = Stream::new(1, n_columns);
    Array2::from_shape_simple_fn((n_rows, n_columns), || stream.below(7).saturating_sub(3) as f64)
}

fn sparse(x: &Array2<f64>) -> Features<'static> {
    let entries = || x.indexed_iter().filter(|(_, value)| **value != 0.0);
    let indptr: Vec<usize> = (0..=x.nrows()).map(|row| entries().take_while(|((i, _), _)| *i < row).count()).collect();
    let (indices, values): (Vec<u32>, Vec<f64>) = entries().map(|((_, j), value)| (j as u32, value)).unzip();
    Csr::new(indptr, indices, values, x.ncols()).unwrap().into()
}

fn distance(metric: Metric, a: ArrayView1<f64>, b: ArrayView1<f64>) -> f64 {
    match metric {
        Metric::Euclidean => (&a - &b).pow2().sum().sqrt(),
        Metric::Manhattan => (&a - &b).abs().sum(),
        Metric::Cosine => 1.0 - a.dot(&b) / (a.dot(&a) * b.dot(&b)).sqrt().max(1.0),
    }
}

#[test]
fn every_engine_equals_sorting_all_distances() {
    let ctx = Context::with_threads(3);
    for (x, metric) in [rows(300, 3), rows(150, 45)]
        .iter()
        .flat_map(|x| [(x, Metric::Euclidean), (x, Metric::Manhattan), (x, Metric::Cosine)])
    {
        let nearest = |i: usize| {
            let mut others: Vec<_> =
                (0..x.nrows()).filter(|&j| j != i).map(|j| (distance(metric, x.row(i), x.row(j)), j as u32)).collect();
            others.sort_by(|a, b| a.partial_cmp(b).unwrap());
            others.into_iter().take(20)
        };
        let expected: Vec<(f64, u32)> = (0..x.nrows()).flat_map(nearest).collect();
        let tree = if metric == Metric::Cosine { Algorithm::Auto } else { Algorithm::KdTree };
        for (rows, algorithm) in [(x.into(), Algorithm::Brute), (x.into(), tree), (sparse(x), Algorithm::Auto)] {
            let found = IndexParams { metric, algorithm, ..Default::default() }
                .fit(rows, &ctx)
                .unwrap()
                .graph(20, &ctx)
                .unwrap();
            assert!(
                found.distances.into_iter().zip(found.indices).eq(expected.iter().copied()),
                "{metric:?} {algorithm:?}"
            );
        }
    }
}

#[test]
fn bad_input_is_an_error_that_names_the_argument() {
    let (x, ctx) = (rows(6, 2), Context::default());
    let index = IndexParams::default().fit(&x, &ctx).unwrap();
    let graph = HeatKernel::default().fit(&index, &ctx).unwrap().graph;
    let label = |method, y: &[Option<u32>]| PropagationParams::new(method).fit(&graph, y, &ctx).map(drop);
    let cases = [
        ("X", IndexParams::default().fit(rows(0, 2), &ctx).map(drop)),
        ("X", index.query(array![[1.0, f64::NAN]], 1, &ctx).map(drop)),
        ("X", index.query(rows(1, 3), 1, &ctx).map(drop)),
        ("the affinities", Graph::new(&x, &ctx).map(drop)),
        ("n_neighbors", index.graph(0, &ctx).map(drop)),
        ("n_neighbors", index.graph(6, &ctx).map(drop)),
        (
            "bandwidth",
            HeatKernel { bandwidth: Bandwidth::Fixed(f64::NAN), ..Default::default() }.fit(&index, &ctx).map(drop),
        ),
        ("alpha", label(Method::Spreading { alpha: f64::NAN }, &[Some(0); 6])),
        ("class_prior", label(Method::Poisson { class_prior: Some(vec![]) }, &[Some(0); 6])),
        ("y", label(Method::MinCut, &[Some(0); 5])),
        ("y", label(Method::MinCut, &[None; 6])),
        ("y", label(Method::MinCut, &[Some(u32::MAX); 6])),
        ("sample_weight", KNeighborsParams::default().fit(&x, &[0; 6], Some(&[0.0; 6]), &ctx).map(drop)),
    ];
    for (name, result) in cases {
        assert!(matches!(result, Err(Error::Invalid { argument, .. }) if argument == name), "{name}: {result:?}");
    }
}

#[test]
fn no_queries_get_no_neighbours() {
    let (x, ctx) = (rows(100, 2), Context::default());
    for (fitted, algorithm) in
        [((&x).into(), Algorithm::Brute), ((&x).into(), Algorithm::KdTree), (sparse(&x), Algorithm::Auto)]
    {
        let index = IndexParams { algorithm, ..Default::default() }.fit(fitted, &ctx).unwrap();
        assert_eq!(index.query(rows(0, 2), 3, &ctx).unwrap().indices.dim(), (0, 3));
    }
}

#[test]
fn an_index_still_works_after_a_cancelled_search() {
    let (x, ctx) = (rows(200_000, 30), Context::default());
    let index = IndexParams::default().fit(&x, &ctx).unwrap();
    assert!(matches!(index.graph(5, &Context::default().observe(|_| ControlFlow::Break(()))), Err(Error::Cancelled)));
    assert_eq!(index.query(x.slice(hardcase::ndarray::s![7..8, ..]), 1, &ctx).unwrap().indices, array![[7]]);
}

#[test]
fn model_files_cross_between_the_languages() {
    let ctx = Context::default();
    portable::check_fixtures(
        "KNeighborsClassifier",
        |x, y| KNeighborsParams::default().fit(x, y, None, &ctx).unwrap().into_owned(),
        |model, x| model.predict(x, &ctx).unwrap(),
    );
}

//! The SVMs cross between Python and Rust.

mod portable;

use hardcase::Context;
use hardcase::svm::{LinearSvcParams, SvcParams, TransductiveSvcParams};

#[test]
fn svc() {
    let ctx = Context::default();
    portable::check_fixtures(
        "SVC",
        |x, y| SvcParams::default().fit(x, y, None, &ctx).unwrap(),
        |model, x| model.predict(x, &ctx).unwrap(),
    );
}

#[test]
fn linear_svc() {
    let ctx = Context::default();
    portable::check_fixtures(
        "LinearSVC",
        |x, y| LinearSvcParams::default().fit(x, y, None, &ctx).unwrap(),
        |model, x| model.predict(x, &ctx).unwrap(),
    );
}

#[test]
fn transductive_svc() {
    let ctx = Context::default();
    let hide = |y: &[u32]| Vec::from_iter(y.iter().enumerate().map(|(row, &class)| (row < 20).then_some(class)));
    portable::check_fixtures(
        "TransductiveSVC",
        |x, y| TransductiveSvcParams::default().fit(x, &hide(y), None, &ctx).unwrap(),
        |model, x| model.predict(x, &ctx).unwrap(),
    );
}

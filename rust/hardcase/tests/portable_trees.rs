//! Trees, forests and boosted trees cross between Python and Rust.

mod portable;

use hardcase::Context;
use hardcase::ensemble::{BoostParams, ForestParams};
use hardcase::tree::{Training, TreeParams};
use portable::check_fixtures;

fn values(y: &[u32]) -> Vec<f64> {
    y.iter().map(|&class| class.into()).collect()
}

#[test]
fn trees() {
    let (params, ctx) = (TreeParams::default(), Context::default());
    check_fixtures(
        "DecisionTreeClassifier",
        |x, y| params.fit(&Training::classes(x, y), &ctx).unwrap(),
        |tree, x| tree.predict(x, &ctx).unwrap(),
    );
    check_fixtures(
        "DecisionTreeRegressor",
        |x, y| params.fit(&Training::values(x, &values(y)), &ctx).unwrap(),
        |tree, x| tree.predict_values(x, &ctx).unwrap(),
    );
}

#[test]
fn forests() {
    let (mut params, ctx) = (ForestParams { n_estimators: 5, ..ForestParams::default() }, Context::default());
    check_fixtures(
        "RandomForestRegressor",
        |x, y| params.fit(&Training::values(x, &values(y)), &ctx).unwrap(),
        |forest, x| forest.predict_values(x, &ctx).unwrap(),
    );
    params.tree.features_per_projection = 2;
    check_fixtures(
        "RandomForestClassifier",
        |x, y| params.fit(&Training::classes(x, y), &ctx).unwrap(),
        |forest, x| forest.predict(x, &ctx).unwrap(),
    );
}

#[test]
fn boosted_trees() {
    let (params, ctx) = (BoostParams { n_estimators: 5, ..BoostParams::default() }, Context::default());
    check_fixtures(
        "AdaBoostClassifier",
        |x, y| params.fit(&Training::classes(x, y), &ctx).unwrap(),
        |boosted, x| boosted.predict(x, &ctx).unwrap(),
    );
}

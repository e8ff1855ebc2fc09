//! The balanced forest crosses between the languages.

mod portable;

use hardcase::Context;
use hardcase::ensemble::BalancedForestParams;
use hardcase::tree::Training;

#[test]
fn balanced_forests_predict_alike_in_both_languages() {
    let (params, ctx) = (BalancedForestParams { n_estimators: 5, ..Default::default() }, Context::default());
    portable::check_fixtures(
        "BalancedRandomForestClassifier",
        |x, y| params.fit(&Training::classes(x, y), &ctx).unwrap(),
        |model, x| model.predict(x, &ctx).unwrap(),
    );
}

//! `hardcase::rules` for Python.

use hardcase::rules::{AssociationParams, Condition, CoveringParams, RuleCriterion, Test};
use pyo3::prelude::*;

use crate::data::Matrix;
use crate::persist::portable_methods;
use crate::runtime::Runtime;
use crate::tree::{Examples, predict};

/// A rule's conditions as (column, operator, threshold or category code), and its counts and probabilities by class.
type Rule = (Vec<(u32, &'static str, f64)>, Vec<u32>, Vec<f64>);

#[pyclass(frozen, module = "hardcase._core")]
struct RuleList(hardcase::rules::RuleList);

portable_methods!(
    hardcase::rules::RuleList,
    impl RuleList {
        #[staticmethod]
        fn cover(
            py: Python<'_>,
            examples: Examples<'_>,
            laplace: bool,
            pruning: f64,
            max_conditions: Option<usize>,
            runtime: Runtime,
        ) -> PyResult<Self> {
            let criterion = if laplace { RuleCriterion::Laplace } else { RuleCriterion::Foil };
            let (training, params) = (examples.training()?, CoveringParams { criterion, pruning, max_conditions });
            runtime.run(py, |ctx| params.fit(&training, ctx)).map(Self)
        }

        #[staticmethod]
        fn mine(
            py: Python<'_>,
            examples: Examples<'_>,
            limits: (f64, f64, usize, usize, bool),
            runtime: Runtime,
        ) -> PyResult<Self> {
            let (min_support, min_confidence, max_length, max_patterns, shortens) = limits;
            let params = AssociationParams { min_support, min_confidence, max_length, max_patterns, shortens };
            let training = examples.training()?;
            runtime.run(py, |ctx| params.fit(&training, ctx)).map(Self)
        }

        fn apply<'py>(&self, py: Python<'py>, x: Matrix<'py>, runtime: Runtime) -> PyResult<Bound<'py, PyAny>> {
            predict(py, &x, &runtime, |x, ctx| self.0.apply(x, ctx))
        }

        fn rules(&self) -> Vec<Rule> {
            let spell = |&Condition { column, test }: &Condition| match test {
                Test::AtMost(limit) => (column, "<=", limit),
                Test::Above(limit) => (column, ">", limit),
                Test::Is(code) => (column, "==", code.into()),
                Test::IsNot(code) => (column, "!=", code.into()),
                Test::Missing => (column, "is missing", f64::NAN),
                Test::Present => (column, "is not missing", f64::NAN),
            };
            let rules = self.0.rules().iter();
            rules
                .map(|rule| (rule.conditions.iter().map(spell).collect(), rule.counts.clone(), rule.probabilities.clone()))
                .collect()
        }
    }
);

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<RuleList>()
}

//! Any file is refused, or gives a model that can be used and saved again. `make fuzz` runs this.

#![no_main]

use hardcase::data::{Csr, Dense, Features};
use hardcase::ensemble::{BalancedForest, Boosted, Forest};
use hardcase::neighbors::KNeighborsClassifier;
use hardcase::persist::{ModelFile, Portable, Value};
use hardcase::svm::{LinearSvc, Svc, TransductiveSvc};
use hardcase::tree::Tree;
use hardcase::{Context, Result};

const PREFIX_LEN: usize = 24;
/// Past this width the rows that the fuzzer would have to make are themselves a large allocation.
const WIDEST: usize = 1000;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let bytes = reseal(bytes);
    let Ok(file) = ModelFile::from_bytes(&bytes) else { return };
    exercise(&file, |tree: &Tree, x, ctx| {
        let _ = (tree.nodes().count(), tree.depth(), tree.feature_importances(), tree.node_values());
        let _ = (tree.decision_path(x.clone(), ctx), tree.predict_proba(x.clone(), ctx), tree.predict_values(x.clone(), ctx));
        tree.predict(x, ctx)
    });
    exercise(&file, |forest: &Forest, x, ctx| {
        let _ = (forest.feature_importances(), forest.apply(x.clone(), ctx), forest.predict_proba(x.clone(), ctx));
        let _ = forest.predict_values(x.clone(), ctx);
        forest.predict(x, ctx)
    });
    exercise(&file, |boosted: &Boosted, x, ctx| {
        let _ = boosted.feature_importances();
        boosted.predict(x, ctx)
    });
    exercise(&file, |model: &BalancedForest, x, ctx| model.predict(x, ctx));
    exercise(&file, |model: &Svc, x, ctx| model.predict(x, ctx));
    exercise(&file, |model: &LinearSvc, x, ctx| model.predict(x, ctx));
    exercise(&file, |model: &TransductiveSvc, x, ctx| model.predict(x, ctx));
    exercise(&file, |model: &KNeighborsClassifier, x, ctx| model.predict(x, ctx));
});

/// Puts a true length and checksum around the payload, which would otherwise stop every mutation at the door.
fn reseal(bytes: &[u8]) -> Vec<u8> {
    let Some(payload) = bytes.get(PREFIX_LEN..) else { return bytes.to_vec() };
    let (checksum, length) = (crc32fast::hash(payload).to_le_bytes(), (payload.len() as u64).to_le_bytes());
    [&bytes[..12], &checksum, &length, payload].concat()
}

fn exercise<M: Portable>(file: &ModelFile, predict: impl Fn(&M, Features, &Context) -> Result<Vec<u32>>) {
    let Ok(model) = file.model::<M>() else { return };
    let (schema, width) = (&file.header.schema, model.n_columns());
    let saved = ModelFile::new(&model, schema).expect("a model that loads can be saved");
    saved.model::<M>().expect("a model that was saved loads");
    if !(1..=WIDEST).contains(&width) {
        return;
    }
    let _ = schema.encode(&vec![Value::Float(1.0); width]);
    // A batch may take another path than a single row.
    let dense = |n_rows: usize, odd: f64| {
        let values = Vec::from_iter((0..n_rows * width).map(|at| [odd, 1.0, -2.5, 0.0, 7.0][at % 5]));
        Features::from(Dense::new(values, n_rows, width).unwrap())
    };
    let sparse = Csr::new(vec![0, 0, 1], vec![width as u32 - 1], vec![2.0_f32], width).unwrap();
    for x in [dense(1, 0.5), dense(70, 1e9), dense(3, f64::NAN), sparse.into()] {
        for class in predict(&model, x, &Context::with_threads(1)).unwrap_or_default() {
            assert!(schema.class(class).is_some(), "class {class} is not in the schema");
        }
    }
}

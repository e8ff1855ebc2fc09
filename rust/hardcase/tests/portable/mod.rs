//! Models cross between the languages as the files in `fixtures/`, which are written once and then kept.
//!
//! `<name>.<language>.hardcase` is a model fitted in that language on the first half of `rows.txt`, and the `.txt`
//! beside it holds what it predicted there for every row. `tests/persist/test_fixtures.py` is the Python side.

use std::fs;
use std::path::{Path, PathBuf};

use hardcase::ndarray::{Array2, ArrayView2, s};
use hardcase::persist::{self, Portable, Schema};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

fn numbers(path: &Path) -> Vec<f64> {
    fs::read_to_string(path).unwrap().split_whitespace().map(|number| number.parse().unwrap()).collect()
}

/// Requires the files from both languages, and a model saved just now, to predict as they did when fitted.
pub fn check_fixtures<M: Portable, P: Into<f64>>(
    name: &str,
    fit: impl Fn(ArrayView2<f64>, &[u32]) -> M,
    predict: impl Fn(&M, ArrayView2<f64>) -> Vec<P>,
) {
    let table = Array2::from_shape_vec((120, 4), numbers(&fixture("rows.txt"))).unwrap();
    let (x, y) = (table.slice(s![.., ..3]), table.column(3).mapv(|class| class as u32).to_vec());
    let predictions = |model: &M| Vec::from_iter(predict(model, x).into_iter().map(Into::<f64>::into));
    let model = fit(x.slice(s![..60, ..]), &y[..60]);

    let folder = tempfile::tempdir().unwrap();
    let (fresh, kept) = (folder.path().join("fresh.hardcase"), fixture(&format!("{name}.rust.hardcase")));
    for path in [&fresh, &kept].into_iter().filter(|path| !path.exists()) {
        persist::save(path, &model, &Schema::new(3)).unwrap();
        let lines = Vec::from_iter(predictions(&model).iter().map(|value| format!("{value}\n")));
        fs::write(path.with_extension("txt"), lines.concat()).unwrap();
        assert!(path == &fresh, "{} was missing and has been written: commit it", path.display());
    }
    for path in [fresh, kept, fixture(&format!("{name}.python.hardcase"))] {
        let (found, expected) = (predictions(&persist::load(&path).unwrap().0), numbers(&path.with_extension("txt")));
        let agree = found.len() == expected.len() && found.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-6);
        assert!(agree, "{} predicts {found:?}, not {expected:?}", path.display());
    }
}

use std::fs;

use proptest::prelude::*;
use serde::Deserialize;

use super::*;
use crate::data::{Csr, Dense, Features};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Lookup {
    rows: Features<'static>,
    #[serde(with = "packed")]
    picks: Vec<u32>,
}

impl Portable for Lookup {
    const KIND: &str = "test.lookup";

    fn n_columns(&self) -> usize {
        self.rows.n_columns()
    }

    fn n_classes(&self) -> Option<usize> {
        Some(2)
    }

    fn checked(self) -> Result<Self> {
        require(self.picks.iter().all(|&row| (row as usize) < self.rows.n_rows()), "a pick is out of range")?;
        Ok(self)
    }
}

fn models() -> [Lookup; 2] {
    let dense = Dense::new(vec![1.5_f32, 2.0, 3.0, 4.0, 5.0, 6.0], 2, 3).unwrap();
    let sparse = Csr::new(vec![0, 2, 3], vec![0, 2, 2], vec![1.0, 2.0, 3.0], 3).unwrap();
    [dense.into(), sparse.into()].map(|rows| Lookup { rows, picks: vec![1, 0, 1] })
}

fn schema() -> Schema {
    let columns =
        Schema::new(3).with_names(["a", "b", "c"]).unwrap().with_categories(1, vec!["é", "z", " ", "Z"]).unwrap();
    columns.with_categories(2, vec![(1 << 53) + 1, 1_i64]).unwrap().with_classes(vec![false, true]).unwrap()
}

fn bytes(model: &Lookup) -> Vec<u8> {
    ModelFile::new(model, &schema()).unwrap().to_bytes().unwrap()
}

fn decode(bytes: &[u8]) -> Result<Lookup> {
    ModelFile::from_bytes(bytes)?.model()
}

fn refusal(bytes: &[u8]) -> String {
    match decode(bytes) {
        Err(Error::ModelFile(reason)) => reason,
        other => panic!("{other:?}"),
    }
}

/// A file with a right length and checksum around any payload.
fn sealed(payload: &[u8]) -> Vec<u8> {
    let (checksum, length) = (crc32fast::hash(payload).to_le_bytes(), (payload.len() as u64).to_le_bytes());
    [b"HARDCASE\x01\0\0\0", &checksum[..], &length, payload].concat()
}

#[test]
fn a_saved_model_comes_back_and_leaves_one_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model");
    for model in models() {
        save(&path, &model, &schema()).unwrap();
        assert_eq!(fs::read(&path).unwrap(), sealed(&bytes(&model)[24..]));
        assert_eq!(load(&path).unwrap(), (model, schema()));
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[cfg(unix)]
#[test]
fn saving_keeps_permissions_and_links() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = tempfile::tempdir().unwrap();
    let [plain, path, link] = ["plain", "model", "link"].map(|name| folder.path().join(name));
    let mode = |path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    fs::write(&plain, "").unwrap();
    save(&path, &models()[0], &schema()).unwrap();
    assert_eq!(mode(&path), mode(&plain));
    fs::set_permissions(&path, fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&path, &link).unwrap();
    save(&link, &models()[1], &schema()).unwrap();
    assert_eq!((mode(&path), link.is_symlink()), (0o640, true));
    assert_eq!(load::<Lookup>(&path).unwrap().0, models()[1]);
}

#[test]
fn each_fault_is_named() {
    let good = bytes(&models()[0]);
    (0..good.len()).for_each(|len| assert!(refusal(&good[..len]).contains("truncated")));
    let flipped = |at: usize| Vec::from_iter(good.iter().enumerate().map(|(i, &byte)| byte ^ (u8::from(i == at) * 2)));
    assert!(refusal(&flipped(0)).contains("not a hardcase model"));
    assert!(refusal(&flipped(8)).contains("format 3"));
    (24..good.len()).for_each(|at| assert!(refusal(&flipped(at)).contains("checksum")));
    let mut other = ModelFile::from_bytes(&good).unwrap();
    other.header.schema = Schema::new(4);
    assert!(refusal(&other.to_bytes().unwrap()).contains("3 columns and 2 classes"));
    other.header.kind = "svm.kernel".into();
    assert!(refusal(&other.to_bytes().unwrap()).contains(r#"holds a "svm.kernel", not a "test.lookup""#));
    assert!(refusal(&bytes(&Lookup { picks: vec![2], ..decode(&good).unwrap() })).contains("out of range"));
}

#[test]
fn deep_nesting_and_huge_lengths_are_refused() {
    for payload in [&[0x91; 100_000][..], b"\xdd\xff\xff\xff\xff", b"\xc6\xff\xff\xff\xff", b"\xdb\xff\xff\xff\xff"] {
        assert!(refusal(&sealed(payload)).contains("invalid"));
    }
}

#[test]
fn rows_are_encoded_exactly() {
    let encode = |row: [Value; 3]| schema().encode(&row).map(|row| format!("{row:?}")).map_err(|e| e.to_string());
    assert_eq!(encode([true.into(), "é".into(), ((1_i64 << 53) + 1).into()]).unwrap(), "[1.0, 2.0, 1.0]");
    assert_eq!(encode([Value::Missing, "Z".into(), 1.0.into()]).unwrap(), "[NaN, 0.0, 0.0]");
    assert_eq!(encode([2.into(), f64::NAN.into(), 2f64.powi(53).into()]).unwrap(), "[2.0, NaN, NaN]");
    assert_eq!(encode(["".into(), " ".into(), "".into()]).unwrap(), "[NaN, NaN, NaN]");
    assert!(encode(["x".into(), "z".into(), 1.into()]).unwrap_err().contains(r#"a number in column "a""#));
    assert!(encode([1.into(), 1.into(), 1.into()]).unwrap_err().contains(r#"text in column "b""#));
}

proptest! {
    #![proptest_config(crate::seeded_cases(5000))]

    #[test]
    fn any_payload_is_refused_or_usable(which in 0..2_usize, edits in prop::collection::vec(any::<(usize, u8)>(), 1..4)) {
        let mut payload = bytes(&models()[which]).split_off(24);
        let len = payload.len();
        edits.into_iter().for_each(|(at, byte)| payload[at % len] = byte);
        match decode(&sealed(&payload)) {
            Ok(model) => model.picks.iter().for_each(|&row| model.rows.row(row as usize).for_each(|j, _| assert!(j < 3))),
            Err(error) => prop_assert!(matches!(error, Error::ModelFile(_))),
        }
    }
}

//! Raw rows are encoded as in `tests/persist/test_schema.py`, from the schema that Python wrote.

use hardcase::persist::{ModelFile, Value};

#[test]
fn rows_are_encoded_as_in_python() {
    let file = ModelFile::read(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/mixed-columns.model")).unwrap();
    let schema = file.header.schema;
    assert_eq!(schema.names().unwrap(), ["amount", "city", "paid", "shop", "size"]);
    assert_eq!(schema.class(1), Some(Value::Text("fraud")));
    let rows: [[Value; 5]; 3] = [
        [2.5.into(), "Århus".into(), true.into(), 30.into(), 0.5.into()],
        [Value::Missing, "Zug".into(), false.into(), 7.0.into(), 2.into()],
        [4.into(), "Oslo".into(), Value::Missing, 8.into(), " ".into()],
    ];
    let encoded = rows.map(|row| schema.encode(&row).unwrap());
    let expected = "[[2.5, 2.0, 1.0, 1.0, 0.0], [NaN, 0.0, 0.0, 0.0, 1.0], [4.0, NaN, NaN, NaN, NaN]]";
    assert_eq!(format!("{encoded:?}"), expected);
}

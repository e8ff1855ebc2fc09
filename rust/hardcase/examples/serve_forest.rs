//! Serves a forest that was trained and saved in Python.
//!
//! ```sh
//! echo 'web,720' | cargo run --release --example serve_forest fraud.hardcase
//! ```
//!
//! Each line of input is one raw row, with commas between its cells. An empty cell is missing.

use std::error::Error;
use std::{env, io};

use hardcase::Context;
use hardcase::data::Dense;
use hardcase::ensemble::Forest;
use hardcase::persist::{self, Schema, Table, Value};

fn cell<'a>(schema: &Schema, column: usize, text: &'a str) -> Value<'a> {
    match (schema.categories().get(&column), text.parse()) {
        // A postcode stays text, though it looks like a number.
        (Some(Table::Text(_)), _) | (_, Err(_)) => Value::Text(text),
        (_, Ok(number)) => Value::Float(number),
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let path = env::args().nth(1).ok_or("usage: serve_forest MODEL < ROWS")?;
    let (forest, schema) = persist::load::<Forest>(path)?;
    let ctx = Context::with_threads(1);
    for line in io::stdin().lines() {
        let line = line?;
        let cells: Vec<Value> = line.split(',').enumerate().map(|(at, text)| cell(&schema, at, text.trim())).collect();
        let row = Dense::new(schema.encode(&cells)?, 1, cells.len())?;
        if forest.trees()[0].n_classes().is_none() {
            println!("{}", forest.predict_values(row, &ctx)?[0]);
            continue;
        }
        let scores = forest.predict_proba(row, &ctx)?;
        let named = scores.iter().zip(0..).map(|(score, class)| match schema.class(class) {
            Some(Value::Text(name)) => format!("{name}={score:.3}"),
            Some(Value::Integer(name)) => format!("{name}={score:.3}"),
            Some(name) => format!("{name:?}={score:.3}"),
            None => score.to_string(),
        });
        println!("{}", named.collect::<Vec<_>>().join(" "));
    }
    Ok(())
}

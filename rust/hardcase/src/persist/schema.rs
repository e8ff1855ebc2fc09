//! How a raw row becomes numbers, and what the classes are called.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::error::ensure;
use crate::{Error, Result};

/// One cell of a raw row, or the name of a class.
///
/// ```
/// use hardcase::persist::Value;
///
/// assert_eq!(Value::from("red"), Value::Text("red"));
/// assert_eq!(Value::from(None::<f64>), Value::Missing);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    /// No value. NaN and blank text mean the same.
    Missing,
    /// False or true, which equal 0 and 1.
    Boolean(bool),
    /// A whole number.
    Integer(i64),
    /// Any number.
    Float(f64),
    /// A string.
    Text(&'a str),
}

/// The categories of a column or the names of the classes, all of one type.
///
/// ```
/// use hardcase::persist::{Table, Value};
///
/// assert_eq!(Table::from(vec!["ham", "spam"]).get(1), Some(Value::Text("spam")));
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Table {
    /// False and true.
    Boolean(Vec<bool>),
    /// Whole numbers.
    Integer(Vec<i64>),
    /// Finite numbers.
    Float(Vec<f64>),
    /// Strings, which sort by code point.
    Text(Vec<String>),
}

macro_rules! with_entries {
    ($table:expr, $entries:ident => $body:expr) => {
        match $table {
            Table::Boolean($entries) => $body,
            Table::Integer($entries) => $body,
            Table::Float($entries) => $body,
            Table::Text($entries) => $body,
        }
    };
}

macro_rules! conversions {
    ($($from:ty => $variant:ident),*) => {$(
        impl<'a> From<$from> for Value<'a> {
            fn from(value: $from) -> Self {
                Self::$variant(value.into())
            }
        }
        impl<'a> From<Vec<$from>> for Table {
            fn from(entries: Vec<$from>) -> Self {
                Self::$variant(entries.into_iter().map(Into::into).collect())
            }
        }
    )*};
}
conversions!(bool => Boolean, i32 => Integer, i64 => Integer, f32 => Float, f64 => Float, &'a str => Text);

impl From<Vec<String>> for Table {
    fn from(entries: Vec<String>) -> Self {
        Self::Text(entries)
    }
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Missing, Into::into)
    }
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Missing => f.pad(""),
            Self::Boolean(value) => value.fmt(f),
            Self::Integer(value) => value.fmt(f),
            Self::Float(value) => value.fmt(f),
            Self::Text(value) => value.fmt(f),
        }
    }
}

impl Value<'_> {
    /// The value as a number, and what rounding to it left out, so that numbers of any type compare exactly.
    fn number(self) -> Option<(f64, i128)> {
        match self {
            Self::Missing => Some((f64::NAN, 0)),
            Self::Boolean(value) => Some((value.into(), 0)),
            Self::Integer(value) => Some((value as f64, i128::from(value) - value as f64 as i128)),
            Self::Float(value) => Some((value, 0)),
            Self::Text(text) => text.trim().is_empty().then_some((f64::NAN, 0)),
        }
    }

    /// `None` for text beside a number.
    fn compare(self, other: Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Text(this), Self::Text(other)) => Some(this.cmp(other)),
            _ => self.number()?.partial_cmp(&other.number()?),
        }
    }
}

impl Table {
    /// The number of entries.
    pub fn len(&self) -> usize {
        with_entries!(self, entries => entries.len())
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The entry at a position.
    pub fn get(&self, position: usize) -> Option<Value<'_>> {
        match self {
            Self::Boolean(entries) => entries.get(position).copied().map(Value::Boolean),
            Self::Integer(entries) => entries.get(position).copied().map(Value::Integer),
            Self::Float(entries) => entries.get(position).copied().map(Value::Float),
            Self::Text(entries) => entries.get(position).map(|text| Value::Text(text)),
        }
    }

    fn sorted_distinct(mut self, argument: &'static str) -> Result<Self> {
        let finite = !matches!(&self, Self::Float(entries) if !entries.iter().all(|entry| entry.is_finite()));
        ensure(finite, argument, "finite", "NaN or infinity")?;
        with_entries!(&mut self, entries => {
            entries.sort_by(|a, b| a.partial_cmp(b).unwrap_or(Ordering::Equal));
            entries.dedup();
        });
        Ok(self)
    }

    /// The position of a value in a sorted table, NaN if it is absent, or `None` if it is of the wrong type.
    fn code(&self, value: Value<'_>) -> Option<f64> {
        let (mut low, mut high) = (0, self.len());
        while low < high {
            let middle = low.midpoint(high);
            match self.get(middle)?.compare(value)? {
                Ordering::Less => low = middle + 1,
                Ordering::Equal => return Some(middle as f64),
                Ordering::Greater => high = middle,
            }
        }
        Some(f64::NAN)
    }
}

/// The columns that a model reads and the classes that it predicts.
///
/// A column is numeric unless it has a table of categories. A category's code is its position in the sorted table, and
/// a missing value or an unseen category is NaN, just as in Python.
///
/// ```
/// use hardcase::persist::Schema;
///
/// let schema = Schema::new(2).with_names(["amount", "channel"])?.with_categories(1, vec!["web", "shop", "web"])?;
/// assert_eq!(schema.encode(&[12.5.into(), "web".into()])?, [12.5, 1.0]);
/// assert!(schema.encode(&[3.into(), "phone".into()])?[1].is_nan());
/// # Ok::<(), hardcase::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "StoredSchema")]
pub struct Schema {
    n_columns: usize,
    names: Option<Vec<String>>,
    categories: BTreeMap<usize, Table>,
    classes: Option<Table>,
}

#[derive(Deserialize)]
struct StoredSchema {
    n_columns: usize,
    names: Option<Vec<String>>,
    categories: BTreeMap<usize, Table>,
    classes: Option<Table>,
}

impl TryFrom<StoredSchema> for Schema {
    type Error = Error;

    fn try_from(stored: StoredSchema) -> Result<Self> {
        let mut schema = stored.names.into_iter().try_fold(Self::new(stored.n_columns), Self::with_names)?;
        for (&column, table) in &stored.categories {
            schema = schema.with_categories(column, table.clone())?;
        }
        ensure(schema.categories == stored.categories, "categories", "sorted and distinct", "others")?;
        stored.classes.into_iter().try_fold(schema, Self::with_classes)
    }
}

impl Schema {
    /// Numeric columns without names.
    pub fn new(n_columns: usize) -> Self {
        Self { n_columns, names: None, categories: BTreeMap::new(), classes: None }
    }

    /// Names the columns.
    pub fn with_names(self, names: impl IntoIterator<Item: Into<String>>) -> Result<Self> {
        let names: Vec<String> = names.into_iter().map(Into::into).collect();
        ensure(names.len() == self.n_columns, "names", format_args!("{} in number", self.n_columns), names.len())?;
        Ok(Self { names: Some(names), ..self })
    }

    /// Makes a column categorical. The values may repeat, be missing and come in any order, as a column's do.
    pub fn with_categories(mut self, column: usize, values: impl Into<Table>) -> Result<Self> {
        ensure(column < self.n_columns, "column", format_args!("below {}", self.n_columns), column)?;
        let mut table = values.into();
        match &mut table {
            Table::Float(entries) => entries.retain(|entry| !entry.is_nan()),
            Table::Text(entries) => entries.retain(|entry| !entry.trim().is_empty()),
            Table::Boolean(_) | Table::Integer(_) => {}
        }
        self.categories.insert(column, table.sorted_distinct("categories")?);
        Ok(self)
    }

    /// Names the classes, in the order of their indices. scikit-learn's metrics expect that order to be sorted.
    pub fn with_classes(self, classes: impl Into<Table>) -> Result<Self> {
        let classes = classes.into();
        ensure(classes.clone().sorted_distinct("classes")?.len() == classes.len(), "classes", "distinct", "repeats")?;
        Ok(Self { classes: Some(classes), ..self })
    }

    /// The number of columns.
    pub fn n_columns(&self) -> usize {
        self.n_columns
    }

    /// The names of the columns, if they have any.
    pub fn names(&self) -> Option<&[String]> {
        self.names.as_deref()
    }

    /// The sorted categories of each categorical column, by its position.
    pub fn categories(&self) -> &BTreeMap<usize, Table> {
        &self.categories
    }

    /// The names of the classes. A loaded classifier always has them.
    pub fn classes(&self) -> Option<&Table> {
        self.classes.as_ref()
    }

    /// The name of a predicted class.
    pub fn class(&self, index: u32) -> Option<Value<'_>> {
        self.classes()?.get(index as usize)
    }

    /// A raw row, with its cells in the order of the columns, as the numbers that the model reads.
    ///
    /// # Errors
    /// Fails on a row of the wrong length, and on text in a column of numbers or the reverse.
    pub fn encode(&self, row: &[Value<'_>]) -> Result<Vec<f64>> {
        ensure(row.len() == self.n_columns, "row", format_args!("{} values long", self.n_columns), row.len())?;
        row.iter().enumerate().map(|(column, &value)| self.encode_cell(column, value)).collect()
    }

    fn encode_cell(&self, column: usize, value: Value<'_>) -> Result<f64> {
        let number = value.number().map(|(rounded, _)| rounded);
        let categories = self.categories.get(&column).filter(|_| !number.is_some_and(f64::is_nan));
        categories.map_or(number, |table| table.code(value)).ok_or_else(|| {
            let name = self.names().map_or(column.to_string(), |names| format!("{:?}", names[column]));
            let expected = if number.is_some() { "text" } else { "a number" };
            Error::invalid("row", format_args!("{expected} in column {name}"), format_args!("{value:?}"))
        })
    }

    pub(super) fn check_describes(&self, n_columns: usize, n_classes: Option<usize>) -> Result<()> {
        let shape =
            |columns: usize, classes: Option<usize>| format!("{columns} columns and {} classes", classes.unwrap_or(0));
        let own = (self.n_columns, self.classes().map(Table::len));
        let wanted = format!("that of the model, with {}", shape(n_columns, n_classes));
        ensure(own == (n_columns, n_classes), "schema", wanted, shape(own.0, own.1))
    }
}

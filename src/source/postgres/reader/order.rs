//! Conditions on a key. The server compares, by whole rows, so any collation and any number of columns page rightly.

use crate::model::{Column, Key, Kind, Table};
use crate::source::KeyRange;
use crate::source::postgres::{sql, types};

pub struct Order<'a> {
    pub table: &'a Table,
    pub columns: &'a [usize],
}

impl Order<'_> {
    /// The columns, each followed by `suffix`.
    pub fn list(&self, suffix: &str) -> String {
        self.columns().map(|column| sql::identifier(&column.name) + suffix).collect::<Vec<_>>().join(", ")
    }

    fn columns(&self) -> impl Iterator<Item = &Column> {
        self.columns.iter().map(|&column| &self.table.columns[column])
    }

    /// The key's literals, each in the `form` for its column.
    fn row(&self, key: &Key, form: fn(String, &Column) -> String) -> String {
        let values = key.0.iter().zip(self.columns());
        let values = values.map(|(value, column)| form(types::literal(value, &column.kind), column));
        format!("({})", values.collect::<Vec<_>>().join(", "))
    }

    pub fn within(&self, range: &KeyRange) -> String {
        let bound = |operator, key: &Option<Key>| match key {
            Some(key) => format!("({}) {operator} {}", self.list(""), self.row(key, |literal, _| literal)),
            None => "true".into(),
        };
        format!("{} AND {}", bound(">", &range.after), bound("<=", &range.through))
    }

    pub fn among(&self, keys: &[Key]) -> String {
        if keys.is_empty() {
            return "false".into();
        }
        let names: Vec<_> = self.columns().map(|column| as_published(sql::identifier(&column.name), column)).collect();
        // The server nests the comparisons of one list of rows, and would run out of stack on a long one.
        let lists = keys.chunks(500).map(|keys| {
            let rows: Vec<_> = keys.iter().map(|key| self.row(key, as_published)).collect();
            format!("({}) IN ({})", names.join(", "), rows.join(", "))
        });
        format!("({})", lists.collect::<Vec<_>>().join(" OR "))
    }
}

/// Takes from an expression what the model's value lacks but the server compares: a time's zone, and the length of a
/// string of bits. No index serves such a comparison.
fn as_published(expression: String, column: &Column) -> String {
    match column.kind {
        Kind::ZonedTime => format!("({expression}::timetz AT TIME ZONE 'UTC')"),
        Kind::Bits { .. } if column.source_type.name != "BIT" => format!("pg_catalog.ltrim({expression}::text, '0')"),
        _ => expression,
    }
}

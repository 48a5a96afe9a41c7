//! Conditions on a key. The server compares, by whole rows, so any collation and any number of columns page rightly.

use crate::model::{Key, Table};
use crate::source::KeyRange;
use crate::source::postgres::{sql, types};

pub struct Order<'a> {
    pub table: &'a Table,
    pub columns: &'a [usize],
}

impl Order<'_> {
    /// The columns, each followed by `suffix`.
    pub fn list(&self, suffix: &str) -> String {
        let name = |&column: &usize| sql::identifier(&self.table.columns[column].name) + suffix;
        self.columns.iter().map(name).collect::<Vec<_>>().join(", ")
    }

    fn row(&self, key: &Key) -> String {
        let values = key
            .0
            .iter()
            .zip(self.columns)
            .map(|(value, &column)| types::literal(value, &self.table.columns[column].kind));
        format!("({})", values.collect::<Vec<_>>().join(", "))
    }

    pub fn within(&self, range: &KeyRange) -> String {
        let bound = |operator, key: &Option<Key>| match key {
            Some(key) => format!("({}) {operator} {}", self.list(""), self.row(key)),
            None => "true".into(),
        };
        format!("{} AND {}", bound(">", &range.after), bound("<=", &range.through))
    }

    pub fn among(&self, keys: &[Key]) -> String {
        if keys.is_empty() {
            return "false".into();
        }
        // The server nests the comparisons of one list of rows, and would run out of stack on a long one.
        let lists = keys.chunks(500).map(|keys| {
            format!("({}) IN ({})", self.list(""), keys.iter().map(|key| self.row(key)).collect::<Vec<_>>().join(", "))
        });
        format!("({})", lists.collect::<Vec<_>>().join(" OR "))
    }
}

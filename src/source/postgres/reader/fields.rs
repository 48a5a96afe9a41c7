//! A query's rows, in which each value is the text that its type prints.

use tokio_postgres::SimpleQueryRow;

use crate::model::{Error, Key, Result, Rows, Scalar, Table, Value};
use crate::source::postgres::{sql, types};

/// Reads rows whose fields are some of a table's columns, in the table's order.
pub struct Fields<'a> {
    table: &'a Table,
    /// For each column, whether the rows have it.
    selected: Vec<bool>,
}

impl<'a> Fields<'a> {
    pub fn new(table: &'a Table, selected: Vec<bool>) -> Self {
        Self { table, selected }
    }

    pub fn select_list(&self) -> String {
        let columns = self.table.columns.iter().zip(&self.selected).filter(|(_, selected)| **selected);
        columns.map(|(column, _)| sql::identifier(&column.name)).collect::<Vec<_>>().join(", ")
    }

    pub fn push(&self, row: &SimpleQueryRow, rows: &mut Rows) -> Result<()> {
        let mut next = 0;
        for (column, &selected) in self.table.columns.iter().zip(&self.selected) {
            match selected.then(|| field(self.table, row, next)).transpose()? {
                Some(Some(text)) => types::push(rows, self.table, column, text)?,
                Some(None) => rows.push(Value::Null),
                None => rows.push(Value::Absent),
            }
            next += usize::from(selected);
        }
        if next < row.len() {
            return Err(malformed(self.table));
        }
        rows.finish_row();
        Ok(())
    }

    /// Some columns of a row, as a key.
    pub fn key(&self, row: &SimpleQueryRow, columns: &[usize]) -> Result<Key> {
        let place = |&column: &usize| self.selected.iter().take(column).filter(|selected| **selected).count();
        key(self.table, row, columns.iter().map(place))
    }
}

/// Fields as the server printed them, which it reads back exactly.
pub fn key(table: &Table, row: &SimpleQueryRow, places: impl Iterator<Item = usize>) -> Result<Key> {
    let value = |place| Ok(field(table, row, place)?.map_or(Scalar::Null, |text| Scalar::Text(text.into())));
    places.map(value).collect::<Result<_>>().map(Key)
}

#[inline]
fn field<'a>(table: &Table, row: &'a SimpleQueryRow, place: usize) -> Result<Option<&'a str>> {
    row.try_get(place).map_err(|_| malformed(table))
}

#[cold]
fn malformed(table: &Table) -> Error {
    Error::undecodable(format_args!("a row that was read from {}", table.name))
}

//! The statements that write signals and watermarks.

use super::select::text_literal;
use crate::model::{Error, Result, Table, TableName};
use crate::source::mysql::catalog::{quote, quote_table};

pub struct SignalTable {
    pub name: TableName,
    /// Quoted: the id, the type and the data.
    columns: [String; 3],
}

impl SignalTable {
    pub fn new(name: &TableName, table: Option<&Table>) -> Result<Self> {
        // A primary key that the server generated comes first, and is none of the three.
        let declared = table.iter().flat_map(|table| &table.columns).filter(|column| column.name != "my_row_id");
        let columns: Vec<_> = declared.take(3).map(|column| quote(&column.name)).collect();
        let columns = columns.try_into().map_err(|_| {
            Error::fatal(
                format!("the signal table {name} does not exist, or has fewer than three columns"),
                format!(
                    "Run CREATE TABLE {} (id varchar(64) PRIMARY KEY, type varchar(32) NOT NULL, data varchar(2048))",
                    quote_table(name)
                ),
            )
        })?;
        Ok(Self { name: name.clone(), columns })
    }

    pub fn insert(&self, id: &str, kind: &str, data: &str) -> String {
        let values = [id, kind, data].map(text_literal).join(", ");
        format!("INSERT INTO {} ({}) VALUES ({values})", quote_table(&self.name), self.columns.join(", "))
    }

    pub fn delete(&self, id: &str) -> String {
        format!("DELETE FROM {} WHERE {} = {}", quote_table(&self.name), self.columns[0], text_literal(id))
    }
}

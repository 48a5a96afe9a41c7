//! A DDL statement and its effect, with all that a schema change record shows.

use super::TableName;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SchemaChange {
    /// `databaseName` and `source.db`.
    pub database: String,
    /// `source.table`.
    pub table: Option<String>,
    pub ddl: String,
    pub changes: Vec<TableChange>,
    /// Every table whose rows or columns the statement may have changed, under old names and new.
    pub touched: Vec<TableName>,
    /// Whether Debezium would publish it, given `include.schema.changes=true`.
    pub published: bool,
    pub offset: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TableChangeKind {
    Create,
    Alter,
    Drop,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TableChange {
    pub kind: TableChangeKind,
    pub table: TableName,
    /// The name before a rename.
    pub previous: Option<TableName>,
    pub definition: Option<TableDefinition>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TableDefinition {
    pub default_charset: Option<String>,
    pub key: Vec<String>,
    pub columns: Vec<ColumnDefinition>,
    pub comment: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ColumnDefinition {
    pub name: String,
    pub jdbc_type: i32,
    pub type_name: String,
    pub type_expression: String,
    pub charset: Option<String>,
    pub length: Option<i32>,
    pub scale: Option<i32>,
    pub optional: bool,
    pub auto_incremented: bool,
    pub generated: bool,
    pub comment: Option<String>,
    pub default_expression: Option<String>,
    pub enum_values: Option<Vec<String>>,
}

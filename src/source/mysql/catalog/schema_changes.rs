//! Schema changes as Debezium publishes them.

use super::schema::reported_length;
use super::spec::{BaseType, CatalogEntry, ColumnDefault, ColumnSpec, TableSpec};
use super::{Catalog, Charset};
use crate::model::{ColumnDefinition, SchemaChange, TableChange, TableChangeKind, TableDefinition, TableName};

pub fn quote(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

pub fn quote_table(table: &TableName) -> String {
    format!("{}.{}", quote(&table.namespace), quote(&table.name))
}

impl Catalog {
    pub(super) fn publishes_database(&self, database: &str) -> bool {
        let limited = self.publishing.only_captured_databases || self.publishing.only_captured_tables;
        database.is_empty() || !limited || self.selection.captures_namespace(database)
    }

    pub(super) fn publishes_table(&self, table: &TableName) -> bool {
        self.publishes_database(&table.namespace)
            && (!self.publishing.only_captured_tables || self.selection.captures_table(table))
    }

    pub(super) fn database_change(&self, database: &str, ddl: String) -> SchemaChange {
        SchemaChange {
            database: database.into(),
            ddl,
            published: self.publishes_database(database),
            ..Default::default()
        }
    }

    /// A statement in which Debezium sees neither a table nor a database.
    pub(super) fn plain_change(&self, database: &str, ddl: String, touched: Vec<TableName>) -> SchemaChange {
        let change = self.database_change(database, ddl);
        let published = change.published && !self.publishing.only_captured_tables;
        SchemaChange { table: Some(String::new()), touched, published, ..change }
    }

    /// `entry` is the table after the statement.
    pub(super) fn table_change(
        &self,
        kind: TableChangeKind,
        table: &TableName,
        previous: Option<&TableName>,
        entry: Option<&CatalogEntry>,
        ddl: String,
    ) -> SchemaChange {
        let definition = match entry {
            Some(CatalogEntry::Table(spec)) if self.publishing.schema_changes => Some(self.definition(spec)),
            _ => None,
        };
        let is_known = definition.is_some() || kind == TableChangeKind::Drop || !self.publishing.schema_changes;
        let change = TableChange { kind, table: table.clone(), previous: previous.cloned(), definition };
        SchemaChange {
            database: table.namespace.clone(),
            table: Some(table.name.clone()),
            ddl,
            changes: is_known.then_some(change).into_iter().collect(),
            touched: previous.into_iter().chain([table]).cloned().collect(),
            published: self.publishes_table(table),
            offset: 0,
        }
    }

    fn definition(&self, spec: &TableSpec) -> TableDefinition {
        TableDefinition {
            default_charset: self.charset_name(spec.charset),
            key: spec.key().into_iter().map(|column| spec.columns[column].name.clone()).collect(),
            columns: spec.columns.iter().map(|column| self.column_definition(column)).collect(),
            comment: spec.comment.clone().filter(|_| self.publishing.comments),
        }
    }

    fn charset_name(&self, charset: Charset) -> Option<String> {
        match charset {
            Charset::UNKNOWN => None,
            Charset::UTF8MB3 if self.server.says_utf8 => Some("utf8".into()),
            _ => Some(charset.name().into()),
        }
    }

    fn column_definition(&self, column: &ColumnSpec) -> ColumnDefinition {
        let national = column.base.has_charset() && column.type_name.starts_with('N');
        let label = |label: &String| format!("'{}'", label.replace('\\', "\\\\").replace('\'', "''"));
        ColumnDefinition {
            name: column.name.clone(),
            jdbc_type: jdbc_type(column, national),
            type_name: column.type_name.clone(),
            type_expression: column.type_name.clone(),
            charset: column
                .charset
                .and_then(|charset| if national { Some("utf8".into()) } else { self.charset_name(charset) }),
            length: reported_length(column).map(|length| length.try_into().unwrap_or(i32::MAX)),
            scale: column.scale.and_then(|scale| scale.try_into().ok()),
            optional: !column.not_null,
            auto_incremented: column.automatic,
            generated: column.automatic,
            comment: column.comment.clone().filter(|_| self.publishing.comments),
            default_expression: column.default.as_ref().map(|default| match default {
                ColumnDefault::Constant { text, .. } => text.clone(),
                ColumnDefault::Now => "1970-01-01 00:00:00".into(),
            }),
            enum_values: (!column.labels.is_empty()).then(|| column.labels.iter().map(label).collect()),
        }
    }
}

/// The constant of `java.sql.Types`.
fn jdbc_type(column: &ColumnSpec, national: bool) -> i32 {
    match (column.keyword(), column.base) {
        ("BOOL" | "BOOLEAN", _) => 16,
        ("NUMERIC", _) => 2,
        ("FLOAT" | "FLOAT4", _) => 6,
        ("REAL", _) => 7,
        ("JSON", _) => 1111,
        (_, BaseType::TinyInt | BaseType::SmallInt) => 5,
        (_, BaseType::MediumInt | BaseType::Int | BaseType::Year) => 4,
        (_, BaseType::BigInt) => -5,
        (_, BaseType::Decimal) => 3,
        (_, BaseType::Float | BaseType::Double) => 8,
        (_, BaseType::Bit) => -7,
        (_, BaseType::Date) => 91,
        (_, BaseType::Time) => 92,
        (_, BaseType::DateTime) => 93,
        (_, BaseType::Timestamp) => 2014,
        (_, BaseType::Char) if national => -15,
        (_, BaseType::VarChar) if national => -9,
        (_, BaseType::Char | BaseType::Enum | BaseType::Set) => 1,
        (_, BaseType::VarChar | BaseType::Text) => 12,
        (_, BaseType::Binary) => -2,
        (_, BaseType::VarBinary) => -3,
        (_, BaseType::Blob) => 2004,
        (
            _,
            BaseType::Json | BaseType::Geometry | BaseType::Vector | BaseType::Uuid | BaseType::Inet4 | BaseType::Inet6,
        ) => 1111,
    }
}

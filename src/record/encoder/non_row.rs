//! The records that are about no table's row: transaction boundaries, logical decoding messages, schema changes,
//! heartbeats and notifications. Each has a template, and a row of cells that its leaves name.

use super::envelope::{ConnectorPlan, SourceKind, zero};
use super::transaction::TransactionCounts;
use crate::format::{Schema, Type};
use crate::model::{
    ColumnDefinition, Message, Notification, Rows, SchemaChange, TableChange, TableChangeKind, TableDefinition,
    TableName, Value,
};
use crate::record::column::{binary_schema, push_binary};
use crate::record::template::{Data, EpochValue, Leaf, Node, RecordTemplate, Unit};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum NonRowRecord {
    Transaction,
    Message { is_counted: bool },
    SchemaChange { in_snapshot: bool },
    Heartbeat,
    Notification { topic: String },
}

fn cell(schema: Schema, index: usize) -> Data {
    Data::leaf(schema, Leaf::Cell(index))
}

fn now(schema: Schema) -> Data {
    Data::leaf(schema, Leaf::PerEpoch(EpochValue::Now(Unit::Millis)))
}

fn text(text: Option<&str>) -> Value<'_> {
    text.map_or(Value::Null, Value::Text)
}

impl NonRowRecord {
    pub fn template(&self, connector: &ConnectorPlan) -> RecordTemplate {
        match self {
            Self::Transaction => transaction(connector),
            Self::Message { is_counted } => message(connector, *is_counted),
            Self::SchemaChange { in_snapshot } => schema_change(connector, *in_snapshot),
            Self::Heartbeat => heartbeat(connector),
            Self::Notification { topic } => notification(topic),
        }
    }
}

/// A template of one of the schemas that all connectors have.
fn common(topic: &str, (key_name, key): (&str, Data), (value_name, value): (&str, Data)) -> RecordTemplate {
    let named = |data: Data, name| Some(data.named(format!("io.debezium.connector.common.{name}"), Some(1)));
    RecordTemplate::new(topic, named(key, key_name), named(value, value_name))
}

fn transaction(connector: &ConnectorPlan) -> RecordTemplate {
    let id = Data::leaf(Type::String.required(), Leaf::TransactionId);
    let table =
        Type::structure([("data_collection", Type::String.required()), ("event_count", Type::Int64.required())]);
    let value = Data::structure([
        ("status", cell(Type::String.required(), 0)),
        ("id", id.clone()),
        ("event_count", cell(Type::Int64.optional(), 1)),
        ("data_collections", cell(Type::array(table.named("event.collection").optional()).optional(), 2)),
        ("ts_ms", Data::leaf(Type::Int64.required(), Leaf::PerEpoch(EpochValue::Time(Unit::Millis)))),
    ]);
    let key = ("TransactionMetadataKey", Data::structure([("id", id)]));
    common(&connector.settings.topics.transaction, key, ("TransactionMetadataValue", value))
}

pub fn push_begin(cells: &mut Rows) {
    [Value::Text("BEGIN"), Value::Null, Value::Null].into_iter().for_each(|value| cells.push(value));
}

pub fn push_end(transaction_counts: &TransactionCounts, cells: &mut Rows) {
    cells.push(Value::Text("END"));
    cells.push(Value::Int(transaction_counts.total));
    cells.push_array_with(|cells| {
        for (table, &count) in &transaction_counts.tables {
            cells.push_array_with(|cells| {
                cells.push(Value::Text(table));
                cells.push(Value::Int(count));
            });
        }
    });
}

fn message(connector: &ConnectorPlan, is_counted: bool) -> RecordTemplate {
    let named = |data: Data, name| data.named(connector.own_schema_name(name), Some(1));
    let prefix = ("prefix", cell(Type::String.optional(), 0));
    let content = ("content", cell(binary_schema(connector.settings.values.binary).optional(), 1));
    let value = Data::structure([
        ("op", Data::text("m")),
        ("ts_ms", now(Type::Int64.optional())),
        ("source", connector.source(SourceKind::Statement, Node::text(""), Node::text(""))),
        ("transaction", connector.transaction(is_counted)),
        ("message", named(Data::structure([prefix.clone(), content]), "Message")),
    ]);
    let key = named(Data::structure([prefix]), "MessageKey");
    RecordTemplate::new(&format!("{}.message", connector.topic_prefix), Some(key), Some(named(value, "MessageValue")))
}

pub fn push_message(message: &Message, connector: &ConnectorPlan, cells: &mut Rows) {
    cells.push(Value::Text(&message.prefix));
    push_binary(&message.content, connector.settings.values.binary, cells);
}

fn heartbeat(connector: &ConnectorPlan) -> RecordTemplate {
    let key = Data::structure([("serverName", Data::text(&connector.topic_prefix))]);
    let value = Data::structure([("ts_ms", now(Type::Int64.required()))]);
    RecordTemplate {
        partition: zero(),
        ..common(&connector.settings.topics.heartbeat, ("ServerNameKey", key), ("Heartbeat", value))
    }
}

fn notification(topic: &str) -> RecordTemplate {
    let id = ("id", cell(Type::String.required(), 0));
    let value = Data::structure([
        id.clone(),
        ("type", cell(Type::String.required(), 1)),
        ("aggregate_type", cell(Type::String.required(), 2)),
        ("additional_data", cell(Type::map(Type::String.required(), Type::String.required()).optional(), 3)),
        ("timestamp", now(Type::Int64.required())),
    ]);
    common(topic, ("NotificationKey", Data::structure([id])), ("Notification", value))
}

pub fn push_notification(report: &Notification, cells: &mut Rows) {
    [&report.id, report.kind, report.aggregate_type].into_iter().for_each(|text| cells.push(Value::Text(text)));
    push_texts(report.additional_data.iter().flat_map(|(name, value)| [*name, value]), cells);
}

fn push_texts<'a>(texts: impl Iterator<Item = &'a str>, cells: &mut Rows) {
    cells.push_array_with(|cells| texts.for_each(|text| cells.push(Value::Text(text))));
}

fn schema_change(connector: &ConnectorPlan, in_snapshot: bool) -> RecordTemplate {
    let source_kind = if in_snapshot { SourceKind::Snapshot } else { SourceKind::Statement };
    let value = Data::structure([
        ("source", connector.source(source_kind, Node::Leaf(Leaf::Cell(0)), Node::Leaf(Leaf::Cell(1)))),
        ("ts_ms", now(Type::Int64.required())),
        ("databaseName", cell(Type::String.optional(), 0)),
        ("schemaName", Data::new(Type::String.optional(), Node::Null)),
        ("ddl", cell(Type::String.optional(), 2)),
        ("tableChanges", cell(Type::array(table_change_schema()).required(), 3)),
    ]);
    let key = Data::structure([("databaseName", cell(Type::String.required(), 0))]);
    let named = |data: Data, name| Some(data.named(connector.own_schema_name(name), Some(1)));
    let template =
        RecordTemplate::new(&connector.topic_prefix, named(key, "SchemaChangeKey"), named(value, "SchemaChangeValue"));
    RecordTemplate { partition: zero(), headers: connector.context_headers.clone(), ..template }
}

fn table_change_schema() -> Schema {
    let texts = || Type::array(Type::String.required()).optional();
    let column = Type::structure([
        ("name", Type::String.required()),
        ("jdbcType", Type::Int32.required()),
        ("nativeType", Type::Int32.optional()),
        ("typeName", Type::String.required()),
        ("typeExpression", Type::String.optional()),
        ("charsetName", Type::String.optional()),
        ("length", Type::Int32.optional()),
        ("scale", Type::Int32.optional()),
        ("position", Type::Int32.required()),
        ("optional", Type::Boolean.optional()),
        ("autoIncremented", Type::Boolean.optional()),
        ("generated", Type::Boolean.optional()),
        ("comment", Type::String.optional()),
        ("defaultValueExpression", Type::String.optional()),
        ("enumValues", texts()),
    ]);
    let table = Type::structure([
        ("defaultCharsetName", Type::String.optional()),
        ("primaryKeyColumnNames", texts()),
        ("columns", Type::array(column.named("io.debezium.connector.schema.Column")).required()),
        ("comment", Type::String.optional()),
    ]);
    let table = table.named("io.debezium.connector.schema.Table").optional();
    Type::structure([("type", Type::String.required()), ("id", Type::String.required()), ("table", table)])
        .named("io.debezium.connector.schema.Change")
}

pub fn push_schema_change(change: &SchemaChange, connector: &ConnectorPlan, cells: &mut Rows) {
    let ddl = &change.ddl;
    let has_masked_default = |change: &TableChange| {
        let mut columns = change.definition.iter().flat_map(|table| &table.columns);
        columns.any(|column| connector.policy.hides_default(&change.table, column))
    };
    cells.push(Value::Text(&change.database));
    cells.push(text(change.table.as_deref()));
    cells.push(if change.changes.iter().any(has_masked_default) && mentions_default(ddl) {
        Value::Null
    } else {
        Value::Text(ddl)
    });
    cells.push_array_with(|cells| {
        for change in &change.changes {
            cells.push_array_with(|cells| push_table_change(change, connector, cells));
        }
    });
}

fn mentions_default(ddl: &str) -> bool {
    ddl.as_bytes().windows(7).any(|word| word.eq_ignore_ascii_case(b"default"))
}

fn push_table_change(change: &TableChange, connector: &ConnectorPlan, cells: &mut Rows) {
    cells.push(Value::Text(match change.kind {
        TableChangeKind::Create => "CREATE",
        TableChangeKind::Alter => "ALTER",
        TableChangeKind::Drop => "DROP",
    }));
    let [database, table] = [&change.table.namespace, &change.table.name].map(|name| name.replace('"', "\"\""));
    cells.push(Value::Text(&format!("\"{database}\".\"{table}\"")));
    match &change.definition {
        Some(table) => cells.push_array_with(|cells| push_table(&change.table, table, connector, cells)),
        None => cells.push(Value::Null),
    }
}

fn push_table(name: &TableName, table: &TableDefinition, connector: &ConnectorPlan, cells: &mut Rows) {
    cells.push(text(table.default_charset.as_deref()));
    push_texts(table.key.iter().map(String::as_str), cells);
    cells.push_array_with(|cells| {
        for (position, column) in (1..).zip(&table.columns) {
            let default =
                column.default_expression.as_deref().filter(|_| !connector.policy.hides_default(name, column));
            cells.push_array_with(|cells| push_column(column, position, default, connector.settings.comments, cells));
        }
    });
    cells.push(text(table.comment.as_deref().filter(|_| connector.settings.comments)));
}

fn push_column(column: &ColumnDefinition, position: i64, default: Option<&str>, comments: bool, cells: &mut Rows) {
    let number = |number: Option<i32>| number.map_or(Value::Null, |number| Value::Int(number.into()));
    let values = [
        Value::Text(&column.name),
        Value::Int(column.jdbc_type.into()),
        Value::Null,
        Value::Text(&column.type_name),
        Value::Text(&column.type_expression),
        text(column.charset.as_deref()),
        number(column.length),
        number(column.scale),
        Value::Int(position),
        Value::Bool(column.optional),
        Value::Bool(column.auto_incremented),
        Value::Bool(column.generated),
        text(column.comment.as_deref().filter(|_| comments)),
        text(default),
    ];
    values.into_iter().for_each(|value| cells.push(value));
    match &column.enum_values {
        Some(labels) => push_texts(labels.iter().map(String::as_str), cells),
        None => cells.push(Value::Null),
    }
}

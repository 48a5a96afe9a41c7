//! The records that are about no table's row. Each has a draft, and a row of cells that its leaves name.

use super::column::{binary_schema, push_binary};
use super::context::{Leaf, Shared, Unit};
use super::envelope::{Layout, Path, zero};
use super::template::{Data, Node, RecordTemplate};
use super::transaction::TransactionCounts;
use crate::config::record::{Mask, RecordSettings};
use crate::format::{Schema, Type};
use crate::model::{
    ColumnDefinition, Message, Notification, Rows, SchemaChange, TableChange, TableChangeKind, TableDefinition,
    TableName, Value,
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Notice {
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
    Data::leaf(schema, Leaf::Shared(Shared::Now(Unit::Millis)))
}

fn text(text: Option<&str>) -> Value<'_> {
    text.map_or(Value::Null, Value::Text)
}

impl Notice {
    pub fn template(&self, layout: &Layout) -> RecordTemplate {
        match self {
            Self::Transaction => transaction(layout),
            Self::Message { is_counted } => message(layout, *is_counted),
            Self::SchemaChange { in_snapshot } => schema_change(layout, *in_snapshot),
            Self::Heartbeat => heartbeat(layout),
            Self::Notification { topic } => notification(topic),
        }
    }
}

/// A draft of one of the schemas that all connectors have.
fn common(topic: &str, (key_name, key): (&str, Data), (value_name, value): (&str, Data)) -> RecordTemplate {
    let named = |data: Data, name| Some(data.named(format!("io.debezium.connector.common.{name}"), Some(1)));
    RecordTemplate::new(topic, named(key, key_name), named(value, value_name))
}

fn transaction(layout: &Layout) -> RecordTemplate {
    let id = Data::leaf(Type::String.required(), Leaf::TransactionId);
    let table =
        Type::structure([("data_collection", Type::String.required()), ("event_count", Type::Int64.required())]);
    let value = Data::structure([
        ("status", cell(Type::String.required(), 0)),
        ("id", id.clone()),
        ("event_count", cell(Type::Int64.optional(), 1)),
        ("data_collections", cell(Type::array(table.named("event.collection").optional()).optional(), 2)),
        ("ts_ms", Data::leaf(Type::Int64.required(), Leaf::Shared(Shared::Time(Unit::Millis)))),
    ]);
    let key = ("TransactionMetadataKey", Data::structure([("id", id)]));
    common(&layout.settings.topics.transaction, key, ("TransactionMetadataValue", value))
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

fn message(layout: &Layout, is_counted: bool) -> RecordTemplate {
    let named = |data: Data, name| data.named(layout.own_schema_name(name), Some(1));
    let prefix = ("prefix", cell(Type::String.optional(), 0));
    let content = ("content", cell(binary_schema(layout.settings.values.binary).optional(), 1));
    let value = Data::structure([
        ("op", Data::text("m")),
        ("ts_ms", now(Type::Int64.optional())),
        ("source", layout.source(Path::Statement, Node::text(""), Node::text(""))),
        ("transaction", layout.transaction(is_counted)),
        ("message", named(Data::structure([prefix.clone(), content]), "Message")),
    ]);
    let key = named(Data::structure([prefix]), "MessageKey");
    RecordTemplate::new(
        &format!("{}.message", layout.connector.topic_prefix),
        Some(key),
        Some(named(value, "MessageValue")),
    )
}

pub fn push_message(message: &Message, layout: &Layout, cells: &mut Rows) {
    cells.push(Value::Text(&message.prefix));
    push_binary(&message.content, layout.settings.values.binary, cells);
}

fn heartbeat(layout: &Layout) -> RecordTemplate {
    let key = Data::structure([("serverName", Data::text(&layout.connector.topic_prefix))]);
    let value = Data::structure([("ts_ms", now(Type::Int64.required()))]);
    RecordTemplate {
        partition: zero(),
        ..common(&layout.settings.topics.heartbeat, ("ServerNameKey", key), ("Heartbeat", value))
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

fn schema_change(layout: &Layout, in_snapshot: bool) -> RecordTemplate {
    let path = if in_snapshot { Path::Snapshot } else { Path::Statement };
    let value = Data::structure([
        ("source", layout.source(path, Node::Leaf(Leaf::Cell(0)), Node::Leaf(Leaf::Cell(1)))),
        ("ts_ms", now(Type::Int64.required())),
        ("databaseName", cell(Type::String.optional(), 0)),
        ("schemaName", Data::new(Type::String.optional(), Node::Null)),
        ("ddl", cell(Type::String.optional(), 2)),
        ("tableChanges", cell(Type::array(table_change_schema()).required(), 3)),
    ]);
    let key = Data::structure([("databaseName", cell(Type::String.required(), 0))]);
    let named = |data: Data, name| Some(data.named(layout.own_schema_name(name), Some(1)));
    let template = RecordTemplate::new(
        &layout.connector.topic_prefix,
        named(key, "SchemaChangeKey"),
        named(value, "SchemaChangeValue"),
    );
    RecordTemplate { partition: zero(), headers: layout.context_headers.clone(), ..template }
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

pub fn push_schema_change(change: &SchemaChange, settings: &RecordSettings, cells: &mut Rows) {
    let ddl = &change.ddl;
    let has_masked_default = |change: &TableChange| {
        let mut columns = change.definition.iter().flat_map(|table| &table.columns);
        columns.any(|column| hides_default(&change.table, column, settings))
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
            cells.push_array_with(|cells| push_table_change(change, settings, cells));
        }
    });
}

/// Most rows hold a column's default, so a mask hides that too.
fn hides_default(table: &TableName, column: &ColumnDefinition, settings: &RecordSettings) -> bool {
    let hides = |default: &String| match settings.columns.mask_of([format!("{table}.{}", column.name)]) {
        Some(&Mask::Truncate(limit)) => default.len() > limit,
        mask => mask.is_some(),
    };
    column.default_expression.as_ref().is_some_and(hides)
}

fn mentions_default(ddl: &str) -> bool {
    ddl.as_bytes().windows(7).any(|word| word.eq_ignore_ascii_case(b"default"))
}

fn push_table_change(change: &TableChange, settings: &RecordSettings, cells: &mut Rows) {
    cells.push(Value::Text(match change.kind {
        TableChangeKind::Create => "CREATE",
        TableChangeKind::Alter => "ALTER",
        TableChangeKind::Drop => "DROP",
    }));
    let [database, table] = [&change.table.namespace, &change.table.name].map(|name| name.replace('"', "\"\""));
    cells.push(Value::Text(&format!("\"{database}\".\"{table}\"")));
    match &change.definition {
        Some(table) => cells.push_array_with(|cells| push_table(&change.table, table, settings, cells)),
        None => cells.push(Value::Null),
    }
}

fn push_table(name: &TableName, table: &TableDefinition, settings: &RecordSettings, cells: &mut Rows) {
    cells.push(text(table.default_charset.as_deref()));
    push_texts(table.key.iter().map(String::as_str), cells);
    cells.push_array_with(|cells| {
        for (position, column) in (1..).zip(&table.columns) {
            let default = column.default_expression.as_deref().filter(|_| !hides_default(name, column, settings));
            cells.push_array_with(|cells| push_column(column, position, default, settings.comments, cells));
        }
    });
    cells.push(text(table.comment.as_deref().filter(|_| settings.comments)));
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

//! Rows as documents.

use std::fmt::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value as Json, json};

use crate::format::iso8601;
use crate::model::{Kind, Row, Table, Value};

const MAX_ID_BYTES: usize = 512;
const HASHED: &str = "sha256:";

/// The columns whose values the row has.
pub fn fields(table: &Table, row: Row<'_>) -> Map<String, Json> {
    let known = table.columns.iter().zip(row.iter()).filter(|(_, value)| value.is_known());
    known.map(|(column, value)| (column.name.clone(), field(value, &column.kind))).collect()
}

/// A key of one column is its text, and one of several a JSON array. What cannot be an `_id` is hashed.
pub fn id(table: &Table, row: Row<'_>) -> String {
    let parts: Vec<_> = table.key.iter().map(|&column| field(row.get(column), &table.columns[column].kind)).collect();
    let id = match &parts[..] {
        [Json::String(text)] => text.clone(),
        [other] => other.to_string(),
        _ => Json::from(parts).to_string(),
    };
    if id.is_empty() || id.len() > MAX_ID_BYTES || id.starts_with(HASHED) {
        return format!("{HASHED}{}", hex::encode(openssl::sha::sha256(id.as_bytes())));
    }
    id
}

/// Left to itself, the server would guess these types from the first value, and reject later ones.
pub fn mappings(table: &Table) -> Json {
    let properties = table.columns.iter().filter_map(|column| {
        let name = match column.kind {
            Kind::Float | Kind::Double | Kind::Decimal { .. } | Kind::Money | Kind::UInt64 => "double",
            Kind::Date | Kind::Timestamp { .. } | Kind::ZonedTimestamp { .. } => "date",
            _ => return None,
        };
        Some((column.name.clone(), json!({"type": name, "ignore_malformed": true})))
    });
    json!({"mappings": {"date_detection": false, "properties": Map::from_iter(properties)}})
}

fn field(value: Value<'_>, kind: &Kind) -> Json {
    let mut text = String::new();
    match value {
        Value::Null | Value::Absent | Value::Unchanged => return Json::Null,
        Value::Bool(value) => return value.into(),
        Value::Int(value) => return value.into(),
        Value::UInt(value) => return value.into(),
        Value::Float(value) if value.is_finite() => return value.into(),
        Value::Double(value) if value.is_finite() => return value.into(),
        Value::Array(items) => return items.iter().map(|item| field(item, kind)).collect(),
        Value::Float(value) => text = value.to_string().replace("inf", "Infinity"),
        Value::Double(value) => text = value.to_string().replace("inf", "Infinity"),
        // As a number, a decimal would be rounded when the server merges an update into its document.
        Value::Decimal(value) | Value::Text(value) => text.push_str(value),
        Value::Inexact(value) => text.push_str(value.text()),
        Value::Bytes(bytes) => BASE64_STANDARD.encode_string(bytes, &mut text),
        Value::Date(i32::MAX) | Value::Timestamp(i64::MAX) => text.push_str("infinity"),
        Value::Date(i32::MIN) | Value::Timestamp(i64::MIN) => text.push_str("-infinity"),
        Value::Date(days) => iso8601::date(days.into(), &mut text),
        Value::Timestamp(micros) => {
            iso8601::timestamp(micros, 0, &mut text);
            text.extend(matches!(kind, Kind::ZonedTimestamp { .. }).then_some('Z'));
        }
        Value::Time(micros) => {
            iso8601::duration(micros, &mut text);
            text.extend((*kind == Kind::ZonedTime).then_some('Z'));
        }
        Value::Interval(span) => {
            _ = write!(text, "{} mons {} days ", span.months, span.days);
            iso8601::duration(span.micros, &mut text);
        }
    }
    text.into()
}

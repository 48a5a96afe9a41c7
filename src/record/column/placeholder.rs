//! What stands for a TOAST value that an update left alone.

use openssl::hash::{MessageDigest, hash};

use super::convert::Conversion;
use super::unfit::ValueContext;
use crate::format::{Constant, Schema, Type};
use crate::model::{Rows, Value};

/// A type that has no standard placeholder has been re-selected, so it comes here only if its row is gone. Where unfit
/// values are tolerated it is null, as in Debezium's records.
pub fn push(placeholder: &[u8], conversion: &Conversion, schema: &Schema, context: ValueContext<'_>, rows: &mut Rows) {
    if push_standard(placeholder, conversion, schema, context, rows).is_some() {
        return;
    }
    if has_room(schema) && !context.unfit_log.are_tolerated() {
        return write_in_any_schema(placeholder, schema, rows);
    }
    context.push_null_for_unfit("an unchanged TOAST value that was not selected again", rows);
}

/// Whether the schema can hold many bytes in some form.
fn has_room(schema: &Schema) -> bool {
    match &schema.kind {
        Type::String | Type::Bytes | Type::Map(..) => true,
        Type::Array(item) => !matches!(item.kind, Type::Array(_) | Type::Struct(_)) || has_room(item),
        Type::Struct(fields) => fields.iter().any(|field| has_room(&field.schema)),
        _ => false,
    }
}

/// Spells the placeholder's bytes in any schema, as Debezium does in an array of integers.
fn write_in_any_schema(placeholder: &[u8], schema: &Schema, rows: &mut Rows) {
    let bytes = || placeholder.iter().map(|&byte| byte as i8);
    match &schema.kind {
        Type::String => rows.push(Value::Text(&String::from_utf8_lossy(placeholder))),
        Type::Bytes => rows.push(Value::Bytes(placeholder)),
        Type::Struct(fields) => {
            rows.push_array_with(|rows| {
                fields.iter().for_each(|field| write_in_any_schema(placeholder, &field.schema, rows))
            });
        }
        Type::Map(key, value) => rows.push_array_with(|rows| {
            for (index, byte) in (0..=i8::MAX).zip(bytes()) {
                push_number(index, &key.kind, rows);
                push_number(byte, &value.kind, rows);
            }
        }),
        Type::Array(item) if has_room(item) => {
            rows.push_array_with(|rows| write_in_any_schema(placeholder, item, rows))
        }
        Type::Array(item) if item.kind == Type::Boolean => rows.push_array_with(|rows| {
            bytes().for_each(|byte| (0..8).rev().for_each(|bit| push_number(byte >> bit & 1, &item.kind, rows)));
        }),
        Type::Array(item) => rows.push_array_with(|rows| bytes().for_each(|byte| push_number(byte, &item.kind, rows))),
        _ if schema.optional => rows.push(Value::Null),
        kind => push_number(0, kind, rows),
    }
}

fn push_number(number: i8, kind: &Type, rows: &mut Rows) {
    match kind {
        Type::Boolean => rows.push(Value::Bool(number != 0)),
        Type::Float => rows.push(Value::Float(number.into())),
        Type::Double => rows.push(Value::Double(number.into())),
        Type::Decimal { scale } if *scale > 0 => {
            rows.push(Value::Decimal(&format!("{number}.{}", "0".repeat(scale.unsigned_abs() as usize))));
        }
        Type::Decimal { .. } => rows.push(Value::Decimal(&number.to_string())),
        Type::String => rows.push(Value::Text(&number.to_string())),
        _ => rows.push(Value::Int(number.into())),
    }
}

/// Pushes nothing where the type has no placeholder that consumers of Debezium's records know.
pub fn push_standard(
    placeholder: &[u8],
    conversion: &Conversion,
    schema: &Schema,
    context: ValueContext<'_>,
    rows: &mut Rows,
) -> Option<()> {
    let text = String::from_utf8_lossy(placeholder);
    let push_pair = |rows: &mut Rows| rows.push_array_with(|rows| (0..2).for_each(|_| rows.push(Value::Text(&text))));
    let item = if let Type::Array(item) = &schema.kind { Some(item) } else { None };
    match (conversion, &schema.kind, item.map(|item| &item.kind)) {
        (Conversion::MapAsJson, ..) => conversion.push(Constant::with(push_pair).get(), context, rows),
        (_, Type::Map(..), _) => push_pair(rows),
        (_, Type::String, _) if schema.name.as_deref() == Some("io.debezium.data.Uuid") => {
            rows.push(Value::Text(&name_based_uuid(placeholder)));
        }
        (_, Type::String, _) => rows.push(Value::Text(&text)),
        (_, Type::Bytes, _) => rows.push(Value::Bytes(placeholder)),
        (_, _, Some(Type::Int16 | Type::Int32 | Type::Int64)) => {
            rows.push_array_with(|rows| {
                placeholder.iter().for_each(|&byte| rows.push(Value::Int((byte as i8).into())))
            });
        }
        (Conversion::Array(conversion), Type::Array(item), Some(Type::String | Type::Bytes | Type::Map(..))) => {
            rows.push_array_with(|rows| push(placeholder, conversion, item, context, rows));
        }
        _ => return None,
    }
    Some(())
}

fn name_based_uuid(name: &[u8]) -> String {
    let digest = hash(MessageDigest::md5(), name).ok().and_then(|digest| (*digest).try_into().ok());
    uuid::Builder::from_md5_bytes(digest.unwrap_or_default()).into_uuid().to_string()
}

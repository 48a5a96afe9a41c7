//! What stands for a TOAST value that an update left alone.

use openssl::hash::{MessageDigest, hash};

use super::convert::{Conversion, Reading};
use crate::format::{Constant, Schema, Type};
use crate::model::{Rows, Value};

pub fn push(placeholder: &[u8], conversion: &Conversion, schema: &Schema, reading: Reading<'_>, rows: &mut Rows) {
    if offer(placeholder, conversion, schema, reading, rows).is_none() {
        reading.lose(
            "has an unchanged TOAST value and no room for a placeholder, so it is published as null. \
             Set REPLICA IDENTITY FULL, or re-select the column with the post processor",
            rows,
        );
    }
}

/// Pushes nothing where the schema has no room for a placeholder.
pub fn offer(
    placeholder: &[u8],
    conversion: &Conversion,
    schema: &Schema,
    reading: Reading<'_>,
    rows: &mut Rows,
) -> Option<()> {
    let text = String::from_utf8_lossy(placeholder);
    let push_pair = |rows: &mut Rows| rows.push_array_with(|rows| (0..2).for_each(|_| rows.push(Value::Text(&text))));
    let item = if let Type::Array(item) = &schema.kind { Some(item) } else { None };
    match (conversion, &schema.kind, item.map(|item| &item.kind)) {
        (Conversion::MapAsJson, ..) => conversion.push(Constant::with(push_pair).get(), reading, rows),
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
            rows.push_array_with(|rows| push(placeholder, conversion, item, reading, rows));
        }
        _ => return None,
    }
    Some(())
}

fn name_based_uuid(name: &[u8]) -> String {
    let digest = hash(MessageDigest::md5(), name).ok().and_then(|digest| (*digest).try_into().ok());
    uuid::Builder::from_md5_bytes(digest.unwrap_or_default()).into_uuid().to_string()
}

//! The wal2json plugin in its second format, which has a JSON object a row.

use bytes::Bytes;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::message::{Begin, Message, RelationId};
use super::named_row::{Code, Datum, Declaration, Field, NamedRow};
use crate::client::postgres::{Lsn, sql};
use crate::model::{Error, Result, TableName};
use crate::source::postgres::charset::Charset;
use crate::source::postgres::types;

pub const OPTIONS: [(&str, &str); 6] = [
    ("format-version", "2"),
    ("include-xids", "true"),
    ("include-timestamp", "true"),
    ("include-lsn", "true"),
    ("include-type-oids", "true"),
    ("include-not-null", "true"),
];

#[derive(Deserialize)]
struct Object<'a> {
    action: char,
    xid: Option<u32>,
    timestamp: Option<&'a str>,
    lsn: Option<Lsn>,
    schema: Option<String>,
    table: Option<String>,
    #[serde(default, borrow)]
    columns: Vec<JsonColumn<'a>>,
    #[serde(default, borrow)]
    identity: Vec<JsonColumn<'a>>,
    transactional: Option<bool>,
    prefix: Option<String>,
    content: Option<String>,
}

#[derive(Deserialize)]
struct JsonColumn<'a> {
    name: String,
    #[serde(rename = "type")]
    type_name: String,
    typeoid: u32,
    #[serde(borrow)]
    value: &'a RawValue,
    optional: Option<bool>,
}

/// Gives the bytes that a parsed string stands for.
type ToBytes = fn(String) -> Bytes;

/// The JSON is in the database's encoding, and a logical message's content in none. Where it is not UTF-8, each byte
/// is parsed as one character.
pub fn decode(payload: &[u8], charset: &Charset) -> Result<Message> {
    let widened: String;
    let (json, to_bytes): (&str, ToBytes) = match simdutf8::basic::from_utf8(payload) {
        Ok(json) => (json, Bytes::from),
        Err(_) => {
            widened = payload.iter().copied().map(char::from).collect();
            (&widened, |text| text.chars().map(|byte| byte as u8).collect())
        }
    };
    // The parser's own words may quote a value, so only its place is reported.
    let object = serde_json::from_str(json)
        .map_err(|error| Error::undecodable(format_args!("wal2json's message, at byte {}", error.column())))?;
    convert(object, to_bytes, charset).ok_or_else(|| Error::undecodable("a wal2json message that lacks a part"))
}

fn convert(object: Object<'_>, to_bytes: ToBytes, charset: &Charset) -> Option<Message> {
    let table =
        object.schema.zip(object.table).map(|(schema, name)| to_bytes(sql::table(&TableName::new(schema, name))));
    let operation = match object.action {
        'I' => Code::Insert,
        'U' => Code::Update,
        'D' => Code::Delete,
        'B' => {
            let time = types::parse_zoned_timestamp(object.timestamp?)?;
            return Some(Message::Begin(Begin { xid: object.xid?, time, commit: Some(object.lsn?) }));
        }
        'C' => return Some(Message::Commit),
        'T' => return Some(Message::Truncate(vec![RelationId::Name(charset.name(&table?).into())])),
        'M' => {
            let prefix = charset.name(&to_bytes(object.prefix?));
            let content = to_bytes(object.content?).into();
            return Some(Message::Logical { transactional: object.transactional?, prefix, content });
        }
        _ => return None,
    };
    let declaration =
        |entry: JsonColumn<'_>| Some(Declaration { type_name: to_bytes(entry.type_name), nullable: entry.optional? });
    let field = |entry| field(entry, to_bytes);
    let row = NamedRow {
        table: Some(table?),
        operation: Some(operation.into()),
        new: object.columns.iter().map(field).collect::<Option<_>>()?,
        old: object.identity.iter().map(field).collect::<Option<_>>()?,
        declarations: object.columns.into_iter().map(declaration).collect::<Option<_>>()?,
        ..NamedRow::default()
    };
    Some(Message::NamedChange(row.with_utf8_names(charset)))
}

fn field(entry: &JsonColumn<'_>, to_bytes: ToBytes) -> Option<Field> {
    let text = match entry.value.get() {
        "null" => None,
        quoted if quoted.starts_with('"') => Some(serde_json::from_str(quoted).ok()?),
        bare => Some(bare.to_owned()),
    };
    Some(Field {
        name: Some(to_bytes(sql::identifier(&entry.name))),
        type_oid: Some(entry.typeoid.into()),
        datum: text.map(|text| Datum::Text(to_bytes(text))),
    })
}

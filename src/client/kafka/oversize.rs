//! Records that are too large for their topic.

use serde::Deserialize;
use serde_json::{Value, json};

use super::describe::Settings;
use crate::model::{Error, Record};

/// The most that Kafka's format adds to a record's key and value, to a header, and to a batch.
const RECORD_FRAMING: usize = 36;
const HEADER_FRAMING: usize = 10;
const BATCH_FRAMING: usize = 61;
/// What the records of a batch may take under Kafka's own `message.max.bytes`.
pub const DEFAULT_BATCH_LIMIT: usize = (1 << 20) + 12 - BATCH_FRAMING;
const SHOWN_KEY_CHARACTERS: usize = 200;

/// What the records of a batch may take in a topic with these settings.
pub fn batch_limit(topic: &Settings) -> Option<usize> {
    Some(topic.get("max.message.bytes")?.parse::<usize>().ok()?.saturating_sub(BATCH_FRAMING))
}

#[inline]
pub fn size(record: Record<'_>) -> usize {
    let length = |part: Option<&[u8]>| part.map_or(0, <[u8]>::len);
    let headers: usize = record.headers().map(|header| HEADER_FRAMING + header.name.len() + length(header.value)).sum();
    RECORD_FRAMING + length(record.key) + length(record.value) + headers
}

pub fn describe(topic: &str, key: Option<&[u8]>, value: Option<&[u8]>, size: usize) -> String {
    let source = source(value);
    let table = source["table"].as_str().map(|table| format!("the table {table}, ")).unwrap_or_default();
    format!("a record of {size} bytes ({table}the topic {topic}, the key {})", shown(key).as_deref().unwrap_or("null"))
}

pub fn error(record: Record<'_>, limit: usize) -> Error {
    Error::fatal(
        format!(
            "{} is too large for Kafka, which takes {limit}",
            describe(record.topic, record.key, record.value, size(record))
        ),
        "Raise both producer.max.request.size and the topic's max.message.bytes, or leave the large column out. \
         To go on without the record, set errors.tolerance=all and errors.deadletterqueue.topic.name",
    )
}

/// The value that stands for the record on the dead-letter topic.
pub fn stub(record: Record<'_>, limit: usize) -> Vec<u8> {
    let stub = json!({
        "error": "record too large",
        "topic": &**record.topic,
        "key": shown(record.key),
        "size": size(record),
        "limit": limit,
        "source": source(record.value),
    });
    stub.to_string().into()
}

/// The start of a key, without the schema that may be embedded in it.
fn shown(key: Option<&[u8]>) -> Option<String> {
    let key = key?;
    let text = match serde_json::from_slice::<Value>(key) {
        Ok(Value::Object(parts))
            if parts.len() == 2 && parts.contains_key("schema") && parts.contains_key("payload") =>
        {
            parts["payload"].to_string()
        }
        _ => String::from_utf8_lossy(key).replace(char::is_control, " "),
    };
    Some(text.chars().take(SHOWN_KEY_CHARACTERS).collect())
}

/// The `source` block of a change event in JSON, else null.
fn source(value: Option<&[u8]>) -> Value {
    #[derive(Deserialize)]
    struct Event {
        op: Option<String>,
        source: Option<Value>,
        payload: Option<Box<Event>>,
    }
    let event = value.and_then(|value| serde_json::from_slice::<Event>(value).ok());
    let event = event.map(|mut event| event.payload.take().map_or(event, |payload| *payload));
    event
        .and_then(|event| event.op.and(event.source))
        .filter(|source| source.get("connector").is_some())
        .unwrap_or_default()
}

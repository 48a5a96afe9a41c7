//! The names of topics, schemas and fields. Debezium replaces UTF-16 units, so a character beyond U+FFFF counts twice.

use crate::config::record::{Adjustment, Topics};
use crate::model::TableName;

/// Kafka's limit.
const LONGEST_TOPIC: usize = 249;

/// The topic as the table's name spells it, and as Kafka can take it.
pub fn topic(prefix: &str, topics: &Topics, table: &TableName) -> (String, String) {
    let namespace = if topics.with_namespace { &table.namespace } else { "" };
    let parts: Vec<_> = [prefix, namespace, &table.name].into_iter().filter(|part| !part.trim().is_empty()).collect();
    let spelt = parts.join(&topics.delimiter);
    let mut topic = replace(&spelt, topics.unicode, |_, character| {
        character.is_ascii_alphanumeric() || matches!(character, '.' | '-')
    });
    topic.truncate(LONGEST_TOPIC);
    (spelt, topic)
}

pub fn schema(name: &str, mode: Adjustment) -> String {
    adjust(name, mode, true)
}

pub fn field(name: &str, mode: Adjustment) -> String {
    adjust(name, mode, false)
}

fn adjust(name: &str, mode: Adjustment, dots: bool) -> String {
    let is_valid = |index, character: char| {
        character.is_ascii_alphabetic() || (index > 0 && (character.is_ascii_digit() || (dots && character == '.')))
    };
    match mode {
        Adjustment::None => name.into(),
        Adjustment::Avro if name.starts_with(|first: char| first.is_ascii_digit()) => {
            replace(&format!("_{name}"), false, is_valid)
        }
        Adjustment::Avro => replace(name, false, is_valid),
        Adjustment::AvroUnicode => replace(name, true, is_valid),
    }
}

fn replace(name: &str, unicode: bool, is_valid: impl Fn(usize, char) -> bool) -> String {
    let mut result = String::new();
    for (index, unit) in name.encode_utf16().enumerate() {
        match char::from_u32(unit.into()).filter(|&character| is_valid(index, character)) {
            Some(character) => result.push(character),
            None if !unicode => result.push('_'),
            // Debezium pads only codes of up to two digits, and always with two zeros.
            None if unit <= 0xFF => result.push_str(&format!("_u00{unit:x}")),
            None => result.push_str(&format!("_u{unit:x}")),
        }
    }
    result
}

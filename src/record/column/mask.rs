//! Masks, hashes and truncation.

use openssl::hash::Hasher;
use secrecy::ExposeSecret;

use super::loss;
use crate::config::record::{Hash, Mask};
use crate::format::Schema;
use crate::model::{Column, Kind, Rows, Value};

#[derive(Debug)]
pub enum Masking {
    Stars(String),
    Hash(Box<Hashing>),
    Truncate(usize),
}

impl Masking {
    /// `None` where no value of the column is long enough to be cut.
    pub fn new(mask: &Mask, column: &Column) -> Option<Self> {
        let length =
            column.source_type.length.filter(|&length| length > 0).map_or(usize::MAX, |length| length as usize);
        match mask {
            &Mask::Truncate(limit) => (length > limit).then_some(Self::Truncate(limit)),
            Mask::Stars(count) => Some(Self::Stars("*".repeat(*count))),
            Mask::Hash(hash) => Some(Self::Hash(Hashing { hash: hash.clone(), length }.into())),
        }
    }

    /// Pushes a value of the model, masked.
    pub fn push(&self, value: Value<'_>, rows: &mut Rows) {
        match self {
            _ if !value.is_known() => rows.push(value),
            Self::Stars(stars) => rows.push(Value::Text(stars)),
            Self::Hash(hashing) => hashing.push(value, rows),
            Self::Truncate(limit) => rows.push(truncate(value, *limit)),
        }
    }

    /// Marks the schema too. `None` where the mask does not change this column's values.
    pub fn plan(mask: &Mask, column: &Column, label: &str, schema: &mut Schema) -> Option<Self> {
        let masking = Self::new(mask, column)?;
        if let Self::Truncate(limit) = masking {
            schema.parameters.push(("truncateLength", limit.to_string()));
            return (!matches!(column.kind, Kind::Bits { .. })).then_some(masking);
        }
        schema.parameters.push(("masked", "true".into()));
        let is_text = matches!(column.kind, Kind::Text | Kind::Enum { .. } | Kind::Set { .. });
        if !is_text {
            loss::mention(label, "is not text, so its mask does not hide it. Put it in column.exclude.list instead");
        }
        is_text.then_some(masking)
    }
}

/// Counts UTF-16 units as Java does, but does not split a surrogate pair.
pub fn truncate(value: Value<'_>, limit: usize) -> Value<'_> {
    match value {
        Value::Text(text) if text.len() > limit => {
            let mut units = 0;
            let end = text.find(|character: char| {
                units += character.len_utf16();
                units > limit
            });
            Value::Text(&text[..end.unwrap_or(text.len())])
        }
        Value::Bytes(bytes) => Value::Bytes(bytes.get(..limit).unwrap_or(bytes)),
        _ => value,
    }
}

#[derive(Debug)]
pub struct Hashing {
    hash: Hash,
    /// The column's length, to which the digits are cut.
    length: usize,
}

impl Hashing {
    pub fn push(&self, value: Value<'_>, rows: &mut Rows) {
        let digits = if let Value::Text(text) = value { self.digits(text) } else { None };
        rows.push(digits.as_deref().map_or(Value::Null, |digits| truncate(Value::Text(digits), self.length)));
    }

    fn digits(&self, text: &str) -> Option<String> {
        let mut hasher = Hasher::new(self.hash.digest()?).ok()?;
        hasher.update(self.hash.salt.expose_secret().as_bytes()).ok()?;
        if self.hash.serialized { hasher.update(&serialized(text)) } else { hasher.update(text.as_bytes()) }.ok()?;
        hasher.finish().ok().map(hex::encode)
    }
}

/// A string in Java's object serialization: a header, a length, and UTF-16 units each in the manner of UTF-8.
fn serialized(text: &str) -> Vec<u8> {
    let mut body = Vec::with_capacity(text.len());
    for unit in text.encode_utf16() {
        let tail = |shift: u16| 0x80 | (unit >> shift & 0x3F) as u8;
        match unit {
            1..0x80 => body.push(unit as u8),
            0 | 0x80..0x800 => body.extend([0xC0 | (unit >> 6) as u8, tail(0)]),
            _ => body.extend([0xE0 | (unit >> 12) as u8, tail(6), tail(0)]),
        }
    }
    match u16::try_from(body.len()) {
        Ok(length) => [b"\xAC\xED\x00\x05\x74".as_slice(), &length.to_be_bytes(), &body].concat(),
        Err(_) => [b"\xAC\xED\x00\x05\x7C".as_slice(), &(body.len() as u64).to_be_bytes(), &body].concat(),
    }
}

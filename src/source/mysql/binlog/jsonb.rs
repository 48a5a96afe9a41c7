//! MySQL's binary JSON as compact text, with keys in their stored order.

use std::fmt::Write;

use base64::Engine;

use super::{decimal, temporal};
use crate::client::mysql::cursor::{Cursor, Decoded, Malformed, utf8};
use crate::source::mysql::catalog::datetime::spell_time;

/// The server refuses documents nested deeper than 100.
pub const MAX_DEPTH: usize = 128;
/// The longest text for its bytes is a tiny double's, at about 100 to 1. More takes entries that share their values.
const MAX_GROWTH: usize = 128;

pub const MALFORMED: Malformed = Malformed("a binary JSON document");

const SMALL_OBJECT: u8 = 0;
const LARGE_OBJECT: u8 = 1;
const SMALL_ARRAY: u8 = 2;
const LARGE_ARRAY: u8 = 3;
const LITERAL: u8 = 4;
const INT16: u8 = 5;
const UINT16: u8 = 6;
const INT32: u8 = 7;
const UINT32: u8 = 8;
const INT64: u8 = 9;
const UINT64: u8 = 10;
const DOUBLE: u8 = 11;
const STRING: u8 = 12;
const OPAQUE: u8 = 15;

/// A value's type, and the bytes from its start on.
#[derive(Clone, Copy)]
pub struct BinaryValue<'a>(u8, &'a [u8]);

impl<'a> BinaryValue<'a> {
    /// The server reads an empty value as `null`.
    pub fn of(document: &'a [u8]) -> Self {
        document.split_first().map_or(Self(LITERAL, &[0]), |(&kind, content)| Self(kind, content))
    }

    pub fn container(self) -> Decoded<Option<Container<'a>>> {
        let Self(kind @ SMALL_OBJECT..=LARGE_ARRAY, content) = self else { return Ok(None) };
        let word = if matches!(kind, SMALL_OBJECT | SMALL_ARRAY) { 2 } else { 4 };
        let is_object = matches!(kind, SMALL_OBJECT | LARGE_OBJECT);
        let mut input = Cursor(content);
        let count = input.uint(word)? as usize;
        let size = input.uint(word)? as usize;
        let keys = Cursor(input.take(if is_object { count * (word + 2) } else { 0 })?);
        let values = Cursor(input.take(count * (word + 1))?);
        Ok(Some(Container { is_object, word, content: Cursor(content).take(size)?, keys, values }))
    }
}

/// An object's or an array's entries, which point into its content.
pub struct Container<'a> {
    pub is_object: bool,
    word: usize,
    content: &'a [u8],
    keys: Cursor<'a>,
    values: Cursor<'a>,
}

impl<'a> Container<'a> {
    /// The next key and value; an array's keys are empty.
    pub fn next(&mut self) -> Decoded<Option<(&'a str, BinaryValue<'a>)>> {
        let Ok(kind) = self.values.u8() else { return Ok(None) };
        let from = |offset: u64| self.content.get(offset as usize..).ok_or(MALFORMED);
        let mut key = "";
        if self.is_object {
            key = utf8(Cursor(from(self.keys.uint(self.word)?)?).take(self.keys.u16()?.into())?)?;
        }
        let inline = matches!(kind, LITERAL | INT16 | UINT16) || (self.word == 4 && matches!(kind, INT32 | UINT32));
        let content = if inline { self.values.take(self.word)? } else { from(self.values.uint(self.word)?)? };
        Ok(Some((key, BinaryValue(kind, content))))
    }
}

pub fn write(document: &[u8], text: &mut String) -> Decoded<()> {
    Writer::new(document.len(), text).value(BinaryValue::of(document), 0)
}

pub struct Writer<'t> {
    pub text: &'t mut String,
    max_length: usize,
}

impl<'t> Writer<'t> {
    /// For text that comes from `stored` bytes.
    pub fn new(stored: usize, text: &'t mut String) -> Self {
        Self { max_length: text.len() + (stored + 1) * MAX_GROWTH, text }
    }

    pub fn value(&mut self, value: BinaryValue<'_>, depth: usize) -> Decoded<()> {
        if depth > MAX_DEPTH {
            return Err(Malformed("a JSON document that nests deeper than the limit of 128"));
        }
        if self.text.len() > self.max_length {
            return Err(MALFORMED);
        }
        let Some(mut container) = value.container()? else { return self.scalar(value) };
        self.text.push(if container.is_object { '{' } else { '[' });
        let mut first = true;
        while let Some((key, value)) = container.next()? {
            self.entry(std::mem::take(&mut first), container.is_object.then_some(key));
            self.value(value, depth + 1)?;
        }
        self.text.push(if container.is_object { '}' } else { ']' });
        Ok(())
    }

    /// What goes ahead of a container's value.
    pub fn entry(&mut self, first: bool, key: Option<&str>) {
        if !first {
            self.text.push(',');
        }
        if let Some(key) = key {
            self.string(key);
            self.text.push(':');
        }
    }

    fn scalar(&mut self, BinaryValue(kind, content): BinaryValue<'_>) -> Decoded<()> {
        let mut input = Cursor(content);
        match kind {
            LITERAL => self.text.push_str(["null", "true", "false"].get(usize::from(input.u8()?)).ok_or(MALFORMED)?),
            INT16 => self.integer(input.u16()? as i16),
            UINT16 => self.integer(input.u16()?),
            INT32 => self.integer(input.u32()? as i32),
            UINT32 => self.integer(input.u32()?),
            INT64 => self.integer(input.u64()? as i64),
            UINT64 => self.integer(input.u64()?),
            DOUBLE => self.double(f64::from_bits(input.u64()?))?,
            STRING => self.string(utf8(sized(&mut input)?)?),
            OPAQUE => self.opaque(input.u8()?, sized(&mut input)?)?,
            _ => return Err(MALFORMED),
        }
        Ok(())
    }

    fn integer(&mut self, number: impl itoa::Integer) {
        self.text.push_str(itoa::Buffer::new().format(number));
    }

    /// The shortest text where Java's has no exponent, and else the exact decimal.
    fn double(&mut self, number: f64) -> Decoded<()> {
        if !number.is_finite() {
            return Err(MALFORMED);
        }
        if number == 0.0 || (1e-3..1e7).contains(&number.abs()) {
            self.text.push_str(zmij::Buffer::new().format_finite(number));
        } else {
            // A double has as many decimal places as binary ones.
            let exponent = (number.to_bits() >> 52 & 0x7ff) as usize;
            let exact = format!("{number:.places$}", places = 1075_usize.saturating_sub(exponent).max(1));
            self.text.push_str(exact.trim_end_matches('0').trim_end_matches('.'));
        }
        Ok(())
    }

    fn string(&mut self, mut rest: &str) {
        self.text.push('"');
        while let Some(at) = rest.bytes().position(|byte| byte < 0x20 || byte == b'"' || byte == b'\\') {
            self.text.push_str(&rest[..at]);
            match rest.as_bytes()[at] {
                b'"' => self.text.push_str("\\\""),
                b'\\' => self.text.push_str("\\\\"),
                b'\x08' => self.text.push_str("\\b"),
                b'\x0c' => self.text.push_str("\\f"),
                b'\n' => self.text.push_str("\\n"),
                b'\r' => self.text.push_str("\\r"),
                b'\t' => self.text.push_str("\\t"),
                control => _ = write!(self.text, "\\u{control:04X}"),
            }
            rest = &rest[at + 1..];
        }
        self.text.push_str(rest);
        self.text.push('"');
    }

    /// A value of a column type, spelled as SELECT does.
    fn opaque(&mut self, column_type: u8, content: &[u8]) -> Decoded<()> {
        const TIMESTAMP: u8 = 7;
        const DATE: u8 = 10;
        const TIME: u8 = 11;
        const DATETIME: u8 = 12;
        const DECIMAL: u8 = 246;
        let mut input = Cursor(content);
        if column_type == DECIMAL {
            let precision = input.u8()?;
            let scale = input.u8()?;
            return decimal::write(input.0, precision, scale, self.text);
        }
        self.text.push('"');
        if matches!(column_type, TIMESTAMP | DATE | TIME | DATETIME) {
            let packed = input.u64()? as i64;
            let fields = packed.unsigned_abs() >> 24;
            let micros = packed.unsigned_abs() & 0xff_ffff;
            match column_type {
                DATE => temporal::civil(fields, micros).spell(None, self.text),
                TIME => spell_time(packed.signum() * temporal::clock(fields, micros), 6, self.text),
                _ => temporal::civil(fields, micros).spell(Some(6), self.text),
            }
        } else {
            _ = write!(self.text, "base64:type{column_type}:");
            for (index, line) in content.chunks(57).enumerate() {
                self.text.push_str(if index > 0 { "\\n" } else { "" });
                base64::engine::general_purpose::STANDARD.encode_string(line, self.text);
            }
        }
        self.text.push('"');
        Ok(())
    }
}

/// Bytes that follow their length, which is given seven bits at a time.
fn sized<'a>(input: &mut Cursor<'a>) -> Decoded<&'a [u8]> {
    let mut length = 0;
    for shift in (0..35).step_by(7) {
        let byte = input.u8()?;
        length |= usize::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return input.take(length);
        }
    }
    Err(MALFORMED)
}

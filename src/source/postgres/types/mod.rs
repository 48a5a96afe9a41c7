//! PostgreSQL's types as the model's kinds, and their text as its values.
//!
//! Snapshots and plugins all print values with the types' own output functions, under the same settings, and all
//! come through [`push`]. That is why a row is the same whichever way it was read.

mod compound;
mod default;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod literal;
mod spatial;
mod temporal;
#[cfg(test)]
mod tests;

use crate::config::postgres::Plugin;
use crate::model::{Column, Error, Kind, Result, Rows, SourceType, Table, Value};
pub use default::default_of;
pub use literal::{literal, text};
pub use spatial::push_point;
pub use temporal::{DAY, parse_zoned_timestamp};

/// What the JDBC driver reports as the length of a type that has none.
const UNBOUNDED: u32 = i32::MAX as u32;

/// A type with its domains and array levels resolved.
#[derive(Clone, Debug, Default)]
pub struct Type {
    /// As the column declares it: a domain's own name, `_int4` for an array.
    pub name: String,
    /// The built-in or extension type at the bottom; empty for composites and users' ranges.
    pub base: String,
    /// The modifier that a domain gives its base type.
    pub modifier: Option<i32>,
    pub is_domain: bool,
    pub dimensions: u8,
    pub labels: Option<Vec<String>>,
    /// How many of the digits of `money` are a fraction, which the server's locale decides.
    pub money_scale: i32,
    /// The plugin, where values are to be written back as SQL.
    pub verbatim: Option<Plugin>,
}

impl Type {
    /// `modifier` is the column's `atttypmod`.
    pub fn describe(&self, modifier: i32) -> (Kind, SourceType) {
        let modifier = u32::try_from(self.modifier.unwrap_or(modifier)).ok();
        let (kind, length, scale) = self.describe_item(modifier);
        if let Some(plugin) = self.verbatim {
            let (kind, name) = self.verbatim(kind, plugin);
            return (
                kind,
                SourceType { name: name.to_uppercase(), length: Some(length), scale: Some(scale), collation: None },
            );
        }
        let kind = match self.dimensions {
            0 => kind,
            1 => Kind::Array(Box::new(kind)),
            // An array of a domain over an array: each item is the text of an array.
            _ => Kind::Array(Box::new(Kind::Text)),
        };
        (kind, SourceType { name: self.name.to_uppercase(), length: Some(length), scale: Some(scale), collation: None })
    }

    /// The model drops an array's shape, a bit string's length and a time's zone, so these stay the server's text, as
    /// do the types that only PostgreSQL reads. The name is of a type that another server has too.
    fn verbatim(&self, item: Kind, plugin: Plugin) -> (Kind, String) {
        let kind = match item {
            _ if self.dimensions > 0 || self.base == "varbit" => Kind::Unknown,
            // This plugin has dropped the zone already.
            Kind::ZonedTime if plugin == Plugin::Decoderbufs => item,
            Kind::ZonedTime | Kind::Bits { .. } | Kind::Interval | Kind::Map => Kind::Unknown,
            Kind::Geometry | Kind::Geography | Kind::FloatVector | Kind::DoubleVector => Kind::Unknown,
            _ => item,
        };
        match self.dimensions {
            0 | 1 if !self.base.is_empty() => (kind, "_".repeat(self.dimensions.into()) + &self.base),
            _ => (kind, "text".into()),
        }
    }

    /// The kind, with the length and the scale that the JDBC driver reports.
    fn describe_item(&self, modifier: Option<u32>) -> (Kind, u32, i32) {
        let plain = |kind| (kind, UNBOUNDED, 0);
        let precision = modifier.map_or(6, |digits| digits.min(6) as u8);
        let clock =
            |kind, whole: u32| (kind, whole + u32::from(precision) + u32::from(precision > 0), precision.into());
        if let Some(labels) = &self.labels {
            return plain(Kind::Enum { labels: labels.clone() });
        }
        match self.base.as_str() {
            "bool" => (Kind::Bool, 1, 0),
            "int2" => (Kind::Int16, 5, 0),
            "int4" => (Kind::Int32, 10, 0),
            "int8" => (Kind::Int64, 19, 0),
            "oid" => (Kind::Int64, 10, 0),
            "float4" => (Kind::Float, 8, 8),
            "float8" => (Kind::Double, 17, 17),
            "numeric" => match modifier.and_then(|packed| packed.checked_sub(4)) {
                Some(packed) => {
                    // The scale has eleven bits and a sign.
                    let (precision, scale) = (packed >> 16, ((packed & 0x7ff) as i32 ^ 1024) - 1024);
                    (Kind::Decimal { precision: Some(precision), scale: Some(scale) }, precision, scale)
                }
                None => (Kind::Decimal { precision: None, scale: None }, 0, 0),
            },
            "money" => (Kind::Money, UNBOUNDED, self.money_scale),
            "varchar" | "bpchar" => (Kind::Text, modifier.map_or(UNBOUNDED, |length| length.saturating_sub(4)), 0),
            "char" => (Kind::Text, 1, 0),
            "text" | "name" | "tsvector" | "citext" | "isbn" | "inet" | "cidr" | "macaddr" | "macaddr8"
            | "int4range" | "int8range" | "numrange" | "daterange" | "tsrange" | "tstzrange" => plain(Kind::Text),
            "bytea" => plain(Kind::Bytes),
            "bit" | "varbit" if modifier == Some(1) => (Kind::Bool, 1, 0),
            "bit" | "varbit" => (Kind::Bits { length: modifier }, modifier.unwrap_or(UNBOUNDED), 0),
            "date" => (Kind::Date, 13, 0),
            "time" => clock(Kind::Time { precision }, 8),
            "timetz" => clock(Kind::ZonedTime, 14),
            "timestamp" => clock(Kind::Timestamp { precision }, 22),
            "timestamptz" => clock(Kind::ZonedTimestamp { precision }, 28),
            "interval" => (Kind::Interval, 49, modifier.map_or(6, |packed| (packed & 0xffff).min(6) as i32)),
            "uuid" => plain(Kind::Uuid),
            "json" | "jsonb" => plain(Kind::Json),
            "xml" => plain(Kind::Xml),
            "ltree" => plain(Kind::Ltree),
            "hstore" => plain(Kind::Map),
            "point" => plain(Kind::Point),
            "geometry" => plain(Kind::Geometry),
            "geography" => plain(Kind::Geography),
            "vector" => plain(Kind::DoubleVector),
            "halfvec" => plain(Kind::FloatVector),
            "sparsevec" => plain(Kind::SparseVector),
            _ => plain(Kind::Unknown),
        }
    }
}

/// Pushes the value of `table`'s `column` that the server printed as `text`.
#[inline]
pub fn push(rows: &mut Rows, table: &Table, column: &Column, text: &str) -> Result<()> {
    parse(rows, &column.kind, &column.source_type, text).ok_or_else(|| undecodable(table, column))
}

#[cold]
pub fn undecodable(table: &Table, column: &Column) -> Error {
    Error::undecodable(format_args!("a value of {}.{} as {}", table.name, column.name, column.source_type.name))
}

#[inline]
fn parse(rows: &mut Rows, kind: &Kind, source: &SourceType, text: &str) -> Option<()> {
    let value = match kind {
        Kind::Int16 | Kind::Int32 | Kind::Int64 => Value::Int(text.parse().ok()?),
        Kind::Bool => match text {
            "t" | "1" | "true" => Value::Bool(true),
            // A `varbit(1)` may be empty.
            "f" | "0" | "false" | "" => Value::Bool(false),
            _ => return None,
        },
        Kind::Float => Value::Float(text.parse().ok()?),
        Kind::Double => Value::Double(text.parse().ok()?),
        Kind::Decimal { .. } if is_decimal(text) => Value::Decimal(text),
        Kind::Decimal { .. } => return None,
        Kind::Money => {
            let mut digits = text.bytes().filter(u8::is_ascii_digit).peekable();
            digits.peek()?;
            let units =
                digits.try_fold(0_u64, |units, digit| units.checked_mul(10)?.checked_add((digit - b'0').into()))?;
            push_money(rows, text.contains(['-', '(']), units, source);
            return Some(());
        }
        Kind::Bytes => return rows.push_bytes_with(|out| append_hex(out, text.strip_prefix("\\x").unwrap_or(text))),
        Kind::Bits { length } => return push_bits(rows, *length, source, text),
        Kind::Date => Value::Date(temporal::parse_date(text)?),
        Kind::Time { .. } => Value::Time(temporal::parse_time(text)?),
        Kind::ZonedTime => Value::Time(temporal::parse_zoned_time(text)?),
        Kind::Timestamp { .. } | Kind::ZonedTimestamp { .. } => match parse_zoned_timestamp(text)? {
            i64::MAX if text != "infinity" => {
                push_late_timestamp(rows, text);
                return Some(());
            }
            micros => Value::Timestamp(micros),
        },
        Kind::Interval => Value::Interval(temporal::parse_interval(text)?),
        Kind::Array(item) => return compound::push_array(rows, item, source, text),
        Kind::Map => return compound::push_hstore(rows, text),
        Kind::FloatVector => return compound::push_vector(rows, &Kind::Float, source, text),
        Kind::DoubleVector => return compound::push_vector(rows, &Kind::Double, source, text),
        Kind::Point => return spatial::parse_point(rows, text),
        Kind::Geometry | Kind::Geography => return rows.push_bytes_with(|out| spatial::append_geometry(out, text)),
        Kind::Unknown if spatial::is_reformatted(&source.name) => {
            return rows.push_text_with(|out| spatial::reformat(out, text));
        }
        _ => Value::Text(text),
    };
    rows.push(value);
    Some(())
}

fn is_decimal(text: &str) -> bool {
    let digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let is_number = unsigned.split_once('.').map_or(digits(unsigned), |(whole, part)| digits(whole) && digits(part));
    is_number || matches!(text, "NaN" | "Infinity" | "-Infinity")
}

/// `units` counts the currency's smallest coin.
pub fn push_money(rows: &mut Rows, negative: bool, units: u64, source: &SourceType) {
    let scale = source.scale.unwrap_or(2).clamp(0, 10) as usize;
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(units);
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
    rows.push_decimal_with(|out| {
        out.extend(negative.then_some('-'));
        out.push_str(if whole.is_empty() { "0" } else { whole });
        out.extend((scale > 0).then_some('.'));
        out.extend(std::iter::repeat_n('0', scale - fraction.len()));
        out.push_str(fraction);
    });
}

fn append_hex(out: &mut Vec<u8>, digits: &str) -> Option<()> {
    let start = out.len();
    out.resize(start + digits.len() / 2, 0);
    hex::decode_to_slice(digits, &mut out[start..]).ok()
}

/// Pushes a timestamp that a plugin has counted from 1970, where the server's last thirty years wrap around.
#[inline]
pub fn push_micros(rows: &mut Rows, kind: &Kind, micros: i64) {
    match temporal::print_wrapped(micros, matches!(kind, Kind::ZonedTimestamp { .. })) {
        Some(text) => push_late_timestamp(rows, &text),
        None => rows.push(Value::Timestamp(micros)),
    }
}

#[cold]
fn push_late_timestamp(rows: &mut Rows, text: &str) {
    rows.push_inexact_with("a timestamp past the year 294246", text, |rows| rows.push(Value::Timestamp(i64::MAX)));
}

/// The model's bit strings are numbers, as long as their column or else without leading zeros.
fn push_bits(rows: &mut Rows, length: Option<u32>, source: &SourceType, digits: &str) -> Option<()> {
    let push = |rows: &mut Rows| rows.push_bytes_with(|out| append_bits(out, digits));
    let is_exact = match length.filter(|_| !source.name.ends_with("VARBIT")) {
        Some(length) => digits.len() == length as usize,
        None => !digits.starts_with('0'),
    };
    if is_exact { push(rows) } else { rows.push_inexact_with("a bit string whose length would be lost", digits, push) }
}

fn append_bits(out: &mut Vec<u8>, digits: &str) -> Option<()> {
    for byte in digits.trim_start_matches('0').as_bytes().rchunks(8) {
        out.push(byte.iter().try_fold(0, |bits, digit| matches!(digit, b'0' | b'1').then(|| bits << 1 | digit & 1))?);
    }
    Some(())
}

//! Any value as text, with nothing lost: for `column.publish.as.text`, for masks and for messages.
//!
//! A value has one text whether a snapshot or the stream read it, since keys and hashes are made of it.

use std::fmt::Write;

use crate::format::iso8601;
use crate::model::calendar::{MICROS_PER_DAY, civil_from_days};
use crate::model::{Column, Engine, Interval, Kind, Row, Value};

#[derive(Clone, Debug, PartialEq)]
pub struct TextForm {
    kind: Kind,
    engine: Engine,
    /// Whether a bit string has a length of its own, rather than its column's.
    is_varying: bool,
}

impl TextForm {
    pub fn of(column: &Column, engine: Engine) -> Self {
        Self { kind: column.kind.clone(), engine, is_varying: column.source_type.name.ends_with("VARBIT") }
    }

    pub fn spell(&self, value: Value<'_>) -> String {
        let mut text = String::new();
        self.write(value, &mut text);
        text
    }

    pub fn write(&self, value: Value<'_>, out: &mut String) {
        self.write_as(&self.kind, value, out);
    }

    /// Whether a text of the model is not yet in this form.
    #[inline]
    pub fn respells_text(&self) -> bool {
        self.kind == Kind::Json && self.engine == Engine::Mysql
    }

    fn write_as(&self, kind: &Kind, value: Value<'_>, out: &mut String) {
        match value {
            Value::Null | Value::Unchanged | Value::Absent => out.push_str("NULL"),
            Value::Text(text) if self.respells_text() => write_compact(text, out),
            Value::Text(text) | Value::Decimal(text) => out.push_str(text),
            Value::Inexact(value) => out.push_str(value.text()),
            Value::Bool(flag) => out.push_str(if flag { "true" } else { "false" }),
            Value::Int(number) => out.push_str(itoa::Buffer::new().format(number)),
            Value::UInt(number) => out.push_str(itoa::Buffer::new().format(number)),
            Value::Float(number) => write_float(number.into(), format_args!("{number:?}"), out),
            Value::Double(number) => write_float(number, format_args!("{number:?}"), out),
            Value::Bytes(bytes) => self.write_bytes(kind, bytes, out),
            Value::Date(i32::MAX) | Value::Timestamp(i64::MAX) => out.push_str("infinity"),
            Value::Date(i32::MIN) | Value::Timestamp(i64::MIN) => out.push_str("-infinity"),
            Value::Date(days) => self.write_date(days.into(), |_| {}, out),
            Value::Timestamp(micros) => {
                let time = |out: &mut String| {
                    out.push(' ');
                    self.write_time(kind, micros.rem_euclid(MICROS_PER_DAY), out);
                };
                self.write_date(micros.div_euclid(MICROS_PER_DAY), time, out);
            }
            Value::Time(micros) => self.write_time(kind, micros, out),
            Value::Interval(interval) => write_interval(interval, out),
            Value::Array(items) => self.write_items(kind, items, out),
        }
    }

    fn write_bytes(&self, kind: &Kind, bytes: &[u8], out: &mut String) {
        let hex = |bytes: &[u8], out: &mut String| bytes.iter().for_each(|byte| _ = write!(out, "{byte:02x}"));
        match (kind, bytes.split_first_chunk()) {
            (Kind::Bits { length }, _) => {
                let used = bytes.last().map_or(0, |high| 8 * bytes.len() - high.leading_zeros() as usize);
                let length = length.filter(|_| !self.is_varying).map_or(used, |length| length as usize);
                let is_set = |bit: usize| bytes.get(bit / 8).is_some_and(|byte| byte >> (bit % 8) & 1 == 1);
                out.extend((0..length).rev().map(|bit| if is_set(bit) { '1' } else { '0' }));
            }
            (Kind::Point | Kind::Geometry | Kind::Geography, Some((srid, binary))) => {
                if let srid @ 1.. = u32::from_le_bytes(*srid) {
                    _ = write!(out, "SRID={srid};");
                }
                hex(binary, out);
            }
            _ => {
                out.push_str("\\x");
                hex(bytes, out);
            }
        }
    }

    fn write_date(&self, days: i64, time: impl FnOnce(&mut String), out: &mut String) {
        let (year, month, day) = civil_from_days(days);
        let is_before_christ = year <= 0 && self.engine == Engine::Postgres;
        _ = write!(out, "{:04}-{month:02}-{day:02}", if is_before_christ { 1 - year } else { year });
        time(out);
        out.extend(is_before_christ.then_some(" BC"));
    }

    /// PostgreSQL trims a fraction and shows a zone. MySQL does neither.
    fn write_time(&self, kind: &Kind, micros: i64, out: &mut String) {
        let is_postgres = self.engine == Engine::Postgres;
        let digits = match *kind {
            Kind::Time { precision } | Kind::Timestamp { precision } | Kind::ZonedTimestamp { precision } => precision,
            _ => 0,
        };
        let sign = if micros < 0 { "-" } else { "" };
        let seconds = (micros / 1_000_000).abs();
        _ = write!(out, "{sign}{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
        iso8601::fraction((micros % 1_000_000).abs(), if is_postgres { 0 } else { digits }, out);
        out.extend((is_postgres && matches!(kind, Kind::ZonedTime | Kind::ZonedTimestamp { .. })).then_some("+00"));
    }

    fn write_items(&self, kind: &Kind, items: Row<'_>, out: &mut String) {
        let (item_kind, brackets) = match kind {
            Kind::Array(item) => (&**item, ["{", "}"]),
            Kind::Map => (&Kind::Text, ["", ""]),
            _ => (kind, ["[", "]"]),
        };
        let is_special = |character: char| character.is_ascii_whitespace() || "{},\"\\\x0B".contains(character);
        let mut text = String::new();
        out.push_str(brackets[0]);
        for (index, item) in items.iter().enumerate() {
            out.push_str(match kind {
                _ if index == 0 => "",
                Kind::Map if index % 2 == 1 => "=>",
                Kind::Map => ", ",
                _ => ",",
            });
            text.clear();
            self.write_as(item_kind, item, &mut text);
            let is_bare = !(text.is_empty() || text.contains(is_special) || text.eq_ignore_ascii_case("null"));
            if item == Value::Null || (is_bare && *kind != Kind::Map) {
                out.push_str(&text);
            } else {
                _ = write!(out, "\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""));
            }
        }
        out.push_str(brackets[1]);
    }
}

fn write_float(number: f64, shortest: std::fmt::Arguments<'_>, out: &mut String) {
    match number {
        f64::INFINITY => out.push_str("Infinity"),
        f64::NEG_INFINITY => out.push_str("-Infinity"),
        _ => _ = out.write_fmt(shortest),
    }
}

/// MySQL's snapshots have spaces in a JSON document, and its stream has none.
fn write_compact(document: &str, out: &mut String) {
    let mut in_string = false;
    let mut is_escaped = false;
    for character in document.chars() {
        in_string ^= character == '"' && !is_escaped;
        is_escaped = character == '\\' && !is_escaped;
        out.extend((in_string || character != ' ').then_some(character));
    }
}

/// As PostgreSQL prints it, where a part that follows a negative one shows its sign.
fn write_interval(interval: Interval, out: &mut String) {
    let Interval { months, days, micros } = interval;
    if interval.is_infinite() {
        return out.push_str(if micros < 0 { "-infinity" } else { "infinity" });
    }
    let start = out.len();
    let mut follows_negative = false;
    for (count, unit) in [(months / 12, "year"), (months % 12, "mon"), (days, "day")] {
        if count != 0 {
            out.extend((out.len() > start).then_some(' '));
            out.extend((follows_negative && count > 0).then_some('+'));
            _ = write!(out, "{count} {unit}{}", if count == 1 { "" } else { "s" });
            follows_negative = count < 0;
        }
    }
    if micros != 0 || out.len() == start {
        out.extend((out.len() > start).then_some(' '));
        out.extend((follows_negative && micros > 0).then_some('+'));
        iso8601::duration(micros, out);
    }
}

/// How many characters, or for a binary column bytes, a value can have; `None` where nothing limits them.
pub fn longest(column: &Column) -> Option<usize> {
    let units = |label: &String| label.encode_utf16().count();
    Some(match column.kind {
        Kind::Text | Kind::Bytes => column.source_type.length.filter(|&length| length > 0)? as usize,
        Kind::Enum { ref labels } if column.source_type.length == Some(1) => labels.iter().map(units).max()?,
        Kind::Set { ref labels } => labels.iter().map(|label| units(label) + 1).sum::<usize>().saturating_sub(1),
        Kind::Bits { length } => length? as usize,
        Kind::Decimal { precision, scale } => {
            let precision = precision? as usize;
            let scale = scale.unwrap_or(0);
            let places = scale.unsigned_abs() as usize;
            3 + if scale < 0 { precision + places } else { precision.max(places) }
        }
        Kind::Year => 4,
        Kind::Bool => 5,
        Kind::Int16 => 6,
        Kind::Int32 => 11,
        Kind::Int64 | Kind::UInt64 => 20,
        Kind::Date | Kind::Time { .. } | Kind::ZonedTime => 18,
        Kind::Float | Kind::Double | Kind::Money => 24,
        Kind::Timestamp { .. } | Kind::ZonedTimestamp { .. } | Kind::Uuid => 36,
        Kind::Point | Kind::Interval => 72,
        _ => return None,
    })
}

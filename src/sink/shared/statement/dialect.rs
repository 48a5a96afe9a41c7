//! Values as SQL literals. One that the target's type cannot hold is spelt so that the server rejects it.

use std::fmt::Write;

use crate::client::target::Quoting;
use crate::format::iso8601;
use crate::model::calendar::{MICROS_PER_DAY, civil_from_days};
use crate::model::{Column, Engine, Kind, Row, Value};

/// From which database the values come, and for which the SQL is.
#[derive(Clone, Copy, Debug)]
pub struct SqlDialect {
    pub from_postgres: bool,
    pub to_postgres: bool,
}

impl SqlDialect {
    pub fn new(source: Engine, target: Engine) -> Self {
        Self { from_postgres: source == Engine::Postgres, to_postgres: target == Engine::Postgres }
    }

    pub fn quoting(self) -> Quoting {
        if self.to_postgres { Quoting::Postgres } else { Quoting::Mysql }
    }

    pub fn value(self, value: Value<'_>, column: &Column, out: &mut String) {
        match (value, &column.kind) {
            (Value::Null, _) => out.push_str("NULL"),
            (Value::Absent | Value::Unchanged, _) => out.push_str("DEFAULT"),
            // In quotes these fit `boolean`, `bit` and the integers alike.
            (Value::Bool(value), _) if self.to_postgres && column.source_type.name.starts_with("BIT") => {
                out.push_str(if value { "'1'" } else { "'0'" });
            }
            (Value::Int(value), Kind::Bool | Kind::Int16) if self.to_postgres && !self.from_postgres => {
                _ = write!(out, "'{value}'");
            }
            (Value::Bool(value), _) => out.push_str(if value { "TRUE" } else { "FALSE" }),
            (Value::Int(value), _) => out.push_str(itoa::Buffer::new().format(value)),
            (Value::UInt(value), _) => out.push_str(itoa::Buffer::new().format(value)),
            (Value::Float(value), _) if self.to_postgres => _ = write!(out, "'{value:?}'"),
            (Value::Float(value), _) => self.double(value.into(), out),
            (Value::Double(value), _) => self.double(value, out),
            (Value::Decimal(digits), _) => {
                let is_number = digits.ends_with(|last: char| last.is_ascii_digit());
                if is_number && (self.to_postgres || mysql_decimal(column).is_some()) {
                    out.push_str(digits);
                } else {
                    self.quoting().text(digits, out);
                }
            }
            (Value::Text(text), _) => self.quoting().text(text, out),
            (Value::Inexact(value), _) => self.quoting().text(value.text(), out),
            (Value::Bytes(bytes), Kind::Bits { length }) => {
                let bits = bytes.iter().rev().fold(0_u64, |bits, &byte| bits << 8 | u64::from(byte));
                let width = length.unwrap_or(1) as usize;
                _ = if self.to_postgres { write!(out, "'{bits:0width$b}'") } else { write!(out, "{bits}") };
            }
            (Value::Bytes(bytes), Kind::Point) if self.from_postgres && self.to_postgres => {
                let at = |start| bytes.get(start..).and_then(<[u8]>::first_chunk).map(|it| f64::from_le_bytes(*it));
                _ = write!(out, "'({:?},{:?})'", at(9).unwrap_or(f64::NAN), at(17).unwrap_or(f64::NAN));
            }
            (Value::Bytes(bytes), _) => self.quoting().bytes(bytes, out),
            (Value::Date(i32::MAX) | Value::Timestamp(i64::MAX), _) => out.push_str("'infinity'"),
            (Value::Date(i32::MIN) | Value::Timestamp(i64::MIN), _) => out.push_str("'-infinity'"),
            (Value::Date(days), _) => self.date(days.into(), |_| {}, out),
            (Value::Timestamp(micros), kind) => {
                let is_zoned = self.to_postgres && matches!(kind, Kind::ZonedTimestamp { .. });
                let time = |out: &mut String| {
                    out.push(' ');
                    iso8601::time(micros, 0, out);
                    out.extend(is_zoned.then_some("+00"));
                };
                self.date(micros.div_euclid(MICROS_PER_DAY), time, out);
            }
            (Value::Time(micros), kind) => {
                out.push('\'');
                iso8601::duration(micros, out);
                out.push_str(if self.to_postgres && *kind == Kind::ZonedTime { "+00'" } else { "'" });
            }
            (Value::Interval(span), _) => {
                _ = write!(out, "'{:+} mons {:+} days {:+} microseconds'", span.months, span.days, span.micros);
            }
            (Value::Array(items), _) => self.vector(items, out),
        }
    }

    /// With an exponent, MySQL reads digits as a double and not as a decimal.
    fn double(self, value: f64, out: &mut String) {
        let is_quoted = self.to_postgres || !value.is_finite();
        _ = if is_quoted { write!(out, "'{value:?}'") } else { write!(out, "{value:e}") };
    }

    fn date(self, days: i64, time: impl FnOnce(&mut String), out: &mut String) {
        let (year, month, day) = civil_from_days(days);
        let is_plain = (i64::from(self.to_postgres)..=9999).contains(&year);
        let (year, era) = if year > 0 { (year, "AD") } else { (1 - year, "BC") };
        out.push('\'');
        match (is_plain, self.to_postgres) {
            (true, _) => iso8601::date(days, out),
            (false, true) => _ = write!(out, "{year:04}-{month:02}-{day:02}"),
            // MySQL would make some other date of these digits, but rejects a leading word.
            (false, false) => _ = write!(out, "{era} {year:04}-{month:02}-{day:02}"),
        }
        time(out);
        if !is_plain && self.to_postgres {
            out.extend([" ", era]);
        }
        out.push('\'');
    }

    /// MySQL's `VECTOR`, the only array that a sink of rows gets: PostgreSQL's come as its own text.
    fn vector(self, items: Row<'_>, out: &mut String) {
        let floats = items.iter().map(|item| if let Value::Float(float) = item { float } else { f32::NAN });
        if self.to_postgres {
            _ = write!(out, "'{{{}}}'", floats.map(|float| format!("{float:?}")).collect::<Vec<_>>().join(","));
        } else {
            self.quoting().bytes(&floats.flat_map(f32::to_le_bytes).collect::<Vec<_>>(), out);
        }
    }
}

/// The precision and the scale of a MySQL `DECIMAL` that holds all of the column's numbers, if one does.
pub fn mysql_decimal(column: &Column) -> Option<(u32, u32)> {
    let (precision, scale) = match column.kind {
        Kind::Decimal { precision, scale } => (precision?, scale?),
        _ => (19, column.source_type.scale?),
    };
    let precision = if scale < 0 { precision + scale.unsigned_abs() } else { precision.max(scale.unsigned_abs()) };
    (precision <= 65 && scale <= 30).then_some((precision, scale.max(0).unsigned_abs()))
}

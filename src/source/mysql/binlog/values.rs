//! Decodes one column value of a row image.

use std::fmt::Write;
use std::net::{Ipv4Addr, Ipv6Addr};

use super::compression::inflate_column;
use super::{decimal, jsonb, legacy_fractions, temporal};
use crate::client::mysql::cursor::{Cursor, Decoded, Malformed, little_endian, signed};
use crate::model::{Result, Rows, Value};
use crate::source::mysql::catalog::address::spell_inet6;
use crate::source::mysql::catalog::{Charset, ColumnStorage};

/// How to read one column's value: where it ends, and what its bytes mean.
#[derive(Clone, Copy, Debug)]
pub struct ColumnReader {
    pub width: Width,
    pub codec: Codec,
}

#[derive(Clone, Copy, Debug)]
pub enum Width {
    Fixed(u8),
    /// The value follows its length, which takes this many bytes.
    Prefixed(u8),
    Compressed(u8),
}

impl Width {
    #[inline]
    pub fn take<'a>(self, input: &mut Cursor<'a>) -> Decoded<&'a [u8]> {
        match self {
            Self::Fixed(bytes) => input.take(bytes.into()),
            Self::Prefixed(prefix) | Self::Compressed(prefix) => input.prefixed(prefix.into()),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Codec {
    Signed,
    Unsigned,
    UInt64,
    Float,
    Double,
    Decimal {
        precision: u8,
        scale: u8,
    },
    Flag,
    Bits,
    Year,
    Date,
    Time,
    DateTime {
        precision: u8,
    },
    Timestamp {
        precision: u8,
    },
    OldTime,
    OldDateTime,
    OldTimestamp,
    HiresTime {
        precision: u8,
    },
    HiresDateTime {
        precision: u8,
    },
    HiresTimestamp {
        precision: u8,
    },
    Text(Charset),
    Bytes,
    /// `BINARY` of this length, whose trailing zeros the log leaves out.
    Padded(u8),
    Enum,
    Set,
    Json,
    Vector,
    Uuid,
    Inet4,
    Inet6,
}

#[inline(always)]
pub fn push_value(reader: ColumnReader, field: &ColumnStorage, input: &mut Cursor<'_>, rows: &mut Rows) -> Result<()> {
    let mut stored = reader.width.take(input)?;
    let inflated;
    if let Width::Compressed(_) = reader.width {
        inflated = inflate_column(stored)?;
        stored = &inflated;
    }
    match reader.codec {
        Codec::Signed => rows.push(Value::Int(signed(stored))),
        Codec::Unsigned => rows.push(Value::Int(little_endian(stored) as i64)),
        Codec::UInt64 => rows.push(Value::UInt(little_endian(stored))),
        Codec::Float => rows.push(Value::Float(f32::from_bits(little_endian(stored) as u32))),
        Codec::Double => rows.push(Value::Double(f64::from_bits(little_endian(stored)))),
        Codec::Decimal { precision, scale } => {
            rows.push_decimal_with(|text| decimal::write(stored, precision, scale, text))?;
        }
        Codec::Flag => rows.push(Value::Bool(stored != [0])),
        Codec::Bits => rows.push_bytes_with(|bytes| bytes.extend(stored.iter().rev())),
        Codec::Year => rows.push(Value::Int(
            Some(little_endian(stored) as i64).filter(|&year| year > 0).map_or(0, |year| 1900 + year),
        )),
        Codec::Date => temporal::push_date(stored, rows),
        Codec::Time => rows.push(Value::Time(temporal::time(stored))),
        Codec::DateTime { precision } => temporal::push_datetime(stored, precision, rows),
        Codec::Timestamp { precision } => temporal::push_timestamp(stored, precision, rows),
        Codec::OldTime => rows.push(Value::Time(temporal::old_time(stored))),
        Codec::OldDateTime => temporal::push_old_datetime(stored, rows),
        Codec::OldTimestamp => temporal::push_instant(little_endian(stored), 0, 0, rows),
        Codec::HiresTime { precision } => rows.push(Value::Time(legacy_fractions::time(stored, precision))),
        Codec::HiresDateTime { precision } => legacy_fractions::push_datetime(stored, precision, rows),
        Codec::HiresTimestamp { precision } => legacy_fractions::push_timestamp(stored, precision, rows),
        Codec::Text(charset) => rows.push_text_with(|text| charset.decode(stored, text))?,
        Codec::Bytes => rows.push(Value::Bytes(stored)),
        Codec::Padded(length) => rows.push_bytes_with(|bytes| {
            bytes.extend_from_slice(stored);
            bytes.extend(std::iter::repeat_n(0, usize::from(length).saturating_sub(stored.len())));
        }),
        Codec::Enum => rows.push(Value::Text(label(little_endian(stored), &field.labels)?)),
        Codec::Set => rows.push_text_with(|text| write_set(little_endian(stored), &field.labels, text))?,
        Codec::Json => rows.push_text_with(|text| jsonb::write(stored, text))?,
        Codec::Vector => push_vector(stored, rows)?,
        Codec::Uuid => push_shown(uuid::Uuid::from_bytes(padded(stored)?), rows),
        Codec::Inet4 => push_shown(Ipv4Addr::from(padded::<4>(stored)?), rows),
        Codec::Inet6 => {
            let address = Ipv6Addr::from(padded::<16>(stored)?);
            rows.push_text_with(|text| _ = spell_inet6(address, text));
        }
    }
    Ok(())
}

const UNKNOWN_LABEL: Malformed = Malformed("an ENUM or SET value beyond the column's labels");

/// 0 is the value that the server stores in place of an invalid one.
#[inline]
fn label(index: u64, labels: &[String]) -> Decoded<&str> {
    index.checked_sub(1).map_or(Ok(""), |index| labels.get(index as usize).map(String::as_str).ok_or(UNKNOWN_LABEL))
}

fn write_set(mut members: u64, labels: &[String], text: &mut String) -> Decoded<()> {
    let start = text.len();
    while members != 0 {
        if text.len() > start {
            text.push(',');
        }
        text.push_str(labels.get(members.trailing_zeros() as usize).ok_or(UNKNOWN_LABEL)?);
        members &= members - 1;
    }
    Ok(())
}

fn push_vector(stored: &[u8], rows: &mut Rows) -> Decoded<()> {
    let (items, []) = stored.as_chunks() else { return Err(Malformed("a vector")) };
    rows.push_array_with(|rows| items.iter().for_each(|item| rows.push(Value::Float(f32::from_le_bytes(*item)))));
    Ok(())
}

fn padded<const N: usize>(stored: &[u8]) -> Decoded<[u8; N]> {
    let mut whole = [0; N];
    whole.get_mut(..stored.len()).ok_or(Malformed("a UUID or an address that is too long"))?.copy_from_slice(stored);
    Ok(whole)
}

fn push_shown(value: impl std::fmt::Display, rows: &mut Rows) {
    rows.push_text_with(|text| _ = write!(text, "{value}"));
}

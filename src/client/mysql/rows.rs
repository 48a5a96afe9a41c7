//! The columns and the rows of a result, in the text protocol and the binary one.

use std::ops::Range;

use bytes::Bytes;

use super::cursor::{Cursor, Decoded, Malformed, bit, little_endian, signed};

const UNSIGNED: u16 = 0x20;
const NULL: u8 = 0xfb;

pub struct Column {
    pub name: String,
    pub collation: u16,
    encoding: Encoding,
}

/// How the binary protocol writes a column's values. Times have the number of their fraction digits.
#[derive(Clone, Copy)]
enum Encoding {
    Signed(u8),
    Unsigned(u8),
    Float,
    Double,
    Date(Option<u8>),
    Time(u8),
    Bytes,
    Unknown,
}

impl Column {
    pub fn read(message: &[u8]) -> Decoded<Self> {
        let mut input = Cursor(message);
        // The catalog, the database, and the table as the query and as the database name it.
        for _ in 0..4 {
            input.packed_bytes()?;
        }
        let name = input.packed_bytes()?;
        let _stored_name = input.packed_bytes()?;
        let _size = input.packed()?;
        let collation = input.u16()?;
        let _length = input.u32()?;
        let code = input.u8()?;
        let flags = input.u16()?;
        let precision = input.u8()?.min(6);
        let integer = if flags & UNSIGNED == 0 { Encoding::Signed } else { Encoding::Unsigned };
        let encoding = match code {
            1 => integer(1),
            2 | 13 => integer(2),
            3 | 9 => integer(4),
            8 => integer(8),
            4 => Encoding::Float,
            5 => Encoding::Double,
            10 | 14 => Encoding::Date(None),
            7 | 12 => Encoding::Date(Some(precision)),
            11 => Encoding::Time(precision),
            0 | 6 | 15 | 16 | 242 | 245..=255 => Encoding::Bytes,
            _ => Encoding::Unknown,
        };
        Ok(Self { name: String::from_utf8_lossy(name).into_owned(), collation, encoding })
    }
}

/// A row of the text protocol, in which NULL reads as empty.
pub struct Row(pub(super) Vec<Vec<u8>>);

impl Row {
    pub fn read(message: &[u8]) -> Decoded<Self> {
        let mut input = Cursor(message);
        let mut values = Vec::new();
        while let Some(&first) = input.0.first() {
            values.push(if first == NULL { input.u8().map(|_| Vec::new())? } else { input.packed_bytes()?.to_vec() });
        }
        Ok(Self(values))
    }

    pub fn bytes(&self, column: usize) -> &[u8] {
        self.0.get(column).map_or(&[], Vec::as_slice)
    }

    pub fn text(&self, column: usize) -> String {
        String::from_utf8_lossy(self.bytes(column)).into_owned()
    }

    pub fn texts(&self) -> Vec<String> {
        (0..self.0.len()).map(|column| self.text(column)).collect()
    }
}

/// A value of the binary protocol.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Datum<'a> {
    Null,
    Int(i64),
    /// Only one that `Int` cannot hold.
    UInt(u64),
    Float(f32),
    Double(f64),
    /// With a `precision` it has a time of day too.
    Date {
        year: u16,
        month: u8,
        day: u8,
        micros: i64,
        precision: Option<u8>,
    },
    Time {
        micros: i64,
        precision: u8,
    },
    Bytes(&'a [u8]),
}

/// Each row of one result in turn, so that a row allocates nothing.
pub struct BinaryRow {
    message: Bytes,
    /// Where each column's value lies in the message, unless it is NULL.
    cells: Vec<(Encoding, Option<Range<usize>>)>,
}

impl BinaryRow {
    pub fn new(columns: &[Column]) -> Self {
        Self { message: Bytes::new(), cells: columns.iter().map(|column| (column.encoding, None)).collect() }
    }

    #[inline]
    pub fn clear(&mut self) {
        self.message = Bytes::new();
    }

    #[inline]
    pub fn read(&mut self, message: Bytes) -> Decoded<()> {
        const BAD: Malformed = Malformed("a row of a query's result");
        let mut input = Cursor(&message);
        let 0 = input.u8()? else { return Err(BAD) };
        // The bitmap's first two bits are unused.
        let nulls = input.take((self.cells.len() + 2).div_ceil(8))?;
        for (column, (encoding, span)) in self.cells.iter_mut().enumerate() {
            if bit(nulls, column + 2) {
                *span = None;
                continue;
            }
            let length = match *encoding {
                Encoding::Signed(width) | Encoding::Unsigned(width) => width.into(),
                Encoding::Float => 4,
                Encoding::Double => 8,
                Encoding::Date(_) => {
                    Some(input.u8()?).filter(|length| matches!(length, 0 | 4 | 7 | 11)).ok_or(BAD)?.into()
                }
                Encoding::Time(_) => Some(input.u8()?).filter(|length| matches!(length, 0 | 8 | 12)).ok_or(BAD)?.into(),
                Encoding::Bytes => input.packed()? as usize,
                Encoding::Unknown => return Err(Malformed("a column of an unknown type in a query's result")),
            };
            let start = message.len() - input.0.len();
            *span = Some(start..start + input.take(length)?.len());
        }
        if !input.is_empty() {
            return Err(BAD);
        }
        self.message = message;
        Ok(())
    }

    /// `None` past the last column.
    #[inline(always)]
    pub fn get(&self, column: usize) -> Option<Datum<'_>> {
        let (encoding, span) = self.cells.get(column)?;
        let Some(span) = span else { return Some(Datum::Null) };
        let bytes = self.message.get(span.clone())?;
        Some(match *encoding {
            Encoding::Signed(_) => Datum::Int(signed(bytes)),
            Encoding::Unsigned(_) => {
                let number = little_endian(bytes);
                number.try_into().map_or(Datum::UInt(number), Datum::Int)
            }
            Encoding::Float => Datum::Float(f32::from_le_bytes(bytes.try_into().ok()?)),
            Encoding::Double => Datum::Double(f64::from_le_bytes(bytes.try_into().ok()?)),
            Encoding::Date(precision) => {
                let (&[low, high, month, day], time) = bytes.split_first_chunk().unwrap_or((&[0; 4], &[]));
                Datum::Date { year: u16::from_le_bytes([low, high]), month, day, micros: time_of_day(time), precision }
            }
            Encoding::Time(precision) => {
                let (&[negative, ref days @ ..], time) = bytes.split_first_chunk().unwrap_or((&[0; 5], &[]));
                // No TIME has 35 days.
                let micros = i64::from(u32::from_le_bytes(*days).min(35)) * 86_400_000_000 + time_of_day(time);
                Datum::Time { micros: if negative == 0 { micros } else { -micros }, precision }
            }
            Encoding::Bytes | Encoding::Unknown => Datum::Bytes(bytes),
        })
    }
}

/// Hours, minutes, seconds and microseconds, as microseconds. The server leaves out an end that is zero.
#[inline]
fn time_of_day(bytes: &[u8]) -> i64 {
    let [hours, minutes, seconds, ref micros @ ..] = *bytes else { return 0 };
    let seconds = (i64::from(hours) * 60 + i64::from(minutes)) * 60 + i64::from(seconds);
    seconds * 1_000_000 + little_endian(micros).cast_signed()
}

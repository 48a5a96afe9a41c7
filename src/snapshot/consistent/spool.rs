//! A queue of rows in a temporary file, for a query that must not wait for the sink.
//!
//! Only this process reads the file, so its encoding may change freely.

use std::io;

use bytes::Buf;

use crate::client::temp_file::FileDeque;
use crate::model::{Interval, Row, Rows, Value};

#[derive(Default)]
pub struct RowSpool(FileDeque);

impl RowSpool {
    /// After an error the earlier pieces are still there.
    pub fn push(&mut self, rows: &Rows) -> io::Result<()> {
        self.0.push_back(|out| rows.iter().for_each(|row| write_row(row, out)))
    }

    /// The oldest piece.
    pub fn pop(&mut self) -> io::Result<Option<Rows>> {
        let Some(mut input) = self.0.pop_front()? else { return Ok(None) };
        let mut rows = Rows::default();
        while !input.is_empty() {
            read_values(&mut input, &mut rows).ok_or(io::ErrorKind::InvalidData)?;
            rows.finish_row();
        }
        Ok(Some(rows))
    }
}

fn write_row(row: Row<'_>, out: &mut Vec<u8>) {
    out.extend((row.len() as u32).to_le_bytes());
    row.iter().for_each(|value| write_value(value, out));
}

/// Each value is a tag and eight bytes, which hold it or give the length of what follows.
fn write_value(value: Value<'_>, out: &mut Vec<u8>) {
    let (tag, word, rest): (u8, u64, &[u8]) = match value {
        Value::Null => (b'n', 0, &[]),
        Value::Unchanged => (b'u', 0, &[]),
        Value::Absent => (b'a', 0, &[]),
        Value::Bool(value) => (b'b', value.into(), &[]),
        Value::Int(value) => (b'i', value as u64, &[]),
        Value::UInt(value) => (b'U', value, &[]),
        Value::Float(value) => (b'f', value.to_bits().into(), &[]),
        Value::Double(value) => (b'F', value.to_bits(), &[]),
        Value::Date(value) => (b'd', value as u64, &[]),
        Value::Time(value) => (b't', value as u64, &[]),
        Value::Timestamp(value) => (b'T', value as u64, &[]),
        Value::Decimal(text) => (b'D', text.len() as u64, text.as_bytes()),
        Value::Text(text) => (b's', text.len() as u64, text.as_bytes()),
        Value::Bytes(bytes) => (b'B', bytes.len() as u64, bytes),
        Value::Interval(value) => (b'I', value.micros as u64, &[]),
        Value::Array(_) => (b'A', 0, &[]),
        Value::Inexact(value) => (b'X', value.reason().len() as u64, value.reason().as_bytes()),
    };
    out.push(tag);
    out.extend_from_slice(&word.to_le_bytes());
    out.extend_from_slice(rest);
    match value {
        Value::Interval(value) => out.extend([value.months, value.days].map(i32::to_le_bytes).as_flattened()),
        Value::Array(items) => write_row(items, out),
        Value::Inexact(value) => {
            out.extend((value.text().len() as u64).to_le_bytes());
            out.extend_from_slice(value.text().as_bytes());
            out.extend(1_u32.to_le_bytes());
            write_value(value.nearest(), out);
        }
        _ => {}
    }
}

fn read_values(input: &mut &[u8], rows: &mut Rows) -> Option<()> {
    for _ in 0..input.try_get_u32_le().ok()? {
        let tag = input.try_get_u8().ok()?;
        let word = input.try_get_u64_le().ok()?;
        let value = match tag {
            b'n' => Value::Null,
            b'u' => Value::Unchanged,
            b'a' => Value::Absent,
            b'b' => Value::Bool(word != 0),
            b'i' => Value::Int(word as i64),
            b'U' => Value::UInt(word),
            b'f' => Value::Float(f32::from_bits(word as u32)),
            b'F' => Value::Double(f64::from_bits(word)),
            b'd' => Value::Date(word as i32),
            b't' => Value::Time(word as i64),
            b'T' => Value::Timestamp(word as i64),
            b'D' => Value::Decimal(simdutf8::basic::from_utf8(input.split_off(..word as usize)?).ok()?),
            b's' => Value::Text(simdutf8::basic::from_utf8(input.split_off(..word as usize)?).ok()?),
            b'B' => Value::Bytes(input.split_off(..word as usize)?),
            b'I' => {
                let months = input.try_get_i32_le().ok()?;
                let days = input.try_get_i32_le().ok()?;
                Value::Interval(Interval { months, days, micros: word as i64 })
            }
            b'A' => {
                rows.push_array_with(|rows| read_values(input, rows))?;
                continue;
            }
            b'X' => {
                let reason = simdutf8::basic::from_utf8(input.split_off(..word as usize)?).ok()?;
                let length = input.try_get_u64_le().ok()?;
                let text = simdutf8::basic::from_utf8(input.split_off(..length as usize)?).ok()?;
                rows.push_inexact_with(reason, text, |rows| read_values(input, rows))?;
                continue;
            }
            _ => return None,
        };
        rows.push(value);
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_value_comes_back_in_order() {
        let mut first = Rows::default();
        first.push_row([Value::Null, Value::Unchanged, Value::Absent, Value::Bool(true), Value::Int(i64::MIN)]);
        first.push_row([Value::UInt(u64::MAX), Value::Float(-0.1), Value::Double(1e300), Value::Date(-7)]);
        first.push_row([]);
        first.push_inexact_with("a shape", "{{}}", |rows| rows.push(Value::Null));
        first.finish_row();
        let mut second = Rows::default();
        second.push_row([Value::Time(-1), Value::Timestamp(9), Value::Decimal("-1.50"), Value::Text("café")]);
        let interval = Value::Interval(Interval { months: -1, days: 2, micros: -3 });
        second.push_row([
            Value::Bytes(&[0, 255]),
            interval,
            Value::Array(first.iter().next().unwrap()),
            Value::Text(""),
        ]);

        let mut spool = RowSpool::default();
        for pieces in [&[&first, &second][..], &[&second]] {
            pieces.iter().for_each(|rows| spool.push(rows).unwrap());
            pieces.iter().for_each(|rows| assert!(spool.pop().unwrap().unwrap().iter().eq(rows.iter())));
            assert!(spool.pop().unwrap().is_none());
        }
    }
}

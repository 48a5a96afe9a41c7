//! Dates and times as rows and JSON documents store them. Each function is given exactly its type's bytes.

use crate::client::mysql::cursor::{big_endian, little_endian};
use crate::model::{Rows, Value};
use crate::source::mysql::catalog::datetime::Civil;
use crate::source::mysql::dates;

pub const SECOND: u64 = 1_000_000;

pub fn fraction_size(precision: u8) -> u8 {
    precision.div_ceil(2)
}

/// What a fraction of this many bytes counts in, in microseconds.
#[inline]
fn fraction_unit(bytes: usize) -> u64 {
    match bytes {
        1 => 10_000,
        2 => 100,
        _ => 1,
    }
}

#[inline]
fn split_fraction(stored: &[u8], whole: usize) -> (u64, u64) {
    let (whole, fraction) = stored.split_at(whole.min(stored.len()));
    (big_endian(whole), big_endian(fraction) * fraction_unit(fraction.len()))
}

/// The microseconds of a TIME's bit fields.
#[inline]
pub fn clock(fields: u64, micros: u64) -> i64 {
    (((fields >> 12 & 0x3ff) * 3600 + (fields >> 6 & 63) * 60 + (fields & 63)) * SECOND + micros) as i64
}

/// A DATETIME from its bit fields.
#[inline]
pub fn civil(fields: u64, micros: u64) -> Civil {
    let months = (fields >> 22 & 0x1_ffff) as u32;
    let day = (fields >> 17 & 31) as u32;
    Civil { year: months / 13, month: months % 13, day, micros: clock(fields & 0x1_ffff, micros) }
}

#[inline]
pub fn push_date(stored: &[u8], rows: &mut Rows) {
    let fields = little_endian(stored) as u32;
    dates::push(Civil { year: fields >> 9, month: fields >> 5 & 15, day: fields & 31, micros: 0 }, None, rows);
}

/// The fields and the fraction together are one number with a bias, so a negative time is negated as a whole.
#[inline]
pub fn time(stored: &[u8]) -> i64 {
    let fraction_bytes = stored.len().saturating_sub(3);
    let fraction_bits = 8 * fraction_bytes;
    let signed = big_endian(stored) as i64 - (0x80_0000 << fraction_bits);
    let magnitude = signed.unsigned_abs();
    let micros = (magnitude & ((1 << fraction_bits) - 1)) * fraction_unit(fraction_bytes);
    signed.signum() * clock(magnitude >> fraction_bits, micros)
}

#[inline]
pub fn push_datetime(stored: &[u8], precision: u8, rows: &mut Rows) {
    let (fields, micros) = split_fraction(stored, 5);
    dates::push(civil(fields, micros), Some(precision), rows);
}

#[inline]
pub fn push_timestamp(stored: &[u8], precision: u8, rows: &mut Rows) {
    let (seconds, micros) = split_fraction(stored, 4);
    push_instant(seconds, micros, precision, rows);
}

/// The epoch itself stands for the zero date.
#[inline]
pub fn push_instant(seconds: u64, micros: u64, precision: u8, rows: &mut Rows) {
    match seconds * SECOND + micros {
        0 => dates::push(Civil::default(), Some(precision), rows),
        instant => rows.push(Value::Timestamp(instant as i64)),
    }
}

/// The microseconds of digits such as `235959`.
fn clock_of_digits(digits: u64) -> i64 {
    ((digits / 10_000 * 3600 + digits / 100 % 100 * 60 + digits % 100) * SECOND) as i64
}

pub fn old_time(stored: &[u8]) -> i64 {
    let signed = (little_endian(stored) as i64) << 40 >> 40;
    signed.signum() * clock_of_digits(signed.unsigned_abs())
}

pub fn push_old_datetime(stored: &[u8], rows: &mut Rows) {
    let digits = little_endian(stored);
    let date = (digits / 1_000_000 % 100_000_000) as u32;
    let micros = clock_of_digits(digits % 1_000_000);
    dates::push(Civil { year: date / 10_000, month: date / 100 % 100, day: date % 100, micros }, Some(0), rows);
}

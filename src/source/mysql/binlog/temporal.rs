//! Dates and times as rows and JSON documents store them. Each function is given exactly its type's bytes.

use std::fmt::Write;

use crate::model::{Rows, Value};
use crate::source::mysql::catalog::calendar::days_from_civil;
use crate::source::mysql::cursor::{big_endian, little_endian};

const SECOND: i64 = 1_000_000;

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

/// A reading of the calendar and the clock, in which any part may be zero.
#[derive(Clone, Copy, Default)]
pub struct Civil {
    year: u64,
    month: u64,
    day: u64,
    hour: u64,
    minute: u64,
    second: u64,
    micros: u64,
}

impl Civil {
    /// From the bit fields of a DATETIME.
    #[inline]
    pub fn of_datetime(fields: u64, micros: u64) -> Self {
        let months = fields >> 22 & 0x1_ffff;
        Self { year: months / 13, month: months % 13, day: fields >> 17 & 31, ..Self::of_time(fields & 0x1_ffff, micros) }
    }

    /// From the bit fields of a TIME.
    #[inline]
    pub fn of_time(fields: u64, micros: u64) -> Self {
        Self { hour: fields >> 12 & 0x3ff, minute: fields >> 6 & 63, second: fields & 63, micros, ..Self::default() }
    }

    /// From digits, as `20240229235959`.
    fn of_digits(digits: u64) -> Self {
        let pair = |place: u32| digits / 100_u64.pow(place) % 100;
        let (year, month, day) = (digits / 100_u64.pow(5) % 10_000, pair(4), pair(3));
        Self { year, month, day, hour: pair(2), minute: pair(1), second: pair(0), micros: 0 }
    }

    #[inline]
    fn days(&self) -> Option<i32> {
        let is_date = self.year != 0 && self.month != 0 && self.day != 0;
        is_date.then(|| days_from_civil(self.year as _, self.month as _, self.day as _))
    }

    #[inline]
    fn clock(&self) -> i64 {
        (self.hour * 3600 + self.minute * 60 + self.second) as i64 * SECOND + self.micros as i64
    }

    pub fn write_date(&self, text: &mut String) {
        _ = write!(text, "{:04}-{:02}-{:02}", self.year, self.month, self.day);
    }

    pub fn write_time(&self, precision: u8, text: &mut String) {
        _ = write!(text, "{:02}:{:02}:{:02}", self.hour, self.minute, self.second);
        if precision > 0 {
            let fraction = self.micros / 10_u64.pow(6_u32.saturating_sub(precision.into()));
            _ = write!(text, ".{fraction:0digits$}", digits = precision.into());
        }
    }

    pub fn write_datetime(&self, precision: u8, text: &mut String) {
        self.write_date(text);
        text.push(' ');
        self.write_time(precision, text);
    }

    #[inline]
    fn push_datetime(&self, precision: u8, rows: &mut Rows) {
        match self.days() {
            Some(days) => rows.push(Value::Timestamp(i64::from(days) * 86_400 * SECOND + self.clock())),
            None => rows.push_text_with(|text| self.write_datetime(precision, text)),
        }
    }
}

#[inline]
pub fn push_date(stored: &[u8], rows: &mut Rows) {
    let fields = little_endian(stored);
    let date = Civil { year: fields >> 9, month: fields >> 5 & 15, day: fields & 31, ..Civil::default() };
    match date.days() {
        Some(days) => rows.push(Value::Date(days)),
        None => rows.push_text_with(|text| date.write_date(text)),
    }
}

/// The fields and the fraction together are one number with a bias, so a negative time is negated as a whole.
#[inline]
pub fn time(stored: &[u8]) -> i64 {
    let fraction_bytes = stored.len().saturating_sub(3);
    let fraction_bits = 8 * fraction_bytes;
    let signed = big_endian(stored) as i64 - (0x80_0000 << fraction_bits);
    let magnitude = signed.unsigned_abs();
    let micros = (magnitude & ((1 << fraction_bits) - 1)) * fraction_unit(fraction_bytes);
    signed.signum() * Civil::of_time(magnitude >> fraction_bits, micros).clock()
}

#[inline]
pub fn push_datetime(stored: &[u8], precision: u8, rows: &mut Rows) {
    let (fields, micros) = split_fraction(stored, 5);
    Civil::of_datetime(fields, micros).push_datetime(precision, rows);
}

#[inline]
pub fn push_timestamp(stored: &[u8], precision: u8, rows: &mut Rows) {
    let (seconds, micros) = split_fraction(stored, 4);
    push_instant(seconds, micros, precision, rows);
}

/// The epoch itself stands for the zero date.
#[inline]
pub fn push_instant(seconds: u64, micros: u64, precision: u8, rows: &mut Rows) {
    match seconds as i64 * SECOND + micros as i64 {
        0 => Civil::default().push_datetime(precision, rows),
        instant => rows.push(Value::Timestamp(instant)),
    }
}

pub fn old_time(stored: &[u8]) -> i64 {
    let signed = (little_endian(stored) as i64) << 40 >> 40;
    let digits = signed.unsigned_abs();
    signed.signum() * Civil { hour: digits / 10_000, ..Civil::of_digits(digits) }.clock()
}

pub fn push_old_datetime(stored: &[u8], rows: &mut Rows) {
    Civil::of_digits(little_endian(stored)).push_datetime(0, rows);
}

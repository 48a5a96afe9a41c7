//! Times with a fraction as MariaDB stored them before 10.1, and still does in tables that have not been rebuilt.
//!
//! The binlog gives them the types of those without a fraction, so only the column's precision, 1 to 6, tells their size.

use super::temporal::{self, SECOND};
use crate::client::mysql::cursor::big_endian;
use crate::model::Rows;
use crate::model::calendar::MICROS_PER_DAY;
use crate::source::mysql::catalog::datetime::Civil;
use crate::source::mysql::dates;

/// The bias that is added to a TIME, so that the least is positive.
const TIME_BIAS: i64 = 839 * 3600 * SECOND as i64;

pub fn time_size(precision: u8) -> u8 {
    4 + precision / 3
}

pub fn datetime_size(precision: u8) -> u8 {
    6 + precision / 3
}

pub fn timestamp_size(precision: u8) -> u8 {
    4 + temporal::fraction_size(precision)
}

/// The stored number counts in units of the column's last fractional digit.
fn micros(stored: &[u8], precision: u8) -> u64 {
    big_endian(stored) * 10_u64.pow(6_u8.saturating_sub(precision).into())
}

pub fn time(stored: &[u8], precision: u8) -> i64 {
    micros(stored, precision) as i64 - TIME_BIAS
}

/// It counts in years of 13 months, each of 32 days.
pub fn push_datetime(stored: &[u8], precision: u8, rows: &mut Rows) {
    let packed = micros(stored, precision);
    let day = MICROS_PER_DAY as u64;
    let days = (packed / day) as u32;
    let micros = (packed % day) as i64;
    let civil = Civil { year: days / 32 / 13 % 10_000, month: days / 32 % 13, day: days % 32, micros };
    dates::push(civil, Some(precision), rows);
}

pub fn push_timestamp(stored: &[u8], precision: u8, rows: &mut Rows) {
    let (seconds, fraction) = stored.split_at(stored.len().min(4));
    temporal::push_instant(big_endian(seconds), micros(fraction, precision), precision, rows);
}

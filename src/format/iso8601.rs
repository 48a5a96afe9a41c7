//! Dates and times as ISO 8601 text.

use std::fmt::Write;

use crate::model::calendar::{MICROS_PER_DAY, civil_from_days};

#[inline]
fn two_digits(number: i64, out: &mut String) {
    out.push(char::from(b'0' + (number / 10 % 10) as u8));
    out.push(char::from(b'0' + (number % 10) as u8));
}

pub fn date(days: i64, out: &mut String) {
    let (year, month, day) = civil_from_days(days);
    if (0..=9999).contains(&year) {
        two_digits(year / 100, out);
        two_digits(year % 100, out);
    } else {
        let _ = write!(out, "{year:+05}");
    }
    out.push('-');
    two_digits(month, out);
    out.push('-');
    two_digits(day, out);
}

/// The time of day, with at least `digits` fraction digits and no trailing zero beyond them.
pub fn time(micros: i64, digits: u8, out: &mut String) {
    let micros = micros.rem_euclid(MICROS_PER_DAY);
    let seconds = micros / 1_000_000;
    two_digits(seconds / 3600, out);
    out.push(':');
    two_digits(seconds / 60 % 60, out);
    out.push(':');
    two_digits(seconds % 60, out);
    fraction(micros % 1_000_000, digits, out);
}

/// Like a time of day, but it may be negative or past a day.
pub fn duration(micros: i64, out: &mut String) {
    let sign = if micros < 0 { "-" } else { "" };
    let seconds = (micros / 1_000_000).abs();
    _ = write!(out, "{sign}{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    fraction((micros % 1_000_000).abs(), 0, out);
}

/// A point and the digits of `micros`, as in [`time`].
pub fn fraction(micros: i64, digits: u8, out: &mut String) {
    if micros != 0 || digits > 0 {
        out.push('.');
        let shortest = out.len() + usize::from(digits);
        [micros / 10_000, micros / 100 % 100, micros % 100].into_iter().for_each(|pair| two_digits(pair, out));
        while out.len() > shortest && out.ends_with('0') {
            out.pop();
        }
    }
}

pub fn timestamp(micros: i64, digits: u8, out: &mut String) {
    date(micros.div_euclid(MICROS_PER_DAY), out);
    out.push('T');
    time(micros, digits, out);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn far_years_take_a_sign() {
        let cases = [
            (9_223_372_036_825_200_000, "+294247-01-10T04:00:25.2"),
            (-735_160 * MICROS_PER_DAY, "-0043-03-15T00:00:00"),
            (-1, "1969-12-31T23:59:59.999999"),
        ];
        for (micros, expected) in cases {
            let mut out = String::new();
            timestamp(micros, 0, &mut out);
            assert_eq!(out, expected);
        }
    }
}

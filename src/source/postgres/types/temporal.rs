//! Dates, times and intervals, as printed with `DateStyle=ISO` and `IntervalStyle=postgres`.

use crate::model::Interval;
use crate::model::calendar::{MICROS_PER_DAY, civil_from_days, days_from_civil};

const SECOND: i64 = 1_000_000;

struct Cursor<'a>(&'a [u8]);

impl Cursor<'_> {
    fn skip(&mut self, byte: u8) -> bool {
        let rest = self.0.strip_prefix(&[byte]);
        self.0 = rest.unwrap_or(self.0);
        rest.is_some()
    }

    /// A number of at most `most` digits, and how many it has.
    fn digits(&mut self, most: u32) -> Option<(i64, u32)> {
        let mut number = 0;
        let mut count = 0;
        while let [digit @ b'0'..=b'9', rest @ ..] = self.0
            && count < most
        {
            number = number * 10 + i64::from(digit - b'0');
            count += 1;
            self.0 = rest;
        }
        (count > 0).then_some((number, count))
    }

    fn after(&mut self, separator: u8) -> Option<i64> {
        self.skip(separator).then(|| Some(self.digits(2)?.0))?
    }

    /// Days since 1970.
    fn date(&mut self, before_christ: bool) -> Option<i64> {
        let year = self.digits(7)?.0;
        let month = self.after(b'-')?;
        let day = self.after(b'-')?;
        let year = if before_christ { 1 - year } else { year };
        Some(days_from_civil(year, month as u32, day as u32))
    }

    /// `H:MM:SS.ffffff` in microseconds, where an interval's hours may have ten digits.
    fn clock(&mut self) -> Option<i128> {
        let seconds = self.digits(10)?.0 * 3600 + self.after(b':')? * 60 + self.after(b':')?;
        let (fraction, digits) = if self.skip(b'.') { self.digits(6)? } else { (0, 6) };
        Some(i128::from(seconds) * i128::from(SECOND) + i128::from(fraction * 10_i64.pow(6 - digits)))
    }

    /// How far east of Greenwich `+HH[:MM[:SS]]` is, in microseconds; 0 where there is no zone.
    fn zone(&mut self) -> Option<i128> {
        let sign = match () {
            () if self.skip(b'+') => 1,
            () if self.skip(b'-') => -1,
            () => return Some(0),
        };
        let seconds = self.digits(2)?.0 * 3600 + self.after(b':').unwrap_or(0) * 60 + self.after(b':').unwrap_or(0);
        Some((sign * seconds * SECOND).into())
    }

    fn end<T>(&self, value: T) -> Option<T> {
        self.0.is_empty().then_some(value)
    }
}

fn without_era(text: &str) -> (Cursor<'_>, bool) {
    let before_christ = text.strip_suffix(" BC");
    (Cursor(before_christ.unwrap_or(text).as_bytes()), before_christ.is_some())
}

pub fn parse_date(text: &str) -> Option<i32> {
    match text {
        "infinity" => Some(i32::MAX),
        "-infinity" => Some(i32::MIN),
        _ => {
            let (mut cursor, before_christ) = without_era(text);
            let days = cursor.date(before_christ)?;
            cursor.end(days.try_into().ok()?)
        }
    }
}

pub fn parse_time(text: &str) -> Option<i64> {
    let mut cursor = Cursor(text.as_bytes());
    let time = cursor.clock()?;
    cursor.end(time.try_into().ok()?)
}

pub fn parse_zoned_time(text: &str) -> Option<i64> {
    let mut cursor = Cursor(text.as_bytes());
    let time = i64::try_from(cursor.clock()? - cursor.zone()?).ok()?;
    cursor.end(time.rem_euclid(MICROS_PER_DAY))
}

/// Also reads a timestamp without a zone, and a bare date. PostgreSQL's last thirty years, from 294247 on, do not
/// fit in microseconds since 1970 and give the largest number, as infinity does.
pub fn parse_zoned_timestamp(text: &str) -> Option<i64> {
    match text {
        "infinity" => Some(i64::MAX),
        "-infinity" => Some(i64::MIN),
        _ => {
            let (mut cursor, before_christ) = without_era(text);
            let mut micros = i128::from(cursor.date(before_christ)?) * i128::from(MICROS_PER_DAY);
            if cursor.skip(b' ') {
                micros += cursor.clock()? - cursor.zone()?;
            }
            cursor.end(micros.clamp(i64::MIN.into(), i64::MAX.into()) as i64)
        }
    }
}

pub fn parse_interval(text: &str) -> Option<Interval> {
    match text {
        "infinity" => return Some(Interval { months: i32::MAX, days: i32::MAX, micros: i64::MAX }),
        "-infinity" => return Some(Interval { months: i32::MIN, days: i32::MIN, micros: i64::MIN }),
        _ => {}
    }
    let mut interval = Interval { months: 0, days: 0, micros: 0 };
    let mut words = text.split(' ');
    while let Some(word) = words.next() {
        if word.contains(':') {
            let mut cursor = Cursor(word.trim_start_matches(['+', '-']).as_bytes());
            let micros = cursor.clock()? * if word.starts_with('-') { -1 } else { 1 };
            interval.micros = cursor.end(micros.try_into().ok()?)?;
            continue;
        }
        let count: i32 = word.parse().ok()?;
        match words.next()?.trim_end_matches('s') {
            "year" => interval.months = count.checked_mul(12)?,
            "mon" => interval.months = interval.months.checked_add(count)?,
            "day" => interval.days = count,
            _ => return None,
        }
    }
    Some(interval)
}

/// A date as the server reads it, with `time` between the day and the era.
pub fn print_date(days: i64, time: &str) -> String {
    let (year, month, day) = civil_from_days(days);
    let (year, era) = if year > 0 { (year, "") } else { (1 - year, " BC") };
    format!("{year:04}-{month:02}-{day:02}{time}{era}")
}

pub fn print_time(micros: i64) -> String {
    let seconds = micros / SECOND;
    format!("{:02}:{:02}:{:02}.{:06}", seconds / 3600, seconds / 60 % 60, seconds % 60, micros % SECOND)
}

/// The server's text for microseconds that lie before its first day, and so have overflowed.
#[inline]
pub fn print_wrapped(micros: i64, is_zoned: bool) -> Option<String> {
    const FIRST_DAY: i64 = -2_440_588;
    (i64::MIN + 1..FIRST_DAY * MICROS_PER_DAY).contains(&micros).then(|| {
        let micros = micros.cast_unsigned();
        let day = MICROS_PER_DAY.cast_unsigned();
        let time = print_time((micros % day).cast_signed());
        let time = time.trim_end_matches('0').trim_end_matches('.');
        let zone = if is_zoned { "+00" } else { "" };
        print_date((micros / day).cast_signed(), &format!(" {time}{zone}"))
    })
}

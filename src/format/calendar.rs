//! Dates and times as ISO 8601 text. PostgreSQL's years run far past those that date libraries take.

use std::fmt::Write;

pub const DAY: i64 = 86_400_000_000;

/// The proleptic Gregorian year, month and day of a count of days since 1970.
pub fn civil(days: i64) -> (i64, i64, i64) {
    // Counted from 1 March of the year 0, a leap day is the last of its year, its century and its 400 years.
    let days = days + 719_468;
    let (cycles, day) = (days.div_euclid(146_097), days.rem_euclid(146_097));
    let centuries = (day / 36_524).min(3);
    let day = day - centuries * 36_524;
    let years = (4 * day + 3) / 1461;
    let day = day - years * 1461 / 4;
    let months = (5 * day + 2) / 153;
    let year = cycles * 400 + centuries * 100 + years + i64::from(months >= 10);
    (year, (months + 2) % 12 + 1, day - (153 * months + 2) / 5 + 1)
}

#[inline]
fn two_digits(number: i64, out: &mut String) {
    out.push(char::from(b'0' + (number / 10 % 10) as u8));
    out.push(char::from(b'0' + (number % 10) as u8));
}

pub fn date(days: i64, out: &mut String) {
    let (year, month, day) = civil(days);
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
    let micros = micros.rem_euclid(DAY);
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
    let (sign, seconds) = (if micros < 0 { "-" } else { "" }, (micros / 1_000_000).abs());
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
    date(micros.div_euclid(DAY), out);
    out.push('T');
    time(micros, digits, out);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_agree_with_a_calendar_library() {
        let epoch = jiff::civil::date(1970, 1, 1);
        for days in (-4_000_000..2_900_000).step_by(367).chain(10_000..12_000).chain(-26_000..-25_000) {
            let date = epoch.checked_add(jiff::SignedDuration::from_hours(24 * days)).unwrap();
            assert_eq!(civil(days), (date.year().into(), date.month().into(), date.day().into()));
        }
    }

    #[test]
    fn far_years_take_a_sign() {
        let cases = [
            (9_223_372_036_825_200_000, "+294247-01-10T04:00:25.2"),
            (-735_160 * DAY, "-0043-03-15T00:00:00"),
            (-1, "1969-12-31T23:59:59.999999"),
        ];
        for (micros, expected) in cases {
            let mut out = String::new();
            timestamp(micros, 0, &mut out);
            assert_eq!(out, expected);
        }
    }
}

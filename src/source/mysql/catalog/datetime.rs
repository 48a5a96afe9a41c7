//! MySQL's dates and times: their fields, and their text in literals and results.

use std::fmt::Write;

use crate::model::calendar::{MICROS_PER_DAY, civil_from_days, days_from_civil};

/// A date and time by its fields, which may be zero or past the end of the month.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Civil {
    pub year: u32,
    pub month: u32,
    pub day: u32,
    /// Since midnight.
    pub micros: i64,
}

impl Civil {
    /// `None` for a date with a zero part, which is on no calendar.
    #[inline]
    pub fn days(&self) -> Option<i32> {
        (self.month != 0 && self.day != 0).then(|| days_from_civil(self.year.into(), self.month, self.day) as i32)
    }

    #[inline]
    pub fn timestamp(&self) -> Option<i64> {
        self.days().map(|days| i64::from(days) * MICROS_PER_DAY + self.micros)
    }

    /// The inverse of [`Civil::timestamp`], for the years 0 to 9999.
    pub fn at(timestamp: i64) -> Option<Self> {
        let (year, month, day) = civil_from_days(timestamp.div_euclid(MICROS_PER_DAY));
        (0..=9999).contains(&year).then(|| Self {
            year: year as u32,
            month: month as u32,
            day: day as u32,
            micros: timestamp.rem_euclid(MICROS_PER_DAY),
        })
    }

    /// The day past the end of the month before that has this timestamp too, if the server can store one.
    pub fn overrunning(timestamp: i64) -> Option<Self> {
        let day = Self::at(timestamp)?.day;
        let last = Self::at(timestamp - i64::from(day) * MICROS_PER_DAY)?;
        Some(Self { day: last.day + day, ..last }).filter(|civil| civil.day <= 31)
    }

    /// Writes the date, and with a `precision` the time too.
    pub fn spell(&self, precision: Option<u8>, text: &mut String) {
        let _ = write!(text, "{:04}-{:02}-{:02}", self.year, self.month, self.day);
        if let Some(precision) = precision {
            text.push(' ');
            spell_time(self.micros, precision, text);
        }
    }

    /// Reads a literal with any delimiters or none. The second part is its offset from UTC, in seconds.
    pub fn parse(literal: &str) -> Option<(Self, Option<i64>)> {
        let literal = literal.trim();
        let (literal, offset) = match literal.split_at_checked(literal.len().saturating_sub(6)) {
            Some((local, zone)) if local.contains(':') && parse_offset(zone).is_some() => (local, parse_offset(zone)),
            _ => (literal, None),
        };
        let mut parts: Vec<_> = literal.split(|c: char| !c.is_ascii_digit()).filter(|part| !part.is_empty()).collect();
        if let [digits] | [digits, _] = parts[..] {
            if digits.bytes().all(|digit| digit == b'0') {
                return Some((Self::default(), None));
            }
            let (year, rest) = digits.split_at_checked(if matches!(digits.len(), 8 | 14) { 4 } else { 2 })?;
            let pairs = (0..5).map(|pair| rest.get(pair * 2..pair * 2 + 2).unwrap_or("0"));
            parts.splice(..1, [year].into_iter().chain(pairs));
        }
        let number = |index: usize| parts.get(index).map_or(Some(0), |part| part.parse::<u16>().ok().map(u32::from));
        let mut year = number(0)?;
        let month = number(1)?;
        let day = number(2)?;
        if parts.first()?.len() == 2 && year + month + day > 0 {
            year += if year < 70 { 2000 } else { 1900 };
        }
        let seconds = i64::from(number(3)? * 3600 + number(4)? * 60 + number(5)?);
        let micros = seconds * 1_000_000 + parse_fraction(parts.get(6).unwrap_or(&""))?;
        (year <= 9999 && month <= 12 && day <= 31).then_some((Self { year, month, day, micros }, offset))
    }
}

pub fn spell_time(micros: i64, precision: u8, text: &mut String) {
    let sign = if micros < 0 { "-" } else { "" };
    let seconds = micros.unsigned_abs() / 1_000_000;
    let _ = write!(text, "{sign}{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    if precision > 0 {
        let _ = write!(text, ".{:06}", micros.unsigned_abs() % 1_000_000);
        text.truncate(text.len() - usize::from(6 - precision.min(6)));
    }
}

/// Whether a literal has a date in front of its time.
pub fn has_date_and_time(literal: &str) -> bool {
    let literal = literal.trim();
    let groups = |text: &str| text.split(|c: char| !c.is_ascii_digit()).filter(|group| !group.is_empty()).count();
    match literal.split_once([' ', 'T']) {
        Some((date, _)) => groups(date) == 3,
        None => literal.bytes().take_while(u8::is_ascii_digit).count() >= 12,
    }
}

/// Reads `[-][D ]H:M[:S][.f]` or `[-]HMMSS[.f]` as microseconds.
pub fn parse_time(literal: &str) -> Option<i64> {
    let number = |digits: &str| digits.parse::<u32>().ok().map(i64::from);
    let literal = literal.trim();
    let (sign, literal) = literal.strip_prefix('-').map_or((1, literal), |rest| (-1, rest));
    let (whole, fraction) = literal.split_once('.').unwrap_or((literal, ""));
    let seconds = if whole.contains([':', ' ']) {
        let (days, clock) = whole.split_once(' ').unwrap_or(("0", whole));
        let parts = clock.split(':').zip([3600, 60, 1]).map(|(part, unit)| Some(number(part)? * unit));
        number(days)? * 86_400 + parts.sum::<Option<i64>>()?
    } else {
        let digits = number(whole)?;
        digits / 10_000 * 3600 + digits / 100 % 100 * 60 + digits % 100
    };
    Some(sign * (seconds.min(839 * 3600) * 1_000_000 + parse_fraction(fraction)?))
}

/// Reads `+08:00` as seconds.
pub fn parse_offset(zone: &str) -> Option<i64> {
    let (hours, minutes) = zone.strip_prefix(['+', '-'])?.split_once(':')?;
    let seconds = i64::from(hours.parse::<u8>().ok()?) * 3600 + i64::from(minutes.parse::<u8>().ok()?) * 60;
    Some(if zone.starts_with('-') { -seconds } else { seconds })
}

fn parse_fraction(digits: &str) -> Option<i64> {
    Some((i64::from(format!("{digits:0<7.7}").parse::<u32>().ok()?) + 5) / 10)
}

pub fn truncate(micros: i64, precision: u8) -> i64 {
    micros - micros % 10_i64.pow(u32::from(6 - precision.min(6)))
}

/// Rounds microseconds to `precision` fraction digits, halves away from zero.
pub fn round(micros: i64, precision: u8) -> i64 {
    let unit = 10_i64.pow(u32::from(6 - precision.min(6)));
    micros.signum() * ((micros.abs() + unit / 2) / unit * unit)
}

//! Dates, times, timestamps and intervals.

use std::fmt::Write;

use super::unfit::ValueContext;
use crate::format::iso8601;
use crate::model::calendar::MICROS_PER_DAY;
use crate::model::{Interval, Rows, Value};

/// The microseconds that Debezium has from PostgreSQL's JDBC driver for the two infinities.
pub(super) const INFINITY: i64 = 9_223_372_036_825_200_000;
pub(super) const NEGATIVE_INFINITY: i64 = -9_223_372_036_832_400_000;

/// 30.4375 days.
const MONTH: i64 = MICROS_PER_DAY * 487 / 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TimeForm {
    Millis,
    Micros,
    Nanos,
    Iso,
}

/// With `adjust`, the years 0 to 99 stand for 1970 to 2069.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Temporal {
    Date {
        iso: bool,
        adjust: bool,
    },
    Time(TimeForm),
    Timestamp {
        form: TimeForm,
        adjust: bool,
    },
    Zoned {
        digits: u8,
        trimmed_in_snapshots: bool,
    },
    /// Unless it is `exact`, it has Debezium's rounding errors.
    Duration {
        exact: bool,
    },
    IsoInterval,
}

impl Temporal {
    /// The value, where its form is a number that can hold it.
    #[inline(always)]
    pub fn number(self, value: Value<'_>) -> Option<i64> {
        match (self, value) {
            (Self::Date { iso: false, adjust }, Value::Date(days)) => Some(day(days, adjust)),
            (Self::Time(TimeForm::Millis), Value::Time(micros)) => {
                (0..=MICROS_PER_DAY).contains(&micros).then_some(micros / 1000)
            }
            (Self::Time(form), Value::Time(micros)) => counted(micros, form),
            (Self::Timestamp { form: TimeForm::Nanos, .. }, Value::Timestamp(limit @ (i64::MIN | i64::MAX))) => {
                Some(limit)
            }
            (Self::Timestamp { form, adjust }, Value::Timestamp(micros)) => counted(moment(micros, adjust), form),
            (Self::Duration { exact: true }, Value::Interval(Interval { months, days, micros })) => {
                let whole_days = i128::from(months) * i128::from(MONTH) + i128::from(days) * i128::from(MICROS_PER_DAY);
                (whole_days + i128::from(micros)).try_into().ok()
            }
            (Self::Duration { .. }, Value::Interval(interval)) => {
                Some(duration(interval)).filter(|micros| micros.abs() < i64::MAX as f64).map(|micros| micros as i64)
            }
            _ => None,
        }
    }

    pub fn push(self, value: Value<'_>, context: ValueContext<'_>, rows: &mut Rows) {
        if let Some(number) = self.number(value) {
            return rows.push(Value::Int(number));
        }
        match (self, value) {
            (Self::Zoned { .. }, Value::Timestamp(i64::MAX)) => rows.push(Value::Text("infinity")),
            (Self::Zoned { .. }, Value::Timestamp(i64::MIN)) => rows.push(Value::Text("-infinity")),
            (Self::Zoned { digits, trimmed_in_snapshots }, Value::Timestamp(micros)) => {
                // A key has the stream's spelling, or a delete would miss the snapshot's row.
                let digits = if trimmed_in_snapshots && context.in_snapshot && !context.in_key { 0 } else { digits };
                push_utc(rows, |text| iso8601::timestamp(micros, digits, text));
            }
            (Self::Date { adjust, .. }, Value::Date(days)) => {
                push_utc(rows, |text| iso8601::date(day(days, adjust), text))
            }
            (Self::Timestamp { form: TimeForm::Iso, adjust }, Value::Timestamp(micros)) => {
                push_utc(rows, |text| iso8601::timestamp(moment(micros, adjust), 0, text));
            }
            (Self::Timestamp { .. }, Value::Timestamp(_)) => {
                context.push_null_for_unfit("a timestamp outside 1677 to 2262", rows)
            }
            (Self::Time(TimeForm::Iso), Value::Time(micros)) => {
                if !(0..MICROS_PER_DAY).contains(&micros) {
                    context.report("a time outside the day");
                }
                push_utc(rows, |text| iso8601::time(micros, 0, text));
            }
            (Self::Time(_), Value::Time(_)) => context.push_null_for_unfit("a time outside the day", rows),
            (Self::Duration { .. }, Value::Interval(interval)) => {
                context.report("an interval beyond 292,000 years");
                rows.push(Value::Int(duration(interval) as i64));
            }
            (Self::IsoInterval, Value::Interval(interval)) => {
                if interval.is_infinite() {
                    context.report("an infinite interval");
                }
                rows.push_text_with(|text| iso_interval(interval, text));
            }
            _ => context.push_null_for_unexpected(rows),
        }
    }

    pub fn may_round(self) -> bool {
        matches!(
            self,
            Self::Time(TimeForm::Millis)
                | Self::Timestamp { form: TimeForm::Millis, .. }
                | Self::Timestamp { adjust: true, .. }
                | Self::Date { adjust: true, .. }
                | Self::Duration { .. }
        )
    }

    pub fn rounding(self, value: Value<'_>) -> Option<&'static str> {
        const MOVED: &str = "a year that enable.time.adjuster moves";
        match (self, value) {
            (_, Value::Timestamp(i64::MIN | i64::MAX)) => None,
            (Self::Time(TimeForm::Millis), Value::Time(micros))
            | (Self::Timestamp { form: TimeForm::Millis, .. }, Value::Timestamp(micros))
                if micros % 1000 != 0 =>
            {
                Some("more fraction digits than time.precision.mode=connect keeps")
            }
            (Self::Date { adjust, .. }, Value::Date(days)) => (day(days, adjust) != i64::from(days)).then_some(MOVED),
            (Self::Timestamp { adjust, .. }, Value::Timestamp(micros)) => {
                (moment(micros, adjust) != micros).then_some(MOVED)
            }
            (Self::Duration { .. }, Value::Interval(Interval { months, .. })) if months != 0 => {
                Some("months, which interval.handling.mode=numeric counts as days")
            }
            _ => None,
        }
    }

    pub fn push_zero(self, context: ValueContext<'_>, rows: &mut Rows) {
        let zero = match self {
            Self::Zoned { .. } => return rows.push(Value::Text("1970-01-01T00:00:00Z")),
            Self::Date { .. } => Value::Date(0),
            Self::Time(_) => Value::Time(0),
            Self::Timestamp { .. } => Value::Timestamp(0),
            Self::Duration { .. } | Self::IsoInterval => Value::Interval(Interval { months: 0, days: 0, micros: 0 }),
        };
        self.push(zero, context, rows);
    }
}

fn push_utc(rows: &mut Rows, write: impl FnOnce(&mut String)) {
    rows.push_text_with(|text| {
        write(text);
        text.push('Z');
    });
}

#[inline]
fn counted(micros: i64, form: TimeForm) -> Option<i64> {
    match form {
        TimeForm::Millis => Some(micros.div_euclid(1000)),
        TimeForm::Micros => Some(micros),
        TimeForm::Nanos => micros.checked_mul(1000),
        TimeForm::Iso => None,
    }
}

/// How many days the adjuster moves a day: 2000 years for the years 0 to 69, and 1900 for 70 to 99.
#[inline]
fn adjustment(days: i64) -> i64 {
    const YEAR_0: i64 = -719_528;
    const YEAR_70: i64 = -693_960;
    const YEAR_100: i64 = -683_003;
    match days {
        YEAR_0..YEAR_70 => 730_485,
        YEAR_70..YEAR_100 => -YEAR_70,
        _ => 0,
    }
}

#[inline]
fn day(days: i32, adjust: bool) -> i64 {
    i64::from(days) + if adjust { adjustment(days.into()) } else { 0 }
}

#[inline]
fn moment(micros: i64, adjust: bool) -> i64 {
    match micros {
        i64::MAX => INFINITY,
        i64::MIN => NEGATIVE_INFINITY,
        ..0 if adjust => micros + adjustment(micros.div_euclid(MICROS_PER_DAY)) * MICROS_PER_DAY,
        _ => micros,
    }
}

/// Hours, minutes and microseconds, all with the sign of the whole.
fn clock(micros: i64) -> (i64, i64, i64) {
    (micros / 3_600_000_000, micros / 60_000_000 % 60, micros % 60_000_000)
}

/// Microseconds, with a month of 30.4375 days. The rounding of each step is Debezium's, and can cost a microsecond.
fn duration(interval: Interval) -> f64 {
    let (hours, minutes, micros) = clock(interval.micros);
    let days = f64::from(interval.months) * 30.4375 + f64::from(interval.days);
    let seconds = (micros / 1_000_000) as f64 + (micros % 1_000_000) as f64 / 1e6;
    (((days * 24.0 + hours as f64) * 60.0 + minutes as f64) * 60.0 + seconds) * 1e6
}

fn iso_interval(Interval { months, days, micros }: Interval, out: &mut String) {
    let (hours, minutes, micros) = clock(micros);
    let sign = if micros < 0 { "-" } else { "" };
    let micros = micros.abs();
    let _ = write!(out, "P{}Y{}M{days}DT{hours}H{minutes}M{sign}{}", months / 12, months % 12, micros / 1_000_000);
    iso8601::fraction(micros % 1_000_000, 0, out);
    out.push('S');
}

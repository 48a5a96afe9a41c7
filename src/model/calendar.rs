//! The proleptic Gregorian calendar: days since 1970-01-01, to a date and back.
//!
//! PostgreSQL's years run far past those that date libraries take, and these conversions are on the row path. Both
//! count years from 1 March, so that a leap day is the last of its year, its century and its cycle of 400 years.

pub const MICROS_PER_DAY: i64 = 86_400_000_000;

const DAYS_PER_CYCLE: i64 = 146_097;
/// From 0000-03-01 to 1970-01-01.
const DAYS_TO_EPOCH: i64 = 719_468;

/// The year, month and day. The year before 1 is 0.
#[inline]
pub fn civil_from_days(days: i64) -> (i64, i64, i64) {
    let days = days + DAYS_TO_EPOCH;
    let cycles = days.div_euclid(DAYS_PER_CYCLE);
    let day = days.rem_euclid(DAYS_PER_CYCLE);
    let centuries = (day / 36_524).min(3);
    let day = day - centuries * 36_524;
    let years = (4 * day + 3) / 1461;
    let day = day - years * 1461 / 4;
    let months = (5 * day + 2) / 153;
    let year = cycles * 400 + centuries * 100 + years + i64::from(months >= 10);
    (year, (months + 2) % 12 + 1, day - (153 * months + 2) / 5 + 1)
}

/// The inverse of [`civil_from_days`]. A day past its month's end runs on into the next month.
#[inline]
pub fn days_from_civil(year: i64, month: u32, day: u32) -> i64 {
    let (year, months) = if month <= 2 { (year - 1, month + 9) } else { (year, month - 3) };
    let cycles = year.div_euclid(400);
    let years = year.rem_euclid(400) as u32;
    let days = years * 365 + years / 4 - years / 100 + (153 * months + 2) / 5 + day;
    cycles * DAYS_PER_CYCLE + i64::from(days) - 1 - DAYS_TO_EPOCH
}

pub fn days_in_month(year: i64, month: u32) -> u32 {
    match month {
        2 => 28 + u32::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)),
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    }
}

#[cfg(test)]
mod tests {
    use jiff::civil::Date;

    use super::*;

    #[test]
    fn every_day_agrees_with_a_calendar_library() {
        let first = jiff::civil::date(1970, 1, 1).duration_until(Date::MIN).as_hours() / 24;
        let dates = std::iter::successors(Some(Date::MIN), |date| date.tomorrow().ok());
        for (days, date) in (first..).zip(dates) {
            let year = i64::from(date.year());
            assert_eq!(civil_from_days(days), (year, date.month().into(), date.day().into()));
            assert_eq!(days_from_civil(year, date.month() as u32, date.day() as u32), days);
            assert_eq!(days_in_month(year, date.month() as u32), date.days_in_month() as u32);
        }
    }

    #[test]
    fn dates_beyond_the_library_convert_back() {
        assert_eq!(civil_from_days(2_145_042_905), (5_874_897, 12, 31));
        for days in (i64::from(i32::MIN)..=i64::from(i32::MAX)).step_by(99_991) {
            let (year, month, day) = civil_from_days(days);
            assert_eq!(days_from_civil(year, month as u32, day as u32), days);
        }
    }
}
